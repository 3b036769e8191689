"""Loop domains, and the index arithmetic that keeps every address affine in their axes.

Where a reshape or a concat would need a division or a branch, it asks the loop that owns the axis to
split or to be cut, and indexing starts again on the finer domain.
"""

from __future__ import annotations

from collections.abc import Sequence
from dataclasses import dataclass
from itertools import accumulate

from ascdsl.dialects.base import Shape
from ascdsl.passes.tensor.schedule.terms import Graph, axes_in, origin, stride
from ascdsl.symbolic.expr import Int, divide, nonnegative, product, symbol, total


class Refine(Exception):
    """Make two loops of one: nested, the inner of extent `at`, or with `cut`, end to end at `at`."""

    def __init__(self, axis: str, at: Int, cut: bool = False) -> None:
        self.axis, self.at, self.cut = axis, at, cut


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


@dataclass(frozen=True)
class Domain:
    """A box within some shape: where it starts, and its loops as (dimension, extent, step)."""

    start: Shape
    loops: tuple[tuple[int, Int, Int], ...]

    @staticmethod
    def whole(factors: Sequence[Shape]) -> Domain:
        """The box of a shape whose every extent is given as a product."""
        loops = (
            (dimension, extent, product(extents[place + 1 :]))
            for dimension, extents in enumerate(factors)
            for place, extent in enumerate(extents)
        )
        return Domain((0,) * len(factors), tuple(loop for loop in loops if loop[1] != 1))

    @property
    def empty(self) -> bool:
        return any(extent == 0 for _, extent, _ in self.loops)

    def index(self, axes: Sequence[str]) -> Shape:
        index = list(self.start)
        for (dimension, _, step), axis in zip(self.loops, axes, strict=True):
            index[dimension] += step * symbol(axis)
        return tuple(index)

    def refined(self, loop: int, how: Refine) -> list[Domain]:
        dimension, extent, step = self.loops[loop]

        def with_loops(shift: Int, *loops: tuple[Int, Int]) -> Domain:
            start = tuple(at + shift if d == dimension else at for d, at in enumerate(self.start))
            new = tuple((dimension, *each) for each in loops if each[0] != 1)
            return Domain(start, self.loops[:loop] + new + self.loops[loop + 1 :])

        if how.cut:
            return [with_loops(0, (how.at, step)), with_loops(how.at * step, (extent - how.at, step))]
        return [with_loops(0, (extent // how.at, step * how.at), (how.at, step))]


def highest(graph: Graph, index: Int) -> Int:
    return origin(index) + total(stride(index, axis) * (graph.extents[axis] - 1) for axis in axes_in(index))


def index_in(graph: Graph, position: Position, shape: Shape) -> Shape | None:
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
        if isinstance(start := origin(rest), int) and isinstance(extent, int):
            flat, rest = flat + start // extent, rest - start // extent * extent
        inside = nonnegative(rest) and nonnegative(extent - 1 - highest(graph, rest))
        if not (rest == 0 or inside or (rest, extent) in known):
            _ask_to_split(graph, rest, extent)
            return None
        index.insert(0, rest)
    return tuple(index)


def _ask_to_split(graph: Graph, index: Int, extent: Int) -> None:
    for axis in sorted(axes_in(index)):
        inner, left = divide(extent, stride(index, axis))
        outer, over = divide(graph.extents[axis], inner)
        if left == 0 and over == 0 and inner != 1 and outer != 1:
            raise Refine(axis, inner)


def segment_of(graph: Graph, index: Int, extents: Shape) -> tuple[int, Int] | None:
    """Which of several segments laid end to end an index is always in, and the index within it."""
    bounds = list(accumulate(extents, initial=0))
    # An extent such as N - 1 is not negative, though its form does not show that.
    doubtful = [place for place, extent in enumerate(extents) if not nonnegative(extent)]
    facts = {bounds[j + 1] - bounds[i] for i in doubtful for j in doubtful if i <= j} | {0}

    def ordered(low: Int, high: Int) -> bool:
        return any(nonnegative(high - low - fact) for fact in facts)

    first, end = origin(index), highest(graph, index) + 1
    for place, extent in enumerate(extents):
        if extent != 0 and ordered(bounds[place], first) and ordered(end, bounds[place + 1]):
            return place, index - bounds[place]
    for axis in sorted(axes_in(index)):
        step, extent = stride(index, axis), graph.extents[axis]
        if not nonnegative(step - (end - first - step * (extent - 1))):
            continue  # not the outermost axis of this index
        for bound in bounds[1:-1]:
            at, left = divide(bound - first, step)
            if left == 0 and at not in (0, extent) and ordered(0, at) and ordered(at, extent):
                raise Refine(axis, at, cut=True)
    return None
