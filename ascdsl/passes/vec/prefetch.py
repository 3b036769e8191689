"""Issue each tile's loads before the arithmetic of the tile before it, and the first before any set-up.

A pipe's queue is short. Behind a tile's worth of arithmetic, the scalar unit would reach the next loads only
when the vector pipe had nearly run dry.

Needs synchronised tasks. Guarantees the same calls and flags, in the same order on each pipe but for the
first tile's loads. A loop is left alone unless its loads have flags of their own, and alternate slots. Where
a trip goes on to an inner loop of that kind, only the loads before that move, to just after its first.

    <set-up>                          flow.if (condition=0 < turns) { <load tile 0> }
    flow.for (var="turn", ...) {      <set-up>
      <load this turn's tile>   =>    flow.for (var="turn", ...) {
      <compute and store it>            flow.if (condition=turn + 1 < turns) { <load the next tile> }
    }                                   <compute and store this turn's>
                                      }

On a cube core nothing comes before the loop that the first loads could pass. So it gets one more trip
instead, and each trip multiplies what the one before has loaded.
"""

from collections.abc import Mapping, Sequence
from itertools import takewhile
from typing import cast

from xdsl.ir import SSAValue

from ascdsl.analysis.ranges import Range, range_of
from ascdsl.dialects import cube, flow, vec
from ascdsl.dialects.base import Op, erase, ops, walk
from ascdsl.dialects.builder import Builder
from ascdsl.passes.kernel_pass import KernelPass
from ascdsl.passes.scope import Names
from ascdsl.passes.vec.fold.dead_code import erase_dead_code
from ascdsl.symbolic.expr import CORE, Call, Int, Symbol, every, lt, substitute, symbol

_LOADS = vec.Load.PIPE
_DECLARATIONS = (flow.Let, flow.Read, vec.Buffer, vec.View)


class Prefetch(KernelPass):
    name = "prefetch"

    def rewrite(self, kernel: flow.Kernel) -> None:
        started: dict[Op, flow.If] = {}  # for each loop that is done, the loads of its first trip
        for loop in reversed([op for op in walk(kernel.body) if type(op) is flow.For and _alternates(op)]):
            if flow.task_of(loop).is_cube:
                _rotate(loop)
            elif loads := _loads_of(loop, started):
                started[loop] = _move_ahead(loop, loads, started)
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
    return getattr(op, "PIPE", "") == _LOADS or (type(op) is vec.Barrier and op.pipe in (_LOADS, "ALL"))


def _inside(statements: Sequence[Op]) -> list[Op]:
    return [each for op in statements for each in (op, *(o for r in op.regions for o in walk(r.block)))]


def _needed_by(loads: list[Op], body: list[Op]) -> list[Op]:
    """The ops of the loads, and the declarations that they depend on."""
    needed = _inside(loads)
    for op in reversed(body):
        names = {name for each in needed for value in each.expressions() for name in value.symbols}
        is_named = isinstance(op, flow.Let | flow.Read) and op.var in names
        if is_named or any(result in each.operands for each in needed for result in op.results):
            needed.append(op)
    return needed


def _loads_of(loop: flow.For, started: Mapping[Op, flow.If]) -> list[Op]:
    """The statements of a trip that the load pipe runs, if they need nothing of the trip before."""
    body = [op for op in ops(loop.body) if op not in started.values()]
    loads = [op for op in body if any(map(_is_for_load_pipe, _inside([op])))]
    if inner := next((op for op in loads if op in started), None):
        loads, staying = loads[: loads.index(inner)], loads[loads.index(inner) :]
        if _share_flags(loads, staying, loop):
            return []
    written = {_partition(op.operands[0]) for op in _inside(body) if isinstance(op, vec.Work)}
    if any(vec.reads_on_chip(op) and _partition(op.operands[0]) in written for op in _needed_by(loads, body)):
        return []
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


def _share_flags(some: Sequence[Op], others: Sequence[Op], loop: flow.For) -> bool:
    first, second = (
        {(op.event, _ids(op, loop).low) for op in _inside(each) if isinstance(op, vec.Flag)}
        for each in (some, others)
    )
    return not first.isdisjoint(second)


def _move_ahead(loop: flow.For, loads: list[Op], started: Mapping[Op, flow.If]) -> flow.If:
    """Where the host has chosen one slot, each later trip loads its own tile."""
    ahead = symbol(loop.var) + (loop.load_slots - 1) * loop.step
    is_later = 1 if loop.load_slots == flow.MAX_SLOTS else lt(loop.start, ahead)
    first = _copied(loop, loads, loop.start, lt(loop.start, loop.stop))
    following = _copied(loop, loads, ahead, every(is_later, lt(ahead, loop.stop)))
    Builder(_earliest_place(loop, loads)).add(first)
    for op in loads:
        erase(op)
    sooner = takewhile(lambda op: type(op) in _DECLARATIONS or op in started.values(), ops(loop.body))
    if after := [op for op in sooner if op in started.values()]:
        loop.body.insert_op_after(following, after[-1])
        _rename_bindings(following)
    else:
        Builder(ops(loop.body)[0]).add(following)
    return first


def _rotate(loop: flow.For) -> None:
    statements, trip = [op for op in ops(loop.body) if type(op) not in _DECLARATIONS], symbol(loop.var)
    # Its cross-core flags guard the slot that it loads from.
    loads = [
        op
        for op in statements
        if isinstance(op, cube.CrossCoreFlag) or any(map(_is_for_load_pipe, _inside([op])))
    ]
    if loads != statements[: len(loads)] or any(
        getattr(op, "PIPE", _LOADS) != _LOADS for op in _inside(loads)
    ):
        return
    branches = [
        _copied(loop, loads, trip, lt(trip, loop.stop)),
        _copied(loop, statements[len(loads) :], trip - loop.step, lt(loop.start, trip)),
    ]
    for op in reversed(ops(loop.body)):
        erase(op)
    loop.body.add_ops(branches)
    loop.stop, loop.drains = loop.stop + loop.step, True


def _rename_bindings(branch: flow.If) -> None:
    """For a copy that stands where the names that it binds are already bound."""
    names = Names.outside(flow.kernel_of(branch).body)
    own = [op for op in ops(branch.body) if isinstance(op, flow.Let | flow.Read)]
    renamed: dict[str, Int] = {}
    for op in own:
        renamed[op.var] = symbol(name := names.fresh(f"next_{op.var}"))
        op.var = name
    for each in walk(branch.body):
        each.map_expressions(lambda value: substitute(value, renamed))


def _copied(loop: flow.For, loads: list[Op], trip: Int, condition: Int) -> flow.If:
    """The loads of one trip, with their own copies of what the loop declares."""
    branch, known, values = flow.If(condition=condition), {loop.var: trip}, dict[SSAValue, SSAValue]()
    for op in ops(loop.body):
        if op in loads or type(op) in _DECLARATIONS:
            branch.body.add_op(copy := op.clone(values))
            for each in _inside([copy]):
                each.map_expressions(lambda value: substitute(value, known))
            if type(copy) is flow.Let and (copy.value is CORE or isinstance(copy.value, int | Symbol)):
                known[copy.var] = copy.value
    return branch


def _earliest_place(loop: flow.For, loads: list[Op]) -> Op:
    """The statement in front of which the first loads can go: as far up as they need nothing that it does."""
    inside = _inside(loads)
    filled = {_partition(op.buffer) for op in inside if type(op) is vec.Load}
    ids = [(op.event, _ids(op, loop)) for op in loads if isinstance(op, vec.Flag)]
    declarations = [op for op in ops(loop.body) if type(op) in _DECLARATIONS]
    names = {name for op in (loop, *inside, *declarations) for e in op.expressions() for name in e.symbols}
    values = {operand for op in (*inside, *declarations) for operand in op.operands}

    def must_precede(op: Op) -> bool:
        if (
            isinstance(op, vec.Flag)
            and vec.SCALAR_PIPE in op.pipes
            and any(map(vec.reads_on_chip, (*inside, *declarations)))
        ):
            return True
        if isinstance(op, cube.CrossCoreFlag) or (
            type(op) in (vec.WaitFlag, vec.Barrier) and _is_for_load_pipe(op)
        ):
            return True
        if isinstance(op, vec.Flag):
            return any(op.event == event and not _is_outside(op.id, within) for event, within in ids)
        if isinstance(op, vec.Work):
            touched = {_partition(operand) for operand in op.operands}
            return type(op) is vec.Store or bool(touched & filled) or None in touched | filled
        if isinstance(op, flow.Let | flow.Read | flow.Running):
            return op.var in names or vec.reads_on_chip(op)
        return type(op) is vec.BypassL2 or not values.isdisjoint(op.results)

    place: Op = loop
    while (before := place.prev_op) and not any(map(must_precede, _inside([cast(Op, before)]))):
        place = cast(Op, before)
    return place


def _is_outside(value: Int, within: Range) -> bool:
    """An id that is no number is a channel's first, or the next."""
    first = range_of(value, {}, trust_signs=True).low
    last = first if isinstance(value, int) else first + flow.MAX_SLOTS - 1
    return first >= 0 and (last < within.low or within.high < first)


def _partition(value: SSAValue) -> object:
    storage = vec.storage(value)
    return storage.partition if isinstance(storage, vec.Buffer) else storage


def _ids(flag: vec.Flag, loop: flow.For) -> Range:
    first = range_of(_spelt_out(flag.id, loop), {}, trust_signs=True).low
    return Range(first, first + flow.MAX_SLOTS - 1)
