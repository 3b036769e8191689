"""Bitwise operators that the chip lacks: it has no exclusive or, and shifts only by a scalar."""

from ascdsl.dialects import tensor
from ascdsl.dialects.base import type_of
from ascdsl.passes.tensor.patterns import Pattern
from ascdsl.passes.tensor.terms import Term

# Of an f32.
_EXPONENT_AT, _BIAS, _SIGN = 23, 127, 256


class ExclusiveOr(Pattern):
    roots = ("xor",)

    def rewrite(self, root: Term) -> Term:
        a, b = root.operands
        return (a | b) & ~(a & b) if root.dtype == "bool" else (a | b) - (a & b)


class ShiftLeftByProduct(Pattern):
    """By way of `-2^count`, which is made as the bits of a float, and unlike `2^31` fits i32."""

    roots = ("shift_left",)

    def rewrite(self, root: Term) -> Term | None:
        x, count = root.operands
        if count.is_constant:
            return None
        if not count.magnitude.within(0, 31):  # make the others -1, whose power truncates to 0
            count = count.map("maximum", -1)
            count |= (31 - count) >> 31
        return x * -((count + _BIAS + _SIGN) << _EXPONENT_AT).bitcast("f32").cast("i32")


class ShiftRightByProduct(Pattern):
    """`floor(x * 2^-count)`, for two parts of `x` that f32 holds exactly. At most one has a fraction."""

    roots = ("shift_right",)

    def rewrite(self, root: Term) -> Term | None:
        x, count = root.operands
        if count.is_constant:
            return None
        if not count.magnitude.within(0, 31):  # the others leave only the sign, as 31 does
            count = (count.map("minimum", 31) | count >> 31) & 31
        scale = (count * -(1 << _EXPONENT_AT) + (_BIAS << _EXPONENT_AT)).bitcast("f32").named("scale")

        def shifted(part: Term) -> Term:
            return (part.cast("f32") * scale).map("floor").cast("i32")

        if x.magnitude.exact_in_f32:
            return shifted(x)
        low_byte = x & 0xFF
        return shifted(x - low_byte) + shifted(low_byte)


class UnpackFromTheTop(Pattern):
    """A load can reverse the bits of each byte, but not of a word. So swap halves, quarters and so on."""

    roots = ("unpack_bits",)

    def rewrite(self, root: Term) -> Term | None:
        match root:
            case Term(_, [Term(dtype="i32") as words], op=tensor.UnpackBits(msb_first=True)):
                for width in (16, 8, 4, 2, 1):
                    lower = (2**32 - 1) // (2**width + 1)  # every other run of that many bits
                    words = (words >> width) & lower | (words & lower) << width
                unpacked = root.builder.add(tensor.UnpackBits(words.value, type=type_of(root.value)))
                return root.beside(unpacked.result)
        return None
