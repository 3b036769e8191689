"""Reading and updating arrays at indices along an axis. An index out of range reads a fill, or is skipped."""

import numpy as np

from ascdsl.backends.runner import Array

_UPDATES = {"sum": np.add, "prod": np.multiply, "max": np.maximum, "min": np.minimum}


def _places(shape: tuple[int, ...], index: Array, axis: int) -> tuple[Array, tuple[Array, ...]]:
    """Which indices are in range, and where those point in an array of this shape."""
    grids = list(np.indices((*shape[:axis], 1, *shape[axis + 1 :]), sparse=True))
    grids[axis] = index
    places = np.broadcast_arrays(*grids)
    inside = (places[axis] >= 0) & (places[axis] < shape[axis])
    return inside, tuple(each[inside] for each in places)


def take_along(table: Array, fill: Array, *, index: Array, axis: int) -> Array:
    inside, places = _places(table.shape, index, axis)
    result = np.full(inside.shape, fill, table.dtype)
    result[inside] = table[places]
    return result


def scatter_along(target: Array, values: Array, *, index: Array, axis: int, function: str) -> Array:
    """In order, and in the target's type."""
    inside, places = _places(target.shape, index, axis)
    result, values = target.copy(), np.broadcast_to(values, inside.shape)[inside]
    if function == "last":
        result.put(np.ravel_multi_index(places, target.shape) if values.size else [], values)
    else:
        _UPDATES[function].at(result, places, values)
    return result
