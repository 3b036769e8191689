"""Loads and stores of tiles.

A copy can only move runs that are dense in memory. Where those are not a tile's rows, the tile is staged
as it lies in memory, and Gather rearranges it.
"""

from __future__ import annotations

from contextlib import ExitStack
from dataclasses import dataclass, replace

from ascdsl.dialects import tile, vec
from ascdsl.dialects.base import Shape, dtype_of, producer, shape_of
from ascdsl.dtypes import BYTES
from ascdsl.passes.tile.vectorize.bursts import Side, each_index, transfer
from ascdsl.passes.tile.vectorize.casts import cast, expand, reverse_bits
from ascdsl.passes.tile.vectorize.emitter import Emitter, Local, Value
from ascdsl.passes.tile.vectorize.gathers import gather
from ascdsl.passes.tile.vectorize.layout import Layout
from ascdsl.passes.tile.vectorize.moves import copy
from ascdsl.symbolic.expr import Int, align, ceildiv, maximum, minimum, negate, total
from ascdsl.targets.atlas_a2 import BLOCK

NEAR = 16  # a load with up to this stride reads the elements in between too, to stay one burst
GATHERED_AS = {"i8": "f16", "u8": "f16"}


@dataclass(frozen=True)
class Incoming:
    op: tile.Load
    staged: Local
    sides: list[Side]


@dataclass(frozen=True)
class Outgoing:
    op: tile.Store
    staged: Local
    sides: list[Side]


def _plan(emitter: Emitter, op: tile.Access, axes: Shape, dtype: str) -> tuple[Layout, list[Side]]:
    """The layout that the copy has on chip, and its box."""
    layouts = emitter.layouts
    indices = op.index_strides or (0,) * len(axes)
    sides = {
        axis: Side(layouts.count(axis), layouts.size[axis], stride, 0, index)
        for axis, stride, index in zip(axes, op.strides, indices, strict=True)
    }
    if axes and layouts.is_direct(op, axes):
        layout = layouts.of(axes)
        return layout, [replace(side, chip=layout.stride(axis)) for axis, side in sides.items()]

    # The run: the axes that follow each other densely in memory, innermost first.
    may_skip = isinstance(op, tile.Load) and getattr(producer(op.operands[0]), "role", "") == "in"
    near = [
        s.memory for s in sides.values() if isinstance(s.memory, int) and 0 < s.memory <= NEAR and not s.index
    ]
    room: Int = min(near, default=1) if may_skip else 1
    run: dict[Int, Int] = {}
    while found := [
        a for a, side in sides.items() if side.memory == room and not side.index and a not in run
    ]:
        run[found[0]], room = room, room * sides[found[0]].size
        if sides[found[0]].count != sides[found[0]].size:
            break
    length = 1 + total((sides[axis].count - 1) * stride for axis, stride in run.items())
    box = [Side(length, 1 + total((sides[axis].size - 1) * stride for axis, stride in run.items()), 1, 1)]
    strides = dict(run)
    others = [axis for axis in axes if axis not in run]
    if others:
        room = emitter.scope.let("staged_pitch", align(room, BLOCK // BYTES[dtype]))
    for axis in reversed(others):
        box.insert(0, replace(sides[axis], chip=room))
        strides[axis], room = room, room * sides[axis].size
    order = (*others, *reversed(run))
    return Layout(order, tuple(strides[axis] for axis in order), room), box


def start_load(emitter: Emitter, op: tile.Load) -> Incoming:
    emitter.scope.line, emitter.hint = op.line, op.result.name_hint
    dtype = dtype_of(op.result) if op.bits else dtype_of(op.result).replace("bool", "u8")
    layout, sides = _plan(emitter, op, shape_of(op.result), dtype)
    staged, offset = emitter.buffer(dtype, layout), op.offset
    if op.bits:
        *outer, last = sides
        sides = [replace(side, memory=side.memory // 8, chip=side.chip // 8) for side in outer]
        sides.append(Side(ceildiv(last.count, 8), ceildiv(last.size, 8), 1, 1))
        offset = offset // 8
    transfer(emitter, op, staged.buffer, offset, sides)
    return Incoming(op, staged, sides)


def finish_load(emitter: Emitter, load: Incoming) -> Local:
    op, value = load.op, load.staged
    emitter.scope.line, emitter.hint = op.line, op.result.name_hint
    if value.dtype == "i64":  # all but narrowing was turned into copies of words
        value = cast(emitter, value, "i32")
    if op.rows is not None:
        _fill_missing_rows(emitter, replace(load, staged=value))
    if op.bits == "msb":
        value = reverse_bits(emitter, value)
    if not emitter.layouts.is_direct(op, shape_of(op.result)):
        value = gather(emitter, _gatherable(emitter, value), emitter.layouts.of(shape_of(op.result)))
    return cast(emitter, value, dtype_of(op.result).replace("i64", "i32"))


def _gatherable(emitter: Emitter, value: Local) -> Local:
    return cast(emitter, value, GATHERED_AS.get(value.dtype, value.dtype))


def _fill_missing_rows(emitter: Emitter, load: Incoming) -> None:
    """Fill what the copies skipped. Duplicate has no 8-bit form, so bytes go two at a time."""
    scope, dtype, fill = emitter.scope, load.staged.dtype, load.op.fill
    per_lane = 2 if BYTES[dtype] == 1 else 1
    target = emitter.view(load.staged.buffer, "u16" if per_lane == 2 else dtype)
    if dtype == "i32":
        fill = minimum(maximum(fill, -(2**31)), 2**31 - 1)
    scalar = scope.let("fill", fill % 256 * 0x0101 if per_lane == 2 else fill)
    *outer, run = load.sides
    with (
        each_index(emitter, load.op, load.sides) as (_, valid, _, at),
        scope.when(negate(valid)),
        ExitStack() as stack,
    ):
        for side in outer:
            if not side.index:
                at += side.chip * stack.enter_context(scope.loop("i", side.count, parallel=True))
        emitter.instruction(
            "Duplicate", target, at=[at // per_lane], scalar=scalar, count=ceildiv(run.count, per_lane)
        )


def prepare_store(emitter: Emitter, op: tile.Store, value: Value) -> Outgoing:
    """Bring the value into a buffer that only this store reads."""
    emitter.hint = op.operands[0].name_hint
    axes, dtype = shape_of(op.operands[1]), value.dtype.replace("bool", "u8")
    layout, sides = _plan(emitter, op, axes, dtype)
    staged = expand(emitter, value, axes)
    if not emitter.layouts.is_direct(op, axes):
        staged = gather(emitter, _gatherable(emitter, cast(emitter, staged, dtype)), layout)
    staged = cast(emitter, staged, dtype)
    buffer = vec.storage(staged.buffer)
    if buffer.result in emitter.moved or buffer.parent is not emitter.scope.frames[-1].block:
        source, staged = staged, emitter.buffer(dtype, staged.layout)
        copy(emitter, staged, source)
    emitter.moved.add(vec.storage(staged.buffer).result)
    return Outgoing(op, staged, sides)


def finish_store(emitter: Emitter, store: Outgoing) -> None:
    emitter.scope.line = store.op.line
    transfer(emitter, store.op, store.staged.buffer, store.op.offset, store.sides)
