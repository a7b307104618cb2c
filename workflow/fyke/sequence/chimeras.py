"""Finds the two more abundant sequences of which a sequence joins a start and an end."""

import numpy as np
from numpy.typing import NDArray
from rapidfuzz.distance import Postfix, Prefix
from rapidfuzz.process import cdist

from fyke.core.arrays import Indices
from fyke.sequence.distance import get_lengths

MAX_CHIMERA_RATIO = 1 / 4  # of a chimera's reads to those of its less abundant parent
MAX_PARENTS = 1000  # the artefacts of rarer sequences have too few reads to be reported
CANDIDATE_BATCH_SIZE = 2000

Strings = NDArray[np.object_]


def find_chimera_parent_reads(
    candidates: Strings, candidate_reads: Indices, parents: Strings, parent_reads: Indices
) -> Indices:
    """Return the reads of the rarer of two parents that join to give each candidate, or 0.

    `parents` are sorted by descending abundance.
    """
    is_abundant = candidate_reads[:, None] <= MAX_CHIMERA_RATIO * parent_reads
    # The lengths of the common prefixes and suffixes, of shape (candidate_count, parent_count).
    prefixes, suffixes = (
        cdist(candidates.tolist(), parents.tolist(), scorer=scorer, dtype=np.int16) * is_abundant
        for scorer in (Prefix.similarity, Postfix.similarity)
    )
    lengths = get_lengths(candidates)[:, None]
    # A candidate that a single parent covers is a deletion or a truncation, not a chimera.
    is_chimera = (prefixes + suffixes < lengths).all(axis=1)
    is_chimera &= prefixes.max(axis=1) + suffixes.max(axis=1) >= lengths[:, 0]
    prefixes, suffixes, lengths = prefixes[is_chimera], suffixes[is_chimera], lengths[is_chimera]
    # Join each parent to the longest prefix or suffix among the more abundant parents.
    best_prefixes, best_suffixes = (np.maximum.accumulate(x, axis=1) for x in (prefixes, suffixes))
    covers = np.maximum(prefixes + best_suffixes, suffixes + best_prefixes) >= lengths
    reads = np.zeros(len(candidates), np.int64)
    reads[is_chimera] = parent_reads[covers.argmax(axis=1)]
    return reads
