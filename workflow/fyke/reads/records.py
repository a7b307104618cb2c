"""Parses and validates the records in a buffer of FASTQ text."""

from typing import NamedTuple

import numpy as np
from numpy.typing import NDArray

from fyke.core.compiled import kernel
from fyke.core.machine_words import WORD_SIZE, Bytes, count_trailing_zeros, find_byte, load_word
from fyke.reads.bases import PADDING, encode_read
from fyke.reads.settings import MAX_READ_LENGTH

MAX_HEADER_LENGTH = 10_000
MAX_RECORD_SIZE = 2 * (MAX_HEADER_LENGTH + MAX_READ_LENGTH) + 16

# The columns of `Records.spans`: four offsets into the text, and the number of bases.
NAME_START, NAME_END, BASES_START, QUALITIES_START, LENGTH = SPAN_COLUMNS = range(5)
PARSE_ERRORS = (
    "",
    "the record does not start with '@', so this is not FASTQ or it is damaged",
    "the third line does not start with '+'; FASTQ needs four lines a record",
    "bases and qualities differ in number",
    f"the read is longer than the limit of {MAX_READ_LENGTH:,} bases",
    f"a line is longer than the limit of {MAX_HEADER_LENGTH:,} characters",
)
NO_ERROR, NO_AT_SIGN, NO_PLUS_SIGN, LENGTH_MISMATCH, READ_TOO_LONG, LINE_TOO_LONG = range(6)

_NEWLINE, _RETURN, _SPACE, _AT_SIGN, _PLUS_SIGN = b"\n\r @+"
_SLASH, _DOT, _UNDERSCORE, _MATE_1, _MATE_3 = b"/._13"


class Records(NamedTuple):
    """A chunk of FASTQ records, which refers to their text instead of copying it."""

    text: Bytes  # with a word of padding at its end
    spans: NDArray[np.int32]  # of shape (record_count, 5)


@kernel
def index_records(
    text: Bytes, offset: int, stop: int, spans: NDArray[np.int32]
) -> tuple[int, int, int]:
    """Fill the rows of `spans` with the complete records in `text[offset:stop]`.

    Returns
    -------
    record_count
        The number of rows filled.
    offset
        The end of those records in `text`.
    error
        The index in `PARSE_ERRORS` of what is wrong with the next record, or `NO_ERROR`.
    """
    for row in range(len(spans)):
        while offset < stop and (text[offset] == _NEWLINE or text[offset] == _RETURN):
            offset += 1
        if offset < stop and text[offset] != _AT_SIGN:
            return row, offset, NO_AT_SIGN
        name_end, bases_start = _find_line_end(text, offset, stop)
        bases_end, plus_start = _find_line_end(text, bases_start, stop)
        if plus_start + 1 < stop and text[plus_start + 1] == _NEWLINE:  # usual, and needs no search
            qualities_start = plus_start + 2
        else:
            qualities_start = _find_line_end(text, plus_start, stop)[1]
        qualities_end, record_end = _find_line_end(text, qualities_start, stop)
        length = bases_end - bases_start
        if name_end - offset > MAX_HEADER_LENGTH:
            return row, offset, LINE_TOO_LONG
        if length > MAX_READ_LENGTH:
            return row, offset, READ_TOO_LONG
        if plus_start < stop and text[plus_start] != _PLUS_SIGN:
            return row, offset, NO_PLUS_SIGN
        if record_end > stop:
            return row, offset, LINE_TOO_LONG if stop - offset > MAX_RECORD_SIZE else NO_ERROR
        if qualities_end - qualities_start != length:
            return row, offset, LENGTH_MISMATCH
        spans[row, NAME_START], spans[row, NAME_END] = offset + 1, name_end
        spans[row, BASES_START], spans[row, QUALITIES_START] = bases_start, qualities_start
        spans[row, LENGTH] = length
        offset = record_end
    return len(spans), offset, NO_ERROR


@kernel
def _find_line_end(text: Bytes, start: int, stop: int) -> tuple[int, int]:
    """Return the end of a line's text, and the start of the next line (`stop + 1` if none)."""
    newline = find_byte(text, _NEWLINE, start, stop)
    if newline < 0:
        return stop, stop + 1
    return newline - (newline > start and text[newline - 1] == _RETURN), newline + 1


@kernel
def load_read(records: Records, row: int, codes: Bytes) -> int:
    """Encode the bases of a record into `codes`, and return their number."""
    start, length = records.spans[row, BASES_START], records.spans[row, LENGTH]
    # Encoding beyond the last base, up to a multiple of the vector width, avoids a scalar loop.
    padded_length = (length + PADDING - 1) // PADDING * PADDING
    encode_read(records.text[start : start + padded_length], codes)
    return int(np.int64(length))


@kernel
def find_name_mismatch(first: Records, second: Records) -> int:
    """Return the first row in which the two mates have different names, or -1."""
    for row in range(min(len(first.spans), len(second.spans))):
        first_start, second_start = first.spans[row, NAME_START], second.spans[row, NAME_START]
        header_length = first.spans[row, NAME_END] - first_start
        prefix_length = 0
        while prefix_length < header_length:
            first_word = load_word(first.text, first_start + prefix_length)
            difference = first_word ^ load_word(second.text, second_start + prefix_length)
            prefix_length += count_trailing_zeros(difference) // WORD_SIZE
            if difference:
                break
        prefix_length = min(prefix_length, header_length)
        if not _is_same_name(first.text[first_start:], second.text[second_start:], prefix_length):
            return row
    return -1


@kernel
def _is_same_name(first: Bytes, second: Bytes, prefix_length: int) -> bool:
    """Return whether headers with a common prefix differ only in a comment or a mate number."""
    for index in range(prefix_length - 1, -1, -1):
        if first[index] <= _SPACE:
            return True
    end = prefix_length
    has_mate_numbers = _MATE_1 <= first[end] <= _MATE_3 and _MATE_1 <= second[end] <= _MATE_3
    if has_mate_numbers and end > 0 and first[end - 1] in (_SLASH, _DOT, _UNDERSCORE):
        end += 1
    return bool(first[end] <= _SPACE and second[end] <= _SPACE)
