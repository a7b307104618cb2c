"""The consensus of each cluster of reads, and the error rates of its positions."""

from itertools import pairwise

import numpy as np
from numpy.typing import NDArray

from fyke.core.arrays import Floats, Indices
from fyke.core.compiled import kernel, rare_kernel
from fyke.core.machine_words import Bytes
from fyke.denoising.alignment import DELETION, INSERTION, MAX_EDITS, Edits, align, make_edits
from fyke.denoising.sequence_table import (
    MAX_SEQUENCE_LENGTH,
    SequenceTable,
    count_uncertain_calls,
    get_lengths,
    unpack_sequence,
)
from fyke.reads.packed import JUNCTION_SHIFT
from fyke.sequence.joined import JOIN_SPACER

UNCERTAIN_WEIGHT = 0.25  # of a vote; about the ratio of the log odds of a Q10 and a Q37 call
# The columns of the votes at a position: its base, its deletion, a base inserted before it, and
# the number of uncertain calls.
_GAP, _FIRST_INSERTED, _UNCERTAIN, _COLUMN_COUNT = 4, 5, 9, 10
_SPACER_LENGTH = len(JOIN_SPACER)
_LETTERS = np.frombuffer(b"ACGTN", np.uint8)


def build_consensuses(
    table: SequenceTable, members: Indices, offsets: Indices, uncertain_rate: float
) -> tuple[list[str], NDArray[np.float32]]:
    """Return the consensus of each cluster, and the concatenated error rates of their positions.

    Parameters
    ----------
    members, offsets
        Cluster i is `members[offsets[i]:offsets[i + 1]]`. Its first member is its centroid, to
        which the others are aligned, and which wins a tie.
    uncertain_rate
        The least rate of an error at an uncertain call. Where the votes disagree more than that,
        their disagreement replaces it.
    """
    capacity = int((2 * get_lengths(table)[members[offsets[:-1]]] + 1).sum())
    codes, rates = np.empty(capacity, np.uint8), np.empty(capacity, np.float32)
    ends = np.zeros(len(offsets), np.int64)
    buffers = np.zeros((2, MAX_SEQUENCE_LENGTH), np.uint8)
    votes = np.zeros((MAX_SEQUENCE_LENGTH, _COLUMN_COUNT))
    _build(
        table, members, offsets, uncertain_rate, buffers, make_edits(), votes, codes, rates, ends
    )
    text, bounds = _LETTERS[codes[: ends[-1]]].tobytes().decode(), ends.tolist()
    return [text[start:end] for start, end in pairwise(bounds)], rates[: ends[-1]]


@rare_kernel
def _build(
    table: SequenceTable,
    members: Indices,
    offsets: Indices,
    uncertain_rate: float,
    buffers: Bytes,
    edits: Edits,
    votes: Floats,
    codes: Bytes,
    rates: NDArray[np.float32],
    ends: Indices,
) -> None:
    target, end = buffers[0], 0
    for cluster in range(len(offsets) - 1):
        centroid = members[offsets[cluster]]
        length, read_count = unpack_sequence(table, centroid, target), 0
        spacer = np.int64(table.packed[table.packed_offsets[centroid]] >> np.uint64(JUNCTION_SHIFT))
        votes[: length + 1] = 0
        for member in members[offsets[cluster] : offsets[cluster + 1]]:
            read_count += _vote(table, member, buffers[1], target, length, edits, votes)
        for position in range(length + 1):
            if spacer and 0 <= position - spacer < _SPACER_LENGTH:
                codes[end], rates[end], end = _GAP, 0, end + 1
                continue
            row, calls = votes[position], votes[min(position, length - 1)]
            call, weight = int(np.int64(target[min(position, length - 1)])), 0.0
            for column in range(_FIRST_INSERTED):
                weight += calls[column]
                call = column if calls[column] > calls[call] else call
            # Reliable calls that disagree can be a mixture of real sequences, so they do not count.
            rate = calls[_UNCERTAIN] / read_count * max(1 - calls[call] / weight, uncertain_rate)
            for code in range(4):
                if row[_FIRST_INSERTED + code] > weight / 2:
                    codes[end], rates[end], end = code, rate, end + 1
                    break
            if position < length and call != _GAP:
                codes[end], rates[end], end = call, rate, end + 1
        ends[cluster + 1] = end


@kernel
def _vote(
    table: SequenceTable,
    member: int,
    query: Bytes,
    target: Bytes,
    target_length: int,
    edits: Edits,
    votes: Floats,
) -> int:
    """Add the votes of `member`, and return its number of reads, or 0 if it does not align."""
    length, reads = unpack_sequence(table, member, query), int(table.totals[member])
    edit_count = align(query, length, target, target_length, MAX_EDITS, edits)
    if edit_count < 0:
        return 0
    position, target_position, edit = 0, 0, edit_count - 1  # the leftmost edit
    while position < length or target_position < target_length:
        kind = -1
        is_edit = edit >= 0 and edits.query_positions[edit] == position
        if is_edit and edits.target_positions[edit] == target_position:
            kind, edit = edits.kinds[edit], edit - 1
        uncertain_count = count_uncertain_calls(table, member, min(position, length - 1))
        weight = reads - (1 - UNCERTAIN_WEIGHT) * uncertain_count
        if kind == INSERTION:
            votes[target_position, _FIRST_INSERTED + query[position]] += weight
        else:
            votes[target_position, _GAP if kind == DELETION else query[position]] += weight
            votes[target_position, _UNCERTAIN] += uncertain_count
        position += kind != DELETION
        target_position += kind != INSERTION
    return reads
