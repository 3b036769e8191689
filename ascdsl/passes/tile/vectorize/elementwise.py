"""An element-wise instruction over a whole tile, whose sources may lack some of its axes."""

from __future__ import annotations

from collections.abc import Callable
from dataclasses import replace
from typing import Any

from ascdsl.dialects import vec
from ascdsl.dtypes import BYTES
from ascdsl.passes.tile.vectorize.emitter import Emitter, Local
from ascdsl.passes.tile.vectorize.gathers import gather
from ascdsl.passes.tile.vectorize.layout import Layouts
from ascdsl.passes.tile.vectorize.walks import Phase, phases, walk
from ascdsl.symbolic.expr import Int, ceildiv, eq, le, select, symbols
from ascdsl.targets.atlas_a2 import BLOCK, MAX_TILE


def elementwise(
    emitter: Emitter, name: str, dst: Local, *sources: Local, as_type: str = "", **fields: Any
) -> None:
    """32-bit operands in any layouts."""
    layouts = emitter.layouts
    assert layouts.is_seamless(dst.axes) or not any(layouts.is_seamless(s.axes) for s in sources)
    dense = layouts.of(dst.axes)
    is_dense = all((o.axes, o.layout.strides) == (dense.axes, dense.strides) for o in (dst, *sources))
    by_phases = layouts.is_seamless(dst.axes) and any(s.axes[-1:] == (layouts.row,) for s in sources)
    if layouts.is_seamless(dst.axes) and not is_dense:
        sources = tuple(_for_eight_rows(emitter, source) for source in sources)
        if not by_phases:
            dst, *regrouped = (replace(o, layout=layouts.in_eights(o.layout)) for o in (dst, *sources))
            sources = tuple(regrouped)

    per_row = [source for source in sources if dst.axes and dst.axes[-1] not in source.axes]
    fan: Int = 1
    if per_row and len(per_row) < len(sources) and dst.axes[-1] == layouts.lane and not by_phases:
        fan = emitter.scope.let("fan", select(eq(layouts.pitch(dst.axes[-1]) % 128, 0), 2, 1))
    operands = [dst, *(_spread(emitter, source, fan) if source in per_row else source for source in sources)]
    per_block = BLOCK // BYTES[as_type or dst.dtype]
    buffers = [emitter.view(operand.buffer, as_type or operand.dtype) for operand in operands]
    at = [operand.offset * (per_block // 8) for operand in operands]
    if is_dense:
        count = emitter.lanes(dense, 8 if any(at) or dst.layout != dense else 64) * (per_block // 8)
        emitter.instruction(name, *buffers, at=at, count=count, **fields)
    elif by_phases:
        with phases(layouts, dst.axes, per_block, writes_rows=True) as phase:
            places = [_in_phase(layouts, phase, operand) for operand in operands]
            starts, blocks, strides = zip(*places, strict=True)
            at = [base + start * (per_block // 8) for base, start in zip(at, starts, strict=True)]
            emitter.instruction(
                name, *buffers, at=at, blocks=blocks, strides=strides, **phase.fields, **fields
            )
    else:
        with walk(layouts, [(o.layout, o.spread) for o in operands], fan, per_block) as (offsets, steps):
            at = [base + offset for base, offset in zip(at, offsets, strict=True)]
            emitter.instruction(name, *buffers, at=at, **steps, **fields)


def _in_phase(layouts: Layouts, phase: Phase, operand: Local) -> tuple[Int, Int, Int]:
    """Its offset, block stride and repeat stride. Eight rows are as many blocks as one is elements."""
    layout = operand.layout
    if operand.spread:
        return 8 * phase.row_at(layout), 0, 8 * layout.stride(layouts.row)
    return (
        phase.at(replace(layout, axes=(*layout.axes[:-2], layouts.row, layouts.lane))),
        1,
        layout.stride(layouts.row),
    )


def _once(emitter: Emitter, value: Local, key: object, derive: Callable[[], Local]) -> Local:
    """Another form of a value, made outside any loop that only reads it, once its extents are known."""
    scope, home = emitter.scope, vec.storage(value.buffer).parent
    counts = symbols(emitter.layouts.span(value.layout))
    needed = (
        depth for depth, frame in enumerate(scope.frames) if frame.block is home or frame.bound & counts
    )
    with scope.at_depth(max(needed)):
        cache = scope.frames[-1].cache
        if (value, key) not in cache:
            cache[value, key] = derive()
        form: Local = cache[value, key]
    return form


def _spread(emitter: Emitter, value: Local, copies: Int) -> Local:
    """Each element in blocks of its own, so that a zero stride can repeat it along a row."""

    def derive() -> Local:
        scope, elements = emitter.scope, 8 * copies * value.layout.elements
        emitter.limits[le(elements, MAX_TILE)] = None
        buffer = emitter.scratch(
            value.dtype,
            elements,
            f"{value.buffer.name_hint}_spread",
            small=emitter.layouts.row not in value.axes,
        )
        repeats = scope.let("groups", ceildiv(emitter.layouts.span(value.layout), 8))
        with scope.loop("copy", copies, parallel=True) as copy:
            strides = {"blocks": (copies, 1), "strides": (8 * copies, 1)} if copies != 1 else {}
            emitter.instruction(
                "Brcb", buffer, value.buffer, at=(8 * copy, value.offset), repeats=repeats, **strides
            )
        return Local(buffer, value.dtype, value.layout, spread=copies)

    return _once(emitter, value, copies, derive)


def _for_eight_rows(emitter: Emitter, value: Local) -> Local:
    """A value that all seamless rows share must be there eight times, to meet each where it starts."""
    layouts = emitter.layouts
    if value.axes[-1:] != (layouts.lane,) or layouts.row in value.axes:
        return value
    layout = layouts.eight_rows(value.axes[:-1])
    return _once(emitter, value, layout, lambda: gather(emitter, value, layout))
