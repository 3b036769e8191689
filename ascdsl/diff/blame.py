"""Finding the first pass after which a call goes wrong."""

import numpy as np
from xdsl.dialects.builtin import ModuleOp

from ascdsl import backends
from ascdsl.api.call import Call
from ascdsl.backends import reference
from ascdsl.backends.reference.functions import is_float
from ascdsl.backends.runner import Array, Runner
from ascdsl.dialects import flow
from ascdsl.dialects.module import level_of
from ascdsl.diff.compare import Expectation
from ascdsl.errors import AscError
from ascdsl.passes.pipeline import Step, apply, lower, stage_of, steps

_OPTIONAL = "prune-barriers"  # vec IR runs without it


class Rounded(reference.Reference):
    """Each op rounds to f32, so that a rewrite which is wrong only in f32 shows where it is made."""

    def map(self, function: str, *values: Array) -> Array:
        result = super().map(function, *values)
        return result.astype(np.float32) if is_float(result) else result


def blame(call: Call) -> list[str]:
    """The name of the first pass after which the call fails; none if the finished program is right.

    Vec IR cannot run until it is allocated and synchronised. If it is wrong from the start, the passes
    that finish it follow as further suspects.
    """
    variant = call.variant
    order = [step for step in steps(variant.options.plugins) if step.stage >= stage_of(variant.ir)]
    snapshots: list[flow.Kernel] = []
    lower(variant.ir, "vec", variant.options.plugins, lambda _, kernel: snapshots.append(kernel.clone()))
    if variant.level == "tensor":
        expectation = Expectation(call)
    else:
        try:
            expectation = Expectation(call, call.run(_runner(variant.ir.clone(), order)))
        except AscError:
            return []
    finished_before = variant.level == "vec"
    for index, (step, kernel) in enumerate(zip(order, snapshots, strict=True)):
        is_vec, later = level_of(kernel) == "vec", order[index + 1 :]
        try:
            is_right = expectation.run(step.name, _runner(kernel, later)).ok
        except AscError:
            is_right = False
        if not is_right:
            untried = _finishing(later) if is_vec and not finished_before else []
            return [suspect.name for suspect in (step, *untried)]
        finished_before = is_vec
    return []


def _finishing(later: list[Step]) -> list[Step]:
    return [step for step in later if not step.plugin and step.name != _OPTIONAL]


def _runner(kernel: flow.Kernel, later: list[Step]) -> Runner:
    if level_of(kernel) == "tensor":
        return reference.prepare(kernel, Rounded)
    if level_of(kernel) == "tile":
        return backends.prepare("tiles", kernel)
    module = ModuleOp([kernel])
    for step in _finishing(later):
        apply(step, module)
    return backends.prepare("numpy", flow.kernels(module)[0])
