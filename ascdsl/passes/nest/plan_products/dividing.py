"""How a product of typical extents falls into tiles, and those among blocks."""

from __future__ import annotations

from typing import NamedTuple

from ascdsl.analysis.nests import Nest
from ascdsl.analysis.products import Operand, Shapes, unit_of
from ascdsl.dialects.base import dtype_of
from ascdsl.dtypes import BYTES
from ascdsl.passes.nest.plan_products.matching import Match
from ascdsl.passes.scope import Scope
from ascdsl.symbolic.expr import (
    Int,
    align,
    ceildiv,
    le,
    maximum,
    minimum,
    product,
    select,
)

SPLIT_UNIT = 256  # each part of a split summed axis is a multiple of this


class Division(NamedTuple):
    rows: Int
    columns: Int
    down: Int
    across: Int  # how many tiles a matrix has
    tiles: Int


class Divider:
    def __init__(self, shapes: Shapes, scope: Scope, before: tuple[Operand, Match] | None) -> None:
        self.shapes, self.scope, self.before = shapes, scope, before
        self.chip, self.item = shapes.kernel.chip, BYTES[shapes.dtype]
        self.most_blocks, self.geometry = shapes.kernel.max_blocks, self.chip.geometry
        typical = zip(shapes.order, shapes.typical, strict=True)
        *batches, self.m, self.n, self.k = (
            scope.let(f"typical_{axis}", maximum(n, 1)) for axis, n in typical
        )
        self.matrices = scope.let("matrices", product(batches) * maximum(shapes.segments, 1))

    def divide(self, most_rows: Int, most_columns: Int) -> Division:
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
                    align(even, line // min(self.item, self.source_item(operand), 2)),
                )
            sides.append(let(f"tile_{name}s", align(maximum(minimum(even, most), 1), unit)))
            counts.append(let(f"{name}_tiles", ceildiv(typical, sides[-1])))
        return Division(
            sides[0], sides[1], counts[0], counts[1], let("tiles", self.matrices * product(counts))
        )

    def splits(self, division: Division) -> Int:
        most = maximum(minimum(self.most_blocks // division.tiles, self.k // SPLIT_UNIT), 1)
        return ceildiv(self.k, align(ceildiv(self.k, most), SPLIT_UNIT))

    def blocks(self, items: Int) -> tuple[Int, Int]:
        """The fewest that need no more turns than all would, and those turns."""
        turns = self.scope.let("turns", ceildiv(items, self.most_blocks))
        return self.scope.let("blocks", ceildiv(items, turns)), turns

    def source_item(self, operand: Operand) -> int:
        """The bytes of an element as it is first read."""
        if not self.before or self.before[0].is_right != operand.is_right:
            return self.item
        structure = Nest(self.before[1].copy)
        widest = max(structure.loads, key=lambda load: len(structure.axes(load)), default=None)
        return BYTES[dtype_of(widest.tensor)] if widest else self.item
