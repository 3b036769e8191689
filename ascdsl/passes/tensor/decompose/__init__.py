"""Expand high-level ops, and the functions and reductions that the chip lacks, into simpler ones.

Needs the tensor level. Guarantees that what computes is a cast, a bitcast, `sub_relu_cast`, an element-wise
function that the chip has for some type, or a sum, maximum or minimum; and that every quotient which feeds
a decision, such as `floor` or a comparison, is a `true_div`. Each expansion has the accuracy and the special
values that the language promises.

                                                     %row_max = tensor.reduce %x (function="max", ...)
                                                     %shifted = tensor.sub %x, %row_max
    %y = tensor.softmax %x (axes=[1])    =>          %exps = tensor.exp %shifted
                                                     %row_sum = tensor.reduce %exps (function="sum", ...)
                                                     %y = tensor.div %exps, %row_sum
"""

from xdsl.ir import Operation
from xdsl.pattern_rewriter import PatternRewriter, PatternRewriteWalker, RewritePattern

from ascdsl.analysis.decisions import feeding_decisions
from ascdsl.dialects import flow, tensor
from ascdsl.dialects.base import ops
from ascdsl.dialects.builder import TensorBuilder
from ascdsl.dialects.segment_numbers import compute_on_cores
from ascdsl.dialects.segments import binders
from ascdsl.passes.kernel_pass import KernelPass
from ascdsl.passes.tensor import simplify
from ascdsl.passes.tensor.decompose import functions, identities, operations
from ascdsl.passes.tensor.patterns import apply_patterns
from ascdsl.passes.tensor.simplify.constants import name_long_expressions


class Decompose(KernelPass):
    name = "decompose"

    def rewrite(self, kernel: flow.Kernel) -> None:
        _divide_truly(kernel)
        # Identities need their functions whole, and their operands in a normal form.
        apply_patterns(kernel, *simplify.PATTERNS, *identities.PATTERNS)
        # Only now is it known which sigmoids have one use.
        apply_patterns(kernel, identities.DivideByGate)
        apply_patterns(kernel, operations.ExpandReduction, operations.ExpandOperation)
        compute_on_cores(ops(kernel.body), binders(kernel).keys())  # a mean's count may be a segment's length
        # Means and softmaxes now show their quotients, and `sign` is still there to be seen.
        _divide_truly(kernel)
        apply_patterns(kernel, functions.ExpandFunction)
        name_long_expressions(kernel)


class DivideTruly(RewritePattern):
    """No later pattern may turn a quotient that feeds a decision into a product with a reciprocal."""

    def __init__(self, kernel: flow.Kernel) -> None:
        self.quotients = {op for op in feeding_decisions(kernel) if tensor.kind(op) == "div"}

    def match_and_rewrite(self, op: Operation, rewriter: PatternRewriter, /) -> None:
        if op in self.quotients:
            rewriter.replace(op, [], [TensorBuilder(rewriter).map("true_div", *op.operands)])


def _divide_truly(kernel: flow.Kernel) -> None:
    PatternRewriteWalker(DivideTruly(kernel), apply_recursively=False).rewrite_region(kernel.region)
