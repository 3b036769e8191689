"""Covers each box with as few DataCopyPad calls, of as few bursts, as its strides allow."""

from __future__ import annotations

from contextlib import ExitStack
from typing import Any

from xdsl.ir import SSAValue

from ascdsl.dialects import lowered, tile, vec
from ascdsl.dialects.base import dtype_of, value_type
from ascdsl.dtypes import BYTES
from ascdsl.passes.cursor import name_of
from ascdsl.passes.scope import TASK
from ascdsl.passes.tile.lower_copies.box import Copy, Side
from ascdsl.passes.tile.lower_copies.fills import as_element
from ascdsl.symbolic.expr import Int, ceildiv, either, eq, every, le, negate, nonnegative, select, total


def transfer(copy: Copy) -> None:
    emitter, burst = copy.emitter, copy.sides[-1]
    with copy.each_box() as box, emitter.when(box.is_inside):
        row, exists = copy.read_index(box)
        start, at, sides = copy.offset + row, copy.tile.layout.offset, []
        for side in copy.sides:
            if side.axis in box.trips:
                first = box.trips[side.axis]
            else:
                first, stop = box.bounds.get(side.axis, (0, side.count))  # type: ignore[arg-type]
                sides.append(side._replace(count=stop - first))
            start, at = start + first * side.memory, at + first * side.chip
        before: Int | None = None
        if burst.axis in box.bounds and type(copy.op) is lowered.LoadInto:
            # A burst starts on a block, so one that should start further on is padded in front.
            before = box.bounds[burst.axis][0] % emitter.geometry.per_block(copy.tile.dtype)
        with emitter.when(exists):
            _cover(copy, sides, start, at - (before or 0), before)


def _cover(copy: Copy, sides: list[Side], start: Int, at: Int, before: Int | None) -> None:
    """Going outwards, each side lengthens the burst while it can, then adds bursts, then takes a loop."""
    emitter, op, dtype = copy.emitter, copy.op, copy.tile.dtype
    geometry, width = emitter.geometry, BYTES[dtype]
    *outer, inner = sides
    name = name_of(copy.tensor)
    length = inner.count
    in_burst: Int = 1
    in_bursts: Int = 0
    bursts: Int = 1
    gaps: list[tuple[Int, Int, Int]] = []  # whether the bursts step along each side, and the gaps if so
    loops: list[tuple[Int, Side]] = []
    run = inner.count * width  # a burst's bytes, if it ends at the side reached
    for side in reversed(outer):
        follows = every(eq(side.memory, inner.memory * inner.count), eq(side.chip, inner.chip * inner.count))
        follows = emitter.let(f"{name}_dense", follows)
        pitch, gap_fits = _pitch(copy, side, inner, run)
        first = every(in_burst, negate(follows), gap_fits)
        first = emitter.let(f"{name}_strided", first) if len(outer) > 1 or gap_fits != 1 else first
        in_burst, in_bursts = every(in_burst, follows), either(first, every(in_bursts, follows))
        length = length * select(in_burst, side.count, 1)
        bursts = bursts * select(in_bursts, side.count, 1)
        blocks = ceildiv(side.chip * width, geometry.block) - ceildiv(
            (before or 0) * width + run, geometry.block
        )
        gaps.append((first if len(outer) > 1 or gap_fits != 1 else 1, pitch - run, blocks))
        if gap_fits != 1 or len(gaps) > 1:
            loops.insert(0, (select(either(in_burst, in_bursts), 1, side.count), side))
        inner, run = side, run * side.count

    fields: dict[str, Any] = {"indexed": op.rows is not None}
    if before is not None:
        assert isinstance(op, tile.Reading)
        after = -(before + length) % geometry.per_block(dtype)
        fields |= {"padding": (before, after), "fill": as_element(op.fill, dtype)}
    fields |= {
        "bursts": emitter.let("bursts", bursts),
        "length": emitter.let("burst_bytes", length * width) if outer else length * width,
        "memory_gap": emitter.let(f"{name}_gap", total(select(first, gap, 0) for first, gap, _ in gaps)),
        "chip_gap": emitter.let(f"{name}_chip_gap", total(select(first, gap, 0) for first, _, gap in gaps)),
    }
    memory, buffer = _tensor_as(copy, dtype), emitter.typed(copy.tile.buffer, dtype)
    routine = "load_rows" if isinstance(op, tile.Reading) else "store_rows"
    with emitter.routine(routine if loops else ""), ExitStack() as stack:
        for count, side in loops:
            trip = stack.enter_context(emitter.each("copy", emitter.let("copies", count)))
            start, at = start + trip * side.memory, at + trip * side.chip
        if isinstance(op, tile.Reading):
            emitter.add(vec.Load(buffer, memory, at=(at, start), fresh=op.fresh, **fields))
        else:
            emitter.add(vec.Store(memory, buffer, at=(start, at), once=op.once, **fields))


def _pitch(copy: Copy, side: Side, inner: Side, run: Int) -> tuple[Int, Int]:
    """The bytes from one burst to the next along a side, and whether a copy's gap can reach that far."""
    emitter, width = copy.emitter, BYTES[copy.tile.dtype]
    pitch, most = side.memory * width, emitter.geometry.max_gap
    if pitch == run:
        return pitch, 1
    fits = every(le(inner.memory * inner.count, side.memory), le(pitch, most))
    is_plain = inner.axis is not None and inner.axis == copy.sides[-1].axis
    axis = emitter.axes.declared.get(side.axis)  # type: ignore[arg-type]
    may_shrink = emitter.task.fits and axis and not axis.whole and side.axis not in emitter.axes.lanes
    if isinstance(fits, int) or not (is_plain and may_shrink and nonnegative(pitch)) or pitch == 0:
        return pitch, fits
    # Rows that overlap, or are gigabytes apart, are rare. They get tiles of one row, rather than a loop.
    fits = every(le(inner.size, side.memory), le(pitch, most))
    emitter.limits[either(le(side.size, 1), fits)] = None
    return emitter.let(f"{name_of(copy.tensor)}_row_bytes", select(fits, pitch, inner.size * width)), 1


def _tensor_as(copy: Copy, dtype: str) -> SSAValue:
    emitter, tensor = copy.emitter, copy.tensor
    if dtype_of(tensor).replace("bool", "u8") == dtype:
        return tensor
    with emitter.at_depth(TASK):
        if (view := emitter.cached((tensor, dtype))) is None:
            view = emitter.frames[-1].cache[tensor, dtype] = emitter.add(
                vec.View(tensor, type=value_type(dtype))
            ).result
            view.name_hint = f"{name_of(tensor)}_{dtype}"
    return view  # type: ignore[no-any-return]
