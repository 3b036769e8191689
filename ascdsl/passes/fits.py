"""Narrowing the tile sizes that the tiling function may choose for a task."""

from xdsl.ir import Operation

from ascdsl.dialects import flow
from ascdsl.dialects.base import ops
from ascdsl.symbolic.expr import Int, every, substitute


def restrict_tiles(task: flow.Task, condition: Int) -> None:
    """Add a condition to the task's `fits` function. With no such function, it is a requirement."""
    assert task.parent is not None
    if (fits := _fits_of(task)) is None:
        message = f"the buffers of '{task.title}' do not fit on chip"
        task.parent.insert_op_before(flow.Require(condition=condition, message=message), task)
        return
    # The function is called before the task's own names are bound, so those are spelt out.
    meaning: dict[str, Int] = {}
    for op in ops(task.parent):
        if isinstance(op, flow.Let) and op.var not in fits.parameters:
            meaning[op.var] = substitute(op.value, meaning)
    fits.value = every(fits.value, substitute(condition, meaning))


def _fits_of(task: flow.Task) -> flow.Define | None:
    op: Operation | None = task
    while op := op and (op.prev_op or op.parent_op()):
        if isinstance(op, flow.Define) and op.title == task.fits:
            return op
    return None
