"""Builds, groups and masks sparse matrices of read counts.

Every function returns a canonical `csr_array`: sorted indices, no duplicates, no stored zeros.
"""

from collections.abc import Iterator
from itertools import pairwise

import numpy as np
from numpy.typing import ArrayLike, NDArray
from scipy.sparse import csr_array, sparray

from fyke.core.arrays import Indices


def build_count_matrix(
    rows: ArrayLike, columns: ArrayLike, reads: ArrayLike, shape: tuple[int, int]
) -> csr_array:
    """Sum `reads` by (row, column). Entries with a negative row or column are dropped."""
    rows, columns, reads = (np.asarray(values, np.int64) for values in (rows, columns, reads))
    is_valid = (rows >= 0) & (columns >= 0) & (reads > 0)
    return csr_array((reads[is_valid], (rows[is_valid], columns[is_valid])), shape)


def sum_rows_by_group(counts: sparray, groups: Indices, group_count: int) -> csr_array:
    """Add row i of `counts` to row `groups[i]` of the result, or drop it if that is -1."""
    cells = counts.tocoo(copy=False)
    shape = group_count, counts.shape[1]
    return build_count_matrix(groups[cells.row], cells.col, cells.data, shape)


def sum_columns_by_group(counts: sparray, groups: Indices, group_count: int) -> csr_array:
    """Add column j of `counts` to column `groups[j]` of the result, or drop it if that is -1."""
    cells = counts.tocoo(copy=False)
    shape = counts.shape[0], group_count
    return build_count_matrix(cells.row, groups[cells.col], cells.data, shape)


def mask_counts(
    counts: sparray, row_mask: NDArray[np.bool_], column_mask: NDArray[np.bool_]
) -> csr_array:
    """Return `counts` in the same shape, with zeros outside the selected rows and columns."""
    cells = counts.tocoo(copy=False)
    reads = cells.data * (row_mask[cells.row] & column_mask[cells.col])
    return build_count_matrix(cells.row, cells.col, reads, counts.shape)


def rank_nonempty_rows(counts: sparray) -> Indices:
    """Return the indices of the rows that have reads, by descending total and then by index."""
    totals = counts.sum(axis=1)
    return np.argsort(-totals, kind="stable")[: np.count_nonzero(totals)]


def iterate_rows(counts: sparray) -> Iterator[tuple[Indices, Indices]]:
    """Yield the column indices and the values of the nonzero entries of each row."""
    counts = counts.tocsr()
    for start, end in pairwise(counts.indptr.tolist()):
        yield counts.indices[start:end], counts.data[start:end]
