"""Products and running extremes of i64, for which no tree of instructions can treat each word alone.

The terms go to the workspace, a carried value combines them in order, and its steps are read back: all of
them for a scan, and the last for a product.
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
from ascdsl.dtypes import integer_range
from ascdsl.passes.nest.rewriting import replace
from ascdsl.passes.scope import Names
from ascdsl.symbolic.expr import symbol

_LOWEST, _HIGHEST = integer_range("i32")
_IDENTITY = {"prod": (1, 0), "max": (0, _LOWEST), "min": (-1, _HIGHEST)}  # the low word, and the high


class CombineInOrder(RewritePattern):
    def __init__(self, names: Names) -> None:
        self.names = names

    @op_type_rewrite_pattern
    def match_and_rewrite(self, op: nest.Reduce | nest.Scan, rewriter: PatternRewriter) -> None:
        if dtype_of(op.result) != "i64":
            return
        b, structure, identity = NestBuilder(op), Nest(nest.nest_of(op)), _IDENTITY[op.function]
        crossed = frozenset([op.along]) if isinstance(op, nest.Scan) else op.reduced
        kept = axes_of(op.input) - crossed
        count, rows, turn = structure.count(crossed), structure.count(kept), self.names.fresh("term")
        declare(structure.op, {turn: count}, {turn: "sequential"})
        row, place = (dense_address(sorted(axes), structure.extents) for axes in (kept, crossed))
        in_turn, in_place = symbol(turn) * rows + row, place * rows + row

        def buffer(title: str) -> SSAValue:
            return Builder(structure.op).add(workspace(self.names.fresh(title), "i32", (count, rows))).result

        term = []
        for word in _words(b, op.input):
            b.add(nest.Store(terms := buffer("terms"), word, at=in_place))
            term.append(b.value(nest.Load, "i32", kept | {turn}, terms, at=in_turn))
        types = [over("i32", kept | {turn})] * 2
        carry = b.add(nest.Carry(*(b.constant(word, "i32") for word in identity), type=types, along=turn))
        step = NestBuilder(carry.body, op.line)
        so_far = [carry.body.insert_arg(type, number) for number, type in enumerate(types)]
        combine = _multiplied if op.function == "prod" else partial(_extreme, op.function)
        step.add(flow.Yield(*combine(step, so_far, term)))
        words = []
        for steps, fill in zip(carry.results, identity, strict=True):
            b.add(nest.Store(results := buffer("results"), steps, at=in_turn))
            last = {"at": (count - 1) * rows + row, "masks": ((0, count),), "fill": fill}
            fields = {"at": in_place} if isinstance(op, nest.Scan) else last
            words.append(b.value(nest.Load, "i32", axes_of(op.result), results, **fields))
        replace(rewriter, op, b.map("join_words", *words, dtype="i64"))


def product_of_parts(b: NestBuilder, factors: Sequence[tuple[SSAValue, Axes]]) -> SSAValue:
    """Of some i64 values, each of which is multiplied over its own iterators."""
    parts = [_words(b, b.reduce("prod", *factor)) for factor in factors]
    words = reduce(partial(_multiplied, b), parts) if parts else _IDENTITY["prod"]
    return b.map("join_words", *words, dtype="i64")


def _words(b: NestBuilder, value: SSAValue) -> list[SSAValue]:
    return [b.map(function, value, dtype="i32") for function in ("low_word", "high_word")]


def _extreme(function: str, b: NestBuilder, x: Sequence[SSAValue], y: Sequence[SSAValue]) -> list[SSAValue]:
    """Of two pairs of words. With their signs flipped, `x - y` borrows from beyond them if `x` is less."""

    def borrow(first: SSAValue, second: SSAValue, incoming: SSAValue | int) -> SSAValue:
        """-1 or 0."""
        flipped, difference = b.map("not", first), b.map("add", b.map("sub", first, second), incoming)
        passed_on = b.map("and", b.map("or", flipped, second), difference)
        return b.map("shift_right", b.map("or", b.map("and", flipped, second), passed_on), 31)

    (x_low, x_high), (y_low, y_high) = x, y
    is_less = borrow(b.map("add", x_high, _LOWEST), b.map("add", y_high, _LOWEST), borrow(x_low, y_low, 0))
    pairs = zip(x, y, strict=True) if function == "max" else zip(y, x, strict=True)
    return [b.map("add", usual, b.map("and", b.map("sub", other, usual), is_less)) for usual, other in pairs]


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
