"""What the passes of `vectorize` ask about the axes of a task."""

from __future__ import annotations

from functools import cached_property

from xdsl.ir import Block

from ascdsl.dialects import flow, lowered, tile
from ascdsl.dialects.base import Layout, Shape, layout_of, ops, shape_of, walk
from ascdsl.symbolic.expr import Int, eq, product, symbol


class Axes:
    def __init__(self, task: flow.Task) -> None:
        self.declared: dict[Int, tile.Axis] = {symbol(op.var): op for op in tile.axes_of(task)}
        self.lanes = {axis for axis, op in self.declared.items() if op.lanes} | set(list(self.declared)[-1:])
        self.is_square = any(op.square for op in self.declared.values())
        self.task = task

    @cached_property
    def _counted(self) -> set[Int]:
        """The axes along which instructions keep to the count.

        A slice of a row could reach outside its buffer at full size. And where a loop within an item goes
        through the pieces of a row, every core would lose time on the last piece.
        """
        inside, outermost = list(walk(self.task.body)), {self.task, *ops(self.task.body)}
        views = [op for op in inside if type(op) is lowered.View]
        filling = {
            op.buffer: shape_of(op.result) for op in views if layout_of(op.result).elements is not None
        }
        sliced = {
            axis for op in views for axis in shape_of(op.result) if axis not in filling.get(op.buffer, [axis])
        }
        inner = {symbol(op.var) for op in inside if type(op) is flow.Let and op.parent_op() not in outermost}
        return sliced | inner.difference(axis for axis, op in self.declared.items() if op.mostly_full)

    def size(self, axis: Int) -> Int:
        """How many elements a full tile has along it."""
        return self.declared[axis].size

    def count(self, axis: Int) -> Int:
        """How many the current tile has. For a whole axis, the host knows."""
        op = self.declared[axis]
        return op.size if op.whole else axis

    def most(self, axis: Int) -> Int:
        """How many any tile has at most. A size that is rounded up may be more."""
        return self.declared[axis].most or self.size(axis)

    def is_full(self, axis: Int) -> Int:
        """A condition under which the current tile has them all: the host's, if the axis gives one."""
        full = self.declared[axis].full
        return eq(self.count(axis), self.size(axis)) if full is None else full

    def is_long(self, axis: Int | None) -> bool:
        return axis in self.declared and self.declared[axis].long

    def covered(self, axis: Int) -> Int:
        """How many an instruction takes that does not reduce it.

        Where it can, that is a full tile's, so that the host can work out the calls. What lies past the count
        is garbage that is never stored, as padding is.
        """
        return self.count(axis) if axis in self._counted else self.size(axis)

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

    def elements(self, axes: Shape) -> Int:
        """In a full tile."""
        return product(map(self.size, axes))

    def declare(self, name: str, size: Int, before: Int) -> Int:
        """A further axis, whose count the caller must bind."""
        block = self.declared[before].parent
        assert isinstance(block, Block)
        block.insert_op_before(op := tile.Axis(var=name, size=size), self.declared[before])
        self.declared[symbol(name)] = op
        return symbol(name)
