"""Finds the ASVs near a sequence, and the edits that turn an ASV into it.

Sequences are arrays of the codes 0 to 3, in buffers with at least 32 spare bytes at their end.
"""

from typing import NamedTuple

import numpy as np
from numpy.typing import NDArray

from fyke.core.arrays import Indices
from fyke.core.compiled import kernel, rare_kernel
from fyke.core.machine_words import (
    HASH_MULTIPLIER,
    WORD_SIZE,
    Bytes,
    count_trailing_zeros,
    load_word,
)

MAX_EDITS = 48
KMER_LENGTH = 12
BUCKET_BITS = 20
# A query under this length has too few k-mers, and also searches a bucket of all short sequences.
SHORT_LENGTH, SHORT_BUCKET = 4 * KMER_LENGTH, 1 << BUCKET_BITS
MAX_ALIGNMENTS = 256  # for one query; the most specific k-mers and abundant ASVs come first
SUBSTITUTION, DELETION, INSERTION = range(3)
_UNREACHED = -MAX_EDITS - 2


class Edits(NamedTuple):
    """The result of `align`, from right to left, and its working memory."""

    kinds: Indices
    query_positions: Indices  # for a deletion, of the base that follows it
    target_positions: Indices  # for an insertion, of the base that follows it
    furthest: NDArray[np.int32]  # by edit count and diagonal: the furthest query position


class KmerIndex(NamedTuple):
    """A growing set of sequences, with a linked list of them for each hashed k-mer.

    Attributes
    ----------
    codes, offsets
        Sequence i is `codes[offsets[i]:offsets[i + 1]]`.
    buckets
        For each hash, its number of postings, its first and its last.
    postings
        For each k-mer of `codes`, its sequence and the next posting of its bucket.
    last_queries
        For each sequence, the number of the last query that was aligned to it.
    query_count, size
        The numbers of queries and of sequences, each as an array of one element.
    """

    codes: Bytes
    offsets: Indices
    buckets: NDArray[np.int32]
    postings: NDArray[np.int32]
    last_queries: Indices
    query_count: Indices
    size: Indices


def make_edits() -> Edits:
    kinds, query_positions, target_positions = np.zeros((3, MAX_EDITS), np.int64)
    furthest = np.full((MAX_EDITS + 1, 2 * MAX_EDITS + 5), _UNREACHED, np.int32)
    return Edits(kinds, query_positions, target_positions, furthest)


def make_index(max_sequence_count: int, max_base_count: int) -> KmerIndex:
    """Allocate an index. Only the memory that it comes to use is resident."""
    return KmerIndex(
        np.zeros(max_base_count + 64, np.uint8),
        np.zeros(max_sequence_count + 1, np.int64),
        np.zeros((SHORT_BUCKET + 1, 3), np.int32),
        np.zeros((max_base_count + 1, 2), np.int32),
        np.zeros(max_sequence_count, np.int64),
        np.zeros(1, np.int64),
        np.zeros(1, np.int64),
    )


@kernel
def get_bucket(codes: Bytes, position: int) -> int:
    second_word = load_word(codes, position + KMER_LENGTH - WORD_SIZE)
    kmer = load_word(codes, position) | second_word << np.uint64(2)
    return int(np.int64(kmer * HASH_MULTIPLIER >> np.uint64(64 - BUCKET_BITS)))


@rare_kernel
def add_to_index(index: KmerIndex, codes: Bytes, length: int) -> int:
    """Add `codes[:length]`, and return its number in the index."""
    member = int(index.size[0])
    index.size[0] += 1
    start = index.offsets[member]
    index.offsets[member + 1] = start + length
    for position in range(length):
        index.codes[start + position] = codes[position]
    kmer_count, is_short = max(length - KMER_LENGTH + 1, 0), length < SHORT_LENGTH + KMER_LENGTH
    for position in range(kmer_count + is_short):
        bucket_index = get_bucket(codes, position) if position < kmer_count else SHORT_BUCKET
        bucket, posting = index.buckets[bucket_index], start + position + 1
        index.postings[posting, 0] = member
        if bucket[0]:
            index.postings[bucket[2], 1] = posting
        else:
            bucket[1] = posting
        bucket[0], bucket[2] = bucket[0] + 1, posting
    return member


@kernel
def _extend(query: Bytes, target: Bytes, position: int, diagonal: int, end: int) -> int:
    """Return the first query position from `position` that differs on `diagonal`, or `end`."""
    while position < end:
        difference = load_word(query, position) ^ load_word(target, position + diagonal)
        if difference:
            return min(position + count_trailing_zeros(difference) // 8, end)
        position += WORD_SIZE
    return end


@rare_kernel
def align(
    query: Bytes, query_length: int, target: Bytes, target_length: int, limit: int, edits: Edits
) -> int:
    """Write the edits of a global alignment, and return their number, or -1 if over `limit`.

    This is the furthest-reaching algorithm of Ukkonen (1985), in O(length + edits ** 2) time. An
    indel in a homopolymer is placed at its right end.
    """
    furthest, goal, centre = edits.furthest, target_length - query_length, MAX_EDITS + 2
    if abs(goal) > limit:
        return -1
    for count in range(limit + 1):
        # A diagonal is the target position minus the query position.
        low, high = max(-count, goal - limit + count), min(count, goal + limit - count)
        for column in (low - 2, low - 1, high + 1, high + 2):
            furthest[count, centre + column] = _UNREACHED
        for diagonal in range(low, high + 1):
            column, position = centre + diagonal, 0
            if count:
                previous = furthest[count - 1]
                position = max(previous[column] + 1, previous[column - 1], previous[column + 1] + 1)
            end = min(query_length, target_length - diagonal)
            if position < 0 or position > end:
                position = _UNREACHED
            else:
                position = _extend(query, target, position, diagonal, end)
            furthest[count, column] = position
        if low <= goal <= high and furthest[count, centre + goal] == query_length:
            _trace_edits(edits, count, goal)
            return count
    return -1


@kernel
def _trace_edits(edits: Edits, count: int, diagonal: int) -> None:
    for index in range(count):
        previous, column = edits.furthest[count - index - 1], MAX_EDITS + 2 + diagonal
        best = max(previous[column] + 1, previous[column - 1], previous[column + 1] + 1)
        if best == previous[column] + 1:
            kind, position = SUBSTITUTION, best - 1
        elif best == previous[column - 1]:
            kind, position, diagonal = DELETION, best, diagonal - 1
        else:
            kind, position, diagonal = INSERTION, best - 1, diagonal + 1
        edits.kinds[index], edits.query_positions[index] = kind, position
        edits.target_positions[index] = position + diagonal
