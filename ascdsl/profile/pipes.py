"""Times one core: four pipes, each in order, that wait for each other only at the kernel's flags."""

from __future__ import annotations

import math
from collections import defaultdict
from collections.abc import Callable, Iterator, Mapping
from dataclasses import dataclass
from typing import Any, NamedTuple

from ascdsl.backends.access import tensor_of
from ascdsl.backends.program import Run
from ascdsl.dialects import flow, vec
from ascdsl.dialects.base import Op, dtype_of, walk
from ascdsl.dtypes import BYTES
from ascdsl.profile.instructions import Pricer
from ascdsl.profile.sampling import Code, Sampler
from ascdsl.targets.chip import Chip

PIPE_NAMES = {"S": "scalar", "V": "vector", "MTE2": "load", "MTE3": "store"}


@dataclass(eq=False)
class Tally:
    """All executions of one op on one core, with one conflict factor. Times are in cycles."""

    name: str
    pipe: str
    line: int
    conflict: float = 1
    count: float = 0
    cycles: float = 0
    waiting: float = 0  # of `cycles`, latency that a barrier or flag exposed
    repeats: float = 0
    partial: float = 0  # executions with a partial mask


class Span(NamedTuple):
    """A stretch of one pipe's timeline, in cycles."""

    pipe: str
    start: float
    end: float
    name: str
    line: int
    skipped: bool = False  # it stands for trips that were not sampled


def compile_task(run: Run, hit_shares: Mapping[flow.Tensor, float]) -> Code:
    costs = flow.kernel_of(run.task).chip.costs

    def describe(op: Op) -> Any:
        match op:
            case vec.Vector():
                pricer = Pricer(op, costs)
                return Core.vector, (pricer, pricer.expressions)
            case vec.Load():
                hits = hit_shares.get(tensor_of(op), 0)
                us_per_byte = (1 - hits) / costs.load_rate + hits / costs.load_rate_from_l2
                return Core.load, (op.bursts, op.length, us_per_byte)
            case vec.Store():
                return Core.store, (op.bursts, op.length)
            case vec.Flag():
                method = Core.set_flag if isinstance(op, vec.SetFlag) else Core.wait_flag
                return method, (*op.event.split("_"), op.id)
            case vec.Barrier():
                return Core.barrier, op.pipe
            case vec.Counter():
                return Core.counter, ()
            case vec.Buffer():
                return Core.buffer, (op.address or 0, op.size)
        return None

    # Skipping trips must leave every buffer slot and flag id in step.
    slots = (run.evaluate(op.slots) for op in walk(run.task.body) if isinstance(op, flow.For))
    return Code(run, describe, period=math.lcm(2, *slots))


class Core(Sampler):
    def __init__(self, chip: Chip, budget: float) -> None:
        super().__init__(budget)
        self.clock_mhz, self.costs = chip.clock_mhz, chip.costs
        # When each pipe is next free, and when each flag, as (source, target, id), was last raised.
        self.times: dict[Any, float] = dict.fromkeys(vec.PIPES, 0.0)
        self.tallies: dict[tuple[Op, float], Tally] = {}
        self.spans: list[Span] = []
        self.buffers: dict[tuple[Op, int], int] = {}  # the size at each address of each vec.buffer
        self.scalar_cycles = 0.0  # issuing and looping, which no tally holds
        self._latency: dict[str, tuple[float, Tally]] = {}  # what waiting for a pipe's last op would add
        self._reads: dict[Op, tuple[int, float]] = {}  # each scalar read's last address and share of a line
        self._jumped = False
        self._issuing = [0.0, 0.0]  # the scalar pipe's latest unbroken stretch of issuing

    @property
    def cycles(self) -> float:
        return max(self.times[pipe] for pipe in vec.PIPES)

    def busy(self) -> dict[str, float]:
        busy: dict[str, float] = defaultdict(float, S=self.scalar_cycles)
        for tally in self.tallies.values():
            busy[tally.pipe] += tally.cycles
        return {name: busy[pipe] for pipe, name in PIPE_NAMES.items()}

    def run(self, code: Code, core: int) -> None:
        if self.work:
            self.barrier(code.run.task, "ALL")
        self.execute(code, core)
        for pipe in vec.PIPES:
            self._finish(pipe)
        self._end_issuing(self.times["S"])

    def vector(self, op: Op, values: tuple[Pricer, tuple[int, ...]]) -> None:
        pricer, numbers = values
        self._issue(pricer.setup or self.costs.call_cycles)
        if cost := pricer.cost(numbers):
            tally = self._tally(op, "V", cost.conflict)
            tally.repeats += self.weight * cost.repeats
            tally.partial += self.weight * cost.partial
            self._occupy(tally, cost.cycles)
            self._latency["V"] = cost.wait, tally

    def counter(self, op: Op, values: Any) -> None:
        self._issue(self.costs.count_form_cycles)
        self._occupy(self._tally(op, "V"), self.costs.count_form_cycles)

    def load(self, op: Op, values: Any) -> None:
        bursts, length, us_per_byte = values
        self._issue(self.costs.call_cycles)
        if bursts > 0 and length > 0:
            tally, cycles = self._tally(op, "MTE2"), bursts * length * us_per_byte * self.clock_mhz
            self._occupy(tally, max(self.costs.min_load_cycles, cycles))
            self._latency["MTE2"] = self.costs.load_latency_us * self.clock_mhz, tally

    def store(self, op: Op, values: Any) -> None:
        bursts, length = values
        self._issue(self.costs.call_cycles)
        if bursts > 0 and length > 0:
            us = self.costs.store_latency_us + bursts * length / self.costs.store_rate
            self._occupy(self._tally(op, "MTE3"), us * self.clock_mhz)

    def set_flag(self, op: Op, flag: tuple[str, str, int]) -> None:
        self._issue(self.costs.flag_cycles)
        self._finish(flag[0])
        self.times[flag] = max(self.times[flag[0]], self.times["S"])

    def wait_flag(self, op: Op, flag: tuple[str, str, int]) -> None:
        source, target, _ = flag
        self._issue(self.costs.flag_cycles)
        if target == "V":
            self._finish("V")
        self.times[target] = max(self.times[target], self.times.get(flag, 0))
        if (source, target) == ("V", "S"):
            self._occupy(self._tally(op, "S"), self.costs.round_trip_cycles)

    def barrier(self, op: Op, pipe: str) -> None:
        self._issue(self.costs.flag_cycles)
        for each in vec.PIPES if pipe == "ALL" else (pipe,):
            self._finish(each)
        if pipe == "ALL":
            self.times["S"] = self.cycles
            self._occupy(self._tally(op, "S"), self.costs.round_trip_cycles)

    def buffer(self, op: Op, values: tuple[int, int]) -> None:
        address, size = values
        self.buffers[op, address] = max(size, self.buffers.get((op, address), 0))

    def read(self, op: flow.Read, at: int) -> int:
        """The wait for a line is spread over the reads that share it, so that any sample of them is fair."""
        address = at * BYTES[dtype_of(op.operands[0])]
        last, share = self._reads.get(op, (address - self.costs.scalar_line, 1))
        if not self._jumped:
            share = min(1, abs(address - last) / self.costs.scalar_line)
        self._reads[op] = address, share
        self.work += 1
        fetch = share * self.costs.load_latency_us * self.clock_mhz
        self._occupy(self._tally(op, "S"), self.costs.scalar_read_cycles + fetch)
        return 0

    def each(self, loop: flow.For, values: range) -> Iterator[int]:
        for value in values:
            self._issue(self.costs.loop_cycles)
            yield value
            self._jumped = False

    def jump(self) -> None:
        self._jumped = True

    def before_sample(self) -> Callable[[int, int], None]:
        before = dict(self.times)

        def extrapolate(sampled: int, skipped: int) -> None:
            """Each pipe and flag goes on at the pace that it had in the sample."""
            for key, now in self.times.items():
                self.times[key] = later = now + (now - before.get(key, now)) * skipped / sampled
                if key in vec.PIPES and later > now:
                    self.spans.append(Span(key, now, later, f"{skipped} more trips", 0, skipped=True))

        return extrapolate

    def _tally(self, op: Op, pipe: str, conflict: float = 1) -> Tally:
        if (tally := self.tallies.get((op, conflict))) is None:
            name = op.name.partition(".")[2]
            if isinstance(op, vec.Transfer | flow.Read):
                name += " " + tensor_of(op).title
            tally = self.tallies[op, conflict] = Tally(name, pipe, op.line, conflict)
        return tally

    def _issue(self, cycles: float) -> None:
        start = self.times["S"]
        if start != self._issuing[1]:
            self._end_issuing(start)
        self.times["S"] = self._issuing[1] = start + cycles
        self.scalar_cycles += self.weight * cycles

    def _end_issuing(self, now: float) -> None:
        start, end = self._issuing
        if end > start:
            self.spans.append(Span("S", start, end, "issue", 0))
        self._issuing = [now, now]

    def _occupy(self, tally: Tally, cycles: float) -> None:
        start = max(self.times[tally.pipe], self.times["S"])
        self.times[tally.pipe] = start + cycles
        tally.count += self.weight
        tally.cycles += self.weight * cycles
        self.spans.append(Span(tally.pipe, start, start + cycles, tally.name, tally.line))

    def _finish(self, pipe: str) -> None:
        """Wait for the result of the pipe's last op."""
        if pipe in self._latency:
            cycles, tally = self._latency.pop(pipe)
            start = self.times[pipe]
            self.times[pipe] += cycles
            tally.cycles += self.weight * cycles
            tally.waiting += self.weight * cycles
            self.spans.append(Span(pipe, start, start + cycles, "latency", tally.line))
