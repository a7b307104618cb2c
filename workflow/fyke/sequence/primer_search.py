"""Approximate search for a degenerate primer in a read or a reference record.

A base code of the text matches the primer if the primer allows every base in it. So an N in the
text is an error, and a run of N is no primer site.
"""

import numpy as np
from numpy.typing import NDArray

from fyke.core.compiled import kernel
from fyke.sequence.alphabet import encode_sequence
from fyke.sequence.myers import advance_myers_column

Codes = NDArray[np.uint8]
Pattern = NDArray[np.uint64]

NOT_FOUND = -1
# A pattern holds a mask for each of the 16 base codes, 16 for the reversed primer, and its length.
_REVERSED_MASKS_INDEX, _LENGTH_INDEX = 16, 32
_ZERO, _ONE = np.uint64(0), np.uint64(1)


def to_codes(sequence: str) -> Codes:
    return np.frombuffer(bytearray(encode_sequence(sequence)), np.uint8)


def compile_primer(primer: str) -> Pattern:
    """Build the pattern of `primer`: for each base code, a bit mask of the positions that match."""
    masks = [
        sum(1 << index for index, allowed in enumerate(codes) if code and code & allowed == code)
        for codes in (encode_sequence(primer), encode_sequence(primer)[::-1])
        for code in range(16)
    ]
    return np.array([*masks, len(primer)], np.uint64)


@kernel
def get_primer_length(pattern: Pattern) -> int:
    return int(np.int64(pattern[_LENGTH_INDEX]))


@kernel
def find_exact(text: Codes, pattern: Pattern) -> int:
    """Return the end of the first exact match, or NOT_FOUND, by the shift-and algorithm."""
    last_bit = _ONE << (pattern[_LENGTH_INDEX] - _ONE)
    state = _ZERO
    for position in range(len(text)):
        state = ((state << _ONE) | _ONE) & pattern[text[position]]
        if state & last_bit:
            return position + 1
    return NOT_FOUND


@kernel
def find_primer(text: Codes, pattern: Pattern, max_errors: int) -> tuple[int, int, int]:
    """Find the best match of a primer.

    Among equally close matches, one without gaps is preferred, and then the leftmost. So a wrong
    first or last base counts as a substitution, and does not shift the tag or the insert.

    Parameters
    ----------
    text
        The base codes to search.
    pattern
        The result of `compile_primer`.
    max_errors
        The maximum edit distance of a match.

    Returns
    -------
    start, end, errors
        The match is `text[start:end]`. All three are NOT_FOUND if there is none.
    """
    length = get_primer_length(pattern)
    end = find_exact(text, pattern)
    if end != NOT_FOUND:
        return end - length, end, 0
    vertical_positive, vertical_negative, errors = ~_ZERO, _ZERO, length
    best_errors, best_is_gapless = max_errors + 1, True
    for position in range(len(text)):
        vertical_positive, vertical_negative, change = _advance_column(
            vertical_positive, vertical_negative, pattern[text[position]], length, _ZERO
        )
        errors += change
        if errors < best_errors or (errors == best_errors and not best_is_gapless):
            start = position + 1 - length
            is_gapless = start >= 0 and _count_mismatches(text[start:], pattern) == errors
            if errors < best_errors or is_gapless:
                end, best_errors, best_is_gapless = position + 1, errors, is_gapless
    if end == NOT_FOUND:
        return NOT_FOUND, NOT_FOUND, NOT_FOUND
    start = end - length if best_is_gapless else _find_start(text[:end], pattern, best_errors)
    return start, end, best_errors


@kernel
def _advance_column(
    positive: np.uint64, negative: np.uint64, matches: np.uint64, length: int, anchored: np.uint64
) -> tuple[np.uint64, np.uint64, int]:
    """Return the next column's vertical deltas, and the change in the whole primer's distance."""
    positive, negative, increased, decreased = advance_myers_column(
        positive, negative, matches, anchored, _ZERO
    )
    last_row = np.uint64(length - 1)
    change = np.int64((increased >> last_row) & _ONE) - np.int64((decreased >> last_row) & _ONE)
    return positive, negative, int(change)


@kernel
def _count_mismatches(text: Codes, pattern: Pattern) -> int:
    mismatch_count = 0
    for position in range(get_primer_length(pattern)):
        mismatch_count += not (pattern[text[position]] >> np.uint64(position)) & _ONE
    return mismatch_count


@kernel
def _find_start(text: Codes, pattern: Pattern, max_errors: int) -> int:
    """Return the start of the shortest suffix of `text` within `max_errors` of the primer."""
    length = get_primer_length(pattern)
    vertical_positive, vertical_negative, errors = ~_ZERO, _ZERO, length
    start = len(text)
    while errors > max_errors and start > 0:
        start -= 1
        matches = pattern[_REVERSED_MASKS_INDEX + text[start]]
        vertical_positive, vertical_negative, change = _advance_column(
            vertical_positive, vertical_negative, matches, length, _ONE
        )
        errors += change
    return start
