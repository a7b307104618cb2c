"""NumPy idioms for grouped and ragged data: runs of equal keys, offsets, ranges and key pairs."""

from collections.abc import Iterable
from typing import Any, cast

import numpy as np
from numpy.typing import NDArray

Floats = NDArray[np.float64]
Mask = NDArray[np.bool_]
Indices = NDArray[np.int64]
Integers = NDArray[np.integer[Any]]

# The default `minor_count` of packed keys, with which every major key below 2**31 fits.
MAX_MINOR_COUNT = 1 << 32


def is_run_start(*keys: NDArray[Any]) -> NDArray[np.bool_]:
    """Mark the first element of each run of equal keys.

    Parameters
    ----------
    *keys
        One or more arrays of shape (n,). A run ends where any of them changes.

    Returns
    -------
    numpy.ndarray
        A mask of shape (n,). `np.cumsum(mask) - 1` is the run index of each element.
    """
    mask = np.zeros(len(keys[0]), dtype=np.bool_)
    mask[:1] = True
    for key in keys:
        mask[1:] |= key[1:] != key[:-1]
    return mask


def find_run_starts(*keys: NDArray[Any]) -> Indices:
    """Return the index of the first element of each run of equal `keys`, as `reduceat` takes it."""
    return np.flatnonzero(is_run_start(*keys))


def find_group_minima(groups: Integers, values: NDArray[Any]) -> Indices:
    """Return the index of the first minimum of `values` in each group, in order of group."""
    order = np.lexsort((values, groups))
    return order[find_run_starts(groups[order])]


def find_roots[Nodes: Integers](parents: Nodes) -> Nodes:
    """Follow each node's chain of `parents` to a node that is its own, by pointer jumping."""
    while not np.array_equal(grandparents := parents[parents], parents):
        parents = cast(Nodes, grandparents)
    return parents


def compute_offsets(sizes: Iterable[int] | Integers) -> Indices:
    """Return the n + 1 offsets of n consecutive groups: group i is `offsets[i]:offsets[i + 1]`."""
    if not isinstance(sizes, np.ndarray):
        sizes = np.fromiter(sizes, dtype=np.int64)
    return np.cumulative_sum(sizes, dtype=np.int64, include_initial=True)


def expand_ranges(starts: Indices, ends: Indices) -> tuple[Indices, Indices]:
    """Concatenate the half-open ranges `starts[i]:ends[i]`.

    Returns
    -------
    range_indices
        For each member, the index i of its range, of shape (member_count,).
    members
        The members themselves, range after range, of the same shape.
    """
    sizes = ends - starts
    range_indices = np.repeat(np.arange(len(sizes)), sizes)
    # The value of a member minus its index in the output, which is constant within a range.
    shifts = ends - np.cumsum(sizes)
    return range_indices, np.arange(len(range_indices)) + shifts[range_indices]


def pack_keys(major: Integers, minor: Integers, minor_count: int = MAX_MINOR_COUNT) -> Indices:
    """Encode pairs of non-negative keys as integers that sort by `major`, then by `minor`.

    Every value of `minor` must be below `minor_count`.
    """
    return np.asarray(np.multiply(major, minor_count, dtype=np.int64) + minor, np.int64)


def unpack_keys(packed: Integers, minor_count: int = MAX_MINOR_COUNT) -> tuple[Indices, Indices]:
    """Return the major and the minor keys of `pack_keys`, or rows and columns of flat indices."""
    return np.divmod(packed, max(minor_count, 1), dtype=np.int64)


def find_unique_pairs(major: Integers, minor: Integers) -> tuple[Indices, Indices, Indices]:
    """Return the distinct pairs of two arrays of non-negative keys, each of shape (n,).

    Returns
    -------
    unique_major, unique_minor
        The keys of the distinct pairs, sorted by major key and then by minor key.
    inverse
        For each input pair, the index of its distinct pair, of shape (n,).
    """
    packed, inverse = np.unique(pack_keys(major, minor), return_inverse=True)
    return *unpack_keys(packed), inverse
