"""The two forms that an `nz` argument may have.

One is a plain tensor of the fractals, `[..., N/16, M/16, 16, 16]`. The other is torch_npu's own: its shape is
the matrix's, `[..., M, N]`, and its storage holds the same fractals. Fake tensors have no storage format, so
the shape alone tells which form is meant.
"""

from collections.abc import Mapping, Sequence
from typing import Any

import torch

from ascdsl.api.variant import Variant
from ascdsl.dialects.base import dtype_of
from ascdsl.dtypes import fractal_of
from ascdsl.errors import AscError

FRACTAL_NZ = 29  # ACL_FORMAT_FRACTAL_NZ

Sizes = tuple[Any, ...]  # they may be PyTorch's symbolic integers


def as_matrices(variant: Variant, tensors: Mapping[str, torch.Tensor]) -> set[str]:
    """The `nz` arguments in torch_npu's form. If there is one, the `nz` outputs take that form too."""
    found = {name for name, tensor in tensors.items() if _is_matrix(variant, name, tensor.shape)}
    outputs = {name for name, op in variant.tensors.items() if op.role == "out" and op.matrix}
    return found | outputs if found else found


def _is_matrix(variant: Variant, name: str, shape: Sequence[Any]) -> bool:
    op, stored = variant.tensors[name], variant.declared[name]
    if op.matrix is None:
        return False
    if op.pack is None:
        return len(shape) == len(stored) - 2
    could_be_fractals = len(shape) >= len(stored) - 1 and tuple(shape[-2:]) == stored[-2:]
    return len(shape) >= 2 and not could_be_fractals


def stored_shapes(variant: Variant, tensors: Mapping[str, torch.Tensor]) -> dict[str, Sizes]:
    shapes = {name: tuple(tensor.shape) for name, tensor in tensors.items()}
    for name in as_matrices(variant, tensors) & shapes.keys():
        *batch, rows, columns = shapes[name]
        height, width = fractal_of(dtype_of(variant.tensors[name].result))
        shapes[name] = (*batch, (columns + width - 1) // width, (rows + height - 1) // height, height, width)
    return shapes


def empty_matrix(shape: Sizes, dtype: torch.dtype, device: torch.device) -> torch.Tensor:
    import torch_npu

    return torch_npu.empty_with_format(shape, dtype=dtype, device=device, acl_format=FRACTAL_NZ)


def check_matrix(name: str, tensor: torch.Tensor, expected: Sequence[int]) -> None:
    """Its storage must hold the fractals of this very matrix, with the expected rows and columns."""
    import torch_npu

    if int(torch_npu.get_npu_format(tensor)) != FRACTAL_NZ:
        raise AscError(
            f"'{name}' is nz, but is not stored as FRACTAL_NZ; use torch_npu.npu_format_cast({name}, 29)"
        )
    # A view keeps its base's format, and torch_npu has no public way to ask for the base's shape.
    whole = torch_npu._C._tensor_construct_from_storage(tensor.untyped_storage())
    if (whole.shape, whole.stride(), whole.dtype) != (tensor.shape, tensor.stride(), tensor.dtype):
        raise AscError(f"'{name}' is a view of a FRACTAL_NZ tensor, whose fractals are not those of the view")
    if list(tensor.shape[-2:]) != list(expected):
        raise AscError(
            f"'{name}' is {tensor.shape[-2]} x {tensor.shape[-1]}, but the kernel takes it as "
            f"{expected[0]} x {expected[1]}; an nz tensor can have padding only along a 'dim' of that size"
        )
