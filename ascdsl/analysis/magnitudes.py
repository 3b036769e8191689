"""What is known, when compiling, about the size of a tensor's elements."""

from __future__ import annotations

import math
from dataclasses import dataclass, replace

from xdsl.ir import SSAValue

from ascdsl.analysis.integers import range_of_elements
from ascdsl.dialects import tensor
from ascdsl.dialects.base import dtype_of, producer
from ascdsl.dialects.tensor import kind, literal
from ascdsl.dtypes import F32_MAX, INTEGERS, integer_range
from ascdsl.symbolic.expr import Call, Int, Real


@dataclass(frozen=True)
class Magnitude:
    """Any element may also be NaN."""

    low: float = -math.inf  # no element is below this
    least: float = 0.0  # no nonzero element has a smaller magnitude
    most: float = F32_MAX  # no finite element has a larger magnitude
    high: float = math.inf  # no element is above this

    @staticmethod
    def of_integers(low: float, high: float) -> Magnitude:
        return Magnitude(low, max(low, -high, 1), max(-low, high), high)

    def holds(self, number: int) -> bool:
        return self.low <= number <= self.high

    def within(self, low: int, high: int) -> bool:
        return low <= self.low and self.high <= high

    @property
    def invertible(self) -> bool:
        """Whether the reciprocal overflows only for zero."""
        return max(self.low, self.least) >= 2.0**-127

    @property
    def exact_in_f32(self) -> bool:
        """For integers."""
        return self.most <= 2**24


class Magnitudes:
    """Each value's, worked out when first asked for. They stay true under rewrites that keep results."""

    def __init__(self) -> None:
        self.known: dict[SSAValue, Magnitude] = {}

    def of(self, value: SSAValue) -> Magnitude:
        pending = [value]  # not recursion, which a long chain of ops would exhaust
        while pending:
            last, op = pending[-1], producer(pending[-1])
            if last in self.known:
                pending.pop()
            elif not isinstance(op, tensor.Value) or last is not op.result:
                self.known[last] = _of_type(dtype_of(last))
            elif unknown := [operand for operand in op.operands if operand not in self.known]:
                pending += unknown
            else:
                self.known[last] = _infer(op, [self.known[operand] for operand in op.operands])
        return self.known[value]

    def assume(self, value: SSAValue, also: Magnitude) -> None:
        """Narrow an integer value's range by what the ops that make it do not show."""
        known = self.of(value)
        self.known[value] = Magnitude.of_integers(max(known.low, also.low), min(known.high, also.high))


def _infer(op: tensor.Value, operands: list[Magnitude]) -> Magnitude:
    dtype = dtype_of(op.result)
    if dtype in INTEGERS:
        ends = [(x.low, x.high) for x in operands]
        return Magnitude.of_integers(*range_of_elements(op, ends))  # type: ignore[arg-type]
    if isinstance(op, tensor.Constant) and dtype == "f32":
        number = literal(op.result)
        if number is None:
            return _of_host(op.value)
        if not math.isfinite(number):
            return Magnitude(-math.inf if number < 0 else 0, math.inf, 0)
        return Magnitude(number, abs(number) or math.inf, abs(number))
    if dtype != "f32":
        return _of_type(dtype)
    found = _of_op(op, operands)
    return Magnitude(found.low, max(found.least, found.low), min(found.most, F32_MAX))


def _of_type(dtype: str) -> Magnitude:
    if dtype in (*INTEGERS, "bool"):
        return Magnitude.of_integers(*((0, 1) if dtype == "bool" else integer_range(dtype)))
    return Magnitude(least=2.0**-24, most=65504) if dtype == "f16" else Magnitude()


def _of_host(value: Int) -> Magnitude:
    while isinstance(value, Call) and value.function in ("fsqrt", "round_f32"):
        value = value.args[0]
    return Magnitude(least=1) if _is_whole(value) else Magnitude()


def _is_whole(value: Int) -> bool:
    if isinstance(value, Call) and value.function in ("fadd", "fmul"):
        return all(map(_is_whole, value.args))
    return (
        value.function == "to_real"
        if isinstance(value, Call)
        else isinstance(value, Real) and value.value.is_integer()
    )


def _of_op(op: tensor.Value, operands: list[Magnitude]) -> Magnitude:
    match kind(op), operands:
        case (("cast" | "reshape" | "slice" | "transpose" | "broadcast" | "max" | "min"), [a]):
            return a
        case (("abs" | "relu"), [a]):
            return replace(a, low=max(a.low, 0))
        case "sqrt", [a]:
            return Magnitude(0, math.sqrt(max(a.least, 2.0**-149)), math.sqrt(a.most))
        case (("exp" | "softplus" | "var"), _):
            return Magnitude(low=0)
        case "sigmoid", _:
            return Magnitude(low=0, most=1)
        case "add", [a, b]:
            return Magnitude(a.low + b.low, most=a.most + b.most)
        case "mul", [a, b]:
            square = op.operands[0] is op.operands[1]
            low = 0 if square or min(a.low, b.low) >= 0 else -math.inf
            return Magnitude(low, a.least * b.least if a.least and b.least else 0, a.most * b.most)
        case (("maximum" | "minimum"), [a, b]):
            low = max(a.low, b.low) if kind(op) == "maximum" else min(a.low, b.low)
            return Magnitude(low, min(a.least, b.least), max(a.most, b.most))
        case ("where", [_, *parts]) | ("concat", parts):
            return Magnitude(
                min(a.low for a in parts), min(a.least for a in parts), max(a.most for a in parts)
            )
        case (("sum" | "mean"), [a]) if a.low >= 0:
            return Magnitude(0, 0 if kind(op) == "mean" else 1 if _has_term_of_one(op) else a.least)
    return Magnitude()


def _has_term_of_one(total: tensor.Value) -> bool:
    """`sum(exp(x - max(x)))`, in which one term is 1."""
    terms = producer(total.input)
    if kind(terms) != "exp" or kind(power := producer(*terms.operands)) != "sub":
        return False
    x, peak = power.operands
    match total, producer(peak):
        case tensor.Reduce(axes=summed), tensor.Reduce(function="max", axes=axes, input=searched):
            return searched is x and axes == summed
    return False
