"""Write the host code that picks a variant: of those that apply and fit, the one estimated to be fastest.

Needs a `nest.choice` for each nest. Guarantees that the host reaches exactly one variant of each nest that
has work to do, or else its choice's `else`, or refuses the call. Each variant gets a function `fits`, for
later passes to add limits to. A variant does not apply where another is sure to be faster, so fixed extents
can rule it out.

    nest.choice {                          flow.let (var="rows_applies", value=fits_rows(1, 0))
      nest.generic (variant="rows")  =>    flow.let (var="rows_us", value=<its time, or inf>) ...
      nest.generic (variant=...)           flow.if (condition=<rows apply, and none is faster>) {
    }                                        nest.generic (variant="rows", fits="fits_rows")
                                           } else { ... }
"""

from typing import NamedTuple

from ascdsl.analysis import cost
from ascdsl.analysis.cost import Work
from ascdsl.analysis.effort import TYPICAL_TILE, Effort, effort_of
from ascdsl.analysis.variants import WIDEST_COLUMNS, Variant
from ascdsl.dialects import flow, nest
from ascdsl.dialects.base import erase, ops
from ascdsl.dialects.builder import Builder
from ascdsl.passes.kernel_pass import KernelPass
from ascdsl.passes.scope import Names, Scope
from ascdsl.symbolic.expr import (
    INFINITY,
    Int,
    ceildiv,
    either,
    eq,
    every,
    le,
    lt,
    maximum,
    minimum,
    negate,
    real,
    select,
)
from ascdsl.symbolic.reals import Formula, smallest

MOST_CHUNKS = 64
MOST_PIECES = 256  # that one core adds up in turn, where more can share them: rounding errors grow
SMALLEST_SQUARE = 1024  # elements in a tile that is worth a core
LAST_RESORT = 100.0
TABLE_CYCLES = {"padded": 0, "contiguous": 500, "transposed": 2500}  # to work out Gather's offsets


class Choose(KernelPass):
    name = "choose"

    def rewrite(self, kernel: flow.Kernel) -> None:
        names = Names.outside(kernel.body)
        choices = [op for op in ops(kernel.body) if isinstance(op, nest.Choice)]
        if choices:
            functions = cost.Functions(kernel, lambda name: Names(set(names.taken)).fresh(name))
            kernel.body.insert_ops_before(functions.definitions, choices[0])
        for choice in choices:
            _choose(choice, names)


def _choose(choice: nest.Choice, names: Names) -> None:
    variants, instead = [Variant(op) for op in choice.variants], ops(choice.otherwise)
    general = variants[-1]  # an earlier one may lack an axis that it takes to be 1
    has_work = either(*(lt(0, general.count(general.axes(store))) for store in general.stores))
    has_work = every(has_work, general.op.when)
    if (loop := variants[0].loop) and variants[0].op.takes == "long":
        has_work = every(has_work, lt(variants[0].op.chunk_rows, loop.limit))
    block = Builder(choice).add(flow.If(condition=has_work)).body
    conditions = _Chooser(flow.kernel_of(choice), Scope(block, names)).conditions(variants, not instead)
    for variant, condition in zip(variants, conditions, strict=True):
        block.add_op(branch := flow.If(condition=condition))
        branch.body.add_op(choice.body.detach_op(variant.op))
        block = branch.otherwise
    for op in instead:
        block.add_op(choice.otherwise.detach_op(op))
        if isinstance(op, nest.Choice):
            _choose(op, names)
    erase(choice)


def _table_cycles(variant: Variant) -> int:
    if variant.square:
        return TABLE_CYCLES["transposed"] * (variant.square.way == "gather")
    return 0 if variant.regroups else TABLE_CYCLES[variant.op.arrangement]


class _Candidate(NamedTuple):
    variant: Variant
    applies: Int
    time: Formula  # infinite where it does not apply


class _Chooser:
    def __init__(self, kernel: flow.Kernel, scope: Scope) -> None:
        self.kernel, self.scope = kernel, scope
        self.candidates: list[_Candidate] = []

    def let(self, name: str, time: Formula) -> Formula:
        return Formula(self.scope.let(name, time.value))

    def conditions(self, variants: list[Variant], needs_one: bool) -> list[Int]:
        """Under which each variant is taken, if none before it is."""
        for variant in variants:
            self.consider(variant)
        any_applies = either(*(each.applies for each in self.candidates))
        message = "too many tensors are live at once to fit on chip"
        if needs_one:
            self.scope.add(flow.Require(condition=any_applies, message=message))
        best = self.let("best_us", smallest(*(each.time for each in self.candidates)))
        *others, last = self.candidates
        return [*(every(each.applies, negate(best.below(each.time))) for each in others), last.applies]

    def consider(self, variant: Variant) -> None:
        """Also sets what else the host decides about it."""
        scope, op = self.scope, variant.op
        op.fits = scope.names.fresh("fits_" + variant.name)
        parameters = (*variant.sized, Names(set(scope.names.taken)).fresh("doubled"))
        time = self.duration(variant)
        scope.add(flow.Define(title=op.fits, parameters=parameters, value=1))
        fits = variant.fits(variant.smallest, variant.least_doubled)
        applies = scope.let(
            variant.name + "_applies", every(op.condition, negate(self.beaten(variant)), fits)
        )
        op.condition = 1
        time = self.let(variant.name + "_us", Formula(select(applies, time.value, INFINITY)))
        self.candidates.append(_Candidate(variant, applies, time))

    def beaten(self, variant: Variant) -> Int:
        """Where whole rows fit on chip, streaming only reads them again, and short ones are not worth a
        second launch. Columns differ: a tile that holds them whole is narrow, and has short bursts."""
        if (variant.lane not in variant.inner and not variant.scatter) or variant.is_crossed:
            return 0
        resident = [
            each
            for each in self.candidates
            if each.variant.is_resident and each.variant.op.on_chip == variant.op.on_chip
            if each.variant.op.arrangement == variant.op.arrangement
        ]
        if variant.is_resident:  # long rows run less code, but their bursts may waste more
            long = (each for each in resident if each.variant.op.long)
            return either(*(every(e.applies, le(e.variant.op.effort[1], variant.op.effort[1])) for e in long))
        is_short = le(variant.row_length, TYPICAL_TILE) if variant.op.crossing == "split" else 1
        return every(either(*(each.applies for each in resident)), is_short)

    def duration(self, variant: Variant) -> Formula:
        scope, op, count, lanes = self.scope, variant.op, variant.count, variant.parallel_lanes
        effort, unpadded = effort_of(variant), effort_of(variant, aligned=True)
        wasted = scope.let(
            variant.name + "_wasted_bytes", effort.missed - unpadded.missed
        )  # on misaligned bursts
        more_cycles = unpadded.cycles - effort.cycles
        effort = effort._replace(
            cycles=scope.let(variant.name + "_cycles", effort.cycles), missed=unpadded.missed + wasted
        )
        widest: Int = WIDEST_COLUMNS
        outer = count(variant.parallel - variant.held - {variant.lane})
        outer *= variant.turns
        if variant.is_crossed and not variant.is_resident:  # a tile has about a line's worth of both axes
            across = variant.parallel.intersection(variant.crossed) - variant.held - {variant.lane}
            outer = outer // maximum(count(across), 1) * ceildiv(count(across), variant.line)
            widest = variant.line
        elif variant.scans:  # each tile loads a row of totals for every chunk, so few chunks are better
            widest = select(eq(lanes % variant.line, 0), variant.line, 2 * variant.line)
        width = minimum(lanes, widest if variant.scans else WIDEST_COLUMNS)
        pieces = ceildiv(variant.row_length * count(variant.parallel & variant.held) * width, TYPICAL_TILE)
        if op.crossing == "split":
            reading = Work(effort.cycles // variant.readings, effort.loaded // variant.readings, 0)
            op.cores = scope.let(variant.name + "_most_cores", cost.cores_for(reading, effort.code_lines))
            fastest = cost.best_chunks(reading, outer * ceildiv(lanes, widest), op.cores)
            fewest = ceildiv(pieces, MOST_PIECES)
            if variant.scans:  # arithmetic bounds them, so further chunks must leave no core idle
                fastest = scope.let("fastest_chunks", maximum(fastest, 1))
                fewest = minimum(ceildiv(fewest, fastest), MOST_CHUNKS // fastest) * fastest
            op.chunks = scope.let("chunks", maximum(minimum(maximum(fastest, fewest), MOST_CHUNKS), 1))
        step = variant.step(variant.lane) if variant.is_transposed else variant.line
        shares = outer * ceildiv(lanes, step) * op.chunks  # the most cores that can have a part of the work
        shares = ceildiv(variant.elements, SMALLEST_SQUARE) if variant.square else shares

        time, op.effort = self.estimate(variant, effort, shares), (effort.cycles, effort.missed)
        if variant.may_be_aligned != 0:
            # Several short rows go in one repeat, so they lose nothing without padding.
            short = le(count({variant.lane}), variant.geometry.short_row)
            unpadded = unpadded._replace(cycles=effort.cycles + select(short, 0, more_cycles))
            time = self.let(f"padded_{variant.name}_us", time)
            other = self.let(f"unpadded_{variant.name}_us", self.estimate(variant, unpadded, shares))
            pays = either(short, every(lt(0, wasted), other.below(time)))
            op.aligned = scope.let(variant.name + "_unpadded", every(variant.may_be_aligned, pays))
            time = Formula(select(op.aligned, other.value, time.value))
            op.effort = effort.cycles, unpadded.missed + select(op.aligned, 0, wasted)
        if op.crossing == "streamed" and not variant.sequential:
            time *= Formula(select(lt(MOST_PIECES, pieces), real(LAST_RESORT), real(1)))
        return time

    def estimate(self, variant: Variant, effort: Effort, shares: Int) -> Formula:
        costs, most_cores = self.kernel.chip.costs, self.kernel.max_cores
        tile = TYPICAL_TILE // (2 if variant.is_transposed else 1)
        cycles = effort.cycles + effort.tile_cycles * (variant.elements // tile)
        cycles += _table_cycles(variant) * minimum(shares, most_cores)
        work = Work(cycles, effort.loaded, effort.stored)
        time = cost.estimate_us(work, effort.missed, effort.code_lines, maximum(shares, 1))
        if variant.op.crossing != "split":
            return time
        more = variant.readings - 1  # launches of all cores; with none, a small one stores the totals
        launch_us = costs.launch_us + cost.FILL_US
        return time + (more * (launch_us + costs.launch_us_per_core * most_cores) or launch_us)
