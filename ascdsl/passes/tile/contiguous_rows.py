"""Calls that take contiguous rows one by one, although most of them do not start on a block.

With 8 elements in a block, rows `r`, `r + 8`, `r + 16`, ... all start at the same offset in one, and are as
many blocks apart as a row has elements. So one call serves all those rows, a repeat for each, and its mask
turns off the lanes of their neighbours. That repeat stride is why contiguous rows must be short.
"""

from __future__ import annotations

from collections.abc import Iterator
from contextlib import ExitStack, contextmanager
from typing import Any, NamedTuple

from ascdsl.dialects.base import Shape
from ascdsl.passes.tile.emitter import Emitter
from ascdsl.symbolic.expr import Int, call, ceildiv, minimum, total


class RowCall(NamedTuple):
    first_row: Shape  # its position along each axis but the last
    strip: Int  # which repeat's width of that row it takes
    start: Int  # of that strip, in elements from the row's first; negative for the start of its block
    fields: dict[str, Any]  # its mask and its repeats

    def row_at(self, strides: Shape) -> Int:
        return total(index * stride for index, stride in zip(self.first_row, strides, strict=False))


@contextmanager
def each_row_call(
    emitter: Emitter, axes: Shape, scale: int = 1, writes_rows: bool = False
) -> Iterator[RowCall]:
    """Opens the loops. Each element is `scale` lanes.

    Calls that write parts of one block need a barrier between them. So with `writes_rows`, the even rows go
    first and then the odd ones, or there are more such rounds if a block can meet more than two rows.
    """
    *outer, rows, length = map(emitter.axes.covered, axes)
    per_block, lanes, word = emitter.per_block, emitter.lanes, emitter.geometry.mask_word
    first_rows = emitter.let("first_rows", minimum(rows, per_block))
    rounds: Int = 1
    if writes_rows:
        rounds = emitter.let("write_rounds", minimum(2 + (per_block - 2) // length, first_rows))
    with ExitStack() as stack:
        first = stack.enter_context(emitter.loop("round", rounds))
        index = [stack.enter_context(emitter.each("plane", count)) for count in outer]
        row = stack.enter_context(emitter.each("row", first_rows, start=first, step=rounds))
        skipped = emitter.let("skipped", row * length % per_block)
        strip = stack.enter_context(emitter.each("strip", ceildiv(skipped + length, lanes)))
        lane = emitter.let("first_lane", skipped - lanes * strip)
        low, high = scale * lane, scale * (lane + length)
        words = [call("lane_range", low - k * word, high - k * word) for k in range(scale * lanes // word)]
        fields = {"bits": (*words, 0)[:2], "repeats": ceildiv(rows - row, per_block)}
        yield RowCall((*index, row), strip, -lane, fields)
