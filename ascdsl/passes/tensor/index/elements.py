"""One element of each tensor value, as nest ops over the iterators of the loops that ask for it."""

from __future__ import annotations

from collections import defaultdict
from collections.abc import Callable, Sequence
from functools import reduce
from itertools import combinations
from typing import Any, NamedTuple

from xdsl.ir import SSAValue

from ascdsl.analysis.indices.addresses import address_of, row_fields, store_address, unaddressable
from ascdsl.analysis.indices.domains import Box, Iterators, Position, Refine
from ascdsl.analysis.nests import (
    needed_for,
    stride,
)
from ascdsl.analysis.regions import Region, apart, counts, region_of, whole
from ascdsl.analysis.segments import over_all_segments
from ascdsl.builtins.reductions import rounds_by_order
from ascdsl.dialects import flow, nest, tensor
from ascdsl.dialects.base import Op, Shape, dtype_of, producer, shape_of
from ascdsl.dialects.nest import COMBINERS
from ascdsl.dialects.nest_builder import NestBuilder, workspace
from ascdsl.dialects.segments import Integer, Loop
from ascdsl.dtypes import BYTES
from ascdsl.errors import AscError
from ascdsl.passes.nest.lower_i64.in_order import product_of_parts
from ascdsl.passes.nest.states import high_word_of_sum, identity
from ascdsl.passes.scope import Names
from ascdsl.passes.tensor.index.look_ups import LookUps
from ascdsl.passes.tensor.index.padding import Mask, Padding
from ascdsl.passes.tensor.index.products import product_of
from ascdsl.passes.tensor.index.requests import Request, Steps, T, broadcast_position, element_at, plain_load
from ascdsl.passes.tensor.index.segments import Segments
from ascdsl.passes.tensor.index.sorts import sorted_element
from ascdsl.symbolic.expr import Int, call, product, symbol, total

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
    loop: Loop | None = None  # if it runs for each segment


class Indexer:
    def __init__(
        self,
        kernel: flow.Kernel,
        computed_once: set[SSAValue],
        margins: Sequence[Int],
        names: Names | None = None,
    ) -> None:
        names = names or Names.outside(kernel.body)
        self.names, self.kept = names, set(computed_once)
        self.generic = nest.Generic()
        self.build = NestBuilder(self.generic.body)
        self.iterators = Iterators(names.taken, names.fresh, margins)
        self.workspaces: dict[SSAValue, flow.Tensor] = {}
        self.writes: list[_Write] = []
        self.keeping: SSAValue | None = None  # the value whose workspace tensor is being written
        self.factors: dict[Int, Shape] = {}  # of extents that a store splits; reductions split alike
        self.sums: dict[SSAValue, dict[Shape, SSAValue]] = defaultdict(dict)  # elements, by index
        self.look_ups, self.segments = LookUps(self), Segments(self, kernel)

    def index(self, primitives: Sequence[Op]) -> None:
        for op in primitives:
            if isinstance(op, tensor.Store):
                target, *rows, value = op.operands
                region = region_of(op) if isinstance(op, tensor.WriteSlice) else None
                turn = max((write.turn + 1 for write in self._overlapping(target, op, region)), default=0)
                may_repeat = (
                    isinstance(op, tensor.Scatter) and not op.distinct and product(shape_of(op.index)) != 1
                )
                index = rows[0] if rows else None
                in_rows = op.in_rows if isinstance(op, tensor.Scatter) else ()
                loop = self.segments.loops.get(op)
                self.writes.append(
                    _Write(target, value, index, op.line, turn, region, may_repeat, in_rows, loop)
                )
            elif isinstance(op, Loop):
                self.from_workspace(*element_at(op.offsets, 0))
        # The widest first: its loops are the ones that reductions should reuse.
        self.writes.sort(key=lambda write: -len(shape_of(write.target)))
        for write in self.writes:  # each new workspace tensor adds one
            self.keeping = write.value if flow.role_of(write.target) == "workspace" else None
            self.segments.loop = write.loop
            for operands, fields in self._run(self._store(write)):
                self.build.line = write.line
                self.build.add(nest.Store(write.target, *operands, turn=write.turn, **fields))

    def _overlapping(self, target: SSAValue, op: Op, region: Region | None) -> list[_Write]:
        """The writes that may touch an op's region, or else its tensor. An output's slices never overlap."""

        def misses(write: _Write) -> bool:
            if not (region and write.region):
                return False
            parts = (self.segments.loops.get(op), region), (write.loop, write.region)
            return flow.role_of(target) == "out" or apart(
                *(over_all_segments(*p, shape_of(target)) for p in parts)
            )

        return [write for write in self.writes if write.target is target and not misses(write)]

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
        if self.keeping and isinstance(source, tensor.Matmul):
            value, address = yield from product_of(self, source)
            return [([value], {"at": address})]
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
                return [(yield write.value, broadcast_position(at, write.value))], {"at": address}
            rank = len(shape_of(index))
            if (found := row_fields(self.iterators, write.target, stored, at[rank:])) is None:
                raise unaddressable(write.target)
            rows, fields = yield from self.look_ups.row_index(
                index, at[:rank], stored[0], found["row_stride"]
            )
            fields |= found
            if write.loop:
                rows, last_wins = self.segments.index_of_store(index, rows, fields["index_at"])
                fields |= last_wins
            elif write.may_repeat:  # each index is compared with those after it in memory
                _, position = element_at(index, *at[:rank])
                if fields["index_at"] != position.flat or BYTES[dtype_of(rows)] < 4:
                    rows = producer(self.from_workspace(index, position)).operands[0]
                fields |= {"index_at": position.flat, "last_of": product(shape_of(index))}
            return [(yield write.value, broadcast_position(at, write.value)), rows], fields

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
                address = self.segments.kept_at(*element_at(concat.result, *moved))
                return [(yield element_at(part, *at))], {"at": address}

            stores += yield from self._cover([(extent,) for extent in shape_of(part)], frozenset(), body)
            start += shape_of(part)[concat.axis]
        return stores

    def load(self, dtype: str, *tensors: SSAValue, **fields: Any) -> SSAValue:
        axes = frozenset().union(*(self.iterators.used_in(fields.get(key, 0)) for key in ("at", "index_at")))
        return self.build.value(nest.Load, dtype, axes, *tensors, **fields)

    def from_workspace(self, value: SSAValue, position: Position) -> SSAValue:
        if value not in self.workspaces:
            title = self.names.fresh(f"{value.name_hint or 'value'}_kept")
            (shape, region), op = self.segments.kept_in(value), producer(value)
            kept = self.workspaces[value] = workspace(title, dtype_of(value), shape)
            self.writes.append(
                _Write(kept.result, value, None, op.line, 0, region, loop=self.segments.loops.get(op))
            )
        return self.load(
            dtype_of(value), self.workspaces[value].result, at=self.segments.kept_at(value, position)
        )

    def _element(self, value: SSAValue, position: Position) -> Steps[SSAValue]:
        op, dtype, shape = producer(value), dtype_of(value), shape_of(value)
        is_kept = (
            value in self.workspaces or value in self.kept or self.segments.is_computed_before(op, position)
        )
        if (is_kept and value is not self.keeping) or isinstance(op, tensor.Matmul):
            return self.from_workspace(value, position)
        match op:
            case tensor.Read():
                if (address := address_of(self.iterators, op.input, position)) is None:
                    return self.from_workspace(value, position)
                return self.load(dtype, op.input, at=address)
            case tensor.Constant() | Integer():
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
            return self.from_workspace(value, position)
        elif function:
            places = [broadcast_position(at, operand) for operand in op.operands]
        else:
            return (yield from self._non_elementwise(op, at)) or self.from_workspace(value, position)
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
                return (yield op.input, broadcast_position(at, op.input))
            case tensor.Slice():
                return (yield from self._slice(op, at))
            case tensor.Pad():
                return (yield from self._pad(op, at))
            case tensor.Transpose():
                return (yield element_at(op.input, *(at[op.order.index(axis)] for axis in range(len(at)))))
            case tensor.Concat():
                extents = tuple(shape_of(part)[op.axis] for part in op.operands)
                found = self.iterators.segment_of(at[op.axis], extents, op.result)
                if found is None:
                    return (yield from self.segments.concatenated(op, at))
                return (yield element_at(op.operands[found[0]], *at[: op.axis], found[1], *at[op.axis + 1 :]))
            case tensor.Reduce() if op.function in (*COMBINERS, "sum_high") and _is_split(op):
                return (yield from self._reduction(op, at))
            case tensor.Scan() if _is_split(op):
                return (yield from self._scan(op, at))
            case tensor.Search() if dtype_of(op.table) != "f32":
                return (yield from self.look_ups.search(op, at))
            case tensor.Sort():
                return (yield from sorted_element(self.look_ups, op, at))
            case tensor.Take():
                return (yield from self.look_ups.take(op, at))
            case tensor.TakeAlong():
                return (yield from self.look_ups.take_along(op, at))
            case tensor.ScatterAlong():
                return (yield from self.look_ups.scatter(op, at))
            case tensor.UnpackBits():
                return (yield from self.look_ups.unpack(op, at))
        raise AscError(f"{op.name} must be decomposed before `schedule`", flow.kernel_of(op).place(op.line))

    def _slice(self, op: tensor.Slice, at: Shape) -> Steps[SSAValue]:
        element = yield element_at(op.input, *map(self.iterators.along, region_of(op), at))
        read, load = producer(op.input), plain_load(element)
        is_old = isinstance(read, tensor.Read) and load and flow.role_of(load.tensor) == "inout"
        if load and is_old and not self._overlapping(load.tensor, op, region_of(op)):
            fields = load.fields() | {"apart": True}
            return _named(self.load(dtype_of(element), load.tensor, **fields), element)
        return element

    def _pad(self, op: tensor.Pad, at: Shape) -> Steps[SSAValue]:
        inside = tuple(i - before for i, before in zip(at, op.before, strict=True))
        axes = zip(inside, shape_of(op.input), shape_of(op.result), strict=True)
        masks = [
            (i, extent)
            for i, extent, padded in axes
            if extent != padded and not self.iterators.within(i, extent)
        ]
        return (yield from self.masked(element_at(op.input, *inside), masks, op.fill))

    def masked(self, request: Request, masks: Sequence[Mask], fill: Int) -> Steps[SSAValue]:
        """An element where all the masks hold, and the fill elsewhere."""
        padding = Padding(self.build, self.iterators, self._iota, masks)
        element = padding.around((yield request), fill) or padding.around(self.from_workspace(*request), fill)
        assert element is not None
        return element

    def _reduction(self, op: tensor.Reduce, at: Shape) -> Steps[SSAValue]:
        build, dtype = self.build, dtype_of(op.result)

        def body(inner: Shape, axes: list[str]) -> Steps[tuple[SSAValue, frozenset[str]]]:
            moved = dict(zip(op.axes, inner, strict=True))
            return (
                yield element_at(op.input, *(moved.get(axis, i) for axis, i in enumerate(at)))
            ), frozenset(axes)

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

    def _scan(self, op: tensor.Scan, at: Shape) -> Steps[SSAValue | None]:
        """None unless one loop runs along its whole axis, and along nothing else."""
        request, length = element_at(op.input, *at), shape_of(op.input)[op.axis]
        if length in (0, 1):
            return (yield request)
        if not (along := self.iterators.running_through(at, op.axis, length)):
            return None
        terms = self.build.broadcast(
            (yield from self.look_ups.in_one_loop(request, along)), frozenset([along])
        )
        result = self.build.scan(op.function, terms, along)
        if rounds_by_order(op.function, dtype_of(result)):
            self.sums[op.result][at] = result
        return result


def _named(element: SSAValue, value: SSAValue) -> SSAValue:
    """A load keeps the name of its tensor. Anything else takes the author's last name for it."""
    if value.name_hint and not (element.name_hint and isinstance(element.owner, nest.Load)):
        element.name_hint = value.name_hint
    return element


def _is_split(op: tensor.Reduce | tensor.Scan) -> bool:
    """After `split-i64`, only a product or a running extreme is still of i64."""
    left = ("prod", "max", "min") if isinstance(op, tensor.Scan) else ("prod",)
    return dtype_of(op.result) != "i64" or op.function in left


def _function(op: Op) -> str:
    """What an element-wise primitive is called in a `nest.map`."""
    if isinstance(op, tensor.Elementwise):
        return op.function if dtype_of(op.operands[-1]) in op.builtin.primitive else ""
    return op.name.removeprefix("tensor.") if isinstance(op, tensor.Conversion) else ""
