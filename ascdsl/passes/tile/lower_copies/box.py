"""A load or a store as boxes: one for each trip of the loops that its index and its masks need."""

from __future__ import annotations

from collections.abc import Callable, Iterator
from contextlib import ExitStack, contextmanager
from typing import NamedTuple

from ascdsl.analysis.nests import descends
from ascdsl.dialects import flow, tile
from ascdsl.passes.cursor import name_of
from ascdsl.passes.tile.emitter import BITS, Emitter, Tile
from ascdsl.passes.tile.masks import Masks, spanned_axes
from ascdsl.symbolic.expr import Int, call, ceildiv, eq, every, le, lt, product, symbol, total


class Side(NamedTuple):
    """One side of a box. Strides are in elements."""

    axis: Int | None  # None for a burst that is not one axis
    count: Int  # type: ignore[assignment]
    size: Int  # in a full tile
    memory: Int
    chip: Int
    is_full: Int  # a condition under which the count is the size
    most: Int  # that the count can be

    def is_followed_by(self, outer: Side) -> Int:
        """Whether the next side out only lengthens this one, both in memory and on chip."""
        steps = eq(outer.memory, self.memory * self.size), eq(outer.chip, self.chip * self.size)
        return every(self.is_full, *steps)


class Box(NamedTuple):
    trips: dict[Int, Int]  # its position along each axis that has a loop
    bounds: dict[Int, tuple[Int, Int]]  # along each axis that a mask narrows
    is_inside: Int  # whether the masks leave any of it


class Copy:
    """`sides` lists the outermost on chip first. The last is one burst: dense in memory and on chip."""

    def __init__(self, emitter: Emitter, op: tile.Access) -> None:
        self.emitter, self.op, self.masks = emitter, op, Masks(op)
        self.tensor, self.index = op.operands[0], op.operands[-1] if op.rows is not None else None
        self.tile, self.index_offset, self.index_strides = Tile.of(op.tile), op.index_offset, op.index_strides
        if self.index and not flow.role_of(self.index):
            index = Tile.of(self.index)
            self.index, self.index_offset = (
                index.buffer,
                index.layout.offset + op.is_by_list * op.index_offset,
            )
            self.index_strides = (
                op.index_strides if op.is_by_list else tuple(map(index.stride, self.tile.axes))
            )
        axes, layout, known = self.tile.axes, self.tile.layout, emitter.axes
        sides = [
            Side(
                axis, known.count(axis), known.size(axis), memory, chip, known.is_full(axis), known.most(axis)
            )
            for axis, memory, chip in zip(axes, op.strides, layout.strides, strict=True)
        ]
        self.offset, self.sides = op.offset, [sides[number] for number in layout.order] or sides
        self.at, self.turned = layout.offset, set[Int | None]()
        self.in_burst: list[Side] = []  # the sides that the last one stands for, innermost first
        for place, side in enumerate(self.sides):
            if descends(side.memory) and descends(side.chip):  # a copy goes forwards, from the other end
                count = side.size if side.axis in self.masks.narrowed else side.count  # the bounds cut it
                self.offset += (count - 1) * side.memory
                self.at += (count - 1) * side.chip
                self.sides[place] = side._replace(count=count, memory=-side.memory, chip=-side.chip)
                self.turned.add(side.axis)
        if self.tile.dtype == "bool":  # bits move as bytes
            *outer, (_, count, size, _, _, is_full, most) = self.sides
            self.sides = [side._replace(memory=side.memory // BITS, chip=side.chip // BITS) for side in outer]
            self.sides.append(
                Side(None, ceildiv(count, BITS), ceildiv(size, BITS), 1, 1, is_full, ceildiv(most, BITS))
            )
            self.offset, self.tile = self.offset // BITS, self.tile._replace(dtype="u8")
        else:
            self.sides.append(self._take_burst())

    def _take_burst(self) -> Side:
        """The innermost sides that lie on chip just as they do in memory."""
        may_skip, taken = flow.role_of(self.tensor) == "in", self.in_burst
        while (
            self.sides and (side := self.sides[-1]).memory == side.chip and side.axis not in self.masks.looped
        ):
            if not taken:
                follows = side.chip == 1 or (may_skip and isinstance(side.chip, int))
            else:
                inner = taken[-1]
                follows = side.chip == inner.chip * inner.size and inner.count == inner.size
                follows &= self.masks.narrowed.isdisjoint((side.axis, inner.axis))
            if not follows and side.axis not in spanned_axes(self.op):
                break
            taken.append(self.sides.pop())
        if len(taken) == 1 and taken[0].chip == 1:
            return taken[0]
        count = 1 + total((side.count - 1) * side.chip for side in taken)
        size = 1 + total((side.size - 1) * side.chip for side in taken)
        most = 1 + total((side.most - 1) * side.chip for side in taken)
        axis = next((side.axis for side in taken if side.axis in self.masks.narrowed), None)
        return Side(axis, count, size, 1, 1, every(*(side.is_full for side in taken)), most)

    def _loops(self) -> dict[Int, Int]:
        """The trips along each axis. One runs on through the axis before it, where every address does."""
        op, known = self.op, self.emitter.axes
        steps = (op.strides, self.index_strides, self.tile.layout.strides)
        loops: dict[Int, Int] = {}
        for place, axis in enumerate(self.tile.axes):
            if axis in self.masks.looped:
                loops[axis] = count = known.count(axis)
                outer = self.tile.axes[place - 1]
                may_merge = place and outer in loops and not op.masks
                if may_merge and all(each[place - 1] == each[place] * count for each in steps):
                    loops[axis] *= loops.pop(outer)
        return loops

    @contextmanager
    def each_box(self, before_run: Callable[[Int, Int, Int], None] | None = None) -> Iterator[Box]:
        """Opens the loops. `before_run` gets each run of adjacent indices: its address, length and limit."""
        emitter, masks = self.emitter, self.masks
        with ExitStack() as stack:
            trips: dict[Int, Int] = dict.fromkeys(masks.looped, 0)
            bounds = {}
            loops, steps = self._loops(), dict(zip(self.tile.axes, self.index_strides, strict=False))
            run = [axis for axis in loops if before_run and axis == [*loops][-1] and steps[axis] == 1]
            for axis, count in loops.items():
                if before_run and axis in run:
                    merged = masks.looped.difference(loops) | {axis}
                    before_run(self.index_at(trips), count, product(map(emitter.axes.size, merged)))
                name, parallel = f"{emitter.axes.label(axis)}_index", not before_run or axis in run
                trips[axis] = stack.enter_context(emitter.loop(name, count, parallel=parallel))
            if before_run and not run:
                before_run(self.index_at(trips), 1, 1)
            for axis in (axis for axis in self.tile.axes if axis in masks.narrowed):
                low, high = masks.bounds(axis, emitter.axes.count(axis), trips)
                if axis in self.turned:
                    low, high = emitter.axes.size(axis) - high, emitter.axes.size(axis) - low
                label = emitter.axes.label(axis)
                bounds[axis] = emitter.let(f"{label}_low", low), emitter.let(f"{label}_high", high)
            is_inside = every(masks.hold(trips), *(lt(*ends) for ends in bounds.values()))
            yield Box(trips, self._in_elements(bounds), is_inside)

    def _in_elements(self, bounds: dict[Int, tuple[Int, Int]]) -> dict[Int, tuple[Int, Int]]:
        """With the bounds of the axes within a burst as one pair, from its first element to its last."""
        burst = self.sides[-1].axis
        if burst not in bounds:
            return bounds
        ends = [(*bounds.pop(side.axis, (0, side.count)), side.chip) for side in self.in_burst]  # type: ignore[arg-type]
        first, last = (
            total(low * step for low, _, step in ends),
            total((high - 1) * step for _, high, step in ends),
        )
        return bounds | {burst: (first, last + 1)}

    @property
    def needed(self) -> tuple[Int, Int]:
        """So many of every so many elements of a burst are the tile's."""
        *inner, outermost = self.in_burst or self.sides[-1:]
        taken = product(side.size for side in inner)
        return (1, 1) if taken == outermost.chip else (taken, outermost.chip)

    def index_at(self, trips: dict[Int, Int]) -> Int:
        steps = zip(self.tile.axes, self.index_strides, strict=True)
        return self.index_offset + total(trips.get(axis, 0) * stride for axis, stride in steps)

    def read_index(self, box: Box) -> tuple[Int, Int]:
        """What the box's row adds to its address in memory, and whether that row exists."""
        op, emitter = self.op, self.emitter
        if self.index is None or op.rows is None:
            return 0, 1
        name = emitter.name_for(f"{name_of(self.tensor)}_row", len(emitter.frames) - 1)
        row = symbol(emitter.add(flow.Read(self.index, var=name, at=self.index_at(box.trips))).var)
        exists = every(le(0, call("signed", row)), lt(call("signed", row), op.rows))
        return tile.row_offset(row, op.row_stride, op.page), 1 if op.is_by_list else exists
