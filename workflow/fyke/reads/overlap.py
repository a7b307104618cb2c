"""Scores the overlap of two mates, without gaps or by banded alignment, and calls its consensus.

A `shift` is the position in the first mate at which the reverse-complemented second mate starts.
It is negative if the mates were read beyond the ends of a short molecule.
"""

from typing import NamedTuple

import numpy as np
from numpy.typing import NDArray

from fyke.core.compiled import kernel, rare_kernel
from fyke.core.machine_words import WORD_SIZE, Bytes, count_trailing_zeros, load_word
from fyke.reads.uncertainty import MIN_RELIABLE_QUALITY, UNCERTAIN
from fyke.sequence.alphabet import N

MATCH_SCORE = 2
GAP_PENALTY = 8
BAND_RADIUS = 6  # diagonals on either side of the central one
BAND_WIDTH = 2 * BAND_RADIUS + 1
_MINUS_INFINITY = -(10**6)

# Row i, column k holds the best score of an overlap that ends after i bases of the first mate and
# j = i - shift + k - BAND_RADIUS bases of the second. A last column of _MINUS_INFINITY borders it.
ScoreMatrix = NDArray[np.int32]


class Mates(NamedTuple):
    """A read pair. The codes are in padded buffers, so the qualities give the read lengths."""

    first: Bytes
    second: Bytes  # reverse-complemented
    first_qualities: Bytes
    second_qualities: Bytes  # in the order of the file, not reversed
    phred_offset: int


@kernel
def _get_first_quality(mates: Mates, i: int) -> int:
    """Return the Phred score of `mates.first[i]`, or -1 for an N."""
    if mates.first[i] == N:
        return -1
    return max(int(mates.first_qualities[i]) - mates.phred_offset, 0)


@kernel
def _get_second_quality(mates: Mates, j: int) -> int:
    """Return the Phred score of `mates.second[j]`, or -1 for an N."""
    if mates.second[j] == N:
        return -1
    return max(int(mates.second_qualities[-1 - j]) - mates.phred_offset, 0)


@kernel
def _compute_mismatch_penalty(mates: Mates, i: int, j: int) -> int:
    """Return a penalty from 2, if either base is below Q5, to 8, if both are Q30 or better."""
    min_quality = min(_get_first_quality(mates, i), _get_second_quality(mates, j))
    return 2 + min(max(min_quality, 0), 30) // 5


@kernel
def choose_consensus_base(mates: Mates, i: int, j: int) -> int:
    """Return whichever of `first[i]` and `second[j]` has the higher quality.

    Ties go to the second mate, as in OBITools.
    """
    if _get_first_quality(mates, i) > _get_second_quality(mates, j):
        return int(mates.first[i])
    return int(mates.second[j])


@kernel
def get_overlap_range(mates: Mates, shift: int) -> tuple[int, int]:
    """Return the start and end of the overlap, as positions in the first mate."""
    return max(shift, 0), min(len(mates.first_qualities), shift + len(mates.second_qualities))


@kernel
def find_next_mismatch(mates: Mates, shift: int, i: int, end: int) -> int:
    """Return the first mismatch at or after `first[i]`, or at least `end` if there is none."""
    while i < end:
        difference = load_word(mates.first, i) ^ load_word(mates.second, i - shift)
        if difference:
            return i + int(count_trailing_zeros(difference)) // WORD_SIZE
        i += WORD_SIZE
    return end


@kernel
def compute_score_loss(mates: Mates, shift: int, limit: int) -> int:
    """Return how far an ungapped overlap scores below a perfect one, stopping above `limit`."""
    start, end = get_overlap_range(mates, shift)
    loss = 0
    i = find_next_mismatch(mates, shift, start, end)
    while i < end and loss <= limit:
        loss += MATCH_SCORE + _compute_mismatch_penalty(mates, i, i - shift)
        i = find_next_mismatch(mates, shift, i + 1, end)
    return loss


@rare_kernel
def has_indel_evidence(mates: Mates, shift: int) -> bool:
    """Return whether an 8-mer that starts or ends at a mismatch matches on a nearby diagonal."""
    start, end = get_overlap_range(mates, shift)
    max_second_start = len(mates.second_qualities) - WORD_SIZE
    mismatch = find_next_mismatch(mates, shift, start, end)
    while mismatch < end:
        for i in (mismatch, mismatch + 1 - WORD_SIZE):
            if 0 <= i <= len(mates.first_qualities) - WORD_SIZE:
                kmer = load_word(mates.first, i)
                band_start = max(i - shift - BAND_RADIUS, 0)
                for j in range(band_start, min(i - shift + BAND_RADIUS, max_second_start) + 1):
                    if load_word(mates.second, j) == kmer:
                        return True
        mismatch = find_next_mismatch(mates, shift, mismatch + 1, end)
    return False


def make_score_matrix(max_read_length: int) -> ScoreMatrix:
    return np.full((max_read_length + 1, BAND_WIDTH + 1), _MINUS_INFINITY, np.int32)


@kernel
def align_in_band(mates: Mates, shift: int, scores: ScoreMatrix) -> tuple[int, int, int]:
    """Fill `scores` by overlap alignment (end gaps are free) in a band around `shift`.

    Returns
    -------
    score, i, j
        The best score, and the end of its overlap in the first and in the second mate.
    """
    first_length, second_length = len(mates.first_qualities), len(mates.second_qualities)
    best = (_MINUS_INFINITY, 0, 0)
    last_row = min(first_length, shift + second_length + BAND_RADIUS)
    for i in range(max(shift - BAND_RADIUS, 0), last_row + 1):
        score = _MINUS_INFINITY
        for k in range(BAND_WIDTH):
            j = i - shift + k - BAND_RADIUS
            if j < 0 or j > second_length:
                score = _MINUS_INFINITY
            elif i == 0 or j == 0:
                score = 0
            else:
                gap_score = max(scores[i - 1, k + 1], score) - GAP_PENALTY
                score = max(scores[i - 1, k] + _score_base_pair(mates, i - 1, j - 1), gap_score)
                if (i == first_length or j == second_length) and score > best[0]:
                    best = (score, i, j)
            scores[i, k] = score
    return best


@kernel
def _score_base_pair(mates: Mates, i: int, j: int) -> int:
    is_match = mates.first[i] == mates.second[j]
    return MATCH_SCORE if is_match else -_compute_mismatch_penalty(mates, i, j)


@kernel
def flag_consensus_base(mates: Mates, i: int, j: int) -> int:
    """Return the uncertainty flag of the consensus of `first[i]` and `second[j]`."""
    first, second = _get_first_quality(mates, i), _get_second_quality(mates, j)
    is_equal = mates.first[i] == mates.second[j]
    return _flag_quality(first + second if is_equal else abs(first - second))


@kernel
def _flag_quality(quality: int) -> int:
    return UNCERTAIN if quality < MIN_RELIABLE_QUALITY else 0


@kernel
def trace_consensus(
    mates: Mates, shift: int, scores: ScoreMatrix, i: int, j: int, merged: Bytes, flags: Bytes
) -> int:
    """Write the consensus of the alignment that ends at `i` and `j`, and return its length.

    A base opposite a gap is kept if its quality exceeds the mean of the two bases around the gap.
    """
    max_i, max_j = len(mates.first_qualities) - 1, len(mates.second_qualities) - 1
    length = 0  # the consensus is written backwards, and reversed at the end
    for index in range(max_j, j - 1, -1):
        merged[length] = mates.second[index]
        flags[length] = _flag_quality(_get_second_quality(mates, index))
        length += 1
    while i > 0:
        k = j - i + shift + BAND_RADIUS
        is_kept, flags[length] = True, UNCERTAIN
        if j == 0:
            i -= 1
            merged[length] = mates.first[i]
            flags[length] = _flag_quality(_get_first_quality(mates, i))
        elif scores[i, k] == scores[i - 1, k] + _score_base_pair(mates, i - 1, j - 1):
            i, j = i - 1, j - 1
            merged[length] = choose_consensus_base(mates, i, j)
            flags[length] = flag_consensus_base(mates, i, j)
        elif scores[i, k] == scores[i - 1, k + 1] - GAP_PENALTY:
            i -= 1
            flanks = _get_second_quality(mates, j - 1) + _get_second_quality(mates, min(j, max_j))
            merged[length], is_kept = mates.first[i], 2 * _get_first_quality(mates, i) > flanks
        else:
            j -= 1
            flanks = _get_first_quality(mates, i - 1) + _get_first_quality(mates, min(i, max_i))
            merged[length], is_kept = mates.second[j], 2 * _get_second_quality(mates, j) >= flanks
        length += is_kept
    for index in range(length // 2):
        merged[index], merged[length - 1 - index] = merged[length - 1 - index], merged[index]
        flags[index], flags[length - 1 - index] = flags[length - 1 - index], flags[index]
    return length
