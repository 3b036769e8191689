"""Handle an i64 as its two i32 words, because the vector unit has no 64-bit moves or arithmetic.

Needs nests that are not yet fused. Guarantees that no `join_words` is left, and that only an i64 which a cast
has just widened is stored whole.

    %sum = nest.map %low, %high (function="join_words")    =>    nest.store %y, %low (at=2*m)
    nest.store %y, %sum (at=m)                                   nest.store %y, %high (at=2*m + 1)
"""

from typing import Any

from xdsl.ir import SSAValue
from xdsl.pattern_rewriter import PatternRewriter, RewritePattern, op_type_rewrite_pattern

from ascdsl.analysis.nests import Nest, nests_in, operands_of
from ascdsl.dialects import flow, nest
from ascdsl.dialects.base import dtype_of
from ascdsl.dialects.nest import axes_of
from ascdsl.dialects.nest_builder import NestBuilder, declare
from ascdsl.passes.kernel_pass import KernelPass
from ascdsl.passes.nest.rewriting import apply_patterns, replace
from ascdsl.passes.scope import Names
from ascdsl.symbolic.expr import Int, symbol, symbols


class LowerI64(KernelPass):
    name = "lower-i64"

    def rewrite(self, kernel: flow.Kernel) -> None:
        for generic in nests_in(kernel):
            if any(dtype_of(value) == "i64" for value in Nest(generic).values):
                word = Names.outside(kernel.body).fresh("word")
                apply_patterns(generic, StoreJoinedWords(), CopyWords(word), NarrowJoinedWords())


class StoreJoinedWords(RewritePattern):
    @op_type_rewrite_pattern
    def match_and_rewrite(self, op: nest.Store, rewriter: PatternRewriter) -> None:
        if words := operands_of(op.value, "join_words"):
            rewriter.replace(op, [_store_word(op, value, which) for which, value in enumerate(words)])


class CopyWords(RewritePattern):
    """A further iterator runs over the two words, unless each needs a `fill` of its own."""

    def __init__(self, iterator: str) -> None:
        self.iterator = iterator

    @op_type_rewrite_pattern
    def match_and_rewrite(self, op: nest.Store, rewriter: PatternRewriter) -> None:
        if dtype_of(op.value) != "i64" or not isinstance(load := op.value.owner, nest.Load):
            return
        low, high = (load.fill + 2**31) % 2**32 - 2**31, load.fill // 2**32
        fills: dict[Int, Int] = {symbol(self.iterator): low} if low == high else {0: low, 1: high}
        if low == high and not op.kind_of(self.iterator):
            declare(nest.nest_of(op), {self.iterator: 2}, {})
        build, stores = NestBuilder(op), []
        for which, fill in fills.items():
            fields = _fields_of_word(load, which) | {"fill": fill}
            word = build.value(nest.Load, "i32", axes_of(op.value) | symbols(which), *load.operands, **fields)
            stores.append(_store_word(op, word, which))
        rewriter.replace(op, stores)


class NarrowJoinedWords(RewritePattern):
    """A cast saturates to i32 first. The number fits if its high word only repeats the low word's sign."""

    @op_type_rewrite_pattern
    def match_and_rewrite(self, op: nest.Map, rewriter: PatternRewriter) -> None:
        if op.function != "cast" or not (words := operands_of(op.operands[0], "join_words")):
            return
        b, (low, high) = NestBuilder(op), words
        fits = b.cast(b.map("eq", high, b.map("shift_right", low, 31), dtype="bool"), "i32")
        limit = b.map("sub", 2**31 - 1, b.map("shift_right", high, 31))  # wraps to -2^31 if negative
        saturated = b.map("add", b.map("mul", fits, b.map("sub", low, limit)), limit)
        replace(rewriter, op, b.cast(saturated, dtype_of(op.result)))


def _fields_of_word(access: nest.Access, which: Int) -> dict[str, Any]:
    return access.fields() | {"at": 2 * access.at + which, "row_stride": 2 * access.row_stride}


def _store_word(store: nest.Store, word: SSAValue, which: Int) -> nest.Store:
    return nest.Store(store.tensor, word, *filter(None, [store.index]), **_fields_of_word(store, which))
