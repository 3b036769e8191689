"""What a sort may give. Elements whose intervals overlap may come in either order, and no others may."""

import numpy as np

from ascdsl.backends.reference.sorting import order_of, ranks
from ascdsl.backends.runner import Array
from ascdsl.dialects import tensor
from ascdsl.diff.intervals import Interval


def sorted_values(op: tensor.Sort, x: Interval, count: int) -> Interval:
    """The value at each place rises with every element. One that may be NaN may push the others along."""

    def in_order(values: Array) -> Array:
        return np.take_along_axis(values, order_of(values, op.axis, op.descending, count), op.axis)

    nan = np.broadcast_to(x.nan, x.low.shape)
    low, high = in_order(x.low), in_order(np.where(nan, np.nan, x.high) if nan.any() else x.high)
    is_open = (high != high) & (low == low)
    if is_open.any():
        high = np.where(is_open, np.fmax.reduce(x.high, op.axis, keepdims=True), high)
    return Interval.between(low, high, is_open)


def sorted_positions(op: tensor.Sort, x: Interval, count: int) -> Interval:
    """A chain of overlapping elements fills some places, each of which may have any of their positions."""
    ends = [ranks(x.low, op.descending), ranks(x.high, op.descending, x.nan)]
    early, late = (np.moveaxis(end, op.axis, -1) for end in (ends[::-1] if op.descending else ends))
    if not early.size:
        return Interval.exactly(order_of(x.low, op.axis, op.descending, count))
    # Ties go by position, and an element's own two ends stay in order.
    events = np.argsort(np.stack([early, late], -1).reshape(*early.shape[:-1], -1), kind="stable").ravel()
    opens = events % 2 == 0
    starts_chain = (np.cumsum(np.where(opens, 1, -1)) == 1)[opens]
    positions, chain = (events[opens] // 2).astype(np.int32), np.cumsum(starts_chain) - 1
    first, last = (
        np.moveaxis(
            pick.reduceat(positions, np.flatnonzero(starts_chain))[chain].reshape(early.shape)[..., :count],
            -1,
            op.axis,
        )
        for pick in (np.minimum, np.maximum)
    )
    return Interval.between(first, last)
