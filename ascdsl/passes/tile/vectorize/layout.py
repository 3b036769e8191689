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
from ascdsl.symbolic.expr import Int, align, ceildiv, le, lt, product, select, symbol, total
from ascdsl.targets.atlas_a2 import BLOCK, SHORT_ROW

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
        self.counts: dict[Int, Int] = {symbol(op.var): op.size for op in declared if op.whole}
        self.lane = symbol(declared[-1].var) if declared else 0
        self.row = next((symbol(op.var) for op in declared if op.contiguous), 0)
        self.tight = declared[-1].aligned if declared else 0
        self.known: dict[Shape, Layout] = {}
        self.pitches: dict[Int, Int] = {}
        self.padded: set[Int] = {self.lane}
        self.unit: dict[Int, int] = defaultdict(lambda: BLOCK // 4)
        for op in walk(task.body):
            self.note(op)

    def note(self, op: Op) -> None:
        if isinstance(op, tile.Access):
            value = op.result if isinstance(op, tile.Load) else op.operands[1]
            if len(axes := shape_of(value)) > 1 and self.is_direct(op, axes) and not self.is_seamless(axes):
                unit = 8 * BLOCK if isinstance(op, tile.Load) and op.bits else BLOCK // BYTES[dtype_of(value)]
                self.unit[axes[-1]] = max(self.unit[axes[-1]], unit)
                self.padded.add(axes[-1])
        elif (
            isinstance(op, tile.Value)
            and op.result.first_use
            and not isinstance(op.result.first_use.operation, flow.For)
        ):
            shapes = {
                shape_of(v) for v in (op.result, *op.operands) if not isinstance(v.owner, tile.Constant)
            }
            if len(shapes) > 1:
                self.padded.add(max(shapes, key=len)[-1])

    def count(self, axis: Int) -> Int:
        """How many elements the current tile has along an axis."""
        return self.counts.get(axis, axis)

    def is_direct(self, access: tile.Access, axes: Shape) -> bool:
        """Whether a copy puts each element where the layout has it: the last axis is dense in memory."""
        if isinstance(access, tile.Load) and access.bits:
            return True  # Gather cannot move bits
        if self.is_seamless(axes):
            return access.strides[-2:] == (self.size[self.lane], 1)
        if len(axes) > 2 and self.count(axes[-1]) in set(access.strides[:-2]) - {access.strides[-2]}:
            return False  # its rows follow each other along another axis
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
        if self.is_seamless(axes):
            plane = align(align(self.size[self.row], 8) * self.size[self.lane], BLOCK)
            return self.stacked(axes, self.scope.let("plane", plane))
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

    def is_seamless(self, axes: Shape) -> bool:
        """Whether rows follow each other with no padding, so that only every eighth starts on a block."""
        return axes[-2:] == (self.row, self.lane)

    def stacked(self, axes: Shape, plane: Int) -> Layout:
        """Planes of seamless rows, `plane` elements apart."""
        sizes = [self.size[axis] for axis in axes[:-2]]
        outer = (plane * product(sizes[place + 1 :]) for place in range(len(sizes)))
        return Layout(axes, (*outer, self.size[self.lane], 1), plane * product(sizes))

    def extra_axis(self, name: str, size: Int, count: Int) -> Int:
        axis = symbol("@" + name)
        self.size[axis], self.counts[axis] = size, count
        self.pitches[axis] = size
        return axis

    def eight_rows(self, outer: Shape) -> Layout:
        return self.stacked((*outer, self.extra_axis("eight", 8, 8), self.lane), 8 * self.size[self.lane])

    def in_eights(self, layout: Layout) -> Layout:
        """The same elements, with eight seamless rows seen as one."""
        if layout.axes[-1:] != (self.lane,):
            return layout
        width = 8 * self.size[self.lane]
        eights = self.extra_axis("eights", ceildiv(self.size[self.row], 8), ceildiv(self.count(self.row), 8))
        axes = (*layout.axes[:-2], eights, self.extra_axis("wide", width, width))
        return Layout(axes, (*layout.strides[:-2], width * (self.row in layout.axes), 1), layout.elements)

    def rows(self, axes: Shape) -> tuple[Int, Int]:
        """How many rows these outer axes make: in the current tile, from first to last, and in a full one."""
        sizes = [self.size[axis] for axis in axes]
        last = total((self.count(axis) - 1) * product(sizes[place + 1 :]) for place, axis in enumerate(axes))
        return self.scope.let("rows", last + 1), product(sizes)

    def span(self, layout: Layout) -> Int:
        """From the current tile's first element to its last."""
        return 1 + total((self.count(a) - 1) * s for a, s in zip(layout.axes, layout.strides, strict=True))
