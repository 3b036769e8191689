"""Reductions along any axis but the last."""

from __future__ import annotations

from ascdsl.dialects import flow, lowered, vec
from ascdsl.dialects.base import Layout, Shape
from ascdsl.passes.tile.emitter import Emitter, Tile
from ascdsl.passes.tile.lower_reductions.halving import Halving, Stretches
from ascdsl.symbolic.expr import Int, ceildiv, lt, maximum, minimum, select


def across_rows(halving: Halving, target: Tile, source: Tile) -> None:
    """The first halving writes a scratch buffer, and the others work in place there."""
    emitter = halving.emitter
    (position,) = (number for number, axis in enumerate(source.axes) if axis not in target.axes)
    outer, axis, width = source.axes[:position], source.axes[position], source.layout.strides[position]
    planes = emitter.let("planes", emitter.axes.elements(outer))
    halving = halving._replace(planes=planes)
    if source.layout.contiguous and position == len(source.axes) - 2:
        source = _last_rows(halving, source, target.layout.pitch or 0)
        return across_rows(halving, target, source)
    count, size, stem = emitter.axes.count(axis), emitter.axes.size(axis), emitter.axes.label(axis)
    room = emitter.let(f"{stem}_half_plane", ceildiv(size, 2) * width)
    halves = Stretches(emitter.scratch(halving.dtype, planes * room, f"{target.name}_halves"), room)
    plane = size * width if planes == 1 else emitter.let(f"{stem}_plane", size * width)
    rows, label = Stretches(source.buffer, plane), next(halving.labels)

    # Either call may have nothing to do, and must then still point inside its buffers.
    half = emitter.let(f"{stem}_half", ceildiv(count, 2))
    partners = emitter.let(f"{stem}_partners_start", minimum(half, count - 1) * width)
    middle = emitter.let(f"{stem}_middle_start", (half - 1) * width)
    paired = emitter.let(f"{stem}_paired", count // 2 * width)
    alone = emitter.let(f"{stem}_unpaired", count % 2 * width)
    with emitter.routine("reduce_across_rows" if planes == 1 else "reduce_across_rows_of_planes"):
        halving.combine(halves, rows, rows.plus(partners), paired, label)
        halving.copy(halves.plus(middle), rows.plus(middle), alone, label)
        halving.in_place(halves, half, width, stem)

    strides = (*emitter.axes.row_major(outer, room), *source.layout.strides[position + 1 :])
    firsts = Layout(strides, pitch=source.layout.pitch, contiguous=source.layout.contiguous)
    move(emitter, target, Tile(halves.buffer, halving.dtype, target.axes, firsts), "copy")


def _last_rows(halving: Halving, source: Tile, pitch: Int) -> Tile:
    """Contiguous rows are halved in groups that are whole blocks. Only the last group is then padded."""
    emitter, group = halving.emitter, halving.emitter.per_block
    outer, (axis, last) = source.axes[:-2], source.axes[-2:]
    count, length = emitter.axes.count(axis), emitter.axes.size(last)
    room = emitter.let("half_plane", ceildiv(emitter.axes.size(axis), 2 * group) * group * length)
    all_planes = emitter.axes.elements(outer)
    halves = Stretches(emitter.scratch(halving.dtype, all_planes * room, f"{source.name}_halves"), room)
    rows = Stretches(source.buffer, source.layout.strides[-3] if outer else 0)

    groups = emitter.let("row_groups", ceildiv(count, 2 * group))
    paired = emitter.let("paired", maximum(count - group * groups, 0) * length)
    alone = paired // group * group  # the block in which the rows without a partner start
    half = group * groups * length
    # Either call may have nothing to do, and must then still point inside its buffers.
    start, partners = minimum(alone, half - group), select(lt(group, count), half, 0)
    start, partners = emitter.let("unpaired_start", start), emitter.let("partners_start", partners)
    with emitter.routine("reduce_across_contiguous_rows"):
        halving.copy(halves.plus(start), rows.plus(start), half - alone)
        halving.combine(halves, rows, rows.plus(partners), paired)
        halving.in_place(halves, groups, group * length, "group")

    name = emitter.names.fresh("last_rows")
    emitter.add(flow.Let(var=name, value=minimum(count, group)))
    axes: Shape = (*outer, emitter.axes.declare(name, group, before=last), last)
    unpadded = Layout((*emitter.axes.row_major(outer, room), length, 1))
    buffer = emitter.scratch(halving.dtype, all_planes * group * pitch, f"{source.name}_padded")
    padded = Tile(buffer, halving.dtype, axes, emitter.axes.padded(axes, pitch))
    move(emitter, padded, Tile(halves.buffer, halving.dtype, axes, unpadded), "gather")
    return padded


def move(emitter: Emitter, target: Tile, source: Tile, by: str) -> None:
    views = [emitter.view(each._replace(buffer=vec.storage(each.buffer).result)) for each in (target, source)]
    emitter.add(lowered.RelayoutInto(*views, by=by))
