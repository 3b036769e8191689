"""Replace plain code that means exactly `sub_relu_cast` with that one instruction.

Needs the tensor level, before `decompose`. Guarantees the same bits for every input: code that differs in
its rounding, its overflow or its NaN is left alone. `f16(relu(a - b))`, for one, keeps NaN and overflows.

    i8(rint(relu(f16(a - b))))    =>    sub_relu_cast(a, b, i8)        for f16 `a` and `b`

No spelling is listed. The code after the subtraction is interpreted abstractly, on each interval of
differences that the instruction treats alike, and must do there what the instruction does.
"""

import math
import operator
from dataclasses import dataclass

from xdsl.transforms.common_subexpression_elimination import cse

from ascdsl.dialects import flow, tensor
from ascdsl.dialects.base import type_of
from ascdsl.dtypes import F32_MAX, FLOATS, integer_range
from ascdsl.passes.kernel_pass import KernelPass
from ascdsl.passes.tensor.patterns import Pattern, apply_patterns
from ascdsl.passes.tensor.terms import Term
from ascdsl.symbolic.functions import FUNCTIONS

_LONGEST_CHAIN = 24  # ops between the subtraction and the cast
_TINY = 2.0**-149


class FuseInstructions(KernelPass):
    name = "fuse-instructions"

    def rewrite(self, kernel: flow.Kernel) -> None:
        cse(kernel)  # the author may have written the difference twice
        apply_patterns(kernel, FuseSubReluCast)


@dataclass(frozen=True)
class Interval:
    """The differences from `low` to `high` after some roundings; or, with equal ends, one number."""

    low: float
    high: float
    roundings: tuple[str, ...] = ()

    @property
    def is_nan(self) -> bool:
        return math.isnan(self.low)

    @property
    def is_whole(self) -> bool:
        return self.roundings[-1:] in (("frint",), ("ftrunc",))


def _number(value: float) -> Interval:
    return Interval(value, value)


_FLOAT_EDGES = {
    _number(math.nan): _number(0),
    Interval(-math.inf, -_TINY): _number(0),
    _number(0): _number(0),
}
# (source type, result type) -> what the instruction makes of each interval of differences.
_MEANINGS = {
    ("f32", "f16"): _FLOAT_EDGES
    | {
        Interval(_TINY, 65504): Interval(0, 65504, ("round_f16",)),
        Interval(65504, F32_MAX): _number(65504),
        _number(math.inf): _number(math.inf),
    },
    ("f16", "i8"): _FLOAT_EDGES
    | {
        Interval(2.0**-24, 127): Interval(0, 127, ("round_f16", "frint")),
        Interval(127, math.inf): _number(127),
    },
    ("i16", "i8"): {
        Interval(-65535, -1, ("frint",)): _number(0),
        _number(0): _number(0),
        Interval(1, 127, ("frint",)): Interval(1, 127, ("frint",)),
        Interval(127, 65535, ("frint",)): _number(127),
    },
}


class _Undecided(Exception):
    """The code does something that the instruction does not, or treats one interval in two ways."""


class FuseSubReluCast(Pattern):
    roots = ("cast",)

    def rewrite(self, root: Term) -> Term | None:
        difference = _only_difference(root) if root.dtype in ("f16", "i8") else None
        if difference is None or difference.shape != root.shape:
            return None
        a, b = map(_as_stored, difference.operands) if root.dtype == "i8" else difference.operands
        meaning = _MEANINGS.get((a.dtype, root.dtype))
        if meaning is None or a.value.type != b.value.type or a.is_constant or b.is_constant:
            return None
        try:
            if any(_run(root, {difference: given}) != result for given, result in meaning.items()):
                return None
        except _Undecided:
            return None
        return root.beside(
            root.builder.add(tensor.SubReluCast(a.value, b.value, type=type_of(root.value))).result
        )


def _as_stored(x: Term) -> Term:
    """The value before it was widened for arithmetic."""
    match x:
        case Term("cast", [source]) if (source.dtype, x.dtype) != ("f16", "i32"):
            return source
    return x


def _only_difference(result: Term) -> Term | None:
    """The subtraction that the result is a short function of, if nothing else goes into it."""
    reached, differences = [result], []
    for x in reached:
        if len(reached) > _LONGEST_CHAIN or not isinstance(x.op, tensor.Value):
            return None
        if x.function == "sub":
            differences.append(x)
        else:
            reached += [operand for operand in dict.fromkeys(x.operands) if operand not in reached]
    return differences[0] if len(differences) == 1 else None


def _run(x: Term, known: dict[Term, Interval]) -> Interval:
    if x not in known:
        operands = [_run(operand, known) for operand in x.operands]
        known[x] = _apply(x.function, operands, x.dtype) if x.literal is None else _number(x.literal)
    return known[x]


def _apply(function: str, operands: list[Interval], dtype: str) -> Interval:
    match function, operands:
        case "relu", [x]:
            return _limit("maximum", x, _number(0))
        case (("maximum" | "minimum"), [a, b]):
            return _limit(function, a, b)
        case "clamp", [x, low, high]:
            return _limit("minimum", _limit("maximum", x, low), high)
        case "rint", [x]:
            return _rounded("frint", x)
        case "cast", [x] if dtype in FLOATS:
            return x if dtype == "f32" else _rounded(f"round_{dtype}", x)
        case "cast", [x] if dtype != "bool":
            low, high = map(_number, integer_range(dtype))
            return _number(0) if x.is_nan else _saturated(_rounded("ftrunc", x), low, high)
        case "where", [condition, a, b]:
            return a if condition.low else b
        case "isnan", [x]:
            return _number(x.is_nan)
        case "not", [x] if dtype == "bool":
            return _number(not x.low)
        case (("lt" | "le" | "gt" | "ge" | "eq" | "ne"), [a, b]):
            return _number(_compare(function, a, b))
    raise _Undecided


def _compare(function: str, a: Interval, b: Interval) -> bool:
    compare = getattr(operator, function)
    if a is b or a.is_nan or b.is_nan:
        return bool(compare(a.low, b.low))
    outcomes = {compare(x, y) for x in (a.low, a.high) for y in (b.low, b.high)}
    if len(outcomes) > 1 or (a.low < b.high and b.low < a.high):
        raise _Undecided
    return bool(outcomes.pop())


def _limit(function: str, a: Interval, b: Interval) -> Interval:
    if a.is_nan or b.is_nan:
        return _number(math.nan)
    if a.low < b.high and b.low < a.high:
        raise _Undecided
    smaller, larger = (a, b) if a.high <= b.low else (b, a)
    return larger if function == "maximum" else smaller


def _saturated(x: Interval, low: Interval, high: Interval) -> Interval:
    """An interval that saturates in part stays in order, but is no longer the rounded difference."""
    ends = [min(max(end, low.low), high.low) for end in (x.low, x.high)]
    if ends[0] == ends[1]:
        return _number(ends[0])
    return x if ends == [x.low, x.high] else Interval(ends[0], ends[1], ("saturated", "ftrunc"))


def _rounded(function: str, x: Interval) -> Interval:
    low, high = (FUNCTIONS[function].evaluate(end) for end in (x.low, x.high))
    if low == high or x.is_nan:
        return _number(low)
    # Every type here holds the integers up to 127, and larger ones are told apart only by their ends.
    changes_nothing = x.is_whole or x.roundings[-1:] == (function,)
    return Interval(low, high, x.roundings if changes_nothing else (*x.roundings, function))
