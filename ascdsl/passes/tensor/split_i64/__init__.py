"""Compute with an i64 as with its two i32 words, because the vector unit has no 64-bit arithmetic.

Needs the tensor level, after `decompose`. Guarantees that an i64 is only read, viewed, cast, stored, parted
into its words and joined from them. What provably fits in 32 bits is computed in 32, and a word that nothing
needs is not computed at all.

                                          %a_low = tensor.low_word %a : i32[N]      and so on
    %c = tensor.add %a, %b : i64[N]  =>   %low = tensor.add %a_low, %b_low : i32[N]
                                          %high = ...                               with the carry
                                          %c = tensor.join_words %low, %high : i64[N]
"""

from collections.abc import Callable

from ascdsl.dialects import flow, tensor
from ascdsl.dialects.base import dtype_of, walk
from ascdsl.passes.kernel_pass import KernelPass
from ascdsl.passes.tensor.patterns import Pattern, apply_patterns
from ascdsl.passes.tensor.simplify import constants
from ascdsl.passes.tensor.split_i64.division import divided
from ascdsl.passes.tensor.split_i64.scatters import Scatter
from ascdsl.passes.tensor.split_i64.words import HIGHEST, LOWEST, Words, fits, unsigned
from ascdsl.passes.tensor.terms import Term


class SplitI64(KernelPass):
    name = "split-i64"

    def rewrite(self, kernel: flow.Kernel) -> None:
        if any(dtype_of(result) == "i64" for op in walk(kernel.body) for result in op.results):
            apply_patterns(kernel, *constants.PATTERNS, Compute, Compare, Sum, Extreme, Scan, Scatter)


def _result(root: Term, words: Words) -> Term:
    return words.low.known_as(root).cast("i64") if fits(root) else words.joined()


def _on_words(formula: Callable[..., Words]) -> Callable[..., Words]:
    return lambda *operands: formula(*map(Words.of, operands))


def _count(x: Term) -> Term:
    """Of a shift, as an i32. One outside `0..63` moves every bit out, as 64 does."""
    words = Words.of(x)
    if x.magnitude.within(0, 64):
        return words.low
    is_outside = (words.low >> 6 | words.high).map("maximum", -1).map("minimum", 1) & 1
    return ((words.low & 63) + (is_outside << 6)).map("minimum", 64)


def _extreme(function: str, a: Words, b: Words) -> Words:
    lows = (b.low, a.low) if function == "maximum" else (a.low, b.low)
    return Words(a.is_below(b).map("where", *lows), a.high.map(function, b.high))


def _abs(x: Words) -> Words:
    """`-x` carries into the high word only where the low one is 0."""
    sign = x.high >> 31
    is_zero = x.low.map("eq", 0).cast("i32")
    return Words(x.low * (sign | 1), x.high.map("maximum", ~x.high) - sign * is_zero)


_FORMULAS: dict[str, Callable[..., Words]] = {
    "add": _on_words(lambda a, b: a + b),
    "sub": _on_words(lambda a, b: a - b),
    "mul": _on_words(lambda a, b: a * b),
    "floor_div": lambda a, b: divided(a, b)[0],
    "mod": lambda a, b: divided(a, b)[1],
    "and": _on_words(lambda a, b: a.bitwise("and", b)),
    "or": _on_words(lambda a, b: a.bitwise("or", b)),
    "xor": _on_words(lambda a, b: a.bitwise("xor", b)),
    "not": _on_words(lambda x: x.bitwise("not")),
    "shift_left": lambda x, count: Words.of(x) << _count(count),
    "shift_right": lambda x, count: Words.of(x) >> _count(count),
    "maximum": _on_words(lambda a, b: _extreme("maximum", a, b)),
    "minimum": _on_words(lambda a, b: _extreme("minimum", a, b)),
    "relu": _on_words(lambda x: x.masked(~x.high >> 31)),
    "abs": _on_words(_abs),
    "where": lambda condition, a, b: Words.of(a).chosen(condition, Words.of(b)),
}


class Compute(Pattern):
    roots = frozenset(_FORMULAS)

    def rewrite(self, root: Term) -> Term | None:
        if root.dtype != "i64":
            return None
        if fits(root) and all(map(fits, root.operands)):
            first, *others = (Words.of(x).low if x.dtype == "i64" else x for x in root.operands)
            return first.map(root.function, *others).cast("i64")
        return _result(root, _FORMULAS[root.function](*root.operands))


class Compare(Pattern):
    roots = ("eq", "lt", "le", "gt", "ge")

    def rewrite(self, root: Term) -> Term | None:
        if root.operands[0].dtype != "i64":
            return None
        if narrowed := _narrowed(root):
            return narrowed[0].map(root.function, narrowed[1])
        a, b = map(Words.of, root.operands)
        if root.function == "eq":
            return a.equals(b)
        is_strict = a.is_below(b) if root.function in ("lt", "ge") else b.is_below(a)
        return is_strict if root.function in ("lt", "gt") else ~is_strict


def _narrowed(comparison: Term) -> list[Term]:
    """Two i32 that compare as its operands do, if they are cheaper to come by than four words.

    A cast saturates. That keeps a number's order against those that lie between the two limits.
    """
    a, b = operands = comparison.operands
    for wide, other in ((a, b), (b, a)):
        is_cheap = wide.function != "join_words" or not wide.is_as_large_as(comparison)
        if (fits(a) and fits(b)) or (is_cheap and other.magnitude.within(LOWEST + 1, HIGHEST - 1)):
            return [Words.of(x).low if fits(x) else x.cast("i32") for x in operands]
    return []


class Sum(Pattern):
    """Of i32 or i64. The low words, read as signed, have an exact sum, and the rest is a wrapping sum."""

    roots = ("sum",)

    def rewrite(self, root: Term) -> Term | None:
        match root:
            case Term(_, [x], dtype="i64", op=tensor.Reduce(axes=axes)):
                words = Words.of(x) if x.dtype == "i64" else Words(x, x, fits=True)
                terms = words.low.broadcast(x.shape)
                low, high = terms.reduce("sum", axes), terms.reduce("sum_high", axes)
                if not words.fits:
                    high += words.excess.broadcast(x.shape).reduce("sum", axes)
                return low.map("join_words", high)
        return None


class Scan(Pattern):
    """A running sum carries into its high word wherever its low word ends up below the term's.

    Other scans of i64 are left for `lower-i64`, unless they only pick among numbers that i32 holds.
    """

    roots = ("scan",)

    def rewrite(self, root: Term) -> Term | None:
        match root:
            case Term(_, [x], dtype="i64", op=tensor.Scan(function="sum", axis=axis)):
                words = Words.of(x if x.dtype == "i64" else x.cast("i64"))
                terms = words.low.broadcast(x.shape)
                low = terms.scan("sum", axis)
                carry = ((terms & ~low | (terms | ~low) & (low - terms)) >> 31).named("carry")  # -1 or 0
                return low.map("join_words", (words.high - carry).scan("sum", axis))
            case Term(_, [x], dtype="i64", op=tensor.Scan(function="max" | "min") as op) if fits(x):
                return Words.of(x).low.broadcast(x.shape).scan(op.function, op.axis).cast("i64")
        return None


class Extreme(Pattern):
    """The best high word, and then the best low word among the elements that have it."""

    roots = ("max", "min")

    def rewrite(self, root: Term) -> Term | None:
        match root:
            case Term(function, [x], dtype="i64", op=tensor.Reduce(axes=axes)):
                words = Words.of(x)
                if words.fits:
                    return words.low.broadcast(x.shape).reduce(function, axes).cast("i64")
                high = words.high.broadcast(x.shape).reduce(function, axes).named("best_high")
                gap = words.high - high
                loses = ((gap | -gap) >> 31).named("loses")  # -1 or 0
                lows = unsigned(words.low & ~loses if function == "max" else words.low | loses)
                return unsigned(lows.broadcast(x.shape).reduce(function, axes)).map("join_words", high)
        return None
