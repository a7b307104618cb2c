"""The two encodings of reads in kernels: a one-byte code for each base, and 2-bit packing.

The codes are those of `sequence.alphabet`. Every buffer of codes has `PADDING` bytes beyond its
longest sequence, so that it can be accessed in whole words.
"""

import numpy as np

from fyke.core.compiled import kernel
from fyke.core.machine_words import (
    WORD_SIZE,
    Bytes,
    Words,
    keep_first_bytes,
    load_word,
    reverse_bits,
    store_word,
)
from fyke.sequence.alphabet import A, C, G, N, T

PADDING = 64
BASES_PER_WORD = 32
_A, _C, _G, _T, _UPPER_CASE_MASK = (np.uint8(byte) for byte in b"ACGT\xdf")
_LOW_BITS = np.uint64(0x0101010101010101)  # bit 0 of each byte
_1, _2, _3, _4 = (np.uint64(shift) for shift in (1, 2, 3, 4))


@kernel
def encode_read(text: Bytes, codes: Bytes) -> None:
    """Encode ASCII bases of either case into `codes`. Anything but A, C, G and T becomes N."""
    for index in range(len(text)):  # written without branches, so that LLVM vectorises it
        base = np.uint8(text[index] & _UPPER_CASE_MASK)
        code = np.uint8(A) if base == _A else np.uint8(N)
        code = np.uint8(C) if base == _C else code
        code = np.uint8(G) if base == _G else code
        codes[index] = np.uint8(T) if base == _T else code


@kernel
def write_reverse_complement(codes: Bytes, length: int, output: Bytes) -> None:
    """Write the reverse complement of `codes[:length]` to `output`.

    A, C, G and T are bits 0 to 3 of a code, so reversing the bits of a word both reverses and
    complements its eight bases, and leaves each in the upper half of its byte.
    """
    remainder = length % WORD_SIZE
    for offset in range(0, length - remainder, WORD_SIZE):
        word = load_word(codes, length - WORD_SIZE - offset)
        store_word(output, offset, reverse_bits(word) >> _4)
    if remainder:
        word = load_word(codes, 0) << np.uint64(8 * (WORD_SIZE - remainder))
        store_word(output, length - remainder, reverse_bits(word) >> _4)


@kernel
def copy_codes(source: Bytes, start: int, length: int, target: Bytes, target_start: int) -> None:
    """Copy `length` codes in whole words, which overwrites up to 7 further bytes of `target`."""
    for offset in range(0, length, WORD_SIZE):
        store_word(target, target_start + offset, load_word(source, start + offset))


@kernel
def pack_word(codes: Bytes, start: int, length: int) -> tuple[np.uint64, bool]:
    """Pack the first 32 of the `length` bases from `start`, and return whether none is N.

    Base `i` goes to byte `i % 8`, at bit `2 * (i // 8)`, so that no bits move between bytes.
    """
    packed = ambiguous_bits = np.uint64(0)
    for offset in range(0, min(length, BASES_PER_WORD), WORD_SIZE):
        word = keep_first_bytes(load_word(codes, start + offset), length - offset)
        is_c_or_t = (word >> _1 | word >> _3) & _LOW_BITS
        is_g_or_t = (word >> _2 | word >> _3) & _LOW_BITS
        packed |= (is_c_or_t | is_g_or_t << _1) << np.uint64(offset // 4)
        ambiguous_bits |= word & word >> _1 & _LOW_BITS
    return packed, not ambiguous_bits


@kernel
def pack_sequence(codes: Bytes, start: int, length: int, packed: Words) -> int:
    """Write `length` and then the packed bases. Return the word count, or 0 if a base is N."""
    packed[0] = length
    word_count = 1
    for offset in range(0, length, BASES_PER_WORD):
        packed[word_count], is_unambiguous = pack_word(codes, start + offset, length - offset)
        if not is_unambiguous:
            return 0
        word_count += 1
    return word_count
