"""Applying a kernel's own functions when compiling."""

from collections.abc import Mapping
from itertools import permutations

from ascdsl.analysis.ranges import Range, range_of
from ascdsl.dialects import flow
from ascdsl.dialects.base import ops
from ascdsl.passes.vec.fold.dead_code import names_in
from ascdsl.symbolic.expr import Call, Int, Real, every, map_parts, nonnegative, substitute
from ascdsl.symbolic.functions import FUNCTIONS, largest

Bindings = Mapping[str, Int]


class Functions:
    def __init__(self) -> None:
        self.defined: dict[str, tuple[flow.Define, Bindings]] = {}  # with the names that each can see

    def define(self, op: flow.Define, visible: Bindings) -> None:
        self.defined[op.title] = op, visible

    def evaluate(self, value: Int, ranges: Mapping[str, Range]) -> Int:
        """With a number for each call that has one, whatever the names in these ranges are."""
        if self.defined.keys().isdisjoint(names_in(value)):
            return value
        value = map_parts(value, lambda part: self.evaluate(part, ranges))
        if not isinstance(value, Call) or value.function not in self.defined:
            return value
        define, visible = self.defined[value.function]
        if value.symbols and not _is_condition(define.value):
            return value
        result = self._apply(define, {**visible, **dict(zip(define.parameters, value.args, strict=True))})
        if result is None or isinstance(result, int | Real):
            return value if result is None else result
        low, high = range_of(result, ranges)
        return int(low) if low == high else value

    def search(self, op: flow.Largest, known: Bindings) -> int | None:
        low, high = self._value(op.low, known), self._value(op.high, known)
        if not isinstance(low, int) or not isinstance(high, int):
            return None
        is_decided = True

        def holds(value: int) -> bool:
            nonlocal is_decided
            outcome = self._value(op.condition, {**known, op.var: value}) if is_decided else 0
            is_decided &= isinstance(outcome, int)
            return outcome != 0

        best = largest(low, high, holds)
        return best if is_decided else None

    def _value(self, value: Int, known: Bindings) -> Int:
        return self.evaluate(substitute(value, known), {})

    def _apply(self, define: flow.Define, known: dict[str, Int]) -> Int | None:
        for op in ops(define.body):
            if isinstance(op, flow.Define):
                self.define(op, dict(known))
            elif isinstance(op, flow.Let):
                known[op.var] = self._value(op.value, known)
            elif isinstance(op, flow.Largest):
                if (best := self.search(op, known)) is None:
                    return None
                known[op.var] = best
        return self._value(define.value, known)


def without_implied(condition: Int) -> Int:
    """`8 * n <= 100 && n <= 100` is `8 * n <= 100`."""
    if not isinstance(condition, Call) or condition.function != "and":
        return condition
    room = {c: c.args[1] - c.args[0] for c in condition.args if isinstance(c, Call) and c.function == "le"}
    implied = {a for a, b in permutations(room, 2) if room[a] != room[b] and nonnegative(room[a] - room[b])}
    return every(*(each for each in condition.args if each not in implied))


def _is_condition(value: Int) -> bool:
    if not isinstance(value, Call):
        return isinstance(value, int)
    return value.function in FUNCTIONS and FUNCTIONS[value.function].result == "bool"
