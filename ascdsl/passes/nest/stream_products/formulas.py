"""The arithmetic of a streamed softmax. Its state is a peak, and two sums that are relative to that."""

from collections.abc import Callable, Sequence
from functools import partial, reduce
from typing import NamedTuple

from xdsl.ir import SSAValue

from ascdsl.dialects.nest import Axes
from ascdsl.dialects.nest_builder import NestBuilder
from ascdsl.dtypes import F32_MAX
from ascdsl.passes.nest.stream_products.axes import Copier
from ascdsl.passes.nest.stream_products.matching import Match
from ascdsl.symbolic.expr import Int, lt, select


class State(NamedTuple):
    peak: SSAValue
    total: SSAValue  # of the exponentials
    sums: SSAValue  # of the values, weighted by those


def _finite(b: NestBuilder, peak: SSAValue) -> SSAValue:
    """What the exponentials are relative to. Hidden keys must count as 0, and not as `exp(-inf - -inf)`."""
    return b.map("minimum", b.map("maximum", peak, -F32_MAX), F32_MAX)


def weights_of(found: Match, copy: Copier, axes: Axes, keys: str) -> tuple[SSAValue, SSAValue, SSAValue]:
    """The peak and the total of one step's keys, and their weights."""
    b, logits = copy.build, copy(found.softmax.logits)
    b.line, logits = found.softmax.peak.line, b.broadcast(logits, axes)
    peak = b.reduce("max", logits, frozenset([keys]))
    weights = b.map("exp", b.map("sub", logits, _finite(b, peak)))
    total = b.reduce("sum", weights, frozenset([keys]))
    peak.name_hint, total.name_hint, weights.name_hint = "step_peak", "step_total", "exps"
    for function, factor in found.softmax.early:
        weights = b.map(function, weights, copy(factor))
    return peak, total, weights


def merged(b: NestBuilder, states: Sequence[State], along: Axes = frozenset()) -> State:
    """Of several states, or of those that lie `along` an iterator."""

    def over_all(function: str, pair: str, values: Sequence[SSAValue]) -> SSAValue:
        return b.reduce(function, reduce(partial(b.map, pair), values), along)

    peak = over_all("max", "maximum", [state.peak for state in states])
    scales = [b.map("exp", b.map("sub", _finite(b, state.peak), _finite(b, peak))) for state in states]

    def summed(part: Callable[[State], SSAValue]) -> SSAValue:
        return over_all(
            "sum", "add", [b.map("mul", part(s), by) for s, by in zip(states, scales, strict=True)]
        )

    state = State(peak, summed(lambda s: s.total), summed(lambda s: s.sums))
    for name, value in zip(State._fields, state, strict=True):
        value.name_hint = f"merged_{name}"
    return state


def finish(found: Match, copy: Copier, state: State, keys: Int) -> None:
    """Tell `copy` what the reductions and the last product have come to, after so many `keys`."""
    b, softmax = copy.build, found.softmax

    def unless_empty(value: SSAValue) -> SSAValue:
        """A sum of nothing is 0, whatever its factors."""
        if (keep := select(lt(0, keys), -1, 0)) == -1:
            return value
        return b.bitcast(b.map("and", b.bitcast(value, "i32"), b.constant(keep, "i32")), "f32")

    # At the peak, an `exp(x - c)` is the factor that it has over our own exponentials.
    copy.copies |= {softmax.peak.result: state.peak, softmax.logits: _finite(b, state.peak)}
    for op in softmax.totals:
        copy.copies[op.result] = unless_empty(b.map("mul", state.total, copy(op.input)))
    scale = copy(softmax.exponential)
    for function, factor in softmax.late:
        scale = b.map(function, scale, copy(factor))
    b.line = found.product.line
    copy.copies[found.sums] = b.map("mul", state.sums, unless_empty(scale))
