"""Element-wise functions and casts, in float64 and wrapping i32."""

import math
from collections.abc import Callable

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


def _one_by_one(function: Callable[[float], float]) -> Callable[[Array], Array]:
    return lambda x: np.fromiter(map(function, np.ravel(x).data), np.float64, np.size(x)).reshape(np.shape(x))


_erfc = _one_by_one(math.erfc)


def _sigmoid(x: Array) -> Array:
    return np.asarray(1 / (1 + np.exp(-x)))


_SAME_NAME = "maximum minimum exp log sqrt floor ceil rint trunc exp2 expm1 log2 log10 log1p tanh sign abs"

FUNCTIONS: dict[str, Callable[..., Array]] = {
    **{name: getattr(np, name) for name in f"{_SAME_NAME} add isnan where".split()},
    "sub": np.subtract,
    "mul": np.multiply,
    "div": np.divide,
    "true_div": np.divide,
    "pow": np.power,
    "neg": np.negative,
    "rsqrt": lambda x: 1 / np.sqrt(x),
    "erf": _one_by_one(math.erf),
    "sigmoid": _sigmoid,
    "silu": lambda x: x * _sigmoid(x),
    # Neither is written with `1 + erf` or `1 + tanh`, which cancel for negative x.
    "gelu": lambda x: x * _erfc(x * -math.sqrt(0.5)) / 2,
    "gelu_tanh": lambda x: x * _sigmoid(2 * math.sqrt(2 / math.pi) * (x + 0.044715 * x * x * x)),
    "softplus": lambda x: np.maximum(x, 0) + np.log1p(np.exp(-np.abs(x))),
    "relu": lambda x: np.maximum(x, x.dtype.type(0)),  # beside a plain 0, NumPy 1 widens a scalar i32
    "clamp": lambda x, low, high: np.minimum(np.maximum(x, low), high),
    "lt": np.less,
    "le": np.less_equal,
    "gt": np.greater,
    "ge": np.greater_equal,
    "eq": np.equal,
    "ne": np.not_equal,
    "and": np.bitwise_and,
    "or": np.bitwise_or,
    "not": np.invert,
    "join_words": lambda low, high: high.astype(np.int64) << 32 | low.astype(np.uint32),
    "shift_left": np.left_shift,
    "shift_right": np.right_shift,
}
