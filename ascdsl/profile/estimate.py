"""The model as a whole: a launch takes its fixed costs, and then as long as the chip or its slowest core."""

import math
from collections.abc import Sequence
from dataclasses import replace
from functools import partial

from ascdsl.backends.ascendc.kernel_types import MIXED, type_of
from ascdsl.backends.blocks import Block
from ascdsl.backends.program import Numbers, Run, Tiling, TilingFunction, phases_of
from ascdsl.dialects import cube, flow
from ascdsl.dialects.base import dtype_of, walk
from ascdsl.dialects.segments import holds_bounds
from ascdsl.dtypes import BYTES
from ascdsl.errors import AscError
from ascdsl.profile.assumptions import USUAL, Assumptions
from ascdsl.profile.chip import Memory, floor_us, launch_us, price_memory
from ascdsl.profile.pipes import Core, TimedCode, compile_task
from ascdsl.profile.report import Buffer, Launch, Report, Task
from ascdsl.profile.traffic import Share, Traffic, count_traffic
from ascdsl.targets.atlas_a2 import BLOCK, SQUARE
from ascdsl.targets.chip import VECTOR_CORES

__all__ = ["Estimate", "Report", "profile"]

# About how many ops one loop may run before it is sampled. All cores share the budget for copies.
_COPIES_BUDGET = 2400
_TIMING_BUDGET = 4000


def profile(
    kernel: flow.Kernel,
    numbers: Numbers,
    assumptions: Assumptions = USUAL,
    *,
    sample: bool = True,
    offsets: Sequence[int] | None = None,
) -> Report:
    """Estimate a finished vec program. Without `sample`, every trip runs and every core is timed.

    Segments divide their rows evenly, unless they have as many `offsets` as are given.
    """
    return Estimate(kernel, numbers, sample, offsets=offsets).report(assumptions)


class Estimate:
    """The slow part of a profile, which no assumption changes.

    A build by CANN 8.1 sets up a TPipe, and sends no load around L2.
    """

    def __init__(
        self,
        kernel: flow.Kernel,
        numbers: Numbers,
        sample: bool = True,
        cann_8_1: bool = False,
        offsets: Sequence[int] | None = None,
    ) -> None:
        self.kernel, self.numbers, self.sample, self.cann_8_1 = kernel, dict(numbers), sample, cann_8_1
        self.tiling, self.offsets = TilingFunction(kernel)(numbers, sample), offsets
        if offsets is not None:
            _expect_offsets(kernel, self.tiling, offsets)
        self.phases = [(launch, phase) for launch in self.tiling.launches for phase in phases_of(launch)]
        launches = [phase for _, phase in self.phases]
        budget = _COPIES_BUDGET if sample else math.inf
        self.traffic = [count_traffic(runs, budget, l2_bypass=not cann_8_1) for runs in launches]
        memories = price_memory(self.traffic, kernel.chip, USUAL)
        self.timed = list(map(self._time, launches, self.traffic, memories))

    def _time(self, runs: Sequence[Run], traffic: Traffic, memory: Memory) -> dict[tuple[str, int], Core]:
        """The cores by their kind and number. Those that report to each other are timed together."""
        codes = [compile_task(run, traffic, memory.hit_shares) for run in runs]
        kinds = {run.task.on: run.task for run in runs}
        are_coupled = any(run.task.has_partner for run in runs)
        teams: dict[object, dict[int, tuple[str, int]]] = {}
        for kind, shares in traffic.shares.items():
            for index in range(len(shares)):
                block, member = kinds[kind].place_of(index)
                teams.setdefault(block if are_coupled else (kind, index), {})[member] = kind, index
        wanted = {(kind, index) for kind, shares in traffic.shares.items() for index in _candidates(shares)}
        timed = {}
        for team in teams.values():
            if not self.sample or wanted.intersection(team.values()):
                work, partners = {}, Block()
                for member, (kind, index) in team.items():
                    budget = _TIMING_BUDGET if self.sample else math.inf
                    core = timed[kind, index] = Core(self.kernel.chip, budget, kind, partners, member)
                    work[member] = partial(_run_tasks, core, index, codes)
                partners.run(work)
        return timed

    def report(self, assumptions: Assumptions = USUAL) -> Report:
        kernel, traffic = self.kernel, self.traffic
        memories = price_memory(traffic, kernel.chip, assumptions)
        phases = zip(self.phases, self.timed, memories, strict=True)
        floor = partial(floor_us, kernel, traffic, assumptions, arithmetic_us=self._arithmetic_us())
        return Report(
            kernel=kernel,
            numbers=self.numbers,
            assumptions=assumptions,
            sampled=self.sample,
            launches=[self._launch(*runs, timed, memory, assumptions) for runs, timed, memory in phases],
            workspace_bytes=self.tiling.workspace_bytes,
            floor_us=floor(range(1, kernel.max_cores + 1)),
            floor_with_gaps_us=floor(range(1, kernel.max_cores + 1), with_gaps=True),
            all_cores_floor_us=floor([kernel.max_cores]),
            offsets=self.offsets,
        )

    def _arithmetic_us(self) -> float:
        """On one cube core, which multiplies two fractals a cycle."""
        chip, cycles = self.kernel.chip, 0.0
        for run in self.tiling.runs:
            for op in [op for op in walk(run.task.body) if isinstance(op, cube.Mmad)][:1]:
                item = BYTES[dtype_of(op.left)]
                slower = chip.costs.cube.f32_factor if item == BYTES["f32"] else 1
                cycles += run.times * run.evaluate(run.task.arithmetic) * item * slower / (SQUARE**2 * BLOCK)
        return cycles / chip.clock_mhz

    def _launch(
        self,
        launch: Sequence[Run],
        runs: Sequence[Run],
        timed: dict[tuple[str, int], Core],
        memory: Memory,
        assumptions: Assumptions,
    ) -> Launch:
        """One phase of it.

        Each kind of core fetches its own code. One that waits for the other's first panel can do so only
        then, which delays the launch unless it has time to spare afterwards.
        """
        chip, costs, cores = self.kernel.chip, self.kernel.chip.costs, _cores_of(launch)
        is_first = runs[0].task.phase == min(run.task.phase for run in launch)
        slowest, cold_starts = [], []
        for kind in dict.fromkeys(kind for kind, _ in timed):
            own = {index: core for (other, index), core in timed.items() if other == kind}
            slowest.append(max(own.items(), key=lambda item: item[1].cycles))
            has_tpipe = self.cann_8_1 or kind == flow.CUBE
            lines = max(core.code_lines for core in own.values()) + costs.tpipe_lines * has_tpipe
            fetching = max(run.cores for run in runs if run.task.on == kind)
            more = costs.tpipe_us * has_tpipe + costs.cube.start_us_per_core * fetching * (kind == flow.CUBE)
            cold_starts.append(
                (assumptions.cold_start_us(costs, lines, fetching) + more, lines, slowest[-1][1])
            )
        (cold_start_us, lines, _), *later = sorted(
            cold_starts, key=lambda each: (each[2].first_report, -each[0])
        )
        for us, _, core in later:
            cold_start_us += max(us - core.spare_cycles / chip.clock_mhz, 0) if core.first_report else 0
        slowest.sort(key=lambda item: -item[1].cycles)
        mixed_us = costs.cube.mixed_launch_us + costs.cube.mixed_launch_us_per_block * cores / VECTOR_CORES
        mixed_us *= type_of(self.kernel) == MIXED
        return Launch(
            tasks=[_task(run, timed[run.task.on, 0]) for run in runs],
            launch_us=launch_us(costs, cores) + mixed_us
            if is_first
            else costs.cube.barrier_cycles / chip.clock_mhz,
            cold_start_us=cold_start_us,
            code_lines=lines,
            memory=memory,
            memory_us=memory.time_us(costs),
            slowest_core=slowest[0][0],
            slowest=[core for _, core in slowest],
            vector_cycles=max(core.busy().get("vector", 0) for core in timed.values()),
            times=runs[0].times,
            is_phase=not is_first,
        )


def _run_tasks(core: Core, index: int, codes: Sequence[TimedCode]) -> None:
    for timed in codes:
        if timed.code.run.task.on == core.kind and index < timed.code.run.cores:
            core.run(timed, index)


def _cores_of(launch: Sequence[Run]) -> int:
    """A mixed launch starts the vector cores of all its blocks."""
    if type_of(flow.kernel_of(launch[0].task)) != MIXED:
        return max(run.cores for run in launch)
    return VECTOR_CORES * max(run.task.place_of(run.cores - 1)[0] + 1 for run in launch)


def _expect_offsets(kernel: flow.Kernel, tiling: Tiling, offsets: Sequence[int]) -> None:
    counts = {
        len(place) // BYTES["i32"] for op, place in tiling.workspaces.items() if holds_bounds(op.result)
    }
    if len(offsets) not in counts:
        takes = " or ".join(map(str, sorted(counts))) or "none, as it has no loop over segments"
        raise AscError(
            f"{len(offsets)} offsets were given, but with these extents '{kernel.title}' takes {takes}"
        )
    tiling.runs = [replace(run, offsets=offsets) for run in tiling.runs]


def _candidates(shares: Sequence[Share]) -> list[int]:
    """The cores that may be the slowest: the first, which runs every task, and those with most to do."""
    by_bytes = sorted(set(shares), reverse=True)[:2]
    others = max(shares, key=lambda share: share.copies), max(shares, key=lambda share: share.trips)
    return sorted({0, *(shares.index(share) for share in (*by_bytes, *others))})


def _task(run: Run, first_core: Core) -> Task:
    task = run.task
    buffers = [
        Buffer(op.result.name_hint or "", address, size, op.line, op.memory)
        for (op, address), size in first_core.buffers.items()
        if size > 0 and task.is_ancestor(op)
    ]
    ends = ([b.address + b.size for b in buffers if b.memory == memory] for memory in task.core.memories)
    used = sum(max(each, default=0) for each in ends)
    tile = tuple(run.evaluate(extent) for extent in task.tile)
    on_chip = max(used, run.evaluate(task.footprint))
    return Task(task.title, task.variant, task.why, run.cores, tile, on_chip, buffers, task.on)
