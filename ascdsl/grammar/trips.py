"""Requirements that name a loop's variable, as ones that the host can check before the loop runs.

for t in range(L): t + 1 < N    =>    L <= 0 | L < N
for t in range(L): t * t < N    =>    flow.repeat (var="t", trips=L) { flow.require t * t < N }
"""

from collections.abc import Iterator, Sequence

from ascdsl.dialects import flow
from ascdsl.dialects.base import Op
from ascdsl.symbolic import expr
from ascdsl.symbolic.expr import Call, Int


def on_every_trip(condition: Int, loops: Sequence[flow.Counted]) -> Iterator[Int]:
    """Conditions that together say the same. They name no variable in which the given one is linear."""
    if isinstance(condition, Call) and condition.function == "and":
        for part in condition.args:
            yield from on_every_trip(part, loops)
        return
    inner = [loop for loop in loops if loop.var in expr.symbols(condition)]
    if not inner or (ends := _worst_trips(condition, inner[-1])) is None:
        yield condition
    else:
        loop = inner[-1]
        for end in ends:
            for part in on_every_trip(expr.substitute(condition, {loop.var: end}), loops):
                yield expr.either(expr.le(loop.trips, 0), part)


def _worst_trips(condition: Int, loop: flow.Counted) -> list[Int] | None:
    """If a comparison holds on these trips, it holds on all."""
    if not isinstance(condition, Call) or condition.function not in ("le", "lt"):
        return None
    slope, rest = expr.divide(condition.args[1] - condition.args[0], expr.symbol(loop.var))
    if loop.var in expr.symbols(slope) | expr.symbols(rest):
        return None
    return [0] if expr.nonnegative(slope) else [loop.trips - 1, *[0] * (not expr.nonnegative(-slope))]


def repeated(requirement: flow.Require, loops: Sequence[flow.Counted]) -> Op:
    """The requirement, inside a host loop for each of these that it needs."""
    op: Op = requirement
    needed = expr.symbols(requirement.condition)
    for loop in reversed(loops):
        if loop.var in needed:
            inner, op = op, flow.Repeat(var=loop.var, trips=loop.trips, line=loop.line)
            op.body.add_op(inner)
            needed |= expr.symbols(loop.trips)
    return op
