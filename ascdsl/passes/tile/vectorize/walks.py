"""Loops and strides that take an instruction over operands of different layouts in the fewest calls.

The innermost two dimensions are rows of blocks. The host picks one of three ways to cover them:

    by blocks   a call takes one block of every row, eight rows to a repeat
    by strips   a call takes one repeat's width of every row, a row to a repeat
    by rows     a call takes one row

Two sources that read the same bank group slow an instruction down, and a block that is repeated along a
row meets that row's blocks in every second repeat. With a `fan` of 2, calls take the even and the odd
blocks in turn, and the repeated block comes from a copy of the other parity.
"""

from __future__ import annotations

from collections.abc import Iterator, Sequence
from contextlib import ExitStack, contextmanager
from dataclasses import dataclass, replace
from typing import Any

from ascdsl.dialects import vec
from ascdsl.dialects.base import Shape
from ascdsl.passes.tile.vectorize.layout import Layout, Layouts
from ascdsl.symbolic.expr import (
    Int,
    align,
    call,
    ceildiv,
    eq,
    every,
    le,
    lt,
    maximum,
    minimum,
    negate,
    select,
    total,
)
from ascdsl.targets.atlas_a2 import MAX_REPEATS

SMALL_PLANE = 32  # rows; a call over fewer takes longer to issue than to run

Operand = tuple[Layout, Int]  # with the number of blocks that each element fills, or 0


@dataclass(frozen=True)
class Dimension:
    count: Int
    size: Int
    strides: Shape  # in blocks, one for each operand


@dataclass(frozen=True)
class Phase:
    index: dict[Int, Int]  # of the call's first row
    strip: Int
    skipped: Int  # elements between the start of that row's first block and the row
    fields: dict[str, Any]

    def row_at(self, layout: Layout) -> Int:
        return total(index * layout.stride(axis) for axis, index in self.index.items())

    def at(self, layout: Layout) -> Int:
        return self.row_at(layout) - self.skipped + 64 * self.strip


def _dimensions(layouts: Layouts, operands: Sequence[Operand]) -> list[Dimension]:
    """Outermost first, ending with the blocks along a row, and with all that can be merged merged."""
    *outer, last = operands[0][0].axes
    along = tuple(int(not spread) for _, spread in operands)
    merged = [Dimension(ceildiv(layouts.count(last), 8), layouts.pitch(last) // 8, along)]
    for axis in reversed(outer):
        count, size, inner = layouts.count(axis), layouts.size[axis], merged[0]
        strides = tuple(o.stride(axis) * spread if spread else o.stride(axis) // 8 for o, spread in operands)
        if strides == tuple(stride * inner.size for stride in inner.strides):
            merged[0] = replace(inner, count=(count - 1) * inner.size + inner.count, size=size * inner.size)
        else:
            merged.insert(0, Dimension(count, size, strides))
    return merged


def _longer_last(
    layouts: Layouts, planes: Dimension, rows: Dimension, even: Int
) -> tuple[Dimension, Dimension]:
    """Where there are many planes of few rows, a call takes one row of every plane instead."""
    let = layouts.scope.let
    fits = le(select(even, 1, 8) * maximum(*planes.strides), MAX_REPEATS)
    swap = let("by_planes", every(lt(rows.size, SMALL_PLANE), lt(rows.size, planes.size), fits))

    def pick(usual: Dimension, other: Dimension) -> Dimension:
        strides = tuple(select(swap, b, a) for a, b in zip(usual.strides, other.strides, strict=True))
        return Dimension(
            select(swap, other.count, usual.count), select(swap, other.size, usual.size), strides
        )

    return pick(planes, rows), pick(rows, planes)


@contextmanager
def walk(
    layouts: Layouts, operands: Sequence[Operand], fan: Int, per_block: int
) -> Iterator[tuple[list[Int], dict[str, Shape]]]:
    """Opens the loops, and yields each operand's offset and the instruction's strides."""
    scope, let = layouts.scope, layouts.scope.let
    *outer, row = _dimensions(layouts, operands)
    rows = outer.pop() if outer else Dimension(1, 1, (0,) * len(operands))
    even = eq(row.size % 8, 0)
    if outer:
        outer[-1], rows = _longer_last(layouts, outer[-1], rows, even)
    reach = maximum(*rows.strides)
    by_blocks = let("by_blocks", every(lt(row.size, rows.size), le(8 * reach, MAX_REPEATS), negate(even)))
    by_strips = let("by_strips", every(lt(row.size, 8 * fan * rows.size), le(reach, MAX_REPEATS), even))

    def choose(base: str, blocks: Int, strips: Int, whole_rows: Int) -> Int:
        return let(base, select(by_blocks, blocks, select(by_strips, strips, whole_rows)))

    pairs = list(zip(rows.strides, row.strides, strict=True))
    steps = tuple(choose("call_step", along, 8 * fan * along, down) for down, along in pairs)
    blocks = tuple(choose("block_step", down, fan * along, fan * along) for down, along in pairs)
    strides = tuple(choose("repeat_step", 8 * down, down, 8 * fan * along) for down, along in pairs)
    strips = let("strips", ceildiv(row.count, 8 * fan))
    calls = choose("calls", row.count, strips, rows.count)
    # Running on into padding costs less than a partial repeat does.
    eights = minimum(align(rows.count, 8), rows.size)
    width = choose("call_blocks", eights, 8 * rows.count, select(even, 8 * strips, row.count))

    at = [(fan - 1) * (1 - along) for along in row.strides]
    parities = Dimension(fan, fan, tuple(2 * along - 1 for along in row.strides))
    with ExitStack() as stack:
        stack.enter_context(scope.inside(vec.Counter(count=width * per_block)))
        for dimension in (*outer, parities, Dimension(calls, calls, steps)):
            trip = stack.enter_context(scope.loop("i", dimension.count, parallel=True))
            at = [offset + trip * stride for offset, stride in zip(at, dimension.strides, strict=True)]
        yield [offset * per_block for offset in at], {"blocks": blocks, "strides": strides}


@contextmanager
def phases(layouts: Layouts, axes: Shape, per_block: int, writes_rows: bool = False) -> Iterator[Phase]:
    """Opens loops over the seamless rows of a tile. Every eighth row starts at the same place in a block,
    so a call takes one repeat's width of every eighth row, and masks off what belongs to its neighbours.

    Calls that write parts of one block need a barrier between them. So with `writes_rows` the rows go in
    waves that share no block: the even rows and then the odd, or more waves if a block meets more rows.
    """
    scope = layouts.scope
    *outer, row, lane = axes
    rows, length = layouts.count(row), layouts.size[lane]
    waves = scope.let("waves", 2 + 6 // length) if writes_rows else 1
    with ExitStack() as stack:
        wave = stack.enter_context(scope.loop("wave", minimum(rows, waves) if writes_rows else 1))
        index = {
            axis: stack.enter_context(scope.loop("i", layouts.count(axis), parallel=True)) for axis in outer
        }
        index[row] = stack.enter_context(
            scope.loop("phase", minimum(rows, 8), start=wave, step=waves, parallel=True)
        )
        skipped = scope.let("skipped", index[row] * length % 8)
        strip = stack.enter_context(scope.loop("strip", ceildiv(skipped + length, 64), parallel=True))
        low, high = ((end - 64 * strip) * (per_block // 8) for end in (skipped, skipped + length))
        bits = (
            call("lane_range", low, high),
            call("lane_range", low - 64, high - 64) if per_block > 8 else 0,
        )
        yield Phase(index, strip, skipped, {"bits": bits, "repeats": ceildiv(rows - index[row], 8)})
