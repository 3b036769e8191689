"""One element of each tensor value, as nest ops over the iterators of the loops that ask for it."""

from __future__ import annotations

from collections import defaultdict
from collections.abc import Callable, Generator, Sequence
from functools import reduce
from itertools import combinations
from typing import Any, NamedTuple, TypeVar

from xdsl.ir import SSAValue

from ascdsl.analysis.nests import (
    Pattern,
    as_if_nested,
    dense_address,
    is_map,
    is_plain,
    memory_order,
    needed_for,
    stride,
)
from ascdsl.analysis.regions import Region, apart, counts, region_of, whole
from ascdsl.builtins.reductions import rounds_by_order
from ascdsl.dialects import flow, nest, tensor
from ascdsl.dialects.base import Op, Shape, dtype_of, producer, shape_of
from ascdsl.dialects.nest import COMBINERS
from ascdsl.dialects.nest_builder import NestBuilder, workspace
from ascdsl.dtypes import BYTES, INTEGERS
from ascdsl.errors import AscError
from ascdsl.passes.nest.lower_i64.products import product_of_parts
from ascdsl.passes.nest.states import high_word_of_sum, identity
from ascdsl.passes.scope import Names
from ascdsl.passes.tensor.index.addresses import address_of, row_fields, store_address, unaddressable
from ascdsl.passes.tensor.index.counting import counted_row
from ascdsl.passes.tensor.index.domains import Box, Iterators, Position, Refine
from ascdsl.passes.tensor.index.padding import Padding
from ascdsl.symbolic.expr import Int, call, product, substitute, symbol, total

T = TypeVar("T")
Request = tuple[SSAValue, Position]
# A recursive function, written as a generator so that a long kernel cannot overflow Python's stack:
# `element = yield value, position` stands for a call of `_element`, which `_run` makes.
Steps = Generator[Request, SSAValue, T]
Stored = tuple[list[SSAValue], dict[str, Any]]  # a store's value and any index tensor, and its fields

MOST_BOXES = 8  # that a loop is cut into, each with a copy of its body


class _Write(NamedTuple):
    target: SSAValue
    value: SSAValue
    rows: SSAValue | None  # the index of a row store
    line: int
    turn: int = 0  # it follows the writes that it may overlap
    region: Region | None = None  # of a store to a slice
    may_repeat: bool = False  # of a row store: whether two of its indices may name one row
    in_rows: Shape = ()  # of a row store: the target's shape, with the indexed axes as one


class Indexer:
    def __init__(self, names: Names, computed_once: set[SSAValue], margins: Sequence[Int]) -> None:
        self.names, self.kept = names, set(computed_once)
        self.generic = nest.Generic()
        self.build = NestBuilder(self.generic.body)
        self.iterators = Iterators(names, margins)
        self.workspaces: dict[SSAValue, flow.Tensor] = {}
        self.writes: list[_Write] = []
        self.keeping: SSAValue | None = None  # the value whose workspace tensor is being written
        self.factors: dict[Int, Shape] = {}  # of extents that a store splits; reductions split alike
        self.sums: dict[SSAValue, dict[Shape, SSAValue]] = defaultdict(dict)  # elements, by index
        self.counted: dict[Int, int] = {}  # the highest of each index that is now an address, and its line
        # Indices that lie in memory in another order. The scalar unit would wait for each of their elements.
        self.transposed: set[SSAValue] = set()
        self.updates: dict[Op, str] = {}  # each scatter's iterator, so that outputs can share it

    def index(self, primitives: Sequence[Op]) -> None:
        for op in primitives:
            if isinstance(op, tensor.Store):
                target, *rows, value = op.operands
                region = region_of(op) if isinstance(op, tensor.WriteSlice) else None
                turn = max((write.turn + 1 for write in self._overlapping(target, region)), default=0)
                may_repeat = (
                    isinstance(op, tensor.Scatter) and not op.distinct and product(shape_of(op.index)) != 1
                )
                index = rows[0] if rows else None
                in_rows = op.in_rows if isinstance(op, tensor.Scatter) else ()
                self.writes.append(_Write(target, value, index, op.line, turn, region, may_repeat, in_rows))
        # The widest first: its loops are the ones that reductions should reuse.
        self.writes.sort(key=lambda write: -len(shape_of(write.target)))
        for write in self.writes:  # each new workspace tensor adds one
            self.keeping = write.value if flow.role_of(write.target) == "workspace" else None
            for operands, fields in self._run(self._store(write)):
                self.build.line = write.line
                self.build.add(nest.Store(write.target, *operands, turn=write.turn, **fields))

    def _overlapping(self, target: SSAValue, region: Region | None) -> list[_Write]:
        """The writes that may touch a part of a tensor, or all of it. An output's slices never overlap."""
        return [
            write
            for write in self.writes
            if write.target is target
            and not (
                region and write.region and (flow.role_of(target) == "out" or apart(region, write.region))
            )
        ]

    def repeated_sums(self) -> set[SSAValue]:
        """Float sums of which some element is computed twice. The copies might add in different orders."""
        live = set(needed_for(store.value for store in self.generic.stores))
        return {
            value
            for value, elements in self.sums.items()
            for a, b in combinations((at for at, element in elements.items() if element in live), 2)
            if value not in self.kept and not self.iterators.apart(a, b)
        }

    def _run(self, steps: Steps[T]) -> T:
        """Answer each request once. A `Refine` goes up the stack as any exception would."""
        known: dict[Request, SSAValue] = {}
        stack: list[tuple[Steps[Any], Request | None]] = [(steps, None)]
        reply: Any = None
        while stack:
            current, request = stack[-1]
            self.build.line = producer(request[0]).line if request else self.build.line
            try:
                wanted = current.throw(reply) if isinstance(reply, Refine) else current.send(reply)
            except StopIteration as done:
                reply = done.value
                stack.pop()
                if request:
                    known[request] = _named(reply, request[0])
            except Refine as refine:
                reply = refine
                stack.pop()
            else:
                if (reply := known.get(wanted)) is None:
                    stack.append((self._element(*wanted), wanted))
        result: T = reply
        return result

    def _cover(
        self,
        factors: list[Shape],
        taken: frozenset[str],
        body: Callable[..., Steps[T]],
        most: int = MOST_BOXES,
    ) -> Steps[list[T]]:
        """Run `body(index, iterators)` on boxes that together cover a shape, with no iterator of `taken`.

        A concat that would need more than `most` boxes goes through the workspace instead.
        """
        results: list[T] = []
        boxes = [Box.whole(factors)]
        while boxes:
            if (box := boxes.pop(0)).empty:
                continue
            axes: list[str] = []
            for loop in box.loops:
                axes.append(self.iterators.of_extent(loop.extent, avoiding={*taken, *axes}))
            try:
                results.append((yield from body(box.index(axes), axes)))
            except Refine as how:
                if how.axis not in axes:
                    raise
                boxes[:0] = box.refined(axes.index(how.axis), how)
                if how.concat and len(results) + len(boxes) > most:
                    self.kept.add(how.concat)
                    results, boxes = [], [Box.whole(factors)]
        return results

    def _store(self, write: _Write) -> Steps[list[Stored]]:
        """One store for each box."""
        stored, index, source = shape_of(write.target), write.rows, producer(write.value)
        if self.keeping and isinstance(source, tensor.Concat):
            return (yield from self._store_parts(source))
        region = write.region or whole(stored)
        stored = write.in_rows or stored
        shape = shape_of(index) + stored[1:] if index else counts(region)

        def body(at: Shape, axes: list[str]) -> Steps[Stored]:
            extents = [self.iterators.extents[axis] for axis in axes]
            for end in range(2, len(axes) + 1):
                self.factors |= {product(extents[i:end]): tuple(extents[i:end]) for i in range(end - 1)}
            if not index:
                place = tuple(r.start + r.step * i for r, i in zip(region, at, strict=True))
                address = store_address(self.iterators, write.target, place)
                return [(yield write.value, _broadcast(at, write.value))], {"at": address}
            rank = len(shape_of(index))
            if (found := row_fields(self.iterators, write.target, stored, at[rank:])) is None:
                raise unaddressable(write.target)
            rows, fields = yield from self._row_index(index, at[:rank], stored[0], found["row_stride"])
            fields |= found
            if write.may_repeat:  # each index is compared with those after it in memory
                _, position = _at(index, *at[:rank])
                if fields["index_at"] != position.flat or BYTES[dtype_of(rows)] < 4:
                    rows = producer(self._from_workspace(index, position)).operands[0]
                fields |= {"index_at": position.flat, "last_of": product(shape_of(index))}
            return [(yield write.value, _broadcast(at, write.value)), rows], fields

        while isinstance(source, tensor.Cast | tensor.Reshape):
            source = producer(source.input)
        parts = len(source.operands) if isinstance(source, tensor.Concat) else 0  # these repeat no work
        return (
            yield from self._cover([(extent,) for extent in shape], frozenset(), body, MOST_BOXES + parts)
        )

    def _store_parts(self, concat: tensor.Concat) -> Steps[list[Stored]]:
        """Each part in loops of its own, which works whatever the parts' extents are."""
        stores = []
        start: Int = 0
        for part in concat.operands:

            def body(at: Shape, _: list[str], part: SSAValue = part, start: Int = start) -> Steps[Stored]:
                moved = tuple(i + start * (axis == concat.axis) for axis, i in enumerate(at))
                return [(yield _at(part, *at))], {"at": Position(moved, shape_of(concat.result)).flat}

            stores += yield from self._cover([(extent,) for extent in shape_of(part)], frozenset(), body)
            start += shape_of(part)[concat.axis]
        return stores

    def _load(self, dtype: str, *tensors: SSAValue, **fields: Any) -> SSAValue:
        axes = self.iterators.used_in(fields["at"]) | self.iterators.used_in(fields.get("index_at", 0))
        return self.build.value(nest.Load, dtype, axes, *tensors, **fields)

    def _from_workspace(self, value: SSAValue, position: Position) -> SSAValue:
        if value not in self.workspaces:
            title = self.names.fresh(f"{value.name_hint or 'value'}_kept")
            self.workspaces[value] = workspace(title, dtype_of(value), shape_of(value))
            self.writes.append(_Write(self.workspaces[value].result, value, None, producer(value).line))
        return self._load(dtype_of(value), self.workspaces[value].result, at=position.flat)

    def _element(self, value: SSAValue, position: Position) -> Steps[SSAValue]:
        op, dtype, shape = producer(value), dtype_of(value), shape_of(value)
        if value is not self.keeping and (value in self.workspaces or value in self.kept):
            return self._from_workspace(value, position)
        match op:
            case tensor.Read():
                if (address := address_of(self.iterators, op.input, position)) is None:
                    return self._from_workspace(value, position)
                return self._load(dtype, op.input, at=address)
            case tensor.Constant():
                return self.build.constant(op.value, dtype)
            case tensor.Iota():
                return self._iota(position.flat)
            case tensor.Reshape():
                return (yield op.input, position)
        function = _function(op)
        # Without a broadcast no index is needed, so even a position from another shape will do.
        if function and all(shape_of(o) == shape or product(shape_of(o)) == 1 for o in op.operands):
            places = [position if shape_of(o) == shape else Position((), ()) for o in op.operands]
        elif (at := self.iterators.index_in(position, shape)) is None:
            return self._from_workspace(value, position)
        elif function:
            places = [_broadcast(at, operand) for operand in op.operands]
        else:
            return (yield from self._non_elementwise(op, at)) or self._from_workspace(value, position)
        operands = []
        for operand, place in zip(op.operands, places, strict=True):
            operands.append((yield operand, place))
        match function, *(operand.owner for operand in operands):
            case "add", nest.Iota() as count, nest.Constant() as start:
                return self._iota(count.at + call("signed", start.value))
        return (
            self.build.cast(operands[0], dtype)
            if function == "cast"
            else self.build.map(function, *operands, dtype=dtype)
        )

    def _iota(self, position: Int) -> SSAValue:
        """One op for each iterator, so that the chip only ever counts along one."""
        first, *others = sorted(self.iterators.used_in(position)) or [""]
        if not first:
            return self.build.constant(position, "i32")
        terms = {axis: symbol(axis) * stride(position, axis) for axis in others}
        terms = {first: position - total(terms.values()), **terms}
        counts = [self.build.value(nest.Iota, "i32", [axis], at=term) for axis, term in terms.items()]
        return reduce(lambda a, b: self.build.map("add", a, b), counts)

    def _non_elementwise(self, op: Op, at: Shape) -> Steps[SSAValue | None]:
        """The element of an op that moves or combines positions. None if no address can express it."""
        match op:
            case tensor.Broadcast():
                return (yield op.input, _broadcast(at, op.input))
            case tensor.Slice():
                return (yield from self._slice(op, at))
            case tensor.Pad():
                return (yield from self._pad(op, at))
            case tensor.Transpose():
                return (yield _at(op.input, *(at[op.order.index(axis)] for axis in range(len(at)))))
            case tensor.Concat():
                extents = tuple(shape_of(part)[op.axis] for part in op.operands)
                found = self.iterators.segment_of(at[op.axis], extents, op.result)
                return found and (
                    yield _at(op.operands[found[0]], *at[: op.axis], found[1], *at[op.axis + 1 :])
                )
            case tensor.Reduce() if op.function in (*COMBINERS, "sum_high") and _is_split(op):
                return (yield from self._reduction(op, at))
            case tensor.Take():
                return (yield from self._take(op, at))
            case tensor.TakeAlong():
                return (yield from self._take_along(op, at))
            case tensor.ScatterAlong():
                return (yield from self._scatter(op, at))
            case tensor.UnpackBits():
                return (yield from self._unpack(op, at))
        raise AscError(f"{op.name} must be decomposed before `schedule`", flow.kernel_of(op).place(op.line))

    def _slice(self, op: tensor.Slice, at: Shape) -> Steps[SSAValue]:
        element = yield _at(op.input, *map(self.iterators.along, region_of(op), at))
        read, load = producer(op.input), _plain_load(element)
        is_old = isinstance(read, tensor.Read) and load and flow.role_of(load.tensor) == "inout"
        if load and is_old and not self._overlapping(load.tensor, region_of(op)):
            fields = load.fields() | {"apart": True}
            return _named(self._load(dtype_of(element), load.tensor, **fields), element)
        return element

    def _pad(self, op: tensor.Pad, at: Shape) -> Steps[SSAValue]:
        inside = tuple(i - before for i, before in zip(at, op.before, strict=True))
        axes = zip(inside, shape_of(op.input), shape_of(op.result), strict=True)
        masks = [
            (i, extent)
            for i, extent, padded in axes
            if extent != padded and not self.iterators.within(i, extent)
        ]
        padding = Padding(self.build, self.iterators, self._iota, masks)
        request = _at(op.input, *inside)
        element = padding.around((yield request), op.fill) or padding.around(
            self._from_workspace(*request), op.fill
        )
        assert element is not None
        return element

    def _reduction(self, op: tensor.Reduce, at: Shape) -> Steps[SSAValue]:
        build, dtype = self.build, dtype_of(op.result)

        def body(inner: Shape, axes: list[str]) -> Steps[tuple[SSAValue, frozenset[str]]]:
            moved = dict(zip(op.axes, inner, strict=True))
            return (yield _at(op.input, *(moved.get(axis, i) for axis, i in enumerate(at)))), frozenset(axes)

        extents = [shape_of(op.input)[axis] for axis in op.axes]
        taken = frozenset().union(*map(self.iterators.used_in, at))
        boxes = yield from self._cover([self.factors.get(e, (e,)) for e in extents], taken, body)
        if op.function == "sum_high":
            return high_word_of_sum(build, boxes)
        if dtype == "i64":
            return product_of_parts(build, boxes)
        parts = [build.reduce(op.function, *box) for box in boxes] or [
            build.constant(identity(op.function, dtype), dtype)
        ]
        result = reduce(lambda a, b: build.map(COMBINERS[op.function], a, b), parts)
        if rounds_by_order(op.function, dtype) and any(axes for _, axes in boxes):
            self.sums[op.result][at] = result
        return result

    def _in_one_loop(self, request: Request, axis: str) -> Steps[SSAValue]:
        """An element, by way of the workspace if it would need this loop to be cut."""
        try:
            return (yield request)
        except Refine as how:
            if how.axis != axis:
                raise
            return self._from_workspace(*request)

    def _in_memory(self, value: SSAValue, at: Shape, dimension: int) -> Steps[tuple[SSAValue, Int, Int]]:
        """A value as a load can reach it, by way of the workspace if it is computed. `at` lacks `dimension`.

        Gives the tensor, the address of position 0 along that dimension, and the stride along it.
        """
        axis = self.iterators.new(shape_of(value)[dimension])
        request = _at(value, *at[:dimension], symbol(axis), *at[dimension:])
        element = yield from self._in_one_loop(request, axis)
        load = _plain_load(element) or _plain_load(self._from_workspace(*request))
        assert load is not None
        return load.tensor, substitute(load.at, {axis: 0}), stride(load.at, axis)

    def _row_index(
        self, index: SSAValue, at: Shape, rows: Int, row_stride: Int
    ) -> Steps[tuple[SSAValue, dict[str, Any]]]:
        """The tensor that the scalar unit reads an index from, and the fields of the access."""
        load = _plain_load(_uncast((yield _at(index, *at))))
        if load is None or flow.role_of(load.tensor) == "inout":  # the scalar unit's cache may be stale
            load = _plain_load(self._from_workspace(*_at(index, *at)))
        elif self._order(as_if_nested(load.tensor, load.at)) != self._order(
            Position(at, shape_of(index)).flat
        ):
            self.transposed.add(index)
        assert load is not None
        return load.tensor, {"index_at": load.at, "rows": rows, "row_stride": row_stride}

    def _order(self, address: Int) -> tuple[str, ...]:
        axes = self.iterators.used_in(address)
        return memory_order([Pattern([address], axes)], axes)

    def _take(self, op: tensor.Take, at: Shape) -> Steps[SSAValue]:
        rank, rows = len(shape_of(op.index)), shape_of(op.table)[0]
        if (row := counted_row((yield _at(op.index, *at[:rank])), rows, self.iterators)) is not None:
            self.counted[self.iterators.highest(row)] = op.line
            return (yield _at(op.table, row, *at[rank:]))
        if paged := self._in_pages(op.table, at[rank:]):
            index, fields = yield from self._row_index(op.index, at[:rank], rows, 0)
            return self._load(dtype_of(op.result), paged[0], index, fill=op.fill, **fields | paged[1])
        table, address, row_stride = yield from self._in_memory(op.table, at[rank:], 0)
        find = self._element_index if row_stride == 1 else self._row_index
        index, fields = yield from find(op.index, at[:rank], rows, row_stride)
        return self._load(dtype_of(op.result), table, index, at=address, fill=op.fill, **fields)

    def _in_pages(self, table: SSAValue, within: Shape) -> tuple[SSAValue, dict[str, Any]] | None:
        """The tensor and the fields, for a table whose rows come in pages. Single elements go by a copy."""
        source, shape = producer(table), shape_of(table)
        while isinstance(source, tensor.Reshape):
            source = producer(source.input)
        if not isinstance(source, tensor.Read) or product(shape[1:]) == 1:
            return None
        fields = row_fields(self.iterators, source.input, shape, within)
        return (source.input, fields) if fields and "page" in fields else None

    def _take_along(self, op: tensor.TakeAlong, at: Shape) -> Steps[SSAValue]:
        own, others = _broadcast(at, op.index).index, list(_broadcast(at, op.table).index)
        del others[op.axis]
        table, address, step = yield from self._in_memory(op.table, tuple(others), op.axis)
        index, fields = yield from self._element_index(op.index, own, shape_of(op.table)[op.axis], step)
        return self._load(dtype_of(op.result), table, index, at=address, fill=op.fill, **fields)

    def _element_index(
        self, index: SSAValue, at: Shape, rows: Int, row_stride: Int
    ) -> Steps[tuple[SSAValue, dict[str, Any]]]:
        """As `_row_index`, but one that is computed stays on chip."""
        element = yield _at(index, *at)
        load = _plain_load(_uncast(element))
        if (load and flow.role_of(load.tensor) != "inout") or not (axes := nest.axes_of(element)):
            return (yield from self._row_index(index, at, rows, row_stride))
        self.counted[rows - 1] = self.build.line  # a larger index saturates
        order = [axis for axis in self._order(Position(at, shape_of(index)).flat) if axis in axes]
        fields = {
            "index_at": dense_address(order, self.iterators.extents),
            "rows": rows,
            "row_stride": row_stride,
        }
        return self.build.cast(element, "i32"), fields

    def _scatter(self, op: tensor.ScatterAlong, at: Shape) -> Steps[SSAValue | None]:
        """None unless one loop runs along its whole axis, and along nothing else."""
        build, iterators, length = self.build, self.iterators, shape_of(op.result)[op.axis]
        used = [iterators.used_in(each) for each in at]
        along = iterators.new(1) if length == 1 else min(used.pop(op.axis), default="")
        others = frozenset().union(*used)
        if length != 1 and (
            along in (*others, "") or (at[op.axis], length) != (symbol(along), iterators.extents[along])
        ):
            return None
        update = self.updates[op] = self.updates.get(op) or iterators.new(op.updates[op.axis])
        place = tensor.with_extent(at, op.axis, symbol(update))
        target = yield from self._in_one_loop(_at(op.target, *at), along)
        values = yield from self._in_one_loop((op.values, _broadcast(place, op.values)), update)
        index = yield from self._in_one_loop(request := (op.index, _broadcast(place, op.index)), update)
        if any(getattr(value.owner, "rows", None) is not None for value in needed_for([index])):
            index = self._from_workspace(*request)  # every tile of the target would look it up again
        operands = (
            build.broadcast(target, others | {along}),
            build.broadcast(values, others | {update}),
            build.broadcast(build.cast(index, "i32"), frozenset([update])),
        )
        result = build.value(
            nest.Scatter, dtype_of(target), others | {along}, *operands, function=op.function, along=along
        )
        return build.reduce("max", result, frozenset([along])) if length == 1 else result

    def _unpack(self, op: tensor.UnpackBits, at: Shape) -> Steps[SSAValue]:
        build, bit, width = self.build, at[-1], 8 * BYTES[dtype_of(op.input)]
        if isinstance(bit, int):
            word = build.cast((yield _at(op.input, *at[:-1], bit // width)), "i32")
            weight = call("wrap32", 1 << (~bit if op.msb_first else bit) % width)
            return build.cast(build.map("and", word, build.constant(weight, "i32")), "bool")
        memory, address, step = yield from self._in_memory(op.input, at[:-1], len(at) - 1)
        if step != 1:
            load = _plain_load(self._from_workspace(*_at(op.input, *at[:-1], 0)))
            assert load is not None
            memory, address = load.tensor, load.at
        return self._load("bool", memory, at=width * address + bit, bits="msb" if op.msb_first else "lsb")


def _at(value: SSAValue, *index: Int) -> Request:
    return value, Position(index, shape_of(value))


def _broadcast(at: Shape, value: SSAValue) -> Position:
    shape = shape_of(value)
    index = at[len(at) - len(shape) :]
    return Position(tuple(0 if extent == 1 else i for i, extent in zip(index, shape, strict=True)), shape)


def _named(element: SSAValue, value: SSAValue) -> SSAValue:
    """A load keeps the name of its tensor. Anything else takes the author's last name for it."""
    if value.name_hint and not (element.name_hint and isinstance(element.owner, nest.Load)):
        element.name_hint = value.name_hint
    return element


def _is_split(op: tensor.Reduce) -> bool:
    """Only a product is still of i64 after `split-i64`."""
    return dtype_of(op.result) != "i64" or op.function == "prod"


def _uncast(index: SSAValue) -> SSAValue:
    """A cast to 32 bits or more keeps an index in range or out of it."""
    while is_map(index, "cast") and BYTES[dtype_of(index)] >= 4:
        if dtype_of(source := producer(index).operands[0]) not in INTEGERS:
            break
        index = source
    return index


def _plain_load(element: SSAValue) -> nest.Load | None:
    return op if isinstance(op := element.owner, nest.Load) and is_plain(op) and not op.bits else None


def _function(op: Op) -> str:
    """What an element-wise primitive is called in a `nest.map`."""
    if isinstance(op, tensor.Elementwise):
        return op.function if dtype_of(op.operands[-1]) in op.builtin.primitive else ""
    return op.name.removeprefix("tensor.") if isinstance(op, tensor.Conversion) else ""
