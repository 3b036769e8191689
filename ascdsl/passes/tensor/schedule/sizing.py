"""The host code that picks a variant's cores and tile sizes from the run-time extents.

Tiles are first made as large as fit, innermost axis first. `fits` is a function of the kernel that later
passes add their own limits to, the allocator's footprint among them, so the choice cannot overflow the
chip. Tiles are then shrunk until every core has the same number, and enough of them to overlap its
copies with its arithmetic.
"""

from __future__ import annotations

from dataclasses import dataclass

from ascdsl.dialects import flow
from ascdsl.passes.scope import Scope
from ascdsl.passes.tensor.schedule.choice import Candidate
from ascdsl.passes.tensor.schedule.reals import as_real, less, most, over, plus, times
from ascdsl.passes.tensor.schedule.variants import WIDEST_COLUMNS
from ascdsl.profile import parameters
from ascdsl.symbolic.expr import (
    Int,
    Symbol,
    align,
    call,
    ceildiv,
    either,
    every,
    le,
    maximum,
    minimum,
    product,
    select,
    symbol,
)
from ascdsl.targets.atlas_a2 import MAX_TILE

FEWEST_ROWS = 8  # of a tile that reduces across rows
ALL_CORES_FROM_US = 40.0  # a launch on fewer cores saves too little beside this much memory time


@dataclass(frozen=True)
class Sizes:
    size: dict[str, Int]  # of a full tile along every axis
    label: dict[str, str]
    cores: Int
    slots: tuple[Int, Int]  # for the buffers of loads, and of stores
    chunks: Int
    tight: Int
    fits: str


class Sizer:
    def __init__(self, kernel: flow.Kernel, scope: Scope, candidate: Candidate) -> None:
        self.kernel, self.scope, self.candidate = kernel, scope, candidate
        self.variant, self.nest = candidate.variant, candidate.variant.nest
        self.extent = self.nest.graph.extents
        self.label = {axis: _label(self.extent[axis], place) for place, axis in enumerate(self.variant.order)}

    def sizes(self) -> Sizes:
        scope, variant, nest, candidate = self.scope, self.variant, self.nest, self.candidate
        names = {axis: scope.names.fresh(self.label[axis] + "_tile") for axis in variant.sized}
        size = {axis: symbol(names[axis]) if axis in names else self.extent[axis] for axis in variant.order}
        size |= dict.fromkeys(variant.single, 1)
        doubled = scope.names.fresh("doubled")
        shapes = sorted(
            {term.axes for term in nest.terms} | {store.axes for store in nest.stores}, key=sorted
        )
        candidate.fits.parameters = (*names.values(), doubled)
        candidate.fits.value = every(*(le(product(size[axis] for axis in axes), MAX_TILE) for axes in shapes))
        low = 0 if variant.may_single_buffer else 2
        scope.add(
            flow.Largest(
                var=doubled, low=low, high=2, condition=candidate.holds(variant.smallest, symbol(doubled))
            )
        )

        largest = size | self.largest(variant.sized, variant.smallest, symbol(doubled))
        cores = candidate.cores
        rounds: Int = 1
        if variant.mode != "split":
            cores, rounds = self.cores_and_rounds(self.tile_count(largest, variant.tiled))
        sharing = ceildiv(cores, candidate.chunks)
        wanted = sharing * rounds if variant.mode == "resident" else sharing
        for kind, at_least, multiple in (
            (nest.parallel, wanted, sharing),
            (nest.reduced, 1, candidate.chunks),
        ):
            axes = [axis for axis in variant.tiled if axis in kind]
            if (
                kind is nest.reduced and variant.has_columns and axes
            ):  # narrower tiles have room for more rows
                largest |= self.largest(
                    axes, variant.smallest | {variant.lane: size[variant.lane]}, symbol(doubled)
                )
            for place, axis in enumerate(axes):
                if axis in variant.single:
                    continue
                others = self.tile_count(size, axes[:place]) * nest.graph.count(axes[place + 1 :])
                fewest = self.tile_count(largest, [axis])
                count = maximum(fewest, align(maximum(fewest * others, at_least), multiple) // others)
                even = minimum(self.rounded_up(axis, ceildiv(self.extent[axis], count)), largest[axis])
                scope.add(flow.Let(var=names[axis], value=maximum(even, 1)))
        level = symbol(doubled) if variant.may_single_buffer else 2
        slots = (1 + level // 2, 1 + minimum(level, 1))
        return Sizes(size, self.label, cores, slots, candidate.chunks, candidate.tight, candidate.fits.title)

    def tile_count(self, size: dict[str, Int], axes: list[str]) -> Int:
        return product(ceildiv(self.extent[axis], size[axis]) for axis in axes)

    def grains(self, axis: str) -> list[tuple[int, int]]:
        """A tile size is best a multiple of each first number, once it has reached the second."""
        variant = self.variant
        if variant.layout == "seamless" and axis == self.nest.order[-2]:
            return [(8, 8), (64, 256)]
        if axis != variant.lane:
            return [(8, 32)]  # rows go eight to a repeat
        if variant.layout == "packed":
            return [(8, 0), (64, 64)]
        line = max(variant.line, variant.step(axis))
        return [(line, 0), (512, 2048)] if axis in self.nest.reduced else [(line, 0)]  # for fewer tails

    def rounded_up(self, axis: str, size: Int) -> Int:
        rounded = size = self.scope.let(self.label[axis] + "_even", size)
        for grain, enough in self.grains(axis):
            rounded = select(le(enough, size), align(size, grain), rounded)
        return rounded

    def largest(self, axes: list[str], start: dict[str, Int], doubled: Int) -> dict[str, Int]:
        variant, sizes = self.variant, dict(start)
        for axis in axes:
            extent, step, trial = self.extent[axis], variant.step(axis), dict(sizes)
            high = minimum(extent, MAX_TILE)
            if axis == variant.lane and variant.has_columns and variant.mode != "resident":
                high = minimum(extent, WIDEST_COLUMNS)
                trial |= {a: minimum(self.extent[a], FEWEST_ROWS) for a in variant.sized[1:2]}
            if (
                self.nest.is_transposing and axis == axes[0] and len(axes) > 1
            ):  # square, for long bursts both ways
                high = minimum(extent, 16)
            steps = self.scope.names.fresh(self.label[axis] + "_steps")
            found = symbol(steps) * step
            condition = self.candidate.holds(trial | {axis: minimum(found, extent)}, doubled)
            self.scope.add(flow.Largest(var=steps, low=1, high=ceildiv(high, step), condition=condition))
            rounded = found
            for grain, enough in self.grains(axis):
                rounded = select(le(max(enough, grain), found), found - found % grain, rounded)
            sizes[axis] = self.scope.let(
                self.label[axis] + "_most", select(le(extent, found), maximum(extent, 1), rounded)
            )
        return sizes

    def cores_and_rounds(self, fewest_tiles: Int) -> tuple[Int, Int]:
        """More cores take longer to launch. More tiles fill the pipeline sooner, but each has a cost."""
        effort, scope, clock = self.candidate.effort, self.scope, self.kernel.chip.clock_mhz

        def microseconds(name: str, amount: Int, rate: float) -> Int:
            return scope.let(name, over(as_real(amount), float(rate)))

        memory = microseconds("memory_us", effort.traffic, parameters.HBM_RATE)
        pipes = (
            (microseconds("vector_us", effort.cycles, clock), round(effort.tile_cycles / clock, 3)),
            (microseconds("load_us", effort.loaded, parameters.LOAD_RATE), parameters.LOAD_LATENCY_US),
            (
                microseconds("store_us", effort.stored, parameters.STORE_RATE),
                effort.stores * parameters.STORE_LATENCY_US,
            ),
        )
        fewest_tiles = scope.let("fewest_tiles", maximum(fewest_tiles, 1))
        names = (scope.names.fresh("cores_wanted"), scope.names.fresh("rounds"))
        cores, rounds = map(symbol, names)

        # One tile goes through all three pipes; each further one takes the time of the slowest.
        stages = [plus(over(work, as_real(cores * rounds)), fixed) for work, fixed in pipes]
        core_us = scope.names.fresh("core_us_" + self.variant.title.replace(" ", "_"))
        scope.add(
            flow.Define(
                title=core_us,
                parameters=names,
                value=plus(*stages, times(most(*stages), as_real(rounds - 1))),
            )
        )

        def task_us(cores: Int) -> Int:
            fewest = ceildiv(fewest_tiles, cores)
            best = call("fmin", call(core_us, cores, fewest), call(core_us, cores, maximum(fewest, 3)))
            return plus(most(best, memory), times(as_real(cores), parameters.LAUNCH_US_PER_CORE))

        # Rounding makes the time uneven from one count to the next, so compare counts further apart.
        faster = less(task_us(cores + cores // 8), task_us(cores - 1 - cores // 8))
        condition = either(less(ALL_CORES_FROM_US, memory), faster)
        scope.add(flow.Largest(var=names[0], low=1, high=self.kernel.max_cores, condition=condition))
        fewest = ceildiv(fewest_tiles, cores)
        faster = less(call(core_us, cores, rounds), call(core_us, cores, rounds - 1))
        scope.add(flow.Largest(var=names[1], low=fewest, high=fewest + 64, condition=faster))
        return cores, rounds


def _label(extent: Int, place: int) -> str:
    return extent.name if isinstance(extent, Symbol) else "ijklmnpq"[place % 8]
