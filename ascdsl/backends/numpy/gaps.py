"""Which bytes of a written tensor with strides are its own, by arithmetic: it may have billions of rows."""

from collections.abc import Iterable

import numpy as np

from ascdsl.backends.numpy.intervals import Intervals
from ascdsl.backends.program import Numbers
from ascdsl.backends.runner import Array
from ascdsl.dialects import flow
from ascdsl.dialects.base import dtype_of
from ascdsl.dialects.strides import runs_of
from ascdsl.dtypes import BYTES


class Gaps:
    """Its strides must be nested, so that dividing by each in turn finds an element."""

    def __init__(self, counts: list[int], strides: list[int], item: int) -> None:
        self.length = item  # of the stretches that have no gap
        self.steps: list[tuple[int, int]] = []  # from one to the next, in bytes, and how many; longest first
        for stride, count in sorted(zip(strides, counts, strict=True)):
            if stride * item == self.length and not self.steps:
                self.length *= count
            elif count != 1:
                self.steps.insert(0, (stride * item, count))

    def met_by(self, intervals: Intervals) -> Array:
        """For each interval, whether it leaves the tensor's own bytes."""
        rest, stray = intervals.starts, np.zeros(len(intervals.starts), bool)
        for step, count in self.steps:
            position, rest = np.divmod(rest, step)
            stray |= position >= count
        return np.asarray(stray | (rest + intervals.stops - intervals.starts > self.length))

    def left_out(self, written: Intervals) -> range:
        """The first stretch of its own bytes that a union leaves out; empty if there is none."""
        starts = np.zeros(1, np.int64)
        for step, count in self.steps:
            starts = (starts[:, None] + step * np.arange(count)).ravel()
        between = Intervals(starts[:-1] + self.length, starts[1:])
        return (written | between).first_gap(int(starts[-1]) + self.length)


def gaps_of(tensors: Iterable[flow.Tensor], numbers: Numbers) -> dict[flow.Tensor, Gaps]:
    layouts = {t: runs_of(t).at(numbers) for t in tensors if t.strides and t.role != "in"}
    return {t: Gaps(*runs, BYTES[dtype_of(t.result)]) for t, runs in layouts.items() if 0 not in runs[0]}
