"""Version 1.0.0 of cann-bench's precision standard: its inputs, and its verdict on one output."""

import math
from collections import Counter
from collections.abc import Sequence

import ml_dtypes
import numpy as np

from ascdsl.backends.runner import NUMPY_TYPES, Array

# The threshold, the bound below which a value is small, a small value's error, and the cancellation bound.
_LIMITS = {
    "f16": (2.0**-10, 2.0**-11, 2.0**-16, 2.0**-5),
    "bf16": (2.0**-7, 2.0**-8, 2.0**-16, 2.0**-3),
    "f32": (2.0**-13, 2.0**-14, 2.0**-30, 2.0**-8),
}


def draw(rng: np.random.Generator, shape: Sequence[int], dtype: str, low: float, high: float) -> Array:
    if dtype not in _LIMITS:
        return rng.integers(int(low), int(high), shape, NUMPY_TYPES[dtype], endpoint=True)
    start, stop = (low, high) if math.isfinite(low) else (-1, 1)
    values = rng.random(math.prod(shape), np.float32)
    values *= stop - start
    values += start
    if math.isnan(low):
        values[rng.random(values.size, np.float32) < 0.5] = np.nan
    elif math.isinf(low) and (edge := values.size // 20):
        values[:edge], values[-edge:] = -np.inf, np.inf
    return values.astype(NUMPY_TYPES[dtype]).reshape(shape)


class Verdict:
    """Judges one output, a chunk at a time."""

    def __init__(self, dtype: str, threshold: float | None = None) -> None:
        self.dtype = dtype
        self.threshold = _LIMITS.get(dtype, (0,))[0] if threshold is None else threshold
        self.fatal = ""
        self.compared, self.total_error, self.worst_error = 0, 0.0, 0.0
        self.ours: Counter[str] = Counter()  # bad elements in each region
        self.plain: Counter[str] = Counter()

    def add(self, ours: Array, exact: Array, plain: Array) -> None:
        """`exact` was computed in float64 and `plain` in float32. All three have the output's type."""
        a, g, c = (array.astype(np.float64).ravel() for array in (ours, exact, plain))
        if self.dtype not in _LIMITS:
            self.worst_error = max(self.worst_error, np.abs(a - g).max(initial=0))
            if self.worst_error > self.threshold:
                self.fatal = f"an integer is off by {self.worst_error:.0f}"
            return
        if (np.isnan(a) != np.isnan(g)).any():
            self.fatal = "NaN in other places"
        both_infinite = np.isinf(a) & np.isinf(g)
        if (a[both_infinite] != g[both_infinite]).any():
            self.fatal = "an infinity of the wrong sign"
        kept = ~(np.isnan(a) | np.isnan(g) | both_infinite)
        largest = float(ml_dtypes.finfo(NUMPY_TYPES[self.dtype]).max)
        a, g, c = (np.clip(array[kept], -largest, largest) for array in (a, g, c))

        _, small_bound, small_error, cancellation_bound = _LIMITS[self.dtype]
        size = np.abs(g)
        relative = np.abs(a - g) / (size + 1e-7)
        self.compared += relative.size
        self.total_error += relative.sum()
        self.worst_error = max(self.worst_error, relative.max(initial=0))
        small = size < small_bound
        cancelled = ~small & (size < cancellation_bound) & (np.abs(a) < cancellation_bound)
        allowed = np.where(small, small_error, 10 * self.threshold * (size + 1e-7))
        for counts, values in ((self.ours, a), (self.plain, c)):
            bad = np.abs(values - g) > allowed
            for region, inside in (
                ("small", small),
                ("cancelled", cancelled),
                ("other", ~small & ~cancelled),
            ):
                counts[region] += np.count_nonzero(bad & inside)

    @property
    def failure(self) -> str:
        """Empty if the output passes."""
        if self.fatal or not self.compared:
            return self.fatal
        if self.total_error / self.compared < self.threshold and self.worst_error < 10 * self.threshold:
            return ""
        return "; ".join(
            f"{count} bad {region} values, where float32 NumPy has {self.plain[region]}"
            for region, count in self.ours.items()
            if count > 2 * max(self.plain[region], region != "other")
        )
