"""Scans along any axis but the last, by Brent and Kung's tree. In each sweep, some rows take in earlier ones:

up     distance 1: rows 1, 3, 5, 7      distance 2: rows 3, 7      distance 4: row 7
down   distance 2: row 5                distance 1: rows 2, 4, 6
"""

from ascdsl.passes.tile.emitter import Tile
from ascdsl.passes.tile.lower_reductions.halving import Halving, Stretches
from ascdsl.symbolic.expr import call, le, lt, select


def across_rows(halving: Halving, tile: Tile, position: int) -> None:
    """In place, along the axis at this position."""
    emitter, axes, axis = halving.emitter, halving.emitter.axes, tile.axes[position]
    size, width, stem = axes.size(axis), tile.layout.strides[position], axes.label(axis)
    planes = emitter.let("planes", axes.elements(tile.axes[:position]))
    plane = tile.layout.strides[position - 1] if position else 0
    # More would take a call each.
    emitter.limits |= dict.fromkeys(le(each, emitter.geometry.max_repeats) for each in (size // 2, planes))

    ups, downs = (emitter.let(f"{stem}_{way}", call("log2ceil", size // n + 1)) for way, n in _WAYS)
    by_planes = emitter.let(f"{stem}_by_planes", lt(size // 2, planes)) if position else 0
    sweeps = emitter.let(f"{stem}_sweeps", ups + downs)
    with emitter.routine("scan_across_rows"), emitter.loop("sweep", sweeps) as sweep:
        is_up = lt(sweep, ups)
        distance = emitter.let("distance", call("shl", 1, select(is_up, sweep, sweeps - 1 - sweep)))
        skipped = emitter.let("skipped", select(is_up, 0, distance))
        pairs = emitter.let("pairs", (size - skipped) // (2 * distance))
        gap = emitter.let("gap", distance * width)
        first = emitter.let("first_pair", (skipped + distance - 1) * width)
        # One call takes the same pair of every plane, or else every pair of one plane.
        with emitter.each("call", emitter.let("calls", select(by_planes, pairs, planes))) as number:
            earlier = Stretches(
                emitter.typed(tile.buffer, tile.dtype),
                emitter.let("pair_pitch", select(by_planes, plane, 2 * gap)),
                emitter.let("pair_start", first + number * select(by_planes, 2 * gap, plane)),
            )
            at_once = halving._replace(planes=emitter.let("at_once", select(by_planes, planes, pairs)))
            at_once.combine(earlier.plus(gap), earlier.plus(gap), earlier, width)


_WAYS = (("ups", 2), ("downs", 3))  # a sweep at distance d needs so many times d rows
