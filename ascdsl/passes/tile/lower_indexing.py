"""Turn the ops whose positions come from data into Gather, Pack and Scatter.

Needs buffers. Guarantees that no position reaches outside its buffer, not even a padding lane's.

Before:  tile.gather_into %y, %table, %i
After:   <clamp %i; scale it to bytes; add where each row starts>;  vec.Gather %y, %table, %offsets

Before:  tile.scatter_into %c, %v, %i (function="sum", start=first)
After:   <a bit for each position in the tile>;  vec.Pack %offsets, ...;  vec.Pack %values, ...
         vec.Scatter %c, %values, %offsets (mode="SUM")
"""

from __future__ import annotations

from collections.abc import Sequence
from typing import Any

from xdsl.ir import SSAValue

from ascdsl.dialects import flow, lowered
from ascdsl.dtypes import BYTES
from ascdsl.passes.kernel_pass import KernelPass
from ascdsl.passes.tile.emitter import Emitter, Tile
from ascdsl.passes.tile.lower_gathers import Table, call_gather, table_of
from ascdsl.symbolic.expr import Int, align, ceildiv, symbol, total
from ascdsl.targets.instructions import LIST_START

_KINDS: tuple[Any, ...] = (
    lowered.GatherInto,
    lowered.ScatterInto,
    lowered.UpdateRowsInto,
    lowered.FilterInto,
)
_ROW_UPDATES = {"sum": "Add", "prod": "Mul", "max": "Max", "min": "Min"}


class LowerIndexing(KernelPass):
    name = "lower-indexing"

    def rewrite(self, kernel: flow.Kernel) -> None:
        for emitter in Emitter.over(kernel):
            for op in emitter.replacing(*_KINDS):
                tiles = list(map(emitter.typed_tile, op.operands))
                match op:
                    case lowered.GatherInto():
                        _gather(emitter, op.stride, *tiles)
                    case lowered.FilterInto():
                        _filter(emitter, op, *tiles)
                    case lowered.ScatterInto():
                        _scatter(emitter, op, *tiles)
                    case lowered.UpdateRowsInto():
                        _update_rows(emitter, op, *tiles)


def weighed(emitter: Emitter, tile: Tile, steps: Sequence[Int], name: str, first: Int = 0) -> SSAValue:
    """For each lane of a tile, `first` and so much for each step along each axis. Padding is no higher."""
    sizes = list(map(emitter.axes.size, tile.axes))
    last = first + total((size - 1) * step for size, step in zip(sizes, steps, strict=True))
    table = Table(tile.layout.elements or 0, 0, tile.layout.strides, first, tuple(steps), last)
    return table_of(emitter, table, name)


def _gather(emitter: Emitter, stride: int, target: Tile, table: Tile, positions: Tile) -> None:
    (along,) = (axis for axis in table.axes if axis not in target.axes)
    width, lanes, call = BYTES[table.dtype], emitter.geometry.lanes(table.dtype), emitter.dense_call
    step = emitter.let(f"{table.name}_step", width * stride * table.stride(along))
    first = width * table.layout.offset + step
    count = lanes * emitter.covering(target, lanes, name=f"{target.name}_repeats")
    largest = align(target.layout.elements or 0, lanes)
    offsets = emitter.scratch("i32", largest, f"{table.name}_offsets")
    call("Maxs", offsets, positions.buffer, scalar=-1, count=count)
    call("Mins", offsets, offsets, scalar=(emitter.axes.size(along) - 1) // stride - 1, count=count)
    call("Muls", offsets, offsets, scalar=step, count=count)
    if len(table.axes) == 1:
        call("Adds", offsets, offsets, scalar=first, count=count)
    else:
        steps = [width * table.stride(axis) for axis in target.axes]
        rows = weighed(emitter, target, steps, f"{table.name}_rows", first)
        call("Add", offsets, offsets, rows, count=count)
    call_gather(emitter, (target.buffer, table.buffer, emitter.typed(offsets, "u32")), count, largest)


class _Selection:
    """Some lanes of a tile, as bits."""

    def __init__(self, emitter: Emitter, tile: Tile) -> None:
        self.emitter, self.room = emitter, tile.layout.elements or 0
        steps = zip(tile.axes, tile.layout.strides, strict=True)
        self.count = emitter.let("candidates", 1 + total((emitter.axes.count(a) - 1) * s for a, s in steps))
        self.repeats = emitter.let("candidate_repeats", ceildiv(self.count, emitter.lanes))
        self.bits: SSAValue | None = None

    def call(self, name: str, *operands: SSAValue, **fields: Any) -> SSAValue:
        self.emitter.call(name, *operands, mask=self.emitter.lanes, repeats=self.repeats, **fields)
        return operands[0]

    def keep_between(self, numbers: SSAValue, low: Int, high: Int) -> None:
        """Integers can only be tested for equality: here, with themselves clamped."""
        emitter = self.emitter
        clamped = self.call("Maxs", emitter.scratch("i32", self.room, "clamped"), numbers, scalar=low)
        self.call("Mins", clamped, clamped, scalar=high)
        bits = self.call("Compare", emitter.scratch("bool", self.room, "inside"), clamped, numbers, mode="EQ")
        if self.bits:
            both = [emitter.typed(each, "u16") for each in (bits, bits, self.bits)]
            emitter.call("And", *both, count=emitter.lanes // 16 * self.repeats)
        self.bits = bits

    def pack(self, values: SSAValue, into: SSAValue | None = None, name: str = "") -> SSAValue:
        assert self.bits is not None
        into = into or self.emitter.scratch("i32", LIST_START + self.room, name)
        self.emitter.call("Pack", into, self.emitter.typed(values, "i32"), self.bits, count=self.count)
        return into


def _filter(emitter: Emitter, op: lowered.FilterInto, target: Tile, values: Tile, keys: Tile) -> None:
    key = (_Selection, op.keys, op.start, op.count)  # lists by the same keys share their bits
    if (selection := emitter.frames[-1].cache.get(key)) is None:
        selection = emitter.frames[-1].cache[key] = _Selection(emitter, keys)
        if keys.dtype == "bool":
            selection.bits = Tile.of(op.keys).buffer
        else:
            selection.keep_between(keys.buffer, op.start, op.start + op.count - 1)
    selection.pack(values.buffer, target.buffer)


def _scatter(emitter: Emitter, op: lowered.ScatterInto, target: Tile, values: Tile, positions: Tile) -> None:
    selection, count = _Selection(emitter, positions), emitter.axes.count
    selection.keep_between(positions.buffer, op.start, op.start + count(target.axes[-1]) - 1)
    offsets = emitter.scratch("i32", selection.room, f"{target.name}_offsets")
    selection.call("Adds", offsets, positions.buffer, scalar=-op.start)
    if len(target.axes) > 1:  # the lanes between the rows hold garbage
        columns = Table(selection.room, 0, positions.layout.strides, 0, (0, 1), positions.layout.strides[0])
        selection.keep_between(table_of(emitter, columns, "columns"), 0, count(positions.axes[-1]) - 1)
        rows = weighed(emitter, positions, (target.layout.strides[0], 0), f"{target.name}_rows")
        selection.call("Add", offsets, offsets, rows)
    lists = (
        emitter.typed(selection.pack(values.buffer, name="updates"), values.dtype),
        emitter.typed(selection.pack(offsets, name="update_offsets"), "u32"),
    )
    emitter.call(
        "Scatter", target.buffer, *lists, mode=op.function.upper(), count=selection.count, typical=op.typical
    )


def _update_rows(
    emitter: Emitter, op: lowered.UpdateRowsInto, target: Tile, rows: Tile, listed: Tile
) -> None:
    *group, count = map(emitter.axes.count, rows.axes)
    with emitter.loop("applied", group[0] if group else 1) as row:
        name, at = (
            emitter.name_for("position", len(emitter.frames) - 1),
            listed.layout.offset + op.first + row,
        )
        emitter.add(flow.Read(listed.buffer, var=name, at=at, typical=op.start))
        to = emitter.let("row_at", (symbol(name) - op.start) * target.layout.strides[0])
        of = row * rows.layout.strides[0]
        if op.function == "last":  # adding 0 keeps the bits of an integer
            words = (emitter.typed(tile.buffer, "i32") for tile in (target, rows))
            emitter.call("Adds", *words, at=(to, of), scalar=0, count=count)
        else:
            buffers = (target.buffer, target.buffer, rows.buffer)
            emitter.call(_ROW_UPDATES[op.function], *buffers, at=(to, to, of), count=count)
