"""Assigns each sequence to the centroid that best explains it, or makes it a centroid."""

import math
from concurrent.futures import ThreadPoolExecutor
from itertools import repeat
from typing import NamedTuple

import numpy as np

from fyke.core.arrays import Indices, Mask
from fyke.core.compiled import rare_kernel
from fyke.denoising.alignment import (
    add_to_index,
    make_index,
)
from fyke.denoising.error_model import (
    ErrorModel,
)
from fyke.denoising.evidence import compute_sequence_odds
from fyke.denoising.neighbours import (
    LOG_RATE,
    MEMBER,
    RELIABLE_EDIT_COUNT,
    Search,
    find_possible_parents,
    make_search,
)
from fyke.denoising.sequence_table import (
    SequenceTable,
    unpack_sequence,
)


class Clusters(NamedTuple):
    """By sequence: its centroid, which may be itself, and the earlier one that best explains it."""

    centroids: Indices
    parents: Indices  # -1 for none
    parent_edit_counts: Indices  # at reliable calls


def cluster_sequences(
    table: SequenceTable,
    ranking: Indices,
    model: ErrorModel,
    is_barcode: Mask,
    is_asv: Mask,
    threads: int = 1,
) -> tuple[Clusters, Search]:
    """Test each sequence, in the order of `ranking`, against the centroids before it.

    `is_barcode` marks the sequences that equal a reference barcode, and `is_asv` those that are
    already known to be real.
    """
    clusters = Clusters(*np.full((3, len(ranking)), -1))
    index, centroids = make_index(len(ranking), 32 * len(table.packed)), np.zeros_like(ranking)

    def run(sequences: Indices, adds_centroids: bool) -> Search:
        search = make_search(index, centroids)
        _cluster(table, sequences, adds_centroids, model, is_barcode, is_asv, search, clusters)
        return search

    # Most sequences are single reads that a repeated sequence explains. The index does not change
    # while they are tested, so they can be taken in the order of memory, and in parallel.
    run(ranking[: np.count_nonzero(table.totals > 1)], True)
    with ThreadPoolExecutor(threads) as executor:
        chunks = np.array_split(np.flatnonzero(table.totals == 1), threads)
        list(executor.map(run, chunks, repeat(False)))
    return clusters, run(ranking[clusters.centroids[ranking] < 0], True)


@rare_kernel
def _cluster(
    table: SequenceTable,
    sequences: Indices,
    adds_centroids: bool,
    model: ErrorModel,
    is_barcode: Mask,
    is_asv: Mask,
    search: Search,
    clusters: Clusters,
) -> None:
    """Give each of `sequences` its centroid. Unless `adds_centroids`, a real one gets -1."""
    for sequence in sequences:
        length = unpack_sequence(table, sequence, search.query)
        neighbour_count = 0
        if not is_asv[sequence]:
            neighbour_count = find_possible_parents(table, sequence, length, model, search)
        best, best_log_mean, log_odds = -1, -math.inf, math.inf
        for row in range(neighbour_count):
            centroid = search.centroids[int(search.neighbours[row, MEMBER])]
            log_mean = math.log(table.totals[centroid]) + search.neighbours[row, LOG_RATE]
            if log_mean > best_log_mean:
                best, best_log_mean = row, log_mean
        if best >= 0:
            neighbour = search.neighbours[best]
            parent = search.centroids[int(neighbour[MEMBER])]
            clusters.parents[sequence] = clusters.centroids[sequence] = parent
            clusters.parent_edit_counts[sequence] = neighbour[RELIABLE_EDIT_COUNT]
            is_known = is_barcode[sequence]
            log_odds = compute_sequence_odds(
                table, sequence, length, is_known, parent, neighbour, model
            )
        if log_odds > 0 or is_asv[sequence]:
            clusters.centroids[sequence] = sequence if adds_centroids else -1
            if adds_centroids:
                search.centroids[add_to_index(search.kmers, search.query, length)] = sequence
