"""`//` and `%` of i32, which the chip cannot divide.

A quotient in f32 is only an estimate, and the accuracy of Div is not published. But the remainder that the
estimate leaves is exact in integers, which wrap, so it can be divided again and then corrected.
"""

from xdsl.ir import SSAValue

from ascdsl.dialects import tensor
from ascdsl.dialects.base import value_type
from ascdsl.passes.tensor.patterns import Pattern
from ascdsl.passes.tensor.terms import Term
from ascdsl.symbolic.expr import divide, nonnegative

# An estimate up to this size is off by at most a quarter, even if Div is 10 ulp off.
ESTIMATE_LIMIT = 2**17
_HOST_ESTIMATE_LIMIT = 2**20  # where the host divides


class RepeatPositions(Pattern):
    """`iota(Q * D) // D` and `% D` only repeat a shorter iota. As an index, that can be an address."""

    roots = ("floor_div", "mod")

    def rewrite(self, root: Term) -> Term | None:
        match root.operands:
            case [Term("iota", shape=[extent]), Term(op=tensor.Constant(value=length))]:
                runs, left = divide(extent, length)
                if left != 0 or not nonnegative(runs) or not nonnegative(length) or not _is_index(root.value):
                    return None
                shape = (runs, 1) if root.function == "floor_div" else (length,)
                positions = root.builder.add(tensor.Iota(type=value_type("i32", shape[:1]))).result
                return root.beside(positions).reshape(shape).broadcast((runs, length)).reshape((extent,))
        return None


def _is_index(value: SSAValue) -> bool:
    """Whether it only goes, by way of affine arithmetic, into the index of a `take`."""
    pending, seen = [value], {value}
    while pending:
        for use in pending.pop().uses:
            if tensor.kind(op := use.operation) in ("add", "sub", "mul", "reshape", "broadcast"):
                pending += set(op.results) - seen
                seen.update(op.results)
            elif not (isinstance(op, tensor.Take) and use.index == 1):
                return False
    return True


class Divide(Pattern):
    roots = ("floor_div", "mod")

    def rewrite(self, root: Term) -> Term:
        quotient, remainder = _divided(*root.operands)
        return quotient if root.function == "floor_div" else remainder


def exponent_of(number: int | float | None) -> int | None:
    """If it is a power of two."""
    is_power = isinstance(number, int) and number > 0 and number.bit_count() == 1
    return int(number or 0).bit_length() - 1 if is_power else None


def reciprocal(whole: Term, may_be_zero: bool) -> Term:
    """Of a float that is a whole number. For 0 it is 0, and so then is every quotient."""
    return whole / (whole * whole).map("maximum", 1) if may_be_zero else 1 / whole


def _divided(a: Term, divisor: Term) -> tuple[Term, Term]:
    if (bits := exponent_of(divisor.literal)) is not None:
        return a >> bits, a & 2**bits - 1
    known, limit = divisor.magnitude, _HOST_ESTIMATE_LIMIT if divisor.is_constant else ESTIMATE_LIMIT
    inverse = reciprocal(divisor.cast("f32"), known.holds(0)).named("inverse")
    sign = a.constant(1, "i32") if known.low > 0 else divisor.map("maximum", -1).map("minimum", 1)
    if a.magnitude.most <= limit:  # moved by a half, the quotient is too far from a whole number to cross it
        quotient = ((a.cast("f32") + sign.cast("f32") * 0.5) * inverse).map("floor").cast("i32")
        rest = a - quotient * divisor
    else:
        quotient, rest = _nearest(a, divisor, inverse)
        if a.magnitude.most > limit * known.least:
            more, rest = _nearest(rest, divisor, inverse)
            quotient += more
        rounded_up = (rest * sign >> 31).named("rounded_up")  # -1 or 0
        quotient, rest = quotient + rounded_up, rest - rounded_up * divisor
    return quotient, rest * (sign * sign) if known.holds(0) else rest


def _nearest(a: Term, divisor: Term, inverse: Term) -> tuple[Term, Term]:
    estimate = (a.cast("f32") * inverse).map("rint").cast("i32").named("estimate")
    return estimate, (a - estimate * divisor).named("rest")
