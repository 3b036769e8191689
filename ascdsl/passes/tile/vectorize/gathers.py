"""Changes of layout that no stride can express, because rows do not start on blocks."""

from __future__ import annotations

from typing import Any

from xdsl.ir import SSAValue

from ascdsl.backends.access import buffer_of
from ascdsl.dtypes import BYTES
from ascdsl.passes.tile.vectorize.counting import positions
from ascdsl.passes.tile.vectorize.emitter import PROLOGUE, Emitter, Local
from ascdsl.passes.tile.vectorize.layout import Layout
from ascdsl.symbolic.expr import Int, align, call, minimum, real
from ascdsl.targets.atlas_a2 import BLOCK, REPEAT


def gather(emitter: Emitter, source: Local, layout: Layout) -> Local:
    """A value of 16 bits or more in any other layout, repeated along the axes that it lacks."""
    scope, width = emitter.scope, BYTES[source.dtype]
    if width == 8:
        word = emitter.layouts.extra_axis("word", 2, 2)

        def in_words(of: Layout) -> Layout:
            return Layout((*of.axes, word), (*(2 * stride for stride in of.strides), 1), 2 * of.elements)

        words = gather(
            emitter,
            Local(emitter.view(source.buffer, "i32"), "i32", in_words(source.layout)),
            in_words(layout),
        )
        return Local(emitter.view(words.buffer, source.dtype), source.dtype, layout)
    with scope.at_depth(PROLOGUE):
        key = (source.layout, layout, width)
        if (table := scope.cached(key)) is None:
            table = scope.frames[-1].cache[key] = _offsets(emitter, source.layout, layout, width)
    result = emitter.buffer(source.dtype, layout)
    count, per_repeat = emitter.lanes(layout, REPEAT // width), REPEAT // width
    # The vendor's CPU-debug mode wants a repeat of the source, and a block for each further repeat of a
    # call. So a small source takes several calls.
    spare = buffer_of(source.buffer).size - REPEAT
    most = scope.let("gather_lanes", (1 + spare // BLOCK) * per_repeat)
    with scope.loop("first", count, step=most, parallel=True) as first:
        operands = (result.buffer, source.buffer, table)
        emitter.instruction("Gather", *operands, at=(first, 0, first), count=minimum(count - first, most))
    return result


def _offsets(emitter: Emitter, source: Layout, target: Layout, width: int) -> SSAValue:
    """For each position in `target`, the byte at which `source` has that element.

    The chip cannot divide integers, but f32 is exact at these sizes.
    """
    lanes = emitter.scope.let("table_lanes", align(target.elements, 128))
    rest = positions(emitter, "f32", lanes)

    def emit(name: str, *operands: SSAValue, **fields: Any) -> None:
        emitter.instruction(name, *operands, count=lanes, **fields)

    def number(value: Int) -> Int:
        return call("to_real", value)

    offsets = emitter.scratch("f32", lanes, "offsets")
    emit("Duplicate", offsets, scalar=real(0))
    for stride, axis in sorted(zip(target.strides, target.axes, strict=True), key=lambda pair: pair[0] == 1):
        index = rest
        if stride != 1:
            index = emitter.scratch("f32", lanes, "index")
            emit("Adds", index, rest, scalar=real(0.5))
            emit(
                "Muls",
                index,
                index,
                scalar=emitter.scope.let("inverse", call("fdiv", real(1), number(stride))),
            )
            emit("Cast", index, index, mode="FLOOR")
            emit("Axpy", rest, index, scalar=number(-stride))
        emit("Axpy", offsets, index, scalar=number(source.stride(axis) * width))
    # Padding has no element, but its offset must still lie inside the source.
    emit("Mins", offsets, offsets, scalar=number((source.elements - 1) * width))
    table = emitter.scratch("i32", lanes, "offsets")
    emit("Cast", table, offsets, mode="RINT")
    return emitter.view(table, "u32")
