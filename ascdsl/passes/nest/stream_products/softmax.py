"""The form in which reductions can stream into a product.

With `peak = max(x)`, every other value that needs a reduction and runs along the keys must be
`exp(x - c)`, for some `c` that is constant along them. That is `exp(x - peak) * exp(peak - c)`, and the second
factor can wait until the keys are over. So can any further factor of the weights that is constant along them.
"""

from __future__ import annotations

from collections.abc import Sequence
from dataclasses import dataclass

from xdsl.ir import SSAValue

from ascdsl.analysis.nests import inputs_of, needed_for, operands_of
from ascdsl.dialects import nest
from ascdsl.dialects.base import dtype_of, producer
from ascdsl.dialects.nest import axes_of

Factor = tuple[str, SSAValue]  # the function that applies it, and itself


@dataclass
class Softmax:
    peak: nest.Reduce
    totals: list[nest.Reduce]  # each of some `exp(x - c)`
    exponential: SSAValue  # the one in the weights
    early: list[Factor]  # of the weights, which need no reduction
    late: list[Factor]  # and those that do

    @property
    def logits(self) -> SSAValue:
        return self.peak.input

    @property
    def early_values(self) -> list[SSAValue]:
        """All that a step needs for its weights."""
        return [self.logits, *(factor for _, factor in self.early)]


def softmax_in(weights: SSAValue, others: Sequence[SSAValue], keys: str) -> Softmax | None:
    """The `others` are further results, with a number for each row."""
    values = needed_for([weights, *others])
    reductions = [op for value in values if isinstance(op := value.owner, nest.Reduce)]
    if not reductions or any(op.reduced != {keys} or dtype_of(op.result) != "f32" for op in reductions):
        return None
    (peak, *totals), waiting = reductions, {op.result for op in reductions}
    for value in values:
        if not waiting.isdisjoint(inputs_of(producer(value))):
            waiting.add(value)

    def is_exponential(value: SSAValue) -> bool:
        operands = operands_of(value, "exp")
        while (
            operands and operands[0] is not peak.input and all(keys not in axes_of(c) for c in operands[1:])
        ):
            operands = operands_of(operands[0], "sub")
        return len(operands) == 2 and operands[0] is peak.input and keys not in axes_of(operands[1])

    if peak.function != "max" or not all(op.function == "sum" and is_exponential(op.input) for op in totals):
        return None
    found = Softmax(peak, totals, weights, [], [])
    for function in ("broadcast", "cast", "broadcast"):
        found.exponential = next(iter(operands_of(found.exponential, function)), found.exponential)
    while operands := operands_of(found.exponential, "mul", "div", "true_div"):
        function = producer(found.exponential).function  # type: ignore[attr-defined]
        found.exponential, factor = operands
        if function == "mul" and factor in waiting and keys in axes_of(factor):
            factor, found.exponential = operands
        if factor in waiting and keys in axes_of(factor):
            return None
        (found.late if factor in waiting else found.early).insert(0, (function, factor))
    is_float = dtype_of(weights) in ("f16", "bf16", "f32")
    return found if is_float and found.exponential in waiting and is_exponential(found.exponential) else None
