"""The host code that picks a product's tiles, blocks and plan, by their estimated times."""

from __future__ import annotations

from typing import NamedTuple

from ascdsl.analysis.nests import Nest
from ascdsl.analysis.products import BIAS_BYTES, STEPS, Shapes
from ascdsl.dialects import flow
from ascdsl.dialects.products import bias_of
from ascdsl.dtypes import BYTES
from ascdsl.passes.nest.plan_products.dividing import SPLIT_UNIT, Division
from ascdsl.passes.nest.plan_products.estimating import SUM_COLUMNS, SUMS_EACH, Estimator
from ascdsl.passes.nest.plan_products.matching import Match
from ascdsl.passes.scope import Scope
from ascdsl.symbolic.expr import (
    Int,
    align,
    call,
    ceildiv,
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
)
from ascdsl.targets.chip import VECTOR_CORES

# The most rows and columns of the tiles that are tried. The first of two with equal estimates wins.
TILES = (
    (256, 128), (256, 64), (192, 128), (128, 256), (128, 192), (128, 128), (128, 64), (128, 32),
    (96, 256), (64, 512), (64, 384), (64, 256), (64, 128), (64, 64), (32, 32), (16, 16),
)  # fmt: skip
WHOLE_ROWS = 128, 256
LONGEST_STEP = 1024
BRIEF_RING = 10  # panels that pass through it, up to which they are half as deep
ZEROS_EACH = 2**18  # for a block, where cube cores write them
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


class Sizer(Estimator):
    def choose(self) -> Choice:
        scope, side = self.scope, self.geometry.square
        ranked = self.function("ranked_tile", ("most_rows", "most_columns"))
        with scope.inside(ranked):
            m, n = map(symbol, ranked.parameters)
            times = 2 * self.time(m, n, 1), 2 * self.time(m, n, self.splits(self.divide(m, n))) + 1
            ranked.value = (minimum(*times) * _CODE + _CODE - 1 - m // side) * _CODE + n // side
        # The least of these numbers has the tile, and whether it splits, in its low digits.
        best = scope.let("best_tile", minimum(*(call(ranked.title, m, n) for m, n in TILES)))
        most = (_CODE - 1 - best // _CODE % _CODE) * side, best % _CODE * side
        division = self.divide(scope.let("most_rows", most[0]), scope.let("most_columns", most[1]))
        splits = scope.let("splits", select(best // _CODE**2 % 2, self.splits(division), 1))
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

    def _sizes(self, division: Division, splits: Int, whole_rows: bool) -> Sizes:
        shapes, let, room = (
            self.shapes,
            self.scope.let,
            self.chip.cube_core.memories["L0A"].size // flow.MAX_SLOTS,
        )
        longer = call("shl", 1, call("log2ceil", maximum(division.rows, division.columns)))
        step = let("step", minimum(room // self.item // longer, LONGEST_STEP))
        if self.before:  # the ring should be small beside what passes through it
            loads = division.tiles * self.k // (STEPS * step * self.blocks(division.tiles * splits)[0])
            is_brief = every(self.converts, le(loads, BRIEF_RING), lt(32, step))
            step = let("step_through_ring", select(is_brief, step // 2, step))
        if bias_of(shapes.op):
            slots = flow.MAX_SLOTS * STEPS * step * self.item * (division.rows + division.columns)
            has_room = le(slots + sum(BIAS_BYTES), self.chip.cube_core.memories["L1"].size)
            step = let("step_beside_bias", select(has_room, step, step // 2))
        items = division.tiles // division.across if whole_rows else division.tiles * splits
        blocks = self.blocks(items)[0]
        if any(map(shapes.is_ragged, shapes.extents[:-1])):  # which may have more tiles than that
            blocks = let("blocks_for_segments", minimum(items, self.most_blocks))
        stripe = let("stripe", maximum(self.chip.l2_bytes // 3 // (self.item * self.k * division.columns), 1))
        panel = let("whole_columns", align(self.n, self.geometry.square)) if whole_rows else division.columns
        return Sizes(division.rows, division.columns, panel, step, splits, blocks, stripe)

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
        division = self.divide(most, columns)
        all_rows_ns = self.vector_ns(match, self.matrices * self.m * self.n)
        last_panel_ns = self.vector_ns(match, minimum(most, self.m) * self.n)
        overlapped = (
            maximum(self.time(most, columns, 1, whole_rows=True), all_rows_ns // self.most_blocks)
            + last_panel_ns
        )
        ring_bytes = BYTES["f32"] * self.most_blocks * flow.MAX_SLOTS * most * self.n
        pays = le(
            overlapped,
            alone_ns + self.phase_ns(VECTOR_CORES * self.most_blocks) + all_rows_ns // self.most_blocks,
        )
        return self._sizes(division, 1, whole_rows=True), every(pays, le(ring_bytes, self.chip.l2_bytes // 2))
