"""Applies the calibrated detectors. A margin is a score minus its threshold: above 0 is novel."""

from collections.abc import Sequence

import numpy as np
from numpy.typing import NDArray

from fyke.classifiers.model import Arrays
from fyke.classifiers.neural.classes import OutputClasses
from fyke.classifiers.neural.network import Network
from fyke.classifiers.neural.novelty.activations import (
    ClassGaussians,
    compute_network_scores,
    find_top_classes,
)
from fyke.classifiers.neural.novelty.calibration import ARRAY_PREFIX, ScoreDistribution
from fyke.classifiers.neural.novelty.distances import (
    NearestBarcodes,
    find_nearest_barcodes,
    list_class_barcodes,
)
from fyke.classifiers.neural.settings import DISTANCE_DETECTORS, NETWORK_DETECTORS, DetectorName
from fyke.core.arrays import Floats, Indices
from fyke.sequence.batches import to_batch
from fyke.sequence.overlap import MAX_DISTANCE, TargetRanges, align_nearest

CONTINUITY_CORRECTION = 0.5  # in bases: differences are whole numbers, over lengths that vary


class NoveltyDetector:
    """All detectors of one model.

    Parameters
    ----------
    arrays
        The model's arrays, which include those of `calibrate_detectors`.
    accepted_fraction
        The fraction of new haplotypes of referenced species that each detector accepts.
    """

    def __init__(
        self, network: Network, classes: OutputClasses, arrays: Arrays, accepted_fraction: float
    ) -> None:
        self._network, self._classes = network, classes
        self._variation = arrays[f"{ARRAY_PREFIX}variation"]
        self._gaussians = ClassGaussians(
            arrays[f"{ARRAY_PREFIX}whitening"], arrays[f"{ARRAY_PREFIX}centres"]
        )
        self._thresholds = {
            name: ScoreDistribution.from_arrays(arrays, name).compute_thresholds(accepted_fraction)
            for name in (*DISTANCE_DETECTORS, *NETWORK_DETECTORS)
        }

    def find_nearest(
        self, sequences: Sequence[str], queries: Indices, labels: Indices, open_ended: bool = False
    ) -> NearestBarcodes:
        """Search the class `labels[i]` for the sequence `queries[i]`. `queries` are sorted."""
        candidates = list_class_barcodes(self._classes, queries, labels)
        return find_nearest_barcodes(
            sequences, self._classes, self._variation, candidates, open_ended
        )

    def detect_novel(
        self, detector: DetectorName, sequences: Sequence[str], nearest: NearestBarcodes
    ) -> NDArray[np.bool_]:
        """Return whether each sequence is novel. One that matches a barcode exactly never is."""
        if detector == "none":
            return np.zeros(len(sequences), bool)
        if detector in DISTANCE_DETECTORS:
            margins = self._compute_distance_margins(nearest)
        else:
            margins = self._compute_network_margins(sequences)
        return np.asarray((margins[detector] > 0) & (nearest.distances["identity"] > 0))

    def compare_detectors(self, sequences: Sequence[str]) -> tuple[Indices, dict[str, Floats]]:
        """Return the class of each sequence's nearest barcode, and the margins of every detector.

        `divergence` searches the network's most probable classes, as it does in prediction. The
        other distances are baselines that search all barcodes. The additional entry `distance` is
        the score of `identity` with no threshold subtracted.
        """
        classes, batch, queries = self._classes, to_batch(sequences), np.arange(len(sequences))
        top_labels = find_top_classes(self._network, batch)
        top_queries = queries.repeat(top_labels.shape[1])
        nearest_in_top = self.find_nearest(sequences, top_queries, top_labels.ravel())

        all_barcodes = TargetRanges(
            queries, queries * 0, np.full(len(queries), len(classes.barcodes))
        )
        max_distances = (nearest_in_top.distances["identity"] + 1e-9).clip(max=MAX_DISTANCE)
        overlaps = align_nearest(batch, classes.barcodes, all_barcodes, max_distances)
        labels = classes.barcode_labels[overlaps.target_indices]
        nearest = self.find_nearest(sequences, queries, labels)

        margins = self._compute_network_margins(sequences) | self._compute_distance_margins(nearest)
        margins["divergence"] = self._compute_distance_margins(nearest_in_top)["divergence"]
        distances = nearest.distances["identity"]
        margins = {name: np.where(distances > 0, margins[name], -np.inf) for name in margins}
        return labels, margins | {"distance": distances}

    def _compute_distance_margins(self, nearest: NearestBarcodes) -> dict[str, Floats]:
        labels = self._classes.barcode_labels[nearest.barcode_indices]
        lengths = nearest.compared_lengths
        corrections = CONTINUITY_CORRECTION / lengths.clip(min=1) * (lengths > 0)
        return {
            name: distances - corrections - self._thresholds[name][labels]
            for name, distances in nearest.distances.items()
        }

    def _compute_network_margins(self, sequences: Sequence[str]) -> dict[str, Floats]:
        labels, scores = compute_network_scores(self._network, self._gaussians, to_batch(sequences))
        margins = {name: scores[name] - self._thresholds[name][labels] for name in scores}
        # The median of three margins has the sign of their majority.
        return margins | {"vote": np.median(list(margins.values()), axis=0)}
