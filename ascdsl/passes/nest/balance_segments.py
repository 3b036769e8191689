"""Decide how the cores divide each nest that runs in a loop over segments.

Needs arranged nests. Guarantees that the host knows every stride, and that each such nest says in `takes`
which segments it runs on:

    each    every segment. The cores divide the rows, wherever the segments end
    all     one segment with the rows of them all, if the nest cannot tell the difference
    short   those that one core can reduce alone
    long    the others. They are cut into chunks, whose partial results meet in a later launch

    nest.generic (segments="e") {                       nest.generic (segments="e", takes="short") { ... }
      nest.iterator (var="r", extent=n,          =>     nest.generic (segments="e", takes="long") { ... }
                     kind="reducing") ...
"""

from collections.abc import Iterator

from ascdsl.analysis.nests import Nest, nests_in, stride
from ascdsl.analysis.segments import at_length, growth_of, is_ragged, loop_of, ragged_stride
from ascdsl.analysis.stages import MOST_READINGS, readings
from ascdsl.dialects import flow, nest, segments
from ascdsl.dialects.base import Op
from ascdsl.dialects.builder import Builder
from ascdsl.passes.kernel_pass import KernelPass
from ascdsl.passes.scope import Names
from ascdsl.symbolic.expr import Int, ceildiv, divide, le, maximum, select, substitute, symbol, symbols

SMALLEST_CHUNK = 1 << 17  # elements: a core takes longer to find and to pass on fewer than to reduce them
WORTH_A_LAUNCH = 1 << 21  # elements in all segments, which a few cores would take longer for than a launch


class BalanceSegments(KernelPass):
    name = "balance-segments"

    def rewrite(self, kernel: flow.Kernel) -> None:
        binders, names = segments.binders(kernel), Names.outside(kernel.body)
        for generic in nests_in(kernel):
            if (loop := loop_of(generic)) is None or generic.panels:
                continue
            structure = Nest(generic)
            for op, address in _addresses(structure):
                steps = (stride(address, axis) for axis in structure.extents)
                if not isinstance(op, nest.Iota) and any(symbols(step) & binders.keys() for step in steps):
                    raise ragged_stride(kernel, op.line)
            ragged = {axis for axis, extent in structure.extents.items() if is_ragged(loop, extent)}
            if not loop.outside and _ignores_ends(structure, loop, ragged, frozenset(binders)):
                generic.takes = "all"
            elif _needs_chunks(structure, loop, ragged):
                _part_by_length(structure, loop, names)


def _addresses(structure: Nest) -> Iterator[tuple[Op, Int]]:
    for op in structure.ops:
        if isinstance(op, nest.Access | nest.Iota):
            yield from ((op, at) for at in (op.addresses if isinstance(op, nest.Access) else [op.at]))


def _ignores_ends(structure: Nest, loop: segments.Loop, ragged: set[str], names: frozenset[str]) -> bool:
    """Whether it only uses a row's number within the whole axis, and each row's result is its own."""
    if len(ragged) != 1 or not ragged <= structure.parallel:
        return False
    (axis,) = ragged
    per_row, rest = divide(structure.extents[axis], symbol(loop.length))
    renumbered = {axis: symbol(axis) - per_row * symbol(loop.start)}
    used = [per_row, *(substitute(value, renumbered) for op in structure.ops for value in op.expressions())]
    return rest == 0 and all(names.isdisjoint(symbols(value)) for value in used)


def _needs_chunks(structure: Nest, loop: segments.Loop, ragged: set[str]) -> bool:
    """Whether a core would otherwise take all the rows of a segment."""
    is_reduced = not structure.sequential and ragged.isdisjoint(structure.parallel)
    grows = any(growth_of(loop, structure.extents[axis]).per_row != 0 for axis in ragged)
    stages = readings(structure, structure.whole) + len(structure.scans)  # a shared scan reads its rows twice
    return is_reduced and grows and stages <= MOST_READINGS


def _part_by_length(structure: Nest, loop: segments.NestLoop, names: Names) -> None:
    elements = maximum(at_length(loop, structure.elements, loop.limit), 1)
    rows = select(le(WORTH_A_LAUNCH, elements), ceildiv(SMALLEST_CHUNK * loop.limit, elements), loop.limit)
    structure.op.chunk_rows = maximum(rows, 1)
    if not loop.chunks:
        loop.chunks, loop.first_chunk = names.fresh(f"{loop.var}_chunks"), names.fresh("first_chunk")
    Builder(structure.op).add(structure.op.clone()).takes = "short"
    structure.op.takes = "long"
