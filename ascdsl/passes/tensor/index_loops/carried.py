"""Pushing indices back through loops.

A carried value gets a place on chip for each index at which it is asked for. Its first and its next value are
then asked for at that index too. Usually that finds no further index, and a transposed value finds one.
"""

from __future__ import annotations

import itertools
import math
from collections import Counter, defaultdict
from collections.abc import Callable, Iterator, Sequence
from contextlib import contextmanager
from dataclasses import dataclass, field
from functools import partial
from operator import add
from typing import Any

from xdsl.ir import BlockArgument, OpResult, SSAValue

from ascdsl.analysis.indices.addresses import address_of, row_fields, store_address
from ascdsl.analysis.indices.domains import Position, Refine
from ascdsl.analysis.regions import counts, region_of, whole
from ascdsl.dialects import flow, nest, tensor
from ascdsl.dialects.base import Op, Shape, dtype_of, producer, shape_of, walk
from ascdsl.dialects.nest import axes_of, over
from ascdsl.passes.scope import Names
from ascdsl.passes.tensor.index.elements import MOST_BOXES, Indexer
from ascdsl.passes.tensor.index.requests import Steps, T, broadcast_position, element_at
from ascdsl.passes.tensor.index_loops.limits import OffChip
from ascdsl.symbolic.expr import Int, product, symbols

MOST_PLACES = 8  # of one carried value


class Split(Exception):
    """Asks to start again, with every loop of this extent as loops of these. With none, it is unrolled."""

    def __init__(self, extent: Int, factors: Shape) -> None:
        self.extent, self.factors = extent, factors


@dataclass
class Carried:
    """A carried value at one index, widened to 32 bits. Two ops stand in for it until its loop is built."""

    loop: tensor.Loop
    number: int
    index: Shape
    current: SSAValue
    last: SSAValue
    first: SSAValue = field(init=False)
    following: SSAValue = field(init=False)


class LoopIndexer(Indexer):
    """It builds the ops in any order, and in one block."""

    def __init__(
        self, kernel: flow.Kernel, names: Names, margins: Sequence[Int], splits: dict[Int, Shape]
    ) -> None:
        super().__init__(kernel, set(), margins, names)
        self.kernel, self.splits = kernel, splits
        self.carried: list[Carried] = []
        self.stores: dict[Op, list[nest.Store]] = {}
        self.reloads: dict[SSAValue, tensor.Reload] = {}  # by their tensors
        # Each access's index along each dimension of a tensor, or None where that is not known.
        self.places: dict[SSAValue, list[tuple[Int | None, ...]]] = defaultdict(list)
        self.boxed: dict[str, None] = {}  # the iterators of stores and reductions

    def index_all(self) -> None:
        stores = [op for op in walk(self.kernel.body) if isinstance(op, tensor.Store)]
        for op in sorted(stores, key=lambda op: -len(shape_of(op.operands[-1]))):
            self.stores[op] = self._run(self._stores_for(op))
        for carried in self.carried:  # which may find more
            self._run(self._connect(carried))
        for value, elements in self.sums.items():
            if not all(self.iterators.apart(a, b) for a, b in itertools.combinations(elements, 2)):
                raise OffChip(f"a sum on line {producer(value).line} is needed at two positions")

    def from_workspace(self, value: SSAValue, position: Position) -> SSAValue:
        raise OffChip(f"a value on line {producer(value).line} is an index, or is read out of order")

    def _stores_for(self, op: tensor.Store) -> Steps[list[nest.Store]]:
        target, *_, value = op.operands
        region = region_of(op) if isinstance(op, tensor.WriteSlice) else whole(shape_of(target))

        def body(at: Shape, _: list[str]) -> Steps[nest.Store]:
            if isinstance(op, tensor.Scatter):
                index, fields = yield from self._row(op, at)
            else:
                place = tuple(r.start + r.step * i for r, i in zip(region, at, strict=True))
                self.places[target].append(place)
                index, fields = [], {"at": store_address(self.iterators, target, place)}
            element = yield value, broadcast_position(at, value)
            return self.build.add(nest.Store(target, element, *index, line=op.line, **fields))

        shape = shape_of(op.index) + op.in_rows[1:] if isinstance(op, tensor.Scatter) else counts(region)
        return (yield from self._boxes([(extent,) for extent in shape], frozenset(), body))

    def _row(self, op: tensor.Scatter, at: Shape) -> Steps[tuple[list[SSAValue], dict[str, Any]]]:
        """The index tensor and the fields of a row store. An index from the host is only a mask."""
        rank, rows = len(shape_of(op.index)), op.in_rows[0]
        fields = row_fields(self.iterators, op.target, op.in_rows, at[rank:])
        if fields is None or not (op.distinct or product(shape_of(op.index)) == 1):
            raise OffChip(f"the indices of the store on line {op.line} may repeat, as they are not distinct")
        first = at[0] if op.own_rows else None
        self.places[op.target].append((first, *[None] * (op.axes - 1), *at[rank:]))
        if isinstance(row := op.index.owner, tensor.Constant) and "page" not in fields:
            return [], {"at": fields["at"] + row.value * fields["row_stride"], "masks": ((row.value, rows),)}
        index, found = yield from self.look_ups.row_index(op.index, at[:rank], rows, fields["row_stride"])
        return [index], found | fields

    def _cover(
        self,
        factors: list[Shape],
        taken: frozenset[str],
        body: Callable[..., Steps[T]],
        most: int = MOST_BOXES,
    ) -> Steps[list[T]]:
        """For a reduction. Of the iterators of one extent, the innermost is likeliest to be whole anyway."""
        for extent, count in Counter(each for extents in factors for each in self._factored(extents)).items():
            free = [
                axis for axis in self.boxed if self.iterators.extents[axis] == extent and axis not in taken
            ]
            taken = taken.union(free[:-count])
        return (yield from self._boxes(factors, taken, body))

    def _boxes(
        self, factors: list[Shape], taken: frozenset[str], body: Callable[..., Steps[T]]
    ) -> Steps[list[T]]:
        def box(starts: Shape, at: Shape, axes: list[str]) -> Steps[T]:
            self.boxed |= dict.fromkeys(axes)
            with self._splitting(axes):
                return (yield from body(tuple(map(add, starts, at)), axes))

        sizes = [product(extents) for extents in factors]
        positions = [range(n if isinstance(n, int) and self.splits.get(n) == () else 1) for n in sizes]
        if math.prod(map(len, positions)) > MOST_PLACES:
            raise OffChip("a carried value is joined from too many parts")
        looped = [
            self._factored(each) if len(own) == 1 else ()
            for each, own in zip(factors, positions, strict=True)
        ]
        results: list[T] = []
        for starts in itertools.product(*positions):
            results += yield from super()._cover(looped, taken, partial(box, starts))
        return results

    def _factored(self, extents: Shape) -> Shape:
        parts = (self._factored(self.splits[each]) if self.splits.get(each) else (each,) for each in extents)
        return tuple(factor for part in parts for factor in part)

    @contextmanager
    def _splitting(self, axes: Sequence[str]) -> Iterator[None]:
        """A reshape splits an iterator for all, or else a carried value would be asked for at two indices."""
        try:
            yield
        except Refine as how:
            if how.concat or how.axis not in axes:
                raise
            extent = self.iterators.extents[how.axis]
            raise Split(extent, (extent // how.at, how.at)) from None

    def _element(self, value: SSAValue, position: Position) -> Steps[SSAValue]:
        op, dtype = producer(value), dtype_of(value)
        if value in self.kept:
            return self.from_workspace(value, position)
        if isinstance(op, tensor.Loop):
            assert isinstance(value, BlockArgument | OpResult)
            carried = self._carried(op, value, position)
            return self.build.cast(
                carried.current if isinstance(value, BlockArgument) else carried.last, dtype
            )
        if not isinstance(op, tensor.Read | tensor.Reload) or flow.role_of(op.input) == "in":
            return (yield from super()._element(value, position))
        if isinstance(op, tensor.Reload) and self.reloads.setdefault(op.input, op) is not op:
            raise OffChip(f"what it stores in '{op.input.name_hint}' is read back at several points")
        index = self.iterators.index_in(position, shape_of(value))
        if index is None or (address := address_of(self.iterators, op.input, position)) is None:
            return self.from_workspace(value, position)
        self.places[op.input].append(index)
        return self.load(dtype, op.input, at=address, fresh=isinstance(op, tensor.Reload))

    def _non_elementwise(self, op: Op, at: Shape) -> Steps[SSAValue | None]:
        source = producer(op.operands[0])
        if not (isinstance(op, tensor.Take) and isinstance(source, tensor.Read | tensor.Reload)):
            return (yield from super()._non_elementwise(op, at))
        places, count = self.places[source.input], len(self.places[source.input])
        element = yield from super()._non_elementwise(op, at)
        is_own = any(getattr(use.operation, "own_rows", False) for use in source.input.uses)
        places[count : count + 1] = [(at[0] if is_own else None, *at[len(shape_of(op.index)) :])]
        return element

    def _carried(self, loop: tensor.Loop, value: BlockArgument | OpResult, position: Position) -> Carried:
        index = self.iterators.index_in(position, shape_of(value))
        own = [each for each in self.carried if (each.loop, each.number) == (loop, value.index)]
        if known := next((each for each in own if each.index == index), None):
            return known
        inner = {op.var for op in walk(self.kernel.body) if isinstance(op, tensor.Loop)}
        inner -= {op.var for op in flow.loops_around(loop)}
        if index is None or len(own) == MOST_PLACES or any(inner & symbols(each) for each in index):
            raise OffChip(f"'{value.name_hint}' is read at other positions than it is computed at")
        axes = frozenset().union(*map(self.iterators.used_in, index))
        type = over("i32" if dtype_of(value) == "i32" else "f32", axes)
        current, last = (self.build.add(nest.Count(type=type)).result for _ in range(2))
        self.carried.append(Carried(loop, value.index, index, current, last))
        return self.carried[-1]

    def _connect(self, carried: Carried) -> Steps[None]:
        loop, axes, ends = carried.loop, axes_of(carried.current), []
        for value in (loop.operands[carried.number], flow.yielded(loop.body)[carried.number]):
            try:
                with self._splitting(sorted(axes)):
                    element = yield element_at(value, *carried.index)
            except Refine as how:  # as in a shift register, where each position gets a place of its own
                for extent, at in zip(shape_of(value), carried.index, strict=True):
                    if how.axis in symbols(at) and isinstance(extent, int) and extent not in self.splits:
                        raise Split(extent, ()) from None
                raise OffChip(f"'{loop.results[carried.number].name_hint}' is joined from parts") from None
            self.build.line = loop.line
            ends.append(self.build.broadcast(self.build.widened(element), axes))
        carried.first, carried.following = ends
