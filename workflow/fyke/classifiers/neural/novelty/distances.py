"""The distance detectors: three distances from a sequence to its nearest barcode."""

from collections.abc import Sequence
from typing import NamedTuple

import numpy as np
from numpy.typing import NDArray

from fyke.classifiers.neural.classes import OutputClasses
from fyke.core.arrays import Floats, Indices, expand_ranges, find_run_starts
from fyke.sequence.alphabet import N
from fyke.sequence.batches import Batch, to_batch
from fyke.sequence.orientation import Orientation, orient_sequences
from fyke.sequence.overlap import Overlaps, TargetRanges, align_nearest

RELATIVE_RADIUS = 16  # the relatives of a class are this many on each side, in taxonomic order
BARCODE_BATCH_SIZE = 500
# `divergence` is scaled by (MAX_COMPETITOR_DISTANCE + DISTANCE_OFFSET) / (d + DISTANCE_OFFSET),
# where d is the distance to the second nearest class, up to MAX_COMPETITOR_DISTANCE.
MAX_COMPETITOR_DISTANCE, DISTANCE_OFFSET = 0.1, 0.01
MIN_K2P_TERM = 0.01  # keeps the logarithms finite for saturated pairs


class NearestBarcodes(NamedTuple):
    """The nearest barcode of each query. Each field has a row per query.

    Attributes
    ----------
    sequences
        The queries, on the strand that was aligned.
    barcode_indices
        The nearest barcode, or the first candidate if none aligns.
    spans
        The start and the exclusive end of the alignment in that barcode, in two columns.
    compared_lengths
        The number of aligned positions at which neither sequence has an N.
    distances
        The score of each distance detector, in differences per base.
    """

    sequences: list[str]
    barcode_indices: Indices
    spans: Indices
    compared_lengths: Indices
    distances: dict[str, Floats]


def find_nearest_barcodes(
    sequences: Sequence[str],
    classes: OutputClasses,
    variation: Batch,
    candidates: TargetRanges,
    open_ended: bool = False,
) -> NearestBarcodes:
    """Align each sequence to its candidate barcodes, and compute the distances to the nearest.

    Parameters
    ----------
    variation
        The result of `compute_relative_variation`.
    candidates
        Ranges of barcodes for each sequence. Each range is within one class.
    open_ended
        Whether the sequences are raw read windows, which may be from either strand.
    """
    orientation = align_to_barcodes(sequences, classes, candidates, open_ended)
    columns = zip(*orientation.results, strict=True)
    nearest = Overlaps(*(np.concatenate(column)[orientation.rows] for column in columns))

    nearest_labels = classes.barcode_labels[nearest.target_indices]
    is_other_class = (
        classes.barcode_labels[candidates.starts] != nearest_labels[candidates.query_indices]
    )
    is_close = (nearest.distances > 0) & (nearest.distances < MAX_COMPETITOR_DISTANCE)
    competitors = select_candidates(candidates, is_other_class & is_close[candidates.query_indices])
    competitor_distances = align_nearest(
        to_batch(orientation.sequences), classes.barcodes, competitors, MAX_COMPETITOR_DISTANCE
    ).distances
    targets = nearest.target_indices
    compared_lengths, distances = _compute_distances(
        nearest, classes.barcodes[targets], variation[targets], competitor_distances
    )
    is_aligned = nearest.aligned_bases > 0
    ends = is_aligned.shape[1] - is_aligned[:, ::-1].argmax(1)
    spans = np.column_stack([is_aligned.argmax(1), ends])
    return NearestBarcodes(orientation.sequences, targets, spans, compared_lengths, distances)


def align_to_barcodes(
    sequences: Sequence[str], classes: OutputClasses, candidates: TargetRanges, open_ended: bool
) -> Orientation[Overlaps]:
    """Align each sequence to its nearest candidate. An `open_ended` one may be reversed for it."""
    forward = align_nearest(to_batch(sequences), classes.barcodes, candidates)

    def get_identities(overlaps: Overlaps) -> Floats:
        # Both strands of a window are equally likely, so any alignment at all decides the strand.
        return np.asarray(overlaps.aligned_bases.any(1) | (not open_ended), np.float64)

    def align_reverse_strands(reverse_strands: list[str]) -> Overlaps:
        is_unaligned = get_identities(forward) == 0
        queries, starts, ends = select_candidates(
            candidates, is_unaligned[candidates.query_indices]
        )
        renumbered = TargetRanges((np.cumsum(is_unaligned) - 1)[queries], starts, ends)
        return align_nearest(to_batch(reverse_strands), classes.barcodes, renumbered)

    return orient_sequences(sequences, lambda _: forward, get_identities, align_reverse_strands)


def list_class_barcodes(classes: OutputClasses, queries: Indices, labels: Indices) -> TargetRanges:
    """Return the barcodes of class `labels[i]` as candidates of `queries[i]`, which are sorted."""
    return TargetRanges(queries, *classes.get_barcode_ranges(labels))


def select_candidates(candidates: TargetRanges, mask: NDArray[np.bool_]) -> TargetRanges:
    return TargetRanges(*(column[mask] for column in candidates))


def _compute_distances(
    nearest: Overlaps, barcodes: Batch, variation: Batch, competitor_distances: Floats
) -> tuple[Indices, dict[str, Floats]]:
    """Return the compared lengths and the distances. Each argument has a row per query."""
    bases = nearest.aligned_bases
    is_substituted = (bases > 0) & (bases & barcodes == 0)
    compared_lengths = ((bases > 0) & (bases != N) & (barcodes != N)).sum(1)
    # The bases by which an overlap is shorter than required count as differences.
    lengths = np.maximum(compared_lengths, nearest.min_overlaps)
    missing_counts = lengths - compared_lengths

    # Kimura (1980). A, C, G and T are bits 0 to 3, so a shift by 2 is a transition.
    transitions = (is_substituted & ((bases << 2 | bases >> 2) & barcodes > 0)).sum(1)
    transversions = is_substituted.sum(1) - transitions
    p, q = transitions / lengths, (transversions + missing_counts) / lengths
    k2p = (
        -np.log((1 - 2 * p - q).clip(min=MIN_K2P_TERM)) / 2
        - np.log((1 - 2 * q).clip(min=MIN_K2P_TERM)) / 4
    )

    # Sequencing errors fall anywhere, whereas species differ where their relatives do. So a
    # substitution that a relative has counts fully, and the other edits by their square root.
    shared_counts = (is_substituted & (bases & variation > 0)).sum(1)
    weighted_edits = shared_counts + np.sqrt(nearest.edits - shared_counts) + missing_counts
    scale = (MAX_COMPETITOR_DISTANCE + DISTANCE_OFFSET) / (competitor_distances + DISTANCE_OFFSET)
    distances = {
        "divergence": scale * weighted_edits / lengths,
        "k2p": k2p,
        "identity": (nearest.edits + missing_counts) / lengths,
    }
    return compared_lengths, distances


def compute_relative_variation(classes: OutputClasses) -> Batch:
    """Return the bit set of the bases that related classes have, by barcode and position."""
    variation = np.zeros_like(classes.barcodes)
    for start in range(0, len(variation), BARCODE_BATCH_SIZE):
        batch = slice(start, start + BARCODE_BATCH_SIZE)
        labels = classes.barcode_labels[batch]
        rows, relatives, bases = align_relatives(classes.barcodes[batch], labels, classes)
        is_counted = (relatives != labels[rows])[:, None] & (np.bitwise_count(bases) == 1)
        variation[batch] = np.bitwise_or.reduceat(bases * is_counted, find_run_starts(rows))
    return variation


def align_relatives(
    sequences: Batch, labels: Indices, classes: OutputClasses
) -> tuple[Indices, Indices, Batch]:
    """Align the longest barcode of each relative of class `labels[i]` to `sequences[i]`.

    A class counts as its own relative.

    Returns
    -------
    rows, relatives
        The index of the sequence, and the label of the relative, of shape (pair_count,).
    bases
        The relative's base at each position of the sequence, or 0, of shape (pair_count, length).
    """
    relative_count = 2 * RELATIVE_RADIUS + 1
    starts = (labels - RELATIVE_RADIUS).clip(0, max(len(classes) - relative_count, 0))
    rows, relatives = expand_ranges(starts, np.minimum(starts + relative_count, len(classes)))
    barcodes = classes.barcodes[classes.longest_barcodes[relatives]]
    pairs = TargetRanges(np.arange(len(rows)), rows, rows + 1)
    return rows, relatives, align_nearest(barcodes, sequences, pairs).aligned_bases
