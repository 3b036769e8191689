"""Move a block's loads up to its first load, and its stores down to its last store.

One flag then covers them all, and they overlap the arithmetic of the tiles before and after. Needs tile ops
that have no buffers yet. Guarantees that the copies of one tensor keep their order if either is a store, and
that no load passes the binding of a name that it uses.

Before:  %a = tile.load %x;  %e = exp(%a);  tile.store %y, %e;  %b = tile.load %w;  tile.store %z, %b
After:   %a = tile.load %x;  %b = tile.load %w;  %e = exp(%a);  tile.store %y, %e;  tile.store %z, %b
"""

from __future__ import annotations

from xdsl.ir import Block, SSAValue

from ascdsl.dialects import flow, tile
from ascdsl.dialects.base import Op, expressions_in, ops, type_of
from ascdsl.passes.kernel_pass import KernelPass
from ascdsl.passes.tile.stages import Stage, stage_of

Tensors = set[SSAValue]


class GroupCopies(KernelPass):
    name = "group-copies"

    def rewrite(self, kernel: flow.Kernel) -> None:
        for task in kernel.tasks:
            if stage_of(task) is not Stage.BUFFERS:
                _group(task.body)


def _group(block: Block) -> tuple[Tensors, Tensors]:
    """Returns the tensors that the block loads, and those that it stores."""
    touched = {op: _touched(op) for op in ops(block)}
    _raise_loads(block, touched)
    _sink_stores(block, touched)
    loaded, stored = (set[SSAValue]().union(*(each[side] for each in touched.values())) for side in (0, 1))
    return loaded, stored


def _touched(op: Op) -> tuple[Tensors, Tensors]:
    if type(op) is tile.Load:
        return {op.tensor}, set()
    if type(op) is tile.Store:
        return set(), {op.tensor}
    if op.dialect_name() == "vec":  # written by hand among the tile ops, and it may do either
        return set(op.operands), set(op.operands)
    inner = [_group(region.block) for region in op.regions]
    return {t for loaded, _ in inner for t in loaded}, {t for _, stored in inner for t in stored}


def _raise_loads(block: Block, touched: dict[Op, tuple[Tensors, Tensors]]) -> None:
    last: Op | None = None
    passed: set[SSAValue | str] = set()  # what has been stored or bound since that load
    for op in ops(block):
        if type(op) is not tile.Load:
            passed.update(touched[op][1], [op.var] if isinstance(op, flow.Let | flow.Read) else [])
            continue
        used = (*op.expressions(), *expressions_in(type_of(op.result).data))
        if last and op.tensor not in passed and all(passed.isdisjoint(value.symbols) for value in used):
            block.insert_op_after(block.detach_op(op), last)
        else:
            passed = set()
        last = op


def _sink_stores(block: Block, touched: dict[Op, tuple[Tensors, Tensors]]) -> None:
    first: Op | None = None
    passed: Tensors = set()  # what is loaded or stored on the way to that store
    for op in reversed(ops(block)):
        if type(op) is not tile.Store:
            passed.update(*touched[op])
            continue
        if first and op.tensor not in passed:
            block.insert_op_before(block.detach_op(op), first)
        else:
            passed = set()
        first = op
