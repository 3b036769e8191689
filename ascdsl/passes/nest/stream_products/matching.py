"""Finding the nests of one stream, from the product that it ends in."""

from __future__ import annotations

from collections.abc import Iterable, Sequence
from dataclasses import dataclass, field
from typing import NamedTuple, cast

from xdsl.ir import SSAValue

from ascdsl.analysis.nests import Nest, inputs_of, needed_for, operands_of, stride
from ascdsl.dialects import flow, nest
from ascdsl.dialects.base import Op, dtype_of, ops, producer
from ascdsl.dialects.nest import Axes, axes_of
from ascdsl.dialects.nest_builder import NestBuilder
from ascdsl.dialects.products import Product, product_in
from ascdsl.passes.nest.stream_products.axes import CommonAxes, Copier
from ascdsl.passes.nest.stream_products.softmax import Softmax, softmax_in
from ascdsl.passes.scope import Names
from ascdsl.symbolic.expr import Int, Symbol, symbol, symbols


class Term(NamedTuple):
    """One of the products that add up to the scores."""

    queries: nest.Load
    keys: nest.Load
    along: str


@dataclass
class Match:
    """Its axes are common ones. `merged` holds the vector work of all its nests, in terms of those."""

    axes: CommonAxes
    product: Product
    values: nest.Load
    merged: nest.Generic = field(default_factory=nest.Generic)
    terms: list[Term] = field(default_factory=list)
    keys: str = ""
    columns: str = ""
    parallel: Axes = frozenset()  # of the softmax
    rows: list[str] = field(default_factory=list)  # those that share the keys and the values
    scores: SSAValue | None = None
    softmax: Softmax = field(init=False)
    sums: SSAValue = field(init=False)  # a stand-in for the last product's result
    results: list[nest.Store] = field(default_factory=list)  # which need it
    row_results: list[nest.Store] = field(default_factory=list)

    @property
    def nests(self) -> list[nest.Generic]:
        return list(self.axes.places)

    @property
    def batches(self) -> list[str]:
        """As the values lie in memory, so that blocks read neighbours at once."""
        own = self.parallel | self.axes.of(nest.nest_of(self.product).stores[0])
        return [axis for axis in self.axes.extents if axis in own - {*self.rows, self.columns}]


def match(product: Product, side: int, names: Names, with_reader: bool) -> Match | None:
    """`side` is that of the weights. `with_reader` takes in the nest that reads the product's result."""
    weights, values = product.loads[side], product.loads[1 - side]
    found = Match(CommonAxes(names), product, values)
    if _Matcher(found, weights).run((product.columns, product.rows)[side], with_reader):
        return found
    found.merged.drop_all_references()
    return None


def _accesses(tensor: SSAValue) -> list[nest.Access]:
    return [op for use in tensor.uses if isinstance(op := use.operation, nest.Access) and _is_placed(op)]


def _is_placed(op: Op) -> bool:
    return nest.nest_of(op).parent is not None


def _only_store(load: nest.Load) -> nest.Store | None:
    stores = [op for op in _accesses(load.tensor) if isinstance(op, nest.Store)]
    is_own = flow.role_of(load.tensor) == "workspace" and len(stores) == 1
    return stores[0] if is_own and dtype_of(stores[0].value) == dtype_of(load.result) else None


def _is_free(generic: nest.Generic, beside: nest.Generic) -> bool:
    """Whether it only maps and reduces, and the scalar unit need not look up each element of a row."""
    structure = Nest(generic)
    simple = nest.Access | nest.Constant | nest.Iota | nest.Map | nest.Reduce
    return (
        (generic.segments, generic.panels, generic.when) == (beside.segments, "", 1)
        and all(isinstance(op, simple) for op in structure.ops)
        and not (structure.whole or structure.sequential)
        and not any(op.bits or op.fresh or inputs_of(op) for op in structure.loads)
        and not any(
            op.rows is not None and op.row_stride == 1 and axes_of(op.result) for op in structure.loads
        )
        and all(op.rows is None for op in structure.stores)
    )


class _Matcher:
    def __init__(self, found: Match, weights: nest.Load) -> None:
        self.found, self.axes, self.weights = found, found.axes, weights
        self.last, self.build = nest.nest_of(weights), NestBuilder(found.merged.body)
        self.firsts: list[nest.Generic] = []
        self.middles: list[nest.Generic] = []

    def run(self, columns: str, with_reader: bool) -> bool:
        found, axes, store = self.found, self.axes, _only_store(self.weights)
        if not store or len(_accesses(store.tensor)) != 2:
            return False
        axes.enter(self.last, [columns])
        if not self._add_middle(self.weights, store):
            return False
        scores = self._scores(self.middles[0])
        reader = self._reader() if with_reader else None
        if not self._add_products(scores) or (with_reader and not reader):
            return False
        keys, across = (axes.places[self.last][axis] for axis in (found.product.along, columns))
        if not isinstance(keys, Symbol) or not isinstance(across, Symbol):
            return False
        found.keys, found.columns = keys.name, across.name
        found.parallel = axes.of(store) - {found.keys}
        return self._merge(store, scores) and self._add_results(reader) and self._find_terms()

    def _add_middle(self, known: nest.Access, new: nest.Access) -> bool:
        if (generic := nest.nest_of(new)) not in self.middles:
            if not _is_free(generic, self.last):
                return False
            self.middles.append(generic)
            self.axes.enter(generic)
        return self.axes.link(known, new)

    def _scores(self, middle: nest.Generic) -> SSAValue | None:
        """The first product that runs along the keys, with all others that are just added to it."""
        sums: list[SSAValue] = []
        for op in ops(middle.body):
            if isinstance(op, nest.Load) and axes_of(op.result) & Nest(middle).reduced:
                writer = nest.nest_of(store) if (store := _only_store(op)) else middle
                sums += [op.result] * bool(
                    product_in(writer) and writer.segments == middle.segments and not writer.panels
                )
            elif op.results and dtype_of(op.result) == "f32" and (terms := operands_of(op.result, "add")):
                if all(term in sums and term.has_one_use() and term.type == op.result.type for term in terms):
                    sums.insert(sums.index(terms[0]), op.result)
                    sums = [each for each in sums if each not in terms]
        return next(iter(sums), None)

    def _add_products(self, scores: SSAValue | None) -> bool:
        """And all other nests that read their results."""
        for load in (op for v in needed_for(filter(None, [scores])) if isinstance(op := v.owner, nest.Load)):
            store = cast(nest.Store, _only_store(load))
            if (first := nest.nest_of(store)) in self.firsts:
                return False
            self.firsts.append(first)
            self.axes.enter(first, [cast(Product, product_in(first)).along])
            others = (op for op in _accesses(store.tensor) if op not in (load, store))
            if not (self.axes.link(load, store) and all(self._add_middle(store, op) for op in others)):
                return False
        return True

    def _reader(self) -> nest.Generic | None:
        (store,) = self.last.stores
        loads = [op for op in _accesses(store.tensor) if op is not store]
        readers = set(map(nest.nest_of, loads))
        if len(readers) != 1 or not _is_free(reader := readers.pop(), self.last) or Nest(reader).inner:
            return None
        self.axes.enter(reader)
        return reader if all(self.axes.link(store, load) for load in loads) else None

    def _copier(self, generic: nest.Generic) -> Copier:
        return Copier(self.build, self.axes.places[generic], self.axes.extents)

    def _merge(self, weights: nest.Store, scores: SSAValue | None) -> bool:
        """What one of the nests in the middle leaves for another no longer passes through memory."""
        found, axes, stored = self.found, self.axes, dict[nest.Store, SSAValue]()
        for generic in sorted(self.middles, key=lambda each: each.launch):
            copy = self._copier(generic)
            for load in Nest(generic).loads:
                if any(op in stored or op in generic.stores for op in _accesses(load.tensor)):
                    store = _only_store(load)
                    if (
                        store not in stored
                        or load.masks
                        or axes.at(load, load.at) != axes.at(store, store.at)
                    ):
                        return False
                    copy.copies[load.result] = stored[store]
            for store in generic.stores:
                stored[store] = copy(store.value)
                readers = {nest.nest_of(op) for op in _accesses(store.tensor)}
                is_needed = flow.role_of(store.tensor) != "workspace" or not readers <= {*self.middles}
                if store is not weights and is_needed:
                    if axes.of(store) != found.parallel:
                        return False
                    copy.store(store)
            found.scores = copy(scores) if scores and generic is self.middles[0] else found.scores
        found.row_results = found.merged.stores
        others = [store.value for store in found.row_results]
        if not (softmax := softmax_in(stored[weights], others, found.keys)):
            return False
        found.softmax = softmax
        return self._needs_only_the_sum(stored[weights], *others)

    def _needs_only_the_sum(self, *results: SSAValue) -> bool:
        """Rather than one of its terms."""
        scores, terms = self.found.scores, {store.tensor for first in self.firsts for store in first.stores}
        needed = needed_for(results, lambda value: () if value is scores else inputs_of(producer(value)))
        loads = (op for value in needed if value is not scores and isinstance(op := value.owner, nest.Load))
        return terms.isdisjoint(load.tensor for load in loads)

    def _add_results(self, reader: nest.Generic | None) -> bool:
        found, axes, (store,) = self.found, self.axes, self.last.stores
        own = axes.of(store) | {found.columns}
        found.sums = self.build.value(nest.Load, "f32", own, store.tensor, at=axes.at(store, store.at))
        copy = self._copier(reader or self.last)
        loads = (op.result for op in _accesses(store.tensor) if op.results)
        copy.copies = dict.fromkeys([*loads, found.product.result], found.sums)
        for each in (reader or self.last).stores:
            copy.store(each)
        found.results = found.merged.stores[len(found.row_results) :]
        accesses = Nest(reader).accesses if reader else []
        written = {each.tensor for generic in self.middles for each in generic.stores}
        return written.isdisjoint(operand for op in accesses for operand in op.operands) and all(
            (isinstance(op, nest.Load) or axes.of(op) | {found.columns} == own)
            and (found.columns not in axes.of(op) or stride(axes.at(op, op.at), found.columns) == 1)
            for op in accesses
        )

    def _find_terms(self) -> bool:
        """A cube core must be able to load each operand along the common axes."""
        found, axes = self.found, self.axes
        for op in (cast(Product, product_in(first)) for first in self.firsts):
            queries, keys = sorted(op.loads, key=lambda load: found.keys in axes.of(load))
            along = cast(Symbol, axes.places[nest.nest_of(op)][op.along]).name
            found.terms.append(Term(queries, keys, along))
            if found.keys in axes.of(queries) or queries.run is not None:
                return False
        shared = [(found.values, found.columns), *((term.keys, term.along) for term in found.terms)]
        found.rows = self._rows(found.parallel.difference(*(axes.of(load) for load, _ in shared)))
        return all(self._is_matrix(load, [found.keys, other]) for load, other in shared) and all(
            self._is_matrix(term.queries, [*found.rows[:1], term.along], has_rows=bool(found.rows))
            for term in found.terms
        )

    def _rows(self, candidates: Iterable[str]) -> list[str]:
        """Queries that are transposed, or in fractals, have rows along only one axis."""
        axes, rows = self.axes, [axis for axis in self.axes.extents if axis in candidates]
        for queries, _, along in self.found.terms:
            at, index_at = (axes.at(queries, each) for each in (queries.at, queries.index_at))
            rows = [axis for axis in rows if axis in symbols(at) - symbols(index_at)]
            if queries.strip is not None or stride(at, along) != 1:
                own = axes.used_in(*(axes.at(queries, place) for place in _kept_and_summed(queries)))
                rows = [
                    axis
                    for axis in rows
                    if axis in own and (queries.strip is not None or stride(at, axis) == 1)
                ][:1]
        return rows

    def _is_matrix(self, load: nest.Load, sides: Sequence[str], has_rows: bool = True) -> bool:
        axes, at = self.axes, self.axes.at(load, load.at)
        if load.strip is not None or load.run is not None:  # its own two iterators must stay as they are
            own = [axes.at(load, place) for place in _kept_and_summed(load)]
            return all(isinstance(place, Symbol) and place.name in sides for place in own)
        return not has_rows or any(stride(at, axis) == 1 or axes.extents[axis] == 1 for axis in sides)


def _kept_and_summed(load: nest.Load) -> list[Int]:
    op = cast(Product, product_in(nest.nest_of(load)))
    return [symbol(op.rows if op.left is load.result else op.columns), symbol(op.along)]
