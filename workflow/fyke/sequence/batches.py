"""Batches: base codes of shape (sequence_count, width), with each row zero-padded on the right."""

from collections.abc import Sequence

import numpy as np
from numpy.typing import NDArray

from fyke.core.arrays import Indices
from fyke.sequence.alphabet import IUPAC_SYMBOLS, encode_sequence, reverse_complement

Batch = NDArray[np.uint8]

_HAS_BASE = (np.arange(len(IUPAC_SYMBOLS))[:, None] >> np.arange(4)) & 1
# The fractions of A, C, G and T in each base code, of shape (16, 4). The row of padding is zero.
BASE_FRACTIONS = (_HAS_BASE / _HAS_BASE.sum(1, keepdims=True).clip(1)).astype(np.float32)
_COMPLEMENTS = np.frombuffer(encode_sequence(reverse_complement(IUPAC_SYMBOLS)[::-1]), np.uint8)


def to_batch(sequences: Sequence[str]) -> Batch:
    codes = np.frombuffer(encode_sequence("".join(sequences)), np.uint8)
    return from_ragged(codes, np.fromiter(map(len, sequences), np.int64, len(sequences)))


def to_sequences(batch: Batch) -> list[str]:
    symbols = np.frombuffer(IUPAC_SYMBOLS.encode(), np.uint8)[batch]
    return [row.tobytes().decode().rstrip(IUPAC_SYMBOLS[0]) for row in symbols]


def from_ragged(codes: NDArray[np.uint8], lengths: Indices) -> Batch:
    """Split concatenated `codes` into rows of the given `lengths`."""
    is_filled = np.arange(lengths.max(initial=1)) < lengths[:, None]
    batch = np.zeros(is_filled.shape, np.uint8)
    batch[is_filled] = codes
    return batch


def get_row_lengths(batch: Batch) -> Indices:
    return np.asarray(np.count_nonzero(batch, axis=1), np.int64)


def remove_gaps(batch: Batch) -> Batch:
    """Left-align the nonzero codes of each row."""
    return from_ragged(batch[batch > 0], get_row_lengths(batch))


def resize_batch(batch: Batch, width: int) -> Batch:
    """Truncate or pad the rows on the right to `width` columns."""
    return np.pad(batch[:, :width], ((0, 0), (0, max(width - batch.shape[1], 0))))


def truncate_rows(batch: Batch, lengths: Indices) -> Batch:
    """Replace the codes of row i from column `lengths[i]` onwards with padding."""
    return np.asarray(batch * (np.arange(batch.shape[1]) < lengths[:, None]), np.uint8)


def reverse_complement_batch(batch: Batch) -> Batch:
    return remove_gaps(_COMPLEMENTS[batch[:, ::-1]])
