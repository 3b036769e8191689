"""Handle an i64 as its two i32 words, because the vector unit has no 64-bit moves or arithmetic.

Needs nests that are not yet fused. Guarantees that no `join_words`, `low_word` or `high_word` is left. An i64
is loaded whole only to be cast, and stored whole only where a cast has just made it.

    %sum = nest.map %low, %high (function="join_words")    =>    nest.store %y, %low (at=2*m)
    nest.store %y, %sum (at=m)                                   nest.store %y, %high (at=2*m + 1)

    %p = nest.load %x : i64[m] (at=m)                      =>    %high = nest.load %x : i32[m] (at=2*m + 1)
    %high = nest.map %p (function="high_word")
"""

from collections.abc import Sequence
from typing import Any

from xdsl.ir import SSAValue
from xdsl.pattern_rewriter import PatternRewriter, RewritePattern, op_type_rewrite_pattern

from ascdsl.analysis.nests import Nest, nests_in, operands_of
from ascdsl.dialects import flow, nest
from ascdsl.dialects.base import dtype_of
from ascdsl.dialects.nest import axes_of
from ascdsl.dialects.nest_builder import NestBuilder, declare
from ascdsl.dtypes import FLOATS, integer_range
from ascdsl.passes.kernel_pass import KernelPass
from ascdsl.passes.nest.lower_i64 import conversions
from ascdsl.passes.nest.lower_i64.in_order import CombineInOrder
from ascdsl.passes.nest.rewriting import apply_patterns, replace
from ascdsl.passes.scope import Names
from ascdsl.symbolic.expr import Int, symbol, symbols

_WORDS = ("low_word", "high_word")


class LowerI64(KernelPass):
    name = "lower-i64"

    def rewrite(self, kernel: flow.Kernel) -> None:
        for generic in nests_in(kernel):
            if any(dtype_of(value) == "i64" for value in Nest(generic).values):
                names = Names.outside(kernel.body)
                word = names.fresh("word")
                apply_patterns(generic, CombineInOrder(names))
                patterns = (PartWords(), SearchByWords(), StoreJoinedWords(), CastJoinedWords())
                apply_patterns(generic, *patterns)
                apply_patterns(generic, UpdateByWords(Nest(generic)), *patterns, CopyWords(word))


class PartWords(RewritePattern):
    @op_type_rewrite_pattern
    def match_and_rewrite(self, op: nest.Map, rewriter: PatternRewriter) -> None:
        if op.function in _WORDS:
            replace(rewriter, op, _words(NestBuilder(op), op.operands[0])[_WORDS.index(op.function)])


class SearchByWords(RewritePattern):
    @op_type_rewrite_pattern
    def match_and_rewrite(self, op: nest.Search, rewriter: PatternRewriter) -> None:
        if dtype_of(op.input) != "i64":
            return
        b, lowest = NestBuilder(op), integer_range("i32")[0]
        lows, highs = zip(
            *([b.broadcast(w, axes_of(x)) for w in _words(b, x)] for x in op.words), strict=True
        )
        words = (*(b.map("add", low, lowest) for low in lows), *highs)  # the low ones have no sign
        replace(rewriter, op, b.value(nest.Search, "i32", axes_of(op.result), *words, right=op.right))


class UpdateByWords(RewritePattern):
    """An `inout` is updated in place only if it is read and written alike, so all by words or not at all."""

    def __init__(self, structure: Nest) -> None:
        by_words = (access.operands[0] for access in structure.accesses if dtype_of(access.element) == "i32")
        read = {load.tensor for load in structure.loads}
        self.tensors = {tensor for tensor in by_words if tensor in read and flow.role_of(tensor) == "inout"}

    @op_type_rewrite_pattern
    def match_and_rewrite(self, op: nest.Load | nest.Store, rewriter: PatternRewriter) -> None:
        value = op.element
        if op.tensor not in self.tensors or dtype_of(value) != "i64":
            return
        b = NestBuilder(op)
        joined = b.map("join_words", *_words(b, value), dtype="i64")
        if isinstance(op, nest.Load):
            replace(rewriter, op, joined)
        elif not operands_of(value, "join_words"):
            rewriter.replace(op, _store_words(op, operands_of(joined, "join_words")))


class StoreJoinedWords(RewritePattern):
    @op_type_rewrite_pattern
    def match_and_rewrite(self, op: nest.Store, rewriter: PatternRewriter) -> None:
        if words := operands_of(op.value, "join_words"):
            rewriter.replace(op, _store_words(op, words))


class CopyWords(RewritePattern):
    """A further iterator runs over the two words, unless each needs a `fill` of its own."""

    def __init__(self, iterator: str) -> None:
        self.iterator = iterator

    @op_type_rewrite_pattern
    def match_and_rewrite(self, op: nest.Store, rewriter: PatternRewriter) -> None:
        if dtype_of(op.value) != "i64" or not isinstance(load := op.value.owner, nest.Load):
            return
        low, high = _fills(load)
        as_one = low == high and load.row_stride != 1  # single elements are looked up by word
        fills: dict[Int, Int] = {symbol(self.iterator): low} if as_one else {0: low, 1: high}
        if as_one and not op.kind_of(self.iterator):
            declare(nest.nest_of(op), {self.iterator: 2}, {})
        b = NestBuilder(op)
        rewriter.replace(op, [_store_word(op, _load_word(b, load, *each), each[0]) for each in fills.items()])


class CastJoinedWords(RewritePattern):
    """One i64 for each row becomes a float by its words too, because the scalar unit would saturate it."""

    @op_type_rewrite_pattern
    def match_and_rewrite(self, op: nest.Map, rewriter: PatternRewriter) -> None:
        source, dtype = op.operands[0], dtype_of(op.result)
        if op.function != "cast" or dtype_of(source) != "i64":
            return
        is_per_row = len(axes_of(source)) < len(nest.nest_of(op).iterators)
        if operands_of(source, "join_words") or (dtype in FLOATS and is_per_row):
            b, convert = NestBuilder(op), conversions.rounded if dtype in FLOATS else conversions.saturated
            replace(rewriter, op, b.cast(convert(b, *_words(b, source)), dtype))


def _words(b: NestBuilder, value: SSAValue) -> Sequence[SSAValue]:
    if isinstance(load := value.owner, nest.Load):
        return [_load_word(b, load, which, fill) for which, fill in enumerate(_fills(load))]
    match operands_of(value, "cast", "broadcast"):
        case [source] if dtype_of(source) == "i64":
            return [b.broadcast(word, axes_of(value)) for word in _words(b, source)]
        case [source] if dtype_of(source) in FLOATS:
            return conversions.words_of_float(b, b.cast(source, "f32"))
        case [source]:
            return [low := b.cast(source, "i32"), b.map("shift_right", low, 31)]
    return operands_of(value, "join_words")


def _fills(load: nest.Load) -> tuple[Int, Int]:
    return (load.fill + 2**31) % 2**32 - 2**31, load.fill // 2**32


def _load_word(b: NestBuilder, load: nest.Load, which: Int, fill: Int) -> SSAValue:
    fields = _fields_of_word(load, which) | {"fill": fill}
    return b.value(nest.Load, "i32", axes_of(load.result) | symbols(which), *load.operands, **fields)


def _fields_of_word(access: nest.Access, which: Int) -> dict[str, Any]:
    page = access.page and (access.page[0], 2 * access.page[1])
    return access.fields() | {"at": 2 * access.at + which, "row_stride": 2 * access.row_stride, "page": page}


def _store_word(store: nest.Store, word: SSAValue, which: Int) -> nest.Store:
    return nest.Store(store.tensor, word, *filter(None, [store.index]), **_fields_of_word(store, which))


def _store_words(store: nest.Store, words: Sequence[SSAValue]) -> list[nest.Store]:
    return [_store_word(store, word, which) for which, word in enumerate(words)]
