"""What the passes that write vec ops share: tiles in buffers, scratch buffers and single calls."""

from __future__ import annotations

from collections.abc import Iterator, Sequence
from contextlib import contextmanager
from functools import cached_property
from typing import Any, NamedTuple, Self, cast

from xdsl.ir import SSAValue

from ascdsl.analysis.nests import descends
from ascdsl.dialects import flow, lowered, vec
from ascdsl.dialects.base import AnyOp, Layout, Op, Shape, ValueType, dtype_of, erase, value_type
from ascdsl.dtypes import BYTES
from ascdsl.passes.cursor import Cursor, name_of
from ascdsl.passes.fits import restrict_tiles
from ascdsl.passes.scope import Frame, Names
from ascdsl.passes.tile.axes import Axes
from ascdsl.passes.tile.stages import Stage, stage_of, too_early
from ascdsl.symbolic.expr import Int, align, ceildiv, every, le, multiple_of, total
from ascdsl.targets.chip import Geometry

BITS = 8  # in a byte


class Tile(NamedTuple):
    """What a `tile.view` says."""

    buffer: SSAValue
    dtype: str
    axes: Shape
    layout: Layout

    @staticmethod
    def of(view: SSAValue) -> Tile:
        return Tile(cast(Op, view.owner).operands[0], *cast(ValueType, view.type).data)

    @property
    def type(self) -> ValueType:
        return value_type(self.dtype, self.axes, self.layout)

    @property
    def name(self) -> str:
        return name_of(self.buffer)

    def stride(self, axis: Int) -> Int:
        return self.layout.strides[self.axes.index(axis)] if axis in self.axes else 0


def new_buffer(
    geometry: Geometry, dtype: str, elements: Int, name: str | None, small: bool = False
) -> vec.Buffer:
    """It holds whole repeats of the narrowest lanes, so that no call needs a tail. A bool is one bit."""
    if dtype == "bool":
        size = align(elements, BITS * geometry.repeat) // BITS
    else:
        size = align(elements, geometry.lanes("u16")) * BYTES[dtype]
    buffer = vec.Buffer(type=value_type(dtype.replace("bool", "u8")), size=size, small=small)
    buffer.result.name_hint = name or "tile"
    return buffer


class Emitter(Cursor):
    def __init__(self, task: flow.Task, host: Frame, names: Names) -> None:
        super().__init__(task, host, names)
        self.chip = flow.kernel_of(task).chip
        self.geometry = self.chip.geometry
        self.per_block, self.lanes = self.geometry.per_block(), self.geometry.lanes()  # of 32 bits
        self.limits: dict[Int, None] = {}
        self.routine_name = ""

    @classmethod
    def over(cls, kernel: flow.Kernel) -> Iterator[Self]:
        """Afterwards, each task's tiles are held to the limits that its calls need."""
        for emitter in super().over(kernel):
            if stage_of(emitter.task) is not Stage.BUFFERS:
                raise too_early(emitter.task, "assign-buffers")
            yield emitter
            restrict_tiles(emitter.task, every(*emitter.limits))

    @cached_property
    def axes(self) -> Axes:
        return Axes(self.task)

    def replacing(self, *kinds: type[AnyOp]) -> Iterator[AnyOp]:
        """Visits each such op, and then erases it."""
        for op in self.visit(*kinds):
            yield op
            self.erase(op)

    def erase(self, op: Op) -> None:
        """And the views that only it used."""
        views = dict.fromkeys(value.owner for value in op.operands if type(value.owner) is lowered.View)
        self.frames[-1].before = cast(Op, op.next_op)
        erase(op)
        for view in cast(Sequence[Op], views):
            if view.result.first_use is None:
                erase(view)

    @contextmanager
    def routine(self, name: str) -> Iterator[None]:
        """Names the calls written inside as one sequence, which the C++ printer can make a function of."""
        outer, self.routine_name = self.routine_name, name
        yield
        self.routine_name = outer

    def add(self, op: AnyOp) -> AnyOp:
        if self.routine_name and isinstance(op, vec.Work):
            op.routine = self.routine_name
        return super().add(op)

    def limit(self, elements: Int) -> None:
        """No call over so many elements may overflow its repeat count."""
        self.limits[le(elements, self.geometry.max_tile)] = None

    def scratch(self, dtype: str, elements: Int, name: str) -> SSAValue:
        return self.add(new_buffer(self.geometry, dtype, elements, name)).result

    def view(self, tile: Tile) -> SSAValue:
        view = self.add(lowered.View(tile.buffer, type=tile.type)).result
        view.name_hint = tile.name
        return view

    def typed(self, buffer: SSAValue, dtype: str) -> SSAValue:
        """A buffer as another element type. The `vec.view` stands right after it, where all can see it."""
        if dtype_of(buffer) == dtype:
            return buffer
        for use in buffer.uses:
            if type(use.operation) is vec.View and dtype_of(use.operation.result) == dtype:
                return use.operation.result
        declaration = cast(Op, buffer.owner)
        assert declaration.parent is not None
        view = vec.View(buffer, type=value_type(dtype), line=declaration.line)
        declaration.parent.insert_op_after(view, declaration)
        view.result.name_hint = f"{name_of(buffer)}_{dtype}"
        return view.result

    def typed_tile(self, view: SSAValue) -> Tile:
        """With a buffer of the tile's own type. After a bitcast, the buffer was made with another."""
        tile = Tile.of(view)
        return tile._replace(buffer=self.typed(tile.buffer, tile.dtype))

    def call(self, name: str, *operands: SSAValue, at: Sequence[Int] = (), **fields: Any) -> None:
        self.add(vec.vector[name](*operands, at=tuple(at) if any(at) else (), **fields))

    def dense_call(self, name: str, *operands: SSAValue, count: Int, **fields: Any) -> None:
        """Over at most a tile. Whole repeats need none of the count form's switches of mask mode."""
        lanes = self.geometry.repeat // max(BYTES[dtype_of(operands[end])] for end in (0, -1))
        if lanes >= self.lanes and multiple_of(count, lanes):
            self.call(name, *operands, mask=lanes, repeats=count // lanes, **fields)
        else:
            self.call(name, *operands, count=count, **fields)

    def covering(self, tile: Tile, unit: Int, kind: str = "", name: str = "") -> Int:
        """How many stretches of `unit` elements cover the tile."""
        layout = tile.layout
        steps = zip(tile.axes, layout.strides, strict=True)
        span = 1 + total(
            (self.axes.covered(axis) - 1) * stride for axis, stride in steps if not descends(stride)
        )
        if layout.blocks != 0:
            span += layout.blocks * self.per_block - 1
        if layout.copies > 1:
            span += (layout.copies - 1) * self.axes.size(tile.axes[-1])
        if layout.elements is not None:
            span += layout.offset
        is_all = len(tile.axes) == len(self.axes.declared)
        stem = "tile" if is_all else "_".join(map(self.axes.label, tile.axes))
        usual = "blocks" if unit == self.per_block else "repeats" if unit == self.lanes else "b16_repeats"
        return self.let(name or f"{stem}_{kind or usual}", ceildiv(span, unit))
