"""Applying one piece of a scatter's updates to one tile of its target."""

from copy import copy
from dataclasses import replace

from xdsl.ir import SSAValue

from ascdsl.dialects import flow, nest, tile
from ascdsl.dialects.base import type_of
from ascdsl.passes.nest.tile.writer import Writer
from ascdsl.symbolic.expr import Int, product, symbol
from ascdsl.targets.instructions import LIST_START


def apply_updates(writer: Writer, op: nest.Scatter, target: SSAValue) -> SSAValue:
    """The profiler takes the positions to be spread evenly over the target."""
    scope, (updates,), length = writer.scope, op.reduced, writer.variant.extents[op.along]
    start, count = writer.starts[op.along], symbol(writer.counts[op.along])
    (positions,) = writer.compute([op.positions])
    candidates = product(type_of(positions).data[1])
    earlier = start * candidates // length
    typical = (start + count) * candidates // length - earlier
    if not writer.variant.scatters_rows:
        (values,) = writer.compute([op.values])
        after = tile.Scatter(
            target, values, positions, type=type_of(target), function=op.function, start=start
        )
        after.typical, after.line = typical, op.line
        return scope.add(after).result

    def read(name: str, value: SSAValue, at: Int, typical: Int) -> Int:
        return symbol(scope.add(flow.Read(value, var=scope.names.fresh(name), at=at, typical=typical)).var)

    scope.line = op.line
    numbers = scope.add(tile.Iota(type=type_of(positions))).result
    hits = scope.add(
        tile.Filter(numbers, positions, type=type_of(positions), start=start, count=count)
    ).result
    hits.name_hint = "hits"
    loop = flow.For(
        target, type=type_of(target), var=scope.names.fresh("hit"), stop=read("hits", hits, 0, typical)
    )
    loop.slots = loop.load_slots = flow.MAX_SLOTS
    loop.slot = (hit := symbol(loop.var)) % loop.slots
    with scope.inside(loop):
        number = read("update", hits, LIST_START + hit, earlier + hit)
        row = read("position", positions, number, start) - start
        (values,) = _at_one(writer, updates, number).compute([op.values])
        before = loop.body.insert_arg(target.type, 0)
        after = tile.Scatter(
            before, values, type=type_of(target), function=op.function, start=row, line=op.line
        )
        scope.add(flow.Yield(scope.add(after).result))
    return loop.result


def _at_one(writer: Writer, axis: str, position: Int) -> Writer:
    """A writer of values at one position of the current tile, which sees none of that tile's own values."""
    variant, scope = copy(writer.variant), copy(writer.scope)
    variant.single |= {axis}
    scope.frames = [replace(frame, cache={}) for frame in scope.frames]
    narrowed = Writer(variant, scope)
    narrowed.starts, narrowed.counts = writer.starts | {axis: writer.starts[axis] + position}, writer.counts
    return narrowed
