"""The classes that a network finds probable for each query, and the edit distances to them."""

from collections.abc import Sequence
from typing import NamedTuple

import numpy as np
import torch
from numpy.typing import NDArray

from fyke.classifiers.neural.classes import OutputClasses
from fyke.classifiers.neural.network import Network
from fyke.core.arrays import (
    Floats,
    Indices,
    Mask,
    expand_ranges,
    find_group_minima,
    find_run_starts,
    unpack_keys,
)
from fyke.reference.taxonomy import ROOT, Taxonomy
from fyke.sequence.batches import to_batch
from fyke.sequence.distance import Texts, compute_edit_distances, get_lengths, list_substitutions
from fyke.sequence.identity import count_ambiguous_bases, trim_windows
from fyke.sequence.orientation import RELATED_IDENTITY

MIN_LISTED_PROBABILITY = 1e-3  # the probability of a class below this goes to the root
MIN_LISTED_CLASSES, MAX_CHECKED_CLASSES = 3, 5
UNCHECKED = 2**31  # the edit distance of a class that was not compared with the query


class Shortlist(NamedTuple):
    """Rows of a query and a class, sorted by query and then by descending probability.

    Attributes
    ----------
    queries, labels, probabilities
        Of shape (row_count,). Every query has at least one row.
    edits
        The edit distance to the nearest barcode of the class, or `UNCHECKED`, for each row.
    first_rows
        The first row of each query, of shape (query_count,).
    nearest_barcodes
        The checked barcode with the fewest edits per base, of shape (query_count,).
    """

    queries: Indices
    labels: Indices
    probabilities: Floats
    edits: Indices
    first_rows: Indices
    nearest_barcodes: Indices


class _ClassMatches(NamedTuple):
    """For each pair of a query and a class, the comparison with the class's barcodes."""

    edits: Indices  # the minimum
    edit_rates: Floats  # the minimum of edits per base
    barcode_indices: Indices  # the first barcode with that rate
    is_full_length: Mask  # a barcode with the fewest edits is related, and has the query's length


class ShortlistBuilder:
    """An `open_ended` query is a raw read window: it may be on either strand, and end anywhere."""

    def __init__(
        self, network: Network, classes: OutputClasses, taxonomy: Taxonomy, open_ended: bool
    ) -> None:
        self._network, self._classes, self._open_ended = network, classes, open_ended
        self._sequences = np.array(classes.sequences, object)
        self._lengths = get_lengths(classes.sequences)
        self._is_ambiguous = count_ambiguous_bases(classes.sequences) > 0
        self._labels_by_sequence = dict(
            zip(classes.sequences, classes.barcode_labels.tolist(), strict=True)
        )
        species = taxonomy.get_ancestors_at_rank("species")[classes.taxon_ids]
        has_species = np.logical_or.reduceat(species != ROOT, classes.taxon_offsets[:-1])
        self._labels_above_species = np.flatnonzero(~has_species)

    def build(self, sequences: Sequence[str]) -> Shortlist:
        """List each query's classes, and compare it with the barcodes of the most probable one.

        If it is related to them, it is compared with up to `MAX_CHECKED_CLASSES` classes.
        """
        queries, labels, probabilities = self._list_classes(sequences)
        first_rows, texts = find_run_starts(queries), np.array(sequences, object)
        top = self._match_classes(texts, labels[first_rows], np.full(len(texts), self._open_ended))

        ranks = np.arange(len(queries)) - first_rows[queries]
        is_related = 1 - top.edit_rates >= RELATED_IDENTITY
        other_rows = np.flatnonzero(
            (ranks > 0) & (ranks < MAX_CHECKED_CLASSES) & is_related[queries]
        )
        other_queries = queries[other_rows]
        is_window = self._open_ended & ~top.is_full_length[other_queries]
        others = self._match_classes(texts[other_queries], labels[other_rows], is_window)

        edits = np.full(len(queries), UNCHECKED)
        edits[first_rows], edits[other_rows] = top.edits, others.edits
        best_matches = find_group_minima(
            np.append(np.arange(len(texts)), other_queries),
            np.append(top.edit_rates, others.edit_rates),
        )
        nearest_barcodes = np.append(top.barcode_indices, others.barcode_indices)[best_matches]
        return Shortlist(queries, labels, probabilities, edits, first_rows, nearest_barcodes)

    def _list_classes(self, sequences: Sequence[str]) -> tuple[Indices, Indices, Floats]:
        batches = []
        for start in range(0, len(sequences), self._network.batch_size):
            batch = sequences[start : start + self._network.batch_size]
            logits, probabilities = self._run_network(batch)
            is_listed = probabilities >= MIN_LISTED_PROBABILITY
            # However confident the network is, the next classes may be as close to the query. The
            # last of those that are always listed must contain a species.
            for rank in range(MIN_LISTED_CLASSES):
                if rank == MIN_LISTED_CLASSES - 1:
                    logits[:, self._labels_above_species] = -np.inf
                best = np.arange(len(logits)), logits.argmax(1)
                is_listed[best], logits[best] = True, -np.inf
            rows, labels = unpack_keys(np.flatnonzero(is_listed), len(self._classes))
            batches.append((start + rows, labels, probabilities[rows, labels].astype(np.float64)))
        queries, labels, listed_probabilities = map(np.concatenate, zip(*batches, strict=True))
        order = np.lexsort((-listed_probabilities, queries))
        return queries[order], labels[order], listed_probabilities[order]

    @torch.inference_mode()
    def _run_network(
        self, sequences: Sequence[str]
    ) -> tuple[NDArray[np.float32], NDArray[np.float32]]:
        """Return the logits and probabilities, each of shape (sequence_count, class_count)."""
        network = self._network
        codes = torch.from_numpy(to_batch([sequence[: network.width] for sequence in sequences]))
        logits = network(codes.to(network.device))
        # A query that equals a barcode gets the maximum logit for that barcode's class.
        labels = np.array([self._labels_by_sequence.get(sequence, -1) for sequence in sequences])
        rows = np.flatnonzero(labels >= 0)
        logits[rows, labels[rows]] = logits[rows].amax(1)
        return logits[:, :-1].cpu().numpy(), logits.softmax(1)[:, :-1].cpu().numpy()

    def _match_classes(self, sequences: Texts, labels: Indices, is_window: Mask) -> _ClassMatches:
        """Compare `sequences[i]` with class `labels[i]`, as a raw read window if `is_window[i]`."""
        groups, barcode_indices = expand_ranges(*self._classes.get_barcode_ranges(labels))
        group_starts = find_run_starts(groups)
        query_lengths = get_lengths(sequences)[groups]
        barcode_lengths = self._lengths[barcode_indices]
        queries, barcodes = sequences[groups], self._sequences[barcode_indices]
        is_ambiguous = self._is_ambiguous[barcode_indices]
        edits = _count_edits(queries, barcodes, is_ambiguous)
        lengths = np.maximum(query_lengths, barcode_lengths)

        is_nearest = edits == np.minimum.reduceat(edits, group_starts)[groups]
        is_related = 1 - edits / lengths >= RELATED_IDENTITY
        is_full_length = np.logical_or.reduceat(
            is_nearest & is_related & (query_lengths == barcode_lengths), group_starts
        )
        pairs = np.flatnonzero((is_window & ~is_full_length)[groups])
        windows, prefixes = trim_windows(queries[pairs], barcodes[pairs])
        window_edits = _count_edits(windows, prefixes, is_ambiguous[pairs])
        is_closer = window_edits < edits[pairs]
        edits[pairs[is_closer]] = window_edits[is_closer]
        lengths[pairs[is_closer]] = get_lengths(prefixes[is_closer])

        edit_rates = edits / lengths
        best_pairs = find_group_minima(groups, edit_rates)
        min_edits = np.minimum.reduceat(edits, group_starts)
        return _ClassMatches(
            min_edits, edit_rates[best_pairs], barcode_indices[best_pairs], is_full_length
        )


def _count_edits(queries: Texts, barcodes: Texts, is_ambiguous: Mask) -> Indices:
    """Return Levenshtein distances in which a barcode's ambiguity code matches each of its bases.

    An N in a query is an edit, or a query of N would be an exact match of every barcode.
    """
    edits = compute_edit_distances(queries, barcodes)
    for pair in np.flatnonzero(is_ambiguous).tolist():
        substitutions = list_substitutions(queries[pair], barcodes[pair])
        edits[pair] -= sum(not query_code & ~code for query_code, code in substitutions)
    return edits
