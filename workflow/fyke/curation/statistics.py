"""The grouped read counts and the Poisson test on which the curation filters are built."""

import numpy as np
from numpy.typing import ArrayLike, NDArray
from scipy.sparse import coo_array

from fyke.core.arrays import Floats, Mask, find_unique_pairs
from fyke.curation.design import PcrDesign

LOG_INVERSE_ALPHA = np.log(1e4)  # the significance level of the Poisson test is 1e-4


def is_poisson_excess(reads: ArrayLike, expected: ArrayLike) -> Mask:
    """Test elementwise whether `reads` is significantly above the Poisson mean `expected`.

    The p-value is Chernoff's bound: P(X >= k) <= exp(k - m - k log(k / m)) for k > m.
    """
    count, mean = np.asarray(reads, float), np.asarray(expected, float).clip(min=1e-12)
    log_inverse_bound = count * np.log(count.clip(min=1) / mean) - count + mean
    return np.asarray((count > mean) & (log_inverse_bound > LOG_INVERSE_ALPHA))


class GroupedCounts:
    """Read counts of shape (sequence_count, pcr_count), summed by replicate group and by batch.

    An occurrence is a nonzero (sequence, PCR), a cell a nonzero (sequence, replicate group), and
    a pair a nonzero (sequence, batch). Each attribute's prefix says which of them indexes it.
    """

    def __init__(self, counts: coo_array, design: PcrDesign) -> None:
        self.batch_pcr_counts = np.bincount(design.batch_ids)
        self.batch_blank_counts = np.bincount(design.batch_ids, design.is_blank)
        self.batch_nonblank_counts = self.batch_pcr_counts - self.batch_blank_counts

        self.cell_sequences, self.cell_groups, self.occurrence_cells = find_unique_pairs(
            counts.row, design.group_ids[counts.col]
        )
        self.cell_reads = np.bincount(self.occurrence_cells, counts.data)
        first_pcrs = counts.col[np.unique(self.occurrence_cells, return_index=True)[1]]
        self.cell_batches = design.batch_ids[first_pcrs]
        self.cell_is_blank = design.is_blank[first_pcrs]
        self.cell_pcr_counts = np.bincount(design.group_ids)[self.cell_groups]

        self.pair_sequences, self.pair_batches, self.cell_pairs = find_unique_pairs(
            self.cell_sequences, self.cell_batches
        )
        self.pair_blank_reads = self.sum_by_pair(self.cell_reads * self.cell_is_blank)
        self.pair_sample_reads = self.sum_by_pair(self.cell_reads * ~self.cell_is_blank)

    def sum_by_pair(self, cell_values: NDArray[np.integer | np.floating]) -> Floats:
        return np.bincount(self.cell_pairs, cell_values).astype(float)

    def sum_by_batch(self, pair_values: Floats) -> Floats:
        return np.bincount(self.pair_batches, pair_values, len(self.batch_pcr_counts)).astype(float)
