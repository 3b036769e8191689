"""What one execution of a vector instruction costs."""

from typing import NamedTuple

from ascdsl.backends import access
from ascdsl.dialects import vec
from ascdsl.dialects.base import dtype_of
from ascdsl.profile.banks import Walk, conflict
from ascdsl.targets.atlas_a2 import BLOCK, REPEAT
from ascdsl.targets.costs import Costs
from ascdsl.targets.instructions import RECORD, RUN, Form

COUNTER_ENTRIES = 4  # the mode and the mask are each set, and set back
_ADDRESS_ENTRIES = 16  # of TransDataTo5HD, each of which sets two addresses and takes the vector pipe a cycle
_SELECT_ENTRIES = 5  # a mask, a Duplicate, a register write and two barriers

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
    scalar_cycles: float = 0  # of the scalar unit, once it has waited for the vector pipe


class Pricer:
    """Prices one op, given the values of its `expressions`."""

    def __init__(self, op: vec.Vector, costs: Costs) -> None:
        self.op, self.lanes, self.costs = op, op.lanes, costs
        self.expressions = access.expressions(op)
        self.setup = costs.count_form_cycles if op.count is not None else 0
        self.setup += _ADDRESS_ENTRIES * (op.instruction.form is Form.TRANSPOSE)
        self.entries = _queue_entries(op)
        self.rate = op.instruction.rate[op.lanes > REPEAT // 4]
        if op.instruction.form is Form.CAST and (op.source_type, dtype_of(op.operands[0])) == ("f32", "f16"):
            self.rate = costs.cast_to_f16_rate
        self.known: dict[tuple[int, ...], Cost | None] = {}

    def cost(self, values: tuple[int, ...]) -> Cost | None:
        """None if the instruction does nothing."""
        if values not in self.known:
            call = access.resolve(self.op, numbers := dict(zip(self.expressions, values, strict=True)))
            if not call.operands:
                self.known[values] = None
            elif self.op.instruction.form.is_sequence:
                self.known[values] = self._price_sequence(call, access.number(self.op.typical, numbers))
            elif self.op.instruction.form.makes_records:
                self.known[values] = self._price_records(call)
            else:
                self.known[values] = self._price(call)
        return self.known[values]

    def _price_sequence(self, call: access.Call, updates: int) -> Cost:
        """An update that combines reads the old value too."""
        costs, instruction = self.costs, self.op.instruction
        each = costs.update_cycles + costs.scalar_read_cycles * (self.op.mode != "LAST")
        cycles = call.repeats * self.rate + self.setup
        return Cost(
            cycles, instruction.latency, call.repeats, 1, False, costs.round_trip_cycles + updates * each
        )

    def _price_records(self, call: access.Call) -> Cost:
        """The rate comes from a whole kernel, so it includes any bank conflicts."""
        records = call.operands[0].repeats * call.operands[0].width / RECORD
        cycles = records / RUN * self.rate + self.costs.merge_cycles * bool(self.op.lengths)
        return Cost(cycles, self.op.instruction.latency, call.repeats, 1, False)

    def _price(self, call: access.Call) -> Cost:
        instruction, repeats = self.op.instruction, call.repeats
        unbanked = ("bits", *_UNBANKED.get(instruction.form, ()))
        banked = [operand for operand in call.operands if operand.role not in unbanked]
        walk = _walk_of_square if instruction.form is Form.TRANSPOSE else _walk
        reads = [walk(o) for o in banked if not o.writes or instruction.reads_destination]
        factor = conflict(walk(banked[0]) if banked[0].writes else None, reads, repeats, self.costs)
        partial = bool(banked[0].width < self.lanes or banked[0].holes or banked[0].tail)
        body = repeats * self.rate * factor
        issue = max(self.costs.min_vector_cycles, body)
        cycles = issue + self.setup + self.costs.partial_mask_cycles * partial
        return Cost(cycles, body + instruction.latency - issue, repeats, factor, partial)


def _queue_entries(op: vec.Vector) -> int:
    """The instruction, and what the call puts around it."""
    if op.instruction.form is Form.TRANSPOSE:
        return 1 + _ADDRESS_ENTRIES
    if op.instruction.form.makes_records:
        return 1
    masks = COUNTER_ENTRIES if op.count is not None else 0 if vec.Counter.around(op) else 1
    return 1 + masks + _SELECT_ENTRIES * (op.instruction.form in (Form.SELECT, Form.SELECT_SCALAR))


def _walk_of_square(operand: access.Operand) -> Walk:
    """The first of its two cycles, in each of which it takes eight blocks."""
    each = max(operand.run // BLOCK, 1)
    blocks = tuple(i // each * operand.block_stride // BLOCK + i % each for i in range(access.BLOCKS))
    return Walk(operand.start // BLOCK, 1, operand.repeat_stride // BLOCK, blocks)


def _walk(operand: access.Operand) -> Walk:
    on, lanes = (1 << operand.width) - 1 ^ operand.holes, BLOCK // operand.item
    enabled = tuple(block for block in range(access.BLOCKS) if on >> block * lanes & (1 << lanes) - 1)
    return Walk(
        operand.start // BLOCK, operand.block_stride // BLOCK, operand.repeat_stride // BLOCK, enabled
    )
