rule classify:
    """Compute taxon probabilities for a shard of the distinct sequences."""
    input:
        model=resolve_path("{marker}{method}/model"),
        variants=expand_shards("{marker}work/{track}/shards/{shard}.variants.parquet"),
    output:
        predictions=resolve_path("{marker}work/{method}/shards/{shard}.parquet"),
        record=resolve_path("{marker}work/jobs/classify.{method}.{shard}.json"),
    log:
        resolve_path("{marker}logs/classify.{method}.{shard}.log"),
    benchmark:
        resolve_path("{marker}logs/classify.{method}.{shard}.benchmark.tsv")
    wildcard_constraints:
        marker=plan.match_classify_rule(is_network=False),
    conda:
        "../../envs/base.yaml"
    threads: plan.get_classify_threads
    resources:
        **CPU_RESOURCES,
        mem_mb=scale_resource(1000, 20),
        runtime=scale_resource(20, 0.5),
    params:
        fyke=get_job_command,
        version=get_method_version,
        given_model=describe_inputs(plan.get_given_model),
        shard_count=plan.shard_count,
        settings=plan.get_prediction_settings,
    shell:
        "{params.fyke} --record {output.record:q} classify --model {input.model:q}"
        " --variants {input.variants:q} --shard {wildcards.shard}"
        " --shard-count {params.shard_count} --settings {params.settings:q}"
        " --predictions {output.predictions:q} >{log:q} 2>&1"


use rule classify as classify_network with:
    wildcard_constraints:
        marker=plan.match_classify_rule(is_network=True),
    conda:
        "../../envs/networks.yaml"
    threads: MAX_THREADS
    resources:
        **GPU_RESOURCES,
        mem_mb=scale_resource(3000, 10),
        runtime=scale_resource(20, 0.5),


rule assign:
    """Assign each sequence to the deepest taxon that passes the method's thresholds."""
    input:
        model=resolve_path("{marker}{method}/model"),
        predictions=expand_shards("{marker}work/{method}/shards/{shard}.parquet"),
    output:
        assignments=resolve_path("{marker}work/{method}/assignments.parquet"),
        table=resolve_path("{marker}{method}/assignments.tsv"),
        record=resolve_path("{marker}work/jobs/assign.{method}.json"),
    log:
        resolve_path("{marker}logs/assign.{method}.log"),
    benchmark:
        resolve_path("{marker}logs/assign.{method}.benchmark.tsv")
    conda:
        "../../envs/base.yaml"
    threads: 1
    resources:
        **CPU_RESOURCES,
        mem_mb=scale_resource(1000, 200),
        runtime=scale_resource(10, 0.02),
    params:
        fyke=get_job_command,
        version=STAGE_VERSIONS["assign"],
        settings=plan.get_decision_settings,
    shell:
        "{params.fyke} --record {output.record:q} assign --model {input.model:q}"
        " --predictions {input.predictions:q} --settings {params.settings:q}"
        " --assignments {output.assignments:q} --table {output.table:q} >{log:q} 2>&1"
