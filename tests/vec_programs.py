"""Small vec programs for the tests of the `numpy` backend."""

import numpy as np

from ascdsl.backends import numpy as simulator
from ascdsl.backends.runner import NUMPY_TYPES
from ascdsl.dialects import flow
from ascdsl.dialects.base import dtype_of, shape_of
from ascdsl.dialects.module import from_text

DRAIN = 'vec.barrier (pipe="ALL")'


def flag(event, id=0):
    return f'vec.set (event="{event}", id={id})\nvec.wait (event="{event}", id={id})'


def kernel(body):
    return flow.kernels(from_text(f'flow.kernel (title="k", file="k.asc") {{\n{body}\n}}'))[0]


def run(body, **given):
    """Runs a kernel of constant shapes. Tensors that are not given start as zeros; all are returned."""
    program, arrays = kernel(body), {}
    for op in program.parameters:
        if isinstance(op, flow.Tensor):
            arrays[op.title] = np.zeros(shape_of(op.result), NUMPY_TYPES[dtype_of(op.result)])
            arrays[op.title][...] = given.pop(op.title, 0)
    simulator.prepare(program)(given, arrays)
    return arrays


def execute(instructions, **buffers):
    """Loads each array into the buffer of its name, runs the instructions, and returns the buffers."""
    names = {dtype: name for name, dtype in NUMPY_TYPES.items()}
    head, loads, stores, address = [], [], [], 0
    for name, array in buffers.items():
        dtype, size = names[array.dtype], -(-array.nbytes // 32) * 32
        head.append(f'%{name}_gm = flow.tensor : {dtype}[{array.size}] (title="{name}", role="inout")')
        loads.append(f"%{name} = vec.buffer : {dtype} (size={size}, address={address})")
        loads.append(f"vec.load %{name}, %{name}_gm (length={array.nbytes})")
        stores.append(f"vec.store %{name}_gm, %{name} (length={array.nbytes})")
        address += size
    lines = [*head, 'flow.task (title="t") {', *loads, DRAIN, instructions, DRAIN, *stores, "}"]
    return run("\n".join(lines), **buffers)
