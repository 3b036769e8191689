"""What the nest passes share for changing a nest."""

from collections.abc import Iterable, Iterator, Mapping

from xdsl.ir import Block, Operation, SSAValue
from xdsl.pattern_rewriter import (
    GreedyRewritePatternApplier,
    PatternRewriter,
    PatternRewriteWalker,
    RewritePattern,
)
from xdsl.rewriter import Rewriter
from xdsl.transforms.common_subexpression_elimination import cse

from ascdsl.analysis.nests import Nest, stride
from ascdsl.dialects import flow, nest
from ascdsl.dialects.base import dtype_of, erase, erase_unused, ops, shape_of, walk
from ascdsl.dialects.nest import axes_of, over
from ascdsl.dialects.nest_builder import NestBuilder
from ascdsl.dialects.products import Product
from ascdsl.passes.scope import Names, Scope
from ascdsl.symbolic.expr import Int, substitute, symbol, symbols


def apply_patterns(generic: nest.Generic, *patterns: RewritePattern) -> None:
    applier = GreedyRewritePatternApplier(list(patterns), dce_enabled=False)
    if PatternRewriteWalker(applier).rewrite_region(generic.region):
        clean_up(generic)


def replace(rewriter: PatternRewriter, op: Operation, value: SSAValue) -> None:
    """The new value takes over the author's name for the old."""
    value.name_hint = value.name_hint or op.results[0].name_hint
    rewriter.replace(op, [], [value])


def with_host_scopes(kernel: flow.Kernel) -> Iterator[tuple[nest.Generic, Scope]]:
    """Each nest, with a scope whose ops then go in front of it. Exclusive branches may reuse names."""
    names = Names.outside(kernel.body)

    def within(block: Block) -> Iterator[tuple[nest.Generic, Scope]]:
        scope = Scope(written := Block(), names)
        for op in ops(block):
            if isinstance(op, nest.Generic):
                yield op, scope
                block.insert_ops_before([written.detach_op(new) for new in ops(written)], op)
            elif isinstance(op, flow.If):
                for branch in names.exclusive(2):
                    yield from within(op.regions[branch].block)

    return within(kernel.body)


def clean_up(generic: nest.Generic) -> None:
    erase_unused(generic.body)
    cse(generic)


def reorder_iterators(generic: nest.Generic, order: Iterable[str]) -> None:
    """Declare these first, in this order."""
    iterators = {iterator.var: iterator for iterator in generic.iterators}
    for name in reversed(list(order)):
        generic.body.detach_op(iterators[name])
        assert generic.body.first_op is not None
        generic.body.insert_op_before(iterators[name], generic.body.first_op)


def rename_iterators(generic: nest.Generic, new_names: Mapping[str, str]) -> None:
    _substitute(generic, {old: symbol(new) for old, new in new_names.items()})
    for op in walk(generic.body):
        for field in ("var", "along", *("rows", "columns") * isinstance(op, Product)):
            if (old := getattr(op, field, "")) in new_names:
                setattr(op, field, new_names[old])


def _substitute(generic: nest.Generic, meanings: Mapping[str, Int]) -> None:
    """In addresses and shapes. An iterator that becomes a number leaves the shapes."""
    for op in walk(generic.body):
        if not isinstance(op, nest.Iterator):
            op.map_expressions(lambda value: substitute(value, meanings))
        for value in (*op.results, *(argument for region in op.regions for argument in region.block.args)):
            if not axes_of(value).isdisjoint(meanings):
                axes = (name for axis in shape_of(value) for name in symbols(substitute(axis, meanings)))
                Rewriter.replace_value_with_new_type(value, over(dtype_of(value), axes))


def remove_iterator(generic: nest.Generic, name: str, known: Mapping[str, Int]) -> None:
    """Take an iterator to be 0. In addresses, the `known` names get their values too."""
    erase(next(iterator for iterator in generic.iterators if iterator.var == name))
    _substitute(generic, {**known, name: 0})
    for op in walk(generic.body):
        if isinstance(op, nest.Reduce | nest.Map) and op.operands[0].type == op.result.type:
            value = op.operands[0]
            if op.function == "sum_high":
                op.result.replace_all_uses_with(NestBuilder(op).map("shift_right", value, 31))
            elif isinstance(op, nest.Reduce) or op.function == "broadcast":
                op.result.replace_all_uses_with(value)
        elif isinstance(op, nest.Scan) and op.along == name:
            op.result.replace_all_uses_with(op.input)
        elif isinstance(op, nest.Iota) and not axes_of(op.result):
            op.result.replace_all_uses_with(NestBuilder(op).constant(op.at, "i32"))
    clean_up(generic)


def merge_iterators(generic: nest.Generic) -> None:
    """Make one iterator of each two neighbours that every op treats as one."""
    structure = Nest(generic)
    for place in reversed(range(len(structure.order) - 1)):
        outer, inner = structure.order[place : place + 2]
        if _act_as_one(structure, outer, inner):
            for access in structure.accesses:
                access.masks = tuple(_over_both(structure, mask, outer, inner) for mask in access.masks)
            next(op for op in generic.iterators if op.var == inner).extent = structure.count((outer, inner))
            remove_iterator(generic, outer, {})
            structure = Nest(generic)


def _over_both(structure: Nest, mask: tuple[Int, Int], outer: str, inner: str) -> tuple[Int, Int]:
    """A mask that leaves out whole rows, as one that counts their elements."""
    (position, limit), length = mask, structure.extents[inner]
    if structure.axes_in(position) != {outer}:
        return mask
    return position * length + symbol(inner), limit * length


def _act_as_one(structure: Nest, outer: str, inner: str) -> bool:
    if structure.kinds[outer] != structure.kinds[inner] or outer in structure.sequential:
        return False
    addresses: list[Int] = []
    for access in structure.accesses:
        addresses += access.addresses[: len(access.addresses) - len(access.masks)]
        addresses += [_over_both(structure, mask, outer, inner)[0] for mask in access.masks]
    for op in structure.ops:
        addresses += [op.at] if isinstance(op, nest.Iota | nest.Reindex) else []
        if isinstance(op, nest.Reindex | nest.Scatter | nest.Scan | nest.Sort) and op.along in (outer, inner):
            return False
        if isinstance(op, Product) and (
            outer in (op.rows, op.columns)
            or any(load.strip for load in op.loads if inner in axes_of(load.result))
        ):
            return False
    together = all((outer in axes) == (inner in axes) for axes in map(axes_of, structure.values))
    extent = structure.extents[inner]
    return together and all(stride(at, outer) == stride(at, inner) * extent for at in addresses)
