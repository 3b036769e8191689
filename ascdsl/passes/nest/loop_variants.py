"""A further variant for a nest with loops, whose tiles are a single plane.

With more axes in a tile, each instruction is a loop over planes, and a core would run that loop on every
trip.
"""

from collections.abc import Iterator

from ascdsl.analysis.nests import Nest
from ascdsl.dialects import nest
from ascdsl.symbolic.expr import every, le, negate

LARGE_PLANE = 2048  # elements, from which one plane is enough for a tile


def with_single_planes(general: nest.Generic, structure: Nest) -> Iterator[nest.Generic]:
    *outer, rows, lane = ("", "", *general.on_chip)
    single = structure.parallel.intersection(outer)
    if single and general.arrangement == "padded" and lane in structure.inner:
        is_large, variant = le(LARGE_PLANE, structure.count([rows, lane])), general.clone()
        variant.variant, variant.single = "single planes", tuple(sorted(single))
        variant.condition = every(general.condition, is_large)
        general.condition = every(general.condition, negate(is_large))
        yield from [variant] * (variant.condition != 0)
    yield from [general] * (general.condition != 0)
