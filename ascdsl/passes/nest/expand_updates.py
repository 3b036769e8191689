"""Write each store that combines as an update: a fresh load, a map and a plain store.

Needs nests that are not yet fused. Guarantees that no `combine` is left.

    nest.store %c, %v, %i (combine="sum", ...)         =>   %old = nest.load %c, %i (fresh=true, ...)
                                                            %new = nest.map %old, %v (function="add")
                                                            nest.store %c, %new, %i (...)
"""

from xdsl.pattern_rewriter import PatternRewriter, RewritePattern, op_type_rewrite_pattern

from ascdsl.analysis.nests import nests_in
from ascdsl.dialects import flow, nest
from ascdsl.dialects.base import dtype_of
from ascdsl.dialects.nest import COMBINERS, axes_of
from ascdsl.dialects.nest_builder import NestBuilder
from ascdsl.passes.kernel_pass import KernelPass
from ascdsl.passes.nest.rewriting import apply_patterns
from ascdsl.symbolic.expr import symbols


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


class ExpandUpdates(KernelPass):
    name = "expand-updates"

    def rewrite(self, kernel: flow.Kernel) -> None:
        for generic in nests_in(kernel):
            if any(store.combine for store in generic.stores):
                apply_patterns(generic, CombineAsUpdate())
