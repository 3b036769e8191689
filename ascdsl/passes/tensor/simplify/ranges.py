"""What is known, when compiling, about the size of a value's elements."""

import math
from collections.abc import Mapping
from dataclasses import dataclass, replace

from xdsl.ir import SSAValue

from ascdsl.dialects import tensor
from ascdsl.dialects.base import dtype_of, producer
from ascdsl.dtypes import F32_MAX, INTEGERS, integer_range
from ascdsl.passes.tensor.simplify.match import kind, literal, operands_of
from ascdsl.symbolic.expr import Call, Int, Real


@dataclass(frozen=True)
class Range:
    """Any element may also be NaN."""

    low: float = -math.inf  # no element is below this
    least: float = 0.0  # no nonzero element has a smaller magnitude
    most: float = F32_MAX  # no finite element has a larger magnitude

    @property
    def invertible(self) -> bool:
        """Whether the reciprocal overflows only for zero."""
        return max(self.low, self.least) >= 2.0**-127

    @property
    def exact_in_f32(self) -> bool:
        """For integers."""
        return self.most <= 2**24


def infer(op: tensor.Value, known: Mapping[SSAValue, Range]) -> Range:
    dtype = dtype_of(op.result)
    if isinstance(op, tensor.Constant):
        number = literal(op.result)
        if number is None:
            return _of_host(op.value)
        if not math.isfinite(number):
            return Range(-math.inf if number < 0 else 0, math.inf, 0)
        return Range(number, abs(number) or math.inf, abs(number))
    if dtype not in ("f32", "i32"):
        return _of_type(dtype)
    found = _of_op(op, [known.get(operand, Range()) for operand in op.operands])
    if dtype == "i32" and found.most >= 2**31:  # it may have wrapped
        return _of_type(dtype)
    return Range(found.low, max(found.least, found.low), min(found.most, F32_MAX))


def _of_type(dtype: str) -> Range:
    if dtype in (*INTEGERS, "bool"):
        low, high = (0, 1) if dtype == "bool" else integer_range(dtype)
        return Range(low, 1, max(-low, high))
    return Range(least=2.0**-24, most=65504) if dtype == "f16" else Range()


def _of_host(value: Int) -> Range:
    while isinstance(value, Call) and value.function in ("fsqrt", "round_f32"):
        value = value.args[0]
    return Range(least=1) if _is_whole(value) else Range()


def _is_whole(value: Int) -> bool:
    if isinstance(value, Call) and value.function in ("fadd", "fmul"):
        return all(map(_is_whole, value.args))
    return (
        value.function == "to_real"
        if isinstance(value, Call)
        else isinstance(value, Real) and value.value.is_integer()
    )


def _of_op(op: tensor.Value, operands: list[Range]) -> Range:
    match kind(op), operands:
        case "cast", [a] if dtype_of(op.result) == "f32" or dtype_of(op.input) in (*INTEGERS, "bool"):
            return a
        case (("reshape" | "slice" | "transpose" | "broadcast" | "max" | "min"), [a]):
            return a
        case (("abs" | "relu"), [a]):
            return replace(a, low=max(a.low, 0))
        case "sqrt", [a]:
            return Range(0, math.sqrt(max(a.least, 2.0**-149)), math.sqrt(a.most))
        case (("exp" | "softplus" | "var"), _):
            return Range(low=0)
        case "sigmoid", _:
            return Range(low=0, most=1)
        case "add", [a, b]:
            return Range(a.low + b.low, most=a.most + b.most)
        case "and", [a, b] if max(a.low, b.low) >= 0:
            return Range(0, 1, min(x.most for x in (a, b) if x.low >= 0))
        case "or", [a, b] if min(a.low, b.low) >= 0:
            return Range(0, 1, 2 ** int(max(a.most, b.most)).bit_length() - 1)
        case "mul", [a, b]:
            square = op.operands[0] is op.operands[1]
            low = 0 if square or min(a.low, b.low) >= 0 else -math.inf
            return Range(low, a.least * b.least if a.least and b.least else 0, a.most * b.most)
        case (("maximum" | "minimum"), [a, b]):
            low = max(a.low, b.low) if kind(op) == "maximum" else min(a.low, b.low)
            return Range(low, min(a.least, b.least), max(a.most, b.most))
        case ("where", [_, *parts]) | ("concat", parts):
            return Range(min(a.low for a in parts), min(a.least for a in parts), max(a.most for a in parts))
        case (("sum" | "mean"), [a]) if a.low >= 0:
            return Range(0, 0 if kind(op) == "mean" else 1 if _has_term_of_one(op) else a.least)
    return Range()


def _has_term_of_one(op: tensor.Value) -> bool:
    """`sum(exp(x - max(x)))`, in which one term is 1."""
    match [operands_of("sub", power) for power in operands_of("exp", op.input)]:
        case [(x, peak)] if operands_of("max", peak) == (x,):
            return bool(producer(peak).fields()["axes"] == op.fields()["axes"])
    return False
