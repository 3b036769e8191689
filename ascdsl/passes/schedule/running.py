"""Reductions over a row that comes in pieces.

Each piece gives a small state, and states combine in any grouping: in turn on one core, or across
cores through the workspace. Two dependent reductions share one pass where algebra allows:
`sum(exp(x - max(x)))` by rescaling, and `sum((x - k * sum(x)) ** 2)` by moving the centre.
"""

from __future__ import annotations

import math
from collections.abc import Callable, Sequence

from ascdsl.dialects.elementwise import IDENTITY
from ascdsl.dtypes import F32_MAX, integer_range
from ascdsl.passes.schedule.terms import Graph, Term, reachable
from ascdsl.symbolic.expr import Int, real

COMBINE = {"sum": "add", "max": "maximum", "min": "minimum"}

State = Sequence[Term]
# Reduces a function of each state over all the states being combined.
Total = Callable[[str, Callable[[State], Term]], Term]


def identity(function: str, dtype: str) -> Int:
    if dtype == "f32":
        return real(IDENTITY[function])
    low, high = integer_range(dtype)
    return {"sum": 0, "max": low, "min": high}[function]


class Running:
    """A plain reduction: its state is its value."""

    def __init__(self, graph: Graph, first: Term, second: Term | None = None) -> None:
        self.graph = graph
        self.first, self.second = first, second
        self.function, self.over = first.data

    @property
    def operand(self) -> Term:
        return self.first.args[0]

    def initial(self) -> list[Int]:
        return [identity(self.function, self.first.dtype)]

    def of_piece(self, values: Term) -> State:
        return [self.graph.reduce(self.function, values, self.over)]

    def combined(self, total: Total) -> State:
        return [total(self.function, lambda state: state[0])]

    def results(self, state: State) -> dict[Term, Term]:
        return {self.first: state[0]}


class SumOfExponentials(Running):
    """State: the maximum, and the sum of exp(x - maximum)."""

    def shift(self, top: Term) -> Term:
        # A piece of only -inf must count as 0, not as exp(-inf - -inf).
        return self.graph.map("maximum", top, self.graph.constant(-F32_MAX))

    def exp(self, value: Term, top: Term) -> Term:
        return self.graph.map("exp", self.graph.map("sub", value, self.shift(top)))

    def initial(self) -> list[Int]:
        return [real(-math.inf), real(0.0)]

    def of_piece(self, values: Term) -> State:
        top = self.graph.reduce("max", values, self.over)
        return [top, self.graph.reduce("sum", self.exp(values, top), self.over)]

    def combined(self, total: Total) -> State:
        top = total("max", lambda state: state[0])
        return [top, total("sum", lambda state: self.graph.map("mul", state[1], self.exp(state[0], top)))]

    def results(self, state: State) -> dict[Term, Term]:
        assert self.second
        top, sum_ = state
        nan_if_infinite = self.graph.map("sub", top, top)
        return {self.first: top, self.second: self.graph.map("add", sum_, nan_if_infinite)}


class SumOfSquares(Running):
    """State: sum, count, centre, and the sums of (x - centre) and of its square.

    The centre is only near the mean. Carrying the first sum makes moving it exact all the same.
    """

    def moved(self, state: State, centre: Term) -> tuple[Term, Term]:
        apply = self.graph.map
        _, count, old_centre, deviations, squares = state
        distance = apply("sub", old_centre, centre)
        moved = apply("add", deviations, apply("mul", count, distance))
        return moved, apply("add", squares, apply("mul", distance, apply("add", deviations, moved)))

    def initial(self) -> list[Int]:
        return [real(0.0)] * 5

    def of_piece(self, values: Term) -> State:
        graph = self.graph
        sum_ = graph.reduce("sum", values, self.over)
        count = graph.broadcast(graph.term("count", "f32", self.over), sum_.axes)
        centre = graph.map("div", sum_, count)
        deviation = graph.map("sub", values, centre)
        sums = [
            graph.reduce("sum", v, self.over) for v in (deviation, graph.map("mul", deviation, deviation))
        ]
        return [sum_, count, centre, *sums]

    def combined(self, total: Total) -> State:
        graph = self.graph
        sum_, count = total("sum", lambda state: state[0]), total("sum", lambda state: state[1])
        centre = graph.map("div", sum_, graph.map("maximum", count, graph.constant(1.0)))
        deviations = total("sum", lambda state: self.moved(state, centre)[0])
        return [sum_, count, centre, deviations, total("sum", lambda state: self.moved(state, centre)[1])]

    def results(self, state: State) -> dict[Term, Term]:
        assert self.second
        graph, zero = self.graph, self.graph.constant(0.0)
        mean = graph.replace(self.second.args[0].args[0].args[1], {self.first: state[0]})
        any_values = graph.map("gt", state[1], zero, dtype="bool")
        return {
            self.first: state[0],
            self.second: graph.map("where", any_values, self.moved(state, mean)[1], zero),
        }


def passes_over(graph: Graph, roots: Sequence[Term]) -> list[list[Running]]:
    """The reductions that each pass over the row completes, in as few passes as possible."""
    ready: dict[Term, int] = {}  # how many passes a term needs
    running: dict[Term, Running] = {}
    for term in reachable(roots):
        ready[term] = max((ready[arg] for arg in term.args), default=0)
        if term.kind != "reduce":
            continue
        pair = _paired(graph, term)
        if pair and running[pair.first].second is None:
            running[pair.first], ready[term] = pair, ready[pair.first]
        else:
            running[term] = Running(graph, term)
            ready[term] += 1
    count = max((ready[term] for term in running), default=0)
    return [[each for term, each in running.items() if ready[term] == number + 1] for number in range(count)]


def _paired(graph: Graph, term: Term) -> Running | None:
    (summand,) = term.args
    if term.data[0] != "sum" or term.dtype != "f32" or not summand.args or not summand.args[0].is_map("sub"):
        return None
    values, offset = summand.args[0].args

    def is_own(candidate: Term, function: str) -> bool:
        own = candidate.kind == "reduce" and candidate.data[0] == function and candidate.args[0] is values
        return own and not _paired(graph, candidate)

    if summand.is_map("exp") and is_own(offset, "max"):
        return SumOfExponentials(graph, offset, term)
    squared = summand.is_map("mul") and summand.args[0] is summand.args[1]
    scaled = (offset.is_map("mul") or offset.is_map("div")) and offset.args[1].kind == "constant"
    return (
        SumOfSquares(graph, offset.args[0], term)
        if squared and scaled and is_own(offset.args[0], "sum")
        else None
    )
