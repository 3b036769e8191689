"""Spell out what a loop over segments does with bad offsets, and with the rows that are in no segment.

Needs the tensor level. Guarantees that each loop's offsets ascend within its limit, and that a second loop
writes the zeros of each output that is stored by rows. Beside a matrix product, whose launches are dear, a
loop remembers the input that its offsets come from.

                                                   %bounds = clamp(cummax(i32(%offsets)), 0, M)
    tensor.segments %offsets (limit=M, ...)   =>   tensor.segments %bounds (bounded=true, ...)
    tensor.write_slice %y, %v (...)                tensor.write_slice %y, %v (...)
                                                   tensor.segments %bounds (outside=true, ...)
                                                   tensor.write_slice %y, %zeros (...)
"""

from typing import Any, cast

from xdsl.ir import SSAValue

from ascdsl.dialects import flow, tensor
from ascdsl.dialects.base import dtype_of, ops, shape_of, type_of, value_type
from ascdsl.dialects.builder import TensorBuilder
from ascdsl.dialects.segments import TensorLoop
from ascdsl.dtypes import FLOATS
from ascdsl.passes.kernel_pass import KernelPass
from ascdsl.passes.scope import Names
from ascdsl.symbolic.expr import substitute, symbol


class BoundSegments(KernelPass):
    name = "bound-segments"

    def rewrite(self, kernel: flow.Kernel) -> None:
        has_products = any(isinstance(op, tensor.Matmul) for op in ops(kernel.body))
        for loop in ops(kernel.body):
            if isinstance(loop, TensorLoop) and not loop.bounded:
                if has_products and isinstance(read := loop.offsets.owner, tensor.Read):
                    loop.given = cast(flow.Tensor, read.input.owner).title
                loop.operands[0], loop.bounded = _bounds(loop), True
                if not loop.outside:
                    _write_zeros(kernel, loop)


def _bounds(loop: TensorLoop) -> SSAValue:
    b = TensorBuilder(loop)
    offsets = b.cast(loop.offsets, "i32")  # it saturates
    raised = _raised_pair(b, offsets) if loop.last_offset == 1 else b.scan("max", offsets, 0)
    bounds = b.map("minimum", b.map("maximum", raised, 0), loop.limit)
    bounds.name_hint = "bounds"
    return bounds


def _raised_pair(b: TensorBuilder, offsets: SSAValue) -> SSAValue:
    """Without a scan, one segment's offsets can be stored by the launch that computes them."""
    one = value_type("i32", [1])
    start, end = (b.add(tensor.Slice(offsets, type=one, starts=(at,), steps=(1,))).result for at in range(2))
    return b.add(tensor.Concat(start, b.map("maximum", end, start), type=type_of(offsets), axis=0)).result


def _write_zeros(kernel: flow.Kernel, loop: TensorLoop) -> None:
    writes = [
        op
        for op in ops(kernel.body)
        if isinstance(op, tensor.WriteSlice) and flow.role_of(op.target) == "out"
        if symbol(loop.start) in op.starts
    ]
    if not writes:
        return
    names, b = Names.outside(kernel.body), TensorBuilder(writes[-1].next_op or kernel.body, loop.line)
    own = {field: names.fresh(f"gap_{field}".removesuffix("_var")) for field in ("var", "start", "length")}
    fields: dict[str, Any] = loop.fields() | own | {"outside": True}
    b.add(TensorLoop(loop.offsets, **fields))
    renamed = {getattr(loop, field): symbol(name) for field, name in own.items()}
    for write in writes:
        b.line = write.line
        shape, starts = (
            tuple(substitute(value, renamed) for value in each)
            for each in (shape_of(write.value), write.starts)
        )
        dtype = dtype_of(write.target)
        zeros = b.broadcast(b.cast(b.constant(0, "f32" if dtype in FLOATS else "i32"), dtype), shape)
        b.add(tensor.WriteSlice(write.target, zeros, starts=starts, steps=write.steps))
