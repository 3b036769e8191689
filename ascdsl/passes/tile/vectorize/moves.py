"""Moving values about on the chip: copies, fills, parts and joins."""

from __future__ import annotations

from collections.abc import Sequence
from dataclasses import replace

from ascdsl.dialects.base import Shape
from ascdsl.dtypes import BYTES
from ascdsl.passes.tile.vectorize.elementwise import elementwise
from ascdsl.passes.tile.vectorize.emitter import Emitter, Local, Scalar, Value
from ascdsl.passes.tile.vectorize.layout import Layout


def copy(emitter: Emitter, dst: Local, source: Value, group: int = 0) -> None:
    """Bit for bit. Only 32-bit values can change layout or be broadcast."""
    if isinstance(source, Scalar):
        emitter.flat("Duplicate", dst, scalar=source.value)
    elif BYTES[dst.dtype] == 4:
        elementwise(emitter, "Or", dst, source, source, as_type="u16", group=group)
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
