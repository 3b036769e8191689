"""The product of i64, whose two words no tree of instructions can reduce apart from each other.

The factors go to the workspace, a carried value multiplies them in order, and its last step is read back.
"""

from collections.abc import Sequence
from functools import partial, reduce

from xdsl.ir import SSAValue
from xdsl.pattern_rewriter import PatternRewriter, RewritePattern, op_type_rewrite_pattern

from ascdsl.analysis.nests import Nest, dense_address
from ascdsl.dialects import flow, nest
from ascdsl.dialects.base import dtype_of
from ascdsl.dialects.builder import Builder
from ascdsl.dialects.nest import Axes, axes_of, over
from ascdsl.dialects.nest_builder import NestBuilder, declare, workspace
from ascdsl.passes.nest.rewriting import replace
from ascdsl.passes.scope import Names
from ascdsl.symbolic.expr import symbol

_ONE = (1, 0)


class MultiplyInOrder(RewritePattern):
    def __init__(self, names: Names) -> None:
        self.names = names

    @op_type_rewrite_pattern
    def match_and_rewrite(self, op: nest.Reduce, rewriter: PatternRewriter) -> None:
        if dtype_of(op.result) != "i64":
            return
        b, structure, kept = NestBuilder(op), Nest(nest.nest_of(op)), axes_of(op.result)
        count, rows, turn = structure.count(op.reduced), structure.count(kept), self.names.fresh("factor")
        declare(structure.op, {turn: count}, {turn: "sequential"})
        row, place = (dense_address(sorted(axes), structure.extents) for axes in (kept, op.reduced))
        at = symbol(turn) * rows + row

        def buffer(title: str) -> SSAValue:
            return Builder(structure.op).add(workspace(self.names.fresh(title), "i32", (count, rows))).result

        factor = []
        for word in _words(b, op.input):
            b.add(nest.Store(factors := buffer("factors"), word, at=place * rows + row))
            factor.append(b.value(nest.Load, "i32", kept | {turn}, factors, at=at))
        types = [over("i32", kept | {turn})] * 2
        carry = b.add(nest.Carry(*(b.constant(word, "i32") for word in _ONE), type=types, along=turn))
        step = NestBuilder(carry.body, op.line)
        so_far = [carry.body.insert_arg(type, number) for number, type in enumerate(types)]
        step.add(flow.Yield(*_multiplied(step, so_far, factor)))
        last = []
        for steps, one in zip(carry.results, _ONE, strict=True):
            b.add(nest.Store(products := buffer("products"), steps, at=at))
            fields = {"at": (count - 1) * rows + row, "masks": ((0, count),), "fill": one}
            last.append(b.value(nest.Load, "i32", kept, products, **fields))
        replace(rewriter, op, b.map("join_words", *last, dtype="i64"))


def product_of_parts(b: NestBuilder, factors: Sequence[tuple[SSAValue, Axes]]) -> SSAValue:
    """Of some i64 values, each of which is multiplied over its own iterators."""
    parts = [_words(b, b.reduce("prod", *factor)) for factor in factors]
    words = reduce(partial(_multiplied, b), parts) if parts else _ONE
    return b.map("join_words", *words, dtype="i64")


def _words(b: NestBuilder, value: SSAValue) -> list[SSAValue]:
    return [b.map(function, value, dtype="i32") for function in ("low_word", "high_word")]


def _multiplied(b: NestBuilder, x: Sequence[SSAValue], y: Sequence[SSAValue]) -> list[SSAValue]:
    """Of two pairs of words, by long multiplication of the low ones in digits of 16 bits."""

    def upper(word: SSAValue) -> SSAValue:
        return lower(b.map("shift_right", word, 16))

    def lower(word: SSAValue) -> SSAValue:
        return b.map("and", word, 0xFFFF)

    def plus_product(total: SSAValue, first: SSAValue, second: SSAValue) -> SSAValue:
        return b.map("add", total, b.map("mul", first, second))

    (x_low, x_high), (y_low, y_high) = x, y
    first = plus_product(upper(b.map("mul", lower(x_low), lower(y_low))), upper(x_low), lower(y_low))
    second = plus_product(lower(first), lower(x_low), upper(y_low))
    high = plus_product(b.map("add", upper(first), upper(second)), upper(x_low), upper(y_low))
    return [b.map("mul", x_low, y_low), plus_product(plus_product(high, x_high, y_low), x_low, y_high)]
