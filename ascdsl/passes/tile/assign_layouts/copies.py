"""The layout that a load leaves, or that a store needs.

A copy can only move bursts that are dense in memory, and each starts on a block on chip. Where those are not
a tile's rows, the tile is staged as it lies in memory, and a relayout rearranges it. So an axis
that a load takes backwards has a negative stride on chip too.
"""

from __future__ import annotations

from ascdsl.analysis.nests import NEAR, descends
from ascdsl.dialects import flow, tile
from ascdsl.dialects.base import Layout, dtype_of, shape_of
from ascdsl.passes.cursor import name_of
from ascdsl.passes.tile.assign_layouts.standard import Standard
from ascdsl.passes.tile.masks import Masks, spanned_axes
from ascdsl.symbolic.expr import Int, align, total


def layout_of_copy(standard: Standard, op: tile.Access) -> Layout:
    shape, axes, masks = shape_of(op.tile), standard.axes, Masks(op)
    if standard.is_direct(op):
        return standard.of(shape)
    free = {axis: stride for axis, stride in zip(shape, op.strides, strict=True) if axis not in masks.looped}
    may_turn = type(op) is tile.Load and op.rows is None
    turnable = {axis for axis in free if axis in masks.narrowed or not op.masks}
    descending = {axis for axis in turnable if may_turn and descends(free[axis])}
    free |= {axis: -free[axis] for axis in descending}
    near = [s for s in free.values() if isinstance(s, int) and 0 < s <= NEAR]
    room: Int = min(near, default=1) if flow.role_of(op.operands[0]) == "in" else 1

    # First the axes that make one burst, innermost first: those that follow each other densely in memory.
    strides: dict[Int, Int] = {axis: free[axis] for axis in spanned_axes(op) if axis in free}
    offset: Int = 0
    if has_gaps := bool(strides):
        room = 1 + total((axes.size(axis) - 1) * stride for axis, stride in strides.items())
    while not has_gaps and (axis := next((a for a in free if free[a] == room and a not in strides), 0)):
        start = standard.burst_offset(op, masks, axis)
        if start is None or (strides and axis in masks.narrowed):
            break
        offset = standard.cursor.let("burst_offset", start)
        strides[axis], room = room, room * axes.size(axis)
        if axis in masks.narrowed or axes.count(axis) != axes.size(axis):
            break

    if op.masks or descending.isdisjoint(strides):  # other axes can go backwards by a copy for each row
        descending &= strides.keys()
    per_block = standard.geometry.per_block(dtype_of(op.tile))
    room += per_block * (offset != 0)
    if others := [axis for axis in reversed(shape) if axis not in strides]:
        name = f"{name_of(op.operands[0])}_pitch"
        room = (
            standard.odd_pitch(name, room)
            if axes.is_square and dtype_of(op.tile) != "i64"  # which only Gather rearranges
            else standard.cursor.let(name, align(room, per_block))
        )
    for axis in others:
        strides[axis], room = room, room * axes.size(axis)
    for axis in (axis for axis in descending if descends(-strides[axis])):
        offset += (axes.size(axis) - 1) * strides[axis]
        strides[axis] = -strides[axis]
    order = tuple(map(shape.index, reversed(strides)))
    in_order = order == tuple(sorted(order))
    return Layout(tuple(strides[axis] for axis in shape), offset, room, order=() if in_order else order)
