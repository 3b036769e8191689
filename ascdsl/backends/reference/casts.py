"""Between element types, and to and from the float64 in which the reference computes."""

import numpy as np

from ascdsl.backends.runner import NUMPY_TYPES, Array
from ascdsl.dtypes import FLOATS, integer_range

OVERFLOW = 2.0**128 - 2.0**103  # the least that f32 rounds to infinity


def is_float(x: Array) -> bool:
    return x.dtype.kind not in "iub"  # NumPy does not count bf16 as a float


def widened(x: Array) -> Array:
    return x.astype(np.float64, copy=False) if is_float(x) else x


def overflowed(result: Array) -> Array:
    x = np.asarray(result)
    if x.dtype.kind == "f" and (beyond := np.abs(x) >= OVERFLOW).any():
        return np.where(beyond, x * np.inf, x)
    return x


def convert(x: Array, dtype: str) -> Array:
    """`tensor.cast`, with one rounding."""
    target = NUMPY_TYPES[dtype]
    if x.dtype == target:
        return x
    if dtype == "bool":
        return np.asarray(x != 0)
    if dtype == "bf16":  # ml_dtypes would round to f32 first
        x = x.astype(np.float64)
        step = np.maximum(np.frexp(x)[1], -125) - 8
        return np.asarray(np.ldexp(np.rint(np.ldexp(x, -step)), step)).astype(target)
    if dtype in FLOATS:
        return x.astype(target)
    low, high = integer_range(dtype)
    if not is_float(x):
        return np.asarray(np.clip(x.astype(np.int64), low, high), target)
    x = widened(x)
    whole = np.asarray(np.clip(np.nan_to_num(x), low, np.nextafter(high + 1, 0))).astype(target)
    return np.where(x >= high, np.array(high, target), whole)  # float64 cannot hold the largest i64


def multiplied(left: Array, right: Array) -> Array:
    """A matrix product in float64, which is exact for i8."""
    result = left.astype(np.float64) @ right.astype(np.float64)
    return result if is_float(left) else result.astype(np.int32)
