"""The nests that may run on a product's panels: its result's only reader, and an operand's only writer."""

from collections.abc import Mapping
from itertools import permutations
from typing import cast

from xdsl.ir import SSAValue

from ascdsl.analysis.nests import Nest, descends, is_plain, nests_in, operands_of, stride
from ascdsl.analysis.products import Operand, Shapes
from ascdsl.analysis.segments import is_ragged, names_in
from ascdsl.analysis.stages import MOST_READINGS, readings
from ascdsl.dialects import cube, flow, nest, segments
from ascdsl.dialects.base import dtype_of, erase
from ascdsl.dialects.nest import axes_of
from ascdsl.dialects.nest_builder import NestBuilder
from ascdsl.dialects.products import product_in
from ascdsl.passes.nest.plan_products.matching import Match
from ascdsl.passes.scope import Names
from ascdsl.symbolic.expr import Int, substitute, symbol, symbols, total

STAGES = 3  # numbers that each launch is spread over: for copies of operands, itself, and sums of parts


def consumer_of(generic: nest.Generic, names: Names) -> Match | None:
    """On tiles if it can, and else on whole rows."""
    shapes, (store,) = Shapes(generic), generic.stores
    if (
        not (other := _only_other_user(generic, store.tensor))
        or (launch := _earliest_launch(generic, other)) is None
    ):
        return None
    axes = list(zip(shapes.order[:-1], shapes.extents, strict=False))[::-1]
    for whole in ("", *[shapes.op.columns] * (not shapes.is_ragged(shapes.extents[-2]))):
        if match := _match(shapes, other, store, axes, names, whole):
            match.launch = launch
            return match
    return None


def producer_of(generic: nest.Generic, names: Names) -> tuple[Operand, Match] | None:
    """Of the right operand if it can, as that is where weights usually are."""
    shapes = Shapes(generic)
    left, right = shapes.operands
    for operand in (
        (right, left)
        if left.load.tensor is not right.load.tensor and not shapes.is_ragged(shapes.extents[-1])
        else ()
    ):
        load = operand.load
        if not is_plain(load) or not (other := _only_other_user(generic, load.tensor)):
            continue
        if len(other.stores) == 1 and not _inouts(Nest(other).loads):
            own = [
                axis
                for axis in (operand.inner, operand.outer, *shapes.batches[::-1])
                if axis in axes_of(load.result)
            ]
            axes = [(axis, shapes.extents[shapes.order.index(axis)]) for axis in own]
            if {operand.inner, operand.outer} <= {*own} and (
                match := _match(shapes, other, load, axes, names)
            ):
                return operand, match
    return None


def store_directly(generic: nest.Generic, match: Match) -> bool:
    """Let the product store what the nest would, if that only adds a bias to its result, or rounds it."""
    shapes, structure, (old,) = Shapes(generic), Nest(match.copy), generic.stores
    store, *others = structure.stores
    source, bias = without_cast(store.value), None
    for sums, row in permutations(operands_of(source, "add"), 2):
        if sums.owner in match.accesses and dtype_of(sums) == "f32":
            source, bias = sums, without_cast(row).owner
    if others or match.whole or source.owner not in match.accesses or not is_plain(store):
        return False
    own = {chain[0]: symbol(axis) for axis, chain in match.chains.items() if len(chain) == 1}
    at = substitute(store.at, own) + total(symbol(axis) for axis, chain in match.chains.items() if not chain)
    if (
        (dtype_of(source), dtype_of(store.tensor)) not in cube.CONVERSIONS
        or dtype_of(store.value) != dtype_of(store.tensor)
        or own.keys() != structure.axes(store)
        or any(len(chain) > 1 for chain in match.chains.values())
        or stride(at, shapes.op.columns) != 1
        or descends(stride(at, shapes.op.rows))
        or (bias and not _is_row(bias, own, shapes))
    ):
        return False
    build, sums = NestBuilder(old, store.line), shapes.op.result
    if isinstance(bias, nest.Load):
        place = substitute(bias.at, own)
        row = build.value(
            nest.Load, dtype_of(bias.result), symbols(place) & {*shapes.order}, bias.tensor, at=place
        )
        sums = build.map("add", sums, build.cast(row, "f32"))
    build.add(nest.Store(store.tensor, build.cast(sums, dtype_of(store.tensor)), at=at))
    generic.launch = match.launch
    match.copy.drop_all_references()
    for op in (old, match.original, match.tensor):
        erase(op)
    return True


def without_cast(value: SSAValue) -> SSAValue:
    return next(iter(operands_of(value, "cast")), value)


def _is_row(op: object, own: Mapping[str, Int], shapes: Shapes) -> bool:
    """Whether it loads floats from an input, the same for each of the product's rows."""
    if not isinstance(op, nest.Load) or not is_plain(op) or op.bits or flow.role_of(op.tensor) != "in":
        return False
    at = substitute(op.at, own)
    return (
        dtype_of(op.result) in cube.Ones.TYPES
        and axes_of(op.result) <= own.keys()
        and shapes.op.rows not in symbols(at)
        and stride(at, shapes.op.columns) == 1
    )


def _match(
    shapes: Shapes,
    other: nest.Generic,
    access: nest.Access,
    axes: list[tuple[str, Int]],
    names: Names,
    whole: str = "",
) -> Match | None:
    match = Match(other, cast(flow.Tensor, access.operands[0].owner), access.at)
    if match.find(axes, names, whole):
        cut = {chain[-1] for chain in match.chains.values() if chain}
        extents = [extent for axis, extent in Nest(match.copy).extents.items() if axis not in cut]
        batches = {own for axis in shapes.batches for own in match.chains.get(axis, ())}
        if batches <= Nest(match.copy).parallel and not (
            shapes.loop and is_ragged(shapes.loop, *extents, *map(match.within, match.accesses))
        ):
            return match
    match.copy.drop_all_references()
    return None


def _only_other_user(generic: nest.Generic, tensor: SSAValue) -> nest.Generic | None:
    """If it can run on panels: its loops must not depend on data, nor its scalar unit read any on chip."""
    users = {use.operation.parent_op() for use in tensor.uses} - {generic}
    if (
        flow.role_of(tensor) != "workspace"
        or len(users) != 1
        or not isinstance(other := users.pop(), nest.Generic)
    ):
        return None
    structure, binders = Nest(other), segments.binders(flow.kernel_of(generic))
    is_simple = not (
        structure.scatter or structure.sorts or structure.searches or structure.sequential or structure.loops
    )
    is_simple &= not any(
        getattr(each, "bits", "") or getattr(each, "last_of", None) is not None for each in structure.accesses
    )
    indices = [getattr(access, "index", None) for access in structure.accesses]
    is_simple &= all(flow.role_of(index) and index is not tensor for index in indices if index)
    is_simple &= not any(
        isinstance(binders.get(name), segments.Read) for op in structure.ops for name in names_in(op)
    )
    is_free = (
        other.when == 1 and not other.panels and not product_in(other) and other.segments == generic.segments
    )
    return other if is_simple and is_free and readings(structure, structure.whole) <= MOST_READINGS else None


def _earliest_launch(generic: nest.Generic, consumer: nest.Generic) -> int | None:
    """In which the consumer has all else that it needs, and overwrites nothing too soon."""
    own, product = Nest(consumer), Nest(generic)
    needed = {tensor for access in own.accesses for tensor in access.operands if flow.role_of(tensor)}
    updated, launch = _inouts(own.stores), generic.launch
    for other in map(Nest, nests_in(flow.kernel_of(generic))):
        stored = {store.tensor for store in other.stores if flow.role_of(store.tensor) != "out"}
        if (
            other.op is not generic
            and other.op.launch < consumer.launch
            and (stored & needed or _inouts(other.loads) & updated)
        ):
            launch = max(launch, other.op.launch // STAGES * STAGES + STAGES + 1)
    read = _inouts(product.loads)
    return None if read & updated or (read and launch > generic.launch) else launch


def _inouts(accesses: list[nest.Load] | list[nest.Store]) -> set[SSAValue]:
    return {access.operands[0] for access in accesses if flow.role_of(access.operands[0]) == "inout"}
