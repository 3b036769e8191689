"""Where a tile's elements lie in a buffer.

Values over the same axes share one layout, whatever their type: row-major over the full tile's sizes,
with rows padded to a pitch where some instruction or copy needs each to start on a block.
"""

from __future__ import annotations

from collections import defaultdict
from dataclasses import dataclass

from ascdsl.dialects import flow, tile
from ascdsl.dialects.base import Op, Shape, dtype_of, ops, shape_of, walk
from ascdsl.dtypes import BYTES
from ascdsl.passes.scope import Scope
from ascdsl.symbolic.expr import Int, align, eq, every, le, lt, select, symbol, total
from ascdsl.target import BLOCK

SHORT_ROW = 248  # up to here, a repeat can take one block from each of eight rows
LONG_ROW = 1024  # from here, a row is worth an instruction of its own


@dataclass(frozen=True)
class Layout:
    axes: Shape
    strides: Shape  # in elements
    elements: Int  # that a full tile takes

    def stride(self, axis: Int) -> Int:
        return self.strides[self.axes.index(axis)] if axis in self.axes else 0


class Layouts:
    def __init__(self, task: flow.Task, scope: Scope) -> None:
        self.scope = scope
        declared = [op for op in ops(task.body) if isinstance(op, tile.Axis)]
        self.size: dict[Int, Int] = {symbol(op.var): op.size for op in declared}
        self.whole = {op.var for op in declared if op.whole}
        self.lane = symbol(declared[-1].var) if declared else None
        self.padded: set[Int | None] = {self.lane}
        self.unit: dict[Int, int] = defaultdict(lambda: BLOCK // 4)
        for op in walk(task.body):
            self.note(op)

    def note(self, op: Op) -> None:
        if isinstance(op, tile.Access):
            value = op.result if isinstance(op, tile.Load) else op.operands[1]
            if len(axes := shape_of(value)) > 1 and is_direct(op):
                unit = 8 * BLOCK if isinstance(op, tile.Load) and op.bits else BLOCK // BYTES[dtype_of(value)]
                self.unit[axes[-1]] = max(self.unit[axes[-1]], unit)
                self.padded.add(axes[-1])
        elif isinstance(op, tile.Value):
            shapes = {
                shape_of(v) for v in (op.result, *op.operands) if not isinstance(v.owner, tile.Constant)
            }
            if len(shapes) > 1:
                self.padded.add(max(shapes, key=len)[-1])

    def count(self, axis: Int) -> Int:
        """How many elements the current tile has along an axis."""
        return self.size[axis] if str(axis) in self.whole else axis

    def pitch(self, axis: Int) -> Int:
        size, unit = self.size[axis], self.unit[axis]
        pitch = align(size, unit)
        if axis == self.lane:
            # Whole repeats let one instruction walk down a column; pairs of them keep rows in the same banks.
            long = select(le(size, 2 * LONG_ROW), align(size, max(unit, 64)), align(size, max(unit, 128)))
            if str(axis) in self.whole:  # with no padding at all, a tile is one burst
                long = select(every(le(LONG_ROW, size), eq(size % unit, 0)), size, long)
            pitch = select(lt(SHORT_ROW, size), long, pitch)
        return self.scope.let(str(axis).replace("_count", "_pitch"), pitch)

    def of(self, axes: Shape) -> Layout:
        strides: list[Int] = []
        step: Int = 1
        for axis in reversed(axes):
            strides.insert(0, step)
            padded = axis == axes[-1] and axis in self.padded
            step = step * (self.pitch(axis) if padded else self.size[axis])
        return Layout(axes, tuple(strides), step)

    def span(self, layout: Layout) -> Int:
        """From the current tile's first element to its last."""
        return 1 + total((self.count(a) - 1) * s for a, s in zip(layout.axes, layout.strides, strict=True))


def is_direct(access: tile.Access) -> bool:
    """Whether a copy can put each element where the layout has it: the last axis is dense in memory."""
    return not access.strides or (access.strides[-1] == 1 and not any(access.index_strides[-1:]))
