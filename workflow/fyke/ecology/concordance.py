"""Statistics of agreement between two series. An undefined value is NaN.

A large survey needs millions of values of tau-b and kappa, and one call of `scipy.stats.kendalltau`
takes 0.2 ms, so these two are vectorised over groups. The tests compare them with the libraries'.
"""

import numpy as np
import pandas as pd
from numpy.typing import ArrayLike

from fyke.core.arrays import Floats, Indices, is_run_start


def compute_kendall_tau(
    groups: Indices, first: ArrayLike, second: ArrayLike, group_count: int
) -> Floats:
    """Compute Kendall's tau-b within each group, by the algorithm of Knight (1966).

    tau_b = (concordant - discordant) / sqrt((pairs - ties in first) * (pairs - ties in second)).

    Parameters
    ----------
    groups, first, second
        The group index and the two values of each observation, each of shape (n,).

    Returns
    -------
    numpy.ndarray
        Shape (group_count,). NaN where either series is constant.
    """
    (x, x_values), (y, y_values) = (
        pd.factorize(np.asarray(series), sort=True) for series in (first, second)
    )
    # The ranks are packed into bit fields, since one integer sort is much faster than `lexsort`.
    x_bits, y_bits = len(x_values).bit_length(), len(y_values).bit_length()
    group_x_y = np.sort((groups << x_bits | x) << y_bits | y)
    group_y = np.sort(groups << y_bits | y)
    sorted_groups, y_sorted_by_x = group_y >> y_bits, group_x_y & ((1 << y_bits) - 1)
    sizes = np.bincount(sorted_groups, minlength=group_count)
    pairs = sizes * (sizes - 1) / 2
    # The offsets within a run of k equal keys add up to its k (k - 1) / 2 tied pairs.
    x_ties, y_ties, joint_ties = (
        np.bincount(sorted_groups, _compute_run_offsets(keys), group_count)
        for keys in (group_x_y >> y_bits, group_y, group_x_y)
    )
    discordant = _count_inversions(sorted_groups, y_sorted_by_x, y_bits, group_count)
    untied = pairs - x_ties - y_ties + joint_ties
    return _divide_or_nan(untied - 2 * discordant, np.sqrt((pairs - x_ties) * (pairs - y_ties)))


def _compute_run_offsets(keys: Indices) -> Indices:
    """Return the offset of each element within its run of equal keys."""
    indices = np.arange(len(keys))
    return indices - np.maximum.accumulate(np.where(is_run_start(keys), indices, 0))


def _count_inversions(groups: Indices, values: Indices, bits: int, group_count: int) -> Floats:
    """Count the inversions within each run of `groups`. Every value is below 2 ** `bits`.

    As in a merge sort, they add up to the distance that merging moves the right halves leftwards.
    """
    offsets = _compute_run_offsets(groups)
    group_starts = np.arange(len(groups)) - offsets
    net_departures = np.zeros(len(groups), np.int64)  # of right-half elements, from each offset
    for level in range(int(offsets.max(initial=0)).bit_length()):
        is_right_half = (offsets >> level) & 1
        blocks = group_starts + (offsets >> (level + 1))
        merged = np.sort((blocks << bits | values) << 1 | is_right_half)
        net_departures += is_right_half - (merged & 1)
    return np.bincount(groups, net_departures * offsets, group_count).astype(float)


def compute_cohen_kappa(
    both: ArrayLike, first: ArrayLike, second: ArrayLike, total: ArrayLike
) -> Floats:
    """Compute Cohen's (1960) kappa on presence and absence, elementwise.

    Parameters
    ----------
    both, first, second
        The number of items that both raters, the first, and the second mark as present.
    total
        The number of items.
    """
    both, first, second, total = (np.asarray(n, float) for n in (both, first, second, total))
    chance_disagreement = first * (total - second) + second * (total - first)
    return _divide_or_nan(2 * (both * total - first * second), chance_disagreement)


def compute_pearson_r(first: ArrayLike, second: ArrayLike) -> float:
    """Return Pearson's correlation coefficient, or NaN if either series is constant."""
    x, y = np.asarray(first, float), np.asarray(second, float)
    return np.nan if is_constant(x) or is_constant(y) else float(np.corrcoef(x, y)[0, 1])


def is_constant(values: Floats) -> bool:
    """Return whether `values` has fewer than two distinct values, rounding errors aside."""
    return len(values) < 2 or bool(np.allclose(values, values[0], rtol=1e-12))


def _divide_or_nan(numerator: Floats, denominator: Floats) -> Floats:
    return np.asarray(numerator / np.where(denominator, denominator, np.nan))
