"""The k-mers of sequences, and hashed bitsets of them that bound the edit distance.

One edit changes at most k k-mers. So if one of two sequences has n k-mers that the other lacks,
they are at least n / k edits apart (Ukkonen 1992). Hashing k-mers into fewer bits only lowers n.
"""

from collections.abc import Sequence

import numpy as np
from numpy.typing import NDArray

from fyke.core.arrays import Indices, compute_offsets
from fyke.sequence.alphabet import IUPAC_SYMBOLS, encode_sequence

Bitsets = NDArray[np.uint64]
KmerCounts = NDArray[np.uint16]

BITSET_KMER_LENGTH = 6
BITS_PER_BASE, MIN_BIT_COUNT = 6, 512  # they set the size of a bitset for a marker's length
HASH_MULTIPLIER = 167
BITSET_BATCH_SIZE = 500  # sequences
TILE_WORD_COUNT = 100_000  # 64-bit words in a temporary array that fits in the CPU cache

# The two-bit value of each base code. An ambiguity code counts as A.
_TWO_BIT_VALUES = np.array([max("ACGT".find(symbol), 0) for symbol in IUPAC_SYMBOLS], np.uint32)


def concatenate_codes(sequences: Sequence[str]) -> tuple[NDArray[np.uint8], Indices]:
    """Return the concatenated base codes of `sequences`, and their sequence_count + 1 offsets."""
    codes = np.frombuffer(bytearray(encode_sequence("".join(sequences))), np.uint8)
    return codes, compute_offsets(map(len, sequences))


def extract_kmers(sequences: Sequence[str], kmer_length: int) -> tuple[NDArray[np.uint32], Indices]:
    """Return every k-mer in order, as two bits per base, and the index of its sequence."""
    codes, offsets = concatenate_codes(sequences)
    values = _TWO_BIT_VALUES[np.append(codes, np.zeros(kmer_length, np.uint8))]
    kmers = values[: len(codes)].copy()
    for shift in range(1, kmer_length):
        kmers <<= 2
        kmers |= values[shift : shift + len(codes)]
    lengths = np.diff(offsets)
    is_complete = np.ones(len(codes), bool)  # False where a k-mer would cross a sequence's end
    for distance_to_end in range(1, kmer_length):
        is_complete[offsets[1:][lengths >= distance_to_end] - distance_to_end] = False
    kmer_counts = (lengths - kmer_length + 1).clip(min=0)
    return kmers[is_complete], np.repeat(np.arange(len(sequences)), kmer_counts)


def choose_bit_count(mean_length: float) -> int:
    """Return the bitset size, a power of two, for sequences of `mean_length` bases."""
    bit_count = int(2 ** np.ceil(np.log2(BITS_PER_BASE * mean_length + 1)))
    return min(max(bit_count, MIN_BIT_COUNT), 1 << 2 * BITSET_KMER_LENGTH)


def build_kmer_bitsets(sequences: Sequence[str], bit_count: int) -> Bitsets:
    """Return the hashed k-mer set of each sequence, of shape (sequence_count, bit_count // 64)."""
    all_kmers = np.arange(4**BITSET_KMER_LENGTH)
    kmer_bits = (all_kmers ^ (all_kmers // bit_count * HASH_MULTIPLIER)) % bit_count
    bitsets = np.empty((len(sequences), bit_count // 64), np.uint64)
    for start in range(0, len(sequences), BITSET_BATCH_SIZE):
        batch = sequences[start : start + BITSET_BATCH_SIZE]
        kmers, sequence_indices = extract_kmers(batch, BITSET_KMER_LENGTH)
        is_present = np.zeros(len(batch) * bit_count, bool)
        is_present[sequence_indices * bit_count + kmer_bits[kmers]] = True
        packed = np.packbits(is_present).view(np.uint64)
        bitsets[start : start + len(batch)] = packed.reshape(len(batch), -1)
    return bitsets


def count_kmers(bitsets: Bitsets) -> KmerCounts:
    """Return the number of set bits in each row of `bitsets`."""
    return np.asarray(np.bitwise_count(bitsets).sum(axis=1, dtype=np.uint16))


def compute_kmer_distances(
    queries: Bitsets, references: Bitsets, reference_counts: KmerCounts, use_numba: bool
) -> KmerCounts:
    """Count, for each pair, the k-mers of the larger set that the other set lacks.

    Parameters
    ----------
    queries
        Bitsets of shape (query_count, word_count).
    references
        Transposed bitsets, of shape (word_count, reference_count).
    reference_counts
        The `count_kmers` of each reference.
    use_numba
        Whether to use the compiled scan, which is faster but must first be imported.

    Returns
    -------
    numpy.ndarray
        Of shape (query_count, reference_count).
    """
    distances: KmerCounts = np.maximum(reference_counts, count_kmers(queries)[:, None])
    if use_numba:
        from fyke.sequence.kmer_scan import subtract_shared_kmers

        subtract_shared_kmers(queries, references, distances)
        return distances
    tile_width = min(TILE_WORD_COUNT // len(references), references.shape[1])
    tile_height = TILE_WORD_COUNT // (len(references) * tile_width)
    for first_column in range(0, references.shape[1], tile_width):
        columns = slice(first_column, first_column + tile_width)
        tile = np.ascontiguousarray(references[:, columns])
        for first_row in range(0, len(queries), tile_height):
            rows = slice(first_row, first_row + tile_height)
            shared_counts = np.bitwise_count(queries[rows, :, None] & tile)
            distances[rows, columns] -= shared_counts.sum(axis=1, dtype=np.uint16)
    return distances
