"""Remove work from a tensor-level kernel without changing its accuracy or its special values.

Needs the tensor level. Guarantees that no two ops are equal, that none is unused, that the host computes
whatever depends on constants alone, and that a constant is the last operand of a commutative op. If it is
given only primitives, it leaves only primitives.

    %s = tensor.sqrt %v : f32[M, 1]             %s = tensor.sqrt %v : f32[M, 1]
    %a = tensor.div %x, %s : f32[M, N]    =>    %r = tensor.div %one, %s : f32[M, 1]
    %y = tensor.mul %one, %a : f32[M, N]        %y = tensor.mul %x, %r : f32[M, N]
"""

from xdsl.transforms.common_subexpression_elimination import cse

from ascdsl.dialects import flow
from ascdsl.passes.kernel_pass import KernelPass
from ascdsl.passes.tensor.patterns import apply_patterns
from ascdsl.passes.tensor.simplify import algebra, constants, conversions

PATTERNS = (*constants.PATTERNS, *algebra.PATTERNS, *conversions.PATTERNS)


class Simplify(KernelPass):
    name = "simplify"

    def rewrite(self, kernel: flow.Kernel) -> None:
        cse(kernel)
        apply_patterns(kernel, *PATTERNS)
        constants.name_long_expressions(kernel)
