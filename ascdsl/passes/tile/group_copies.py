"""Move a block's loads up to its first load, and its stores down to its last store.

One flag then covers them all, and they overlap the arithmetic of the tiles before and after. Needs tile ops
that have no buffers yet. Guarantees that the copies of one tensor keep their order if either is a store, and
that no load passes the binding of a name that it uses, or the op that computes its index.

Before:  %a = tile.load %x;  %e = exp(%a);  tile.store %y, %e;  %b = tile.load %w;  tile.store %z, %b
After:   %a = tile.load %x;  %b = tile.load %w;  %e = exp(%a);  tile.store %y, %e;  tile.store %z, %b
"""

from __future__ import annotations

from typing import NamedTuple

from xdsl.ir import Block, SSAValue

from ascdsl.dialects import flow, tile
from ascdsl.dialects.base import Op, expressions_in, ops, type_of
from ascdsl.passes.kernel_pass import KernelPass
from ascdsl.passes.tile.stages import Stage, stage_of

Tensors = set[SSAValue]


class _Touched(NamedTuple):
    loaded: Tensors
    stored: Tensors


class GroupCopies(KernelPass):
    name = "group-copies"

    def rewrite(self, kernel: flow.Kernel) -> None:
        for task in kernel.tasks:
            if stage_of(task) is not Stage.BUFFERS:
                _group(task.body)


def _group(block: Block) -> _Touched:
    touched = {op: _touched(op) for op in ops(block)}
    _raise_loads(block, touched)
    _sink_stores(block, touched)
    return _union(list(touched.values()))


def _union(parts: list[_Touched]) -> _Touched:
    return _Touched({t for part in parts for t in part.loaded}, {t for part in parts for t in part.stored})


def _touched(op: Op) -> _Touched:
    """Also groups the copies inside the op."""
    if type(op) is tile.Load:
        return _Touched({op.tensor}, set())
    if type(op) is tile.Store:
        return _Touched(set(), {op.tensor})
    if op.dialect_name() == "vec":  # written by hand among the tile ops, and it may do either
        return _Touched(set(op.operands), set(op.operands))
    return _union([_group(region.block) for region in op.regions])


def _raise_loads(block: Block, touched: dict[Op, _Touched]) -> None:
    last: Op | None = None
    passed: set[SSAValue | str] = set()  # what has been stored, bound or computed since that load
    for op in ops(block):
        if type(op) is not tile.Load:
            passed.update(touched[op].stored, [op.var] if isinstance(op, flow.Let | flow.Read) else [])
            passed.update(op.results)
            continue
        used = (*op.expressions(), *expressions_in(type_of(op.result).data))
        if (
            last
            and passed.isdisjoint(op.operands)
            and all(passed.isdisjoint(value.symbols) for value in used)
        ):
            block.insert_op_after(block.detach_op(op), last)
        else:
            passed = set()
        last = op


def _sink_stores(block: Block, touched: dict[Op, _Touched]) -> None:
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
