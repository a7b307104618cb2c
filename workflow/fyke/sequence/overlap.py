"""Overlap alignment, in which a truncated record or the tail of a read costs nothing.

Shared k-mers vote for a diagonal. In a band around it, each further edit extends the
furthest-reaching paths (Landau and Vishkin 1989), so a close pair costs little more than one pass.
"""

from typing import NamedTuple

import numpy as np
from numpy.typing import NDArray

from fyke.core.arrays import Floats, Indices
from fyke.core.compiled import allocating_kernel, kernel, rare_kernel
from fyke.sequence.batches import Batch

Codes = NDArray[np.uint8]
Int32Array = NDArray[np.int32]

KMER_LENGTH, MIN_VOTES = 8, 3
BAND_RADIUS = 8  # diagonals on each side of the voted one, on which an alignment may start
MAX_DISTANCE = 0.3  # edits per base; a more distant pair is not aligned
MAX_LAG = 40  # bases by which a path may fall behind that rate before it is abandoned
MIN_OVERLAP, MIN_COVERAGE = 30, 0.8  # in bases, and as a fraction of the shorter sequence
UNREACHED = -(2**30)


class TargetRanges(NamedTuple):
    """Rows of a query and a range `starts[i]:ends[i]` of targets, sorted by query.

    The search is fastest if each query's most probable range comes first.
    """

    query_indices: Indices
    starts: Indices
    ends: Indices


class Overlaps(NamedTuple):
    """The alignment of each query to its nearest target.

    Attributes
    ----------
    target_indices
        The nearest target, of shape (query_count,).
    aligned_bases
        The query's base code at each position of that target, or 0 for a gap, of shape
        (query_count, target_width).
    edits
        The number of edits within the overlap.
    min_overlaps
        The overlap in bases below which each missing base counts as a difference.
    distances
        Differences per base.
    """

    target_indices: Indices
    aligned_bases: Batch
    edits: Indices
    min_overlaps: Indices
    distances: Floats


def align_nearest(
    queries: Batch,
    targets: Batch,
    ranges: TargetRanges,
    max_distances: Floats | float = MAX_DISTANCE,
) -> Overlaps:
    """Align each query with the targets in its `ranges`, and keep the nearest.

    A query without a target nearer than its `max_distances` (differences per base, at most
    `MAX_DISTANCE`) gets its first target, that distance, and no aligned bases.
    """
    overlaps = Overlaps(
        np.zeros(len(queries), np.int64),
        np.zeros((len(queries), targets.shape[1]), np.uint8),
        np.zeros(len(queries), np.int64),
        np.full(len(queries), MIN_OVERLAP),
        np.full(len(queries), max_distances),
    )
    _align_ranges(np.ascontiguousarray(queries), np.ascontiguousarray(targets), ranges, overlaps)
    return overlaps


@allocating_kernel
def _align_ranges(queries: Batch, targets: Batch, ranges: TargetRanges, best: Overlaps) -> None:
    max_edits = int(MAX_DISTANCE * targets.shape[1]) + 1
    furthest = np.empty((max_edits + 1, 2 * (max_edits + BAND_RADIUS) + 5), np.int32)
    # The last position of each k-mer in the current query. The final element serves the k-mer -1.
    kmer_positions = np.full(4**KMER_LENGTH + 1, -1, np.int32)
    query_kmers = np.full(queries.shape[1], -1, np.int32)
    target_kmers, target_lengths = np.empty(targets.shape, np.int32), np.full(len(targets), -1)
    votes = np.empty(queries.shape[1] + targets.shape[1], np.int32)
    aligned, query = np.empty(targets.shape[1], np.uint8), queries[:0].ravel()
    for row, index in enumerate(ranges.query_indices):
        if row == 0 or ranges.query_indices[row - 1] != index:
            for position in range(len(query)):
                kmer_positions[query_kmers[position]] = -1
            query = queries[index, : _encode_kmers(queries[index], query_kmers)]
            for position in range(len(query)):
                kmer_positions[query_kmers[position]] = position
            kmer_positions[-1], best.target_indices[index] = -1, ranges.starts[row]
        for target in range(ranges.starts[row], ranges.ends[row]):
            if best.distances[index] == 0:
                break
            if target_lengths[target] < 0:
                target_lengths[target] = _encode_kmers(targets[target], target_kmers[target])
            length = target_lengths[target]
            shorter_length = min(len(query), length)
            anchor = _vote_for_diagonal(
                target_kmers[target, :length], kmer_positions, votes[: len(query) + length]
            )
            limit = int(best.distances[index] * shorter_length)
            edits, column = _extend_paths(query, targets[target, :length], anchor, limit, furthest)
            if edits < 0:
                continue
            overlap = _trace_back(query, anchor, edits, column, furthest, aligned)
            min_overlap = max(min(MIN_OVERLAP, length), int(MIN_COVERAGE * shorter_length))
            distance = (edits + max(min_overlap - overlap, 0)) / max(overlap, min_overlap)
            if distance < best.distances[index]:
                best.target_indices[index], best.edits[index] = target, edits
                best.min_overlaps[index], best.distances[index] = min_overlap, distance
                for position in range(len(aligned)):
                    best.aligned_bases[index, position] = aligned[position]


@rare_kernel
def _encode_kmers(sequence: Codes, kmers: Int32Array) -> int:
    """Write the k-mer that ends at each position (-1 if ambiguous), and return the length."""
    kmer = unambiguous_count = 0
    for position in range(len(sequence)):
        code = np.int64(sequence[position])
        if not code:
            return position
        unambiguous_count = 0 if code & (code - 1) else unambiguous_count + 1
        two_bit_value = (code >> 1) - (code >> 3)  # 1, 2, 4, 8 become 0, 1, 2, 3
        kmer = (kmer << 2 | two_bit_value) & (4**KMER_LENGTH - 1)
        kmers[position] = kmer if unambiguous_count >= KMER_LENGTH else -1
    return len(sequence)


@rare_kernel
def _vote_for_diagonal(kmers: Int32Array, query_positions: Int32Array, votes: Int32Array) -> int:
    """Return the diagonal (target position minus query position) with most shared k-mers, or 0."""
    votes[:] = 0
    anchor, max_votes, query_length = 0, MIN_VOTES - 1, len(votes) - len(kmers)
    for position in range(len(kmers)):
        if query_positions[kmers[position]] >= 0:
            diagonal = position - query_positions[kmers[position]]
            votes[diagonal + query_length] += 1
            if votes[diagonal + query_length] > max_votes:
                anchor, max_votes = diagonal, votes[diagonal + query_length]
    return anchor


@rare_kernel
def _extend_paths(
    query: Codes, target: Codes, anchor: int, max_edits: int, furthest: Int32Array
) -> tuple[int, int]:
    """Return the fewest edits that reach the end of either sequence, or -1, and their column.

    `furthest[edits, column]` becomes the furthest query position that this many edits reach on the
    column's diagonal. The middle column is the diagonal `anchor`.
    """
    middle = furthest.shape[1] // 2
    for edits in range(max_edits + 1):
        low, high = middle - BAND_RADIUS - edits, middle + BAND_RADIUS + edits
        longest_path, end_column = 0, -1
        furthest[edits, low - 2 : high + 3] = UNREACHED
        for column in range(low, high + 1):
            diagonal = anchor + column - middle
            position = _apply_best_edit(furthest, edits, column)[0] if edits else max(-diagonal, 0)
            if position < 0 or position > len(query) or position + diagonal > len(target):
                continue
            end = min(len(query), len(target) - diagonal)
            while position < end and query[position] & target[position + diagonal]:
                position += 1
            furthest[edits, column] = position
            longest_path = max(longest_path, position + min(diagonal, 0))
            if position == end and (
                end_column < 0 or abs(column - middle) < abs(end_column - middle)
            ):
                end_column = column
        if end_column >= 0:
            return edits, end_column
        if edits > MAX_DISTANCE * (longest_path + MAX_LAG):
            break
    return -1, 0


@kernel
def _apply_best_edit(furthest: Int32Array, edits: int, column: int) -> tuple[int, int]:
    """Return the furthest position after a substitution, insertion or deletion, and its source."""
    position, source_column = furthest[edits - 1, column] + 1, column
    if furthest[edits - 1, column + 1] + 1 > position:
        position, source_column = furthest[edits - 1, column + 1] + 1, column + 1
    if furthest[edits - 1, column - 1] > position:
        position, source_column = furthest[edits - 1, column - 1], column - 1
    return position, source_column


@rare_kernel
def _trace_back(
    query: Codes, anchor: int, edit_count: int, column: int, furthest: Int32Array, aligned: Codes
) -> int:
    """Write the query's base at each target position into `aligned`, and return their number."""
    aligned[:] = 0
    overlap = 0
    for edits in range(edit_count, -1, -1):
        diagonal = anchor + column - furthest.shape[1] // 2
        start, source_column = max(-diagonal, 0), column
        if edits:
            start, source_column = _apply_best_edit(furthest, edits, column)
            start -= source_column == column  # a substituted base is aligned too
        for position in range(start, furthest[edits, column]):
            aligned[position + diagonal] = query[position]
            overlap += 1
        column = source_column
    return overlap
