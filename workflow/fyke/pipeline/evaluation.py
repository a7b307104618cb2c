"""The config of workflow/evaluate.smk, which `fyke evaluate` derives from its options."""

import math
from collections.abc import Callable
from dataclasses import asdict
from pathlib import Path
from typing import TYPE_CHECKING, Any, Literal

import yaml
from pydantic import BaseModel

from fyke.classifiers.registry import DEFAULT_NETWORK, METHODS
from fyke.core.errors import UsageError
from fyke.pipeline.config import Config
from fyke.pipeline.output_directory import TRIALS_DIRECTORY
from fyke.pipeline.resources import MAX_THREADS, scale_resource
from fyke.pipeline.rule_helpers import UserFiles, compute_plan_digest, format_json, match_any
from fyke.pipeline.settings import ClusterSettings
from fyke.reference.settings import ReferenceSettings
from fyke.samplesheet.design import Primers

if TYPE_CHECKING:  # parsing the workflow must not import NumPy or pandas
    from fyke.evaluation.experiments import EvaluationRequest
    from fyke.evaluation.outcomes import Trial

# Increase it when a change to the splits, the runner or the schema alters the outcomes.
TRIAL_VERSION = 1
# Increase it when the tables or the page change.
PAGE_VERSION = 1

OUTCOMES = TRIALS_DIRECTORY + "/{experiment}/{trial}.parquet"
EMBEDDING = TRIALS_DIRECTORY + "/embedding.{method}.parquet"
PAGE, NOVELTY_SUMMARY = "evaluation.html", "unknown_species.txt"
RESULT_FILES = {
    "accuracy": ["accuracy.tsv", "thresholds.tsv", "confusions.tsv"],
    "novelty": [
        *("unknown_calls.tsv", "groups.tsv", "detectors.tsv", "effects.tsv", "lasso.tsv"),
        NOVELTY_SUMMARY,
    ],
    "zero-shot": ["zero_shot.tsv", "calibration.tsv", "embedding.tsv"],
    "baselines": ["baselines.tsv"],
    "noise-grid": ["noise_grid.tsv"],
    "sweeps": ["sweeps.tsv"],
}
# Up to this many species, a network trains in about the time that its process takes to start.
SMALL_SPECIES_COUNT = 150
# Below this many species, a network gains little from a second thread, and the other methods
# train in about a second.
LARGE_SPECIES_COUNT = 1000
# A cluster job takes trials until their species counts add up to this: some minutes of work.
SPECIES_PER_CLUSTER_JOB = {"trials": 50_000, "network_trials": 2000, "gpu_trials": 2000}
MAX_GROUP_SIZE = 24

type Group = Literal["trials", "network_trials", "gpu_trials"]  # a Snakemake group


class TrialJob(BaseModel):
    """One process, which runs one trial, or several quick trials of the same method."""

    method: str
    group: Group
    trials: list[dict[str, Any]]  # the fields of each `Trial`


class EvaluationConfig(BaseModel):
    """The inputs, settings and jobs of an evaluation, and the functions that the rules use."""

    reference: list[Path]
    taxonomy: Path | None
    tree: Path | None
    communities: Path | None
    primers: tuple[Primers, ...]
    preparation: ReferenceSettings
    cluster: ClusterSettings
    seed: int
    beta: float
    species_count: int
    reference_mb: float
    network_threads: int
    settings: dict[str, dict[str, Any]]  # by method
    jobs: dict[str, dict[str, TrialJob]]  # by the wildcards `experiment` and `trial`

    def compute_digest(self) -> str:
        """Return a digest of all that the rules' params depend on."""
        files = filter(None, [*self.reference, self.taxonomy, self.tree, self.communities])
        settings = self.model_dump(exclude={"cluster"}), TRIAL_VERSION, PAGE_VERSION
        return compute_plan_digest(settings, files)

    def get_job(self, wildcards: Any) -> TrialJob:
        return self.jobs[wildcards.experiment][wildcards.trial]

    def get_reference_mb(self, wildcards: Any, input: Any) -> float:
        return self.reference_mb

    def get_reference_files(self, wildcards: Any) -> UserFiles:
        return {"reference": self.reference, "taxonomy": self.taxonomy}

    def list_reference_paths(self, wildcards: Any) -> list[str]:
        return list(map(str, self.reference))

    def get_auxiliary_files(self, wildcards: Any) -> UserFiles:
        """Return the tree, communities and taxonomy, or None for each if the method reads none."""
        files = {"tree": self.tree, "communities": self.communities, "taxonomy": self.taxonomy}
        method = METHODS.get(self.get_method(wildcards))
        return files if method and method.uses_auxiliary_inputs else dict.fromkeys(files)

    def get_method(self, wildcards: Any) -> str:
        """Return the method of a trial job, or the wildcard `method` of an embedding."""
        return str(wildcards.get("method") or self.get_job(wildcards).method)

    def get_settings(self, wildcards: Any) -> str:
        return format_json(self.settings.get(self.get_method(wildcards), {}))

    def get_version(self, wildcards: Any) -> list[int]:
        method = METHODS.get(self.get_method(wildcards))
        return [TRIAL_VERSION, method.version if method else 0]

    def uses_gpu(self, wildcards: Any) -> bool:
        method = self.get_method(wildcards)
        return choose_group(method, self.settings.get(method, {})) == "gpu_trials"

    def match_trials(self, *groups: str) -> str:
        """Return a constraint on the wildcard `trial` that matches the jobs of `groups`."""
        jobs = (job for jobs in self.jobs.values() for job in jobs.values())
        methods = dict.fromkeys(job.method for job in jobs if job.group in groups)
        return rf"(?:{match_any(methods)})\.[^/]+"

    def list_outcomes(self) -> list[str]:
        return [
            OUTCOMES.format(experiment=experiment, trial=trial)
            for experiment, jobs in self.jobs.items()
            for trial in jobs
        ]

    def list_embeddings(self) -> list[str]:
        """Return the projected embedding of the first zero-shot method, if there is one."""
        jobs = list(self.jobs.get("zero-shot", {}).values())
        return [EMBEDDING.format(method=job.method) for job in jobs[:1]]

    def list_tables(self) -> list[str]:
        return [name for experiment in self.jobs for name in RESULT_FILES[experiment]]

    def list_clades(self) -> list[int]:
        jobs = self.jobs.get("novelty", {}).values()
        return sorted({trial["clade"] for job in jobs for trial in job.trials})

    def compute_load(self, job: TrialJob) -> float:
        """Return the work of `job` as a fraction of a cluster job's, at most 1."""
        species = len(job.trials) * max(self.species_count, SMALL_SPECIES_COUNT)
        return min(max(species / SPECIES_PER_CLUSTER_JOB[job.group], 1 / MAX_GROUP_SIZE), 1)

    def scale_runtime(self, base: float, per_mb: float) -> Callable[..., int]:
        """Return a resource function for a job's part of a cluster job's `base + per_mb * size`.

        Snakemake adds up the runtimes of the jobs in a group.
        """

        def compute_minutes(wildcards: Any, input: Any, attempt: int) -> int:
            minutes = (base + per_mb * self.reference_mb) * self.compute_load(
                self.get_job(wildcards)
            )
            return scale_resource(minutes)(wildcards, input, attempt)

        return compute_minutes

    def list_group_arguments(self, shards: int | Literal["auto"]) -> list[str]:
        """Return the option that packs each group into `shards` cluster jobs, or by its load."""
        sizes = []
        for group in SPECIES_PER_CLUSTER_JOB:
            jobs = (job for jobs in self.jobs.values() for job in jobs.values())
            if loads := [self.compute_load(job) for job in jobs if job.group == group]:
                cluster_job_count = math.ceil(round(sum(loads), 6)) if shards == "auto" else shards
                sizes.append(f"{group}={math.ceil(len(loads) / cluster_job_count)}")
        return ["--group-components", *sizes]


def build_evaluation_config(
    config: Config,
    primers: tuple[Primers, ...],
    request: EvaluationRequest,
    experiments: dict[str, list[Trial]],
) -> EvaluationConfig:
    """Assign the trials of `experiments` to jobs."""
    species_count = len(request.barcode_counts)
    jobs: dict[str, dict[str, TrialJob]] = {experiment: {} for experiment in experiments}
    for experiment, trials in experiments.items():
        for trial in trials:
            group = choose_group(trial.method, request.settings.get(trial.method, {}))
            name = format_job_name(trial, group != "trials", species_count)
            empty_job = TrialJob(method=trial.method, group=group, trials=[])
            jobs[experiment].setdefault(name, empty_job).trials.append(asdict(trial))
    shared = ("taxonomy", "preparation", "tree", "communities", "cluster", "seed")
    return EvaluationConfig(
        **{name: getattr(config, name) for name in shared},
        reference=config.reference_files,
        primers=primers,
        beta=request.settings[DEFAULT_NETWORK]["beta"],
        species_count=species_count,
        reference_mb=sum(map(len, request.reference.sequences)) / 1e6,
        network_threads=MAX_THREADS if species_count >= LARGE_SPECIES_COUNT else 1,
        settings=dict(request.settings),
        jobs=jobs,
    )


def choose_group(method: str, settings: dict[str, Any]) -> Group:
    """Return the group of a method's jobs, all of whose members request the same resources."""
    if method not in METHODS or not METHODS[method].network:
        return "trials"
    return "network_trials" if settings.get("device") == "cpu" else "gpu_trials"


def format_job_name(trial: Trial, is_network: bool, species_count: int) -> str:
    """Return the wildcard `trial`, such as `cnn.seed0.clade0.length150.small`.

    Starting a process takes about a second, and several with PyTorch. Where a trial takes no
    longer than that, the name omits fields, and the trials that differ only in those share a job.
    """
    if trial.scheme == "fold":
        variant = f"{trial.setting}{trial.value:g}.train{trial.train_noise}"
        return f"{trial.method}.{variant}.fold{trial.fold}"
    if not is_network and species_count < LARGE_SPECIES_COUNT:
        return f"{trial.method}.all"
    name, condition = f"{trial.method}.seed{trial.seed}", str(trial.scheme)
    if trial.scheme == "novelty":
        name, condition = f"{name}.clade{trial.clade}", f"length{trial.length}.{trial.database}"
    return f"{name}.{condition}" if is_network and species_count > SMALL_SPECIES_COUNT else name


def check_output_directory(directory: Path) -> None:
    """Raise a `UsageError` unless `directory` is new, empty, or holds an evaluation."""
    if not directory.exists() or (directory / TRIALS_DIRECTORY).is_dir():
        return
    if directory.is_file() or any(directory.iterdir()):
        raise UsageError(
            f"{directory} holds something other than an evaluation. Name a new directory."
        )


def submits_to_cluster(profile_directory: Path) -> bool:
    """Return whether the Snakemake profile in `profile_directory` names a remote executor."""
    profiles = (
        yaml.safe_load(path.read_bytes()) for path in profile_directory.glob("config*.yaml")
    )
    return any((profile or {}).get("executor", "local") != "local" for profile in profiles)
