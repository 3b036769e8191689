"""When each buffer of a task holds something that is still needed.

Time advances by one for each statement. A loop or a branch that declares no buffer is one statement, since
it is how a single operation on a tile is issued. A buffer that a loop uses but does not declare is live
throughout that loop.
"""

from __future__ import annotations

from dataclasses import dataclass, field

from xdsl.ir import Block

from ascdsl.dialects import flow, vec
from ascdsl.dialects.base import Op, dtype_of, ops, walk
from ascdsl.dtypes import BYTES
from ascdsl.targets.instructions import Form


@dataclass(eq=False)
class Lifetime:
    buffer: vec.Buffer
    first: int = -1
    last: int = -1
    may_overwrite: list[Lifetime] = field(default_factory=list)  # sources of its first instruction

    def meets(self, other: Lifetime) -> bool:
        """Whether one statement is the last to read one of the two and the first to write the other."""
        return self.first == other.last or self.last == other.first

    def overlaps(self, other: Lifetime) -> bool:
        """False if the two may have the same address."""
        earlier, later = (
            (self, other) if (self.first, self.last) <= (other.first, other.last) else (other, self)
        )
        return later.first < earlier.last or (
            later.first == earlier.last and earlier not in later.may_overwrite
        )


class Liveness:
    def __init__(self, task: flow.Task) -> None:
        self.lifetimes: dict[Op, Lifetime] = {}
        self.operands: dict[Op, list[Lifetime]] = {}  # those that are buffers, in program order
        self.spans: dict[Block, tuple[int, int]] = {}  # of the blocks whose statements take time
        self._time = 0
        self._declaring: set[Op] = set()
        for op in walk(task.body):
            if type(op) is vec.Buffer:
                self.lifetimes[op] = Lifetime(op)
                while (op := op.parent_op()) is not task and op not in self._declaring:  # type: ignore[assignment]
                    self._declaring.add(op)
        self._block(task.body)

    def _block(self, block: Block) -> set[Lifetime]:
        """Returns those that it uses, but does not declare."""
        start, used = self._time, set[Lifetime]()
        for op in ops(block):
            self._time += 1
            if op in self._declaring:
                begin = self._time
                inner = set[Lifetime]().union(*(self._block(region.block) for region in op.regions))
                for lifetime in inner if isinstance(op, flow.For) else ():
                    lifetime.first, lifetime.last = min(lifetime.first, begin), self._time
                used |= inner
            elif not op.results and type(op) is not flow.Let:
                used |= self._statement(op)
        self._time += 1
        self.spans[block] = start, self._time
        return {lifetime for lifetime in used if lifetime.buffer.parent is not block}

    def _statement(self, statement: Op) -> set[Lifetime]:
        inside = [op for region in statement.regions for op in walk(region.block)] or [statement]
        work = [op for op in inside if isinstance(op, vec.Work) or vec.reads_on_chip(op)]
        for op in work:
            self.operands[op] = [
                self.lifetimes[s] for s in map(vec.storage, op.operands) if s in self.lifetimes
            ]
        used = {lifetime for op in work for lifetime in self.operands[op]}
        if len(work) == 1 and isinstance(op := work[0], vec.Vector) and self.operands[op][0].first < 0:
            # A loop that writes the same lanes again would by then have lost its source.
            repeated = not op.at and any(type(each) is flow.For for each in (statement, *inside))
            self.operands[op][0].may_overwrite = [] if repeated else _in_place_sources(op, self.operands[op])
        for lifetime in used:
            lifetime.first, lifetime.last = self._time if lifetime.first < 0 else lifetime.first, self._time
        return used


def _in_place_sources(op: vec.Vector, operands: list[Lifetime]) -> list[Lifetime]:
    """Those that the instruction reads lane for lane as it writes its destination."""
    form = op.instruction.form
    if not (form.is_lanewise or form in (Form.SELECT, Form.SELECT_SCALAR)):
        return []
    widths = [BYTES[dtype_of(operand)] for operand in op.operands]
    walks = list(zip(widths, op.offsets, op.block_strides, op.strides or widths, strict=True))
    different = {lifetime for lifetime, each in zip(operands, walks, strict=True) if each != walks[0]}
    return [lifetime for lifetime in operands[1:] if lifetime not in different]
