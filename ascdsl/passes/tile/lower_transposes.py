"""Turn each relayout by transposes into calls of TransDataTo5HD.

Needs buffers. A repeat turns one square of 16 rows, so this guarantees that both buffers have room for whole
squares. Each call is slow to issue, so the host makes the repeats of whichever way the tile is longest.

Before:  tile.relayout_into %t, %x (by="transpose")
After:   flow.for (var="square", stop=x_calls) {
           vec.TransDataTo5HD %t, %x (at=[...], repeats=x_squares, blocks=[<pitches>], strides=[...])
         }
"""

from __future__ import annotations

from contextlib import ExitStack
from typing import cast

from xdsl.ir import SSAValue

from ascdsl.dialects import flow, lowered, vec
from ascdsl.dtypes import BYTES
from ascdsl.passes.kernel_pass import KernelPass
from ascdsl.passes.tile.emitter import Emitter, Tile
from ascdsl.passes.tile.transposes import Matrices, Repeated, Transposes
from ascdsl.symbolic.expr import Int, align, ceildiv, eq, le, lt, maximum, multiple_of, select, total


class LowerTransposes(KernelPass):
    name = "lower-transposes"

    def rewrite(self, kernel: flow.Kernel) -> None:
        for emitter in Emitter.over(kernel):
            for op in emitter.visit(lowered.RelayoutInto):
                if op.by == "transpose":
                    _lower(emitter, op)
                    emitter.erase(op)


def _lower(emitter: Emitter, op: lowered.RelayoutInto) -> None:
    target, source = Tile.of(op.target), Tile.of(op.source)
    steps = Transposes(emitter.axes, emitter.geometry).between(target.type, source.type)
    op.expect(steps, "cannot be done by 'transpose'")
    dtype = f"u{8 * BYTES[source.dtype]}"
    between = [emitter.scratch(dtype, 0, f"{source.name}_by_chunk") for _ in steps[1:]]
    buffers = [source.buffer, *between, target.buffer]
    for matrices, of, to in zip(steps, buffers, buffers[1:], strict=False):
        _Calls(emitter, matrices, dtype, source.name).write(to, of)


class _Calls:
    def __init__(self, emitter: Emitter, matrices: Matrices, dtype: str, name: str) -> None:
        self.emitter, self.matrices, self.dtype, self.name = emitter, matrices, dtype, name
        self.side, self.per_block = emitter.geometry.square, emitter.geometry.per_block(dtype)

    def let(self, meaning: str, value: Int) -> Int:
        return self.emitter.let(f"{self.name}_{meaning}", value)

    def squares(self, length: Int, side: int, pitch: Int) -> tuple[Repeated, Repeated]:
        """Down the rows of a matrix: its blocks' worth, and the squares in each. Bytes have two."""
        unit = side if length == side else max(side, self.per_block)
        return Repeated(ceildiv(length, unit), unit, unit * pitch), Repeated(unit // side, side, side * pitch)

    def write(self, target: SSAValue, source: SSAValue) -> None:
        emitter, (rows, columns, target_pitch, source_pitch, batch) = self.emitter, self.matrices
        down, target_halves = self.squares(rows, self.side, source_pitch)
        across, source_halves = (
            each.inverse() for each in self.squares(columns, min(self.side, self.per_block), target_pitch)
        )
        self.make_room(target, across.count * across.target + total((n - 1) * to for n, to, _ in batch))
        self.make_room(source, down.count * down.source + total((n - 1) * of for n, _, of in batch))

        # The rows that fill up a matrix's last squares may lie in the next, which must then come later.
        spills = not multiple_of(columns, cast(int, across.source))
        in_turn = [target_halves, *batch * spills]  # and two calls may not write one block at once
        repeats, *at_once = self.longest_first([down, across, *batch * (not spills)])
        emitter.limits[le(repeats.count, emitter.geometry.max_repeats)] = None
        strides = tuple(  # a single repeat would add them once
            self.let(f"{role}_stride", select(eq(repeats.count, 1), 0, step // self.per_block))
            for role, step in (("dst", repeats.target), ("src", repeats.source))
        )
        pitches = (
            self.let("dst_pitch", target_pitch // self.per_block),
            self.let("src_pitch", source_pitch // self.per_block),
        )
        at: tuple[Int, Int] = (0, 0)
        loops = [*in_turn[1:], in_turn[0], *at_once, source_halves]
        with emitter.routine("transpose_matrices"), ExitStack() as stack:
            for place, (count, to, of) in enumerate(loops):
                loop = emitter.loop if place < len(in_turn) else emitter.each
                trip = stack.enter_context(loop("square", self.let("calls", count)))
                if count != 1:
                    at = at[0] + trip * self.let("dst_step", to), at[1] + trip * self.let("src_step", of)
            buffers = (emitter.typed(buffer, self.dtype) for buffer in (target, source))
            emitter.call(
                "TransDataTo5HD", *buffers, at=at, repeats=repeats.count, blocks=pitches, strides=strides
            )

    def longest_first(self, ways: list[Repeated]) -> list[Repeated]:
        longest, *others = [way for way in ways if way.count != 1] or ways[:1]
        rest = []
        for way in others:
            swap = self.let("is_longer", lt(longest.count, way.count))
            rest.append(Repeated(*(select(swap, a, b) for a, b in zip(longest, way, strict=True))))
            longest = Repeated(*(select(swap, b, a) for a, b in zip(longest, way, strict=True)))
            longest = longest._replace(count=self.let("squares", longest.count))
        return [longest, *rest]

    def make_room(self, buffer: SSAValue, elements: Int) -> None:
        op = cast(vec.Buffer, buffer.owner)
        op.size = maximum(op.size, align(elements * BYTES[self.dtype], self.emitter.geometry.repeat))
