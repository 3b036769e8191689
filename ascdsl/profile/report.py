"""What `profile` finds. Every time in it is an estimate."""

from __future__ import annotations

from collections import defaultdict
from collections.abc import Sequence
from dataclasses import asdict, dataclass, field
from functools import cached_property
from itertools import accumulate
from typing import Any

from ascdsl.dialects import flow
from ascdsl.profile.assumptions import USUAL, Assumptions
from ascdsl.profile.chip import Memory
from ascdsl.profile.pipes import PIPE_NAMES, Core

_SATURATED = 0.7  # a pipe that is busy for this share of a core's time is what limits it


@dataclass(frozen=True)
class Buffer:
    name: str
    address: int
    size: int
    line: int
    memory: str


@dataclass(frozen=True)
class Task:
    title: str
    variant: str
    why: str  # why it could not join an earlier launch
    cores: int
    tile: tuple[int, ...]
    on_chip_bytes: int
    buffers: list[Buffer]
    on: str  # the kind of core


@dataclass(frozen=True)
class Launch:
    """Or a later phase of a mixed one, whose `launch_us` is the barrier before it."""

    tasks: list[Task]
    launch_us: float
    cold_start_us: float
    code_lines: float  # of the instruction cache, that a core runs
    memory: Memory
    memory_us: float
    slowest_core: int
    slowest: list[Core]  # of each kind; the last to finish comes first
    vector_cycles: float
    times: int = 1  # in a loop on the host, where its middle trip stands for all
    is_phase: bool = False

    @property
    def core(self) -> Core:
        return self.slowest[0]

    @property
    def cores(self) -> int:
        return max(task.cores for task in self.tasks)

    @property
    def who(self) -> str:
        """Such as "4 cube and 8 vector cores"."""
        counts = {
            kind: max(task.cores for task in self.tasks if task.on == kind)
            for kind in (core.kind for core in self.by_kind)
        }
        kinds = " and ".join(f"{count} {kind}" for kind, count in counts.items())
        return f"{kinds if flow.CUBE in counts else self.cores} core{'s' * (self.cores != 1)}"

    @property
    def by_kind(self) -> list[Core]:
        """`slowest`, with a cube core first."""
        return sorted(self.slowest, key=lambda core: core.kind != flow.CUBE)

    @property
    def start(self) -> str:
        """What `launch_us` is spent on."""
        return "barrier" if self.is_phase else "launch"

    @property
    def core_us(self) -> float:
        return self.core.cycles / self.core.clock_mhz

    @property
    def stalled_us(self) -> float:
        """How long the scalar unit waits at full queues."""
        return self.core.stalled_cycles / self.core.clock_mhz

    @property
    def fixed_us(self) -> float:
        return self.launch_us + self.cold_start_us

    @property
    def time_us(self) -> float:
        return self.fixed_us + max(self.memory_us, self.core_us)

    @property
    def deferred_us(self) -> float:
        memory_us = self.memory_us - self.memory.deferred / self.core.costs.hbm_rate
        return max(self.memory_us, self.core_us) - max(memory_us, self.core_us)

    @property
    def busy_us(self) -> dict[str, float]:
        return {
            pipe: cycles / self.core.clock_mhz
            for core in self.by_kind
            for pipe, cycles in core.busy().items()
        }

    @property
    def limit(self) -> str:
        """One of "launch", "cold start", "memory", a pipe's name, or "waiting" if the pipes take turns."""
        if 2 * self.fixed_us >= self.time_us:
            return "launch" if self.launch_us >= self.cold_start_us else "cold start"
        if self.memory_us >= self.core_us:
            return "memory"
        pipe, busy = max(self.busy_us.items(), key=lambda item: item[1])
        return pipe if busy >= _SATURATED * self.core_us else "waiting"

    def to_json(self) -> dict[str, Any]:
        sizes = {f"{key}_bytes": size for key, size in vars(self.memory).items() if key != "hit_shares"}
        return {
            "time_us": self.time_us,
            "times": self.times,
            "is_phase": self.is_phase,
            "limit": self.limit,
            "cores": self.cores,
            "launch_us": self.launch_us,
            "cold_start_us": self.cold_start_us,
            "code_lines": self.code_lines,
            "stalled_us": self.stalled_us,
            "memory_us": self.memory_us,
            "core_us": self.core_us,
            "slowest_core": self.slowest_core,
            "busy_us": self.busy_us,
            "memory": {key: round(size) for key, size in sizes.items()},
            "instructions": [
                asdict(tally) | {"pipe": core.names[tally.pipe]}
                for core in self.slowest
                for tally in core.tallies.values()
            ],
            "tasks": [asdict(task) for task in self.tasks],
        }


@dataclass(frozen=True)
class Report:
    kernel: flow.Kernel = field(repr=False)
    numbers: dict[str, int | float]
    assumptions: Assumptions = field(repr=False)
    sampled: bool = field(repr=False)
    launches: list[Launch] = field(repr=False)
    workspace_bytes: int
    floor_us: float  # no tiling of this kernel can be faster in the model
    all_cores_floor_us: float  # the same, for a launch of every core
    floor_with_gaps_us: float  # the floor, if a slice with a step moves what lies between its elements too
    offsets: Sequence[int] | None = field(default=None, repr=False)  # of its segments, if they were given

    @property
    def time_us(self) -> float:
        return sum(launch.time_us * launch.times for launch in self.launches)

    @property
    def cold_start_us(self) -> float:
        return sum(launch.cold_start_us * launch.times for launch in self.launches)

    @property
    def deferred_us(self) -> float:
        """Of `time_us`, the write-back that the L2 bypass leaves to the next kernel. A timer misses it."""
        return sum(launch.deferred_us * launch.times for launch in self.launches)

    @property
    def bypasses_l2(self) -> bool:
        return any(launch.memory.bypassed for launch in self.launches)

    @cached_property
    def time_on_cann_8_1_us(self) -> float:
        """With a TPipe to set up, and no load going around L2."""
        from ascdsl.profile.estimate import Estimate

        estimate = Estimate(self.kernel, self.numbers, self.sampled, cann_8_1=True, offsets=self.offsets)
        return estimate.report(self.assumptions).time_us

    @property
    def time_without_bypass_us(self) -> float:
        """The name that release 0.1.0 has for `time_on_cann_8_1_us`."""
        return self.time_on_cann_8_1_us

    @property
    def vector_cycles(self) -> float:
        """Busy cycles of the busiest core's vector pipe, mask writes and exposed latencies included."""
        return sum(launch.vector_cycles * launch.times for launch in self.launches)

    @property
    def limit(self) -> str:
        """What limits the longest launch."""
        return (
            max(self.launches, key=lambda each: each.time_us * each.times).limit
            if self.launches
            else "nothing"
        )

    @property
    def busy_us(self) -> dict[str, float]:
        """Each pipe's busy time on the slowest core."""
        return {
            pipe: sum(launch.busy_us.get(pipe, 0) * launch.times for launch in self.launches)
            for pipe in self.pipes
        }

    @property
    def pipes(self) -> list[str]:
        """The vector cores', and any cube cores'."""
        kinds = {flow.VECTOR, *(task.on for launch in self.launches for task in launch.tasks)}
        return [name for kind, names in PIPE_NAMES.items() if kind in kinds for name in names.values()]

    @property
    def headings(self) -> list[str]:
        """One for each of `launches`."""
        numbers = list(accumulate(not launch.is_phase for launch in self.launches))
        return [
            f"launch {number:d} of {numbers[-1]:d}{', after a barrier' * launch.is_phase}"
            for number, launch in zip(numbers, self.launches, strict=True)
        ]

    @property
    def lines(self) -> dict[int, dict[str, float]]:
        """The slowest core's cycles on each pipe, by source line. Line 0 is the compiler's own work."""
        lines: dict[int, dict[str, float]] = defaultdict(lambda: dict.fromkeys(self.pipes, 0.0))
        for launch in self.launches:
            for core in launch.slowest:
                lines[0][core.names["S"]] += core.scalar_cycles * launch.times
                for tally in core.tallies.values():
                    lines[tally.line][core.names[tally.pipe]] += tally.cycles * launch.times
        return dict(sorted(lines.items()))

    @property
    def title(self) -> str:
        kernel = self.kernel
        parameters = [op for op in kernel.parameters if isinstance(op, flow.Parameter)]
        extents = [
            (op.var, self.numbers[op.var]) for op in parameters if op.kind in ("extent", "dim", "stride")
        ]
        bound = ", ".join(f"{name}={value}" for name, value in (*kernel.bindings, *extents))
        return f"{kernel.title}({bound}) on {kernel.soc}" + ", pessimistic" * (self.assumptions != USUAL)

    def to_json(self) -> dict[str, Any]:
        """Plain data for `json.dumps`."""
        source = self.kernel.source
        return {
            "kernel": self.kernel.title,
            "title": self.title,
            "soc": self.kernel.soc,
            "estimate": True,
            "assumptions": asdict(self.assumptions),
            "time_us": self.time_us,
            "cold_start_us": self.cold_start_us,
            "deferred_us": self.deferred_us,
            "time_on_cann_8_1_us": self.time_on_cann_8_1_us,
            "time_without_bypass_us": self.time_without_bypass_us,
            "floor_us": self.floor_us,
            "floor_with_gaps_us": self.floor_with_gaps_us,
            "vector_cycles": self.vector_cycles,
            "limit": self.limit,
            "busy_us": self.busy_us,
            "workspace_bytes": self.workspace_bytes,
            "lines": [
                {"line": line, "text": source.get(line, "").strip(), "cycles": cycles}
                for line, cycles in self.lines.items()
            ],
            "launches": [launch.to_json() for launch in self.launches],
        }

    def to_trace(self) -> dict[str, Any]:
        """Plain data for `json.dumps`, in the trace format that Perfetto opens."""
        from ascdsl.profile.trace import trace

        return trace(self)

    def to_svg(self) -> str:
        """The pipes' timeline and the buffer map."""
        from ascdsl.profile.svg import svg

        return svg(self)

    def __str__(self) -> str:
        from ascdsl.profile.text import text

        return text(self)
