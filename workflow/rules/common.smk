from functools import partial
from pathlib import Path

from fyke.classifiers.registry import METHODS
from fyke.pipeline.batches import format_batches
from fyke.pipeline.config import load_module_config, load_workflow_config
from fyke.pipeline.output_directory import RESULT_FORMAT
from fyke.pipeline.paths import (
    BATCHES_FILE,
    CURATED_TABLES,
    FINISHED_FLAG,
    FORMAT_FILE,
    IMPORTED_TABLES,
    RUN_RECORD,
    TRACK_TABLES,
    UNFINISHED_NOTICE,
    WINDOWS,
    get_fate_table,
    get_track,
    list_tracks,
)
from fyke.pipeline.plan import Plan
from fyke.pipeline.resources import (
    MAX_THREADS,
    choose_thread_count,
    get_gpu_resources,
    get_slurm_resources,
    scale_resource,
)
from fyke.pipeline.rule_helpers import (
    declare_inputs,
    describe_inputs,
    exit_on_error,
    format_json,
    get_job_command,
    install_slurm_status_wrappers,
    match_any,
)
from fyke.pipeline.run_config import resolve_run_config
from fyke.pipeline.run_lock import RunLock
from fyke.pipeline.versions import STAGE_VERSIONS

# Fyke's two Snakefiles are one and two directories above this file.
IS_MODULE = Path(workflow.basedir) not in Path(str(workflow.current_basedir)).parents[:2]

with exit_on_error():
    plan = Plan(
        resolve_run_config(
            load_module_config(config)
            if IS_MODULE
            else load_workflow_config(config, workflow.configfiles)
        )
    )

resolve_path = plan.resolve_path
run_lock = RunLock(plan.directory)

STATE_FILE = resolve_path(plan.state_file)
PLAN_DIGEST = plan.compute_digest()
WINDOW_FATES = f"{{marker}}{get_fate_table(WINDOWS)}"
CPU_RESOURCES = get_slurm_resources(plan.config.cluster)
GPU_RESOURCES = get_gpu_resources(plan.config.cluster, plan.uses_gpu)


wildcard_constraints:
    marker=match_any(plan.markers),
    track="inserts|windows",
    batch=r"[A-Za-z0-9-]+",
    shard=r"\d+",
    part="pcrs|pcr_batches|tags",
    method=match_any(METHODS),
    name=match_any(plan.config.comparison.obitools),


def name_tables(directory, names):
    """Return the Parquet files of a directory as named inputs or outputs."""
    return {name: resolve_path(f"{directory}/{name}.parquet") for name in names}


def expand_batches(pattern):
    """Return an input function that gives `pattern` for each batch of the job's marker."""
    return lambda wildcards: [
        resolve_path(pattern.format(batch=batch, **wildcards))
        for batch in plan.list_batches(wildcards.marker)
    ]


def expand_shards(pattern):
    """Return an input function that gives `pattern` for each shard. A method implies its track."""

    def list_shards(wildcards):
        track = get_track(wildcards.method) if "method" in wildcards.keys() else ""
        return [
            resolve_path(pattern.format_map({**wildcards, "shard": shard, "track": track}))
            for shard in range(plan.shard_count)
        ]

    return list_shards


def get_track_tables(wildcards):
    directory = f"{wildcards.marker}work/{get_track(wildcards.method)}"
    return name_tables(directory, ["pcrs", "fates", "variants", "occurrences"])


def get_method_version(wildcards):
    return METHODS[wildcards.method].version


def get_layout(wildcards):
    return format_json(plan.layouts[wildcards.marker])


def get_checksummed_files(wildcards):
    return {"inputs": plan.checksummed_files}
