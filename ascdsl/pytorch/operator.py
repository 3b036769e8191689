"""The operator's schema, its registration, and what all of its implementations share."""

import keyword
import math
import re
import threading
from collections.abc import Callable, Mapping, Sequence
from itertools import count
from typing import Any

import torch

from ascdsl.api.conversion import infer_types
from ascdsl.api.kernel import Kernel
from ascdsl.api.values import type_name
from ascdsl.api.variant import Variant
from ascdsl.dialects import flow
from ascdsl.dialects.base import dtype_of
from ascdsl.errors import AscError
from ascdsl.pytorch.devices import run
from ascdsl.pytorch.fake import fake_outputs
from ascdsl.symbolic.expr import constant

Implementation = Callable[[Variant, Mapping[str, torch.Tensor], Mapping[str, Any]], list[torch.Tensor]]

_SCALAR_TYPES = {"f32": "float", "bool": "bool", "i32": "SymInt", "dim": "SymInt"}
_registered: dict[tuple[Kernel, str | None, str], Any] = {}
_registering = threading.Lock()


def register(kernel: Kernel, name: str | None, given: Mapping[str, Any]) -> Any:
    key = (kernel, name, repr(sorted(given.items())))
    with _registering:
        if key not in _registered:
            _registered[key] = _Operator(kernel, given).register(_free_name(kernel, name))
    return _registered[key]


def _free_name(kernel: Kernel, asked: str | None) -> str:
    """PyTorch would let a second operator of one name silently replace the first."""

    def taken(name: str) -> bool:
        space, _, title = name.partition("::")
        return hasattr(getattr(torch.ops, space), title)

    if asked is None:
        base = "ascdsl::" + _identifier(kernel.name, [])
        return next(name for n in count(1) if not taken(name := base + f"_{n}" * (n > 1)))
    if not re.fullmatch(r"[A-Za-z_]\w*::[A-Za-z_]\w*", str(asked), re.ASCII):
        raise AscError(f"an operator's name has the form 'library::name', unlike '{asked}'")
    if taken(asked):
        raise AscError(f"there already is an operator called {asked}")
    return asked


def _identifier(name: str, others: Sequence[str]) -> str:
    """A name that PyTorch's schemas and generated code accept."""
    legal = re.sub(r"\W", "_", name, flags=re.ASCII)
    while keyword.iskeyword(legal) or legal in ("self", "NoneType") or (legal != name and legal in others):
        legal += "_"
    return legal


class _Operator:
    def __init__(self, kernel: Kernel, given: Mapping[str, Any]) -> None:
        self.kernel = kernel
        self.given = given
        self.specialised = {variant: variant.specialised(given) for variant in kernel.variants(given)}
        sample = next(iter(self.specialised))
        declared = sample.tensors | sample.parameters
        self.inputs = {n: declared[n] for n in kernel.definition.inputs if n in declared and n not in given}
        self.output_count = sum(op.role == "out" for op in sample.tensors.values())
        self.defaults: dict[str, float] = {}
        for name, op in reversed(self.inputs.items()):  # a schema allows defaults only at the end
            value = (
                constant(op.default) if isinstance(op, flow.Parameter) and op.default is not None else None
            )
            if value is None or not math.isfinite(value):
                break
            self.defaults[name] = bool(value) if op.kind == "bool" else value  # type: ignore[union-attr]

    def register(self, title: str) -> Any:
        arguments, mutated = [], list[str]()
        for name, op in self.inputs.items():
            spelt = _identifier(name, list(self.inputs))
            if isinstance(op, flow.Parameter):
                default = f"={self.defaults[name]!r}" if name in self.defaults else ""
                arguments.append(f"{_SCALAR_TYPES[op.kind]} {spelt}{default}")
            elif op.role == "inout":
                arguments.append(f"Tensor(a{len(mutated)}!) {spelt}")
                mutated.append(spelt)
            else:
                arguments.append(f"Tensor {spelt}")
        schema = f"({', '.join(arguments)}) -> ({', '.join(['Tensor'] * self.output_count)})"
        operator = torch.library.custom_op(title, self.calling(run), mutates_args=mutated, schema=schema)
        operator.register_fake(self.calling(fake_outputs))
        return operator

    def calling(self, implementation: Implementation) -> Callable[..., Any]:
        def function(*values: Any) -> Any:
            # The dispatcher passes everything by position, and leaves out trailing defaults.
            arguments = {**self.given, **self.defaults, **dict(zip(self.inputs, values, strict=False))}
            tensors = {n: arguments.pop(n) for n, op in self.inputs.items() if isinstance(op, flow.Tensor)}
            outputs = implementation(self.variant_for(tensors), tensors, arguments)
            return outputs[0] if len(outputs) == 1 else tuple(outputs) or None

        return function

    def variant_for(self, tensors: Mapping[str, torch.Tensor]) -> Variant:
        for name, tensor in tensors.items():
            if tensor is None:  # the dispatcher lets it through, as an undefined tensor
                raise AscError(f"'{name}' must be a tensor, not None")
            if tensor.layout != torch.strided:
                raise AscError(f"'{name}' must be a dense tensor, but its layout is {tensor.layout}")
        dtypes = {name: type_name(tensor.dtype) for name, tensor in tensors.items()}
        variant = self.kernel.variant(
            {**self.given, **infer_types(self.kernel.definition, dtypes, self.given)}
        )
        first = next(iter(tensors), "")
        for name, tensor in tensors.items():
            if dtypes[name] != (wanted := dtype_of(variant.tensors[name].result)):
                raise AscError(f"'{name}' must be {wanted}, but it is {tensor.dtype}")
            if tensor.device != tensors[first].device:
                raise AscError(f"'{first}' is on {tensors[first].device}, but '{name}' is on {tensor.device}")
        return self.specialised[variant]
