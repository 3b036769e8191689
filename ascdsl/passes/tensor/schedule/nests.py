"""Groups stores into loop nests, and nests into launches.

A nest reduces over one set of axes, and runs in parallel over the rest. Any other reduction, and any
read that an update in place could overtake, gets a nest of its own in an earlier launch.
"""

from __future__ import annotations

from collections.abc import Callable, Iterable
from dataclasses import dataclass, replace
from functools import cached_property
from graphlib import TopologicalSorter
from itertools import combinations

from xdsl.ir import SSAValue

from ascdsl.dialects.base import producer
from ascdsl.passes.tensor.schedule.terms import (
    Access,
    Axes,
    Change,
    Graph,
    Store,
    Term,
    loads_in,
    reachable,
    stride,
)
from ascdsl.symbolic.expr import Int, evaluate, le, symbol, symbols

SMALL_EXTENT = 32  # a fixed extent up to this may ride along whole in every tile
MOST_UNRELATED = 16  # tensors in a nest, beyond which a store that shares nothing with it stays out


@dataclass(frozen=True)
class Nest:
    graph: Graph
    stores: tuple[Store, ...]
    parallel: Axes
    reduced: Axes
    level: int  # it needs the results of lower levels
    why: str = ""
    read_once: frozenset[SSAValue] = frozenset()  # inputs of which no byte is read twice by any nest
    order: tuple[str, ...] = ()  # the parallel and reduced axes, outermost in memory first

    @cached_property
    def terms(self) -> list[Term]:
        return reachable(store.value for store in self.stores)

    @cached_property
    def accesses(self) -> list[Access]:
        return [term.data for term in self.terms if term.kind == "load"] + [s.access for s in self.stores]

    @cached_property
    def riders(self) -> list[str]:
        """Small axes that only some values have, such as the 8 of a block-wide statistic."""
        axes = frozenset().union(*(access.axes for access in self.accesses))
        return sorted(axes - self.parallel - self.reduced)

    @cached_property
    def is_transposing(self) -> bool:
        """Whether short rows follow each other along different axes in different tensors, as with NZ."""
        length = self.graph.count(self.order[-1:])
        wide = [a for a in self.accesses if len(a.axes) > 2]
        along = {axis for a in wide for axis in a.axes if stride(a.address, axis) == length}
        return isinstance(length, int) and length <= SMALL_EXTENT and len(along - set(self.riders)) > 1

    def rewritten(self, change: Change) -> Nest:
        values = self.graph.rewrite((store.value for store in self.stores), change)
        return replace(
            self, stores=tuple(replace(s, value=v) for s, v in zip(self.stores, values, strict=True))
        )


def memory_order(accesses: Iterable[Access], axes: Axes, reduced: Axes = frozenset()) -> tuple[str, ...]:
    """The axes from the outermost to the innermost, as the widest access has them."""

    def distance(access: Access, axis: str) -> tuple[float, ...]:
        steps = (stride(address, axis) for address in reversed(access.addresses))
        return tuple(evaluate(step, dict.fromkeys(symbols(step), 1024)) for step in steps)

    order: list[str] = []
    for access in sorted(accesses, key=lambda access: -len(access.axes & axes)):
        own = sorted(sorted(access.axes & axes), key=lambda axis: distance(access, axis), reverse=True)
        for place, axis in enumerate(own):
            if axis not in order:
                inner = [order.index(other) for other in own[place:] if other in order]
                order.insert(min(inner, default=len(order)), axis)
    unseen = sorted(axes - set(order))
    return (*(a for a in unseen if a not in reduced), *order, *(a for a in unseen if a in reduced))


def form_nests(graph: Graph, stores: list[Store]) -> list[Nest]:
    former = _Former(graph)
    for store in stores:
        if store.value.kind != "load" or store.value.data != store.access or store.access.index or store.turn:
            former.add(store)  # anything but writing a value back to where it came from
    former.settle()
    if former.overtaken(former.group()) or any(store.turn for store in stores):
        former.delay_updates()
    nests = former.group()
    return [replace(nest, read_once=_read_once(nest, nests)) for nest in nests]


def _read_once(nest: Nest, nests: list[Nest]) -> frozenset[SSAValue]:
    elsewhere = {access.memory for other in nests if other is not nest for access in other.accesses}
    reads: dict[SSAValue, list[Access]] = {}
    for access in nest.accesses:
        if _role(access.memory) == "in" and access.memory not in elsewhere:
            reads.setdefault(access.memory, []).append(access)

    def apart(a: Access, b: Access) -> bool:
        lengths = {stride(a.address, axis) * nest.graph.extents[axis] for axis in a.axes}
        return a.address - b.address in lengths or b.address - a.address in lengths

    return frozenset(
        memory
        for memory, accesses in reads.items()
        if all(not a.index and a.axes >= nest.parallel | nest.reduced for a in accesses)
        and all(apart(a, b) for a, b in combinations(accesses, 2))
    )


class _Former:
    def __init__(self, graph: Graph) -> None:
        self.graph = graph
        self.unsettled: list[Store] = []
        self.reduced: dict[Store, Axes] = {}
        self.spilled: dict[Term, Term] = {}
        self.reasons: dict[SSAValue, str] = {}
        self.updates_last = False

    def add(self, store: Store) -> None:
        self.unsettled += _as_words(self.graph, store)

    def settle(self) -> None:
        """Choose each store's reduced axes, and spill its reductions over any others."""
        while self.unsettled:
            store = self.unsettled.pop(0)
            outermost = [t for t in reachable([store.value], _is_reduce) if _is_reduce(t)]
            needed = store.axes - self.riders(store)
            # Inside the store's loops, a reduction must not be repeated along an axis that it does not need.
            candidates = [t.data[1] for t in outermost if t.data[1] <= store.axes]
            candidates += [t.data[1] for t in outermost if needed <= t.axes and not t.data[1] & store.axes]
            reduced: Axes = candidates[0] if candidates else frozenset()
            reason = "a reduction over other axes"
            self.reduced[
                self.without(store, lambda t, r=reduced: _is_reduce(t) and t.data[1] != r, reason)
            ] = reduced

    def without(self, store: Store, unwanted: Callable[..., bool], reason: str) -> Store:
        """The store with these terms read from the workspace."""
        loads = {t: self.spill(t, reason) for t in reachable([store.value], unwanted) if unwanted(t)}
        if not loads:
            return store
        return replace(store, value=self.graph.replace(store.value, loads))

    def spill(self, term: Term, reason: str) -> Term:
        if term not in self.spilled:
            graph = self.graph
            order = memory_order((load.data for load in loads_in([term])), term.axes)
            graph.workspaces.append(
                op := graph.workspace(term.hint, term.dtype, (graph.extents[a] for a in order))
            )
            access = Access(op.result, graph.dense_address(order))
            graph.line = term.line
            self.spilled[term] = graph.term("load", term.dtype, access)
            self.reasons[op.result] = f"it needs {reason} first (line {term.line})"
            self.add(Store(access, term, term.line))
        return self.spilled[term]

    def riders(self, store: Store) -> Axes:
        extents = self.graph.extents
        repeated = store.axes - store.value.axes
        small = frozenset(a for a in repeated if isinstance(n := extents[a], int) and n <= SMALL_EXTENT)
        return small if le(self.graph.count(small), SMALL_EXTENT) == 1 else frozenset()

    def levels(self) -> dict[Store, tuple[int, str]]:
        writers: dict[SSAValue, list[Store]] = {}
        for store in self.reduced:
            writers.setdefault(store.access.memory, []).append(store)
        needs = {
            store: [
                w for memory in _reads(store) if _role(memory) == "workspace" for w in writers.get(memory, ())
            ]
            for store in self.reduced
        }
        levels: dict[Store, tuple[int, str]] = {}
        for store in TopologicalSorter(needs).static_order():
            default = "it needs a view or an index that is not an address (line {})"
            after = [
                (levels[w][0] + 1, self.reasons.get(w.access.memory, default.format(w.line)))
                for w in needs[store]
            ]
            levels[store] = max(after, default=(0, ""))
        if self.updates_last:
            updates = [store for store in levels if _role(store.access.memory) == "inout"]
            targets = {store.access.memory for store in updates}
            readers = [s for s in levels if s not in updates and targets & _reads(s)]
            last = max([levels[s][0] + 1 for s in readers] + [levels[s][0] for s in updates])
            why = "an update in place must wait until the old values have been read"
            levels |= {s: (last + s.turn, why if last + s.turn else "") for s in updates}
        return levels

    def group(self) -> list[Nest]:
        levels = self.levels()
        nests: list[Nest] = []
        # Stores that reduce come first, so that the others can join them.
        for store in sorted(self.reduced, key=lambda store: not self.reduced[store]):
            reduced, (level, why) = self.reduced[store], levels[store]
            for place, nest in enumerate(nests):
                if nest.level == level and reduced in (nest.reduced, frozenset()) and self.fits(store, nest):
                    nests[place] = replace(nest, stores=(*nest.stores, store), why=nest.why or why)
                    break
            else:
                riders = self.riders(store) if reduced and not reduced & store.axes else frozenset()
                nests.append(Nest(self.graph, (store,), store.axes - reduced - riders, reduced, level, why))
        return nests

    def fits(self, store: Store, nest: Nest) -> bool:
        shared = {term for term in reachable([store.value]) if term.axes}.intersection(nest.terms)
        if not shared and (nest.reduced or len(nest.accesses) >= MOST_UNRELATED):
            return False
        if store.axes in (nest.parallel, nest.parallel | nest.reduced):
            return True
        riders = self.riders(store).union(nest.riders)
        return (
            bool(nest.reduced)
            and le(self.graph.count(riders), SMALL_EXTENT**2) == 1
            and not nest.reduced & store.axes
            and store.axes - self.riders(store) == nest.parallel
        )

    def foreign(self, nest: Nest) -> set[Term]:
        """Loads of updated tensors, but for those that only the same tile of this nest overwrites."""
        rewritten = {store.access.memory for store in self.reduced if store.turn}
        own = {s.access for s in nest.stores if not s.access.index and s.access.memory not in rewritten}
        targets = {store.access.memory for store in self.reduced if _role(store.access.memory) == "inout"}
        return {t for t in nest.terms if t.kind == "load" and t.data.memory in targets and t.data not in own}

    def overtaken(self, nests: list[Nest]) -> bool:
        """Whether some old value might be read after it has been overwritten."""
        written = [(store.access.memory, nest.level) for nest in nests for store in nest.stores]
        return any(
            memory is load.data.memory and level <= nest.level
            for nest in nests
            for load in self.foreign(nest)
            for memory, level in written
        )

    def delay_updates(self) -> None:
        self.updates_last = True
        while True:
            unsafe = [
                (store, foreign)
                for nest in self.group()
                for foreign in [self.foreign(nest)]
                for store in nest.stores
                if _role(store.access.memory) == "inout" and foreign.intersection(loads_in([store.value]))
            ]
            if not unsafe:
                return
            for store, foreign in unsafe:
                safe = self.without(store, foreign.__contains__, "the old values of an inout")
                self.reduced[safe] = self.reduced.pop(store)
            self.settle()


def _is_reduce(term: Term) -> bool:
    return term.kind == "reduce"


def _role(memory: SSAValue) -> str:
    return getattr(producer(memory), "role", "")


def _reads(store: Store) -> set[SSAValue]:
    loads: list[Access] = [load.data for load in loads_in([store.value])]
    return {a.memory for a in loads} | {a.index.memory for a in (*loads, store.access) if a.index}


def _as_words(graph: Graph, store: Store) -> list[Store]:
    """The chip has no 64-bit moves on its vector unit, so a copy of i64 is a copy of pairs of i32."""
    if store.value.dtype != "i64" or not (store.value.kind == "load" or store.value.is_map("join_words")):
        return [store]

    def word(access: Access, which: Int, fill: Int = 0) -> Access:
        index = access.index and replace(access.index, row_stride=2 * access.index.row_stride)
        return Access(access.memory, 2 * access.address + which, index, fill)

    if store.value.kind == "map":
        return [replace(store, access=word(store.access, w), value=v) for w, v in enumerate(store.value.args)]
    fill = store.value.data.fill
    words: list[tuple[Int, Int]] = [(0, (fill + 2**31) % 2**32 - 2**31), (1, fill // 2**32)]
    if words[0][1] == words[1][1]:
        words = [(symbol(graph.axis(2, avoiding=store.axes)), fill)]
    return [
        replace(
            store, access=word(store.access, w), value=graph.term("load", "i32", word(store.value.data, w, f))
        )
        for w, f in words
    ]
