"""One call of a kernel: its arguments checked and converted, ready for any backend."""

from __future__ import annotations

import math
from collections.abc import Mapping, Sequence
from dataclasses import dataclass, field
from typing import TYPE_CHECKING, Any

import numpy as np

from ascdsl.api.conversion import as_array, convert, convert_back, element_type, infer_types, lies_as
from ascdsl.api.packs import Packs, fold, unfold
from ascdsl.api.placement import View, aliases, check_disjoint, place
from ascdsl.api.values import is_absent
from ascdsl.api.variant import Variant
from ascdsl.backends.program import Numbers
from ascdsl.backends.runner import NUMPY_TYPES, Array, Runner
from ascdsl.backends.strided import UNTOUCHED, first_changed_gap, span_of, spread
from ascdsl.dialects.base import dtype_of
from ascdsl.dialects.strides import runs_of
from ascdsl.dtypes import BYTES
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
        return self._run(runner, [name for name, op in self.variant.tensors.items() if op.role != "in"])

    def update(self, runner: Runner) -> dict[str, Array]:
        """The "out" tensors. The "inout" arrays change where they lie, and only if the whole run succeeds.

        No input may overlap one of them.
        """
        roles = {name: op.role for name, op in self.variant.tensors.items()}
        if getattr(runner, "undoes_failures", False):
            return self._run(runner, [name for name, role in roles.items() if role == "out"])
        results = self.run(runner)
        for name in (name for name, role in roles.items() if role == "inout"):
            self.inputs[name][...] = results.pop(name).reshape(self.inputs[name].shape)
        return results

    def _run(self, runner: Runner, new: Sequence[str]) -> dict[str, Array]:
        """These tensors get new memory. The gaps of those with strides must come back as they were."""
        tensors, shapes = self.variant.tensors, self.variant.shapes(self.numbers)
        for name in (name for name, op in tensors.items() if op.distinct):
            numbers, counts = np.unique(self.inputs[name][self.inputs[name] >= 0], return_counts=True)
            if counts.max(initial=0) > 1:
                raise AscError(f"'{name}' is declared distinct, but {numbers[counts.argmax()]} repeats in it")
        runs = {name: runs_of(tensors[name]).at(self.numbers) for name in new if tensors[name].strides}
        sizes = {name: span_of(*runs[name]) if name in runs else math.prod(shapes[name]) for name in new}
        what = f"running '{self.variant}'"
        require_memory(
            sum(size * BYTES[dtype_of(tensors[name].result)] for name, size in sizes.items()), what
        )
        try:
            results = {name: self._new_array(name, shapes[name], runs.get(name)) for name in new}
            runner(self.numbers, {**self.inputs, **results})
            for name in runs:
                if (gap := first_changed_gap(results[name], UNTOUCHED)) is not None:
                    raise AscError(
                        f"gap modified: element {gap} of the memory of '{name}' lies between its rows"
                    )
                results[name] = np.ascontiguousarray(results[name])
        except MemoryError:
            raise AscError(f"{what} ran out of memory") from None
        return {
            name: a.reshape(unfold(self.variant, name, shapes[name], self.packs))
            for name, a in results.items()
        }

    def _new_array(self, name: str, shape: Sequence[int], runs: tuple[list[int], list[int]] | None) -> Array:
        dtype, old = NUMPY_TYPES[dtype_of(self.variant.tensors[name].result)], self.inputs.get(name)
        if runs is None:
            return np.zeros(shape, dtype) if old is None else old.copy()
        array = spread(*runs, dtype, UNTOUCHED)
        if old is not None:
            array[...] = old.reshape(array.shape)
        return array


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
    updated = [name for name in arrays if variant.tensors[name].role == "inout"]
    stale = aliases(arrays, updated) if updated else ()
    views = {}
    for name, array in arrays.items():
        dtype = dtype_of(variant.tensors[name].result)
        if not lies_as(array, dtype):
            arrays[name] = convert(name, array, dtype, inout=name in updated)
        elif name in stale:  # it must read the old values
            require_memory(array.nbytes, f"copying '{name}'")
            arrays[name] = array.copy()
        elif not array.flags.c_contiguous:
            views[name] = View.of(array)
    variant, numbers, copied = place(variant, numbers, views, given)
    for name in copied:
        arrays[name] = convert(name, arrays[name], dtype_of(variant.tensors[name].result))
    inputs = {n: a.reshape(shapes[n]) if a.flags.c_contiguous else a for n, a in arrays.items()}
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
    if all(np.may_share_memory(array, call.inputs[name]) for name, array in updated.items()):
        return list(call.update(call.variant.runner()).values())
    results = call.run(call.variant.runner())
    new = {name: convert_back(name, results.pop(name), array.dtype) for name, array in updated.items()}
    for name, array in updated.items():
        array[...] = new[name]
    return list(results.values())
