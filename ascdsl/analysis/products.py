"""The structure of a matrix product's nest."""

from __future__ import annotations

from typing import NamedTuple, cast

from xdsl.ir import SSAValue

from ascdsl.analysis.nests import dense_address, stride
from ascdsl.analysis.segments import at_length, at_most, is_ragged, loop_of, room_for
from ascdsl.dialects import flow, nest
from ascdsl.dialects.base import Shape, dtype_of
from ascdsl.dialects.products import inner_axis, product_in
from ascdsl.dtypes import BYTES
from ascdsl.symbolic.expr import Int, ceildiv, maximum, symbol

STEPS = 4  # through L0, for each load into L1; L1 then has room for two loads of both operands
BIAS_BYTES = 16 << 10, 32 << 10  # at the top of L1, for its column of ones and for itself, with their padding


class Operand(NamedTuple):
    value: SSAValue
    is_right: bool
    kept: str
    summed: str
    inner: str  # the one of those two that runs along its rows in memory

    @property
    def load(self) -> nest.Load:
        """Only what `plan-products` adds has operands that are constants."""
        return cast(nest.Load, self.value.owner)

    @property
    def outer(self) -> str:
        return self.kept if self.inner == self.summed else self.summed

    @property
    def pitch(self) -> Int:
        return stride(self.load.at, self.outer)


def unit_of(dtype: str, sums_rows: bool, square: int, block: int) -> int:
    """What an operand's kept axis is rounded up to on chip. The chip transposes whole squares."""
    return max(square, block // BYTES[dtype]) if sums_rows else square


class Shapes:
    """Its lists have an entry for each batch, and then for the rows, the columns and the summed axis."""

    def __init__(self, generic: nest.Generic) -> None:
        op, self.loop = product_in(generic), loop_of(generic)
        assert op is not None
        self.op, self.kernel, self.dtype = op, flow.kernel_of(generic), dtype_of(op.left)
        extents = {each.var: each.extent for each in generic.iterators}
        own = op.rows, op.columns, op.along
        self.batches = tuple(axis for axis in extents if axis not in own)
        self.order = (*self.batches, *own)
        self.extents = [extents[axis] for axis in self.order]
        self.operands: list[Operand] = []
        for side, value in enumerate(op.operands):
            inner = op.columns if side else op.along  # as suits a constant, or the rows that ones sum
            if len(op.loads) == 2:
                inner = inner_axis(op.loads[side], own[side], op.along, extents)
            self.operands.append(Operand(value, bool(side), own[side], op.along, inner))

    def is_ragged(self, extent: Int) -> bool:
        return self.loop is not None and is_ragged(self.loop, extent)

    @property
    def segments(self) -> Int:
        return self.loop.count if self.loop else 1

    @property
    def most(self) -> list[Int]:
        """The extents, in any segment."""
        return [at_most(self.loop, extent) if self.loop else extent for extent in self.extents]

    @property
    def typical(self) -> list[Int]:
        """The extents, if all segments are equally long."""
        if self.loop is None:
            return self.extents
        mean = ceildiv(self.loop.limit, maximum(self.loop.count, 1))
        return [maximum(at_length(self.loop, n, mean), 0) if self.is_ragged(n) else n for n in self.extents]

    def room(self) -> tuple[Shape, Int]:
        """The shape of a workspace tensor for all its results, and the address of one there."""
        order, shape = self.order[:-1], tuple(self.extents[:-1])
        if self.loop is None:
            return shape, dense_address(order, dict(zip(order, shape, strict=True)))
        room = room_for(self.loop, shape)
        return room.shape, room.address(map(symbol, order))
