rule result_format:
    """Record the version of the output directory's format."""
    output:
        resolve_path(FORMAT_FILE),
    log:
        resolve_path("logs/result_format.log"),
    benchmark:
        resolve_path("logs/result_format.benchmark.tsv")
    priority: 2
    localrule: True
    conda:
        "../../envs/base.yaml"
    params:
        format=RESULT_FORMAT,
    shell:
        "echo {params.format} >{output:q} 2>{log:q}"


rule sample_sheet:
    """Store the part of the validated sample sheet that a rule reads, so that only it reruns."""
    input:
        STATE_FILE,
    output:
        resolve_path("{marker}work/sample_sheet/{part}.json"),
    log:
        resolve_path("{marker}logs/sample_sheet.{part}.log"),
    benchmark:
        resolve_path("{marker}logs/sample_sheet.{part}.benchmark.tsv")
    priority: 2
    localrule: True
    conda:
        "../../envs/base.yaml"
    params:
        text=plan.format_sheet_part,
    shell:
        "printf %s {params.text:q} >{output:q} 2>{log:q}"


use rule sample_sheet as libraries with:
    output:
        resolve_path("work/sample_sheet/libraries/{batch}.json"),
    log:
        resolve_path("logs/libraries.{batch}.log"),
    benchmark:
        resolve_path("logs/libraries.{batch}.benchmark.tsv")
    localrule: True  # which `use rule` does not inherit
    params:
        text=lambda wildcards: format_json(plan.passes[wildcards.batch].libraries),


rule batches:
    """Store the batch of each library, which later runs keep. Cluster jobs may be reading it."""
    input:
        STATE_FILE,
    output:
        update(resolve_path(BATCHES_FILE)),
    log:
        resolve_path("logs/batches.log"),
    benchmark:
        resolve_path("logs/batches.benchmark.tsv")
    priority: 2
    localrule: True
    conda:
        "../../envs/base.yaml"
    params:
        text=lambda wildcards: format_batches(plan.batches, plan.config.sharding.batch_mb),
    shell:
        "(printf %s {params.text:q} >{output:q}.new && mv -- {output:q}.new {output:q}) 2>{log:q}"


rule finish:
    """Remove the notice of an unfinished run, and tables left by a run with other settings."""
    input:
        results=plan.list_results(),
        state=[RECORDS_CHECKED, resolve_path(FORMAT_FILE), resolve_path(BATCHES_FILE)],
        provenance=resolve_path("provenance.json"),
    output:
        touch(resolve_path(FINISHED_FLAG)),
    log:
        resolve_path("logs/finish.log"),
    benchmark:
        resolve_path("logs/finish.benchmark.tsv")
    localrule: True
    conda:
        "../../envs/base.yaml"
    params:
        notice=lambda wildcards, input: Path(input.provenance).with_name(UNFINISHED_NOTICE),
        obsolete=lambda wildcards, input: plan.list_obsolete_results(Path(input.provenance).parent),
    shell:
        "rm -f -- {params.obsolete:q} {params.notice:q} 2>{log:q}"
