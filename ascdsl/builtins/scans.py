"""The scans. Each is the running form of a basic reduction, whose types and accuracy it has."""

from ascdsl.builtins.meanings import Array, np

SCANS = {"cumsum": "sum", "cumprod": "prod", "cummax": "max", "cummin": "min"}
_UFUNCS = {
    "sum": "add", "prod": "multiply", "max": "maximum", "min": "minimum",
    "any": "logical_or", "all": "logical_and",
}  # fmt: skip


def running(function: str, x: Array, axis: int) -> Array:
    """A reduction of each element and all before it along the axis. Integers wrap."""
    return np.asarray(getattr(np, _UFUNCS[function]).accumulate(x, axis, dtype=x.dtype))


def leading(table: Array, values: Array, right: bool) -> Array:
    """How many entries in a row, from the first, precede each value. NaN is the largest number."""
    ascending = np.maximum.accumulate(table)
    return np.asarray(np.searchsorted(ascending, values, "right" if right else "left"), np.int32)
