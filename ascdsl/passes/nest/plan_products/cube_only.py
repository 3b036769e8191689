"""What lets a kernel do without vector cores, whose launch beside the cube cores takes microseconds more.

Its products must store their results themselves. Two small jobs are then left, and each becomes a product:
the zeros of rows in no segment, and the sum of the parts of a split summed axis.
"""

from collections.abc import Sequence
from typing import NamedTuple

from ascdsl.analysis.nests import Nest, descends, is_constant, is_plain, operands_of, stride
from ascdsl.analysis.products import Shapes
from ascdsl.analysis.segments import is_ragged, loop_of
from ascdsl.dialects import cube, nest
from ascdsl.dialects.base import dtype_of
from ascdsl.dialects.nest_builder import NestBuilder, declare
from ascdsl.dialects.products import Product, product_in
from ascdsl.passes.scope import Names
from ascdsl.symbolic.expr import Int, divide, real, substitute, symbol


class Rows(NamedTuple):
    """Of a tensor, which a nest sets to zero."""

    store: nest.Store
    rows: Int
    length: Int
    first: Int
    pitch: Int


def needs_no_vector_core(nests: Sequence[nest.Generic]) -> bool:
    return all(
        dtype_of(op.result) == "f32" if (op := product_in(each)) else zeroed_rows(each) is not None
        for each in nests
    )


def zeroed_rows(generic: nest.Generic) -> Rows | None:
    """Those outside all segments, if that is all that the nest does."""
    structure, loop = Nest(generic), loop_of(generic)
    if loop is None or not loop.outside or len(structure.stores) != 1 or len(structure.order) not in (1, 2):
        return None
    (store,), (*outer, inner) = structure.stores, structure.order
    is_zero = is_constant(next(iter(operands_of(store.value, "cast")), store.value), real(0.0))
    count, length, pitch = (
        structure.count(outer),
        structure.extents[inner],
        stride(store.at, structure.order[0]),
    )
    if not outer:  # `arrange` has merged the rows with their elements
        (length, rest), count = divide(length, symbol(loop.length)), symbol(loop.length)
        is_zero, pitch = is_zero and rest == 0, length
    is_legal = ("f32", dtype_of(store.tensor)) in cube.CONVERSIONS and is_plain(store)
    if (
        not is_zero
        or not is_legal
        or stride(store.at, inner) != 1
        or descends(pitch)
        or is_ragged(loop, pitch)
    ):
        return None
    return Rows(store, count, length, structure.origin(store.at), pitch)


def product_of_zeros(generic: nest.Generic, rows: Rows, names: Names) -> nest.Generic:
    new = nest.Generic(fused=True, launch=generic.launch, why=generic.why, segments=generic.segments)
    m, n, k = map(names.fresh, ("row", "column", "once"))
    declare(new, {m: rows.rows, n: rows.length, k: 1}, {k: "reducing"})
    build, tensor = NestBuilder(new.body, rows.store.line), rows.store.tensor
    zeros = build.value(Product, "f32", (m, n), *map(build.constant, (1.0, 0.0)), rows=m, columns=n, along=k)
    at = rows.first + rows.pitch * symbol(m) + symbol(n)
    build.add(nest.Store(tensor, build.cast(zeros, dtype_of(tensor)), at=at))
    return new


def sum_as_product(
    adding: nest.Generic, shapes: Shapes, store: nest.Store, partial: nest.Store, parts: Int, names: Names
) -> None:
    """A row of ones times the parts, each as a row. The result's rows are batches, unless they are dense."""
    m, n, extents = (
        shapes.op.rows,
        shapes.op.columns,
        dict(zip(shapes.order[:-1], shapes.extents, strict=False)),
    )
    row, part, places = names.fresh("row"), names.fresh("part"), (store.at, partial.at)
    if all(stride(at, m) == extents[n] for at in places):
        extents[n] *= extents.pop(m)
        places = substitute(store.at, {m: 0}), substitute(partial.at, {m: 0})
    columns = extents.pop(n)
    declare(adding, extents | {row: 1, n: columns, part: parts}, {part: "reducing"})
    build, axes = NestBuilder(adding.body, shapes.op.line), {*extents, n}
    at = places[1] + partial.chunk_stride * symbol(part)
    terms = build.value(nest.Load, "f32", axes | {part}, partial.tensor, at=at)
    sums = build.value(
        Product, "f32", axes | {row}, build.constant(1.0), terms, rows=row, columns=n, along=part
    )
    build.add(nest.Store(store.tensor, build.cast(sums, dtype_of(store.tensor)), at=places[0] + symbol(row)))
