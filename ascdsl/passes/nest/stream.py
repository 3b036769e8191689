"""Write reductions in the form in which their rows may come in pieces: `nest.fold`.

Needs variants with tile sizes. Guarantees that every `nest.reduce` and `nest.reindex` outside a fold has its
whole row on chip, and that no `sum_high` is left. Two reductions that can finish together become one fold.
`states.py` has the state of each kind.

    %top = nest.reduce %x (function="max")           %top, %sum = nest.fold %x (init=[-inf, 0.0])
    ...                                         =>     piece { ... } combine { ... } finish { ... }
    %sum = nest.reduce %e (function="sum")

A row that is read out of order and is not on chip goes through the workspace:

    %even = nest.reindex %v (along="n", at=2*i)  =>  nest.store %v_kept, %v (at=N*m + n)
                                                     %even = nest.load %v_kept (at=N*m + 2*i, fresh=true)
"""

from collections.abc import Sequence
from itertools import cycle

from xdsl.ir import Block, SSAValue

from ascdsl.analysis.nests import dense_address
from ascdsl.analysis.stages import pairs_in
from ascdsl.analysis.variants import Variant
from ascdsl.dialects import flow, nest
from ascdsl.dialects.base import dtype_of, erase_unused, ops, type_of
from ascdsl.dialects.nest import axes_of, over
from ascdsl.dialects.nest_builder import NestBuilder, workspace
from ascdsl.passes.kernel_pass import KernelPass
from ascdsl.passes.nest import states
from ascdsl.passes.nest.rewriting import with_host_scopes
from ascdsl.passes.scope import Names, Scope
from ascdsl.symbolic.expr import substitute


class Stream(KernelPass):
    name = "stream"

    def rewrite(self, kernel: flow.Kernel) -> None:
        pieces = Names.outside(kernel.body).fresh("piece_of")
        for generic, scope in with_host_scopes(kernel):
            variant = Variant(generic)
            for load in variant.loads:
                load.once &= variant.readings == 1
            seconds = {  # for a reduction, the later one that shares its fold
                first: second
                for second, first in pairs_in(variant).items()
                if not first.reduced <= variant.held
            }
            kept: dict[SSAValue, nest.Store] = {}
            for op in ops(generic.body):
                if isinstance(op, nest.Reindex) and op.along not in variant.held:
                    kept[op.input] = kept.get(op.input) or _keep(op, variant, scope)
                    _load_kept(op, kept[op.input])
                elif isinstance(op, nest.Reduce) and op not in seconds.values() and _needs_state(op, variant):
                    as_fold(op, seconds.get(op), pieces)
            erase_unused(generic.body)


def _needs_state(op: nest.Reduce, variant: Variant) -> bool:
    return op.function == "sum_high" or not op.reduced <= variant.held


def _state_of(first: nest.Reduce, second: nest.Reduce | None) -> states.OneValue:
    if second:
        return (states.SumOfExponentials if first.function == "max" else states.SumOfSquares)(first, second)
    return (states.HighWordOfSum if first.function == "sum_high" else states.OneValue)(first)


def as_fold(first: nest.Reduce, second: nest.Reduce | None, pieces: str) -> nest.Fold:
    """Replace a reduction, and any `second` that finishes with it. `pieces` names the fold's own iterator."""
    state = _state_of(first, second)
    results = [op.result for op in (first, second) if op]
    fold = nest.Fold(
        first.input, type=[type_of(value) for value in results], var=pieces, init=tuple(state.init())
    )
    NestBuilder(first).add(fold)

    def arguments(block: Block, values: Sequence[SSAValue], *more: str) -> tuple[NestBuilder, list[SSAValue]]:
        types = [over(dtype_of(value), {*axes_of(value), *more}) for value in values]
        return NestBuilder(block, first.line), [
            block.insert_arg(each, place) for place, each in enumerate(types)
        ]

    build, (values,) = arguments(fold.piece, [first.input])
    build.add(flow.Yield(*(parts := state.piece(build, values))))
    build, stacked = arguments(fold.combine, parts, pieces)
    build.add(flow.Yield(*state.combine(build, stacked, frozenset([pieces]))))
    build, final = arguments(fold.finish, parts)
    build.add(flow.Yield(*state.finish(build, final)))
    for old, new in zip(results, fold.results, strict=True):
        new.name_hint = old.name_hint or first.function
        old.replace_all_uses_with(new)
    # The parts of a state are its results so far, unless it names them itself.
    for part, name in zip(
        final, getattr(parts, "_fields", None) or cycle(r.name_hint for r in fold.results), strict=False
    ):
        part.name_hint = name
    return fold


def _keep(op: nest.Reindex, variant: Variant, scope: Scope) -> nest.Store:
    """Store the rows that the op reads in a new workspace tensor."""
    order = [
        *(axis for axis in variant.op.on_chip if axis in variant.parallel | axes_of(op.input) - {op.along}),
        op.along,
    ]
    title = scope.names.fresh(f"{op.input.name_hint or 'row'}_kept")
    tensor = scope.add(workspace(title, dtype_of(op.input), tuple(variant.extents[axis] for axis in order)))
    return NestBuilder(op).add(nest.Store(tensor.result, op.input, at=dense_address(order, variant.extents)))


def _load_kept(op: nest.Reindex, store: nest.Store) -> None:
    at = substitute(store.at, {op.along: op.at})
    load = NestBuilder(op).value(
        nest.Load, dtype_of(op.result), axes_of(op.result), store.tensor, at=at, fresh=True
    )
    load.name_hint = op.result.name_hint
    op.result.replace_all_uses_with(load)
