"""Reductions along the last axis, and perhaps along the one before it too.

Each level of BlockReduce leaves one number for each block of a row. Only the first level meets the tile's
padding, and so needs a tail. It writes rows of partial results that are filled up with the identity, to a
pitch that lets each later level be one call over all of them:

    1000 elements  =>  125 and 3 of filling  =>  16  =>  2, in one block  =>  1
"""

from __future__ import annotations

from typing import Any, NamedTuple

from xdsl.ir import SSAValue

from ascdsl.builtins import IDENTITY
from ascdsl.passes.scope import HOST
from ascdsl.passes.tile.contiguous_rows import each_row_call
from ascdsl.passes.tile.emitter import Tile
from ascdsl.passes.tile.lower_reductions.halving import Halving, Stretches
from ascdsl.symbolic.expr import (
    Int,
    align,
    call,
    ceildiv,
    either,
    eq,
    every,
    le,
    lt,
    maximum,
    minimum,
    ne,
    negate,
    real,
    select,
    total,
)

MIDDLE_LEVELS = (3, 2, 1)  # each is for rows of more than 8**level partial results; no buffer has more


class _Calls(NamedTuple):
    calls: Int
    steps: tuple[Int, Int]  # from one call to the next, in its destination and in its source
    fields: dict[str, Any]


class AlongRows:
    def __init__(self, halving: Halving, target: Tile, source: Tile) -> None:
        self.halving, self.target, self.source = halving, target, source
        emitter = self.emitter = halving.emitter
        block, lanes = self.block, self.lanes = emitter.per_block, emitter.lanes
        self.stem = emitter.axes.label(source.axes[-1])
        self.rows = emitter.let("tile_rows", emitter.axes.elements(source.axes[:-1]))
        self.stacked = source.axes[len(target.axes) : -1]  # along which successive rows make one result
        self.length, longest = emitter.axes.count(source.axes[-1]), emitter.axes.size(source.axes[-1])
        if source.layout.contiguous:  # a row may start anywhere in its first block
            longest += block - 1

        self.partials = self.let("partials", ceildiv(longest, block))
        self.is_long = emitter.axes.is_long(source.axes[-1])
        needed = {level: lt(block**level, self.partials) for level in MIDDLE_LEVELS}
        needed |= dict.fromkeys(MIDDLE_LEVELS[1:] if self.is_long else (), 1)
        self.levels = self.let("levels", total(select(each, 1, 0) for each in needed.values()))
        self.needed = {level: 1 if each == 1 else le(level, self.levels) for level, each in needed.items()}
        pitch = align(self.partials, block)
        for level in sorted(needed)[1:]:
            pitch = select(needed[level], align(self.partials, block**level), pitch)
        self.pitch = self.let("partial_pitch", pitch)
        self.repeats = self.let("partial_repeats", ceildiv(self.rows * self.pitch, lanes))

        # Levels take turns to write the two parts of the scratch buffer, so that the last reads the first.
        larger, smaller = lanes * self.repeats, block * maximum(self.repeats, self.rows)
        starts_second = eq(self.levels % 2, 1)
        self.second = self.let("second_part", select(starts_second, smaller, larger))
        self.start = self.let("partial_start", select(starts_second, self.second, 0))
        spare = lanes * emitter.axes.elements(self.stacked)  # a level may read on for a repeat
        size = larger + select(needed[1], smaller, 0) + spare
        self.scratch = emitter.scratch("f32", size, f"{target.name}_partial")

    def let(self, name: str, value: Int) -> Int:
        return self.emitter.let(f"{self.stem}_{name}", value)

    def reduce(self, target: SSAValue, source: SSAValue, **fields: Any) -> None:
        self.emitter.call("BlockReduce" + self.halving.function.title(), target, source, **fields)

    def emit(self) -> None:
        if self.source.layout.contiguous:
            self.contiguous_level()
        else:
            self.first_level()
        with self.emitter.routine("reduce_many_partials" if self.is_long else "reduce_partials"):
            self.last_level(self.middle_levels())

    def fill(self) -> None:
        identity = real(IDENTITY[self.halving.function])
        self.emitter.call(
            "Duplicate", self.scratch, at=[self.start], scalar=identity, mask=self.lanes, repeats=self.repeats
        )

    def first_level(self) -> None:
        """First the whole repeats, and then each row's tail."""
        emitter, block, lanes = self.emitter, self.block, self.lanes
        strips, tail = self.let("strips", self.length // lanes), self.let("tail", self.length % lanes)
        read = select(self.needed[1], self.pitch, self.partials)  # by the next level, of each row
        is_ragged = self.let("is_ragged", le(self.length, self.let("ragged_up_to", block * (read - 1))))
        if self.rows == 1:
            routine, whole = "reduce_blocks_of_row", _Calls(1, (0, 0), {"mask": lanes, "repeats": strips})
            rest: dict[str, Any] = {"at": (self.start + block * strips, lanes * strips), "mask": tail}
        else:
            routine = "reduce_blocks_of_long_rows" if self.is_long else "reduce_blocks"
            whole, rest = self.calls_over_rows(strips, tail)
        if is_ragged != 0:
            with emitter.when(is_ragged):
                self.fill()
        buffers, label = (self.scratch, self.source.buffer), next(self.halving.labels)
        with emitter.routine(routine):
            with emitter.each("call", whole.calls) as number:
                at = (self.start + number * whole.steps[0], number * whole.steps[1])
                self.reduce(*buffers, at=at, disjoint=label, **whole.fields)
            if tail != 0:
                with emitter.when(ne(tail, 0)):
                    self.reduce(*buffers, disjoint=label, **rest)

    def calls_over_rows(self, strips: Int, tail: Int) -> tuple[_Calls, dict[str, Any]]:
        """The calls for the whole repeats, and the fields of the one for the tails.

        One call takes rows that have no gap between them. Otherwise a call takes a row, or a strip of every
        row. Rows that are only a tail may be too many for one call, so batches of them go first.
        """
        rows, block, lanes, most = self.rows, self.block, self.lanes, self.emitter.geometry.max_repeats
        to, of = self.pitch, self.source.layout.pitch or 0
        may_be_short = int(not self.is_long)
        is_short = self.let("is_short", every(may_be_short, lt(of, lanes)))
        axes, axis = self.emitter.axes, self.source.axes[-1]
        is_dense = every(axes.is_full(axis), eq(of, axes.size(axis)), eq(of % lanes, 0), eq(of, block * to))
        at_once = self.let("at_once", is_dense)
        by_strips = self.let(
            "by_strips", every(may_be_short, negate(at_once), le(axes.size(axis) // lanes, rows))
        )
        batches = self.let("batches", select(is_short, (rows - 1) // most, 0))

        def choose(name: str, a_batch: Int, a_strip: Int, a_row: Int) -> Int:
            return self.let(f"reduce_{name}", select(is_short, a_batch, select(by_strips, a_strip, a_row)))

        down = self.let("partial_stride", to // block), self.let("row_stride", of // block)
        whole = _Calls(
            choose("calls", batches, strips, select(at_once, 1, rows)),
            (choose("step", most * to, block, to), choose("src_step", most * of, lanes, of)),
            {
                "repeats": choose("repeats", most, rows, select(at_once, rows * strips, strips)),
                "strides": (
                    choose("stride", down[0], down[0], 1),
                    choose("src_stride", down[1], down[1], lanes // block),
                ),
                **self.first_lanes("reduce_mask", select(is_short, tail, lanes)),
            },
        )
        at = self.start + most * batches * to + block * strips, most * batches * of + lanes * strips
        return whole, {
            "at": (self.let("tail_start", at[0]), self.let("tail_src_start", at[1])),
            "repeats": self.let("tail_rows", rows - most * batches),
            "strides": down,
            **self.first_lanes("tail_mask", tail),
        }

    def first_lanes(self, name: str, count: Int) -> dict[str, Any]:
        """A mask. A core would take a dozen instructions to turn a count into bits, so the host does."""
        if isinstance(count, int) or self.emitter.depth_of(count) != HOST:
            return {"mask": self.let(name, count)}
        return {"bits": (self.let(name, call("lane_range", 0, count)), 0)}

    def contiguous_level(self) -> None:
        """Some rows reach into one block fewer than others, and a block with no lane on writes nothing."""
        emitter, source = self.emitter, self.source
        emitter.limit(self.rows * self.pitch)  # padded rows, being longer than these, need no such limits
        emitter.limits[either(le(self.partials, self.block), le(self.rows, emitter.geometry.max_repeats))] = (
            None
        )
        self.fill()
        with emitter.routine("reduce_contiguous_blocks"), each_row_call(emitter, source.axes) as each:
            to = each.row_at(emitter.axes.row_major(source.axes[:-1], self.pitch)) + self.block * each.strip
            at = (self.start + to, each.row_at(source.layout.strides) + each.start)
            strides = (self.pitch, source.layout.strides[-2])
            self.reduce(self.scratch, source.buffer, at=at, strides=strides, **each.fields)

    def middle_levels(self) -> Int:
        """Until a block is left of each row. Returns how many of its lanes count."""
        emitter, block, pitch = self.emitter, self.block, self.pitch
        for level, is_needed in self.needed.items():
            fields: dict[str, Any] = {"at": (0, self.second) if level % 2 else (self.second, 0)}
            if level == 1:  # a row takes one repeat, which may run on into the next rows
                fields |= {"repeats": self.rows, "strides": (1, self.let("last_blocks", pitch // block))}
            elif level == MIDDLE_LEVELS[0]:
                fields["repeats"] = self.repeats
            else:
                fields["repeats"] = self.let(f"level_{level}_repeats", self.rows * pitch // self.lanes)
            if is_needed != 0:
                with emitter.when(is_needed):
                    self.reduce(self.scratch, self.scratch, mask=self.lanes, **fields)
            pitch = self.let(f"pitch_after_level_{level}", select(is_needed, pitch // block, pitch))
        return minimum(pitch, self.partials)

    def last_level(self, left: Int) -> None:
        """A repeat takes the blocks of eight rows."""
        emitter, target, block, axes = self.emitter, self.target, self.block, self.emitter.axes
        bits = self.let("last_mask", call("block_lanes", left))
        count, stacked = axes.elements(target.axes), axes.elements(self.stacked)
        for axis in self.stacked:
            blocks = Stretches(self.scratch, stacked * block)
            halving = self.halving._replace(planes=self.let("results", count))
            halving.in_place(blocks, axes.count(axis), block, axes.label(axis))
        planes: Int = 1
        steps: tuple[Int, Int] = (0, 0)
        if len(target.axes) > 1 and target.layout.pitch is not None:  # the results go to padded rows
            planes, count = (
                self.let("result_rows", axes.elements(target.axes[:-1])),
                axes.size(target.axes[-1]),
            )
            steps = target.layout.pitch, self.let("result_row_step", count * stacked * block)
        repeat = emitter.geometry.blocks
        fields = {
            "bits": (bits, 0),
            "repeats": self.let("result_repeats", ceildiv(count, repeat)),
            "blocks": (1, stacked),
            "strides": (1, repeat * stacked),
        }
        with emitter.each("plane", planes) as plane:
            self.reduce(target.buffer, self.scratch, at=(plane * steps[0], plane * steps[1]), **fields)
