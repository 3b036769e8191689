"""Running a kernel on real tensors: on a host backend, or on the NPU's current stream."""

from collections.abc import Collection, Mapping, Sequence
from functools import cache
from types import SimpleNamespace
from typing import Any

import numpy as np
import torch

from ascdsl.api.invocation import Invocation
from ascdsl.api.packs import fold
from ascdsl.api.placement import View, aliases, check_disjoint, place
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
_INTEGERS = {1: torch.uint8, 2: torch.int16, 4: torch.int32, 8: torch.int64}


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
    variant, numbers, placed = _placed(variant, numbers, tensors, matrices, given)
    run_on(variant, numbers, placed | outputs)
    for name, tensor in tensors.items():
        if placed[name] is not tensor and variant.tensors[name].role == "inout":
            tensor.copy_(placed[name])
    return list(outputs.values())


def _placed(
    variant: Variant,
    numbers: dict[str, int | float],
    tensors: Tensors,
    matrices: Collection[str],
    given: Collection[str],
) -> tuple[Variant, dict[str, int | float], dict[str, torch.Tensor]]:
    """The variant that takes the tensors where they lie, with dense copies of those that none can."""
    updated = [name for name in tensors if variant.tensors[name].role == "inout"]
    stale: set[str] = set()
    if updated:
        addresses = {name: _addresses(tensor) for name, tensor in tensors.items()}
        check_disjoint({name: addresses[name] for name in updated})
        stale = aliases(addresses, updated)
    views = {
        name: View(tensor.shape, tensor.stride())
        for name, tensor in tensors.items()
        if not (tensor.is_contiguous() or name in matrices or name in stale)
    }
    variant, numbers, copied = place(variant, numbers, views, given)
    formats = {
        name: torch.preserve_format if name in matrices else torch.contiguous_format
        for name in copied | stale
    }
    copies = {name: tensors[name].clone(memory_format=format) for name, format in formats.items()}
    return variant, numbers, {**tensors, **copies}


def run_on_host(variant: Variant, numbers: Mapping[str, int | float], tensors: Tensors) -> None:
    shapes = variant.shapes(numbers)
    arrays = {name: _as_array(tensor, shapes[name]) for name, tensor in tensors.items()}
    inputs = {name: array for name, array in arrays.items() if variant.tensors[name].role != "out"}
    backend = DEFAULT_BACKEND if variant.options.backend == "npu" else None
    for name, result in Invocation(variant, numbers, inputs).update(variant.runner(backend)).items():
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


def _as_array(tensor: torch.Tensor, shape: Sequence[int]) -> Array:
    """The same memory, in this shape if it is dense. It goes by integers, as `numpy()` has no bf16."""
    array = np.asarray(tensor.detach().view(_INTEGERS[tensor.element_size()]).numpy())
    array = array.view(NUMPY_TYPES[type_name(tensor.dtype)])
    return array.reshape(shape) if tensor.is_contiguous() else array


def _addresses(tensor: torch.Tensor) -> Array:
    """An array over a tensor's addresses on any device, for NumPy's overlap tests. Never read it."""
    size = tensor.element_size()
    layout = {"shape": tuple(tensor.shape), "strides": tuple(size * step for step in tensor.stride())}
    interface = {"version": 3, "typestr": f"|V{size}", "data": (tensor.data_ptr() or 1, True), **layout}
    return np.asarray(SimpleNamespace(__array_interface__=interface))
