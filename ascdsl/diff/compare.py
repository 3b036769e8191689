"""One call on several backends, each judged against the reference."""

from collections.abc import Mapping, Sequence
from dataclasses import dataclass
from functools import cached_property

import numpy as np

from ascdsl.api.conversion import element_type
from ascdsl.api.invocation import Invocation
from ascdsl.api.variant import Variant
from ascdsl.backends.reference.casts import is_float, widened
from ascdsl.backends.runner import Array, Runner
from ascdsl.builtins.record import PROMISED
from ascdsl.dialects import flow, tensor
from ascdsl.dialects.base import dtype_of, walk
from ascdsl.diff.bounds import Bounds
from ascdsl.diff.intervals import Interval
from ascdsl.diff.narrowing import NarrowedBounds
from ascdsl.diff.tally import Tally
from ascdsl.dtypes import FLOATS
from ascdsl.errors import AscError
from ascdsl.system.memory import require_memory

DEFAULT_BACKENDS = ("numpy", "cpu")
_BYTES_PER_ELEMENT = 160  # of the largest tensor: a few intervals are alive at once
_NARROWING_BYTES = 400
_NARROW = 2e-3  # the width of an interval, over its value
_STEPS = {"f16": 2.0**-10, "bf16": 2.0**-7, "f32": 10 * PROMISED}


@dataclass(frozen=True)
class Outcome:
    backend: str
    error: float = 0.0  # the largest difference in any result, over the largest magnitude in that result
    failure: str | None = None  # the first wrong element, or the check that failed
    measured_us: float | None = None  # on a device
    ties: int = 0  # integers and bools that differ from the reference, where either value is right
    tally: Tally | None = None  # None if there was nothing to compare with

    @property
    def ok(self) -> bool:
        """Whether nothing was wrong. `tally` says how much that means."""
        return self.failure is None


class Expectation:
    """What a call should give. IR below the tensor level has no reference, so a backend stands in."""

    def __init__(
        self, call: Invocation, results: Mapping[str, Array] | None = None, source: str = "reference"
    ) -> None:
        self.call = call
        self.results = call.run(call.variant.runner("reference")) if results is None else results
        self.source = source

    @cached_property
    def bounds(self) -> dict[str, Interval]:
        """For each result, the values that are right."""
        variant, results = self.call.variant, self.results
        largest = max((array.size for array in (*self.call.inputs.values(), *results.values())), default=0)
        require_memory(_BYTES_PER_ELEMENT * largest, f"comparing the results of '{variant}'")
        if variant.level != "tensor":
            return {name: _near(array, variant) for name, array in results.items()}
        arguments = variant.ir, self.call.numbers, self.call.inputs
        bounds = self._shaped(Bounds(*arguments).run())
        plain = self._tally(bounds)
        if all(2 * plain.judged[name] >= count for name, count in plain.finite.items()):
            return bounds
        require_memory(_NARROWING_BYTES * largest, f"comparing the results of '{variant}'")
        narrowed = self._shaped({name: x.allowed for name, x in NarrowedBounds(*arguments).run().items()})
        return {name: allowed.within(narrowed[name]) for name, allowed in bounds.items()}

    def _shaped(self, written: Mapping[str, Interval]) -> dict[str, Interval]:
        return {
            name: written[name].reshaped(array.shape) if name in written else Interval.exactly(array)
            for name, array in self.results.items()
        }

    @cached_property
    def tally(self) -> Tally:
        return self._tally(self.bounds)

    def _tally(self, bounds: Mapping[str, Interval]) -> Tally:
        tally, inputs = Tally(), self.call.inputs
        stores = (
            op for op in walk(self.call.variant.ir.body) if isinstance(op, tensor.Scatter | tensor.WriteSlice)
        )
        kept_in_part = [op.target for op in stores if flow.role_of(op.target) == "inout"]
        with np.errstate(all="ignore"):
            for name, result in self.results.items():
                # What a kernel gives when it has nothing to work on shows nothing of its arithmetic.
                counted = np.ones(result.shape, bool)
                if self.call.variant.tensors[name].result in kept_in_part:
                    counted &= result != inputs[name].reshape(result.shape)
                elif not all(array.size for array in inputs.values()):
                    counted &= np.isfinite(result) & (result != 0)
                finite = counted & np.isfinite(result)
                tally.elements[name], tally.finite[name] = int(counted.sum()), int(finite.sum())
                tally.judged[name] = int((finite & _is_narrow(bounds[name], result)).sum())
        return tally

    def run(self, backend: str, runner: Runner) -> Outcome:
        try:
            results = self.call.run(runner)
        except AscError as error:
            return Outcome(backend, failure=str(error))
        whole = [name for name, expected in self.results.items() if not is_float(expected)]
        ties = sum(int(np.sum(results[name] != self.results[name])) for name in whole)
        return Outcome(backend, *self.judge(results), getattr(runner, "measured_us", None), ties, self.tally)

    def judge(self, results: Mapping[str, Array]) -> tuple[float, str | None]:
        """The worst error, and the first wrong element if there is one."""
        worst, failure = 0.0, None
        with np.errstate(all="ignore"):
            for name, expected in self.results.items():
                if np.array_equal(_bytes(results[name]), _bytes(expected)):
                    continue
                got, allowed = widened(results[name]), self.bounds[name].widened()
                wrong = ~(allowed.holds(got) | (allowed.nan & (got != got)))
                bounded = np.isfinite(allowed.low) & np.isfinite(allowed.high)
                worst = max(worst, _error(got, widened(expected), bounded))
                if failure is None and wrong.any():
                    failure = self._describe(name, results[name], np.asarray(wrong))
        return worst, failure

    def _describe(self, name: str, got: Array, wrong: Array) -> str:
        at = tuple(map(int, np.unravel_index(wrong.argmax(), wrong.shape)))
        allowed = self.bounds[name]
        low, high = (np.broadcast_to(end, wrong.shape)[at] for end in (allowed.low, allowed.high))
        span = f" (allowed: {_show(low)} to {_show(high)})" if low < high else ""
        return (
            f"{name}[{', '.join(map(str, at))}] is {_show(got[at])}, but {self.source} gives "
            f"{_show(self.results[name][at])}{span}; {wrong.sum()} of {wrong.size} elements are wrong"
        )


def check(
    call: Invocation, backends: Sequence[str] = DEFAULT_BACKENDS, sanitize: bool = False
) -> list[Outcome]:
    """An outcome for each backend. Raises AscError if the kernel cannot be compiled for one."""
    runners = {backend: runner_for(call.variant, backend, sanitize) for backend in backends}
    expectation = Expectation(call) if call.variant.level == "tensor" else None
    outcomes = []
    for backend, runner in runners.items():
        if expectation:
            outcomes.append(expectation.run(backend, runner))
            continue
        try:
            expectation = Expectation(call, call.run(runner), backend)
            outcomes.append(Outcome(backend, measured_us=getattr(runner, "measured_us", None)))
        except AscError as error:
            outcomes.append(Outcome(backend, failure=str(error)))
    return outcomes


def runner_for(variant: Variant, backend: str, sanitize: bool) -> Runner:
    return (
        variant.runner(backend, sanitize=True) if sanitize and backend == "cpu" else variant.runner(backend)
    )


def _near(result: Array, variant: Variant) -> Interval:
    """With no maths to follow, allow one step of the type, and cancellation among values of this size."""
    x = widened(result)
    if is_float(x):
        largest = np.abs(x[np.isfinite(x)]).max(initial=0)
        step = _STEPS[element_type(result.dtype)]
        margin = np.where(np.isfinite(x), np.abs(x) * step + largest * PROMISED, 0)
        return Interval.between(x - margin, x + margin)
    values = (value for op in walk(variant.ir.body) for value in op.results)
    if x.dtype == bool or not any(dtype_of(value) in FLOATS for value in values):
        return Interval.exactly(x)
    return Interval.between(x.astype(np.int64) - 1, x.astype(np.int64) + 1)  # a float was rounded


def _is_narrow(allowed: Interval, result: Array) -> Array:
    """Whether an error of a thousandth would show, or one of two steps in f16 and bf16."""
    if not is_float(result):
        return np.asarray(allowed.low == allowed.high)
    allowed, width = allowed.widened(), max(_NARROW, 2 * _STEPS[element_type(result.dtype)])
    return np.asarray(
        (allowed.high - allowed.low <= width * np.abs(widened(result)) + 2.0**-125) & ~allowed.nan
    )


def _error(got: Array, expected: Array, bounded: Array) -> float:
    got, expected = got.astype(np.float64, copy=False), expected.astype(np.float64, copy=False)
    counted = bounded & np.isfinite(got) & np.isfinite(expected)
    difference = np.max(np.abs(got - expected), where=counted, initial=0)
    return float(difference / (np.max(np.abs(expected), where=counted, initial=0) or 1))


def _bytes(array: Array) -> Array:
    return np.ravel(array).view(np.uint8)


def _show(number: np.generic) -> str:
    value = number.item()
    return f"{value:.9g}" if isinstance(value, float) else str(value).lower()
