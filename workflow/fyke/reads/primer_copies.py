"""Finds the further copies of a primer that was ligated or primed more than once.

Every read is tested, so an 8-mer of the primer is compared as a word first: its first at each
offset, and its last where a copy would be adjacent. An adjacent copy with one error is found.
"""

import numpy as np

from fyke.core.compiled import kernel, rare_kernel
from fyke.core.machine_words import WORD_SIZE, Bytes, load_word
from fyke.sequence.alphabet import N, encode_sequence
from fyke.sequence.primer_search import NOT_FOUND, Pattern, find_primer, get_primer_length

MAX_COPY_GAP = 16  # bases between two copies; the second one's tag and spacer fit
MIN_COPIED_PRIMER_LENGTH = 15  # a shorter primer would match within inserts by chance
PRIMER_BASES_PER_ERROR = 8
# The last two words of a pattern: the codes that the primer's first and last 8 bases exclude.
HEAD_PROBE, TAIL_PROBE = -2, -1


def make_probes(primer: str) -> list[int]:
    excluded = bytes(N ^ code for code in encode_sequence(primer))
    return [
        int.from_bytes(part, "little") for part in (excluded[:WORD_SIZE], excluded[-WORD_SIZE:])
    ]


@kernel
def skip_copies_after(read: Bytes, start: int, stop: int, pattern: Pattern, errors: int) -> int:
    """Return the end of the copies that follow a primer which ends at `start`, before `stop`."""
    window_length = get_primer_length(pattern) + MAX_COPY_GAP
    while _has_probe_match(read, start, min(start + window_length, stop), pattern):
        _, end = _find_copy(read[start : min(start + window_length, stop)], pattern, errors)
        if end == NOT_FOUND:
            break
        start += end
    return start


@kernel
def skip_copies_before(read: Bytes, start: int, stop: int, pattern: Pattern, errors: int) -> int:
    """Return the start of the copies that precede a primer which starts at `stop`, from `start`."""
    window_length = get_primer_length(pattern) + MAX_COPY_GAP
    while _has_probe_match(read, max(stop - window_length, start), stop, pattern):
        window_start = max(stop - window_length, start)
        copy_start, _ = _find_copy(read[window_start:stop], pattern, errors)
        if copy_start == NOT_FOUND:
            break
        stop = window_start + copy_start
    return stop


@kernel
def _has_probe_match(read: Bytes, start: int, stop: int, pattern: Pattern) -> bool:
    length = get_primer_length(pattern)
    if length < MIN_COPIED_PRIMER_LENGTH or stop - start < length:
        return False
    head, tail, zero = pattern[HEAD_PROBE], pattern[TAIL_PROBE], np.uint64(0)
    for offset in range(start, stop - length + 1):
        if load_word(read, offset) & head == zero:
            return True
    first_tail, last_tail = (
        load_word(read, start + length - WORD_SIZE),
        load_word(read, stop - WORD_SIZE),
    )
    return bool(first_tail & tail == zero or last_tail & tail == zero)


@rare_kernel
def _find_copy(window: Bytes, pattern: Pattern, max_errors: int) -> tuple[int, int]:
    max_errors = min(max_errors, get_primer_length(pattern) // PRIMER_BASES_PER_ERROR)
    start, end, _ = find_primer(window, pattern, max_errors)
    return start, end
