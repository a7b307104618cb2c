"""Rarefaction: the richness expected in a random subsample of a sample's reads."""

import numpy as np
from scipy.sparse import csr_array
from scipy.special import gammaln

from fyke.core.arrays import Floats, Indices

STEP_COUNT = 24


def compute_rarefaction_curves(counts: csr_array) -> tuple[Indices, Floats]:
    """Return depths from 0 to each sample's total, and the expected richness at each depth.

    `counts` has shape (feature_count, sample_count), and both results (sample_count, 25).
    """
    fractions = np.linspace(0, 1, STEP_COUNT + 1) ** 3  # denser where the curve is steep
    depths = np.ceil(np.outer(counts.sum(axis=0), fractions)).astype(np.int64)
    return depths, np.column_stack([compute_expected_richness(counts, step) for step in depths.T])


def compute_expected_richness(counts: csr_array, depths: Indices) -> Floats:
    """Return the expected number of features among `depths[j]` reads of each sample j.

    It is the sum over features of 1 - C(N - N_i, n) / C(N, n), for a feature with N_i of N reads
    and a depth n (Hurlbert 1971).
    """
    cells, totals = counts.tocoo(copy=False), counts.sum(axis=0)
    other_reads = totals[cells.col] - cells.data
    # The logarithms of the ordered draws. gammaln is infinite where n exceeds N - N_i.
    log_draws = gammaln(totals + 1) - gammaln(totals - depths + 1)
    log_draws_without = gammaln(other_reads + 1) - gammaln(other_reads - depths[cells.col] + 1)
    absence_probabilities = np.exp(log_draws_without - log_draws[cells.col])
    return np.bincount(cells.col, 1 - absence_probabilities, len(totals)).astype(float)
