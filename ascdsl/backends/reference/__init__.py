"""The tensor dialect in NumPy float64: what a kernel means.

Casts and stores round, a float overflows at f32's range, and i32 wraps. It runs a tensor-level kernel
before or after any pass.
"""

from collections.abc import Callable, Mapping

from ascdsl.backends.program import Numbers, TilingFunction
from ascdsl.backends.reference.casts import convert, multiplied, overflowed, widened
from ascdsl.backends.reference.interpreter import Axes, Interpreter
from ascdsl.backends.runner import NUMPY_TYPES, Array, Runner
from ascdsl.builtins import ELEMENTWISE, REDUCTIONS
from ascdsl.builtins.scans import leading, running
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
        return overflowed(ELEMENTWISE[function].meaning(*map(widened, values)))

    def cast(self, value: Array, dtype: str) -> Array:
        return convert(value, dtype)

    def bitcast(self, value: Array, source: str, target: str) -> Array:
        return convert(value, source).view(NUMPY_TYPES[target])

    def fold(self, function: str, value: Array, axes: Axes) -> Array:
        return overflowed(fold(function, widened(value), axes))

    def scan(self, function: str, value: Array, axis: int) -> Array:
        return overflowed(running(function, widened(value), axis))

    def search(self, table: Array, values: Array, right: bool) -> Array:
        return leading(widened(table), widened(values), right)

    def matmul(self, left: Array, right: Array) -> Array:
        return overflowed(multiplied(left, right))


def fold(function: str, x: Array, axes: Axes) -> Array:
    """A basic reduction, with the reduced axes kept."""
    meaning = REDUCTIONS[function].meaning
    assert meaning is not None
    return meaning(x, axes)


def prepare(kernel: flow.Kernel, arithmetic: type[Reference] = Reference) -> Runner:
    host_code = TilingFunction(kernel)

    def run(numbers: Numbers, tensors: Mapping[str, Array]) -> None:
        host_code(numbers)
        largest = max((array.size for array in tensors.values()), default=0)
        require_memory(_BYTES_PER_ELEMENT * largest, f"the reference for '{kernel.title}'")
        # Copies, because one result may be a view of an `inout` that another replaces.
        results = {name: value.copy() for name, value in arithmetic(kernel, numbers, tensors).run().items()}
        for name, value in results.items():
            tensors[name][...] = value.reshape(tensors[name].shape)

    return run
