"""Loops and strides that take an instruction over operands of different layouts in the fewest calls.

The innermost two dimensions are rows of blocks. The host picks one of three ways to cover them:

    by blocks   a call takes one block of every row, several rows to a repeat
    by strips   a call takes one repeat's width of every row, a row to a repeat
    by rows     a call takes one row, which is the only way along a `long` axis

Where a source has two copies of each block, calls take the even and the odd blocks of the rows in turn,
each against the copy of the other parity. That keeps the two sources in different banks.
"""

from __future__ import annotations

from collections.abc import Callable, Iterable, Iterator, Sequence
from contextlib import AbstractContextManager, ExitStack, contextmanager
from typing import Any, NamedTuple, TypeAlias

from ascdsl.dialects import vec
from ascdsl.dialects.base import Shape
from ascdsl.passes.tile.contiguous_rows import each_row_call
from ascdsl.passes.tile.emitter import Emitter, Tile
from ascdsl.symbolic.expr import Int, align, ceildiv, eq, every, le, lt, maximum, minimum, negate, select
from ascdsl.targets.chip import Geometry

SMALL_PLANE = 32  # rows; a call over fewer takes longer to issue than to run

Call: TypeAlias = tuple[list[Int], dict[str, Any]]  # each operand's offset, and the other fields
Let: TypeAlias = Callable[[str, Int], Int]


class Dimension(NamedTuple):
    name: str
    count: Int  # type: ignore[assignment]
    size: Int
    strides: Shape  # in blocks, one for each operand


def strided_call(emitter: Emitter, tiles: Sequence[Tile], scale: int) -> AbstractContextManager[Call]:
    """Opens the loops around the call. The destination comes first, and each element is `scale` lanes."""
    axes = tiles[0].axes
    if tiles[0].layout.contiguous and any(each.axes[-1:] == axes[-2:-1] for each in tiles):
        return _row_by_row(emitter, tiles, scale)
    return _in_a_counter(emitter, tiles, scale)


@contextmanager
def _row_by_row(emitter: Emitter, tiles: Sequence[Tile], scale: int) -> Iterator[Call]:
    """For contiguous rows, when a source has a number for each."""
    axes, length = tiles[0].axes, tiles[0].layout.strides[-2]
    with (
        emitter.routine("apply_to_contiguous_rows"),
        each_row_call(emitter, axes, scale, writes_rows=True) as call,
    ):
        at = []
        for each in tiles:
            strides = [each.stride(axis) for axis in axes[:-1]]
            strides[-1] = length if each.layout.copies > 1 else strides[-1]
            at.append(scale * (call.row_at(tuple(strides)) + (0 if each.layout.blocks else call.start)))
        blocks = tuple(int(each.layout.blocks == 0) for each in tiles)
        yield at, {"blocks": blocks, "strides": tuple(each.stride(axes[-2]) for each in tiles), **call.fields}


def _dimensions(emitter: Emitter, tiles: Sequence[Tile]) -> list[Dimension]:
    """Outermost first, ending with the blocks along a row, and with all that can be merged merged."""
    axes, per_block, target = emitter.axes, emitter.per_block, tiles[0]
    *outer, last = target.axes
    along = tuple(per_block * (each.layout.blocks == 0) for each in tiles)  # in elements, until the end
    if target.layout.contiguous:
        # So many rows together are whole blocks, and count as one. A row that all share has as many copies.
        rows, blocks = outer.pop(), axes.size(last)
        row, width = Dimension("", blocks, blocks, along), per_block * blocks
        count, size = ceildiv(axes.covered(rows), per_block), ceildiv(axes.size(rows), per_block)
        others = [Dimension("", count, size, tuple(per_block * each.stride(rows) for each in tiles))]
    else:
        width, others = target.layout.pitch or 0, []
        row = Dimension("", ceildiv(axes.covered(last), per_block), width // per_block, along)
    for axis in reversed(outer):
        strides = tuple(each.stride(axis) for each in tiles)
        others.append(Dimension(f"{axes.label(axis)}_plane", axes.covered(axis), axes.size(axis), strides))

    merged, following = [row], tuple(width * (stride != 0) for stride in along)
    for new in others:
        _, count, size, strides = merged[0]
        if new.strides == following:
            merged[0] = Dimension("plane", (new.count - 1) * size + count, new.size * size, strides)
        else:
            merged.insert(0, new)
        following = tuple(stride * new.size for stride in new.strides)
    return [each._replace(strides=tuple(stride // per_block for stride in each.strides)) for each in merged]


def _longer_last(
    geometry: Geometry, let: Let, planes: Dimension, rows: Dimension, even: Int
) -> tuple[Dimension, Dimension]:
    """Where there are many planes of few rows, a call takes one row of every plane instead."""
    fits = le(select(even, 1, geometry.blocks) * maximum(*planes.strides), geometry.max_stride)
    swap = let("by_planes", every(lt(rows.size, SMALL_PLANE), lt(rows.size, planes.size), fits))

    def pick(name: str, usual: Dimension, other: Dimension) -> Dimension:
        strides = tuple(select(swap, b, a) for a, b in zip(usual.strides, other.strides, strict=True))
        count = let(f"{name}s", select(swap, other.count, usual.count))
        return Dimension(name, count, select(swap, other.size, usual.size), strides)

    return pick("plane", planes, rows), pick("row", rows, planes)


def _stem(emitter: Emitter, tiles: Sequence[Tile]) -> str:
    """For the names of a call's numbers: the axes along which a source is repeated."""
    lacking = [axis for axis in tiles[0].axes if any(axis not in each.axes for each in tiles)]
    return "_".join(["along", *map(emitter.axes.label, lacking)]) if lacking else tiles[0].name


@contextmanager
def _in_a_counter(emitter: Emitter, tiles: Sequence[Tile], scale: int) -> Iterator[Call]:
    repeat, most, stem = emitter.geometry.blocks, emitter.geometry.max_stride, _stem(emitter, tiles)
    per_block = scale * emitter.per_block

    def let(name: str, value: Int) -> Int:
        return emitter.let(f"{stem}_{name}", value)

    def for_operands(name: str, values: Iterable[Int]) -> Shape:
        """A source that lies as the destination does reuses its names."""
        return tuple(let(f"src_{name}" if number else name, value) for number, value in enumerate(values))

    copies = next((each.layout.blocks for each in tiles if each.layout.blocks != 0), 1)
    if any(not each.axes for each in tiles) and any(each.layout.elements is None for each in tiles):
        copies = 1  # a pair of repeats could run past the end of a part, and so of its buffer
    *outer, row = _dimensions(emitter, tiles)
    rows = outer.pop() if outer else Dimension("", 1, 1, (0,) * len(tiles))
    even = let("whole_repeats", eq(row.size % repeat, 0))
    if outer:
        outer[-1], rows = _longer_last(emitter.geometry, let, outer[-1], rows, even)
    downs = for_operands("row_stride", rows.strides)
    reach, strip = maximum(*downs), repeat * copies
    by_blocks: Int = 0
    by_strips: Int = 0
    if not (is_long := emitter.axes.is_long(tiles[0].axes[-1])):
        by_blocks = let("by_blocks", every(lt(row.size, rows.size), le(repeat * reach, most), negate(even)))
        by_strips = let("by_strips", every(lt(row.size, strip * rows.size), le(reach, most), even))

    def choose(blocks: Int, strips: Int, whole_rows: Int) -> Int:
        return select(by_blocks, blocks, select(by_strips, strips, whole_rows))

    pairs = list(zip(downs, row.strides, strict=True))
    steps = tuple(choose(along, strip * along, down) for down, along in pairs)
    blocks = for_operands("block_stride", (select(by_blocks, down, copies * along) for down, along in pairs))
    strides = for_operands(
        "repeat_stride", (choose(repeat * down, down, strip * along) for down, along in pairs)
    )
    strips = let("strips", ceildiv(row.count, strip))
    calls = choose(row.count, strips, rows.count)
    # Running on into padding costs less than a partial repeat does.
    whole_repeats = minimum(align(rows.count, repeat), rows.size)
    width = choose(whole_repeats, repeat * rows.count, select(even, repeat * strips, row.count))

    loops = [
        (name, let(f"{name}s", count), for_operands(f"{name}_step", (per_block * each for each in apart)))
        for name, count, _, apart in (*outer, Dimension("call", calls, calls, steps))
    ]
    loops.insert(-1, ("parity", copies, tuple(per_block * (2 * along - 1) for along in row.strides)))
    at = [per_block * (copies - 1) * (1 - along) for along in row.strides]
    routine = "apply_to_" + ("planes" if outer else "long_rows" if is_long else "rows")
    routine += "" if copies == 1 else "_by_parity"
    with emitter.routine(routine), ExitStack() as stack:
        stack.enter_context(emitter.inside(vec.Counter(count=let("lanes", width * per_block))))
        for name, count, apart in loops:
            trip = stack.enter_context(emitter.each(name, count))
            at = [offset + trip * step for offset, step in zip(at, apart, strict=True)]
        yield at, {"blocks": blocks, "strides": strides}
