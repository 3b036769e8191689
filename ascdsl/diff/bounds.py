"""A kernel run on intervals: for each element of each result, everything that a correct backend may give.

One tolerance for a whole tensor cannot do this. It must be tight enough for an 8-bit `rsqrt`, and yet a
sum that cancels, or a value on a rounding tie or a threshold, may rightly be far off.
"""

from collections.abc import Callable
from functools import partial

import numpy as np

from ascdsl.backends.reference import fold
from ascdsl.backends.reference.casts import OVERFLOW, convert, is_float, overflowed, widened
from ascdsl.backends.reference.interpreter import Axes, Interpreter
from ascdsl.backends.runner import NUMPY_TYPES, Array
from ascdsl.builtins import REDUCTIONS
from ascdsl.builtins.meanings import as_rows
from ascdsl.builtins.record import SUBNORMAL
from ascdsl.builtins.reductions import Over
from ascdsl.builtins.scans import running
from ascdsl.dialects import tensor
from ascdsl.dialects.base import dtype_of
from ascdsl.diff import intervals
from ascdsl.diff.intervals import Interval
from ascdsl.diff.products import product
from ascdsl.diff.scatters import scattered
from ascdsl.diff.searches import searched
from ascdsl.diff.sorts import sorted_positions, sorted_values
from ascdsl.dtypes import F32_MIN_NORMAL, FLOATS

Fold = Callable[[str, Array], Array]  # a basic reduction by its name, over some axes or as a scan

_SUM_ERROR = REDUCTIONS["sum"].accuracy
_INFINITY_RANK, _NAN_RANK = 1e300, 1e301  # how argmax orders them


class Bounds(Interpreter[Interval]):
    """A float that was computed is float64. One in its stored type still has its bits."""

    def load(self, array: Array) -> Interval:
        return Interval.exactly(array)

    def move(self, function: Callable[..., Array], *values: Interval) -> Interval:
        if all(value.is_point for value in values) and len({value.low.dtype for value in values}) == 1:
            return Interval.exactly(function(*(value.low for value in values)))
        wide = [value.widened() for value in values]
        low, high = function(*(x.low for x in wide)), function(*(x.high for x in wide))
        return Interval.between(low, high, function(*(x.nan for x in wide)))

    def indices(self, value: Interval) -> Array:
        return value.low

    def map(self, function: str, *values: Interval) -> Interval:
        return intervals.apply(function, *values)

    def cast(self, value: Interval, dtype: str) -> Interval:
        if value.low.dtype == NUMPY_TYPES[dtype]:
            return value
        if dtype == "bool":
            return self.map("ne", value, self.load(np.zeros((), widened(value.low).dtype)))
        if dtype == "bf16" and not is_float(value.low):  # the chip has only the way through f32
            direct, indirect = _converted(value, dtype), _converted(_converted(value, "f32"), dtype)
            return Interval.between(
                np.minimum(direct.low, indirect.low), np.maximum(direct.high, indirect.high)
            )
        result = _converted(value, dtype)
        if dtype in FLOATS or value.is_point or not value.nan.any():
            return result
        low = np.where(value.nan, np.minimum(result.low, 0), result.low)
        return Interval.between(low, np.where(value.nan, np.maximum(result.high, 0), result.high))

    def bitcast(self, value: Interval, source: str, target: str) -> Interval:
        low, high = (convert(end, source).view(NUMPY_TYPES[target]) for end in (value.low, value.high))
        if value.is_point and value.low.dtype != np.float64:
            return Interval.exactly(low)
        if source in FLOATS and target not in FLOATS:
            # A computed zero has either sign, and a computed NaN any bits. Other floats keep their order.
            ordered = Interval.between(np.minimum(low, high), np.maximum(low, high))
            return ordered.unless(np.asarray(value.holds(0) | value.nan), target)
        return Interval.exactly(low).unless(np.asarray((value.low != value.high) | value.nan), target)

    def fold(self, function: str, value: Interval, axes: Axes) -> Interval:
        x = value.widened()
        if function in ("argmax", "argmin") and not x.is_point:
            return _argmax(x if function == "argmax" else _reversed(x), axes)
        return _combined(function, x, partial(fold, axes=axes))

    def scan(self, function: str, value: Interval, axis: int) -> Interval:
        return _combined(function, value.widened(), partial(running, axis=axis))

    def search(self, table: Interval, values: Interval, right: bool) -> Interval:
        return searched(table, values, right)

    def matmul(self, left: Interval, right: Interval) -> Interval:
        return product(left, right)

    def reduce(self, function: str, value: Interval, over: Over) -> Interval:
        result = super().reduce(function, value, over)
        return self._variance(value.widened(), over, result) if function == "var" else result

    def _variance(self, x: Interval, over: Over, loose: Interval) -> Interval:
        """Step by step, the mean's error counts in full. In truth only its square does."""

        def mean(values: Array) -> Array:
            return fold("sum", values, over.axes) / np.float64(over.elements)

        middle = (x.low + x.high) / 2
        size = mean(np.abs(middle))
        deviation = np.sqrt(mean((middle - mean(middle)) ** 2))
        # The means of a streamed row's pieces are each rounded, which is like disturbing the elements.
        doubt = np.sqrt(mean((x.high - middle) ** 2)) + size * 1e-6
        low = np.maximum(deviation - doubt, 0) ** 2 * (1 - 2 * _SUM_ERROR) - 2.0**-126
        high = ((deviation + doubt) ** 2 + (size * _SUM_ERROR) ** 2) * (1 + 2 * _SUM_ERROR) + 2.0**-126
        finite = np.isfinite(loose.high)
        return Interval.between(
            np.where(finite, np.fmax(loose.low, low), loose.low),
            np.where(finite, np.fmin(loose.high, high), loose.high),
            loose.nan,
        )

    def take(self, table: Interval, index: Interval, fill: Interval, dtype: str) -> Interval:
        result = super().take(table, index, fill, dtype)
        return result.unless(_along_rows(index.low != index.high, table.low.ndim - 1), dtype)

    def take_along(self, op: tensor.TakeAlong, table: Interval, index: Interval) -> Interval:
        result = super().take_along(op, table, index)
        return result.unless(np.broadcast_to(index.low != index.high, result.low.shape), dtype_of(op.result))

    def sort(self, op: tensor.Sort, x: Interval) -> Interval:
        if x.is_point:
            return super().sort(op, x)
        bounds = sorted_positions if op.gives == "positions" else sorted_values
        return bounds(op, x.widened(), self.shape(op.result)[op.axis])

    def scatter_along(
        self, op: tensor.ScatterAlong, target: Interval, index: Interval, values: Interval
    ) -> Interval:
        dtype = dtype_of(op.result)
        return scattered(op, self.cast(target, dtype), index, self.cast(values, dtype))

    def unless_known(self, value: Interval, offsets: Interval, dtype: str) -> Interval:
        return value.unless(np.broadcast_to((offsets.low != offsets.high).any(), value.low.shape), dtype)

    def scatter(self, target: Interval, index: Interval, rows: Interval, dtype: str) -> Interval:
        """A row that an uncertain index may name can hold anything."""
        count = len(target.low)
        first = np.clip(index.low.ravel().astype(np.int64), 0, count)
        past = np.clip(index.high.ravel().astype(np.int64), -1, count - 1) + 1
        weight = (index.low != index.high).ravel()
        changes = np.bincount(first, weight, count + 1) - np.bincount(past, weight, count + 1)
        unknown = np.cumsum(changes)[:count] > 0
        return (
            super()
            .scatter(target, index, rows, dtype)
            .unless(_along_rows(unknown, target.low.ndim - 1), dtype)
        )


def _along_rows(flags: Array, row_rank: int) -> Array:
    return np.reshape(flags, np.shape(flags) + (1,) * row_rank)


def _converted(value: Interval, dtype: str) -> Interval:
    def end(x: Array) -> Array:
        return widened(convert(x, dtype))

    if value.is_point:
        return Interval.exactly(end(value.low))
    return Interval.between(end(value.low), end(value.high), value.nan & (dtype in FLOATS))


def _combined(function: str, x: Interval, over: Fold) -> Interval:
    if function == "sum" and is_float(x.low):
        return _sum(x, over)
    if function == "prod" and is_float(x.low):
        return _product(x, over)
    if x.is_point:
        return Interval.exactly(over(function, x.low))
    if function in ("sum", "prod"):
        return _wrapping(function, x, over)
    assert REDUCTIONS[function].rises, f"{function} needs a rule here"
    return Interval.between(over(function, x.low), over(function, x.high), over("any", x.nan))


def _sum(x: Interval, over: Fold) -> Interval:
    """In any order, so a partial sum may overflow where the whole does not."""
    finite_low, finite_high = (np.clip(end, -OVERFLOW, OVERFLOW) for end in (x.low, x.high))
    upward = over("sum", np.maximum(finite_high, 0))
    downward = -over("sum", np.minimum(finite_low, 0))
    error = (upward + downward) * _SUM_ERROR + SUBNORMAL
    if x.is_point:  # f32 holds every partial sum of small whole numbers
        error = np.where(over("all", np.rint(x.low) == x.low) & (upward + downward <= 2**24), 0, error)
    reaches_top, reaches_bottom = (total * (1 + _SUM_ERROR) >= OVERFLOW for total in (upward, downward))
    # One infinite term decides the sum, unless that is NaN.
    is_top, is_bottom = over("any", x.low == np.inf), over("any", x.high == -np.inf)
    low = np.where(reaches_bottom, -np.inf, over("sum", finite_low) - error)
    high = np.where(reaches_top, np.inf, over("sum", finite_high) + error)
    low, high = (
        np.where(downward == 0, np.maximum(low, 0), low),
        np.where(upward == 0, np.minimum(high, 0), high),
    )
    only_nan = np.isnan(upward) | (is_top & is_bottom)
    low, high = (
        np.select([only_nan, is_top, is_bottom], [np.nan, np.inf, -np.inf], overflowed(end))
        for end in (low, high)
    )
    return Interval.between(low, high, over("any", x.nan) | (reaches_top & reaches_bottom))


def _product(x: Interval, over: Fold) -> Interval:
    """In any order, so a partial product may overflow or underflow where the whole does not."""
    size, count = intervals.apply("abs", x), over("sum", np.ones(x.low.shape))
    upward, downward = (
        over("prod", np.maximum(size.high, 1)),
        over("prod", np.minimum(size.low, 1)),
    )
    error = np.expm1(np.maximum(count - 1, 0) * 2.0**-24)  # a rounding for each factor
    overflows, underflows = upward * (1 + error) >= OVERFLOW, downward * (1 - error) < F32_MIN_NORMAL
    lost = np.where(underflows & over("all", size.high > 0), upward * count * SUBNORMAL, 0)
    low = np.where(underflows, 0, overflowed(over("prod", size.low) * (1 - np.minimum(error, 1))))
    high = np.where(overflows, np.inf, (over("prod", size.high) + lost) * (1 + error))
    either_sign = over("any", (x.low < 0) & (x.high >= 0))
    negative = over("sum", (x.high < 0).astype(np.int64)) % 2 == 1
    ends = np.where(negative | either_sign, -high, low), np.where(negative & ~either_sign, -low, high)
    low, high = (np.where(np.isnan(upward), np.nan, end) for end in ends)
    return Interval.between(low, high, over("any", x.nan) | (overflows & underflows))


def _wrapping(function: str, x: Interval, over: Fold) -> Interval:
    """A sum or product of integers, some of which are in doubt."""
    low, high = (over(function, end) for end in (x.low, x.high))
    size = over(function, np.maximum(np.abs(x.low.astype(float)), np.abs(x.high.astype(float))))
    rises = function == "sum" or over("all", x.low >= 0)
    is_ordered = rises & (size < 0.999 * np.iinfo(low.dtype).max)
    unknown = over("any", x.low != x.high) & ~is_ordered
    return Interval.between(low, high).unless(np.asarray(unknown), f"i{8 * low.itemsize}")


def _reversed(x: Interval) -> Interval:
    """In the opposite order. NaN still comes first."""
    flip = np.negative if is_float(x.low) else np.invert
    return Interval(flip(x.high), flip(x.low), x.nan)


def _argmax(x: Interval, axes: Axes) -> Interval:
    """From the first to the last position that could be the first maximum."""
    low, high = x.low, x.high
    if is_float(low):
        low, high = (np.clip(end, -_INFINITY_RANK, _INFINITY_RANK) for end in (low, high))
        low, high = np.where(np.isnan(low), _NAN_RANK, low), np.where(x.nan, _NAN_RANK, high)
    (low, shape), (high, _) = as_rows(low, axes), as_rows(high, axes)
    if not low.size:
        return Interval.exactly(np.zeros(shape, np.int32))
    best_so_far = np.maximum.accumulate(low, axis=-1)
    possible = high >= best_so_far[:, -1:]
    possible[:, 1:] &= high[:, 1:] > best_so_far[:, :-1]
    first, last = possible.argmax(axis=-1), low.shape[-1] - 1 - possible[:, ::-1].argmax(axis=-1)
    return Interval.between(first.astype(np.int32).reshape(shape), last.astype(np.int32).reshape(shape))
