"""The geometry of a vec op: which on-chip bytes each operand touches, once its fields are numbers.

    wanted = expressions(op)                        # evaluate these where the op is reached ...
    call = resolve(op, dict(zip(wanted, values)))   # ... and get repeats, strides and footprints

Nothing here imports NumPy, and nothing is checked: an illegal call resolves like any other.
"""

from __future__ import annotations

import math
from collections.abc import Mapping
from dataclasses import dataclass
from functools import lru_cache, reduce
from itertools import compress
from operator import or_
from typing import NamedTuple, cast

from xdsl.ir import Block, SSAValue

from ascdsl.dialects import cube, flow, vec
from ascdsl.dialects.base import Op, dtype_of, walk
from ascdsl.dtypes import BYTES
from ascdsl.symbolic.expr import Expr, Int
from ascdsl.targets.atlas_a2 import BLOCK, REPEAT, SQUARE
from ascdsl.targets.instructions import LIST_START, RECORD, RUN, Form

BLOCKS = REPEAT // BLOCK
COMPARES = (Form.COMPARE, Form.COMPARE_SCALAR)
REDUCTIONS = (Form.BLOCK_REDUCE, Form.WHOLE_REDUCE)


@dataclass(slots=True)
class Operand:
    """With `E = run // item`, lane `i` of repeat `r` is at the byte

    start + r * repeat_stride + i // E * block_stride + i % E * item
    """

    role: str
    value: SSAValue
    buffer: range  # the bytes of its `vec.buffer`
    start: int
    item: int  # bytes in a lane
    width: int  # lanes of a repeat, up to the last one that is on
    repeats: int
    repeat_stride: int  # in bytes
    block_stride: int = BLOCK  # in bytes
    holes: int = 0  # a bit for each lane below `width` that is off
    tail: int = 0  # the width of the last repeat, if a counter cuts it short
    writes: bool = False
    run: int = BLOCK  # the bytes from one block stride to the next; only TransDataTo5HD has others
    _stop: int | None = None
    _bytes: int | None = None

    def lane_offset(self, lane: int) -> int:
        block, within = divmod(lane * self.item, self.run)
        return block * self.block_stride + within

    def reach(self, width: int) -> int:
        """Bytes from the start of a repeat to the end of its first `width` lanes."""
        if self.block_stride == 0:
            return min(width * self.item, self.run)
        return self.lane_offset(width - 1) + self.item

    @property
    def stop(self) -> int:
        """Just past the highest byte touched."""
        if self._stop is None:
            last = self.start + (self.repeats - 1) * self.repeat_stride
            self._stop = last + self.reach(self.tail or self.width)
            if self.tail and self.repeats > 1:
                self._stop = max(self._stop, last - self.repeat_stride + self.reach(self.width))
        return self._stop

    def repeat_bytes(self, repeat: int) -> int:
        """A bit for each byte that one repeat touches, counted from the start of that repeat."""
        width = self.tail if self.tail and repeat == self.repeats - 1 else self.width
        return _pattern(width, self.holes, self.item, self.block_stride, self.run)

    @property
    def bytes(self) -> int:
        """A bit for each byte touched, counted from `start`."""
        if self._bytes is None:
            last = self.repeats - 1
            earlier = _repeated(self.repeat_bytes(0), last, self.repeat_stride)
            self._bytes = earlier | self.repeat_bytes(last) << last * self.repeat_stride
        return self._bytes

    def blocks(self) -> int:
        """A bit for each block of on-chip memory that it may touch."""
        first, pitch = max(self.start, 0) // BLOCK, self.repeat_stride // BLOCK
        if self.start < 0 or self.start % BLOCK or self.repeat_stride % BLOCK or self.run != BLOCK:
            return (1 << max(-(-self.stop // BLOCK), first)) - (1 << first)
        in_repeat = _repeated(1, -(-self.width * self.item // BLOCK), self.block_stride // BLOCK)
        return _repeated(in_repeat, self.repeats, pitch) << first

    def overlap(self, other: Operand) -> range:
        """The first run of bytes that both touch; empty if there is none."""
        if self.start >= other.stop or other.start >= self.stop:
            return range(0)
        base = max(self.start, other.start)
        return first_run((self.bytes >> base - self.start) & (other.bytes >> base - other.start), base)

    def shared_block(self, other: Operand) -> range:
        """The bytes of the first block in which both touch something; empty if there is none."""
        base = min(self.start, other.start) // BLOCK * BLOCK
        shared = _repeated(
            1, -(-(min(self.stop, other.stop) - base) // BLOCK), BLOCK
        )  # each block's first byte
        for operand in (self, other):
            touched = operand.bytes << operand.start - base
            for distance in (1, 2, 4, 8, 16):  # gathers the 32 bits of each block into its first
                touched |= touched >> distance
            shared &= touched
        first = first_run(shared, base)
        return range(first.start, first.start + BLOCK) if first else first


class Blocks(NamedTuple):
    """A coarse footprint, a bit for each block: it rules out most conflicts at once."""

    touched: int = 0
    written: int = 0

    def may_conflict(self, other: Blocks) -> bool:
        return bool(self.touched & other.written or self.written & other.touched)


@dataclass(slots=True, eq=False)
class Call:
    """One execution of an op that touches on-chip memory. One that does nothing has no operands."""

    op: vec.Work | flow.Read
    pipe: str
    repeats: int  # as the hardware runs them; a copy's bursts
    operands: tuple[Operand, ...]  # the on-chip ones, destination first
    _blocks: Blocks | None = None

    @property
    def blocks(self) -> Blocks:
        if self._blocks is None:
            each = [operand.blocks() for operand in self.operands]
            written = compress(each, (operand.writes for operand in self.operands))
            self._blocks = Blocks(reduce(or_, each, 0), reduce(or_, written, 0))
        return self._blocks

    def conflict(self, other: Call) -> tuple[Operand, Operand, range] | None:
        """Bytes that both calls touch and either writes, or else a block of which both write a part.

        No source says that a masked write leaves the rest of its block alone while another call writes it.
        """
        for mine in self.operands if self.blocks.may_conflict(other.blocks) else ():
            for theirs in other.operands:
                if (mine.writes or theirs.writes) and (shared := mine.overlap(theirs)):
                    return mine, theirs, shared
        if self.blocks.written & other.blocks.written:
            mine, theirs = self.operands[0], other.operands[0]
            if shared := mine.shared_block(theirs):
                return mine, theirs, shared
        return None


def first_run(bits: int, base: int = 0) -> range:
    """The positions of the lowest run of ones, plus `base`."""
    if not bits:
        return range(0)
    lowest = bits & -bits
    past = (bits + lowest) & ~bits
    return range(base + lowest.bit_length() - 1, base + past.bit_length() - 1)


def _repeated(pattern: int, times: int, stride: int) -> int:
    if times <= 1:
        return pattern * times
    half = _repeated(pattern, times // 2, stride)
    return half | half << times // 2 * stride | (pattern << (times - 1) * stride if times % 2 else 0)


@lru_cache(maxsize=1024)
def _pattern(width: int, holes: int, item: int, block_stride: int, run: int) -> int:
    dense = (1 << width * item) - 1
    for lane in range(holes.bit_length()):
        dense ^= (holes >> lane & 1) * ((1 << item) - 1) << lane * item
    if block_stride == run:
        return dense
    spread = 0
    for block in range(-(-width * item // run)):
        spread |= (dense >> block * run & (1 << run) - 1) << block * block_stride
    return spread


def slot_turn(block: Block) -> int:
    """The trips after which every loop in a block is back at the same copy of its buffers."""
    slots = (op.slots for op in walk(block) if isinstance(op, flow.For))
    return math.lcm(2, *(count for count in slots if isinstance(count, int)))


def buffer_of(value: SSAValue) -> vec.Buffer:
    return cast(vec.Buffer, vec.storage(value))


def tensor_of(op: Op) -> flow.Tensor:
    """The tensor that a copy, a scalar read or a bypass names."""
    return cast(flow.Tensor, vec.storage(op.memory if isinstance(op, cube.AnyTransfer) else op.operands[0]))


def expressions(op: vec.Vector | vec.Transfer | flow.Read) -> tuple[Expr, ...]:
    """What `resolve` needs the values of: all but a scalar operand and an offset in device memory."""
    fields: list[Int | None]
    if isinstance(op, flow.Read):
        buffers, fields = [buffer_of(op.tensor)], [op.at]
    elif isinstance(op, vec.Transfer):
        buffers = [buffer_of(op.buffer)]
        fields = [op.at[1 - op.memory_operand], op.bursts, op.length, op.memory_gap, op.chip_gap]
        fields += op.padding if isinstance(op, vec.Load) else ()
    else:
        buffers = [buffer_of(operand) for operand in op.operands]
        counter = vec.Counter.around(op)
        fields = [*op.at, op.mask, *(op.bits or ()), op.count, op.repeats, *op.blocks, *op.strides]
        fields += [*op.lengths, op.typical, counter.count if counter else None]
    fields += [field for buffer in buffers for field in (buffer.address, buffer.size)]
    return tuple(dict.fromkeys(field for field in fields if isinstance(field, Expr)))


Values = Mapping[Expr, int]


def number(field: Int | None, values: Values) -> int:
    return int(values[field]) if isinstance(field, Expr) else field or 0


def element_count(op: vec.Vector, values: Values) -> int | None:
    """The lanes in all, for the count form and in counter mode."""
    if op.count is not None:
        return number(op.count, values)
    return number(counter.count, values) if (counter := vec.Counter.around(op)) else None


def resolve(op: vec.Vector | vec.Transfer | flow.Read, values: Values) -> Call:
    if isinstance(op, flow.Read):
        buffer, item = buffer_bytes(op.tensor, values), BYTES[dtype_of(op.tensor)]
        start = buffer.start + number(op.at, values) * item
        return Call(op, vec.SCALAR_PIPE, 1, (Operand("src", op.tensor, buffer, start, item, 1, 1, 0),))
    if isinstance(op, vec.Transfer):
        return _transfer(op, values)
    return _records(op, values) if op.instruction.form.makes_records else _vector(op, values)


def buffer_bytes(value: SSAValue, values: Values) -> range:
    buffer = buffer_of(value)
    address = number(buffer.address, values)
    return range(address, address + number(buffer.size, values))


def padding_of(op: vec.Transfer, values: Values) -> tuple[int, int]:
    """The bytes that a copy puts on chip before and after each burst."""
    before, after = op.padding if isinstance(op, vec.Load) else (0, 0)
    item = BYTES[dtype_of(op.buffer)]
    return item * number(before, values), item * number(after, values)


def _transfer(op: vec.Transfer, values: Values) -> Call:
    bursts, length = number(op.bursts, values), number(op.length, values)
    if bursts <= 0 or length <= 0:
        return Call(op, op.PIPE, 0, ())
    buffer = buffer_bytes(op.buffer, values)
    start = buffer.start + number(op.at[1 - op.memory_operand], values) * BYTES[dtype_of(op.buffer)]
    padded = length + sum(padding_of(op, values))
    padded += -padded % BLOCK
    pitch = padded + BLOCK * number(op.chip_gap, values)
    if isinstance(op, vec.Load):
        operand = Operand("dst", op.buffer, buffer, start, 1, padded, bursts, pitch, writes=True)
    else:
        operand = Operand("src", op.buffer, buffer, start, 1, length, bursts, pitch)
    return Call(op, op.PIPE, bursts, (operand,))


def _lanes(op: vec.Vector, lanes: int, values: Values) -> tuple[int, int, int]:
    """The repeats, a bit for each lane that is on, and the width of a short last repeat."""
    every, compares = (1 << lanes) - 1, op.instruction.form in COMPARES
    if (count := element_count(op, values)) is not None:
        if compares:  # it rounds its count down
            return count // lanes, every, 0
        return (
            (1, (1 << max(count, 0)) - 1, 0) if count < lanes else (-(-count // lanes), every, count % lanes)
        )
    on = every
    if op.mask is not None and not compares:  # it ignores its mask
        on = (1 << min(max(number(op.mask, values), 0), lanes)) - 1
    elif op.bits is not None and not compares:
        on &= number(op.bits[0], values) | number(op.bits[1], values) << 64
    return number(op.repeats, values), on, 0


def _vector(op: vec.Vector, values: Values) -> Call:
    form, lanes = op.instruction.form, op.lanes
    repeats, on, tail = _lanes(op, lanes, values)
    if repeats <= 0 or not on:
        return Call(op, "V", 0, ())
    operands: list[Operand] = []
    fields = zip(form.roles, op.operands, op.offsets, op.block_strides, op.repeat_strides, strict=True)
    for role, value, at, block_stride, stride in fields:
        item, buffer = BYTES[dtype_of(value)], buffer_bytes(value, values)
        start = buffer.start + number(at, values) * item
        operand = Operand(role, value, buffer, start, item, 0, repeats, BLOCK * number(stride, values))
        operand.block_stride = BLOCK * number(block_stride, values)
        operand.writes, operand.tail = not operands, tail
        _turn_on(operand, on)
        if form.is_sequence:
            _as_list(operand, form, number(op.count, values))
        else:
            _specialise(operand, form, lanes, on)
        operands.append(operand)
    return Call(op, "V", repeats, tuple(operands))


def _records(op: vec.Vector, values: Values) -> Call:
    """MrgSort has an operand only for each list that it has, and a repeat for every 32 records."""
    if op.instruction.form is Form.SORT:
        widths, repeats = [RECORD * RUN, RUN, RUN], number(op.repeats, values)
    else:
        lengths = [RECORD * length for each in op.lengths if (length := number(each, values)) > 0]
        widths, repeats = [sum(lengths), *lengths], int(bool(lengths))
    operands: list[Operand] = []
    for role, value, at, width in zip(
        op.instruction.form.roles, op.operands, op.offsets, widths, strict=False
    ):
        item, buffer = BYTES[dtype_of(value)], buffer_bytes(value, values)
        start = buffer.start + number(at, values) * item
        operands.append(
            Operand(role, value, buffer, start, item, width, repeats, width * item, writes=not operands)
        )
    return Call(op, "V", repeats * -(-widths[0] // (RECORD * RUN)), tuple(operands) if repeats > 0 else ())


def _turn_on(operand: Operand, on: int) -> None:
    operand.width = on.bit_length()
    operand.holes = on ^ (1 << operand.width) - 1


def _as_list(operand: Operand, form: Form, count: int) -> None:
    """Each operand of Pack and Scatter is one stretch."""
    match operand.role, form:
        case "bits", _:
            width = -(-count // 8)
        case "src", Form.PACK:
            width = count
        case "dst", Form.SCATTER:  # any element from its start to the end of its buffer
            width = max((operand.buffer.stop - operand.start) // operand.item, 1)
        case _:
            width = LIST_START + count
    operand.width, operand.repeats, operand.holes, operand.tail = width, 1, 0, 0


def _specialise(operand: Operand, form: Form, lanes: int, on: int) -> None:
    """Correct the operands that do not follow the instruction's own mask and strides."""

    def packed(width: int) -> None:
        operand.width, operand.holes, operand.tail = width, 0, 0
        operand.block_stride, operand.repeat_stride = BLOCK, width * operand.item

    match operand.role, form:
        case "bits", _:
            packed(lanes // 8)
        case _, Form.TRANSPOSE:
            columns = min(SQUARE, BLOCK // operand.item)
            operand.width, operand.run = (
                SQUARE * columns,
                operand.item * (SQUARE if operand.writes else columns),
            )
            operand.start += operand.repeat_stride * (operand.repeats == 1)
        case "src", Form.BRCB:
            packed(BLOCKS)
        case "dst", Form.GATHER_MASK:
            packed(lanes // 2)
        case "src", Form.GATHER:  # any element from its start to the end of its buffer
            packed(max((operand.buffer.stop - operand.start) // operand.item, 1))
            operand.repeats = 1
        case "dst", Form.GATHER:
            operand.block_stride = BLOCK
        case "offsets", _:
            operand.block_stride, operand.repeat_stride = BLOCK, lanes * operand.item
        case "dst", (Form.BLOCK_REDUCE | Form.WHOLE_REDUCE):
            results = BLOCKS if form is Form.BLOCK_REDUCE else 1
            each = lanes // results
            _turn_on(operand, sum(1 << i for i in range(results) if on >> i * each & (1 << each) - 1))
            operand.block_stride = BLOCK
            operand.repeat_stride = operand.repeat_stride // BLOCK * results * operand.item
