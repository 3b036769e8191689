"""Conversions, as chains of the pairs that the chip has, and bools as bit masks."""

from __future__ import annotations

from ascdsl.dialects.base import Shape
from ascdsl.dtypes import BYTES, FLOATS
from ascdsl.passes.tile.vectorize.emitter import Emitter, Local, Scalar, Value
from ascdsl.passes.tile.vectorize.moves import dense
from ascdsl.symbolic.expr import Int, call, real
from ascdsl.targets.atlas_a2 import REPEAT
from ascdsl.targets.instructions import CASTS


def cast(emitter: Emitter, value: Local, dtype: str, rounding: str = "TRUNC") -> Local:
    """A dense value as another type. `rounding` is how a float becomes an integer."""
    source = value.dtype
    if source == dtype:
        return value
    if source == "bool":
        ones = emitter.buffer("f32", value.layout)
        emitter.flat("Duplicate", ones, scalar=real(1))
        return cast(emitter, select(emitter, value, ones, Scalar(real(0), "f32")), dtype)
    if dtype == "bool":
        return _nonzero(emitter, value)
    step = dtype if (source, dtype) in CASTS else _step(source, dtype)
    modes = CASTS[source, step]
    if step not in FLOATS and source in FLOATS:
        mode = rounding
    elif step == "f16" and source == "f32" and dtype != "f16":
        mode = "ODD"  # keeps enough for the rounding that follows to be the only one
    else:
        mode = "RINT" if "RINT" in modes else "NONE"
    result = emitter.buffer(step, value.layout)
    emitter.flat("Cast", result, value, mode=mode)
    return cast(emitter, result, dtype, rounding)


def _step(source: str, dtype: str) -> str:
    if source == "i64":
        return "i32"
    return "f16" if BYTES[source] == 1 or (source in ("f32", "i16") and BYTES[dtype] == 1) else "f32"


def _nonzero(emitter: Emitter, value: Local) -> Local:
    if value.dtype == "u8":
        return compare(emitter, "GT", cast(emitter, value, "f16"), Scalar(real(0), "f16"))
    dtype = {"i8": "f16", "f16": "f16", "i32": "i32", "i64": "i32"}.get(value.dtype, "f32")
    zero = Scalar(0 if dtype == "i32" else real(0), dtype)
    return logic(emitter, "Not", compare(emitter, "EQ", cast(emitter, value, dtype), zero))


def compare(emitter: Emitter, mode: str, left: Local, right: Value) -> Local:
    result = emitter.buffer("bool", left.layout)
    # Compare rounds its count down to whole repeats.
    count = emitter.lanes(left.layout, 256 // BYTES[left.dtype])
    if isinstance(right, Scalar):
        emitter.instruction(
            "CompareScalar", result.buffer, left.buffer, scalar=right.value, mode=mode, count=count
        )
    else:
        emitter.instruction("Compare", result.buffer, left.buffer, right.buffer, mode=mode, count=count)
    return result


def logic(emitter: Emitter, name: str, *masks: Local) -> Local:
    result = emitter.buffer("bool", masks[0].layout)
    words = [emitter.view(mask.buffer, "u16") for mask in (result, *masks)]
    emitter.instruction(name, *words, count=emitter.lanes(result.layout, 8 * REPEAT) // 16)
    return result


def select(emitter: Emitter, condition: Local, then: Local, otherwise: Value) -> Local:
    result = emitter.buffer(then.dtype, then.layout)
    buffers, count = (result.buffer, condition.buffer, then.buffer), emitter.lanes(then.layout)
    if isinstance(otherwise, Scalar):
        emitter.instruction("SelectScalar", *buffers, scalar=otherwise.value, count=count)
    else:
        emitter.instruction("Select", *buffers, otherwise.buffer, count=count)
    return result


def expand(emitter: Emitter, value: Value, axes: Shape) -> Local:
    """A value of any type, dense over these axes. Broadcasting is done at 32 bits."""
    dtype = value.dtype
    if BYTES[dtype] == 4 or (isinstance(value, Local) and value.axes == axes):
        return dense(emitter, value, axes)
    if isinstance(value, Scalar):
        wide: Value = Scalar(call("to_real", value.value), "f32")
    else:
        wide = cast(emitter, value, "i32" if dtype == "i64" else "f32")
    return cast(emitter, dense(emitter, wide, axes), dtype)


def reverse_bits(emitter: Emitter, mask: Local) -> Local:
    """Each byte's bits in the opposite order, by swapping halves, pairs and neighbours."""
    count: Int = emitter.lanes(mask.layout, 8 * REPEAT) // 16
    for shift, low_bits in ((4, 0x0F0F), (2, 0x3333), (1, 0x5555)):
        source = emitter.view(mask.buffer, "u16")
        mask, *scratch = (emitter.buffer("bool", mask.layout) for _ in range(3))
        up, down, keep = (emitter.view(each.buffer, "u16") for each in (mask, *scratch))
        emitter.instruction("Duplicate", keep, scalar=low_bits, count=count)
        emitter.instruction("ShiftRight", down, source, scalar=shift, count=count)
        emitter.instruction("And", down, down, keep, count=count)
        emitter.instruction("And", up, source, keep, count=count)
        emitter.instruction("ShiftLeft", up, up, scalar=shift, count=count)
        emitter.instruction("Or", up, up, down, count=count)
    return mask
