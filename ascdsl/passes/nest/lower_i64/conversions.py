"""Casts between the two words of an i64 and other types, with the results of the chip's own Cast."""

from xdsl.ir import SSAValue

from ascdsl.dialects.nest_builder import NestBuilder


def saturated(b: NestBuilder, low: SSAValue, high: SSAValue) -> SSAValue:
    """As i32. The number fits if its high word only repeats the low word's sign."""
    fits = b.cast(b.map("eq", high, b.map("shift_right", low, 31), dtype="bool"), "i32")
    limit = b.map("sub", 2**31 - 1, b.map("shift_right", high, 31))  # wraps to -2^31 if negative
    return b.map("add", b.map("mul", fits, b.map("sub", low, limit)), limit)


def rounded(b: NestBuilder, low: SSAValue, high: SSAValue) -> SSAValue:
    """As the nearest f32. Parts of 24, 24 and 16 bits are each exact, and only their last sum rounds."""
    top = b.map("mul", b.cast(b.map("shift_right", high, 8), "f32"), 2.0**40)
    upper = b.map("shift_left", b.map("and", high, 0xFF), 16)
    digits = b.map("add", upper, b.map("and", b.map("shift_right", low, 16), 0xFFFF))
    middle = b.map("mul", b.cast(digits, "f32"), 2.0**16)
    bottom = b.cast(b.map("and", low, 0xFFFF), "f32")
    total = b.map("add", top, middle)
    lost = b.map("sub", middle, b.map("sub", total, top))
    # In a large number the bottom can only break a tie. As one high bit, it is sure to survive the sum.
    is_large = b.map("gt", b.map("abs", total), 2.0**44, dtype="bool")
    bottom = b.map("where", is_large, b.map("mul", b.map("minimum", bottom, 1.0), 2.0**15), bottom)
    return b.map("add", total, b.map("add", lost, bottom))


def words_of_float(b: NestBuilder, x: SSAValue) -> tuple[SSAValue, SSAValue]:
    """Truncated and saturated. Each step is exact, and every cast of NaN gives 0."""

    def parted(value: SSAValue, unit: float) -> tuple[SSAValue, SSAValue]:
        whole = b.map("trunc", b.map("mul", value, 1 / unit))
        return b.cast(whole, "i32"), b.map("add", value, b.map("mul", whole, -unit))

    high, rest = parted(b.map("minimum", b.map("maximum", x, -(2.0**63)), 2.0**63), 2.0**32)
    middle, bottom = parted(rest, 2.0**16)
    low = b.map("add", b.map("shift_left", middle, 16), b.cast(bottom, "i32"))
    too_large, borrows = b.map("ge", x, 2.0**63, dtype="bool"), b.map("le", rest, -1.0, dtype="bool")
    return b.map("sub", low, b.cast(too_large, "i32")), b.map("sub", high, b.cast(borrows, "i32"))
