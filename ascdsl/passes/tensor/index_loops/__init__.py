"""Make one nest of each part that has a loop, which keeps the carried values on chip.

Needs the parts of `outline-loops`. Guarantees a fused nest for each with a loop, and leaves the others to
`index`, whose way of finding addresses it uses.

A tile goes through all trips by itself. So an iterator is parallel only if nothing crosses it: no reduction
runs along it, every store does, and each position along it has its own part of every tensor that is updated.
The others are whole.

    %last = tensor.loop %first (var="t") with %h {        %last = nest.loop %first (var="t") with %h {
      %step = tensor.slice %all (starts=[t, 0])      =>     %step = nest.load %x : f32[d] (at=D*t + d)
      ...                                                   ...
    }                                                     }
    tensor.write %y, %last                                nest.store %y, %last (at=d)
"""

from collections.abc import Iterable, Sequence

from ascdsl.analysis.nests import Nest
from ascdsl.dialects import flow, nest, tensor
from ascdsl.dialects.base import Shape, erase, erase_unused, ops, walk
from ascdsl.dialects.nest import Axes, axes_of
from ascdsl.dialects.nest_builder import declare
from ascdsl.errors import AscError
from ascdsl.passes.kernel_pass import KernelPass
from ascdsl.passes.scope import Names
from ascdsl.passes.tensor.index import margins_of
from ascdsl.passes.tensor.index.interleaving import even_out_interleaved
from ascdsl.passes.tensor.index_loops.carried import LoopIndexer, Split
from ascdsl.passes.tensor.index_loops.limits import OffChip, check_nest_ops, check_primitives
from ascdsl.passes.tensor.index_loops.order import in_program_order
from ascdsl.symbolic.expr import Int, symbols

__all__ = ["IndexLoops", "OffChip", "nest_of_loop"]

MOST_SPLITS = 8


class IndexLoops(KernelPass):
    name = "index-loops"

    def rewrite(self, kernel: flow.Kernel) -> None:
        if not any(isinstance(op, tensor.Loop) for op in kernel.body.ops):
            return
        erase_unused(kernel.body)
        even_out_interleaved(kernel)
        try:
            generic = nest_of_loop(kernel, Names.outside(kernel.body), margins_of(kernel))
        except OffChip as refusal:
            message = f"a loop of '{kernel.title}' needs the pass 'outline-loops' first: {refusal.why}"
            raise AscError(message) from None
        for op in reversed(ops(kernel.body)):
            if op.dialect_name() == "tensor":
                erase(op)
        kernel.body.add_op(generic)


def nest_of_loop(kernel: flow.Kernel, names: Names, margins: Sequence[Int]) -> nest.Generic:
    """It uses the kernel's tensors, but is not added to it. Raises `OffChip` if there is none."""
    check_primitives(kernel)
    loops = [op for op in walk(kernel.body) if isinstance(op, flow.Counted)]
    factors: dict[Int, Shape] = {}
    for _ in range(MOST_SPLITS):
        indexer = LoopIndexer(
            kernel, Names(set(names.taken)), [*margins, *(op.margin for op in loops)], factors
        )
        try:
            indexer.index_all()
            generic = in_program_order(indexer)
        except Split as split:
            factors[split.extent] = split.factors
            continue
        finally:
            indexer.generic.drop_all_references()
        _declare_iterators(generic, indexer, frozenset(op.var for op in loops))
        return generic
    raise OffChip("its views cut one axis in several ways")


def _declare_iterators(generic: nest.Generic, indexer: LoopIndexer, varying: Axes) -> None:
    declare(generic, indexer.iterators.extents, {})
    structure = Nest(generic)
    used = frozenset().union(*map(axes_of, structure.values), *map(structure.axes, structure.stores))
    parallel = (
        used.intersection(*map(structure.axes, structure.stores)) - structure.reduced - structure.scanned
    )
    for target, places in indexer.places.items():
        if flow.role_of(target) == "inout":
            parallel = frozenset(axis for axis in parallel if _is_own(axis, places, varying))
    for iterator in generic.iterators:
        iterator.kind = "parallel" if iterator.var in parallel else "whole"
        if iterator.var not in used:
            generic.body.erase_op(iterator)
    check_nest_ops(Nest(generic), varying)


def _is_own(axis: str, places: Iterable[Sequence[Int | None]], varying: Axes) -> bool:
    """Whether two positions along it never touch one element, because of some dimension of the tensor.

    Every access must have the same index there, on every trip. A store's has a value for each point.
    """
    agreed = (first for first, *others in zip(*places, strict=True) if {first}.issuperset(others))
    return any(
        axis in symbols(index) and varying.isdisjoint(symbols(index)) for index in filter(None, agreed)
    )
