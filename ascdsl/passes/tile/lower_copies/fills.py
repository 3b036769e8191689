"""Fills what a load has skipped: rows that its index does not have, and elements outside its masks."""

from __future__ import annotations

from contextlib import ExitStack

from xdsl.ir import SSAValue

from ascdsl.dialects import tile, vec
from ascdsl.dtypes import BYTES, FLOATS, integer_range
from ascdsl.passes.tile.emitter import BITS
from ascdsl.passes.tile.lower_copies.box import Box, Copy
from ascdsl.symbolic.expr import Call, Int, align, call, ceildiv, lt, negate

Ranges = dict[Int | None, tuple[Int, Int]]  # along some axes, a first position and a count


def as_element(fill: Int, dtype: str) -> Int:
    """An integer keeps the bits that its type has room for."""
    if dtype in FLOATS:
        return fill
    if dtype == "i32":
        return fill if isinstance(fill, Call) and fill.function == "wrap32" else call("wrap32", fill)
    low, high = integer_range(dtype)
    return (fill - low) % (high - low + 1) + low


class Filler:
    """Duplicate has no 8-bit or 64-bit form, so bytes go two at a time, and an i64 as its two words."""

    def __init__(self, copy: Copy) -> None:
        assert isinstance(copy.op, tile.Reading)
        self.copy, self.emitter = copy, copy.emitter
        self.emitter.line, self.dtype, fill = copy.op.line, copy.tile.dtype, copy.op.fill
        self.block: SSAValue | None = None
        if BYTES[self.dtype] == 1:
            self.dtype, fill = "u16", as_element(fill, "u8") * (1 + 2**BITS)
        elif self.dtype == "i64":
            self.dtype, fill, high = "i32", call("wrap32", fill), call("wrap32", fill // 2**32)
            self.block = None if fill == high else self._alternating(fill, high)
        self.scalar = self.emitter.let(f"{copy.tile.name}_fill", as_element(fill, self.dtype))

    def _alternating(self, low: Int, high: Int) -> SSAValue:
        """One block with the two words in turn, for a zero stride to repeat."""
        emitter, per_block = self.emitter, self.emitter.per_block
        block = emitter.scratch("i32", per_block, f"{self.copy.tile.name}_fill")
        emitter.call("Duplicate", block, scalar=low, mask=per_block)
        emitter.call(
            "Duplicate", block, scalar=high, bits=(sum(1 << lane for lane in range(1, per_block, 2)), 0)
        )
        return block

    def fill_skipped(self) -> None:
        copy, emitter = self.copy, self.emitter
        with copy.each_box() as box:
            here: Ranges = {axis: (trip, 1) for axis, trip in box.trips.items()}
            for is_inside in emitter.branches(box.is_inside):
                self._fill_if(negate(copy.read_index(box)[1]) if is_inside else 1, here)
                if is_inside:
                    self._fill_margins(box, here)

    def _fill_margins(self, box: Box, here: Ranges) -> None:
        """What lies before and after the box along each narrowed axis."""
        copy, inside = self.copy, dict(here)
        for side in copy.sides:
            if side.axis in box.bounds:
                low, high = box.bounds[side.axis]
                if side is copy.sides[-1]:  # the load itself has padded each burst to whole blocks
                    per_block = self.emitter.geometry.per_block(copy.tile.dtype)
                    low, high = low - low % per_block, align(high, per_block)
                for first, stop in ((0, low), (high, side.count)):
                    self._fill_if(lt(first, stop), inside | {side.axis: (first, stop - first)})
                inside[side.axis] = low, high - low

    def _fill_if(self, condition: Int, ranges: Ranges) -> None:
        """Sides that are filled from end to end take no loop, since their padding may be filled too."""
        if condition == 0:
            return
        emitter, (*outer, inner) = self.emitter, self.copy.sides
        at, length = ranges.get(inner.axis, (0, inner.count))
        is_dense = inner.axis not in ranges
        with emitter.when(condition), ExitStack() as stack:
            for side in reversed(outer):
                first, count = ranges.get(side.axis, (0, side.count))
                if is_dense:
                    length += (count - 1) * side.chip
                else:
                    first += stack.enter_context(emitter.each("filled", count))
                at, is_dense = at + first * side.chip, is_dense and side.axis not in ranges
            self._fill(at, length)

    def _fill(self, at: Int, count: Int) -> None:
        emitter, (buffer, own, _, _) = self.emitter, self.copy.tile
        dtype = "u16" if self.block else self.dtype
        target, at = emitter.typed(buffer, dtype), at * BYTES[own] // BYTES[dtype]
        count = ceildiv(count * BYTES[own], BYTES[dtype])
        if self.block is None:
            emitter.call("Duplicate", target, at=[at], scalar=self.scalar, count=count)
            return
        block, strides = emitter.typed(self.block, dtype), (emitter.geometry.blocks, 0, 0)
        with emitter.inside(vec.Counter(count=count)):
            emitter.call("Or", target, block, block, at=(at, 0, 0), blocks=(1, 0, 0), strides=strides)
