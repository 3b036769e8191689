"""The limit that all cores share: HBM and L2. And the floor, which is that limit at its kindest."""

from collections.abc import Sequence
from dataclasses import dataclass, field

from ascdsl.dialects import flow
from ascdsl.profile.assumptions import Assumptions
from ascdsl.profile.code import fewest_lines
from ascdsl.profile.traffic import Stream, Traffic
from ascdsl.targets.chip import VECTOR_CORES, Chip
from ascdsl.targets.costs import Costs


@dataclass
class Memory:
    """Where one launch's bytes go."""

    hbm_read: float = 0
    bypassed: float = 0  # of `hbm_read`, what went around L2
    l2_hits: float = 0
    misaligned: float = 0  # charged for bursts off a line
    written: float = 0
    spilled: float = 0  # of `written`, what reaches HBM before the kernel ends
    deferred: float = 0  # of `written`, what stays in L2 only because loads went around it
    hit_shares: dict[flow.Tensor, float] = field(default_factory=dict)

    def time_us(self, costs: Costs) -> float:
        hbm = self.hbm_read + self.misaligned + self.spilled + self.deferred
        return hbm / costs.hbm_rate + self.l2_hits / costs.l2_rate


def price_memory(launches: Sequence[Traffic], chip: Chip, assumptions: Assumptions) -> list[Memory]:
    memories = [_through_l2(launches[: index + 1], chip) for index in range(len(launches))]
    # Writes wait in L2 across launches, so the reads of the whole kernel push them out.
    missed = sum(memory.hbm_read + memory.misaligned for memory in memories)
    bypassed = sum(memory.bypassed for memory in memories)
    written = sum(memory.written for memory in memories)
    spilled = _spill(written, missed - bypassed, chip, assumptions)
    deferred = _spill(written, missed, chip, assumptions) - spilled
    for memory in memories:
        share = memory.written / written if written else 0
        memory.spilled, memory.deferred = spilled * share, deferred * share
    return memories


def floor_us(
    kernel: flow.Kernel,
    launches: Sequence[Traffic],
    assumptions: Assumptions,
    cores: Sequence[int],
    with_gaps: bool = False,
    arithmetic_us: float = 0,
) -> float:
    """One launch that moves each byte of the caller's tensors once, on the best number of these `cores`.

    Its matrix products take `arithmetic_us` on one cube core, at the peak rate.

    `with_gaps` counts what a load reads between the elements of a slice with a step too.
    """
    if not launches:
        return 0
    read = written = 0.0
    for tensor in kernel.parameters:
        if isinstance(tensor, flow.Tensor):
            loads = [(each.loads[tensor], each.times) for each in launches if tensor in each.loads]
            stores = [(each.stores[tensor], each.times) for each in launches if tensor in each.stores]
            counted = (min(s.size, times * (s.distinct if with_gaps else s.needed)) for s, times in loads)
            read += max(counted, default=0) * (tensor.role != "out")
            written += min(stores[0][0].size, sum(times * s.distinct for s, times in stores)) if stores else 0
    chip, costs = kernel.chip, kernel.chip.costs
    shared = (read + _spill(written, read, chip, assumptions)) / costs.hbm_rate
    one_core = max(read / costs.load_rate, written / costs.store_rate, VECTOR_CORES * arithmetic_us)
    lines, sharing = fewest_lines(costs), VECTOR_CORES if arithmetic_us else 1  # cube cores may run alone
    return min(
        launch_us(costs, count // sharing)
        + assumptions.cold_start_us(costs, lines, count // sharing)
        + max(shared, one_core / count)
        for count in cores
    )


def launch_us(costs: Costs, cores: int) -> float:
    return costs.launch_us + costs.launch_us_per_core * cores


def _spill(written: float, missed_through_l2: float, chip: Chip, assumptions: Assumptions) -> float:
    if assumptions.every_write_reaches_hbm:
        return written
    return max(written * min(1, missed_through_l2 / chip.costs.spill_bytes), written - chip.l2_bytes)


def _through_l2(launches: Sequence[Traffic], chip: Chip) -> Memory:
    """The last of these launches, which may find in L2 what the others left."""
    launch, memory, l2_bytes = launches[-1], Memory(), chip.l2_bytes
    fits = sum(_held(launches[-1:]).values()) <= l2_bytes
    since = next(
        (first for first in range(len(launches)) if sum(_held(launches[first:]).values()) <= l2_bytes), -1
    )
    left = _held(launches[since:-1])
    for tensor, stream in launch.loads.items():
        first_reads = _cached(stream)
        hits = max(0, first_reads + left.get(tensor, 0) - stream.size)  # these two parts must overlap
        if fits or stream.reuse_distance <= l2_bytes:
            hits += stream.moved - stream.bypassed - first_reads
        memory.hit_shares[tensor] = hits / stream.moved if stream.moved else 0
        memory.l2_hits += hits
        memory.hbm_read += stream.moved - hits
        memory.bypassed += stream.bypassed
    streams = [*launch.loads.values(), *launch.stores.values()]
    rows = sum(
        stream.misaligned_rows * (1 - memory.hit_shares[tensor]) for tensor, stream in launch.loads.items()
    )
    memory.misaligned = chip.costs.misaligned_bytes * (rows + sum(stream.misaligned for stream in streams))
    # A ring is overwritten in L2, long before it could be pushed out.
    memory.written = sum(
        min(s.moved, s.size) if t.role == "workspace" else s.moved for t, s in launch.stores.items()
    )
    return memory


def _held(launches: Sequence[Traffic]) -> dict[flow.Tensor, float]:
    """The bytes of each tensor that these launches bring into L2."""
    held: dict[flow.Tensor, float] = {}
    for launch in launches:
        for tensor, stream in (*launch.loads.items(), *launch.stores.items()):
            held[tensor] = max(held.get(tensor, 0), _cached(stream))
    return held


def _cached(stream: Stream) -> float:
    return min(stream.distinct, stream.moved - stream.bypassed)
