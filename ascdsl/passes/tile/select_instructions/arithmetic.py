"""Patterns for arithmetic, comparisons and `where`."""

from __future__ import annotations

import operator

from xdsl.ir import SSAValue

from ascdsl.dialects import flow, lowered, tile
from ascdsl.dialects.base import dtype_of, shape_of, type_of
from ascdsl.dtypes import F32_MIN_NORMAL
from ascdsl.passes.scope import Scope
from ascdsl.passes.tile.select_instructions.pattern import Build, Pattern, Table, only_used_by, scalar_of
from ascdsl.symbolic.expr import CORE, Int, call, calls_in, every, le, lt, real, select, symbols

COMPARISONS = ("lt", "le", "gt", "ge", "eq")
# The function that gives the same with its two operands swapped.
MIRRORED = {"lt": "gt", "gt": "lt", "le": "ge", "ge": "le"} | {
    function: function for function in ("add", "mul", "maximum", "minimum", "eq")
}
# The `meaning` of the instruction for a function, where that is another word.
MEANINGS = {"true_div": "div", "where": "select"} | dict.fromkeys(COMPARISONS, "compare")


class FoldIntegers(Pattern[tile.Map]):
    """Positions are often offset by constants, which the scalar unit can work out."""

    FUNCTIONS = ("add", "sub", "mul")

    def rewrite(self, op: tile.Map, build: Build) -> SSAValue | None:
        left, right = (value.owner for value in op.operands)
        if dtype_of(op.result) != "i32" or not isinstance(right, tile.Constant):
            return None
        if isinstance(left, tile.Constant):
            return build.constant(call("wrap32", getattr(operator, op.function)(left.value, right.value)))
        return op.operands[0] if op.function != "mul" and right.value == 0 else None


class FuseAxpy(Pattern[tile.Map]):
    """`a + x * scalar` is one instruction, which is worth it if it may overwrite `a`."""

    FUNCTIONS = ("add",)

    def rewrite(self, op: tile.Map, build: Build) -> SSAValue | None:
        for total, scaled in (op.operands, op.operands[::-1]):
            product = scaled.owner
            if not isinstance(product, tile.Map) or product.function != "mul" or dtype_of(scaled) != "f32":
                continue
            source, factor = sorted(product.operands, key=lambda value: scalar_of(value) is not None)
            is_scaling = scalar_of(source) is None and scalar_of(factor) is not None
            is_spare = isinstance(total.owner, tile.Map | lowered.Instruction) and only_used_by(total, op)
            if is_scaling and is_spare and total.type == scaled.type and only_used_by(scaled, op):
                return build.instruction("Axpy", total, source, scalar=scalar_of(factor))
        return None


class ScalarLast(Pattern[tile.Map]):
    """Only an instruction's last operand can be a scalar."""

    FUNCTIONS = tuple(MIRRORED)

    def rewrite(self, op: tile.Map, build: Build) -> SSAValue | None:
        left, right = op.operands
        if scalar_of(left) is None or scalar_of(right) is not None:
            return None
        return build.map(MIRRORED[op.function], right, left)


class SubtractWithScalar(Pattern[tile.Map]):
    """No instruction subtracts with a scalar, so one side is negated and added."""

    FUNCTIONS = ("sub",)

    def rewrite(self, op: tile.Map, build: Build) -> SSAValue | None:
        (left, right), is_real = op.operands, dtype_of(op.result) == "f32"
        if isinstance(constant := right.owner, tile.Constant):
            negated = call("fmul", constant.value, real(-1)) if is_real else -constant.value
            return build.map("add", left, build.constant(negated))
        if scalar_of(left) is None:
            return None
        minus_one = build.constant(real(-1) if is_real else -1)
        return build.map("add", build.map("mul", right, minus_one, name=build.name("negated")), left)


class DivideByScalar(Pattern[tile.Map]):
    """`div`, unlike `true_div`, may multiply by a reciprocal. The host works that out."""

    FUNCTIONS = ("div",)

    def __init__(self, host: Scope, on_core: set[str]) -> None:
        self.host, self.on_core = host, on_core

    def rewrite(self, op: tile.Map, build: Build) -> SSAValue | None:
        divisor = scalar_of(op.operands[1])
        if divisor is None or self.on_core & symbols(divisor) or CORE in calls_in(divisor):
            return None
        # The reciprocal of a subnormal overflows, so that case takes two steps.
        divisor = call("round_f32", divisor)
        is_tiny = self.host.let("tiny_divisor", call("flt", call("fabs", divisor), real(F32_MIN_NORMAL)))
        reciprocal = call("fdiv", select(is_tiny, real(2.0**-64), real(1)), divisor)
        quotient = build.map("mul", op.operands[0], build.constant(reciprocal))
        if is_tiny == 0:
            return quotient
        quotient.name_hint, branch = op.result.name_hint, flow.If(type=type_of(quotient), condition=is_tiny)
        rest = lowered.Instruction(quotient, type=type_of(quotient), instruction="Muls", scalar=real(2.0**64))
        rest.line = op.line
        branch.body.add_ops([rest, flow.Yield(rest.result)])
        branch.otherwise.add_op(flow.Yield(quotient))
        return build.add(branch).result


class LookUp(Pattern[tile.Map]):
    """Takes the instruction that has the function's meaning and types, with a scalar if one of them does."""

    def __init__(self, table: Table) -> None:
        self.table = table

    def rewrite(self, op: tile.Map, build: Build) -> SSAValue | None:
        meaning, axes = MEANINGS.get(op.function, op.function), shape_of(op.result)
        mode = op.function.upper() if op.function in COMPARISONS else ""
        types = dtype_of(op.operands[-1]), dtype_of(op.result)
        scalar = scalar_of(op.operands[-1]) if len(op.operands) > 1 else None
        rows = [
            row
            for row in self.table.values()
            if row.meaning == meaning
            and len(row.form.roles) + row.form.takes_scalar == len(op.operands) + 1
            and row.form.takes_scalar <= (scalar is not None)
            and mode in lowered.modes_of(row, *types)
        ]
        if not rows:
            return None
        row = max(rows, key=lambda row: row.form.takes_scalar)
        sources, strided = op.operands[: len(row.form.roles) - 1], lowered.takes_strides(row, types)
        on_chip = [build.on_chip(source, shape_of(source) if strided else axes) for source in sources]
        if scalar is None or not row.form.takes_scalar:
            return build.instruction(row.name, *on_chip, mode=mode)
        scalar = _within_a_word(scalar) if meaning.startswith("shift") else scalar
        return build.instruction(row.name, *on_chip, mode=mode, scalar=scalar)


def _within_a_word(shift: Int, bits: int = 32) -> Int:
    """As in NumPy, any other shift moves every bit out."""
    return select(every(le(0, shift), lt(shift, bits)), shift, bits)
