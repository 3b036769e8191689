"""The tensor dialect in NumPy float64: what a kernel means.

Casts and stores round, a float overflows at f32's range, and i32 wraps. It runs a tensor-level kernel
before or after any pass.
"""

import math
from collections.abc import Callable, Mapping

import numpy as np

from ascdsl.backends.program import Numbers, TilingFunction
from ascdsl.backends.reference.functions import FUNCTIONS, convert, overflowed, widened
from ascdsl.backends.reference.interpreter import Axes, Interpreter
from ascdsl.backends.runner import NUMPY_TYPES, Array, Runner
from ascdsl.dialects import flow
from ascdsl.system.memory import require_memory

_BYTES_PER_ELEMENT = 32  # of the largest tensor: a few float64 values are alive at once


class Reference(Interpreter[Array]):
    """A float keeps its stored type, and so its bits, until arithmetic widens it to float64."""

    def load(self, array: Array) -> Array:
        return array

    def move(self, function: Callable[..., Array], *values: Array) -> Array:
        return function(*values)

    def indices(self, value: Array) -> Array:
        return value

    def map(self, function: str, *values: Array) -> Array:
        return overflowed(FUNCTIONS[function](*map(widened, values)))

    def cast(self, value: Array, dtype: str) -> Array:
        return convert(value, dtype)

    def bitcast(self, value: Array, source: str, target: str) -> Array:
        return convert(value, source).view(NUMPY_TYPES[target])

    def fold(self, function: str, value: Array, axes: Axes) -> Array:
        return overflowed(fold(function, widened(value), axes))


def fold(function: str, x: Array, axes: Axes) -> Array:
    """NumPy's reductions, with the reduced axes kept."""
    if function == "argmax":
        rows, shape = as_rows(x, axes)
        found = rows.argmax(axis=-1) if rows.size else np.zeros(shape)
        return np.asarray(found, np.int32).reshape(shape)
    if function in ("max", "min"):
        ends = (-math.inf, math.inf) if x.dtype.kind == "f" else (-(2**31), 2**31 - 1)
        return np.asarray(getattr(x, function)(axis=axes, keepdims=True, initial=ends[function == "min"]))
    return np.asarray(getattr(x, function)(axis=axes, keepdims=True)).astype(x.dtype, copy=False)


def as_rows(x: Array, axes: Axes) -> tuple[Array, list[int]]:
    """A row for each element of a reduction's result, and the shape of that result."""
    shape = [1 if axis in axes else extent for axis, extent in enumerate(x.shape)]
    length = math.prod(x.shape[axis] for axis in axes)
    return np.moveaxis(x, axes, range(-len(axes), 0)).reshape(math.prod(shape), length), shape


def prepare(kernel: flow.Kernel, arithmetic: type[Reference] = Reference) -> Runner:
    host_code = TilingFunction(kernel)

    def run(numbers: Numbers, tensors: Mapping[str, Array]) -> None:
        host_code(numbers)
        largest = max((array.size for array in tensors.values()), default=0)
        require_memory(_BYTES_PER_ELEMENT * largest, f"the reference for '{kernel.title}'")
        # Copies, because one result may be a view of an `inout` that another replaces.
        results = {name: value.copy() for name, value in arithmetic(kernel, numbers, tensors).run().items()}
        for name, value in results.items():
            tensors[name][...] = value

    return run
