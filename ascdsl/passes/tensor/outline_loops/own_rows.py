"""Which row stores cannot meet the rows of another position of their index, because that is `distinct`.

In `s = state[slots[:, 0]]`, and then `state[slots[:, t]] = s`, each request reads and writes only rows that
its own line of `slots` names. So requests may run on different cores, and in place.
"""

from xdsl.ir import SSAValue

from ascdsl.dialects import flow, tensor
from ascdsl.dialects.base import dtype_of, producer, shape_of
from ascdsl.symbolic.expr import lt, product


def mark_own_rows(kernel: flow.Kernel) -> None:
    for target in kernel.parameters:
        if not isinstance(target, flow.Tensor) or target.role != "inout":
            continue
        users = [use.operation for use in target.result.uses]
        stores = [op for op in users if isinstance(op, tensor.Store)]
        readers = [use.operation for op in users for read in op.results for use in read.uses]
        by_rows = [op for op in stores if isinstance(op, tensor.Scatter) and op.axes == 1]
        indices = [op.index for op in (*by_rows, *readers) if isinstance(op, tensor.Scatter | tensor.Take)]
        sources = set(map(_source, indices))
        if len(indices) == len(stores) + len(readers) and len(sources) == 1 and None not in sources:
            for store in by_rows:
                store.own_rows = True
                store.distinct |= len(shape_of(store.index)) == 1


def _source(index: SSAValue) -> tuple[SSAValue, int] | None:
    """The distinct tensor, and that axis of it along which the index's first axis runs, if there is one."""
    axis = 0
    while shape := shape_of(index):
        match op := producer(index):
            case tensor.Read() if isinstance(declared := op.input.owner, flow.Tensor) and declared.distinct:
                return op.input, axis
            case tensor.Cast() if {dtype_of(op.input), dtype_of(index)} <= {"i32", "i64"}:
                pass
            case tensor.Slice() if (op.starts[axis], op.steps[axis]) == (0, 1):
                pass
            case tensor.TakeAlong() if op.axis != axis and shape_of(op.table)[axis] == shape[axis]:
                if lt(op.fill, 0) != 1:
                    return None
            case tensor.Reshape():
                old = shape_of(op.input)
                same = (k for k in range(len(old)) if product(old[:k]) == product(shape[:axis]))
                if (axis := next((k for k in same if old[k] == shape[axis]), -1)) < 0:
                    return None
            case _:
                return None
        index = op.operands[0]
    return None
