"""Joins the mates of an amplicon that is too long for them to overlap.

A failure to merge does not show that: poor read ends also hide an overlap. So a pair is joined
only if its reliable base calls contradict every overlap.
"""

import numpy as np

from fyke.core.compiled import kernel, rare_kernel
from fyke.core.machine_words import Bytes
from fyke.reads.bases import copy_codes
from fyke.reads.merge import MergeBuffers
from fyke.reads.overlap import Mates
from fyke.reads.uncertainty import flag_qualities
from fyke.sequence.alphabet import C, G, N
from fyke.sequence.joined import JOIN_SPACER

SPACER_LENGTH = len(JOIN_SPACER)
MIN_HALF_LENGTH = 20  # bases of the insert that each mate must have
MIN_TESTED_OVERLAP = 10  # bases; a shorter overlap arises by chance
# An overlap is contradicted by this many mismatches between reliable calls, and by 1 in 4 of them.
MIN_RELIABLE_QUALITY, MIN_MISMATCH_COUNT, MAX_CALLS_PER_MISMATCH = 20, 3, 4
DECISIVE_MISMATCH_COUNT = 8  # ends the comparison early, if half of the calls so far differ
MIN_OVERLAP_VOTE_COUNT = 12  # shared 5-mers at one shift, as from 16 matching bases
MIN_POLY_G_LENGTH = 10  # such a tail can have high qualities without being sequence


@rare_kernel
def excludes_overlap(mates: Mates, buffers: MergeBuffers) -> bool:
    """Return whether the `mates` that `merge_pair` has just failed to merge cannot overlap."""
    first_length, second_length = len(mates.first_qualities), len(mates.second_qualities)
    if min(first_length, second_length) < MIN_HALF_LENGTH:
        return False
    for index in range(first_length + second_length):
        if buffers.votes[index] >= MIN_OVERLAP_VOTE_COUNT:
            return False
    if _is_run(mates.first[first_length - MIN_POLY_G_LENGTH :], G) or _is_run(mates.second, C):
        return False
    for length in range(MIN_TESTED_OVERLAP, min(first_length, second_length) + 1):
        if not _is_contradicted(mates, length):
            return False
    return True


@kernel
def _is_run(codes: Bytes, code: int) -> bool:
    count = 0
    for index in range(MIN_POLY_G_LENGTH):
        count += codes[index] == code
    return count == MIN_POLY_G_LENGTH


@kernel
def _is_contradicted(mates: Mates, overlap_length: int) -> bool:
    shift = len(mates.first_qualities) - overlap_length
    min_character = mates.phred_offset + MIN_RELIABLE_QUALITY
    call_count = mismatch_count = 0
    for j in range(overlap_length):
        first, second = mates.first[shift + j], mates.second[j]
        quality = min(mates.first_qualities[shift + j], mates.second_qualities[-1 - j])
        is_reliable = (quality >= min_character) & (first != N) & (second != N)
        call_count += is_reliable
        mismatch_count += is_reliable & (first != second)
        if mismatch_count >= DECISIVE_MISMATCH_COUNT and 2 * mismatch_count >= call_count:
            return True
    return mismatch_count >= max(MIN_MISMATCH_COUNT, call_count / MAX_CALLS_PER_MISMATCH)


@rare_kernel
def concatenate_mates(mates: Mates, buffers: MergeBuffers) -> int:
    """Write the mates around their spacer to `buffers.merged`, with flags; return the length."""
    first_length, second_length = len(mates.first_qualities), len(mates.second_qualities)
    second_start, flags = first_length + SPACER_LENGTH, buffers.flags
    length = second_start + second_length
    copy_codes(mates.first, 0, first_length, buffers.merged, 0)
    buffers.merged[first_length:second_start] = np.uint8(N)
    copy_codes(mates.second, 0, second_length, buffers.merged, second_start)
    flag_qualities(mates.first_qualities, mates.phred_offset, flags)
    flags[first_length:second_start] = 0
    flag_qualities(mates.second_qualities, mates.phred_offset, flags[second_start:])
    for index in range(second_length // 2):
        left, right = second_start + index, length - 1 - index
        flags[left], flags[right] = flags[right], flags[left]
    return length
