"""On-chip values, and the two ways to run an element-wise instruction over a tile: flat, or by a walk."""

from __future__ import annotations

from collections.abc import Sequence
from contextlib import ExitStack
from dataclasses import dataclass, replace
from typing import Any

from xdsl.ir import SSAValue

from ascdsl.dialects import vec
from ascdsl.dialects.base import Shape, dtype_of, value_type
from ascdsl.dtypes import BYTES
from ascdsl.passes.scope import Scope
from ascdsl.passes.vectorize.layout import Layout, Layouts
from ascdsl.symbolic.expr import Int, align, ceildiv, eq, every, le, lt, maximum, negate, select
from ascdsl.target import BLOCK, MAX_REPEATS, MAX_TILE

SLACK = 128  # buffers hold whole repeats of the narrowest type that is compared


@dataclass(frozen=True)
class Scalar:
    """The same for every element, and not on chip: an instruction takes it as an argument."""

    value: Int
    dtype: str


@dataclass(frozen=True)
class Local:
    """A value in a buffer. A bool is one bit an element, in a u8 buffer."""

    buffer: SSAValue
    dtype: str
    layout: Layout
    offset: Int = 0
    spread: bool = False  # each element fills a block

    @property
    def axes(self) -> Shape:
        return self.layout.axes


Value = Scalar | Local


@dataclass(frozen=True)
class Dimension:
    count: Int
    size: Int
    strides: Shape  # in blocks, one for each operand


class Emitter:
    def __init__(self, scope: Scope, layouts: Layouts) -> None:
        self.scope, self.layouts = scope, layouts
        self.hint: str | None = None
        self.limits: dict[Int, None] = {}
        self.groups = 0
        self.moved: set[SSAValue] = set()  # buffers that a copy reads or writes

    def scratch(self, dtype: str, elements: Int, hint: str | None = None) -> SSAValue:
        whole = align(elements, SLACK)
        size = whole // 8 if dtype == "bool" else whole * BYTES[dtype]
        buffer = self.scope.add(vec.Buffer(type=value_type(dtype.replace("bool", "u8")), size=size)).result
        buffer.name_hint = hint or self.hint or "tmp"
        return buffer

    def buffer(self, dtype: str, shape: Shape | Layout) -> Local:
        layout = shape if isinstance(shape, Layout) else self.layouts.of(shape)
        self.limits[le(layout.elements, MAX_TILE)] = None
        return Local(self.scratch(dtype, layout.elements), dtype, layout)

    def group(self) -> int:
        """A label for instructions that write different parts of one buffer."""
        self.groups += 1
        return self.groups

    def view(self, buffer: SSAValue, dtype: str) -> SSAValue:
        if dtype_of(buffer) == dtype:
            return buffer
        if (view := self.scope.cached((buffer, dtype))) is None:
            view = self.scope.add(vec.View(buffer, type=value_type(dtype))).result
            view.name_hint = f"{buffer.name_hint}_{dtype}"
            self.scope.frames[-1].cache[buffer, dtype] = view
        return view  # type: ignore[no-any-return]

    def instruction(self, name: str, *operands: SSAValue, at: Sequence[Int] = (), **fields: Any) -> None:
        self.scope.add(vec.vector[name](*operands, at=tuple(at) if any(at) else (), **fields))

    def is_dense(self, value: Local, layout: Layout) -> bool:
        return not value.spread and (value.layout.axes, value.layout.strides) == (layout.axes, layout.strides)

    def lanes(self, layout: Layout, unit: int = 64) -> Int:
        """A count that covers the current tile in whole repeats."""
        return self.scope.let("lanes", align(self.layouts.span(layout), unit))

    def flat(self, name: str, *operands: Local, **fields: Any) -> None:
        """One call over operands that share a layout."""
        # An offset operand ends inside its buffer, where rounding up could run past the end.
        unit = 8 if any(operand.offset != 0 for operand in operands) else 64
        if all(BYTES[operand.dtype] < 4 for operand in operands) and unit == 64:
            unit = 128
        at = [operand.offset for operand in operands]
        self.instruction(
            name, *(o.buffer for o in operands), at=at, count=self.lanes(operands[0].layout, unit), **fields
        )

    def spread(self, value: Local) -> Local:
        """Each element in a block of its own, so that a zero stride can repeat it along a row."""
        if (found := self.scope.cached(("spread", value))) is None:
            self.limits[le(8 * value.layout.elements, MAX_TILE)] = None
            buffer = self.scratch(value.dtype, 8 * value.layout.elements, f"{value.buffer.name_hint}_spread")
            repeats = self.scope.let("groups", ceildiv(self.layouts.span(value.layout), 8))
            self.instruction("Brcb", buffer, value.buffer, at=(0, value.offset), repeats=repeats)
            found = self.scope.frames[-1].cache["spread", value] = Local(
                buffer, value.dtype, value.layout, spread=True
            )
        return found  # type: ignore[no-any-return]

    def elementwise(self, name: str, dst: Local, *sources: Local, as_type: str = "", **fields: Any) -> None:
        """32-bit operands in any layouts. A source is repeated along the axes that it lacks."""
        operands = [dst, *(s if not dst.axes or dst.axes[-1] in s.axes else self.spread(s) for s in sources)]
        per_block = BLOCK // BYTES[as_type or dst.dtype]
        buffers = [self.view(operand.buffer, as_type or operand.dtype) for operand in operands]
        at = [operand.offset * (per_block // 8) for operand in operands]
        dense = self.layouts.of(dst.axes)
        if all(self.is_dense(operand, dense) for operand in operands):
            count = self.lanes(dense, 8 if any(at) or dst.layout != dense else 64) * (per_block // 8)
            self.instruction(name, *buffers, at=at, count=count, **fields)
        else:
            self.walk(name, buffers, at, *self.dimensions(operands), per_block, fields)

    def dimensions(self, operands: list[Local]) -> tuple[list[Dimension], Dimension]:
        """The outer dimensions and the blocks along a row, with all that can be merged merged."""
        *outer, last = operands[0].axes
        count, size = self.layouts.count, self.layouts.size
        pitch = self.layouts.pitch(last) // 8
        merged = [Dimension(ceildiv(count(last), 8), pitch, tuple(int(not o.spread) for o in operands))]
        for axis in reversed(outer):
            strides = tuple(o.layout.stride(axis) // (1 if o.spread else 8) for o in operands)
            inner = merged[0]
            if strides == tuple(stride * inner.size for stride in inner.strides):
                merged[0] = replace(
                    inner, count=(count(axis) - 1) * inner.size + inner.count, size=size[axis] * inner.size
                )
            else:
                merged.insert(0, Dimension(count(axis), size[axis], strides))
        return merged[:-1], merged[-1]

    def walk(
        self,
        name: str,
        buffers: list[SSAValue],
        at: list[Int],
        outer: list[Dimension],
        row: Dimension,
        per_block: int,
        fields: dict[str, Any],
    ) -> None:
        """Cover rows of blocks with the fewest calls. The host picks one of three ways:

        by blocks   a call takes one block of every row, eight rows to a repeat
        by strips   a call takes one repeat's width of every row, a row to a repeat
        by rows     a call takes one row
        """
        let = self.scope.let
        rows = outer.pop() if outer else Dimension(1, 1, (0,) * len(buffers))
        reach, even = maximum(*rows.strides), eq(row.size % 8, 0)
        by_blocks = let("by_blocks", every(lt(row.size, rows.size), le(8 * reach, MAX_REPEATS), negate(even)))
        by_strips = let("by_strips", every(lt(row.size, 8 * rows.size), le(reach, MAX_REPEATS), even))

        def choose(base: str, blocks: Int, strips: Int, whole_rows: Int) -> Int:
            return let(base, select(by_blocks, blocks, select(by_strips, strips, whole_rows)))

        pairs = list(zip(rows.strides, row.strides, strict=True))
        steps = [choose("call_step", along, 8 * along, down) * per_block for down, along in pairs]
        blocks = tuple(choose("block_step", down, along, along) for down, along in pairs)
        strides = tuple(choose("repeat_step", 8 * down, down, 8 * along) for down, along in pairs)
        calls = choose("calls", row.count, ceildiv(row.count, 8), rows.count)
        width = choose(
            "call_blocks", rows.count, 8 * rows.count, select(even, align(row.count, 8), row.count)
        )
        with ExitStack() as stack:
            stack.enter_context(self.scope.inside(vec.Counter(count=width * per_block)))
            for count, moves in [
                *((d.count, [s * per_block for s in d.strides]) for d in outer),
                (calls, steps),
            ]:
                trip = stack.enter_context(self.scope.loop("i", count, parallel=True))
                at = [offset + trip * move for offset, move in zip(at, moves, strict=True)]
            self.instruction(name, *buffers, at=at, blocks=blocks, strides=strides, **fields)
