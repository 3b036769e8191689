"""Removes what nothing reads: loads, buffers, names, and control flow around nothing."""

from functools import lru_cache

from xdsl.ir import Block

from ascdsl.dialects import flow, vec
from ascdsl.dialects.base import Op, erase, erase_unused, ops, shape_of, walk
from ascdsl.symbolic.expr import Int, calls_in, symbols

_BINDINGS = (flow.Let, flow.Largest, flow.Read, flow.Running)


def erase_dead_code(kernel: flow.Kernel) -> None:
    for task in kernel.tasks:
        _erase_unread_loads(task)
    erase_unused(kernel.body)
    _erase_unread(kernel.body)


def _erase_unread_loads(task: flow.Task) -> None:
    """One buffer may be read through another of its partition, or through any if it was placed by hand."""
    work = [op for op in walk(task.body) if isinstance(op, vec.Work | flow.Read)]
    used = (vec.storage(operand) for op in work if type(op) is not vec.Load for operand in op.operands)
    partitions = {None, *(op.partition for op in used if type(op) is vec.Buffer)}
    for op in work:
        if type(op) is vec.Load and getattr(vec.storage(op.buffer), "partition", None) not in partitions:
            erase(op)


def _erase_unread(block: Block, afterwards: frozenset[str] = frozenset()) -> set[str]:
    """Returns the names, and the functions, that the block and what comes `afterwards` need from outside."""
    statements = ops(block)
    extents = (extent for op in statements if type(op) is flow.Tensor for extent in shape_of(op.result))
    read = {*afterwards, *(name for extent in extents for name in symbols(extent))}
    for op in reversed(statements):
        name = op.title if type(op) is flow.Define else op.var if type(op) in _BINDINGS else ""  # type: ignore[attr-defined]
        if name and name not in read:
            erase(op)
            continue
        if type(op) is flow.Define:
            read.discard(name)
            read |= _erase_unread(op.body, names_in(op.value)) - {*op.parameters}
            continue
        used = set[str]().union(*(_erase_unread(region.block) for region in op.regions))
        if op.regions and not any(region.block.first_op for region in op.regions):
            erase(op)
            continue
        for value in op.expressions():
            used |= names_in(value)
        read.discard(name)
        read |= used - _own_names(op)
    return read


@lru_cache(maxsize=1 << 12)
def names_in(value: Int) -> frozenset[str]:
    return symbols(value).union(called.function for called in calls_in(value))


def _own_names(op: Op) -> set[str]:
    """Those that its own fields may use, and nothing after it."""
    return {op.var} if type(op) in (flow.For, flow.Repeat, flow.Largest) else set()  # type: ignore[attr-defined]
