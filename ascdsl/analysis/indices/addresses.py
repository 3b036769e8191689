"""The address of an element in device memory, whether its tensor is dense or has strides."""

from typing import Any, cast

from xdsl.ir import SSAValue

from ascdsl.analysis.indices.domains import Iterators, Position, Refine
from ascdsl.analysis.nests import stride
from ascdsl.dialects import flow
from ascdsl.dialects.base import Shape, shape_of
from ascdsl.dialects.strides import cuts_of, runs_of
from ascdsl.errors import AscError
from ascdsl.symbolic.expr import Int, Symbol, divide, product, substitute, symbol, total


def address_of(iterators: Iterators, tensor: SSAValue, position: Position) -> Int | None:
    """None if it cannot be affine. Raises `Refine` if splitting a loop would make it so."""
    op = cast(flow.Tensor, tensor.owner)
    if not op.strides:
        return position.flat
    counts, strides = runs_of(op, shape_of(tensor))
    parted = _with_pack_parted(iterators, op, position)
    index = parted and _regrouped(iterators, parted, counts)
    return total(at * step for at, step in zip(index, strides, strict=True)) if index else None


def store_address(iterators: Iterators, tensor: SSAValue, index: Shape) -> Int:
    """A store cannot go by way of the workspace, as a load can."""
    if (address := address_of(iterators, tensor, Position(index, shape_of(tensor)))) is None:
        raise unaddressable(tensor)
    return address


def row_fields(iterators: Iterators, tensor: SSAValue, shape: Shape, within: Shape) -> dict[str, Any] | None:
    """The fields of an access to an element of a row, if the tensor is seen in this shape.

    Rows that are not evenly spaced come in pages. None if that will not do either.
    """
    if not cast(flow.Tensor, tensor.owner).strides:
        return {"at": Position(within, shape[1:]).flat, "row_stride": product(shape[1:])}
    stored, row = shape_of(tensor), iterators.new(shape[0])
    if shape[1:] == stored[2:] and len(stored) > 1:
        return _in_pages(iterators, tensor, stored[:2], within, shape[1:])
    try:
        address = address_of(iterators, tensor, Position((symbol(row), *within), shape))
    except Refine as how:
        if how.axis != row:
            raise
        return _in_pages(iterators, tensor, (shape[0] // how.at, how.at), within, shape[1:])
    return (
        None if address is None else {"at": substitute(address, {row: 0}), "row_stride": stride(address, row)}
    )


def _in_pages(
    iterators: Iterators, tensor: SSAValue, pages: Shape, within: Shape, row_shape: Shape
) -> dict[str, Any] | None:
    """`pages` is how many there are, and how many rows each has."""
    page, row = map(iterators.new, pages)
    try:
        address = address_of(
            iterators, tensor, Position((symbol(page), symbol(row), *within), pages + row_shape)
        )
    except Refine as how:
        if how.axis not in (page, row):
            raise
        return None
    if address is None:
        return None
    fields = {"at": substitute(address, {page: 0, row: 0}), "row_stride": stride(address, row)}
    is_even = stride(address, page) == pages[1] * stride(address, row)
    return fields if is_even else fields | {"page": (pages[1], stride(address, page))}


def unaddressable(tensor: SSAValue) -> AscError:
    op = cast(flow.Tensor, tensor.owner)
    message = f"the axes of the pack in '{op.title}' do not merge, so this store has no address"
    return AscError(message, flow.kernel_of(op).place(op.line))


def _regrouped(iterators: Iterators, position: Position, extents: Shape) -> Shape | None:
    """The index in another shape of the same size. Where axes only merge, that needs no proof."""
    index, shape = position.index, position.shape
    if len(extents) == 1 or shape == extents:
        return index if shape == extents else (position.flat,)
    for place in reversed(range(len(shape) + 1)):
        if product(shape[place:]) == extents[-1] or product(shape[:place]) == product(extents[:-1]):
            outer = _regrouped(iterators, Position(index[:place], shape[:place]), extents[:-1])
            return outer and (*outer, Position(index[place:], shape[place:]).flat)
    return iterators.index_in(position, extents)


def _with_pack_parted(iterators: Iterators, tensor: flow.Tensor, position: Position) -> Position | None:
    """The position in a shape that has an axis for each part of the pack."""
    if not (cuts := [cut for cut in cuts_of(tensor) if cut.period != 1]):
        return position
    shape, axis = shape_of(tensor.result), cuts[0].axis
    if len(cuts) == 1 and position.shape[axis : axis + 2] == (shape[axis] // cuts[0].period, cuts[0].period):
        return position
    if (index := _regrouped(iterators, position, shape)) is None:
        return None
    before, at, after, left = index[:axis], index[axis], index[axis + 1 :], shape[axis]
    parts: list[tuple[Int, Int]] = []
    inner: Int = 1
    for cut in reversed(cuts):
        count = cut.period // inner
        outer, rest = divide(at, count)
        if not (rest == 0 or iterators.within(rest, count)):
            if isinstance(at, Symbol) and iterators.extents.get(at.name) == left:
                raise Refine(at.name, count)
            return None
        parts.insert(0, (rest, count))
        at, left, inner = outer, left // count, cut.period
    positions, counts = zip((at, shape[axis] // inner), *parts, strict=True)
    return Position((*before, *positions, *after), (*shape[:axis], *counts, *shape[axis + 1 :]))
