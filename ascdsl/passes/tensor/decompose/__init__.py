"""Expand high-level ops, and the functions and reductions that the chip lacks, into primitives.

Needs the tensor level. Guarantees that what computes is a cast, a bitcast, `sub_relu_cast`, a primitive
row of `ELEMENTWISE`, or a sum, maximum or minimum of f32 or i32. Every expansion has the accuracy and the
special values that the language promises, and the line of the op that it replaces.

                                                     %row_max = tensor.reduce %x (function="max", ...)
                                                     %shifted = tensor.sub %x, %row_max
    %y = tensor.softmax %x (axes=[1])    =>          %exps = tensor.exp %shifted
                                                     %row_sum = tensor.reduce %exps (function="sum", ...)
                                                     %y = tensor.div %exps, %row_sum
"""

from ascdsl.analysis.decisions import feeding_decisions
from ascdsl.dialects import flow, tensor
from ascdsl.dialects.base import erase, ops
from ascdsl.dialects.builder import TensorBuilder
from ascdsl.passes.kernel_pass import KernelPass
from ascdsl.passes.tensor import simplify
from ascdsl.passes.tensor.decompose import functions, identities, integers, operations
from ascdsl.passes.tensor.simplify.constants import name_long_expressions
from ascdsl.passes.tensor.simplify.sweep import sweep


class Decompose(KernelPass):
    name = "decompose"

    def rewrite(self, kernel: flow.Kernel) -> None:
        _divide_truly(kernel)
        # Identities need their functions whole, and their operands in a normal form.
        sweep(kernel, *simplify.RULES, identities.combine)
        # Only now is it known which sigmoids have one use.
        sweep(kernel, identities.divide_by_gate)
        sweep(kernel, operations.expand)
        # Means and softmaxes now show their quotients, and `sign` is still there to be seen.
        _divide_truly(kernel)
        sweep(kernel, integers.expand, functions.expand)
        name_long_expressions(kernel)


def _divide_truly(kernel: flow.Kernel) -> None:
    for op in ops(kernel.body) if (exact := feeding_decisions(kernel)) else ():
        if op in exact and isinstance(op, tensor.Elementwise) and op.function == "div":
            quotient = TensorBuilder(op).map("true_div", *op.operands)
            quotient.name_hint = op.result.name_hint
            op.result.replace_all_uses_with(quotient)
            erase(op)
