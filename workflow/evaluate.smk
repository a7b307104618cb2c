# The workflow of `fyke evaluate`, which plans the trials and passes them in the config: see
# fyke/pipeline/evaluation.py. The working directory is the output directory. Each `shell` command
# calls one function of fyke/pipeline/evaluation_jobs.py, or `run_prepare` of jobs.py.
from pathlib import Path

from snakemake.utils import min_version

from fyke.pipeline.evaluation import (
    EMBEDDING,
    OUTCOMES,
    PAGE,
    PAGE_VERSION,
    EvaluationConfig,
)
from fyke.pipeline.output_directory import TRIALS_DIRECTORY, get_state_file
from fyke.pipeline.paths import FINISHED_FLAG, UNFINISHED_NOTICE
from fyke.pipeline.resources import get_gpu_resources, get_slurm_resources, scale_resource
from fyke.pipeline.rule_helpers import (
    declare_inputs,
    describe_inputs,
    exit_on_error,
    format_json,
    get_job_command,
    install_slurm_status_wrappers,
)
from fyke.pipeline.run_lock import RunLock
from fyke.pipeline.versions import STAGE_VERSIONS

min_version("9.27")

plan = EvaluationConfig.model_validate(config)
run_lock = RunLock(Path())

resolve_path = str
STATE_FILE = get_state_file(Path(), working_directory=Path())
PLAN_DIGEST = plan.compute_digest()
PREPARED = f"{TRIALS_DIRECTORY}/reference.json"
CPU_RESOURCES = get_slurm_resources(plan.cluster)
GPU_RESOURCES = get_gpu_resources(plan.cluster, plan.uses_gpu)


include: "rules/state.smk"


onstart:
    with exit_on_error():
        run_lock.acquire()
    install_slurm_status_wrappers()


onsuccess:
    run_lock.release(has_succeeded=True)


onerror:
    run_lock.release(has_succeeded=False)


rule all:
    default_target: True
    input:
        STATE_FILE,
        RECORDS_CHECKED,
        PAGE,
        "figures",
        "rejected.tsv",
        plan.list_tables(),
        FINISHED_FLAG,


rule prepare:
    """Read the reference database, resolve its taxonomy and cut its records to the amplicon."""
    input:
        state=STATE_FILE,
        reference=declare_inputs(plan.get_reference_files),
    output:
        prepared=PREPARED,
        rejected="rejected.tsv",
    log:
        "logs/prepare.log",
    benchmark:
        "logs/prepare.benchmark.tsv"
    # The command has just done the same on this machine, to plan the trials.
    localrule: True
    conda:
        "../envs/base.yaml"
    threads: 1
    params:
        fyke=get_job_command,
        version=STAGE_VERSIONS["prepare"],
        files=describe_inputs(plan.get_reference_files),
        references=plan.list_reference_paths,
        primers=lambda wildcards: format_json(plan.primers),
        settings=lambda wildcards: format_json(plan.preparation),
    shell:
        "{params.fyke} prepare --reference {params.references:q}"
        " --taxonomy {params.files[taxonomy]:q} --primers {params.primers:q}"
        " --settings {params.settings:q} --prepared {output.prepared:q}"
        " --rejected {output.rejected:q} >{log:q} 2>&1"


rule trials:
    """Split the reference, train a model, and record its outcome for each noised query."""
    input:
        prepared=PREPARED,
        auxiliary=declare_inputs(plan.get_auxiliary_files),
    output:
        outcomes=OUTCOMES,
    log:
        "logs/trials.{experiment}.{trial}.log",
    benchmark:
        "logs/trials.{experiment}.{trial}.benchmark.tsv"
    wildcard_constraints:
        trial=plan.match_trials("trials"),
    group:
        "trials"
    conda:
        "../envs/base.yaml"
    threads: 1
    resources:
        **CPU_RESOURCES,
        mem_mb=scale_resource(1500, 40, plan.get_reference_mb),
        runtime=plan.scale_runtime(120, 4),
    params:
        fyke=get_job_command,
        version=plan.get_version,
        files=describe_inputs(plan.get_auxiliary_files),
        trials=lambda wildcards: format_json(plan.get_job(wildcards).trials),
        settings=plan.get_settings,
    shell:
        "{params.fyke} trials --trials {params.trials:q} --settings {params.settings:q}"
        " --prepared {input.prepared:q} --tree {params.files[tree]:q}"
        " --communities {params.files[communities]:q} --taxonomy {params.files[taxonomy]:q}"
        " --outcomes {output.outcomes:q} >{log:q} 2>&1"


use rule trials as network_trials with:
    wildcard_constraints:
        trial=plan.match_trials("network_trials", "gpu_trials"),
    group:
        lambda wildcards: plan.get_job(wildcards).group
    conda:
        "../envs/networks.yaml"
    threads: plan.network_threads
    resources:
        **GPU_RESOURCES,
        mem_mb=scale_resource(4000, 200, plan.get_reference_mb),
        runtime=plan.scale_runtime(120, 40),


rule embedding:
    """Fit a vector for each species of the tree, and project a sample of them by t-SNE."""
    input:
        prepared=PREPARED,
        auxiliary=declare_inputs(plan.get_auxiliary_files),
    output:
        embedding=EMBEDDING,
    log:
        "logs/embedding.{method}.log",
    benchmark:
        "logs/embedding.{method}.benchmark.tsv"
    conda:
        "../envs/networks.yaml"
    threads: plan.network_threads
    resources:
        **GPU_RESOURCES,
        mem_mb=scale_resource(4000, 20, plan.get_reference_mb),
        runtime=scale_resource(60, 2, plan.get_reference_mb),
    params:
        fyke=get_job_command,
        version=plan.get_version,
        files=describe_inputs(plan.get_auxiliary_files),
        settings=plan.get_settings,
        seed=plan.seed,
    shell:
        "{params.fyke} embedding --method {wildcards.method} --settings {params.settings:q}"
        " --seed {params.seed} --prepared {input.prepared:q} --tree {params.files[tree]:q}"
        " --communities {params.files[communities]:q} --taxonomy {params.files[taxonomy]:q}"
        " --embedding {output.embedding:q} >{log:q} 2>&1"


rule page:
    """Summarise the outcomes of all trials in tables, figures and the page."""
    input:
        prepared=PREPARED,
        outcomes=plan.list_outcomes(),
        embedding=plan.list_embeddings(),
    output:
        page=PAGE,
        figures=directory("figures"),
        tables=plan.list_tables(),
    log:
        "logs/page.log",
    benchmark:
        "logs/page.benchmark.tsv"
    conda:
        "../envs/base.yaml"
    threads: 1
    resources:
        **CPU_RESOURCES,
        mem_mb=scale_resource(4000, 100, plan.get_reference_mb),
        runtime=scale_resource(15, 0.2, plan.get_reference_mb),
    params:
        fyke=get_job_command,
        version=PAGE_VERSION,
        clades=plan.list_clades(),
        beta=plan.beta,
    shell:
        "{params.fyke} evaluation_page --outcomes {input.outcomes:q} --prepared {input.prepared:q}"
        " --clades {params.clades} --beta {params.beta} --embedding {input.embedding:q}"
        " --page {output.page:q} >{log:q} 2>&1"


rule finish:
    """Remove the notice of an unfinished run."""
    input:
        rules.page.output,
        rules.prepare.output,
        RECORDS_CHECKED,
    output:
        touch(FINISHED_FLAG),
    log:
        "logs/finish.log",
    localrule: True
    conda:
        "../envs/base.yaml"
    params:
        notice=UNFINISHED_NOTICE,
    shell:
        "rm -f -- {params.notice:q} 2>{log:q}"
