"""The compiled k-mer scan. It is apart from `kmers` so that small searches do not import numba."""

import numpy as np

from fyke.core.compiled import kernel
from fyke.core.machine_words import count_set_bits
from fyke.sequence.kmers import Bitsets, KmerCounts

# A tile of this many references and 64-bit words stays in the L1 cache while all queries pass.
TILE_REFERENCES, TILE_WORDS = 512, 8


@kernel
def subtract_shared_kmers(queries: Bitsets, references: Bitsets, distances: KmerCounts) -> None:
    """Subtract each pair's shared k-mers from `distances`. See `compute_kmer_distances` for shapes.

    The loop over the references of a tile compiles to vector instructions. Its indices are unsigned
    so that numba emits no check for negative ones.
    """
    for start in range(0, references.shape[1], TILE_REFERENCES):
        stop = min(start + TILE_REFERENCES, references.shape[1])
        for first_word in range(0, len(references), TILE_WORDS):
            for query in range(len(queries)):
                row = distances[query, start:stop]
                for column in range(len(row)):
                    shared_count = np.uint64(0)
                    for step in range(TILE_WORDS):
                        word = np.uint64(first_word + step)
                        reference_word = references[word, np.uint64(start + column)]
                        shared_count += count_set_bits(queries[query, word] & reference_word)
                    row[column] -= shared_count
