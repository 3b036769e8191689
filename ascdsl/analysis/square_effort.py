"""What a square variant adds to the rough count of its work."""

import math

from ascdsl.analysis.nests import stride
from ascdsl.analysis.squares import Square
from ascdsl.dialects import nest
from ascdsl.symbolic.expr import Int, align, eq, maximum, minimum, product, select

SQUARE_LINES = {"swap": 4, "regroup": 7, "gather": 8}  # of code
ELEMENTS_A_CYCLE = {"swap": 32, "regroup": 16, "gather": 5}  # the time to issue the calls included
# In a tile that the chip only moves by TransDataTo5HD, and in any other.
MOVED_BYTES = {"swap": 80_000, "regroup": 50_000}
TILE_ELEMENTS = 8192


def square_cycles(square: Square) -> Int:
    extents = square.nest.extents
    elements = product(align(extent, square.grains.get(axis, 1)) for axis, extent in extents.items())
    return elements // ELEMENTS_A_CYCLE[square.way]


def square_bursts_off_line(square: Square, access: nest.Access) -> Int:
    count = square.nest.count
    runs = sorted(
        square.runs, key=lambda run: [stride(access.at, a) != stride(run.access.at, a) for a in run.axes]
    )
    run, other = runs
    if not square.nest.axes(access).issuperset((*run.axes, *other.axes)):
        return 0
    area = MOVED_BYTES.get(square.way, 0) // square.width * square.only_moves or TILE_ELEMENTS
    held, own = count(square.held), count(square.held.intersection(run.axes))
    if len(square.grains) == 2:
        shared = count(set(run.axes) & set(other.axes))
        side = math.isqrt(area) * minimum(maximum(shared // 4, 1) + 1, shared)  # about its root
        beside = select(
            eq(square.free_burst(other), 0), side, square.chip.costs.short_burst_alignment // other.width
        )
        length = area * shared // maximum(minimum(beside, count(other.axes)), count(other.axes[:-1]), 1)
    else:
        length = area * own // maximum(held, 1)
    bursts = count(square.nest.axes(access)) // maximum(minimum(maximum(length, own), count(run.axes)), 1)
    return select(eq(square.free_burst(run), 0), bursts, 0)
