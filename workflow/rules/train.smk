rule prepare:
    """Read the reference database, resolve its taxonomy and cut its records to the amplicon."""
    input:
        state=STATE_FILE,
        reference=declare_inputs(plan.get_reference_files),
    output:
        prepared=resolve_path("{marker}work/reference.json"),
        rejected=resolve_path("{marker}rejected_references.tsv"),
        record=resolve_path("{marker}work/jobs/prepare.json"),
    log:
        resolve_path("{marker}logs/prepare.log"),
    benchmark:
        resolve_path("{marker}logs/prepare.benchmark.tsv")
    priority: 1
    conda:
        "../../envs/base.yaml"
    threads: lambda wildcards: choose_thread_count(plan.get_reference_mb(wildcards))
    resources:
        **CPU_RESOURCES,
        mem_mb=scale_resource(800, 12, plan.get_reference_mb),
        runtime=scale_resource(10, 0.05, plan.get_reference_mb),
    params:
        fyke=get_job_command,
        version=STAGE_VERSIONS["prepare"],
        files=describe_inputs(plan.get_reference_files),
        references=plan.list_reference_paths,
        primers=lambda wildcards: format_json(plan.markers[wildcards.marker].primers),
        settings=lambda wildcards: format_json(plan.config.preparation),
    shell:
        "{params.fyke} --record {output.record:q} prepare --reference {params.references:q}"
        " --taxonomy {params.files[taxonomy]:q} --primers {params.primers:q}"
        " --settings {params.settings:q} --prepared {output.prepared:q}"
        " --rejected {output.rejected:q} >{log:q} 2>&1"


rule train:
    """Fit a method's model to the prepared reference."""
    input:
        prepared=resolve_path("{marker}work/reference.json"),
        auxiliary=declare_inputs(plan.get_auxiliary_files),
    output:
        model=directory(resolve_path("{marker}{method}/model")),
        record=resolve_path("{marker}work/jobs/train.{method}.json"),
    log:
        resolve_path("{marker}logs/train.{method}.log"),
    benchmark:
        resolve_path("{marker}logs/train.{method}.benchmark.tsv")
    wildcard_constraints:
        marker=plan.match_model_rule("train"),
    conda:
        "../../envs/base.yaml"
    threads: plan.get_training_threads
    resources:
        **CPU_RESOURCES,
        mem_mb=scale_resource(800, 20),
        runtime=scale_resource(10, 0.2),
    params:
        fyke=get_job_command,
        version=get_method_version,
        files=describe_inputs(plan.get_auxiliary_files),
        settings=plan.get_training_settings,
        seed=plan.config.seed,
    shell:
        "{params.fyke} --record {output.record:q} train --method {wildcards.method}"
        " --prepared {input.prepared:q} --tree {params.files[tree]:q}"
        " --communities {params.files[communities]:q} --taxonomy {params.files[taxonomy]:q}"
        " --settings {params.settings:q} --seed {params.seed} --model {output.model:q}"
        " >{log:q} 2>&1"


use rule train as train_network with:
    wildcard_constraints:
        marker=plan.match_model_rule("train_network"),
    conda:
        "../../envs/networks.yaml"
    threads: MAX_THREADS
    resources:
        **GPU_RESOURCES,
        mem_mb=scale_resource(4000, 100),
        runtime=scale_resource(60, 20),


rule embed_tree:
    """Train the first part of phylo's published model: a vector for each species of the tree."""
    input:
        prepared=resolve_path("{marker}work/reference.json"),
        auxiliary=declare_inputs(plan.get_species_files),
    output:
        result=resolve_path("{marker}work/{method}/embedding.safetensors"),
        record=resolve_path("{marker}work/jobs/train_embedding.{method}.json"),
    log:
        resolve_path("{marker}logs/embed_tree.{method}.log"),
    benchmark:
        resolve_path("{marker}logs/embed_tree.{method}.benchmark.tsv")
    conda:
        "../../envs/networks.yaml"
    threads: MAX_THREADS
    resources:
        **GPU_RESOURCES,
        mem_mb=scale_resource(4000, 20),
        runtime=scale_resource(60, 2),
    params:
        fyke=get_job_command,
        version=get_method_version,
        files=describe_inputs(plan.get_species_files),
        settings=partial(plan.get_part_settings, part="embedding"),
        seed=plan.config.seed,
    shell:
        "{params.fyke} --record {output.record:q} train_part --method {wildcards.method}"
        " --part embedding --prepared {input.prepared:q} --tree {params.files[tree]:q}"
        " --communities {params.files[communities]:q} --taxonomy {params.files[taxonomy]:q}"
        " --settings {params.settings:q} --seed {params.seed} --output {output.result:q}"
        " >{log:q} 2>&1"


rule train_encoder:
    """Train the second part: the encoder that maps a barcode to its species' vector."""
    input:
        prepared=resolve_path("{marker}work/reference.json"),
        previous=resolve_path("{marker}work/{method}/embedding.safetensors"),
        auxiliary=declare_inputs(plan.get_species_files),
    output:
        result=resolve_path("{marker}work/{method}/encoder.safetensors"),
        record=resolve_path("{marker}work/jobs/train_encoder.{method}.json"),
    log:
        resolve_path("{marker}logs/train_encoder.{method}.log"),
    benchmark:
        resolve_path("{marker}logs/train_encoder.{method}.benchmark.tsv")
    conda:
        "../../envs/networks.yaml"
    threads: MAX_THREADS
    resources:
        **GPU_RESOURCES,
        mem_mb=scale_resource(4000, 20),
        runtime=scale_resource(60, 2),
    params:
        fyke=get_job_command,
        version=get_method_version,
        files=describe_inputs(plan.get_species_files),
        settings=partial(plan.get_part_settings, part="encoder"),
        seed=plan.config.seed,
    shell:
        "{params.fyke} --record {output.record:q} train_part --method {wildcards.method}"
        " --part encoder --prepared {input.prepared:q} --previous {input.previous:q}"
        " --tree {params.files[tree]:q} --communities {params.files[communities]:q}"
        " --taxonomy {params.files[taxonomy]:q} --settings {params.settings:q}"
        " --seed {params.seed} --output {output.result:q} >{log:q} 2>&1"


rule train_cooccurrence:
    """Train the last part, on the communities, and write the model."""
    input:
        prepared=resolve_path("{marker}work/reference.json"),
        previous=resolve_path("{marker}work/{method}/encoder.safetensors"),
        auxiliary=declare_inputs(plan.get_auxiliary_files),
    output:
        result=directory(resolve_path("{marker}{method}/model")),
        record=resolve_path("{marker}work/jobs/train.{method}.json"),
    log:
        resolve_path("{marker}logs/train_cooccurrence.{method}.log"),
    benchmark:
        resolve_path("{marker}logs/train_cooccurrence.{method}.benchmark.tsv")
    wildcard_constraints:
        marker=plan.match_model_rule("train_cooccurrence"),
    conda:
        "../../envs/networks.yaml"
    threads: MAX_THREADS
    resources:
        **GPU_RESOURCES,
        mem_mb=scale_resource(4000, 20),
        runtime=scale_resource(60, 2),
    params:
        fyke=get_job_command,
        version=get_method_version,
        files=describe_inputs(plan.get_auxiliary_files),
        settings=plan.get_training_settings,
        seed=plan.config.seed,
    shell:
        "{params.fyke} --record {output.record:q} train_part --method {wildcards.method}"
        " --prepared {input.prepared:q} --previous {input.previous:q}"
        " --tree {params.files[tree]:q} --communities {params.files[communities]:q}"
        " --taxonomy {params.files[taxonomy]:q} --settings {params.settings:q}"
        " --seed {params.seed} --output {output.result:q} >{log:q} 2>&1"


rule adopt_model:
    """Copy a model that the user gave into the results, which thus hold all that made them."""
    input:
        state=STATE_FILE,
        model=declare_inputs(plan.get_given_model),
    output:
        model=directory(resolve_path("{marker}{method}/model")),
    log:
        resolve_path("{marker}logs/adopt_model.{method}.log"),
    benchmark:
        resolve_path("{marker}logs/adopt_model.{method}.benchmark.tsv")
    wildcard_constraints:
        marker=plan.match_model_rule("adopt_model"),
    localrule: True
    conda:
        "../../envs/base.yaml"
    threads: 1
    params:
        fyke=get_job_command,
        files=describe_inputs(plan.get_given_model),
    shell:
        "{params.fyke} adopt_model --source {params.files[model]:q} --model {output.model:q}"
        " >{log:q} 2>&1"
