"""Which inputs go around L2: those that are read once, by a kernel that moves more than L2 holds."""

from ascdsl.dialects import flow, tile, vec
from ascdsl.dialects.base import dtype_of, shape_of, walk
from ascdsl.dtypes import BYTES
from ascdsl.passes.scope import Scope
from ascdsl.symbolic.expr import lt, product, total


def bypass_l2(scope: Scope, task: flow.Task) -> None:
    kernel = flow.kernel_of(task)
    tensors = [op for op in kernel.parameters if isinstance(op, flow.Tensor)]
    once = dict.fromkeys(op.operands[0] for op in walk(task.body) if isinstance(op, tile.Load) and op.once)
    # An indexed tensor is touched only in part.
    indexed = {
        op.operands[0] for op in walk(task.body) if isinstance(op, tile.Access) and op.rows is not None
    }
    traffic = total(
        product(shape_of(op.result)) * BYTES[dtype_of(op.result)] * (1 + (op.role == "inout"))
        for op in tensors
        if op.result not in indexed
    )
    if kernel.l2_bypass and once and (large := lt(kernel.chip.l2_bytes, traffic)) != 0:
        with scope.when(scope.let("exceeds_l2", large)):
            for tensor in once:
                scope.add(vec.BypassL2(tensor))
