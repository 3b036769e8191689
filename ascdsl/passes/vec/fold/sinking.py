"""Moves cheap integer arithmetic from the host into the tasks that use it.

Every host value that a core reads is an argument of the launch. A few operations on the tile's sizes cost
less than fetching their result, and read better beside the instructions that they are for.
"""

from xdsl.ir import Block

from ascdsl.dialects import flow
from ascdsl.dialects.base import Op, erase, ops, shape_of, walk
from ascdsl.symbolic.expr import Call, Int, Real, Symbol, calls_in, substitute, symbols

_SIMPLE = ("min", "max", "select", "le", "lt", "eq", "not", "and", "or", "shl", "block_lanes")
_DIVISIONS = ("floordiv", "ceildiv", "mod", "align")


def sink_into_tasks(block: Block) -> None:
    tasks = [op for op in ops(block) if isinstance(op, flow.Task)]
    on_host: set[str] = set()
    sunk: list[flow.Let] = []
    for op in reversed(ops(block)):
        if isinstance(op, flow.Let) and op.var not in on_host and _is_cheap(op.value):
            sunk.insert(0, op)
        else:
            on_host |= _needed_by_host(op)
    meaning: dict[str, Int] = {}
    for let in sunk:
        meaning[let.var] = substitute(let.value, meaning)
        erase(let)
    for task in tasks:
        task.footprint = substitute(task.footprint, meaning)
        bound = {op.var for op in walk(task.body) if isinstance(op, flow.Binding)}
        used = {
            name for op in walk(task.body) for value in op.expressions() for name in value.symbols
        } - bound
        for let in reversed(sunk):
            if let.var in used and task.body.first_op:
                task.body.insert_op_before(flow.Let(**let.fields()), task.body.first_op)
                used |= symbols(let.value)


def _needed_by_host(op: Op) -> set[str]:
    values: list[Int] = [value for result in op.results for value in shape_of(result)]
    if isinstance(op, flow.Task):
        values += [op.cores, *op.tile]
    else:
        inner = [each for region in op.regions for each in walk(region.block)]
        values += [value for each in (op, *inner) for value in each.expressions()]
    return {name for value in values for name in symbols(value)}


def _is_cheap(value: Int) -> bool:
    return not _may_be_real(value) and all(
        called.function in _SIMPLE or (called.function in _DIVISIONS and isinstance(called.args[1], int))
        for called in calls_in(value)
    )


def _may_be_real(value: Int) -> bool:
    """A `select` has the type of its arms, which a name does not show."""
    if isinstance(value, Call) and value.function == "select":
        return all(isinstance(arm, Symbol) or _may_be_real(arm) for arm in value.args[1:])
    return isinstance(value, Real)
