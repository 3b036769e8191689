"""A rough count of the work of a variant's sorts."""

from ascdsl.analysis.variants import Variant
from ascdsl.dialects.nest import axes_of
from ascdsl.symbolic.expr import Int, align, ceildiv, lt, minimum, select, total
from ascdsl.targets.instructions import LISTS, RUN

SORT_LINES = 12  # of code, for the keys, the merges and the Gathers
SORT_STEPS = 24  # instructions, each of which waits for the last
MERGE_LEVELS = 4  # which the longest row on chip needs


def orderings(variant: Variant) -> int:
    """The values and the positions of one sort share their work."""
    return len({op.ordering for op in variant.sorts})


def sort_cycles(variant: Variant) -> Int:
    cycles: Int = 0
    for op in {op.ordering: op for op in variant.sorts}.values():
        length, kept = align(variant.extents[op.along], RUN), variant.count(op.ranks)
        runs = (RUN * LISTS**level for level in range(MERGE_LEVELS))
        merged = total(select(lt(run, length), ceildiv(length, run) * minimum(run, kept), 0) for run in runs)
        rows = variant.count(axes_of(op.result) - op.ranks)
        cycles += rows * (length + merged) * int(variant.chip.instructions["Sort32"].rate[0]) // RUN
    return cycles
