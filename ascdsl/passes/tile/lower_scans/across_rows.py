"""Scans along any axis but the last.

Where the rows are few, each takes in the one before. Many narrow rows would spend their time waiting, and go
through Brent and Kung's tree. In each of its sweeps, some rows take in earlier ones:

    up     distance 1: rows 1, 3, 5, 7      distance 2: rows 3, 7      distance 4: row 7
    down   distance 2: row 5                distance 1: rows 2, 4, 6
"""

from ascdsl.passes.tile.emitter import Tile
from ascdsl.passes.tile.lower_reductions.halving import Halving, Stretches
from ascdsl.symbolic.expr import Int, call, ceildiv, every, le, lt, select

MOST_IN_TURN = 64  # rows; each is a rounding
TREE_WAITS = 24  # a tree over one strip of one plane takes about as long as so many rows in turn


class AcrossRows:
    def __init__(self, halving: Halving, target: Tile, source: Tile, position: int) -> None:
        emitter = self.emitter = halving.emitter
        axis, strides = source.axes[position], source.layout.strides
        self.size, self.width, self.stem = (
            emitter.axes.size(axis),
            strides[position],
            emitter.axes.label(axis),
        )
        self.planes = emitter.let("planes", emitter.axes.elements(source.axes[:position]))
        self.halving = halving._replace(planes=self.planes)
        self.target, self.source = (
            Stretches(emitter.typed(each.buffer, each.dtype), strides[position - 1] if position else 0)
            for each in (target, source)
        )

    def let(self, name: str, value: Int) -> Int:
        return self.emitter.let(f"{self.stem}_{name}", value)

    def emit(self) -> None:
        emitter, size = self.emitter, self.size
        for repeats in (size // 2, self.planes):  # more would take a call each
            emitter.limits[le(repeats, emitter.geometry.max_repeats)] = None
        strips = self.planes * ceildiv(self.width, emitter.lanes)
        are_few = self.let("in_turn", every(le(size, MOST_IN_TURN), le(size, TREE_WAITS * strips)))
        for in_turn in emitter.branches(are_few):
            with emitter.routine("scan_rows_in_turn" if in_turn else "scan_rows_by_tree"):
                self.in_turn() if in_turn else self.by_tree()

    def in_turn(self) -> None:
        emitter, target, width = self.emitter, self.target, self.width
        self.halving.copy(target, self.source, width)
        with emitter.loop("row", self.size - 1) as row:
            before = emitter.let("row_before", row * width)
            own = emitter.let("row_start", before + width)
            self.halving.combine(target.plus(own), self.source.plus(own), target.plus(before), width)

    def by_tree(self) -> None:
        emitter, size, width = self.emitter, self.size, self.width
        everything = self.let("elements", self.planes * size * width)
        self.halving._replace(planes=1).copy(self.target, self.source, everything)
        ups = self.let("sweeps_up", call("log2ceil", size // 2 + 1))
        sweeps = self.let("sweeps", ups + call("log2ceil", size // 3 + 1))
        with emitter.loop("sweep", sweeps) as sweep:
            is_up = lt(sweep, ups)
            distance = emitter.let("distance", call("shl", 1, select(is_up, sweep, sweeps - 1 - sweep)))
            skipped = emitter.let("skipped", select(is_up, 0, distance))
            gap = emitter.let("gap", distance * width)
            first = emitter.let("first_pair", (skipped + distance - 1) * width)
            pairs = self.halving._replace(planes=emitter.let("pairs", (size - skipped) // (2 * distance)))
            with emitter.each("plane", self.planes) as plane:
                earlier = Stretches(self.target.buffer, 2 * gap, first + plane * self.target.pitch)
                pairs.combine(earlier.plus(gap), earlier.plus(gap), earlier, width)
