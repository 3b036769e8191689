"""Sort by keys that the chip is known to order: f32 that is not NaN, -0 or subnormal, the largest first.

Needs tile IR. Guarantees that each `tile.sort` has become `tile.rank`s, with the same stable order.

A 16-bit float fits in one key. A wider type has more values than there are keys, so its tile is tested: if it
holds only values that are their own keys, one ranking does. Otherwise its digits are ranked, lowest first.

    %order = tile.sort %x : i32[m, k]    =>    flow.read %any_exotic (var="exotic")
                                               %order = flow.if (condition=exotic == 0) { <rank 0 - x> }
                                               else { <rank by the low digit, and then by the high one> }
"""

from xdsl.ir import SSAValue

from ascdsl.dialects import flow, tile
from ascdsl.dialects.base import dtype_of, erase, shape_of
from ascdsl.dtypes import BYTES, F32_MIN_NORMAL
from ascdsl.passes.cursor import Cursor
from ascdsl.passes.kernel_pass import KernelPass
from ascdsl.passes.tile_builder import TileBuilder, Values, named
from ascdsl.symbolic.expr import call, eq

EXACT = 2.0**24 - 1  # no larger integer becomes this float or a smaller one
NAN_BITS = {2: 0x7F802000, 4: 0x7F800001}  # the least that a NaN of each width has, as f32 with no sign


class MakeKeys(KernelPass):
    name = "make-keys"

    def rewrite(self, kernel: flow.Kernel) -> None:
        for cursor in Cursor.over(kernel):
            for op in cursor.visit(tile.Sort):
                order = _Sorter(cursor, op).order()
                order.name_hint = op.result.name_hint or "order"
                op.result.replace_all_uses_with(order)
                erase(op)


class _Sorter(TileBuilder):
    def __init__(self, cursor: Cursor, op: tile.Sort) -> None:
        super().__init__(cursor)
        self.words, self.descending, self.shape = list(op.words), op.descending, shape_of(op.result)

    def order(self) -> SSAValue:
        first = self.words[0]
        numbers = self.cast(first, "f32")
        if BYTES[dtype_of(first)] == 2:
            return self.rank(self.key_of(self.as_integers(numbers)), self.shape)
        worst = self.map("maximum", self.total("max", self.exotic(numbers)), 0.0)
        flag = self.map("shift_left", self.bitcast(worst, "i32"), 1)  # without its sign
        is_plain = eq(call("signed", self.read("exotic", named(flag, "any_exotic"), typical=0)), 0)
        return self.branch(is_plain, lambda: self.by_value(numbers), self.by_digits)[0]

    def exotic(self, numbers: SSAValue) -> SSAValue:
        """Above 0, or NaN, where an element is not its own key."""
        size = self.map("abs", numbers)
        if dtype_of(self.words[0]) == "f32":
            return self.map("minimum", size, self.map("sub", F32_MIN_NORMAL, size))
        beyond = self.map("sub", size, EXACT)
        for high in self.words[1:]:
            excess = self.map("sub", high, self.map("shift_right", self.words[0], 31))
            beyond = self.map("maximum", beyond, self.map("abs", self.cast(excess, "f32")))
        return beyond

    def by_value(self, numbers: SSAValue) -> Values:
        """Adding 0 makes each zero positive."""
        keys = self.map("add", numbers, 0.0) if self.descending else self.map("sub", 0.0, numbers)
        return [self.rank(keys, self.shape)]

    def by_digits(self) -> Values:
        *minor, major = self.digits()
        order = self.rank(self.key_of(minor[0]), shape_of(major))
        for digit, shape in zip(
            [*minor[1:], major], [shape_of(major)] * (len(minor) - 1) + [self.shape], strict=True
        ):
            order = self.pick(order, self.rank(self.key_of(self.pick(digit, order)), shape))
        return [order]

    def digits(self) -> list[SSAValue]:
        """Of at most 24 bits, the lowest first. Only the last has a sign."""
        low, *others = (self.as_integers(word) if dtype_of(word) == "f32" else word for word in self.words)
        lowest, rest = self.bits(low, 0, 24), self.map("shift_right", low, 24)
        if not others:
            return [lowest, rest]
        middle = self.map(
            "add", self.bits(low, 24, 8), self.map("shift_left", self.bits(others[0], 0, 16), 8)
        )
        return [lowest, middle, self.map("shift_right", others[0], 16)]

    def bits(self, word: SSAValue, first: int, count: int) -> SSAValue:
        return self.map("and", self.map("shift_right", word, first) if first else word, 2**count - 1)

    def as_integers(self, numbers: SSAValue) -> SSAValue:
        """In the same order, with one zero and one NaN. Those of 16-bit floats are exact in f32."""
        size = self.bits(self.bitcast(numbers, "i32"), 0, 31)
        size = self.map("minimum", size, NAN_BITS[BYTES[dtype_of(self.words[0])]])
        signs = self.map("where", self.map("lt", numbers, 0.0), -1.0, self.constant(1.0, "f32"))
        return self.map("mul", size, self.cast(signs, "i32"))

    def key_of(self, integers: SSAValue) -> SSAValue:
        return self.cast(integers if self.descending else self.map("mul", integers, -1), "f32")
