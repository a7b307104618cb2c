"""The neighbour index: finds the references nearest to a query, or within an identity of it.

K-mer distances rule out most references, and only the rest are aligned. The search is exact, unless
a shortlist limits it to the references with the lowest k-mer distances.
"""

from collections.abc import Callable, Sequence
from concurrent.futures import ThreadPoolExecutor
from functools import partial
from typing import NamedTuple

import numpy as np
from numpy.typing import NDArray

from fyke.core.arrays import Floats, Indices, compute_offsets, find_unique_pairs, unpack_keys
from fyke.sequence.distance import (
    Texts,
    compute_global_identities,
    compute_lcs_lengths,
    get_lengths,
)
from fyke.sequence.kmers import (
    BITSET_KMER_LENGTH,
    Bitsets,
    KmerCounts,
    build_kmer_bitsets,
    choose_bit_count,
    compute_kmer_distances,
    count_kmers,
)

SHORTLIST_SIZE = 200
PAIR_BATCH_SIZE = 1_000_000
MIN_SCAN_BATCH_SIZE = 64  # queries; enough to amortise reading every reference's bitset
MIN_NUMBA_OPERATIONS = 500_000_000  # for fewer, importing numba costs more than it saves
NOT_ALIGNED = -1.0  # in place of an identity
EXCLUDED = np.iinfo(np.uint16).max  # in place of a k-mer distance
BLOCK_SIZE = 256  # references; `pop_nearest` searches only the blocks with the lowest minima


class Hits(NamedTuple):
    """Pairs of a query and a reference, sorted by both, with their global identities.

    `is_exact` has the shape (query_count,). It is False where a shortlist may have omitted a hit.
    """

    query_indices: Indices
    reference_indices: Indices
    identities: Floats
    is_exact: NDArray[np.bool_]


_NO_HITS = Hits(np.empty(0, np.int64), np.empty(0, np.int64), np.empty(0), np.empty(0, bool))


class NeighbourIndex:
    """K-mer bitsets of one or more reference sequences.

    Parameters
    ----------
    references
        Normalised sequences.
    min_exact_identity
        A query that is not known to reach this identity is aligned with a shortlist only.
    """

    def __init__(self, references: Sequence[str], min_exact_identity: float = 0) -> None:
        self.references: Texts = np.array(references, object)
        self._lengths, self._min_exact_identity = get_lengths(references), min_exact_identity
        self._bit_count = choose_bit_count(self._lengths.mean())
        bitsets = self.build_bitsets(references)
        self._bitset_columns = np.ascontiguousarray(bitsets.T)
        self._kmer_counts = count_kmers(bitsets)

    def build_bitsets(self, sequences: Sequence[str]) -> Bitsets:
        """Return k-mer bitsets of `sequences` that are comparable with those of the references."""
        return build_kmer_bitsets(sequences, self._bit_count)

    def get_bitsets(self, reference_indices: Indices) -> Bitsets:
        return self._bitset_columns.T[reference_indices]

    def scan_references[Result](
        self, bitsets: Bitsets, threads: int, process: Callable[[int, KmerCounts], Result]
    ) -> list[Result]:
        """Compute the k-mer distances from queries to all references, batch by batch.

        Parameters
        ----------
        bitsets
            The `build_bitsets` of the queries.
        threads
            The number of batches that are processed at a time.
        process
            Called with the index of a batch's first query and its distances, of shape
            (batch_size, reference_count), which it may modify. Its results are returned in order.
        """
        use_numba = len(bitsets) * self._bitset_columns.size >= MIN_NUMBA_OPERATIONS
        batch_size = max(MIN_SCAN_BATCH_SIZE, PAIR_BATCH_SIZE // len(self.references))

        def scan_batch(start: int) -> Result:
            batch, columns = bitsets[start : start + batch_size], self._bitset_columns
            distances = compute_kmer_distances(batch, columns, self._kmer_counts, use_numba)
            return process(start, distances)

        with ThreadPoolExecutor(threads) as pool:
            return list(pool.map(scan_batch, range(0, len(bitsets), batch_size)))

    def find_nearest(
        self, queries: Sequence[str], threads: int = 1, min_identity: float = 0
    ) -> Hits:
        """Find all references that tie for each query's highest identity, from `min_identity`."""
        min_identities = np.full(len(queries), min_identity, np.float64)
        return self._search(queries, min_identities, threads, self._align_nearest)

    def find_within(
        self,
        queries: Sequence[str],
        min_identities: Floats,
        threads: int = 1,
        sufficient_count: int | None = None,
    ) -> Hits:
        """Find the references whose identity to query i reaches `min_identities[i]`.

        Where a query has more than `sufficient_count`, some may be omitted. More than that number
        remain, among them the first and the last.
        """
        count = sufficient_count or len(self.references)
        align = partial(self._align_within, sufficient_count=count)
        return self._search(queries, min_identities, threads, align)

    def _search(
        self,
        queries: Sequence[str],
        min_identities: Floats,
        threads: int,
        align: Callable[[Texts, KmerCounts, Floats], Hits],
    ) -> Hits:
        """Call `align` on batches of queries, with their k-mer distances and `min_identities`."""
        sequences: Texts = np.array(queries, object)
        always_shortlists = self._min_exact_identity > 1
        pairs_per_query = SHORTLIST_SIZE if always_shortlists else len(self.references)
        batch_size = max(1, PAIR_BATCH_SIZE // pairs_per_query)

        def align_scanned(first_query: int, distances: KmerCounts) -> list[Hits]:
            parts = []
            for start in range(0, len(distances), batch_size):
                batch_distances = distances[start : start + batch_size]
                rows = slice(first_query + start, first_query + start + len(batch_distances))
                hits = align(sequences[rows], batch_distances, min_identities[rows])
                parts.append(hits._replace(query_indices=hits.query_indices + rows.start))
            return parts

        scans = self.scan_references(self.build_bitsets(queries), threads, align_scanned)
        parts = [hits for scan in scans for hits in scan]
        return Hits(*map(np.concatenate, zip(_NO_HITS, *parts, strict=True)))

    def _align_nearest(
        self, sequences: Texts, distances: KmerCounts, min_identities: Floats
    ) -> Hits:
        # The reference with the lowest k-mer distance gives a lower bound on the highest identity.
        guesses = distances.argmin(axis=1)
        guessed = compute_global_identities(sequences, self.references[guesses], min_identities)
        queries, references, is_exact = self._list_candidates(sequences, distances, guessed)
        best_identities = guessed.clip(min=min_identities)
        identities = np.where(references == guesses[queries], guessed[queries], NOT_ALIGNED)

        # That bound is weak for a distant query. The longest common subsequence bounds each pair
        # from above, and aligning the pairs with the highest bound first rules out most others.
        lcs_lengths = compute_lcs_lengths(sequences[queries], self.references[references])
        longer_lengths = np.maximum(get_lengths(sequences)[queries], self._lengths[references])
        upper_bounds = lcs_lengths / longer_lengths
        highest_bounds = np.full(len(sequences), NOT_ALIGNED)
        np.maximum.at(highest_bounds, queries, upper_bounds)
        for is_selected in (upper_bounds == highest_bounds[queries], True):
            may_be_best = (identities == NOT_ALIGNED) & (upper_bounds >= best_identities[queries])
            pairs = np.flatnonzero(is_selected & may_be_best)
            identities[pairs] = self._align_pairs(
                sequences, best_identities, queries[pairs], references[pairs]
            )
            np.maximum.at(best_identities, queries, identities)
        is_best = identities == best_identities[queries]
        return Hits(queries[is_best], references[is_best], identities[is_best], is_exact)

    def _align_within(
        self, sequences: Texts, distances: KmerCounts, min_identities: Floats, sufficient_count: int
    ) -> Hits:
        """Align each query's candidates from both ends of their list inwards, until enough hit."""
        queries, references, is_exact = self._list_candidates(sequences, distances, min_identities)
        candidate_counts = np.bincount(queries, minlength=len(sequences))
        from_first = np.arange(len(queries)) - compute_offsets(candidate_counts)[queries]
        from_last = candidate_counts[queries] - 1 - from_first
        identities = np.full(len(queries), NOT_ALIGNED)
        is_pending, depth = np.ones(len(sequences), bool), sufficient_count
        while is_pending.any():
            in_head, in_tail = from_first < depth, from_last < depth
            is_needed = (in_head | in_tail) & is_pending[queries]
            pairs = np.flatnonzero(is_needed & (identities == NOT_ALIGNED))
            identities[pairs] = self._align_pairs(
                sequences, min_identities, queries[pairs], references[pairs]
            )
            is_hit = identities >= min_identities[queries]
            head_hits, tail_hits, all_hits = (
                np.bincount(queries[is_hit & mask], minlength=len(sequences))
                for mask in (in_head, in_tail, True)
            )
            has_enough = (head_hits > 0) & (tail_hits > 0) & (all_hits > sufficient_count)
            is_pending &= (candidate_counts > 2 * depth) & ~has_enough
            depth *= 4
        is_hit = identities >= min_identities[queries]
        return Hits(queries[is_hit], references[is_hit], identities[is_hit], is_exact)

    def _align_pairs(
        self, sequences: Texts, min_identities: Floats, queries: Indices, references: Indices
    ) -> Floats:
        """Return the identity of each pair. Repeated query sequences share their alignments."""
        distinct, sequence_indices = np.unique(sequences, return_inverse=True)
        left, right, pair_indices = find_unique_pairs(sequence_indices[queries], references)
        pair_minima = np.ones(len(left))
        np.minimum.at(pair_minima, pair_indices, min_identities[queries])
        identities = compute_global_identities(distinct[left], self.references[right], pair_minima)
        return identities[pair_indices]

    def _list_candidates(
        self, sequences: Texts, distances: KmerCounts, min_identities: Floats
    ) -> tuple[Indices, Indices, NDArray[np.bool_]]:
        """Return the pairs that k-mers cannot rule out, and the queries that got no shortlist."""
        # identity = matches / (matches + edits), and a query has at most its length in matches.
        edits_per_match = 1 / min_identities.clip(min=1e-9) - 1
        max_edits = np.floor(get_lengths(sequences) * edits_per_match + 1e-6)
        max_distances = (BITSET_KMER_LENGTH * max_edits).clip(max=4**BITSET_KMER_LENGTH)
        is_candidate = distances <= max_distances.astype(np.uint16)[:, None]
        is_exact = np.ones(len(sequences), bool)
        for query in np.flatnonzero(min_identities < self._min_exact_identity):
            if np.count_nonzero(is_candidate[query]) > SHORTLIST_SIZE:
                is_exact[query], row = False, distances[query]
                cutoff = np.partition(row, SHORTLIST_SIZE)[SHORTLIST_SIZE]
                is_listed = np.less(row, cutoff, out=is_candidate[query])
                tie_count = SHORTLIST_SIZE - np.count_nonzero(is_listed)
                is_listed[np.flatnonzero(row == cutoff)[:tie_count]] = True
        return *unpack_keys(np.flatnonzero(is_candidate), len(self.references)), is_exact


def pop_nearest(distances: KmerCounts, count: int) -> Indices:
    """Select the `count` nearest references of each query, and set their distances to `EXCLUDED`.

    Parameters
    ----------
    distances
        K-mer distances, of shape (query_count, reference_count).
    count
        The number of references to select. Ties go to the lower index.

    Returns
    -------
    numpy.ndarray
        Reference indices of shape (query_count, count), nearest first, with -1 where none is left.
    """
    if distances.shape[1] > 4 * count * BLOCK_SIZE:
        return _pop_nearest_from_blocks(distances, count)
    rows, references = np.arange(len(distances)), np.empty((len(distances), count), np.int64)
    for column in range(count):
        nearest = distances.argmin(axis=1)
        references[:, column] = np.where(distances[rows, nearest] == EXCLUDED, -1, nearest)
        distances[rows, nearest] = EXCLUDED
    return references


def _pop_nearest_from_blocks(distances: KmerCounts, count: int) -> Indices:
    """Search only the `count` blocks with the lowest minima, which contain the `count` nearest."""
    rows, reference_count = np.arange(len(distances))[:, None], distances.shape[1]
    minima = np.minimum.reduceat(distances, np.arange(0, reference_count, BLOCK_SIZE), axis=1)
    blocks = np.sort(np.argsort(minima, kind="stable")[:, :count])
    columns = (BLOCK_SIZE * blocks[:, :, None] + np.arange(BLOCK_SIZE)).reshape(len(distances), -1)
    block_distances = distances[rows, columns.clip(max=reference_count - 1)]
    block_distances[columns >= reference_count] = EXCLUDED
    selected = pop_nearest(block_distances, count)
    references = np.where(selected < 0, -1, columns[rows, selected])
    distances[np.nonzero(references >= 0)[0], references[references >= 0]] = EXCLUDED
    return references
