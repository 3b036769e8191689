"""A barrier goes before an instruction that shares a place with an unfinished one, if either writes it."""

from __future__ import annotations

from collections.abc import Hashable
from dataclasses import dataclass

from xdsl.ir import Block

from ascdsl.dialects import flow, vec
from ascdsl.dialects.base import Op, ops
from ascdsl.passes.vec.allocate.lifetimes import is_tile_loop
from ascdsl.passes.vec.synchronize.footprints import copied_by, instructions_in, place_of


@dataclass(frozen=True)
class Use:
    place: Hashable
    writes: bool
    group: int


Pending = frozenset[Use]


def insert_barriers(task: flow.Task) -> None:
    needy: dict[Op, None] = {}
    _scan(task.body, frozenset(), needy)
    for op in needy:
        assert op.parent is not None
        op.parent.insert_op_before(vec.Barrier(), op)


def _uses(statement: Op) -> Pending:
    return frozenset(
        Use(place_of(operand), position == 0, op.group)
        for op in instructions_in(statement)
        for position, operand in enumerate(op.operands)
    )


def _clash(pending: Pending, uses: Pending) -> bool:
    return any(
        old.place == new.place and (old.writes or new.writes) and not (new.group and new.group == old.group)
        for old in pending
        for new in uses
    )


def _scan(block: Block, pending: Pending, needy: dict[Op, None]) -> Pending:
    """Returns what may still be running at the end of the block."""
    for op in ops(block):
        if isinstance(op, vec.Barrier) and op.pipe in ("V", "ALL"):
            pending = frozenset()
        elif isinstance(op, flow.If):
            pending = _scan(op.body, pending, needy) | _scan(op.otherwise, pending, needy)
        elif isinstance(op, flow.For) and not op.parallel:
            pending |= _scan_loop(op, pending, needy)
        elif uses := _uses(op):
            if _clash(pending, uses):
                needy[op], pending = None, frozenset()
            pending |= uses
            if op.regions and len(instructions_in(op)) > 1:
                _scan(op.body, frozenset(), needy)
    return pending


def _scan_loop(loop: flow.For, before: Pending, needy: dict[Op, None]) -> Pending:
    # Flags already order a copy's buffer from one trip to the next.
    flagged = {p for op in ops(loop.body) if is_tile_loop(loop) for p in copied_by(op, vec.Transfer)}
    carried: Pending = frozenset()
    while True:
        found: dict[Op, None] = {}
        after = _scan(loop.body, before | carried, found)
        after = frozenset(Use(use.place, use.writes, 0) for use in after if use.place not in flagged)
        if after <= carried:
            needy |= found
            return carried
        carried |= after
