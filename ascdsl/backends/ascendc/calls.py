"""Vector instructions and copies as calls of the Ascend C API."""

from collections.abc import Sequence

from ascdsl.backends.ascendc.names import C_TYPES
from ascdsl.backends.ascendc.scalars import CoreScope
from ascdsl.dialects import vec
from ascdsl.dialects.base import dtype_of
from ascdsl.symbolic.expr import Int
from ascdsl.targets.instructions import Form

_TWO_TYPES = ("Cast", "SubReluCast", "Axpy")  # their templates take the destination's and the source's
ONLY_VALUE = ", ReduceOrder::ORDER_ONLY_VALUE"  # the last argument of WholeReduceMax and WholeReduceMin
_PATTERNS = {"EVEN": "1", "ODD": "2"}


def instruction(op: vec.Vector, tensors: Sequence[str], scope: CoreScope, counted: bool) -> str:
    """The call, after any declaration that it needs. `counted` is true inside a `vec.counter`."""
    row, form = op.instruction, op.instruction.form
    name, before = row.call or row.name, ""
    if form is Form.TRANSPOSE:  # an offset may name half a block
        numbers = zip(op.offsets, op.block_strides, op.repeat_strides, strict=True)
        each = (", ".join([tensor, *map(scope, own)]) for tensor, own in zip(tensors, numbers, strict=True))
        return f"{name}({', '.join(each)}, {scope(op.repeats)});"
    arguments = with_offsets(tensors, op.offsets, scope)
    if op.scalar is not None:
        arguments.append(scope.element(op.scalar, op.source_type))
    arguments += _mode(op)
    if form is Form.SCATTER:  # its lists say how long they are
        return f"{name}<Update::{op.mode}>({', '.join(arguments)});"
    if form.makes_records:
        return f"{name}({', '.join([*arguments, *map(scope, op.lengths or [op.repeats])])});"
    if op.count is not None:
        return f"{name}({', '.join(arguments)}, {scope(op.count)});"

    if counted:
        types = [dtype_of(op.operands[0])] * (row.name in _TWO_TYPES) + [op.source_type]
        name += f"<{', '.join(C_TYPES[dtype] for dtype in types)}, false>"
        mask = "MASK_PLACEHOLDER"
    elif op.bits is not None:
        mask = scope.names.new("mask")
        words = (
            f"{w % 2**64:#x}" if isinstance(w, int) else f"static_cast<uint64_t>({scope(w)})" for w in op.bits
        )
        before = f"uint64_t {mask}[2] = {{{', '.join(words)}}};\n"
    else:
        # A literal 0 would also be a null pointer to a bitwise mask.
        mask = scope(op.mask) if op.mask else "static_cast<uint64_t>(0)"

    repeats, blocks, strides = scope(op.repeats), op.block_strides, op.repeat_strides
    match form:
        case Form.BRCB:
            arguments += [repeats, _struct("BrcbRepeatParams", [blocks[0], strides[0]], scope, op)]
        case Form.GATHER_MASK:
            kept = scope.names.new("kept")
            before = f"uint64_t {kept} = 0;\n"
            fields = [blocks[1], op.repeats, strides[1], 0]
            arguments += ["false", "0", _struct("GatherMaskParams", fields, scope, op), kept]
        case Form.GATHER:
            arguments += [mask, repeats, scope(strides[0])]
        case Form.DUPLICATE:
            arguments += [mask, repeats, scope(blocks[0]), scope(strides[0])]
        case Form.BLOCK_REDUCE | Form.WHOLE_REDUCE:
            arguments += [repeats, mask] if form is Form.BLOCK_REDUCE else [mask, repeats]
            arguments += map(scope, (strides[0], blocks[1], strides[1]))
            if form is Form.WHOLE_REDUCE and row.meaning != "add":
                arguments[-1] += ONLY_VALUE
        case _:
            arguments += [mask, repeats, _repeat_parameters(op, scope)]
    return f"{before}{name}({', '.join(arguments)});"


def _mode(op: vec.Vector) -> list[str]:
    match op.instruction.form:
        case Form.CAST:
            return [f"RoundMode::CAST_{op.mode}"]
        case Form.COMPARE | Form.COMPARE_SCALAR:
            return [f"CMPMODE::{op.mode}"]
        case Form.SELECT:
            return ["SELMODE::VSEL_TENSOR_TENSOR_MODE"]
        case Form.SELECT_SCALAR:
            return ["SELMODE::VSEL_TENSOR_SCALAR_MODE"]
        case Form.GATHER_MASK:
            return [_PATTERNS[op.mode]]
        case Form.GATHER:
            return ["0"]  # the base address, in bytes
    return []


def _repeat_parameters(op: vec.Vector, scope: CoreScope) -> str:
    form = op.instruction.form
    steps: list[tuple[Int, Int]] = list(zip(op.block_strides, op.repeat_strides, strict=True))
    dense = (1, 8)  # the only strides that are confirmed for bits and for an absent source
    if form in (Form.COMPARE, Form.COMPARE_SCALAR):
        steps[0] = dense
    elif form in (Form.SELECT, Form.SELECT_SCALAR):
        steps = [steps[0], *steps[2:], dense][:3]
    kind = "Copy" if form is Form.COPY else "Binary" if len(steps) == 3 else "Unary"
    return _struct(f"{kind}RepeatParams", [step[part] for part in (0, 1) for step in steps], scope, op)


def transfer(op: vec.Transfer, tensors: Sequence[str], scope: CoreScope) -> str:
    gaps = [op.memory_gap, op.chip_gap] if isinstance(op, vec.Load) else [op.chip_gap, op.memory_gap]
    fields = ", ".join(map(scope, [op.bursts, op.length, *gaps, 0]))
    arguments = [*with_offsets(tensors, op.at, scope), f"DataCopyExtParams({fields})"]
    if isinstance(op, vec.Load):
        dtype = dtype_of(op.buffer)
        padding = ["true", *map(scope, op.padding), scope.element(op.fill, dtype)] if any(op.padding) else []
        arguments.append(f"DataCopyPadExtParams<{C_TYPES[dtype]}>({', '.join(padding)})")
    return f"DataCopyPad({', '.join(arguments)});"


def with_offsets(tensors: Sequence[str], offsets: Sequence[Int], scope: CoreScope) -> list[str]:
    return [name if at == 0 else f"{name}[{scope(at)}]" for name, at in zip(tensors, offsets, strict=True)]


def _struct(name: str, fields: Sequence[Int], scope: CoreScope, op: vec.Vector) -> str:
    """Braces are shorter, but may not narrow, and a routine could not pass them on."""
    listed = ", ".join(map(scope, fields))
    small = all(isinstance(field, int) and 0 <= field <= 255 for field in fields)
    return f"{{{listed}}}" if small and not op.routine else f"{name}({listed})"
