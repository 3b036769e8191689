"""What a matrix product may give: the product of its operands' middles, and a radius around that."""

from collections.abc import Callable
from functools import partial

import numpy as np

from ascdsl.backends.reference.casts import OVERFLOW, is_float, multiplied
from ascdsl.backends.runner import Array
from ascdsl.builtins import REDUCTIONS
from ascdsl.diff.intervals import Interval
from ascdsl.dtypes import F32_MIN_NORMAL

_LEAST = partial(np.min, initial=1)


def rounding_error(magnitude: Array, terms: int) -> Array:
    """As for a sum, and more for a long one: the chip rounds after every block of terms, in order."""
    return np.asarray(magnitude * (REDUCTIONS["sum"].accuracy + terms * 2.0**-27) + terms * F32_MIN_NORMAL)


def product(left: Interval, right: Interval) -> Interval:
    a, b = left.widened(), right.widened()
    if a.is_point and b.is_point and not is_float(a.low):
        return Interval.exactly(multiplied(a.low, b.low))
    (x, x_radius), (y, y_radius) = map(_finite_part, (a, b))
    middle, magnitude = x @ y, (np.abs(x) + x_radius) @ (np.abs(y) + y_radius)
    radius = 0 if a.is_point and b.is_point else np.maximum(magnitude - np.abs(x) @ np.abs(y), 0)
    if not is_float(a.low):
        return Interval.between(
            np.ceil(middle - radius).astype(np.int32), np.floor(middle + radius).astype(np.int32)
        )

    # f32 holds every partial sum of small whole numbers, and of halves and quarters likewise.
    unit = _each(np.multiply, _LEAST, _unit(x, x_radius), _unit(y, y_radius))
    is_exact = (unit > 0) & (magnitude <= 2**24 * unit)
    radius = np.where(is_exact, 0, radius + rounding_error(magnitude, x.shape[-1]))
    low, high = middle - radius, middle + radius
    never_negative = _each(np.logical_and, np.all, a.low >= 0, b.low >= 0)
    low = np.where(never_negative, np.maximum(low, 0), low)
    anything, nan = magnitude + radius >= OVERFLOW, _each(np.logical_or, np.any, a.nan, b.nan)
    if (is_special := _each(np.logical_or, np.any, *(~np.isfinite(v.low + v.high) for v in (a, b)))).any():
        is_certain = _each(np.logical_and, np.all, a.low == a.high, b.low == b.high)
        only_nan = _each(np.logical_or, np.any, np.isnan(a.low), np.isnan(b.low))
        anything = (anything | (is_special & ~is_certain)) & ~only_nan
        special = np.where(only_nan, np.nan, a.low @ b.low)
        low, high = np.where(is_special, special, low), np.where(is_special, special, high)
    return Interval.between(
        np.where(anything, -np.inf, low), np.where(anything, np.inf, high), nan | anything
    )


def _finite_part(x: Interval) -> tuple[Array, Array]:
    """The middles and the radii, with 0 for what is not finite."""
    is_finite = np.isfinite(x.low) & np.isfinite(x.high)
    low, high = (np.where(is_finite, end, 0).astype(np.float64) for end in (x.low, x.high))
    return (low + high) / 2, (high - low) / 2


def _unit(middle: Array, radius: Array) -> Array:
    """The largest of 1, 1/2 and 1/4 that each element is exactly a multiple of, or else 0."""
    units = (1, 0.5, 0.25)
    return np.select([(radius == 0) & (np.rint(middle / unit) * unit == middle) for unit in units], units, 0)


def _each(combine: np.ufunc, along: Callable[..., Array], left: Array, right: Array) -> Array:
    """For each result, combines what holds of its row on the left and of its column on the right."""
    return np.asarray(combine(along(left, axis=-1, keepdims=True), along(right, axis=-2, keepdims=True)))
