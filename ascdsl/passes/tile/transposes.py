"""How TransDataTo5HD can change a layout: as one or two transposes of matrices.

Each row of a matrix starts on a block. A layout's run is its axes that lie within such a row.

    swap      the two runs share no axis, so one is the rows of a matrix and the other its columns
    regroup   one run is only the last axis of the other, as for `[n, 3]` and `[3, n]`. That axis is cut into
              16 chunks. One transpose gives each position in a chunk a block of its own, with a lane for each
              chunk, so the other can take those blocks at any stride.
"""

from __future__ import annotations

from collections.abc import Callable
from itertools import pairwise
from typing import NamedTuple

from ascdsl.dialects.base import ValueType
from ascdsl.dtypes import BYTES
from ascdsl.passes.tile.axes import Axes
from ascdsl.symbolic.expr import Int, multiple_of, product
from ascdsl.targets.chip import Geometry

Strides = dict[Int, Int]  # by axis, in elements


class Repeated(NamedTuple):
    """So many times, this far apart in elements."""

    count: Int  # type: ignore[assignment]
    target: Int
    source: Int

    def inverse(self) -> Repeated:
        return Repeated(self.count, self.source, self.target)


class Matrices(NamedTuple):
    """`target[j * target_pitch + i] = source[i * source_pitch + j]`, at each position of `batch`."""

    rows: Int
    columns: Int
    target_pitch: Int
    source_pitch: Int
    batch: tuple[Repeated, ...]  # outermost in the target first

    def inverse(self) -> Matrices:
        batch = tuple(each.inverse() for each in self.batch)
        return Matrices(self.columns, self.rows, self.source_pitch, self.target_pitch, batch)


class Transposes:
    def __init__(self, axes: Axes, geometry: Geometry) -> None:
        self.size: Callable[[Int], Int] = axes.size
        self.geometry = geometry

    def between(self, target: ValueType, source: ValueType) -> list[Matrices]:
        """None, if they cannot do it. With two, the first writes a scratch buffer that the second reads."""
        dtype, axes, _ = target.data
        to, of = self._strides(target), self._strides(source)
        if to is None or of is None or axes != source.data[1] or dtype in ("bool", "i64"):
            return []
        unit = self.geometry.square_unit(BYTES[dtype])
        to_run, of_run = (self._run(each, self.geometry.per_block(dtype)) for each in (to, of))
        if not to_run or not of_run or to[to_run[0]] != 1:
            return []
        if set(to_run).isdisjoint(of_run):
            return self._swap(to, to_run, of, of_run, unit)
        if not multiple_of(self.size(to_run[-1]), unit * self.geometry.square):
            return []
        if to_run == of_run[-1:] and (len(of_run) > 1 or of[of_run[0]] != 1):
            return self._regroup(to, of, of_run, unit)
        if of_run == to_run[-1:] and of[of_run[0]] == 1 and len(to_run) > 1:
            return [each.inverse() for each in reversed(self._regroup(of, to, to_run, unit))]
        return []

    def _strides(self, value: ValueType) -> Strides | None:
        """Outermost first. None unless the value fills a buffer of its own, with each element once."""
        _, axes, layout = value.data
        if layout.elements is None or (layout.offset, layout.blocks, layout.copies) != (0, 0, 1):
            return None
        order = layout.order or range(len(axes))
        return {axes[k]: layout.strides[k] for k in order if self.size(axes[k]) != 1}

    def _run(self, strides: Strides, per_block: int) -> list[Int]:
        """Innermost first. Empty if some other axis does not step by whole blocks."""
        run = [axis for axis in reversed(strides) if not multiple_of(strides[axis], per_block)]
        follows = (strides[b] == strides[a] * self.size(a) for a, b in pairwise(run))
        first = strides[run[0]] if run else 0
        return run if all(follows) and isinstance(first, int) and first > 0 else []

    def _swap(
        self, to: Strides, to_run: list[Int], of: Strides, of_run: list[Int], unit: int
    ) -> list[Matrices]:
        target_pitch, source_pitch = to[of_run[0]], of[to_run[0]]
        is_matrix = all(of[axis] == source_pitch * to[axis] for axis in to_run) and all(
            to[axis] == target_pitch * of[axis] for axis in of_run
        )
        if not is_matrix or not multiple_of(target_pitch, unit):
            return []
        batch = tuple(Repeated(self.size(a), to[a], of[a]) for a in to if a not in (*to_run, *of_run))
        rows, columns = (product(map(self.size, run)) for run in (to_run, of_run))
        return [Matrices(rows, columns, target_pitch, source_pitch, batch)]

    def _regroup(self, padded: Strides, dense: Strides, run: list[Int], unit: int) -> list[Matrices]:
        """From the dense layout to the padded. In between, each position of a chunk has `unit` lanes."""
        *inner, along = run
        chunks = self.geometry.square
        length = unit * (self.size(along) // (unit * chunks))
        span = length * dense[along]
        outer = [axis for axis in padded if axis not in run]
        between = {a: span * unit * product(map(self.size, outer[k + 1 :])) for k, a in enumerate(outer)}
        into = tuple(Repeated(self.size(a), between[a], dense[a]) for a in outer)
        between |= {axis: dense[axis] * unit for axis in inner}
        out_of = tuple(Repeated(self.size(a), padded[a], between[a]) for a in padded if a != along)
        return [
            Matrices(chunks, span, unit, span, into),
            Matrices(length, chunks, length, dense[along] * unit, out_of),
        ]
