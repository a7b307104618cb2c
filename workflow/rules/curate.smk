rule curate:
    """Remove tag jumps, contaminants and artefacts, and sum a method's reads by taxon.

    Where a checklist or the community matters, the remaining sequences are assigned again in
    their samples.
    """
    input:
        unpack(get_track_tables),
        tags=resolve_path("{marker}work/sample_sheet/tags.json"),
        model=resolve_path("{marker}{method}/model"),
        predictions=expand_shards("{marker}work/{method}/shards/{shard}.parquet"),
        assignments=resolve_path("{marker}work/{method}/assignments.parquet"),
        checklist=declare_inputs(plan.get_checklist),
    output:
        **name_tables("{marker}work/{method}", ["calls", "detections", *CURATED_TABLES]),
        calls_table=temp(resolve_path("{marker}work/{method}/calls.tsv")),
        detections_table=resolve_path("{marker}{method}/detections.tsv"),
        taxa_table=report(
            resolve_path("{marker}{method}/taxa.tsv"),
            caption="../report/taxa.rst",
            category="Results",
            labels={"file": "{marker}{method}/taxa.tsv"},
        ),
        removed_table=resolve_path("{marker}{method}/removed.tsv"),
        pcrs_table=resolve_path("{marker}{method}/pcrs.tsv"),
        record=resolve_path("{marker}work/jobs/curate.{method}.json"),
    log:
        resolve_path("{marker}logs/curate.{method}.log"),
    benchmark:
        resolve_path("{marker}logs/curate.{method}.benchmark.tsv")
    conda:
        "../../envs/base.yaml"
    threads: 1
    resources:
        **CPU_RESOURCES,
        mem_mb=scale_resource(1000, 200),
        runtime=scale_resource(10, 0.02),
    params:
        fyke=get_job_command,
        version=STAGE_VERSIONS["curate"],
        files=describe_inputs(plan.get_checklist),
        method_settings=plan.get_method_settings,
        settings=plan.get_curation_settings,
        filters_artefacts=plan.get_artefact_filtering,
        track_directory=subpath(input.pcrs, parent=True),
        work_directory=subpath(output.kept, parent=True),
        result_directory=subpath(output.taxa_table, parent=True),
    shell:
        "{params.fyke} --record {output.record:q} curate --tags {input.tags:q}"
        " --track-directory {params.track_directory:q}"
        " --filters-artefacts {params.filters_artefacts}"
        " --model {input.model:q} --predictions {input.predictions:q}"
        " --checklist {params.files[checklist]:q} --method-settings {params.method_settings:q}"
        " --settings {params.settings:q} --work-directory {params.work_directory:q}"
        " --result-directory {params.result_directory:q} >{log:q} 2>&1"


rule calls:
    """Publish the assignments in each sample. Only methods for which the sample matters have them."""
    input:
        resolve_path("{marker}work/{method}/calls.tsv"),
    output:
        resolve_path("{marker}{method}/calls.tsv"),
    log:
        resolve_path("{marker}logs/calls.{method}.log"),
    benchmark:
        resolve_path("{marker}logs/calls.{method}.benchmark.tsv")
    localrule: True
    conda:
        "../../envs/base.yaml"
    threads: 1
    shell:
        "mv -- {input:q} {output:q} 2>{log:q}"


rule curate_unnamed:
    """Curate the sequences of a run without a reference."""
    input:
        **name_tables("{marker}work/inserts", ["pcrs", "fates", "variants", "occurrences"]),
        tags=resolve_path("{marker}work/sample_sheet/tags.json"),
    output:
        **name_tables("{marker}work/inserts", CURATED_TABLES),
        removed_table=resolve_path("{marker}removed.tsv"),
        pcrs_table=resolve_path("{marker}pcrs.tsv"),
        record=resolve_path("{marker}work/jobs/curate_unnamed.json"),
    log:
        resolve_path("{marker}logs/curate_unnamed.log"),
    benchmark:
        resolve_path("{marker}logs/curate_unnamed.benchmark.tsv")
    conda:
        "../../envs/base.yaml"
    threads: 1
    resources:
        **CPU_RESOURCES,
        mem_mb=scale_resource(1000, 200),
        runtime=scale_resource(10, 0.02),
    params:
        fyke=get_job_command,
        version=STAGE_VERSIONS["curate"],
        settings=plan.get_curation_settings,
        filters_artefacts=plan.get_artefact_filtering,
        track_directory=subpath(input.pcrs, parent=True),
    shell:
        "{params.fyke} --record {output.record:q} curate_unnamed --tags {input.tags:q}"
        " --track-directory {params.track_directory:q}"
        " --filters-artefacts {params.filters_artefacts}"
        " --settings {params.settings:q} --removed {output.removed_table:q}"
        " --pcrs {output.pcrs_table:q} >{log:q} 2>&1"
