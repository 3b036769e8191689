"""Write scans and combining stores with the two things that run in order: `nest.carry`, and a fresh load.

Needs nests that are not yet fused. Guarantees that no scanning iterator, `nest.scan` or `combine` is left.

    %sums = nest.scan %x (function="sum", along="t")   =>   %sums = nest.carry %zero (along="t") with %sum {
                                                              %next = nest.map %sum, %x (function="add")
                                                              flow.yield %next
                                                            }
    nest.store %c, %v, %i (combine="sum", ...)         =>   %old = nest.load %c, %i (fresh=true, ...)
                                                            %new = nest.map %old, %v (function="add")
                                                            nest.store %c, %new, %i (...)
"""

from xdsl.pattern_rewriter import PatternRewriter, RewritePattern, op_type_rewrite_pattern

from ascdsl.analysis.nests import nests_in
from ascdsl.dialects import flow, nest
from ascdsl.dialects.base import dtype_of, ops, type_of
from ascdsl.dialects.nest import COMBINERS, axes_of
from ascdsl.dialects.nest_builder import NestBuilder
from ascdsl.passes.kernel_pass import KernelPass
from ascdsl.passes.nest.rewriting import apply_patterns
from ascdsl.passes.nest.states import identity
from ascdsl.symbolic.expr import symbols


class ScanAsCarry(RewritePattern):
    @op_type_rewrite_pattern
    def match_and_rewrite(self, op: nest.Scan, rewriter: PatternRewriter) -> None:
        build, dtype = NestBuilder(op), dtype_of(op.result)
        first = build.constant(identity(op.function, dtype), dtype)
        carry = build.add(nest.Carry(first, type=type_of(op.result), along=op.along))
        step = NestBuilder(carry.body, op.line)
        so_far = carry.body.insert_arg(op.result.type, 0)
        step.add(flow.Yield(step.map(COMBINERS[op.function], so_far, op.input)))
        rewriter.replace(op, [], [carry.result])


class CombineAsUpdate(RewritePattern):
    """The iterators that the address lacks are reduced first."""

    @op_type_rewrite_pattern
    def match_and_rewrite(self, op: nest.Store, rewriter: PatternRewriter) -> None:
        if not (function := op.combine):
            return
        build, iterators = NestBuilder(op), {iterator.var for iterator in nest.nest_of(op).iterators}
        axes = frozenset().union(*map(symbols, op.addresses)) & iterators
        fields = {key: value for key, value in op.fields().items() if key in nest.Load.FIELDS}
        old = build.value(
            nest.Load, dtype_of(op.value), axes, op.tensor, *filter(None, [op.index]), fresh=True, **fields
        )
        new = build.reduce(function, op.value, axes_of(op.value) - axes)
        op.operands = [op.tensor, build.map(COMBINERS[function], old, new), *filter(None, [op.index])]
        op.combine = ""
        rewriter.notify_op_modified(op)


class ExpandScans(KernelPass):
    name = "expand-scans"

    def rewrite(self, kernel: flow.Kernel) -> None:
        for generic in nests_in(kernel):
            if any(isinstance(op, nest.Scan) or getattr(op, "combine", "") for op in ops(generic.body)):
                apply_patterns(generic, ScanAsCarry(), CombineAsUpdate())
            for iterator in generic.iterators:
                iterator.kind = "sequential" if iterator.kind == "scanning" else iterator.kind
