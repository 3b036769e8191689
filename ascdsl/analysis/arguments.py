"""The host's values that a task reads, which a launch passes to it as arguments."""

from collections.abc import Iterator
from typing import cast

from xdsl.ir import Operation

from ascdsl.analysis.ranges import ANY, Range, range_of
from ascdsl.dialects import flow, vec
from ascdsl.dialects.base import Op, walk
from ascdsl.symbolic.expr import Int, Symbol, nonnegative, polynomial, symbols

NARROW = Range(-(2**30), 2**30)  # an integer within this is passed in 32 bits, with room to round it up


def bound_before(task: flow.Task) -> Iterator[Op]:
    """The names and functions that the host has bound on its way to a task, last first."""
    op: Operation | None = task
    while op := op and (op.prev_op or op.parent_op()):
        if type(op) in (flow.Let, flow.Largest, flow.Define, flow.Parameter, flow.Repeat):
            yield cast(Op, op)


def names_read_by(task: flow.Task) -> set[str]:
    """A buffer's size does not count, as no call takes it."""
    inside = list(walk(task.body))
    values = (
        value
        for op in inside
        for value in ([op.address or 0] if type(op) is vec.Buffer else op.expressions())
    )
    bound = {op.var for op in inside if isinstance(op, flow.Binding)}
    return set[str]().union(*map(symbols, values)) - bound


def ranges_at(task: flow.Task, names: set[str]) -> dict[str, Range]:
    """Of these names of the host's, whenever the task runs. What fits on the chip is small."""
    needed, bindings = set(names), []
    for op in bound_before(task):
        if isinstance(op, flow.Binding) and op.var in needed:
            bindings.append(op)
            needed.update(*(value.symbols for value in op.expressions()))
    limits, ranges = _limits(task), dict[str, Range]()
    for op in reversed(bindings):
        low, high = _range_of_binding(op, ranges)
        least, most = limits.get(op.var, ANY)
        ranges[op.var] = Range(min(max(low, least), most), min(high, most))
    return ranges


def _range_of_binding(op: flow.Binding, ranges: dict[str, Range]) -> Range:
    match op:
        case flow.Let():
            return range_of(op.value, ranges, trust_signs=True)
        case flow.Largest():
            first, last = (range_of(end, ranges, trust_signs=True) for end in (op.low, op.high))
            return Range(first.low, max(first.high, last.high))
        case flow.Parameter(kind="bool"):
            return Range(0, 1)
        case flow.Parameter(kind="extent" | "dim" | "stride"):
            return Range(low=0)
        case flow.Repeat():
            return Range(0, flow.MOST_TRIPS)
    return ANY


def _limits(task: flow.Task) -> dict[str, Range]:
    kernel = flow.kernel_of(task)
    on_chip = kernel.chip.vector_core.memories[vec.UB].usable
    allocated = (op for op in walk(task.body) if type(op) is vec.Buffer and op.partition is not None)
    sums: list[tuple[Int, int]] = [
        *((value, on_chip) for op in allocated for value in (op.size, op.address or 0)),
        *((size, kernel.chip.geometry.max_tile) for size in task.tile if task.fits),
    ]
    limits = {
        atoms[0].name: Range(0, most)
        for value, most in sums
        for atoms in polynomial(value)
        if nonnegative(value) and len(atoms) == 1 and isinstance(atoms[0], Symbol)
    }
    return limits | ({task.cores.name: Range(1, kernel.max_cores)} if isinstance(task.cores, Symbol) else {})
