"""Write the tasks of each nest that sorts rows which do not fit on chip.

Needs all launches numbered. Guarantees that no nest with the crossing `sorted` is left.

    nest.generic (crossing="sorted") {            flow.if (condition=<k is small>) {
      %top = nest.sort %row (along="n")    =>       flow.task (title="select") {...}
      ...                                           flow.task (title="select_again", launch=1) {...}
    }                                             }
                                                  flow.if (...) { flow.task (title="sort_buckets") {...} }

Each item finds bounds for the elements that concern it, lists those in the workspace, and sorts its list.

    select   for a small k. The k-th best of the maxima of some groups bounds the k best elements. Where rows
             are few, cores take chunks of them, and a second launch selects from what the chunks found
    buckets  for any other. Samples of the row bound each item's bucket, whose place is the number of
             elements that come before it

    bounds.py  finding the bounds
    lists.py   listing elements
    merges.py  sorting a list
"""

from collections.abc import Iterator
from contextlib import contextmanager

from ascdsl.analysis.nests import Nest, nests_in
from ascdsl.dialects import flow, nest
from ascdsl.dialects.base import dtype_of, erase
from ascdsl.dialects.nest_builder import workspace
from ascdsl.passes.kernel_pass import KernelPass
from ascdsl.passes.nest.long_rows import APART
from ascdsl.passes.nest.rewriting import with_host_scopes
from ascdsl.passes.nest.tile_long_sorts import bounds
from ascdsl.passes.nest.tile_long_sorts.lists import BLOCK, Columns, Lister, Place, moved
from ascdsl.passes.nest.tile_long_sorts.merges import Merges, Room
from ascdsl.passes.scope import Scope
from ascdsl.symbolic.expr import (
    CORE,
    Int,
    call,
    ceildiv,
    eq,
    every,
    le,
    lt,
    maximum,
    minimum,
    negate,
    select,
    substitute,
    symbol,
)

PIECE, LONG_PIECE = 2048, 3968  # elements that are searched at once. One column of them leaves room for more
SHORTEST_CHUNK = 4096
SECOND_LAUNCH = 40_000  # elements that a core goes through in about the time that one takes
BUCKET = 1400  # words on average, so that most buckets fit in a block
MOST_BUCKETS = 12  # unless cores would idle. Each reads the whole row, so more cost more than merges do


class TileLongSorts(KernelPass):
    name = "tile-long-sorts"

    def rewrite(self, kernel: flow.Kernel) -> None:
        if not (long := [generic for generic in nests_in(kernel) if generic.crossing == "sorted"]):
            return
        seconds: list[flow.Task] = []
        for generic, scope in with_host_scopes(kernel):
            if generic in long:
                seconds += _LongSort(generic, scope).write()
        for generic in long:
            erase(generic)
        for task in seconds:
            _make_room_for(task, kernel)


class _LongSort:
    def __init__(self, generic: nest.Generic, scope: Scope) -> None:
        self.generic, self.nest, self.scope = generic, Nest(generic), scope
        self.sort, self.cores = self.nest.sorts[0], flow.kernel_of(generic).max_cores
        self.length, self.count = self.nest.extents[self.sort.along], self.nest.count(self.sort.ranks)
        self.rows = self.nest.count(self.nest.parallel)
        self.types = [dtype_of(word) for word in self.sort.words]
        self.has_positions = any(op.word is None for op in self.nest.sorts)
        self.seconds: list[flow.Task] = []

    def write(self) -> list[flow.Task]:
        """Gives the task, if any, that needs a launch after the nest's own."""
        # With twice as many groups as are wanted, few elements beyond those pass.
        selects = le(2 * self.count, BLOCK // len(self.types)) if self.count != self.length else 0
        for condition, write in ((selects, self.select), (negate(selects), self.buckets)):
            if condition != 0:
                with self.when(every(lt(0, self.rows * self.count), condition)):
                    write()
        return self.seconds

    @contextmanager
    def when(self, condition: Int) -> Iterator[None]:
        """A branch of the host code. A scope takes its own block to be the host's."""
        outer = self.scope
        self.scope = Scope(outer.add(flow.If(condition=condition)).body, outer.names)
        self.scope.line = self.sort.line
        yield
        self.scope = outer

    def select(self) -> None:
        rows, length, count = self.rows, self.length, self.count
        balanced = call(
            "to_int", call("fsqrt", call("to_real", length // count))
        )  # both launches read as much
        most = self.let(
            "most_chunks", maximum(minimum(self.cores // rows, length // SHORTEST_CHUNK, balanced), 1)
        )
        chunks = self.let("chunks", select(lt(length - length // most, SECOND_LAUNCH), 1, most))
        chunk, is_shared = self.let("chunk_length", length // chunks), lt(1, chunks)
        found = self.workspaces(
            "chunk_best", [*self.types, "i32"], select(is_shared, rows * chunks * count, 0)
        )
        piece = LONG_PIECE if len(self.types) == 1 else PIECE
        with self.task("select", rows * chunks, chunk + chunks, piece) as (b, item):
            row, start = self.let("row", item // chunks), self.let("chunk_start", item % chunks * chunk)
            own = self.let("own_length", select(eq(item % chunks, chunks - 1), length - start, chunk))
            b.look_at(moved(self.source(row), start), own, start)
            results = [(is_shared, moved(found, item * count)), (negate(is_shared), self.results(row))]
            Merges(b, self.room(), b.block // 2, results).sort(bounds.list_best(b, count, chunk), count)
        if is_shared != 0:
            with self.when(is_shared), self.task("select_again", rows, chunks * count) as (b, row):
                b.look_at(moved(found, row * chunks * count), chunks * count)
                merges = Merges(b, self.room(), b.block // 2, [(1, self.results(row))])
                merges.sort(bounds.list_best(b, count, chunks * count), count)
            self.seconds.append(b.task)

    def buckets(self) -> None:
        items_each = maximum(MOST_BUCKETS * self.rows // self.cores, 1)  # so that the cores end together
        most = maximum(items_each * self.cores // self.rows, 1)
        buckets = self.let("buckets", minimum(ceildiv(self.length, BUCKET // len(self.types)), most))
        with self.task("sort_buckets", self.rows * buckets, None) as (b, item):
            row = self.let("row", item // buckets)
            b.look_at(self.source(row), self.length)
            bucket = bounds.Bucket(b, self.let("bucket", item % buckets), buckets)
            before = bucket.count_before()
            with self.scope.when(lt(before, self.count)):
                b.lists = moved(b.lists, start := self.let("list_start", row * self.length + before))
                merges = Merges(b, self.room(start), b.block, [(1, moved(self.results(row), before))])
                merges.sort(bucket.list(), self.let("wanted", self.count - before))

    @contextmanager
    def task(
        self, title: str, items: Int, longest: Int | None, piece: int = PIECE
    ) -> Iterator[tuple[Lister, Int]]:
        """Each core has room for a list of the `longest`. With None, the lists of a row share its length."""
        scope, op = self.scope, self.generic
        cores = self.let(f"{title}_cores", ceildiv(items, ceildiv(items, self.cores)))
        self.spare = self.let(
            f"{title}_room", self.rows * self.length if longest is None else cores * longest
        )
        self.first = CORE * (longest or 0)
        lists = self.workspaces("listed", ["i32"] * (len(self.types) + 1), 2 * self.spare + cores * BLOCK)
        task = flow.Task(
            title=scope.names.fresh(title), variant=op.variant, launch=op.launch, cores=cores, why=op.why
        )
        task.tile = (piece,)
        with scope.inside(task):
            lister = Lister(scope, task, self.types, self.sort.descending, moved(lists, self.first))
            with scope.inside(
                loop := flow.For(var=scope.names.fresh("item"), start=CORE, stop=items, step=cores)
            ):
                yield lister, symbol(loop.var)

    def room(self, start: Int = 0) -> Room:
        return Room(self.spare, 2 * self.spare + CORE * BLOCK - self.first - start)

    def workspaces(self, name: str, types: list[str], size: Int) -> Columns:
        """One for each word, and one for the positions if they are wanted."""
        names = [*("values", "high_words")[: len(self.types)], *["positions"] * self.has_positions]
        fresh = (self.scope.names.fresh(f"{name}_{each}") for each in names)
        made = (self.scope.add(workspace(*each, (size,))) for each in zip(fresh, types, strict=False))
        return {column: Place(op.result, 0) for column, op in enumerate(made)}

    def let(self, name: str, value: Int) -> Int:
        return self.scope.let(name, value)

    def source(self, row: Int) -> Columns:
        loads = {load.result: load for load in self.nest.loads}
        return {column: self.place(loads[word], row) for column, word in enumerate(self.sort.words)}

    def results(self, row: Int) -> Columns:
        columns = {op.result: len(self.types) if op.word is None else op.word for op in self.nest.sorts}
        return {columns[store.value]: self.place(store, row) for store in self.nest.stores}

    def place(self, access: nest.Access, row: Int) -> Place:
        """Where a row starts. Rows are numbered through all the parallel iterators."""
        index: dict[str, Int] = dict.fromkeys(self.nest.inner, 0)
        outermost, *others = [axis for axis in self.nest.order if axis in self.nest.parallel] or [""]
        for axis in reversed(others):
            row, index[axis] = row // self.nest.extents[axis], row % self.nest.extents[axis]
        return Place(access.operands[0], substitute(access.at, index | {outermost: row}))


def _make_room_for(second: flow.Task, kernel: flow.Kernel) -> None:
    """Gives it a launch after its nest's own, and so delays all later ones."""
    launched: list[flow.Task | nest.Generic] = [*kernel.tasks, *nests_in(kernel)]
    for op in launched:
        op.launch += op.launch > second.launch
    second.launch, second.why = second.launch + 1, APART
