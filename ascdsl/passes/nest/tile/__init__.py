"""Turn each variant into a task: loops over tiles, with tile ops inside.

Needs sized variants, after `stream` and `split`. Guarantees that every element is stored by exactly one tile,
for all extents. A core takes work items in turn: one tile of the parallel iterators each. It takes a run of
neighbours instead if it looks rows up. Where a row is not held whole, an item has a further loop over its
pieces for each stage.

    nest.generic (cores=C) {                       flow.task (cores=C) {
      nest.iterator (var="n", size=T, ...)           tile.axis (var="N_count", size=T)
      %x = nest.load %input : f32[n] (at=n)   =>     flow.for (var="turn", ...) {  item = core() + C*turn
      ...                                              flow.let (var="N_count", value=min(T, N - T*item))
    }                                                  %x = tile.load %input : f32[N_count] (offset=T*item)
"""

from collections.abc import Sequence
from contextlib import AbstractContextManager

from xdsl.ir import SSAValue

from ascdsl.analysis.nests import inputs_of, needed_for, nests_in
from ascdsl.analysis.variants import Variant
from ascdsl.dialects import flow, nest, tile
from ascdsl.dialects.base import erase, type_of
from ascdsl.dialects.nest import Axes, axes_of
from ascdsl.dialects.products import Panels
from ascdsl.dialects.segments import NestLoop, binders
from ascdsl.passes.kernel_pass import KernelPass
from ascdsl.passes.nest.rewriting import with_host_scopes
from ascdsl.passes.nest.tile.loops import write_in_order
from ascdsl.passes.nest.tile.owners import OwnedRows
from ascdsl.passes.nest.tile.panels import PanelLoops
from ascdsl.passes.nest.tile.products import ProductTask
from ascdsl.passes.nest.tile.readings import Reading, readings_of
from ascdsl.passes.nest.tile.segments import SegmentLoops
from ascdsl.passes.nest.tile.updates import RowScatter, scatter_elements
from ascdsl.passes.nest.tile.writer import Writer
from ascdsl.passes.scope import Scope
from ascdsl.symbolic.expr import (
    CORE,
    Int,
    ceildiv,
    eq,
    every,
    lt,
    maximum,
    minimum,
    product,
    select,
    symbol,
    total,
)
from ascdsl.targets.chip import VECTOR_CORES


class Tile(KernelPass):
    name = "tile"

    def rewrite(self, kernel: flow.Kernel) -> None:
        for generic, scope in with_host_scopes(kernel):
            (
                ProductTask(generic, scope) if generic.crossing == "cube" else _Task(Variant(generic), scope)
            ).write()
            scope.names.taken.update(binders(kernel))  # a later task binds them again
        for op in (*nests_in(kernel), *dict.fromkeys(binders(kernel).values())):
            erase(op)


class _Task:
    def __init__(self, variant: Variant, scope: Scope) -> None:
        self.variant, self.op, self.scope = variant, variant.op, scope
        self.sizes = {iterator.var: iterator.size or iterator.extent for iterator in self.op.iterators}
        self.writer = Writer(variant, scope)
        self.extents = variant.extents | {axis: maximum(n, 0) for axis, n in variant.lengths.items()}

    def tiled(self, axes: Axes) -> list[str]:
        return [axis for axis in self.variant.tiled if axis in axes]

    def tiles(self, axis: str) -> Int:
        return ceildiv(self.extents[axis], self.sizes[axis])

    def write(self) -> None:
        variant, op, scope, writer = self.variant, self.op, self.scope, self.writer
        scope.line = 0
        own = op.task.replace(" ", "_") + "_" if op.task else ""  # a variant may have several tasks
        if variant.loop:
            return self.write_over_segments(variant.loop, own)
        if variant.panels:
            return self.write_on_panels(variant.panels, own)
        rows = RowScatter(self, variant.scatter) if variant.scatter and variant.scatters_rows else None
        spread = variant.parallel - {rows.op.along} if rows else variant.parallel
        items = scope.let(own + "items", product(map(self.tiles, self.tiled(spread))) * op.chunks)
        most_turns = ceildiv(items, op.cores)  # the fewest cores that need no more are the quickest to start
        task = self.new_task(own, ceildiv(items, most_turns))
        with scope.inside(task):
            if rows:
                scope.add(rows.axis)
            owner = OwnedRows(self, task.cores) if op.owned else None
            for axis in writer.axes:
                self.declare(axis)
            if owner:
                return owner.write(readings_of(variant, writer.counts)[1])
            # Counting a core's turns, rather than its items, gives the slot without a division.
            turns = scope.let(own + "least_turns", items // task.cores)
            spare = scope.let(own + "spare_items", items % task.cores)
            has_more = lt(CORE, spare)
            loop = flow.For(
                var=scope.names.fresh("turn"), stop=scope.let("turns", turns + select(has_more, 1, 0))
            )
            turn, (readings, stores) = symbol(loop.var), readings_of(variant, writer.counts)
            if (
                variant.is_resident and variant.tiled and not variant.loops
            ):  # what every item shares is computed once
                writer.compute(
                    [store.value for store in stores], only=lambda v: writer.touched(v) <= variant.held
                )
            first: Int = CORE
            step = task.cores
            # An early row is compared with more later indices, so the cores must then share those rows.
            is_even = all(store.last_of is None for store in stores)
            if is_even and any(access.rows is not None for access in variant.accesses):
                # The scalar unit waits for each line of indices, so one core should use all of a line.
                first, step = scope.let("first_item", CORE * turns + minimum(CORE, spare)), 1
            with self.trip(loop, *((turn, op.slots) if variant.is_resident else (0, (1, 1)))):
                item = scope.let("item", first + turn * step)
                self.go_to_tile(spread, item // op.chunks)
                if rows:
                    rows.write(scope.let("item_chunk", item % op.chunks), stores)
                elif variant.scatter:
                    scatter_elements(self, variant.scatter, stores)
                elif variant.loops:
                    write_in_order(self, op.body, turn)
                else:
                    self.write_item(item, turn, readings, stores)

    def write_over_segments(self, loop: NestLoop, own: str) -> None:
        variant, op, scope = self.variant, self.op, self.scope
        axes = self.tiled(variant.parallel)
        planned = product(ceildiv(variant.extents[axis], self.sizes[axis]) for axis in axes)
        most = (
            variant.kernel.max_cores if op.takes == "long" else minimum(op.cores, planned * variant.segments)
        )
        with scope.inside(task := self.new_task(own, most)):
            for axis in self.writer.axes:
                self.declare(axis)
            readings, stores = readings_of(variant, self.writer.counts)
            items = product(map(self.tiles, axes)) * op.chunks
            with SegmentLoops(self, loop, task.cores).each_item(items, stores) as (item, turn):
                for axis in variant.held.intersection(variant.lengths):  # a segment's chunks
                    scope.add(flow.Let(var=self.writer.counts[axis], value=self.extents[axis]))
                self.go_to_tile(variant.parallel, item // op.chunks)
                self.write_item(item, turn, readings, stores)

    def write_on_panels(self, panels: Panels, own: str) -> None:
        """The vector cores of a block take the items of each panel in turn."""
        variant, scope, writer = self.variant, self.scope, self.writer
        with scope.inside(task := self.new_task(own, VECTOR_CORES * panels.blocks)):
            for axis in writer.axes:
                self.declare(axis)
            readings, stores = readings_of(variant, writer.counts)
            if variant.is_resident and variant.tiled:
                roots = [store.value for store in stores]
                writer.compute(
                    roots, only=lambda v: writer.touched(v) <= variant.held and not writer.varies(v)
                )
            loops = PanelLoops(panels, scope, task)
            with loops.each_slot() as before:
                items = scope.let("items", product(map(self.tiles, self.tiled(variant.parallel))))
                first = scope.let("first_item", CORE % VECTOR_CORES)
                turns = scope.let("turns", (items + VECTOR_CORES - 1 - first) // VECTOR_CORES)
                loop = flow.For(var=scope.names.fresh("turn"), stop=turns)
                turn = symbol(loop.var) + scope.let("turns_before", before * turns)
                with self.trip(loop, *((turn, self.op.slots) if variant.is_resident else (0, (1, 1)))):
                    self.go_to_tile(
                        variant.parallel, item := scope.let("item", first + VECTOR_CORES * symbol(loop.var))
                    )
                    self.write_item(item, turn, readings, stores)

    def new_task(self, own: str, cores: Int) -> flow.Task:
        op = self.op
        return flow.Task(
            title=self.scope.names.fresh((op.task or op.variant).replace(" ", "_")),
            variant=op.variant,
            launch=op.launch,
            phase=op.phase,
            cores=self.scope.let(own + "cores", cores),
            why=op.why,
            tile=tuple(self.sizes[axis] for axis in self.writer.axes),
            fits=op.fits,
        )

    def write_item(
        self, item: Int, turn: Int, readings: Sequence[Reading], stores: Sequence[nest.Store]
    ) -> None:
        if self.variant.is_resident:
            self.writer.store(stores)
        else:
            self.writer.chunk = self.scope.let("item_chunk", item % self.op.chunks)
            self.stream(readings, stores, turn)

    def declare(self, axis: str) -> None:
        variant, size = self.variant, self.sizes[axis]
        self.writer.counts[axis] = count = self.scope.names.fresh(variant.label(axis) + "_count")
        is_whole = axis in variant.held and axis not in variant.lengths
        is_full = 0 if axis in variant.lengths else eq(size, variant.extents[axis])
        op = self.scope.add(tile.Axis(var=count, size=size, whole=is_whole, lanes=axis in self.op.lanes))
        op.mostly_full = bool(variant.loop) and axis in variant.parallel.difference(variant.lengths)
        op.mostly_full |= bool(variant.panels) and axis in variant.parallel
        op.contiguous = axis == self.op.rows
        if axis == variant.lane:
            op.aligned = every(self.op.aligned, is_full)
            op.long, op.square = self.op.long, variant.is_crossed or variant.regroups
        has_grain = variant.square and variant.square.grains.get(axis, 1) > 1
        if has_grain or (variant.regroups and axis == variant.lane):
            op.most = minimum(size, variant.extents[axis])
        if op.whole:
            self.scope.add(flow.Let(var=count, value=size))
        else:
            op.full = is_full

    def trip(self, loop: flow.For, trip: Int, slots: tuple[Int, Int]) -> AbstractContextManager[None]:
        """The body of a loop over tiles."""
        loop.load_slots, loop.slots = slots
        loop.slot = trip % loop.slots
        return self.scope.inside(loop)

    def go_to_tile(self, axes: Axes, number: Int) -> None:
        """Binds where one of the tiles along these axes starts, and its counts."""
        for axis in (tiled := self.tiled(axes)):
            size, label, place = self.sizes[axis], self.variant.label(axis), number
            if axis != tiled[-1]:  # a divisor that is plainly positive takes a core one instruction
                tiles = self.scope.let(label + "_tiles", maximum(self.tiles(axis), 1))
                number, place = number // tiles, number % tiles
            start = self.writer.starts[axis] = self.scope.let(label + "_start", place * size)
            if axis in self.writer.counts:
                count = minimum(size, self.extents[axis] - start)
                self.scope.add(flow.Let(var=self.writer.counts[axis], value=count))

    def stream(self, readings: Sequence[Reading], totals: Sequence[nest.Store], items_done: Int) -> None:
        scope, writer, chunks = self.scope, self.writer, self.op.chunks
        crossed = self.variant.inner - self.variant.held

        def is_per_row(value: SSAValue) -> bool:
            return not writer.touched(value) & crossed

        def span(group: Axes) -> tuple[Int, Int]:
            count = scope.let("pieces", product(map(self.tiles, self.tiled(group))))
            return scope.let("first_piece", writer.chunk * count // chunks), scope.let(
                "end_piece", (writer.chunk + 1) * count // chunks
            )

        needed = [
            *(value for reading in readings for value in reading.inputs),
            *(store.value for store in totals),
        ]
        writer.compute(needed, only=lambda v: _needs_nothing(v) and is_per_row(v))
        spans = [span(reading.group) for reading in readings]
        # The slots keep alternating from one loop, and one item, to the next.
        trips_done = items_done * total(end - first for first, end in spans)
        for reading, (first, end) in zip(readings, spans, strict=True):
            initial = writer.compute(reading.initial)
            writer.compute(reading.inputs, only=is_per_row)
            loop = flow.For(
                *initial,
                type=[type_of(value) for value in initial],
                var=scope.names.fresh("piece"),
                start=first,
                stop=end,
            )
            piece = symbol(loop.var)
            with self.trip(loop, piece - first + trips_done, (2, 2)):
                staggered = (piece + CORE) % maximum(end, 1)
                self.go_to_tile(reading.group, staggered if self.should_stagger(reading) else piece)
                writer.bind(reading.state, [loop.body.insert_arg(v.type, k) for k, v in enumerate(initial)])
                updated = writer.compute([*reading.updated, *(store.value for store in reading.stores)])
                writer.store(reading.stores)
                if initial:
                    scope.add(flow.Yield(*updated[: len(initial)]))
            writer.bind(reading.state, loop.results)
            scope.names.taken.discard(loop.var)
            trips_done += end - first
        writer.store(totals)

    def should_stagger(self, reading: Reading) -> bool:
        """Cores that read the same weights at once take turns. Without a state, any piece may come first."""
        variant = self.variant
        if reading.state or variant.sequential or self.op.crossing != "streamed":
            return False
        loads = (value for value in needed_for(reading.inputs) if isinstance(value.owner, nest.Load))
        return any(axes_of(load) & reading.group and not axes_of(load) & variant.parallel for load in loads)


def _needs_nothing(value: SSAValue) -> bool:
    """Whether it is a load that waits for no store, and for no index on chip."""
    return isinstance(op := value.owner, nest.Load) and not op.fresh and not inputs_of(op)
