"""What the records' meanings are written in: NumPy, and the few functions that it lacks."""

from __future__ import annotations

import importlib
import math
from collections.abc import Callable
from typing import TYPE_CHECKING, Any, TypeAlias

__all__ = ["Array", "Axes", "as_rows", "erf", "erfc", "np", "sigmoid"]

if TYPE_CHECKING:
    import numpy as np
else:

    class _LateNumPy:
        """Imports NumPy when a meaning first runs, because compiling does not need it."""

        def __getattr__(self, name: str) -> Any:
            return getattr(importlib.import_module("numpy"), name)

    np = _LateNumPy()

Array: TypeAlias = "np.ndarray[Any, Any]"
Axes: TypeAlias = tuple[int, ...]


def _one_by_one(function: Callable[[float], float]) -> Callable[[Array], Array]:
    return lambda x: np.fromiter(map(function, np.ravel(x).data), np.float64, np.size(x)).reshape(np.shape(x))


erf, erfc = _one_by_one(math.erf), _one_by_one(math.erfc)


def sigmoid(x: Array) -> Array:
    return np.asarray(1 / (1 + np.exp(-x)))


def as_rows(x: Array, axes: Axes) -> tuple[Array, list[int]]:
    """A row for each element of a reduction's result, and the shape of that result."""
    shape = [1 if axis in axes else extent for axis, extent in enumerate(x.shape)]
    length = math.prod(x.shape[axis] for axis in axes)
    return np.moveaxis(x, axes, range(-len(axes), 0)).reshape(math.prod(shape), length), shape
