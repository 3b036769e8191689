"""i64 elements as pairs of i32 words, because the vector unit has no 64-bit moves or arithmetic."""

from collections.abc import Sequence
from functools import partial, reduce
from typing import Any

from xdsl.ir import SSAValue

from ascdsl.analysis.nests import operands_of
from ascdsl.dialects import nest
from ascdsl.dialects.base import dtype_of
from ascdsl.dialects.nest import Axes, axes_of
from ascdsl.dialects.nest_builder import NestBuilder
from ascdsl.passes.nest.states import carried, halves
from ascdsl.passes.tensor.index.domains import Iterators
from ascdsl.symbolic.expr import Int, symbol


def store(
    build: NestBuilder,
    iterators: Iterators,
    target: SSAValue,
    value: SSAValue,
    index: SSAValue | None,
    fields: dict[str, Any],
) -> None:
    """A store of any type. Only an i64 that a cast has just widened is stored whole."""

    def add(value: SSAValue, fields: dict[str, Any]) -> None:
        build.add(nest.Store(target, value, *filter(None, [index]), **fields))

    if pair := operands_of(value, "join_words"):
        for word, half in enumerate(pair):
            add(half, _word(fields, word))
    elif dtype_of(value) == "i64" and isinstance(load := value.owner, nest.Load):
        fills: dict[Int, Int] = {0: (load.fill + 2**31) % 2**32 - 2**31, 1: load.fill // 2**32}
        if fills[0] == fills[1]:
            taken = iterators.in_(fields["at"]) | iterators.in_(fields.get("index_at", 0))
            fills = {symbol(iterators.of_extent(2, avoiding=taken)): fills[0]}
        for which, fill in fills.items():
            own = _word(load.fields(), which) | {"fill": fill}
            half = build.value(nest.Load, "i32", axes_of(value) | iterators.in_(which), *load.operands, **own)
            add(half, _word(fields, which))
    else:
        add(value, fields)


def _word(fields: dict[str, Any], which: Int) -> dict[str, Any]:
    return fields | {"at": 2 * fields.get("at", 0) + which, "row_stride": 2 * fields.get("row_stride", 0)}


def high_word_of_sum(build: NestBuilder, boxes: Sequence[tuple[SSAValue, Axes]]) -> SSAValue:
    """Of the exact sum of some i32 values, each over its iterators."""
    highs = [
        build.reduce("sum_high", x, axes) if axes else build.map("shift_right", x, 31) for x, axes in boxes
    ]
    if len(boxes) < 2:
        return highs[0] if boxes else build.constant(0, "i32")
    limbs = []
    for box, high in zip(boxes, highs, strict=True):
        low, middle = halves(build, build.reduce("sum", *box))
        limbs.append([low, build.map("and", middle, 0xFFFF), high])
    return carried(build, *(reduce(partial(build.map, "add"), limb) for limb in zip(*limbs, strict=True)))[-1]


def saturated(build: NestBuilder, low: SSAValue, high: SSAValue) -> SSAValue:
    """An i64 as i32. It fits if its high word only repeats the sign of the low one."""
    fits = build.cast(build.map("eq", high, build.map("shift_right", low, 31), dtype="bool"), "i32")
    limit = build.map("sub", 2**31 - 1, build.map("shift_right", high, 31))
    return build.map("add", build.map("mul", fits, build.map("sub", low, limit)), limit)
