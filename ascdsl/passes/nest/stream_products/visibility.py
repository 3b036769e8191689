"""Which keys a mask hides from a whole panel of rows, as conditions that a core's scalar unit can test.

A mask is a `where` that puts -inf into the logits. Its integers are followed as intervals, as far as they are
made of positions, of scalars and of one number for each batch. Anything else may be true or false.
"""

from __future__ import annotations

import math
from collections.abc import Callable, Iterator, Mapping
from typing import NamedTuple

from xdsl.ir import SSAValue

from ascdsl.analysis.nests import is_constant, is_plain, operands_of, stride
from ascdsl.dialects import flow, nest
from ascdsl.dialects.base import dtype_of, producer
from ascdsl.dialects.nest import axes_of
from ascdsl.symbolic.expr import (
    Call,
    Int,
    ceildiv,
    constant,
    divide,
    either,
    every,
    le,
    lt,
    maximum,
    minimum,
    negate,
    nonnegative,
    polynomial,
    real,
    select,
    substitute,
    symbol,
    symbols,
)

DEEPEST = 10  # ops: the conditions may double with each
EXACT = {"i32": 2**31, "f32": 2**24}  # integers below this magnitude neither wrap nor round
LARGEST_FACTOR = 2**16  # so that no interval overflows i64


class Interval(NamedTuple):
    low: Int
    high: Int


class Truth(NamedTuple):
    """Of a condition over a box of positions."""

    some: Int  # if not, it holds nowhere
    all: Int  # if so, it holds everywhere

    def negated(self) -> Truth:
        return Truth(negate(self.all), negate(self.some))


UNKNOWN = Truth(1, 0)


class Mask(NamedTuple):
    op: nest.Map
    shows: bool  # the truth of its condition where a key is seen

    @property
    def shown(self) -> SSAValue:
        return self.op.operands[1 if self.shows else 2]


def masks_of(logits: SSAValue) -> list[Mask]:
    return list(dict.fromkeys(_masks(logits, DEEPEST)))


def _masks(value: SSAValue, depth: int) -> Iterator[Mask]:
    if depth == 0 or not isinstance(op := value.owner, nest.Map):
        return
    through = {"add": op.operands, "sub": op.operands[:1], "broadcast": op.operands}.get(op.function, ())
    if op.function in ("mul", "div", "true_div") and _is_positive(op.operands[1]):
        through = op.operands[:1]
    for mask in (Mask(op, True), Mask(op, False)) if op.function == "where" else ():
        if is_constant(op.operands[2 if mask.shows else 1], real(-math.inf)):
            yield mask
            through = [mask.shown]
    for operand in through:
        yield from _masks(operand, depth - 1)


def _is_positive(value: SSAValue) -> bool:
    """A literal, or one over a root. That is infinite only where there is nothing to sum."""
    number = op.value if isinstance(op := value.owner, nest.Constant) else 0
    if isinstance(number, Call) and number.function == "fdiv" and constant(number.args[0]) == 1:
        root = number.args[1]
        return isinstance(root, Call) and root.function == "fsqrt" and _is_count(root.args[0])
    return 0 < (constant(number) or 0) < math.inf


def _is_count(value: Int) -> bool:
    return isinstance(value, Call) and value.function == "to_real" and nonnegative(value.args[0])


class Box:
    """Conditions over an interval of each of some axes. `read` gives the integer of a load, if it has one."""

    def __init__(
        self, sides: Mapping[str, Interval], read: Callable[[nest.Load], Int | None], whole: Box | None = None
    ) -> None:
        """`whole` holds all positions. Whether an integer may wrap is asked there, once for all panels."""
        self.sides, self.read, self.whole = sides, read, whole or self
        self.is_exact: dict[Int, None] = {}

    def shows(self, mask: Mask) -> Truth:
        truth = self.truth(mask.op.operands[0], DEEPEST)
        return truth if mask.shows else truth.negated()

    def truth(self, value: SSAValue, depth: int) -> Truth:
        if isinstance(op := value.owner, nest.Constant):
            return Truth(op.value, op.value)
        if depth == 0 or not isinstance(op, nest.Map):
            return UNKNOWN
        if op.function in ("not", "and", "or", "broadcast"):
            parts = [self.truth(operand, depth - 1) for operand in op.operands]
            join = either if op.function == "or" else every
            truth = Truth(join(*(part.some for part in parts)), join(*(part.all for part in parts)))
            return truth.negated() if op.function == "not" else truth
        if op.function not in ("eq", "ne", "lt", "le", "gt", "ge"):
            return UNKNOWN
        a, b = op.operands[:: -1 if op.function in ("gt", "ge") else 1]
        self.whole.is_exact = {}
        if not (self.whole.interval(a, depth) and self.whole.interval(b, depth)):
            return UNKNOWN
        is_exact = every(*self.whole.is_exact)
        if op.function in ("eq", "ne"):
            truth = self._equal(a, b, depth)
            truth = truth.negated() if op.function == "ne" else truth
        else:
            truth = (
                self._at_most(a, b, depth) if op.function[1] == "e" else self._at_most(b, a, depth).negated()
            )
        return Truth(either(negate(is_exact), truth.some), every(is_exact, truth.all))

    def _equal(self, a: SSAValue, b: SSAValue, depth: int) -> Truth:
        """The chip has no other comparison of integers, so `legalize` writes `x <= b` as `max(x, b) == b`."""
        extreme = next(iter(operands_of(a, "cast")), a)
        for function in ("maximum", "minimum"):
            pair = operands_of(extreme, function)
            for x, bound in (pair, pair[::-1]) if pair else ():
                if bound is b or (is_constant(b) and self.interval(bound, depth) == self.interval(b, depth)):
                    return self._at_most(*(x, b)[:: 1 if function == "maximum" else -1], depth)
        one, other = self._at_most(a, b, depth), self._at_most(b, a, depth)
        return Truth(every(one.some, other.some), every(one.all, other.all))

    def _at_most(self, a: SSAValue, b: SSAValue, depth: int) -> Truth:
        first, second = self.interval(a, depth), self.interval(b, depth)
        assert first and second
        return Truth(le(first.low, second.high), le(first.high, second.low))

    def interval(self, value: SSAValue, depth: int) -> Interval | None:
        found = self._interval(value, depth) if depth and dtype_of(value) in EXACT else None
        if found and not isinstance(value.owner, nest.Load | nest.Constant) and not _is_read(value):
            limit = EXACT[dtype_of(value)]
            self.is_exact |= dict.fromkeys((le(-limit, found.low), lt(found.high, limit)))
        return found

    def _interval(self, value: SSAValue, depth: int) -> Interval | None:
        op = producer(value)
        if isinstance(op, nest.Constant):
            number = op.value if dtype_of(value) == "i32" else _as_integer(op.value)
            return None if number is None else Interval(number, number)
        if isinstance(op, nest.Iota):
            ((axis,), at) = axes_of(value), op.at
            ends = [substitute(at, {axis: end}) for end in self.sides[axis]]
            return (
                Interval(*ends) if nonnegative(stride(at, axis)) else Interval(minimum(*ends), maximum(*ends))
            )
        if _is_read(value):
            number = self.read(producer(next(iter(operands_of(value, "cast")), value)))  # type: ignore[arg-type]
            return None if number is None else Interval(number, number)
        if not isinstance(op, nest.Map) or (op.function == "cast" and dtype_of(op.operands[0]) != "i32"):
            return None
        operands = [self.interval(operand, depth - 1) for operand in op.operands]
        return _applied(op.function, *operands) if all(operands) else None  # type: ignore[arg-type]


def _is_read(value: SSAValue) -> bool:
    """Whether it is an integer that the scalar unit could read. An i64 saturates, there too."""
    load = next(iter(operands_of(value, "cast")), value).owner
    return (
        dtype_of(value) == "i32"
        and isinstance(load, nest.Load)
        and is_plain(load)
        and flow.role_of(load.tensor) in ("in", "workspace")
        and dtype_of(load.tensor) == dtype_of(load.result) in ("i32", "i64")
    )


def _as_integer(value: Int) -> int | None:
    number = constant(value)
    return int(number) if number is not None and abs(number) < EXACT["f32"] and number % 1 == 0 else None


def _applied(function: str, a: Interval, b: Interval = Interval(0, 0), *_: Interval) -> Interval | None:
    literal = b.low if isinstance(b.low, int) and b.low == b.high else None
    match function:
        case "cast" | "broadcast":
            return a
        case "add":
            return Interval(a.low + b.low, a.high + b.high)
        case "sub":
            return Interval(a.low - b.high, a.high - b.low)
        case "maximum" | "minimum":
            return Interval(*map(maximum if function == "maximum" else minimum, a, b))
        case "mul" if literal is not None and abs(literal) <= LARGEST_FACTOR and _is_small(a):
            return Interval(*(end * literal for end in a[:: 1 if literal >= 0 else -1]))
        case "shift_right" if literal is not None and 0 <= literal < 32:
            return Interval(*(end // 2**literal for end in a))
    return None


def _is_small(interval: Interval) -> bool:
    """Whether no earlier factor has made it large already."""
    return all(
        abs(factor) < LARGEST_FACTOR for end in interval for atoms, factor in polynomial(end).items() if atoms
    )


def keys_where(condition: Int, key: str, count: Int) -> Interval:
    """A first key and an end, outside which a condition of one key is false. They may lie outside `0..count`."""
    if key not in symbols(condition):
        return Interval(0, select(condition, count, 0))
    assert isinstance(condition, Call)
    if condition.function in ("and", "or"):
        firsts, ends = zip(*(keys_where(each, key, count) for each in condition.args), strict=True)
        if condition.function == "and":
            return Interval(maximum(*firsts), minimum(*ends))
        return Interval(minimum(*firsts), maximum(*ends))
    if condition.function == "not" and isinstance(inner := condition.args[0], Call):
        if inner.function in ("and", "or"):
            return keys_where(
                (either if inner.function == "and" else every)(*map(negate, inner.args)), key, count
            )
    elif condition.function in ("le", "lt"):
        small, large = condition.args
        step, rest = divide(large - small - (condition.function == "lt"), symbol(key))
        if isinstance(step, int) and step and key not in symbols(rest):  # step * key + rest >= 0
            return Interval(ceildiv(-rest, step), count) if step > 0 else Interval(0, rest // -step + 1)
    return Interval(0, count)
