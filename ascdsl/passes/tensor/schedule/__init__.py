"""Turn tensor primitives into tasks over tiles, and a tiling function that picks among them.

Needs the primitives that `simplify` leaves. Guarantees that every output element is written by exactly
one tile of one task, for all extents. It knows iteration structures only, never operators:

    indexing   each output element as a term over loop axes; views become addresses
    nests      terms grouped into loop nests; what cannot be fused goes through the workspace
    axes       each nest's axes ordered and merged
    variants   the ways to run a nest
    choice     host code that picks among them
    sizing     host code that picks cores and tile sizes
    tasks      the loops of one variant, and `writer` the tile ops inside them

Before:  %s = tensor.reduce %x : f32[M, 1] (function="sum", axes=[1])
After:   flow.if (<a row fits>) { flow.task { flow.for { tile.load; tile.reduce; tile.store } } }
         else { <tasks that stream a row in pieces> }
"""

from xdsl.ir import Block

from ascdsl.dialects import flow, migration
from ascdsl.dialects.base import erase, ops
from ascdsl.passes.kernel_pass import KernelPass
from ascdsl.passes.scope import Names, Scope
from ascdsl.passes.tensor.schedule.axes import arrange
from ascdsl.passes.tensor.schedule.choice import choose
from ascdsl.passes.tensor.schedule.indexing import Indexer, Unaligned
from ascdsl.passes.tensor.schedule.nests import Nest, form_nests
from ascdsl.passes.tensor.schedule.sizing import Sizer
from ascdsl.passes.tensor.schedule.tasks import launches_of, write_tasks
from ascdsl.passes.tensor.schedule.terms import Graph
from ascdsl.passes.tensor.schedule.variants import Variant, variants_of
from ascdsl.symbolic.expr import either, lt


class Schedule(KernelPass):
    name = "schedule"

    def rewrite(self, kernel: flow.Kernel) -> None:
        maths = [op for op in ops(kernel.body) if op.dialect_name() == "tensor"]
        graph, nests = _find_nests(kernel)
        for op in reversed(maths):
            erase(op)
        kernel.body.add_ops(graph.workspaces)

        names = Names.outside(kernel.body)
        launch = 0
        for level in sorted({nest.level for nest in nests}):
            planned = [(nest, variants_of(nest)) for nest in nests if nest.level == level]
            for nest, variants in planned:
                has_work = either(*(lt(0, graph.count(store.axes)) for store in nest.stores))
                guard = flow.If(condition=has_work)
                _write_variants(kernel, guard.body, names, variants, launch)
                kernel.body.add_op(guard)
            launch += max(launches_of(variant) for _, variants in planned for variant in variants)
        migration._carry_variables(kernel)


def _find_nests(kernel: flow.Kernel) -> tuple[Graph, list[Nest]]:
    unpacked_apart: set[int] = set()
    while True:
        graph = Graph(Names.outside(kernel.body))
        try:
            stores = Indexer(graph, unpacked_apart).stores_of(kernel)
            return graph, [arrange(nest) for nest in form_nests(graph, stores)]
        except Unaligned as problem:
            unpacked_apart.add(problem.origin)


def _write_variants(
    kernel: flow.Kernel, block: Block, names: Names, variants: list[Variant], launch: int
) -> None:
    """An if-else chain with a branch for each variant."""
    choices = choose(kernel, Scope(block, names), variants)
    for index in names.exclusive(len(choices)):
        condition, candidate = choices[index]
        block.add_op(branch := flow.If(condition=condition))
        scope = Scope(branch.body, names)
        write_tasks(scope, candidate.variant, Sizer(kernel, scope, candidate).sizes(), launch)
        block = branch.otherwise
