"""What makes a whole nest legal, beyond each op alone: its iterators must allow for what its ops do."""

from typing import cast

from ascdsl.dialects import cube, flow, nest, products, segments
from ascdsl.dialects.base import dtype_of, ops, walk
from ascdsl.dialects.nest import Axes, axes_of, over
from ascdsl.symbolic.expr import divide, symbol, symbols


def check_nest(generic: nest.Generic) -> None:
    """Each op must have passed its own verifier."""
    names = frozenset(op.var for op in generic.iterators)
    for iterator in generic.iterators:
        iterator.expect(not symbols(iterator.extent) & names, "an extent cannot depend on an iterator")
    loop = segments.binders(flow.kernel_of(generic)).get(generic.segments) if generic.segments else None
    generic.expect(
        isinstance(loop, segments.NestLoop) or (not generic.segments and generic.takes == "each"),
        "'segments' must name a nest.segments",
    )
    generic.expect(generic.takes != "long" or getattr(loop, "chunks", ""), "its loop must name the chunks")
    with_pieces = names | {op.var for op in generic.body.ops if isinstance(op, nest.Fold)}
    for op in walk(generic.body):
        for value in (*op.results, *(arg for region in op.regions for arg in region.block.args)):
            in_order = value.type == over(dtype_of(value), axes_of(value) & with_pieces)
            op.expect(in_order, "a shape must list iterators, in alphabetical order")
        if isinstance(op, nest.NestOp):
            op.check_iterators(names)
    generic.expect(
        not generic.variant or (generic.fused and {*generic.on_chip} == names),
        "a variant is fused, and all on chip",
    )
    if generic.crossing == "sorted":
        _check_sorted(generic)
    generic.expect(not generic.panels or products.panels_of(generic), "'panels' must name a nest.panels")
    if (product := products.product_in(generic)) and generic.fused:
        _check_product(generic, product)
    generic.expect(
        (generic.crossing == "cube") == bool(product and generic.panels),
        "only a product on panels crosses by 'cube'",
    )
    if generic.fused:
        _check_kinds(generic, names)


def _check_sorted(generic: nest.Generic) -> None:
    sorts = [op for op in generic.body.ops if isinstance(op, nest.Sort)]
    generic.expect(len({op.ordering for op in sorts}) == 1, "needs one sort")
    for op in ops(generic.body):
        if isinstance(op, nest.Access) and op.rows is None and not op.masks:
            along = {sorts[0].along, *sorts[0].ranks} & axes_of(op.element)
            is_dense = all(divide(op.at, symbol(axis))[0] == 1 for axis in along)
            op.expect(
                is_dense and (op.results or op.element.owner in sorts), "must copy a dense row of the sort"
            )
        else:
            op.expect(isinstance(op, nest.Iterator | nest.Sort), "cannot stand in a nest that is 'sorted'")


def _check_product(generic: nest.Generic, product: products.Product) -> None:
    legal, sums = {product, *(operand.owner for operand in product.operands)}, product.result
    if bias := products.bias_of(product):
        is_row = product.rows not in axes_of(bias.result) and divide(bias.at, symbol(product.columns))[0] == 1
        is_plain = bias.rows is None and not bias.masks and dtype_of(bias.result) in cube.Ones.TYPES
        bias.expect(is_row and is_plain, "a product's bias is a plain row of floats")
        add = cast(nest.Map, sums.get_user_of_unique_use())
        product.expect(add, "only its sum with the bias may be used")
        legal, sums = legal | {bias, add, add.operands[1].owner}, add.result
    rounded = {
        op.result
        for op in ops(generic.body)
        if isinstance(op, nest.Map) and op.function == "cast" and op.operands[0] is sums
    }
    for op in ops(generic.body):
        is_store = (
            isinstance(op, nest.Store) and op.value in {sums, *rounded} and op.rows is None and not op.masks
        )
        op.expect(
            is_store or op in legal or isinstance(op, nest.Iterator) or rounded.intersection(op.results),
            "cannot stand in the nest of a product, which loads, multiplies, adds a bias, rounds and stores",
        )


def _check_kinds(generic: nest.Generic, names: Axes) -> None:
    """Inside the loops over the parallel iterators, each group of the others gets loops of its own.

    So the iterators that an op crosses must be one whole group, and no two groups may overlap.
    """
    parallel, whole, sequential = (
        frozenset(op.var for op in generic.iterators if op.kind == kind)
        for kind in ("parallel", "whole", "sequential")
    )
    outer, groups = parallel | whole, {sequential} - {frozenset()}
    for op in (walk if generic.has_loop else ops)(generic.body):
        if isinstance(op, nest.Store):
            op.expect(not op.combine, "a fused nest has no store that combines")
            crossed = op.used_iterators(names) - outer
            op.expect(parallel <= op.used_iterators(names), "must run along every parallel iterator")
        elif isinstance(op, nest.Reduce | nest.Fold | nest.Search | nest.Reindex | nest.Scan | nest.Sort):
            crossed = (
                frozenset([op.along]) if isinstance(op, nest.Reindex | nest.Scan | nest.Sort) else op.reduced
            ) - whole
            op.expect(not crossed & (parallel | sequential), "crosses a parallel or sequential iterator")
            op.expect(
                not crossed or axes_of(op.input) - crossed <= outer,
                "must cross all of a row, or only whole iterators",
            )
        else:
            continue
        is_new_group = not sequential and not any(crossed & group for group in groups)
        op.expect(
            not crossed or crossed in groups or is_new_group,
            "crosses only some of the iterators that another op does",
        )
        groups |= {crossed} - {frozenset()}
