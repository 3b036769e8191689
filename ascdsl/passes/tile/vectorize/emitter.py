"""On-chip values, their buffers, and single instructions on them."""

from __future__ import annotations

from collections.abc import Sequence
from dataclasses import dataclass
from typing import Any

from xdsl.ir import SSAValue

from ascdsl.dialects import vec
from ascdsl.dialects.base import Shape, dtype_of, value_type
from ascdsl.dtypes import BYTES
from ascdsl.passes.scope import Scope
from ascdsl.passes.tile.vectorize.layout import Layout, Layouts
from ascdsl.symbolic.expr import Int, align, ceildiv, le, multiple_of
from ascdsl.targets.atlas_a2 import MAX_TILE, REPEAT

PROLOGUE = 1  # the depth of a task's own block, inside the host's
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
