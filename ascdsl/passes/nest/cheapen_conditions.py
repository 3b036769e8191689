"""Rewrite conditions that span fewer iterators than the values that they choose between.

Needs fused nests, and changes no value. Compare and Select cannot broadcast, so such a condition would be
copied out to a whole tile first. Bitwise instructions and subtraction can.

    where(keep[m], x[m, n], 0.0)   =>   bitcast(bitcast(x) & (i32(keep) * -1))
    iota[n] == label[m]            =>   iota - label == 0
"""

from xdsl.pattern_rewriter import PatternRewriter, RewritePattern, op_type_rewrite_pattern

from ascdsl.analysis.nests import is_constant, nests_in
from ascdsl.dialects import flow, nest
from ascdsl.dialects.base import dtype_of, walk
from ascdsl.dialects.nest import axes_of
from ascdsl.dialects.nest_builder import NestBuilder
from ascdsl.passes.kernel_pass import KernelPass
from ascdsl.passes.nest.rewriting import apply_patterns, replace
from ascdsl.symbolic.expr import real


class SelectByMasks(RewritePattern):
    """`(full & keep) | (broadcast & ~keep)`, of which only two steps have all the result's iterators."""

    @op_type_rewrite_pattern
    def match_and_rewrite(self, op: nest.Map, rewriter: PatternRewriter) -> None:
        if op.function != "where":
            return
        condition, then, otherwise = op.operands
        for full, broadcast, step in ((then, otherwise, "mul"), (otherwise, then, "add")):
            if axes_of(condition) | axes_of(broadcast) < axes_of(full):
                b = NestBuilder(op)
                keep = b.map(step, b.cast(condition, "i32"), -1)  # all ones where `full` is chosen
                bits = b.map("and", b.bitcast(full, "i32"), keep)
                if not is_constant(broadcast, real(0)):
                    bits = b.map("or", bits, b.map("and", b.bitcast(broadcast, "i32"), b.map("not", keep)))
                replace(rewriter, op, b.bitcast(bits, "f32"))
                return


class CompareDifference(RewritePattern):
    """An iota goes first, which is where `lower-integers` looks for it."""

    @op_type_rewrite_pattern
    def match_and_rewrite(self, op: nest.Map, rewriter: PatternRewriter) -> None:
        is_broadcast = any(axes_of(value) and axes_of(value) < axes_of(op.result) for value in op.operands)
        if op.function == "eq" and dtype_of(op.operands[0]) == "i32" and is_broadcast:
            b = NestBuilder(op)
            difference = b.map("sub", *sorted(op.operands, key=lambda v: not isinstance(v.owner, nest.Iota)))
            replace(rewriter, op, b.map("eq", difference, 0, dtype="bool"))


class CheapenConditions(KernelPass):
    name = "cheapen-conditions"

    def rewrite(self, kernel: flow.Kernel) -> None:
        for generic in nests_in(kernel):
            if any(isinstance(op, nest.Map) and op.function in ("where", "eq") for op in walk(generic.body)):
                apply_patterns(generic, SelectByMasks(), CompareDifference())
