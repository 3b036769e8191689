"""When each buffer of a task is live, which may take over from which, and which are read together."""

from __future__ import annotations

from collections.abc import Iterator
from dataclasses import dataclass, field

from xdsl.ir import Block

from ascdsl.dialects import flow, vec
from ascdsl.dialects.base import Op, dtype_of, ops, walk
from ascdsl.dtypes import BYTES
from ascdsl.targets.instructions import Form

_IN_PLACE = (Form.UNARY, Form.BINARY, Form.SCALAR, Form.CAST, Form.SELECT, Form.SELECT_SCALAR)


@dataclass(eq=False)
class Life:
    buffer: vec.Buffer
    loop: flow.For | None  # the loop over tiles that declares it
    first: int = -1
    last: int = -1
    kind: str = "temporary"  # or "in", "out", "prologue", or "lasting": made in the prologue, used after it
    overwrites: list[Life] = field(default_factory=list)  # sources that its first instruction may overwrite
    partners: list[Life] = field(default_factory=list)  # read by the same instruction
    spread: bool = False

    def touches(self, other: Life) -> bool:
        """Whether one instruction is the last to read one of the two and the first to write the other."""
        return self.first == other.last or self.last == other.first

    def clashes(self, other: Life) -> bool:
        earlier, later = sorted((self, other), key=lambda life: (life.first, life.last))
        return later.first < earlier.last or (later.first == earlier.last and earlier not in later.overwrites)


def is_tile_loop(op: Op) -> bool:
    return isinstance(op, flow.For) and op.slot is not None


def within(statement: Op) -> Iterator[Op]:
    yield statement
    for region in statement.regions:
        yield from walk(region.block)


class Lifetimes:
    """Time advances by one for each statement of the task, or of a loop over tiles."""

    def __init__(self, task: flow.Task) -> None:
        self.lives: dict[Op, Life] = {}
        self.loops: list[flow.For] = []
        self.spans: dict[flow.For | None, tuple[int, int]] = {}
        self.time = 0
        self.block(task.body, None)
        for life in self.lives.values():
            # A copy may run at any time between its flags, which are at the ends of the block.
            start, end = self.spans[life.loop]
            life.first = start if life.kind == "in" else life.first
            life.last = end if life.kind == "out" else life.last
            if life.loop is None and self.loops and life.kind != "out":
                life.kind = "prologue" if life.last < self.spans[self.loops[0]][0] else "lasting"

    def block(self, block: Block, loop: flow.For | None) -> set[Life]:
        start, used = self.time, set()
        for op in ops(block):
            self.time += 1
            if isinstance(op, flow.For) and is_tile_loop(op):
                self.loops.append(op)
                inner = {life for life in self.block(op.body, op) if life.loop is not op}
                for life in inner:
                    life.first, life.last = min(life.first, self.spans[op][0]), self.time
                used |= inner
            else:
                used |= self.statement(op, loop)
        self.time += 1
        self.spans[loop] = (start, self.time)
        return used

    def statement(self, statement: Op, loop: flow.For | None) -> set[Life]:
        used, instructions = set(), []
        for op in within(statement):
            if isinstance(op, vec.Buffer):
                self.lives[op] = Life(op, loop)
            elif isinstance(op, vec.Transfer):
                life = self.lives[vec.storage(op.buffer)]
                life.kind = "in" if isinstance(op, vec.Load) else "out"
                used.add(life)
            elif isinstance(op, vec.Vector):
                instructions.append(op)
                used.update(self.lives[vec.storage(operand)] for operand in op.operands)
        for life in used:
            life.first, life.last = self.time if life.first < 0 else life.first, self.time
        for op in instructions:
            self.relate(op, alone=len(instructions) == 1)
        return used

    def relate(self, op: vec.Vector, alone: bool) -> None:
        form = op.instruction.form
        target, *sources = lives = [self.lives[vec.storage(operand)] for operand in op.operands]
        target.spread |= form is Form.BRCB
        if alone and form in _IN_PLACE and target.first == self.time:
            widths = [BYTES[dtype_of(operand)] for operand in op.operands]
            shapes = list(zip(op.offsets, op.block_strides, op.repeat_strides, widths, strict=True))
            different = {life for life, shape in zip(lives, shapes, strict=True) if shape != shapes[0]}
            target.overwrites = [life for life in sources if life not in different]
        if op.instruction.reads_destination or form in (Form.BINARY, Form.COMPARE, Form.SELECT):
            a, b = lives[-2:]
            if a is not b and not a.spread and not b.spread and not (a.buffer.small and b.buffer.small):
                a.partners.append(b)
                b.partners.append(a)
