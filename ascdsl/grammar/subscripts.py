"""Subscripts of integers, slices, `None` and `...`: the part of a tensor that they read or write."""

from collections.abc import Sequence
from typing import NamedTuple

from xdsl.ir import SSAValue

from ascdsl.analysis.regions import Range, Region, count_between, counts, whole
from ascdsl.dialects import tensor
from ascdsl.dialects.base import Shape, dtype_of, shape_of, value_type
from ascdsl.grammar.conversions import as_tensor
from ascdsl.grammar.emitter import Emitter
from ascdsl.grammar.rows import Rows
from ascdsl.grammar.source import Mistake
from ascdsl.grammar.values import Scalar, Value, as_constant, as_integer, as_scalar, describe
from ascdsl.symbolic import expr
from ascdsl.symbolic.expr import Int


class Selection(NamedTuple):
    region: Region
    shape: Shape  # without the axes of integers, and with those of `None`


def subscript(b: Emitter, x: Value, subscripts: Sequence[Value]) -> Value:
    if isinstance(x, tuple) and len(subscripts) == 1:
        if not -len(x) <= (place := as_constant(subscripts[0], "i32", "an index into a list")) < len(x):
            raise Mistake(f"index {place} is out of range for {describe(x)}")
        return x[place]
    value = as_tensor(b, x, "what is subscripted")
    region, shape = selection(b, shape_of(value), subscripts)
    return b.reshape(sliced(b, value, region), shape)


def selection(b: Emitter, shape: Shape, subscripts: Sequence[Value]) -> Selection:
    items = list(subscripts)
    if items.count(...) > 1:
        raise Mistake("a subscript may have only one '...'")
    if (used := sum(item is not None and item is not ... for item in items)) > len(shape):
        raise Mistake(f"{used} subscripts are too many for shape {b.show(shape)}")
    rest = items.index(...) if ... in items else len(items)
    items[rest : rest + 1] = [slice(None)] * (len(shape) - used)
    ranges: list[Range] = []
    result: list[Int] = []
    for item in items:
        if item is None:
            result.append(1)
        elif isinstance(item, slice):
            ranges.append(_range(b, item, shape[len(ranges)]))
            result.append(ranges[-1].count)
        elif isinstance(item, Rows):
            ranges.append(item.within(shape[len(ranges)], b.show))
            result.append(ranges[-1].count)
        else:
            ranges.append(Range(_position(b, item, shape[len(ranges)]), 1))
    return Selection(tuple(ranges), tuple(result))


def sliced(b: Emitter, value: SSAValue, ranges: Sequence[tuple[Int, Int, Int]]) -> SSAValue:
    """Each range is a start, a count and a step."""
    region = tuple(Range(*each) for each in ranges)
    if region == whole(shape_of(value)):
        return value
    starts, _, steps = zip(*region, strict=True)
    type = value_type(dtype_of(value), counts(region))
    return b.add(tensor.Slice(value, type=type, starts=starts, steps=steps)).result


def _counts_from_end(bound: Scalar) -> bool:
    """True of `-1` and `-(H - 1)`, and of `1 - H`, which no extent but an empty one makes positive."""
    if isinstance(bound.value, int) or expr.nonnegative(bound.value):
        return isinstance(bound.value, int) and bound.value < 0
    not_empty = {name: expr.symbol(name) + 1 for name in bound.value.symbols}
    return bound.has_minus or any(
        expr.nonnegative(-v) for v in (bound.value, expr.substitute(bound.value, not_empty))
    )


def _position(b: Emitter, item: Value, extent: Int) -> Int:
    given = as_integer(item, "a subscript")
    position = given + extent if _counts_from_end(as_scalar(item, "a subscript")) else given
    if any(called.function == "signed" for called in expr.calls_in(given)):
        position = expr.select(expr.lt(given, 0), given + extent, given)
    inside = expr.every(expr.le(0, position), expr.lt(position, extent))
    b.require(inside, f"index {b.show(given)} must lie within the extent {b.show(extent)}")
    return position


def _step(b: Emitter, value: Value) -> Int:
    step = 1 if value is None else as_integer(value, "a slice's step")
    if step == 0:
        raise Mistake("a slice's step cannot be 0")
    if isinstance(step, int):
        return step
    message = f"the run-time step {b.show(step)} must be positive"
    b.require(expr.lt(0, step), f"{message}; to go backwards, write [::-1] first")
    return step if expr.nonnegative(step) else expr.maximum(step, 1)


def _range(b: Emitter, item: slice, extent: Int) -> Range:
    step = _step(b, item.step)
    descends = isinstance(step, int) and step < 0

    def edge(value: Value, default: Int, checks_end: bool) -> Int:
        """A bound as a place between elements. Going backwards, it lies after the element that it names."""
        if value is None:
            return default
        given = as_integer(value, "a slice bound")
        from_end = _counts_from_end(as_scalar(value, "a slice bound"))
        position = given + extent if from_end else given
        if from_end:
            message = f"the slice bound {b.show(given)} is not negative, so NumPy counts it from the start"
            alike = expr.either(expr.lt(given, 0), expr.every(expr.eq(given, 0), expr.eq(extent, 0)))
            b.require(alike, f"{message}; to count from the end, write {b.show(position)}")
        place = position + descends
        # NumPy clips a bound. Where only the run can tell, the shape would have no one formula.
        if from_end and expr.nonnegative(-place):
            return 0
        message = f"the slice bound {b.show(given)} must lie within the extent {b.show(extent)}"
        if descends and not from_end:  # NumPy would count -1 from the end
            b.require(expr.either(expr.le(0, position), expr.eq(extent, 0)), message)
        if expr.nonnegative(place - extent):
            return extent
        b.require(expr.le(0, place), message)
        if checks_end:
            b.require(expr.le(place, extent), message)
        return place

    first, second = (item.stop, item.start) if descends else (item.start, item.stop)
    # Without a second bound, the check of the count covers the first.
    low, high = edge(first, 0, second is not None), edge(second, extent, True)
    count = count_between(low, high, -step if descends else step)
    if expr.nonnegative(-count):
        return Range(0, 0)
    start, stop = (high - 1, low - 1) if descends else (low, high)
    b.require(expr.le(0, count), f"the slice {b.show(start)}:{b.show(stop)} must not start past its end")
    return Range(start, count, 1 if count == 1 else step)
