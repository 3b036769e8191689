"""Arrays whose elements have gaps between them, and the stretch of memory that they lie in."""

from collections.abc import Sequence
from typing import Any

import numpy as np
from numpy.lib.stride_tricks import as_strided

from ascdsl.backends.runner import Array

UNREAD = 0xFF  # fills the gaps of an input: as a float of any type, it is NaN
UNTOUCHED = 0x5A  # fills the gaps of a result: a number, and one that no stray store is likely to write


def memory_of(array: Array) -> Array:
    """The same memory as a flat array, from the first element to the last, gaps included."""
    if array.flags.c_contiguous:
        return array.reshape(-1)
    steps = [stride // array.itemsize for stride in array.strides]
    return _view(array, [span_of(array.shape, steps)], [1])


def span_of(counts: Sequence[int], strides: Sequence[int]) -> int:
    return 0 if 0 in counts else 1 + sum((n - 1) * stride for n, stride in zip(counts, strides, strict=True))


def spread(counts: Sequence[int], strides: Sequence[int], dtype: np.dtype[Any], filler: int) -> Array:
    """A new array with these strides, in elements. Every byte of its memory is the filler."""
    memory = np.full(span_of(counts, strides) * dtype.itemsize, filler, np.uint8)
    return _view(memory.view(dtype), counts, strides)


def first_changed_gap(array: Array, filler: int) -> int | None:
    """Of an array from `spread`, the offset of an element in a gap that no longer holds the filler."""
    memory = memory_of(array)
    changed = (memory.view(np.uint8).reshape(-1, array.itemsize) != filler).any(axis=1)
    _view(changed, array.shape, [stride // array.itemsize for stride in array.strides])[...] = False
    return int(changed.argmax()) if changed.any() else None


def _view(array: Array, counts: Sequence[int], strides: Sequence[int]) -> Array:
    """By way of integers, because NumPy's array interface cannot describe bf16."""
    size = array.itemsize
    return as_strided(array.view(f"u{size}"), counts, [stride * size for stride in strides]).view(array.dtype)
