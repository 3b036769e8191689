"""What a scatter may give. Its order is fixed, so the ends of its intervals go through the same steps."""

import numpy as np

from ascdsl.backends.reference.indexing import scatter_along
from ascdsl.backends.runner import NUMPY_TYPES, Array
from ascdsl.dialects import tensor
from ascdsl.dialects.base import dtype_of
from ascdsl.diff.intervals import Interval


def scattered(op: tensor.ScatterAlong, target: Interval, index: Interval, values: Interval) -> Interval:
    """The target and the values must have been rounded to their type."""
    dtype = dtype_of(op.result)

    def apply(old: Array, new: Array, function: str = op.function) -> Array:
        old, new = (np.asarray(each, NUMPY_TYPES[dtype]) for each in (old, new))
        return scatter_along(old, new, index=index.low, axis=op.axis, function=function)

    def reached(old: Array, new: Array) -> Array:
        """Where a flagged element has a part in the result."""
        return np.asarray(apply(old, new, "last" if op.function == "last" else "max") != 0)

    unknown = np.any(index.low != index.high, op.axis, keepdims=True) | np.zeros(target.low.shape, bool)
    low = apply(target.low, values.low)
    if target.is_point and values.is_point:
        return Interval.exactly(low).unless(unknown, dtype)
    high, both = apply(target.high, values.high), (target, values)
    is_vague = reached(*((x.low != x.high) | x.nan for x in both))
    if op.function == "prod" and dtype == "f32":  # magnitudes rise with their factors
        small, large = (
            np.copysign(apply(*(pick(abs(x.low), abs(x.high)) for x in both)), low)
            for pick in (np.minimum, np.maximum)
        )
        low, high = np.minimum(small, large), np.maximum(small, large)
        unknown |= reached(*((x.low != x.high) & x.holds(0) for x in both))
    if op.function in ("sum", "prod"):  # integers may wrap, and infinities make NaN
        unknown |= is_vague & ((dtype != "f32") | ~np.isfinite(low) | ~np.isfinite(high))
    return Interval.between(low, high, reached(target.nan, values.nan)).widened().unless(unknown, dtype)
