"""Flags hand each block's buffers from the loads to the vector pipe to the stores, and back."""

from __future__ import annotations

from xdsl.ir import Block

from ascdsl.dialects import flow, vec
from ascdsl.dialects.base import Op, ops, walk
from ascdsl.passes.vec.allocate.lifetimes import is_tile_loop
from ascdsl.passes.vec.synchronize.footprints import copied_by, instructions_in, place_of
from ascdsl.symbolic.expr import Int

# An innermost loop over tiles uses ids 0 and 1, one for each slot.
OUTER_LOOP_ID, PROLOGUE_ID = 2, 3


def insert_flags(task: flow.Task) -> None:
    _flag_block(task.body, PROLOGUE_ID, PROLOGUE_ID, repeats=False)
    for outermost in filter(is_tile_loop, ops(task.body)):
        free: dict[tuple[str, int], None] = {}
        for loop in (outermost, *filter(is_tile_loop, walk(outermost.body))):
            assert isinstance(loop, flow.For)
            base = OUTER_LOOP_ID if any(map(is_tile_loop, walk(loop.body))) else 0
            for event in _flag_block(
                loop.body, base + loop.slot_for(True), base + loop.slot_for(False), repeats=True
            ):
                slots = loop.load_slots if event == "V_MTE2" else loop.slots
                free |= {(event, base + slot): None for slot in range(1 if slots == 1 else 2)}
        # Every buffer starts out free, and a flag left up would break the next kernel.
        task.body.insert_ops_before([vec.SetFlag(event=e, id=i) for e, i in sorted(free)], outermost)
        task.body.insert_ops_after([vec.WaitFlag(event=e, id=i) for e, i in sorted(free)], outermost)


def _flag_block(block: Block, load_id: Int, store_id: Int, repeats: bool) -> list[str]:
    """Returns the events by which a trip waits for an earlier one."""
    statements = ops(block)
    computed = {s: {place_of(o) for op in instructions_in(s) for o in op.operands} for s in statements}

    backward = []
    for kind, forward, back in ((vec.Load, "MTE2_V", "V_MTE2"), (vec.Store, "V_MTE3", "MTE3_V")):
        copied = {s: places for s in statements if (places := copied_by(s, kind))}
        if not copied:
            continue
        id = load_id if kind is vec.Load else store_id
        handover = [vec.SetFlag(event=forward, id=id), vec.WaitFlag(event=forward, id=id)]
        places = set().union(*copied.values())
        users = [s for s in statements if s in copied or computed[s] & places]
        if kind is vec.Load:
            block.insert_ops_after(handover, list(copied)[-1])
            # With no instruction to wait for, the buffer is free after the handover.
            end = users[-1] if users[-1] not in copied else _skip(users[-1], 2)
        else:
            block.insert_ops_before(handover, next(iter(copied)))
            end = users[-1]
        if repeats:
            start = users[0] if kind is vec.Load or users[0] not in copied else _skip(users[0], -2)
            block.insert_op_before(vec.WaitFlag(event=back, id=id), start)
            block.insert_op_after(vec.SetFlag(event=back, id=id), end)
            backward.append(back)
    if repeats and (reads := [s for s in statements if isinstance(s, flow.Read)]):
        # The vendor orders a scalar read before an instruction that takes its value.
        block.insert_op_before(vec.WaitFlag(event="V_S", id=store_id), reads[0])
        handover = [vec.SetFlag(event="S_V", id=store_id), vec.WaitFlag(event="S_V", id=store_id)]
        block.insert_ops_after([*handover, vec.SetFlag(event="V_S", id=store_id)], reads[-1])
        backward.append("V_S")
    return backward


def _skip(op: Op, count: int) -> Op:
    siblings = ops(op.parent) if op.parent else []
    return siblings[siblings.index(op) + count]
