"""Patterns for conversions: chains of the pairs that the chip has, and bools as bit masks."""

from __future__ import annotations

from xdsl.ir import SSAValue

from ascdsl.dialects import tile
from ascdsl.dialects.base import dtype_of, shape_of
from ascdsl.dtypes import BYTES, FLOATS, INTEGERS
from ascdsl.passes.tile.select_instructions.pattern import Build, Pattern, Table, only_used_by
from ascdsl.symbolic.expr import ne, real

ROUNDINGS = {"floor": "FLOOR", "ceil": "CEIL", "rint": "RINT", "trunc": "TRUNC"}


class Round(Pattern[tile.Map]):
    FUNCTIONS = tuple(ROUNDINGS)

    def rewrite(self, op: tile.Map, build: Build) -> SSAValue | None:
        source = build.on_chip(op.operands[0], shape_of(op.result))
        return build.instruction("Cast", source, mode=ROUNDINGS[op.function])


class Cast(Pattern[tile.Map]):
    FUNCTIONS = ("cast",)

    def __init__(self, table: Table) -> None:
        self.modes = table["Cast"].types

    def rewrite(self, op: tile.Map, build: Build) -> SSAValue | None:
        (value,), dtype = op.operands, dtype_of(op.result)
        value = build.on_chip(value, shape_of(value))
        if dtype == "bool":
            return _nonzero(value, build)
        if dtype_of(value) == "bool":
            as_float = "f16" if BYTES[dtype] == 1 or dtype == "f16" else "f32"
            ones = build.instruction("Duplicate", dtype=as_float, name="ones", scalar=real(1))
            numbers = build.instruction("SelectScalar", value, ones, dtype=as_float, scalar=real(0))
            numbers.name_hint = build.name(as_float)
            return build.cast(numbers, dtype)
        return self.chain(value, dtype, "TRUNC", build)

    def chain(self, value: SSAValue, dtype: str, rounding: str, build: Build) -> SSAValue:
        """`rounding` is how a float becomes an integer."""
        while (source := dtype_of(value)) != dtype:
            step = dtype if (source, dtype) in self.modes else _on_the_way(source, dtype)
            if source in FLOATS and step not in FLOATS:
                mode = rounding
            elif (source, step) == ("f32", "f16") and dtype != "f16":
                mode = "ODD"  # keeps enough for the rounding that follows to be the only one
            else:
                mode = "RINT" if "RINT" in self.modes[source, step] else "NONE"
            value = build.instruction("Cast", value, dtype=step, name=build.name(step), mode=mode)
        return value


class FuseRounding(Cast):
    """A cast to an integer can round in any direction."""

    def rewrite(self, op: tile.Map, build: Build) -> SSAValue | None:
        (value,), dtype = op.operands, dtype_of(op.result)
        rounding = value.owner
        if not isinstance(rounding, tile.Map) or rounding.function not in ROUNDINGS:
            return None
        if dtype not in INTEGERS or not only_used_by(value, op):
            return None
        source = build.on_chip(rounding.operands[0], shape_of(value))
        return self.chain(source, dtype, ROUNDINGS[rounding.function], build)


def _on_the_way(source: str, dtype: str) -> str:
    """The first type to go through, where the chip has no such pair."""
    if source == "i64":
        return "i32"
    return "f16" if BYTES[source] == 1 or (source in ("f32", "i16") and BYTES[dtype] == 1) else "f32"


def _nonzero(value: SSAValue, build: Build) -> SSAValue:
    """The chip's own `!=` is false for NaN, so this inverts `==`."""
    if dtype_of(value) == "u8":
        return build.instruction("CompareScalar", build.cast(value, "f16"), mode="GT", scalar=real(0))
    dtype = {"i8": "f16", "f16": "f16", "i32": "i32"}.get(dtype_of(value), "f32")
    zero, name = 0 if dtype == "i32" else real(0), build.name("zeros")
    zeros = build.instruction("CompareScalar", build.cast(value, dtype), name=name, mode="EQ", scalar=zero)
    return build.instruction("Not", zeros)


class LoadBools(Pattern[tile.Load]):
    """In memory a bool is a byte, or a bit that may be counted from the other end of its byte."""

    KINDS = (tile.Load,)

    def rewrite(self, op: tile.Load, build: Build) -> SSAValue | None:
        if dtype_of(op.result) != "bool" or op.bits == "lsb":
            return None
        name, fields = op.result.name_hint or "", op.fields()
        fields |= {"bits": "lsb"} if op.bits else {"dtype": "u8", "fill": ne(op.fill, 0)}
        loaded = build.value(tile.Load, *op.operands, name=name, **fields)
        for use in list(op.result.uses) if not op.bits else ():
            if type(use.operation) is tile.Store and use.index == 1:  # a copy needs only the bytes
                use.operation.operands[1] = loaded
        return _reversed(loaded, build) if op.bits else build.cast(loaded, "bool")


def _reversed(bits: SSAValue, build: Build) -> SSAValue:
    """Each byte's bits in the opposite order, by swapping halves, pairs and neighbours."""
    for shift, pattern in ((4, 0x0F0F), (2, 0x3333), (1, 0x5555)):
        low_bits = build.instruction("Duplicate", name="low_bits", scalar=pattern)
        down = build.instruction("ShiftRight", bits, name="down", scalar=shift)
        down = build.instruction("And", down, low_bits, name="down")
        up = build.instruction("And", bits, low_bits, name="up")
        up = build.instruction("ShiftLeft", up, name="up", scalar=shift)
        bits = build.instruction("Or", up, down, name=build.name("swapped"))
    return bits


class StoreBools(Pattern[tile.Store]):
    KINDS = (tile.Store,)

    def rewrite(self, op: tile.Store, build: Build) -> None:
        if dtype_of(op.value) == "bool":
            op.operands[1] = build.cast(op.value, "u8")
