"""Cuts the joined sequences of a library to common lengths, so that equal molecules count together.

Spacers, tags, trimming and the orientation of a pair change how far each mate reaches.
"""

from bisect import bisect_left
from collections import defaultdict
from collections.abc import Sequence
from itertools import takewhile
from typing import NamedTuple

import numpy as np
import pyarrow as pa

from fyke.core.arrays import Indices, compute_offsets
from fyke.core.arrow import convert_to_arrow, convert_to_numpy, make_binary_array
from fyke.core.compiled import kernel
from fyke.core.machine_words import Bytes
from fyke.core.schemas import COUNTS
from fyke.reads.join import MIN_TESTED_OVERLAP, SPACER_LENGTH
from fyke.reads.packed import JUNCTION_SHIFT, LENGTH_MASK, pack_sequences, unpack_sequences
from fyke.samplesheet.design import TagPair
from fyke.sequence.joined import JOIN_SPACER

MAX_DISCARDED_FRACTION = 0.05  # of the joined reads, for being too short at one end
LENGTH_STEP = 10  # lengths are rounded down, so that the libraries of a run mostly share them


class _JoinedRow(NamedTuple):
    row: int
    pcr: int
    read_count: int
    left: str
    right: str


def standardise_joined_sequences(
    counts: pa.Table, length_words: Indices, tag_pairs: Sequence[TagPair]
) -> tuple[pa.Table, Indices]:
    """Cut and recount the joined sequences of one library, for each primer pair separately.

    A pair is discarded if a mate is too short, or if its ends are those of a merged sequence which
    longer mates would have spanned.

    Parameters
    ----------
    counts
        The library's rows, of the schema `COUNTS`. `pcr` is an index into `tag_pairs`.
    length_words
        The first word of each packed sequence.

    Returns
    -------
    counts, discarded_counts
        The new rows, and the number of discarded reads of each PCR.
    """
    is_joined = length_words >> JUNCTION_SHIFT > 0
    joined, merged = (counts.filter(convert_to_arrow(mask)) for mask in (is_joined, ~is_joined))
    pcrs, reads = (convert_to_numpy(joined[name]) for name in ("pcr", "reads"))
    sequences = unpack_sequences(joined["packed"].to_pylist())
    by_primers = defaultdict(list)
    for row, (pcr, read_count) in enumerate(zip(pcrs.tolist(), reads.tolist(), strict=True)):
        halves = sequences[row].split(JOIN_SPACER)
        by_primers[tag_pairs[pcr].primers].append(_JoinedRow(row, pcr, read_count, *halves))

    min_length = min(map(len, sequences)) - SPACER_LENGTH - MIN_TESTED_OVERLAP
    is_long = (length_words[~is_joined] & LENGTH_MASK) > min_length
    long_merged = merged.filter(convert_to_arrow(is_long & (convert_to_numpy(merged["reads"]) > 1)))
    merged_sequences = sorted(set(unpack_sequences(long_merged["packed"].to_pylist())))
    groups: dict[tuple[int, str], list[_JoinedRow]] = {}
    for rows in by_primers.values():
        groups |= _group_by_cut_sequence(rows, merged_sequences)

    kept_pcrs = np.array([pcr for pcr, _ in groups], np.int64)
    kept_reads = np.array([sum(r.read_count for r in rows) for rows in groups.values()], np.int64)
    columns = [
        convert_to_arrow(kept_pcrs),
        make_binary_array(*pack_sequences([sequence for _, sequence in groups])),
        convert_to_arrow(kept_reads),
        _merge_uncertainty(joined["uncertain"].to_pylist(), groups, kept_reads),
    ]
    discarded_counts = np.bincount(pcrs, reads, len(tag_pairs)).astype(np.int64)
    np.subtract.at(discarded_counts, kept_pcrs, kept_reads)
    table = pa.concat_tables([merged, pa.Table.from_arrays(columns, schema=COUNTS)])
    return table, discarded_counts


def _group_by_cut_sequence(
    rows: list[_JoinedRow], merged_sequences: list[str]
) -> dict[tuple[int, str], list[_JoinedRow]]:
    """Return the `rows` that are kept, by their PCR and their cut sequence."""

    def is_merged_elsewhere(row: _JoinedRow, left: str, right: str) -> bool:
        min_length = len(row.left) + len(row.right) - MIN_TESTED_OVERLAP
        indices = range(bisect_left(merged_sequences, left), len(merged_sequences))
        candidates = map(merged_sequences.__getitem__, indices)
        return any(
            len(sequence) > min_length and sequence.endswith(right)
            for sequence in takewhile(lambda sequence: sequence.startswith(left), candidates)
        )

    rows = [row for row in rows if not is_merged_elsewhere(row, row.left, row.right)]
    if not rows:
        return {}
    read_counts = [row.read_count for row in rows]
    left_length = _choose_length([len(row.left) for row in rows], read_counts)
    right_length = _choose_length([len(row.right) for row in rows], read_counts)
    groups = defaultdict(list)
    for row in rows:
        left, right = row.left[:left_length], row.right[-right_length:]
        is_complete = len(left) + len(right) == left_length + right_length
        if is_complete and not is_merged_elsewhere(row, left, right):
            groups[row.pcr, left + JOIN_SPACER + right].append(row)
    return groups


def _choose_length(lengths: list[int], read_counts: list[int]) -> int:
    quantile = np.quantile(
        lengths, MAX_DISCARDED_FRACTION, weights=read_counts, method="inverted_cdf"
    )
    return int(quantile) // LENGTH_STEP * LENGTH_STEP


def _merge_uncertainty(
    summaries: list[bytes], groups: dict[tuple[int, str], list[_JoinedRow]], read_counts: Indices
) -> pa.Array:
    """Return the column `uncertain` of `groups`, given that of the uncut rows."""
    lengths = np.array([len(sequence) for _, sequence in groups], np.int64)
    summary_offsets = compute_offsets(map(len, summaries)).tolist()
    members = [
        (summary_offsets[row.row], row.read_count, len(row.left) + SPACER_LENGTH + len(row.right))
        for rows in groups.values()
        for row in rows
    ]
    offsets = compute_offsets(np.where(read_counts > 1, lengths, -(-lengths // 8)))
    output = np.zeros(offsets[-1], np.uint8)
    _write_mean_uncertainty(
        np.frombuffer(b"".join(summaries), np.uint8),
        np.array(members, np.int64).reshape(-1, 3),
        compute_offsets(map(len, groups.values())),
        np.array([sequence.index("N") for _, sequence in groups], np.int64),
        lengths,
        offsets,
        output,
    )
    return make_binary_array(offsets, output)


@kernel
def _write_mean_uncertainty(
    summaries: Bytes,
    members: Indices,
    member_offsets: Indices,
    junctions: Indices,
    lengths: Indices,
    offsets: Indices,
    output: Bytes,
) -> None:
    """A row of `members` is an uncut sequence's offset in `summaries`, reads and length."""
    for group in range(len(lengths)):
        for position in range(lengths[group]):
            if junctions[group] <= position < junctions[group] + SPACER_LENGTH:
                continue
            total = read_count = 0
            for member in range(member_offsets[group], member_offsets[group + 1]):
                start, count, length = members[member, 0], members[member, 1], members[member, 2]
                source = position + (length - lengths[group]) * (position > junctions[group])
                if count == 1:
                    total += 255 * (summaries[start + source // 8] >> source % 8 & 1)
                else:
                    total += count * summaries[start + source]
                read_count += count
            if read_count == 1:
                output[offsets[group] + position // 8] |= (total > 0) << position % 8
            else:
                output[offsets[group] + position] = (total + read_count // 2) // read_count
