"""Patterns for broadcasts, for constants that must be on chip, and for reductions of several axes."""

from __future__ import annotations

from xdsl.ir import SSAValue

from ascdsl.dialects import flow, lowered, tile
from ascdsl.dialects.base import Op, dtype_of, shape_of
from ascdsl.dtypes import BYTES
from ascdsl.passes.tile.select_instructions.pattern import Build, Pattern, Table, scalar_of
from ascdsl.symbolic.expr import call, ne, real


class DropIdentity(Pattern[tile.Map]):
    FUNCTIONS = ("cast", "bitcast", "broadcast")

    def rewrite(self, op: tile.Map, build: Build) -> SSAValue | None:
        return op.operands[0] if op.operands[0].type == op.result.type else None


class Broadcast(Pattern[tile.Map]):
    """A constant is a Duplicate. Strides repeat only 32-bit elements, so narrower ones go through f32."""

    FUNCTIONS = ("broadcast",)

    def __init__(self, table: Table) -> None:
        self.castable = {"bool", *(source for source, _ in table["Cast"].types)}

    def rewrite(self, op: tile.Map, build: Build) -> SSAValue | None:
        (value,), dtype = op.operands, dtype_of(op.result)
        if (scalar := scalar_of(value)) is not None:
            if dtype != "bool":
                return build.instruction("Duplicate", scalar=scalar)
            wide = build.constant(call("to_real", ne(scalar, 0)), "f32")
        elif BYTES[dtype] < 4 and dtype in self.castable:
            wide = build.cast(value, "f32")
        else:
            return None
        wide = build.map("broadcast", wide, dtype="f32", name=build.name("f32"))
        if dtype == "bool":
            return build.map("gt", wide, build.constant(real(0), "f32"))
        return build.cast(wide, dtype)


class ConstantOnChip(Pattern[Op]):
    """For the ops that are no instruction, and so take no scalar."""

    KINDS = (
        tile.Load,
        tile.Store,
        tile.Join,
        tile.Map,
        tile.Gather,
        tile.Search,
        tile.Pick,
        flow.For,
        flow.Yield,
    )

    def rewrite(self, op: Op, build: Build) -> None:
        if type(op) is not tile.Map or op.function == "bitcast":
            for number, operand in enumerate(op.operands):
                if type(operand.owner) is tile.Constant:
                    op.operands[number] = build.on_chip(operand, ())


class ReduceInSteps(Pattern[tile.Reduce]):
    """Outermost axis first. The last two go together, since rows are cheaper to combine once short."""

    KINDS = (tile.Reduce,)

    def rewrite(self, op: tile.Reduce, build: Build) -> SSAValue | None:
        axes, kept = shape_of(op.input), shape_of(op.result)
        if lowered.is_one_step(op.function, axes, kept):
            return None
        first = next(axis for axis in axes if axis not in kept)
        rest = tuple(axis for axis in axes if axis != first)
        partial = build.value(
            tile.Reduce, op.input, axes=rest, name=build.name("partial"), function=op.function
        )
        return build.value(tile.Reduce, partial, function=op.function)
