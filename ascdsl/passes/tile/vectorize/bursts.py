"""Covers a box of memory with as few DataCopyPad calls, of as few bursts, as its strides allow."""

from __future__ import annotations

from collections.abc import Iterator, Sequence
from contextlib import ExitStack, contextmanager
from dataclasses import dataclass
from typing import Any

from xdsl.ir import SSAValue

from ascdsl.dialects import flow, tile, vec
from ascdsl.dialects.base import dtype_of
from ascdsl.dtypes import BYTES
from ascdsl.passes.tile.vectorize.emitter import Emitter
from ascdsl.symbolic.expr import (
    Int,
    call,
    ceildiv,
    either,
    eq,
    every,
    le,
    lt,
    negate,
    select,
    symbol,
    total,
)  # fmt: skip
from ascdsl.targets.atlas_a2 import BLOCK

MAX_GAP = 2**32 - 1


@dataclass(frozen=True)
class Side:
    """One side of the box. Strides are in elements."""

    count: Int
    size: Int  # in a full tile
    memory: Int
    chip: Int
    index: Int = 0  # its stride in the tensor of row numbers


@contextmanager
def each_index(
    emitter: Emitter, op: tile.Access, sides: Sequence[Side]
) -> Iterator[tuple[Int, Int, Int, Int]]:
    """For each row number: it, whether it is in range, and its offsets in memory and on chip."""
    scope = emitter.scope
    with ExitStack() as stack:
        trips = [
            (side, stack.enter_context(scope.loop("i", side.count, parallel=True)))
            for side in sides
            if side.index
        ]
        at = op.index_offset + total(trip * side.index for side, trip in trips)
        row = symbol(scope.add(flow.Read(op.operands[-1], var=scope.names.fresh("row"), at=at)).var)
        assert op.rows is not None
        valid = every(le(0, call("signed", row)), lt(call("signed", row), op.rows))
        yield (
            row,
            valid,
            total(t * side.memory for side, t in trips),
            total(t * side.chip for side, t in trips),
        )


def transfer(emitter: Emitter, op: tile.Access, buffer: SSAValue, offset: Int, sides: Sequence[Side]) -> None:
    """The last side is dense both in memory and on chip."""
    memory = op.operands[0]
    memory = memory if dtype_of(memory) == "bool" else emitter.view(memory, dtype_of(buffer))
    emitter.moved.add(buffer)
    if op.rows is None:
        _box(emitter, op, memory, buffer, offset, 0, sides)
        return
    with each_index(emitter, op, sides) as (row, valid, in_memory, on_chip), emitter.scope.when(valid):
        start = offset + in_memory + row * op.row_stride
        _box(emitter, op, memory, buffer, start, on_chip, [side for side in sides if not side.index])


def _box(
    emitter: Emitter,
    op: tile.Access,
    memory: SSAValue,
    buffer: SSAValue,
    start: Int,
    at: Int,
    sides: Sequence[Side],
) -> None:
    """Going outwards, each side lengthens the burst while it can, then adds bursts, then takes a loop."""
    let, width = emitter.scope.let, BYTES[dtype_of(buffer)]
    *outer, inner = sides
    length = inner.count
    in_burst: Int = 1
    in_bursts: Int = 0
    bursts: Int = 1
    pitches: list[tuple[Int, Side]] = []
    loops: list[tuple[Int, Side]] = []
    for side in reversed(outer):
        follows = every(eq(side.memory, inner.memory * inner.size), eq(side.chip, inner.chip * inner.size))
        follows = let("dense", follows)
        gap_fits = every(le(inner.memory * inner.size, side.memory), le(side.memory * width, MAX_GAP))
        first = let("strided", every(in_burst, negate(follows), gap_fits))
        in_burst, in_bursts = every(in_burst, follows), either(first, every(in_bursts, follows))
        length = length * select(in_burst, side.count, 1)
        bursts = bursts * select(in_bursts, side.count, 1)
        pitches.append((first, side))
        loops.insert(0, (select(either(in_burst, in_bursts), 1, side.count), side))
        inner = side

    length = let("burst_bytes", length * width)
    memory_gap = total(select(first, side.memory * width - length, 0) for first, side in pitches)
    chip_gap = total(
        select(first, side.chip * width // BLOCK - ceildiv(length, BLOCK), 0) for first, side in pitches
    )
    with ExitStack() as stack:
        for count, side in loops:
            trip = stack.enter_context(emitter.scope.loop("i", let("copies", count), parallel=True))
            start, at = start + trip * side.memory, at + trip * side.chip
        fields: dict[str, Any] = {
            "bursts": bursts,
            "length": length,
            "memory_gap": memory_gap,
            "chip_gap": chip_gap,
        }
        if isinstance(op, tile.Load):
            emitter.scope.add(vec.Load(buffer, memory, at=(at, start), **fields))
        else:
            emitter.scope.add(
                vec.Store(memory, buffer, at=(start, at), indexed=op.rows is not None, **fields)
            )
