"""Bring the axis of a sort, a look-up or a scatter to the end, where its rows differ along a later axis.

A tile must hold much of that axis, so where it lies it would be a few columns wide, with very short bursts.
Transposing through the workspace costs less.

Needs primitives. Guarantees the same values. Each new transpose says which of its sides is to be `kept`.

    take_along(x, i, axis=0)    =>    transpose(kept(take_along(kept(transpose(x)), kept(transpose(i)), 1)))
"""

from xdsl.ir import SSAValue
from xdsl.transforms.common_subexpression_elimination import cse

from ascdsl.dialects import flow, tensor
from ascdsl.dialects.base import dtype_of, erase, ops, producer, shape_of, value_type
from ascdsl.dialects.builder import TensorBuilder
from ascdsl.dtypes import BYTES
from ascdsl.passes.kernel_pass import KernelPass

Along = tensor.TakeAlong | tensor.ScatterAlong | tensor.Sort

SHORT_AXIS = 128  # entries of a table that a tile can hold for a repeat's width of columns


class TransposeLookUps(KernelPass):
    name = "transpose-look-ups"

    def rewrite(self, kernel: flow.Kernel) -> None:
        moved = [op for op in ops(kernel.body) if isinstance(op, Along) and _runs_down_columns(op)]
        for op in moved:
            _move(op)
        if any(isinstance(op, tensor.Sort) for op in moved):  # its values and positions share an operand
            cse(kernel)


def _runs_down_columns(op: Along) -> bool:
    length = shape_of(op.input)[op.axis]
    is_short = isinstance(op, tensor.TakeAlong) and isinstance(length, int) and length <= SHORT_AXIS
    return not is_short and all(_has_columns(each, op.axis) for each in op.operands[:2])


def _has_columns(value: SSAValue, axis: int) -> bool:
    return any(extent != 1 for extent in shape_of(value)[axis + 1 :])


def _move(op: Along) -> None:
    """Each value is kept in the narrowest type that it passes through."""
    build, rank = TensorBuilder(op), len(shape_of(op.result))
    order = (*range(op.axis), *range(op.axis + 1, rank), op.axis)

    def transposed(value: SSAValue, order: tuple[int, ...], kept: str) -> SSAValue:
        type = value_type(dtype_of(value), [shape_of(value)[axis] for axis in order])
        return build.add(tensor.Transpose(value, type=type, order=order, kept=kept)).result

    operands = []
    for role, operand in zip(("table", "index", "values"), op.operands, strict=False):
        narrow, source = operand, producer(operand)
        if role == "index" and dtype_of(operand) == "i64":
            narrow = operand = build.cast(operand, "i32")
        elif isinstance(source, tensor.Cast) and BYTES[dtype_of(source.input)] < BYTES[dtype_of(operand)]:
            narrow = source.input
        is_kept = _has_columns(narrow, op.axis) and shape_of(narrow)[op.axis] != 1 and not _is_uniform(narrow)
        moved = transposed(narrow, order, "result" if is_kept else "")
        moved.name_hint = narrow.name_hint
        operands.append(build.cast(moved, dtype_of(operand)))
    type = value_type(dtype_of(op.result), [shape_of(op.result)[axis] for axis in order])
    result = build.add(op.__class__(*operands, type=type, **op.fields() | {"axis": rank - 1})).result
    user, old = op.result.get_user_of_unique_use(), op.result
    if isinstance(user, tensor.Cast) and BYTES[dtype_of(user.result)] < BYTES[dtype_of(old)]:
        result, old = build.cast(result, dtype_of(user.result)), user.result
    result.name_hint = old.name_hint
    old.replace_all_uses_with(transposed(result, tuple(map(order.index, range(rank))), "input"))
    for unused in dict.fromkeys([producer(old), op]):
        erase(unused)


def _is_uniform(value: SSAValue) -> bool:
    while isinstance(op := producer(value), tensor.Broadcast | tensor.Cast | tensor.Reshape):
        value = op.input
    return isinstance(op, tensor.Constant)
