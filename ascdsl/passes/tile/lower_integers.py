"""Put integer arithmetic in the forms that the chip has.

Needs tile IR. Guarantees that i32 is reduced only by halving: across rows, in a lone row or a product.

The chip reduces only floats along a row, so rows of i32 are reduced in digits that f32 holds exactly:

    sum(v)    =>    sum(f32(v & 255)) + (sum(f32(v >> 8 & 255)) << 8) + ...

And where a position is compared, the tile's start moves to the side that has fewer elements:

    (iota + start) - label == 0    =>    iota == label - start
"""

from functools import reduce

from xdsl.ir import SSAValue
from xdsl.pattern_rewriter import (
    GreedyRewritePatternApplier,
    PatternRewriter,
    PatternRewriteWalker,
    RewritePattern,
    op_type_rewrite_pattern,
)

from ascdsl.dialects import flow, lowered, tile
from ascdsl.dialects.base import Op, Shape, dtype_of, erase_unused, shape_of, type_of, value_type, walk
from ascdsl.dialects.builder import Builder
from ascdsl.passes.kernel_pass import KernelPass
from ascdsl.symbolic.expr import real

_BYTES = (0, 8, 16, 24)  # the bits at which they start in a word


class _Builder(Builder):
    def map(self, function: str, *operands: SSAValue | int | float, dtype: str = "") -> SSAValue:
        """No operand may have an axis that the widest lacks."""
        values = [o if isinstance(o, SSAValue) else self.constant(o) for o in operands]
        type = value_type(dtype or dtype_of(values[-1]), max(map(shape_of, values), key=len))
        return self.add(tile.Map(*values, type=type, function=function)).result

    def constant(self, number: int | float) -> SSAValue:
        dtype, value = ("f32", real(number)) if isinstance(number, float) else ("i32", number)
        return self.add(tile.Constant(type=value_type(dtype), value=value)).result

    def optional(self, function: str, value: SSAValue, number: int) -> SSAValue:
        """A shift or a mask, where 0 asks for none."""
        return self.map(function, value, number) if number else value

    def digit(self, value: SSAValue, shift: int, mask: int) -> SSAValue:
        """`f32(value >> shift & mask)`."""
        return self.map(
            "cast", self.optional("and", self.optional("shift_right", value, shift), mask), dtype="f32"
        )

    def placed(self, digit: SSAValue, shift: int) -> SSAValue:
        """`i32(digit) << shift`."""
        return self.optional("shift_left", self.map("cast", digit, dtype="i32"), shift)

    def reduce(self, function: str, value: SSAValue, shape: Shape) -> SSAValue:
        return self.add(tile.Reduce(value, type=value_type("f32", shape), function=function)).result


def _operands(value: SSAValue, function: str) -> tuple[SSAValue, ...]:
    return tuple(op.operands) if isinstance(op := value.owner, tile.Map) and op.function == function else ()


def _bytes_of(value: SSAValue) -> tuple[SSAValue, tuple[int, ...]]:
    """A word, and where those of its bytes start that make up the value."""
    for function, number, shifts in (("and", 0xFFFF, _BYTES[:2]), ("shift_right", 16, _BYTES[2:])):
        match _operands(value, function):
            case [word, SSAValue(owner=tile.Constant(value=constant))] if constant == number:
                return word, shifts
    return value, _BYTES


def _replace(rewriter: PatternRewriter, op: Op, value: SSAValue) -> None:
    value.name_hint = op.result.name_hint
    rewriter.replace(op, [], [value])


def needs_digits(op: tile.Reduce) -> bool:
    may_halve = lowered.may_halve(op.function, shape_of(op.input), shape_of(op.result))
    return dtype_of(op.result) == "i32" and not may_halve


def _widened_bytes(value: SSAValue) -> list[SSAValue]:
    return [source for source in _operands(value, "cast") if dtype_of(source) in ("bool", "i8", "u8")]


def _gains_by_digits(op: tile.Reduce) -> bool:
    """Of a lone row, bytes are one digit, and an exact sum's word and halves share theirs."""
    if dtype_of(op.result) != "i32" or op.function == "prod" or len(shape_of(op.input)) > 1:
        return False
    word, _ = _bytes_of(op.input)
    made = (result for use in word.uses for result in use.operation.results)
    return bool(_widened_bytes(op.input)) or any(_bytes_of(value)[0] is word for value in made)


class ReduceInDigits(RewritePattern):
    """A tile has under 2^16 elements, so its sum of bytes stays below 2^24."""

    def __init__(self) -> None:
        self.byte_sums: dict[
            object, SSAValue
        ] = {}  # an exact sum takes a word and its halves, which share them

    def _sum(self, b: _Builder, op: tile.Reduce) -> SSAValue:
        (word, shifts), shape = _bytes_of(op.input), shape_of(op.result)
        parts = []
        for shift in shifts:
            if (key := (op.parent, word, shift, shape)) not in self.byte_sums:
                digit = b.digit(word, shift, 0 if shift == _BYTES[-1] else 0xFF)  # the top one has the sign
                self.byte_sums[key] = b.reduce("sum", digit, shape)
            parts.append(b.placed(self.byte_sums[key], shift - shifts[0]))
        return reduce(lambda total, part: b.map("add", total, part), parts)

    @op_type_rewrite_pattern
    def match_and_rewrite(self, op: tile.Reduce, rewriter: PatternRewriter) -> None:
        if not (needs_digits(op) or _gains_by_digits(op)):
            return
        b, function, shape = _Builder(op), op.function, shape_of(op.result)
        if narrow := _widened_bytes(op.input):
            exact = b.map("cast", narrow[0], dtype="f32")
            result = b.placed(b.reduce(function, exact, shape), 0)
        elif function == "sum":
            result = self._sum(b, op)
        else:  # the best high half, and then the best low half among those that have it
            high = b.digit(op.input, 16, 0)
            best = b.reduce(function, high, shape)
            loser = 0.0 if function == "max" else 65535.0
            low = b.map("where", b.map("eq", high, best, dtype="bool"), b.digit(op.input, 0, 0xFFFF), loser)
            result = b.map("add", b.placed(best, 16), b.placed(b.reduce(function, low, shape), 0))
        _replace(rewriter, op, result)


class MoveStartAcross(RewritePattern):
    """`(iota + start) - label` is `iota - (label - start)`, which adds once a row instead of once a lane."""

    @op_type_rewrite_pattern
    def match_and_rewrite(self, op: tile.Map, rewriter: PatternRewriter) -> None:
        if op.function != "sub":
            return
        position, label = op.operands
        match _operands(position, "add"):
            case [iota, start] if isinstance(iota.owner, tile.Iota) and not shape_of(start):
                if {*shape_of(iota)}.isdisjoint(shape_of(label)):
                    b = _Builder(op)
                    moved = tile.Map(
                        iota, b.map("sub", label, start), type=type_of(op.result), function="sub"
                    )
                    _replace(rewriter, op, b.add(moved).result)


class CompareWithScalar(RewritePattern):
    """`a - b == 0` is `a == b` again if `b` is one number, which CompareScalar can take."""

    @op_type_rewrite_pattern
    def match_and_rewrite(self, op: tile.Map, rewriter: PatternRewriter) -> None:
        if op.function != "eq":
            return
        difference, zero = op.operands
        match _operands(difference, "sub"), zero.owner:
            case [a, b], tile.Constant(value=0) if dtype_of(a) == "i32" and not shape_of(b):
                _replace(rewriter, op, _Builder(op).map("eq", a, b, dtype="bool"))


class LowerIntegers(KernelPass):
    name = "lower-integers"

    def rewrite(self, kernel: flow.Kernel) -> None:
        patterns = GreedyRewritePatternApplier(
            [ReduceInDigits(), MoveStartAcross(), CompareWithScalar()], dce_enabled=False
        )
        for task in kernel.tasks:
            has_integers = any(
                isinstance(op, tile.Value) and dtype_of(op.result) == "i32" for op in walk(task.body)
            )
            if has_integers and PatternRewriteWalker(patterns).rewrite_region(task.region):
                erase_unused(task.body)
