"""Turn element-wise instructions, copies and Brcb into calls with repeats, masks and strides.

Needs buffers. Guarantees legal calls for every tile size that the task's `fits` accepts and, as the last
pass of `vectorize`, that no tile op is left. Operands that lie alike take one call. For others, `strided.py`
has the loops.

Before:  tile.instruction_into %e, %d (instruction="Exp")
After:   flow.let (var="tile_repeats", value=ceildiv(n_pitch * (m_tile - 1) + n_tile, 64))   on the host
         vec.Exp %e, %d (mask=64, repeats=tile_repeats)
"""

from __future__ import annotations

from typing import Any, cast

from ascdsl.dialects import flow, lowered, tile, vec
from ascdsl.dialects.base import Op, erase
from ascdsl.dtypes import BYTES
from ascdsl.passes.kernel_pass import KernelPass
from ascdsl.passes.tile.emitter import BITS, Emitter, Tile
from ascdsl.passes.tile.lower_elementwise.strided import strided_call
from ascdsl.passes.tile.stages import too_early
from ascdsl.symbolic.expr import Int

# What each other pass should have taken away.
_LEFT_BY: dict[type[Op], str] = {
    lowered.LoadInto: "lower-copies",
    tile.Store: "lower-copies",
    lowered.ReduceInto: "lower-reductions",
    lowered.ScanInto: "lower-scans",
    lowered.SearchInto: "lower-searches",
    lowered.IotaInto: "lower-gathers",
    lowered.RankInto: "lower-sorts",
    lowered.PickInto: "lower-sorts",
    lowered.RelayoutInto: "lower-gathers",
}


class LowerElementwise(KernelPass):
    name = "lower-elementwise"

    def rewrite(self, kernel: flow.Kernel) -> None:
        for emitter in Emitter.over(kernel):
            for op in emitter.replacing(lowered.InstructionInto, *_LEFT_BY):
                _lower(emitter, op)
            for axis in tile.axes_of(emitter.task):
                erase(axis)


def _lower(emitter: Emitter, op: Op) -> None:
    if type(op) is lowered.InstructionInto:
        target, *sources = map(Tile.of, op.operands)
        scalar = None if op.scalar is None else emitter.let(f"{target.name}_scalar", op.scalar)
        _instruction(emitter, op.instruction, target, *sources, scalar=scalar, mode=op.mode)
    elif type(op) is lowered.RelayoutInto and op.by == "copy":
        _copy(emitter, Tile.of(op.target), Tile.of(op.source), op.disjoint)
    elif type(op) is lowered.RelayoutInto and op.by == "brcb":
        _fill_blocks(emitter, Tile.of(op.target), Tile.of(op.source))
    else:
        is_transpose = type(op) is lowered.RelayoutInto and op.by == "transpose"
        raise too_early(op, "lower-transposes" if is_transpose else _LEFT_BY[type(op)])


def _instruction(emitter: Emitter, name: str, *tiles: Tile, **fields: Any) -> None:
    row, types = emitter.chip.instructions[name], [each.dtype for each in tiles]
    if lowered.takes_strides(row, types):
        _with_strides(emitter, name, lowered.lane_type(row, types[0]), tiles, fields)
    elif set(types) == {"bool"}:
        _on_words(emitter, name, tiles, fields)
    else:
        # Compare and Select take the bits of whole repeats, and a Cast is quickest in them too.
        unit = max(emitter.lanes, emitter.geometry.lanes(max(types, key=BYTES.__getitem__)))
        buffers = [emitter.typed(each.buffer, each.dtype.replace("bool", "u8")) for each in tiles]
        emitter.dense_call(name, *buffers, count=unit * emitter.covering(tiles[0], unit), **fields)


def _copy(emitter: Emitter, target: Tile, source: Tile, disjoint: int) -> None:
    """Copy takes only whole repeats. Elsewhere `x | x` keeps every bit too, and can work in place."""
    tiles, buffers = (target, source, source), (target.buffer, source.buffer)
    is_whole = target.layout.elements is not None and target.layout.offset == source.layout.offset == 0
    is_few = cast(vec.Buffer, target.buffer.owner).small or source.layout.elements is None
    if is_whole and is_few and BYTES[target.dtype] == 4 and lowered.lie_alike(target.type, source.type):
        repeats = emitter.covering(target, emitter.lanes)
        typed = (emitter.typed(buffer, target.dtype) for buffer in buffers)
        emitter.call("Copy", *typed, mask=emitter.lanes, repeats=repeats, disjoint=disjoint)
    elif BYTES[target.dtype] == 4:
        _with_strides(emitter, "Or", "u16", tiles, {"disjoint": disjoint})
    else:
        _on_words(emitter, "Or", tiles, {})


def _on_words(emitter: Emitter, name: str, tiles: tuple[Tile, ...], fields: dict[str, Any]) -> None:
    """On the bits of tiles that lie alike, sixteen at a time."""
    dtype, words = tiles[0].dtype, emitter.geometry.lanes("u16")
    if dtype == "bool":
        count = words * emitter.covering(tiles[0], BITS * emitter.geometry.repeat, "mask_repeats")
    else:
        count = words * BYTES[dtype] // BYTES["u16"] * emitter.covering(tiles[0], words)
    emit = emitter.call if dtype == "i64" else emitter.dense_call  # a tile of i64 may be too many repeats
    emit(name, *(emitter.typed(each.buffer, "u16") for each in tiles), count=count, **fields)


def _with_strides(
    emitter: Emitter, name: str, dtype: str, tiles: tuple[Tile, ...], fields: dict[str, Any]
) -> None:
    """32-bit tiles, taken as lanes of `dtype`."""
    target, scale = tiles[0], BYTES["f32"] // BYTES[dtype]
    buffers = [emitter.typed(each.buffer, dtype) for each in tiles]
    at = [scale * each.layout.offset for each in tiles]
    apart = [each for each in tiles[1:] if not lowered.lie_alike(target.type, each.type)]
    fills_buffer = target.layout.elements is not None and not any(at)
    if not apart:
        # A part must end inside its buffer, and write nothing of the next part.
        unit = emitter.lanes if fills_buffer else emitter.per_block
        emitter.dense_call(
            name, *buffers, at=at, count=scale * unit * emitter.covering(target, unit), **fields
        )
    elif fills_buffer and not any(each.axes for each in apart):
        # One number for the whole tile is one block, or two for the even and the odd blocks of the others.
        copies, per_block = apart[0].layout.blocks, scale * emitter.per_block
        blocks = tuple(0 if each in apart else copies for each in tiles)
        fields |= {
            "mask": scale * emitter.lanes,
            "repeats": emitter.covering(
                target, copies * emitter.lanes, "repeat_pairs" if copies != 1 else ""
            ),
        }
        with emitter.routine("apply_number" if copies != 1 else ""), emitter.each("parity", copies) as parity:
            at = [per_block * (copies - 1 - parity if each in apart else parity) for each in tiles]
            strides = tuple(emitter.geometry.blocks * block for block in blocks)
            emitter.call(name, *buffers, at=at, blocks=blocks, strides=strides, **fields)
    else:
        with strided_call(emitter, tiles, scale) as (offsets, steps):
            at = [first + offset for first, offset in zip(at, offsets, strict=True)]
            emitter.call(name, *buffers, at=at, **steps, **fields)


def _fill_blocks(emitter: Emitter, target: Tile, source: Tile) -> None:
    """Each repeat of Brcb takes as many elements as a repeat has blocks."""
    copies, per_repeat = target.layout.blocks, emitter.geometry.blocks
    buffers = [emitter.typed(each.buffer, source.dtype) for each in (target, source)]
    steps: dict[str, tuple[Int, Int]] = {"blocks": (copies, 1), "strides": (per_repeat * copies, 1)}
    repeats = emitter.covering(source, per_repeat)
    routine = "" if copies == 1 else "spread_rows" if source.axes else "spread_number"
    with emitter.routine(routine), emitter.each("parity", copies) as parity:
        at = (emitter.per_block * parity, source.layout.offset)
        emitter.call("Brcb", *buffers, at=at, repeats=repeats, **steps if copies != 1 else {})
