"""The model as a whole: a launch takes its fixed costs, and then as long as the chip or its slowest core."""

import math
from collections.abc import Sequence
from dataclasses import replace

from ascdsl.backends.program import Numbers, Run, Tiling, TilingFunction
from ascdsl.dialects import flow
from ascdsl.dialects.segments import holds_bounds
from ascdsl.dtypes import BYTES
from ascdsl.errors import AscError
from ascdsl.profile.assumptions import USUAL, Assumptions
from ascdsl.profile.chip import Memory, floor_us, launch_us, price_memory
from ascdsl.profile.pipes import Core, compile_task
from ascdsl.profile.report import Buffer, Launch, Report, Task
from ascdsl.profile.traffic import Share, Traffic, count_traffic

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
        self.tiling = TilingFunction(kernel)(numbers, sample)
        if offsets is not None:
            _expect_offsets(kernel, self.tiling, offsets)
        launches = self.tiling.launches
        budget = _COPIES_BUDGET if sample else math.inf
        self.traffic = [count_traffic(runs, budget, l2_bypass=not cann_8_1) for runs in launches]
        memories = price_memory(self.traffic, kernel.chip, USUAL)
        self.timed = list(map(self._time, launches, self.traffic, memories))

    def _time(self, runs: Sequence[Run], traffic: Traffic, memory: Memory) -> dict[int, Core]:
        codes = [compile_task(run, traffic, memory.hit_shares) for run in runs]
        timed = {}
        for index in _candidates(traffic.shares) if self.sample else range(len(traffic.shares)):
            timed[index] = Core(self.kernel.chip, _TIMING_BUDGET if self.sample else math.inf)
            for run, code in zip(runs, codes, strict=True):
                if index < run.cores:
                    timed[index].run(code, index)
        return timed

    def report(self, assumptions: Assumptions = USUAL) -> Report:
        kernel, traffic = self.kernel, self.traffic
        memories = price_memory(traffic, kernel.chip, assumptions)
        launches = zip(self.tiling.launches, self.timed, memories, strict=True)
        return Report(
            kernel=kernel,
            numbers=self.numbers,
            assumptions=assumptions,
            sampled=self.sample,
            launches=[self._launch(runs, timed, memory, assumptions) for runs, timed, memory in launches],
            workspace_bytes=self.tiling.workspace_bytes,
            floor_us=floor_us(kernel, traffic, assumptions, range(1, kernel.max_cores + 1)),
            floor_with_gaps_us=floor_us(kernel, traffic, assumptions, range(1, kernel.max_cores + 1), True),
            all_cores_floor_us=floor_us(kernel, traffic, assumptions, [kernel.max_cores]),
        )

    def _launch(
        self, runs: Sequence[Run], timed: dict[int, Core], memory: Memory, assumptions: Assumptions
    ) -> Launch:
        slowest = max(timed, key=lambda index: timed[index].cycles)
        costs, cores = self.kernel.chip.costs, max(run.cores for run in runs)
        lines = max(core.code_lines for core in timed.values()) + costs.tpipe_lines * self.cann_8_1
        return Launch(
            tasks=[_task(run, timed[0]) for run in runs],
            launch_us=launch_us(costs, cores),
            cold_start_us=assumptions.cold_start_us(costs, lines, cores) + costs.tpipe_us * self.cann_8_1,
            code_lines=lines,
            memory=memory,
            memory_us=memory.time_us(costs),
            slowest_core=slowest,
            core=timed[slowest],
            vector_cycles=max(core.busy()["vector"] for core in timed.values()),
            times=runs[0].times,
        )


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
        Buffer(op.result.name_hint or "", address, size, op.line)
        for (op, address), size in first_core.buffers.items()
        if size > 0 and task.is_ancestor(op)
    ]
    used = max((buffer.address + buffer.size for buffer in buffers), default=0)
    tile = tuple(run.evaluate(extent) for extent in task.tile)
    on_chip = max(used, run.evaluate(task.footprint))
    return Task(task.title, task.variant, task.why, run.cores, tile, on_chip, buffers)
