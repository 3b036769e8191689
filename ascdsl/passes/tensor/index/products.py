"""A matrix product, as a nest of its own from two operands in memory to the workspace."""

from __future__ import annotations

from typing import TYPE_CHECKING

from xdsl.ir import SSAValue

from ascdsl.analysis.indices.domains import Position, Refine
from ascdsl.analysis.nests import stride
from ascdsl.dialects import flow, nest, tensor
from ascdsl.dialects.base import Shape, dtype_of, producer, shape_of
from ascdsl.dialects.products import Product, inner_axis
from ascdsl.dtypes import fractal_of
from ascdsl.passes.tensor.index.requests import Request, Steps, element_at, plain_load
from ascdsl.symbolic.expr import Int, ceildiv, constant, substitute, symbol

if TYPE_CHECKING:
    from ascdsl.passes.tensor.index.elements import Indexer

_ADDRESSES = tensor.Broadcast | tensor.Reshape | tensor.Slice | tensor.Transpose | tensor.Take


def product_of(indexer: Indexer, op: tensor.Matmul) -> Steps[tuple[SSAValue, Int]]:
    """Its element, over iterators that nothing else uses, and the address of that in its workspace tensor."""
    *batch, rows, columns = shape = shape_of(op.result)
    iterators = indexer.iterators
    batches = [None if extent == 1 else iterators.new(extent) for extent in batch]
    m, n, k = map(iterators.new, (rows, columns, shape_of(op.left)[-1]))
    left = yield from _operand(indexer, op.left, batches, (m, k), k)
    right = yield from _operand(indexer, op.right, batches, (k, n), k)
    indexer.build.line = op.line
    axes = [*filter(None, batches), m, n]
    value = indexer.build.value(Product, dtype_of(op.result), axes, left, right, rows=m, columns=n, along=k)
    index = (*(symbol(axis) if axis else 0 for axis in batches), symbol(m), symbol(n))
    return value, indexer.segments.kept_at(op.result, Position(index, shape))


def _operand(
    indexer: Indexer, value: SSAValue, batches: list[str | None], own: tuple[str, str], summed: str
) -> Steps[SSAValue]:
    """A load that a cube core can do. If none can, an earlier nest leaves the value in the workspace."""
    batch = tuple(
        symbol(axis) if axis and n != 1 else 0 for axis, n in zip(batches, shape_of(value), strict=False)
    )
    request = element_at(value, *batch, *map(symbol, own))
    source, is_turned = producer(value), False
    while isinstance(source, _ADDRESSES):
        is_turned ^= isinstance(source, tensor.Transpose) and source.order[-1] != len(source.order) - 1
        source = producer(source.input)
    try:
        if (
            isinstance(source, tensor.Read)
            and isinstance(op := source.input.owner, flow.Tensor)
            and op.matrix
        ):
            load = yield from _fractals(indexer, value, batch, own, is_turned)
        else:  # what the vector cores compute is in memory only if it is kept there anyway
            is_stored = isinstance(source, tensor.Read | tensor.Matmul) or source.result in indexer.kept
            load = (yield from _row_major(indexer, request, own, summed)) if is_stored else None
    except Refine:
        load = None
    if load:
        return load
    if isinstance(view := producer(value), tensor.Transpose) and view.order[-2:] == (
        len(batch) + 1,
        len(batch),
    ):
        _, position = request  # the cube core transposes for nothing
        return indexer.from_workspace(
            *element_at(
                view.input, *(position.index[view.order.index(axis)] for axis in range(len(view.order)))
            )
        )
    return indexer.from_workspace(*request)


def _row_major(
    indexer: Indexer, request: Request, own: tuple[str, str], summed: str
) -> Steps[SSAValue | None]:
    """It may be looked up by an index for each matrix, such as an adapter's number."""
    element = yield request
    if not isinstance(load := element.owner, nest.Load) or load.masks or load.bits or load.page:
        return None
    if load.index and not (
        flow.role_of(load.index)
        and constant(load.fill) == 0
        and indexer.iterators.used_in(load.index_at).isdisjoint(own)
    ):
        return None
    (kept,) = set(own) - {summed}
    return element if inner_axis(load, kept, summed, indexer.iterators.extents) else None


def _fractals(
    indexer: Indexer, value: SSAValue, batch: Shape, own: tuple[str, str], is_turned: bool
) -> Steps[SSAValue | None]:
    """Asks for the element at a fractal and a place in it, which has an affine address."""
    iterators, sides = indexer.iterators, fractal_of(dtype_of(value))
    down, across = own[::-1] if is_turned else own
    parts = {
        axis: (iterators.new(ceildiv(iterators.extents[axis], side)), iterators.new(side), side)
        for axis, side in zip((down, across), sides, strict=True)
    }
    index = (side * symbol(outer) + symbol(inner) for outer, inner, side in map(parts.__getitem__, own))
    element = yield element_at(value, *batch, *index)
    if not isinstance(load := element.owner, nest.Load) or not plain_load(element):
        return None
    (fractal, row, height), (strip, column, width) = parts[down], parts[across]
    if [stride(load.at, axis) for axis in (fractal, row, column)] != [height * width, width, 1]:
        return None
    at = substitute(load.at, {fractal: 0, strip: 0, row: symbol(down), column: symbol(across)})
    return indexer.load(dtype_of(value), load.tensor, at=at, strip=stride(load.at, strip))
