"""On-chip values, and element-wise instructions over whole tiles of them."""

from __future__ import annotations

from collections.abc import Sequence
from dataclasses import dataclass
from typing import Any

from xdsl.ir import SSAValue

from ascdsl.dialects import vec
from ascdsl.dialects.base import Shape, dtype_of, value_type
from ascdsl.dtypes import BYTES
from ascdsl.passes.scope import Scope
from ascdsl.passes.vectorize.layout import Layout, Layouts
from ascdsl.passes.vectorize.walks import walk
from ascdsl.symbolic.expr import Int, align, ceildiv, eq, le, multiple_of, select
from ascdsl.target import BLOCK, MAX_TILE, REPEAT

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
    spread: Int = 0  # if not 0, each element fills this many blocks

    @property
    def axes(self) -> Shape:
        return self.layout.axes


Value = Scalar | Local


class Emitter:
    def __init__(self, scope: Scope, layouts: Layouts) -> None:
        self.scope, self.layouts = scope, layouts
        self.hint: str | None = None
        self.limits: dict[Int, None] = {}
        self.groups = 0
        self.moved: set[SSAValue] = set()  # buffers that a copy reads or writes

    def scratch(self, dtype: str, elements: Int, hint: str | None = None, small: bool = False) -> SSAValue:
        size = align(elements, 8 * REPEAT) // 8 if dtype == "bool" else align(elements, SLACK) * BYTES[dtype]
        buffer = self.scope.add(
            vec.Buffer(type=value_type(dtype.replace("bool", "u8")), size=size, small=small)
        ).result
        buffer.name_hint = hint or self.hint or "tmp"
        return buffer

    def buffer(self, dtype: str, shape: Shape | Layout) -> Local:
        layout = shape if isinstance(shape, Layout) else self.layouts.of(shape)
        self.limits[le(layout.elements, MAX_TILE)] = None
        small = dtype == "bool" or self.layouts.lane not in layout.axes
        return Local(self.scratch(dtype, layout.elements, small=small), dtype, layout)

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
        op = self.scope.add(vec.vector[name](*operands, at=tuple(at) if any(at) else (), **fields))
        # Whole repeats of a tile are at most 255, and need none of the count form's switches of mode.
        if op.count is not None and op.lanes >= 64 and multiple_of(op.count, op.lanes) and name != "Gather":
            op.mask, op.repeats, op.count = op.lanes, op.count // op.lanes, None

    def is_dense(self, value: Local, layout: Layout) -> bool:
        return not value.spread and (value.layout.axes, value.layout.strides) == (layout.axes, layout.strides)

    def lanes(self, layout: Layout, unit: int = 64) -> Int:
        """A count that covers the current tile in whole repeats."""
        return unit * self.scope.let(
            "repeats" if unit >= 64 else "blocks", ceildiv(self.layouts.span(layout), unit)
        )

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

    def spread(self, value: Local, copies: Int) -> Local:
        """Each element in blocks of its own, so that a zero stride can repeat it along a row."""
        scope, key = self.scope, ("spread", value, copies)
        if (found := scope.cached(key)) is None:
            elements = 8 * copies * value.layout.elements
            self.limits[le(elements, MAX_TILE)] = None
            buffer = self.scratch(value.dtype, elements, f"{value.buffer.name_hint}_spread", small=True)
            repeats = scope.let("groups", ceildiv(self.layouts.span(value.layout), 8))
            with scope.loop("copy", copies, parallel=True) as copy:
                strides = {"blocks": (copies, 1), "strides": (8 * copies, 1)} if copies != 1 else {}
                self.instruction(
                    "Brcb", buffer, value.buffer, at=(8 * copy, value.offset), repeats=repeats, **strides
                )
            found = scope.frames[-1].cache[key] = Local(buffer, value.dtype, value.layout, spread=copies)
        return found  # type: ignore[no-any-return]

    def elementwise(self, name: str, dst: Local, *sources: Local, as_type: str = "", **fields: Any) -> None:
        """32-bit operands in any layouts. A source is repeated along the axes that it lacks."""
        per_row = [source for source in sources if dst.axes and dst.axes[-1] not in source.axes]
        fan: Int = 1
        if per_row and len(per_row) < len(sources) and dst.axes[-1] == self.layouts.lane:
            fan = self.scope.let("fan", select(eq(self.layouts.pitch(dst.axes[-1]) % 128, 0), 2, 1))
        operands = [dst, *(self.spread(source, fan) if source in per_row else source for source in sources)]
        per_block = BLOCK // BYTES[as_type or dst.dtype]
        buffers = [self.view(operand.buffer, as_type or operand.dtype) for operand in operands]
        at = [operand.offset * (per_block // 8) for operand in operands]
        dense = self.layouts.of(dst.axes)
        if all(self.is_dense(operand, dense) for operand in operands):
            count = self.lanes(dense, 8 if any(at) or dst.layout != dense else 64) * (per_block // 8)
            self.instruction(name, *buffers, at=at, count=count, **fields)
            return
        with walk(self.layouts, [(o.layout, o.spread) for o in operands], fan, per_block) as (
            offsets,
            strides,
        ):
            at = [start + offset for start, offset in zip(at, offsets, strict=True)]
            self.instruction(name, *buffers, at=at, **strides, **fields)
