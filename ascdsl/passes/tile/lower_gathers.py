"""Turn each relayout that strides cannot do into Gather, and work out its table of offsets on the chip.

Needs buffers. Guarantees that a table is made once, outside every loop that does not change it. Iotas are
lowered here too, since a table starts as one.

Before:  tile.relayout_into %t, %x (by="gather")
After:   <count 0, 1, 2, ...; split each position into indices; weigh those with the strides of %x>
         flow.for { vec.Gather %t, %x, %offsets }
"""

from __future__ import annotations

from collections.abc import Sequence
from typing import NamedTuple, cast

from xdsl.ir import SSAValue

from ascdsl.dialects import flow, lowered, vec
from ascdsl.dialects.base import dtype_of
from ascdsl.dtypes import BYTES
from ascdsl.passes.cursor import name_of
from ascdsl.passes.kernel_pass import KernelPass
from ascdsl.passes.scope import TASK
from ascdsl.passes.tile.emitter import Emitter, Tile
from ascdsl.symbolic.expr import Int, align, call, le, minimum, nonnegative, real


class LowerGathers(KernelPass):
    name = "lower-gathers"

    def rewrite(self, kernel: flow.Kernel) -> None:
        for emitter in Emitter.over(kernel):
            for op in emitter.visit(lowered.RelayoutInto, lowered.IotaInto):
                if type(op) is lowered.IotaInto:
                    _iota(emitter, op)
                    emitter.erase(op)
                elif type(op) is lowered.RelayoutInto and op.by == "gather":
                    _gather(emitter, Tile.of(op.target), Tile.of(op.source))
                    emitter.erase(op)


def _iota(emitter: Emitter, op: lowered.IotaInto) -> None:
    count = emitter.let("positions", align(op.count, emitter.lanes))
    count_up(emitter, op.buffer, count, "position")
    if op.stride != 1:
        stride = emitter.let("position_stride", call("wrap32", op.stride))
        emitter.call("Muls", op.buffer, op.buffer, scalar=stride, count=count)


def count_up(emitter: Emitter, buffer: SSAValue, count: Int, name: str) -> None:
    """0, 1, 2, ... in whole repeats: a bit at a time within the first block, and then by doubling."""
    lanes = emitter.per_block

    def number(value: Int) -> Int:
        return call("to_real", value) if dtype_of(buffer) == "f32" else value

    doublings = emitter.let(f"{name}_doublings", call("log2ceil", count // lanes))
    with emitter.routine("count_up"):
        emitter.call("Duplicate", buffer, scalar=number(0), mask=emitter.lanes)
        for bit in (1 << shift for shift in range(lanes.bit_length() - 1)):
            with_bit = sum(1 << lane for lane in range(lanes) if lane & bit)
            emitter.call("Adds", buffer, buffer, scalar=number(bit), bits=(with_bit, 0))
        with emitter.loop("doubling", doublings) as doubling:
            done = emitter.let("counted", call("shl", lanes, doubling))
            emitter.call(
                "Adds", buffer, buffer, at=(done, 0), scalar=number(done), count=minimum(done, count - done)
            )


class Table(NamedTuple):
    """Position `start + sum(i * stride)` of the table holds the byte offset `first + sum(i * step)`."""

    elements: Int
    start: Int
    strides: tuple[Int, ...]  # falling
    first: Int
    steps: tuple[Int, ...]
    last: Int  # the highest offset that is inside the source


def _gather(emitter: Emitter, target: Tile, source: Tile) -> None:
    geometry, to, size = emitter.geometry, target.layout, cast(vec.Buffer, source.buffer.owner).size
    dtype = "i32" if source.dtype == "i64" else source.dtype  # an i64 goes as its two words
    width, words = BYTES[dtype], BYTES[source.dtype] // BYTES[dtype]
    axes = [target.axes[number] for number in to.order] or target.axes
    pairs = [(target.stride(axis), source.stride(axis)) for axis in axes if emitter.axes.size(axis) != 1]
    if to.copies > 1:  # they lie along a further axis, next to the last
        length = emitter.axes.size(axes[-1])
        pairs.insert(len(pairs) - (length != 1), (length, 0))
    pairs = [(words * stride, words * step) for stride, step in pairs] + [(1, 1)] * (words - 1)
    table = Table(
        words * (to.elements or 0),
        words * to.offset,
        tuple(stride for stride, _ in pairs),
        width * words * source.layout.offset,
        tuple(width * step for _, step in pairs),
        size - width,
    )
    offsets, lanes = emitter.typed(table_of(emitter, table, source.name), "u32"), geometry.lanes(dtype)
    count = words * lanes * emitter.covering(target, lanes, name=f"{target.name}_repeats")
    buffers = (emitter.typed(target.buffer, dtype), emitter.typed(source.buffer, dtype), offsets)
    call_gather(emitter, buffers, count, align(table.elements, words * lanes))


def table_of(emitter: Emitter, table: Table, name: str) -> SSAValue:
    """A buffer of i32, made outside every loop that does not change it."""
    emitter.limit(table.elements)
    with emitter.at_depth(max(TASK, *map(emitter.depth_of, (table.start, table.first, *table.steps)))):
        if (offsets := emitter.cached(table)) is None:
            offsets = emitter.frames[-1].cache[table] = _offsets(emitter, table, name)
    return cast(SSAValue, offsets)


def call_gather(emitter: Emitter, buffers: Sequence[SSAValue], count: Int, largest: Int) -> None:
    """`largest` is what the host knows `count` not to exceed."""
    geometry, source = emitter.geometry, cast(vec.Buffer, vec.storage(buffers[1]))
    lanes, size = geometry.lanes(dtype_of(buffers[0])), source.size
    # The vendor's CPU-debug mode wants a repeat of the source, and a block for each further repeat of a
    # call. So a small source takes several calls.
    most = (1 + (size - geometry.repeat) // geometry.block) * lanes
    if le(largest, most) == 1:
        emitter.call("Gather", *buffers, count=count)
        return
    most = emitter.let(f"{name_of(source.result)}_gather_lanes", most)
    with emitter.routine("gather_in_parts"), emitter.each("lane", count, step=most) as lane:
        emitter.call("Gather", *buffers, at=(lane, 0, lane), count=minimum(count - lane, most))


def _offsets(emitter: Emitter, table: Table, name: str) -> SSAValue:
    """The chip cannot divide integers, but f32 is exact at these sizes."""
    count = emitter.let(f"{name}_table_lanes", align(table.elements, emitter.geometry.lanes("u16")))
    if not table.strides:  # one element
        result = emitter.scratch("i32", count, f"{name}_offsets")
        emitter.dense_call(
            "Duplicate", result, scalar=emitter.let(f"{name}_offset", table.first), count=count
        )
        return result
    rest, offsets = (emitter.scratch("f32", count, each) for each in ("position", "offsets"))
    needs_index = table.strides != (1,)
    index = emitter.scratch("f32", count, "index") if needs_index else rest
    result = emitter.scratch("i32", count, f"{name}_offsets")

    def number(meaning: str, value: Int) -> Int:
        return emitter.let(f"{name}_{meaning}", call("to_real", value))

    count_up(emitter, rest, count, f"{name}_table")
    emit = emitter.call
    with emitter.routine("gather_offsets"), emitter.inside(vec.Counter(count=count)):
        if table.start != 0:
            emit("Adds", rest, rest, scalar=number("minus_start", -table.start))
        emit("Duplicate", offsets, scalar=number("first_offset", table.first))
        for axis, (stride, step) in enumerate(zip(table.strides, table.steps, strict=True)):
            along, is_last = rest, axis + 1 == len(table.strides)
            if stride != 1 or not is_last:
                inverse = call("fdiv", real(1), call("to_real", stride))
                emit("Adds", along := index, rest, scalar=real(0.5))
                emit("Muls", index, index, scalar=emitter.let(f"{name}_axis{axis}_inverse_stride", inverse))
                emit("Cast", index, index, mode="FLOOR")
            if not is_last:
                emit("Axpy", rest, along, scalar=number(f"axis{axis}_minus_stride", -stride))
            if step != 0:
                emit("Axpy", offsets, along, scalar=number(f"axis{axis}_step", step))
        # Padding has no element, but its offset must still lie inside the source.
        emit("Mins", offsets, offsets, scalar=number("last_offset", table.last))
        if table.start != 0 or not all(map(nonnegative, table.steps)):
            emit("Maxs", offsets, offsets, scalar=real(0))
        emit("Cast", result, offsets, mode="RINT")
    return result
