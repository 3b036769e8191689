"""The functions that an expression may call, and what each computes.

Integers are 64-bit and reals are doubles. Every function is total: integer division by zero gives zero,
as does a shift by less than 0 or more than 64, and real functions follow IEEE 754. So an expression may
be evaluated before the guard that needs it.
"""

import math
import operator
import struct
import sys
from collections.abc import Callable
from dataclasses import dataclass
from typing import Any, Literal


@dataclass(frozen=True)
class Function:
    arity: int  # -1 for any number of arguments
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


def _shift_left(a: int, bits: int) -> int:
    return a << bits if 0 <= bits <= 64 else 0


def _to_real(a: int) -> float:
    return float(a) if abs(a) <= sys.float_info.max else math.inf if a > 0 else -math.inf


def _to_int(x: float) -> int:
    return 0 if math.isnan(x) else int(max(-(2.0**62), min(2.0**62, x)))


def _no_core() -> int:
    raise ValueError("core() has a value only inside a task")


_round_f32 = _rounded(24, -126, 127)

FUNCTIONS: dict[str, Function] = {
    # Integers. Division rounds down and a remainder has the divisor's sign, as in Python.
    "floordiv": Function(2, "int", lambda a, b: a // b if b else 0),
    "ceildiv": Function(2, "int", lambda a, b: -(-a // b) if b else 0),
    "mod": Function(2, "int", lambda a, b: a % b if b else 0),
    "align": Function(2, "int", lambda a, b: -(-a // b) * b if b else 0),
    "min": Function(2, "int", min),
    "max": Function(2, "int", max),
    "shl": Function(2, "int", _shift_left),
    "signed": Function(1, "int", int),
    "wrap32": Function(1, "int", lambda a: (a + 2**31) % 2**32 - 2**31),
    "log2ceil": Function(1, "index", lambda a: max(a - 1, 0).bit_length()),
    # A 64-lane bitwise mask with the first `a` of every eight lanes on. Its type is u64.
    "block_lanes": Function(1, "index", lambda a: (_shift_left(1, a) - 1) * 0x0101010101010101 % 2**64),
    # One with lanes `a..b-1` on, as far as they lie in `0..63`.
    "lane_range": Function(
        2, "index", lambda a, b: max(2 ** min(max(b, 0), 64) - 2 ** min(max(a, 0), 64), 0)
    ),
    "core": Function(0, "index", _no_core),
    # Conditions.
    "le": Function(2, "bool", operator.le),
    "lt": Function(2, "bool", operator.lt),
    "eq": Function(2, "bool", operator.eq),
    "not": Function(1, "bool", operator.not_),
    "and": Function(-1, "bool", lambda *all_of: all(all_of)),
    "or": Function(-1, "bool", lambda *any_of: any(any_of)),
    "select": Function(3, "same", lambda condition, a, b: a if condition else b),
    # Conversions. On a core, only `to_real` of a value that fits i32 is legal; other reals are the host's.
    "to_real": Function(1, "real", _to_real),
    "to_int": Function(1, "int", _to_int),  # truncates, saturates at +-2^62, and NaN gives 0
    "round_f32": Function(1, "real", _round_f32),
    "round_f16": Function(1, "real", _rounded(11, -14, 15)),
    "round_bf16": Function(1, "real", _rounded(8, -126, 127)),
    "f32_bits": Function(1, "int", lambda x: struct.unpack("<i", struct.pack("<f", _round_f32(x)))[0]),
    # Reals.
    "fadd": Function(2, "real", operator.add),
    "fsub": Function(2, "real", operator.sub),
    "fmul": Function(2, "real", operator.mul),
    "fdiv": Function(2, "real", _divide),
    "fpow": Function(2, "real", _power),
    "fmax": Function(2, "real", lambda a, b: a if a > b or math.isnan(a) else b),  # NaN wins
    "fmin": Function(2, "real", lambda a, b: a if a < b or math.isnan(a) else b),
    "fabs": Function(1, "real", abs),
    "fsqrt": Function(1, "real", lambda x: math.sqrt(x) if x >= 0 else math.nan),
    "fexp": Function(1, "real", _exponential(math.exp)),
    "fexpm1": Function(1, "real", _exponential(math.expm1)),
    "flog": Function(1, "real", _logarithm(math.log)),
    "flog2": Function(1, "real", _logarithm(math.log2)),
    "flog10": Function(1, "real", _logarithm(math.log10)),
    "flog1p": Function(1, "real", _logarithm(math.log1p, pole=-1.0)),
    "ftanh": Function(1, "real", math.tanh),
    "fsin": Function(1, "real", lambda x: math.sin(x) if math.isfinite(x) else math.nan),
    "fcos": Function(1, "real", lambda x: math.cos(x) if math.isfinite(x) else math.nan),
    "ferf": Function(1, "real", math.erf),
    "ffloor": Function(1, "real", _integral(math.floor)),
    "fceil": Function(1, "real", _integral(math.ceil)),
    "frint": Function(1, "real", _integral(round)),
    "ftrunc": Function(1, "real", _integral(math.trunc)),
    "flt": Function(2, "bool", operator.lt),
    "fle": Function(2, "bool", operator.le),
    "feq": Function(2, "bool", operator.eq),
}


def takes_reals(function: str) -> bool:
    if function not in FUNCTIONS:
        return False
    return FUNCTIONS[function].result == "real" or function in ("to_int", "f32_bits", "flt", "fle", "feq")
