"""The host code that picks a product's tiles, blocks and plan, by estimating their times in nanoseconds."""

from __future__ import annotations

from typing import NamedTuple

from ascdsl.analysis.cost import FILL_US
from ascdsl.analysis.nests import Nest
from ascdsl.analysis.products import BIAS_BYTES, STEPS, Operand, Shapes, unit_of
from ascdsl.dialects import flow, nest
from ascdsl.dialects.base import dtype_of
from ascdsl.dialects.nest import axes_of
from ascdsl.dialects.products import bias_of
from ascdsl.dtypes import BYTES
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

# The most rows and columns of the tiles that are tried. The first of two with equal estimates wins.
TILES = (
    (256, 128), (256, 64), (192, 128), (128, 256), (128, 192), (128, 128), (128, 64), (128, 32),
    (96, 256), (64, 512), (64, 384), (64, 256), (64, 128), (64, 64), (32, 32), (16, 16),
)  # fmt: skip
WHOLE_ROWS = 128, 256
USUAL_LOAD = 128, 256, 512  # the rows and columns of a tile, and the bytes along the summed axis
SPLIT_UNIT = 256  # each part of a split summed axis is a multiple of this
LONGEST_STEP = 1024
MOST_REUSE = 256  # rows that share an operand, up to which each block computes its own panels of that
BRIEF_RING = 10  # panels that pass through it, up to which they are half as deep
CODE_LINES = 15  # of the instruction cache, that a task typically runs
ZEROS_EACH = 2**18  # for a block, where cube cores write them
SUM_COLUMNS, SUMS_EACH, SUM_NS = 512, 2, 500  # where they add parts: a tile, the fewest for a block, its time
_CODE = 64  # a side of a tile, in fractals, is below this


class Sizes(NamedTuple):
    rows: Int
    columns: Int  # of a tile
    panel_columns: Int
    step: Int
    splits: Int
    blocks: Int
    stripe: Int

    @property
    def depth(self) -> Int:
        return STEPS * self.step


class Choice(NamedTuple):
    sizes: Sizes
    realigned: Int
    operand_ring: Int
    result_ring: Int
    for_result_ring: Sizes


def sizes_for_zeros(shapes: Shapes, scope: Scope) -> Sizes:
    """There usually are no such rows, so it takes more blocks only where there may be very many."""
    blocks = minimum(ceildiv(product(shapes.most), ZEROS_EACH), shapes.kernel.max_blocks)
    return Sizes(
        128, 128, 128, shapes.kernel.chip.geometry.square, 1, scope.let("blocks_for_zeros", blocks), 1
    )


def sizes_for_sum(shapes: Shapes, scope: Scope) -> Sizes:
    *batches, _, columns, _ = shapes.typical
    items, side = (
        shapes.segments * product(batches) * ceildiv(columns, SUM_COLUMNS),
        shapes.kernel.chip.geometry.square,
    )
    blocks = scope.let("blocks_for_sum", minimum(ceildiv(items, SUMS_EACH), shapes.kernel.max_blocks))
    return Sizes(side, SUM_COLUMNS, SUM_COLUMNS, side, 1, maximum(blocks, 1), 1)


class _Division(NamedTuple):
    rows: Int
    columns: Int
    down: Int
    across: Int  # how many tiles a matrix has
    tiles: Int


class Sizer:
    def __init__(
        self,
        shapes: Shapes,
        scope: Scope,
        before: tuple[Operand, Match] | None,
        after: Match | None,
        is_cube_only: bool,
    ) -> None:
        self.is_cube_only = is_cube_only
        self.shapes, self.scope, self.before, self.after = shapes, scope, before, after
        self.chip, self.item = shapes.kernel.chip, BYTES[shapes.dtype]
        self.most_blocks, self.geometry = shapes.kernel.max_blocks, self.chip.geometry
        typical = zip(shapes.order, shapes.typical, strict=True)
        *batches, self.m, self.n, self.k = (
            scope.let(f"typical_{axis}", maximum(n, 1)) for axis, n in typical
        )
        self.matrices = scope.let("matrices", product(batches) * maximum(shapes.segments, 1))
        self.converts = scope.let("converts", self._is_worth_a_ring(*before)) if before else 0
        self.realigned = scope.let("realigned", every(negate(self.converts), self._is_worth_realigning()))
        self.title = self._define_time()

    def choose(self) -> Choice:
        scope, side = self.scope, self.geometry.square
        ranked = self._function("ranked_tile", ("most_rows", "most_columns"))
        with scope.inside(ranked):
            m, n = map(symbol, ranked.parameters)
            times = 2 * self._time(m, n, 1), 2 * self._time(m, n, self._splits(self._divide(m, n))) + 1
            ranked.value = (minimum(*times) * _CODE + _CODE - 1 - m // side) * _CODE + n // side
        # The least of these numbers has the tile, and whether it splits, in its low digits.
        best = scope.let("best_tile", minimum(*(call(ranked.title, m, n) for m, n in TILES)))
        most = (_CODE - 1 - best // _CODE % _CODE) * side, best % _CODE * side
        division = self._divide(scope.let("most_rows", most[0]), scope.let("most_columns", most[1]))
        splits = scope.let("splits", select(best // _CODE**2 % 2, self._splits(division), 1))
        sizes = for_ring = self._sizes(division, splits, whole_rows=False)

        operand_ring: Int = 0
        if self.before:
            operand, match = self.before
            fits = self._suits(
                match, sizes, {operand.summed: (sizes.depth, select(eq(splits, 1), 0, SPLIT_UNIT))}
            )
            operand_ring = scope.let("operand_in_ring", every(self.converts, fits))
        result_ring: Int = 0
        if self.after:
            pays = eq(splits, 1)
            if self.after.whole:
                for_ring, pays = self._on_whole_rows(self.after, best // (2 * _CODE**2))
            result_ring = scope.let(
                "result_in_ring",
                every(
                    negate(operand_ring), negate(self.realigned), pays, self._suits(self.after, for_ring, {})
                ),
            )
        return Choice(sizes, self.realigned, operand_ring, result_ring, for_ring._replace(splits=1))

    def _function(self, title: str, parameters: tuple[str, ...]) -> flow.Define:
        fresh = self.scope.names.fresh
        return flow.Define(title=fresh(title), parameters=tuple(map(fresh, parameters)), value=0)

    def _time(self, rows: Int, columns: Int, splits: Int, whole_rows: bool = False) -> Int:
        return call(self.title, rows, columns, splits, int(whole_rows))

    def _divide(self, most_rows: Int, most_columns: Int) -> _Division:
        """Into equal tiles. Where a segment's length varies, they stay as large as allowed."""
        shapes, let, sides, counts = self.shapes, self.scope.let, [], []
        line = self.chip.costs.short_burst_alignment
        for operand, typical, most, name in zip(
            shapes.operands, (self.m, self.n), (most_rows, most_columns), ("row", "column"), strict=True
        ):
            place = shapes.order.index(operand.kept)
            unit = unit_of(
                shapes.dtype, operand.outer == operand.summed, self.geometry.square, self.geometry.block
            )
            even = (
                shapes.most[place]
                if shapes.is_ragged(shapes.extents[place])
                else ceildiv(typical, ceildiv(typical, most))
            )
            if operand.is_right or operand.inner == operand.kept:  # its tiles should start on lines of memory
                even = select(
                    le(typical, most),
                    even,
                    align(even, line // min(self.item, self._source_item(operand), 2)),
                )
            sides.append(let(f"tile_{name}s", align(maximum(minimum(even, most), 1), unit)))
            counts.append(let(f"{name}_tiles", ceildiv(typical, sides[-1])))
        return _Division(
            sides[0], sides[1], counts[0], counts[1], let("tiles", self.matrices * product(counts))
        )

    def _splits(self, division: _Division) -> Int:
        most = maximum(minimum(self.most_blocks // division.tiles, self.k // SPLIT_UNIT), 1)
        return ceildiv(self.k, align(ceildiv(self.k, most), SPLIT_UNIT))

    def _blocks(self, items: Int) -> tuple[Int, Int]:
        """The fewest that need no more turns than all would, and those turns."""
        turns = self.scope.let("turns", ceildiv(items, self.most_blocks))
        return self.scope.let("blocks", ceildiv(items, turns)), turns

    def _sizes(self, division: _Division, splits: Int, whole_rows: bool) -> Sizes:
        shapes, let, room = (
            self.shapes,
            self.scope.let,
            self.chip.cube_core.memories["L0A"].size // flow.MAX_SLOTS,
        )
        longer = call("shl", 1, call("log2ceil", maximum(division.rows, division.columns)))
        step = let("step", minimum(room // self.item // longer, LONGEST_STEP))
        if self.before:  # the ring should be small beside what passes through it
            loads = division.tiles * self.k // (STEPS * step * self._blocks(division.tiles * splits)[0])
            is_brief = every(self.converts, le(loads, BRIEF_RING), lt(32, step))
            step = let("step_through_ring", select(is_brief, step // 2, step))
        if bias_of(shapes.op):
            slots = flow.MAX_SLOTS * STEPS * step * self.item * (division.rows + division.columns)
            has_room = le(slots + sum(BIAS_BYTES), self.chip.cube_core.memories["L1"].size)
            step = let("step_beside_bias", select(has_room, step, step // 2))
        items = division.tiles // division.across if whole_rows else division.tiles * splits
        blocks = self._blocks(items)[0]
        if any(map(shapes.is_ragged, shapes.extents[:-1])):  # which may have more tiles than that
            blocks = let("blocks_for_segments", minimum(items, self.most_blocks))
        stripe = let("stripe", maximum(self.chip.l2_bytes // 3 // (self.item * self.k * division.columns), 1))
        panel = let("whole_columns", align(self.n, self.geometry.square)) if whole_rows else division.columns
        return Sizes(division.rows, division.columns, panel, step, splits, blocks, stripe)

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
        phases = (1 + bool(self.after)) * self._phase_ns(VECTOR_CORES * self.most_blocks)
        return lt(2000 * copied // costs.hbm_rate + phases, saved)

    def _suits(self, match: Match, sizes: Sizes, more: dict[str, tuple[Int, ...]]) -> Int:
        """Whether a nest has work, and panels cut none of its inner iterators."""
        shapes, structure = self.shapes, Nest(match.copy)
        cuts = {shapes.op.rows: (sizes.rows,), shapes.op.columns: (sizes.panel_columns,)} | more
        outermost = {chain[-1] for chain in match.chains.values() if chain}
        has_work = (lt(0, extent) for axis, extent in structure.extents.items() if axis not in outermost)
        return every(
            *has_work,
            *(
                eq(size % maximum(match.granule(axis), 1), 0)
                for axis in match.chains
                for size in cuts.get(axis, ())
            ),
        )

    def _on_whole_rows(self, match: Match, alone_ns: Int) -> tuple[Sizes, Int]:
        """They overlap the vector work, but few rows leave blocks idle."""
        rows, columns = WHOLE_ROWS
        turns = ceildiv(self.matrices * self.m, self.most_blocks * rows)
        rows_each = align(ceildiv(self.matrices * self.m, self.most_blocks * turns), self.geometry.square)
        most = self.scope.let("most_whole_rows", minimum(rows_each, rows))
        division = self._divide(most, columns)
        all_rows_ns = self._vector_ns(match, self.matrices * self.m * self.n)
        last_panel_ns = self._vector_ns(match, minimum(most, self.m) * self.n)
        overlapped = (
            maximum(self._time(most, columns, 1, whole_rows=True), all_rows_ns // self.most_blocks)
            + last_panel_ns
        )
        ring_bytes = BYTES["f32"] * self.most_blocks * flow.MAX_SLOTS * most * self.n
        pays = le(
            overlapped,
            alone_ns + self._phase_ns(VECTOR_CORES * self.most_blocks) + all_rows_ns // self.most_blocks,
        )
        return self._sizes(division, 1, whole_rows=True), every(pays, le(ring_bytes, self.chip.l2_bytes // 2))

    def _source_item(self, operand: Operand) -> int:
        """The bytes of an element as it is first read."""
        if not self.before or self.before[0].is_right != operand.is_right:
            return self.item
        structure = Nest(self.before[1].copy)
        widest = max(structure.loads, key=lambda load: len(structure.axes(load)), default=None)
        return BYTES[dtype_of(widest.tensor)] if widest else self.item

    def _vector_ns(self, match: Match, elements: Int) -> Int:
        """On the vector cores of one block, at a cycle for each repeat of each wide op, and two more."""
        structure = Nest(match.copy)
        wide = sum(
            len(axes_of(value)) > 1 for value in structure.values if not isinstance(value.owner, nest.Load)
        )
        return elements * (wide + 2) * 1000 // (VECTOR_CORES * self.geometry.lanes() * self.chip.clock_mhz)

    def _blocks_ns(self, blocks: Int) -> Int:
        """What launching them costs, and their cold start. Vector cores that go first add theirs."""
        costs = self.chip.costs
        mixed = VECTOR_CORES * costs.launch_us_per_core + costs.cube.mixed_launch_us_per_block
        each = costs.launch_us_per_core if self.is_cube_only else mixed
        vector_lines = round(1000 * VECTOR_CORES * CODE_LINES * costs.cold_line_us_per_core)
        return blocks * self.converts * vector_lines + blocks * round(
            1000 * (each + costs.cube.start_us_per_core + CODE_LINES * costs.cold_line_us_per_core)
        )

    def _phase_ns(self, cores: Int) -> Int:
        costs = self.chip.costs
        fixed = costs.cube.barrier_cycles / self.chip.clock_mhz + CODE_LINES * costs.cold_line_us + FILL_US
        return round(1000 * fixed) + cores * round(1000 * CODE_LINES * costs.cold_line_us_per_core)

    def _define_time(self) -> str:
        """The longest of: a block's loads, its two steps to the sums, its vector cores, and HBM."""
        scope, let, costs, item = self.scope, self.scope.let, self.chip.costs, self.item
        cube, clock, side = costs.cube, self.chip.clock_mhz, self.geometry.square
        function = self._function("product_ns", ("rows_up_to", "columns_up_to", "parts", "whole_rows"))
        function.about = "An estimate of the product's time, with such tiles."
        with scope.inside(function):
            most_rows, most_columns, splits, whole_rows = map(symbol, function.parameters)
            division = self._divide(most_rows, most_columns)
            in_turn = let("tiles_in_turn", select(whole_rows, division.across, 1))
            blocks, turns = self._blocks(let("items", division.tiles // in_turn * splits))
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
                    self.converts * self._vector_ns(match, tiles * depth * (n if operand.is_right else m))
                )
            adding = self._adding_ns(division.tiles * m * n, blocks)
            function.value = maximum(*times) + self._blocks_ns(blocks) + select(eq(splits, 1), 0, adding)
        return function.title

    def _adding_ns(self, elements: Int, blocks: Int) -> Int:
        """For the parts of so many sums."""
        if not self.is_cube_only:
            return self._phase_ns(minimum(ceildiv(elements, 1024), VECTOR_CORES * blocks))
        items = self.scope.let("rows_of_sums", ceildiv(self.matrices * self.m * self.n, SUM_COLUMNS))
        blocks = self.scope.let("adding_blocks", minimum(ceildiv(items, SUMS_EACH), self.most_blocks))
        launch = round(1000 * self.chip.costs.launch_us) + self._phase_ns(0)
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
        costs, elements, source = self.chip.costs, self._elements(operand), self._source_item(operand)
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
