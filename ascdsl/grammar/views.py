"""The built-ins that move elements without computing. All keep the element type."""

from collections.abc import Callable, Sequence

from xdsl.ir import SSAValue

from ascdsl.dialects import tensor
from ascdsl.dialects.base import Shape, dtype_of, shape_of, value_type
from ascdsl.dtypes import integer_range
from ascdsl.grammar.conversions import as_tensor, cast_scalar, check_storable, common_type, promote
from ascdsl.grammar.emitter import Emitter
from ascdsl.grammar.facts import cancel, divisions
from ascdsl.grammar.rows import Rows
from ascdsl.grammar.source import Mistake
from ascdsl.grammar.subscripts import sliced
from ascdsl.grammar.values import (
    ZERO,
    Scalar,
    Value,
    as_axis,
    as_integer,
    as_items,
    as_number,
    as_scalar,
    describe,
    is_i64,
    type_of,
)
from ascdsl.symbolic import expr
from ascdsl.symbolic.expr import Int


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


def transposed(b: Emitter, value: SSAValue, order: Sequence[int]) -> SSAValue:
    type = value_type(dtype_of(value), [shape_of(value)[axis] for axis in order])
    if list(order) == sorted(order):
        return value
    return b.add(tensor.Transpose(value, type=type, order=tuple(order))).result


def _transpose(b: Emitter, x: Value, axes: Value = None) -> Value:
    value = as_tensor(b, x, "the first argument of transpose")
    rank = len(shape_of(value))
    if axes is None:
        return transposed(b, value, range(rank)[::-1])
    if not isinstance(axes, tuple):
        raise Mistake("transpose takes all the axes in a list, as in [1, 0]; swapaxes(x, a, b) swaps two")
    order = [as_axis(axis, rank) for axis in axes]
    if sorted(order) != list(range(rank)):
        raise Mistake(
            f"transpose must list each axis of {b.show(shape_of(value))} once, as in {[*range(rank)][::-1]}"
        )
    return transposed(b, value, order)


def _swapaxes(b: Emitter, x: Value, axis1: Value, axis2: Value) -> Value:
    value = as_tensor(b, x, "the first argument of swapaxes")
    order = list(range(len(shape_of(value))))
    first, second = as_axis(axis1, len(order)), as_axis(axis2, len(order))
    order[first], order[second] = second, first
    return transposed(b, value, order)


def _broadcast_to(b: Emitter, x: Value, shape: Value) -> Value:
    value = as_tensor(b, x, "the first argument of broadcast_to")
    extents = tuple(as_integer(item, "an extent") for item in as_items(shape, "the new shape"))
    b.check_shape(extents)
    for extent in extents:
        b.require_extent(extent)
    b.check_fits(shape_of(value), extents, "the shape given to broadcast_to")
    return b.broadcast(value, extents)


def _pad(b: Emitter, x: Value, widths: Value, value: Value = ZERO) -> Value:
    source = as_tensor(b, x, "the first argument of pad")
    shape, dtype, fill = shape_of(source), dtype_of(source), as_scalar(value, "the value of pad")
    pairs = [pair for pair in as_items(widths, "the widths") if isinstance(pair, tuple) and len(pair) == 2]
    if tuple(pairs) != widths or len(pairs) != len(shape):
        example = [[0, 0]] * (len(shape) - 1) + [[2, 1]] * bool(shape)
        raise Mistake(f"pad takes [before, after] for each axis of {b.show(shape)}, as in {example}")
    margins = [[as_integer(width, "a width") for width in pair] for pair in pairs]
    for width in (width for pair in margins for width in pair):
        b.require(expr.le(0, width), f"the width {b.show(width)} must not be negative; a slice cuts an axis")
    if dtype != "bool":
        check_storable(fill, dtype, "what is padded")
    extents = tuple(extent + expr.total(pair) for extent, pair in zip(shape, margins, strict=True))
    if extents == shape:
        return source
    before, filler = tuple(pair[0] for pair in margins), cast_scalar(b, fill, dtype).value
    return b.add(tensor.Pad(source, type=value_type(dtype, extents), before=before, fill=filler)).result


def _parts(b: Emitter, parts: Value, function: str) -> list[SSAValue]:
    items = as_items(parts, f"the first argument of {function}")
    if not (numbers := [as_number(item, f"a part of {function}") for item in items]):
        raise Mistake(f"{function} needs at least one part")
    if len({(type_of(number), is_i64(number)) for number in numbers}) == 1:
        return [as_tensor(b, number, function) for number in numbers]
    dtype = common_type(numbers)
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


def _len(b: Emitter, x: Value) -> Value:
    if isinstance(x, Rows):
        return Scalar("i32", expr.symbol(x.loop.length))
    if not isinstance(x, SSAValue) or not shape_of(x):
        raise Mistake(f"len takes a segment's rows or a tensor with an axis, not {describe(x)}")
    return Scalar("i32", shape_of(x)[0])


BUILTINS: dict[str, Callable[..., Value]] = {
    "len": _len,
    "reshape": _reshape,
    "transpose": _transpose,
    "swapaxes": _swapaxes,
    "broadcast_to": _broadcast_to,
    "pad": _pad,
    "concat": _concat,
    "stack": _stack,
    "iota": lambda b, count: iota(b, as_integer(count, "the argument of iota")),
    "zeros": lambda b, shape: _broadcast_to(b, Scalar("f32", expr.real(0)), shape),
}
