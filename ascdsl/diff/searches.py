"""What a search may give. Even in a table that does not ascend, it ends between two places."""

import numpy as np

from ascdsl.builtins.scans import leading
from ascdsl.diff.intervals import Interval


def searched(table: Interval, values: Interval, right: bool) -> Interval:
    """From the first entry that may not precede a value, to just past the last that may."""
    table, values = table.widened(), values.widened()
    highest, largest = (np.where(x.nan, np.nan, x.high) if x.nan.any() else x.high for x in (table, values))
    low = leading(highest, values.low, right)
    high = leading(np.fmin.accumulate(table.low[::-1])[::-1], largest, right)
    return Interval.exactly(low) if (low == high).all() else Interval.between(low, high)
