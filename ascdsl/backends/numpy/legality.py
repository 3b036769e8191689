"""The rules that a step must keep by itself: field sizes, alignment, on-chip bounds and overlap."""

from __future__ import annotations

from ascdsl.backends import access, cube_access
from ascdsl.backends.access import BLOCKS, COMPARES, REDUCTIONS, Operand
from ascdsl.backends.numpy.faults import Fault, name_of, on_chip, span, verb
from ascdsl.backends.numpy.stream import Step, is_shift
from ascdsl.dialects import cube, vec
from ascdsl.dialects.base import dtype_of
from ascdsl.dtypes import BYTES
from ascdsl.symbolic.expr import Int
from ascdsl.targets.atlas_a2 import BLOCK, CUBE_CORE, EVENT_IDS, MAX_REPEATS, SQUARE, UB_BYTES, UB_USABLE
from ascdsl.targets.instructions import LONGEST_LIST, RECORD, Form

_U16, _U32, _U64 = 2**16 - 1, 2**32 - 1, 2**64 - 1
_MAX_BURSTS, _MAX_BURST_BYTES = 4095, 2**21 - 1
_ABORTS = "the vendor's CPU-debug mode aborts on that"
_NEVER_IN_PLACE = (
    Form.BRCB,
    Form.GATHER,
    Form.GATHER_MASK,
    Form.TRANSPOSE,
    Form.PACK,
    Form.SCATTER,
    Form.SORT,
    Form.MERGE,
    *COMPARES,
    *REDUCTIONS,
)


def check_step(step: Step) -> None:
    op = step.op
    if isinstance(op, cube.Work):
        _check_cube_step(step, op)
        return
    if isinstance(op, vec.Flag):
        _check_field(step, "id", op.id, EVENT_IDS - 1)
    elif isinstance(op, vec.Transfer):
        _check_transfer_fields(step, op)
    elif isinstance(op, vec.Vector):
        _check_vector_fields(step, op)
    for operand in step.operands:
        _check_place(step, operand)
    if isinstance(op, vec.Vector | vec.Transfer) and not step.operands:
        _check_idle_offsets(step, op)
    if isinstance(op, vec.Vector) and step.operands:
        if op.instruction.form is Form.GATHER:
            _check_gather_source(step)
        _check_destination(step, op)
        for source in step.operands[1:]:
            _check_overlap(step, op, source)


def _check_field(step: Step, name: str, field: Int | None, highest: int) -> None:
    if not 0 <= (value := step.number(field)) <= highest:
        raise Fault("field overflow", step, f"has {name} = {value}, but the field holds 0..{highest}")


def _check_cube_step(step: Step, op: cube.Work) -> None:
    for field, highest in op.LIMITS.items():
        _check_field(step, field, getattr(op, field), highest)
    if step.operands and (problem := _unsupported(op, cube_access.fields_of(op, step.values))):
        raise Fault("illegal field", step, problem)
    for operand in step.operands:
        name = cube.memory_of(operand.value)
        memory, base = CUBE_CORE.memories[name], cube_access.STARTS[name]
        kind, unit = (
            "out of bounds",
            cube_access.SUM_LINE if isinstance(op, cube.Fixpipe) else memory.alignment,
        )
        if operand.start < base or operand.stop > base + memory.size:
            problem = f"outside the {memory.size} bytes of {name}"
        elif operand.start < operand.buffer.start or operand.stop > operand.buffer.stop:
            problem = "outside that buffer"
        elif operand.start % unit:
            kind, problem = "misaligned", f"which must start at a multiple of {unit}"
        elif operand.writes and operand.repeats > 1 and operand.repeat_stride < operand.width:
            kind, problem = "illegal overlap", "with strips that overlap"
        else:
            continue
        raise Fault(kind, step, f"{verb(operand)} {on_chip(operand)}, {problem}")
    if not step.operands:
        _check_idle_offsets(step, op)


def _unsupported(op: cube.Work, fields: dict[str, int]) -> str:
    """Values that their fields hold, but that the chip refuses, or takes in a way of its own."""
    if isinstance(op, cube.RowMajor) and 0 in (fields["pitch"], fields["strip_rows"]):
        return "has a pitch of 0"
    if isinstance(op, cube.Fixpipe) and fields["rows"] > 1 and fields["pitch"] < fields["columns"]:
        return "writes rows that overlap"
    if isinstance(op, cube.Mmad) and fields["m"] == 1:
        return "has m = 1, for which the chip reads L0A in another layout; pass 16"
    if isinstance(op, cube.LoadData3D):
        block = BLOCK // BYTES[dtype_of(op.source)]
        unit = SQUARE if op.transpose or cube.memory_of(op.destination) == "L0B" else block
        if fields["rows"] % SQUARE or fields["columns"] % unit or fields["first_column"] % block:
            return "must move whole fractals"
        if (
            fields["first_row"] + fields["rows"] > fields["strip_rows"]
            or fields["first_column"] + fields["columns"] > fields["width"]
        ):
            return "reaches past the end of its matrix"
    return ""


def _check_transfer_fields(step: Step, op: vec.Transfer) -> None:
    _check_field(step, "bursts", op.bursts, _MAX_BURSTS)
    _check_field(step, "length", op.length, _MAX_BURST_BYTES)
    if step.reach:
        _check_field(step, "memory_gap", op.memory_gap, _U32)
        _check_field(step, "chip_gap", op.chip_gap, _U32)
        for padding in op.padding if isinstance(op, vec.Load) else ():
            _check_field(step, "padding", padding, BLOCK // step.reach.item)
        if step.reach.length % step.reach.item:
            problem = f"copies {step.reach.length} bytes, no whole number of {dtype_of(op.memory)} elements"
            raise Fault("misaligned", step, problem)


def _check_vector_fields(step: Step, op: vec.Vector) -> None:
    form, lanes = op.instruction.form, op.lanes
    most = (MAX_REPEATS + 1) * lanes - 1 if form is Form.GATHER else _U32
    _check_field(step, "count", access.element_count(op, step.values), most)
    _check_field(step, "repeats", op.repeats, _U16 if form is Form.GATHER_MASK else MAX_REPEATS)
    _check_field(step, "mask", op.mask, lanes)
    if op.lengths:
        _check_lists(step, op)
    if op.bits:
        _check_field(step, "the low mask word", op.bits[0], min(_U64, 2**lanes - 1))
        _check_field(step, "the high mask word", op.bits[1], 2**lanes - 1 >> 64)
    if not step.operands:
        return
    if is_shift(op):
        _check_field(step, "the shift", op.scalar, 8 * BYTES[op.source_type])
    for role, block_stride, stride in zip(form.roles, op.block_strides, op.repeat_strides, strict=True):
        _check_field(step, f"the block stride of {role}", block_stride, form.stride_limits[0])
        _check_field(step, f"the repeat stride of {role}", stride, form.stride_limits[1])


def _check_lists(step: Step, op: vec.Vector) -> None:
    for length in op.lengths:
        _check_field(step, "a length", length, LONGEST_LIST)
    given = [step.number(length) > 0 for length in op.lengths]
    if sum(given) < 2 or given != sorted(given, reverse=True):
        raise Fault("field overflow", step, "needs two lists or more, and no empty one before them")
    _check_idle_offsets(step, op)


def _alignment(step: Step, operand: Operand) -> int:
    if step.pipe == vec.SCALAR_PIPE:
        return operand.item
    if isinstance(step.op, vec.Vector) and step.op.instruction.form is Form.SORT:
        return operand.repeat_stride
    if isinstance(step.op, vec.Vector) and step.op.instruction.form is Form.MERGE and not operand.writes:
        return RECORD * operand.item
    if operand.writes and isinstance(step.op, vec.Vector):
        instruction = step.op.instruction
        if instruction.form is Form.BLOCK_REDUCE:
            return BLOCKS * operand.item
        if instruction.form is Form.WHOLE_REDUCE:
            return operand.item * (1 if instruction.meaning == "add" else 2)
    return min(BLOCK, operand.run)


def _check_place(step: Step, operand: Operand) -> None:
    kind = "out of bounds"
    if operand.start < 0 or operand.stop > UB_BYTES:
        problem = f"outside the {UB_BYTES} bytes of on-chip memory"
    elif operand.stop > UB_USABLE:
        problem = f"in the reserved 8 KiB that start at {UB_USABLE}"
    elif operand.start < operand.buffer.start or operand.stop > operand.buffer.stop:
        problem = f"outside that buffer's {span(operand.buffer)}"
    elif operand.start % (unit := _alignment(step, operand)):
        kind, problem = "misaligned", f"which must start at a multiple of {unit}"
    else:
        return
    raise Fault(kind, step, f"{verb(operand)} {on_chip(operand)}, {problem}")


def _check_idle_offsets(step: Step, op: vec.Vector | vec.Transfer | cube.Work) -> None:
    """The vendor's CPU-debug mode aborts on `buffer[at]` outside the buffer, before it sees a count of 0."""
    for value, at in zip(op.operands, op.offsets, strict=True):
        if not isinstance(vec.storage(value), vec.Buffer):
            continue
        size, byte = len(access.buffer_bytes(value, step.values)), step.number(at) * BYTES[dtype_of(value)]
        if at != 0 and not 0 <= byte < size:
            problem = f"does nothing, but points at byte {byte} of {name_of(value)}, which has {size}"
            raise Fault("out of bounds", step, f"{problem}; {_ABORTS}")


def _check_gather_source(step: Step) -> None:
    """The vendor checks it as if each repeat read it in order, one block after the last repeat's start."""
    target, source, _ = step.operands
    needed = (target.repeats - bool(target.tail) - 1) * BLOCK + target.width * target.item
    if (size := source.buffer.stop - source.start) < needed:
        problem = f"has a source of {size} bytes, and its repeats need {needed} whatever the offsets"
        raise Fault("out of bounds", step, f"{problem}; {_ABORTS}")


def folds(op: vec.Vector, destination: Operand, source: Operand) -> bool:
    """Whether a repeat may read in `source` what an earlier repeat wrote: the chip's one exception."""
    return (
        op.instruction.may_accumulate
        and op.source_type != "i16"
        and source.role == "src1"
        and destination.repeats > 1
        and 0 in (destination.repeat_stride, source.repeat_stride)
        and bool(destination.overlap(source))
    )


def _check_destination(step: Step, op: vec.Vector) -> None:
    target = step.operands[0]
    if target.block_stride < target.run:
        problem = (
            f"writes {on_chip(target)} with block stride {target.block_stride // BLOCK}, which is undefined"
        )
        raise Fault("illegal overlap", step, problem)
    if target.repeats > 1 and target.repeat_stride < target.reach(target.width):
        last = target.repeats - 1
        expected = last * target.repeat_bytes(0).bit_count() + target.repeat_bytes(last).bit_count()
        accumulates = target.repeat_stride == 0 and folds(op, target, step.operands[-1])
        if target.bytes.bit_count() < expected and not accumulates:
            raise Fault("illegal overlap", step, f"writes {on_chip(target)} with repeats that overlap")


def _check_overlap(step: Step, op: vec.Vector, source: Operand) -> None:
    target, form = step.operands[0], op.instruction.form
    if (form is Form.GATHER and source.role == "src") or not (shared := target.overlap(source)):
        return  # which part of its source Gather reads is known only from the offsets

    def fault(where: range, why: str) -> Fault:
        return Fault("illegal overlap", step, f"reads {on_chip(source, where)}, {why}")

    if form in _NEVER_IN_PLACE or source.item != target.item:
        raise fault(shared, "which it also writes, and it cannot work in place")
    may_fold = folds(op, target, source)
    same_blocks = source.block_stride == target.block_stride or target.width * target.item <= BLOCK
    in_place = same_blocks and (source.start, source.repeat_stride) == (target.start, target.repeat_stride)
    if in_place and (target.repeat_stride or may_fold):
        return
    written = 0
    for repeat in range(target.repeats):
        read_at, write_at = (o.start + repeat * o.repeat_stride for o in (source, target))
        reads, writes = source.repeat_bytes(repeat) << read_at, target.repeat_bytes(repeat) << write_at
        if reads & writes and not (same_blocks and read_at == write_at):
            raise fault(access.first_run(reads & writes), f"which repeat {repeat} writes from other lanes")
        if reads & written and not may_fold:
            raise fault(
                access.first_run(reads & written), f"in repeat {repeat}, after an earlier one wrote it"
            )
        written |= writes
