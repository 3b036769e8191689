"""The host code that picks a nest's variant: of those that apply and fit, the one estimated to be fastest."""

from __future__ import annotations

import math
from dataclasses import dataclass, replace

from ascdsl.dialects import flow
from ascdsl.passes.scope import Scope
from ascdsl.passes.tensor.schedule.effort import TYPICAL_TILE, Effort, effort_of
from ascdsl.passes.tensor.schedule.reals import as_real, less, most, over, plus, times
from ascdsl.passes.tensor.schedule.variants import WIDEST_COLUMNS, Variant
from ascdsl.profile.parameters import HBM_RATE, LAUNCH_US, LAUNCH_US_PER_CORE, LOAD_RATE, STORE_RATE
from ascdsl.symbolic.expr import (
    Int,
    call,
    ceildiv,
    either,
    every,
    le,
    lt,
    maximum,
    minimum,
    real,
    select,
    symbol,
)
from ascdsl.targets.atlas_a2 import SHORT_ROW

MOST_CHUNKS = 64
MOST_PIECES = 256  # that one core adds up in turn, where more can share them: rounding errors grow
LAST_RESORT = 100.0
FILL_US = 1.0  # the first load and the last store of a launch overlap nothing
TABLE_CYCLES = {"plain": 0, "seamless": 500, "packed": 2500}  # to work out Gather's offsets


@dataclass(frozen=True)
class Candidate:
    """`fits` is a function of the tile's sizes and of `doubled`. It gets its body later.

    `doubled` says which buffers have a second slot: 0 none, 1 those of stores, 2 those of loads too.
    """

    variant: Variant
    effort: Effort
    fits: flow.Define
    tight: Int  # whether rows go without padding, to make each copy one burst
    chunks: Int  # how many cores share one reduction
    cores: Int  # for a split variant

    def holds(self, sizes: dict[str, Int], doubled: Int) -> Int:
        return call(self.fits.title, *(sizes[axis] for axis in self.variant.sized), doubled)


def choose(kernel: flow.Kernel, scope: Scope, variants: list[Variant]) -> list[tuple[Int, Candidate]]:
    """Each variant, with the condition under which it is taken if none before it is."""
    chooser = _Chooser(kernel, scope)
    candidates, durations = zip(*map(chooser.consider, variants), strict=True)
    conditions: list[Int] = []
    best: Int = real(math.inf)
    for duration in reversed(durations):
        conditions.insert(0, call("fle", duration, best) if conditions else 1)
        best = scope.let("best_us", call("fmin", duration, best)) if len(conditions) > 1 else duration
    scope.add(
        flow.Require(
            condition=less(best, math.inf), message="too many tensors are live at once to fit on chip"
        )
    )
    return list(zip(conditions, candidates, strict=True))


class _Chooser:
    def __init__(self, kernel: flow.Kernel, scope: Scope) -> None:
        self.kernel, self.scope = kernel, scope
        self.most_cores = kernel.max_cores
        self.estimate = scope.add(self.estimator())

    def estimator(self) -> flow.Define:
        names = [self.scope.names.fresh(name) for name in ("cycles", "loaded", "stored", "traffic", "shares")]
        self.scope.names.taken -= set(names)
        cycles, loaded, stored, traffic, shares = map(symbol, names)
        work = self.work_us(cycles, loaded, stored)
        cores = minimum(shares, self.cores_for(work))
        slowest = times(work, over(as_real(ceildiv(shares, cores)), as_real(shares)))
        time = plus(
            most(slowest, over(as_real(traffic), float(HBM_RATE))), times(as_real(cores), LAUNCH_US_PER_CORE)
        )
        return flow.Define(title=self.scope.names.fresh("estimate_us"), parameters=tuple(names), value=time)

    def work_us(self, cycles: Int, loaded: Int, stored: Int) -> Int:
        rates = (self.kernel.chip.clock_mhz, LOAD_RATE, STORE_RATE)
        return most(
            *(over(as_real(n), float(rate)) for n, rate in zip((cycles, loaded, stored), rates, strict=True))
        )

    def cores_for(self, work: Int) -> Int:
        """One more would take longer to launch than it saves."""
        return _clamp(call("to_int", call("fsqrt", over(work, LAUNCH_US_PER_CORE))), self.most_cores)

    def consider(self, variant: Variant) -> tuple[Candidate, Int]:
        """The candidate, and its estimated time: infinite where it does not apply."""
        scope, nest, name = self.scope, variant.nest, variant.title.replace(" ", "_")
        count, lanes, l2_bytes = nest.graph.count, variant.parallel_lanes, self.kernel.chip.l2_bytes
        effort = effort_of(variant, l2_bytes, self.most_cores)
        outer = count(nest.parallel - variant.whole - {variant.lane})
        width = count(nest.parallel & variant.whole) * minimum(lanes, WIDEST_COLUMNS)
        pieces = ceildiv(count(nest.reduced) * width, TYPICAL_TILE)
        chunks: Int = 1
        cores: Int = 0
        if variant.mode == "split":
            work = self.work_us(effort.cycles, effort.loaded, 0)
            work = scope.let("pass_us", over(work, float(variant.passes)))
            cores = scope.let("split_cores", self.cores_for(work))
            chunks = self.chunks(outer * ceildiv(lanes, WIDEST_COLUMNS), cores, work)
            chunks = scope.let("chunks", _clamp(maximum(chunks, ceildiv(pieces, MOST_PIECES)), MOST_CHUNKS))
        shares = outer * ceildiv(lanes, 8 if variant.layout == "packed" else variant.line) * chunks

        tight: Int = 0
        time = scope.let(name + "_us", self.duration(variant, effort, shares))
        if variant.may_be_tight != 0:
            # Short rows go eight to a repeat, so they lose nothing by it.
            short = le(count({variant.lane}), SHORT_ROW)
            unpadded = effort_of(variant, l2_bytes, self.most_cores, tight=True)
            unpadded = replace(unpadded, cycles=select(short, effort.cycles, unpadded.cycles))
            tight_time = scope.let(name + "_tight_us", self.duration(variant, unpadded, shares))
            tight = scope.let("tight", every(variant.may_be_tight, either(short, less(tight_time, time))))
            time = select(tight, tight_time, time)
            effort = replace(effort, traffic=select(tight, unpadded.traffic, effort.traffic))
        if variant.mode == "streamed":
            time = select(lt(MOST_PIECES, pieces), times(time, LAST_RESORT), time)

        fits = scope.add(flow.Define(title=scope.names.fresh("fits_" + name)))
        candidate = Candidate(variant, effort, fits, tight, chunks, cores)
        room = candidate.holds(variant.smallest, 0 if variant.may_single_buffer else 2)
        return candidate, scope.let(
            name + "_cost", select(every(variant.condition, room), time, real(math.inf))
        )

    def duration(self, variant: Variant, effort: Effort, shares: Int) -> Int:
        """`shares` is the most cores that can have a part of the work."""
        tile = TYPICAL_TILE // (2 if variant.layout == "packed" else 1)
        cycles = effort.cycles + effort.tile_cycles * (variant.nest.graph.count(variant.nest.order) // tile)
        cycles += TABLE_CYCLES[variant.layout] * minimum(shares, self.most_cores)
        time = call(
            self.estimate.title, cycles, effort.loaded, effort.stored, effort.traffic, maximum(shares, 1)
        )
        if variant.mode != "split":
            return time
        more = variant.passes - 1  # launches of all cores; with none, a small one stores the totals
        return plus(time, max(more, 1) * (LAUNCH_US + FILL_US) + more * LAUNCH_US_PER_CORE * self.most_cores)

    def chunks(self, items: Int, cores: Int, work: Int) -> Int:
        """For the best of a few numbers of rounds: more leave fewer cores idle, but each has a cost."""
        let = self.scope.let
        items = let("wide_items", items)
        chunks: Int = 1
        best: Int = real(math.inf)
        for rounds in (7, 5, 4, 3, 2, 1):
            count = let("trial_chunks", maximum(rounds * cores // items, 1))
            turns = as_real(ceildiv(count * items, cores))
            time = let("trial_us", times(turns, plus(over(work, as_real(count * items)), FILL_US / 2)))
            chunks, best = select(call("fle", time, best), count, chunks), call("fmin", time, best)
        return chunks


def _clamp(value: Int, highest: int) -> Int:
    return maximum(minimum(value, highest), 1)
