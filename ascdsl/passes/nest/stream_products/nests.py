"""The nests that do a stream's work: those in its loop, and those that merge the parts of shared keys."""

from __future__ import annotations

import math
from collections.abc import Callable, Iterable, Iterator, Sequence
from functools import partial, reduce

from xdsl.ir import SSAValue

from ascdsl.analysis.nests import inputs_of, needed_for
from ascdsl.dialects import nest
from ascdsl.dialects.base import dtype_of, producer
from ascdsl.dialects.nest import axes_of
from ascdsl.dialects.nest_builder import NestBuilder, declare
from ascdsl.dialects.products import Product
from ascdsl.dtypes import SUMMED_IN
from ascdsl.passes.nest.rewriting import clean_up, merge_iterators
from ascdsl.passes.nest.stream_products import formulas
from ascdsl.passes.nest.stream_products.axes import Copier
from ascdsl.passes.nest.stream_products.formulas import State
from ascdsl.passes.nest.stream_products.plan import Plan, Tensors
from ascdsl.symbolic.expr import (
    Int,
    align,
    ceildiv,
    eq,
    every,
    lt,
    maximum,
    negate,
    real,
    select,
    substitute,
    symbol,
    symbols,
)
from ascdsl.targets.chip import VECTOR_CORES

VARIANT = "softmax streamed into a product"
SHARED_KEYS = "blocks share the keys, and their states are merged in order"
_EMPTY = real(-math.inf), real(0.0), real(0.0)  # the state of no keys

Body = Callable[[Copier], None]


class Nests:
    def __init__(self, plan: Plan) -> None:
        self.plan, self.found, self.sizes, self.scope = plan, plan.found, plan.sizes, plan.scope
        self.outer, self.inner, self.key, self.column, self.part = map(
            plan.names.fresh, ("outer", "row", "key", "column", "part")
        )
        self.slot, self.has_keys = symbol(plan.steps.var), lt(0, symbol(plan.keys.length))
        self.cuts = {self.outer: plan.outer, self.inner: plan.inner, self.key: plan.keys, self.column: plan.columns}
        # Within a vector core's share of a step. An axis with one position has no iterator there.
        self.own: dict[str, Int] = {a: 0 if cut.extent == 1 else symbol(a) for a, cut in self.cuts.items()}
        self.own_row = symbol(plan.own.first_row) + self._row(self.own[self.outer], self.own[self.inner])

    def _row(self, outer: Int, inner: Int) -> Int:
        return outer * symbol(self.plan.inner.length) + inner

    def _in_ring(self, row: Int, position: Int, pitch: Int, slot: Int | None = None) -> Int:
        return ((self.slot if slot is None else slot) * self.sizes.padded_rows + row) * pitch + position

    def add_all(self) -> list[nest.Generic]:
        """Gives those that must follow the loop."""
        plan, found, own = self.plan, self.found, self.plan.own
        if plan.scores:
            self._add_scores(plan.scores)
        self._add_sums()
        for title, is_clear in (("weights", False), ("unmasked weights", True)):
            when = every(self.has_keys, plan.is_clear if is_clear else negate(plan.is_clear))
            given = {mask.op.result: mask.shown for mask in plan.cleared if is_clear}
            needs = needed_for(found.softmax.early_values, partial(_inputs_with, given, found.scores))
            self._add_vector(title, when, self.key, needs, partial(self._weights, given))

        is_last, is_split = symbol(own.is_last), lt(1, self.sizes.splits)
        self._add_vector("running sums", negate(is_last), self.column, [], self._keep_running)
        whole, first_column = every(is_last, negate(is_split)), eq(symbol(plan.columns.start), 0)
        is_due = every(
            first_column, *(eq(plan.starts[a], 0) for a in found.batches if a not in found.parallel)
        )
        late = [found.softmax.exponential, *(factor for _, factor in found.softmax.late)]
        for title, stores, when, lane, more in (
            ("results", found.results, lt(0, plan.columns.extent), self.column, late),
            ("row results", found.row_results, is_due, "", []),
        ):
            if stores:
                roots = [*more, *(store.value for store in stores)]
                needs = needed_for(roots, partial(_inputs_with, {}, found.softmax.logits))
                self._add_vector(title, every(whole, when), lane, needs, partial(self._finish, stores))
        return list(self._add_parts(every(is_last, is_split))) if is_split != 0 else []

    def _new(self, title: str, when: Int, lags: bool) -> nest.Generic:
        steps = self.plan.steps.var
        generic = nest.Generic(fused=True, variant=VARIANT, task=title, panels=steps, lags=lags, when=when)
        return self.scope.add(generic)

    def _add_scores(self, ring: SSAValue) -> None:
        plan, found = self.plan, self.found
        tile = plan.sizer.cube_tile(self.sizes, "scores", self.sizes.keys)
        summed = {plan.names.fresh("term"): term for term in found.terms}
        copy, row = self._cube("scores", False, self.key, plan.keys.extent, tile)
        copy.places = {**copy.places, **{term.along: symbol(axis) for axis, term in summed.items()}}
        products = []
        for axis, term in summed.items():
            step = plan.sizer.cube_step(self.sizes, "scores", tile, dtype_of(term.keys.result))
            self._add_summed(copy, axis, plan.extents[term.along], step)
            queries, keys = (self._operand(copy, load) for load in (term.queries, term.keys))
            products.append(self._product(copy.build, queries, keys, self.key, axis))
        at = self._in_ring(row, symbol(self.key) - symbol(plan.keys.start), plan.key_pitch)
        copy.build.add(nest.Store(ring, reduce(partial(copy.build.map, "add"), products), at=at))

    def _add_sums(self) -> None:
        plan, dtype = self.plan, dtype_of(self.plan.weights)
        tile = plan.sizer.cube_tile(self.sizes, "sums", self.sizes.columns)
        copy, row = self._cube("sums", True, self.column, plan.columns.extent, tile)
        self._add_summed(
            copy, self.key, plan.keys.extent, plan.sizer.cube_step(self.sizes, "sums", tile, dtype)
        )
        at = self._in_ring(row, symbol(self.key) - symbol(plan.keys.start), plan.key_pitch)
        weights = copy.build.value(nest.Load, dtype, [self.outer, self.inner, self.key], plan.weights, at=at)
        sums = self._product(
            copy.build, weights, self._operand(copy, self.found.values), self.column, self.key
        )
        at = self._in_ring(row, symbol(self.column) - symbol(plan.columns.start), plan.column_pitch)
        copy.build.add(nest.Store(plan.step.sums, sums, at=at))

    def _cube(self, title: str, lags: bool, columns: str, extent: Int, tile: Int) -> tuple[Copier, Int]:
        """A product's nest has iterators over whole axes. Gives a row's number in its panel too."""
        plan, found, generic = self.plan, self.found, self._new(title, self.has_keys, lags)
        declare(generic, {self.outer: plan.outer.extent, self.inner: plan.inner.extent, columns: extent}, {})
        for iterator, size in zip(generic.iterators, (plan.outer.size, plan.inner.size, tile), strict=True):
            iterator.size = size
        generic.crossing, generic.on_chip = "cube", (self.outer, self.inner, columns)
        outer, inner = symbol(self.outer), symbol(self.inner)
        places = plan.starts | plan.row_places(outer, inner)
        places |= {found.keys: symbol(self.key), found.columns: symbol(self.column)}
        copy = Copier(NestBuilder(generic.body, found.product.line), places, {*generic.on_chip})
        return copy, self._row(outer - symbol(plan.outer.start), inner - symbol(plan.inner.start))

    def _add_summed(self, copy: Copier, axis: str, extent: Int, step: Int) -> None:
        generic = nest.nest_of(copy.build.where.first_op)  # type: ignore[union-attr, arg-type]
        declare(generic, {axis: extent}, {axis: "reducing"})
        generic.iterators[-1].size, generic.on_chip = step, (*generic.on_chip, axis)
        copy.iterators = generic.on_chip

    def _operand(self, copy: Copier, load: nest.Load) -> SSAValue:
        own = self.found.axes.places[nest.nest_of(load)]
        places = {name: copy.at(place) for name, place in own.items()}
        return Copier(copy.build, places, copy.iterators)(load.result)

    def _product(
        self, build: NestBuilder, left: SSAValue, right: SSAValue, columns: str, along: str
    ) -> SSAValue:
        dtype, axes = SUMMED_IN[dtype_of(left)], [self.outer, self.inner, columns]
        return build.value(Product, dtype, axes, left, right, rows=self.inner, columns=columns, along=along)

    def _add_vector(self, title: str, when: Int, lane: str, needs: Iterable[SSAValue], body: Body) -> None:
        """If a value that it `needs` has only one axis of the rows, there is a nest for each order of those."""
        plan, found, swapped = self.plan, self.found, self.sizes.swapped
        is_lopsided = any(len(axes_of(value).intersection(found.rows)) == 1 for value in needs)
        orders = {0: negate(swapped), 1: swapped} if is_lopsided and found.rows[1:] else {swapped: 1}
        extents = {a: symbol(self.cuts[a].length) for a in (self.outer, self.inner, lane) if self.own.get(a, 0) != 0}
        outer, inner, key, column = (self.own[axis] + symbol(cut.start) for axis, cut in self.cuts.items())
        for order, holds in orders.items():
            if every(when, holds) != 0:
                generic = self._new(title, every(when, holds), lags=lane != self.key)
                declare(generic, extents, {self.key: "reducing", self.column: "inner"})
                places = plan.starts | plan.row_places(outer, inner, order)
                places |= {found.keys: key, found.columns: column}
                body(Copier(NestBuilder(generic.body, found.product.line), places, extents))
                clean_up(generic)
                merge_iterators(generic)
                self._size(generic, lane)

    def _size(self, generic: nest.Generic, lane: str) -> None:
        """A tile is whole along the lanes, and has as many rows along the inner axis as fit."""
        let, outer, inner = self.scope.let, self.plan.outer.size, self.plan.inner.size
        generic.on_chip = axes = tuple(op.var for op in generic.iterators)
        generic.held, generic.single = ((axis,) * (axis in axes) for axis in (lane, self.outer))
        merged = 1 if generic.single else ceildiv(outer, VECTOR_CORES)
        own = let("own_rows", select(lt(1, outer), merged * inner, ceildiv(inner, VECTOR_CORES)))
        length = self.cuts[lane].size if lane else 1
        share = 1 if lane == self.key else 2  # a merge has twice as many tiles in flight
        lanes = self.plan.sizer.chip.geometry.lanes()
        most = let("rows_that_fit", maximum(self.sizes.room // (share * align(length, lanes)), 1))
        rows = let("tile_rows", maximum(ceildiv(own, maximum(ceildiv(own, most), 1)), 1))
        for op in generic.iterators:
            op.size = {self.outer: 1, self.inner: rows}.get(op.var, length)

    def _weights(self, cleared: dict[SSAValue, SSAValue], copy: Copier) -> None:
        plan, b, axes = self.plan, copy.build, frozenset(copy.iterators)
        at = self._in_ring(self.own_row, symbol(self.key), plan.key_pitch)
        if plan.scores and self.found.scores:
            copy.copies[self.found.scores] = b.value(
                nest.Load, dtype_of(plan.scores), axes, plan.scores, at=at
            )
        for value in (value for value in needed_for([self.found.softmax.logits]) if value in cleared):
            copy.copies[value] = copy(cleared[value])
        peak, total, weights = formulas.weights_of(self.found, copy, axes, self.key)
        b.add(nest.Store(plan.weights, b.cast(weights, dtype_of(plan.weights)), at=at))
        for tensor, value, place in zip(plan.step, (peak, total), self._places(self.slot), strict=False):
            b.add(nest.Store(tensor, value, at=place))

    def _places(self, slot: Int) -> tuple[Int, Int, Int]:
        """Of a state's three parts."""
        row = slot * self.plan.row_pitch + self.own_row
        return row, row, self._in_ring(self.own_row, self.own[self.column], self.plan.column_pitch, slot)

    def _load(self, copy: Copier, tensors: Tensors, places: Sequence[Int], *masks: tuple[Int, Int]) -> State:
        loaded = [
            copy.build.value(
                nest.Load,
                "f32",
                symbols(at).intersection(copy.iterators),
                tensor,
                at=at,
                masks=masks,
                fill=fill,
            )
            for tensor, at, fill in zip(tensors, places, _EMPTY, strict=True)
        ]
        return State(*loaded)

    def _merged(self, copy: Copier) -> State:
        plan = self.plan
        running = self._load(
            copy, plan.running, self._places(symbol(plan.own.block)), (symbol(plan.own.is_first), 1)
        )
        step = self._load(copy, plan.step, self._places(self.slot), (0, symbol(plan.keys.length)))
        return formulas.merged(copy.build, [running, step])

    def _keep_running(self, copy: Copier) -> None:
        places = self._places(symbol(self.plan.own.block))
        for tensor, value, at in zip(self.plan.running, self._merged(copy), places, strict=True):
            copy.build.add(nest.Store(tensor, value, at=at))

    def _finish(self, stores: Sequence[nest.Store], copy: Copier, state: State | None = None) -> None:
        formulas.finish(self.found, copy, state or self._merged(copy), self.plan.keys.extent)
        for store in stores:
            copy.store(store)

    def _add_parts(self, when: Int) -> Iterator[nest.Generic]:
        plan, found = self.plan, self.found
        tensors, addresses = plan.parts(self.part)

        def leave(copy: Copier) -> None:
            for tensor, value, at in zip(tensors, self._merged(copy), addresses, strict=True):
                at = substitute(copy.at(at), {self.part: symbol(plan.own.part)})
                copy.build.add(nest.Store(tensor, value, at=at))

        self._add_vector("part sums", when, self.column, [], leave)
        for stores in filter(None, (found.results, found.row_results)):
            axes = [*found.batches, *found.rows]
            axes = (
                [*axes, found.columns]
                if stores is found.results
                else [a for a in axes if a in found.parallel]
            )
            own = {
                a: self.column if a == found.columns else plan.names.fresh(a)
                for a in axes
                if plan.extents[a] != 1
            }
            generic = nest.Generic(fused=True, usual=True, why=SHARED_KEYS, segments=plan.steps.segments)
            generic.when = every(plan.steps.when, lt(1, self.sizes.splits))
            extents = {new: plan.extents[axis] for axis, new in own.items()} | {self.part: self.sizes.splits}
            declare(self.scope.add(generic), extents, {self.part: "reducing"})
            places = dict.fromkeys(plan.extents, 0) | {axis: symbol(new) for axis, new in own.items()}
            copy = Copier(NestBuilder(generic.body, found.product.line), places, extents)
            parts = self._load(copy, tensors, [copy.at(at) for at in addresses])
            self._finish(stores, copy, formulas.merged(copy.build, [parts], frozenset([self.part])))
            clean_up(generic)
            yield generic


def _inputs_with(
    given: dict[SSAValue, SSAValue], leaf: SSAValue | None, value: SSAValue
) -> Sequence[SSAValue]:
    return () if value is leaf else [given[value]] if value in given else inputs_of(producer(value))
