"""The classifier of a network: its probabilities, corrected by comparison with the barcodes."""

from collections.abc import Sequence
from concurrent.futures import ThreadPoolExecutor

import numpy as np

from fyke.classifiers.model import ModelState
from fyke.classifiers.neural.classes import OutputClasses
from fyke.classifiers.neural.device import configure_torch
from fyke.classifiers.neural.network import Network
from fyke.classifiers.neural.novelty.detector import NoveltyDetector
from fyke.classifiers.neural.novelty.distances import NearestBarcodes
from fyke.classifiers.neural.prediction.shortlist import (
    MIN_LISTED_PROBABILITY,
    UNCHECKED,
    ShortlistBuilder,
)
from fyke.classifiers.neural.settings import NoveltySettings
from fyke.classifiers.predictions import Predictions, list_candidates, predict_on_both_strands
from fyke.core.arrays import Floats, Indices, Mask, find_run_starts, find_unique_pairs
from fyke.reference.taxonomy import ROOT
from fyke.sequence.identity import LONG_OVERLAP, compute_barcode_identities
from fyke.sequence.orientation import RELATED_IDENTITY

MIN_PROBABILITY = 1e-30  # replaces a probability that underflows in single precision
BATCHES_PER_CHUNK = 8


class NetworkClassifier:
    """Classifies sequences with a trained network.

    Parameters
    ----------
    network, state
        The network, on its device, and the model that it was loaded from.
    novelty
        The detector that fills the column `novel`.
    open_ended
        Whether queries are raw read windows, which the network takes on either strand.
    edit_penalty
        What is subtracted from the logit of a checked class per edit to its nearest barcode.
    """

    def __init__(
        self,
        network: Network,
        state: ModelState,
        novelty: NoveltySettings,
        open_ended: bool = False,
        edit_penalty: float = 0,
    ) -> None:
        self.network, self.open_ended = network, open_ended
        self.classes = OutputClasses.from_arrays(state.arrays)
        self.class_names = np.array(self.classes.format_names(state.taxonomy), object)
        self._state, self._novelty, self._edit_penalty = state, novelty, edit_penalty
        self._barcodes = np.array(self.classes.sequences, object)
        self._species = state.taxonomy.get_ancestors_at_rank("species")
        self._shortlists = ShortlistBuilder(network, self.classes, state.taxonomy, open_ended)
        self._detector = NoveltyDetector(network, self.classes, state.arrays, novelty.accept)

    def get_barcodes(self) -> Sequence[str]:
        return self.classes.sequences

    def predict_proba(self, sequences: Sequence[str], threads: int) -> Predictions:
        chunks = self._predict_chunks(sequences, threads)
        return Predictions.concatenate([predictions for predictions, _ in chunks])

    def orient_sequences(self, sequences: Sequence[str], threads: int) -> list[str]:
        """Return each sequence on the strand that `predict_proba` gives to the network."""
        chunks = self._predict_chunks(sequences, threads)
        return [sequence for _, oriented in chunks for sequence in oriented]

    def score_novelty(
        self, sequences: Sequence[str], accepted_fraction: float, threads: int
    ) -> tuple[Indices, dict[str, Floats]]:
        """Return the first taxon of each sequence's nearest barcode, and all detectors' margins."""
        classes = self.classes
        detector = NoveltyDetector(self.network, classes, self._state.arrays, accepted_fraction)
        with configure_torch(threads):
            labels, margins = detector.compare_detectors(sequences)
        return classes.taxon_ids[classes.taxon_offsets[labels]], margins

    def _predict_chunks(
        self, sequences: Sequence[str], threads: int
    ) -> list[tuple[Predictions, Sequence[str]]]:
        """Return the predictions and the oriented sequences of each chunk."""

        def predict_chunk(start: int) -> tuple[Predictions, Sequence[str]]:
            chunk = sequences[start : start + chunk_size]
            if self.open_ended:
                return self._predict_strand(chunk), chunk
            predictions, orientation = predict_on_both_strands(chunk, self._predict_strand)
            return predictions, orientation.sequences

        chunk_size = self.network.batch_size * BATCHES_PER_CHUNK
        # On tensors this small, a thread per chunk uses the cores better than PyTorch's threads.
        with configure_torch(1), ThreadPoolExecutor(threads) as pool:
            return list(pool.map(predict_chunk, range(0, len(sequences), chunk_size)))

    def _predict_strand(self, sequences: Sequence[str]) -> Predictions:
        shortlist = self._shortlists.build(sequences)
        queries, labels, probabilities, edits, first_rows, _ = shortlist
        is_checked = edits != UNCHECKED
        min_edits = np.minimum.reduceat(edits, first_rows)[queries]
        odds = np.exp(self._edit_penalty * (min_edits - edits)) * is_checked
        odds *= probabilities.clip(min=MIN_PROBABILITY)
        probabilities = _redistribute(probabilities, is_checked, odds, queries)

        # A match is a class that is as close to the query as the most probable one. If the query
        # equals a barcode, only the exact classes match, and they get the others' probability too:
        # the noise in training makes a network doubt even the barcodes themselves.
        is_exact = min_edits == 0
        is_match = edits <= np.where(is_exact, 0, edits[first_rows][queries])
        probabilities = _redistribute(probabilities, is_exact & is_checked, is_match, queries)
        best_species, best_probability = self._find_best_species(queries, labels, probabilities)

        # Edit distances overstate the distance to a truncated record, which the overlap does not.
        nearest = self._detector.find_nearest(
            sequences, queries[is_checked], labels[is_checked], self.open_ended
        )
        nearest_labels = self.classes.barcode_labels[nearest.barcode_indices]
        has_long_overlap = nearest.compared_lengths >= LONG_OVERLAP
        is_match |= (labels == nearest_labels[queries]) & has_long_overlap[queries] & ~is_exact
        probabilities = _redistribute(probabilities, is_match, is_match, queries)

        # An unrelated query has small probabilities all over the taxonomy, which are omitted.
        identities = self._compute_identities(sequences, shortlist.nearest_barcodes, nearest)
        is_related = (identities >= RELATED_IDENTITY)[queries]
        kept = np.flatnonzero(is_match | (is_related & (probabilities >= MIN_LISTED_PROBABILITY)))
        rows, nodes, node_probabilities = self._split_among_taxa(labels[kept], probabilities[kept])
        node_queries, is_node_match = queries[kept][rows], is_match[kept][rows]
        candidates = list_candidates(
            self._state.taxonomy,
            len(sequences),
            node_queries,
            nodes,
            node_probabilities,
            is_node_match,
        )
        is_novel = self._detector.detect_novel(self._novelty.detector, sequences, nearest)
        return Predictions(
            {"query": node_queries, "node": nodes, "probability": node_probabilities},
            {
                "best_species": best_species,
                "best_probability": best_probability,
                "identity": identities,
                "candidates": candidates,
                "novel": is_novel & ~is_exact[first_rows],
                "nearest": np.where(
                    nearest.compared_lengths > 0, self.class_names[nearest_labels], ""
                ),
            },
        )

    def _compute_identities(
        self, sequences: Sequence[str], nearest_by_edits: Indices, nearest: NearestBarcodes
    ) -> Floats:
        """Return the higher identity of the nearest barcode by edits and that of a long overlap."""
        identities = np.zeros(len(sequences))
        has_long_overlap = nearest.compared_lengths >= LONG_OVERLAP
        rows = np.flatnonzero(has_long_overlap)
        barcodes = self._barcodes[nearest.barcode_indices[rows]]
        if self.open_ended:
            # The alignment locates a window's ends. A common prefix would count an indel twice.
            spans = zip(barcodes, nearest.spans[rows].tolist(), strict=True)
            barcodes = np.array([barcode[start:end] for barcode, (start, end) in spans], object)
        oriented = np.array(nearest.sequences, object)[rows]
        identities[rows] = compute_barcode_identities(oriented, barcodes)
        rows = np.flatnonzero(~has_long_overlap | (nearest.barcode_indices != nearest_by_edits))
        queries = np.array(sequences, object)[rows]
        barcodes = self._barcodes[nearest_by_edits[rows]]
        other_identities = compute_barcode_identities(queries, barcodes, self.open_ended)
        identities[rows] = np.maximum(identities[rows], other_identities)
        return identities

    def _split_among_taxa(
        self, labels: Indices, probabilities: Floats
    ) -> tuple[Indices, Indices, Floats]:
        """Return each taxon's index in `labels`, its id and its equal part of the probability."""
        rows, nodes = self.classes.get_taxa(labels)
        return rows, nodes, (probabilities / np.bincount(rows))[rows]

    def _find_best_species(
        self, queries: Indices, labels: Indices, probabilities: Floats
    ) -> tuple[Indices, Floats]:
        """Return each query's most probable species and its probability, or the root and NaN."""
        rows, nodes, node_probabilities = self._split_among_taxa(labels, probabilities)
        pair_queries, species, pair_indices = find_unique_pairs(queries[rows], self._species[nodes])
        totals = np.bincount(pair_indices, node_probabilities)
        order = np.lexsort((-totals, species == ROOT, pair_queries))
        best = order[find_run_starts(pair_queries[order])]
        return species[best], np.where(species[best] == ROOT, np.nan, totals[best].clip(max=1))


def _redistribute(
    probabilities: Floats, is_pooled: Mask, weights: Floats | Mask, queries: Indices
) -> Floats:
    """Divide the total of each query's `is_pooled` rows in proportion to `weights`."""
    scales = np.bincount(queries, probabilities * is_pooled) / np.bincount(queries, weights)
    return np.asarray(probabilities * ~is_pooled + scales[queries] * weights)
