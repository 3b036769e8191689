"""Mark the loads of inputs of which the kernel reads no byte twice. Those need not pass through the cache.

Needs fused nests. `stream` drops the mark again in a variant that reads its rows several times.

    %x = nest.load %input : f32[m, n] (at=N*m + n)    =>    ... (at=N*m + n, once=true)
"""

from collections import defaultdict
from itertools import chain, combinations

from xdsl.ir import SSAValue

from ascdsl.analysis.nests import Nest, nests_in, stride
from ascdsl.analysis.segments import is_ragged, loop_of
from ascdsl.dialects import flow, nest
from ascdsl.passes.kernel_pass import KernelPass


class MarkSingleReads(KernelPass):
    name = "mark-single-reads"

    def rewrite(self, kernel: flow.Kernel) -> None:
        readers: dict[SSAValue, dict[Nest, list[nest.Load]]] = defaultdict(dict)
        for structure in map(Nest, nests_in(kernel)):
            for load in structure.loads:
                readers[load.tensor].setdefault(structure, []).append(load)
        for tensor, by_nest in readers.items():
            (structure, loads), *others = by_nest.items()
            once = (
                flow.role_of(tensor) == "in"
                and not (others or structure.op.panels)
                and _never_repeat(structure, loads)
            )
            for load in chain(*by_nest.values()):
                load.once = once


def _never_repeat(structure: Nest, loads: list[nest.Load]) -> bool:
    """Each load must move on with every loop, and any two must be slices side by side."""
    loop = loop_of(structure.op)

    def are_neighbours(a: nest.Load, b: nest.Load) -> bool:
        lengths = {stride(a.at, axis) * structure.extents[axis] for axis in structure.axes(a)}
        return a.at - b.at in lengths or b.at - a.at in lengths

    def moves_with_every_loop(load: nest.Load) -> bool:
        axes = structure.axes(load)
        if loop and not is_ragged(loop, load.at):
            return False
        return load.rows is None and axes.issuperset(structure.order_around(axes))

    return all(map(moves_with_every_loop, loads)) and all(
        are_neighbours(*pair) for pair in combinations(loads, 2)
    )
