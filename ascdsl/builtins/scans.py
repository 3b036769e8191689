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
