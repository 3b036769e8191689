"""Rewrite what the chip has only for floats, or not at all, with what it has for i32.

Needs the tensor level, after `split-i64`. Guarantees that only primitives are left, and that every result
has the same bits as before. The chip cannot order integers, select between them, take their magnitude or
divide them, and it has few bitwise instructions.

    %below = tensor.le %a, %b : bool[N]    =>    %larger = tensor.maximum %a, %b : i32[N]
                                                 %below = tensor.eq %larger, %b : bool[N]
"""

from ascdsl.dialects import flow, tensor
from ascdsl.passes.kernel_pass import KernelPass
from ascdsl.passes.tensor.legalize import bits, division, searches
from ascdsl.passes.tensor.patterns import Pattern, apply_patterns
from ascdsl.passes.tensor.terms import Term

_ORDERINGS = ("lt", "le", "gt", "ge")
_NARROW = ("bool", "i8", "u8", "i16")


class Legalize(KernelPass):
    name = "legalize"

    def rewrite(self, kernel: flow.Kernel) -> None:
        apply_patterns(
            kernel,
            IntegerAbs,
            SelectByArithmetic,
            NarrowIsZero,
            CompareAsFloats,
            OrderByExtreme,
            ReduceAsFloats,
            searches.SearchByKeys,
            searches.SearchInOneWord,
            division.RepeatPositions,
            division.Divide,
            bits.ExclusiveOr,
            bits.ShiftLeftByProduct,
            bits.ShiftRightByProduct,
            bits.UnpackFromTheTop,
        )


class IntegerAbs(Pattern):
    roots = ("abs",)

    def rewrite(self, root: Term) -> Term | None:
        (x,) = root.operands
        return x.map("maximum", -x) if x.dtype == "i32" else None


class SelectByArithmetic(Pattern):
    roots = ("where",)

    def rewrite(self, root: Term) -> Term | None:
        condition, a, b = root.operands
        if root.dtype == "bool":
            return (condition & a) | (~condition & b)
        if root.dtype == "i32":
            return condition.cast("i32") * (a - b) + b  # exact, because i32 wraps
        return None


class NarrowIsZero(Pattern):
    """An integer that was widened is tested as it was stored."""

    roots = ("eq",)

    def rewrite(self, root: Term) -> Term | None:
        match root.operands:
            case [Term("cast", [narrow], dtype="i32"), Term(literal=0)] if narrow.dtype in _NARROW:
                return ~narrow.cast("bool")
        return None


class CompareAsFloats(Pattern):
    """For integers that f32 holds exactly. The chip widens narrow ones by way of f32 anyway."""

    roots = ("eq", *_ORDERINGS)

    def rewrite(self, root: Term) -> Term | None:
        a, b = root.operands
        if a.dtype == "i32" and a.magnitude.exact_in_f32 and b.magnitude.exact_in_f32:
            return a.cast("f32").map(root.function, b.cast("f32"))
        return None


class OrderByExtreme(Pattern):
    """`a <= b` is `maximum(a, b) == b`."""

    roots = _ORDERINGS

    def rewrite(self, root: Term) -> Term | None:
        a, b = root.operands
        if a.dtype != "i32":
            return None
        b_is_extreme = a.map("maximum" if root.function in ("le", "gt") else "minimum", b).map("eq", b)
        return b_is_extreme if root.function in ("le", "ge") else ~b_is_extreme


class ReduceAsFloats(Pattern):
    """For integers that f32 holds exactly. Larger ones are later reduced digit by digit."""

    roots = ("max", "min")

    def rewrite(self, root: Term) -> Term | None:
        match root:
            case Term(function, [x], dtype="i32", op=tensor.Reduce(axes=axes)) if x.magnitude.exact_in_f32:
                return x.cast("f32").reduce(function, axes).cast("i32")
        return None
