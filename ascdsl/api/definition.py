"""A file's kernels before anything is bound, whether the file is `.asc` source or saved IR."""

from __future__ import annotations

import re
from collections.abc import Callable, Mapping
from dataclasses import dataclass, field
from functools import cache, partial

from ascdsl.api.values import Value, parse_value, show_value
from ascdsl.dialects import flow
from ascdsl.dialects.base import dtype_of
from ascdsl.dialects.module import from_text
from ascdsl.dtypes import LANGUAGE_TYPES
from ascdsl.errors import AscError

_IR = re.compile(r'^[ \t]*"?(builtin\.module|flow\.kernel)\b', re.MULTILINE)


@dataclass(frozen=True)
class Definition:
    name: str
    type_variables: Mapping[str, tuple[str, ...]]
    constants: Mapping[str, Value | None]  # with their defaults
    inputs: Mapping[str, str | None]  # in the author's order; a tensor has its type or type variable
    build: Callable[[dict[str, Value]], flow.Kernel]
    tensors: Mapping[str, str] = field(default_factory=dict)  # those that may be bound, with their roles
    optional: tuple[str, ...] = ()
    # The type variables and extents that have no value without these optional tensors.
    only_in: Callable[[tuple[str, ...]], set[str]] = lambda _: set()


def definitions(text: str, file: str) -> list[Definition]:
    if file.endswith(".mlir") or _IR.search(text):
        saved: dict[str, list[flow.Kernel]] = {}
        for kernel in flow.kernels(from_text(text, file)):
            saved.setdefault(kernel.title, []).append(kernel)
        return [_from_ir(name, kernels) for name, kernels in saved.items()]
    from ascdsl.grammar import parse

    program = parse(text, file)
    return [
        Definition(
            name,
            kernel.type_variables,
            kernel.constants,
            kernel.inputs,
            partial(program.build, name),
            kernel.tensors,
            kernel.optional,
            cache(kernel.only_in),
        )
        for name, kernel in program.kernels.items()
    ]


def _from_ir(name: str, kernels: list[flow.Kernel]) -> Definition:
    """Saved IR holds one `flow.kernel` for each choice of types. An absent tensor counts as a constant."""
    bound = [
        {key: parse_value(text) for key, text in kernel.bindings if not text.startswith(flow.STRIDED)}
        for kernel in kernels
    ]
    if any(bindings.keys() != bound[0].keys() or bound.count(bindings) > 1 for bindings in bound):
        raise AscError(
            f"illegal IR: the kernels titled '{name}' must bind the same names to different values"
        )
    types = {key: [str(b[key]) for b in bound] for key, first in bound[0].items() if first in LANGUAGE_TYPES}
    inputs: dict[str, str | None] = {}
    for same in zip(*(kernel.parameters for kernel in kernels), strict=False):
        op = same[0]
        if isinstance(op, flow.Parameter) and op.kind not in ("extent", "stride"):
            inputs[op.var] = None
        elif isinstance(op, flow.Tensor) and op.role != "out":
            dtypes = [dtype_of(result) for tensor in same for result in tensor.results]
            inputs[op.title] = next((key for key in types if types[key] == dtypes), dtypes[0])

    def build(bindings: dict[str, Value]) -> flow.Kernel:
        if bindings not in bound:
            wanted = ", ".join(f"{key}={show_value(value)}" for key, value in bindings.items())
            raise AscError(f"this IR was not saved with {wanted} for '{name}'")
        return kernels[bound.index(bindings)].clone()

    type_variables = {key: tuple(dict.fromkeys(choices)) for key, choices in types.items()}
    constants = {key: value for key, value in bound[0].items() if key not in types}
    return Definition(name, type_variables, constants, inputs, build)
