"""The record of one element-wise function."""

import math
from collections.abc import Callable, Collection, Mapping, Sequence
from dataclasses import dataclass, field
from typing import Any, NamedTuple

from ascdsl.symbolic.expr import Int

PROMISED = 1e-5  # the relative error of a built-in
SUBNORMAL = 2.0**-148  # the absolute error of a result that is too small for a normal f32
_ARITHMETIC_TYPES = ("bool", "i32", "i64", "f32")


class Accuracy(NamedTuple):
    """A float result is within `relative * |true| + absolute` of the true one."""

    relative: float = PROMISED
    absolute: float = SUBNORMAL
    is_generous: bool = False  # the usual error is far below this bound


class Monotonicity(NamedTuple):
    """Enough of a function's graph to find its extremes over a range of arguments."""

    rises: bool = False  # it never falls as any operand rises
    turns: tuple[float, ...] = ()  # or else it has one operand, and changes direction only at these
    start: float = -math.inf  # it is NaN below this


@dataclass(frozen=True)
class Builtin:
    name: str  # its op is `tensor.<name>`
    parameters: str  # as an author may name them in a call, with spaces between
    types: tuple[str, ...]  # the operands all have one of these
    meaning: Callable[..., Any]  # on NumPy arrays of float64, i32, i64 or bool
    # For each type, its formula on scalars, in doubles or unbounded integers. Without one, or where that
    # gives None, the scalars become 0-d tensors. The formula for i32 serves the language's i64 too.
    host: Mapping[str, Callable[..., Int | None]] = field(default_factory=dict)
    accuracy: Accuracy | None = None  # None if it is exact
    monotonicity: Monotonicity | None = None  # None if `diff/intervals.py` has a rule for it

    returns: str | None = None  # None for the operands' type
    conditions: int = 0  # how many of the first operands are bools, whatever the type of the rest
    primitive: tuple[str, ...] = ()  # the types for which the chip has it; the passes expand the others
    has_call: bool = True  # an author calls it by name. Otherwise it is an operator, or the compiler's own

    commutes: bool = False
    wraps: bool = False  # the low 32 bits of an integer result depend only on those of the operands
    keeps_u8: bool = False  # operands from 0 to 255 give such a result
    rounds: bool = False  # to a whole number, so that it leaves an integer as it is
    jumps: bool = False  # the last bit of a float operand can change the whole result

    @property
    def arity(self) -> int:
        return len(self.parameters.split())

    @property
    def keeps_order(self) -> bool:
        """Whether it has one operand, never falls, and is NaN only for NaN. Then max(f(x)) is f(max(x))."""
        return self.arity == 1 and self.monotonicity == Monotonicity(rises=True)

    def result(self, operands: Sequence[str]) -> str | None:
        """The result's type, or None if these operand types are illegal."""
        conditions, values = operands[: self.conditions], operands[self.conditions :]
        if set(conditions) - {"bool"} or len(set(values)) != 1 or values[0] not in self.types:
            return None
        return self.returns or values[0]


def promoted(dtype: str, accepted: Collection[str]) -> str | None:
    """The first accepted type among bool, i32, i64 and f32, starting from this one."""
    wider = _ARITHMETIC_TYPES[_ARITHMETIC_TYPES.index(dtype) :]
    return next((option for option in wider if option in accepted), None)
