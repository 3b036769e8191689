"""The functions that an expression may call, and what each computes.

Integers are 64-bit and reals are doubles. Every function is total: integer division by zero gives zero,
and real functions follow IEEE 754, so an expression may be evaluated before the guard that needs it.
"""

import math
import operator
import struct
from collections.abc import Callable
from dataclasses import dataclass
from typing import Any, Literal


@dataclass(frozen=True)
class Function:
    # An "index" is never negative. "same" is the type of the last argument.
    result: Literal["bool", "index", "int", "real", "same"]
    evaluate: Callable[..., Any]


def largest(low: int, high: int, holds: Callable[[int], bool]) -> int:
    """The search of `flow.largest`."""
    while low < high:
        middle = (low + high + 1) // 2
        low, high = (middle, high) if holds(middle) else (low, middle - 1)
    return low


def _divide(a: float, b: float) -> float:
    return a / b if b else a * math.copysign(math.inf, b)


def _exponential(function: Callable[[float], float]) -> Callable[[float], float]:
    return lambda x: _power(math.e, x) if x > 700 else function(x)


def _logarithm(function: Callable[[float], float], pole: float = 0.0) -> Callable[[float], float]:
    return lambda x: function(x) if x > pole else -math.inf if x == pole else math.nan


def _power(a: float, b: float) -> float:
    infinity = math.copysign(math.inf, a) if b % 2 == 1 else math.inf
    try:
        return math.pow(a, b)
    except OverflowError:
        return infinity
    except ValueError:
        return infinity if a == 0 else math.nan


def _integral(function: Callable[[float], int]) -> Callable[[float], float]:
    return lambda x: float(function(x)) if math.isfinite(x) else x


def _rounded(bits: int, lowest_exponent: int, highest_exponent: int) -> Callable[[float], float]:
    """Round to nearest even in a binary format with `bits` significant bits."""

    def rounded(x: float) -> float:
        if not math.isfinite(x) or abs(x) >= 2.0 ** (highest_exponent + 1):
            return x * math.inf
        step = 2.0 ** (max(math.frexp(x)[1] - 1, lowest_exponent) - bits + 1)
        result = round(x / step) * step
        return result if abs(result) < 2.0 ** (highest_exponent + 1) else x * math.inf

    return rounded


def _to_int(x: float) -> int:
    return 0 if math.isnan(x) else int(max(-(2.0**62), min(2.0**62, x)))


def _no_core() -> int:
    raise ValueError("core() has a value only inside a task")


_round_f32 = _rounded(24, -126, 127)

FUNCTIONS: dict[str, Function] = {
    # Integers. Division rounds down and a remainder has the divisor's sign, as in Python.
    "floordiv": Function("int", lambda a, b: a // b if b else 0),
    "ceildiv": Function("int", lambda a, b: -(-a // b) if b else 0),
    "mod": Function("int", lambda a, b: a % b if b else 0),
    "align": Function("int", lambda a, b: -(-a // b) * b if b else 0),
    "min": Function("int", min),
    "max": Function("int", max),
    "shl": Function("int", operator.lshift),
    "signed": Function("int", int),
    "wrap32": Function("int", lambda a: (a + 2**31) % 2**32 - 2**31),
    "log2ceil": Function("index", lambda a: max(a - 1, 0).bit_length()),
    # A 64-lane bitwise mask with the first `a` of every eight lanes on. Its type is u64.
    "block_lanes": Function("index", lambda a: (2**a - 1) * 0x0101010101010101),
    "core": Function("index", _no_core),
    # Conditions.
    "le": Function("bool", operator.le),
    "lt": Function("bool", operator.lt),
    "eq": Function("bool", operator.eq),
    "not": Function("bool", operator.not_),
    "and": Function("bool", lambda *all_of: all(all_of)),
    "or": Function("bool", lambda *any_of: any(any_of)),
    "select": Function("same", lambda condition, a, b: a if condition else b),
    # Conversions. On a core, only `to_real` of a value that fits i32 is legal; other reals are the host's.
    "to_real": Function("real", float),
    "to_int": Function("int", _to_int),  # truncates, saturates at +-2^62, and NaN gives 0
    "round_f32": Function("real", _round_f32),
    "round_f16": Function("real", _rounded(11, -14, 15)),
    "round_bf16": Function("real", _rounded(8, -126, 127)),
    "f32_bits": Function("int", lambda x: struct.unpack("<i", struct.pack("<f", _round_f32(x)))[0]),
    # Reals.
    "fadd": Function("real", operator.add),
    "fsub": Function("real", operator.sub),
    "fmul": Function("real", operator.mul),
    "fdiv": Function("real", _divide),
    "fpow": Function("real", _power),
    "fmax": Function("real", lambda a, b: a if a > b or math.isnan(a) else b),  # NaN wins
    "fmin": Function("real", lambda a, b: a if a < b or math.isnan(a) else b),
    "fabs": Function("real", abs),
    "fsqrt": Function("real", lambda x: math.sqrt(x) if x >= 0 else math.nan),
    "fexp": Function("real", _exponential(math.exp)),
    "fexpm1": Function("real", _exponential(math.expm1)),
    "flog": Function("real", _logarithm(math.log)),
    "flog2": Function("real", _logarithm(math.log2)),
    "flog10": Function("real", _logarithm(math.log10)),
    "flog1p": Function("real", _logarithm(math.log1p, pole=-1.0)),
    "ftanh": Function("real", math.tanh),
    "ferf": Function("real", math.erf),
    "ffloor": Function("real", _integral(math.floor)),
    "fceil": Function("real", _integral(math.ceil)),
    "frint": Function("real", _integral(round)),
    "ftrunc": Function("real", _integral(math.trunc)),
    "flt": Function("bool", operator.lt),
    "fle": Function("bool", operator.le),
    "feq": Function("bool", operator.eq),
}
