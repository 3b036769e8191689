"""The element-wise functions on scalars, as expressions for the host. Names are the tensor dialect's."""

import math
from collections.abc import Callable
from functools import partial

from ascdsl.symbolic import expr
from ascdsl.symbolic.expr import Int, call, real, select

Formula = Callable[..., Int]

_add, _mul, _div = (partial(call, name) for name in ("fadd", "fmul", "fdiv"))
_ZERO, _ONE = real(0), real(1)


def _neg(x: Int) -> Int:
    return _mul(real(-1), x)


def _sigmoid(x: Int) -> Int:
    return _div(_ONE, _add(_ONE, call("fexp", _neg(x))))


def _gelu_tanh(x: Int) -> Int:
    cubic = _add(x, _mul(real(0.044715), call("fpow", x, real(3))))
    return _mul(x, _sigmoid(_mul(real(2 * math.sqrt(2 / math.pi)), cubic)))


def _comparisons(lt: Formula, le: Formula, eq: Formula) -> dict[str, Formula]:
    return {
        "lt": lt,
        "le": le,
        "eq": eq,
        "gt": lambda a, b: lt(b, a),
        "ge": lambda a, b: le(b, a),
        "ne": lambda a, b: expr.negate(eq(a, b)),
    }


def bitwise(function: str, a: Int, b: Int) -> "Int | None":
    """`and` or `or` of integers. The host has neither, so one must be a constant mask."""
    value, mask = (a, b) if isinstance(b, int) else (b, a)
    if not isinstance(mask, int) or not (isinstance(value, int) or abs(mask) < 2**62):
        return None
    # A run of ones from bit `i` up to bit `j` keeps `value % 2**j - value % 2**i`.
    edges = [((mask >> bit - 1 & 1) - (mask >> bit & 1), 2**bit) for bit in range(1, 64)]
    common = value * (mask < 0) + expr.total(sign * (value % power) for sign, power in edges if sign)
    return common if function == "and" else value + mask - common


_DIRECT = "add sub mul div pow abs sqrt exp expm1 log log2 log10 log1p tanh erf floor ceil rint trunc"

ON_HOST: dict[str, dict[str, Formula]] = {
    "f32": {
        **{name: partial(call, "f" + name) for name in _DIRECT.split()},
        **_comparisons(*(partial(call, name) for name in ("flt", "fle", "feq"))),
        "neg": _neg,
        "maximum": partial(call, "fmax"),
        "minimum": partial(call, "fmin"),
        "relu": lambda x: call("fmax", x, _ZERO),
        "clamp": lambda x, low, high: call("fmin", call("fmax", x, low), high),
        "sign": lambda x: select(call("flt", _ZERO, x), _ONE, select(call("flt", x, _ZERO), real(-1), x)),
        "isnan": lambda x: expr.negate(call("feq", x, x)),
        "exp2": lambda x: call("fpow", real(2), x),
        "rsqrt": lambda x: _div(_ONE, call("fsqrt", x)),
        "sigmoid": _sigmoid,
        "silu": lambda x: _mul(x, _sigmoid(x)),
        "gelu": lambda x: _mul(_mul(real(0.5), x), _add(_ONE, call("ferf", _mul(x, real(0.5**0.5))))),
        "gelu_tanh": _gelu_tanh,
        "softplus": lambda x: _add(
            call("fmax", x, _ZERO), call("flog1p", call("fexp", _neg(call("fabs", x))))
        ),
        "where": select,
    },
    "i32": {
        **_comparisons(expr.lt, expr.le, expr.eq),
        "add": lambda a, b: a + b,
        "sub": lambda a, b: a - b,
        "mul": lambda a, b: a * b,
        "neg": lambda a: -a,
        "not": lambda a: -1 - a,
        "maximum": expr.maximum,
        "minimum": expr.minimum,
        "abs": lambda a: expr.maximum(a, -a),
        "relu": lambda a: expr.maximum(a, 0),
        "clamp": lambda a, low, high: expr.minimum(expr.maximum(a, low), high),
        "sign": lambda a: expr.minimum(expr.maximum(a, -1), 1),
        "where": select,
    },
    "bool": {"and": expr.every, "or": expr.either, "not": expr.negate, "where": select},
}
