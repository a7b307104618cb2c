"""Orients reference records by their shared k-mers, where no primer site shows the strand."""

from collections.abc import Sequence

import numpy as np

from fyke.core.arrays import Floats
from fyke.sequence.alphabet import reverse_complement
from fyke.sequence.kmers import extract_kmers

KMER_SIZE = 10
SAMPLE_BASE_COUNT = 200_000  # also the size of a batch
PREFIX_LENGTH = 60  # enough to show that most records are on the majority strand
MAX_ITERATIONS = 8
REVERSAL_THRESHOLD = 0.1  # a record is reversed if its strand score is below minus this


def orient_by_majority(sequences: Sequence[str]) -> list[str]:
    """Reverse-complement the sequences that are on the minority strand.

    The strands of a sample are estimated by iteration: each member takes the strand on which the
    others, as currently oriented, contain its k-mers. All sequences are then scored against the
    oriented sample. The result does not depend on the order of `sequences`.
    """
    sample = sorted(set(sequences))[:: sum(map(len, sequences)) // SAMPLE_BASE_COUNT + 1]
    signs = np.ones(len(sample))
    counts = _StrandCounts(sample, signs)
    for _ in range(MAX_ITERATIONS):
        scores = counts.score_strands(sample, signs)
        # With evenly mixed strands the first scores are small, so the threshold adapts to them.
        threshold = min(REVERSAL_THRESHOLD, np.abs(scores).mean() / 4)
        new_signs = np.where(scores < -threshold, -1.0, 1.0)
        if np.array_equal(new_signs, signs):
            break
        signs = new_signs if new_signs.sum() >= 0 else -new_signs
        counts = _StrandCounts(sample, signs)
    sample_signs = dict(zip(sample, signs.tolist(), strict=True))
    oriented = []
    for start in range(0, len(sequences), len(sample)):
        batch = sequences[start : start + len(sample)]
        signs = np.array([sample_signs.get(sequence, 0) for sequence in batch])
        scores = counts.score_strands([sequence[:PREFIX_LENGTH] for sequence in batch], signs)
        unclear = np.flatnonzero(scores < 2 * REVERSAL_THRESHOLD)
        scores[unclear] = counts.score_strands([batch[i] for i in unclear.tolist()], signs[unclear])
        oriented += [
            reverse_complement(sequence) if score < -REVERSAL_THRESHOLD else sequence
            for sequence, score in zip(batch, scores.tolist(), strict=True)
        ]
    return oriented


class _StrandCounts:
    """K-mer counts of a sample on both strands. A sign of -1 marks a member as reversed."""

    def __init__(self, sample: list[str], signs: Floats) -> None:
        kmers, indices = extract_kmers([*sample, *map(reverse_complement, sample)], KMER_SIZE)
        self._differences = np.bincount(kmers, np.append(signs, -signs)[indices], 4**KMER_SIZE)
        self._totals = np.bincount(kmers, minlength=4**KMER_SIZE)

    def score_strands(self, sequences: Sequence[str], signs: Floats) -> Floats:
        """Return each sequence's mean of (forward - reverse) / (total + 1) over its k-mers.

        `signs` is each sequence's own contribution, which is subtracted: 0 if not in the sample.
        """
        kmers, indices = extract_kmers(sequences, KMER_SIZE)
        votes = (self._differences[kmers] - signs[indices]) / (self._totals[kmers] + 1)
        sums = np.bincount(indices, votes, len(sequences))
        return np.asarray(sums / np.bincount(indices, minlength=len(sequences)).clip(min=1))
