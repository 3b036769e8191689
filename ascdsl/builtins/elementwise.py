"""The element-wise functions of the language and of the IR.

A record here gives a function its op, its call in the language, its reference, its tolerance in `diff`
and its place in the fuzzer. Unless the chip has it, it also needs an expansion in
`passes/tensor/decompose/functions.py`.
"""

import math
import operator
from collections.abc import Callable
from functools import partial
from typing import Any

from ascdsl.builtins import host
from ascdsl.builtins.meanings import erf, erfc, np, sigmoid
from ascdsl.builtins.record import Accuracy, Builtin, Monotonicity
from ascdsl.symbolic import expr
from ascdsl.symbolic.expr import Int, call, real

F32, I32, BOOL = ("f32",), ("i32",), ("bool",)
WHOLE = ("i32", "i64")
NUMBER, BITS = F32 + WHOLE, BOOL + WHOLE
NUMBER32, BITS32 = F32 + I32, BOOL + I32
LARGEST_ANGLE = 2**24  # beyond it, f32 cannot even hold each whole number

RISES = Monotonicity(rises=True)
RISES_FROM_0 = Monotonicity(rises=True, start=0)
FALLS = Monotonicity()

USUAL = Accuracy()
_ARITHMETIC = Accuracy(2.0**-21)  # a few roundings, because constant factors may be merged
_DIVISION = Accuracy(2.0**-20)  # it may be a product with a reciprocal that is subnormal
_FLUSHES = Accuracy(absolute=2.0**-126)  # a subnormal result may be 0
_FADES = Accuracy(absolute=2.0**-30)  # its tail towards 0 is not followed to the end
_GELU = Accuracy(absolute=1e-6)
_WAVE = Accuracy(0, 1e-6)
_ROOT = Accuracy(is_generous=True)


def _real(
    name: str,
    meaning: Callable[..., Any],
    on_host: Callable[..., Any] | None,
    accuracy: Accuracy | None,
    monotonicity: Monotonicity,
    **others: Any,
) -> Builtin:
    """A function of one float."""
    return Builtin(
        name, "x", F32, meaning, {"f32": on_host} if on_host else {}, accuracy, monotonicity, **others
    )


def _wave(name: str) -> Builtin:
    def meaning(x: Any) -> Any:
        return np.where(np.abs(x) <= LARGEST_ANGLE, getattr(np, name)(x), np.nan)

    def on_host(x: Int) -> Int:
        is_legal = host.le(call("fabs", x), real(LARGEST_ANGLE))
        return expr.select(is_legal, call(f"f{name}", x), real(math.nan))

    return Builtin(name, "x", F32, meaning, {"f32": on_host}, _WAVE)


def _rounding(name: str, meaning: Callable[..., Any]) -> Builtin:
    return _real(
        name, meaning, host.function(f"f{name}"), None, RISES, primitive=F32, rounds=True, jumps=True
    )


def _comparison(
    name: str, on_reals: Callable[..., Any], on_integers: Callable[..., Any], **others: Any
) -> Builtin:
    formulas = {"f32": on_reals, "i32": on_integers}
    return _operator(
        name, "x y", NUMBER, getattr(operator, name), formulas, returns="bool", jumps=True, **others
    )


_operator = _internal = partial(Builtin, has_call=False)

# fmt: off
_ARITHMETIC_OPERATORS = (
    _operator("add", "x y", NUMBER, operator.add, {"f32": host.add, "i32": operator.add}, _ARITHMETIC,
              primitive=NUMBER32, commutes=True, wraps=True),
    _operator("sub", "x y", NUMBER, operator.sub, {"f32": host.function("fsub"), "i32": operator.sub},
              _ARITHMETIC, primitive=NUMBER32, wraps=True),
    _operator("mul", "x y", NUMBER, operator.mul, {"f32": host.mul, "i32": operator.mul}, _ARITHMETIC,
              primitive=NUMBER32, commutes=True, wraps=True),
    # `div` may become a product with a reciprocal, and `true_div` never does.
    _operator("div", "x y", F32, operator.truediv, {"f32": host.div}, _DIVISION, primitive=F32),
    _internal("true_div", "x y", F32, operator.truediv, {"f32": host.div}, _DIVISION, primitive=F32),
    # Both round down, and give 0 for a divisor of 0.
    _operator("floor_div", "x y", WHOLE, operator.floordiv, {"i32": expr.floordiv}, keeps_u8=True),
    _operator("mod", "x y", WHOLE, operator.mod, {"i32": expr.mod}, keeps_u8=True),
    _operator("neg", "x", NUMBER, operator.neg, {"f32": host.neg, "i32": operator.neg}, monotonicity=FALLS),
    Builtin("pow", "x y", F32, lambda x, y: np.power(x, y), {"f32": host.function("fpow")},
            Accuracy(1e-4, 2.0**-126)),
)

_FUNCTIONS_OF_A_FLOAT = (
    # The name, the meaning, the host's formula, the accuracy and the monotonicity.
    _real("exp", lambda x: np.exp(x), host.function("fexp"), _FLUSHES, RISES, primitive=F32),
    _real("exp2", lambda x: np.exp2(x), lambda x: call("fpow", real(2), x), _FLUSHES, RISES),
    _real("expm1", lambda x: np.expm1(x), host.function("fexpm1"), USUAL, RISES),
    _real("log", lambda x: np.log(x), host.function("flog"), USUAL, RISES_FROM_0, primitive=F32),
    _real("log2", lambda x: np.log2(x), host.function("flog2"), USUAL, RISES_FROM_0),
    _real("log10", lambda x: np.log10(x), host.function("flog10"), USUAL, RISES_FROM_0),
    _real("log1p", lambda x: np.log1p(x), host.function("flog1p"), USUAL, Monotonicity(rises=True, start=-1)),
    _real("sqrt", lambda x: np.sqrt(x), host.function("fsqrt"), _ROOT, RISES_FROM_0, primitive=F32),
    _real("rsqrt", lambda x: 1 / np.sqrt(x), lambda x: host.div(host.ONE, call("fsqrt", x)), _ROOT,
          Monotonicity(start=0)),
    _real("tanh", lambda x: np.tanh(x), host.function("ftanh"), USUAL, RISES),
    _real("erf", erf, host.function("ferf"), USUAL, RISES),
    _real("sigmoid", sigmoid, host.sigmoid, _FADES, RISES),
    _real("softplus", lambda x: np.maximum(x, 0) + np.log1p(np.exp(-np.abs(x))), host.softplus, _FADES,
          RISES),
    _real("silu", lambda x: x * sigmoid(x), lambda x: host.mul(x, host.sigmoid(x)), _FADES,
          Monotonicity(turns=(-1.2784645,))),
    # Neither meaning is written with `1 + erf` or `1 + tanh`, which cancel for negative x.
    _real("gelu", lambda x: x * erfc(x * -math.sqrt(0.5)) / 2, host.gelu, _GELU,
          Monotonicity(turns=(-0.7517915,))),
    _real("gelu_tanh", lambda x: x * sigmoid(2 * math.sqrt(2 / math.pi) * (x + 0.044715 * x * x * x)),
          host.gelu_tanh, _GELU, Monotonicity(turns=(-0.7524614,)), has_call=False),
    _real("isnan", lambda x: np.isnan(x), lambda x: expr.negate(host.eq(x, x)), None, Monotonicity(),
          returns="bool"),
    _real("isinf", lambda x: np.isinf(x), lambda x: host.eq(call("fabs", x), expr.INFINITY), None,
          Monotonicity(turns=(0,)), returns="bool"),
    _real("isfinite", lambda x: np.isfinite(x), lambda x: host.lt(call("fabs", x), expr.INFINITY), None,
          Monotonicity(turns=(0,)), returns="bool"),
    _wave("sin"),
    _wave("cos"),
    _rounding("floor", lambda x: np.floor(x)),
    _rounding("ceil", lambda x: np.ceil(x)),
    _rounding("rint", lambda x: np.rint(x)),
    _rounding("trunc", lambda x: np.trunc(x)),
)

_CHOICES = (
    Builtin("abs", "x", NUMBER, abs, {"f32": host.function("fabs"), "i32": lambda x: expr.maximum(x, -x)},
            monotonicity=Monotonicity(turns=(0,)), primitive=F32),
    Builtin("sign", "x", NUMBER, lambda x: np.sign(x),
            {"f32": host.sign, "i32": lambda x: expr.minimum(expr.maximum(x, -1), 1)},
            monotonicity=RISES, jumps=True),
    # Beside a plain 0, NumPy 1 would widen a scalar i32.
    Builtin("relu", "x", NUMBER, lambda x: np.maximum(x, x.dtype.type(0)),
            {"f32": lambda x: host.maximum(x, host.ZERO), "i32": lambda x: expr.maximum(x, 0)},
            monotonicity=RISES, primitive=NUMBER32),
    Builtin("maximum", "x y", NUMBER, lambda x, y: np.maximum(x, y),
            {"f32": host.maximum, "i32": expr.maximum},
            monotonicity=RISES, primitive=NUMBER32, commutes=True, keeps_u8=True),
    Builtin("minimum", "x y", NUMBER, lambda x, y: np.minimum(x, y),
            {"f32": host.minimum, "i32": expr.minimum},
            monotonicity=RISES, primitive=NUMBER32, commutes=True, keeps_u8=True),
    Builtin("clamp", "x lo hi", NUMBER, lambda x, lo, hi: np.minimum(np.maximum(x, lo), hi),
            {"f32": lambda x, lo, hi: host.minimum(host.maximum(x, lo), hi),
             "i32": lambda x, lo, hi: expr.minimum(expr.maximum(x, lo), hi)},
            monotonicity=RISES, keeps_u8=True),
    # Select is not known to keep the bits of an integer.
    Builtin("where", "condition x y", NUMBER + BOOL, lambda condition, x, y: np.where(condition, x, y),
            {"f32": expr.select, "i32": expr.select,
             "bool": lambda c, x, y: expr.either(expr.every(c, x), expr.every(expr.negate(c), y))},
            conditions=1, primitive=F32, keeps_u8=True),
)

# The chip orders only floats, and its `!=` is false for NaN.
_COMPARISONS = (
    _comparison("lt", host.lt, expr.lt, primitive=F32),
    _comparison("le", host.le, expr.le, primitive=F32),
    _comparison("gt", lambda x, y: host.lt(y, x), lambda x, y: expr.lt(y, x), primitive=F32),
    _comparison("ge", lambda x, y: host.le(y, x), lambda x, y: expr.le(y, x), primitive=F32),
    _comparison("eq", host.eq, expr.eq, primitive=NUMBER32, commutes=True),
    _comparison("ne", lambda x, y: expr.negate(host.eq(x, y)), expr.ne, commutes=True),
)

_BITWISE = (
    _operator("and", "x y", BITS, operator.and_, {"bool": expr.every, "i32": host.bitwise_and},
              primitive=BITS32, commutes=True, wraps=True, keeps_u8=True),
    _operator("or", "x y", BITS, operator.or_, {"bool": expr.either, "i32": host.bitwise_or},
              primitive=BITS32, commutes=True, wraps=True, keeps_u8=True),
    _operator("xor", "x y", BITS, operator.xor, {"bool": expr.ne, "i32": host.bitwise_xor},
              commutes=True, wraps=True, keeps_u8=True),
    _operator("not", "x", BITS, operator.invert, {"bool": expr.negate, "i32": lambda x: -1 - x},
              monotonicity=FALLS, primitive=BITS32),
    # Shifting right keeps the sign. A count that is negative, or no less than the width, moves every bit out.
    # The chip shifts only by a constant.
    _operator("shift_left", "x bits", WHOLE, operator.lshift, {"i32": host.function("shl")}, primitive=I32),
    _operator("shift_right", "x bits", WHOLE, operator.rshift, {"i32": host.shift_right}, primitive=I32,
              keeps_u8=True),
    _internal("low_word", "x", ("i64",), lambda x: x.astype(np.int32), returns="i32", primitive=("i64",)),
    _internal("high_word", "x", ("i64",), lambda x: (x >> np.int64(32)).astype(np.int32), returns="i32",
              primitive=("i64",)),
    # The i64 with this low word and this high word.
    _internal("join_words", "low high", I32,
              lambda low, high: high.astype(np.int64) << 32 | low.astype(np.uint32),
              returns="i64", primitive=I32),
)
# fmt: on

ELEMENTWISE = {
    builtin.name: builtin
    for builtin in (*_ARITHMETIC_OPERATORS, *_FUNCTIONS_OF_A_FLOAT, *_CHOICES, *_COMPARISONS, *_BITWISE)
}
