"""An i64 as two i32 words, with Python's operators. All arithmetic wraps at 64 bits."""

from __future__ import annotations

from dataclasses import dataclass

from xdsl.ir import SSAValue

from ascdsl.builtins import ELEMENTWISE
from ascdsl.dtypes import INTEGERS, integer_range
from ascdsl.passes.tensor.legalize.division import exponent_of
from ascdsl.passes.tensor.simplify.constants import folded
from ascdsl.passes.tensor.terms import Operand, Term

LOWEST, HIGHEST = integer_range("i32")
_NEUTRAL = {"add": 0, "sub": 0, "mul": 1, "and": -1, "or": 0, "xor": 0, "shift_left": 0, "shift_right": 0}
_ABSORBING = {"mul": 0, "and": 0, "or": -1}
_FLOAT_PRODUCTS = 2**52  # up to here, a product in f32 is off by less than half of 2^32


class Word(Term):
    """A term that is simplified as it is built, so that a constant word shortens a formula."""

    def beside(self, value: SSAValue) -> Word:
        return Word(value, self.builder, self.magnitudes)

    def _build(self, function: str, *operands: Operand) -> Term:
        if self.dtype != "i32":
            return super()._build(function, *operands)
        terms = [each if isinstance(each, Term) else self.constant(each, "i32") for each in operands]
        for x, known in [terms, terms[::-1]][: 1 + ELEMENTWISE[function].commutes] if terms[1:] else ():
            if known.literal is not None and known.literal == _NEUTRAL.get(function):
                return x
            if known.literal is not None and known.literal == _ABSORBING.get(function):
                return known
        if function == "shift_left" and (terms[1].literal or 0) >= 32:
            return self.constant(0, "i32")
        return folded(function, terms) or super()._build(function, *terms)


def fits(x: Term) -> bool:
    """Whether i32 holds every element."""
    return x.magnitude.within(LOWEST, HIGHEST)


@dataclass(frozen=True)
class Words:
    low: Term
    high: Term
    fits: bool = False  # the high word only repeats the sign of the low one

    @staticmethod
    def of(x: Term) -> Words:
        x = Word(x.value, x.builder, x.magnitudes)
        match x:
            case Term("join_words", [low, high]):
                pass
            case Term("cast", [narrow]) if narrow.dtype in (*INTEGERS, "bool"):
                return Words.widening(narrow.cast("i32"))
            case _:
                low, high = x.map("low_word"), x.map("high_word")
        return Words.widening(low.known_as(x)) if fits(x) else Words(low, high)

    @staticmethod
    def widening(low: Term) -> Words:
        return Words(low, low.constant(0, "i32") if low.magnitude.low >= 0 else low >> 31, fits=True)

    @property
    def literal(self) -> int | None:
        low, high = self.low.literal, self.high.literal
        return None if low is None or high is None else int(high) * 2**32 + int(low) % 2**32

    @property
    def excess(self) -> Term:
        """The number is `excess * 2^32 + low`, with the low word read as signed."""
        return self.word(0) if self.fits else self.high - (self.low >> 31)

    def word(self, number: int) -> Term:
        return self.low.constant(number, "i32")

    def number(self, number: int) -> Words:
        return Words.of(self.low.constant(number, "i64"))

    def joined(self) -> Term:
        return self.low.cast("i64") if self.fits else self.low.map("join_words", self.high)

    def approximate(self) -> Term:
        """As f32, within two ulp. The sum is made in floats, as `excess` wraps for the largest numbers."""
        if self.fits:
            return self.low.cast("f32")
        return (self.high.cast("f32") - (self.low >> 31).cast("f32")) * 2.0**32 + self.low.cast("f32")

    def bitwise(self, function: str, *others: Words) -> Words:
        return Words(
            self.low.map(function, *(other.low for other in others)),
            self.high.map(function, *(other.high for other in others)),
        )

    def masked(self, mask: Term) -> Words:
        """Zero where the mask is 0, and unchanged where it is -1."""
        return Words(self.low & mask, self.high & mask)

    def chosen(self, condition: Term, otherwise: Words) -> Words:
        return Words(
            condition.map("where", self.low, otherwise.low), condition.map("where", self.high, otherwise.high)
        )

    def equals(self, other: Words) -> Term:
        """Unlike Compare, a subtraction can broadcast, and can read a word where it lies."""
        return (self.low - other.low | self.high - other.high).map("eq", 0)

    def is_below(self, other: Words) -> Term:
        below = self.high.map("lt", other.high)
        if other.low.literal == 0:
            return below
        return below | self.high.map("eq", other.high) & unsigned(self.low).map("lt", unsigned(other.low))

    def __add__(self, other: Words) -> Words:
        a, b = self.low, other.low
        low = a + b
        if 0 in (a.literal, b.literal):
            return Words(low, self.high + other.high)
        carry = (a & b | (a | b) & ~low) >> 31  # -1 or 0
        return Words(low, self.high + other.high - carry.named("carry"))

    def __sub__(self, other: Words) -> Words:
        a, b = self.low, other.low
        low = a - b
        if b.literal == 0:
            return Words(low, self.high - other.high)
        borrow = (~a & b | (~a | b) & low) >> 31  # -1 or 0
        return Words(low, self.high - other.high + borrow.named("borrow"))

    def __neg__(self) -> Words:
        return self.number(0) - self

    def __mul__(self, other: Words) -> Words:
        for x, factor in ((self, other), (other, self)):
            if factor.literal == -1:
                return -x
            if (bits := exponent_of(factor.literal)) is not None:
                return x << self.word(bits)
        low = self.low * other.low
        high = _high_product(self.low, other.low, low) + self.excess * other.low + self.low * other.excess
        return Words(low, high)

    def __lshift__(self, count: Term) -> Words:
        """By an i32 from 0 to 64. An i32 that is shifted by 32 or more loses every bit."""
        short, beyond = (32 - count).map("maximum", 0), (count - 32).map("maximum", 0)
        return Words(self.low << count, (self.excess << count) + (self.low >> short << beyond))

    def __rshift__(self, count: Term) -> Words:
        short, beyond = (32 - count).map("maximum", 0), (count - 32).map("maximum", 0)
        low = self.high if short.literal == 0 else (self.low >> count) + (self.excess << short)
        return Words(low >> beyond, self.high >> count)


def unsigned(word: Term) -> Term:
    """Ordered as the word is when it is read without a sign. Applied again, this gives the word back."""
    return word + LOWEST


def _high_product(a: Term, b: Term, low: Term) -> Term:
    """The high word of the product of two signed words, whose low word is given."""
    largest = a.magnitude.most * b.magnitude.most
    if largest <= HIGHEST:
        return low >> 31
    if largest <= _FLOAT_PRODUCTS:
        excess = (a.cast("f32") * b.cast("f32") - low.cast("f32")) * 2.0**-32
        return excess.map("rint").cast("i32") + (low >> 31)
    # Long multiplication, with two digits of 16 bits each.
    a0, a1, b0, b1 = a & 0xFFFF, a >> 16, b & 0xFFFF, b >> 16
    first = a1 * b0 + (a0 * b0 >> 16 & 0xFFFF)
    second = a0 * b1 + (first & 0xFFFF)
    return a1 * b1 + (first >> 16) + (second >> 16)
