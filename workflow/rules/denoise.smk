rule denoise:
    """Infer the ASVs of a shard of PCRs, by the error model or by obiclean."""
    input:
        pcr_batches=resolve_path("{marker}work/sample_sheet/pcr_batches.json"),
        prepared=plan.list_denoising_reference,
        counts=expand_batches("work/{track}/reads/{batch}.parquet"),
        statistics=expand_batches("work/{track}/reads/{batch}.json"),
    output:
        variants=resolve_path("{marker}work/{track}/shards/{shard}.variants.parquet"),
        occurrences=resolve_path("{marker}work/{track}/shards/{shard}.occurrences.parquet"),
        error_rates=resolve_path("{marker}work/{track}/shards/{shard}.error_rates.parquet"),
        record=resolve_path("{marker}work/jobs/denoise.{track}.{shard}.json"),
    log:
        resolve_path("{marker}logs/denoise.{track}.{shard}.log"),
    benchmark:
        resolve_path("{marker}logs/denoise.{track}.{shard}.benchmark.tsv")
    conda:
        "../../envs/base.yaml"
    threads: choose_thread_count(plan.fastq_mb / plan.shard_count)
    resources:
        **CPU_RESOURCES,
        mem_mb=scale_resource(800, 15, plan.get_shard_mb),
        runtime=scale_resource(10, 0.01),
    params:
        fyke=get_job_command,
        version=STAGE_VERSIONS["denoise"],
        shard_count=plan.shard_count,
        settings=plan.get_denoise_settings,
    shell:
        "{params.fyke} --record {output.record:q} denoise --pcr-batches {input.pcr_batches:q}"
        " --prepared {input.prepared:q} --counts {input.counts:q}"
        " --statistics {input.statistics:q} --shard {wildcards.shard}"
        " --shard-count {params.shard_count} --settings {params.settings:q}"
        " --variants {output.variants:q} --occurrences {output.occurrences:q}"
        " --error-rates {output.error_rates:q} >{log:q} 2>&1"


rule sequence_tables:
    """Join the shards into the tables of read fates and ASVs."""
    input:
        sheet=resolve_path("{marker}work/sample_sheet/pcrs.json"),
        statistics=expand_batches("work/inserts/reads/{batch}.json"),
        variants=expand_shards("{marker}work/inserts/shards/{shard}.variants.parquet"),
        occurrences=expand_shards("{marker}work/inserts/shards/{shard}.occurrences.parquet"),
        error_rates=expand_shards("{marker}work/inserts/shards/{shard}.error_rates.parquet"),
    output:
        **name_tables("{marker}work/inserts", [*TRACK_TABLES, "error_rates"]),
        notes=resolve_path("{marker}work/inserts/notes.json"),
        results=[
            report(
                resolve_path("{marker}reads.tsv"),
                caption="../report/reads.rst",
                category="Results",
                labels={"file": "{marker}reads.tsv"},
            ),
            resolve_path("{marker}variants.tsv"),
            resolve_path("{marker}variants.fasta"),
        ],
        record=resolve_path("{marker}work/jobs/inserts_tables.json"),
    log:
        resolve_path("{marker}logs/sequence_tables.log"),
    benchmark:
        resolve_path("{marker}logs/sequence_tables.benchmark.tsv")
    conda:
        "../../envs/base.yaml"
    threads: 1
    resources:
        **CPU_RESOURCES,
        mem_mb=scale_resource(800, 80),
        runtime=scale_resource(10, 0.02),
    params:
        fyke=get_job_command,
        version=STAGE_VERSIONS["sequence_tables"],
        per_pcr=plan.get_per_pcr,
        work_directory=subpath(output.pcrs, parent=True),
    shell:
        "{params.fyke} --record {output.record:q} sequence_tables --sheet {input.sheet:q}"
        " --statistics {input.statistics:q}"
        " --variants {input.variants:q} --occurrences {input.occurrences:q}"
        " --error-rates {input.error_rates:q}"
        " --per-pcr {params.per_pcr} --work-directory {params.work_directory:q}"
        " --results {output.results:q} >{log:q} 2>&1"


use rule sequence_tables as window_tables with:
    input:
        sheet=resolve_path("{marker}work/sample_sheet/pcrs.json"),
        statistics=expand_batches("work/windows/reads/{batch}.json"),
        variants=expand_shards("{marker}work/windows/shards/{shard}.variants.parquet"),
        occurrences=expand_shards("{marker}work/windows/shards/{shard}.occurrences.parquet"),
        error_rates=expand_shards("{marker}work/windows/shards/{shard}.error_rates.parquet"),
    output:
        **name_tables("{marker}work/windows", [*TRACK_TABLES, "error_rates"]),
        notes=resolve_path("{marker}work/windows/notes.json"),
        results=[resolve_path(WINDOW_FATES)],
        record=resolve_path("{marker}work/jobs/windows_tables.json"),
    log:
        resolve_path("{marker}logs/window_tables.log"),
    benchmark:
        resolve_path("{marker}logs/window_tables.benchmark.tsv")
