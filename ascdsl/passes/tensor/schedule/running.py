"""Reductions over a row that comes in pieces.

Each piece gives a small state, and states combine in any grouping: in turn on one core, or across
cores through the workspace. Two dependent reductions share one pass where algebra allows:
`sum(exp(x - max(x)))` by rescaling, and `sum((x - k * sum(x)) ** 2)` by moving the centre.
"""

from __future__ import annotations

import math
from collections.abc import Callable, Sequence
from operator import itemgetter

from ascdsl.dialects.elementwise import IDENTITY
from ascdsl.dtypes import F32_MAX, integer_range
from ascdsl.passes.tensor.schedule.integers import carried, limbs_of_piece
from ascdsl.passes.tensor.schedule.terms import Graph, Term, reachable
from ascdsl.symbolic.expr import Int, real

COMBINE = {"sum": "add", "max": "maximum", "min": "minimum"}

State = Sequence[Term]
Field = Callable[[State], Term]


class Pair:
    """Two states to combine: a running one, and that of the next piece."""

    def __init__(self, graph: Graph, running: State, piece: State) -> None:
        self.graph, self.states = graph, (running, piece)

    def total(self, function: str, of: Field) -> Term:
        return self.graph.map(COMBINE[function], *map(of, self.states))

    def plus_rounding(self, value: Term, of: Field) -> Term:
        """Adds what the sum of a field that is never negative loses to rounding."""
        apply, largest = self.graph.map, self.graph.constant(F32_MAX)
        a, b, both = (
            apply("minimum", term, largest) for term in (*map(of, self.states), self.total("sum", of))
        )
        return apply("add", value, apply("add", apply("sub", a, both), b))


class Chunks:
    """The states of all cores, along an axis. They are added as a tree, which loses little."""

    def __init__(self, graph: Graph, states: State, axis: str) -> None:
        self.graph, self.states, self.axis = graph, states, axis

    def total(self, function: str, of: Field) -> Term:
        return self.graph.reduce(function, of(self.states), frozenset((self.axis,)))

    def plus_rounding(self, value: Term, of: Field) -> Term:
        return value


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

    def combined(self, states: Pair | Chunks) -> State:
        return [states.total(self.function, lambda state: state[0])]

    def results(self, state: State) -> dict[Term, Term]:
        return {self.first: state[0]}


class HighWordOfSum(Running):
    """State: the exact sum in three limbs, of which the first two leave room for carries."""

    def initial(self) -> list[Int]:
        return [0, 0, 0]

    def of_piece(self, values: Term) -> State:
        return limbs_of_piece(self.graph, values, self.over)

    def combined(self, states: Pair | Chunks) -> State:
        return carried(self.graph, *(states.total("sum", itemgetter(limb)) for limb in range(3)))

    def results(self, state: State) -> dict[Term, Term]:
        return {self.first: state[-1]}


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

    def combined(self, states: Pair | Chunks) -> State:
        top = states.total("max", lambda state: state[0])
        return [
            top,
            states.total("sum", lambda state: self.graph.map("mul", state[1], self.exp(state[0], top))),
        ]

    def results(self, state: State) -> dict[Term, Term]:
        assert self.second
        top, sum_ = state
        nan_if_infinite = self.graph.map("sub", top, top)
        return {self.first: top, self.second: self.graph.map("add", sum_, nan_if_infinite)}


class SumOfSquares(Running):
    """State: sum, count, centre, the sum of (x - centre), and that of its square in a large and a small part.

    The centre is only near the mean. Carrying the first sum makes moving it exact all the same.
    """

    def moved(self, state: State, centre: Term) -> tuple[Term, Term]:
        """The sum of deviations, and the small part, about another centre."""
        apply = self.graph.map
        _, count, old_centre, deviations, _, small = state
        distance = apply("sub", old_centre, centre)
        moved = apply("add", deviations, apply("mul", count, distance))
        return moved, apply("add", small, apply("mul", distance, apply("add", deviations, moved)))

    def initial(self) -> list[Int]:
        return [real(0.0)] * 6

    def of_piece(self, values: Term) -> State:
        graph = self.graph
        sum_ = graph.reduce("sum", values, self.over)
        count = graph.broadcast(graph.term("count", "f32", self.over), sum_.axes)
        centre = graph.map("div", sum_, count)
        deviation = graph.map("sub", values, centre)
        sums = [
            graph.reduce("sum", v, self.over) for v in (deviation, graph.map("mul", deviation, deviation))
        ]
        return [sum_, count, centre, *sums, graph.broadcast(graph.constant(0.0), sum_.axes)]

    def combined(self, states: Pair | Chunks) -> State:
        graph = self.graph
        sum_, count, large = (states.total("sum", itemgetter(field)) for field in (0, 1, 4))
        centre = graph.map("div", sum_, graph.map("maximum", count, graph.constant(1.0)))
        deviations = states.total("sum", lambda state: self.moved(state, centre)[0])
        small = states.total("sum", lambda state: self.moved(state, centre)[1])
        return [sum_, count, centre, deviations, large, states.plus_rounding(small, itemgetter(4))]

    def results(self, state: State) -> dict[Term, Term]:
        assert self.second
        graph, zero = self.graph, self.graph.constant(0.0)
        mean = graph.replace(self.second.args[0].args[0].args[1], {self.first: state[0]})
        squares = graph.map("add", state[4], self.moved(state, mean)[1])
        # Once the large part has overflowed, the small one may be NaN.
        squares = graph.map(
            "where", graph.map("gt", state[4], graph.constant(F32_MAX), dtype="bool"), state[4], squares
        )
        any_values = graph.map("gt", state[1], zero, dtype="bool")
        return {self.first: state[0], self.second: graph.map("where", any_values, squares, zero)}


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
            running[term] = (HighWordOfSum if term.data[0] == "sum_high" else Running)(graph, term)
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
    scaled = any(map(offset.is_map, ("mul", "div", "true_div"))) and offset.args[1].kind == "constant"
    return (
        SumOfSquares(graph, offset.args[0], term)
        if squared and scaled and is_own(offset.args[0], "sum")
        else None
    )
