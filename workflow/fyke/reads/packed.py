"""Converts between text and the format of `bases.pack_sequence`, without importing numba."""

from collections.abc import Sequence

import numpy as np
from numpy.typing import NDArray

from fyke.core.arrays import Indices, compute_offsets
from fyke.sequence.joined import JOIN_SPACER

# The length word of a joined sequence also holds the offset of its spacer, which is packed as A.
JUNCTION_SHIFT, LENGTH_MASK = 32, 0xFFFFFFFF
_BASES = np.frombuffer(b"ACGT", np.uint8)
_CODES = bytes.maketrans(b"ACGTN", bytes([0, 1, 2, 3, 0]))
_BIT_SHIFTS = np.array([[0], [2], [4], [6]], np.uint8)


def unpack_sequences(sequences: list[bytes]) -> list[str]:
    """Decode packed sequences, each a 64-bit length followed by words of 32 bases."""
    data = np.frombuffer(b"".join(sequences), np.uint8)
    # Every word is decoded, the lengths too, and the sequences are then sliced out.
    codes = data.reshape(-1, 1, 8) >> _BIT_SHIFTS & 3  # of shape (word_count, 4, 8)
    symbols = _BASES[codes].reshape(-1)
    length_indices = compute_offsets(map(len, sequences))[:-1] // 8
    length_words, offsets = data.view(np.int64)[length_indices], 32 * (length_indices + 1)
    junctions = length_words >> JUNCTION_SHIFT
    symbols[(offsets + junctions)[junctions > 0, None] + np.arange(len(JOIN_SPACER))] = ord("N")
    text = symbols.tobytes().decode()
    starts, lengths = offsets.tolist(), (length_words & LENGTH_MASK).tolist()
    return [text[start : start + length] for start, length in zip(starts, lengths, strict=True)]


def pack_sequences(sequences: Sequence[str]) -> tuple[Indices, NDArray[np.uint8]]:
    """Pack merged or joined sequences. Return the byte offset of each, and all their bytes."""
    lengths = np.array(list(map(len, sequences)), np.int64)
    junctions = np.array([bases.find(JOIN_SPACER) for bases in sequences], np.int64)
    # Each sequence is preceded by a word of padding, which then receives its length.
    text = "".join("A" * 32 + bases + "A" * (-len(bases) % 32) for bases in sequences)
    codes = np.frombuffer(text.encode().translate(_CODES), np.uint8).reshape(-1, 4, 8)
    data = np.bitwise_or.reduce(codes << _BIT_SHIFTS, axis=1).reshape(-1)
    offsets = 8 * compute_offsets(1 + -(-lengths // 32))
    data.view(np.int64)[offsets[:-1] // 8] = lengths | junctions.clip(min=0) << JUNCTION_SHIFT
    return offsets, data
