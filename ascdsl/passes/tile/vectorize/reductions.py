"""Reductions of a tile. They are trees, so rounding errors grow only with the logarithm."""

from __future__ import annotations

from xdsl.ir import SSAValue

from ascdsl.builtins import IDENTITY
from ascdsl.dialects.base import Shape
from ascdsl.passes.tile.vectorize.emitter import Emitter, Local, Value
from ascdsl.passes.tile.vectorize.folds import Folder, Runs, across_rows
from ascdsl.passes.tile.vectorize.moves import dense
from ascdsl.passes.tile.vectorize.walks import phases
from ascdsl.symbolic.expr import (
    Int,
    align,
    call,
    ceildiv,
    eq,
    le,
    lt,
    maximum,
    minimum,
    negate,
    product,
    real,
    select,
    total,
)
from ascdsl.targets.atlas_a2 import MAX_REPEATS, MAX_TILE

FEW_ROWS = 6  # up to here, WholeReduce is quicker than waiting for a second BlockReduce


def reduce(emitter: Emitter, function: str, value: Value, kept: Shape) -> Local:
    assert isinstance(value, Local)
    value = dense(emitter, value, value.axes)
    along_lanes = value.axes[-1] not in kept
    # The axis next to the lanes is cheaper to fold once its rows have shrunk to a block.
    for axis in value.axes[: -2 if along_lanes else -1]:
        if axis not in kept:
            value = across_rows(emitter, function, value, axis)
    return _AlongLanes(emitter, function, value, kept).result() if along_lanes else value


class _AlongLanes:
    """Each BlockReduce leaves an eighth of a row, until one more instruction can finish it."""

    def __init__(self, emitter: Emitter, function: str, value: Local, kept: Shape) -> None:
        self.emitter, self.scope, self.layouts = emitter, emitter.scope, emitter.layouts
        self.function, self.value, self.kept = function, value, kept
        self.rows, self.all_rows = self.layouts.rows(value.axes[:-1])
        emitter.limits[le(8 * self.all_rows, MAX_TILE)] = None
        self.length, self.pitch = self.layouts.count(value.axes[-1]), self.layouts.pitch(value.axes[-1])
        if self.layouts.is_seamless(value.axes):  # a row may start at any place in its first block
            self.length = self.pitch = self.length + 7
        pitch = self.pitch
        # Levels take turns to write the two parts of the scratch buffer.
        self.second = self.scope.let("second_part", self.all_rows * align(ceildiv(pitch, 8), 8))
        second_size = self.all_rows * select(lt(64, pitch), align(ceildiv(pitch, 64), 8), 0)
        self.scratch = emitter.scratch("f32", self.second + second_size + 64 * self.stacked[1], "partial")

    @property
    def stacked(self) -> tuple[Int, Int]:
        """How many successive rows make one result: in the current tile, and in a full one."""
        return self.layouts.rows(self.value.axes[len(self.kept) : -1])

    def level(self, source: SSAValue, start: Int, pitch: Int, length: Int, target: Int) -> None:
        emitter, scope, rows = self.emitter, self.scope, self.rows
        name, operands = "BlockReduce" + self.function.title(), (self.scratch, source)
        shorter = scope.let("next_pitch", 8 * ceildiv(length, 64))
        strips, together = scope.let("strips", length // 64), emitter.group()
        by_rows = scope.let("by_rows", lt(rows, strips))
        with scope.loop("i", minimum(rows, strips), parallel=True) as i:
            at = (target + i * select(by_rows, shorter, 8), start + i * select(by_rows, pitch, 64))
            strides = (select(by_rows, 1, shorter // 8), select(by_rows, 8, pitch // 8))
            repeats = maximum(rows, strips)
            emitter.instruction(
                name, *operands, at=at, mask=64, repeats=repeats, strides=strides, group=together
            )
        batches = select(eq(length % 64, 0), 0, 1 if source is self.scratch else ceildiv(rows, MAX_REPEATS))
        with scope.loop("i", scope.let("tails", batches), parallel=True) as i:
            row = i * MAX_REPEATS
            emitter.instruction(
                name,
                *operands,
                at=(target + row * shorter + 8 * strips, start + row * pitch + 64 * strips),
                mask=length % 64,
                repeats=minimum(rows - row, MAX_REPEATS),
                strides=(shorter // 8, pitch // 8),
                group=together,
            )

    def seamless_level(self) -> None:
        emitter, layouts, value = self.emitter, self.layouts, self.value
        shorter = self.scope.let("next_pitch", 8 * ceildiv(self.length, 64))
        # Some rows reach into one block fewer than others, and a block with no lane on writes nothing.
        emitter.instruction(
            "Duplicate",
            self.scratch,
            scalar=real(IDENTITY[self.function]),
            count=self.scope.let("lanes", align(self.rows * shorter, 64)),
        )
        sizes = [layouts.size[axis] for axis in value.axes[:-1]]
        with phases(layouts, value.axes, 8) as phase:
            row = total(phase.index[axis] * product(sizes[k + 1 :]) for k, axis in enumerate(value.axes[:-1]))
            emitter.instruction(
                "BlockReduce" + self.function.title(),
                self.scratch,
                value.buffer,
                at=(row * shorter + 8 * phase.strip, phase.at(value.layout)),
                strides=(shorter, layouts.size[layouts.lane]),
                **phase.fields,
            )

    def result(self) -> Local:
        emitter, scope, layouts, second = self.emitter, self.scope, self.layouts, self.second
        length = self.length
        stacked, all_stacked = self.stacked

        def left_after(levels: Int) -> Int:
            return scope.let("left", ceildiv(length, call("shl", 8, 3 * levels)))

        few = scope.let("few_rows", le(self.all_rows, FEW_ROWS))
        if layouts.is_seamless(self.value.axes):
            self.seamless_level()
        else:
            self.level(self.value.buffer, 0, self.pitch, length, 0)
        levels = scope.let("levels", maximum(call("log2ceil", length) - select(few, 7, 4), 0) // 3)
        with scope.loop("level", levels) as done:
            left = left_after(done)
            self.level(self.scratch, done % 2 * second, align(left, 8), left, (done + 1) % 2 * second)
        start, left = scope.let("last_part", levels % 2 * second), left_after(levels)
        pitch = scope.let("last_pitch", align(left, 8))
        count = layouts.rows(self.kept)[0]
        if stacked != 1:
            Folder(emitter, self.function, count).fold(
                Runs(self.scratch, all_stacked * pitch, start), stacked, pitch
            )

        result, step = emitter.buffer("f32", self.kept), all_stacked * pitch
        groups: Int = 1
        targets: Int = 0
        sources: Int = 0
        if len(self.kept) > 1 and self.kept[-1] in layouts.padded:
            groups, count = layouts.rows(self.kept[:-1])[0], layouts.count(self.kept[-1])
            targets, sources = result.layout.strides[-2], layouts.size[self.kept[-1]] * step
        together = emitter.group()

        def finish(name: str, **fields: object) -> None:
            with scope.loop("group", groups, parallel=True) as group:
                at = (group * targets, start + group * sources)
                emitter.instruction(
                    name + self.function.title(), result.buffer, self.scratch, at=at, group=together, **fields
                )

        with scope.when(few):
            finish("WholeReduce", mask=left, repeats=count, strides=(1, step // 8))
        with scope.when(negate(few)):
            lanes = scope.let("live_lanes", call("block_lanes", minimum(left, 8)))
            strides = {"blocks": (1, all_stacked), "strides": (1, 8 * all_stacked)}
            finish("BlockReduce", bits=(lanes, 0), repeats=scope.let("groups", ceildiv(count, 8)), **strides)
        return result
