"""What a loop cannot do inside one launch."""

from ascdsl.analysis.nests import Nest, stride
from ascdsl.analysis.ranges import I32, Range, range_of
from ascdsl.analysis.reuse import read_at_many_positions
from ascdsl.dialects import flow, nest, tensor
from ascdsl.dialects.base import Op, dtype_of, shape_of, walk
from ascdsl.dialects.nest import COMBINERS, Axes
from ascdsl.symbolic.expr import Call, Int, Real, call, parts, symbols
from ascdsl.symbolic.functions import takes_reals

_LEAVES = tensor.Read | tensor.Reload | tensor.Constant | tensor.Iota


class OffChip(Exception):
    """The host must launch each trip."""

    def __init__(self, why: str) -> None:
        self.why = why


def check_primitives(kernel: flow.Kernel) -> None:
    primitives = [op for op in walk(kernel.body) if op.dialect_name() == "tensor"]
    varying = {op.var for op in primitives if isinstance(op, tensor.Loop)}
    for op in primitives:
        if isinstance(op, tensor.Loop) and "i64" in map(dtype_of, op.results):
            raise OffChip("it carries an i64")
        if not _may_join(op):
            raise OffChip(
                f"the {tensor.kind(op).replace('_', ' ')} on line {op.line} needs a launch of its own"
            )
        extents = (extent for result in op.results for extent in shape_of(result))
        if any(varying & symbols(extent) for extent in extents):
            raise OffChip(f"a shape on line {op.line} changes from trip to trip")
    for value in read_at_many_positions([op for op in primitives if not isinstance(op, tensor.Loop)]):
        raise OffChip(f"'{value.name_hint or 'a value'}' is read at many positions")


def _may_join(op: Op) -> bool:
    if isinstance(op, tensor.Reduce | tensor.Scan):
        return op.function in COMBINERS and dtype_of(op.result) != "i64"
    return isinstance(
        op, _LEAVES | tensor.Elementwise | tensor.Conversion | tensor.View | tensor.Store | tensor.Loop
    )


def check_nest_ops(structure: Nest, varying: Axes) -> None:
    """A core works out what changes with the trips. That may be where an access starts, not its steps."""
    for op in structure.ops:
        addresses = (
            op.addresses if isinstance(op, nest.Access) else [op.at] if isinstance(op, nest.Iota) else []
        )
        fixed = [stride(address, axis) for address in addresses for axis in structure.axes_in(address)]
        if isinstance(op, nest.Access):
            fixed += [op.rows or 0, op.row_stride, getattr(op, "fill", 0), *(limit for _, limit in op.masks)]
            if _is_unsupported(op):
                raise OffChip(f"line {op.line} copies i64, or pages of a tensor that it updates")
        if any(varying & symbols(value) for value in fixed):
            raise OffChip(f"a step or a fill on line {op.line} changes from trip to trip")
        if not all(_core_can_compute(value, varying) for value in op.expressions()):
            raise OffChip(
                f"only the host can compute a number on line {op.line}, which changes from trip to trip"
            )


def _is_unsupported(op: nest.Access) -> bool:
    """`lower-i64` moves loads, and gives copies a further iterator."""
    is_i64 = dtype_of(op.element) == "i64"
    if isinstance(op, nest.Load):
        return flow.role_of(op.tensor) == "inout" and (is_i64 or op.page is not None)
    return is_i64 and isinstance(op.element.owner, nest.Load)


def _core_can_compute(value: Int, varying: Axes) -> bool:
    """It has no double. One operation in f32 gives the same, if f32 holds its operands."""
    if varying.isdisjoint(symbols(value)):
        return True
    match value:
        case Call(function="to_real", args=(number,)):
            ranges = dict.fromkeys(varying, Range(0, flow.MOST_TRIPS))
            return range_of(number, ranges).within(I32) and _core_can_compute(number, varying)
        case Call(function="fadd" | "fsub" | "fmul" | "fdiv"):
            return all(_is_exact(each) and _core_can_compute(each, varying) for each in value.args)
        case Call() if takes_reals(value.function):
            return False
    return all(_core_can_compute(part, varying) for part in parts(value))


def _is_exact(value: Int) -> bool:
    if isinstance(value, Real):
        return call("round_f32", value) == value
    return isinstance(value, Call) and value.function == "to_real"
