"""Merges the two mates of a read pair into the molecule that they were read from.

Most pairs overlap almost exactly, and one shared 8-mer gives their shift. For the others, shared
5-mers vote on the shift, and a banded alignment follows if there is evidence of an indel. The
result runs from the first mate's 5' end to the second's, so adapter read-through is removed.

This is the hot path of a run and it weights mismatches by quality, so it does not use the general
aligners of `fyke.sequence`.
"""

from typing import NamedTuple

import numpy as np
from numpy.typing import NDArray

from fyke.core.compiled import kernel, rare_kernel
from fyke.core.machine_words import WORD_SIZE, Bytes, load_word
from fyke.reads.bases import PADDING, copy_codes, write_reverse_complement
from fyke.reads.overlap import (
    MATCH_SCORE,
    Mates,
    ScoreMatrix,
    align_in_band,
    choose_consensus_base,
    compute_score_loss,
    find_next_mismatch,
    flag_consensus_base,
    get_overlap_range,
    has_indel_evidence,
    make_score_matrix,
    trace_consensus,
)
from fyke.reads.records import LENGTH, QUALITIES_START, Records, load_read
from fyke.reads.settings import MAX_READ_LENGTH
from fyke.reads.uncertainty import MIN_RELIABLE_QUALITY, UNCERTAIN

MIN_SEEDED_OVERLAP = 40  # bases; shorter overlaps are found by voting
MAX_UNCHECKED_LOSS = 24  # an indel would cost an ungapped overlap more score than this
SEED_POSITIONS = (4, 6, 2, 7)  # in eighths of the first mate's length
KMER_LENGTH = 5
MIN_VOTE_COUNT = 3
NO_SHIFT = -2 * MAX_READ_LENGTH
_KMER_COUNT = 4**KMER_LENGTH


class MergeBuffers(NamedTuple):
    """One thread's working memory."""

    merged: Bytes  # receives the result
    flags: Bytes  # receives the uncertainty flag of each base of the result
    first: Bytes
    second: Bytes
    last_positions: NDArray[np.int16]  # by k-mer: its last end position in the second mate
    previous_positions: NDArray[np.int16]  # by end position: the previous one of the same k-mer
    votes: NDArray[np.int16]  # by shift + the second mate's length
    scores: ScoreMatrix


def make_merge_buffers() -> MergeBuffers:
    merged, flags, first, second = np.zeros((4, 2 * MAX_READ_LENGTH + PADDING), np.uint8)
    return MergeBuffers(
        merged,
        flags,
        first,
        second,
        last_positions=np.zeros(_KMER_COUNT, np.int16),
        previous_positions=np.zeros(MAX_READ_LENGTH, np.int16),
        votes=np.zeros(2 * MAX_READ_LENGTH, np.int16),
        scores=make_score_matrix(MAX_READ_LENGTH),
    )


@kernel
def merge_pair(
    first: Records,
    second: Records,
    row: int,
    phred_offset: int,
    min_overlap: int,
    buffers: MergeBuffers,
) -> int:
    """Merge the pair in `row` into `buffers.merged`, and return its length.

    The length is 0 unless an overlap scores at least as well as `min_overlap` matching bases.
    """
    load_read(first, row, buffers.first)
    second_length = load_read(second, row, buffers.merged)
    write_reverse_complement(buffers.merged, second_length, buffers.second)
    mates = get_mates(first, second, row, phred_offset, buffers)
    shift = _find_shift_by_seed(mates, max(MIN_SEEDED_OVERLAP, 2 * min_overlap))
    if shift == NO_SHIFT:
        return _merge_by_votes(mates, MATCH_SCORE * min_overlap, buffers)
    return _merge_ungapped(mates, shift, buffers)


@kernel
def get_mates(
    first: Records, second: Records, row: int, phred_offset: int, buffers: MergeBuffers
) -> Mates:
    """Return the pair in `row`, whose bases `merge_pair` has loaded into `buffers`."""
    first_qualities = first.text[first.spans[row, QUALITIES_START] :][: first.spans[row, LENGTH]]
    second_qualities = second.text[second.spans[row, QUALITIES_START] :][
        : second.spans[row, LENGTH]
    ]
    return Mates(buffers.first, buffers.second, first_qualities, second_qualities, phred_offset)


@kernel
def _find_shift_by_seed(mates: Mates, min_overlap: int) -> int:
    """Return the shift of the first seed match that gives a long, reliable overlap, or NO_SHIFT."""
    first_length, second_length = len(mates.first_qualities), len(mates.second_qualities)
    if min(first_length, second_length) < min_overlap:
        return NO_SHIFT
    for eighths in SEED_POSITIONS:
        i = (first_length - WORD_SIZE) * eighths // 8
        seed = load_word(mates.first, i)
        for j in range(second_length - WORD_SIZE + 1):
            if load_word(mates.second, j) == seed:
                start, end = get_overlap_range(mates, i - j)
                if end - start >= min_overlap:
                    return i - j if _is_reliable_overlap(mates, i - j, end - start) else NO_SHIFT
    return NO_SHIFT


@kernel
def _is_reliable_overlap(mates: Mates, shift: int, length: int) -> bool:
    """Return whether an overlap is almost exact, or keeps 75% of its score and has no indel."""
    max_loss = MATCH_SCORE * length // 4
    loss = compute_score_loss(mates, shift, max(max_loss, MAX_UNCHECKED_LOSS))
    return loss <= MAX_UNCHECKED_LOSS or (loss <= max_loss and not has_indel_evidence(mates, shift))


@kernel
def _merge_ungapped(mates: Mates, shift: int, buffers: MergeBuffers) -> int:
    merged, flags = buffers.merged, buffers.flags
    start, end = get_overlap_range(mates, shift)
    length = shift + len(mates.second_qualities)
    copy_codes(mates.first, 0, end, merged, 0)
    copy_codes(mates.second, end - shift, length - end, merged, end)
    _flag_agreeing_mates(mates, flags[:length])
    i = find_next_mismatch(mates, shift, start, end)
    while i < end:
        merged[i] = choose_consensus_base(mates, i, i - shift)
        flags[i] = flag_consensus_base(mates, i, i - shift)
        i = find_next_mismatch(mates, shift, i + 1, end)
    return length


@kernel
def _flag_agreeing_mates(mates: Mates, flags: Bytes) -> None:
    """Flag the positions where the sum of the scores is low. LLVM vectorises the loops."""
    offset, length = np.uint8(mates.phred_offset), len(flags)
    first, second = mates.first_qualities[:length], mates.second_qualities[:length]
    flags[len(first) :] = 0
    for i in range(len(first)):
        flags[i] = first[i] - offset
    # The second mate starts at the last position, and runs backwards.
    last = np.uint64(length - 1)
    for j in range(len(second)):
        flags[last - np.uint64(j)] += second[j] - offset
    for i in range(length):
        flags[i] = np.uint8(UNCERTAIN) if flags[i] < np.uint8(MIN_RELIABLE_QUALITY) else np.uint8(0)


@rare_kernel
def _merge_by_votes(mates: Mates, min_score: int, buffers: MergeBuffers) -> int:
    """Score each shift with enough votes, and align around the shift with the most."""
    second_length = len(mates.second_qualities)
    votes = buffers.votes[: len(mates.first_qualities) + second_length]
    _count_votes(mates, buffers.last_positions, buffers.previous_positions, votes)
    best_score, best_shift, top_index = min_score - 1, NO_SHIFT, 0
    for index in range(len(votes)):
        if votes[index] >= MIN_VOTE_COUNT:
            shift = index - second_length
            start, end = get_overlap_range(mates, shift)
            max_score = MATCH_SCORE * (end - start)
            score = max_score - compute_score_loss(mates, shift, max_score - best_score)
            if score > best_score:
                best_score, best_shift = score, shift
            if votes[index] > votes[top_index]:
                top_index = index
    shift = top_index - second_length
    if top_index and has_indel_evidence(mates, shift):
        score, i, j = align_in_band(mates, shift, buffers.scores)
        if score > best_score:
            return trace_consensus(
                mates, shift, buffers.scores, i, j, buffers.merged, buffers.flags
            )
    return 0 if best_shift == NO_SHIFT else _merge_ungapped(mates, best_shift, buffers)


@kernel
def _count_votes(
    mates: Mates,
    last_positions: NDArray[np.int16],
    previous_positions: NDArray[np.int16],
    votes: NDArray[np.int16],
) -> None:
    """Count the k-mers that the mates share at each shift. `MergeBuffers` describes the arrays."""
    second_length = len(mates.second_qualities)
    last_positions[:] = 0  # no k-mer ends at position 0
    votes[:] = 0
    kmer = 0
    for j in range(second_length):
        kmer = _roll_kmer(kmer, mates.second[j])
        if j >= KMER_LENGTH - 1:
            previous_positions[j], last_positions[kmer] = last_positions[kmer], j
    for i in range(len(mates.first_qualities)):
        kmer = _roll_kmer(kmer, mates.first[i])
        position = last_positions[kmer] if i >= KMER_LENGTH - 1 else 0
        while position:
            votes[i - position + second_length] += 1
            position = previous_positions[position]


@kernel
def _roll_kmer(kmer: int, code: int) -> int:
    two_bits = ((code >> 1) - (code >> 3)) & 3  # maps the codes 1, 2, 4 and 8 to 0, 1, 2 and 3
    return int((kmer * 4 + np.int64(two_bits)) & (_KMER_COUNT - 1))
