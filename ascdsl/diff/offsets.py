"""Inputs from which a kernel makes the offsets of its segments. Random integers would rarely ascend."""

from __future__ import annotations

from typing import NamedTuple

import numpy as np
from numpy.random import Generator
from xdsl.ir import SSAValue

from ascdsl.backends.runner import Array
from ascdsl.dialects import tensor
from ascdsl.dialects.base import dtype_of, producer
from ascdsl.dialects.segments import Loop
from ascdsl.dtypes import INTEGERS, integer_range


class Source(NamedTuple):
    """What an input is to a loop."""

    rows: int
    is_summed: bool  # it holds lengths
    has_first: bool  # it holds the offset at which the first segment starts, too


def sources_of(loop: Loop, rows: int) -> dict[SSAValue, Source]:
    """By their `flow.tensor`."""
    found: dict[SSAValue, Source] = {}
    waiting, seen = [(producer(loop.offsets), Source(rows, False, True))], set()
    while waiting:
        op, source = waiting.pop()
        if op in seen or dtype_of(op.results[0]) not in INTEGERS:
            continue
        seen.add(op)
        if isinstance(op, tensor.Read):
            found[op.input] = source
            continue
        if isinstance(op, tensor.Reduce | tensor.Scan) and op.function == "sum":
            source = source._replace(is_summed=True, has_first=False)
        elif isinstance(op, tensor.Pad | tensor.Concat):
            source = source._replace(has_first=False)
        waiting += [(producer(operand), source) for operand in op.operands]
    return found


def offsets(source: Source, kind: str, count: int, dtype: str, random: Generator) -> Array:
    """All kinds of values but "extreme" and "special" give legal ones."""
    rows, (low, high) = source.rows, integer_range(dtype)
    ends = np.sort(random.integers(0, rows, count, endpoint=True))
    if kind == "offset":  # one long segment among short ones
        short = np.cumsum(random.integers(0, 3, count))
        ends = np.minimum(
            short + (np.arange(count) >= random.integers(count + 1)) * max(rows - 2 * count, 0), rows
        )
    elif kind == "ties":  # most are empty
        ends = np.sort(random.choice(random.integers(0, rows, 4, endpoint=True), count))
    elif kind in ("normal", "domain") and count > 1:  # every row is in a segment
        ends[0], ends[-1] = ends[0] * (not source.has_first), rows
    values = np.diff(ends, prepend=0) if source.is_summed else ends
    if kind in ("special", "extreme"):
        wild = np.array([-1, 0, 1, rows // 2, rows, rows + 1, *[low, high, 2**32 + 1] * (kind == "extreme")])
        values = np.where(
            random.random(count) < min(0.4, 3 / max(count, 1)), random.choice(wild, count), values
        )
    return np.asarray(values.clip(low, high))
