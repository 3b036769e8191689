"""A kernel's outputs without running it, for sizes that may be PyTorch's symbolic integers."""

import math
from collections.abc import Collection, Mapping
from typing import Any

import torch

from ascdsl.analysis.extents import solving_order
from ascdsl.api.packs import Packs, fold, unfold
from ascdsl.api.variant import Variant
from ascdsl.backends.runner import NUMPY_TYPES
from ascdsl.dialects.base import dtype_of
from ascdsl.pytorch.fractals import Sizes, as_matrices, stored_shapes
from ascdsl.symbolic.expr import Call, Int, Real, Sum, Symbol
from ascdsl.symbolic.functions import FUNCTIONS


def fake_outputs(
    variant: Variant, tensors: Mapping[str, torch.Tensor], given: Mapping[str, Any]
) -> list[torch.Tensor]:
    """Shapes and requirements are checked by the real run: here a check would pin each size."""
    shapes, packs = fold(variant, stored_shapes(variant, tensors))
    sizes = dict(given)
    for equation in solving_order(variant.ir, shapes, sizes):
        multiple = shapes[equation.tensor][equation.axis] * _size(equation.scale, sizes) - _size(
            equation.rest, sizes
        )
        sizes[equation.unknown] = FUNCTIONS["floordiv"].evaluate(multiple, _size(equation.factor, sizes))
    layouts = output_layouts(variant, sizes, packs, as_matrices(variant, tensors))
    return [torch.empty(shape, dtype=dtype, device=device_of(tensors)) for shape, dtype in layouts.values()]


def output_layouts(
    variant: Variant, sizes: Mapping[str, Any], packs: Packs, matrices: Collection[str]
) -> dict[str, tuple[Sizes, torch.dtype]]:
    """Each output's shape as the caller sees it, and its type."""
    layouts = {}
    for name, op in variant.tensors.items():
        if op.role == "out":
            declared = variant.declared[name]
            extents = (*declared[:-4], *op.matrix) if op.matrix and name in matrices else declared
            shape = unfold(variant, name, tuple(_size(extent, sizes) for extent in extents), packs)
            layouts[name] = shape, getattr(torch, NUMPY_TYPES[dtype_of(op.result)].name)
    return layouts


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
