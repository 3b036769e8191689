"""Runs a kernel, launch by launch: list each core's steps, check their addresses, then move the data."""

from __future__ import annotations

from collections.abc import Callable, Iterator, Mapping

import numpy as np

from ascdsl.backends.numpy.cube_machine import CubeMachine
from ascdsl.backends.numpy.faults import in_group
from ascdsl.backends.numpy.gaps import gaps_of
from ascdsl.backends.numpy.handovers import Handovers, Turn
from ascdsl.backends.numpy.journal import Journal
from ascdsl.backends.numpy.lanes import POISON
from ascdsl.backends.numpy.legality import check_step
from ascdsl.backends.numpy.machine import Machine
from ascdsl.backends.numpy.ordering import check_order
from ascdsl.backends.numpy.rehearsal import Rehearsal, expect_rehearsable
from ascdsl.backends.numpy.shadow import Shadow
from ascdsl.backends.numpy.stream import Group, ReadIndex, ReadOnChip, Step, TaskTracer
from ascdsl.backends.numpy.traffic import Traffic
from ascdsl.backends.program import Numbers, Tiling, TilingFunction, Trips, phases_of
from ascdsl.backends.runner import NUMPY_TYPES, Array
from ascdsl.backends.strided import memory_of
from ascdsl.dialects import flow, vec
from ascdsl.dialects.base import dtype_of, walk
from ascdsl.dialects.module import level_of
from ascdsl.errors import AscError
from ascdsl.system.memory import require_memory


class Simulator:
    machine, shadow = Machine, Shadow  # the mutation test puts watchers here
    undoes_failures = True

    def __init__(self, kernel: flow.Kernel) -> None:
        if level_of(kernel) != "vec":
            raise AscError(f"the numpy backend runs vec IR, and '{kernel.title}' is {level_of(kernel)} IR")
        for op in walk(kernel.body):
            if isinstance(op, vec.Buffer) and op.address is None:
                raise AscError("a vec.buffer has no address: give it one, or run the pass 'allocate'")
        self.kernel = kernel
        self.tiling = TilingFunction(kernel)
        self.tensors = [op for op in kernel.parameters if isinstance(op, flow.Tensor)]
        self.tracers: dict[flow.Task, TaskTracer] = {}

    def __call__(self, numbers: Numbers, arrays: Mapping[str, Array]) -> None:
        tiling = self.tiling(numbers)
        require_memory(2 * tiling.workspace_bytes, "the workspace, with its record of garbage,")
        memory = {tensor: memory_of(arrays[tensor.title]).view(np.uint8) for tensor in self.tensors}
        memory |= {
            tensor: np.full(len(place), POISON, np.uint8) for tensor, place in tiling.workspaces.items()
        }

        indices: dict[Step, Array] = {}

        def read(step: Step, at: int) -> int:
            if step not in indices and step.reach:
                indices[step] = memory[step.reach.tensor].view(NUMPY_TYPES[dtype_of(step.op.operands[0])])
            # One that is out of bounds is reported with the other addresses.
            return int(indices[step].item(at)) if 0 <= at < len(indices[step]) else 0

        spoilt_workspace: dict[flow.Tensor, Array] = {}
        sizes = {tensor: len(data) for tensor, data in memory.items()}
        traffic = Traffic(sizes, complete=True, gaps=gaps_of(self.tensors, numbers))
        rehearsal = Rehearsal(self.kernel, memory)
        with np.errstate(all="ignore"), Journal(memory, traffic) as journal:
            running: dict[Group, Callable[[range], None]] = {}
            for _, group, positions in self.checked_turns(tiling, traffic, read, on_chip=rehearsal.read):
                rehearsal.undo()
                journal.note_launch()
                with in_group(group):
                    run = running.pop(group, None) or self._start(group, memory, spoilt_workspace)
                    run(positions)
                if positions.stop < len(group.steps):
                    running[group] = run
            traffic.check_outputs()

    def _start(
        self, group: Group, memory: Mapping[flow.Tensor, Array], spoilt: dict[flow.Tensor, Array]
    ) -> Callable[[range], None]:
        if group.run.task.is_cube:
            return CubeMachine(group, memory, spoilt).run
        machine = self.machine(group, memory)
        shadow = self.shadow(machine, spoilt)

        def run(positions: range) -> None:
            for stretch in machine.run(positions):
                shadow.follow(stretch)

        return run

    def checked_turns(
        self,
        tiling: Tiling,
        traffic: Traffic,
        read: ReadIndex,
        trips: Trips | None = None,
        on_chip: ReadOnChip = lambda *_: 0,
    ) -> Iterator[Turn]:
        """A phase is traced only when the one before has been consumed: it may read indices from it."""
        for launch in tiling.launches:
            traffic.begin_launch()
            for phase in phases_of(launch):
                groups: list[Group] = []
                for run in phase:
                    if run.task not in self.tracers:
                        expect_rehearsable(run.task)
                        self.tracers[run.task] = TaskTracer(run.task)
                    groups += self.tracers[run.task].trace(run, read, on_chip, trips)
                yield from _checked(groups, traffic)


def _checked(groups: list[Group], traffic: Traffic) -> list[Turn]:
    legal: set[Step] = set()
    clocks = []
    for group in groups:
        with in_group(group):
            for step in dict.fromkeys(group.steps):
                if step not in legal:
                    check_step(step)
                    legal.add(step)
            clocks.append(check_order(group.steps, group.run.task.core.pipes))
            traffic.add(group, clocks[-1])
    handovers = Handovers(groups, clocks)
    traffic.end_phase(handovers)
    parts = (part for group in groups for part in handovers.in_lockstep(group))
    return sorted((turn for part in parts for turn in handovers.turns(part)), key=lambda turn: turn.depth)
