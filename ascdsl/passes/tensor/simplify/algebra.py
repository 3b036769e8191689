"""Cheaper arithmetic with the same accuracy, the same overflows and the same NaNs."""

import math

from ascdsl.analysis.magnitudes import Magnitudes
from ascdsl.builtins import ELEMENTWISE
from ascdsl.dialects import tensor
from ascdsl.dtypes import F32_MAX, F32_MIN_NORMAL
from ascdsl.passes.tensor.patterns import Pattern
from ascdsl.passes.tensor.terms import Term
from ascdsl.symbolic.expr import call, real

_NEUTRAL = {"add": 0, "sub": 0, "mul": 1, "div": 1, "maximum": -math.inf, "minimum": math.inf}
_NEUTRAL |= dict.fromkeys(("xor", "shift_left", "shift_right"), 0)


class OrderOperands(Pattern):
    """A constant goes last, and `b + a` follows an earlier `a + b`, so that CSE sees that they are equal."""

    roots = frozenset(name for name, builtin in ELEMENTWISE.items() if builtin.commutes)

    def __init__(self, magnitudes: Magnitudes) -> None:
        super().__init__(magnitudes)
        self.seen: set[tuple[str, Term, Term]] = set()

    def rewrite(self, root: Term) -> Term | None:
        a, b = root.operands
        if (a.is_constant and not b.is_constant) or (a != b and (root.function, b, a) in self.seen):
            return b.map(root.function, a)
        self.seen.add((root.function, a, b))
        return None


class DropNeutral(Pattern):
    """`x + 0`, `x * 1` and their like are `x`."""

    roots = frozenset(_NEUTRAL)

    def rewrite(self, root: Term) -> Term | None:
        x, other = root.operands
        return x if other.literal == _NEUTRAL[root.function] else None


class DropIdempotent(Pattern):
    """Ops that give an operand back."""

    roots = ("maximum", "minimum", "and", "or", "not", "abs", "relu")

    def rewrite(self, root: Term) -> Term | None:
        match root:
            case Term(_, [a, b]) if a == b:
                return a
            case Term("not", [Term("not", [x])]):
                return x
            case Term("abs" | "relu", [x]) if x.magnitude.low >= 0:
                return x
            case Term("and" | "or" as function, [x, known], dtype="bool") if known.literal is not None:
                return x if bool(known.literal) == (function == "and") else known
        return None


class SquareWithoutAbs(Pattern):
    """`abs(x) * abs(x)` is `x * x`."""

    roots = ("mul",)

    def rewrite(self, root: Term) -> Term | None:
        match root.operands:
            case [Term("abs", [x]) as size, other] if size == other:
                return x * x
        return None


class SimplifyWhere(Pattern):
    roots = ("where",)

    def rewrite(self, root: Term) -> Term | None:
        match root.operands:
            case [condition, a, b] if condition.literal is not None:
                return a if condition.literal else b
            case [_, a, b] if a == b:
                return a
            # Select takes a scalar only as its last arm.
            case [Term("not", [condition]), a, b] if a.is_constant or not b.is_constant:
                return condition.map("where", b, a)
        return None


class NegateByProduct(Pattern):
    """So that the patterns for factors see it."""

    roots = ("neg",)

    def rewrite(self, root: Term) -> Term:
        (x,) = root.operands
        return x * -1


class AddNegated(Pattern):
    """`a + -b` is `a - b`, unless one is a scalar, which the chip can only add."""

    roots = ("add",)

    def rewrite(self, root: Term) -> Term | None:
        for a, negated in (root.operands, reversed(root.operands)):
            match negated:
                case Term("mul", [b, Term(literal=-1)]) if not a.is_constant and not b.is_constant:
                    return a - b
        return None


class NegateDifference(Pattern):
    """`-(a - b)` is `b - a`."""

    roots = ("mul",)

    def rewrite(self, root: Term) -> Term | None:
        match root.operands:
            case [Term("sub", [a, b], has_one_use=True, dtype="f32"), Term(literal=-1)]:
                return b - a
        return None


class SubtractByAdding(Pattern):
    """The chip adds a scalar, or a tensor times a scalar, in one instruction, but subtracts neither."""

    roots = ("sub",)

    def rewrite(self, root: Term) -> Term | None:
        match root.operands:
            case [a, Term("constant") as scalar]:
                return a + -scalar
            case [a, Term("mul", [x, Term("constant") as factor], has_one_use=True) as scaled]:
                return a + x * -factor if scaled.is_as_large_as(root) else None
        return None


class MergeFactors(Pattern):
    """`x * first * second` is `x * (first * second)`, if the two overflow alike."""

    roots = ("mul",)

    def rewrite(self, root: Term) -> Term | None:
        match root.operands:
            case [Term("mul", [x, Term("constant") as first], has_one_use=True), Term("constant") as second]:
                return (
                    x * (first * second) if x.dtype == "f32" and _overflow_alike(x, first, second) else None
                )
        return None


def _overflow_alike(x: Term, first: Term, second: Term) -> bool:
    a, b = first.literal, second.literal
    if a is None or b is None:
        return -1 in (a, b)
    hides_no_overflow = abs(b) >= 1 or x.magnitude.most * abs(a) <= F32_MAX
    return hides_no_overflow and F32_MIN_NORMAL <= abs(a * b) <= F32_MAX


class DivideAtOnce(Pattern):
    """`x * (1 / d)` is `x / d`, if no other element shares the reciprocal."""

    roots = ("mul",)

    def rewrite(self, root: Term) -> Term | None:
        for x, factor in (root.operands, reversed(root.operands)):
            match factor:
                case Term("div", [Term(literal=1), divisor], has_one_use=True) if factor.is_as_large_as(root):
                    if divisor.magnitude.invertible:
                        return x / divisor
        return None


class MultiplyByReciprocal(Pattern):
    """`x / d` is `x * (1 / d)`, if the host computes the reciprocal, or many elements share it."""

    roots = ("div", "true_div")

    def rewrite(self, root: Term) -> Term | None:
        x, divisor = root.operands
        known = divisor.literal
        is_exact = known is not None and abs(math.frexp(known)[0]) == 0.5  # a power of two
        if (
            x.is_constant
            or (root.function == "true_div" and not is_exact)
            or not divisor.magnitude.invertible
        ):
            return None
        if known is not None:
            is_normal = 0 < abs(known) <= 1 / F32_MIN_NORMAL
            return x * call("fdiv", real(1), real(known)) if is_normal else None
        if isinstance(divisor.op, tensor.Constant):
            return x * call("fdiv", real(1), divisor.op.value)
        if divisor.is_as_large_as(root):
            return None
        return x * (1 / divisor).named(f"inverse_{divisor.value.name_hint or 'divisor'}")


PATTERNS = (
    OrderOperands,
    DropNeutral,
    DropIdempotent,
    SquareWithoutAbs,
    SimplifyWhere,
    NegateByProduct,
    MergeFactors,
    AddNegated,
    NegateDifference,
    SubtractByAdding,
    DivideAtOnce,
    MultiplyByReciprocal,
)
