"""The host's estimate of a product's time, in nanoseconds, for a given tile."""

from __future__ import annotations

from ascdsl.analysis.cost import FILL_US
from ascdsl.analysis.nests import Nest
from ascdsl.analysis.products import Operand, Shapes
from ascdsl.dialects import flow, nest
from ascdsl.dialects.nest import axes_of
from ascdsl.dtypes import BYTES
from ascdsl.passes.nest.plan_products.dividing import Divider
from ascdsl.passes.nest.plan_products.matching import Match
from ascdsl.passes.nest.plan_products.realigning import has_odd_rows, movable
from ascdsl.passes.scope import Scope
from ascdsl.symbolic.expr import (
    Int,
    align,
    call,
    ceildiv,
    either,
    eq,
    every,
    le,
    lt,
    maximum,
    minimum,
    negate,
    product,
    select,
    symbol,
    total,
)
from ascdsl.targets.chip import VECTOR_CORES

USUAL_LOAD = 128, 256, 512  # the rows and columns of a tile, and the bytes along the summed axis
MOST_REUSE = 256  # rows that share an operand, up to which each block computes its own panels of that
CODE_LINES = 15  # of the instruction cache, that a task typically runs
SUM_COLUMNS, SUMS_EACH, SUM_NS = 512, 2, 500  # where cube cores add parts: a tile, the fewest each, its time


class Estimator(Divider):
    """It also settles the two choices that no tile changes: `converts` in a ring, and `realigned`."""

    def __init__(
        self,
        shapes: Shapes,
        scope: Scope,
        before: tuple[Operand, Match] | None,
        after: Match | None,
        is_cube_only: bool,
    ) -> None:
        super().__init__(shapes, scope, before)
        self.after, self.is_cube_only = after, is_cube_only
        self.converts = scope.let("converts", self._is_worth_a_ring(*before)) if before else 0
        self.realigned = scope.let("realigned", every(negate(self.converts), self._is_worth_realigning()))
        self.title = self._define_time()

    def function(self, title: str, parameters: tuple[str, ...]) -> flow.Define:
        fresh = self.scope.names.fresh
        return flow.Define(title=fresh(title), parameters=tuple(map(fresh, parameters)), value=0)

    def time(self, rows: Int, columns: Int, splits: Int, whole_rows: bool = False) -> Int:
        return call(self.title, rows, columns, splits, int(whole_rows))

    def vector_ns(self, match: Match, elements: Int) -> Int:
        """On the vector cores of one block, at a cycle for each repeat of each wide op, and two more."""
        structure = Nest(match.copy)
        wide = sum(
            len(axes_of(value)) > 1 for value in structure.values if not isinstance(value.owner, nest.Load)
        )
        return elements * (wide + 2) * 1000 // (VECTOR_CORES * self.geometry.lanes() * self.chip.clock_mhz)

    def phase_ns(self, cores: Int) -> Int:
        costs = self.chip.costs
        fixed = costs.cube.barrier_cycles / self.chip.clock_mhz + CODE_LINES * costs.cold_line_us + FILL_US
        return round(1000 * fixed) + cores * round(1000 * CODE_LINES * costs.cold_line_us_per_core)

    def _is_worth_a_ring(self, operand: Operand, match: Match) -> Int:
        """Otherwise too many blocks would compute the same panels."""
        shapes = self.shapes
        sharing = [
            n
            for axis, n in zip(shapes.order, shapes.typical, strict=True)
            if axis not in axes_of(operand.load.result)
        ]
        return every(lt(0, shapes.extents[-1]), le(product(sharing), MOST_REUSE))

    def _is_worth_realigning(self) -> Int:
        """Against the time that odd rows would add to the loads of the usual tiles."""
        shapes, costs, (rows, columns, depth) = self.shapes, self.chip.costs, USUAL_LOAD
        if self.is_cube_only or not (operands := movable(shapes)):
            return 0
        tiles = self.matrices * ceildiv(self.m, rows) * ceildiv(self.n, columns)
        odd_rows: Int = 0
        for operand in operands:
            kept = minimum(self.n, columns) if operand.is_right else minimum(self.m, rows)
            each = self.k if operand.inner == operand.kept else kept * (self.k * self.item // depth)
            odd_rows += has_odd_rows(operand, shapes) * tiles * each
        saved = odd_rows * round(1000 * (costs.cube.odd_row_us - costs.cube.row_us)) // self.most_blocks
        copied = total(self._elements(each) for each in operands) * self.item
        phases = (1 + bool(self.after)) * self.phase_ns(VECTOR_CORES * self.most_blocks)
        return lt(2000 * copied // costs.hbm_rate + phases, saved)

    def _define_time(self) -> str:
        """The longest of: a block's loads, its two steps to the sums, its vector cores, and HBM."""
        scope, let, costs, item = self.scope, self.scope.let, self.chip.costs, self.item
        cube, clock, side = costs.cube, self.chip.clock_mhz, self.geometry.square
        function = self.function("product_ns", ("rows_up_to", "columns_up_to", "parts", "whole_rows"))
        function.about = "An estimate of the product's time, with such tiles."
        with scope.inside(function):
            most_rows, most_columns, splits, whole_rows = map(symbol, function.parameters)
            division = self.divide(most_rows, most_columns)
            in_turn = let("tiles_in_turn", select(whole_rows, division.across, 1))
            blocks, turns = self.blocks(let("items", division.tiles // in_turn * splits))
            depth = let("depth", align(ceildiv(self.k, splits), side))
            m, n = (
                let("rows", minimum(division.rows, align(self.m, side))),
                let("columns", minimum(division.columns, align(self.n, side))),
            )
            loads, missed = zip(
                *map(self._bytes, self.shapes.operands, (m, n), (self.m, self.n)), strict=True
            )
            first_reads = let("first_reads", total(missed))
            unpacking = (
                round(100 * cube.l0_slowdown)
                * item
                * (m + n * (cube.l0a_bytes // cube.l0b_bytes))
                * depth
                // (100 * cube.l0a_bytes)
            )
            multiplying = (
                m
                * n
                * depth
                * item
                * (cube.f32_factor if item == BYTES["f32"] else 1)
                // (side * side * self.geometry.block)
            )
            cycles = maximum(multiplying, unpacking) + m * n // cube.fixpipe_elements
            tiles = turns * in_turn
            slower = first_reads * (cube.load_rate_from_l2 - cube.nd2nz_rate) // (cube.nd2nz_rate * blocks)
            times = [
                tiles * cycles * 1000 // clock,
                (tiles * depth * total(loads) + slower) * 1000 // cube.load_rate_from_l2,
                first_reads * 1000 // costs.hbm_rate,
            ]
            if self.before:
                operand, match = self.before
                times.append(
                    self.converts * self.vector_ns(match, tiles * depth * (n if operand.is_right else m))
                )
            adding = self._adding_ns(division.tiles * m * n, blocks)
            function.value = maximum(*times) + self._blocks_ns(blocks) + select(eq(splits, 1), 0, adding)
        return function.title

    def _blocks_ns(self, blocks: Int) -> Int:
        """What launching them costs, and their cold start. Vector cores that go first add theirs."""
        costs = self.chip.costs
        mixed = VECTOR_CORES * costs.launch_us_per_core + costs.cube.mixed_launch_us_per_block
        each = costs.launch_us_per_core if self.is_cube_only else mixed
        vector_lines = round(1000 * VECTOR_CORES * CODE_LINES * costs.cold_line_us_per_core)
        return blocks * self.converts * vector_lines + blocks * round(
            1000 * (each + costs.cube.start_us_per_core + CODE_LINES * costs.cold_line_us_per_core)
        )

    def _adding_ns(self, elements: Int, blocks: Int) -> Int:
        """For the parts of so many sums."""
        if not self.is_cube_only:
            return self.phase_ns(minimum(ceildiv(elements, 1024), VECTOR_CORES * blocks))
        items = self.scope.let("rows_of_sums", ceildiv(self.matrices * self.m * self.n, SUM_COLUMNS))
        blocks = self.scope.let("adding_blocks", minimum(ceildiv(items, SUMS_EACH), self.most_blocks))
        launch = round(1000 * self.chip.costs.launch_us) + self.phase_ns(0)
        return launch + self._blocks_ns(blocks) + ceildiv(items, blocks) * SUM_NS

    def _elements(self, operand: Operand) -> Int:
        shapes = self.shapes
        own = [
            n
            for axis, n in zip(shapes.batches, shapes.typical, strict=False)
            if axis in axes_of(operand.value)
        ]
        varies = shapes.is_ragged(operand.load.at) or shapes.is_ragged(operand.load.index_at)
        return (
            product(own)
            * (self.n if operand.is_right else self.m)
            * self.k
            * (shapes.segments if varies else 1)
        )

    def _bytes(self, operand: Operand, side: Int, extent: Int) -> tuple[Int, Int]:
        """What a tile's load costs for each position of the summed axis, and what all of it costs HBM."""
        costs, elements, source = self.chip.costs, self._elements(operand), self.source_item(operand)
        if operand.inner == operand.summed or operand.load.strip is not None:
            return side * self.item, elements * source
        least, odd = (
            round(us * costs.cube.load_rate_from_l2) for us in (costs.cube.row_us, costs.cube.odd_row_us)
        )
        is_odd = every(has_odd_rows(operand, self.shapes), negate(self.realigned))
        burst, line = side * source, self.geometry.line
        fills_lines = either(
            eq(burst % line, 0), every(eq(line % burst, 0), le(costs.short_burst_alignment, burst))
        )
        starts_well = (
            1
            if self.shapes.is_ragged(operand.pitch)
            else eq(operand.pitch * source % minimum(burst, line), 0)
        )
        is_off_lines = every(
            lt(side, extent), negate(every(fills_lines, either(starts_well, self.realigned)))
        )
        wasted = select(is_off_lines, elements // side * costs.misaligned_bytes, 0)
        return maximum(side * self.item, select(is_odd, odd, least)), elements * source + wasted
