"""What the scalar unit reads on chip decides a core's later steps, so it is needed while they are listed."""

from __future__ import annotations

from collections.abc import Mapping, Sequence
from contextlib import suppress
from typing import Any

import numpy as np

from ascdsl.backends.access import tensor_of
from ascdsl.backends.numpy import instructions
from ascdsl.backends.numpy.faults import Fault
from ascdsl.backends.numpy.instructions import Action
from ascdsl.backends.numpy.legality import check_step
from ascdsl.backends.numpy.machine import bind_copy
from ascdsl.backends.numpy.stream import Step
from ascdsl.backends.runner import Array
from ascdsl.dialects import cube, flow, vec
from ascdsl.dialects.base import walk
from ascdsl.errors import AscError
from ascdsl.targets.atlas_a2 import REPEAT, UB_BYTES


def expect_rehearsable(task: flow.Task) -> None:
    """No cube core has run by then, so a read that may depend on its sums would find something else."""
    inside, kernel = list(walk(task.body)), flow.kernel_of(task)
    if not (reads := list(filter(vec.reads_on_chip, inside))):
        return
    beside = (each for each in kernel.tasks if (each.launch, each.phase) == (task.launch, task.phase))
    sums = {tensor_of(op) for each in beside for op in walk(each.body) if isinstance(op, cube.Fixpipe)}
    if task.has_partner and any(isinstance(op, vec.Load) and tensor_of(op) in sums for op in inside):
        raise AscError(
            f"the numpy backend cannot follow a flow.read on chip in task '{task.title}', which takes sums "
            "from a cube core in the same phase; read them in a later phase",
            kernel.place(reads[0].line),
        )


class Rehearsal:
    """Runs one core's steps up to each such read, and stores only where it may read again, until `undo`.

    A step that is illegal is skipped: the checks that follow report it.
    """

    def __init__(self, kernel: flow.Kernel, memory: Mapping[flow.Tensor, Array]) -> None:
        self.memory = memory
        self.chip = np.zeros((1, UB_BYTES + REPEAT), np.uint8)
        self.actions: dict[Step, Action] = {}
        self.steps: Sequence[Step] = ()
        self.done = 0
        self.before: dict[flow.Tensor, Array] = {}
        loads = (op for op in walk(kernel.body) if isinstance(op, vec.Load) and op.fresh)
        self.reread = {*map(tensor_of, loads), *(tensor for tensor in memory if tensor.role == "workspace")}

    def undo(self) -> None:
        """The launch is about to run, and may update in place."""
        while self.before:
            tensor, old = self.before.popitem()
            self.memory[tensor][...] = old

    def read(self, steps: Sequence[Step], arguments: Sequence[Any]) -> int:
        first = self.done if steps is self.steps else 0
        self.steps, self.done = steps, len(steps)
        for step, argument in zip(steps[first:], arguments[first:], strict=True):
            if step.operands and step.pipe != vec.SCALAR_PIPE and self._is_harmless(step, argument):
                if isinstance(step.op, vec.Store) and step.reach and step.reach.tensor not in self.before:
                    self.before[step.reach.tensor] = self.memory[step.reach.tensor].copy()
                with suppress(Fault):
                    if step not in self.actions:
                        self.actions[step] = self._bind(step)
                    self.actions[step]([argument])
        (word,) = steps[-1].operands
        return int.from_bytes(self.chip[0, word.start : word.stop].tobytes(), "little", signed=True)

    def _is_harmless(self, step: Step, at: int) -> bool:
        if not (reach := step.reach):
            return True
        is_inside = 0 <= at * reach.item <= len(self.memory[reach.tensor]) - reach.span
        return is_inside and (isinstance(step.op, vec.Load) or reach.tensor in self.reread)

    def _bind(self, step: Step) -> Action:
        check_step(step)
        if not isinstance(step.op, vec.Vector):
            return bind_copy(self.chip, self.memory, step)
        pieces = instructions.pieces(step, step.op)
        return instructions.in_turn([instructions.bind_data(self.chip, piece) for piece in pieces])
