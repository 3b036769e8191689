"""Issue each tile's loads before the arithmetic of the tile before it, and the first before any set-up.

A pipe's queue is short. Behind a tile's worth of arithmetic, the scalar unit would reach the next loads only
when the vector pipe had nearly run dry.

Needs synchronised tasks. Guarantees the same calls and flags, in the same order on each pipe but for the
first tile's loads. A loop is left alone unless its loads have flags of their own, and alternate slots.

    <set-up>                        flow.for (var="next_item", stop=items + 1) {
    flow.for (var="item", ...) {      flow.if (condition=next_item < items) { <load next_item> }
      <load item>             =>      flow.if (condition=next_item == 0) { <set-up> }
      <compute and store item>        flow.if (condition=1 <= next_item) { <compute and store next_item - 1> }
    }                               }
"""

from collections.abc import Sequence

from xdsl.ir import SSAValue

from ascdsl.analysis.ranges import Range, range_of
from ascdsl.dialects import flow, vec
from ascdsl.dialects.base import Op, erase, ops, walk
from ascdsl.passes.kernel_pass import KernelPass
from ascdsl.passes.scope import Names
from ascdsl.passes.vec.fold.dead_code import erase_dead_code
from ascdsl.symbolic.expr import Call, Int, eq, every, le, lt, maximum, substitute, symbol

_LOADS = vec.Load.PIPE
_DECLARATIONS = (flow.Let, flow.Read, vec.Buffer, vec.View)


class Prefetch(KernelPass):
    name = "prefetch"

    def rewrite(self, kernel: flow.Kernel) -> None:
        names = Names.outside(kernel.body)
        for loop in [op for op in walk(kernel.body) if type(op) is flow.For and _alternates(op)]:
            if loads := _loads_of(loop):
                _rotate(loop, loads, Names(set(names.taken)).fresh(f"next_{loop.var}"))
        erase_dead_code(kernel)


def _spelt_out(value: Int, loop: flow.For) -> Int:
    for op in reversed(ops(loop.body)):
        value = substitute(value, {op.var: op.value}) if type(op) is flow.Let else value
    return value


def _alternates(loop: flow.For) -> bool:
    """Whether a trip's loads have another slot than those of the trip before, where they have two."""
    if loop.slot is None or loop.load_slots == 1 or not loop.may_repeat or loop.results:
        return False
    if not isinstance(loop.slot, Call) or (loop.slot.function, loop.slot.args[-1]) != ("mod", loop.slots):
        return False
    trip = loop.slot.args[0]
    return substitute(trip, {loop.var: symbol(loop.var) + loop.step}) - trip == 1


def _is_for_load_pipe(op: Op) -> bool:
    if isinstance(op, vec.Flag):
        return op.pipes[type(op) is vec.WaitFlag] == _LOADS
    return type(op) is vec.Load or (type(op) is vec.Barrier and op.pipe in (_LOADS, "ALL"))


def _inside(statements: Sequence[Op]) -> list[Op]:
    return [each for op in statements for each in (op, *(o for r in op.regions for o in walk(r.block)))]


def _loads_of(loop: flow.For) -> list[Op]:
    """The statements of a trip that the load pipe runs, if they need nothing of the trip before."""
    body = ops(loop.body)
    loads = [op for op in body if any(map(_is_for_load_pipe, _inside([op])))]
    for op in _inside(loads):
        if isinstance(op, vec.Flag):
            # It must be its slot's own, and pair with one later in the trip: that rules out handshakes.
            earlier = _inside(body[: body.index(op)]) if op in body else [op]
            partners = (
                e for e in earlier if isinstance(e, vec.Flag) and e.event == op.event and e not in loads
            )
            if op not in body or isinstance(op.id, int) or any(partners):
                return []
        elif isinstance(op, vec.Work | vec.Barrier):
            is_ordered = (type(op) is vec.Load and op.fresh) or (
                type(op) is vec.Barrier and op.pipe != _LOADS
            )
            if is_ordered or not _is_for_load_pipe(op):
                return []
    waits = [(op.event, op.id) for op in loads if type(op) is vec.WaitFlag]
    return loads if waits and len(set(waits)) == len(waits) else []


def _rotate(loop: flow.For, loads: list[Op], ahead: str) -> None:
    lead, next_one, setup = (loop.load_slots - 1) * loop.step, symbol(ahead), _setup_of(loop, loads)
    stop = maximum(loop.stop + lead, loop.start + 1) if setup else loop.stop + lead  # the set-up needs a trip
    has_work = every(
        le(loop.start + lead, next_one), 1 if stop == loop.stop + lead else lt(next_one - lead, loop.stop)
    )
    fetch, work = flow.If(condition=lt(next_one, loop.stop)), flow.If(condition=has_work)
    work.body.add_op(flow.Let(var=loop.var, value=next_one - lead))
    copies: dict[SSAValue, SSAValue] = {}
    for op in ops(loop.body):
        if op in loads or type(op) in _DECLARATIONS:
            fetch.body.add_op(op.clone(copies))
        if op in loads:
            erase(op)
        else:
            work.body.add_op(loop.body.detach_op(op))
    renamed = {loop.var: next_one}
    for op in walk(fetch.body):
        op.map_expressions(lambda value: substitute(value, renamed))
    loop.body.add_ops([fetch, first := flow.If(condition=eq(next_one, loop.start)), work])
    assert loop.parent is not None and loop.slot is not None
    first.body.add_ops(loop.parent.detach_op(op) for op in setup)
    loop.var, loop.stop, loop.slot = ahead, stop, substitute(loop.slot, renamed)


def _setup_of(loop: flow.For, loads: list[Op]) -> list[Op]:
    """The statements in front of a task's loop, if they can wait until its first loads have been issued."""
    if not isinstance(task := loop.parent_op(), flow.Task):
        return []
    before = ops(task.body)[: ops(task.body).index(loop)]
    setup = [op for op in before if type(op) not in _DECLARATIONS and not _is_hint(op)]
    while setup and type(setup[0]) is vec.SetFlag:  # these say that the slots are free
        setup.pop(0)
    filled = {_partition(op.buffer) for op in _inside(loads) if type(op) is vec.Load}
    ids = [(op.event, _ids(op, loop)) for op in loads if isinstance(op, vec.Flag)]
    for op in _inside(setup):
        shares_a_flag = isinstance(op, vec.Flag) and any(
            op.event == event and (not isinstance(op.id, int) or low <= op.id <= high)
            for event, (low, high) in ids
        )
        touched = {_partition(operand) for operand in op.operands} if isinstance(op, vec.Work) else set()
        if shares_a_flag or type(op) is vec.Store or touched & filled or (touched and None in filled):
            return []
    return [] if any(type(op) is flow.Read for op in before) else setup


def _is_hint(op: Op) -> bool:
    return any(type(each) is vec.BypassL2 for each in _inside([op]))


def _partition(value: SSAValue) -> object:
    storage = vec.storage(value)
    return storage.partition if isinstance(storage, vec.Buffer) else storage


def _ids(flag: vec.Flag, loop: flow.For) -> Range:
    first = range_of(_spelt_out(flag.id, loop), {}, trust_signs=True).low
    return Range(first, first + flow.MAX_SLOTS - 1)
