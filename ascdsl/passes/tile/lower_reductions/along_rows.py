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

        # The levels between the first and the last. A buffer's size limits them to three.
        self.partials = self.let("partials", ceildiv(longest, block))
        needs = [lt(block**level, self.partials) for level in (1, 2, 3)]
        self.levels = self.let("levels", total(select(each, 1, 0) for each in needs))
        by_levels = [align(self.partials, block**level) for level in (1, 2, 3)]
        self.pitch = self.let(
            "partial_pitch", select(needs[2], by_levels[2], select(needs[1], by_levels[1], by_levels[0]))
        )
        self.repeats = self.let("partial_repeats", ceildiv(self.rows * self.pitch, lanes))

        # Levels take turns to write the two parts of the scratch buffer. A level may read on for a repeat.
        self.second = self.let("second_part", lanes * (self.repeats + 1))
        size = self.second + select(needs[0], block * maximum(self.repeats, self.rows), 0)
        size += lanes * emitter.axes.elements(self.stacked)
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
            self.middle_levels()
            self.last_level()

    def fill(self) -> None:
        identity = real(IDENTITY[self.halving.function])
        self.emitter.call("Duplicate", self.scratch, scalar=identity, mask=self.lanes, repeats=self.repeats)

    def first_level(self) -> None:
        """First the whole repeats, and then each row's tail."""
        emitter, rows, block, lanes = self.emitter, self.rows, self.block, self.lanes
        strips, tail = self.let("strips", self.length // lanes), self.let("tail", self.length % lanes)
        needs_filling: Int = 1
        if self.length == emitter.axes.size(self.source.axes[-1]):
            needs_filling = self.let(
                "needs_filling", every(lt(0, self.levels), ne(self.partials, self.pitch))
            )
        label = next(self.halving.labels)

        def reduce(to: Int, of: Int, **fields: Any) -> None:
            self.reduce(self.scratch, self.source.buffer, at=(to, of), disjoint=label, **fields)

        if rows == 1:
            with emitter.routine("reduce_row_blocks"):
                with emitter.when(needs_filling):
                    self.fill()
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
            with emitter.when(needs_filling):
                self.fill()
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
        with emitter.routine("reduce_contiguous_blocks"):
            self.fill()
            with each_row_call(emitter, source.axes) as each:
                to = each.row_at(emitter.axes.row_major(source.axes[:-1], self.pitch))
                at = (to + self.block * each.strip, each.row_at(source.layout.strides) + each.start)
                strides = (self.pitch, source.layout.strides[-2])
                self.reduce(self.scratch, source.buffer, at=at, strides=strides, **each.fields)

    def shrunk(self, number: Int, levels: Int) -> Int:
        return number // call("shl", 1, (self.block.bit_length() - 1) * levels)

    def middle_levels(self) -> None:
        """Until a block is left of each row. A row of less than a repeat still takes one, and runs on."""
        emitter, blocks = self.emitter, self.let("partial_blocks", self.pitch // self.block)
        with emitter.loop("level", self.levels) as level:
            start = emitter.let("level_start", level % 2 * self.second)
            repeats = emitter.let("level_repeats", maximum(self.shrunk(self.repeats, level), self.rows))
            stride = emitter.let("level_stride", minimum(self.shrunk(blocks, level), emitter.geometry.blocks))
            fields = {"mask": self.lanes, "repeats": repeats, "strides": (1, stride)}
            self.reduce(self.scratch, self.scratch, at=(self.second - start, start), **fields)

    def last_level(self) -> None:
        """A repeat takes the blocks of eight rows."""
        emitter, target, block, axes = self.emitter, self.target, self.block, self.emitter.axes
        start = self.let("last_level_start", self.levels % 2 * self.second)
        left = select(eq(self.levels, 0), self.partials, self.shrunk(self.pitch, self.levels))
        bits = self.let("last_level_mask", call("block_lanes", left))
        count, stacked = axes.elements(target.axes), axes.elements(self.stacked)
        for axis in self.stacked:
            blocks = Stretches(self.scratch, stacked * block, start)
            self.halving._replace(planes=self.let("results", count)).in_place(blocks, axes.count(axis), block)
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
            self.reduce(
                target.buffer, self.scratch, at=(plane * steps[0], start + plane * steps[1]), **fields
            )
