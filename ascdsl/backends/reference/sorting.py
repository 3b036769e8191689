"""The order of a sort, in NumPy."""

import numpy as np

from ascdsl.backends.reference.casts import is_float, widened
from ascdsl.backends.runner import Array

INFINITY_RANK, NAN_RANK = 1e300, 1e301


def ranks(x: Array, descending: bool, nan: Array | bool = False) -> Array:
    """Numbers that ascend in the sort's order. Where `nan` says so, an element counts as NaN."""
    x = widened(x)
    if not is_float(x):
        return ~x if descending else x
    finite = np.where(np.isnan(x) | nan, NAN_RANK, np.clip(x, -INFINITY_RANK, INFINITY_RANK))
    return -finite if descending else finite


def order_of(x: Array, axis: int, descending: bool, count: int) -> Array:
    """The positions of the first `count` elements."""
    order = np.argsort(ranks(x, descending), axis, kind="stable")
    return order.take(np.arange(count), axis).astype(np.int32)
