"""Finds a query's neighbours in the reference, and counts how it differs from each."""

from collections.abc import Sequence
from typing import NamedTuple

import numpy as np
from numpy.typing import NDArray

from fyke.classifiers.posterior.reference import PosteriorReference
from fyke.core.arrays import Indices, compute_offsets, expand_ranges, is_run_start, pack_keys
from fyke.reference.taxonomy import ROOT
from fyke.sequence.distance import Texts, compute_grouped_edit_distances, get_lengths
from fyke.sequence.identity import count_ambiguous_bases, count_excluded_edits, find_overhangs
from fyke.sequence.kmers import Bitsets, KmerCounts, count_kmers
from fyke.sequence.neighbour_index import EXCLUDED, NeighbourIndex, pop_nearest

# Of shape (4, pair_count). The rows are the edit distance, the same between purines and
# pyrimidines, the same with each homopolymer compressed to one base, and the difference in length.
Differences = NDArray[np.int64]
EDITS, TRANSVERSIONS, COMPRESSED_EDITS, LENGTH_DIFFERENCE = range(4)

# The barcodes with the lowest k-mer distance are aligned, and then more from outside the first
# one's taxon at each rank. So a species with thousands of haplotypes cannot hide its sister.
NEAREST_COUNT = 12
OUTGROUP_COUNTS = {"species": 12, "genus": 8, "family": 4, "order": 4}
# Overhangs and ambiguity codes are resolved for pairs within this many edits of the nearest.
MAX_EXCESS_EDITS = 2
_TO_PURINE_OR_PYRIMIDINE = str.maketrans("AGCT", "RRYY")


class Neighbours(NamedTuple):
    """Rows of a query and an entry of the reference, sorted by query and taxon.

    `unmatched_kmers[bitset_indices[i]]` are the query's k-mers that the barcode of row i lacks.
    """

    query_indices: Indices
    entry_indices: Indices
    differences: Differences
    bitset_indices: Indices
    unmatched_kmers: Bitsets

    def take(self, rows: Indices) -> Neighbours:
        return Neighbours(
            self.query_indices[rows],
            self.entry_indices[rows],
            self.differences[:, rows],
            self.bitset_indices[rows],
            self.unmatched_kmers,
        )

    def count_unmatched_kmers(self, starts: Indices, ends: Indices) -> KmerCounts:
        """Count the query's k-mers that all barcodes of each nonempty range of rows lack."""
        bitsets = self.unmatched_kmers[self.bitset_indices[expand_ranges(starts, ends)[1]]]
        return count_kmers(np.bitwise_and.reduceat(bitsets, compute_offsets(ends - starts)[:-1]))


class NeighbourSearch:
    def __init__(self, reference: PosteriorReference) -> None:
        self._reference, self._index = reference, NeighbourIndex(reference.sequences)
        self._first_taxa = reference.taxon_ids[reference.entry_offsets[:-1]]
        # The range of barcodes of each node's clade.
        self._clade_starts = np.searchsorted(self._first_taxa, np.arange(len(reference.taxonomy)))
        self._clade_ends = np.searchsorted(self._first_taxa, reference.taxonomy.clade_ends)

    def find_neighbours(self, sequences: Sequence[str], threads: int) -> Neighbours:
        """Return at least one neighbour for each of one or more `sequences`."""
        reference, index = self._reference, self._index
        query_bitsets = index.build_bitsets(sequences)
        batches = index.scan_references(query_bitsets, threads, self._build_shortlists)
        shortlists = np.concatenate(batches)
        queries, barcodes = np.nonzero(shortlists >= 0)[0], shortlists[shortlists >= 0]
        distinct, pair_barcodes = np.unique(barcodes, return_inverse=True)
        differences = _count_differences(
            sequences, index.references[distinct].tolist(), queries, pair_barcodes, threads
        )
        pairs, entries = reference.get_entries(barcodes)
        # The sort is stable, so that the order of ties does not depend on the other queries.
        keys = pack_keys(queries[pairs], reference.taxon_ids[entries])
        order = np.argsort(keys, kind="stable")
        pairs, entries = pairs[order], entries[order]
        unmatched_kmers = (~index.get_bitsets(distinct))[pair_barcodes]
        unmatched_kmers &= query_bitsets[queries]
        return Neighbours(queries[pairs], entries, differences[:, pairs], pairs, unmatched_kmers)

    def _build_shortlists(self, _first_query: int, distances: KmerCounts) -> Indices:
        """Return a row of barcodes for each query, with -1 where the reference has too few."""
        nearest_taxa = self._first_taxa[distances.argmin(axis=1)]
        parts = [pop_nearest(distances, NEAREST_COUNT)]
        for rank, count in OUTGROUP_COUNTS.items():
            clades = self._reference.ancestors[rank][nearest_taxa]
            clades = np.where(clades == ROOT, nearest_taxa, clades)
            starts, ends = self._clade_starts[clades].tolist(), self._clade_ends[clades].tolist()
            for row, start, end in zip(distances, starts, ends, strict=True):
                row[start:end] = EXCLUDED
            parts.append(pop_nearest(distances, count))
        return np.hstack(parts)


def _count_differences(
    queries: Sequence[str],
    barcodes: Sequence[str],
    query_indices: Indices,
    barcode_indices: Indices,
    threads: int,
) -> Differences:
    """Compare pairs that are sorted by query, without the edits of `count_excluded_edits`."""
    differences = np.empty((4, len(query_indices)), np.int64)
    offsets = np.searchsorted(query_indices, np.arange(len(queries) + 1))
    recodings = zip(_recode_sequences(queries), _recode_sequences(barcodes), strict=True)
    for row, (left, right) in enumerate(recodings):
        differences[row] = compute_grouped_edit_distances(
            left, right[barcode_indices], offsets, threads
        )
    query_lengths = get_lengths(queries)[query_indices]
    differences[LENGTH_DIFFERENCE] = np.abs(query_lengths - get_lengths(barcodes)[barcode_indices])

    edits, length_differences = differences[[EDITS, LENGTH_DIFFERENCE]]
    ambiguous_counts = count_ambiguous_bases(queries)[query_indices]
    ambiguous_counts += count_ambiguous_bases(barcodes)[barcode_indices]
    overhangs = find_overhangs(edits, query_lengths, length_differences, ambiguous_counts)
    max_excluded = ambiguous_counts + overhangs
    nearest_edits = np.full(len(queries), np.iinfo(np.int32).max)
    np.minimum.at(nearest_edits, query_indices, edits)
    may_be_close = edits - max_excluded <= nearest_edits[query_indices] + MAX_EXCESS_EDITS
    excluded = np.zeros(len(edits), np.int64)
    for pair in np.flatnonzero((max_excluded > 0) & may_be_close).tolist():
        query, barcode = queries[query_indices[pair]], barcodes[barcode_indices[pair]]
        excluded[pair] = count_excluded_edits(
            query, barcode, overhangs[pair] > 0, ambiguous_counts[pair] > 0
        )
    return np.asarray((differences - excluded).clip(min=0))


def _recode_sequences(sequences: Sequence[str]) -> list[Texts]:
    """Return `sequences` as they are, as purines and pyrimidines, and homopolymer-compressed."""
    joined = " ".join(sequences)
    symbols = np.frombuffer(joined.encode(), np.uint8)
    compressed = symbols[is_run_start(symbols) | (symbols == ord(" "))].tobytes().decode()
    recodings = joined.translate(_TO_PURINE_OR_PYRIMIDINE).split(" "), compressed.split(" ")
    return [np.array(recoding, object) for recoding in (sequences, *recodings)]
