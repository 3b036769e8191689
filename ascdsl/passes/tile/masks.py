"""Which elements of a load or a store are inside its masks, in terms that a copy can use.

A copy moves a box. So each mask narrows the box along one of its axes, and loops go over its others.
"""

from __future__ import annotations

from collections.abc import Mapping
from typing import NamedTuple

from ascdsl.dialects import tile
from ascdsl.dialects.base import Shape, shape_of
from ascdsl.symbolic.expr import Int, ceildiv, every, le, lt, maximum, minimum, total


class Mask(NamedTuple):
    offset: Int
    strides: dict[Int, Int]  # those that are not 0, by axis
    limit: Int

    def position(self, trips: Mapping[Int, Int]) -> Int:
        """Where the loops have come to, with 0 along the other axes."""
        return self.offset + total(trips.get(axis, 0) * stride for axis, stride in self.strides.items())


class Masks:
    def __init__(self, op: tile.Access) -> None:
        axes = shape_of(op.tile)
        dense = [axis for axis, stride in zip(axes, op.strides, strict=True) if stride == 1]
        self.masks = [
            Mask(offset, {a: stride for a, stride in zip(axes, strides, strict=True) if stride != 0}, limit)
            for offset, strides, limit in op.masks
        ]
        # The axes that copies take one position at a time: those of an index, to begin with.
        self.looped = {axis for axis, stride in zip(axes, op.index_strides, strict=False) if stride != 0}
        for mask in self.masks:
            monotone = [a for a, stride in mask.strides.items() if 1 in (lt(0, stride), lt(stride, 0))]
            narrows = sorted(monotone, key=dense.__contains__)[-1:]
            self.looped |= mask.strides.keys() - narrows
        self.narrowed = {axis for mask in self.masks for axis in mask.strides} - self.looped

    def is_uniform(self, axis: Int) -> bool:
        """Whether a narrowed axis has the same bounds all over the tile."""
        return all(len(mask.strides) == 1 for mask in self.masks if axis in mask.strides)

    def hold(self, trips: Mapping[Int, Int]) -> Int:
        """The condition of the masks that narrow no axis."""
        fixed = [mask for mask in self.masks if self.narrowed.isdisjoint(mask.strides)]
        return every(*(every(le(0, m.position(trips)), lt(m.position(trips), m.limit)) for m in fixed))

    def bounds(self, axis: Int, count: Int, trips: Mapping[Int, Int]) -> tuple[Int, Int]:
        """Positions `low..high-1` along a narrowed axis are inside. Neither number is negative."""
        low: Int = 0
        high = count
        for mask in self.masks:
            if (stride := mask.strides.get(axis)) is not None:
                position = mask.position(trips)
                if lt(stride, 0) == 1:  # the mirror image has the same elements inside
                    position, stride = mask.limit - 1 - position, -stride
                low = maximum(low, -(position // stride))
                high = minimum(high, ceildiv(mask.limit - position, stride))
        return low, maximum(high, 0)


def spanned_axes(op: tile.Access) -> Shape:
    """Those along which it is to read the gaps too, innermost first."""
    return shape_of(op.tile)[::-1][: op.gaps] if isinstance(op, tile.Reading) else ()
