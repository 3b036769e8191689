"""Finding the first pass after which a call goes wrong."""

import numpy as np

from ascdsl import backends
from ascdsl.api.invocation import Invocation
from ascdsl.backends import reference
from ascdsl.backends.reference.casts import is_float
from ascdsl.backends.runner import Array, Runner
from ascdsl.dialects import flow
from ascdsl.dialects.module import level_of
from ascdsl.diff.compare import Expectation
from ascdsl.errors import AscError
from ascdsl.passes.pipeline import Step, lower, remaining, steps


class Rounded(reference.Reference):
    """Each op rounds to f32, so that a rewrite which is wrong only in f32 shows where it is made."""

    def map(self, function: str, *values: Array) -> Array:
        result = super().map(function, *values)
        return result.astype(np.float32) if is_float(result) else result


def blame(call: Invocation) -> list[str]:
    """The name of the first pass after which the call fails; none if the finished program is right.

    Only tensor IR, plain tile IR and finished vec IR can run. Any other is first taken there by the
    built-in passes, so where one of those is at fault, all up to that point are named.
    """
    variant = call.variant
    order = remaining(variant.ir, steps(variant.options.plugins))
    snapshots: dict[str, flow.Kernel] = {}
    lower(variant.ir, "vec", variant.options.plugins, lambda name, ir: snapshots.update({name: ir.clone()}))
    try:
        first = None if variant.level == "tensor" else call.run(_runner(variant.ir))
    except AscError:
        return []
    expectation, judged = Expectation(call, first), variant.level
    for index, step in enumerate(order):
        kernel = snapshots[step.name]
        level = _runs_as(kernel)
        if not step.plugin and level == judged != "tensor":
            continue  # it was part of finishing the IR for the last run
        try:
            is_right = expectation.run(step.name, _runner(kernel)).ok
        except AscError:
            is_right = False
        if not is_right:
            return [
                suspect.name
                for suspect in (step, *([] if step.plugin else _finishing(order[index + 1 :], level)))
            ]
        judged = level
    return []


def _runs_as(kernel: flow.Kernel) -> str:
    level = level_of(kernel)
    return "tile" if level == "nest" else "vec" if level == "tile" and kernel.after else level


def _finishing(later: list[Step], level: str) -> list[Step]:
    taken = {"tensor": (), "tile": ("nest",), "vec": ("tile", "vec")}[level]
    return [step for step in later if not step.plugin and step.level in taken]


def _runner(kernel: flow.Kernel) -> Runner:
    if (level := _runs_as(kernel)) == "tensor":
        return reference.prepare(kernel, Rounded)
    return backends.prepare("tiles" if level == "tile" else "numpy", lower(kernel, level))
