"""The obiclean algorithm (Boyer et al. 2016, Molecular Ecology Resources 16: 176).

Within a PCR, a sequence is the child of any far more abundant sequence at an edit distance of one.
"""

from collections.abc import Iterator, Sequence
from itertools import pairwise

import numpy as np
from numpy.typing import NDArray
from rapidfuzz.distance import Levenshtein
from rapidfuzz.process import cpdist

from fyke.core.arrays import (
    Indices,
    compute_offsets,
    expand_ranges,
    is_run_start,
    pack_keys,
    unpack_keys,
)

BLOCK_BASE_COUNT = 1_000_000  # bases hashed at a time
_HASH_BASE = np.uint64(0x9E3779B97F4A7C15)


def compute_statuses(
    sequences: Sequence[str],
    sequence_indices: Indices,
    pcr_indices: Indices,
    read_counts: Indices,
    ratio: float,
) -> NDArray[np.str_]:
    """Return obiclean's status for each occurrence of a sequence in a PCR.

    Parameters
    ----------
    sequences
        The distinct sequences.
    sequence_indices, pcr_indices, read_counts
        The occurrences, each of shape (occurrence_count,).
    ratio
        The highest ratio of a child's reads to its parent's.

    Returns
    -------
    numpy.ndarray
        Of shape (occurrence_count,): `i` (internal) with a parent, `h` (head) with children only,
        and `s` (singleton) with neither.
    """
    statuses = np.full(len(sequence_indices), "s")
    possible_parents = np.flatnonzero(np.bincount(sequence_indices[1 / read_counts <= ratio]))
    children, parents = find_neighbours(sequences, possible_parents)
    edge_offsets = np.searchsorted(children, np.arange(len(sequences) + 1))
    rows_by_pcr = np.argsort(pcr_indices)
    row_by_sequence = np.full(len(sequences), -1)  # in the current PCR
    for start, end in pairwise(compute_offsets(np.bincount(pcr_indices))):
        rows = rows_by_pcr[start:end]
        present = sequence_indices[rows]
        row_by_sequence[present] = rows
        child_indices, edges = expand_ranges(edge_offsets[present], edge_offsets[present + 1])
        child_rows, parent_rows = rows[child_indices], row_by_sequence[parents[edges]]
        is_edge = (parent_rows >= 0) & (read_counts[child_rows] / read_counts[parent_rows] <= ratio)
        statuses[parent_rows[is_edge]] = "h"
        statuses[child_rows[is_edge]] = "i"
        row_by_sequence[present] = -1
    return statuses


def find_neighbours(sequences: Sequence[str], targets: Indices) -> tuple[Indices, Indices]:
    """Find all pairs of a sequence and one of `targets` at an edit distance of exactly one.

    Two such sequences become equal when at most one base is deleted from each, so the hashes of
    those deletion variants give the candidate pairs in linear time.

    Returns
    -------
    query_indices, target_indices
        Indices into `sequences`, each of shape (pair_count,), sorted by query and then by target.
    """
    if not len(targets):
        return targets, targets
    strings = np.array(sequences, object)
    blocks = _hash_deletion_variants(strings, targets)
    target_hashes, target_indices = map(np.concatenate, zip(*blocks, strict=True))
    order = np.argsort(target_hashes)
    target_hashes, target_indices = target_hashes[order], target_indices[order]
    pair_blocks = []
    for hashes, query_indices in _hash_deletion_variants(strings, np.arange(len(strings))):
        order = np.argsort(hashes)  # `searchsorted` is several times faster on sorted queries
        hashes, query_indices = hashes[order], query_indices[order]
        query_rows, target_rows = expand_ranges(
            target_hashes.searchsorted(hashes), target_hashes.searchsorted(hashes, "right")
        )
        pairs = np.sort(pack_keys(query_indices[query_rows], target_indices[target_rows]))
        pairs = pairs[is_run_start(pairs)]
        first, second = (strings[indices].tolist() for indices in unpack_keys(pairs))
        distances = cpdist(first, second, scorer=Levenshtein.distance, score_cutoff=1)
        pair_blocks.append(pairs[distances == 1])
    return unpack_keys(np.sort(np.concatenate(pair_blocks)))


def _hash_deletion_variants(
    strings: NDArray[np.object_], indices: Indices
) -> Iterator[tuple[NDArray[np.uint64], Indices]]:
    """Hash each of `strings[indices]` and its single-base deletions.

    The hash of bases b is the sum of `b[i] * _HASH_BASE ** (i + 2)`, modulo 2**64. Yields blocks of
    hashes, with the index of the sequence that each comes from.
    """
    lengths = np.array([len(string) for string in strings[indices]])
    for length in np.flatnonzero(np.bincount(lengths)).tolist():
        group = indices[lengths == length]
        powers = np.cumprod(np.full(length + 1, _HASH_BASE))
        for block in np.array_split(group, 1 + len(group) * length // BLOCK_BASE_COUNT):
            bases = np.frombuffer("".join(strings[block]).encode(), np.uint8).reshape(-1, length)
            terms = bases * powers[1:]
            prefix_sums = np.cumsum(terms, axis=1)
            # The bases after a deletion move one position to the left, and so to a lower power.
            shifted_sums = np.cumsum(bases * powers[:-1], axis=1)
            deletion_hashes = (prefix_sums - terms) + (shifted_sums[:, -1:] - shifted_sums)
            # Deleting any base of a homopolymer gives the same variant, so take only its first.
            rows, columns = np.nonzero(np.diff(bases, prepend=np.uint8(0)))
            hashes = np.concatenate([prefix_sums[:, -1], deletion_hashes[rows, columns]])
            yield hashes, np.concatenate([block, block[rows]])
