"""Times one core: its pipes, each in order, that wait for each other at flags and at full queues."""

from __future__ import annotations

import math
from collections import defaultdict, deque
from collections.abc import Callable, Iterable, Iterator, Mapping
from dataclasses import dataclass
from typing import Any, NamedTuple

from ascdsl.backends.access import tensor_of
from ascdsl.backends.blocks import Block
from ascdsl.backends.program import Run
from ascdsl.dialects import cube, flow, vec
from ascdsl.dialects.base import Op, dtype_of, walk
from ascdsl.dtypes import BYTES
from ascdsl.profile.code import Site, Work, scalar_work
from ascdsl.profile.cube import price, queue_entries
from ascdsl.profile.instructions import COUNTER_ENTRIES, Pricer
from ascdsl.profile.sampling import Code, Sampler
from ascdsl.profile.traffic import Traffic
from ascdsl.targets.chip import Chip

PIPE_NAMES = {
    flow.VECTOR: {"S": "scalar", "V": "vector", "MTE2": "load", "MTE3": "store"},
    flow.CUBE: {"S": "cube scalar", "MTE2": "L1 load", "MTE1": "L0 load", "M": "matrix", "FIX": "fixpipe"},
}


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


class TimedCode(NamedTuple):
    code: Code
    scalar_work: dict[Site, Work]


def compile_task(run: Run, traffic: Traffic, hit_shares: Mapping[flow.Tensor, float]) -> TimedCode:
    costs = flow.kernel_of(run.task).chip.costs

    def describe(op: Op) -> Any:
        match op:
            case vec.Vector():
                pricer = Pricer(op, costs)
                return Core.vector, (pricer, pricer.expressions)
            case vec.Load():
                hits = hit_shares.get(tensor_of(op), 0)
                us_per_byte = (1 - hits) / costs.load_rate + hits / costs.load_rate_from_l2
                us_per_byte = max(us_per_byte, traffic.sharers(op) / costs.shared_line_rate)
                miss_us = (1 - hits) * costs.miss_latency_us_per_core * len(traffic.shares[flow.VECTOR])
                return Core.load, (op.bursts, op.length, us_per_byte, costs.load_latency_us + miss_us)
            case vec.Store():
                return Core.store, (op.bursts, op.length)
            case cube.Work():
                in_memory = isinstance(op, cube.Transfer)
                at = op.offsets[op.memory_operand] if isinstance(op, cube.Transfer) else 0
                hits = hit_shares.get(tensor_of(op), 0) if in_memory else 0
                return Core.cube_work, (tuple(getattr(op, field) for field in op.LIMITS), at, hits)
            case cube.CrossCoreSet():
                return Core.report, ()
            case cube.CrossCoreWait():
                return Core.await_report, ()
            case vec.Flag():
                method = Core.set_flag if isinstance(op, vec.SetFlag) else Core.wait_flag
                return method, (*op.event.split("_"), op.id)
            case vec.Barrier():
                return Core.barrier, op.pipe
            case vec.Counter():
                return Core.counter, ()
            case vec.Buffer():
                return Core.buffer, (op.address or 0, op.size)
            case vec.BypassL2():
                return Core.bypass, ()
        return None

    # Skipping trips must leave every buffer slot and flag id in step.
    slots = (run.evaluate(op.slots) for op in walk(run.task.body) if isinstance(op, flow.For))
    return TimedCode(Code(run, describe, period=math.lcm(2, *slots)), scalar_work(run.task, costs))


class Core(Sampler):
    waits = True

    def __init__(self, chip: Chip, budget: float, kind: str, block: Block, member: int) -> None:
        super().__init__(budget)
        self.chip, self.kind, self.names = chip, kind, PIPE_NAMES[kind]
        self.block, self.member = block, member
        self.clock_mhz, self.costs = chip.clock_mhz, chip.costs
        # When each pipe is next free, and when each flag, as (source, target, id), was last raised.
        self.times: dict[Any, float] = dict.fromkeys(self.names, 0.0)
        self.tallies: dict[tuple[Op, str, float], Tally] = {}
        self.spans: list[Span] = []
        self.buffers: dict[tuple[vec.Buffer, int], int] = {}  # the size at each address of each vec.buffer
        self.scalar_cycles = 0.0  # issuing and looping, which no tally holds
        self.stalled_cycles = 0.0  # of the scalar unit, at full queues
        self.first_report = 0.0  # when it first passed a cross-core flag
        self.reached: dict[Site, Work] = {}
        self._scalar_work: dict[Site, Work] = {}
        # When each of the latest entries leaves its pipe's queue.
        depth = self.costs.queue_depth
        self._queues = {pipe: deque([0.0] * depth, depth) for pipe in self.names if pipe != "S"}
        self._latency: dict[str, tuple[float, Tally]] = {}  # what waiting for a pipe's last op would add
        self._reads: dict[Op, tuple[int, float]] = {}  # each scalar read's last address and share of a line
        self._fetched: dict[tuple[Op, int], float] = {}  # the share paid for each line in the data cache
        self._arrives = dict.fromkeys(self.names, 0.0)  # a cube core's data, while its pipe goes on
        self._jumped = False
        self._issuing = [0.0, 0.0]  # the scalar pipe's latest unbroken stretch of issuing

    @property
    def cycles(self) -> float:
        return max(self.times[pipe] for pipe in self.names)

    @property
    def code_lines(self) -> float:
        return sum(work.lines for work in self.reached.values())

    @property
    def code_instructions(self) -> float:
        """Each counted once, however often it ran."""
        return sum(work.instructions for work in self.reached.values())

    @property
    def spare_cycles(self) -> float:
        """For which even its busiest pipe is idle, once another core has let it begin."""
        return max(self.cycles - self.first_report - max(self.busy().values()), 0)

    def busy(self) -> dict[str, float]:
        busy: dict[str, float] = defaultdict(float, S=self.scalar_cycles)
        for tally in self.tallies.values():
            busy[tally.pipe] += tally.cycles
        return {name: busy[pipe] for pipe, name in self.names.items()}

    def run(self, timed: TimedCode, core: int) -> None:
        code, self._scalar_work = timed
        if self.work:
            self._drain(code.run.task)
        self._reach(code.run.task.body)
        self.execute(code, core)
        for pipe in self.names:
            self._finish(pipe)
        self._end_issuing(self.times["S"])

    def vector(self, op: Op, values: tuple[Pricer, tuple[int, ...]]) -> None:
        pricer, numbers = values
        self._issue(op, "V", pricer.entries)
        if cost := pricer.cost(numbers):
            tally = self._tally(op, "V", cost.conflict)
            tally.repeats += self.weight * cost.repeats
            tally.partial += self.weight * cost.partial
            self._occupy(tally, cost.cycles)
            self._latency["V"] = cost.wait, tally
        self._queued("V", pricer.entries)
        if cost and cost.scalar_cycles:
            self._finish("V")
            self.times["S"] = max(self.times["S"], self.times["V"])
            self._occupy(self._tally(op, "S"), cost.scalar_cycles)

    def counter(self, op: Op, values: Any) -> None:
        self._issue(op, "V", COUNTER_ENTRIES)
        self._occupy(self._tally(op, "V"), self.costs.count_form_cycles)
        self._queued("V", COUNTER_ENTRIES)

    def load(self, op: Op, values: Any) -> None:
        bursts, length, us_per_byte, latency_us = values
        self._issue(op, "MTE2")
        if bursts > 0 and length > 0:
            tally, cycles = self._tally(op, "MTE2"), bursts * length * us_per_byte * self.clock_mhz
            self._occupy(tally, max(self.costs.min_load_cycles, cycles))
            longest = max(latency_us * self.clock_mhz, self._latency.get("MTE2", (0,))[0])
            self._latency["MTE2"] = longest, tally
        self._queued("MTE2")

    def store(self, op: Op, values: Any) -> None:
        bursts, length = values
        self._issue(op, "MTE3")
        if bursts > 0 and length > 0:
            us = self.costs.store_latency_us + bursts * length / self.costs.store_rate
            self._occupy(self._tally(op, "MTE3"), us * self.clock_mhz)
        self._queued("MTE3")

    def cube_work(self, op: cube.Work, values: tuple[tuple[int, ...], int, float]) -> None:
        fields, at, hits = values
        self._issue(op, op.PIPE, entries := queue_entries(op))
        cycles, latency = price(op, dict(zip(op.LIMITS, fields, strict=True)), self.chip, at, hits)
        self._occupy(self._tally(op, op.PIPE), cycles)
        self._arrives[op.PIPE] = max(self._arrives[op.PIPE], self.times[op.PIPE] + latency)
        self._queued(op.PIPE, entries)

    def report(self, op: cube.CrossCoreSet, values: Any) -> None:
        self._issue(op, op.pipe)
        self._finish(op.pipe)
        self.block.send(self.member, op.id, self._done(op.pipe) + self.costs.cube.cross_core_cycles)
        self._queued(op.pipe)

    def await_report(self, op: cube.CrossCoreWait, values: Any) -> None:
        self._reach(op)
        self.times["S"] = max(self.times["S"], *self.block.receive(self.member, op.id))
        self.first_report = self.first_report or self.times["S"]

    def _done(self, pipe: str) -> float:
        return max(self.times[pipe], self.times["S"], self._arrives[pipe])

    def set_flag(self, op: Op, flag: tuple[str, str, int]) -> None:
        source = flag[0]
        self._issue(op, source)
        self._finish(source)
        self.times[flag] = self._done(source)
        self._queued(source)

    def wait_flag(self, op: Op, flag: tuple[str, str, int]) -> None:
        source, target, _ = flag
        self._issue(op, target)
        if target == "V":
            self._finish("V")
        self.times[target] = max(self.times[target], self.times.get(flag, 0))
        self._queued(target)
        if (source, target) == ("V", "S"):
            self._occupy(self._tally(op, "S"), self.costs.round_trip_cycles)

    def barrier(self, op: Op, pipe: str) -> None:
        self._issue(op, pipe)
        if pipe == "ALL":
            self._drain(op)
        else:
            self._finish(pipe)
            self._queued(pipe)

    def bypass(self, op: Op, values: Any) -> None:
        self._reach(op)

    def buffer(self, op: vec.Buffer, values: tuple[int, int]) -> None:
        address, size = values
        self._reach(op)
        self.buffers[op, address] = max(size, self.buffers.get((op, address), 0))

    def read(self, op: flow.Read, at: int) -> None:
        """The wait for a line is spread over the reads that share it, so that any sample of them is fair."""
        address = at * BYTES[dtype_of(op.operands[0])]
        last, share = self._reads.get(op, (address - self.costs.scalar_line, 1))
        if vec.reads_on_chip(op):
            share = 0
        elif not self._jumped:
            share = min(1, abs(address - last) / self.costs.scalar_line)
        self._reads[op] = address, share
        self.work += 1
        self._reach(op)
        fetch = share and self._unpaid(op, address, share) * self.costs.load_latency_us * self.clock_mhz
        self._occupy(self._tally(op, "S"), self.costs.scalar_read_cycles + fetch)

    def _unpaid(self, op: flow.Read, address: int, share: float) -> float:
        """All reads of a line together wait for it once, while it stays in the cache."""
        line = tensor_of(op), address // self.costs.scalar_line
        paid = self._fetched.pop(line, 0)
        self._fetched[line] = min(1, paid + share)
        if len(self._fetched) * self.costs.scalar_line > self.costs.scalar_cache:
            del self._fetched[next(iter(self._fetched))]
        return self._fetched[line] - paid

    def trips(self, loop: flow.For, values: range) -> Iterable[int]:
        self._reach(loop)
        return super().trips(loop, values)

    def each(self, loop: flow.For, values: range) -> Iterator[int]:
        for value in values:
            self._reach(loop.body)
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
                if key in self.names and later > now:
                    self.spans.append(Span(key, now, later, f"{skipped} more trips", 0, skipped=True))
                if queue := self._queues.get(key):
                    queue.extend([leaves + later - now for leaves in queue])

        return extrapolate

    def _tally(self, op: Op, pipe: str, conflict: float = 1) -> Tally:
        if (tally := self.tallies.get((op, pipe, conflict))) is None:
            name = op.name.partition(".")[2]
            if isinstance(op, cube.AnyTransfer | flow.Read) and not vec.reads_on_chip(op):
                name += " " + tensor_of(op).title
            tally = self.tallies[op, pipe, conflict] = Tally(name, pipe, op.line, conflict)
        return tally

    def _reach(self, site: Site) -> None:
        """Run the scalar instructions of this site."""
        work, start = self._scalar_work[site], self.times["S"]
        cycles = work.later_cycles if site in self.reached else work.first_cycles
        self.reached[site] = work
        if start != self._issuing[1]:
            self._end_issuing(start)
        self.times["S"] = self._issuing[1] = start + cycles
        self.scalar_cycles += self.weight * cycles

    def _issue(self, op: Op, pipe: str, entries: int = 1) -> None:
        """Reach the op, and wait until its pipe's queue has room."""
        self._reach(op)
        if (queue := self._queues.get(pipe)) and (stall := queue[entries - 1] - self.times["S"]) > 0:
            self.times["S"] += stall
            self.stalled_cycles += self.weight * stall

    def _queued(self, pipe: str, entries: int = 1) -> None:
        """The op just timed holds its entries until it is done."""
        if queue := self._queues.get(pipe):
            queue.extend([self.times[pipe]] * entries)

    def _drain(self, op: Op) -> None:
        for pipe in self.names:
            self._finish(pipe)
        self.times["S"] = self.cycles
        self._occupy(self._tally(op, "S"), self.costs.round_trip_cycles)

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
