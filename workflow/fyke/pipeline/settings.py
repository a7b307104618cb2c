"""How a run is split into jobs, and where a cluster runs them. No result depends on these."""

from typing import Literal

from pydantic import Field, PositiveFloat, PositiveInt

from fyke.core.settings import Settings


class ShardSettings(Settings):
    """How the work is split into jobs. No result depends on it."""

    batch_mb: PositiveFloat = 1000
    """Megabytes of per-sample FASTQ files that one job reads. A tagged library has its own job."""
    shards: PositiveInt | Literal["auto"] = "auto"
    """Jobs that share the denoising, and each method's classifying. `auto` is one for each 2 GB of
    FASTQ files."""


class ClusterSettings(Settings):
    """What your SLURM cluster calls things."""

    account: str | None = None
    """The account to charge."""
    partition: str | None = None
    """The partition of all jobs but those on a GPU. If unset, the cluster's default."""
    gpu_partition: str | None = None
    """The partition of the jobs that train or run a network. If unset, `partition`."""
    gpu_request: Literal["gpus", "gres", "none"] = "gpus"
    """How to ask for a GPU: `--gpus=1`, `--gres=gpu:1`, or not at all, to run networks on CPUs."""
    gpu_model: str | None = Field(None, pattern=r"^[A-Za-z0-9_.]+$")
    """The kind of GPU to ask for, such as `a100`."""
