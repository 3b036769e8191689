"""Sorting a list in the workspace. Round 0 sorts each block of it, and each later round merges pairs of runs.

MrgSort would need one safe key for each element, which only a tile can be tested for. So a step of a merge
puts the next half block of both runs side by side, and sorts that. The first half of the result comes before
all that is left. A run keeps only as many elements as are wanted.
"""

from collections.abc import Sequence
from functools import partial
from typing import NamedTuple

from xdsl.ir import SSAValue

from ascdsl.dialects import tile
from ascdsl.passes.nest.tile_long_sorts.lists import Columns, Lister
from ascdsl.passes.tile_builder import Values, named
from ascdsl.symbolic.expr import Int, call, ceildiv, eq, every, maximum, minimum, negate, select


class Room(NamedTuple):
    """Where merges may write, counted from the start of a list."""

    spare: Int  # a second copy of the list, for the rounds to alternate with
    staged: Int  # a block of this core's own


class _Pair(NamedTuple):
    start: Int
    middle: Int  # from the start of the left run to that of the right
    left: Int  # the lengths
    right: Int
    total: Int  # that the merged run keeps


class Merges:
    def __init__(self, b: Lister, room: Room, most: int, results: Sequence[tuple[Int, Columns]]) -> None:
        """A step gives at `most` so many elements. Each of the `results` is stored under its condition."""
        self.b, self.room, self.most, self.results = b, room, most, results

    def sort(self, length: Int, wanted: Int) -> None:
        b, let = self.b, self.b.scope.let
        rounds = let("merge_rounds", call("log2ceil", ceildiv(length, b.block)))
        with b.scope.loop("round", rounds + 1) as self.round:
            self.is_first, self.is_last = eq(self.round, 0), eq(self.round, rounds)
            self.reach = let(
                "reach", select(self.is_first, b.block, b.block // 2)
            )  # into each run, in a step
            span = let("span", call("shl", b.block, self.round))
            middle = let("middle", select(self.is_first, span, span // 2))
            longest = let("longest_run", select(self.is_first, span, minimum(middle, wanted)))
            with b.scope.loop("pair", ceildiv(length, span)) as number:
                start = let("pair_start", number * span)
                left = let("left_length", minimum(longest, length - start))
                right = let(
                    "right_length", maximum(minimum(longest, span - middle, length - start - middle), 0)
                )
                pair = _Pair(start, middle, left, right, let("pair_length", minimum(left + right, wanted)))
                b.carry(
                    "step", ceildiv(pair.total, self.reach), b.constant(0, "i32"), partial(self.step, pair)
                )

    def step(self, pair: _Pair, number: Int, from_left: SSAValue) -> SSAValue:
        """Carries how many elements the left run has given."""
        b, let = self.b, self.b.scope.let
        source, target = (pair.start + self.room.spare * (turn % 2) for turn in (self.round, self.round + 1))
        done = let("merged", number * self.reach)
        taken = b.read("taken", from_left, typical=minimum(pair.left, maximum(done - pair.right, done // 2)))
        lefts = let("lefts", minimum(self.reach, pair.left - taken))
        rights = let("rights", minimum(self.reach, pair.right - done + taken))
        with b.scope.when(negate(self.is_first)), b.scope.loop("side", 2) as side:
            first = let("side_start", source + select(side, pair.middle + done - taken, taken))
            with b.parts(let("side_length", select(side, rights, lefts))) as (start, part):
                b.store(b.lists, b.entries(part, first + start), self.room.staged + side * lefts + start)
        entries = b.entries(
            b.axis("block", b.block, lefts + rights), select(self.is_first, pair.start, self.room.staged)
        )
        kept = b.axis("kept", self.most, minimum(self.reach, pair.total - done))
        order = b.value(
            tile.Sort, "i32", (kept,), *b.as_words(entries[: len(b.types)]), descending=b.descending
        )
        entries = [named(b.pick(column, order), "sorted") for column in entries]
        with b.scope.when(negate(self.is_last)):
            b.store(b.lists, entries, target + done)
        for condition, columns in self.results:
            with b.scope.when(every(self.is_last, condition)):
                b.store(columns, b.as_words(entries), done, once=True)

        def counted() -> Values:
            return [
                b.map("add", from_left, b.count(b.map("lt", b.cast(order, "f32"), call("to_real", lefts))))
            ]

        return b.branch(self.is_first, lambda: [from_left], counted)[0]
