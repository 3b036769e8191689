"""Many byte intervals at once, as arrays of starts and stops."""

from __future__ import annotations

from typing import NamedTuple

import numpy as np

from ascdsl.backends.runner import Array


class Intervals(NamedTuple):
    starts: Array
    stops: Array

    def __or__(self, other: Intervals) -> Intervals:
        """The union, sorted, with no two intervals touching."""
        starts, stops = np.concatenate((self.starts, other.starts)), np.concatenate((self.stops, other.stops))
        starts.sort()
        stops.sort()
        breaks = starts[1:] > stops[:-1]
        return Intervals(
            np.concatenate((starts[:1], starts[1:][breaks])), np.concatenate((stops[:-1][breaks], stops[-1:]))
        )

    def first_gap(self, size: int) -> range:
        """The first stretch of `0..size-1` that a union leaves out; empty if there is none."""
        starts, stops = [*self.starts[:2].tolist(), size], self.stops[:1].tolist()
        return range(0, starts[0]) or range(stops[0] if stops else size, starts[min(1, len(starts) - 1)])

    def meetings(self, other: Intervals) -> tuple[Array, Array]:
        """The indices, here and in `other`, of every pair of intervals that overlap."""
        mine, theirs = _starting_inside(self, other, "left")
        more_theirs, more_mine = _starting_inside(other, self, "right")
        return np.concatenate((mine, more_mine)), np.concatenate((theirs, more_theirs))

    def disjoint(self) -> bool:
        return not (np.sort(self.starts)[1:] < np.sort(self.stops)[:-1]).any()


NOTHING = Intervals(np.empty(0, np.int64), np.empty(0, np.int64))


def enumerate_runs(counts: Array) -> tuple[Array, Array]:
    """`[2, 0, 1]` gives `[0, 0, 2]` and `[0, 1, 0]`: each index that many times, and a count within it."""
    index = np.repeat(np.arange(len(counts)), counts)
    return index, np.arange(len(index)) - (np.cumsum(counts) - counts)[index]


def _starting_inside(outer: Intervals, inner: Intervals, side: str) -> tuple[Array, Array]:
    order = np.argsort(inner.starts)
    starts = inner.starts[order]
    first = np.searchsorted(starts, outer.starts + (side == "right"))
    index, within = enumerate_runs(np.searchsorted(starts, outer.stops) - first)
    return index, order[first[index] + within]
