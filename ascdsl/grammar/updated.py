"""A tensor's value after a store to a part of it. The IR reads only old values, so this is built of views."""

from xdsl.ir import SSAValue

from ascdsl.analysis.regions import Range, Region, whole
from ascdsl.dialects.base import Shape, dtype_of, shape_of
from ascdsl.grammar.conversions import rounded, stored
from ascdsl.grammar.emitter import Emitter
from ascdsl.grammar.indexing import require_i32_positions, taken
from ascdsl.grammar.subscripts import sliced
from ascdsl.grammar.values import FALSE
from ascdsl.grammar.views import iota, joined
from ascdsl.symbolic import expr
from ascdsl.symbolic.expr import Int


def zeros(b: Emitter, dtype: str, shape: Shape) -> SSAValue:
    return b.broadcast(stored(b, FALSE, dtype, ""), shape)


def with_slice(b: Emitter, old: SSAValue, region: Region, new: SSAValue) -> SSAValue:
    """Along the last axis first, `new` is joined to the old elements beside it."""
    everything = whole(shape_of(old))
    for axis in reversed(range(len(region))):
        if region[axis] != everything[axis]:
            new = _inserted(b, sliced(b, old, region[:axis] + everything[axis:]), axis, region[axis], new)
    return new


def _inserted(b: Emitter, old: SSAValue, axis: int, where: Range, new: SSAValue) -> SSAValue:
    """With a step, the axis is read as rows of that length, in which `new` replaces one column."""
    outer, extent, inner = shape_of(old)[:axis], shape_of(old)[axis], shape_of(old)[axis + 1 :]

    def cut(value: SSAValue, start: Int, stop: Int, along: int = axis) -> SSAValue:
        ranges = whole(shape_of(value))
        return sliced(b, value, (*ranges[:along], Range(start, stop - start), *ranges[along + 1 :]))

    def between(value: SSAValue, start: Int, stop: Int, part: SSAValue, along: int = axis) -> SSAValue:
        parts = cut(value, 0, start, along), part, cut(value, stop, shape_of(value)[along], along)
        return joined(b, [each for each in parts if each is part or shape_of(each)[along] != 0], along)

    start, count, step = where
    if step == 1:
        return between(old, start, start + count, new)
    column = start % step if isinstance(start, int) and isinstance(step, int) else 0
    first, end = start - column, start - column + count * step
    if not expr.nonnegative(extent - end):  # the last row may be short
        old = joined(b, [old, zeros(b, dtype_of(old), (*outer, step, *inner))], axis)
    rows = b.reshape(cut(old, first, end), (*outer, count, step, *inner))
    rows = between(rows, column, column + 1, b.reshape(new, (*outer, count, 1, *inner)), axis + 1)
    return cut(between(old, first, end, b.reshape(rows, (*outer, count * step, *inner))), 0, extent)


def with_rows(b: Emitter, old: SSAValue, index: SSAValue, rows: SSAValue) -> SSAValue:
    """Each row is looked up among the old and the new."""
    (length, *row), count = shape_of(old), expr.product(shape_of(index))
    new = b.reshape(b.broadcast(rounded(b, rows), (*shape_of(index), *row)), (count, *row))
    numbers = b.map("add", iota(b, count), expr.call("wrap32", length))
    require_i32_positions(b, length + count)
    places = b.scatter("last", iota(b, length), b.reshape(index, [count]), numbers, 0)
    return taken(b, joined(b, [old, new], 0), places)
