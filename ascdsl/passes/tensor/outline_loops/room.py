"""Whether a loop's nest fits on chip for all the extents that its kernel accepts.

Only the allocator knows a footprint, and only the host the extents. This is a generous bound, which spares
the usual kernels the code for a second way to run.
"""

import math

from ascdsl.analysis.nests import Nest, memory_order
from ascdsl.analysis.ranges import Range, range_of
from ascdsl.dialects import flow, vec
from ascdsl.dialects.nest import axes_of
from ascdsl.dtypes import BYTES
from ascdsl.symbolic.expr import Call, Int, Symbol

BUFFERS_FOR_A_VALUE = 2  # with what its instructions need beside it


def surely_fits(structure: Nest, kernel: flow.Kernel) -> bool:
    if not structure.whole:
        return True
    known, geometry = _required_ranges(kernel), kernel.chip.geometry
    ranges = {axis: range_of(structure.extents[axis], known) for axis in structure.whole}
    if not all(each.within(Range(1, geometry.max_tile)) for each in ranges.values()):
        return False
    patterns = map(structure.pattern, (*structure.stores, *structure.loads))
    order = memory_order(patterns, frozenset(structure.order), structure.inner)
    lanes = geometry.lanes()
    least = {axis: int(ranges[axis].high) if axis in ranges else 1 for axis in order}
    least[order[-1]] += -least[order[-1]] % lanes
    sizes = [math.prod(least[axis] for axis in axes_of(value)) + 2 * lanes for value in structure.values]
    usable = kernel.chip.vector_core.memories[vec.UB].usable
    return (
        math.prod(least.values()) <= geometry.max_tile // 2
        and BUFFERS_FOR_A_VALUE * BYTES["f32"] * sum(sizes) <= usable
    )


def _required_ranges(kernel: flow.Kernel) -> dict[str, Range]:
    """From fixed extents, and requirements such as `0 < K` and `K <= 512`."""
    fixed = {op.var: op.fixed for op in kernel.parameters if isinstance(op, flow.Parameter)}
    known = {name: Range(number, number) for name, number in fixed.items() if number is not None}
    waiting: list[Int] = [op.condition for op in kernel.body.ops if isinstance(op, flow.Require)]
    for condition in waiting:
        match condition:
            case Call(function="and"):
                waiting += condition.args
            case Call(function="le" | "lt", args=(int(low), Symbol(name=name))):
                old = known.get(name, Range(low=0))
                known[name] = old._replace(low=max(old.low, low + (condition.function == "lt")))
            case Call(function="le" | "lt", args=(Symbol(name=name), int(high))):
                old = known.get(name, Range(low=0))
                known[name] = old._replace(high=min(old.high, high - (condition.function == "lt")))
    return known
