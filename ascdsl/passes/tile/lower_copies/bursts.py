"""Covers each box with as few DataCopyPad calls, of as few bursts, as its strides allow."""

from __future__ import annotations

from contextlib import ExitStack
from typing import Any, cast

from xdsl.ir import SSAValue

from ascdsl.dialects import flow, lowered, tile, vec
from ascdsl.dialects.base import dtype_of, value_type
from ascdsl.dtypes import BYTES
from ascdsl.passes.cursor import name_of
from ascdsl.passes.scope import TASK
from ascdsl.passes.tile.emitter import Emitter
from ascdsl.passes.tile.lower_copies.box import Copy, Side
from ascdsl.passes.tile.lower_copies.fills import as_element
from ascdsl.passes.tile.lower_copies.repeats import Repeats
from ascdsl.symbolic.expr import (
    Int,
    ceildiv,
    either,
    eq,
    every,
    le,
    lt,
    maximum,
    multiple_of,
    negate,
    nonnegative,
    select,
    total,
)


def transfer(copy: Copy) -> None:
    emitter, burst = copy.emitter, copy.sides[-1]
    repeats = Repeats(copy, last_of) if (last_of := getattr(copy.op, "last_of", None)) is not None else None
    with copy.each_box(repeats.find if repeats else None) as box, emitter.when(box.is_inside):
        row, exists = copy.read_index(box)
        start, at, sides = copy.offset + row, copy.at, []
        for side in copy.sides:
            first = box.trips.get(side.axis, 0)  # type: ignore[arg-type]
            if side.axis in box.bounds:
                first, stop = box.bounds[side.axis]
                sides.append(
                    side._replace(count=stop - first, size=stop - first, is_full=1, most=stop - first)
                )
            elif side.axis not in box.trips:
                sides.append(side)
            start, at = start + first * side.memory, at + first * side.chip
        before: Int | None = None
        if burst.axis in box.bounds and type(copy.op) is lowered.LoadInto:
            # A burst starts on a block, so one that should start further on is padded in front.
            before = box.bounds[burst.axis][0] % emitter.geometry.per_block(copy.tile.dtype)
        elif copy.turned and not multiple_of(at, per_block := emitter.geometry.per_block(copy.tile.dtype)):
            at = emitter.let(f"{name_of(copy.tensor)}_unused", at)
            before = at % per_block
        with emitter.when(exists):
            _cover(copy, _longest_inside(copy, _merged(sides)), start, at - (before or 0), before)
            if repeats:  # a later index of this run may name the same row
                emitter.add(vec.Barrier(pipe=vec.Store.PIPE))


def _label(emitter: Emitter, side: Side) -> str:
    return "row" if side.axis is None else emitter.axes.label(side.axis)


def _merged(sides: list[Side]) -> list[Side]:
    """With each side outside the burst joined to the next one in, where it always follows that."""
    *outer, burst = sides
    merged: list[Side] = []
    for side in outer:
        if merged and side.is_followed_by(merged[-1]) == 1:
            last = merged.pop()
            side = side._replace(
                axis=None,
                count=last.count * side.size,
                size=last.size * side.size,
                most=last.most * side.size,
                is_full=last.is_full,
            )
        merged.append(side)
    return [*merged, burst]


def _longest_inside(copy: Copy, sides: list[Side]) -> list[Side]:
    """A square tile may be long along any side, so the host says along which one the bursts of a call go."""
    emitter, (*outer, burst) = copy.emitter, sides
    if len(outer) < 2 or not emitter.axes.is_square or copy.op.masks:
        return sides
    longest, others = outer.pop(), list[Side]()
    for side in reversed(outer):
        swap = emitter.let(f"{name_of(copy.tensor)}_by_{_label(emitter, side)}", lt(longest.most, side.most))
        pairs = list(zip(longest[1:], side[1:], strict=True))
        others.insert(0, Side(None, *(select(swap, a, b) for a, b in pairs)))
        longest = Side(None, *(select(swap, b, a) for a, b in pairs))
        longest = longest._replace(most=emitter.let(f"{name_of(copy.tensor)}_most_bursts", longest.most))
    return [*(_named(copy, side) for side in (*others, longest)), burst]


def _named(copy: Copy, side: Side) -> Side:
    let, stem = copy.emitter.let, name_of(copy.tensor)
    return side._replace(
        memory=let(f"{stem}_memory_step", side.memory), chip=let(f"{stem}_chip_step", side.chip)
    )


def _cover(copy: Copy, sides: list[Side], start: Int, at: Int, before: Int | None) -> None:
    emitter, op, dtype = copy.emitter, copy.op, copy.tile.dtype
    fields, loops = _bursts(copy, sides, before or 0)
    if before is not None:
        assert isinstance(op, tile.Reading)
        after = -(before + fields["length"] // BYTES[dtype]) % emitter.geometry.per_block(dtype)
        fields |= {"padding": (before, after), "fill": as_element(op.fill, dtype)}
    fields["indexed"] = op.rows is not None
    memory, buffer = _tensor_as(copy, dtype), emitter.typed(copy.tile.buffer, dtype)
    routine = "load_rows" if isinstance(op, tile.Reading) else "store_rows"
    with emitter.routine(routine if loops else ""), ExitStack() as stack:
        for side in loops:
            trip = stack.enter_context(emitter.each(_label(emitter, side) + "_copy", side.count))
            start, at = start + trip * side.memory, at + trip * side.chip
        if isinstance(op, tile.Reading):
            emitter.add(
                vec.Load(buffer, memory, at=(at, start), fresh=op.fresh, needed=copy.needed, **fields)
            )
        else:
            fields["last_wins"] = isinstance(op, tile.Store) and (op.last_wins or op.last_of is not None)
            emitter.add(vec.Store(memory, buffer, at=(start, at), once=op.once, **fields))


def _bursts(copy: Copy, sides: list[Side], before: Int) -> tuple[dict[str, Any], list[Side]]:
    """One call's fields, and the sides that are left to loops.

    Going outwards, each side lengthens the burst while it can, then adds bursts, then takes a loop.
    """
    emitter, width, block = copy.emitter, BYTES[copy.tile.dtype], copy.emitter.geometry.block
    *outer, inner = sides
    row = inner.count * width
    if not outer:
        return {"length": row}, []

    def let(name: str, value: Int) -> Int:
        return emitter.let(f"{name_of(copy.tensor)}_{name}", value)

    length, bursts, loops = row, cast(Int, 1), list[Side]()
    in_burst: Int = 1
    in_bursts: Int = 0
    pitches: list[tuple[Int, Int, Int]] = []  # whether the bursts step along each side, and how far
    for side in reversed(outer):
        label = _label(emitter, side)
        follows = 0 if emitter.axes.is_long(inner.axis) else inner.is_followed_by(side)
        pitch, is_near = _pitch(copy, side, inner, inner is sides[-1])
        first = every(in_burst, negate(follows), is_near)
        in_burst = let(f"{label}_in_burst", every(in_burst, follows))
        if is_near == 1 and not pitches:
            in_bursts, bursts = negate(in_burst), select(in_burst, 1, side.count)
        else:
            in_bursts = let(f"{label}_in_bursts", either(first, every(in_bursts, follows)))
            in_call = let(f"{label}_in_call", either(in_burst, in_bursts))
            loops.insert(0, side._replace(count=let(f"{label}_copies", select(in_call, 1, side.count))))
            bursts *= select(in_bursts, side.count, 1)
        length *= select(in_burst, side.count, 1)
        pitches.append((first, pitch, ceildiv(side.chip * width, block)))
        # A side whose pitch is only a stand-in cannot be lengthened.
        inner = side._replace(is_full=every(side.is_full, eq(pitch, side.memory * width)))

    length = let("burst_bytes", length)
    if loops:
        pitch = let("pitch_bytes", total(select(first, each, 0) for first, each, _ in pitches))
        blocks = let("pitch_blocks", total(select(first, each, 0) for first, _, each in pitches))
        gaps = [maximum(gap, 0) for gap in (pitch - length, blocks - ceildiv(before * width + length, block))]
    else:  # rows that are one burst have gaps of 0 anyway
        _, pitch, blocks = pitches[0]
        gaps = [pitch - row, blocks - ceildiv(before * width + row, block)]
    fields = {"bursts": let("bursts", bursts), "length": length}
    return fields | {"memory_gap": let("gap", gaps[0]), "chip_gap": let("chip_gap", gaps[1])}, loops


def _pitch(copy: Copy, side: Side, inner: Side, is_next_to_burst: bool) -> tuple[Int, Int]:
    """The bytes from one burst to the next along a side, and whether a copy's gap can make that step."""
    emitter, width = copy.emitter, BYTES[copy.tile.dtype]
    pitch, longest = side.memory * width, inner.memory * inner.most * width
    if pitch == longest and inner.is_full == 1:
        return pitch, 1
    is_near = every(le(longest, pitch), le(pitch, emitter.geometry.max_gap))
    axis = None if side.axis is None or side.axis in emitter.axes.lanes else emitter.axes.declared[side.axis]
    # A strided input may well repeat its rows, and a sum over tiles of one row would be slow and inexact.
    may_repeat = flow.role_of(copy.tensor) == "in" and bool(cast(flow.Tensor, copy.tensor.owner).strides)
    may_shrink = emitter.task.fits and axis and not axis.whole and not may_repeat
    is_plain = is_next_to_burst and inner.axis is not None and not copy.op.masks and nonnegative(pitch)
    if isinstance(is_near, int) or not (may_shrink and is_plain) or pitch == 0:
        return pitch, is_near
    # Rows that overlap, or lie gigabytes apart, are rare. They get tiles of one row, and the rest no loop.
    emitter.limits[either(le(side.size, 1), is_near)] = None
    return emitter.let(f"{name_of(copy.tensor)}_pitch_bytes", select(is_near, pitch, longest)), 1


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
