"""What the chip computes in each lane: the `meaning` of every instruction, quirks included."""

from collections.abc import Callable

import numpy as np

from ascdsl.backends.numpy.lanes import DType
from ascdsl.backends.runner import Array


def unsigned(item: int) -> DType:
    return np.dtype(f"u{item}")


def _estimate(exact: Array) -> Array:
    """Keep 8 fraction bits."""
    dropped = np.finfo(exact.dtype).nmant - 8
    return np.asarray(exact.view(unsigned(exact.itemsize)) >> dropped << dropped).view(exact.dtype)


LANEWISE: dict[str, Callable[..., Array]] = {
    "add": np.add,
    "sub": np.subtract,
    "mul": np.multiply,
    "div": np.divide,
    "maximum": np.maximum,
    "minimum": np.minimum,
    "and": np.bitwise_and,
    "or": np.bitwise_or,
    "not": np.invert,
    # NumPy's own f32 forms are several ulp off, and the chip's are taken to be within one.
    "exp": lambda x: np.exp(x, out=np.empty(x.shape, x.dtype), dtype=np.float64),
    "log": lambda x: np.log(x, out=np.empty(x.shape, x.dtype), dtype=np.float64),
    "sqrt": np.sqrt,
    "abs": np.absolute,
    "shift_left": np.left_shift,
    "shift_right": np.right_shift,
    "relu": lambda x: np.maximum(x, 0) + 0,  # -0 gives +0
    "reciprocal_estimate": lambda x: _estimate(1 / x),
    "rsqrt_estimate": lambda x: _estimate(1 / np.sqrt(x)),
    "axpy": lambda total, x, scalar: total + x * scalar,
    "fill": lambda scalar: scalar,
    "copy": lambda x: x,
}

COMPARISONS: dict[str, Callable[..., Array]] = {
    "LT": np.less,
    "GT": np.greater,
    "LE": np.less_equal,
    "GE": np.greater_equal,
    "EQ": np.equal,
    "NE": lambda a, b: (a < b) | (a > b),  # false for NaN, unlike IEEE 754
}

_TO_INTEGRAL: dict[str, Callable[[Array], Array]] = {
    "NONE": np.rint,
    "RINT": np.rint,
    "FLOOR": np.floor,
    "CEIL": np.ceil,
    "TRUNC": np.trunc,
    "ROUND": lambda x: np.trunc(x.astype(np.float64) + np.copysign(0.5, x)),
}


def cast(x: Array, to: DType, mode: str) -> Array:
    if to.kind in "iu":
        return _saturate(x if x.dtype.kind in "iu" else _TO_INTEGRAL[mode](x.astype(np.float32)), to)
    if x.dtype == to:
        return (_TO_INTEGRAL[mode](x) + 0).astype(to)  # -0 gives +0
    return x.astype(to) if mode in ("NONE", "RINT") else _round_directed(x, to, mode)


def _saturate(x: Array, to: DType) -> Array:
    """Of integers or integral floats. NaN gives 0."""
    limits = np.iinfo(to)
    result = x.astype(to)
    if x.dtype.kind == "f":
        np.copyto(result, to.type(0), where=np.isnan(x))
    np.copyto(result, to.type(limits.max), where=x >= limits.max + 1)
    np.copyto(result, to.type(limits.min), where=x < limits.min)
    return result


def _round_directed(x: Array, to: DType, mode: str) -> Array:
    wide = object if x.itemsize == 8 else np.float64  # Python compares integers with floats exactly
    exact, nearest = x.astype(wide), x.astype(to)

    def size(bits: Array) -> Array:
        magnitude = np.abs(bits.view(to).astype(np.float64))
        return np.asarray(np.frompyfunc(int, 1, 1)(magnitude) if wide is object else magnitude)

    # Neighbouring floats have neighbouring bit patterns.
    bits = nearest.view(unsigned(to.itemsize))
    inner = bits - (size(bits) > np.abs(exact))
    inexact = size(inner) < np.abs(exact)
    if mode == "ROUND":
        tie = inexact & (size(inner) + size(inner + inexact) == 2 * np.abs(exact))
        return np.where(tie, inner + 1, bits).view(to)
    if mode == "ODD":
        return np.asarray(inner | inexact).view(to)
    outward = {"FLOOR": exact < 0, "CEIL": exact > 0, "TRUNC": False}[mode]
    return np.asarray(inner + (inexact & outward)).view(to)


def sub_relu_cast(a: Array, b: Array, to: DType) -> Array:
    difference = a.astype(np.int32) - b if a.dtype.kind == "i" else a - b
    positive = np.where(difference > 0, difference, 0)  # NaN gives 0
    if to.kind == "f":
        positive = np.where(np.isinf(positive), positive, np.minimum(positive, np.finfo(to).max))
    return cast(positive, to, "NONE")
