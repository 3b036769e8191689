"""Elements whose place depends on data: those of `take`, `scatter`, `searchsorted` and `unpack_bits`."""

from __future__ import annotations

from typing import TYPE_CHECKING, Any

from xdsl.ir import SSAValue

from ascdsl.analysis.indices.addresses import row_fields
from ascdsl.analysis.indices.counting import counted_row
from ascdsl.analysis.indices.domains import Position, Refine
from ascdsl.analysis.nests import (
    Pattern,
    as_if_nested,
    dense_address,
    memory_order,
    needed_for,
    stride,
)
from ascdsl.dialects import flow, nest, tensor
from ascdsl.dialects.base import Op, Shape, dtype_of, producer, shape_of
from ascdsl.dtypes import BYTES
from ascdsl.passes.tensor.index.requests import (
    Request,
    Steps,
    broadcast_position,
    element_at,
    plain_load,
    uncast,
)
from ascdsl.symbolic.expr import Int, call, product, substitute, symbol

if TYPE_CHECKING:
    from ascdsl.passes.tensor.index.elements import Indexer


class LookUps:
    def __init__(self, indexer: Indexer) -> None:
        self.indexer, self.build, self.iterators = indexer, indexer.build, indexer.iterators
        self.counted: dict[Int, int] = {}  # the highest of each index that is now an address, and its line
        # Indices that lie in memory in another order. The scalar unit would wait for each of their elements.
        self.transposed: set[SSAValue] = set()
        self.updates: dict[Op, str] = {}  # each scatter's iterator, so that outputs can share it
        self.entries: dict[Int, str] = {}  # the iterator that searches share, for tables of each length

    def in_one_loop(self, request: Request, axis: str) -> Steps[SSAValue]:
        """An element, by way of the workspace if it would need this loop to be cut."""
        try:
            return (yield request)
        except Refine as how:
            if how.axis != axis:
                raise
            return self.indexer.from_workspace(*request)

    def _in_memory(self, value: SSAValue, at: Shape, dimension: int) -> Steps[tuple[SSAValue, Int, Int]]:
        """A value as a load can reach it, by way of the workspace if it is computed. `at` lacks `dimension`.

        Gives the tensor, the address of position 0 along that dimension, and the stride along it.
        """
        axis = self.iterators.new(shape_of(value)[dimension])
        request = element_at(value, *at[:dimension], symbol(axis), *at[dimension:])
        element = yield from self.in_one_loop(request, axis)
        load = plain_load(element) or plain_load(self.indexer.from_workspace(*request))
        assert load is not None
        return load.tensor, substitute(load.at, {axis: 0}), stride(load.at, axis)

    def row_index(
        self, index: SSAValue, at: Shape, rows: Int, row_stride: Int
    ) -> Steps[tuple[SSAValue, dict[str, Any]]]:
        """The tensor that the scalar unit reads an index from, and the fields of the access."""
        load = plain_load(uncast((yield element_at(index, *at))))
        if load is None or flow.role_of(load.tensor) == "inout":  # the scalar unit's cache may be stale
            load = plain_load(self.indexer.from_workspace(*element_at(index, *at)))
        elif self._order(as_if_nested(load.tensor, load.at)) != self._order(
            Position(at, shape_of(index)).flat
        ):
            self.transposed.add(index)
        assert load is not None
        return load.tensor, {"index_at": load.at, "rows": rows, "row_stride": row_stride}

    def _order(self, address: Int) -> tuple[str, ...]:
        axes = self.iterators.used_in(address)
        return memory_order([Pattern([address], axes)], axes)

    def take(self, op: tensor.Take, at: Shape) -> Steps[SSAValue]:
        rank, rows = len(shape_of(op.index)), shape_of(op.table)[0]
        element, segments = (yield element_at(op.index, *at[:rank])), self.indexer.segments
        if (row := counted_row(element, rows, self.iterators)) is not None:
            self.counted[segments.on_host(self.iterators.highest(row))] = op.line
            return (yield element_at(op.table, row, *at[rank:]))
        if (row := segments.run_of_rows(element, rows)) is not None:
            return (
                yield from self.indexer.masked(element_at(op.table, row, *at[rank:]), [(row, rows)], op.fill)
            )
        if paged := self._in_pages(op.table, at[rank:]):
            index, fields = yield from self.row_index(op.index, at[:rank], rows, 0)
            return self.indexer.load(dtype_of(op.result), paged[0], index, fill=op.fill, **fields | paged[1])
        table, address, row_stride = yield from self._in_memory(op.table, at[rank:], 0)
        find = self._element_index if row_stride == 1 else self.row_index
        index, fields = yield from find(op.index, at[:rank], rows, row_stride)
        return self.indexer.load(dtype_of(op.result), table, index, at=address, fill=op.fill, **fields)

    def _in_pages(self, table: SSAValue, within: Shape) -> tuple[SSAValue, dict[str, Any]] | None:
        """The tensor and the fields, for a table whose rows come in pages. Single elements go by a copy."""
        source, shape = producer(table), shape_of(table)
        while isinstance(source, tensor.Reshape):
            source = producer(source.input)
        if not isinstance(source, tensor.Read) or product(shape[1:]) == 1:
            return None
        fields = row_fields(self.iterators, source.input, shape, within)
        return (source.input, fields) if fields and "page" in fields else None

    def take_along(self, op: tensor.TakeAlong, at: Shape) -> Steps[SSAValue]:
        own, others = broadcast_position(at, op.index).index, list(broadcast_position(at, op.table).index)
        del others[op.axis]
        table, address, step = yield from self._in_memory(op.table, tuple(others), op.axis)
        index, fields = yield from self._element_index(op.index, own, shape_of(op.table)[op.axis], step)
        return self.indexer.load(dtype_of(op.result), table, index, at=address, fill=op.fill, **fields)

    def _element_index(
        self, index: SSAValue, at: Shape, rows: Int, row_stride: Int
    ) -> Steps[tuple[SSAValue, dict[str, Any]]]:
        """As `_row_index`, but one that is computed stays on chip."""
        element = yield element_at(index, *at)
        load = plain_load(uncast(element))
        if (load and flow.role_of(load.tensor) != "inout") or not (axes := nest.axes_of(element)):
            return (yield from self.row_index(index, at, rows, row_stride))
        self.counted[self.indexer.segments.on_host(rows - 1)] = self.build.line  # a larger index saturates
        order = [axis for axis in self._order(Position(at, shape_of(index)).flat) if axis in axes]
        room = {axis: self.indexer.segments.on_host(self.iterators.extents[axis]) for axis in order}
        fields = {"index_at": dense_address(order, room), "rows": rows, "row_stride": row_stride}
        return self.build.cast(element, "i32"), fields

    def scatter(self, op: tensor.ScatterAlong, at: Shape) -> Steps[SSAValue | None]:
        """None unless one loop runs along its whole axis, and along nothing else."""
        build, iterators, length = self.build, self.iterators, shape_of(op.result)[op.axis]
        along = iterators.new(1) if length == 1 else iterators.running_through(at, op.axis, length)
        if not along:
            return None
        others = frozenset().union(*map(iterators.used_in, at)) - {along}
        update = self.updates[op] = self.updates.get(op) or iterators.new(op.updates[op.axis])
        place = tensor.with_extent(at, op.axis, symbol(update))
        target = yield from self.in_one_loop(element_at(op.target, *at), along)
        values = yield from self.in_one_loop((op.values, broadcast_position(place, op.values)), update)
        index = yield from self.in_one_loop(
            request := (op.index, broadcast_position(place, op.index)), update
        )
        if any(getattr(value.owner, "rows", None) is not None for value in needed_for([index])):
            index = self.indexer.from_workspace(*request)  # every tile of the target would look it up again
        operands = (
            build.broadcast(target, others | {along}),
            build.broadcast(values, others | {update}),
            build.broadcast(build.cast(index, "i32"), frozenset([update])),
        )
        result = build.value(
            nest.Scatter, dtype_of(target), others | {along}, *operands, function=op.function, along=along
        )
        return build.reduce("max", result, frozenset([along])) if length == 1 else result

    def search(self, op: tensor.Search, at: Shape) -> Steps[SSAValue]:
        build, (length,) = self.build, shape_of(op.table)
        if length == 0:
            return build.constant(0, "i32")
        entry = self.entries[length] = self.entries.get(length) or self.iterators.new(length)
        if any(entry in self.iterators.used_in(each) for each in at):  # it is part of another's table
            entry = self.iterators.new(length)
        table = yield from self.in_one_loop(element_at(op.table, symbol(entry)), entry)
        values = yield element_at(op.values, *at)
        operands = build.broadcast(table, frozenset([entry])), values
        return build.value(nest.Search, "i32", nest.axes_of(values), *operands, right=op.right)

    def unpack(self, op: tensor.UnpackBits, at: Shape) -> Steps[SSAValue]:
        build, bit, width = self.build, at[-1], 8 * BYTES[dtype_of(op.input)]
        if isinstance(bit, int):
            word = build.cast((yield element_at(op.input, *at[:-1], bit // width)), "i32")
            weight = call("wrap32", 1 << (~bit if op.msb_first else bit) % width)
            return build.cast(build.map("and", word, build.constant(weight, "i32")), "bool")
        memory, address, step = yield from self._in_memory(op.input, at[:-1], len(at) - 1)
        if step != 1:
            load = plain_load(self.indexer.from_workspace(*element_at(op.input, *at[:-1], 0)))
            assert load is not None
            memory, address = load.tensor, load.at
        return self.indexer.load(
            "bool", memory, at=width * address + bit, bits="msb" if op.msb_first else "lsb"
        )
