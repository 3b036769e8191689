"""Combining rows element by element: the first half of them with the last, until one is left."""

from __future__ import annotations

from collections.abc import Iterator
from typing import Any, NamedTuple

from xdsl.ir import SSAValue

from ascdsl.passes.cursor import name_of
from ascdsl.passes.tile.emitter import Emitter
from ascdsl.symbolic.expr import Int, call, ceildiv, every, le, lt, minimum, real, select

COMBINE = {"sum": "Add", "prod": "Mul", "max": "Max", "min": "Min"}


class Stretches(NamedTuple):
    """One stretch of a buffer in each plane, `pitch` elements apart."""

    buffer: SSAValue
    pitch: Int
    start: Int = 0

    def plus(self, elements: Int) -> Stretches:
        return self._replace(start=self.start + elements)


class Halving(NamedTuple):
    emitter: Emitter
    function: str
    dtype: str
    labels: Iterator[int]  # unused values of `disjoint`
    planes: Int = 1  # each of which is reduced by itself

    @property
    def one(self) -> Int:
        return real(1) if self.dtype == "f32" else 1

    def combine(
        self, target: Stretches, first: Stretches, second: Stretches, count: Int, label: int = 0
    ) -> None:
        self._apply(COMBINE[self.function], [target, first, second], count, disjoint=label)

    def copy(self, target: Stretches, source: Stretches, count: Int, label: int = 0) -> None:
        """Multiplying by 1 changes no number, and unlike Copy it has the count form."""
        self._apply("Muls", [target, source], count, disjoint=label, scalar=self.one)

    def in_place(self, rows: Stretches, count: Int, width: Int, stem: str) -> None:
        """Until each plane's first row is the result. An odd row in the middle waits its turn."""
        emitter = self.emitter
        with emitter.loop("halving", emitter.let(f"{stem}_halvings", call("log2ceil", count))) as halving:
            left = emitter.let("rows_left", ceildiv(count, call("shl", 1, halving)))
            self.combine(rows, rows, rows.plus(ceildiv(left, 2) * width), left // 2 * width)

    def _apply(self, name: str, operands: list[Stretches], count: Int, **fields: Any) -> None:
        """A call for each plane or, where stretches are many and short, one with a repeat for each plane."""
        emitter, planes, lanes = self.emitter, self.planes, self.emitter.lanes
        buffers = [each.buffer for each in operands]
        across: Int = 0
        if planes != 1:
            count, geometry = emitter.let("stretch", count), emitter.geometry
            strides = tuple(
                emitter.let(f"{name_of(each.buffer)}_plane_stride", each.pitch // emitter.per_block)
                for each in operands
            )
            fits = every(
                le(planes, geometry.max_repeats), *(le(stride, geometry.max_stride) for stride in strides)
            )
            below = emitter.let(
                f"{name_of(operands[-1].buffer)}_by_strips_below", select(fits, lanes * planes, 0)
            )
            across = lt(count, below)
        for is_across in emitter.branches(across):
            if is_across:
                with emitter.each("strip", ceildiv(count, lanes)) as strip:
                    at = [each.start + lanes * strip for each in operands]
                    mask = minimum(count - lanes * strip, lanes)
                    emitter.call(name, *buffers, at=at, mask=mask, repeats=planes, strides=strides, **fields)
            else:
                with emitter.each("plane", planes) as plane:
                    at = [each.start + plane * each.pitch for each in operands]
                    emitter.dense_call(name, *buffers, at=at, count=count, **fields)
