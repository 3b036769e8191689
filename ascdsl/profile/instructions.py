"""What one execution of a vector instruction costs."""

from typing import Any, NamedTuple, cast

from ascdsl.dialects import vec
from ascdsl.dialects.base import dtype_of
from ascdsl.dialects.isa import Form
from ascdsl.dtypes import BYTES
from ascdsl.profile import parameters
from ascdsl.profile.banks import Walk, conflict
from ascdsl.target import BLOCK, REPEAT

# Operands that do not move whole blocks by their strides, and so have no part in bank conflicts.
_UNBANKED = {
    Form.BRCB: ("src",),
    Form.GATHER: ("src", "offsets"),
    Form.GATHER_MASK: ("dst",),
    Form.BLOCK_REDUCE: ("dst",),
    Form.WHOLE_REDUCE: ("dst",),
}


class Cost(NamedTuple):
    cycles: float  # when the next instruction follows at once
    wait: float  # more, when a barrier or flag follows
    repeats: int
    conflict: float
    partial: bool


class Pricer:
    """Prices one op. `arguments` are the expressions whose values `cost` takes."""

    def __init__(self, op: vec.Vector) -> None:
        instruction, form = op.instruction, op.instruction.form
        self.instruction, self.lanes = instruction, op.lanes
        self.setup = parameters.COUNT_FORM_CYCLES if op.count is not None else 0
        self.rate = instruction.rate[op.lanes > REPEAT // 4]
        if form is Form.CAST and (op.source_type, dtype_of(op.operands[0])) == ("f32", "f16"):
            self.rate = parameters.CAST_TO_F16_RATE

        unbanked = ("bits", *_UNBANKED.get(form, ()))
        banked = [index for index, role in enumerate(form.roles) if role not in unbanked]
        self.writes = 0 in banked
        self.widths = [BYTES[dtype_of(op.operands[index])] for index in banked]
        walks = []
        for index, width in zip(banked, self.widths, strict=True):
            address = cast(vec.Buffer, vec.storage(op.operands[index])).address or 0
            start = address + op.offsets[index] * width
            walks.append((start, op.block_strides[index], op.repeat_strides[index]))
        counter = vec.Counter.around(op)
        self.arguments = (counter.count if counter else op.count, op.mask, op.bits, op.repeats, tuple(walks))

    def cost(self, values: Any) -> Cost | None:
        """None if the instruction does nothing."""
        count, mask, bits, repeats, operands = values
        if count is not None:
            repeats, mask = -(-count // self.lanes), count
        full = (1 << self.lanes) - 1
        if bits is not None:
            enabled = (bits[0] % 2**64 | bits[1] << 64) & full
        else:
            enabled = full if mask is None or mask >= self.lanes else (1 << max(mask, 0)) - 1
        if repeats <= 0 or not enabled:
            return None

        walks = [
            Walk(start // BLOCK, block_stride, repeat_stride, _blocks(enabled, BLOCK // width))
            for (start, block_stride, repeat_stride), width in zip(operands, self.widths, strict=True)
        ]
        reads = walks[self.writes and not self.instruction.reads_destination :]
        factor = conflict(walks[0] if self.writes else None, reads, repeats)
        partial = enabled != full or bool(count and count % self.lanes)
        body = repeats * self.rate * factor
        issue = max(parameters.MIN_VECTOR_CYCLES, body)
        cycles = issue + self.setup + parameters.PARTIAL_MASK_CYCLES * partial
        return Cost(cycles, body + self.instruction.latency - issue, repeats, factor, partial)


def _blocks(enabled: int, lanes_per_block: int) -> tuple[int, ...]:
    """The blocks of a repeat that have an enabled lane."""
    one_block = (1 << lanes_per_block) - 1
    return tuple(block for block in range(REPEAT // BLOCK) if enabled >> block * lanes_per_block & one_block)
