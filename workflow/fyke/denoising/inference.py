"""Infers the ASVs of one batch, and gives each read to one of them."""

import math

import numpy as np
import pyarrow as pa
import pyarrow.compute as pc

from fyke.core.arrays import Indices, Mask, compute_offsets, find_roots
from fyke.core.arrow import convert_to_arrow, convert_to_numpy
from fyke.core.compiled import rare_kernel
from fyke.denoising.chimeras import find_chimeras
from fyke.denoising.clustering import Clusters, cluster_sequences
from fyke.denoising.error_model import (
    ErrorModel,
    ErrorRate,
    fit_error_model,
)
from fyke.denoising.evidence import PRIOR_PRESENCE, compute_log_odds
from fyke.denoising.neighbours import MAX_RELIABLE_ERROR_FRACTION, MEMBER, Search, find_neighbours
from fyke.denoising.occurrences import Occurrences, sum_occurrences
from fyke.denoising.pooling import ClusterPooler
from fyke.denoising.sequence_table import (
    SequenceTable,
    build_sequence_table,
    get_lengths,
    rank_sequences,
    unpack_sequence,
)
from fyke.reads.fates import CHIMERA, KEPT
from fyke.reads.packed import JUNCTION_SHIFT, unpack_sequences

CONSENSUS_ROUNDS = 2
MAX_NEIGHBOUR_EDITS = 3  # between two ASVs whose errors could be taken for each other


def infer_asvs(
    counts: pa.Table, barcodes: pa.Array, threads: int = 1
) -> tuple[Occurrences, list[ErrorRate]]:
    """Denoise one batch.

    Parameters
    ----------
    counts
        The batch's rows, of the schema `COUNTS`.
    barcodes
        The packed barcodes of the reference, if there is one.

    Returns
    -------
    occurrences
        Of ASVs and of chimeras. Their reads include those with errors.
    error_rates
        The observed and the fitted rates.
    """
    table, packed = build_sequence_table(counts)
    # Joined mates are comparable only with those that have their spacer at the same position.
    layouts = (table.packed[table.packed_offsets[:-1]] >> np.uint64(JUNCTION_SHIFT))[
        table.sequences
    ]
    if (layouts == layouts[0]).all():
        return _infer_comparable_asvs(table, packed, barcodes, threads)
    del table, packed
    parts = (counts.filter(convert_to_arrow(layouts == layout)) for layout in np.unique(layouts))
    results = [
        _infer_comparable_asvs(*build_sequence_table(part), barcodes, threads) for part in parts
    ]
    rates = max(results, key=lambda result: result[0].read_counts.sum())[1]
    return Occurrences.join([occurrences for occurrences, _ in results]), rates


def _infer_comparable_asvs(
    table: SequenceTable, packed: pa.Array, barcodes: pa.Array, threads: int
) -> tuple[Occurrences, list[ErrorRate]]:
    ranking = rank_sequences(table)
    model, error_rates = fit_error_model(table, packed, ranking)
    is_barcode = _is_in(packed, barcodes)
    clusters, _ = cluster_sequences(
        table, ranking, model, is_barcode, np.zeros_like(is_barcode), threads
    )
    if (clusters.parents < 0).all() and (table.totals == 1).all():
        return Occurrences.join([]), error_rates

    # Clusters with few error-free reads are tested again, as their consensus with all their reads.
    pooler = ClusterPooler(table, ranking, clusters, model.uncertain_rate)
    for _ in range(CONSENSUS_ROUNDS):
        table, packed, is_trusted = pooler.pool()
        is_barcode, ranking = _is_in(packed, barcodes), rank_sequences(table)
        clusters, search = cluster_sequences(table, ranking, model, is_barcode, is_trusted)
        if (clusters.centroids[ranking] == ranking).all():
            break
        pooler.merge(clusters.centroids)
    asvs = _resolve_singletons(table, clusters)[table.sequences]
    occurrences = sum_occurrences(asvs, table.pcrs, table.reads)
    asvs, pcrs, reads = _merge_local_errors(table, model, search, *occurrences)

    present, asvs = np.unique(asvs, return_inverse=True)
    sequences = unpack_sequences(packed.take(convert_to_arrow(present)).to_pylist())
    is_chimera = find_chimeras(
        sequences, asvs, pcrs, reads, is_barcode[present], ~is_trusted[present]
    )
    fates = np.where(is_chimera[asvs], CHIMERA, KEPT)
    return Occurrences(sequences, asvs, pcrs, reads, fates), error_rates


def _is_in(packed: pa.Array, others: pa.Array) -> Mask:
    is_found = np.zeros(len(packed), bool)
    if len(others):
        is_found[convert_to_numpy(pc.indices_nonzero(pc.is_in(packed, others)))] = True
    return is_found


def _resolve_singletons(table: SequenceTable, clusters: Clusters) -> Indices:
    """Return each sequence's ASV. A cluster of one read joins its parent's, or else has none."""
    sizes = np.bincount(clusters.centroids, table.totals, len(table.totals))
    is_near = clusters.parent_edit_counts <= MAX_RELIABLE_ERROR_FRACTION * get_lengths(table)
    has_parent = (clusters.parents >= 0) & is_near & (sizes[clusters.parents] > 1)
    fallbacks = np.where(has_parent, clusters.parents, -1)
    return np.where(sizes[clusters.centroids] > 1, clusters.centroids, fallbacks)


def _merge_local_errors(
    table: SequenceTable,
    model: ErrorModel,
    search: Search,
    asvs: Indices,
    pcrs: Indices,
    reads: Indices,
) -> tuple[Indices, ...]:
    """Give an ASV's reads in a PCR to a similar ASV, where they are as many as its errors there."""
    offsets = compute_offsets(np.bincount(asvs, minlength=len(table.totals)))
    parents = np.arange(len(asvs))
    _find_occurrence_parents(table, model, search, offsets, pcrs, reads, parents)
    return sum_occurrences(asvs[find_roots(parents)], pcrs, reads)


@rare_kernel
def _find_occurrence_parents(
    table: SequenceTable,
    model: ErrorModel,
    search: Search,
    offsets: Indices,
    pcrs: Indices,
    reads: Indices,
    parents: Indices,
) -> None:
    """Write to `parents` the occurrence whose errors explain each occurrence, if there is one.

    The occurrences of ASV i are those from `offsets[i]`, in order of PCR.
    """
    log_prior, limit = math.log(PRIOR_PRESENCE), MAX_NEIGHBOUR_EDITS
    for asv in range(len(offsets) - 1):
        if offsets[asv] == offsets[asv + 1]:
            continue
        length = unpack_sequence(table, asv, search.query)
        neighbour_count = find_neighbours(table, asv, length, limit, True, model, search)
        for own in range(offsets[asv], offsets[asv + 1]):
            lowest_odds = 0.0
            for neighbour in search.neighbours[:neighbour_count]:
                other_asv = search.centroids[int(neighbour[MEMBER])]
                start, end = offsets[other_asv], offsets[other_asv + 1]
                other = start + np.searchsorted(pcrs[start:end], pcrs[own])
                if other < end and pcrs[other] == pcrs[own] and reads[other] > reads[own]:
                    odds = compute_log_odds(
                        reads[own], reads[other], neighbour, model, log_prior, 0.0
                    )
                    if odds < lowest_odds:
                        parents[own], lowest_odds = other, odds
