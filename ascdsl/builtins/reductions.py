"""The reductions of the language and of the IR.

A basic reduction has a meaning in NumPy. A composite one has a formula over other built-ins, which the
reference runs on arrays and `diff` on intervals, so its accuracy follows from theirs. Unless the chip has
it, a reduction also needs an expansion in `passes/tensor/decompose/operations.py`.
"""

from __future__ import annotations

import math
from collections.abc import Callable, Mapping
from dataclasses import dataclass
from typing import Any, NamedTuple, Protocol, TypeVar

from ascdsl.builtins.meanings import Array, Axes, as_rows, np
from ascdsl.builtins.record import PROMISED

V = TypeVar("V")


class Over(NamedTuple):
    """What is reduced. The axes stay in the result, with extent 1."""

    axes: Axes
    elements: int  # that go into each element of the result


class Arithmetic(Protocol[V]):
    """What a formula is written in."""

    def map(self, function: str, *values: V) -> V: ...
    def reduce(self, function: str, value: V, over: Over) -> V: ...
    def divide(self, dividend: V, divisor: V) -> V: ...
    def cast(self, value: V, dtype: str) -> V: ...
    def real(self, number: float) -> V: ...
    def scalar(self, value: int, dtype: str) -> V: ...


@dataclass(frozen=True)
class Reduction:
    name: str
    types: Mapping[str, tuple[str, ...]]  # for each type of operand, those of the result; the usual first
    meaning: Callable[[Array, Axes], Array] | None = None
    formula: Callable[[Arithmetic[Any], Any, Over], Any] | None = None
    accuracy: float = 0.0  # of a basic reduction of floats, relative to the magnitude of its terms
    rises: bool = False  # it never falls as an element rises
    identity: float | None = None  # for one that the chip has: what it gives for no floats

    has_call: bool = True  # an author calls it by name
    on_bools: str = ""  # the reduction that stands in for it there; without one, bools count as 0 and 1
    picks: bool = False  # the result is one of the elements
    needs_elements: bool = False  # an empty axis is refused, as in NumPy
    most_elements: int | None = None
    jumps: bool = False  # the last bit of a float operand can change the whole result


def _sum(x: Array, axes: Axes) -> Array:
    return np.asarray(x.sum(axis=axes, keepdims=True)).astype(x.dtype, copy=False)


def _prod(x: Array, axes: Axes) -> Array:
    return np.asarray(x.prod(axis=axes, keepdims=True)).astype(x.dtype, copy=False)


def _max(x: Array, axes: Axes) -> Array:
    lowest = -math.inf if x.dtype.kind == "f" else np.iinfo(x.dtype).min
    return np.asarray(x.max(axis=axes, keepdims=True, initial=lowest))


def _min(x: Array, axes: Axes) -> Array:
    highest = math.inf if x.dtype.kind == "f" else np.iinfo(x.dtype).max
    return np.asarray(x.min(axis=axes, keepdims=True, initial=highest))


def _position(name: str) -> Reduction:
    def meaning(x: Array, axes: Axes) -> Array:
        rows, shape = as_rows(x, axes)
        found = getattr(rows, name)(axis=-1) if rows.size else np.zeros(shape)
        return np.asarray(found, np.int32).reshape(shape)

    # Its expansion reads positions as the bits of floats, of which this many are normal and finite.
    types = dict.fromkeys(_NUMBER, ("i32",))
    return Reduction(name, types, meaning, needs_elements=True, most_elements=2**31 - 2**24, jumps=True)


def _mean(a: Arithmetic[V], x: V, over: Over) -> V:
    return a.divide(a.reduce("sum", x, over), a.real(over.elements))


def _var(a: Arithmetic[V], x: V, over: Over) -> V:
    centred = a.map("sub", x, a.reduce("mean", x, over))
    return a.reduce("mean", a.map("mul", centred, centred), over)


def _logsumexp(a: Arithmetic[V], x: V, over: Over) -> V:
    peak = a.reduce("max", x, over)
    total = a.reduce("sum", a.map("exp", a.map("sub", x, peak)), over)
    is_finite = a.map("lt", a.map("abs", peak), a.real(math.inf))
    return a.map("where", is_finite, a.map("add", a.map("log", total), peak), peak)


def _sum_high(a: Arithmetic[V], x: V, over: Over) -> V:
    return a.cast(a.map("shift_right", a.reduce("sum", a.cast(x, "i64"), over), a.scalar(32, "i32")), "i32")


_F32, _I32, _I64, _BOOL = ({dtype: (dtype,)} for dtype in ("f32", "i32", "i64", "bool"))
_NUMBER = _F32 | _I32 | _I64

# fmt: off
_ALL = (
    # A sum of i32 wraps, unless its result is i64. `sum_high` is the high word of that exact sum.
    Reduction("sum", {**_NUMBER, "i32": ("i32", "i64")}, _sum, accuracy=PROMISED, rises=True, identity=0.0),
    Reduction("sum_high", _I32, formula=_sum_high, has_call=False),
    Reduction("prod", _NUMBER, _prod, identity=1.0),
    Reduction("max", _NUMBER, _max, rises=True, identity=-math.inf, on_bools="any", picks=True,
              needs_elements=True),
    Reduction("min", _NUMBER, _min, rises=True, identity=math.inf, on_bools="all", picks=True,
              needs_elements=True),
    Reduction("mean", _F32, formula=_mean),
    Reduction("var", _F32, formula=_var),
    Reduction("logsumexp", _F32, formula=_logsumexp),
    Reduction("any", _BOOL, lambda x, axes: np.asarray(x.any(axis=axes, keepdims=True)), rises=True),
    Reduction("all", _BOOL, lambda x, axes: np.asarray(x.all(axis=axes, keepdims=True)), rises=True),
    _position("argmax"),
    _position("argmin"),
)
# fmt: on

REDUCTIONS = {reduction.name: reduction for reduction in _ALL}
IDENTITY = {reduction.name: reduction.identity for reduction in _ALL if reduction.identity is not None}


def rounds_by_order(function: str, dtype: str) -> bool:
    """Whether two copies of a basic reduction might disagree in their last bits."""
    return dtype == "f32" and function in ("sum", "prod")
