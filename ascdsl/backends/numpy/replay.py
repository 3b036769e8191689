"""Marks the parts of a task whose steps can be listed once and then replayed.

Between two copies lie only vector instructions and flags. Their steps follow from a few names, such as the
slot and the tile's size, and those seldom change from one tile to the next.
"""

from collections.abc import Callable, Iterable, Sequence
from itertools import dropwhile, groupby

from xdsl.ir import Block

from ascdsl.dialects import cube, flow
from ascdsl.dialects.base import Field, Op, op_definition, ops, walk
from ascdsl.symbolic.expr import CORE, Expr, Int, calls_in, symbol

Uses = Callable[[Op], Iterable[Int]]  # the expressions that an op evaluates


@op_definition
class Key(Op):
    """All that the steps of the next `Replayed` loop depend on."""

    name = "numpy.key"
    inputs = Field[tuple[Expr, ...]](())


class Replayed(flow.For):
    """Has one trip, or none if its steps are known."""


def mark_replays(block: Block, uses: Uses) -> None:
    for touches_memory, statements in groupby(ops(block), _touches_memory):
        if touches_memory:
            for region in (region for op in statements for region in op.regions):
                mark_replays(region.block, uses)
        elif run := list(dropwhile(lambda op: isinstance(op, flow.Let), statements)):
            inputs = sorted(_inputs(run, uses), key=lambda value: value.rank)
            loop = Replayed(var="0", stop=1)
            lets = [op.clone() for op in run if isinstance(op, flow.Let)]  # later statements may need them
            block.insert_ops_before([Key(inputs=tuple(inputs)), loop, *lets], run[0])
            loop.body.add_ops([block.detach_op(op) for op in run])


def _touches_memory(op: Op) -> bool:
    inside = (inner for region in op.regions for inner in walk(region.block))
    return any(isinstance(each, cube.AnyTransfer | flow.Read | flow.Running) for each in (op, *inside))


def _inputs(statements: Sequence[Op], uses: Uses) -> set[Expr]:
    """The names, and perhaps `core()`, that the statements read before binding them."""
    live: set[Expr] = set()
    for op in reversed(statements):
        if isinstance(op, flow.Let) and symbol(op.var) not in live:
            continue
        for region in op.regions:
            live |= _inputs(ops(region.block), uses)
        if isinstance(op, flow.Binding):
            live.discard(symbol(op.var))
        for value in (op.start, op.stop, op.step) if isinstance(op, flow.For) else uses(op):
            if isinstance(value, Expr):
                live.update(map(symbol, value.symbols), calls_in(value) & {CORE})
    return live
