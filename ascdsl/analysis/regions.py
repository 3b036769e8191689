"""Parts of a tensor, as slices name them, and what the names of their extents show about them."""

from __future__ import annotations

import math
from collections import Counter, defaultdict
from collections.abc import Iterator, Sequence
from typing import NamedTuple, cast

from ascdsl.dialects import tensor
from ascdsl.dialects.base import Shape, shape_of
from ascdsl.symbolic.expr import Int, divide, nonnegative, symbol, symbols


class Range(NamedTuple):
    """The positions `start + step * i`, for `i` in `0..count-1`. Only a constant step is ever negative."""

    start: Int
    count: Int  # type: ignore[assignment]
    step: Int = 1

    @property
    def last(self) -> Int:
        return self.start + self.step * (self.count - 1)

    @property
    def descends(self) -> bool:
        return isinstance(self.step, int) and self.step < 0

    @property
    def ascending(self) -> Range:
        return Range(self.last, self.count, -self.step) if self.descends else self


Region = tuple[Range, ...]


def whole(shape: Shape) -> Region:
    return tuple(Range(0, extent) for extent in shape)


def region_of(op: tensor.Slice | tensor.WriteSlice) -> Region:
    part = op.result if isinstance(op, tensor.Slice) else op.value
    return tuple(map(Range, op.starts, shape_of(part), op.steps))


def counts(region: Region) -> Shape:
    return tuple(each.count for each in region)


def count_between(start: Int, stop: Int, step: Int) -> Int:
    """Of `start:stop:step`, for a positive step."""
    quotient, rest = divide(stop - start, step)
    return quotient if rest == 0 else (stop - start + step - 1) // step


def swept(region: Region, var: str, trips: Int) -> Region | None:
    """What an ascending region covers as a name counts up, if it provably never holds an element twice."""
    moving = [axis for axis, each in enumerate(region) if any(var in symbols(part) for part in each)]
    if len(moving) != 1:
        return region if trips == 1 and not moving else None
    (axis,), (start, count, step) = moving, region[moving[0]]
    slope, first = divide(start, symbol(var))
    if any(var in symbols(part) for part in (slope, first, count, step)):
        return None
    if nonnegative(-slope):
        slope, first = -slope, first + slope * (trips - 1)
    if count == 1 and nonnegative(slope - 1):
        along = Range(first, trips, slope)
    elif slope == count * step:
        along = Range(first, count * trips, step)
    else:
        return None
    return (*region[:axis], along, *region[axis + 1 :])


def apart(first: Region, second: Region) -> bool:
    """True only if they provably share no element."""

    def misses(a: Range, b: Range) -> bool:
        match b.start - a.start, a.step, b.step:
            case int(gap), int(step), int(other) if gap % math.gcd(step, other):
                return True
        return a.count == 0 or _ordered(a.last + 1, b.start, a.count, b.count)

    pairs = [(a.ascending, b.ascending) for a, b in zip(first, second, strict=True)]
    return any(misses(a, b) or misses(b, a) for a, b in pairs)


def within(inner: Region, outer: Region, shape: Shape) -> Region | None:
    """One region as a part of another, which ascends, if it provably is one."""
    found = []
    for part, around, extent in zip(inner, outer, shape, strict=True):
        low, high = part.ascending.start, part.ascending.last
        if part == around:
            found.append(Range(0, part.count))
        elif (
            around.step == 1
            and (around.start == 0 or _ordered(around.start, low))
            and (around.last + 1 == extent or _ordered(high, around.last))
        ):
            found.append(part._replace(start=part.start - around.start))
        else:
            return None
    return tuple(found)


def _ordered(low: Int, high: Int, *extents: Int) -> bool:
    """An extent such as N - 1 is not negative, though its form does not show that."""
    return any(nonnegative(high - low - slack) for slack in (0, *extents))


def cover(regions: Sequence[Region], shape: Shape) -> bool:
    """True only if ascending regions provably hold each element of a shape exactly once.

    They do if one starts wherever another ends, so that all edges but the shape's own cancel. A range that
    reaches the end of its axis may be read as running on: so `::2` and `1::2` cover any `N`.
    """
    weights = Counter(region for region in regions if 0 not in counts(region))
    weights[whole(shape)] -= 1
    return any(_edges_cancel(weights, shape, runs_on) for runs_on in (False, True))


def _edges_cancel(weights: Counter[Region], shape: Shape, runs_on: bool) -> bool:
    if not (left := [region for region, weight in weights.items() if weight]) or not shape:
        return not left
    steps = [region[0].step for region in left]
    # A step of k leaves gaps that take k - 1 further regions.
    if not all(isinstance(step, int) and step <= len(left) for step in steps):
        return False
    period = math.lcm(*cast(list[int], steps))
    if period > len(left):
        return False
    layers: dict[Int, Counter[Region]] = defaultdict(Counter)
    for region in left:
        for edge, sign in _edges(region[0], period, shape[0] if runs_on else None):
            layers[edge][region[1:]] += sign * weights[region]
    distinct = {frozenset(layer.items()): layer for layer in layers.values()}
    return all(_edges_cancel(layer, shape[1:], runs_on) for layer in distinct.values())


def _edges(along: Range, period: int, end: Int | None) -> Iterator[tuple[Int, int]]:
    """Where a range starts and stops to hold every `period`th position. It does not stop at `end`."""
    runs_on = end is not None and along.count == count_between(along.start, end, along.step)
    for phase in range(0, period, cast(int, along.step)):
        yield along.start + phase, 1
        if not runs_on:
            yield along.last + along.step + phase, -1
