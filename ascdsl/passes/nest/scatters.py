"""The variants of a nest that scatters. Each core owns tiles of the target, and finds the updates in them.

    elements   the target and the updates each run along the lanes, and a scalar loop applies the updates
    rows       a position stands for a row along the lanes, which is computed only where it is applied

The updates of elements are `resident` if they are few, and otherwise `streamed` past each tile of the target.
"""

from collections.abc import Iterator

from ascdsl.analysis.nests import Nest
from ascdsl.dialects import nest
from ascdsl.dialects.nest import axes_of
from ascdsl.dialects.nest_builder import NestBuilder
from ascdsl.symbolic.expr import every, le, lt

SCATTER_ROW = 4096  # elements of a row that is applied at once
MOST_RESIDENT = 2304  # updates of a row: more would leave the target too little room


def scatter_variants(structure: Nest, scatter: nest.Scatter) -> Iterator[nest.Generic]:
    (updates,), along = scatter.reduced, scatter.along
    others = [axis for axis in structure.order if axis not in (updates, along)]
    tiled: tuple[str, ...]
    if structure.scatters_rows:
        noun, lanes, tiled = "rows", updates, (updates, along, others[-1])
    else:
        noun, lanes, tiled = "elements", along, (*others[-1:], along, updates)
        scatter.operands[2] = NestBuilder(scatter).broadcast(scatter.positions, axes_of(scatter.values))
    count = structure.extents[updates]
    is_few = 0 if structure.scatters_rows else le(count, MOST_RESIDENT)
    for crossing, condition in (("resident", every(lt(0, count), is_few)), ("streamed", 1)):
        if condition != 0:
            variant = structure.op.clone()
            variant.variant = (
                f"{'streamed ' * (crossing == 'streamed' and noun == 'elements')}scatter of {noun}"
            )
            variant.crossing, variant.condition = crossing, condition
            variant.single, variant.lanes = tuple(others[:-1]), (lanes,)
            variant.on_chip = (*variant.single, *tiled)
            variant.held = (updates,) if crossing == "resident" else ()
            yield variant
