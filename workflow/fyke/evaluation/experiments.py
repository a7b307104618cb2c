"""Lists the trials of each experiment of `fyke evaluate`."""

from collections.abc import Callable, Iterable, Mapping, Sequence
from dataclasses import dataclass, replace
from functools import cached_property
from itertools import product
from typing import Any

import numpy as np

from fyke.classifiers.registry import METHODS
from fyke.core.errors import DataError, UsageError
from fyke.core.extras import Extra
from fyke.evaluation.datasets import find_groups
from fyke.evaluation.outcomes import BASELINES, Database, Trial
from fyke.reference.barcodes import Reference
from fyke.reference.splits import group_barcodes_by_species, split_fold
from fyke.sequence.noise import TRAINING_NOISE

DEFAULT_EXPERIMENTS = ("accuracy", "novelty", "zero-shot")
EXPERIMENT_EXTRAS: dict[str, Extra] = {
    "baselines": "evaluate",
    "noise-grid": "networks",
    "sweeps": "networks",
}
DEFAULT_FRAGMENT_LENGTHS = (300, 150)
MAX_FRAGMENT_FRACTION = 0.7  # of the marker's length, for a default fragment length to be used
MIN_FRAGMENT_LENGTH = 40
DATABASES: tuple[Database, ...] = ("sufficient", "small")
BASELINE_KMER_SIZES = (3, 5, 8)
MAX_BASELINE_SPECIES = 1000
TRAINING_NOISE_LEVELS = range(len(TRAINING_NOISE))


@dataclass(frozen=True)
class EvaluationRequest:
    """The options of `fyke evaluate`.

    Attributes
    ----------
    settings
        The settings of every registered method, as JSON values.
    seeds
        One seed for each random split. `seeds.start` is the run's seed even if the range is empty.
    fragment_lengths
        The values of `--fragment`, or None for the defaults.
    group_rank
        The value of `--groups`.
    """

    reference: Reference
    methods: Sequence[str]
    settings: Mapping[str, dict[str, Any]]
    seeds: range
    fragment_lengths: Sequence[int] | None = None
    group_rank: str | None = None

    @cached_property
    def barcode_counts(self) -> list[int]:
        """The number of distinct barcodes of each species."""
        return [len(barcodes) for barcodes in group_barcodes_by_species(self.reference)]

    @cached_property
    def marker_length(self) -> int:
        """The median length of the records, in bases."""
        return int(np.median([len(sequence) for sequence in self.reference.sequences]))

    @cached_property
    def folds(self) -> list[tuple[int, int]]:
        """The index and the fold count of each nonempty fold: one per split, and at least two."""
        count = max(len(self.seeds), 2)
        splits = (split_fold(self.reference, i, count, self.seeds.start) for i in range(count))
        return [(fold, count) for fold, split in enumerate(splits) if split.held_out.ids]


def parse_experiments(names: str | None) -> list[str]:
    """Return the experiments of `--experiments`, a comma-separated list, in report order."""
    requested = names.lower().replace(",", " ").split() if names else DEFAULT_EXPERIMENTS
    if set(requested) - set(PLANNERS):
        raise UsageError(f"--experiments {names}: choose among {', '.join(PLANNERS)}.")
    return [name for name in PLANNERS if name in requested]


def plan_experiments(request: EvaluationRequest, names: Iterable[str]) -> dict[str, list[Trial]]:
    """Return the trials of each of the experiments `names` that has any."""
    planned = {name: PLANNERS[name](request) for name in names}
    if not any(planned.values()):
        raise UsageError(
            "There is nothing to measure. novelty needs a split and five species, zero-shot a "
            f"split and the method {' or '.join(list_zero_shot_methods(METHODS))}, and the other "
            "experiments a species with two different barcodes."
        )
    return {name: trials for name, trials in planned.items() if trials}


def list_zero_shot_methods(methods: Iterable[str]) -> list[str]:
    """Return those of `methods` that can predict species without a barcode."""
    return [method for method in methods if METHODS[method].uses_auxiliary_inputs]


def plan_accuracy(request: EvaluationRequest) -> list[Trial]:
    """Plan the two schemes of Flück et al. (2022). `split` needs a species with two barcodes."""
    if not request.barcode_counts:
        raise DataError("No record of the reference is named to species, so none can be scored.")
    split_seeds = request.seeds if max(request.barcode_counts) > 1 else ()
    trials = []
    for method in request.methods:
        trials += [Trial(method, "split", seed) for seed in split_seeds]
        trials.append(Trial(method, "whole", request.seeds.start))
    return trials


def plan_novelty(request: EvaluationRequest) -> list[Trial]:
    """Plan the experiment of Fujisawa and Imai, for the methods that have no zero-shot trials."""
    zero_shot_methods = list_zero_shot_methods(request.methods)
    methods = [method for method in request.methods if method not in zero_shot_methods]
    clades = find_groups(request.reference, request.group_rank)
    lengths = (0, *_choose_fragment_lengths(request))
    return [
        Trial(method, "novelty", seed, clade=clade, length=length, database=database)
        for method, seed, clade, length, database in product(
            methods, request.seeds, clades, lengths, DATABASES
        )
    ]


def _choose_fragment_lengths(request: EvaluationRequest) -> list[int]:
    if request.fragment_lengths is None:
        max_length = MAX_FRAGMENT_FRACTION * request.marker_length
        return [length for length in DEFAULT_FRAGMENT_LENGTHS if length <= max_length]
    lengths = [length for length in dict.fromkeys(request.fragment_lengths) if length]
    if not all(MIN_FRAGMENT_LENGTH <= length < request.marker_length for length in lengths):
        raise UsageError(
            f"--fragment: give at least {MIN_FRAGMENT_LENGTH} bases, and fewer than the marker's "
            f"{request.marker_length:,}."
        )
    return lengths


def plan_zero_shot(request: EvaluationRequest) -> list[Trial]:
    """Plan the experiment of Stalder et al., in which some species lose their barcodes."""
    methods = list_zero_shot_methods(request.methods)
    return [Trial(method, "zero-shot", seed) for method, seed in product(methods, request.seeds)]


def plan_baselines(request: EvaluationRequest) -> list[Trial]:
    """Plan the k-mer classifiers of Waggoner et al. (2025), by k-mer size and training noise."""
    if (species_count := len(request.barcode_counts)) > MAX_BASELINE_SPECIES:
        raise UsageError(
            f"The reference has {species_count:,} species, and the baselines take at most "
            f"{MAX_BASELINE_SPECIES:,}. Narrow it to the region or group."
        )
    return [
        trial
        for kmer_size, noise in product(BASELINE_KMER_SIZES, TRAINING_NOISE_LEVELS)
        for trial in _plan_folds(request, BASELINES, "k", kmer_size, noise)
    ]


def plan_noise_grid(request: EvaluationRequest) -> list[Trial]:
    """Vary `noise` for the requested methods that train on noised barcodes, or else for all."""
    eligible = [
        name
        for name, method in METHODS.items()
        if "noise" in request.settings[name] and not method.raw_reads
    ]
    methods = [method for method in request.methods if method in eligible] or eligible
    return [
        trial
        for method, noise in product(methods, TRAINING_NOISE_LEVELS)
        for trial in _plan_folds(request, method, "noise", noise, noise)
    ]


def plan_sweeps(request: EvaluationRequest) -> list[Trial]:
    """Vary, one at a time, each setting for which a method's settings class declares values."""
    return [
        trial
        for name, method in METHODS.items()
        for setting, values in method.settings.get_sweep_values(request.marker_length).items()
        for value in values
        for trial in _plan_folds(request, name, setting, value, request.settings[name]["noise"])
    ]


def _plan_folds(
    request: EvaluationRequest, method: str, setting: str, value: float, train_noise: int
) -> list[Trial]:
    trial = Trial(method, "fold", request.seeds.start, setting=setting, value=value)
    return [
        replace(trial, fold=fold, fold_count=fold_count, train_noise=train_noise)
        for fold, fold_count in request.folds
    ]


PLANNERS: dict[str, Callable[[EvaluationRequest], list[Trial]]] = {
    "accuracy": plan_accuracy,
    "novelty": plan_novelty,
    "zero-shot": plan_zero_shot,
    "baselines": plan_baselines,
    "noise-grid": plan_noise_grid,
    "sweeps": plan_sweeps,
}
