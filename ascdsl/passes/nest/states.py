"""The states that let each kind of reduction take its rows in pieces: the regions of a `nest.fold`.

A class's `first` is the reduction that the fold replaces, and `second` a later one that finishes with it.
"""

from __future__ import annotations

import math
from collections.abc import Callable, Sequence
from functools import partial, reduce
from typing import NamedTuple

from xdsl.ir import SSAValue

from ascdsl.analysis.nests import is_constant, operands_of
from ascdsl.builtins import IDENTITY
from ascdsl.dialects import nest
from ascdsl.dialects.base import dtype_of, ops, producer
from ascdsl.dialects.flow import yielded
from ascdsl.dialects.nest import Axes, axes_of
from ascdsl.dialects.nest_builder import NestBuilder
from ascdsl.dtypes import F32_MAX, integer_range
from ascdsl.symbolic.expr import Int, real

State = Sequence[SSAValue]


def identity(function: str, dtype: str) -> Int:
    if dtype == "f32":
        return real(IDENTITY[function])
    low, high = integer_range(dtype)
    return {"sum": 0, "prod": 1, "max": low, "min": high}[function]


def combined(
    b: NestBuilder,
    fold: nest.Fold,
    states: Sequence[Sequence[SSAValue]],
    merge: Callable[[str, Sequence[SSAValue]], SSAValue],
) -> list[SSAValue]:
    """Inline a fold's `combine`, for states that are separate values instead of lying along its iterator.

    `states` has a list for each part of the state. A map is applied to each value of its lists, of which
    one with a single value is broadcast. `merge(function, values)` takes the place of a reduction.
    """
    values: dict[SSAValue, Sequence[SSAValue]] = dict(zip(fold.combine.args, states, strict=True))
    for op in ops(fold.combine)[:-1]:
        operands = [values[operand] for operand in op.operands]
        if isinstance(op, nest.Constant):
            values[op.result] = [b.constant(op.value, dtype_of(op.result))]
        elif isinstance(op, nest.Reduce):
            values[op.result] = [merge(op.function, operands[0])]
        elif isinstance(op, nest.Map) and op.function == "broadcast":
            values[op.result] = [b.broadcast(each, axes_of(op.result) - {fold.var}) for each in operands[0]]
        elif isinstance(op, nest.Map) and op.function == "add" and is_constant(operands[1][0], real(0.0)):
            values[op.result] = operands[0]  # `merge` found no rounding error to add
        elif isinstance(op, nest.Map):
            count = max(map(len, operands))
            values[op.result] = [
                b.map(op.function, *(each[k % len(each)] for each in operands), dtype=dtype_of(op.result))
                for k in range(count)
            ]
    return [b.broadcast(values[part][0], axes_of(part)) for part in yielded(fold.combine)]


class OneValue:
    """A sum, product, maximum or minimum: its state is its value."""

    def __init__(self, first: nest.Reduce, second: nest.Reduce | None = None) -> None:
        self.first, self.second = first, second

    def init(self) -> list[Int]:
        return [identity(self.first.function, dtype_of(self.first.result))]

    def piece(self, b: NestBuilder, values: SSAValue) -> State:
        return [b.reduce(self.first.function, values, self.first.reduced)]

    def combine(self, b: NestBuilder, states: State, along: Axes) -> State:
        return [b.reduce(self.first.function, states[0], along)]

    def finish(self, b: NestBuilder, state: State) -> State:
        return state


class HighWordOfSum(OneValue):
    """State: the exact sum as `low + middle * 2^16 + high * 2^32`, which leaves room for carries."""

    def init(self) -> list[Int]:
        return [0, 0, 0]

    def piece(self, b: NestBuilder, values: SSAValue) -> State:
        is_bytes = any(dtype_of(source) in ("bool", "i8", "u8") for source in operands_of(values, "cast"))
        sums = [
            b.reduce("sum", half, self.first.reduced)
            for half in ([values] if is_bytes else _halves(b, values))
        ]
        return _propagate_carries(
            b, *sums, *[b.broadcast(b.constant(0, "i32"), axes_of(sums[0]))] * (3 - len(sums))
        )

    def combine(self, b: NestBuilder, states: State, along: Axes) -> State:
        return _propagate_carries(b, *(b.reduce("sum", limb, along) for limb in states))

    def finish(self, b: NestBuilder, state: State) -> State:
        *_, high = state
        return [high]


def _halves(b: NestBuilder, word: SSAValue) -> list[SSAValue]:
    """The low 16 bits, and the signed rest."""
    return [b.map("and", word, 0xFFFF), b.map("shift_right", word, 16)]


def _propagate_carries(b: NestBuilder, low: SSAValue, middle: SSAValue, high: SSAValue) -> list[SSAValue]:
    """The same sum with its first two limbs in `0..2^16 - 1`, which makes the third its high word."""
    low, carry = _halves(b, low)
    middle, carry = _halves(b, b.map("add", middle, carry))
    return [low, middle, b.map("add", high, carry)]


def high_word_of_sum(b: NestBuilder, terms: Sequence[tuple[SSAValue, Axes]]) -> SSAValue:
    """Of the exact total of some i32 values, each of which is summed over its own iterators."""
    highs = [b.reduce("sum_high", x, axes) if axes else b.map("shift_right", x, 31) for x, axes in terms]
    if len(terms) < 2:
        return highs[0] if terms else b.constant(0, "i32")
    states = []
    for term, high in zip(terms, highs, strict=True):
        low, middle = _halves(b, b.reduce("sum", *term))
        states.append([low, b.map("and", middle, 0xFFFF), high])
    limbs = (reduce(partial(b.map, "add"), limb) for limb in zip(*states, strict=True))
    *_, high = _propagate_carries(b, *limbs)
    return high


class SumOfExponentials(OneValue):
    """State: the maximum, and the sum of `exp(x - maximum)`."""

    def init(self) -> list[Int]:
        return [real(-math.inf), real(0.0)]

    def piece(self, b: NestBuilder, values: SSAValue) -> State:
        peak = b.reduce("max", values, self.first.reduced)
        return [peak, b.reduce("sum", _exp_below(b, values, peak), self.first.reduced)]

    def combine(self, b: NestBuilder, states: State, along: Axes) -> State:
        peaks, sums = states
        peak = b.reduce("max", peaks, along)
        return [peak, b.reduce("sum", b.map("mul", sums, _exp_below(b, peaks, peak)), along)]

    def finish(self, b: NestBuilder, state: State) -> State:
        peak, total = state
        nan_if_infinite = b.map("sub", peak, peak)
        return [peak, b.map("add", total, nan_if_infinite)]


def _exp_below(b: NestBuilder, values: SSAValue, peak: SSAValue) -> SSAValue:
    """A piece of only -inf must count as 0, and not as `exp(-inf - -inf)`."""
    return b.map("exp", b.map("sub", values, b.map("maximum", peak, -F32_MAX)))


class _Moments(NamedTuple):
    total: SSAValue
    size: SSAValue  # how many elements
    centre: SSAValue
    deviations: SSAValue  # the sum of `x - centre`
    large: SSAValue  # the sum of `(x - centre) ** 2` is `large + small`
    small: SSAValue

    def about(self, b: NestBuilder, centre: SSAValue) -> tuple[SSAValue, SSAValue]:
        """`deviations` and `small` about another centre."""
        distance = b.map("sub", self.centre, centre)
        moved = b.map("add", self.deviations, b.map("mul", self.size, distance))
        return moved, b.map("add", self.small, b.map("mul", distance, b.map("add", self.deviations, moved)))


class SumOfSquares(OneValue):
    """`sum(x)` and `sum((x - mean) ** 2)`. State: `_Moments`.

    The centre is only near the mean, but carrying the sum of deviations makes moving it exact all the same.
    The small part of the squares takes what moving adds, and what rounding the large part loses.
    """

    def init(self) -> list[Int]:
        return [real(0.0)] * len(_Moments._fields)

    def piece(self, b: NestBuilder, values: SSAValue) -> State:
        total = b.reduce("sum", values, self.first.reduced)
        size = b.broadcast(b.value(nest.Count, "f32", ()), axes_of(total))
        centre = b.map("div", total, size)
        deviation = b.map("sub", values, centre)
        deviations, squares = (
            b.reduce("sum", v, self.first.reduced) for v in (deviation, b.map("mul", deviation, deviation))
        )
        return _Moments(
            total, size, centre, deviations, squares, b.broadcast(b.constant(0.0), axes_of(total))
        )

    def combine(self, b: NestBuilder, states: State, along: Axes) -> State:
        each = _Moments(*states)
        total, size, large = (b.reduce("sum", part, along) for part in (each.total, each.size, each.large))
        centre = b.map("div", total, b.map("maximum", size, 1.0))
        deviations, small = (b.reduce("sum", part, along) for part in each.about(b, centre))
        small = b.map("add", small, b.reduce("sum_error", each.large, along))
        return _Moments(total, size, centre, deviations, large, small)

    def finish(self, b: NestBuilder, state: State) -> State:
        row = _Moments(*state)
        _, small = row.about(b, self._mean(b, row.total))
        # Once the large part has overflowed, the small one may be NaN.
        has_overflowed = b.map("gt", row.large, F32_MAX, dtype="bool")
        squares = b.map("where", has_overflowed, row.large, b.map("add", row.large, small))
        return [row.total, b.map("where", b.map("gt", row.size, 0.0, dtype="bool"), squares, 0.0)]

    def _mean(self, b: NestBuilder, total: SSAValue) -> SSAValue:
        """As the kernel computes it: the total times or over a constant, as `pairs_in` has found."""
        assert self.second is not None
        centred, _ = operands_of(self.second.input, "mul")
        _, mean = operands_of(centred, "sub")
        scaling = producer(mean)
        _, factor = map(producer, scaling.operands)
        assert isinstance(scaling, nest.Map) and isinstance(factor, nest.Constant)
        return b.map(scaling.function, total, b.constant(factor.value))
