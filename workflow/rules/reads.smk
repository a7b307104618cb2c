rule reads:
    """Merge, demultiplex and dereplicate a tagged library, or a batch of per-sample files."""
    input:
        libraries=resolve_path("work/sample_sheet/libraries/{batch}.json"),
        fastq=declare_inputs(plan.get_fastq_files),
    output:
        counts=resolve_path("work/{track}/reads/{batch}.parquet"),
        statistics=resolve_path("work/{track}/reads/{batch}.json"),
        record=resolve_path("work/jobs/reads.{track}.{batch}.json"),
    log:
        resolve_path("logs/reads.{track}.{batch}.log"),
    benchmark:
        resolve_path("logs/reads.{track}.{batch}.benchmark.tsv")
    priority: 1
    conda:
        "../../envs/base.yaml"
    threads: lambda wildcards: choose_thread_count(plan.get_batch_mb(wildcards))
    resources:
        **CPU_RESOURCES,
        mem_mb=scale_resource(800, 1, plan.get_batch_mb),
        runtime=scale_resource(10, 0.002, plan.get_batch_mb),
    params:
        fyke=get_job_command,
        version=STAGE_VERSIONS["reads"],
        files=describe_inputs(plan.get_fastq_files),
        settings=lambda wildcards: format_json(plan.passes[wildcards.batch].settings),
    shell:
        "{params.fyke} --record {output.record:q} reads --libraries {input.libraries:q}"
        " --track {wildcards.track} --settings {params.settings:q}"
        " --counts {output.counts:q} --statistics {output.statistics:q} >{log:q} 2>&1"
