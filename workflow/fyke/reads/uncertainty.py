"""What the error model needs of the quality scores: which base calls are uncertain.

A call is uncertain if its Phred score is below `MIN_RELIABLE_QUALITY`. Where mates overlap, the
score is the sum of their scores if they agree, and the difference if they do not. Two classes
serve any instrument, since the denoiser learns the error rates of each from the reads.
"""

import numpy as np

from fyke.core.arrays import Indices, compute_offsets
from fyke.core.compiled import kernel
from fyke.core.machine_words import (
    WORD_SIZE,
    Bytes,
    Words,
    count_trailing_zeros,
    keep_first_bytes,
    load_word,
)
from fyke.reads.packed import LENGTH_MASK
from fyke.sequence.alphabet import N

MIN_RELIABLE_QUALITY = 25
# The flag of an uncertain call. Like N, it is unchanged by `write_reverse_complement`.
UNCERTAIN = N
BITS_PER_WORD = 64
_LOW_BITS = np.uint64(0x0101010101010101)  # bit 0 of each byte
_GATHER_BITS = np.uint64(0x0102040810204080)  # moves those bits to the top byte


@kernel
def flag_qualities(qualities: Bytes, phred_offset: int, flags: Bytes) -> None:
    """Flag the uncertain calls of one read."""
    for index in range(len(qualities)):
        flags[index] = UNCERTAIN if qualities[index] < phred_offset + MIN_RELIABLE_QUALITY else 0


@kernel
def pack_flags(flags: Bytes, start: int, length: int, mask: Words) -> None:
    """Set bit `i` of `mask` to the flag at `start + i`."""
    for offset in range(0, length, WORD_SIZE):
        word = keep_first_bytes(load_word(flags, start + offset), length - offset) & _LOW_BITS
        bits = (word * _GATHER_BITS) >> np.uint64(56) << np.uint64(offset % BITS_PER_WORD)
        index = offset // BITS_PER_WORD
        mask[index] = mask[index] | bits if offset % BITS_PER_WORD else bits


class UncertaintyCounter:
    """Counts the uncertain calls at each position of each sequence of a `SequenceCounter`.

    Most distinct sequences have one read, for which only its bit mask is stored. The second read
    of a sequence allocates a count for each position.
    """

    def __init__(self) -> None:
        self._offsets = np.empty(0, np.int64)  # of each mask or, negated, of the counts
        self._data = np.empty(1, np.uint64)
        self._used_size, self._sequence_count = 1, 0

    def add_reads(self, keys: Words, sequence_indices: Indices) -> None:
        """Add the mask that follows the key in each row, given the result of `add_keys`."""
        max_size = self._used_size + len(keys) * (keys.shape[1] * BITS_PER_WORD // 4)
        self._data = _grow(self._data, self._used_size, max_size)
        self._offsets = _grow(self._offsets, self._sequence_count, self._sequence_count + len(keys))
        self._used_size, self._sequence_count = _add_masks(
            keys,
            sequence_indices,
            self._offsets,
            self._data,
            self._data.view(np.uint32),
            self._used_size,
            self._sequence_count,
        )

    def get_summaries(self, read_counts: Indices, lengths: Indices) -> tuple[Indices, Bytes]:
        """Return the offsets and the bytes of the column `uncertain` of the schema `COUNTS`."""
        sizes = np.where(read_counts > 1, lengths, -(-lengths // 8))
        offsets = compute_offsets(sizes * bool(self._sequence_count))
        summaries = np.empty(offsets[-1], np.uint8)
        data = self._data.view(np.uint8), self._data.view(np.uint32)
        _write_summaries(
            self._offsets, *data, read_counts[: self._sequence_count], offsets, summaries
        )
        return offsets, summaries


def _grow[Array: np.ndarray](array: Array, used_size: int, min_size: int) -> Array:
    if len(array) >= min_size:
        return array
    grown: Array = np.empty_like(array, shape=2 * min_size)  # unwritten pages take no memory
    grown[:used_size] = array[:used_size]
    return grown


@kernel
def _add_masks(
    keys: Words,
    sequence_indices: Indices,
    offsets: Indices,
    data: Words,
    counts: np.ndarray,
    used_size: int,
    sequence_count: int,
) -> tuple[int, int]:
    """`counts` is `data` in 32-bit units. Return the new `used_size` and `sequence_count`."""
    for row in range(len(keys)):
        sequence, length = sequence_indices[row], int(np.int64(keys[row, 2]) & LENGTH_MASK)
        if sequence < 0:
            continue
        mask = keys[row, np.int64(keys[row, 0]) :][: -(-length // BITS_PER_WORD)]
        if sequence == sequence_count:
            offsets[sequence] = used_size
            for word in mask:
                data[used_size] = word
                used_size += 1
            sequence_count += 1
            continue
        if offsets[sequence] > 0:
            first_mask = data[offsets[sequence] :][: len(mask)]
            offsets[sequence] = -used_size
            data[used_size : used_size + (length + 1) // 2] = 0
            _count_bits(first_mask, counts[2 * used_size :])
            used_size += (length + 1) // 2
        _count_bits(mask, counts[-2 * offsets[sequence] :])
    return used_size, sequence_count


@kernel
def _count_bits(mask: Words, counts: np.ndarray) -> None:
    for index in range(len(mask)):
        word = mask[index]
        while word:
            counts[index * BITS_PER_WORD + count_trailing_zeros(word)] += 1
            word &= word - np.uint64(1)


@kernel
def _write_summaries(
    offsets: Indices,
    masks: Bytes,
    counts: np.ndarray,
    read_counts: Indices,
    summary_offsets: Indices,
    summaries: Bytes,
) -> None:
    for sequence in range(len(read_counts)):
        summary = summaries[summary_offsets[sequence] : summary_offsets[sequence + 1]]
        offset, scale = offsets[sequence], 255 / read_counts[sequence]
        for index in range(len(summary)):
            if offset > 0:
                summary[index] = masks[WORD_SIZE * offset + index]
            else:
                summary[index] = np.uint8(counts[index - 2 * offset] * scale + 0.5)
