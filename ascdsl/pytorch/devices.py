"""Running a kernel on real tensors: on a host backend, or on the NPU's current stream."""

from collections.abc import Mapping
from functools import cache
from types import SimpleNamespace
from typing import Any

import numpy as np
import torch

from ascdsl.api.invocation import Invocation, check_disjoint
from ascdsl.api.packs import fold
from ascdsl.api.values import type_name
from ascdsl.api.variant import Variant
from ascdsl.backends import DEFAULT_BACKEND, npu
from ascdsl.backends.runner import NUMPY_TYPES, Array
from ascdsl.errors import AscError
from ascdsl.pytorch.fake import device_of, output_layouts
from ascdsl.pytorch.fractals import as_matrices, check_matrix, empty_matrix, stored_shapes
from ascdsl.symbolic.expr import evaluate
from ascdsl.symbolic.text import show

Tensors = Mapping[str, torch.Tensor]

_ROW_MAJOR_FORMATS = (0, 1, 2, 30)  # ACL_FORMAT_NCHW, _NHWC, _ND and _NCDHW: stored as the strides say


def run(variant: Variant, tensors: Tensors, given: Mapping[str, Any]) -> list[torch.Tensor]:
    device = device_of(tensors)
    if device.type not in DEVICES:
        raise AscError(f"'{variant}' runs on npu and cpu tensors, not on {device.type}")
    run_on, matrices = DEVICES[device.type], as_matrices(variant, tensors)
    if matrices and run_on is run_on_host:
        name = min(matrices & tensors.keys())
        raise AscError(
            f"'{name}' is nz, so on the CPU it must hold its fractals, {show(variant.declared[name])}"
        )
    shapes, packs = fold(variant, stored_shapes(variant, tensors))
    numbers = variant.numbers(given, shapes)
    variant.shapes(numbers)  # which refuses a negative extent
    outputs = {
        name: (empty_matrix if name in matrices else torch.empty)(shape, dtype=dtype, device=device)
        for name, (shape, dtype) in output_layouts(variant, numbers, packs, matrices).items()
    }
    updated = {name: tensor for name, tensor in tensors.items() if variant.tensors[name].role == "inout"}
    check_disjoint({name: _addresses(tensor) for name, tensor in updated.items()})
    dense = {name: tensor if name in matrices else tensor.contiguous() for name, tensor in tensors.items()}
    for name in dense.keys() - updated.keys():
        if any(np.may_share_memory(_addresses(dense[name]), _addresses(dense[other])) for other in updated):
            dense[name] = dense[name].clone()
    run_on(variant, numbers, dense | outputs)
    for name, tensor in updated.items():
        if dense[name] is not tensor:
            tensor.copy_(dense[name])
    return list(outputs.values())


def run_on_host(variant: Variant, numbers: Mapping[str, int | float], tensors: Tensors) -> None:
    shapes = variant.shapes(numbers)
    arrays = {name: _as_array(tensor).reshape(shapes[name]) for name, tensor in tensors.items()}
    inputs = {name: array for name, array in arrays.items() if variant.tensors[name].role != "out"}
    backend = DEFAULT_BACKEND if variant.options.backend == "npu" else None
    for name, result in Invocation(variant, numbers, inputs).run(variant.runner(backend)).items():
        arrays[name][...] = result


def launch_on_npu(variant: Variant, numbers: Mapping[str, int | float], tensors: Tensors) -> None:
    import torch_npu

    matrices = as_matrices(variant, tensors)
    for name, tensor in tensors.items():
        if name in matrices:
            check_matrix(
                name, tensor, [int(evaluate(n, numbers)) for n in variant.tensors[name].matrix or ()]
            )
        elif int(torch_npu.get_npu_format(tensor)) not in _ROW_MAJOR_FORMATS:
            if variant.tensors[name].matrix:
                raise AscError(
                    f"'{name}' is in a private format, but has the shape of a plain tensor of fractals"
                )
            raise AscError(f"'{name}' is in a private format; use torch_npu.npu_format_cast({name}, 2)")
    device = device_of(tensors)
    with torch_npu.npu.device(device):
        launcher = _launcher(variant.for_card(torch_npu.npu.get_device_name(device)))
        # The allocator hands this memory on in stream order, so it may be freed before the kernel ends.
        workspace = torch.empty(launcher.workspace_bytes(numbers), dtype=torch.uint8, device=device)
        pointers = {name: tensor.data_ptr() for name, tensor in tensors.items()}
        # Reading `npu_stream` submits the work that torch_npu still has queued, so it must come last.
        launcher.launch(numbers, pointers, workspace.data_ptr(), torch_npu.npu.current_stream().npu_stream)


DEVICES = {"cpu": run_on_host, "npu": launch_on_npu}


@cache
def _launcher(variant: Variant) -> npu.Launcher:
    return npu.launcher(variant.lowered())


def _as_array(tensor: torch.Tensor) -> Array:
    """The same memory, flat. It goes by bytes because `numpy()` does not know bf16."""
    flat = tensor.detach().as_strided((tensor.numel(),), (1,))
    return np.asarray(flat.view(torch.uint8).numpy()).view(NUMPY_TYPES[type_name(tensor.dtype)])


def _addresses(tensor: torch.Tensor) -> Array:
    """An array over a tensor's addresses on any device, for NumPy's overlap tests. Never read it."""
    size = tensor.element_size()
    layout = {"shape": tuple(tensor.shape), "strides": tuple(size * step for step in tensor.stride())}
    interface = {"version": 3, "typestr": f"|V{size}", "data": (tensor.data_ptr() or 1, True), **layout}
    return np.asarray(SimpleNamespace(__array_interface__=interface))
