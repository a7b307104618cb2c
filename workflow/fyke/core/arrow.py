"""Conversions between NumPy and Arrow, for jobs that do not otherwise need pandas.

`pyarrow.array`, `pyarrow.scalar` and `to_numpy` import pandas, which takes 0.3 s. These do not.
"""

from collections.abc import Iterable
from typing import Any

import numpy as np
import pyarrow as pa
from numpy.typing import NDArray

from fyke.core.arrays import Indices, compute_offsets


def convert_to_arrow(values: NDArray[Any], is_null: NDArray[np.bool_] | None = None) -> pa.Array:
    """Convert an array of shape (n,) that holds numbers, booleans or strings.

    Numbers and booleans are null where `is_null` is true. By default that is where they are NaN.
    """
    if values.dtype.kind in "OUT":
        return make_string_array(values.tolist())
    if is_null is None and values.dtype.kind == "f":
        is_null = np.isnan(values)
    validity = None if is_null is None else pa.py_buffer(np.packbits(~is_null, bitorder="little"))
    data = np.packbits(values, bitorder="little") if values.dtype == np.bool_ else values
    buffers = [validity, pa.py_buffer(np.ascontiguousarray(data))]
    return pa.Array.from_buffers(pa.from_numpy_dtype(values.dtype), len(values), buffers)


def convert_to_numpy(values: pa.Array | pa.ChunkedArray) -> NDArray[Any]:
    """Convert a numeric array without nulls. The result is read-only."""
    return np.from_dlpack(combine_chunks(values))


def combine_chunks(values: pa.Array | pa.ChunkedArray) -> pa.Array:
    """Return `values` as one array, which is copied only if it has several chunks."""
    if isinstance(values, pa.Array):
        return values
    if values.num_chunks == 1:
        return values.chunk(0)
    return pa.concat_arrays(values.chunks or [pa.nulls(0, values.type)])


def make_binary_array(offsets: Indices, data: bytes | NDArray[Any]) -> pa.Array:
    """Return a `large_binary` array whose item i is the bytes `offsets[i]:offsets[i + 1]`."""
    buffers = [None, pa.py_buffer(offsets), pa.py_buffer(data)]
    return pa.Array.from_buffers(pa.large_binary(), len(offsets) - 1, buffers)


def make_string_array(strings: Iterable[str]) -> pa.Array:
    """Return `strings` as a `large_string` array."""
    encoded = list(map(str.encode, strings))
    binary = make_binary_array(compute_offsets(map(len, encoded)), b"".join(encoded))
    return binary.view(pa.large_string())
