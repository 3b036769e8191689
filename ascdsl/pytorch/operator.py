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
from ascdsl.dialects.base import dtype_of
from ascdsl.dtypes import INTEGERS
from ascdsl.errors import AscError
from ascdsl.pytorch.devices import run
from ascdsl.pytorch.fake import fake_outputs
from ascdsl.symbolic.expr import constant

Implementation = Callable[[Variant, Mapping[str, torch.Tensor], Mapping[str, Any]], list[torch.Tensor]]

_SCALAR_TYPES = {"f32": "float", "bool": "bool", **dict.fromkeys((*INTEGERS, "dim"), "SymInt")}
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
        self.specialised: dict[Variant, Variant] = {}
        narrowed, sample = next(kernel.presences(given))
        for variant in kernel.variants(narrowed):
            self.specialised[variant] = variant.specialised(given)
        self.optional = {name for name in kernel.definition.optional if name not in given}
        self.roles = {**kernel.definition.tensors, **{n: op.role for n, op in sample.tensors.items()}}
        # A tensor that is bound to a word other than None is still an argument.
        self.inputs = [
            name
            for name in kernel.definition.inputs
            if name in (*sample.tensors, *self.optional) or (name in sample.parameters and name not in given)
        ]
        self.scalars = {name: sample.parameters[name] for name in self.inputs if name in sample.parameters}
        self.output_count = sum(op.role == "out" for op in sample.tensors.values())
        self.defaults: dict[str, float | None] = {}
        for name in reversed(self.inputs):  # a schema allows defaults only at the end
            op = self.scalars.get(name)
            value = None if op is None or op.default is None else constant(op.default)
            if name not in self.optional and (value is None or not math.isfinite(value)):
                break
            self.defaults[name] = bool(value) if op and op.kind == "bool" else value

    def register(self, title: str) -> Any:
        arguments, mutated = [], list[str]()
        for name in self.inputs:
            spelt = _identifier(name, self.inputs)
            if name in self.scalars:
                kinds = {_SCALAR_TYPES[variant.parameters[name].kind] for variant in self.specialised}
                kind = kinds.pop() if len(kinds) == 1 else "Scalar"
                if kind == "Scalar" and name in self.defaults:  # it must suit the integer types too
                    self.defaults[name] = int(self.defaults[name] or 0)
            elif self.roles[name] == "inout":
                kind = f"Tensor(a{len(mutated)}!)"
                mutated.append(spelt)
            else:
                kind = "Tensor"
            default = f"={self.defaults[name]!r}" if name in self.defaults else ""
            arguments.append(f"{kind}{'?' * (name in self.optional)} {spelt}{default}")
        schema = f"({', '.join(arguments)}) -> ({', '.join(['Tensor'] * self.output_count)})"
        operator = torch.library.custom_op(title, self.calling(run), mutates_args=mutated, schema=schema)
        operator.register_fake(self.calling(fake_outputs))
        return operator

    def calling(self, implementation: Implementation) -> Callable[..., Any]:
        def function(*values: Any) -> Any:
            # The dispatcher passes everything by position, and leaves out trailing defaults.
            arguments = {**self.given, **self.defaults, **dict(zip(self.inputs, values, strict=False))}
            tensors = {name: arguments.pop(name) for name in self.inputs if name not in self.scalars}
            absent = {name: tensors.pop(name) for name in self.optional if tensors[name] is None}
            outputs = implementation(self.variant_for(tensors, absent), tensors, arguments)
            return outputs[0] if len(outputs) == 1 else tuple(outputs) or None

        return function

    def variant_for(self, tensors: Mapping[str, torch.Tensor], absent: Mapping[str, None]) -> Variant:
        for name, tensor in tensors.items():
            if tensor is None:  # the dispatcher lets it through, as an undefined tensor
                raise AscError(f"'{name}' must be a tensor, not None")
            if tensor.layout != torch.strided:
                raise AscError(f"'{name}' must be a dense tensor, but its layout is {tensor.layout}")
        dtypes = {name: type_name(tensor.dtype) for name, tensor in tensors.items()}
        variant = self.kernel.variant(
            {**self.given, **absent, **infer_types(self.kernel.definition, dtypes, self.given)}
        )
        first = next(iter(tensors), "")
        for name, tensor in tensors.items():
            if dtypes[name] != (wanted := dtype_of(variant.tensors[name].result)):
                raise AscError(f"'{name}' must be {wanted}, but it is {tensor.dtype}")
            if tensor.device != tensors[first].device:
                raise AscError(f"'{first}' is on {tensors[first].device}, but '{name}' is on {tensor.device}")
        if variant not in self.specialised:
            self.specialised.setdefault(variant, variant.specialised(self.given))
        return self.specialised[variant]
