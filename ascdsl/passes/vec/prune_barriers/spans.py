"""Evaluates an expression over many trips of a loop at once.

A value is a number, a `Span` that holds every integer it may be, or None where it depends on something
known only at run time. Fewer trips may turn a span into a number; nothing turns None into one.
"""

from __future__ import annotations

import math
from functools import reduce
from typing import NamedTuple, TypeAlias

from ascdsl.symbolic.expr import Call, Expr, Int, Real, Sum
from ascdsl.symbolic.functions import FUNCTIONS


class Span(NamedTuple):
    low: int
    high: int
    step: int = 1


Value: TypeAlias = int | float | Span | None
_ANY, _EITHER = Span(-(2**64), 2**64), Span(0, 1)


def span(low: int, high: int, step: int = 1) -> int | Span:
    return low if low == high else Span(low, high, step)


class Values:
    def __init__(self, names: dict[Expr, Value]) -> None:
        self.names, self.done = names, dict(names)

    def with_(self, name: Expr, value: Value) -> Values:
        return Values(self.names | {name: value})

    def __call__(self, value: Int) -> Value:
        if isinstance(value, int):
            return value
        if value not in self.done:
            self.done[value] = self._evaluate(value)
        return self.done[value]

    def _evaluate(self, value: Expr) -> Value:
        if isinstance(value, Sum):
            terms: list[list[Value]] = [[by, *map(self, atoms)] for atoms, by in value.terms]
            return reduce(_add, [reduce(_multiply, factors) for factors in terms])
        if not isinstance(value, Call):
            return value.value if isinstance(value, Real) else None
        arguments = [self(argument) for argument in value.args]
        if all(isinstance(argument, int | float) for argument in arguments):
            return FUNCTIONS[value.function].evaluate(*arguments)  # type: ignore[no-any-return]
        return _apply(value.function, arguments)


def _widen(value: int | float | Span) -> Span:
    return value if isinstance(value, Span) else Span(int(value), int(value), 0)


def _add(a: Value, b: Value) -> Value:
    if a is None or b is None:
        return None
    if isinstance(a, int) and isinstance(b, int):
        return a + b
    a, b = _widen(a), _widen(b)
    return span(a.low + b.low, a.high + b.high, math.gcd(a.step, b.step))


def _multiply(a: Value, b: Value) -> Value:
    if a is None or b is None:
        return None
    if isinstance(a, int) and isinstance(b, int):
        return a * b
    a, b = _widen(a), _widen(b)
    corners = [x * y for x in a[:2] for y in b[:2]]
    return span(min(corners), max(corners), math.gcd(a.step * b.low, b.step * a.low, a.step * b.step))


def _apply(function: str, arguments: list[Value]) -> Value:
    """At least one argument is not a number."""
    if function == "select" and isinstance(arguments[0], int):
        return arguments[1 if arguments[0] else 2]
    if function in ("and", "or"):
        decisive = function == "or"
        if any(isinstance(argument, int) and bool(argument) == decisive for argument in arguments):
            return decisive
        return _EITHER if any(isinstance(argument, Span) for argument in arguments) else None
    if None in arguments:
        return None
    spans = [_widen(argument) for argument in arguments if isinstance(argument, int | Span)]
    if len(spans) < len(arguments) or FUNCTIONS[function].result == "real" or _ANY in spans:
        return _ANY
    if function in ("floordiv", "ceildiv", "align", "mod") and isinstance(by := arguments[1], int) and by > 0:
        return _divide(function, spans[0], by)
    if function in ("le", "lt", "eq", "min", "max"):
        return _compare(function, *spans)
    return spans[0] if function == "signed" else _ANY


def _divide(function: str, a: Span, by: int) -> Value:
    if function == "mod":
        if a.step % by == 0:
            return a.low % by
        return span(a.low % by, a.high % by, a.step) if a.low // by == a.high // by else span(0, by - 1)
    up = (by - 1) * (function != "floordiv")
    quotient = span((a.low + up) // by, (a.high + up) // by, 1 if a.step % by else a.step // by)
    return _multiply(quotient, by) if function == "align" else quotient


def _compare(function: str, a: Span, b: Span) -> Value:
    if function in ("min", "max"):
        pick = min if function == "min" else max
        return span(pick(a.low, b.low), pick(a.high, b.high), math.gcd(a.step, b.step, a.low - b.low))
    if function == "eq":
        return 0 if a.high < b.low or b.high < a.low else _EITHER
    strict = function == "lt"
    return 1 if a.high + strict <= b.low else 0 if a.low + strict > b.high else _EITHER
