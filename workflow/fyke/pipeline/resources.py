"""The threads, memory, time and GPUs that jobs request."""

import math
from collections.abc import Callable
from pathlib import Path
from typing import Any

from fyke.core.files import list_files
from fyke.pipeline.settings import ClusterSettings

MAX_THREADS = 4
MIN_PARALLEL_MB = 50  # a job on less input takes one core, so that other jobs run beside it

SizeFunction = Callable[[Any, Any], float]  # megabytes, from a job's wildcards and inputs


def get_input_mb(wildcards: Any, input: Any) -> float:
    """Unlike `input.size_mb`, this counts the files of a directory, such as a model."""
    return sum(file.stat().st_size for path in input for file in list_files(Path(path))) / 1e6


def scale_resource(
    base: float, per_mb: float = 0, get_size_mb: SizeFunction = get_input_mb
) -> Callable[..., int]:
    """Return a resource function: `base + per_mb * size`, doubled on each retry."""

    def compute_amount(wildcards: Any, input: Any, attempt: int) -> int:
        size_mb = get_size_mb(wildcards, input) if per_mb else 0
        return math.ceil((base + per_mb * size_mb) * (1 << (attempt - 1)))

    return compute_amount


def choose_thread_count(size_mb: float) -> int:
    return 1 if size_mb < MIN_PARALLEL_MB else MAX_THREADS


def get_slurm_resources(cluster: ClusterSettings, uses_gpu: bool = False) -> dict[str, Any]:
    """Return the account, the partition and, if `uses_gpu`, the GPU request of a job."""
    uses_gpu = uses_gpu and cluster.gpu_request != "none"
    resources: dict[str, Any] = {
        "slurm_account": cluster.account,
        "slurm_partition": (uses_gpu and cluster.gpu_partition) or cluster.partition,
    }
    if uses_gpu and cluster.gpu_request == "gres":
        resources["gres"] = ":".join(filter(None, ["gpu", cluster.gpu_model, "1"]))
    elif uses_gpu:
        resources |= {"gpu": 1, "gpu_model": cluster.gpu_model}
    return {name: value for name, value in resources.items() if value}


def get_gpu_resources(cluster: ClusterSettings, uses_gpu: Callable[[Any], bool]) -> dict[str, Any]:
    """Return `get_slurm_resources` as functions of the wildcards, which `uses_gpu` is given."""
    return {
        name: lambda wildcards, name=name: get_slurm_resources(cluster, uses_gpu(wildcards)).get(
            name
        )
        for name in get_slurm_resources(cluster, uses_gpu=True)
    }
