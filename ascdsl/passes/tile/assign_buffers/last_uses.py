"""Where each tile value is read for the last time, through any view of it."""

from __future__ import annotations

from typing import cast

from xdsl.ir import Block, SSAValue

from ascdsl.dialects import flow, tile
from ascdsl.dialects.base import Op, walk


def is_view(op: Op) -> bool:
    """By now, the only maps are bitcasts."""
    return type(op) in (tile.Part, tile.Reindex, tile.Map)


def _home(value: SSAValue) -> Block:
    return value.owner if isinstance(value.owner, Block) else cast(Block, value.owner.parent)


class LastUses:
    def __init__(self, task: flow.Task) -> None:
        self.position: dict[Op, int] = {}
        self.on_core: set[str] = set()  # the names that the task binds
        # In each block from a value's own inwards, the position of the last op that uses it or holds a use.
        self.last: dict[tuple[SSAValue, Block], int] = {}
        viewed: dict[SSAValue, SSAValue] = {}  # for each value of the task, the one whose buffer it lies in
        for position, op in enumerate(walk(task.body)):
            self.position[op] = position
            if "var" in op.properties:
                self.on_core.add(cast(flow.Binding, op).var)
            for operand in op.operands:
                if operand in viewed:
                    self._note(viewed[operand], op)
            for value in (*op.results, *(arg for region in op.regions for arg in region.block.args)):
                viewed[value] = viewed[op.operands[0]] if is_view(op) else value

    def _note(self, value: SSAValue, user: Op) -> None:
        while True:
            block = cast(Block, user.parent)
            self.last[value, block] = self.position[user]
            if block is _home(value):
                return
            user = cast(Op, block.parent_op())

    def is_dead_after(self, value: SSAValue, op: Op) -> bool:
        """Whether no path reads the value once the op has run."""
        while (block := cast(Block, op.parent)) is not _home(value):
            op, used_later = (
                cast(Op, block.parent_op()),
                self.last.get((value, block), -1) > self.position[op],
            )
            if used_later or (type(op) is flow.For and (value, block) in self.last):  # by the next trip
                return False
        return self.last.get((value, block), -1) <= self.position[op]
