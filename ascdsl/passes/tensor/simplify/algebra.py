"""Cheaper arithmetic with the same accuracy, the same overflows and the same NaNs."""

import math

from xdsl.ir import SSAValue

from ascdsl.dialects import tensor
from ascdsl.dialects.base import dtype_of
from ascdsl.dtypes import F32_MAX, F32_MIN_NORMAL
from ascdsl.passes.tensor.simplify.match import (
    is_constant,
    kind,
    literal,
    operands_of,
    same_size,
    with_literal,
)
from ascdsl.passes.tensor.simplify.sweep import COMMUTATIVE
from ascdsl.passes.tensor.simplify.term import Site, Term
from ascdsl.symbolic.expr import call, real

_NEUTRAL = {"add": 0, "sub": 0, "mul": 1, "div": 1, "maximum": -math.inf, "minimum": math.inf}


def simplify(site: Site, op: tensor.Value) -> Term | None:
    if not isinstance(op, tensor.Elementwise):
        return None
    function = kind(op)
    match [site(operand) for operand in op.operands]:
        case [a]:
            return _unary(function, a)
        case [a, b] if function in COMMUTATIVE and is_constant(a.value) and not is_constant(b.value):
            return b.map(function, a)
        case [a, b] if function in _NEUTRAL and literal(b.value) == _NEUTRAL[function]:
            return a
        case [a, b] if function in ("maximum", "minimum", "and", "or") and a.value is b.value:
            return a
        case [a, b] if function in ("and", "or") and a.dtype == "bool" and literal(b.value) is not None:
            return a if bool(literal(b.value)) == (function == "and") else b
        case [a, b] if function in _BINARY:
            return _BINARY[function](a, b, op.result)
        case [condition, a, b] if function == "where":
            return _where(condition, a, b)
    return None


def _unary(function: str, x: Term) -> Term | None:
    if function in ("abs", "relu") and x.range.low >= 0:
        return x
    if function == "not" and (inner := operands_of("not", x.value)):
        return x.site(inner[0])
    return -x if function == "neg" else None


def _where(condition: Term, a: Term, b: Term) -> Term | None:
    if (known := literal(condition.value)) is not None:
        return a if known else b
    if a.value is b.value:
        return a
    # Select takes a scalar only as its last arm.
    if (inner := operands_of("not", condition.value)) and (is_constant(a.value) or not is_constant(b.value)):
        return a.site(inner[0]).map("where", b, a)
    return None


def _add(a: Term, b: Term, result: SSAValue) -> Term | None:
    for kept, negated in ((a, b), (b, a)):
        if (scaled := with_literal("mul", negated.value)) and scaled[1] == -1:
            return None if is_constant(kept.value) else kept - scaled[0]
    return None


def _sub(a: Term, b: Term, result: SSAValue) -> Term | None:
    """The chip adds a scalar, or a tensor times a scalar, in one instruction, but subtracts neither."""
    if is_constant(b.value):
        return a + -b
    match operands_of("mul", b.value):
        case (x, factor) if is_constant(factor) and b.value.has_one_use() and same_size(b.value, result):
            return a + a.site(x) * -a.site(factor)
    return None


def _mul(a: Term, b: Term, result: SSAValue) -> Term | None:
    site = a.site
    if is_constant(b.value) and a.value.has_one_use() and dtype_of(result) == "f32":
        match operands_of("mul", a.value), operands_of("sub", a.value):
            case (x, first), _ if is_constant(first) and _factors_merge(site(x), first, b.value):
                return site(x) * (site(first) * b)
            case _, (x, y) if literal(b.value) == -1:
                return site(y) - x
    for dividend, factor in ((a, b), (b, a)):
        divisor = _inverted(factor)
        single = factor.value.has_one_use() and same_size(factor.value, result)
        if divisor and single and divisor.range.invertible:
            return dividend / divisor
    return None


def _factors_merge(x: Term, first: SSAValue, second: SSAValue) -> bool:
    """Whether `x * first * second` overflows just where `x * (first * second)` does."""
    a, b = literal(first), literal(second)
    if a is None or b is None:
        return -1 in (a, b)
    hides_no_overflow = abs(b) >= 1 or x.range.most * abs(a) <= F32_MAX
    return hides_no_overflow and F32_MIN_NORMAL <= abs(a * b) <= F32_MAX


def _inverted(x: Term) -> Term | None:
    """`y`, if this is `1 / y`."""
    match operands_of("div", x.value):
        case (one, y) if literal(one) == 1:
            return x.site(y)
    return None


def _div(a: Term, b: Term, result: SSAValue) -> Term | None:
    if not b.range.invertible or is_constant(a.value):
        return None
    if isinstance(divisor := b.value.owner, tensor.Constant):
        known = literal(b.value)
        if known is not None and not 0 < abs(known) <= 1 / F32_MIN_NORMAL:
            return None
        return a * a.site.constant(call("fdiv", real(1), divisor.value if known is None else real(known)))
    if same_size(b.value, result):
        return None
    return a * (1 / b).named(f"inverse_{b.value.name_hint or 'divisor'}")


def _true_div(a: Term, b: Term, result: SSAValue) -> Term | None:
    """A power of two has an exact reciprocal."""
    divisor = literal(b.value)
    return _div(a, b, result) if divisor is not None and abs(math.frexp(divisor)[0]) == 0.5 else None


_BINARY = {"add": _add, "sub": _sub, "mul": _mul, "div": _div, "true_div": _true_div}
