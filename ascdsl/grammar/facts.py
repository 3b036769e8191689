"""What the requirements say about dimensions, as a rewriting that keeps every shape a polynomial.

`require C % G == 0` turns `C` into `G * C_per_G` everywhere, so `C // G` is exact and a reshape by it is
plain arithmetic on strides. `require A == B` turns one name into the other.
"""

import math
import re
from collections.abc import Iterable

from ascdsl.symbolic import expr
from ascdsl.symbolic.expr import Call, Expr, Int, Symbol
from ascdsl.symbolic.text import show


class Learnt(Exception):
    """A dimension has been rewritten, so the types built so far are stale: build the kernel again."""


class Facts:
    def __init__(self) -> None:
        self.names: set[str] = set()  # all that the signature declares
        self.dimensions: set[str] = set()
        self.integers: dict[str, str] = {}  # the run-time integer scalars, with their types
        self.rewrites: dict[str, Int] = {}
        self.quotients: dict[str, tuple[Expr, Int]] = {}  # a new symbol's dividend and divisor
        self.reasons: dict[Int, tuple[str, int]] = {}  # the requirements relied on: message and line

    def rewritten(self, value: Int) -> Int:
        return expr.substitute(value, self.rewrites)

    def authored(self, value: Int) -> Int:
        """The same number in the author's names."""
        for name, (dividend, divisor) in reversed(self.quotients.items()):
            whole, rest = expr.divide(value, expr.symbol(name) * divisor)
            value = expr.substitute(whole * dividend + rest, {name: dividend // divisor})
        return value

    def fresh(self, wanted: str) -> str:
        while wanted in self.names or wanted in self.quotients:
            wanted += "_"
        return wanted

    def learn(self, condition: Int, message: str, line: int) -> None:
        """Raise `Learnt` if this required condition lets a dimension be rewritten."""
        if not isinstance(condition, Call):
            return
        if condition.function == "and":
            for part in condition.args:
                self.learn(part, message, line)
        elif condition.function == "eq":
            left, right = condition.args
            reason = self.authored(condition)
            if right == 0 and isinstance(left, Call) and left.function == "mod":
                found = self._multiple(*left.args)
            else:
                found = self._equal(left - right)
            if found:
                self.reasons[reason] = (message, line)
                name, value = found
                self.rewrites = {n: expr.substitute(v, {name: value}) for n, v in self.rewrites.items()}
                self.rewrites[name] = value
                raise Learnt

    def _is_dimension(self, value: Int) -> bool:
        return isinstance(value, Symbol) and (value.name in self.dimensions or value.name in self.quotients)

    def _is_shape(self, value: Int) -> bool:
        return expr.nonnegative(value) and all(map(self._is_dimension, map(expr.symbol, expr.symbols(value))))

    def _multiple(self, dividend: Int, divisor: Int) -> tuple[str, Int] | None:
        dividend, divisor = cancel(dividend, divisor)
        if isinstance(divisor, int) and len(terms := expr.polynomial(dividend)) == 1:
            dividend = expr.product(*terms)  # the coefficient now shares no factor with the divisor
        if not (isinstance(dividend, Symbol) and self._is_dimension(dividend) and self._is_shape(divisor)):
            return None
        if dividend.name in expr.symbols(divisor) or divisor in (0, 1):
            return None
        name = self.fresh(f"{dividend.name}_per_" + re.sub(r"\W+", "_", show(divisor)).strip("_"))
        self.quotients[name] = (dividend, divisor)
        return dividend.name, divisor * expr.symbol(name)

    def _equal(self, gap: Int) -> tuple[str, Int] | None:
        for name in sorted(expr.symbols(gap), reverse=True):
            unknown = expr.symbol(name)
            for value in (unknown - gap, unknown + gap):
                if self._is_dimension(unknown) and name not in expr.symbols(value) and self._is_shape(value):
                    return name, value
        return None


def cancel(dividend: Int, divisor: Int) -> tuple[Int, Int]:
    """A fraction without the factors that its two sides plainly share."""
    terms = [*expr.polynomial(dividend).items(), *expr.polynomial(divisor).items()]
    factors: list[Int] = [math.gcd(*(number for _, number in terms)) or 1, *(terms[-1][0] if terms else ())]
    for factor in factors:
        (top, top_rest), (bottom, bottom_rest) = expr.divide(dividend, factor), expr.divide(divisor, factor)
        if top_rest == 0 and bottom_rest == 0:
            dividend, divisor = top, bottom
    return dividend, divisor


def divisions(extents: Iterable[Int]) -> list[tuple[Int, ...]]:
    """The dividend and divisor of each `//` in these extents."""
    atoms = (atom for extent in extents for monomial in expr.polynomial(extent) for atom in monomial)
    return [atom.args for atom in atoms if isinstance(atom, Call) and atom.function == "floordiv"]
