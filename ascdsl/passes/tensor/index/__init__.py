"""Turn tensor primitives into one loop nest, by pushing each output's index back to the inputs.

Needs primitives. Guarantees one `nest.generic` in which every address is affine in the iterators: views
are gone. Where an address would need a division or a branch, one loop becomes two instead. A value goes
through the workspace where that fails too, and where it would otherwise be computed many times. All
iterators are parallel so far; `fuse` gives them their kinds.

    %half = tensor.slice %all : f32[M, N] (starts=[0, N], ...)        nest.iterator (var="m", extent=M)
    %e = tensor.exp %half : f32[M, N]                           =>    nest.iterator (var="n", extent=N)
    tensor.write %y, %e                                               %half = nest.load %x (at=2*N*m + n + N)
                                                                      %e = nest.map %half (function="exp")
                                                                      nest.store %y, %e (at=N*m + n)
"""

from ascdsl.analysis.reuse import read_at_many_positions
from ascdsl.dialects import flow, tensor
from ascdsl.dialects.base import erase, erase_unused, ops
from ascdsl.dialects.nest_builder import declare
from ascdsl.dialects.segments import Loop
from ascdsl.dtypes import integer_range
from ascdsl.passes.kernel_pass import KernelPass
from ascdsl.passes.tensor.index.elements import Indexer
from ascdsl.passes.tensor.index.interleaving import even_out_interleaved
from ascdsl.symbolic.expr import Call, Int, le


class Index(KernelPass):
    name = "index"

    def rewrite(self, kernel: flow.Kernel) -> None:
        erase_unused(kernel.body)
        even_out_interleaved(kernel)
        primitives = [op for op in ops(kernel.body) if op.dialect_name() == "tensor"]
        if not primitives:
            return
        computed_once = read_at_many_positions(primitives) | {
            getattr(op, op.kept) for op in primitives if isinstance(op, tensor.Transpose) and op.kept
        }
        while True:  # again if some sum turns out to be computed twice, or some index to be transposed
            indexer = Indexer(kernel, computed_once, margins_of(kernel))
            indexer.index(primitives)
            if not (better_kept := indexer.repeated_sums() | indexer.look_ups.transposed - computed_once):
                break
            indexer.generic.drop_all_references()
            computed_once |= better_kept
        loops = indexer.segments.declarations([op for op in primitives if isinstance(op, Loop)])
        for op in reversed(primitives):
            erase(op)
        for highest, line in indexer.look_ups.counted.items():
            if (fits := le(highest, integer_range("i32")[1])) != 1:
                kernel.body.add_op(
                    flow.Require(condition=fits, message="the index must fit in i32", line=line)
                )
        declare(indexer.generic, indexer.iterators.extents, {})
        kernel.body.add_ops([*indexer.workspaces.values(), *loops, indexer.generic])
        erase_unused(indexer.generic.body)


def margins_of(kernel: flow.Kernel) -> list[Int]:
    """`b - a`, for each requirement that `a <= b`, as of a slice's bound, and for each loop around it."""
    conditions = (op.condition for op in kernel.whole.body.ops if isinstance(op, flow.Require))
    required = (c.args[1] - c.args[0] for c in conditions if isinstance(c, Call) and c.function == "le")
    return [*required, *(loop.margin for loop in flow.loops_around(kernel))]
