"""Reductions along the last axis, and perhaps along the one before it too.

Each level of BlockReduce leaves one number for each block of a row, until one more instruction can finish.
"""

from __future__ import annotations

from typing import Any

from xdsl.ir import SSAValue

from ascdsl.builtins import IDENTITY
from ascdsl.passes.tile.contiguous_rows import each_row_call
from ascdsl.passes.tile.emitter import Tile
from ascdsl.passes.tile.lower_reductions.halving import Halving, Stretches
from ascdsl.symbolic.expr import Int, align, call, ceildiv, eq, le, lt, maximum, minimum, real, select

FEW_ROWS = 6  # up to here, WholeReduce is quicker than waiting for a second BlockReduce


class AlongRows:
    def __init__(self, halving: Halving, target: Tile, source: Tile) -> None:
        self.halving, self.target, self.source = halving, target, source
        emitter = self.emitter = halving.emitter
        self.block, self.lanes = emitter.per_block, emitter.lanes
        self.rows, self.all_rows = halving.rows(source.axes[:-1])
        # How many successive rows make one result.
        self.stacked, self.all_stacked = halving.rows(source.axes[len(target.axes) : -1])
        emitter.limit(self.block * self.all_rows)
        self.length, self.pitch = emitter.axes.count(source.axes[-1]), source.layout.pitch or 0
        if source.layout.contiguous:  # a row may start anywhere in its first block
            self.length = self.pitch = self.length + self.block - 1
        # Levels take turns to write the two parts of the scratch buffer. The last may read on for a repeat.
        first, second = (align(ceildiv(self.pitch, n), self.block) for n in (self.block, self.lanes))
        self.second = emitter.let("second_part", self.all_rows * first)
        size = self.second + self.all_rows * select(lt(self.lanes, self.pitch), second, 0)
        size += self.lanes * self.all_stacked
        self.scratch = emitter.scratch("f32", size, f"{target.name}_partial")

    def name(self, family: str) -> str:
        return family + self.halving.function.title()

    def emit(self) -> None:
        emitter, second, block = self.emitter, self.second, self.block
        bits = block.bit_length() - 1  # that each level takes off the length

        def left_after(levels: Int) -> Int:
            return emitter.let("length_left", ceildiv(self.length, call("shl", block, bits * levels)))

        if self.source.layout.contiguous:
            self.contiguous_level()
        else:
            self.level(self.source.buffer, 0, self.pitch, self.length, 0)
        # WholeReduce finishes a repeat of each row, and BlockReduce a block.
        few = emitter.let("few_rows", le(self.all_rows, FEW_ROWS))
        finished = select(few, self.lanes.bit_length(), block.bit_length())
        levels = emitter.let("levels", maximum(call("log2ceil", self.length) - finished, 0) // bits)
        with emitter.loop("level", levels) as done:
            left = left_after(done)
            self.level(self.scratch, done % 2 * second, align(left, block), left, (done + 1) % 2 * second)
        self.finish(levels % 2 * second, left_after(levels), few)

    def level(self, source: SSAValue, start: Int, pitch: Int, length: Int, target: Int) -> None:
        """First the whole repeats, by rows or by strips as takes fewer calls, and then each row's tail."""
        emitter, rows, block, lanes = self.emitter, self.rows, self.block, self.lanes
        most, label = emitter.geometry.max_repeats, next(self.halving.labels)

        def reduce(to: Int, of: Int, **fields: Any) -> None:
            at = (target + to, start + of)
            emitter.call(self.name("BlockReduce"), self.scratch, source, at=at, disjoint=label, **fields)

        strips, blocks = (
            emitter.let("strips", length // lanes),
            ceildiv(length, lanes),
        )  # blocks that a row leaves
        if rows == 1:
            reduce(0, 0, mask=lanes, repeats=strips)
        else:
            by_rows, repeat = lt(rows, strips), emitter.geometry.blocks
            by_rows, blocks = emitter.let("by_rows", by_rows), emitter.let("result_blocks", blocks)
            with emitter.each("call", minimum(rows, strips)) as number:
                to, of = (
                    number * select(by_rows, block * blocks, block),
                    number * select(by_rows, pitch, lanes),
                )
                strides = (select(by_rows, 1, blocks), select(by_rows, repeat, pitch // block))
                reduce(to, of, mask=lanes, repeats=maximum(rows, strips), strides=strides)
        # Only the tile itself may have more rows than one call has repeats.
        batches = select(eq(length % lanes, 0), 0, 1 if source is self.scratch else ceildiv(rows, most))
        with emitter.each("tail", batches) as batch:
            row, steps = batch * most, (blocks, pitch // block) if rows != 1 else ()
            to, of = block * (row * blocks + strips), row * pitch + lanes * strips
            reduce(to, of, mask=length % lanes, repeats=minimum(rows - row, most), strides=steps)

    def contiguous_level(self) -> None:
        emitter, source, block = self.emitter, self.source, self.block
        pitch = block * emitter.let("result_blocks", ceildiv(self.length, self.lanes))
        # Some rows reach into one block fewer than others, and a block with no lane on writes nothing.
        identity, count = real(IDENTITY[self.halving.function]), align(self.rows * pitch, self.lanes)
        emitter.dense_call("Duplicate", self.scratch, scalar=identity, count=count)
        with each_row_call(emitter, source.axes) as each:
            to = each.row_at(emitter.axes.row_major(source.axes[:-1], pitch)) + block * each.strip
            at = (to, each.row_at(source.layout.strides) + each.start)
            strides = (pitch, source.layout.strides[-2])
            emitter.call(
                self.name("BlockReduce"), self.scratch, source.buffer, at=at, strides=strides, **each.fields
            )

    def finish(self, start: Int, left: Int, few: Int) -> None:
        emitter, target, block, all_stacked = self.emitter, self.target, self.block, self.all_stacked
        pitch = block * ceildiv(left, block)
        count, step = self.halving.rows(target.axes)[0], all_stacked * pitch
        if self.stacked != 1:
            self.halving._replace(planes=count).in_place(
                Stretches(self.scratch, step, start), self.stacked, pitch
            )
        planes: Int = 1
        steps: tuple[Int, Int] = (0, 0)
        if len(target.axes) > 1 and target.layout.pitch is not None:  # the results go to padded rows
            planes, count = self.halving.rows(target.axes[:-1])[0], emitter.axes.count(target.axes[-1])
            steps = target.layout.pitch, emitter.axes.size(target.axes[-1]) * step
        repeat = emitter.geometry.blocks
        by_repeats = {"mask": left, "repeats": count, "strides": (1, step // block)}
        by_blocks = {
            "bits": (call("block_lanes", minimum(left, block)), 0),
            "repeats": ceildiv(count, repeat),
            "blocks": (1, all_stacked),
            "strides": (1, repeat * all_stacked),
        }
        for is_few in emitter.branches(few):
            name = self.name("WholeReduce" if is_few else "BlockReduce")
            fields: dict[str, Any] = by_repeats if is_few else by_blocks
            with emitter.each("plane", planes) as plane:
                emitter.call(
                    name,
                    target.buffer,
                    self.scratch,
                    at=(plane * steps[0], start + plane * steps[1]),
                    **fields,
                )
