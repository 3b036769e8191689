"""Order the ops between two stores or loops so that few wait and few values are alive.

Needs tile IR. Guarantees that the loads of each such stretch come first. An instruction waits for the one
before it only if it needs its result. So the wide ops, which run along the lanes, go depth first. Each other
op goes as early as it can, where its result is ready long before it is needed.

    %e = exp(%x); %y = %e * %e; %r = 1 / %sum; %z = %y * %r   =>   %r = 1 / %sum; %e = exp(%x); %y = ...
"""

from collections import defaultdict
from itertools import groupby

from xdsl.ir import Block, SSAValue

from ascdsl.analysis.nests import needed_for
from ascdsl.dialects import flow, tile
from ascdsl.dialects.base import Op, ops, producer, shape_of
from ascdsl.passes.kernel_pass import KernelPass
from ascdsl.symbolic.expr import Int, symbol


class OrderArithmetic(KernelPass):
    name = "order-arithmetic"

    def rewrite(self, kernel: flow.Kernel) -> None:
        for task in kernel.tasks:
            axes = [op for op in task.body.ops if isinstance(op, tile.Axis)]
            lanes: set[Int] = {symbol(axis.var) for axis in axes if axis.lanes or axis is axes[-1]}
            _order_block(task.body, lanes, defaultdict(lambda: 1))


def _order_block(block: Block, lanes: set[Int], depths: dict[SSAValue, int]) -> None:
    """A value's depth is the length of the longest chain of ops that leads to it."""
    for may_move, stretch in groupby(ops(block), _may_move):
        found = list(stretch)
        if not may_move:
            for region in (region for op in found for region in op.regions):
                _order_block(region.block, lanes, depths)
            continue
        values = [op.result for op in found if op.results]
        for value in values:
            depths[value] = 1 + max((depths[operand] for operand in _operands(value)), default=0)
        following = found[-1].next_op
        for value in _hoist_small_ops(_depth_first(values, depths), lanes):
            op = block.detach_op(producer(value))
            block.insert_op_before(op, following) if following else block.add_op(op)


def _may_move(op: Op) -> bool:
    """Names stay in front of the values, so one that is read from a value ends the stretch."""
    if isinstance(op, flow.Read):
        return not tile.is_tile_value(op.tensor)
    return isinstance(op, tile.Value | tile.Load | flow.Let)


def _operands(value: SSAValue) -> tuple[SSAValue, ...]:
    if isinstance(op := value.owner, tile.Load):
        return tuple(filter(tile.is_tile_value, op.operands))
    return tuple(op.operands) if isinstance(op, tile.Value) else ()


def _is_ready_load(value: SSAValue) -> bool:
    return isinstance(value.owner, tile.Load) and not _operands(value)


def _depth_first(values: list[SSAValue], depths: dict[SSAValue, int]) -> list[SSAValue]:
    """Of an op's operands the deepest comes first, so that the others are not alive while it is computed.

    Of the results the shallowest comes first: a stored value has a buffer of its own anyway, and the sooner
    it is made, the sooner its operands die.
    """
    own = {value.owner for value in values}
    roots = [v for v in values if not v.uses or any(use.operation not in own for use in v.uses)]

    def operands(value: SSAValue) -> list[SSAValue]:
        return sorted((v for v in _operands(value) if v.owner in own), key=lambda v: -depths[v])

    return needed_for(sorted(roots, key=depths.__getitem__), operands)


def _hoist_small_ops(values: list[SSAValue], lanes: set[Int]) -> list[SSAValue]:
    """Also puts the loads first, and each reduction right after its operand."""

    def is_wide(value: SSAValue) -> bool:
        return any(lanes.intersection(shape_of(each)) for each in (value, *_operands(value)))

    # A reduction needs no room, and once it is done its operand may be overwritten.
    place = {value: 2 * index for index, value in enumerate(values)}
    for value in values:
        if isinstance(op := value.owner, tile.Reduce) and not isinstance(op.input.owner, tile.Reduce):
            place[value] = place.get(op.input, -2) + 1
    values = sorted(values, key=place.__getitem__)

    # Wide ops keep their order, one to a step. Any other takes the first step after its operands.
    step: dict[SSAValue, int] = {}
    last_wide = 0
    for value in values:
        step[value] = max((step.get(operand, 0) + 1 for operand in _operands(value)), default=0)
        if not _is_ready_load(value) and is_wide(value):
            step[value] = last_wide = max(step[value], last_wide + 1)
    return sorted(values, key=lambda v: (not _is_ready_load(v), step[v], is_wide(v)))
