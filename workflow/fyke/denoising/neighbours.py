"""Finds the centroids whose errors could give a sequence, and the rate at which they would."""

import math
from typing import NamedTuple

import numpy as np

from fyke.core.arrays import Floats, Indices
from fyke.core.compiled import kernel, rare_kernel
from fyke.core.machine_words import Bytes
from fyke.denoising.alignment import (
    KMER_LENGTH,
    MAX_ALIGNMENTS,
    MAX_EDITS,
    SHORT_BUCKET,
    SHORT_LENGTH,
    SUBSTITUTION,
    Edits,
    KmerIndex,
    align,
    get_bucket,
    make_edits,
)
from fyke.denoising.error_model import (
    RELIABLE,
    TERMINAL_INDEL,
    UNCERTAIN,
    ErrorModel,
    classify_edit,
)
from fyke.denoising.sequence_table import (
    MAX_SEQUENCE_LENGTH,
    SequenceTable,
    count_uncertain_calls,
    is_pooled,
)

MAX_ERROR_FRACTION = 0.15  # of a read's bases; no ASV further away is considered
MAX_RELIABLE_ERROR_FRACTION = 0.03  # the same, for edits at reliable calls
READS_PER_EDIT = 64  # the ratio of abundances that can outweigh one edit in the choice of a parent

# The columns of `Search.neighbours`: the centroid's number in the index, the number of edits, those
# at reliable calls, the log of their joint rate, and the fraction of reads that call them reliably.
MEMBER, EDIT_COUNT, RELIABLE_EDIT_COUNT, LOG_RATE, RELIABLE_FRACTION = range(5)


class Search(NamedTuple):
    """An index of centroids, which are sequences of a table, and the buffers for searching it."""

    kmers: KmerIndex
    centroids: Indices  # the sequence of each member of the index
    query: Bytes
    buckets: Indices
    edits: Edits
    neighbours: Floats  # receives a row for each result


def make_search(index: KmerIndex, centroids: Indices) -> Search:
    """Return a search of `index` with buffers of its own, for one thread."""
    return Search(
        index._replace(
            last_queries=np.zeros(len(centroids), np.int64), query_count=np.zeros(1, np.int64)
        ),
        centroids,
        np.zeros(MAX_SEQUENCE_LENGTH, np.uint8),
        np.zeros(MAX_SEQUENCE_LENGTH // KMER_LENGTH, np.int64),
        make_edits(),
        np.zeros((MAX_ALIGNMENTS, 5)),
    )


@kernel
def find_possible_parents(
    table: SequenceTable, sequence: int, length: int, model: ErrorModel, search: Search
) -> int:
    """Fill `search.neighbours` for `sequence`, unpacked in `search.query`, and return their number.

    The search widens in steps, since an alignment takes time in the square of its limit.
    """
    limit = min(MAX_EDITS, int(MAX_ERROR_FRACTION * length))
    count = find_neighbours(table, sequence, length, min(limit, 3), False, model, search)
    if count:
        return count
    # A centroid that is a single read can have as many uncertain calls as this sequence.
    uncertain_count = 0
    for position in range(length):
        if is_pooled(table):
            rate = table.site_errors[table.site_offsets[sequence] + position]
            uncertain_count += rate > model.uncertain_rate / 2
        else:
            calls = count_uncertain_calls(table, sequence, position)
            uncertain_count += 2 * calls > table.totals[sequence]
    limit = min(limit, 3 + int(MAX_RELIABLE_ERROR_FRACTION * length) + 2 * uncertain_count)
    if limit > 16:
        count = find_neighbours(table, sequence, length, 8, False, model, search)
    return count or find_neighbours(table, sequence, length, limit, False, model, search)


@rare_kernel
def find_neighbours(
    table: SequenceTable,
    sequence: int,
    length: int,
    max_edits: int,
    finds_all: bool,
    model: ErrorModel,
    search: Search,
) -> int:
    """Find the centroids within `max_edits` of `search.query`, and return their number.

    A centroid within d edits has one of any d + 1 disjoint k-mers of the query, so the search
    takes the rarest k-mers first, and stops early. Unless `finds_all`, it skips the centroids that
    are too distant, for their abundance, to explain more reads than the nearest so far.
    """
    index, is_short = search.kmers, length < SHORT_LENGTH
    # Each element is the size of a bucket in the upper half, and its number in the lower.
    buckets = search.buckets[: length // KMER_LENGTH + is_short]
    index.query_count[0] += 1
    for kmer in range(len(buckets)):
        bucket = get_bucket(search.query, kmer * KMER_LENGTH)
        buckets[kmer] = np.int64(index.buckets[bucket, 0]) << 32 | bucket
    if is_short:
        buckets[-1] = 1 << 61 | SHORT_BUCKET
    result_count = alignment_count = nearest_reads = 0
    nearest_edits = max_edits
    for used_count in range(min(len(buckets), max_edits + 1)):
        if used_count > nearest_edits + 1:
            break
        rarest = np.argmin(buckets)
        posting = index.buckets[buckets[rarest] & 0xFFFFFFFF, 1]
        buckets[rarest] = 1 << 62
        while posting and alignment_count < MAX_ALIGNMENTS:
            member, posting = index.postings[posting, 0], index.postings[posting, 1]
            centroid = search.centroids[member]
            reads, limit = table.totals[centroid], max_edits
            if nearest_reads:
                slack = int(reads > READS_PER_EDIT * nearest_reads)
                slack -= int(reads * READS_PER_EDIT < nearest_reads)
                limit = min(limit, nearest_edits + slack)
            if limit < max(used_count, 1):
                break  # the later postings are rarer still
            if index.last_queries[member] == index.query_count[0] or centroid == sequence:
                continue
            index.last_queries[member] = index.query_count[0]
            alignment_count += 1
            target = index.codes[index.offsets[member] :]
            target_length = index.offsets[member + 1] - index.offsets[member]
            edit_count = align(search.query, length, target, target_length, limit, search.edits)
            if edit_count >= 0:
                if not finds_all and (edit_count < nearest_edits or not nearest_reads):
                    nearest_edits, nearest_reads = edit_count, reads
                result = search.neighbours[result_count]
                result[MEMBER], result[EDIT_COUNT] = member, edit_count
                _rate_edits(table, sequence, length, target, target_length, model, search, result)
                result_count += 1
    return result_count


@kernel
def _rate_edits(
    table: SequenceTable,
    sequence: int,
    length: int,
    target: Bytes,
    target_length: int,
    model: ErrorModel,
    search: Search,
    result: Floats,
) -> None:
    """Fill in the joint rate of `search.edits`, and the fraction of reads that call them reliably.

    Among reads, an edit is uncertain if most reads of the sequence call it so, or if the centroid
    is a single read with an uncertain call there. Among consensus sequences, its rate is the higher
    of those at which the two clusters' own reads are wrong there.
    """
    edits, centroid = search.edits, search.centroids[int(result[MEMBER])]
    result[RELIABLE_EDIT_COUNT], result[LOG_RATE], result[RELIABLE_FRACTION] = 0, 0, 1
    previous_error = -1
    for edit in range(int(result[EDIT_COUNT])):
        position, target_position = edits.query_positions[edit], edits.target_positions[edit]
        kind = edits.kinds[edit]
        error = classify_edit(kind, search.query, position, target, target_position, target_length)
        if kind != SUBSTITUTION and (position == 0 or position == length):
            error = TERMINAL_INDEL
        if error == previous_error == TERMINAL_INDEL:
            continue  # a longer gap at one end is still one error
        previous_error = error
        position, target_position = (
            min(position, length - 1),
            min(target_position, target_length - 1),
        )
        log_rate, fraction = model.log_rates[RELIABLE, error], 0.0
        if is_pooled(table):
            site_error = max(
                table.site_errors[table.site_offsets[sequence] + position],
                table.site_errors[table.site_offsets[centroid] + target_position],
            )
            is_uncertain = site_error > model.uncertain_rate / 2
            log_rate = math.log(math.exp(log_rate) + site_error)
        else:
            fraction = count_uncertain_calls(table, sequence, position) / table.totals[sequence]
            is_uncertain = fraction > 0.5 or (
                table.totals[centroid] == 1
                and count_uncertain_calls(table, centroid, target_position) > 0
            )
            if is_uncertain:
                log_rate = model.log_rates[UNCERTAIN, error]
        result[LOG_RATE] += log_rate
        if not is_uncertain:
            result[RELIABLE_EDIT_COUNT] += 1
            result[RELIABLE_FRACTION] *= 1 - fraction
