"""The range of an integer expression, from the ranges of its names.

    range_of(min(N, 64) // 8 + i, {"i": Range(0, 3)})    =>    Range(0, 11)

The integers here are unbounded: `grammar/overflow.py` uses these ranges to see that 64 bits hold them.
"""

from __future__ import annotations

import math
from collections import Counter
from collections.abc import Mapping, Sequence
from dataclasses import dataclass, field
from functools import reduce
from typing import NamedTuple

from ascdsl.dtypes import MAX_ELEMENTS, integer_range
from ascdsl.symbolic.expr import Call, Expr, Int, Monomial, Sum, Symbol
from ascdsl.symbolic.functions import FUNCTIONS

End = int | float  # a float is an infinity
_FAR = 2**256  # ends are rounded outwards from here, so that they stay short and can meet an infinity


class Range(NamedTuple):
    """Both ends are included."""

    low: End = -math.inf
    high: End = math.inf

    @property
    def is_bounded(self) -> bool:
        return -math.inf < self.low and self.high < math.inf

    def within(self, other: Range) -> bool:
        return other.low <= self.low and self.high <= other.high


ANY, I32 = Range(), Range(*integer_range("i32"))
_CONDITION, _NATURAL = Range(0, 1), Range(low=0)


def range_of(
    value: Int, names: Mapping[str, Range], *, sizes: Sequence[Monomial] = (), trust_signs: bool = False
) -> Range:
    """A name with no range is not negative, unless it is written `signed(name)`. A real may be anything.

    `sizes` are products of extents that count the elements of a tensor, and so are within that limit.
    With `trust_signs`, a name that is not written `signed` is not negative even if its range allows that.
    """
    if isinstance(value, int):
        return Range(value, value)
    return _Walk(names, sizes, trust_signs).range_of(value)


@dataclass
class _Walk:
    names: Mapping[str, Range]
    sizes: Sequence[Monomial]
    trust_signs: bool
    known: dict[Expr, Range] = field(default_factory=dict)  # an expression may use one part many times

    def range_of(self, value: Int) -> Range:
        if isinstance(value, int):
            return Range(value, value) if abs(value) <= _FAR else _hull(value)
        if value not in self.known:
            low, high = self._of_parts(value)
            if self.trust_signs and value.nonnegative:
                low, high = max(low, 0), max(high, 0)
            if self.sizes and any(value in size for size in self.sizes):
                high = min(high, max(low, MAX_ELEMENTS))
            self.known[value] = _hull(low, high)
        return self.known[value]

    def _of_parts(self, value: Expr) -> Range:
        match value:
            case Symbol(name=name):
                return self.names.get(name, _NATURAL)
            case Call(function="signed", args=[Symbol(name=name)]):
                return self.names.get(name, ANY)
            case Sum():
                terms = [_scaled(self._of_product(atoms), factor) for atoms, factor in value.terms]
                return Range(sum(term.low for term in terms), sum(term.high for term in terms))
            case Call() if value.function in FUNCTIONS and FUNCTIONS[value.function].result != "real":
                return _of_call(value.function, *map(self.range_of, value.args))
        return ANY

    def _of_product(self, atoms: Monomial) -> Range:
        whole = reduce(_times, map(self.range_of, atoms)) if atoms else Range(1, 1)
        if not self.sizes:
            return whole
        factors = Counter(atoms)
        counted = max((factors & Counter(size) for size in self.sizes), key=Counter.total)
        limited = reduce(_times, map(self.range_of, (factors - counted).elements()), Range(0, MAX_ELEMENTS))
        return Range(max(whole.low, limited.low), min(whole.high, limited.high))


def _of_call(function: str, *args: Range) -> Range:
    match function, args:
        case "signed", [a]:
            return a
        case "min", [a, b]:
            return Range(min(a.low, b.low), min(a.high, b.high))
        case "max", [a, b]:
            return Range(max(a.low, b.low), max(a.high, b.high))
        case "select", [condition, a, b]:
            surely, possibly = _truth(condition)
            return a if surely else _hull(*a, *b) if possibly else b
        case (("floordiv" | "ceildiv" | "mod" | "align"), [a, b]):
            return _of_division(function, a, b)
        case "shl", [a, bits]:
            is_legal = bits.within(Range(0, 64))  # any other shift gives 0
            return _times(a, Range(2**bits.low, 2**bits.high) if is_legal else Range(0, 2**64))
        case "log2ceil", [a]:
            return Range(*(end if end == math.inf else int(max(end - 1, 0)).bit_length() for end in a))
        case "wrap32", [a]:
            return a if a.within(I32) else I32
        case "f32_bits", _:
            return I32
        case "to_int", _:
            return Range(-(2**62), 2**62)
        case "le", [a, b]:
            return Range(int(a.high <= b.low), int(a.low <= b.high))
        case "lt", [a, b]:
            return Range(int(a.high < b.low), int(a.low < b.high))
        case "eq", [a, b]:
            return Range(int(a.low == a.high == b.low == b.high), int(a.low <= b.high and b.low <= a.high))
        case "not", [a]:
            surely, possibly = _truth(a)
            return Range(1 - possibly, 1 - surely)
        case (("and" | "or"), _):
            lows, highs = zip(*map(_truth, args), strict=True)
            return Range(min(lows), min(highs)) if function == "and" else Range(max(lows), max(highs))
    return {"bool": _CONDITION, "index": _NATURAL}.get(FUNCTIONS[function].result, ANY)


def _of_division(function: str, a: Range, b: Range) -> Range:
    if b.low < 0 or b.high < 1:  # then all that is known is a size
        dividend, divisor = max(-a.low, a.high), max(-b.low, b.high)
        size = {"mod": divisor, "align": dividend + divisor}.get(function, dividend)
        return Range(-size, size)
    if b.low == 0:  # dividing by 0 gives 0
        return _hull(0, *_of_division(function, a, Range(1, b.high)))
    if function == "mod":
        if a.low < 0:
            return Range(0, b.high - 1)
        return a if a.high < b.low else Range(0, min(a.high, b.high - 1))
    if function == "align":
        multiple = _times(_of_division("ceildiv", a, b), b)
        return Range(max(multiple.low, a.low), min(multiple.high, a.high + b.high - 1))
    # An infinite dividend stays so, and an infinite divisor acts as any that is larger than the dividend.
    divide = FUNCTIONS[function].evaluate
    return _hull(*(x if math.isinf(x) else divide(x, min(y, 2 * _FAR)) for x in a for y in b))


def _truth(condition: Range) -> Range:
    return Range(int(not condition.low <= 0 <= condition.high), int(condition != (0, 0)))


def _scaled(a: Range, factor: int) -> Range:
    return a if factor == 1 else _times(_hull(factor), a)


def _times(a: Range, b: Range) -> Range:
    return _hull(*(x * y if x and y else 0 for x in a for y in b))


def _hull(*ends: End) -> Range:
    low, high = min(ends), max(ends)
    if low >= -_FAR and high <= _FAR:
        return Range(low, high)
    return Range(
        min(low, _FAR) if low >= -_FAR else -math.inf, max(high, -_FAR) if high <= _FAR else math.inf
    )
