"""The range of an element-wise function of integers whose values are in doubt."""

from itertools import product
from typing import Any

import numpy as np

from ascdsl.backends.runner import Array
from ascdsl.builtins.record import Builtin

Ends = tuple[Array, Array]
_UNORDERED = ("and", "or", "xor", "join_words")


def integer_ends(builtin: Builtin, dtype: np.dtype[Any], *operands: Ends) -> Ends:
    """The lowest and highest results. Those that may have wrapped are the ends of their type."""
    limits = np.iinfo(dtype)
    if builtin.name in _UNORDERED:
        return np.array(limits.min, dtype), np.array(limits.max, dtype)
    exact = [(low.astype(object), high.astype(object)) for low, high in operands]  # Python's never wrap
    candidates = np.array(_candidates(builtin, limits.bits, *exact))
    low, high = candidates.min(axis=0), candidates.max(axis=0)
    wraps = (low < limits.min) | (high > limits.max)
    return np.where(wraps, limits.min, low).astype(dtype), np.where(wraps, limits.max, high).astype(dtype)


def _candidates(builtin: Builtin, bits: int, *operands: Ends) -> list[Array]:
    """Results among which the extremes are."""
    match builtin.name, operands:
        case "abs", [x]:
            return [abs(each) for each in _around(x, 0)]
        case "low_word", [x]:
            return [end - ((x[0] + 2**31) >> 32 << 32) for end in x]
        case "high_word", [x]:
            return [end >> 32 for end in x]
        case "floor_div", [x, divisor]:
            return [_quotient(end, each) for end in x for each in _around(divisor, -1, 0, 1)]
        case "mod", [x, (low, high)]:
            keeps_order = (low == high) & (low != 0) & (_quotient(x[0], low) == _quotient(x[1], low))
            anywhere = np.minimum(low + 1, 0), np.maximum(high - 1, 0)
            rests = (end - _quotient(end, low) * low for end in x)
            return [np.where(keeps_order, *pair) for pair in zip(rests, anywhere, strict=True)]
        case (("shift_left" | "shift_right"), [x, count]):
            counts = _around(count, -1, 0, bits - 1, bits)
            return [_shifted(builtin, end, each, bits) for end in x for each in counts]
    return [builtin.meaning(*corner) for corner in product(*operands)]


def _around(x: Ends, *turns: int) -> list[Array]:
    """The ends, and the points between them at which a function turns or jumps."""
    return [*x, *(np.minimum(np.maximum(x[0], turn), x[1]) for turn in turns)]


def _quotient(x: Array, divisor: Array) -> Array:
    return np.where(divisor == 0, 0, x // np.where(divisor == 0, 1, divisor))


def _shifted(builtin: Builtin, x: Array, count: Array, bits: int) -> Array:
    is_legal = (count >= 0) & (count < bits)
    shifted = builtin.meaning(x, np.where(is_legal, count, bits))
    return np.where(is_legal | (builtin.name == "shift_right"), shifted, 0)
