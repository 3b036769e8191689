"""The loops of each way to cross the reduced axes: held on chip, streamed, or split among cores."""

from __future__ import annotations

from collections.abc import Callable, Iterator, Sequence
from contextlib import contextmanager
from dataclasses import replace
from functools import partial

from ascdsl.dialects import flow, migration
from ascdsl.passes.scope import Scope
from ascdsl.passes.tensor.schedule.nests import Nest
from ascdsl.passes.tensor.schedule.running import Chunks, Pair, Running, State, passes_over
from ascdsl.passes.tensor.schedule.sizing import Sizes
from ascdsl.passes.tensor.schedule.terms import Access, Store, Term, reachable
from ascdsl.passes.tensor.schedule.variants import MOST_PASSES, Variant
from ascdsl.passes.tensor.schedule.writer import TaskWriter
from ascdsl.symbolic.expr import Int, product, substitute, symbol

ACROSS_CORES = "a reduction is shared among cores, which can only meet between launches"


def launches_of(variant: Variant) -> int:
    if variant.mode != "split":
        return 1
    passes = passes_over(variant.nest.graph, [store.value for store in variant.nest.stores])
    return len(passes) + 1 + _finishes_later(variant)


def write_tasks(scope: Scope, variant: Variant, sizes: Sizes, launch: int) -> None:
    nest = variant.nest
    if variant.mode == "split":
        _write_split(scope, variant, sizes, launch)
        return
    writer = TaskWriter(scope, variant, sizes)
    with writer.task(variant.title, launch, nest.why) as loop:
        if variant.mode == "streamed":
            _Stream(writer, loop).write(
                passes_over(nest.graph, [store.value for store in nest.stores]), nest.stores
            )
            return
        if variant.tiled:
            writer.compute([store.value for store in nest.stores], only=lambda t: t.touched <= variant.whole)
        item = symbol(loop.var)
        with writer.step(loop, nest.parallel, item, item // loop.step, sizes.slots):
            writer.store(nest.stores)


class _Stream:
    """A work item that crosses the reduced axes in pieces, once for each pass."""

    def __init__(self, writer: TaskWriter, loop: flow.For, chunks: Int = 1) -> None:
        self.writer, self.loop, self.chunks = writer, loop, chunks
        self.graph, self.scope, self.reduced = writer.graph, writer.scope, writer.nest.reduced
        self.known: dict[Term, Term] = {}  # each finished reduction, in terms of its final state
        self.chunk = symbol(loop.var) % chunks
        self.passes_done = 0

    def resolved(self, term: Term) -> Term:
        return self.graph.replace(term, self.known)

    def is_per_row(self, term: Term) -> bool:
        return not term.touched & self.reduced

    def write(
        self,
        passes: list[list[Running]],
        stores: Sequence[Store],
        keep: Callable[[Running, State], list[Store]] = lambda *_: [],
        spills: Sequence[Store] = (),
    ) -> None:
        """`keep` gives stores for a finished state. `spills` are stored in passing, during the passes."""
        writer = self.writer
        wide = [store for store in stores if store.axes & self.reduced]
        narrow = [store for store in stores if store not in wide]
        self.pass_count = len(passes) + bool(wide)
        with writer.step(self.loop, writer.nest.parallel, symbol(self.loop.var) // self.chunks, 0, (1, 1)):
            roots = [each.operand for group in passes for each in group] + [
                s.value for s in (*stores, *spills)
            ]
            writer.compute(
                [*map(self.resolved, roots)], only=lambda t: t.kind == "load" and self.is_per_row(t)
            )
            for group in passes:
                for running, state in self.reduce(
                    group, [replace(s, value=self.resolved(s.value)) for s in spills]
                ):
                    self.known |= running.results(state)
                    narrow += keep(running, state)
            if wide:
                wide = [replace(store, value=self.resolved(store.value)) for store in wide]
                with self.pieces([store.value for store in wide]):
                    writer.store(wide)
            writer.store([replace(store, value=self.resolved(store.value)) for store in narrow])

    @contextmanager
    def pieces(self, roots: list[Term]) -> Iterator[None]:
        writer, scope = self.writer, self.scope
        writer.compute(roots, only=self.is_per_row)
        count = scope.let("pieces", product(map(writer.tiles, writer.tiled(self.reduced))))
        first = scope.let("first_piece", self.chunk * count // self.chunks)
        end = scope.let("end_piece", (self.chunk + 1) * count // self.chunks)
        loop = flow.For(var=scope.names.fresh("piece"), start=first, stop=end)
        # The slots keep alternating from one pass, and one item, to the next.
        earlier = (symbol(self.loop.var) // self.loop.step * self.pass_count + self.passes_done) * (
            end - first
        )
        with writer.step(loop, self.reduced, symbol(loop.var), symbol(loop.var) - first + earlier, (2, 2)):
            yield
        scope.names.taken.discard(loop.var)
        self.passes_done += 1

    def reduce(self, group: list[Running], spills: list[Store]) -> list[tuple[Running, State]]:
        graph, writer, scope = self.graph, self.writer, self.scope
        operands = [self.resolved(running.operand) for running in group]
        states: list[tuple[Running, State]] = []
        updates: dict[Term, Term] = {}
        for running, operand in zip(group, operands, strict=True):
            graph.line = scope.line = running.first.line
            piece = running.of_piece(operand)
            state: list[Term] = []
            for part, initial in zip(piece, running.initial(), strict=True):
                state.append(graph.term("state", part.dtype, ((running, len(state)), part.axes)))
                variable = scope.add(migration.Variable(type=writer.type_of(part), value=initial)).result
                variable.name_hint = "running_" + (running.first.hint or running.function)
                scope.frames[-1].cache[state[-1]] = variable
            updates |= zip(state, running.combined(Pair(graph, state, piece)), strict=True)
            states.append((running, state))
        with self.pieces(operands + [store.value for store in spills]):
            merged = [graph.broadcast(new, old.axes) for old, new in updates.items()]
            for old, value in zip(updates, writer.compute(merged + [s.value for s in spills]), strict=False):
                scope.add(migration.Assign(scope.cached(old), value))
            writer.store(spills)
        return states


def _write_split(scope: Scope, variant: Variant, sizes: Sizes, launch: int) -> None:
    """A launch for each pass. Each leaves its chunks' states in the workspace, for later ones to combine."""
    nest, graph = variant.nest, variant.nest.graph
    chunk = graph.new_axis(sizes.chunks)
    variant = replace(variant, order=(chunk, *variant.order), whole=variant.whole | {chunk})
    sizes = replace(sizes, size=sizes.size | {chunk: sizes.chunks}, label=sizes.label | {chunk: "chunk"})
    layout = sorted(
        (a for a in variant.order if a in nest.parallel or a == chunk), key=lambda a: a not in variant.single
    )
    known: dict[Term, Term] = {}

    def keep(own_chunk: Int, running: Running, state: State) -> list[Store]:
        stores, loads = [], []
        for part in state:
            op = graph.workspace(running.first.hint, part.dtype, (graph.extents[a] for a in layout))
            with scope.at_depth(0):
                scope.add(op)
            access = Access(op.result, graph.dense_address(layout))
            stores.append(Store(access.moved(lambda at: substitute(at, {chunk: own_chunk})), part, part.line))
            loads.append(graph.term("load", part.dtype, access))
        known.update(running.results(running.combined(Chunks(graph, loads, chunk))))
        return stores

    def task(
        title: str,
        number: int,
        chunks: Int,
        passes: list[list[Running]],
        stores: list[Store],
        spills: Sequence[Store] = (),
    ) -> None:
        writer = TaskWriter(scope, variant, sizes)
        with writer.task(title, launch + number, ACROSS_CORES if number else nest.why, chunks) as loop:
            stream = _Stream(writer, loop, chunks)
            stream.known |= known
            stream.write(passes, stores, partial(keep, stream.chunk), spills)

    def spill(term: Term) -> Store:
        op = scope.add(graph.workspace(term.hint, term.dtype, (graph.extents[axis] for axis in nest.order)))
        return Store(Access(op.result, graph.dense_address(nest.order)), term, term.line)

    passes = passes_over(graph, [store.value for store in nest.stores])
    for number, group in enumerate(passes):
        spills = []
        if variant.passes > MOST_PASSES and number % 2 == 1:
            later = [each.operand for rest in passes[number + 1 :] for each in rest]
            spills = list(map(spill, _reusable(nest, group, later + [s.value for s in nest.stores], known)))
        task("partial results", number, sizes.chunks, [group], [], spills)
        known |= {store.value: graph.term("load", store.value.dtype, store.access) for store in spills}
    if wide := [store for store in nest.stores if store.axes & nest.reduced]:
        task("apply totals", len(passes), sizes.chunks, [], wide)
    if narrow := [store for store in nest.stores if store not in wide]:
        task("store totals", len(passes) + _finishes_later(variant), 1, [], narrow)


def _reusable(nest: Nest, group: list[Running], later: list[Term], known: dict[Term, Term]) -> list[Term]:
    """The whole rows that this pass computes, and that later ones start from."""
    axes = nest.parallel | nest.reduced
    computed = reachable((each.operand for each in group), known.__contains__)
    rows = {term for term in computed if term.axes == axes and term.kind != "load" and term not in known}
    return [term for term in reachable(later, lambda term: term in rows or term in known) if term in rows]


def _finishes_later(variant: Variant) -> bool:
    """Whether a result for each row overwrites an input that the chunks may still be reading."""
    nest = variant.nest
    read = {term.data.memory for term in nest.terms if term.kind == "load"}
    return any(store.access.memory in read and not store.axes & nest.reduced for store in nest.stores)
