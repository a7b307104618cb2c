"""The distinct sequences of a batch, with their reads and uncertain calls in each PCR."""

from typing import NamedTuple

import numpy as np
import pyarrow as pa
from numpy.typing import NDArray

from fyke.core.arrays import Indices, compute_offsets
from fyke.core.arrow import combine_chunks, convert_to_numpy
from fyke.core.compiled import kernel
from fyke.core.machine_words import (
    HASH_MULTIPLIER,
    WORD_SIZE,
    Bytes,
    Words,
    count_set_bits,
    store_word,
)
from fyke.reads.packed import LENGTH_MASK
from fyke.reads.settings import MAX_READ_LENGTH

MAX_SEQUENCE_LENGTH = 2 * MAX_READ_LENGTH + 128  # of a buffer for two mates, with its padding
_TWO_BITS = np.uint64(0x0303030303030303)  # of each byte


class SequenceTable(NamedTuple):
    """A row is an occurrence of a sequence in a PCR, as in the schema `COUNTS`.

    Attributes
    ----------
    packed, packed_offsets
        Sequence i is `packed[packed_offsets[i]:packed_offsets[i + 1]]`: its length, then its bases.
    totals
        The reads of each sequence.
    rows, row_offsets
        The rows of sequence i are `rows[row_offsets[i]:row_offsets[i + 1]]`, in order of PCR.
    sequences, pcrs, reads
        By row.
    pcr_count
        The number of PCRs that have a row.
    uncertain, uncertain_offsets
        The bytes of the column `uncertain`, by row.
    site_errors, site_offsets
        Empty for reads. For pooled clusters they replace `uncertain`: the rate of errors at
        uncertain calls, for each position of sequence i, starts at `site_offsets[i]`.
    """

    packed: Words
    packed_offsets: Indices
    totals: Indices
    rows: Indices
    row_offsets: Indices
    sequences: Indices
    pcrs: Indices
    reads: Indices
    pcr_count: int
    uncertain: Bytes
    uncertain_offsets: Indices
    site_errors: NDArray[np.float32]
    site_offsets: Indices


def build_sequence_table(counts: pa.Table) -> tuple[SequenceTable, pa.Array]:
    """Return the table of `counts`, of the schema `COUNTS`, and its distinct packed sequences."""
    encoded = combine_chunks(counts["packed"].dictionary_encode())
    sequences = convert_to_numpy(encoded.indices).astype(np.int64)
    pcrs, reads = (convert_to_numpy(counts[name]).copy() for name in ("pcr", "reads"))
    table = make_sequence_table(encoded.dictionary, sequences, pcrs, reads)
    offsets, uncertain = _get_buffers(combine_chunks(counts["uncertain"]))
    return table._replace(uncertain=uncertain, uncertain_offsets=offsets), encoded.dictionary


def make_sequence_table(
    packed: pa.Array, sequences: Indices, pcrs: Indices, reads: Indices
) -> SequenceTable:
    """Return the table of the occurrences of the `packed` sequences, with no uncertain calls."""
    row_offsets = compute_offsets(np.bincount(sequences, minlength=len(packed)))
    pcr_sizes = np.bincount(pcrs)
    rows_by_pcr, rows = np.empty((2, len(sequences)), np.int64)
    _group_rows(np.arange(len(rows)), pcrs, compute_offsets(pcr_sizes), rows_by_pcr)
    _group_rows(rows_by_pcr, sequences, row_offsets.copy(), rows)
    packed_offsets, data = _get_buffers(packed)
    return SequenceTable(
        data.view(np.uint64),
        packed_offsets // WORD_SIZE,
        np.bincount(sequences, reads, len(packed)).astype(np.int64),
        rows,
        row_offsets,
        sequences,
        pcrs,
        reads,
        int(np.count_nonzero(pcr_sizes)),
        data[:0],
        np.zeros(len(rows) + 1, np.int64),
        np.zeros(0, np.float32),
        np.zeros(0, np.int64),
    )


def get_lengths(table: SequenceTable) -> Indices:
    return (table.packed[table.packed_offsets[:-1]] & LENGTH_MASK).astype(np.int64)


def _get_buffers(values: pa.Array) -> tuple[Indices, Bytes]:
    """Return the offsets and a read-only view of the bytes of a large binary array."""
    _, offset_buffer, data_buffer = values.buffers()
    offsets = np.frombuffer(offset_buffer, np.int64)[values.offset :][: len(values) + 1].copy()
    data = np.frombuffer(data_buffer or b"", np.uint8, offsets[-1])
    data.flags.writeable = False  # one array type, and so one compilation of each kernel
    return offsets, data


def rank_sequences(table: SequenceTable) -> Indices:
    """Order sequences by descending reads, then by fewest uncertain calls, then by a hash.

    The order does not depend on the order of the rows.
    """
    keys = np.empty(len(table.totals), np.uint64)
    _write_rank_keys(table, keys)
    repeated, single = np.flatnonzero(table.totals > 1), np.flatnonzero(table.totals == 1)
    repeated = repeated[np.lexsort((keys[repeated], -table.totals[repeated]))]
    return np.concatenate([repeated, single[np.argsort(keys[single])]])


@kernel
def _group_rows(order: Indices, groups: Indices, next_positions: Indices, rows: Indices) -> None:
    """Sort the rows of `order` by group, stably. `next_positions` start as the groups' offsets."""
    for row in order:
        rows[next_positions[groups[row]]] = row
        next_positions[groups[row]] += 1


@kernel
def is_pooled(table: SequenceTable) -> bool:
    """Return whether the sequences stand for clusters of reads, and not for equal reads."""
    return len(table.site_errors) > 0


@kernel
def get_reads(table: SequenceTable, sequence: int, pcr: int) -> int:
    """Return the reads of `sequence` in `pcr`, by binary search."""
    low, high = table.row_offsets[sequence], table.row_offsets[sequence + 1]
    while high - low > 1:
        middle = (low + high) // 2
        low, high = (low, middle) if table.pcrs[table.rows[middle]] > pcr else (middle, high)
    row = table.rows[low]
    return int(table.reads[row]) if table.pcrs[row] == pcr else 0


@kernel
def _write_rank_keys(table: SequenceTable, keys: Words) -> None:
    """Write the uncertain calls of a single read in the top 8 bits, and the hash below them."""
    for sequence in range(len(keys)):
        key, uncertain_count = np.uint64(0), 0
        for index in range(table.packed_offsets[sequence], table.packed_offsets[sequence + 1]):
            key = (key ^ table.packed[index]) * HASH_MULTIPLIER
            key ^= key >> np.uint64(32)
        if table.totals[sequence] == 1:
            row = table.rows[table.row_offsets[sequence]]
            for index in range(table.uncertain_offsets[row], table.uncertain_offsets[row + 1]):
                uncertain_count += count_set_bits(np.int64(table.uncertain[index]))
        keys[sequence] = np.uint64(min(uncertain_count, 255)) << np.uint64(56) | key >> np.uint64(8)


@kernel
def unpack_sequence(table: SequenceTable, sequence: int, codes: Bytes) -> int:
    """Write the bases as 0 to 3, with up to 31 further bytes, and return their number."""
    start = table.packed_offsets[sequence]
    for index in range(table.packed_offsets[sequence + 1] - start - 1):
        word = table.packed[start + 1 + index]
        for part in range(4):
            store_word(codes, 32 * index + 8 * part, word >> np.uint64(2 * part) & _TWO_BITS)
    return int(np.int64(table.packed[start]) & LENGTH_MASK)


@kernel
def count_uncertain_calls(table: SequenceTable, sequence: int, position: int) -> int:
    """Return the number of reads of `sequence` whose call at `position` is uncertain."""
    count = 0
    for row in table.rows[table.row_offsets[sequence] : table.row_offsets[sequence + 1]]:
        start = table.uncertain_offsets[row]
        if table.reads[row] == 1:
            count += table.uncertain[start + position // 8] >> position % 8 & 1
        else:
            count += (table.uncertain[start + position] * table.reads[row] + 127) // 255
    return int(count)
