"""Reductions along the last axis, and perhaps along the one before it too.

Each level of BlockReduce leaves one number for each block of a row. Only the first level meets the tile's
padding, and so needs a tail. It writes rows of partial results that are filled up with the identity, to a
pitch that lets each later level be one call over all of them:

    1000 elements  =>  125 and 3 of filling  =>  16  =>  2, in one block  =>  1
"""

from __future__ import annotations

from typing import Any

from xdsl.ir import SSAValue

from ascdsl.builtins import IDENTITY
from ascdsl.dialects.base import Shape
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
        needed = {level: lt(block**level, self.partials) for level in MIDDLE_LEVELS}
        self.levels = self.let("levels", total(select(each, 1, 0) for each in needed.values()))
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
        with self.emitter.routine("reduce_partials"):
            self.last_level(self.middle_levels())

    def fill(self) -> None:
        identity = real(IDENTITY[self.halving.function])
        self.emitter.call(
            "Duplicate", self.scratch, at=[self.start], scalar=identity, mask=self.lanes, repeats=self.repeats
        )

    def first_level(self) -> None:
        """First the whole repeats, and then each row's tail."""
        emitter, rows, block, lanes = self.emitter, self.rows, self.block, self.lanes
        strips, tail = self.let("strips", self.length // lanes), self.let("tail", self.length % lanes)
        read = select(lt(0, self.levels), self.pitch, self.partials)  # by the next level, of each row
        needs_filling = self.let(
            "needs_filling", le(self.length, self.let("ragged_up_to", block * (read - 1)))
        )
        label = next(self.halving.labels)

        def reduce(to: Int, of: Int, **fields: Any) -> None:
            self.reduce(self.scratch, self.source.buffer, at=(self.start + to, of), disjoint=label, **fields)

        if needs_filling != 0:
            with emitter.when(needs_filling):
                self.fill()
        if rows == 1:
            with emitter.routine("reduce_blocks_of_row"):
                reduce(0, 0, mask=lanes, repeats=strips)
                with emitter.when(ne(tail, 0)):
                    reduce(block * strips, lanes * strips, mask=tail)
            return
        pitches, most = (self.pitch, self.source.layout.pitch or 0), emitter.geometry.max_repeats
        down = (self.pitch // block, pitches[1] // block)
        calls, repeats, steps, strides = self.whole_repeats(strips, pitches)
        # Only rows that are shorter than a repeat can be more than one call has repeats.
        batches = self.let("tail_calls", select(eq(tail, 0), 0, ceildiv(rows, most)))
        with emitter.routine("reduce_blocks"):
            with emitter.each("call", calls) as number:
                reduce(number * steps[0], number * steps[1], mask=lanes, repeats=repeats, strides=strides)
            with emitter.each("batch", batches) as batch:
                row = emitter.let("first_row", most * batch)
                to, of = row * pitches[0] + block * strips, row * pitches[1] + lanes * strips
                reduce(to, of, mask=tail, repeats=minimum(rows - row, most), strides=down)

    def whole_repeats(self, strips: Int, pitches: tuple[Int, Int]) -> tuple[Int, Int, Shape, Shape]:
        """The calls, their repeats, the steps between them and their strides.

        One call takes rows that have no gap between them. Else a call takes a row, or a strip of every row.
        """
        rows, block, lanes, (to, of) = self.rows, self.block, self.lanes, pitches
        at_once = self.let("reduce_at_once", every(eq(of, lanes * strips), eq(of, block * to)))
        by_strips = self.let("reduce_by_strips", every(negate(at_once), le(strips, rows)))

        def choose(name: str, a_strip: Int, a_row: Int) -> Int:
            return self.let(f"reduce_{name}", select(by_strips, a_strip, a_row))

        return (
            choose("calls", strips, select(at_once, 1, rows)),
            choose("repeats", rows, select(at_once, rows * strips, strips)),
            (choose("step", block, to), choose("src_step", lanes, of)),
            (choose("stride", to // block, 1), choose("src_stride", of // block, lanes // block)),
        )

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
        for level in MIDDLE_LEVELS:
            fields: dict[str, Any] = {"at": (0, self.second) if level % 2 else (self.second, 0)}
            if level == 1:  # a row takes one repeat, which may run on into the next rows
                fields |= {"repeats": self.rows, "strides": (1, self.let("last_blocks", pitch // block))}
            elif level == MIDDLE_LEVELS[0]:
                fields["repeats"] = self.repeats
            else:
                fields["repeats"] = self.let(f"level_{level}_repeats", self.rows * pitch // self.lanes)
            if (is_needed := le(level, self.levels)) != 0:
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
