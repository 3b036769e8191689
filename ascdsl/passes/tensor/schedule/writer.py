"""Turns terms into the tile ops of one task."""

from __future__ import annotations

from collections.abc import Callable, Iterator, Sequence
from contextlib import contextmanager
from typing import Any

from xdsl.ir import SSAValue

from ascdsl.dialects import flow, tile
from ascdsl.dialects.base import Op, ValueType, dtype_of, value_type
from ascdsl.passes.scope import Scope
from ascdsl.passes.tensor.schedule.integers import for_one_tile
from ascdsl.passes.tensor.schedule.ordering import in_order
from ascdsl.passes.tensor.schedule.sizing import Sizes
from ascdsl.passes.tensor.schedule.terms import Access, Axes, Store, Term, reachable, stride
from ascdsl.passes.tensor.schedule.variants import Variant
from ascdsl.symbolic.expr import (
    CORE,
    Int,
    call,
    ceildiv,
    eq,
    every,
    maximum,
    minimum,
    product,
    substitute,
    symbol,
)


class TaskWriter:
    """One task. Terms become tile ops once for each block that needs them, loads first and stores last."""

    def __init__(self, scope: Scope, variant: Variant, sizes: Sizes) -> None:
        self.scope, self.variant, self.sizes = scope, variant, sizes
        self.nest, self.graph = variant.nest, variant.nest.graph
        self.starts: dict[str, Int] = dict.fromkeys(variant.whole, 0)
        self.counts: dict[str, str] = {}

    def tiled(self, axes: Axes) -> list[str]:
        return [axis for axis in self.variant.tiled if axis in axes]

    def tiles(self, axis: str) -> Int:
        tiles = ceildiv(self.graph.extents[axis], self.sizes.size[axis])
        return self.scope.let(self.sizes.label[axis] + "_tiles", tiles)

    @contextmanager
    def task(self, title: str, launch: int, why: str, chunks: Int = 1) -> Iterator[flow.For]:
        """Yields the loop over work items, for `item` to enter once any prologue is written."""
        scope, sizes, variant = self.scope, self.sizes, self.variant
        items = scope.let("items", product(map(self.tiles, self.tiled(self.nest.parallel))) * chunks)
        cores = scope.let("cores", minimum(sizes.cores, items))
        task = flow.Task(
            title=scope.names.fresh(title.replace(" ", "_")),
            variant=variant.title,
            launch=launch,
            cores=cores,
            why=why,
            tile=tuple(sizes.size[axis] for axis in self.shape(frozenset(variant.order))),
            fits=sizes.fits,
        )
        with scope.inside(task):
            for axis in self.shape(frozenset(variant.order)):
                self.counts[axis] = scope.names.fresh(sizes.label[axis] + "_count")
                whole = axis in variant.whole
                op = scope.add(tile.Axis(var=self.counts[axis], size=sizes.size[axis], whole=whole))
                op.contiguous = variant.layout == "seamless" and axis == self.nest.order[-2]
                if axis == variant.lane:
                    op.aligned = every(sizes.tight, eq(op.size, self.graph.extents[axis]))
                if whole:
                    scope.add(flow.Let(var=self.counts[axis], value=sizes.size[axis]))
            yield flow.For(var=scope.names.fresh("item"), start=CORE, stop=items, step=cores)

    @contextmanager
    def step(
        self, loop: flow.For, axes: Axes, number: Int, trip: Int, slots: tuple[Int, Int]
    ) -> Iterator[None]:
        """The body of a loop, whose `number` picks one tile along these axes."""
        loop.load_slots, loop.slots = slots
        loop.slot = trip % loop.slots
        with self.scope.inside(loop):
            for axis in (tiled := self.tiled(axes)):
                size, tiles = self.sizes.size[axis], self.tiles(axis)
                start = (number if axis == tiled[-1] else number % tiles) * size
                self.starts[axis] = self.scope.let(self.sizes.label[axis] + "_start", start)
                count = minimum(size, self.graph.extents[axis] - self.starts[axis])
                if axis in self.counts:
                    self.scope.add(flow.Let(var=self.counts[axis], value=count))
                number = number // tiles
            yield

    def shape(self, axes: Axes) -> list[str]:
        return [axis for axis in self.variant.order if axis in axes - self.variant.single]

    def type_of(self, term: Term) -> ValueType:
        return value_type(term.dtype, [symbol(self.counts[axis]) for axis in self.shape(term.axes)])

    def compute(self, roots: Sequence[Term], only: Callable[[Term], bool] = lambda _: True) -> list[SSAValue]:
        """Emit what these need, or just the part of that which `only` accepts."""
        scope = self.scope
        roots = for_one_tile(self.graph, roots, self.variant.single)
        # A stored value has a buffer of its own, so the sooner it is made, the sooner its arguments die.
        needed = reachable(sorted(roots, key=lambda root: root.depth), scope.cached)
        wanted = [term for term in needed if only(term) and not scope.cached(term)]
        for term in in_order(wanted, self.variant.lane):
            scope.line = term.line
            value = scope.add(self.op(term, [scope.cached(arg) for arg in term.args])).result
            value.name_hint = term.hint or _name(term)
            scope.frames[-1].cache[term] = value
        return [scope.cached(root) for root in roots]

    def is_scalar(self, load: Term) -> bool:
        """One integer for a whole streamed row needs no broadcast if the scalar unit reads it."""
        access, is_input = load.data, getattr(load.data.memory.owner, "role", "") == "in"
        per_row = bool(load.axes) and load.axes <= self.variant.single
        return (
            per_row
            and is_input
            and not access.index
            and load.dtype == dtype_of(access.memory) in ("i32", "i64")
        )

    def op(self, term: Term, args: list[SSAValue]) -> Op:
        type, data = self.type_of(term), term.data
        match term.kind:
            case "load" if self.is_scalar(term):
                at = substitute(data.address, self.starts)
                read = self.scope.add(flow.Read(data.memory, var=self.scope.names.fresh("integer"), at=at))
                value = minimum(maximum(call("signed", symbol(read.var)), -(2**31)), 2**31 - 1)
                return tile.Constant(type=value_type("i32"), value=value)
            case "load":
                operands, fields = self.access(data, term.axes)
                once = self.variant.passes == 1 and data.memory in self.nest.read_once
                return tile.Load(*operands, type=type, fill=data.fill, bits=data.bits, once=once, **fields)
            case "constant":
                return tile.Constant(type=type, value=data)
            case "count":
                count = product(symbol(self.counts[axis]) for axis in data)
                return tile.Constant(type=type, value=call("to_real", count))
            case "start":
                return tile.Constant(type=type, value=call("wrap32", substitute(data, self.starts)))
            case "steps" if not self.shape(term.axes):
                return tile.Constant(type=type, value=0)
            case "steps":
                return tile.Iota(type=type, stride=stride(data, *term.axes))
            case "reduce":
                return tile.Reduce(*args, type=type, function=data[0])
            case "part":
                return tile.Part(*args, type=type, index=data[1])
            case "join":
                return tile.Join(*args, type=type)
        return tile.Map(*args, type=type, function="broadcast" if term.kind == "broadcast" else data)

    def access(self, access: Access, axes: Axes) -> tuple[list[SSAValue], dict[str, Any]]:
        def place(address: Int) -> tuple[Int, tuple[Int, ...]]:
            return substitute(address, self.starts), tuple(stride(address, axis) for axis in self.shape(axes))

        fields: dict[str, Any] = dict(zip(("offset", "strides"), place(access.address), strict=True))
        if not (index := access.index):
            return [access.memory], fields
        fields |= zip(("index_offset", "index_strides"), place(index.address), strict=True)
        return [access.memory, index.memory], fields | {"rows": index.rows, "row_stride": index.row_stride}

    def store(self, stores: Sequence[Store]) -> None:
        values = self.compute([self.graph.broadcast(store.value, store.axes) for store in stores])
        for store, value in zip(stores, values, strict=True):
            (memory, *index), fields = self.access(store.access, store.axes)
            self.scope.add(tile.Store(memory, value, *index, line=store.line, **fields))


def _name(term: Term) -> str | None:
    """For a value that the author did not name."""
    if term.kind == "load":
        return term.data.memory.name_hint or None
    if term.is_map("cast") and term.args[0].kind == "load":
        return f"{_name(term.args[0])}_{term.dtype}"
    return term.data if term.kind == "map" else term.data[0] if term.kind == "reduce" else None
