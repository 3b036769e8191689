"""Subscripts, and the built-ins that move elements without computing. All keep the element type."""

from collections.abc import Callable, Sequence

from xdsl.ir import SSAValue

from ascdsl.dialects import tensor
from ascdsl.dialects.base import Shape, dtype_of, shape_of, value_type
from ascdsl.dtypes import INTEGERS, integer_range
from ascdsl.grammar.conversions import as_tensor, cast_scalar, check_storable, common_type, promote, stored
from ascdsl.grammar.emitter import Emitter
from ascdsl.grammar.facts import cancel, divisions
from ascdsl.grammar.source import Mistake
from ascdsl.grammar.values import (
    ZERO,
    Scalar,
    Value,
    as_axis,
    as_constant,
    as_integer,
    as_items,
    as_number,
    as_scalar,
    describe,
    type_of,
)
from ascdsl.symbolic import expr
from ascdsl.symbolic.expr import Int

Range = tuple[Int, Int, int]  # start, count and step


def subscript(b: Emitter, x: Value, subscripts: Sequence[Value]) -> Value:
    if isinstance(x, tuple) and len(subscripts) == 1:
        if not -len(x) <= (place := as_constant(subscripts[0], "i32", "an index into a list")) < len(x):
            raise Mistake(f"index {place} is out of range for {describe(x)}")
        return x[place]
    value = as_tensor(b, x, "what is subscripted")
    shape, items = shape_of(value), list(subscripts)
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
            result.append(ranges[-1][1])
        else:
            ranges.append((_position(b, item, shape[len(ranges)]), 1, 1))
    return b.reshape(sliced(b, value, ranges), result)


def sliced(b: Emitter, value: SSAValue, ranges: Sequence[Range]) -> SSAValue:
    if list(ranges) == [(0, extent, 1) for extent in shape_of(value)]:
        return value
    starts, counts, steps = zip(*ranges, strict=True)
    return b.add(
        tensor.Slice(value, type=value_type(dtype_of(value), counts), starts=starts, steps=steps)
    ).result


def _counts_from_end(bound: Scalar) -> bool:
    """True of `-1` and `-(H - 1)`, and of `1 - H`, which no extent but an empty one makes positive."""
    if isinstance(bound.value, int) or expr.nonnegative(bound.value):
        return isinstance(bound.value, int) and bound.value < 0
    not_empty = {name: expr.symbol(name) + 1 for name in bound.value.symbols}
    return bound.has_minus or any(
        expr.nonnegative(-v) for v in (bound.value, expr.substitute(bound.value, not_empty))
    )


def _position(b: Emitter, item: Value, extent: Int) -> Int:
    if isinstance(item, SSAValue):
        raise Mistake("a tensor cannot be a subscript here; read rows with take(table, index)")
    given = as_integer(item, "a subscript")
    position = given + extent if _counts_from_end(as_scalar(item, "a subscript")) else given
    if any(called.function == "signed" for called in expr.calls_in(given)):
        position = expr.select(expr.lt(given, 0), given + extent, given)
    inside = expr.every(expr.le(0, position), expr.lt(position, extent))
    b.require(inside, f"index {b.show(given)} must lie within the extent {b.show(extent)}")
    return position


def _range(b: Emitter, item: slice, extent: Int) -> Range:
    def bound(value: Value, default: Int) -> Int:
        if value is None:
            return default
        given = as_integer(value, "a slice bound")
        from_end = _counts_from_end(as_scalar(value, "a slice bound"))
        position = given + extent if from_end else given
        if from_end:
            message = f"the slice bound {b.show(given)} is not negative, so NumPy counts it from the start"
            alike = expr.either(expr.lt(given, 0), expr.every(expr.eq(given, 0), expr.eq(extent, 0)))
            b.require(alike, f"{message}; to count from the end, write {b.show(position)}")
        # NumPy clips a bound. Where only the run can tell, the shape would have no one formula.
        if from_end and expr.nonnegative(-position):
            return 0
        if expr.nonnegative(position - extent):
            return extent
        message = f"the slice bound {b.show(given)} must lie within the extent {b.show(extent)}"
        b.require(expr.le(0, position), message)
        if not (default == 0 and item.stop is None):  # else the count's check covers it
            b.require(expr.le(position, extent), message)
        return position

    step = 1 if item.step is None else as_constant(item.step, "i32", "a slice's step")
    if step not in (1, 2):
        raise Mistake(f"a slice's step must be 1 or 2, not {step}")
    start, stop = bound(item.start, 0), bound(item.stop, extent)
    count = (stop - start + step - 1) // step
    if expr.nonnegative(-count):
        return 0, 0, 1
    b.require(expr.le(0, count), f"the slice {b.show(start)}:{b.show(stop)} must not start past its end")
    return start, count, step


def _reshape(b: Emitter, x: Value, shape: Value) -> Value:
    value = as_tensor(b, x, "the first argument of reshape")
    extents = [as_integer(item, "an extent") for item in as_items(shape, "the new shape")]
    b.check_shape(tuple(extents))
    size = expr.product(shape_of(value))
    if extents.count(-1) > 1:
        raise Mistake("only one extent can be -1")
    if -1 in extents:
        top, bottom = cancel(size, expr.product(extent for extent in extents if extent != -1))
        b.require_divisor(bottom)
        extents[extents.index(-1)] = top // bottom
    for extent in extents:
        b.require_extent(extent)
    if (new_size := expr.product(extents)) != size:
        _require_same_size(b, shape_of(value), tuple(extents))
        # The slice takes every element. It only restates their number, as the IR compares sizes by name.
        value = sliced(b, b.reshape(value, [size]), [(0, new_size, 1)])
    return b.reshape(value, extents)


def _require_same_size(b: Emitter, old: Shape, new: Shape) -> None:
    """Sizes with different formulas can agree if divisions are exact, or if a requirement says so."""
    sizes = expr.product(old), expr.product(new)
    inexact = [
        (top, bottom)
        for shape, other_size in zip((new, old), sizes, strict=True)
        for top, bottom in divisions(shape)
        if top // bottom not in expr.calls_in(other_size)
    ]
    for top, bottom in inexact:
        message = f"this reshape needs {b.show(top)} to be a multiple of {b.show(bottom)}"
        b.require(expr.eq(top % bottom, 0), message)
    message = f"cannot reshape {b.show(old)} to {b.show(new)}: the sizes differ"
    if not inexact and b.facts.authored(expr.eq(*cancel(*sizes))) not in b.requirements:
        raise Mistake(
            f"{message}. They are compared by name, so state any link between names, as in require C == G * K"
        )
    b.require(expr.eq(*sizes), message)


def _parts(b: Emitter, parts: Value, function: str) -> list[SSAValue]:
    items = as_items(parts, f"the first argument of {function}")
    if not (numbers := [as_number(item, f"a part of {function}") for item in items]):
        raise Mistake(f"{function} needs at least one part")
    if len({type_of(number) for number in numbers}) == 1:
        return [as_tensor(b, number, function) for number in numbers]
    dtype = common_type(numbers)
    if dtype == "i32" and "i64" in map(type_of, numbers):
        return [stored(b, number, "i64", function) for number in numbers]
    return [promote(b, number, dtype) for number in numbers]


def joined(b: Emitter, values: Sequence[SSAValue], axis: int) -> SSAValue:
    if len(values) == 1:
        return values[0]
    shape = list(shape_of(values[0]))
    shape[axis] = expr.total(shape_of(value)[axis] for value in values)
    return b.add(tensor.Concat(*values, type=value_type(dtype_of(values[0]), shape), axis=axis)).result


def _concat(b: Emitter, parts: Value, axis: Value = ZERO) -> Value:
    values = _parts(b, parts, "concat")
    first = shape_of(values[0])
    along = as_axis(axis, len(first))
    for shape in map(shape_of, values):
        if (
            len(shape) != len(first)
            or shape[:along] + shape[along + 1 :] != first[:along] + first[along + 1 :]
        ):
            raise Mistake(f"concat along axis {along} cannot join {b.show(first)} and {b.show(shape)}")
    return joined(b, values, along)


def _stack(b: Emitter, parts: Value, axis: Value = ZERO) -> Value:
    values = _parts(b, parts, "stack")
    first = shape_of(values[0])
    along = as_axis(axis, len(first) + 1)
    for shape in map(shape_of, values):
        if shape != first:
            raise Mistake(f"stack needs equal shapes, not {b.show(first)} and {b.show(shape)}")
    return joined(b, [b.reshape(value, (*first[:along], 1, *first[along:])) for value in values], along)


def iota(b: Emitter, extent: Int) -> SSAValue:
    b.require_extent(extent)
    b.require(expr.le(extent, integer_range("i32")[1]), f"iota is i32, so {b.show(extent)} must fit in i32")
    return b.add(tensor.Iota(type=value_type("i32", [extent]))).result


def row_index(b: Emitter, index: Value) -> SSAValue:
    """The index of `take` or of a row store, as i32 or i64."""
    number = as_number(index, "an index")
    if type_of(number) not in INTEGERS:
        raise Mistake(f"an index must be of an integer type, not {describe(number)}")
    if isinstance(number, Scalar):
        return promote(b, cast_scalar(b, number, "i32"), "i32")
    return number if dtype_of(number) == "i64" else b.cast(number, "i32")


def _take(b: Emitter, table: Value, index: Value, fill: Value = ZERO) -> Value:
    rows = as_tensor(b, table, "the table")
    if not shape_of(rows):
        raise Mistake("the table of take needs at least one axis")
    indices, filler, dtype = row_index(b, index), as_scalar(fill, "fill"), dtype_of(rows)
    if dtype != "bool":
        check_storable(filler, dtype, "the table")
    return taken(b, rows, indices, filler)


def taken(b: Emitter, table: SSAValue, index: SSAValue, fill: Scalar = ZERO) -> SSAValue:
    dtype = dtype_of(table)
    type = value_type(dtype, shape_of(index) + shape_of(table)[1:])
    return b.add(tensor.Take(table, index, type=type, fill=cast_scalar(b, fill, dtype).value)).result


BUILTINS: dict[str, Callable[..., Value]] = {
    "reshape": _reshape,
    "concat": _concat,
    "stack": _stack,
    "iota": lambda b, count: iota(b, as_integer(count, "the argument of iota")),
    "take": _take,
}
