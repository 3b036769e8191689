"""Interval arithmetic with the accuracy that the language promises for each function."""

from __future__ import annotations

import itertools
from collections.abc import Callable
from dataclasses import dataclass
from functools import partial, reduce

import numpy as np

from ascdsl.backends.reference.casts import is_float, overflowed, widened
from ascdsl.backends.runner import NUMPY_TYPES, Array
from ascdsl.builtins import ELEMENTWISE
from ascdsl.builtins.elementwise import LARGEST_ANGLE
from ascdsl.builtins.record import Builtin
from ascdsl.diff.integers import integer_ends
from ascdsl.dtypes import F32_MAX, FLOATS, integer_range


@dataclass(frozen=True)
class Interval:
    """What each element may be: a number from `low` to `high`, or NaN where `nan` says so.

    Where it can only be NaN, both ends are NaN. The ends are one object if every element is certain.
    """

    low: Array
    high: Array
    nan: Array

    @staticmethod
    def exactly(value: Array) -> Interval:
        value = np.asarray(value)
        return Interval(value, value, np.isnan(value) if is_float(value) else np.zeros(value.shape, bool))

    @staticmethod
    def between(low: Array, high: Array, nan: Array | bool = False) -> Interval:
        low, high = np.asarray(low), np.asarray(high)
        return Interval(low, high, np.asarray(nan | (low != low)))

    @property
    def is_point(self) -> bool:
        return self.low is self.high

    def widened(self) -> Interval:
        low = widened(self.low)
        return Interval(low, low if self.is_point else widened(self.high), self.nan)

    def holds(self, value: Array | float) -> Array:
        return np.asarray((self.low <= value) & (value <= self.high))

    def reshaped(self, shape: tuple[int, ...]) -> Interval:
        low = self.low.reshape(shape)
        high = low if self.is_point else self.high.reshape(shape)
        return Interval(low, high, np.broadcast_to(self.nan, self.low.shape).reshape(shape))

    def within(self, other: Interval) -> Interval:
        """What both allow."""
        a, b = self.widened(), other.widened()
        return Interval.between(np.maximum(a.low, b.low), np.minimum(a.high, b.high), a.nan & b.nan)

    def unless(self, unknown: Array, dtype: str) -> Interval:
        """Anything of the type where `unknown`, and this elsewhere."""
        if not unknown.any():
            return self
        known = self.widened()
        if dtype in FLOATS:
            lowest, highest, nan = np.array(-np.inf), np.array(np.inf), self.nan | unknown
        else:
            ends = np.array((0, 1) if dtype == "bool" else integer_range(dtype), NUMPY_TYPES[dtype])
            lowest, highest, nan = ends[0], ends[1], self.nan
        return Interval.between(
            np.where(unknown, lowest, known.low), np.where(unknown, highest, known.high), nan
        )


def apply(function: str, *operands: Interval) -> Interval:
    """What an element-wise function may give."""
    builtin = ELEMENTWISE[function]
    wide = {id(operand): operand.widened() for operand in operands}  # `x * x` stays a square
    values = [wide[id(operand)] for operand in operands]
    is_exact = builtin.accuracy is None or not is_float(values[-1].low)
    if is_exact and all(value.is_point for value in values):
        return Interval.exactly(builtin.meaning(*(value.low for value in values)))
    if function in _ANY_TYPE:
        return _ANY_TYPE[function](*values)
    if not is_float(values[-1].low):
        return _integer(builtin, *values)
    return (
        _FLOAT[function](*values) if function in _FLOAT else _inexact(_extremes(builtin, *values), function)
    )


def _inexact(x: Interval, function: str) -> Interval:
    """With the function's error, which never changes a sign."""
    if (accuracy := ELEMENTWISE[function].accuracy) is None:
        return x
    low = x.low * (1 - np.copysign(accuracy.relative, x.low)) - accuracy.absolute
    high = x.high * (1 + np.copysign(accuracy.relative, x.high)) + accuracy.absolute
    low = np.where((low < 0) & (x.low >= 0), 0, low)
    high = np.where((high > 0) & (x.high <= 0), 0, high)
    return Interval(overflowed(low), overflowed(high), x.nan)


def _extremes(builtin: Builtin, x: Interval, *others: Interval) -> Interval:
    """The range of a function's true values, from its monotonicity."""
    assert builtin.monotonicity, f"{builtin.name} needs a monotonicity, or a rule here"
    rises, turns, start = builtin.monotonicity
    if (outside := x.low < start).any():
        x = Interval(np.where(outside & (x.high >= start), start, x.low), x.high, x.nan | outside)
    return _rising(builtin.meaning, x, *others) if rises else _turning(builtin.meaning, turns, x)


def _rising(function: Callable[..., Array], *operands: Interval) -> Interval:
    low = function(*(x.low for x in operands))
    high = low if all(x.is_point for x in operands) else function(*(x.high for x in operands))
    return Interval.between(low, high, reduce(np.logical_or, (x.nan for x in operands)))


def _turning(function: Callable[..., Array], turns: tuple[float, ...], x: Interval) -> Interval:
    """The extremes are at the ends and at the turns."""
    values = ends = _corners(function, x)
    if not x.is_point:
        values = ends + [np.where(x.holds(turn), function(np.array(turn, float)), ends[0]) for turn in turns]
        if (np.isinf(x.low) | np.isinf(x.high)).any():  # where it may be NaN, as `silu(-inf)` is
            values += [function(np.clip(limit, x.low, x.high)) for limit in (-F32_MAX, F32_MAX)]
    if is_float(ends[0]):
        return _hull(values, x.nan | np.isnan(ends[0]) | np.isnan(ends[-1]))
    return _hull([*values, np.where(x.nan, function(np.array(np.nan)), ends[0])], False)


def _corners(function: Callable[..., Array], *operands: Interval) -> list[Array]:
    ends = [(x.low,) if x.is_point else (x.low, x.high) for x in operands]
    return [function(*corner) for corner in itertools.product(*ends)]


def _hull(values: list[Array], nan: Array | bool) -> Interval:
    return Interval.between(reduce(np.fmin, values), reduce(np.fmax, values), nan)


def _negated(x: Interval) -> Interval:
    high = -x.low
    return Interval.between(high if x.is_point else -x.high, high, x.nan)


def _magnitude(x: Interval) -> Interval:
    if x.is_point:
        return Interval.exactly(np.abs(x.low))
    ends = np.abs(x.low), np.abs(x.high)
    return Interval.between(np.where(x.holds(0), 0, np.minimum(*ends)), np.maximum(*ends), x.nan)


def _rounded(function: str, result: Interval, a: Interval, b: Interval) -> Interval:
    """Arithmetic on certain operands is certain if f32 holds its result. So ties are checked too."""
    exact = (a.low == a.high) & (b.low == b.high) & (result.low.astype(np.float32) == result.low)
    if exact.all():
        return Interval.exactly(result.low) if not result.nan.any() else result
    loose = _inexact(result, function)
    if not exact.any():
        return loose
    return Interval(
        np.where(exact, result.low, loose.low), np.where(exact, result.high, loose.high), result.nan
    )


def _add(a: Interval, b: Interval) -> Interval:
    cancels = np.isnan(a.low + b.high) | np.isnan(a.high + b.low)
    return _rounded("add", _hull([a.low + b.low, a.high + b.high], a.nan | b.nan | cancels), a, b)


def _product(a: Interval, b: Interval) -> Interval:
    if a is b:
        size = _magnitude(a)
        return Interval.between(size.low * size.low, size.high * size.high, a.nan)
    corners, nan = _corners(np.multiply, a, b), a.nan | b.nan
    for x, y in ((a, b), (b, a)):
        if (infinite := np.isinf(y.low) | np.isinf(y.high)).any():
            zero_times_infinity = x.holds(0) & infinite
            nan = nan | zero_times_infinity
            corners.append(np.where(zero_times_infinity & (y.low < y.high), 0, np.nan))
    return _hull(corners, nan)


def _divide(a: Interval, b: Interval) -> Interval:
    # A zero's sign is unspecified, so its reciprocal is either infinity.
    pole = b.holds(0)
    inverse = Interval(np.where(pole, -np.inf, 1 / b.high), np.where(pole, np.inf, 1 / b.low), b.nan)
    return _inexact(_product(a, inverse), "div")


def _divide_truly(a: Interval, b: Interval) -> Interval:
    loose, quotient = _divide(a, b), a.low / b.low
    exact = (a.low == a.high) & (b.low == b.high) & (b.low != 0) & (quotient.astype(np.float32) == quotient)
    return Interval(np.where(exact, quotient, loose.low), np.where(exact, quotient, loose.high), loose.nan)


def _power(x: Interval, y: Interval) -> Interval:
    may_be_one = np.where(x.holds(1) | y.holds(0), 1, np.nan)
    size = _inexact(_hull([*_corners(np.power, _magnitude(x), y), may_be_one], False), "pow")
    certain, below_zero = y.low == y.high, x.low < 0
    whole = certain & (np.rint(y.low) == y.low)
    odd = whole & (y.low % 2 == 1)
    may_be_negative = (x.low <= 0) & (odd | ~certain)
    high = np.where(odd & (x.high < 0), -size.low, size.high)
    low = np.where(may_be_negative, -size.high, size.low)
    only_nan = certain & ~whole & (x.high < 0) & (x.low > -np.inf)
    is_one = ((y.low == 0) & certain & ~y.nan) | ((x.low == 1) & (x.high == 1) & ~x.nan)
    nan = ((x.nan | y.nan) & ~is_one) | (below_zero & ~whole)
    return Interval.between(np.where(only_nan, np.nan, low), np.where(only_nan, np.nan, high), nan)


def _wave(function: str, peak: float, x: Interval) -> Interval:
    """It is 1 at `peak` and -1 half a turn later. Unlike other errors, its own may change a sign."""
    meaning, accuracy = ELEMENTWISE[function].meaning, ELEMENTWISE[function].accuracy
    assert accuracy
    ends = np.maximum(x.low, -LARGEST_ANGLE), np.minimum(x.high, LARGEST_ANGLE)

    def reaches(angle: float) -> Array:
        first, last = ((end - angle) / (2 * np.pi) for end in ends)
        return np.asarray(np.ceil(first) <= last)

    values = _hull([meaning(end) for end in ends], False)
    low = np.where(reaches(peak + np.pi), -1, np.maximum(values.low - accuracy.absolute, -1))
    high = np.where(reaches(peak), 1, np.minimum(values.high + accuracy.absolute, 1))
    low, high = (np.where(ends[0] <= ends[1], end, np.nan) for end in (low, high))
    return Interval.between(low, high, x.nan | (ends[0] != x.low) | (ends[1] != x.high))


def _integer(builtin: Builtin, *operands: Interval) -> Interval:
    if operands[0].low.dtype == bool:
        return _hull(_corners(builtin.meaning, *operands), False)
    ends = np.broadcast_arrays(*(end for x in operands for end in (x.low, x.high)))
    lows, highs = ends[::2], ends[1::2]
    low = np.array(builtin.meaning(*lows))
    high, doubtful = low.copy(), np.not_equal(lows, highs).any(axis=0)
    if doubtful.any():
        pairs = ((a[doubtful], b[doubtful]) for a, b in zip(lows, highs, strict=True))
        low[doubtful], high[doubtful] = integer_ends(builtin, low.dtype, *pairs)
    return Interval.between(low, high)


def _less(function: str, a: Interval, b: Interval) -> Interval:
    compare = ELEMENTWISE[function].meaning
    return Interval.between(compare(a.high, b.low) & ~a.nan & ~b.nan, compare(a.low, b.high))


def _equal(a: Interval, b: Interval) -> Interval:
    same = True if a is b else (a.low == b.high) & (a.high == b.low)
    return Interval.between(same & ~a.nan & ~b.nan, (a.low <= b.high) & (b.low <= a.high))


def _where(condition: Interval, a: Interval, b: Interval) -> Interval:
    must, may = condition.low, condition.high
    low = np.where(must, a.low, np.where(may, np.fmin(a.low, b.low), b.low))
    high = np.where(must, a.high, np.where(may, np.fmax(a.high, b.high), b.high))
    return Interval.between(low, high, (may & a.nan) | (~must & b.nan))


# The functions whose monotonicity does not give their range.
_ANY_TYPE: dict[str, Callable[..., Interval]] = {
    "lt": partial(_less, "lt"),
    "le": partial(_less, "le"),
    "gt": lambda a, b: _less("lt", b, a),
    "ge": lambda a, b: _less("le", b, a),
    "eq": _equal,
    "ne": lambda a, b: apply("not", _equal(a, b)),
    "where": _where,
}
_FLOAT: dict[str, Callable[..., Interval]] = {
    "add": _add,
    "sub": lambda a, b: _add(a, _negated(b)),
    "mul": lambda a, b: _rounded("mul", _product(a, b), a, b),
    "div": _divide,
    "true_div": _divide_truly,
    "pow": _power,
    "sin": partial(_wave, "sin", np.pi / 2),
    "cos": partial(_wave, "cos", 0),
    "rsqrt": lambda x: _divide(Interval.exactly(np.array(1.0)), apply("sqrt", x)),  # either infinity for 0
}
