"""The host code that picks a variant's cores and tile sizes from the run-time extents.

Tiles are first made as large as fit, innermost axis first. `fits` is a function of the kernel that later
passes add their own limits to, the allocator's footprint among them, so the choice cannot overflow the
chip. Tiles are then shrunk until every core has the same number, and enough of them to overlap its
copies with its arithmetic.
"""

from __future__ import annotations

from dataclasses import dataclass

from ascdsl.dialects import flow
from ascdsl.dialects.base import dtype_of
from ascdsl.dtypes import BYTES
from ascdsl.passes.schedule.effort import as_real, effort_of, most, over, plus, times
from ascdsl.passes.schedule.variants import Variant
from ascdsl.passes.scope import Scope
from ascdsl.profile.parameters import LAUNCH_US, LAUNCH_US_PER_CORE, LOAD_LATENCY_US
from ascdsl.symbolic.expr import (
    Int,
    Symbol,
    align,
    call,
    ceildiv,
    either,
    every,
    le,
    lt,
    maximum,
    minimum,
    product,
    real,
    select,
    symbol,
)  # fmt: skip
from ascdsl.target import GM_LINE, MAX_TILE

WIDEST_COLUMNS = 1024  # of a tile that reduces across rows, which must hold several of them
FEWEST_ROWS = 8
MOST_PIECES = 256  # that one core adds up in turn, where more cores can share them: rounding errors grow
ALL_CORES_FROM_US = 30.0  # a launch on fewer cores saves too little beside this much memory time


@dataclass(frozen=True)
class Sizes:
    size: dict[str, Int]  # of a full tile along every axis
    label: dict[str, str]
    cores: Int
    slots: Int  # copies of each transfer buffer
    chunks: Int  # how many cores share one reduction
    passes: int  # over the reduced axes
    fits: str


class Sizer:
    def __init__(self, kernel: flow.Kernel, variant: Variant, scope: Scope) -> None:
        self.kernel, self.variant, self.scope = kernel, variant, scope
        self.nest = variant.nest
        self.extent = self.nest.graph.extents
        self.effort = effort_of(variant, kernel.chip.clock_mhz)
        self.lane = variant.order[-1] if variant.order else ""
        self.define = flow.Define(title=scope.names.fresh("fits_" + variant.title.replace(" ", "_")))
        self.chunks: Int = 1
        sizes = [BYTES[dtype_of(access.memory)] for access in self.nest.accesses if self.lane in access.axes]
        self.line = GM_LINE // min(sizes, default=4)  # lanes that keep every copy on a line of memory
        self.columns = bool(self.nest.reduced) and self.lane in self.nest.parallel and not variant.packed

    def step(self, axis: str) -> int:
        if axis != self.lane:
            return 1
        return 256 if any(a.bits for a in self.nest.accesses) else 8 if self.variant.packed else 64

    def smallest(self) -> dict[str, Int]:
        least = {axis: minimum(self.extent[axis], self.step(axis)) for axis in self.variant.tiled}
        if self.columns and self.variant.mode == "resident":
            least[self.lane] = minimum(self.extent[self.lane], self.line)
        return least

    def fits(self, sizes: dict[str, Int], slots: Int) -> Int:
        return call(self.define.title, *(sizes[axis] for axis in self.variant.tiled), slots)

    @property
    def may_single_buffer(self) -> bool:
        """Better than streaming a row twice, though not better than a smaller tile."""
        return bool(self.nest.reduced) and self.variant.mode == "resident"

    def applies(self, last: bool) -> Int:
        worthwhile = self.worth_splitting() if self.variant.mode == "split" else 1
        self.scope.add(self.define)
        fits = self.fits(self.smallest(), 1 if self.may_single_buffer else 2)
        if last:
            self.scope.add(
                flow.Require(condition=fits, message="too many tensors are live at once to fit on chip")
            )
        return every(self.variant.condition, worthwhile, 1 if last else fits)

    def worth_splitting(self) -> Int:
        """Whether sharing each reduction among cores is worth the extra launches."""
        effort, let, most_cores = self.effort, self.scope.let, self.kernel.max_cores
        outer = self.nest.graph.count(self.nest.parallel - {self.lane})
        lanes = self.extent[self.lane] if self.lane in self.nest.parallel else 1
        work = let("work_us", most(effort.vector, effort.load, effort.store))
        cores = let(
            "split_cores",
            _clamp(call("to_int", call("fsqrt", over(work, 2 * LAUNCH_US_PER_CORE))), most_cores),
        )
        items = let("wide_items", outer * ceildiv(lanes, WIDEST_COLUMNS))
        # Of one to four rounds of work for each core, the fewest that keep most of them busy.
        chunks = ceildiv(4 * cores, items)
        for rounds in (3, 2, 1):
            chunks = select(le(8 * (rounds * cores % items), rounds * cores), rounds * cores // items, chunks)
        pieces = ceildiv(
            self.nest.graph.count(self.nest.reduced) * minimum(lanes, WIDEST_COLUMNS), MAX_TILE // 2
        )
        self.chunks = let("chunks", _clamp(maximum(chunks, ceildiv(pieces, MOST_PIECES)), 64))

        def duration(share: Int, cores: Int, launches: int) -> Int:
            launch = plus(real(LAUNCH_US + 1), times(as_real(cores), LAUNCH_US_PER_CORE))
            return plus(most(times(work, share), effort.memory), times(launch, float(launches)))

        alone = let("narrow_items", outer * ceildiv(lanes, self.line))
        streamed = duration(
            over(as_real(ceildiv(alone, most_cores)), as_real(alone)), minimum(alone, most_cores), 1
        )
        split = duration(over(real(1), as_real(cores)), cores, max(effort.passes, 2))
        self.split_cores = cores
        return every(lt(1, self.chunks), either(call("flt", split, streamed), lt(MOST_PIECES, pieces)))

    def choose(self, scope: Scope) -> Sizes:
        self.scope, variant = scope, self.variant
        label = {axis: _label(self.extent[axis], place) for place, axis in enumerate(variant.order)}
        names = {axis: scope.names.fresh(label[axis] + "_tile") for axis in variant.tiled}
        slots = scope.names.fresh("slots")
        size = {axis: symbol(names[axis]) if axis in names else self.extent[axis] for axis in variant.order}
        shapes = dict.fromkeys(
            sorted({t.axes for t in self.nest.terms} | {s.axes for s in self.nest.stores}, key=sorted)
        )
        self.define.parameters = (*names.values(), slots)
        self.define.value = every(*(le(product(size[a] for a in axes), MAX_TILE) for axes in shapes))

        doubled = self.fits(self.smallest(), 2) if self.may_single_buffer else 1
        scope.add(flow.Let(var=slots, value=select(doubled, 2, 1)))
        largest = self.largest(label, symbol(slots))
        parallel = [axis for axis in variant.tiled if axis in self.nest.parallel]
        pieces = [axis for axis in variant.tiled if axis in self.nest.reduced]
        if variant.mode == "split":
            cores, rounds = self.split_cores, 1
        else:
            cores, rounds = self.cores_and_rounds(self.tile_count(largest, variant.tiled))
        sharing = ceildiv(cores, self.chunks)
        wanted = sharing * rounds if variant.mode == "resident" else sharing
        for axes, at_least, multiple in ((parallel, wanted, sharing), (pieces, self.chunks, self.chunks)):
            for place, axis in enumerate(axes):
                others = self.tile_count(size, axes[:place]) * self.nest.graph.count(axes[place + 1 :])
                tiles = maximum(self.tile_count(largest, [axis]) * others, at_least)
                count = maximum(self.tile_count(largest, [axis]), align(tiles, multiple) // others)
                scope.add(flow.Let(var=names[axis], value=self.shrunk(axis, largest[axis], count)))
        copies = symbol(slots) if self.may_single_buffer else 2
        return Sizes(size, label, cores, copies, self.chunks, self.effort.passes, self.define.title)

    def tile_count(self, size: dict[str, Int], axes: list[str]) -> Int:
        return product(ceildiv(self.extent[axis], size[axis]) for axis in axes)

    def largest(self, label: dict[str, str], slots: Int) -> dict[str, Int]:
        sizes = self.smallest()
        for axis in self.variant.tiled:
            extent, step, trial = self.extent[axis], self.step(axis), dict(sizes)
            high = minimum(extent, MAX_TILE)
            if self.columns and axis == self.lane and self.variant.mode != "resident":
                high = minimum(extent, WIDEST_COLUMNS)
                trial |= {a: minimum(self.extent[a], FEWEST_ROWS) for a in self.variant.tiled[1:2]}
            steps = self.scope.names.fresh(label[axis] + ("_most" if step == 1 else "_steps"))
            trial[axis] = minimum(symbol(steps) * step, extent)
            self.scope.add(
                flow.Largest(var=steps, low=1, high=ceildiv(high, step), condition=self.fits(trial, slots))
            )
            found = symbol(steps) * step
            if axis == self.lane and not self.variant.packed:
                found = select(
                    le(extent, found), extent, select(le(self.line, found), found - found % self.line, found)
                )
            sizes[axis] = self.scope.let(
                label[axis] + "_most", found if step == 1 else maximum(minimum(found, extent), 1)
            )
        return sizes

    def shrunk(self, axis: str, largest: Int, count: Int) -> Int:
        unit = (
            max(self.line, self.step(axis))
            if axis == self.lane and not self.variant.packed
            else self.step(axis)
        )
        return maximum(minimum(align(ceildiv(self.extent[axis], count), unit), largest), 1)

    def cores_and_rounds(self, fewest_tiles: Int) -> tuple[Int, Int]:
        """More cores take longer to launch. More tiles fill the pipeline sooner, but each has a fixed cost."""
        effort, scope = self.effort, self.scope
        vector, load = scope.let("vector_us", effort.vector), scope.let("load_us", effort.load)
        store, memory = scope.let("store_us", effort.store), scope.let("memory_us", effort.memory)
        fewest_tiles = scope.let("fewest_tiles", maximum(fewest_tiles, 1))
        pipes = ((vector, effort.vector_latency), (load, LOAD_LATENCY_US), (store, effort.store_latency))
        cores, rounds = scope.names.fresh("cores_wanted"), scope.names.fresh("rounds")

        # One tile goes through all three pipes; the others take the time of the slowest.
        stages = [
            plus(over(work, as_real(symbol(cores) * symbol(rounds))), real(fixed)) for work, fixed in pipes
        ]
        title = scope.names.fresh("core_us_" + self.variant.title.replace(" ", "_"))
        duration = plus(*stages, times(most(*stages), as_real(symbol(rounds) - 1)))
        scope.add(flow.Define(title=title, parameters=(cores, rounds), value=duration))

        def task_us(cores: Int) -> Int:
            fewest = ceildiv(fewest_tiles, cores)
            best = call("fmin", call(title, cores, fewest), call(title, cores, maximum(fewest, 3)))
            return plus(most(best, memory), times(as_real(cores), LAUNCH_US_PER_CORE))

        # Rounding makes the time uneven from one count to the next, so compare counts further apart.
        c, k, most_cores = symbol(cores), symbol(rounds), self.kernel.max_cores
        faster = either(
            call("flt", real(ALL_CORES_FROM_US), memory),
            call("flt", task_us(c + c // 8), task_us(c - 1 - c // 8)),
        )
        scope.add(flow.Largest(var=cores, low=1, high=most_cores, condition=faster))
        fewest = ceildiv(fewest_tiles, c)
        faster = call("flt", call(title, c, k), call(title, c, k - 1))
        scope.add(flow.Largest(var=rounds, low=fewest, high=fewest + 64, condition=faster))
        return c, k


def _clamp(value: Int, highest: int) -> Int:
    return maximum(minimum(value, highest), 1)


def _label(extent: Int, place: int) -> str:
    return extent.name if isinstance(extent, Symbol) else "ijklmnpq"[place % 8]
