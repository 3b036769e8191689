"""Narrowing the tile sizes that the tiling function may choose for a task."""

from xdsl.ir import Operation

from ascdsl.dialects import flow
from ascdsl.symbolic.expr import Expr, Int, every, substitute, symbols


def restrict_tiles(task: flow.Task, condition: Int, problem: str = "do not fit on chip") -> None:
    """Add a condition to the task's `fits` function. Where that cannot be done, it is a requirement."""
    if condition == 1:
        return
    fits, between = _fits_of(task)
    if fits and (spelt_out := _as_seen_by(fits, between, condition)) is not None:
        fits.value = every(fits.value, spelt_out)
        return
    assert task.parent is not None
    message = f"the buffers of '{task.title}' {problem}"
    task.parent.insert_op_before(flow.Require(condition=condition, message=message, line=task.line), task)


def _fits_of(task: flow.Task) -> tuple[flow.Define | None, list[flow.Let | flow.Largest]]:
    """The function, and the names that the host binds on the way from it to the task, last first."""
    op: Operation | None = task if task.fits else None
    between: list[flow.Let | flow.Largest] = []
    while op := op and (op.prev_op or op.parent_op()):
        if type(op) is flow.Define and op.title == task.fits:
            return op, between
        if type(op) is flow.Let or type(op) is flow.Largest:
            between.append(op)
    return None, between


def _as_seen_by(fits: flow.Define, between: list[flow.Let | flow.Largest], condition: Int) -> Int | None:
    """The condition without the names that are bound after the function; None if one is a search's."""
    unknown, needed = set(symbols(condition)), []
    for op in between:
        if op.var in unknown and op.var not in fits.parameters:
            if isinstance(op, flow.Largest):
                return None
            unknown |= symbols(op.value)
            needed.append(op)
    meaning: dict[str, Int] = {}
    done: dict[Expr, Int] = {}
    for op in reversed(needed):
        meaning[op.var] = substitute(op.value, meaning, done)
    return substitute(condition, meaning, done)
