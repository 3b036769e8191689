"""A kernel's outputs without running it, for sizes that may be PyTorch's symbolic integers."""

import math
from collections.abc import Mapping
from typing import Any

import torch

from ascdsl.api.packs import Packs, fold, unfold
from ascdsl.api.variant import Shapes, Variant
from ascdsl.backends.runner import NUMPY_TYPES
from ascdsl.dialects.base import dtype_of
from ascdsl.extents import solving_order
from ascdsl.symbolic.expr import Call, Int, Real, Sum, Symbol
from ascdsl.symbolic.functions import FUNCTIONS


def fake_outputs(
    variant: Variant, tensors: Mapping[str, torch.Tensor], given: Mapping[str, Any]
) -> list[torch.Tensor]:
    """Shapes and requirements are checked by the real run: here a check would pin each size."""
    shapes, packs = fold(variant, {name: tensor.shape for name, tensor in tensors.items()})
    sizes = dict(given)
    for step in solving_order(variant.ir, shapes, sizes):
        multiple = shapes[step.tensor][step.axis] * _size(step.scale, sizes) - _size(step.rest, sizes)
        sizes[step.unknown] = FUNCTIONS["floordiv"].evaluate(multiple, _size(step.factor, sizes))
    shapes = {name: tuple(_size(n, sizes) for n in shape) for name, shape in variant.declared.items()}
    return list(empty_outputs(variant, shapes, packs, device_of(tensors)).values())


def empty_outputs(
    variant: Variant, shapes: Shapes, packs: Packs, device: torch.device
) -> dict[str, torch.Tensor]:
    return {
        name: torch.empty(
            unfold(variant, name, tuple(shapes[name]), packs),
            dtype=getattr(torch, NUMPY_TYPES[dtype_of(op.result)].name),
            device=device,
        )
        for name, op in variant.tensors.items()
        if op.role == "out"
    }


def device_of(tensors: Mapping[str, torch.Tensor]) -> torch.device:
    return next((tensor.device for tensor in tensors.values()), torch.device("cpu"))


def _size(value: Int, sizes: Mapping[str, Any]) -> Any:
    match value:
        case Symbol():
            return sizes[value.name]
        case Sum():
            return sum(
                factor * math.prod(_size(atom, sizes) for atom in atoms) for atoms, factor in value.terms
            )
        case Call():
            return FUNCTIONS[value.function].evaluate(*(_size(argument, sizes) for argument in value.args))
    return value.value if isinstance(value, Real) else value
