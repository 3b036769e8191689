"""Write the host code that picks a variant: of those that apply and fit, the one estimated to be fastest.

Needs a `nest.choice` for each nest. Guarantees that the host reaches exactly one variant of each nest that
has work to do, or refuses the call. Each variant gets a function `fits`, for later passes to add limits to.

    nest.choice {                          flow.let (var="rows_cost", value=<its time, or inf>) ...
      nest.generic (variant="rows")  =>    flow.if (condition=fle(rows_cost, streamed_rows_cost)) {
      nest.generic (variant=...)             nest.generic (variant="rows", fits="fits_rows")
    }                                      } else { ... }
"""

import math
from dataclasses import replace

from ascdsl.analysis.cost import Cost, cores_for
from ascdsl.analysis.effort import TYPICAL_TILE, Effort, effort_of
from ascdsl.analysis.variants import WIDEST_COLUMNS, Variant
from ascdsl.dialects import flow, nest
from ascdsl.dialects.base import erase, ops
from ascdsl.dialects.builder import Builder
from ascdsl.passes.kernel_pass import KernelPass
from ascdsl.passes.scope import Names, Scope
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
from ascdsl.symbolic.reals import Formula, as_real, smallest

MOST_CHUNKS = 64
MOST_PIECES = 256  # that one core adds up in turn, where more can share them: rounding errors grow
LAST_RESORT = 100.0
FILL_US = 1.0  # the first load and the last store of a launch overlap nothing
TABLE_CYCLES = {"padded": 0, "contiguous": 500, "transposed": 2500}  # to work out Gather's offsets
NEVER = Formula(real(math.inf))


class Choose(KernelPass):
    name = "choose"

    def rewrite(self, kernel: flow.Kernel) -> None:
        names = Names.outside(kernel.body)
        for choice in [op for op in ops(kernel.body) if isinstance(op, nest.Choice)]:
            variants = [Variant(op) for op in choice.variants]
            has_work = either(*(lt(0, v.count(v.axes(store))) for v in variants for store in v.stores))
            block = Builder(choice).add(flow.If(condition=has_work)).body
            for variant, condition in zip(
                variants, _Chooser(kernel, Scope(block, names)).conditions(variants), strict=True
            ):
                block.add_op(branch := flow.If(condition=condition))
                branch.body.add_op(choice.body.detach_op(variant.op))
                block = branch.otherwise
            erase(choice)


class _Chooser:
    def __init__(self, kernel: flow.Kernel, scope: Scope) -> None:
        self.kernel, self.scope, self.costs = kernel, scope, kernel.chip.costs
        self.most_cores = kernel.max_cores
        self.estimate = scope.add(self.estimator())

    def let(self, name: str, time: Formula) -> Formula:
        return Formula(self.scope.let(name, time.value))

    def conditions(self, variants: list[Variant]) -> list[Int]:
        """Under which each variant is taken, if none before it is."""
        *others, best = map(self.consider, variants)
        conditions: list[Int] = [1]
        for cost in reversed(others):
            conditions.insert(0, cost.at_most(best))
            best = self.let("best_us", smallest(cost, best))
        self.scope.add(
            flow.Require(
                condition=best.below(NEVER), message="too many tensors are live at once to fit on chip"
            )
        )
        return conditions

    def estimator(self) -> flow.Define:
        names = [self.scope.names.fresh(name) for name in ("cycles", "loaded", "stored", "traffic", "shares")]
        self.scope.names.taken -= set(names)
        cycles, loaded, stored, traffic, shares = map(symbol, names)
        cost = Cost(self.kernel, Effort(cycles, loaded, stored, traffic))
        cores = minimum(shares, cores_for(self.kernel, cost.work_us))
        time = cost.task_us(cores, cost.work_us * (as_real(ceildiv(shares, cores)) / as_real(shares)))
        return flow.Define(
            title=self.scope.names.fresh("estimate_us"), parameters=tuple(names), value=time.value
        )

    def consider(self, variant: Variant) -> Formula:
        """Its estimated time, or infinity where it does not apply. Also sets what else the host decides."""
        scope, op, count, lanes = self.scope, variant.op, variant.count, variant.parallel_lanes
        effort = effort_of(variant)
        outer = count(variant.parallel - variant.held - {variant.lane})
        pieces = ceildiv(
            variant.row_length * count(variant.parallel & variant.held) * minimum(lanes, WIDEST_COLUMNS),
            TYPICAL_TILE,
        )
        if op.crossing == "split":
            work = self.let(
                "pass_us", Cost(self.kernel, replace(effort, stored=0)).work_us / variant.readings
            )
            op.cores = scope.let("split_cores", cores_for(self.kernel, work))
            chunks = self.chunks(outer * ceildiv(lanes, WIDEST_COLUMNS), op.cores, work)
            op.chunks = scope.let(
                "chunks", minimum(maximum(chunks, ceildiv(pieces, MOST_PIECES)), MOST_CHUNKS)
            )
        shares = (
            outer
            * ceildiv(lanes, variant.step(variant.lane) if variant.is_transposed else variant.line)
            * op.chunks
        )

        time = self.let(variant.name + "_us", self.duration(variant, effort, shares))
        if variant.may_be_aligned != 0:
            # Several short rows go in one repeat, so they lose nothing without padding.
            short = le(count({variant.lane}), variant.geometry.short_row)
            unpadded = effort_of(variant, aligned=True)
            unpadded = replace(unpadded, cycles=select(short, effort.cycles, unpadded.cycles))
            aligned_time = self.let(variant.name + "_aligned_us", self.duration(variant, unpadded, shares))
            op.aligned = scope.let(
                "aligned", every(variant.may_be_aligned, either(short, aligned_time.below(time)))
            )
            time = Formula(select(op.aligned, aligned_time.value, time.value))
        if op.crossing == "streamed" and not variant.sequential:
            time = Formula(select(lt(MOST_PIECES, pieces), (time * LAST_RESORT).value, time.value))

        op.fits = scope.names.fresh("fits_" + variant.name)
        parameters = (*variant.sized, Names(set(scope.names.taken)).fresh("doubled"))
        scope.add(flow.Define(title=op.fits, parameters=parameters, value=1))
        applies = every(op.condition, variant.fits(variant.smallest, variant.least_doubled))
        op.condition = 1
        return self.let(variant.name + "_cost", Formula(select(applies, time.value, NEVER.value)))

    def duration(self, variant: Variant, effort: Effort, shares: Int) -> Formula:
        """`shares` is the most cores that can have a part of the work."""
        tile = TYPICAL_TILE // (2 if variant.is_transposed else 1)
        cycles = effort.cycles + effort.tile_cycles * (variant.elements // tile)
        cycles += TABLE_CYCLES[variant.op.arrangement] * minimum(shares, self.most_cores)
        time = Formula(
            call(
                self.estimate.title, cycles, effort.loaded, effort.stored, effort.traffic, maximum(shares, 1)
            )
        )
        if variant.op.crossing != "split":
            return time
        more = variant.readings - 1  # launches of all cores; with none, a small one stores the totals
        return time + (
            max(more, 1) * (self.costs.launch_us + FILL_US)
            + more * self.costs.launch_us_per_core * self.most_cores
        )

    def chunks(self, items: Int, cores: Int, work: Formula) -> Int:
        """For the best of a few numbers of rounds: more leave fewer cores idle, but each has a cost."""
        items = self.scope.let("wide_items", items)
        chunks: Int = 1
        best = NEVER
        for rounds in (7, 5, 4, 3, 2, 1):
            count = self.scope.let("trial_chunks", maximum(rounds * cores // items, 1))
            turns = as_real(ceildiv(count * items, cores))
            time = self.let("trial_us", turns * (work / as_real(count * items) + FILL_US / 2))
            chunks, best = select(time.at_most(best), count, chunks), smallest(time, best)
        return chunks
