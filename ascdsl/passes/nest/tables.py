"""Holding a table on chip, so that Gather looks its elements up and not one copy each.

    %y = nest.load %t, %i : f32[m, k]    =>    %row = nest.load %t : f32[entry, m] (at=V*m + entry - 1, ...)
        (at=V*m, rows=V, row_stride=1)         %y = nest.gather %row, %i : f32[m, k]

A mask puts the fill before and after each row, where the positions that are out of range find it.
"""

from xdsl.ir import SSAValue

from ascdsl.analysis.nests import Nest
from ascdsl.dialects import flow, nest
from ascdsl.dialects.base import dtype_of
from ascdsl.dialects.nest import axes_of
from ascdsl.dialects.nest_builder import NestBuilder, declare
from ascdsl.dtypes import BYTES
from ascdsl.passes.nest.rewriting import clean_up
from ascdsl.passes.scope import Names
from ascdsl.symbolic.expr import Int, symbol

NEAR = 4  # up to this far apart, entries are loaded together with what lies between them


def tables_on_chip(structure: Nest, names: Names) -> Nest | None:
    """A copy of the nest that holds its tables. None if it looks up no single elements."""
    if not _look_ups(structure):
        return None
    copy = Nest(structure.op.clone())
    entries: dict[Int, str] = {}  # the iterator of each length
    for load in _look_ups(copy):
        assert load.rows is not None
        stride = load.row_stride if isinstance(load.row_stride, int) and 0 < load.row_stride <= NEAR else 0
        length = max(stride, 1) * (load.rows + 1) + 1
        if length not in entries:
            entries[length] = names.fresh("entry")
            declare(copy.op, {entries[length]: length}, {entries[length]: "whole"})
        load.result.replace_all_uses_with(_gathered(copy, load, entries[length], stride))
    clean_up(copy.op)
    return Nest(copy.op)


def _look_ups(structure: Nest) -> list[nest.Load]:
    """The loads with another index in each lane, and another lane for each index of one row of the table."""
    return [
        load
        for load in structure.loads
        if load.rows is not None and not (load.masks or load.page or load.fresh or structure.sequential)
        if dtype_of(load.result) != "i64"
        if (indices := structure.axes_in(load.index_at)) - structure.axes_in(load.at)
        if structure.order_around(structure.axes(load))[-1] in indices
    ]


def _gathered(structure: Nest, load: nest.Load, entry: str, stride: int) -> SSAValue:
    """With a `stride` of 0, only the entries themselves are loaded."""
    assert load.index is not None and load.rows is not None
    build, dtype, axes = NestBuilder(load, load.line), dtype_of(load.result), axes_of(load.result)
    position = symbol(entry) - max(stride, 1)
    table = build.value(
        nest.Load,
        dtype,
        structure.axes_in(load.at) | {entry},
        load.tensor,
        at=load.at + position * (1 if stride else load.row_stride),
        masks=((position, max(stride, 1) * (load.rows - 1) + 1),),
        fill=load.fill,
    )
    table.name_hint, index = load.tensor.name_hint, load.index
    if flow.role_of(index):
        index = build.value(
            nest.Load, dtype_of(index), structure.axes_in(load.index_at), index, at=load.index_at
        )
    table = table if BYTES[dtype] > 1 else build.cast(table, "f16")  # Gather has no 8-bit form
    positions = build.broadcast(build.cast(index, "i32"), axes)
    picked = build.value(nest.Gather, dtype_of(table), axes, table, positions, stride=max(stride, 1))
    picked.name_hint = load.result.name_hint
    return build.cast(picked, dtype)
