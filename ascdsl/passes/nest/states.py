"""The states that let each kind of reduction take its rows in pieces: the regions of a `nest.fold`."""

from __future__ import annotations

import math
from collections.abc import Callable, Sequence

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
    return {"sum": 0, "max": low, "min": high}[function]


def combined(
    b: NestBuilder,
    fold: nest.Fold,
    states: Sequence[Sequence[SSAValue]],
    reduce: Callable[[str, Sequence[SSAValue]], SSAValue],
) -> list[SSAValue]:
    """Spell out a fold's `combine`. Each part of the state is a list of values, which `reduce` makes one."""
    values: dict[SSAValue, Sequence[SSAValue]] = dict(zip(fold.combine.args, states, strict=True))
    for op in ops(fold.combine)[:-1]:
        operands = [values[operand] for operand in op.operands]
        if isinstance(op, nest.Constant):
            values[op.result] = [b.constant(op.value, dtype_of(op.result))]
        elif isinstance(op, nest.Reduce):
            values[op.result] = [reduce(op.function, operands[0])]
        elif isinstance(op, nest.Map) and op.function == "broadcast":
            values[op.result] = [b.broadcast(each, axes_of(op.result) - {fold.var}) for each in operands[0]]
        elif isinstance(op, nest.Map) and op.function == "add" and is_constant(operands[1][0], real(0.0)):
            values[op.result] = operands[0]
        elif isinstance(op, nest.Map):
            count = max(map(len, operands))
            values[op.result] = [
                b.map(op.function, *(each[k % len(each)] for each in operands), dtype=dtype_of(op.result))
                for k in range(count)
            ]
    return [b.broadcast(values[part][0], axes_of(part)) for part in yielded(fold.combine)]


class Plain:
    """A sum, maximum or minimum: its state is its value."""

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


class HighWordOfSum(Plain):
    """State: the exact sum as `low + middle * 2^16 + high * 2^32`, which leaves room for carries."""

    def init(self) -> list[Int]:
        return [0, 0, 0]

    def piece(self, b: NestBuilder, values: SSAValue) -> State:
        is_bytes = any(dtype_of(source) in ("bool", "i8", "u8") for source in operands_of(values, "cast"))
        sums = [
            b.reduce("sum", half, self.first.reduced)
            for half in ([values] if is_bytes else halves(b, values))
        ]
        return carried(b, *sums, *[b.broadcast(b.constant(0, "i32"), axes_of(sums[0]))] * (3 - len(sums)))

    def combine(self, b: NestBuilder, states: State, along: Axes) -> State:
        return carried(b, *(b.reduce("sum", limb, along) for limb in states))

    def finish(self, b: NestBuilder, state: State) -> State:
        return state[-1:]


def halves(b: NestBuilder, word: SSAValue) -> list[SSAValue]:
    return [b.map("and", word, 0xFFFF), b.map("shift_right", word, 16)]


def carried(b: NestBuilder, low: SSAValue, middle: SSAValue, high: SSAValue) -> list[SSAValue]:
    """The same sum with its first two limbs in `0..2^16 - 1`, which makes the third its high word."""
    low, carry = halves(b, low)
    middle, carry = halves(b, b.map("add", middle, carry))
    return [low, middle, b.map("add", high, carry)]


class SumOfExponentials(Plain):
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


class SumOfSquares(Plain):
    """State: the sum, the count, a centre, the sum of `x - centre`, and that of its square in two parts.

    The centre is only near the mean, but carrying the sum of deviations makes moving it exact all the same.
    The small part of the squares takes what moving adds, and what rounding the large part loses.
    """

    def init(self) -> list[Int]:
        return [real(0.0)] * 6

    def piece(self, b: NestBuilder, values: SSAValue) -> State:
        total = b.reduce("sum", values, self.first.reduced)
        count = b.broadcast(b.value(nest.Count, "f32", ()), axes_of(total))
        centre = b.map("div", total, count)
        deviation = b.map("sub", values, centre)
        sums = [
            b.reduce("sum", v, self.first.reduced) for v in (deviation, b.map("mul", deviation, deviation))
        ]
        return [total, count, centre, *sums, b.broadcast(b.constant(0.0), axes_of(total))]

    def combine(self, b: NestBuilder, states: State, along: Axes) -> State:
        totals, counts, _, _, larges, _ = states
        total, count, large = (b.reduce("sum", part, along) for part in (totals, counts, larges))
        centre = b.map("div", total, b.map("maximum", count, 1.0))
        deviations, small = (b.reduce("sum", part, along) for part in _about(b, states, centre))
        return [
            total,
            count,
            centre,
            deviations,
            large,
            b.map("add", small, b.reduce("sum_error", larges, along)),
        ]

    def finish(self, b: NestBuilder, state: State) -> State:
        assert self.second is not None
        total, count, _, _, large, _ = state
        centred, _ = operands_of(self.second.input, "mul")
        _, mean = operands_of(centred, "sub")
        scaling = producer(mean)
        factor = producer(scaling.operands[1])
        assert isinstance(scaling, nest.Map) and isinstance(factor, nest.Constant)
        _, small = _about(b, state, b.map(scaling.function, total, b.constant(factor.value)))
        # Once the large part has overflowed, the small one may be NaN.
        squares = b.map("where", b.map("gt", large, F32_MAX, dtype="bool"), large, b.map("add", large, small))
        return [total, b.map("where", b.map("gt", count, 0.0, dtype="bool"), squares, 0.0)]


def _about(b: NestBuilder, state: State, centre: SSAValue) -> tuple[SSAValue, SSAValue]:
    """The sum of deviations, and the small part of the squares, about another centre."""
    _, count, old_centre, deviations, _, small = state
    distance = b.map("sub", old_centre, centre)
    moved = b.map("add", deviations, b.map("mul", count, distance))
    return moved, b.map("add", small, b.map("mul", distance, b.map("add", deviations, moved)))
