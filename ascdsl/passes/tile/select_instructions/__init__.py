"""Rewrite each `tile.map` until it is one instruction of the chip.

Needs tile ops after `lower-integers`. Guarantees that what is left is `tile.instruction`, `bitcast`, a
`broadcast` that a copy can do, and reductions that take one step. Constants are gone: each has become an
instruction's scalar, or a Duplicate. Bools are bit masks, so loads and stores move them as u8.

The patterns find an instruction by its meaning and types in the chip's table, so a new element-wise one needs
no change here.

Before:  %half = tile.constant : f32 (value=0.5)
         %d = tile.map %x, %half : f32[n] (function="sub")
         %b = tile.map %d : i8[n] (function="cast")
After:   %d = tile.instruction %x : f32[n] (instruction="Adds", scalar=-0.5)
         %h = tile.instruction %d : f16[n] (instruction="Cast", mode="ODD")
         %b = tile.instruction %h : i8[n] (instruction="Cast", mode="TRUNC")
"""

from xdsl.pattern_rewriter import GreedyRewritePatternApplier, PatternRewriteWalker, RewritePattern

from ascdsl.dialects import flow, tile
from ascdsl.dialects.base import walk
from ascdsl.passes.cursor import Cursor
from ascdsl.passes.kernel_pass import KernelPass
from ascdsl.passes.tile.lower_integers import needs_digits
from ascdsl.passes.tile.select_instructions import arithmetic, conversions, movement
from ascdsl.passes.tile.select_instructions.pattern import Table
from ascdsl.passes.tile.stages import Stage, stage_of, too_early


class SelectInstructions(KernelPass):
    name = "select-instructions"

    def rewrite(self, kernel: flow.Kernel) -> None:
        for cursor in Cursor.over(kernel):
            if stage_of(cursor.task) is Stage.VALUES:
                _select(cursor, kernel.chip.instructions)


def _select(cursor: Cursor, table: Table) -> None:
    task, on_core = cursor.task, set[str]()
    for op in walk(task.body):
        if type(op) is tile.Reduce and needs_digits(op):
            raise too_early(op, "lower-integers")
        if "var" in op.properties:
            on_core.add(op.var)  # type: ignore[attr-defined]
    # These look at the maps that make their operands, so they go first, once, from the top.
    combining: list[RewritePattern] = [
        movement.DropIdentity(),
        arithmetic.FoldIntegers(),
        arithmetic.FuseAxpy(),
        conversions.FuseRounding(table),
    ]
    # The first that applies to an op is the one.
    expanding: list[RewritePattern] = [
        movement.Broadcast(table),
        movement.ConstantOnChip(),
        movement.ReduceInSteps(),
        conversions.LoadBools(),
        conversions.StoreBools(),
        conversions.Cast(table),
        conversions.Round(),
        arithmetic.ScalarLast(),
        arithmetic.SubtractWithScalar(),
        arithmetic.DivideByScalar(cursor, on_core),
        arithmetic.LookUp(table),
    ]
    once = PatternRewriteWalker(
        GreedyRewritePatternApplier(combining, dce_enabled=False), apply_recursively=False
    )
    once.rewrite_region(task.region)
    PatternRewriteWalker(GreedyRewritePatternApplier(expanding)).rewrite_region(task.region)
