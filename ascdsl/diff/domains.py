"""The range to draw each input from, so that a kernel's logarithms, roots and divisions give numbers.

NaN equals NaN, so a kernel that makes NaN of its inputs would pass whatever the backend did.
"""

from __future__ import annotations

from collections.abc import Callable, Mapping

import numpy as np

from ascdsl.api.invocation import Invocation
from ascdsl.backends.reference import Reference
from ascdsl.backends.reference.casts import is_float
from ascdsl.backends.runner import Array

# Each makes its values from normal ones. The widest come first.
RANGES: dict[str, Callable[[Array], Array]] = {
    "any": lambda x: x,
    "positive": lambda x: np.exp(x / 2),
    "within 1": lambda x: 0.98 * np.tanh(x / 2),
    "0 to 1": lambda x: 0.5 + 0.49 * np.tanh(x / 2),
    "above 1": lambda x: 1.02 + np.exp(x / 2),
    "negative": lambda x: -np.exp(x / 2),
    "small": lambda x: np.exp(x / 4) / 1000,
    "large": lambda x: 1000 + x,
}
_ROUNDS = 3  # over all inputs


def choose_ranges(names: list[str], call_with: Callable[[Mapping[str, str]], Invocation]) -> dict[str, str]:
    """Changes one input's range at a time, for as long as fewer elements leave the finite numbers."""
    best = dict.fromkeys(names, "any")
    least = _lost(call_with(best))
    for _ in range(_ROUNDS):
        before = least
        for name in (None, *names):  # first all together, which two inputs of one logarithm may need
            for option in RANGES if least else ():
                trial = best | dict.fromkeys([name] if name else names, option)
                if (lost := _lost(call_with(trial))) < 0.9 * least:
                    best, least = trial, lost
        if least == before:
            break
    return best


def _lost(call: Invocation) -> float:
    counting = _Counting(call.variant.ir, call.numbers, call.inputs)
    counting.run()
    return counting.lost


class _Counting(Reference):
    lost = 0.0  # for each op, the share of its elements that it made NaN or infinite

    def map(self, function: str, *values: Array) -> Array:
        return self._noted(super().map(function, *values), *values)

    def cast(self, value: Array, dtype: str) -> Array:
        return self._noted(super().cast(value, dtype), value)

    def _noted(self, result: Array, *operands: Array) -> Array:
        if is_float(result) and result.size:
            lost = ~np.isfinite(result)
            for operand in operands:
                lost = lost & np.isfinite(operand)
            self.lost += float(np.mean(lost))
        return result
