"""Bounds on the elements that an item must list. They are coarse keys, so they may let more elements pass.

NaN is below no bound, which makes it the largest. The profiler has no data, so each count that is read is
typically what a row of distinct elements in random order would give.
"""

import math

from xdsl.ir import SSAValue

from ascdsl.dialects import tile
from ascdsl.dialects.base import shape_of
from ascdsl.dtypes import F32_MIN_NORMAL
from ascdsl.passes.nest.tile_long_sorts.lists import Lister
from ascdsl.passes.tile_builder import named
from ascdsl.symbolic.expr import Int, ceildiv, eq, maximum, minimum, select

GROUPS_EACH = 4  # for each element that is wanted
GROUP_UNIT = 64  # so that a row of the groups is whole repeats
SAMPLES_EACH = 16  # for each bucket


def list_best(b: Lister, count: Int, shortest: Int) -> Int:
    """Lists the `count` best elements, and some more. The row is known to have the `shortest` length or more.

    Element `i` is in group `i % groups`. Any `count` groups have that many elements as good as the worst of
    their extremes.
    """
    let, (better, worst) = b.scope.let, ("maximum", -math.inf) if b.descending else ("minimum", math.inf)
    pitch = GROUP_UNIT * let(
        "group_units", minimum(ceildiv(GROUPS_EACH * count, GROUP_UNIT), b.block // GROUP_UNIT)
    )
    groups = let("groups", minimum(pitch, shortest))
    folds = let("folds", maximum(minimum(2 * b.block, shortest) // pitch, 1))
    width = let("group_width", folds * groups)
    last_start = let("last_start", (b.length - width) // groups * groups)
    wide, narrow = b.axis("wide", 2 * b.block, width), b.axis("group", b.block, groups)

    def add_piece(piece: Int, best: SSAValue) -> SSAValue:
        return b.map(better, best, b.coarse(b.words(wide, minimum(piece * width, last_start))))

    def add_fold(fold: Int, best: SSAValue) -> SSAValue:
        return b.map(
            better, best, b.value(tile.Reindex, "f32", (narrow,), lines, offset=fold * pitch, strides=(1,))
        )

    lines = named(
        b.carry("piece", ceildiv(last_start, width) + 1, b.filled(worst, (wide,)), add_piece, 2), "lines"
    )
    extremes = _without_nan(
        b, named(b.carry("fold", folds, b.filled(worst, (narrow,)), add_fold), "extremes")
    )
    keys = _safe(b, extremes if b.descending else b.map("mul", extremes, -1.0))
    last = _key_at(b, keys, b.rank(keys, (b.axis("best", b.block // 2, count),)), count - 1)
    bound = named(last if b.descending else b.map("mul", last, -1.0), "bound")
    typical = minimum(b.length, count + count * count // groups)
    return b.list(lambda keys: b.map("not", b.map("lt" if b.descending else "gt", keys, bound)), typical)


def _without_nan(b: Lister, keys: SSAValue) -> SSAValue:
    return b.map("where", b.map("eq", keys, keys), keys, math.inf)


def _safe(b: Lister, keys: SSAValue) -> SSAValue:
    """Zeros and subnormal numbers become a normal one that is below them all."""
    return b.map("where", b.map("gt", b.map("abs", keys), F32_MIN_NORMAL), keys, -F32_MIN_NORMAL)


def _key_at(b: Lister, keys: SSAValue, order: SSAValue, place: Int) -> SSAValue:
    return b.pick(keys, b.pick(order, b.constant(place, "i32")))


class Bucket:
    """The elements below one sample of the row and not below another. Bucket 0 has the largest."""

    def __init__(self, b: Lister, number: Int, buckets: Int) -> None:
        self.b, self.number, self.buckets = b, number, buckets
        self.is_top, self.is_bottom = eq(number, 0), eq(number, buckets - 1)
        most = b.block // 4  # each is loaded into a block of its own
        count = b.scope.let("samples", minimum(SAMPLES_EACH * buckets, most, b.length))
        words = b.words(b.axis("sample", most, count), 0, b.scope.let("sample_step", b.length // count))
        samples = named(_safe(b, _without_nan(b, b.coarse(words))), "samples")
        order = b.rank(samples, shape_of(samples))

        def bound(bucket: Int) -> SSAValue:
            return _key_at(b, samples, order, minimum(bucket * count // buckets, count - 1))

        self.upper = named(bound(number), "upper")
        (lower,) = b.branch(
            self.is_bottom, lambda: [b.constant(-math.inf, "f32")], lambda: [bound(number + 1)]
        )
        self.lower = named(lower, "lower")

    def count_before(self) -> Int:
        """The elements of the buckets that come first in the result."""
        b = self.b

        def add(start: Int, axis: Int, so_far: SSAValue) -> SSAValue:
            below = b.map("lt", b.coarse(b.words(axis, start)), self.upper if b.descending else self.lower)
            return b.map("add", so_far, b.count(b.map("not", below) if b.descending else below))

        counted = b.over_pieces(select(self.is_top if b.descending else self.is_bottom, 0, b.pieces), add)
        typical = self.above(self.number) if b.descending else b.length - self.above(self.number + 1)
        return b.read("before", named(counted, "before"), typical)

    def above(self, bucket: Int) -> Int:
        return bucket * self.b.length // self.buckets

    def list(self) -> Int:
        b = self.b

        def is_inside(keys: SSAValue) -> SSAValue:
            reaches = b.map("not", b.map("lt", keys, self.lower))
            return b.branch(
                self.is_top, lambda: [reaches], lambda: [b.map("and", reaches, b.map("lt", keys, self.upper))]
            )[0]

        return b.list(is_inside, self.above(self.number + 1) - self.above(self.number))
