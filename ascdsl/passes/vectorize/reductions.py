"""Reductions of a tile. Both kinds are trees, so rounding errors grow only with the logarithm."""

from __future__ import annotations

from xdsl.ir import SSAValue

from ascdsl.dialects.base import Shape
from ascdsl.passes.vectorize.emitter import Emitter, Local, Value
from ascdsl.passes.vectorize.layout import Layout
from ascdsl.passes.vectorize.moves import copy, dense
from ascdsl.symbolic.expr import (
    Int,
    align,
    call,
    ceildiv,
    eq,
    le,
    lt,
    maximum,
    minimum,
    product,
    select,
    total,
)  # fmt: skip
from ascdsl.target import MAX_REPEATS, MAX_TILE


def reduce(emitter: Emitter, function: str, value: Value, kept: Shape) -> Local:
    assert isinstance(value, Local)
    value = dense(emitter, value, value.axes)
    for axis in reversed(value.axes[:-1]):
        if axis not in kept:
            value = _fold(emitter, {"sum": "Add", "max": "Max", "min": "Min"}[function], value, axis)
    return value if value.axes == kept else _along_lanes(emitter, "BlockReduce" + function.title(), value)


def _rows(emitter: Emitter, axes: Shape) -> tuple[Int, Int]:
    """How many rows these outer axes make: in the current tile, from first to last, and in a full one."""
    layouts = emitter.layouts
    sizes = [layouts.size[axis] for axis in axes]
    last = total((layouts.count(axis) - 1) * product(sizes[place + 1 :]) for place, axis in enumerate(axes))
    return emitter.scope.let("rows", last + 1), product(sizes)


def _fold(emitter: Emitter, name: str, value: Local, axis: Int) -> Local:
    """Across rows: combine the first half with the second, until one row is left."""
    scope, layouts, place = emitter.scope, emitter.layouts, value.axes.index(axis)
    count, size, width = layouts.count(axis), layouts.size[axis], value.layout.stride(axis)
    groups, all_groups = _rows(emitter, value.axes[:place])
    room = scope.let("half_tile", ceildiv(size, 2) * width)
    halves = emitter.scratch("f32", all_groups * room, "halves")

    def halve(source: SSAValue, pitch: Int, left: Int, together: int = 0) -> None:
        with scope.loop("group", groups, parallel=True) as group:
            at = (group * room, group * pitch, group * pitch + ceildiv(left, 2) * width)
            emitter.instruction(name, halves, source, source, at=at, count=left // 2 * width, group=together)

    halve(value.buffer, size * width, count, together := emitter.group())
    words = [emitter.view(buffer, "u16") for buffer in (halves, value.buffer, value.buffer)]
    with scope.loop("group", groups * (count % 2), parallel=True) as group:  # the odd row in the middle
        at = [2 * (group * pitch + count // 2 * width) for pitch in (room, size * width, size * width)]
        emitter.instruction("Or", *words, at=at, count=2 * width, group=together)
    with scope.loop("level", scope.let("levels", maximum(call("log2ceil", count) - 1, 0))) as level:
        halve(halves, room, scope.let("left", ceildiv(count, call("shl", 2, level))))

    axes = value.axes[:place] + value.axes[place + 1 :]
    outer = [room * product(layouts.size[a] for a in axes[k + 1 : place]) for k in range(place)]
    result = emitter.buffer("f32", axes)
    copy(
        emitter,
        result,
        Local(halves, "f32", Layout(axes, (*outer, *value.layout.strides[place + 1 :]), room)),
    )
    return result


def _along_lanes(emitter: Emitter, name: str, value: Local) -> Local:
    """Along rows: each BlockReduce leaves an eighth, until every row is one block, and then one element."""
    scope, layouts = emitter.scope, emitter.layouts
    *outer, lane = value.axes
    rows, all_rows = _rows(emitter, tuple(outer))
    length, pitch = layouts.count(lane), layouts.pitch(lane)
    # Levels take turns to write the two parts of the scratch buffer.
    second = scope.let("second_part", all_rows * align(ceildiv(pitch, 8), 8))
    scratch = emitter.scratch(
        "f32", second + all_rows * select(lt(64, pitch), align(ceildiv(pitch, 64), 8), 0) + 64, "partial"
    )

    def level(source: SSAValue, start: Int, pitch: Int, length: Int, target: Int) -> None:
        shorter = scope.let("next_pitch", 8 * ceildiv(length, 64))
        strips, together = scope.let("strips", length // 64), emitter.group()
        by_rows = scope.let("by_rows", lt(rows, strips))
        with scope.loop("i", minimum(rows, strips), parallel=True) as i:
            at = (target + i * select(by_rows, shorter, 8), start + i * select(by_rows, pitch, 64))
            strides = (select(by_rows, 1, shorter // 8), select(by_rows, 8, pitch // 8))
            emitter.instruction(
                name,
                scratch,
                source,
                at=at,
                mask=64,
                repeats=maximum(rows, strips),
                strides=strides,
                group=together,
            )
        batches = select(eq(length % 64, 0), 0, 1 if source is scratch else ceildiv(rows, MAX_REPEATS))
        with scope.loop("i", scope.let("tails", batches), parallel=True) as i:
            row = i * MAX_REPEATS
            emitter.instruction(
                name,
                scratch,
                source,
                at=(target + row * shorter + 8 * strips, start + row * pitch + 64 * strips),
                mask=length % 64,
                repeats=minimum(rows - row, MAX_REPEATS),
                strides=(shorter // 8, pitch // 8),
                group=together,
            )

    def left_after(levels: Int) -> Int:
        return scope.let("left", ceildiv(length, call("shl", 8, 3 * levels)))

    level(value.buffer, 0, pitch, length, 0)
    levels = scope.let("levels", maximum(call("log2ceil", length) - 4, 0) // 3)
    with scope.loop("level", levels) as done:
        level(
            scratch, done % 2 * second, align(left_after(done), 8), left_after(done), (done + 1) % 2 * second
        )

    result = emitter.buffer("f32", tuple(outer))
    groups, run, step = 1, rows, 0
    if len(outer) > 1 and outer[-1] in layouts.padded:
        groups, run, step = (
            _rows(emitter, result.axes[:-1])[0],
            layouts.count(outer[-1]),
            layouts.size[outer[-1]],
        )
    with scope.loop("group", groups, parallel=True) as group:
        emitter.instruction(
            name,
            result.buffer,
            scratch,
            at=(
                group * (result.layout.strides[-2] if step != 0 else 0),
                levels % 2 * second + group * step * 8,
            ),
            bits=(scope.let("live_lanes", call("block_lanes", left_after(levels))), 0),
            repeats=scope.let("groups", ceildiv(run, 8)),
        )
    emitter.limits[le(8 * all_rows, MAX_TILE)] = None
    return result
