"""An item of a nest with loops: its ops as they stand, since their order matters."""

from __future__ import annotations

from typing import TYPE_CHECKING

from xdsl.ir import Block

from ascdsl.dialects import flow, nest
from ascdsl.dialects.base import ops, type_of
from ascdsl.dialects.nest_builder import NestBuilder
from ascdsl.symbolic.expr import Int, maximum, symbol

if TYPE_CHECKING:
    from ascdsl.passes.nest.tile import _Task


def write_in_order(task: _Task, block: Block, times_run: Int) -> None:
    """`times_run` is how often the core has run the block before, so that slots keep alternating."""
    scope, writer = task.scope, task.writer
    for op in ops(block):
        if isinstance(op, nest.Loop):
            first, trips = writer.compute(op.operands), scope.let("trips", maximum(op.trips, 0))
            loop = flow.For(
                *first, type=[type_of(value) for value in first], var=op.var, stop=trips, line=op.line
            )
            with task.trip(loop, trip := times_run * trips + symbol(op.var), task.op.slots):
                writer.bind(op.body.args, [loop.body.insert_arg(v.type, k) for k, v in enumerate(first)])
                write_in_order(task, op.body, trip)
            writer.bind(op.results, loop.results)
        elif isinstance(op, nest.Store):
            op.operands[1] = NestBuilder(op).broadcast(op.value, task.variant.axes(op))
            writer.store([op], once=flow.role_of(op.tensor) == "out")
        elif isinstance(op, flow.Yield):
            scope.add(flow.Yield(*writer.compute(op.operands)))
        else:
            writer.compute(op.results)
