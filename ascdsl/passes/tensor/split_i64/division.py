"""`//` and `%` of i64: long division, by digits of 16 bits that are estimated in f32.

A digit may be a little off, or negative. The remainder is exact all the same, so the next digit makes up for
it. Digits that the operands' ranges rule out are skipped.
"""

from ascdsl.analysis.magnitudes import Magnitude
from ascdsl.passes.tensor.legalize.division import ESTIMATE_LIMIT, exponent_of, reciprocal
from ascdsl.passes.tensor.split_i64.words import Words
from ascdsl.passes.tensor.terms import Term

_LARGEST_DIGIT = 2 * ESTIMATE_LIMIT


def divided(dividend: Term, by: Term) -> tuple[Words, Words]:
    """The quotient and the remainder."""
    rest, divisor, known = Words.of(dividend), Words.of(by), by.magnitude
    if (bits := exponent_of(divisor.literal)) is not None:
        return rest >> rest.word(bits), rest.bitwise("and", rest.number(2**bits - 1))
    real = divisor.approximate()
    inverse = reciprocal(real, known.holds(0)).named("inverse")
    digits = dict.fromkeys((48, 32, 16, 0), rest.word(0))
    for place in digits:
        if place == 0 or dividend.magnitude.most > known.least * 2 ** (place + 1):
            digits[place] = _digit(rest, inverse, place)
            rest -= Words.widening(digits[place]) * (divisor << rest.word(place))
    if divisor.fits:
        rest = Words.widening(rest.low)

    # The last digit was rounded to nearest, so the remainder is small enough but may have the wrong sign.
    rounded_up = rest.high >> 31 if known.low > 0 else -(rest.approximate() * real).map("lt", 0).cast("i32")
    last = digits[0] + rounded_up.named("rounded_up")
    carried = (digits[16] + (last >> 16)) >> 16
    quotient = Words((digits[16] << 16) + last, (digits[48] << 16) + digits[32] + carried)
    rest += divisor.masked(rounded_up)
    return quotient, rest.masked(real.map("eq", 0).cast("i32") + -1) if known.holds(0) else rest


def _digit(rest: Words, inverse: Term, place: int) -> Term:
    """All but the last are truncated, so that the remainder never grows. The first two need only one word."""
    if place >= 32:
        estimate = rest.high.cast("f32") * (inverse * 2.0 ** (32 - place))
    else:
        estimate = rest.approximate() * (inverse * 2.0**-place)
    digit = (estimate if place else estimate.map("rint")).cast("i32").named("digit")
    digit.magnitudes.assume(digit.value, Magnitude.of_integers(-_LARGEST_DIGIT, _LARGEST_DIGIT))
    return digit
