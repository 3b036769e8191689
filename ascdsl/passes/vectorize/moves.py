"""Moving values about on the chip: copies, fills, parts and joins, counting, and Gather."""

from __future__ import annotations

from collections.abc import Sequence
from contextlib import ExitStack
from dataclasses import replace

from xdsl.ir import SSAValue

from ascdsl.dialects.base import Shape
from ascdsl.dtypes import BYTES
from ascdsl.passes.vectorize.emitter import Emitter, Local, Scalar, Value
from ascdsl.passes.vectorize.layout import Layout
from ascdsl.symbolic.expr import Int, align, call, minimum, real
from ascdsl.target import BLOCK

PROLOGUE = 1  # the depth of a task's own block, inside the host's


def copy(emitter: Emitter, dst: Local, source: Value, group: int = 0) -> None:
    """Bit for bit. Only 32-bit values can change layout or be broadcast."""
    if isinstance(source, Scalar):
        emitter.flat("Duplicate", dst, scalar=source.value)
    elif BYTES[dst.dtype] == 4:
        emitter.elementwise("Or", dst, source, source, as_type="u16", group=group)
    else:
        lanes = emitter.lanes(dst.layout, 128) * BYTES[dst.dtype] // 2
        words = [emitter.view(value.buffer, "u16") for value in (dst, source, source)]
        emitter.instruction("Or", *words, count=lanes)


def dense(emitter: Emitter, value: Value, axes: Shape) -> Local:
    """The value in the plain layout of these axes, from the start of a buffer."""
    if isinstance(value, Local) and value.layout == emitter.layouts.of(axes) and value.offset == 0:
        return value
    result = emitter.buffer(value.dtype, axes)
    copy(emitter, result, value)
    return result


def part(emitter: Emitter, whole: Value, axes: Shape, index: int) -> Local:
    assert isinstance(whole, Local)
    (along,) = set(whole.axes) - set(axes)
    layout = Layout(axes, tuple(map(whole.layout.stride, axes)), whole.layout.elements)
    return replace(whole, layout=layout, offset=whole.offset + index * whole.layout.stride(along))


def join(emitter: Emitter, parts: Sequence[Value], axes: Shape) -> Local:
    result, group = emitter.buffer(parts[0].dtype, axes), emitter.group()
    for index, each in enumerate(parts):
        assert isinstance(each, Local)
        copy(emitter, part(emitter, result, each.axes, index), each, group)
    return result


def _positions(emitter: Emitter, dtype: str, elements: Int) -> SSAValue:
    """0, 1, 2, ...: a bit at a time within one repeat, then by doubling."""
    scope, number = emitter.scope, (lambda n: call("to_real", n)) if dtype == "f32" else (lambda n: n)
    buffer = emitter.scratch(dtype, elements, "position")
    emitter.instruction("Duplicate", buffer, scalar=number(0), count=64)
    for bit in (1, 2, 4, 8, 16, 32):
        lanes = sum(1 << lane for lane in range(64) if lane & bit)
        emitter.instruction("Adds", buffer, buffer, scalar=number(bit), bits=(lanes, 0))
    end = scope.let("positions", align(elements, 64))
    with scope.loop("doubling", scope.let("doublings", call("log2ceil", end // 64))) as doubling:
        done = scope.let("done", call("shl", 64, doubling))
        emitter.instruction(
            "Adds", buffer, buffer, at=(done, 0), scalar=number(done), count=minimum(done, end - done)
        )
    return buffer


def count_up(emitter: Emitter, axes: Shape, stride: Int) -> Local:
    scope, layout = emitter.scope, emitter.layouts.of(axes)
    with scope.at_depth(PROLOGUE):
        if (steps := scope.cached((axes, stride))) is None:
            steps = scope.frames[-1].cache[axes, stride] = _positions(emitter, "i32", layout.elements)
            if stride != 1:
                lanes = align(layout.elements, 64)
                emitter.instruction("Muls", steps, steps, scalar=call("wrap32", stride), count=lanes)
    return Local(steps, "i32", layout)


def gather(emitter: Emitter, source: Local, layout: Layout) -> Local:
    """A 16- or 32-bit value in any other layout of the same axes."""
    scope, width = emitter.scope, BYTES[source.dtype]
    with scope.at_depth(PROLOGUE):
        key = (source.layout, layout, width)
        if (table := scope.cached(key)) is None:
            table = scope.frames[-1].cache[key] = _offsets(emitter, source.layout, layout, width)
    result = emitter.buffer(source.dtype, layout)
    emitter.instruction(
        "Gather", result.buffer, source.buffer, table, count=emitter.lanes(layout, 256 // width)
    )
    return result


def strip_padding(emitter: Emitter, source: Local, layout: Layout, apart: int) -> Local:
    """The rows end to end, but for the first `apart` axes, along which `layout` has padding of its own."""
    layouts, result = (
        emitter.layouts,
        emitter.buffer(source.dtype, replace(layout, elements=layout.elements + 128)),
    )
    at: list[Int] = [0, 0]
    with ExitStack() as stack:
        for axis in layout.axes[:apart]:  # in turn, as each may write past its end
            trip = stack.enter_context(emitter.scope.loop("i", layouts.count(axis)))
            at = [
                offset + trip * each.stride(axis)
                for offset, each in zip(at, (layout, source.layout), strict=True)
            ]
        emitter.instruction(
            "GatherMask",
            result.buffer,
            source.buffer,
            at=at,
            mode="ALL",
            mask=layouts.size[layout.axes[-1]],
            repeats=layouts.rows(layout.axes[apart:-1])[0],
            strides=(8, source.layout.strides[-2] * BYTES[source.dtype] // BLOCK),
        )
    return result


def _offsets(emitter: Emitter, source: Layout, target: Layout, width: int) -> SSAValue:
    """For each position in `target`, the byte at which `source` has that element.

    The chip cannot divide integers, but f32 is exact at these sizes.
    """
    lanes = emitter.scope.let("table_lanes", align(target.elements, 128))
    rest = _positions(emitter, "f32", lanes)

    def emit(name: str, *operands: SSAValue, **fields: object) -> None:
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
