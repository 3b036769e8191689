"""What the records' host formulas are written in: expressions over doubles and unbounded integers."""

import math
from collections.abc import Callable
from functools import partial

from ascdsl.symbolic import expr
from ascdsl.symbolic.expr import Int, call, real, select

ZERO, ONE = real(0), real(1)


def function(name: str) -> Callable[..., Int]:
    """One of `symbolic.functions.FUNCTIONS`."""
    return partial(call, name)


add, mul, div = function("fadd"), function("fmul"), function("fdiv")
maximum, minimum = function("fmax"), function("fmin")
lt, le, eq = function("flt"), function("fle"), function("feq")


def neg(x: Int) -> Int:
    return mul(real(-1), x)


def sign(x: Int) -> Int:
    return select(lt(ZERO, x), ONE, select(lt(x, ZERO), real(-1), x))


def sigmoid(x: Int) -> Int:
    return div(ONE, add(ONE, call("fexp", neg(x))))


def softplus(x: Int) -> Int:
    return add(maximum(x, ZERO), call("flog1p", call("fexp", neg(call("fabs", x)))))


def gelu(x: Int) -> Int:
    return mul(mul(real(0.5), x), add(ONE, call("ferf", mul(x, real(0.5**0.5)))))


def gelu_tanh(x: Int) -> Int:
    cubic = add(x, mul(real(0.044715), call("fpow", x, real(3))))
    return mul(x, sigmoid(mul(real(2 * math.sqrt(2 / math.pi)), cubic)))


def bitwise_and(a: Int, b: Int) -> Int | None:
    """The host has no such operator, so one of the integers must be a constant mask."""
    value, mask = (a, b) if isinstance(b, int) else (b, a)
    if not isinstance(mask, int) or not (isinstance(value, int) or abs(mask) < 2**62):
        return None
    # A run of ones from bit `i` up to bit `j` keeps `value % 2**j - value % 2**i`.
    edges = [((mask >> bit - 1 & 1) - (mask >> bit & 1), 2**bit) for bit in range(1, 64)]
    return value * (mask < 0) + expr.total(edge * (value % power) for edge, power in edges if edge)


def bitwise_or(a: Int, b: Int) -> Int | None:
    common = bitwise_and(a, b)
    return None if common is None else a + b - common


def bitwise_xor(a: Int, b: Int) -> Int | None:
    common = bitwise_and(a, b)
    return None if common is None else a + b - 2 * common


def shift_right(a: Int, bits: Int) -> Int:
    """Of an i32, so any count from 31 on leaves only the sign."""
    return a // call("shl", 1, select(expr.lt(bits, 0), 31, expr.minimum(bits, 31)))
