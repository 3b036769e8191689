"""Loop domains, and the index arithmetic that keeps every address affine in their axes.

A domain is a list of boxes. Where a reshape or a concat would need a division or a branch, `Refine` is raised
to the code that made the loop. That splits the loop, and indexes the finer boxes afresh.
"""

from __future__ import annotations

from collections.abc import Callable, Collection, Container, Sequence
from dataclasses import dataclass
from itertools import accumulate
from typing import NamedTuple

from xdsl.ir import SSAValue

from ascdsl.analysis.nests import stride
from ascdsl.analysis.regions import Range
from ascdsl.dialects.base import Shape
from ascdsl.symbolic.expr import (
    Int,
    Symbol,
    divide,
    minimum,
    nonnegative,
    product,
    substitute,
    symbol,
    symbols,
    total,
)


class Refine(Exception):
    """Asks for two loops in place of `axis`.

    For a reshape they are nested, and the inner has extent `at`. For a `concat` the second follows the first,
    from position `at` on. If that `may_overshoot` the end, the second's extent is negative where it is empty.
    """

    def __init__(
        self, axis: str, at: Int, concat: SSAValue | None = None, may_overshoot: bool = False
    ) -> None:
        self.axis, self.at, self.concat, self.may_overshoot = axis, at, concat, may_overshoot


@dataclass(frozen=True)
class Position:
    """An element, by its index in some shape. A reshape passes it on unchanged."""

    index: Shape
    shape: Shape

    @property
    def flat(self) -> Int:
        flat: Int = 0
        for at, extent in zip(self.index, self.shape, strict=True):
            flat = flat * extent + at
        return flat


class Loop(NamedTuple):
    dimension: int  # of the shape; several loops may share one
    extent: Int
    step: Int


@dataclass(frozen=True)
class Box:
    """The part of a shape that one perfect loop nest covers."""

    start: Shape
    loops: tuple[Loop, ...]

    @staticmethod
    def whole(factors: Sequence[Shape]) -> Box:
        """The box of a shape whose every extent is given as a product."""
        loops = (
            Loop(dimension, extent, product(extents[place + 1 :]))
            for dimension, extents in enumerate(factors)
            for place, extent in enumerate(extents)
        )
        return Box((0,) * len(factors), tuple(loop for loop in loops if loop.extent != 1))

    @property
    def empty(self) -> bool:
        return any(loop.extent == 0 for loop in self.loops)

    def index(self, axes: Sequence[str]) -> Shape:
        index = list(self.start)
        for (dimension, _, step), axis in zip(self.loops, axes, strict=True):
            index[dimension] += step * symbol(axis)
        return tuple(index)

    def refined(self, loop: int, how: Refine) -> list[Box]:
        dimension, extent, step = self.loops[loop]

        def with_loops(shift: Int, *loops: tuple[Int, Int]) -> Box:
            start = tuple(at + shift if d == dimension else at for d, at in enumerate(self.start))
            new = tuple(Loop(dimension, count, by) for count, by in loops if count != 1)
            return Box(start, self.loops[:loop] + new + self.loops[loop + 1 :])

        if how.concat:
            first = minimum(how.at, extent) if how.may_overshoot else how.at
            return [with_loops(0, (first, step)), with_loops(how.at * step, (extent - how.at, step))]
        return [with_loops(0, (extent // how.at, step * how.at), (how.at, step))]


class Iterators:
    """Loops of one extent get the same iterator where they can, so that different stores share their ops."""

    def __init__(self, taken: Container[str], fresh: Callable[[str], str], margins: Collection[Int]) -> None:
        self.taken, self.fresh = taken, fresh  # the kernel's names, and what hands out a new one
        self.margins = (0, *margins)  # the kernel requires that these are not negative
        self.extents: dict[str, Int] = {}
        self._shared: dict[Int, list[str]] = {}
        self._mirrored: set[str] = set()  # those along which some index descends

    def of_extent(self, extent: Int, avoiding: Container[str]) -> str:
        known = self._shared.setdefault(extent, [])
        if (found := next((axis for axis in known if axis not in avoiding), None)) is None:
            known.append(found := self.new(extent))
        return found

    def new(self, extent: Int) -> str:
        unnamed = (letter for letter in "ijklpq" if letter not in self.taken)
        name = self.fresh(extent.name.lower() if isinstance(extent, Symbol) else next(unnamed, "i"))
        self.extents[name] = extent
        return name

    def used_in(self, index: Int) -> frozenset[str]:
        return frozenset(name for name in symbols(index) if name in self.extents)

    def running_through(self, index: Shape, dimension: int, extent: Int) -> str | None:
        """The iterator that takes each position of one dimension in order, and moves along no other."""
        own = index[dimension]
        if not isinstance(own, Symbol) or self.extents.get(own.name) != extent:
            return None
        return own.name if sum(own.name in symbols(each) for each in index) == 1 else None

    def along(self, positions: Range, index: Int) -> Int:
        """The position that an index into a slice stands for."""
        if positions.descends:
            self._mirrored |= self.used_in(index)
        return positions.start + positions.step * index

    def lowest(self, index: Int) -> Int:
        return substitute(index, dict.fromkeys(self.used_in(index), 0)) + total(
            minimum(stride(index, axis), 0) * (self.extents[axis] - 1)
            for axis in self.used_in(index) & self._mirrored
        )

    def highest(self, index: Int) -> Int:
        return self.lowest(index) + total(
            self._distance(index, axis) * (self.extents[axis] - 1) for axis in self.used_in(index)
        )

    def _distance(self, index: Int, axis: str) -> Int:
        step = stride(index, axis)
        return step - 2 * minimum(step, 0) if axis in self._mirrored else step

    def within(self, index: Int, extent: Int) -> bool:
        """True only if an index provably stays in `0..extent-1`."""
        ends = self.lowest(index), extent - 1 - self.highest(index)
        return all(any(nonnegative(end - margin) for margin in self.margins) for end in ends)

    def apart(self, first: Shape, second: Shape) -> bool:
        """True only if two indices provably never name the same element."""
        ends = ((a, b) for pair in zip(first, second, strict=True) for a, b in (pair, pair[::-1]))
        return any(nonnegative(self.lowest(b) - self.highest(a) - 1) for a, b in ends)

    def index_in(self, position: Position, shape: Shape) -> Shape | None:
        """The index of an element in another shape of the same size, if it can be affine."""
        if position.shape == shape:
            return position.index
        known = set(zip(position.index, position.shape, strict=True))
        index: list[Int] = []
        flat = position.flat
        for dimension in reversed(range(len(shape))):
            extent = shape[dimension]
            if all(outer == 1 for outer in shape[:dimension]):
                return (0,) * dimension + (flat, *index)
            flat, rest = divide(flat, extent)
            if self.used_in(rest) & self._mirrored:  # counting down, it has borrowed from the axis before
                borrowed, _ = divide(self.lowest(rest), extent)
                flat, rest = flat + borrowed, rest - borrowed * extent
            if isinstance(start := self.lowest(rest), int) and isinstance(extent, int) and extent:
                flat, rest = flat + start // extent, rest - start // extent * extent
            if not (rest == 0 or self.within(rest, extent) or (rest, extent) in known):
                self._ask_to_split(rest, extent)
                return None
            index.insert(0, rest)
        return tuple(index)

    def _ask_to_split(self, index: Int, extent: Int) -> None:
        """Raise `Refine` if some loop can be split so that its inner part makes one stretch of `extent`."""
        for axis in sorted(self.used_in(index)):
            inner, left = divide(extent, self._distance(index, axis))
            outer, over = divide(self.extents[axis], inner)
            if left == 0 and over == 0 and inner != 1 and outer != 1:
                raise Refine(axis, inner)

    def segment_of(self, index: Int, extents: Shape, concat: SSAValue) -> tuple[int, Int] | None:
        """Which part of a concat an index is always in, and the index within that part.

        Where there is none, this raises `Refine` if a loop can be cut between two parts.
        """
        bounds = list(accumulate(extents, initial=0))
        # An extent such as N - 1 is not negative, though its form does not show that.
        doubtful = [place for place, extent in enumerate(extents) if not nonnegative(extent)]
        facts = {bounds[j + 1] - bounds[i] for i in doubtful for j in doubtful if i <= j} | {0}

        def ordered(low: Int, high: Int) -> bool:
            return any(nonnegative(high - low - fact) for fact in facts)

        first, end = self.lowest(index), self.highest(index) + 1
        for place, extent in enumerate(extents):
            if extent != 0 and ordered(bounds[place], first) and ordered(end, bounds[place + 1]):
                return place, index - bounds[place]
        for axis in sorted(self.used_in(index)):
            step, extent = self._distance(index, axis), self.extents[axis]
            if not nonnegative(step - (end - first - step * (extent - 1))):
                continue  # not the outermost axis of this index
            for bound in bounds[1:-1]:
                at, left = divide(bound - first if step == stride(index, axis) else end - bound, step)
                if left == 0 and at not in (0, extent) and ordered(0, at) and ordered(at, extent):
                    raise Refine(axis, at, concat)
        return None
