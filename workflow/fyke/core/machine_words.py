"""Intrinsics with which kernels process a byte array in 64-bit little-endian words."""

from typing import Any

import numpy as np
from llvmlite import ir
from numba import types
from numba.core import cgutils
from numba.extending import intrinsic
from numpy.typing import NDArray

from fyke.core.compiled import kernel

Bytes = NDArray[np.uint8]
Words = NDArray[np.uint64]

WORD_SIZE = 8  # bytes; a buffer that is accessed by words needs this much padding at its end
HASH_MULTIPLIER = np.uint64(0x9E3779B97F4A7C15)  # 2**64 divided by the golden ratio
_INT64 = ir.IntType(64)
_memchr = types.ExternalFunction("memchr", types.uintp(types.uintp, types.int32, types.uintp))


def _emit_word_pointer(context: Any, builder: Any, array_type: Any, array: Any, offset: Any) -> Any:
    """Emit the address of a word. With numba's bounds checks on, both of its ends are checked."""
    view = context.make_array(array_type)(context, builder, array)
    for index in (builder.add(offset, _INT64(WORD_SIZE - 1)), offset):
        pointer = cgutils.get_item_pointer(
            context, builder, array_type, view, [index], boundscheck=context.enable_boundscheck
        )
    return builder.bitcast(pointer, _INT64.as_pointer())


def _define_load_word(_: Any, array: Any, offset: Any) -> Any:
    """Return `array[offset : offset + 8]` as a word. The offset need not be aligned."""

    def emit(context: Any, builder: Any, _: Any, values: Any) -> Any:
        return builder.load(_emit_word_pointer(context, builder, array, *values), align=1)

    return types.uint64(array, types.int64), emit


def _define_store_word(_: Any, array: Any, offset: Any, word: Any) -> Any:
    """Write `word` to `array[offset : offset + 8]`. The offset need not be aligned."""

    def emit(context: Any, builder: Any, _: Any, values: Any) -> Any:
        builder.store(values[2], _emit_word_pointer(context, builder, array, *values[:2]), align=1)

    return types.void(array, types.int64, types.uint64), emit


def _define_reverse_bits(_: Any, word: Any) -> Any:
    """Return `word` with its 64 bits in reverse order."""
    return types.uint64(types.uint64), lambda _, builder, __, values: builder.bitreverse(values[0])


def _define_count_trailing_zeros(_: Any, word: Any) -> Any:
    """Return the index of the lowest set bit of `word`, or 64 if there is none."""
    is_zero_poison = ir.IntType(1)(0)
    return types.int64(types.uint64), lambda _, b, __, values: b.cttz(values[0], is_zero_poison)


def _define_count_set_bits(_: Any, word: Any) -> Any:
    """Return the number of set bits of `word`, in its own type."""
    return word(word), lambda _, builder, __, values: builder.ctpop(values[0])


load_word = intrinsic(_define_load_word)
store_word = intrinsic(_define_store_word)
reverse_bits = intrinsic(_define_reverse_bits)
count_set_bits = intrinsic(_define_count_set_bits)
count_trailing_zeros = intrinsic(_define_count_trailing_zeros)


@kernel
def keep_first_bytes(word: np.uint64, count: int) -> np.uint64:
    """Return `word` with all but its first `count` bytes cleared."""
    if count >= WORD_SIZE:
        return word
    return word & ((np.uint64(1) << np.uint64(8 * count)) - np.uint64(1))


@kernel
def find_byte(text: Bytes, byte: int, start: int, stop: int) -> int:
    """Return the index in `text` of the first `byte` within `text[start:stop]`, or -1."""
    part = text[start:stop]
    address = _memchr(part.ctypes.data, byte, len(part))
    return start + int(np.int64(address - part.ctypes.data)) if address else -1
