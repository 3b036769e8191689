"""What all the cores of one launch copy to and from each tensor."""

from __future__ import annotations

import math
from collections import Counter, defaultdict
from collections.abc import Iterable, Sequence
from dataclasses import dataclass, field
from functools import lru_cache
from itertools import pairwise
from typing import Any, NamedTuple

from ascdsl.backends.access import tensor_of
from ascdsl.backends.program import Run
from ascdsl.dialects import cube, flow, vec
from ascdsl.dialects.base import Op, dtype_of, shape_of, walk
from ascdsl.dialects.segments import holds_bounds
from ascdsl.dtypes import BYTES
from ascdsl.profile.sampling import Code, Sampler
from ascdsl.symbolic.expr import product, symbols
from ascdsl.targets.atlas_a2 import GM_LINE
from ascdsl.targets.costs import Costs

_SAMPLING_ERROR = 0.03


@dataclass
class Stream:
    """The loads from one tensor, or the stores to it. Sizes are in bytes."""

    size: int  # of the tensor
    moved: float = 0
    bypassed: float = 0  # of `moved`, what went around L2
    misaligned: float = 0  # bursts
    misaligned_rows: float = 0  # of a cube core's loads, which reach HBM only as often as they miss L2
    skipped: float = 0  # of `moved`, what lies between the elements of a slice
    sampled: bool = False
    # For each piece, as (address, bursts, length): the bytes that it stands for, and when it was copied.
    pieces: dict[tuple[int, int, int], tuple[float, list[float]]] = field(default_factory=dict)
    distinct: float = 0
    needed: float = 0  # of `distinct`

    def settle(self) -> None:
        pieces = sum(size for size, _ in self.pieces.values())
        self.distinct = min(self.size, self.moved, pieces)
        needed = pieces * (1 - self.skipped / self.moved) if self.skipped else math.inf
        if self.sampled and self.size and self.moved:
            # A sample that comes this close to whole passes over the tensor has found whole passes.
            passes = round(self.moved / self.size)
            if abs(self.moved / self.size - passes) < _SAMPLING_ERROR * passes:
                self.bypassed = self.bypassed / self.moved * passes * self.size
                self.moved = passes * self.size
            if self.distinct > (1 - _SAMPLING_ERROR) * self.size:
                self.distinct = self.size
        self.needed = min(self.distinct, needed)

    @property
    def reuse_distance(self) -> float:
        """The fewest bytes that go through L2 between two copies of one piece."""
        again = (times for _, times in self.pieces.values() if len(times) > 1)
        return min((b - a for times in again for a, b in pairwise(sorted(times))), default=math.inf)


class Share(NamedTuple):
    """A core's part of the work. Cores with equal shares take equally long."""

    bytes: int
    copies: int
    trips: int


@dataclass
class Traffic:
    loads: dict[flow.Tensor, Stream] = field(default_factory=dict)
    stores: dict[flow.Tensor, Stream] = field(default_factory=dict)
    shares: dict[str, list[Share]] = field(default_factory=dict)  # for each kind of core
    times: int = 1  # how many trips of a host loop the launch stands for
    # For each load, how many cores start it at each address.
    starts: dict[Op, Counter[int]] = field(default_factory=lambda: defaultdict(Counter))

    def sharers(self, load: Op) -> int:
        """How many cores read the same bytes with it. Those that start together are taken to stay in step."""
        return max(self.starts[load].values(), default=1)


def count_traffic(runs: Sequence[Run], budget: float, l2_bypass: bool = True) -> Traffic:
    traffic = Traffic()
    for kind in dict.fromkeys(run.task.on for run in runs):
        tasks = [_Task(run, traffic, l2_bypass) for run in runs if run.task.on == kind]
        cores, shares = max(task.run.cores for task in tasks), traffic.shares.setdefault(kind, [])
        for core in range(cores):
            counter = _Counter(budget / cores, cores)
            counter.last_index = core
            for task in tasks:
                if core < task.run.cores:
                    counter.task, counter.bypassing = task, set()
                    counter.execute(task.code, core)
            shares.append(Share(*map(round, (counter.bytes, counter.copies, counter.trip_count))))
    for stream in (*traffic.loads.values(), *traffic.stores.values()):
        stream.settle()
    traffic.times = runs[0].times
    return traffic


class _Task:
    """A task with only its copies left."""

    def __init__(self, run: Run, traffic: Traffic, l2_bypass: bool) -> None:
        self.run, self.traffic, self.l2_bypass = run, traffic, l2_bypass
        self.costs = flow.kernel_of(run.task).chip.costs
        self.indices: set[str] = set()  # names whose values come from a tensor
        self.reads: dict[flow.Read, tuple[Stream, int]] = {}
        self.copying: set[flow.For] = set()
        for op in walk(run.task.body):
            if isinstance(op, flow.Read):
                self.indices |= {op.var} if op.typical == 0 and not holds_bounds(op.tensor) else set()
                if not vec.reads_on_chip(op):
                    self.reads[op] = self.stream(op), BYTES[dtype_of(op.operands[0])]
            elif isinstance(op, flow.Let) and symbols(op.value) & self.indices:
                self.indices.add(op.var)
            elif isinstance(op, flow.For) and any(
                isinstance(inner, cube.AnyTransfer | flow.Read) for inner in walk(op.body)
            ):
                self.copying.add(op)
        self.code = Code(run, self.describe)

    def stream(self, op: Op) -> Stream:
        tensor = tensor_of(op)
        size = self.run.evaluate(product(shape_of(tensor.result))) * BYTES[dtype_of(tensor.result)]
        streams = self.traffic.stores if isinstance(op, cube.STORES) else self.traffic.loads
        return streams.setdefault(tensor, Stream(size))

    def describe(self, op: Op) -> Any:
        if isinstance(op, vec.BypassL2) and self.l2_bypass:
            return _Counter.bypass, id(tensor_of(op))
        if not isinstance(op, cube.AnyTransfer):
            return None
        tensor, stream, at = tensor_of(op), self.stream(op), op.offsets[op.memory_operand]
        row = 0
        if symbols(at) & self.indices:
            row = self.run.evaluate(product(shape_of(tensor.result)[1:])) * BYTES[dtype_of(tensor.result)]
        address = at * BYTES[dtype_of(op.memory)]
        source = id(tensor) if isinstance(op, vec.Load) else None
        needed = op.needed if isinstance(op, vec.Load) else (1, 1)
        return _Counter.copy, (stream, source, address, row, op.bursts, op.length, op.memory_gap, *needed)


class _Counter(Sampler):
    task: _Task
    bypassing: set[int]

    def __init__(self, budget: float, cores: int) -> None:
        super().__init__(budget)
        self.cores = cores
        self.bytes = self.copies = self.trip_count = 0.0
        self.clock = 0.0  # bytes through L2 so far, if all cores keep pace with this one
        self.last_index = 0
        self.started: set[Op] = set()

    def trips(self, loop: flow.For, values: range) -> Iterable[int]:
        self.trip_count += self.weight * len(values)
        return super().trips(loop, values) if loop in self.task.copying else ()

    def each(self, loop: flow.For, values: range) -> Iterable[int]:
        return values

    def read(self, op: flow.Read, at: int) -> None:
        self.work += 1
        if op not in self.task.reads:  # on chip
            self.last_index += self.cores
            return
        stream, width = self.task.reads[op]
        self.last_index = self.last_index if holds_bounds(op.tensor) else at
        self.record(stream, (at * width, 1, width), False)

    def bypass(self, op: Op, tensor: int) -> None:
        self.bypassing.add(tensor)

    def copy(self, op: Op, values: Any) -> None:
        stream, source, address, row, bursts, length, gap, needed, among = values
        if bursts > 0 and length > 0:
            address += row * self.last_index  # as if each index named a row of its own
            if source and op not in self.started:
                self.started.add(op)
                self.task.traffic.starts[op][address] += 1
            misaligned = self.weight * misaligned_bursts(address, bursts, length, gap, self.task.costs)
            if isinstance(op, cube.Nd2Nz | cube.LoadStrips):
                stream.misaligned_rows += misaligned
            else:
                stream.misaligned += misaligned
            stream.skipped += self.weight * bursts * length * (1 - needed / max(among, needed, 1))
            self.record(stream, (address, bursts, length), source in self.bypassing)

    def record(self, stream: Stream, piece: tuple[int, int, int], bypassed: bool) -> None:
        size = piece[1] * piece[2] * self.weight
        self.bytes += size
        self.copies += self.weight
        stream.moved += size
        stream.sampled |= self.weight != 1
        if bypassed:
            stream.bypassed += size
        else:
            self.clock += size * self.cores
        most, times = stream.pieces.get(piece) or (0, [])
        times.append(self.clock)
        stream.pieces[piece] = max(most, size), times


def misaligned_bursts(start: int, bursts: int, length: int, gap: int, costs: Costs) -> int:
    """How many of a copy's bursts start off a line, not counting short ones that are aligned inside it."""
    return _misaligned(start % GM_LINE, bursts, length, gap % GM_LINE, costs.short_burst_alignment)


@lru_cache(maxsize=8192)
def _misaligned(start: int, bursts: int, length: int, gap: int, short_alignment: int) -> int:
    pitch = length + gap
    period = GM_LINE // math.gcd(pitch, GM_LINE)
    count = 0
    for burst in range(min(bursts, period)):
        offset = (start + burst * pitch) % GM_LINE
        if offset and (offset % short_alignment or offset + length > GM_LINE):
            count += len(range(burst, bursts, period))
    return count
