"""Turn each ranking into Sort32 and levels of MrgSort, and each pick into Gather.

Needs buffers. Guarantees that a merge takes no more of a run than the result has room for, so that a top-k
does less work at each level than a sort does.

Before:  tile.rank_into %order, %keys, %positions
After:   <pad each row of keys with -inf>;  vec.Sort32 %records, %keys, %positions
         flow.for (var="level") { vec.MrgSort <four runs, into the other half of %records> }
         vec.Gather %order, %records, <where the first payloads of each row are>
"""

import math
from collections.abc import Iterator
from contextlib import AbstractContextManager, ExitStack, contextmanager
from typing import cast

from xdsl.ir import SSAValue

from ascdsl.dialects import flow, lowered
from ascdsl.dialects.base import Shape
from ascdsl.dtypes import BYTES
from ascdsl.passes.kernel_pass import KernelPass
from ascdsl.passes.scope import TASK
from ascdsl.passes.tile.emitter import Emitter, Tile
from ascdsl.passes.tile.lower_gathers import call_gather
from ascdsl.passes.tile.lower_indexing import weighed
from ascdsl.symbolic.expr import Int, align, call, ceildiv, eq, le, lt, minimum, real, select, total
from ascdsl.targets.instructions import LISTS, RECORD, RUN


class LowerSorts(KernelPass):
    name = "lower-sorts"

    def rewrite(self, kernel: flow.Kernel) -> None:
        for emitter in Emitter.over(kernel):
            for op in emitter.replacing(lowered.RankInto, lowered.PickInto):
                tiles = map(Tile.of, op.operands)
                if type(op) is lowered.PickInto:
                    _pick(emitter, *tiles)
                else:
                    _Ranking(emitter, *tiles).write()


def _gather(emitter: Emitter, target: Tile, source: SSAValue, offsets: SSAValue) -> None:
    lanes = emitter.geometry.lanes(target.dtype)
    buffers = [
        *(emitter.typed(each, target.dtype) for each in (target.buffer, source)),
        emitter.typed(offsets, "u32"),
    ]
    call_gather(emitter, buffers, _lanes(emitter, target), align(target.layout.elements or 0, lanes))


def _lanes(emitter: Emitter, tile: Tile) -> Int:
    """Those of the whole repeats that cover it."""
    lanes = emitter.geometry.lanes(tile.dtype)
    return lanes * emitter.covering(tile, lanes, name=f"{tile.name}_repeats")


@contextmanager
def _each_row(emitter: Emitter, rows: Shape, *strides: Shape) -> Iterator[list[Int]]:
    """Where a row starts, for each of these strides."""
    with ExitStack() as loops:
        at = [loops.enter_context(emitter.each("row", emitter.axes.count(axis))) for axis in rows]
        yield [total(index * step for index, step in zip(at, steps, strict=False)) for steps in strides]


def _pick(emitter: Emitter, target: Tile, table: Tile, positions: Tile) -> None:
    """The positions are clamped, since those in the padding are garbage."""
    width, count, rows, emit = (
        BYTES[table.dtype],
        _lanes(emitter, target),
        table.axes[:-1],
        emitter.dense_call,
    )
    offsets = emitter.scratch("i32", target.layout.elements or 0, f"{table.name}_offsets")
    emit("Maxs", offsets, positions.buffer, scalar=0, count=count)
    emit("Mins", offsets, offsets, scalar=emitter.axes.size(table.axes[-1]) - 1, count=count)
    emit("Muls", offsets, offsets, scalar=width, count=count)
    if target.axes == table.axes:  # a call for each row, since a table of where they start would be large
        buffers = map(
            emitter.typed, (target.buffer, table.buffer, offsets), (table.dtype, table.dtype, "u32")
        )
        with _each_row(emitter, rows, target.layout.strides) as at:
            emitter.call("Gather", *buffers, at=at * 3, count=emitter.axes.count(table.axes[-1]))
        return
    if rows:
        steps = [width * table.stride(axis) * (axis in rows) for axis in target.axes]
        emit("Add", offsets, offsets, weighed(emitter, target, steps, f"{table.name}_rows"), count=count)
    _gather(emitter, target, table.buffer, offsets)


def _records(emitter: Emitter, words: Int) -> SSAValue:
    """A task's rankings share one. Were it lent to small values in between, each would need another."""
    with emitter.at_depth(TASK):
        if (buffer := emitter.cached((_Ranking, words))) is None:
            buffer = emitter.frames[-1].cache[_Ranking, words] = emitter.scratch("f32", words, "records")
    return cast(SSAValue, buffer)


class _Ranking:
    """The records have two halves. Each level merges from one into the other, and the last into the first."""

    def __init__(self, emitter: Emitter, target: Tile, keys: Tile, positions: Tile) -> None:
        self.emitter, self.target, self.keys, self.positions = emitter, target, keys, positions
        axes, let, self.rows, along = emitter.axes, emitter.let, keys.axes[:-1], keys.axes[-1]
        self.count = axes.count(along)
        self.kept = axes.count(target.axes[-1]) if len(target.axes) == len(keys.axes) else 1
        self.runs = let("sorted_runs", ceildiv(self.count, RUN))
        self.levels = let("merge_levels", (call("log2ceil", self.runs) + 1) // 2)
        room = align(axes.size(along), RUN)
        emitter.limits[le(room, RUN * emitter.geometry.max_repeats)] = None
        self.steps = axes.row_major(self.rows, let("record_pitch", RECORD * room))
        self.half = let("record_half", RECORD * room * axes.elements(self.rows))
        self.records = _records(emitter, 2 * RECORD * room * axes.elements(self.rows))

    def write(self) -> None:
        emitter, keys = self.emitter, self.emitter.typed(self.keys.buffer, "f32")
        with emitter.routine("sort_rows"):
            if (is_short := lt(0, rest := self.count % RUN)) != 0:
                bits = emitter.let("key_padding", call("lane_range", rest, RUN))
                with emitter.when(is_short), self.each_row() as (_, row):
                    last = row + RUN * (self.runs - 1)
                    emitter.call("Duplicate", keys, at=[last], scalar=real(-math.inf), bits=(bits, 0))
            positions, first = emitter.typed(self.positions.buffer, "u32"), self.half * (self.levels % 2)
            first = emitter.let("first_records", first)
            with self.each_row() as (to, row):
                emitter.call(
                    "Sort32", self.records, keys, positions, at=(first + to, row, 0), repeats=self.runs
                )
            with emitter.loop("level", self.levels) as level:
                self.merge(level)
        self.take_positions()

    def each_row(self) -> AbstractContextManager[list[Int]]:
        """Where it starts among the records, and among the keys."""
        return _each_row(self.emitter, self.rows, self.steps, self.keys.layout.strides)

    def take_positions(self) -> None:
        """As for a pick, only several short rows are worth a table."""
        emitter, target, width = self.emitter, self.target, BYTES["f32"]
        if self.rows and target.axes != self.keys.axes:
            steps = [width * step for step in (*self.steps, RECORD)][: len(target.axes)]
            _gather(emitter, target, self.records, weighed(emitter, target, steps, "payload", width))
            return
        offsets = emitter.scratch("i32", emitter.axes.elements(target.axes[-1:]), "payload_offsets")
        emitter.call("Muls", offsets, self.positions.buffer, scalar=RECORD * width, count=self.kept)
        emitter.call("Adds", offsets, offsets, scalar=width, count=self.kept)
        buffers = map(emitter.typed, (target.buffer, self.records, offsets), ("i32", "i32", "u32"))
        with self.each_row() as (records, row):
            emitter.call("Gather", *buffers, at=(row, records, 0), count=self.kept)

    def merge(self, level: Int) -> None:
        """Each four runs become one. The last group may have fewer, and its last run may be short."""
        emitter, let = self.emitter, self.emitter.let
        merged = let("merged_runs", call("shl", 1, 2 * level))  # that each run is made of by now
        runs, run = let("runs", ceildiv(self.runs, merged)), RUN * merged
        groups, length = let("whole_groups", (runs - 1) // LISTS), let("list_length", minimum(run, self.kept))
        source = let("source_records", self.half * ((self.levels - level) % 2))

        def merge_lists(start: Int, lists: list[Int], lengths: list[Int]) -> None:
            at = [self.half - source + start, *(source + start + RECORD * run * each for each in lists)]
            emitter.call("MrgSort", *[self.records] * len(at), at=at, lengths=tuple(lengths))

        with emitter.when(lt(0, groups)), self.each_row() as (row, _), emitter.each("group", groups) as group:
            merge_lists(row + RECORD * LISTS * run * group, list(range(LISTS)), [length] * LISTS)
        last, start = let("last_list", (runs - 1) % LISTS), let("last_group", RECORD * LISTS * run * groups)
        rest = let("last_length", minimum(RUN * self.runs - run * (runs - 1), self.kept))
        for is_alone in emitter.branches(eq(last, 0)):
            if is_alone:  # adding 0 keeps the bits of an integer
                with self.each_row() as (row, _):
                    words, at = emitter.typed(self.records, "i32"), (self.half - source, source)
                    emitter.call(
                        "Adds",
                        words,
                        words,
                        at=[each + row + start for each in at],
                        scalar=0,
                        count=RECORD * rest,
                    )
                continue
            lists = [0, 1, *(let("list", minimum(number, last)) for number in range(2, LISTS))]
            later = (
                select(lt(number, last), length, select(eq(number, last), rest, 0))
                for number in range(1, LISTS)
            )
            lengths = [length, *(let("in_list", each) for each in later)]
            with self.each_row() as (row, _):
                merge_lists(row + start, lists, lengths)
