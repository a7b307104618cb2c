rule describe_run:
    """Gather the settings, input checksums and library versions that the report shows."""
    input:
        files=declare_inputs(get_checksummed_files),
        statistics=plan.list_read_statistics(),
        jobs=plan.list_job_records(is_final=False),
    output:
        resolve_path(RUN_RECORD),
    log:
        resolve_path("logs/describe_run.log"),
    benchmark:
        resolve_path("logs/describe_run.benchmark.tsv")
    localrule: True
    conda:
        "../../envs/base.yaml"
    threads: 1
    params:
        fyke=get_job_command,
        files=describe_inputs(get_checksummed_files),
        paths=lambda wildcards: list(map(str, plan.checksummed_files)),
        description=plan.get_run_description,
    shell:
        "{params.fyke} describe_run --description {params.description:q}"
        " --inputs {params.paths:q} --statistics {input.statistics:q} --jobs {input.jobs:q}"
        " --output {output:q} >{log:q} 2>&1"


rule provenance:
    """Add the date, and every job's device and libraries, to the description of the run."""
    input:
        description=resolve_path(RUN_RECORD),
        jobs=plan.list_job_records(is_final=True),
    output:
        report(
            resolve_path("provenance.json"),
            caption="../report/provenance.rst",
            category="Results",
            labels={"file": "provenance.json"},
        ),
    log:
        resolve_path("logs/provenance.log"),
    benchmark:
        resolve_path("logs/provenance.benchmark.tsv")
    localrule: True
    conda:
        "../../envs/base.yaml"
    threads: 1
    params:
        fyke=get_job_command,
    shell:
        "{params.fyke} provenance --description {input.description:q} --jobs {input.jobs:q}"
        " --output {output:q} >{log:q} 2>&1"
