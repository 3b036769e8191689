"""Element-wise functions as the fewest primitives that are accurate to 1e-5.

The figure beside each is its vector cycles for 64 elements. It counts `a + x * constant` as one Axpy, so
the formulas keep that form, with `a` not used again. Fitted coefficients are minimax for the function's
error bound, and the bound is met even if Exp, Ln, Div and Sqrt are each a whole ulp off.
"""

import math
from collections.abc import Callable

from ascdsl.passes.tensor.decompose.powers import power
from ascdsl.passes.tensor.decompose.waves import sine
from ascdsl.passes.tensor.patterns import Pattern
from ascdsl.passes.tensor.terms import Term


def _sigmoid(x: Term) -> Term:  # 6
    e = x.map("minimum", 30).map("exp")
    return e / (e + 1)


def gated(x: Term, negated_gate: Term) -> Term:  # 5
    """`x * sigmoid(gate)`."""
    return x / (negated_gate.map("exp") + 1)


def _gelu_tanh(x: Term) -> Term:  # 9
    slope = -2 * math.sqrt(2 / math.pi)
    return gated(x, (x * x * (0.044715 * slope) + slope) * x)


def _gelu(x: Term) -> Term:  # 14
    """`relu(x) - |x| Q(|x|)`, with the normal distribution's tail Q fitted as a bell over a parabola."""
    size = x.map("minimum", 16).map("abs")  # Q(16) is 0, and +inf must not multiply that
    offset = size + -0.16050453
    square = offset * offset
    bell = (square * -0.50567764).map("exp")
    tail = size * bell / (square + 3.5996970 + size * 3.8005945)
    return x.map("relu") + tail * -1.8364768


def erfc(size: Term) -> Term:  # 10
    """For no negative argument: the exponential of a quintic, which takes 8 steps to Horner's 9."""
    inner = size + -2.7210251
    outer = inner * inner + 5.9922727
    quartic = outer * outer * -0.0018154878 + -0.80256921 + size * -0.90148540
    return (quartic * size).map("exp")


def _limited(line: Term, negated_limit: Term) -> Term:
    """An odd `f(x)`, from its tangent at 0 and a formula for `-f(|x|)` that is too coarse near 0.

    The caller keeps that `|x|` above a threshold below which the tangent is accurate. Clamping the tangent to
    `-f(|x|)..f(|x|)` then leaves it alone near 0, and elsewhere gives `f(|x|)` the sign of `x`.
    """
    return line.map("clamp", negated_limit, -negated_limit)


def _tanh(x: Term) -> Term:  # 12
    e = (x.map("abs").map("maximum", 0.0043) * -2).map("exp")
    return _limited(x, (e + -1) / (e + 1))


def _erf(x: Term) -> Term:  # 17
    rest = erfc(x.map("abs").map("maximum", 0.007))
    return _limited(x * (2 / math.sqrt(math.pi) * (1 - 8e-6)), rest + -1)


def _expm1(x: Term) -> Term:  # 9
    far = x.map("exp") + -1
    square = x * x
    is_near = square.map("lt", 0.0016)
    return is_near.map("where", x + (x + 3) * square * (1 / 6), far)


def _log1p(x: Term) -> Term:  # 8
    """`log(1 + x)`, and what rounding `1 + x` lost. Above 1 that is too little to matter."""
    small = x.map("minimum", 1)
    return (x + 1).map("log") + (small - (small + 1 + -1))


def _softplus(x: Term) -> Term:  # 10
    """The largest of three lower bounds, each of which is accurate somewhere."""
    e = x.map("minimum", 20).map("exp")
    middle = (e + (1 - 2.0**-24)).map("log")  # with 1, the sum could round up
    low = e + e * e * -0.49645
    return middle.map("maximum", low).map("maximum", x)


def _sign(x: Term) -> Term:  # 4
    stretched = x * 2.0**127 * 2.0**22 if x.dtype == "f32" else x  # takes 2^-149 to 1
    return stretched.map("clamp", -1, 1)


_EXPANSIONS: dict[str, Callable[..., Term]] = {
    "neg": lambda x: -x,
    "sign": _sign,
    "clamp": lambda x, low, high: x.map("maximum", low).map("minimum", high),
    "isnan": lambda x: ~x.map("eq", x),
    "isinf": lambda x: x.map("abs").map("eq", math.inf),
    "isfinite": lambda x: x.map("abs").map("lt", math.inf),
    "ne": lambda a, b: ~a.map("eq", b),
    "rsqrt": lambda x: 1 / x.map("sqrt"),
    "exp2": lambda x: (x * math.log(2)).map("exp"),
    "log2": lambda x: x.map("log") * (1 / math.log(2)),
    "log10": lambda x: x.map("log") * (1 / math.log(10)),
    "pow": power,
    "expm1": _expm1,
    "log1p": _log1p,
    "softplus": _softplus,
    "sigmoid": _sigmoid,
    "sin": lambda x: sine(x, quarter_turns=0),
    "cos": lambda x: sine(x, quarter_turns=1),
    "tanh": _tanh,
    "erf": _erf,
    "gelu": _gelu,
    "gelu_tanh": _gelu_tanh,
}


class ExpandFunction(Pattern):
    roots = frozenset(_EXPANSIONS)

    def rewrite(self, root: Term) -> Term:
        return _EXPANSIONS[root.function](*root.operands)
