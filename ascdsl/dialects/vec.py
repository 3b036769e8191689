"""The chip's own level: buffers at addresses, repeat instructions, copies and flags.

One op is one call of the Ascend C API, with the same units.
"""

from __future__ import annotations

from typing import TYPE_CHECKING, ClassVar

from xdsl.ir import Dialect, Operation, SSAValue
from xdsl.irdl import operand_def, result_def, traits_def, var_operand_def
from xdsl.traits import (
    EffectInstance,
    MemoryEffect,
    MemoryEffectKind,
    MemoryReadEffect,
    MemoryWriteEffect,
    Pure,
)

from ascdsl.dialects.base import Field, Op, Shape, ValueType, Within, dtype_of, op_definition, producer
from ascdsl.dialects.flow import VECTOR, Read, RegionOp, Tensor, task_of
from ascdsl.dtypes import BYTES, FLOATS
from ascdsl.symbolic.expr import Int
from ascdsl.targets.atlas_a2 import REPEAT
from ascdsl.targets.instructions import INSTRUCTIONS, LISTS, Form, Instruction

UB = "UB"  # the memory of a vector core
SCALAR_PIPE = "S"  # it runs `flow.read`, and issues the work of the others
_TYPES_OF_ROLES = {"bits": "u8", "offsets": "u32", "payloads": "u32"}


class _AllocatesResult(MemoryEffect):
    """So that DCE removes an unused buffer, and CSE does not merge two."""

    @classmethod
    def get_effects(cls, op: Operation) -> set[EffectInstance]:
        return {EffectInstance(MemoryEffectKind.ALLOC, op.results[0])}


@op_definition
class Buffer(Op):
    """`size` bytes of on-chip memory.

    `allocate` divides the memory into partitions, which buffers use in turn. A partition that copies fill
    or drain has a `slot` for each tile in flight. Buffers in different partitions or slots share no byte,
    unless a barrier lies between their uses.
    """

    name = "vec.buffer"
    traits = traits_def(_AllocatesResult())
    buffer = result_def(ValueType)
    memory = Field[str](UB)
    size = Field[Int]()
    address = Field[Int | None](None)  # None until allocated
    partition = Field[int | None](None)
    slot = Field[Int](0)
    small = Field[bool](False)  # beside a tile, so not worth a barrier to reuse

    def check_in_place(self) -> None:
        memories = task_of(self).core.memories
        self.expect(self.memory in memories, f"on this core, the memory is one of {', '.join(memories)}")
        self.expect(self.memory == UB or self.address is not None, "needs an address on a cube core")


@op_definition
class View(Op):
    """A buffer, or a `flow.tensor`, as another element type."""

    name = "vec.view"
    traits = traits_def(Pure())
    WITHIN: ClassVar[Within] = Within.HOST | Within.TASK
    source = operand_def(ValueType)
    view = result_def(ValueType)

    def check(self) -> None:
        self.expect(isinstance(storage(self.source), Buffer | Tensor), "needs a buffer or a flow.tensor")


def storage(value: SSAValue) -> Op:
    """The `vec.buffer` or `flow.tensor` behind any views."""
    op = producer(value)
    return storage(op.operands[0]) if isinstance(op, View) else op


class Work(Op):
    """What a pipe runs. It writes its first operand and reads the others.

    `routine` names the sequence that it is part of, such as "reduce_rows". That changes nothing but the
    emitted C++, where a sequence that is repeated becomes a function of that name.
    """

    traits = traits_def(MemoryReadEffect(), MemoryWriteEffect())
    CORE: ClassVar[str] = VECTOR
    PIPE: ClassVar[str]
    routine = Field[str]("")


class Vector(Work):
    """A row of `INSTRUCTIONS`, on the vector pipe. `vector["Add"]` is the class of `vec.Add`.

    `at`, `blocks` and `strides` have an entry for each operand: its offset in elements, and its block
    and repeat strides in 32-byte blocks. Left out, they mean offset 0 and dense data. An entry that
    the call has no argument for (bits, the source of Brcb or Gather, offsets, a reduction's destination
    block stride) is ignored; a reduction's destination repeat stride counts that repeat's results.

    The lanes are given by one of `mask` (the first lanes of each repeat), `bits` (the low and the high
    word of a bitwise mask), `count` (the count form: dense, no `repeats`), or by none of them inside a
    `vec.counter`. Brcb and GatherMask have only `repeats`. Pack and Scatter have only `count`, which is
    the most that their lists can hold; the profiler takes Scatter's to hold `typical` elements.

    TransDataTo5HD has only `repeats` too. Each turns 16 rows of one block, or of half a block of bytes, into
    columns. Its `blocks` are the pitches of the rows. A single repeat adds the repeat strides once.

    Sort32 has only `repeats`, and MrgSort only `lengths`: the records in each of its lists, with 0 for those
    at the end that it lacks. All their operands are dense.

    Instructions with the same nonzero `disjoint` promise that, within one trip of a loop, none of them
    touches a block that another writes. `synchronize` then puts no barrier between them.
    """

    PIPE: ClassVar[str] = "V"
    buffers = var_operand_def(ValueType)
    if TYPE_CHECKING:
        instruction: ClassVar[Instruction]
    at = Field[Shape](())
    scalar = Field[Int | None](None, real=True)  # of the source's type: a real expression for a float
    mode = Field[str]("")
    mask = Field[Int | None](None)
    bits = Field[tuple[Int, Int] | None](None)
    count = Field[Int | None](None)
    repeats = Field[Int](1)
    blocks = Field[Shape](())
    strides = Field[Shape](())
    lengths = Field[Shape](())
    disjoint = Field[int](0)
    typical = Field[Int](0)

    @property
    def source_type(self) -> str:
        """The type that the instruction computes in."""
        return dtype_of(self.operands[0 if self.instruction.form.roles[-1] in _TYPES_OF_ROLES else -1])

    @property
    def lanes(self) -> int:
        """Elements in a full repeat: the wider type decides."""
        return REPEAT // max(BYTES[self.source_type], BYTES[dtype_of(self.operands[0])])

    @property
    def offsets(self) -> Shape:
        return self.at or (0,) * len(self.operands)

    @property
    def block_strides(self) -> Shape:
        return self.blocks or (1,) * len(self.operands)

    @property
    def repeat_strides(self) -> Shape:
        if self.strides:
            return self.strides
        form = self.instruction.form
        if form in (Form.BLOCK_REDUCE, Form.WHOLE_REDUCE):
            return (1, 8)
        return tuple(
            8 if role in ("bits", "offsets") else self.lanes * BYTES[dtype_of(operand)] // 32
            for role, operand in zip(form.roles, self.operands, strict=True)
        )

    def wants_real(self) -> bool:
        return self.source_type in FLOATS

    def check(self) -> None:
        instruction, form = self.instruction, self.instruction.form
        self.expect(len(self.operands) == len(form.roles), f"wrong number of operands ({len(self.operands)})")
        self.expect(all(isinstance(storage(o), Buffer) for o in self.operands), "operands must be buffers")
        pair = (self.source_type, dtype_of(self.operands[0]))
        self.expect(pair in instruction.types, f"the chip has no form from {pair[0]} to {pair[1]}")
        legal = instruction.types[pair]
        self.expect(self.mode in legal, f"the mode from {pair[0]} to {pair[1]} must be one of {list(legal)}")
        for role, operand in list(zip(form.roles, self.operands, strict=True))[1:]:
            wanted = _TYPES_OF_ROLES.get(role, self.source_type)
            self.expect(dtype_of(operand) == wanted, f"{role} must be {wanted}")
        self.expect((self.scalar is not None) == form.takes_scalar, "wrong use of 'scalar'")
        for entries in (self.at, self.blocks, self.strides):
            self.expect(len(entries) in (0, len(self.operands)), "needs one offset and stride an operand")
        masks = sum(given is not None for given in (self.mask, self.bits, self.count))
        if Counter.around(self):
            self.expect(masks == 0, "a mask or count would clash with the enclosing vec.counter")
            self.expect(form.is_lanewise, "cannot run in counter mode")
        else:
            self.expect(
                masks == form.is_masked,
                "needs exactly one of 'mask', 'bits' and 'count'",
            )
        self.expect(
            form is not Form.TRANSPOSE or (self.blocks and self.strides), "needs 'blocks' and 'strides'"
        )
        self.expect(self.count is not None or not form.is_sequence, "has only a count form")
        self.expect(len(self.lengths) == LISTS * (form is Form.MERGE), "only MrgSort has 'lengths', of four")
        self.expect(not (form.makes_records and (self.blocks or self.strides)), "its operands are dense")
        self.expect(form is not Form.MERGE or self.repeats == 1, "has no 'repeats'")
        if self.count is not None:
            self.expect(form.has_count_form, "has no count form")
            self.expect(not self.blocks and not self.strides and self.repeats == 1, "the count form is dense")


def _vector(instruction: Instruction) -> type[Vector]:
    cls: type[Vector] = op_definition(type(instruction.name, (Vector,), {"name": f"vec.{instruction.name}"}))
    cls.instruction = instruction
    return cls


vector = {name: _vector(row) for name, row in INSTRUCTIONS.items()}


@op_definition
class Counter(RegionOp):
    """Counter mode: each instruction inside covers `count` lanes in all, with its own strides."""

    name = "vec.counter"
    CORE: ClassVar[str] = VECTOR
    count = Field[Int]()

    @staticmethod
    def around(op: Op) -> Counter | None:
        parent = op.parent_op()
        while parent is not None and not isinstance(parent, Counter):
            parent = parent.parent_op()
        return parent

    def check(self) -> None:
        self.expect(not Counter.around(self), "cannot be nested")


def reads_on_chip(op: Op) -> bool:
    """Whether it is a `flow.read` of a buffer."""
    return type(op) is Read and isinstance(storage(op.tensor), Buffer)


class Transfer(Work):
    """DataCopyPad. Operands: destination, source; `at` has their offsets in elements.

    Each of the `bursts` is `length` bytes and takes whole blocks on chip. The gaps lie between bursts:
    `memory_gap` in bytes, `chip_gap` in blocks. A load fills the rest of a burst's last block with filler.
    """

    destination = operand_def(ValueType)
    source = operand_def(ValueType)
    at = Field[tuple[Int, Int]]((0, 0))
    bursts = Field[Int](1)
    length = Field[Int]()
    memory_gap = Field[Int](0)
    chip_gap = Field[Int](0)
    indexed = Field[bool](False)  # its address comes from a tensor, so it may meet an indexed store

    @property
    def offsets(self) -> Shape:
        return self.at

    @property
    def memory_operand(self) -> int:
        return int(type(self) is Load)

    @property
    def memory(self) -> SSAValue:
        return self.operands[self.memory_operand]

    @property
    def buffer(self) -> SSAValue:
        return self.operands[1 - self.memory_operand]

    def check(self) -> None:
        self.expect(isinstance(storage(self.memory), Tensor), "one side must be a flow.tensor")
        self.expect(isinstance(storage(self.buffer), Buffer), "one side must be a buffer")
        memory_type = dtype_of(self.memory).replace("bool", "u8")
        self.expect(memory_type == dtype_of(self.buffer), "the element types differ (a bool is a u8 on chip)")


@op_definition
class Load(Transfer):
    """A `fresh` load must see what earlier trips of the loops around it have stored.

    `padding` puts so many elements of `fill` before and after each burst, up to a block of each. With any,
    the rest of the last block is `fill` too.

    `needed` changes no call. It tells the profiler that only so many of every so many elements are used.
    """

    name = "vec.load"
    PIPE: ClassVar[str] = "MTE2"
    fresh = Field[bool](False)
    needed = Field[tuple[Int, Int]]((1, 1))
    padding = Field[tuple[Int, Int]]((0, 0))
    fill = Field[Int](0, real=True)

    def wants_real(self) -> bool:
        return dtype_of(self.buffer) in FLOATS

    def check(self) -> None:
        super().check()
        self.expect(self.fill == 0 or dtype_of(self.buffer) != "i64", "an i64 can be padded only with 0")


@op_definition
class Store(Transfer):
    """With `once`, it promises that no other store writes these bytes, not even itself in another trip."""

    name = "vec.store"
    PIPE: ClassVar[str] = "MTE3"
    once = Field[bool](False)
    last_wins = Field[bool](False)  # of an indexed store: where two meet, they must be in order


@op_definition
class BypassL2(Op):
    """The task's later loads from this `flow.tensor`, and from later views of it, go around L2."""

    name = "vec.bypass_l2"
    tensor = operand_def(ValueType)

    def check(self) -> None:
        self.expect(isinstance(storage(self.tensor), Tensor), "needs a flow.tensor")


class Flag(Op):
    event = Field[str]()  # source pipe and target pipe, such as "MTE2_V"
    id = Field[Int](0)

    @property
    def pipes(self) -> tuple[str, str]:
        source, _, target = self.event.partition("_")
        return source, target

    def check_in_place(self) -> None:
        task, pipes = task_of(self), set(self.pipes)
        is_legal = len(pipes & task.core.pipes.keys()) == 2 and not (task.is_cube and SCALAR_PIPE in pipes)
        self.expect(is_legal, f"no event '{self.event}'")


@op_definition
class SetFlag(Flag):
    name = "vec.set"


@op_definition
class WaitFlag(Flag):
    name = "vec.wait"


@op_definition
class Barrier(Op):
    name = "vec.barrier"
    pipe = Field[str]("V")

    def check_in_place(self) -> None:
        pipes = {*task_of(self).core.pipes, "ALL"} - {SCALAR_PIPE}
        self.expect(self.pipe in pipes, f"no barrier for pipe '{self.pipe}'")


VEC = Dialect(
    "vec", [Buffer, View, *vector.values(), Counter, Load, Store, BypassL2, SetFlag, WaitFlag, Barrier]
)
