"""What each op of an allocated task reads and writes, and on which pipe.

Memory is divided into areas that never share a byte: a tensor in device memory, a partition of an on-chip
memory, or the registers that hold what the scalar unit has read. Within an area, an effect has a range of
bytes wherever the op's fields are numbers, and may otherwise touch any of it.
"""

from __future__ import annotations

from collections.abc import Hashable
from dataclasses import dataclass
from typing import TypeAlias

from xdsl.ir import Block

from ascdsl.dialects import flow, vec
from ascdsl.dialects.base import Op, dtype_of, ops, walk
from ascdsl.dtypes import BYTES
from ascdsl.symbolic.expr import Int, symbols
from ascdsl.targets.chip import DEVICE_MEMORY, Geometry

REGISTERS = "registers"

Area: TypeAlias = tuple[str, Hashable]  # a memory, and which part of it


@dataclass(eq=False, slots=True)
class Effect:
    op: Op
    pipe: str
    area: Area
    writes: bool
    bytes: range | None = None
    slot: Int = 0
    scope: Op | None = None  # outside the block that holds this op, the slot or the value does not exist
    passed_to: tuple[str, ...] = ()  # the pipes whose instructions take a register as they are issued

    def must_follow(self, earlier: Effect, later_trip: bool = False) -> bool:
        """Whether the two may touch one byte that either writes, and their ops do not promise otherwise."""
        if self.area != earlier.area or not (self.writes or earlier.writes):
            return False
        mine, theirs = self.bytes, earlier.bytes
        if (
            mine is not None
            and theirs is not None
            and (mine.stop <= theirs.start or theirs.stop <= mine.start)
        ):
            return False
        op, other = self.op, earlier.op
        if self.area[0] != DEVICE_MEMORY:
            label = 0 if later_trip else getattr(op, "disjoint", 0)
            return not label or label != getattr(other, "disjoint", 0)
        if isinstance(op, vec.Store) and isinstance(other, vec.Store):
            return not (op.once or other.once)
        return op.fresh if later_trip and isinstance(op, vec.Load) else True


class Effects(dict[Op, list[Effect]]):
    """For each op of a task that has any: its own effects, or those of the ops inside it, in order."""

    def __init__(self, task: flow.Task, geometry: Geometry) -> None:
        self.geometry = geometry
        self.areas = _areas([op for op in walk(task.body) if op.results and isinstance(op, vec.Buffer)])
        self.reads: dict[str, list[Effect]] = {}  # the scalar reads that each name depends on
        self[task] = self._of_block(task.body)

    def _of_block(self, block: Block) -> list[Effect]:
        every: list[Effect] = []
        for op in ops(block):
            if found := self._of(op):
                self[op] = found
                every += found
        return every

    def _of(self, op: Op) -> list[Effect]:
        if type(op) is flow.Let:
            self.reads[op.var] = self._reads_behind(op.value)
        elif type(op) is flow.Read:
            self.reads[op.var] = [Effect(op, vec.SCALAR_PIPE, (REGISTERS, op), writes=True, scope=op)]
            return self.reads[op.var] + ([self._on_operand(op, 0)] if vec.reads_on_chip(op) else [])
        elif op.regions:
            return [effect for region in op.regions for effect in self._of_block(region.block)]
        elif not op.results and isinstance(op, vec.Work):
            for read in self._reads_behind(op.scalar) if "scalar" in op.properties else ():  # type: ignore[attr-defined]
                read.passed_to = (op.PIPE,)
            return [self._on_operand(op, index) for index in range(len(op.operands))]
        return []

    def _reads_behind(self, value: Int) -> list[Effect]:
        return list({read for name in symbols(value) for read in self.reads.get(name, ())})

    def _on_operand(self, op: vec.Work | flow.Read, index: int) -> Effect:
        storage = vec.storage(op.operands[index])
        pipe, writes = (vec.SCALAR_PIPE, False) if isinstance(op, flow.Read) else (op.PIPE, index == 0)
        if (area := self.areas.get(storage)) is None:
            touched = _in_memory(op) if isinstance(op, vec.Transfer) else None
            return Effect(op, pipe, (DEVICE_MEMORY, storage), writes, touched)
        buffer: vec.Buffer = storage  # type: ignore[assignment]
        effect = Effect(op, pipe, area, writes, slot=buffer.slot)
        if effect.slot != 0:
            effect.scope = buffer
        elif isinstance(address := buffer.address, int) and isinstance(size := buffer.size, int):
            start, stop = _within_buffer(op, index, size, self.geometry)
            effect.bytes = range(address + start, address + stop)
        return effect


def _areas(buffers: list[vec.Buffer]) -> dict[Op, Area]:
    """Buffers that were given addresses by hand share an area unless those show them to be apart."""
    if all(buffer.partition is not None for buffer in buffers):
        return {buffer: (buffer.memory, buffer.partition) for buffer in buffers}
    extents = {b: (b.address, b.size) for b in buffers}
    known = {b: (a, a + n) for b, (a, n) in extents.items() if isinstance(a, int) and isinstance(n, int)}
    if len(known) < len(buffers):
        return {buffer: (buffer.memory, 0) for buffer in buffers}
    areas: dict[Op, Area] = {}
    area, end = ("", 0), 0
    for buffer in sorted(buffers, key=lambda buffer: (buffer.memory, known[buffer])):
        start, stop = known[buffer]
        if area[0] != buffer.memory or start >= end:
            area, end = (buffer.memory, start), stop
        areas[buffer], end = area, max(end, stop)
    return areas


def _in_memory(op: vec.Transfer) -> range | None:
    start = op.at[op.memory_operand] * BYTES[dtype_of(op.memory)]
    if not isinstance(start, int):
        return None
    stop = start + op.bursts * (op.length + op.memory_gap) - op.memory_gap
    return range(start, stop) if isinstance(stop, int) else None


def _within_buffer(op: Op, index: int, size: int, geometry: Geometry) -> tuple[int, int]:
    """The bytes that an operand may touch, in whole blocks: two writes to one block conflict too."""
    if not isinstance(op, vec.Vector) or not op.instruction.form.is_lanewise:
        return 0, size
    item = BYTES[dtype_of(op.operands[index])]
    start, reach = op.offsets[index] * item, None
    if op.count is not None:
        reach = op.count * item
    elif op.mask is not None or op.bits is not None:
        last = (op.repeats - 1) * op.repeat_strides[index] + (geometry.blocks - 1) * op.block_strides[index]
        reach = (last + 1) * geometry.block
    if not isinstance(start, int):
        return 0, size
    return start, start + reach + -reach % geometry.block if isinstance(reach, int) else size
