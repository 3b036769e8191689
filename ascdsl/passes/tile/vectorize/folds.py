"""Reductions across rows: the first half of them is combined with the last, until one row is left."""

from __future__ import annotations

from dataclasses import dataclass, replace

from xdsl.ir import SSAValue

from ascdsl.passes.tile.vectorize.emitter import Emitter, Local
from ascdsl.passes.tile.vectorize.gathers import gather
from ascdsl.passes.tile.vectorize.layout import Layout
from ascdsl.passes.tile.vectorize.moves import copy
from ascdsl.symbolic.expr import Int, call, ceildiv, every, le, lt, maximum, minimum, negate, product, select
from ascdsl.targets.atlas_a2 import MAX_REPEATS

COMBINE = {"sum": "Add", "max": "Max", "min": "Min"}


@dataclass(frozen=True)
class Runs:
    """One run of f32 in each group of rows, `pitch` elements apart."""

    buffer: SSAValue
    pitch: Int
    start: Int = 0

    def plus(self, elements: Int) -> Runs:
        return replace(self, start=self.start + elements)


@dataclass(frozen=True)
class Folder:
    emitter: Emitter
    function: str
    groups: Int

    def combine(self, target: Runs, first: Runs, second: Runs, count: Int, label: int = 0) -> None:
        self.apply(COMBINE[self.function], "f32", [target, first, second], count, label)

    def copy(self, target: Runs, source: Runs, count: Int, label: int = 0) -> None:
        self.apply("Or", "u16", [target, source, source], count, label)

    def apply(self, name: str, as_type: str, runs: list[Runs], count: Int, label: int) -> None:
        """A call for each group, or where runs are many and short, one with a repeat for each group."""
        emitter, scope, groups = self.emitter, self.emitter.scope, self.groups
        buffers, scale = [emitter.view(run.buffer, as_type) for run in runs], 2 if as_type == "u16" else 1
        label = label or emitter.group()
        across: Int = 0
        if groups != 1:
            count = scope.let("run", count)
            fits = every(le(groups, MAX_REPEATS), *(le(run.pitch, 8 * MAX_REPEATS) for run in runs))
            across = scope.let("across", every(lt(count, 64 * groups), fits))
            with scope.when(across), scope.loop("strip", ceildiv(count, 64), parallel=True) as strip:
                emitter.instruction(
                    name,
                    *buffers,
                    at=[scale * (run.start + 64 * strip) for run in runs],
                    mask=scale * minimum(count - 64 * strip, 64),
                    repeats=groups,
                    strides=tuple(run.pitch // 8 for run in runs),
                    group=label,
                )
        with scope.when(negate(across)), scope.loop("group", groups, parallel=True) as group:
            at = [scale * (run.start + group * run.pitch) for run in runs]
            emitter.instruction(name, *buffers, at=at, count=scale * count, group=label)

    def fold(self, rows: Runs, count: Int, width: Int) -> None:
        """In place, until each group's first row is the result. An odd row in the middle waits its turn."""
        scope = self.emitter.scope
        with scope.loop("level", scope.let("levels", call("log2ceil", count))) as level:
            left = scope.let("left", ceildiv(count, call("shl", 1, level)))
            self.combine(rows, rows, rows.plus(ceildiv(left, 2) * width), left // 2 * width)


def across_rows(emitter: Emitter, function: str, value: Local, axis: Int) -> Local:
    layouts, place = emitter.layouts, value.axes.index(axis)
    if axis == layouts.row and layouts.is_seamless(value.axes):
        return _across_seamless_rows(emitter, function, value)
    count, size, width = layouts.count(axis), layouts.size[axis], value.layout.stride(axis)
    groups, all_groups = layouts.rows(value.axes[:place])
    room = emitter.scope.let("half_tile", ceildiv(size, 2) * width)
    halves = Runs(emitter.scratch("f32", all_groups * room, "halves"), room)
    rows, folder, label = Runs(value.buffer, size * width), Folder(emitter, function, groups), emitter.group()

    # Either call may have nothing to do, and must then still point inside its buffers.
    partners, middle = minimum(ceildiv(count, 2), count - 1) * width, (count - 1) // 2 * width
    folder.combine(halves, rows, rows.plus(partners), count // 2 * width, label)
    folder.copy(halves.plus(middle), rows.plus(middle), count % 2 * width, label)
    folder.fold(halves, ceildiv(count, 2), width)

    axes = value.axes[:place] + value.axes[place + 1 :]
    outer = [room * product(layouts.size[a] for a in axes[k + 1 : place]) for k in range(place)]
    firsts = Layout(axes, (*outer, *value.layout.strides[place + 1 :]), room)
    result = emitter.buffer("f32", axes)
    copy(emitter, result, Local(halves.buffer, "f32", firsts))
    return result


def _across_seamless_rows(emitter: Emitter, function: str, value: Local) -> Local:
    """Eight rows at a time, as those start on blocks. Only the last eight are then padded."""
    scope, layouts = emitter.scope, emitter.layouts
    *outer, row, lane = value.axes
    count, length = layouts.count(row), layouts.size[lane]
    groups, all_groups = layouts.rows(tuple(outer))
    room = scope.let("half_tile", ceildiv(layouts.size[row], 16) * 8 * length)
    halves = Runs(emitter.scratch("f32", all_groups * room, "halves"), room)
    rows, folder = (
        Runs(value.buffer, value.layout.strides[-3] if outer else 0),
        Folder(emitter, function, groups),
    )

    eights = scope.let("eights", ceildiv(count, 16))
    paired = scope.let("paired", maximum(count - 8 * eights, 0) * length)
    alone = paired // 8 * 8  # the block in which the rows without a partner start
    half = scope.let("half", 8 * eights * length)
    # Either call may have nothing to do, and must then still point inside its buffers.
    start, partners = minimum(alone, half - 8), select(lt(8, count), half, 0)
    folder.copy(halves.plus(start), rows.plus(start), half - alone)
    folder.combine(halves, rows, rows.plus(partners), paired)
    folder.fold(halves, eights, 8 * length)

    axes = (*outer, layouts.extra_axis("last", 8, minimum(count, 8)), lane)
    padded = gather(emitter, Local(halves.buffer, "f32", layouts.stacked(axes, room)), layouts.of(axes))
    return across_rows(emitter, function, padded, axes[-2])
