"""`x ** y`, with NumPy's special cases."""

import math

from ascdsl.passes.tensor.terms import Term

_LARGEST_PRODUCT = 64  # the highest power worked out by multiplying


def power(x: Term, y: Term) -> Term:
    base, exponent = x.literal, y.literal
    if exponent == 0 or base == 1:
        return x.constant(1.0)
    if exponent is not None and math.isfinite(exponent):
        return _literal_power(x, exponent)
    if base is not None and 0 < base < math.inf:
        return (y * math.log(base)).map("exp")
    return _any_power(x, y)


def _literal_power(x: Term, exponent: float) -> Term:
    if exponent % 1 == 0:
        if abs(exponent) > _LARGEST_PRODUCT:
            size = _positive_power(x.map("abs"), exponent)
            return x.map("lt", 0).map("where", -size, size) if exponent % 2 else size
        # The reciprocal first, or a power could overflow on the way to a finite result.
        return _product(x if exponent > 0 else 1 / x, int(abs(exponent)))
    if exponent == 0.5:
        return x.map("sqrt")  # as NumPy has it, with NaN for -inf
    if x.magnitude.low < 0:
        x = (~x.map("eq", -math.inf)).map("where", x, math.inf)  # the one negative base with a power
    return _positive_power(x, exponent)


def _positive_power(x: Term, exponent: float) -> Term:
    return (x.map("log") * exponent).map("exp")


def _product(x: Term, count: int) -> Term:
    if count == 1:
        return x
    half = _product(x, count // 2)
    return half * half * x if count % 2 else half * half


def _any_power(x: Term, y: Term) -> Term:
    signed = x.magnitude.low < 0
    logarithm = (x.map("abs") if signed else x).map("log")
    # `x ** 0`, `1 ** y` and `(-1) ** inf` are 1, where the product would be NaN.
    is_one = y.map("eq", 0) | x.map("eq", 1)
    if signed:
        is_one |= x.map("eq", -1) & y.map("eq", y)
    size = (~is_one).map("where", logarithm * y, 0).map("exp")
    if not signed:
        return size
    half = y * 0.5
    is_negative, is_whole = x.map("lt", 0), y.map("rint").map("eq", y)
    is_odd = is_whole & ~half.map("rint").map("eq", half)
    result = (is_negative & is_odd).map("where", -size, size)
    return (is_whole | ~is_negative | x.map("eq", -math.inf)).map("where", result, math.nan)
