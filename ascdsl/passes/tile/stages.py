"""How far a task has come through the passes of `vectorize`, so that each takes only what is ready for it."""

from enum import IntEnum

from ascdsl.dialects import flow, lowered
from ascdsl.dialects.base import Op, has_layout, walk
from ascdsl.errors import AscError


class Stage(IntEnum):
    VALUES = 0
    LAYOUTS = 1  # from `assign-layouts` on
    BUFFERS = 2  # from `assign-buffers` on, and for a task that has no tile value at all


def stage_of(task: flow.Task) -> Stage:
    """The verifier holds all of a task's values to one stage, so the first one tells."""
    for op in walk(task.body):
        if op.results and op.dialect_name() != "vec":
            if type(op) is lowered.View:
                break
            return Stage.LAYOUTS if has_layout(op.result) else Stage.VALUES
    return Stage.BUFFERS


def too_early(op: Op, name: str) -> AscError:
    """For passes that are run by hand, in another order than the pipeline's."""
    what = f"the task '{op.title}'" if isinstance(op, flow.Task) else f"this {op.name}"
    return AscError(f"{what} must first go through the pass '{name}'", flow.kernel_of(op).place(op.line))
