"""What the passes of `vectorize` ask about the axes of a task."""

from __future__ import annotations

from xdsl.ir import Block

from ascdsl.dialects import flow, tile
from ascdsl.dialects.base import Layout, Shape
from ascdsl.symbolic.expr import Int, product, symbol, total


class Axes:
    def __init__(self, task: flow.Task) -> None:
        self.declared: dict[Int, tile.Axis] = {symbol(op.var): op for op in tile.axes_of(task)}
        self.lanes = {axis for axis, op in self.declared.items() if op.lanes} | set(list(self.declared)[-1:])

    def size(self, axis: Int) -> Int:
        """How many elements a full tile has along it."""
        return self.declared[axis].size

    def count(self, axis: Int) -> Int:
        """How many the current tile has. For a whole axis, the host knows."""
        op = self.declared[axis]
        return op.size if op.whole else axis

    def label(self, axis: Int) -> str:
        """A stem for the names of what depends on it."""
        return self.declared[axis].var.removesuffix("_count")

    def row_major(self, axes: Shape, step: Int = 1) -> Shape:
        """The strides of a full tile whose last axis has this one."""
        sizes = list(map(self.size, axes))
        return tuple(step * product(sizes[number + 1 :]) for number in range(len(axes)))

    def padded(self, axes: Shape, pitch: Int) -> Layout:
        """Row-major, with this much room for each row."""
        return Layout((*self.row_major(axes[:-1], pitch), 1), 0, self.elements(axes[:-1]) * pitch, pitch)

    def span(self, axes: Shape, strides: Shape) -> Int:
        """From the current tile's first element to its last."""
        return 1 + total((self.count(axis) - 1) * stride for axis, stride in zip(axes, strides, strict=True))

    def elements(self, axes: Shape) -> Int:
        """In a full tile."""
        return product(map(self.size, axes))

    def declare(self, name: str, size: Int, after: Int) -> Int:
        """A further axis, whose count the caller must bind."""
        block = self.declared[after].parent
        assert isinstance(block, Block)
        block.insert_op_after(op := tile.Axis(var=name, size=size), self.declared[after])
        self.declared[symbol(name)] = op
        return symbol(name)
