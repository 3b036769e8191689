"""One call of a kernel: its arguments checked and converted, ready for any backend."""

from __future__ import annotations

import math
from collections.abc import Mapping
from dataclasses import dataclass, field
from itertools import combinations
from typing import TYPE_CHECKING, Any

import numpy as np

from ascdsl.api.conversion import as_array, convert, convert_back, element_type, infer_types
from ascdsl.api.packs import Packs, fold, unfold
from ascdsl.api.values import is_absent
from ascdsl.api.variant import Variant
from ascdsl.backends.program import Numbers
from ascdsl.backends.runner import NUMPY_TYPES, Array, Runner
from ascdsl.dialects.base import dtype_of
from ascdsl.errors import AscError
from ascdsl.system.memory import require_memory

if TYPE_CHECKING:
    from ascdsl.api.kernel import Kernel


@dataclass(frozen=True)
class Invocation:
    variant: Variant
    numbers: Numbers
    inputs: Mapping[str, Array]  # "in" and "inout" tensors, as a backend takes them
    packs: Packs = field(default_factory=dict)

    def run(self, runner: Runner) -> dict[str, Array]:
        """The "out" and "inout" tensors, as new arrays in the caller's shapes. No input changes."""
        shapes = self.variant.shapes(self.numbers)
        written = {name: op for name, op in self.variant.tensors.items() if op.role != "in"}
        dtypes = {name: NUMPY_TYPES[dtype_of(op.result)] for name, op in written.items()}
        what = f"running '{self.variant}'"
        require_memory(sum(math.prod(shapes[name]) * dtypes[name].itemsize for name in written), what)
        try:
            results = {
                name: self.inputs[name].copy() if op.role == "inout" else np.zeros(shapes[name], dtypes[name])
                for name, op in written.items()
            }
            runner(self.numbers, {**self.inputs, **results})
        except MemoryError:
            raise AscError(f"{what} ran out of memory") from None
        return {
            name: a.reshape(unfold(self.variant, name, shapes[name], self.packs))
            for name, a in results.items()
        }


def bind(kernel: Kernel, arguments: Mapping[str, Any]) -> Invocation:
    definition = kernel.definition
    absent = [name for name in definition.optional if is_absent(arguments.get(name))]
    wanted = [name for name, dtype in definition.inputs.items() if dtype and name not in absent]
    given = {name: value for name, value in arguments.items() if name not in wanted} | dict.fromkeys(absent)
    if missing := [name for name in wanted if name not in arguments]:
        kernel.check_names(given, [*wanted, *kernel.names(given)])
        raise AscError(f"'{kernel.name}' needs an array for {', '.join(missing)}")
    arrays = {name: as_array(name, arguments[name]) for name in wanted}
    given |= infer_types(
        definition, {name: element_type(array.dtype) for name, array in arrays.items()}, given
    )
    variant = kernel.variant(given)
    shapes, packs = fold(variant, {name: array.shape for name, array in arrays.items()})
    numbers = variant.numbers(given, shapes)
    inputs = {}
    for name, array in arrays.items():
        op = variant.tensors[name]
        inputs[name] = convert(name, array, dtype_of(op.result), inout=op.role == "inout").reshape(
            shapes[name]
        )
    return Invocation(variant, numbers, inputs, packs)


def run_in_place(kernel: Kernel, arguments: Mapping[str, Any]) -> list[Array]:
    """The outputs. The `inout` arguments change only once the whole run has succeeded."""
    call = bind(kernel, arguments)
    updated = {name: arguments[name] for name, op in call.variant.tensors.items() if op.role == "inout"}
    for name, array in updated.items():
        if not isinstance(array, np.ndarray) or not array.flags.writeable:
            raise AscError(f"'{name}' is updated in place, so it must be a writeable NumPy array")
        if not np.can_cast(dtype := call.inputs[name].dtype, array.dtype):
            raise AscError(
                f"'{name}' is updated in place with {element_type(dtype)} values, "
                f"which its {element_type(array.dtype)} cannot hold"
            )
    check_disjoint(updated)
    results = call.run(call.variant.runner())
    new = {name: convert_back(name, results.pop(name), array.dtype) for name, array in updated.items()}
    for name, array in updated.items():
        array[...] = new[name]
    return list(results.values())


def check_disjoint(updated: Mapping[str, Array]) -> None:
    for (first, a), (second, b) in combinations(updated.items(), 2):
        if np.shares_memory(a, b):
            raise AscError(f"'{first}' and '{second}' are both updated in place, so they must not overlap")
