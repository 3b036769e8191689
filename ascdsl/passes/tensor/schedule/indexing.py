"""From tensor ops to stores of terms, by pushing each output's index back to the inputs.

Views vanish into addresses. A value whose index cannot be affine is written to the workspace first.
"""

from __future__ import annotations

from collections import Counter
from collections.abc import Callable, Generator
from dataclasses import replace
from functools import reduce
from typing import Any, TypeVar

from xdsl.ir import SSAValue

from ascdsl.dialects import flow, tensor
from ascdsl.dialects.base import Op, Shape, dtype_of, ops, producer, shape_of
from ascdsl.dtypes import BYTES, INTEGERS
from ascdsl.errors import AscError
from ascdsl.passes.tensor.schedule.domains import Domain, Position, Refine, index_in, segment_of
from ascdsl.passes.tensor.schedule.integers import exact_sum, high_word, saturated
from ascdsl.passes.tensor.schedule.running import COMBINE, identity
from ascdsl.passes.tensor.schedule.terms import Access, Graph, RowIndex, Store, Term, axes_in, stride
from ascdsl.symbolic.expr import Int, product, substitute, symbol

T = TypeVar("T")
# Asks for a value at a position, and is sent its term. Python's own stack would overflow on long kernels.
Steps = Generator[tuple[SSAValue, Position], Term, T]


class Unaligned(Exception):
    """A `tensor.unpack_bits` is read in a way that does not start on whole bytes."""

    def __init__(self, origin: int) -> None:
        self.origin = origin


class Indexer:
    def __init__(self, graph: Graph, unpacked_apart: set[int]) -> None:
        self.graph = graph
        self.unpacked_apart = unpacked_apart
        self.spilled: dict[SSAValue, SSAValue] = {}
        self.pending: list[tuple[SSAValue, SSAValue, SSAValue | None, int, int]] = []
        self.factors: dict[Int, Shape] = {}  # extents that some store runs over in several loops
        self.spilling: SSAValue | None = None

    def stores_of(self, kernel: flow.Kernel) -> list[Store]:
        turns: Counter[SSAValue] = Counter()
        for op in ops(kernel.body):
            if isinstance(op, tensor.Write | tensor.Scatter):
                target, *index, value = op.operands
                self.pending.append((target, value, index[0] if index else None, op.line, turns[target]))
                turns[target] += 1
        # The widest first: its loops are the ones that reductions should reuse.
        self.pending.sort(key=lambda write: -len(shape_of(write[0])))
        stores: list[Store] = []
        for write in self.pending:
            stores += self.run(self.store(*write))
        return stores

    def run(self, steps: Steps[T]) -> T:
        known: dict[tuple[SSAValue, Position], Term] = {}
        stack: list[tuple[Steps[Any], Any]] = [(steps, None)]
        reply: Any = None
        while stack:
            current, key = stack[-1]
            if key:
                self.graph.line = producer(key[0]).line
            try:
                request = current.throw(reply) if isinstance(reply, Refine) else current.send(reply)
            except StopIteration as done:
                reply = known[key] = done.value
                if key and key[0].name_hint and (not reply.hint or reply.kind != "load"):
                    reply.hint = key[0].name_hint
                stack.pop()
            except Refine as refine:
                reply = refine
                stack.pop()
            else:
                if (reply := known.get(request)) is None:
                    stack.append((self.element(*request), request))
        result: T = reply
        return result

    def cover(
        self, factors: list[Shape], taken: frozenset[str], body: Callable[..., Steps[T]]
    ) -> Steps[list[T]]:
        """Run `body(index, axes)` on boxes that together cover a shape."""
        results = []
        boxes = [Domain.whole(factors)]
        while boxes:
            if (box := boxes.pop(0)).empty:
                continue
            axes: list[str] = []
            for _, extent, _ in box.loops:
                axes.append(self.graph.axis(extent, avoiding={*taken, *axes}))
            try:
                results.append((yield from body(box.index(axes), axes)))
            except Refine as how:
                if how.axis not in axes:
                    raise
                boxes[:0] = box.refined(axes.index(how.axis), how)
        return results

    def store(
        self, target: SSAValue, value: SSAValue, index: SSAValue | None, line: int, turn: int
    ) -> Steps[list[Store]]:
        self.spilling = value if self.spilled.get(value) is target else None
        if isinstance(concat := producer(value), tensor.Concat) and self.spilling is value:
            return (yield from self.store_parts(target, concat))
        stored = shape_of(target)
        shape = shape_of(index) + stored[1:] if index else stored

        def body(at: Shape, axes: list[str]) -> Steps[Store]:
            extents = [self.graph.extents[axis] for axis in axes]
            for end in range(2, len(axes) + 1):
                self.factors |= {product(extents[i:end]): tuple(extents[i:end]) for i in range(end - 1)}
            access = Access(target, Position(at, shape).flat)
            if index:
                rank = len(shape_of(index))
                row = yield from self.row_index(index, at[:rank], stored[0], product(stored[1:]))
                access = Access(target, Position(at[rank:], stored[1:]).flat, row)
            return Store(access, (yield value, _broadcast(at, value)), line, turn)

        return (yield from self.cover([(extent,) for extent in shape], frozenset(), body))

    def store_parts(self, target: SSAValue, concat: tensor.Concat) -> Steps[list[Store]]:
        """Each part in loops of its own, which works whatever the parts' extents are."""
        stores: list[Store] = []
        start: Int = 0
        for part in concat.operands:

            def body(at: Shape, _: list[str], part: SSAValue = part, start: Int = start) -> Steps[Store]:
                moved = tuple(i + start * (axis == concat.axis) for axis, i in enumerate(at))
                access = Access(target, Position(moved, shape_of(target)).flat)
                return Store(access, (yield _at(part, *at)), concat.line)

            stores += yield from self.cover([(extent,) for extent in shape_of(part)], frozenset(), body)
            start += shape_of(part)[concat.axis]
        return stores

    def spill(self, value: SSAValue, position: Position) -> Term:
        if value not in self.spilled:
            self.graph.workspaces.append(
                op := self.graph.workspace(value.name_hint, dtype_of(value), shape_of(value))
            )
            self.spilled[value] = op.result
            self.pending.append((op.result, value, None, producer(value).line, 0))
        return self.graph.term("load", dtype_of(value), Access(self.spilled[value], position.flat))

    def element(self, value: SSAValue, position: Position) -> Steps[Term]:
        graph, op, dtype, shape = self.graph, producer(value), dtype_of(value), shape_of(value)
        if value is not self.spilling and (value in self.spilled or id(op) in self.unpacked_apart):
            return self.spill(value, position)
        match op:
            case tensor.Read():
                return graph.term("load", dtype, Access(op.input, position.flat))
            case tensor.Constant():
                return graph.constant(op.value, dtype)
            case tensor.Iota():
                return graph.iota(position.flat)
            case tensor.Reshape():
                return (yield op.input, position)
        function = _function(op)
        if function and all(shape_of(o) == shape or product(shape_of(o)) == 1 for o in op.operands):
            places = [position if shape_of(o) == shape else Position((), ()) for o in op.operands]
        elif (at := index_in(graph, position, shape)) is None:
            return self.spill(value, position)
        elif function:
            places = [_broadcast(at, operand) for operand in op.operands]
        else:
            return (yield from self.indexed(op, at)) or self.spill(value, position)
        args = []
        for operand, place in zip(op.operands, places, strict=True):
            args.append((yield operand, place))
        if function == "cast" and args[0].is_map("join_words"):
            return saturated(graph, *args[0].args)
        return graph.map(function, *args, dtype=dtype)

    def indexed(self, op: Op, at: Shape) -> Steps[Term | None]:
        source = op.operands[0]
        match op:
            case tensor.Broadcast():
                return (yield source, _broadcast(at, source))
            case tensor.Slice():
                return (
                    yield _at(source, *(s + k * i for s, k, i in zip(op.starts, op.steps, at, strict=True)))
                )
            case tensor.Transpose():
                return (yield _at(source, *(at[op.order.index(axis)] for axis in range(len(at)))))
            case tensor.Concat():
                found = segment_of(self.graph, at[op.axis], tuple(shape_of(o)[op.axis] for o in op.operands))
                return found and (
                    yield _at(op.operands[found[0]], *at[: op.axis], found[1], *at[op.axis + 1 :])
                )
            case tensor.Reduce(function="sum" | "sum_high" | "max" | "min"):
                return (yield from self.reduction(op, at))
            case tensor.Take():
                return (yield from self.take(op, at))
            case tensor.UnpackBits():
                return (yield from self.unpack(op, at))
        raise AscError(f"{op.name} must be decomposed before `schedule`", flow.kernel_of(op).place(op.line))

    def reduction(self, op: tensor.Reduce, at: Shape) -> Steps[Term]:
        def body(inner: Shape, axes: list[str]) -> Steps[Term]:
            moved = dict(zip(op.axes, inner, strict=True))
            term = yield _at(op.input, *(moved.get(axis, i) for axis, i in enumerate(at)))
            if op.function == "sum_high":
                return exact_sum(self.graph, term, frozenset(axes))
            return self.graph.reduce(op.function, term, frozenset(axes))

        extents = [shape_of(op.input)[axis] for axis in op.axes]
        taken = frozenset().union(*map(axes_in, at))
        parts = yield from self.cover([self.factors.get(e, (e,)) for e in extents], taken, body)
        dtype = dtype_of(op.result)
        if op.function == "sum_high":
            return high_word(self.graph, parts)
        empty = self.graph.constant(identity(op.function, dtype), dtype)
        return reduce(lambda a, b: self.graph.map(COMBINE[op.function], a, b), parts or [empty])

    def in_memory(self, value: SSAValue, at: Shape, dimension: int) -> Steps[tuple[Access, Int]]:
        """Where a value's element lies with that dimension at 0, and the dimension's stride."""
        axis = self.graph.new_axis(shape_of(value)[dimension])
        request = _at(value, *at[:dimension], symbol(axis), *at[dimension:])
        try:
            term = yield request
        except Refine as how:
            if how.axis != axis:
                raise
            term = self.spill(*request)
        access: Access = (term if _is_plain_load(term) else self.spill(*request)).data
        return replace(access, address=substitute(access.address, {axis: 0})), stride(access.address, axis)

    def row_index(self, index: SSAValue, at: Shape, rows: Int, row_stride: Int) -> Steps[RowIndex]:
        term = yield _at(index, *at)
        # A cast to 32 bits or more keeps an index in range or out of it.
        while term.is_map("cast") and term.args[0].dtype in INTEGERS and BYTES[term.dtype] >= 4:
            term = term.args[0]
        # The scalar unit's cache does not see what this kernel writes.
        if not _is_plain_load(term) or getattr(producer(term.data.memory), "role", "") == "inout":
            term = self.spill(*_at(index, *at))
        return RowIndex(term.data.memory, term.data.address, rows, row_stride)

    def take(self, op: tensor.Take, at: Shape) -> Steps[Term]:
        table, index = op.operands
        rank = len(shape_of(index))
        access, row_stride = yield from self.in_memory(table, at[rank:], 0)
        row = yield from self.row_index(index, at[:rank], shape_of(table)[0], row_stride)
        return self.graph.term("load", dtype_of(table), replace(access, index=row, fill=op.fill))

    def unpack(self, op: tensor.UnpackBits, at: Shape) -> Steps[Term]:
        graph, bit = self.graph, at[-1]
        if isinstance(bit, int):
            byte = graph.cast((yield _at(op.input, *at[:-1], bit // 8)), "i32")
            mask = graph.constant(0x80 >> bit % 8 if op.msb_first else 1 << bit % 8, "i32")
            return graph.cast(graph.map("and", byte, mask), "bool")
        access, step = yield from self.in_memory(op.input, at[:-1], len(at) - 1)
        if step != 1:
            access = self.spill(*_at(op.input, *at[:-1], 0)).data
        order = "msb" if op.msb_first else "lsb"
        return graph.term(
            "load", "bool", Access(access.memory, 8 * access.address + bit, bits=order, unpacked_by=id(op))
        )


def _at(value: SSAValue, *index: Int) -> tuple[SSAValue, Position]:
    return value, Position(index, shape_of(value))


def _broadcast(at: Shape, value: SSAValue) -> Position:
    shape = shape_of(value)
    index = at[len(at) - len(shape) :]
    return Position(tuple(0 if extent == 1 else i for i, extent in zip(index, shape, strict=True)), shape)


def _is_plain_load(term: Term) -> bool:
    return term.kind == "load" and not term.data.index and not term.data.bits


def _function(op: Op) -> str:
    """What an element-wise primitive is called in a `tile.map`."""
    if isinstance(op, tensor.Elementwise):
        return op.function if dtype_of(op.operands[-1]) in op.signature.primitive else ""
    return (
        op.name.removeprefix("tensor.")
        if isinstance(op, tensor.Cast | tensor.Bitcast | tensor.SubReluCast)
        else ""
    )
