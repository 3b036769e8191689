"""Intervals that are kept from widening, by the gap between runs in f32 and a run in f64.

Plain intervals assume that every error is as large as it may be and that none cancels, so they widen with
each step of a deep chain. Here the kernel also runs a few times in f32, with a random error of the promised
size in every op. Where an interval has grown far wider than those runs stray, it is cut back.
"""

from __future__ import annotations

from collections.abc import Callable, Mapping
from dataclasses import dataclass
from functools import partial

import numpy as np

from ascdsl.backends.program import Numbers
from ascdsl.backends.reference import fold
from ascdsl.backends.reference.casts import is_float, widened
from ascdsl.backends.reference.interpreter import Axes, Interpreter
from ascdsl.backends.runner import Array
from ascdsl.builtins import ELEMENTWISE, REDUCTIONS
from ascdsl.builtins.scans import running
from ascdsl.dialects import flow, tensor
from ascdsl.diff import intervals
from ascdsl.diff.bounds import Bounds, Fold
from ascdsl.diff.intervals import Interval
from ascdsl.diff.products import rounding_error

RUNS = 8  # in f32
_GAPS = 8  # a cut interval reaches this many root-mean-square gaps to either side
_TOO_WIDE = 4 * _GAPS  # in gaps; chance alone does not make the gap this small a part of a tight interval


@dataclass(frozen=True)
class Traced:
    allowed: Interval
    # The run in f64, then those in f32. Integers and rounded values have none, because a value near a tie
    # may go either way, however well the runs agree.
    runs: list[Array] | None = None

    def all_runs(self) -> list[Array]:
        """NaN marks an element about which the runs say nothing."""
        if self.runs is not None:
            return self.runs
        low, high = widened(self.allowed.low), widened(self.allowed.high)
        return [low if self.allowed.is_point else np.where(low == high, low, np.nan)] * (1 + RUNS)


class NarrowedBounds(Interpreter[Traced]):
    def __init__(self, kernel: flow.Kernel, numbers: Numbers, tensors: Mapping[str, Array]) -> None:
        super().__init__(kernel, numbers, tensors)
        self.bounds = Bounds(kernel, numbers, tensors)
        self.bounds.numbers = self.numbers  # it never runs the ops that bind further names
        self.random = np.random.default_rng(0)

    def load(self, array: Array) -> Traced:
        return Traced(self.bounds.load(array))

    def move(self, function: Callable[..., Array], *values: Traced) -> Traced:
        allowed = self.bounds.move(function, *(value.allowed for value in values))
        if all(value.runs is None for value in values):
            return Traced(allowed)
        return Traced(allowed, _each_run(function, *values))

    def indices(self, value: Traced) -> Array:
        return self.bounds.indices(value.allowed)

    def map(self, function: str, *values: Traced) -> Traced:
        builtin, allowed = (
            ELEMENTWISE[function],
            self.bounds.map(function, *(value.allowed for value in values)),
        )
        if not is_float(allowed.low) or allowed.is_point or builtin.jumps:
            return Traced(allowed)
        if function == "where":
            must, may = values[0].allowed.low, values[0].allowed.high
            return Traced(
                allowed, _each_run(lambda a, b: np.where(must, a, np.where(may, np.nan, b)), *values[1:])
            )
        runs = _each_run(builtin.meaning, *values)
        if not builtin.accuracy and builtin.monotonicity and builtin.monotonicity.rises:  # as `relu` does
            return self._past_corner(allowed, runs)
        centres = {id(value): Interval.exactly(value.all_runs()[0]) for value in values}
        error = _half_width(intervals.apply(function, *(centres[id(value)] for value in values)))
        # A generous bound is the most that the function may stray, and any other is what it usually does.
        usual = error / _GAPS if builtin.accuracy and builtin.accuracy.is_generous else error
        return _narrowed(allowed, self._disturbed(runs, usual))

    def cast(self, value: Traced, dtype: str) -> Traced:
        return Traced(self.bounds.cast(value.allowed, dtype), value.runs if dtype == "f32" else None)

    def bitcast(self, value: Traced, source: str, target: str) -> Traced:
        return Traced(self.bounds.bitcast(value.allowed, source, target))

    def fold(self, function: str, value: Traced, axes: Axes) -> Traced:
        allowed = self.bounds.fold(function, value.allowed, axes)
        return self._combined(function, value, allowed, partial(fold, axes=axes))

    def scan(self, function: str, value: Traced, axis: int) -> Traced:
        allowed = self.bounds.scan(function, value.allowed, axis)
        return self._combined(function, value, allowed, partial(running, axis=axis))

    def search(self, table: Traced, values: Traced, right: bool) -> Traced:
        return Traced(self.bounds.search(table.allowed, values.allowed, right))

    def matmul(self, left: Traced, right: Traced) -> Traced:
        allowed = self.bounds.matmul(left.allowed, right.allowed)
        if not is_float(allowed.low):
            return Traced(allowed)
        a, b = (np.abs(each.all_runs()[0]) for each in (left, right))
        error = rounding_error(a @ b, a.shape[-1])
        return _narrowed(allowed, self._disturbed(_each_run(np.matmul, left, right), error / _GAPS))

    def _combined(self, function: str, value: Traced, allowed: Interval, over: Fold) -> Traced:
        if not is_float(allowed.low) or allowed.is_point:
            return Traced(allowed)
        runs = _each_run(partial(over, function), value)
        if not (accuracy := REDUCTIONS[function].accuracy):
            return self._past_corner(allowed, runs)
        error = over("sum", np.abs(value.all_runs()[0])) * accuracy
        return _narrowed(allowed, self._disturbed(runs, error / _GAPS))

    def take(self, table: Traced, index: Traced, fill: Traced, dtype: str) -> Traced:
        allowed = self.bounds.take(table.allowed, index.allowed, fill.allowed, dtype)
        return Traced(
            allowed, super().take(table, index, fill, dtype).runs if index.allowed.is_point else None
        )

    def scatter(self, target: Traced, index: Traced, rows: Traced, dtype: str) -> Traced:
        return Traced(self.bounds.scatter(target.allowed, index.allowed, rows.allowed, dtype))

    def unless_known(self, value: Traced, offsets: Traced, dtype: str) -> Traced:
        return Traced(self.bounds.unless_known(value.allowed, offsets.allowed, dtype))

    def take_along(self, op: tensor.TakeAlong, table: Traced, index: Traced) -> Traced:
        allowed = self.bounds.take_along(op, table.allowed, index.allowed)
        return Traced(allowed, super().take_along(op, table, index).runs if index.allowed.is_point else None)

    def sort(self, op: tensor.Sort, x: Traced) -> Traced:
        return Traced(self.bounds.sort(op, x.allowed))

    def scatter_along(self, op: tensor.ScatterAlong, target: Traced, index: Traced, values: Traced) -> Traced:
        return Traced(self.bounds.scatter_along(op, target.allowed, index.allowed, values.allowed))

    def _disturbed(self, runs: list[Array], error: Array) -> list[Array]:
        noises = (self.random.standard_normal(np.shape(error), np.float32) for _ in range(RUNS))
        return [
            runs[0],
            *(np.asarray(run + error * n, np.float32) for run, n in zip(runs[1:], noises, strict=True)),
        ]

    def _past_corner(self, allowed: Interval, runs: list[Array]) -> Traced:
        """All runs may have fallen on the flat side of a corner that a backend does not."""
        reach = _half_width(allowed)
        return Traced(
            allowed, self._disturbed(runs, np.where(reach > _TOO_WIDE * _gap(runs), reach / _GAPS, 0))
        )


def _each_run(function: Callable[..., Array], *values: Traced) -> list[Array]:
    return [function(*map(widened, run)) for run in zip(*(value.all_runs() for value in values), strict=True)]


def _half_width(x: Interval) -> Array:
    return np.asarray(np.where(x.low == x.high, 0, (widened(x.high) - widened(x.low)) / 2))


def _gap(runs: list[Array]) -> Array:
    return np.asarray(np.sqrt(sum((run - runs[0]) ** 2 for run in runs[1:]) / RUNS))


def _narrowed(allowed: Interval, runs: list[Array]) -> Traced:
    gap, reach = _gap(runs) + 2.0**-126, _half_width(allowed)
    cut = (reach > _TOO_WIDE * gap) & np.isfinite(reach) & ~allowed.nan & allowed.holds(runs[0])
    low = np.where(cut, np.maximum(allowed.low, runs[0] - _GAPS * gap), allowed.low)
    high = np.where(cut, np.minimum(allowed.high, runs[0] + _GAPS * gap), allowed.high)
    return Traced(Interval.between(low, high, allowed.nan), runs)
