"""The loops by which a block's cores go through its panels together, and the flags that guard their ring.

The side that empties the ring first reports every slot free. After that, for each panel:

    fills     wait until a slot is free;   write it;   report it ready
    empties   wait until a slot is ready;  read it;    report it free

At the end, the side that fills takes the last reports, so that no counter is left above 0.
"""

from collections.abc import Iterator
from contextlib import contextmanager

from ascdsl.dialects import cube, flow, segments
from ascdsl.dialects.products import PanelAxis, Panels
from ascdsl.passes.nest.plan_products.dividing import SPLIT_UNIT
from ascdsl.passes.nest.tile.segments import rows_outside
from ascdsl.passes.scope import Scope
from ascdsl.symbolic.expr import (
    CORE,
    Int,
    align,
    call,
    ceildiv,
    either,
    lt,
    maximum,
    minimum,
    product,
    symbol,
)
from ascdsl.targets.chip import VECTOR_CORES

_FLAGS = {"result": (0, 1), "operand": (2, 3)}  # the ids for "ready" and for "free"


class PanelLoops:
    def __init__(self, panels: Panels, scope: Scope, task: flow.Task) -> None:
        self.panels, self.scope, self.is_cube = panels, scope, task.is_cube
        self.block = CORE if task.is_cube else scope.let("block", CORE // VECTOR_CORES)
        self.fills = (panels.ring == "result") == task.is_cube
        core = getattr(flow.kernel_of(panels).chip, f"{task.on}_core")
        self.pipe = core.store_pipe if self.fills else "MTE2"
        self.part: Int = 0  # of the summed axis

    @contextmanager
    def each_panel(self) -> Iterator[Int]:
        """Of the result. Gives how many the block has had before."""
        panels, scope = self.panels, self.scope
        *batches, rows, columns, _ = panels.cuts
        self._for_every_slot(not self.fills)
        with self._each_segment():
            down = scope.let("panels_down", ceildiv(rows.extent, rows.size))
            across = scope.let("panels_across", ceildiv(columns.extent, columns.size))
            items = scope.let(
                "panels", product(cut.extent for cut in batches) * down * across * panels.splits
            )
            first = self.block
            if panels.segments:  # the blocks go on taking turns from one segment to the next
                dealt = self._running("panels_before", items)
                first = scope.let(
                    "first_panel", (self.block + panels.blocks - dealt % panels.blocks) % panels.blocks
                )
            loop = flow.For(var=scope.names.fresh("panel"), start=first, stop=items, step=panels.blocks)
            with scope.inside(loop):
                turn = self._running("panels_done", 1)
                self.part = scope.let("part", symbol(loop.var) % panels.splits)
                self._go_to(
                    scope.let("tile", symbol(loop.var) // panels.splits), maximum(down, 1), maximum(across, 1)
                )
                with self.slot("result", turn):
                    yield turn
        self._for_every_slot(self.fills)

    @contextmanager
    def each_depth(self) -> Iterator[tuple[Int, Int]]:
        """Along the block's part of the summed axis, at least once. Gives the number here, and in all."""
        panels, scope, summed = self.panels, self.scope, self.panels.cuts[-1]
        first: Int = 0
        length = summed.extent
        if panels.splits != 1:
            each = scope.let("part_depth", align(ceildiv(summed.extent, panels.splits), SPLIT_UNIT))
            first = scope.let("part_start", minimum(self.part * each, summed.extent))
            length = scope.let("part_length", minimum(each, summed.extent - first))
        count = scope.let("loads", maximum(ceildiv(length, summed.size), 1))
        loop = flow.For(var=scope.names.fresh("load"), stop=count)
        turn, done = symbol(loop.var) + self._running("loads_before", count), symbol(loop.var) * summed.size
        if self.is_cube:
            loop.slot, loop.slots, loop.load_slots = turn % flow.MAX_SLOTS, flow.MAX_SLOTS, flow.MAX_SLOTS
        with scope.inside(loop):
            scope.add(flow.Let(var=summed.start, value=first + done))
            scope.add(flow.Let(var=summed.length, value=minimum(summed.size, length - done)))
            yield symbol(loop.var), turn

    @contextmanager
    def each_slot(self) -> Iterator[Int]:
        """Whichever panels pass through the ring. Gives how many have before."""
        with self.each_panel() as turn:
            if self.panels.ring == "result":
                yield turn
                return
            with self.each_depth() as (_, turn), self.slot("operand", turn):
                yield turn

    @contextmanager
    def slot(self, ring: str, turn: Int) -> Iterator[None]:
        """Around a core's use of its next slot, if the ring is of this kind."""
        panels, scope = self.panels, self.scope
        if ring != panels.ring:
            yield
            return
        ready, free = _FLAGS[ring]
        scope.add(flow.Let(var=panels.var, value=self.block * panels.slots + turn % panels.slots))
        scope.add(cube.CrossCoreWait(id=free if self.fills else ready))
        yield
        scope.add(cube.CrossCoreSet(id=ready if self.fills else free, pipe=self.pipe))

    def _for_every_slot(self, is_due: bool) -> None:
        for _ in range(self.panels.slots * is_due):
            _, free = _FLAGS[self.panels.ring]
            self.scope.add(
                cube.CrossCoreWait(id=free) if self.fills else cube.CrossCoreSet(id=free, pipe=self.pipe)
            )

    def _running(self, name: str, value: Int, function: str = "sum") -> Int:
        return symbol(
            self.scope.add(flow.Running(var=self.scope.names.fresh(name), value=value, function=function)).var
        )

    @contextmanager
    def _each_segment(self) -> Iterator[None]:
        scope = self.scope
        if not isinstance(
            loop := segments.binders(flow.kernel_of(self.panels)).get(self.panels.segments), segments.Loop
        ):
            yield
            return
        with (
            scope.when(self._may_leave_rows(loop) if loop.outside else 1),
            scope.inside(flow.For(var=loop.var, stop=loop.count)),
        ):
            (self._bind_outside if loop.outside else self._bind_segment)(loop)
            yield

    def _may_leave_rows(self, loop: segments.Loop) -> Int:
        """Usually not, and then the core need not even fetch the code for them."""
        first, last = (
            self._offset(loop, *each) for each in (("first_offset", 0), ("last_offset", loop.last_offset))
        )
        return either(lt(0, first), lt(last, loop.limit))

    def _offset(self, loop: segments.Loop, name: str, at: Int) -> Int:
        read = flow.Read(loop.given_offsets or loop.offsets, var=self.scope.names.fresh(name), at=at)
        return call("signed", symbol(self.scope.add(read).var))

    def _bind_segment(self, loop: segments.Loop) -> None:
        scope, number = self.scope, symbol(loop.var)
        start, end = self._offset(loop, "offset", number), self._offset(loop, "next_offset", number + 1)
        if loop.given_offsets:  # raising and clipping them here saves a launch
            start = minimum(maximum(self._running("highest_offset", start, "max"), start), loop.limit)
        scope.add(flow.Let(var=loop.start, value=start))
        end = minimum(maximum(end, symbol(loop.start)), loop.limit) if loop.given_offsets else end
        scope.add(flow.Let(var=loop.length, value=end - symbol(loop.start)))

    def _bind_outside(self, loop: segments.Loop) -> None:
        for name, value in zip((loop.start, loop.length), rows_outside(loop, self.scope), strict=True):
            self.scope.add(flow.Let(var=name, value=value))

    def _go_to(self, tile: Int, down: Int, across: Int) -> None:
        """Stripe by stripe, and within a stripe row by row."""
        let, (*batches, rows, columns, _) = self.scope.let, self.panels.cuts
        down, across = let("down", down), let("across", across)
        stripe = let("stripe_panels", minimum(self.panels.stripe, across))
        matrix, within = (
            (let("matrix", tile // (down * across)), let("in_matrix", tile % (down * across)))
            if batches
            else (0, tile)
        )
        first = let("stripe_start", within // (down * stripe) * stripe)
        width, place = (
            let("stripe_width", maximum(minimum(stripe, across - first), 1)),
            let("in_stripe", within % (down * stripe)),
        )
        self._bind(rows, place // width)
        self._bind(columns, first + place % width)
        for cut in reversed(batches):
            count = maximum(cut.extent, 1)
            matrix, place = (0, matrix) if cut is batches[0] else (matrix // count, matrix % count)
            self._bind(cut, place)

    def _bind(self, cut: PanelAxis, place: Int) -> None:
        self.scope.add(flow.Let(var=cut.start, value=place * cut.size))
        self.scope.add(flow.Let(var=cut.length, value=minimum(cut.size, cut.extent - symbol(cut.start))))
