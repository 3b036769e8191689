"""Narrowing the tile sizes that the tiling function may choose for a task."""

from ascdsl.analysis.arguments import bound_before
from ascdsl.dialects import flow
from ascdsl.dialects.base import Op
from ascdsl.symbolic.expr import Int, Sum, calls_in, every, substitute, symbols


def restrict_tiles(task: flow.Task, condition: Int, problem: str = "do not fit on chip") -> None:
    """Add a condition to the task's `fits` function. Where that cannot be done, it is a requirement."""
    if condition == 1:
        return
    between: list[Op] = []
    for op in bound_before(task) if task.fits else ():
        if type(op) is flow.Define and op.title == task.fits and _extend(op, between, condition):
            return
        between.append(op)
    require(task, condition, problem)


def require(task: flow.Task, condition: Int, problem: str) -> None:
    assert task.parent is not None
    message = f"the buffers of '{task.title}' {problem}"
    task.parent.insert_op_before(flow.Require(condition=condition, message=message, line=task.line), task)


def _extend(fits: flow.Define, between: list[Op], condition: Int) -> bool:
    """False if the condition needs the result of a later search.

    The function gets its own copy of each name that the host binds after it. Plain sums and products of
    other names are written out instead, which leaves a footprint as a sum of sizes.
    """
    own = {*fits.parameters, *(op.var for op in fits.body.ops if isinstance(op, flow.Binding))}
    unknown, needed = set(symbols(condition)), list[flow.Let]()
    for op in between:
        if isinstance(op, flow.Binding) and op.var in unknown and op.var not in own:
            if not isinstance(op, flow.Let):
                return False
            unknown |= symbols(op.value)
            needed.append(op)
    meaning: dict[str, Int] = {}
    for op in reversed(needed):
        if isinstance(op.value, Sum) and (len(op.value.terms) > 1 or not calls_in(op.value)):
            meaning[op.var] = substitute(op.value, meaning)
        else:
            fits.body.add_op(flow.Let(var=op.var, value=substitute(op.value, meaning)))
    fits.value = every(fits.value, substitute(condition, meaning))
    return True
