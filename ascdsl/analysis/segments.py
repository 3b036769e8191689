"""What runs in a loop over segments, and what the host can know about it.

An extent is *ragged* if it uses one of a loop's names, as `len(rows) + 3` does.
"""

from __future__ import annotations

from collections.abc import Iterable
from typing import NamedTuple

from ascdsl.analysis.regions import Range, Region
from ascdsl.dialects import flow, nest, segments
from ascdsl.dialects.base import Op, Shape, ops, producer, shape_of
from ascdsl.dialects.segments import Loop
from ascdsl.errors import AscError
from ascdsl.symbolic.expr import (
    Call,
    Int,
    Symbol,
    call,
    divide,
    from_polynomial,
    maximum,
    nonnegative,
    polynomial,
    substitute,
    symbol,
    symbols,
)


def names_in(op: Op) -> frozenset[str]:
    """Those in its own fields and shapes."""
    extents = (extent for result in op.results for extent in shape_of(result))
    return frozenset().union(*map(symbols, (*op.expressions(), *extents)))


def loops_of_ops(kernel: flow.Kernel) -> dict[Op, Loop]:
    """For each tensor op that runs once for each segment, its loop."""
    loops, found = segments.loops_by_name(kernel), dict[Op, Loop]()
    for op in ops(kernel.body) if loops else ():
        own = {loops[name] for name in names_in(op) & loops.keys()}
        own.update(found[source] for source in map(producer, op.operands) if source in found)
        op.expect(len(own) <= (not isinstance(op, Loop)), "mixes two loops over segments")
        if own:
            found[op] = own.pop()
    return found


def loop_of(generic: nest.Generic) -> segments.NestLoop | None:
    """The one that a fused nest runs in."""
    loop = segments.binders(flow.kernel_of(generic)).get(generic.segments) if generic.segments else None
    return loop if isinstance(loop, segments.NestLoop) else None


def is_ragged(loop: Loop, *values: Int) -> bool:
    return any(not symbols(value).isdisjoint(loop.names) for value in values)


def ragged_stride(kernel: flow.Kernel, line: int) -> AscError:
    return AscError(
        "here the distance between two elements depends on the segment; "
        "in a reshape, keep len(rows) in front of the axes that it is merged with or split from",
        kernel.place(line),
    )


class Growth(NamedTuple):
    """An extent is at most `per_row * length + per_segment`. The host knows both numbers."""

    per_row: Int
    per_segment: Int

    def plus(self, other: Growth, factor: Int = 1) -> Growth:
        return Growth(self.per_row + factor * other.per_row, self.per_segment + factor * other.per_segment)


def growth_of(loop: Loop, extent: Int) -> Growth:
    found = Growth(0, 0)
    for atoms, factor in polynomial(extent).items():
        ragged = [atom for atom in atoms if is_ragged(loop, atom)]
        scale = from_polynomial({tuple(atom for atom in atoms if atom not in ragged): factor})
        for further in ragged[1:]:
            scale *= at_most(loop, further)
        is_rising = nonnegative(scale) and len(ragged) == 1
        if not is_rising and not all(map(nonnegative, ragged)):  # two negative factors add to it
            scale = maximum(scale, -scale)
        growth = _growth_of_atom(loop, ragged[0], is_rising) if ragged else Growth(0, 1)
        found = found.plus(growth, maximum(scale, 0))
    return found if is_ragged(loop, extent) else Growth(0, extent)


def _growth_of_atom(loop: Loop, atom: Int, only_upward: bool) -> Growth:
    """Of its magnitude, unless only its positive values matter."""
    match atom:
        case Symbol(name=loop.length):
            return Growth(1, 0)
        case Symbol():
            return Growth(0, loop.count if atom.name == loop.var else loop.limit)
        case Call(function="min", args=args) if only_upward or nonnegative(atom):
            return growth_of(loop, min(args, key=lambda arg: is_ragged(loop, arg)))
        case Call(function="shl", args=[value, bits]):
            return Growth(0, 0).plus(growth_of(loop, value), call("shl", 1, at_most(loop, bits)))
    found = Growth(0, 0)  # no other function gives more than its arguments together
    for arg in atom.args if isinstance(atom, Call) else ():
        found = found.plus(growth_of(loop, arg)).plus(growth_of(loop, -arg))
    return found


def at_most(loop: Loop, extent: Int) -> Int:
    """In any segment."""
    growth = growth_of(loop, extent)
    return growth.per_row * loop.limit + growth.per_segment


def at_length(loop: Loop, extent: Int, length: Int) -> Int:
    """In a first segment of this length."""
    return substitute(extent, dict.fromkeys(loop.names, 0) | {loop.length: length})


def planned(loop: Loop, extent: Int) -> Int:
    """What the host chooses tiles for. Any segment may have more."""
    return maximum(at_length(loop, extent, loop.limit), at_length(loop, extent, 0), 1)


class Room(NamedTuple):
    """A tensor with a place for one value of each segment. It has an axis more, in front."""

    shape: Shape
    starts: Shape  # of the current segment's value

    def address(self, index: Iterable[Int]) -> Int:
        flat: Int = 0
        for extent, start, at in zip(self.shape, self.starts, (0, *index), strict=True):
            flat = flat * extent + start + at
        return flat


def room_for(loop: Loop, shape: Shape) -> Room:
    """Values follow each other along their first axis that grows with the rows, or else along the new one."""
    growths = [Growth(0, 1), *(growth_of(loop, extent) for extent in shape)]
    along = next((axis for axis, growth in enumerate(growths) if growth.per_row != 0), 0)
    extents = [growth.per_row * loop.limit + growth.per_segment for growth in growths]
    starts: list[Int] = [0] * len(growths)
    per_row, per_segment = growths[along]
    extents[along] = per_row * loop.limit + per_segment * loop.count
    starts[along] = per_row * symbol(loop.start) + per_segment * symbol(loop.var)
    return Room(tuple(extents), tuple(starts))


def own_range(loop: Loop, positions: Range) -> Range | None:
    """The stretch that holds these positions of all segments, if no two segments can share one."""
    if positions == Range(symbol(loop.start), symbol(loop.length)):
        return Range(0, loop.limit)
    pitch, first = divide(positions.start, symbol(loop.var))
    is_own = pitch != 0 and positions.step == 1 and nonnegative(pitch - positions.count)
    if not is_own or is_ragged(loop, pitch, first, positions.count):
        return None
    return Range(first, pitch * (loop.count - 1) + positions.count)


def over_all_segments(loop: Loop | None, region: Region, shape: Shape) -> Region:
    """A region that holds this one of every segment."""
    return tuple(
        (own_range(loop, each) or Range(0, extent)) if loop and is_ragged(loop, *each) else each
        for each, extent in zip(region, shape, strict=True)
    )
