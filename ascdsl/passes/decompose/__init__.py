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

from ascdsl.dialects import flow
from ascdsl.passes import simplify
from ascdsl.passes.decompose import functions, identities, integers, operations
from ascdsl.passes.kernel_pass import KernelPass
from ascdsl.passes.simplify.constants import name_long_expressions
from ascdsl.passes.simplify.sweep import sweep


class Decompose(KernelPass):
    name = "decompose"

    def rewrite(self, kernel: flow.Kernel) -> None:
        # Identities need their functions whole, and their operands in a normal form.
        sweep(kernel, *simplify.RULES, identities.combine)
        # Only now is it known which sigmoids have one use.
        sweep(kernel, identities.divide_by_gate)
        sweep(kernel, integers.expand, functions.expand, operations.expand)
        name_long_expressions(kernel)
