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
from ascdsl.symbolic.expr import Int, align, le, lt, product, select, symbol, total
from ascdsl.target import BLOCK, SHORT_ROW

LONG_ROW = 896  # beyond this, padding to two repeats wastes little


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
        self.tight = declared[-1].tight if declared else 0
        self.flat = bool(declared) and declared[-1].flat
        self.known: dict[Shape, Layout] = {}
        self.pitches: dict[Int, Int] = {}
        self.padded: set[Int | None] = {self.lane}
        self.unit: dict[Int, int] = defaultdict(lambda: BLOCK // 4)
        for op in walk(task.body):
            self.note(op)

    def note(self, op: Op) -> None:
        if isinstance(op, tile.Access):
            value = op.result if isinstance(op, tile.Load) else op.operands[1]
            if len(axes := shape_of(value)) > 1 and self.is_direct(op, axes):
                unit = 8 * BLOCK if isinstance(op, tile.Load) and op.bits else BLOCK // BYTES[dtype_of(value)]
                self.unit[axes[-1]] = max(self.unit[axes[-1]], unit)
                self.padded.add(axes[-1])
            elif self.flat and isinstance(op, tile.Store) and axes[-1:] == (self.lane,):
                # GatherMask takes rows of 16 or 32 bits, each from the start of a block.
                self.unit[axes[-1]] = max(self.unit[axes[-1]], BLOCK // max(BYTES[dtype_of(value)], 2))
        elif isinstance(op, tile.Value):
            shapes = {
                shape_of(v) for v in (op.result, *op.operands) if not isinstance(v.owner, tile.Constant)
            }
            if len(shapes) > 1:
                self.padded.add(max(shapes, key=len)[-1])

    def count(self, axis: Int) -> Int:
        """How many elements the current tile has along an axis."""
        return self.size[axis] if str(axis) in self.whole else axis

    def is_direct(self, access: tile.Access, axes: Shape) -> bool:
        """Whether a copy puts each element where the layout has it: the last axis is dense in memory."""
        if self.flat and axes[-1:] == (self.lane,) and self.size[axes[-1]] in access.strides[:-1]:
            return False
        return not axes or (access.strides[-1] == 1 and not any(access.index_strides[-1:]))

    def pitch(self, axis: Int) -> Int:
        if axis not in self.pitches:
            size, unit = self.size[axis], self.unit[axis]
            pitch = align(size, unit)
            if axis == self.lane:
                # Whole repeats need no masks, and pairs of them keep all rows in the same banks.
                long = select(le(size, LONG_ROW), align(size, max(unit, 64)), align(size, max(unit, 128)))
                pitch = select(self.tight, size, select(lt(SHORT_ROW, size), long, pitch))
            self.pitches[axis] = self.scope.let(str(axis).replace("_count", "_pitch"), pitch)
        return self.pitches[axis]

    def of(self, axes: Shape) -> Layout:
        if axes not in self.known:
            strides: list[Int] = []
            step: Int = 1
            for axis in reversed(axes):
                strides.insert(0, step)
                step = step * (
                    self.pitch(axis) if axis == axes[-1] and axis in self.padded else self.size[axis]
                )
            self.known[axes] = Layout(axes, tuple(strides), step)
        return self.known[axes]

    def rows(self, axes: Shape) -> tuple[Int, Int]:
        """How many rows these outer axes make: in the current tile, from first to last, and in a full one."""
        sizes = [self.size[axis] for axis in axes]
        last = total((self.count(axis) - 1) * product(sizes[place + 1 :]) for place, axis in enumerate(axes))
        return self.scope.let("rows", last + 1), product(sizes)

    def span(self, layout: Layout) -> Int:
        """From the current tile's first element to its last."""
        return 1 + total((self.count(a) - 1) * s for a, s in zip(layout.axes, layout.strides, strict=True))
