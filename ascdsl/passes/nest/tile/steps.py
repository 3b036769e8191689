"""The loops by which a block's cores go through the steps of a stream, and the flags between them.

All three cores run the same loops, and come to the same steps. On coming to one, with n slots:

    cube core      wait for the weights of the step n before, make its sums, report;   make the scores, report
    vector cores   wait for the sums of the step n before, merge them;     wait for the scores, make the weights, report

No flag says that a slot is free. A step's second half is over before the first half of the step n later is
reported, and whoever writes a slot again has waited for that report or made it. The last n steps are followed
by n that have only a second half.

Blocks take the panels back and forth, the last rows first. That evens out work that grows with the row.
"""

from collections.abc import Iterator, Mapping
from contextlib import contextmanager

from ascdsl.dialects import cube, flow, segments
from ascdsl.dialects.base import ops
from ascdsl.dialects.products import PanelAxis
from ascdsl.dialects.steps import Steps
from ascdsl.passes.nest.tile.segments import read_integer, rows_of
from ascdsl.passes.scope import HOST, Scope
from ascdsl.symbolic.expr import (
    CORE,
    Int,
    align,
    ceildiv,
    either,
    eq,
    every,
    le,
    lt,
    maximum,
    minimum,
    negate,
    product,
    select,
    substitute,
    symbol,
)
from ascdsl.targets.chip import VECTOR_CORES

_SCORES, _WEIGHTS, _SUMS = 4, 5, 6  # the ids of the flags that report them ready
PART_UNIT = 32  # keys


class StepLoops:
    def __init__(self, steps: Steps, scope: Scope, task: flow.Task) -> None:
        self.steps, self.scope, self.task, self.kernel = steps, scope, task, flow.kernel_of(steps)
        self.block = CORE if task.is_cube else scope.let("own_block", CORE // VECTOR_CORES)
        self.known: dict[str, Int] = {steps.own.block: self.block}  # for the loop's names, at the newest step

    def halves(self) -> Iterator[bool]:
        """For `for lags in loops.halves()`: each turn writes one half, in which the loop's names are bound."""
        steps, scope, is_cube, own = self.steps, self.scope, self.task.is_cube, self.steps.own
        with self._each_panel() as (is_real, is_over), self._each_step(is_real, is_over):
            turn = scope.running("steps_done", 1)
            self._know(steps.var, self.block * steps.slots + turn % steps.slots)
            lagging = {name: self._earlier(name, value, steps.slots) for name, value in self.known.items()}
            starts_anew = either(self.known[own.is_first], is_over)
            lagging[own.is_last] = self._earlier(own.is_last, starts_anew, steps.slots - 1)
            with scope.when(le(steps.slots, turn)):
                self._bind(lagging)
                scope.add(cube.CrossCoreWait(id=_WEIGHTS if is_cube else _SUMS))
                yield True
                self._report(_SUMS, is_cube)
            with scope.when(negate(is_over)):
                self._bind(self.known)
                if not is_cube:
                    scope.add(cube.CrossCoreWait(id=_SCORES))
                yield False
                self._report(_SCORES if is_cube else _WEIGHTS, True)

    def _report(self, id: int, is_due: bool) -> None:
        if is_due:
            chip = self.kernel.chip
            core = chip.cube_core if self.task.is_cube else chip.vector_core
            self.scope.add(cube.CrossCoreSet(id=id, pipe=core.store_pipe))

    def _know(self, name: str, value: Int) -> Int:
        self.known[name] = self.scope.let(f"new_{name}", self._at_newest(value))
        return self.known[name]

    def _at_newest(self, value: Int) -> Int:
        return substitute(value, self.known)

    def _earlier(self, name: str, value: Int, lag: int) -> Int:
        is_fixed = self.scope.depth_of(value) == HOST or name in (self.steps.var, self.steps.own.block)
        return value if is_fixed else self.scope.running(f"old_{name}", value, function="earlier", lag=lag)

    def _bind(self, values: Mapping[str, Int]) -> None:
        for name, value in values.items():
            self.scope.add(flow.Let(var=name, value=value))

    @contextmanager
    def _each_segment(self) -> Iterator[Int]:
        """Gives whether it is the last."""
        if not isinstance(loop := segments.binders(self.kernel).get(self.steps.segments), segments.Loop):
            yield 1
            return
        with self.scope.inside(op := flow.For(var=self.scope.names.fresh("segment"), stop=loop.count)):
            number = self.known[loop.var] = symbol(op.var)
            for name, value in zip((loop.start, loop.length), rows_of(loop, number, self.scope), strict=True):
                self._know(name, value)
            self._read(loop.var, 1)
            yield eq(number + 1, loop.count)

    def _read(self, owner: str, is_real: Int) -> None:
        for op in ops(self.kernel.body):
            if isinstance(op, segments.Read) and op.segments == owner:
                at, typical = select(is_real, self._at_newest(op.at), 0), self._at_newest(op.typical)
                self._know(op.var, read_integer(op, at, typical, self.scope))

    @contextmanager
    def _each_panel(self) -> Iterator[tuple[Int, Int]]:
        """Gives whether the block has one in this round, and whether all rounds are over."""
        steps, scope, let, blocks = self.steps, self.scope, self.scope.let, self.steps.blocks
        *batches, outer, inner, columns, _ = steps.cuts
        cuts = [*batches, columns._replace(extent=maximum(columns.extent, 1)), outer, inner]
        with self._each_segment() as is_last:
            counts = [
                let(f"{cut.start}_panels", ceildiv(maximum(self._at_newest(cut.extent), 0), cut.size))
                for cut in cuts
            ]
            items = let("panels", product(counts) * steps.splits)
            dealt = scope.running("panels_before", items) if steps.segments else 0
            end = let("panels_after", dealt + items)
            loop = flow.For(
                var=scope.names.fresh("round"),
                start=dealt // blocks * blocks,
                stop=end + is_last * blocks,
                step=blocks,
            )
            with scope.inside(loop):
                first = symbol(loop.var)
                place = let("place", first + select(first // blocks % 2, blocks - 1 - self.block, self.block))
                is_over, is_real = (
                    let("is_over", every(is_last, le(end, first))),
                    let("is_real", every(le(dealt, place), lt(place, end))),
                )
                with scope.when(either(is_real, is_over)):
                    self._go_to(cuts, counts, let("panel", select(is_real, end - 1 - place, 0)))
                    yield is_real, is_over

    def _go_to(self, cuts: list[PanelAxis], counts: list[Int], number: Int) -> None:
        steps, let = self.steps, self.scope.let
        self._know(steps.own.part, number % steps.splits)
        number = let("rest", number // steps.splits)
        for cut, count in reversed(list(zip(cuts, counts, strict=True))):
            count = let(f"{cut.start}_choices", maximum(count, 1))
            start = self._know(
                cut.start, (number if cut is cuts[0] else number % count) * cut.size if count != 1 else 0
            )
            self._know(cut.length, 1 if cut.size == 1 else minimum(cut.size, cut.extent - start))
            number = let("rest", number // count)

    @contextmanager
    def _each_step(self, is_real: Int, is_over: Int) -> Iterator[None]:
        steps, scope, let, keys = self.steps, self.scope, self.scope.let, self.steps.cuts[-1]
        self._read(steps.var, is_real)
        visible = steps.visible
        first, end = (visible.first, visible.end) if visible else (0, keys.extent)
        first = let("keys_from", self._at_newest(first))
        length = let("keys_seen", maximum(self._at_newest(end) - first, 0))
        if steps.splits != 1:
            each = let("keys_in_part", align(ceildiv(length, steps.splits), PART_UNIT))
            before = let("keys_before", minimum(self.known[steps.own.part] * each, length))
            first, length = (
                let("part_from", first + before),
                let("part_length", minimum(each, length - before)),
            )
        count = select(is_over, steps.slots, maximum(ceildiv(length, keys.size), 1))
        with scope.inside(loop := flow.For(var=scope.names.fresh("step"), stop=let("steps", count))):
            done = symbol(loop.var) * keys.size
            self._know(keys.start, first + done)
            self._know(keys.length, maximum(minimum(keys.size, length - done), 0))
            is_first = self._know(steps.own.is_first, eq(done, 0))
            is_seen = let("is_seen", self._at_newest(visible.some)) if visible else 1
            if visible:
                self._know(visible.var, visible.all)
            self._know(keys.length, select(is_seen, self.known[keys.length], 0))
            if not self.task.is_cube:
                self._take_own_rows()
            with scope.when(either(is_seen, is_first, is_over)):
                yield

    def _take_own_rows(self) -> None:
        """Half of the outer axis, or of the inner one where that has a single position."""
        *_, outer, inner, _, _ = self.steps.cuts
        known, member, let = self.known, self.scope.let("member", CORE % VECTOR_CORES), self.scope.let
        by_outer, skipped = let("halves_outer", lt(1, known[outer.length])), list[Int]()
        for cut, is_halved in ((outer, by_outer), (inner, negate(by_outer))):
            half = let("half", select(is_halved, ceildiv(known[cut.length], VECTOR_CORES), 0))
            skipped.append(let("skipped", member * half))
            own = select(is_halved, minimum(half, known[cut.length] - skipped[-1]), known[cut.length])
            self._know(cut.start, known[cut.start] + skipped[-1])
            self._know(cut.length, own)
        self._know(self.steps.own.first_row, skipped[0] * known[inner.length] + skipped[1])
