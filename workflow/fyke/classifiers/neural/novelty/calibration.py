"""Estimates the distribution of each detector's scores on new haplotypes of referenced species.

For the distance detectors, each barcode is left out of its class in turn. The network has been
trained on all barcodes, so its detectors score copies that are mutated by those same distances.
"""

from dataclasses import asdict, dataclass
from typing import Self

import numpy as np

from fyke.classifiers.model import Arrays
from fyke.classifiers.neural.augmentation import make_read_windows
from fyke.classifiers.neural.classes import OutputClasses
from fyke.classifiers.neural.network import Network
from fyke.classifiers.neural.novelty.activations import (
    ClassGaussians,
    compute_network_scores,
    find_top_classes,
)
from fyke.classifiers.neural.novelty.distances import (
    compute_relative_variation,
    find_nearest_barcodes,
    select_candidates,
)
from fyke.core.arrays import Floats, Indices, compute_offsets
from fyke.sequence.batches import Batch, get_row_lengths, resize_batch, to_sequences
from fyke.sequence.noise import Noise, add_noise
from fyke.sequence.overlap import TargetRanges

ARRAY_PREFIX = "novelty."
# With fewer left-out barcodes than this, haplotypes are simulated in DEFAULT_DISTANCE_RANGE.
MIN_DISTANCE_COUNT, DEFAULT_DISTANCE_RANGE = 50, (0.002, 0.02)
MAX_LEFT_OUT_PER_CLASS = 50  # on average
TOTAL_COPIES, MIN_COPIES_PER_CLASS, MAX_COPIES_PER_CLASS = 8000, 4, 100
SHRINKAGE_COUNT = 10  # with this many scores, a class's level is halfway to the pooled median


@dataclass(frozen=True)
class ScoreDistribution:
    """A detector's scores, as a level for each class plus residuals that all classes share.

    A 95% quantile for each class would need a hundred sequences, and most species have one or two.

    Attributes
    ----------
    levels
        The median of each class, shrunk towards the pooled median, of shape (class_count,).
    residuals
        Each score minus the level of its class, sorted.
    """

    levels: Floats
    residuals: Floats

    @classmethod
    def fit(cls, scores: Floats, labels: Indices, class_count: int) -> Self:
        pooled_median, counts = np.median(scores), np.bincount(labels, minlength=class_count)
        sorted_scores = scores[np.lexsort((scores, labels))]
        # A class without scores gets an arbitrary median, whose weight below is 0.
        median_indices = compute_offsets(counts)[:-1] + (counts - 1) // 2
        medians = sorted_scores.take(median_indices, mode="clip")
        levels = pooled_median + (medians - pooled_median) * counts / (counts + SHRINKAGE_COUNT)
        return cls(levels, np.sort(scores - levels[labels]))

    @classmethod
    def from_arrays(cls, arrays: Arrays, detector: str) -> Self:
        prefix = ARRAY_PREFIX + detector
        return cls(arrays[f"{prefix}.levels"], arrays[f"{prefix}.residuals"])

    def to_arrays(self, detector: str) -> Arrays:
        return {f"{ARRAY_PREFIX}{detector}.{name}": array for name, array in asdict(self).items()}

    def compute_thresholds(self, accepted_fraction: float) -> Floats:
        """Return the highest accepted score of each class."""
        residual = np.quantile(self.residuals, accepted_fraction, method="higher")
        return np.asarray(self.levels + residual)


def calibrate_detectors(network: Network, classes: OutputClasses, raw: bool, seed: int) -> Arrays:
    """Return the arrays that `NoveltyDetector` reads. A `raw` network takes windows of reads."""
    rng = np.random.default_rng([seed, *b"novelty"])
    variation = compute_relative_variation(classes)
    left_out_labels, distances = _score_left_out_barcodes(network.eval(), classes, variation, rng)

    copy_count = np.clip(TOTAL_COPIES // len(classes), MIN_COPIES_PER_CLASS, MAX_COPIES_PER_CLASS)
    labels = np.repeat(np.arange(len(classes)), copy_count)
    training_copies = _simulate_haplotypes(classes, labels, distances["identity"], raw, rng)
    test_copies = _simulate_haplotypes(classes, labels, distances["identity"], raw, rng)
    gaussians = ClassGaussians.fit(network, training_copies, labels)
    best_labels, network_scores = compute_network_scores(network, gaussians, test_copies)

    arrays = {ARRAY_PREFIX + name: array for name, array in asdict(gaussians).items()}
    arrays[f"{ARRAY_PREFIX}variation"] = variation
    for score_labels, all_scores in ((left_out_labels, distances), (best_labels, network_scores)):
        for detector, scores in all_scores.items():
            arrays |= ScoreDistribution.fit(scores, score_labels, len(classes)).to_arrays(detector)
    return arrays


def _score_left_out_barcodes(
    network: Network, classes: OutputClasses, variation: Batch, rng: np.random.Generator
) -> tuple[Indices, dict[str, Floats]]:
    """Return the classes of left-out and simulated haplotypes, and their distances by detector."""
    class_sizes = classes.barcode_counts[classes.barcode_labels]
    is_sampled = rng.random(len(class_sizes)) * class_sizes < MAX_LEFT_OUT_PER_CLASS
    left_out = np.flatnonzero((class_sizes > 1) & is_sampled)

    simulated_labels = rng.integers(len(classes), size=max(MIN_DISTANCE_COUNT - len(left_out), 1))
    one_difference = 1 / np.median(get_row_lengths(classes.barcodes))
    default_distances = np.linspace(*DEFAULT_DISTANCE_RANGE).clip(min=one_difference)
    simulated = _simulate_haplotypes(classes, simulated_labels, default_distances, False, rng)

    queries = np.vstack([classes.barcodes[left_out], resize_batch(simulated, variation.shape[1])])
    labels = np.append(classes.barcode_labels[left_out], simulated_labels)
    searched = np.column_stack([labels, find_top_classes(network, queries)])
    excluded = np.append(left_out, np.full(len(simulated_labels), -1))
    candidates = _list_other_barcodes(classes, searched, excluded)
    nearest = find_nearest_barcodes(to_sequences(queries), classes, variation, candidates)

    # A haplotype that is nearer to another class is misassigned whatever the threshold.
    is_used = classes.barcode_labels[nearest.barcode_indices] == labels
    is_used &= nearest.compared_lengths > 0
    is_used[-1] = True  # the distribution needs at least one score
    return labels[is_used], {name: scores[is_used] for name, scores in nearest.distances.items()}


def _list_other_barcodes(
    classes: OutputClasses, labels: Indices, excluded: Indices
) -> TargetRanges:
    """List the barcodes of the classes `labels[i, :]` for query i, except barcode `excluded[i]`."""
    starts, ends = classes.get_barcode_ranges(labels)
    # Each range becomes its parts before and after the excluded barcode, of which one may be empty.
    split_starts = np.stack([starts, np.maximum(starts, excluded[:, None] + 1)], axis=2).ravel()
    split_ends = np.stack([np.minimum(ends, excluded[:, None]), ends], axis=2).ravel()
    queries = np.repeat(np.arange(len(labels)), 2 * labels.shape[1])
    return select_candidates(
        TargetRanges(queries, split_starts, split_ends), split_starts < split_ends
    )


def _simulate_haplotypes(
    classes: OutputClasses, labels: Indices, distances: Floats, raw: bool, rng: np.random.Generator
) -> Batch:
    """Mutate a random barcode of each of `labels`, at a rate drawn from `distances`."""
    barcodes = classes.barcodes[rng.integers(*classes.get_barcode_ranges(labels))]
    haplotypes = add_noise(barcodes, Noise(1), rng, rng.choice(distances, len(labels)).clip(max=1))
    return make_read_windows(haplotypes, (), rng) if raw else haplotypes
