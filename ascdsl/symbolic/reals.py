"""The host's real arithmetic with Python's operators, for formulas such as the cost model's."""

from dataclasses import dataclass
from functools import reduce

from ascdsl.symbolic.expr import Int, call, real


@dataclass(frozen=True)
class Formula:
    value: Int  # an expression that gives a real

    def __add__(self, other: "Formula | float") -> "Formula":
        return self._with("fadd", other)

    def __mul__(self, other: "Formula | float") -> "Formula":
        return self._with("fmul", other)

    def __truediv__(self, other: "Formula | float") -> "Formula":
        return self._with("fdiv", other)

    def below(self, other: "Formula | float") -> Int:
        return self._with("flt", other).value

    def at_most(self, other: "Formula | float") -> Int:
        return self._with("fle", other).value

    def _with(self, function: str, other: "Formula | float") -> "Formula":
        return Formula(call(function, self.value, other.value if isinstance(other, Formula) else real(other)))


def as_real(integer: Int) -> Formula:
    return Formula(call("to_real", integer))


def largest(*values: Formula) -> Formula:
    return reduce(lambda a, b: a._with("fmax", b), values)


def smallest(*values: Formula) -> Formula:
    return reduce(lambda a, b: a._with("fmin", b), values)
