"""The loops by which a core reaches its items in a nest over segments.

The segments lie end to end on a line, where each takes its rows and a few more for its fixed costs. Every
core has an equal stretch of the line. It finds the segments that reach into that by bisection, and takes
those of their items whose middles lie within it.

    segment    |  0  |1|           2           |  3  |
    core       |    0    |    1    |    2    |    3  |
"""

from __future__ import annotations

from collections.abc import Callable, Iterator, Sequence
from contextlib import contextmanager
from typing import NamedTuple, cast

from xdsl.ir import SSAValue

from ascdsl.analysis.segments import growth_of
from ascdsl.dialects import flow, nest, segments
from ascdsl.dialects.base import dtype_of, ops
from ascdsl.dtypes import integer_range
from ascdsl.passes.nest.tile.updates import Task
from ascdsl.passes.scope import Scope
from ascdsl.symbolic.expr import (
    CORE,
    Int,
    call,
    ceildiv,
    eq,
    le,
    lt,
    maximum,
    minimum,
    select,
    symbol,
    symbols,
)

SEGMENT_ELEMENTS = 16384  # that a core could move in the time that it takes to start a segment


class _Line(NamedTuple):
    """Places on it count `cores` to a row, so that a core's stretch is as long as the line has rows."""

    by_rows: bool  # if not, all segments are equally long
    first_row: Int
    rows: Int  # in all segments
    fixed: Int  # the further rows that each segment takes
    stretch: Int


def rows_outside(loop: segments.Loop, scope: Scope) -> tuple[Int, Int]:
    """The start and the length of the rows before the first offset, and then of those from the last on."""
    number, name = symbol(loop.var), scope.names.fresh("bound")
    at, bound = number * loop.last_offset, cast(Int, symbol(name))
    if given := loop.given_offsets:
        scope.add(flow.Read(given, var=name, at=0, last=at, highest=True))
        bound = scope.let("clipped", minimum(maximum(call("signed", bound), 0), loop.limit))
    else:
        scope.add(flow.Read(loop.offsets, var=name, at=at))
    return number * bound, select(eq(number, 0), bound, loop.limit - bound)


class SegmentLoops:
    def __init__(self, task: Task, loop: segments.NestLoop, cores: Int) -> None:
        self.task, self.loop, self.cores = task, loop, cores
        self.scope, self.variant, self.takes = task.scope, task.variant, task.variant.op.takes
        self.number, self.start, self.length = map(symbol, (loop.var, loop.start, loop.length))
        self.slots = task.variant.op.slots if task.variant.is_resident else (1, 1)

    @contextmanager
    def each_item(self, items: Int, stores: Sequence[nest.Store]) -> Iterator[tuple[Int, Int]]:
        """Of the `items` that a segment has. Gives one's number, and a count of the turns so far."""
        scope, loop, writer = self.scope, self.loop, self.task.writer
        if not loop.outside:  # which is often empty
            self._compute_shared(stores, lambda value: not writer.varies(value))
        if self.takes == "all":
            self._bound(loop.start, 0)
            self._let(loop.length, self._bound(scope.names.fresh("end_row"), loop.count) - self.start)
            with self._turns(*self._equal_share(items), 0) as found:
                yield found
            return
        line = None if loop.outside else self._line()
        over = self._own_segments(line) if line else flow.For(var=loop.var, stop=loop.count)
        with self.task.trip(over, self.number, self.slots):
            first, end = self._share_on(line, items) if line else self._share_outside(items)
            with scope.when(lt(first, end)):
                self._read_integers()
                self._compute_shared(stores, lambda _: True)
                with self._turns(first, end, self.number) as found:
                    yield found

    @contextmanager
    def _turns(self, first: Int, end: Int, before: Int) -> Iterator[tuple[Int, Int]]:
        """Counting on from a segment's number keeps the slots alternating where each has one item."""
        loop = flow.For(var=self.scope.names.fresh("turn"), stop=self.scope.let("turns", end - first))
        with self.task.trip(loop, turn := symbol(loop.var) + before, self.slots):
            yield self.scope.let("item", first + symbol(loop.var)), turn

    def _compute_shared(self, stores: Sequence[nest.Store], wanted: Callable[[SSAValue], bool]) -> None:
        """What all items share, as far as it is wanted here."""
        variant, writer = self.variant, self.task.writer
        if variant.is_resident and variant.tiled:
            roots = [store.value for store in stores]
            writer.compute(roots, only=lambda value: writer.touched(value) <= variant.held and wanted(value))

    def _let(self, name: str, value: Int) -> None:
        self.scope.add(flow.Let(var=name, value=value))

    def _bound(self, name: str, at: Int) -> Int:
        return symbol(self.scope.add(flow.Read(self.loop.offsets, var=name, at=at)).var)

    def _equal_share(self, items: Int) -> tuple[Int, Int]:
        items = self.scope.let("segment_items", items)
        return (
            self.scope.let("first_item", CORE * items // self.cores),
            self.scope.let("end_item", (CORE + 1) * items // self.cores),
        )

    def _share_outside(self, items: Int) -> tuple[Int, Int]:
        for name, value in zip(
            (self.loop.start, self.loop.length), rows_outside(self.loop, self.scope), strict=True
        ):
            self._let(name, value)
        return self._equal_share(items)

    def _line(self) -> _Line:
        scope, loop, variant = self.scope, self.loop, self.variant
        if all(growth_of(loop, length).per_row == 0 for length in variant.lengths.values()):
            return _Line(by_rows=False, first_row=0, rows=0, fixed=1, stretch=loop.count)
        fixed = ceildiv(SEGMENT_ELEMENTS * loop.limit, maximum(variant.elements, 1))
        fixed = 0 if self.takes == "long" else scope.let("fixed_rows", maximum(fixed, 1))
        first_row = self._bound(scope.names.fresh("first_row"), 0)
        rows = scope.let("live_rows", self._bound(scope.names.fresh("end_row"), loop.count) - first_row)
        return _Line(True, first_row, rows, fixed, scope.let("stretch", rows + fixed * loop.count))

    def _own_segments(self, line: _Line) -> flow.For:
        """Those that reach into this core's stretch. A long one is longer than that, so it is at an end."""
        count = self.loop.count

        def segment_at(name: str, place: Int, least: Int, last: Int) -> Int:
            if not line.by_rows:
                return self.scope.let(name, place // self.cores)
            op = flow.Read(self.loop.offsets, var=self.scope.names.fresh(name), at=least, last=last)
            op.slope, op.most = line.fixed, line.first_row + place // self.cores
            return symbol(self.scope.add(op).var)

        first = segment_at("first_segment", CORE * line.stretch, 0, count)
        furthest = count
        if self.takes != "long":
            most = self.scope.let("most_segments", line.stretch // (self.cores * line.fixed))
            furthest = minimum(first + most + 1, count)
        last = segment_at("last_segment", maximum((CORE + 1) * line.stretch - 1, 0), first, furthest)
        step = maximum(call("signed", last - first), 1) if self.takes == "long" else 1
        return flow.For(var=self.loop.var, start=first, stop=minimum(last + 1, count), step=step)

    def _share_on(self, line: _Line, items: Int) -> tuple[Int, Int]:
        scope, loop, cores = self.scope, self.loop, self.cores
        self._bound(loop.start, self.number)
        self._let(loop.length, self._bound(scope.names.fresh("next_start"), self.number + 1) - self.start)
        is_taken = 1 if self.takes == "each" else self._bind_chunks(line)
        items = scope.let("segment_items", select(is_taken, items, 0))
        span = scope.let("span", cores * (line.by_rows * self.length + line.fixed))
        place = cores * (line.by_rows * (self.start - line.first_row) + line.fixed * self.number)
        before = scope.let("span_before", CORE * line.stretch - place)

        def items_within(name: str, part: Int) -> Int:
            return scope.let(name, (2 * items * minimum(maximum(part, 0), span) + span - 1) // (2 * span))

        signed = call("signed", before)
        return items_within("first_item", signed), items_within("end_item", signed + line.stretch)

    def _bind_chunks(self, line: _Line) -> Int:
        """Gives whether this nest takes the segment. All long ones have at most two chunks for each core."""
        loop, op = self.loop, self.variant.op
        most = self.scope.let(
            "chunk_rows", maximum(ceildiv(line.rows, self.variant.kernel.max_cores), op.chunk_rows, 1)
        )
        if self.takes == "short":
            return le(self.length, most)
        self._let(loop.chunks, ceildiv(self.length, most))
        self._let(loop.first_chunk, 2 * (self.start - line.first_row) // most)
        return lt(most, self.length)

    def _read_integers(self) -> None:
        used = frozenset().union(*(symbols(value) for op in self.variant.ops for value in op.expressions()))
        for op in ops(self.variant.kernel.body):
            if isinstance(op, segments.Read) and op.var in used:
                is_wide = dtype_of(op.tensor) == "i64"
                name = self.scope.names.fresh(f"wide_{op.var}") if is_wide else op.var
                self.scope.add(flow.Read(op.tensor, var=name, at=op.at, typical=op.typical, line=op.line))
                if is_wide:
                    low, high = integer_range("i32")
                    self._let(op.var, minimum(maximum(call("signed", symbol(name)), low), high))
