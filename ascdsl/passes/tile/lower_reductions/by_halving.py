"""Reductions along the last axis for which the chip has no BlockReduce: products, and those of i32.

Each row is filled up with the identity to whole blocks, and halved until one block is left. Gather then lays
the lanes of that block out as rows, so that they too can be halved.
"""

from ascdsl.dialects import flow
from ascdsl.dialects.base import Layout
from ascdsl.passes.nest.states import identity
from ascdsl.passes.tile.emitter import Tile
from ascdsl.passes.tile.lower_reductions.across_rows import move
from ascdsl.passes.tile.lower_reductions.halving import Halving, Stretches
from ascdsl.symbolic.expr import align, ceildiv


def halve_rows(halving: Halving, target: Tile, source: Tile) -> None:
    emitter, dtype, axes, block = (
        halving.emitter,
        source.dtype,
        halving.emitter.axes,
        halving.emitter.per_block,
    )
    axis, stem = source.axes[-1], axes.label(source.axes[-1])
    rows, pitch = emitter.let("tile_rows", axes.elements(target.axes)), source.layout.pitch
    if pitch is None:  # contiguous rows do not start on blocks
        pitch = emitter.let(f"{stem}_padded", align(axes.size(axis), block))
        buffer = emitter.scratch(dtype, rows * pitch, f"{source.name}_padded")
        move(
            emitter,
            padded := Tile(buffer, dtype, source.axes, axes.padded(source.axes, pitch)),
            source,
            "gather",
        )
        source = padded
    terms = Stretches(emitter.scratch(dtype, rows * pitch, f"{target.name}_terms"), pitch)
    each_row = halving._replace(planes=rows)
    with emitter.routine("halve_blocks"):
        emitter.dense_call(
            "Duplicate",
            terms.buffer,
            scalar=identity(halving.function, dtype),
            count=align(rows * pitch, emitter.lanes),
        )
        each_row.copy(terms, Stretches(source.buffer, pitch), axes.count(axis))
        each_row.in_place(terms, ceildiv(axes.count(axis), block), block, stem)

    emitter.add(flow.Let(var=(name := emitter.names.fresh("block_lanes_count")), value=block))
    stacked = (axes.declare(name, block, before=source.axes[0]), *target.axes)
    room = emitter.let(f"{target.name}_room", align(target.layout.elements or 0, block))
    layout = Layout((room, *target.layout.strides), 0, block * room)
    lanes = Tile(emitter.scratch(dtype, block * room, f"{target.name}_lanes"), dtype, stacked, layout)
    blocks = Tile(terms.buffer, dtype, stacked, Layout((1, *axes.row_major(target.axes, pitch))))
    move(emitter, lanes, blocks, "gather")
    with emitter.routine("halve_lanes"):
        halving.in_place(Stretches(lanes.buffer, 0), block, room, "lane")
        halving.copy(Stretches(target.buffer, 0), Stretches(lanes.buffer, 0), room)
