"""Remove the barriers that no execution needs.

Needs a folded, synchronised program. `synchronize` knows only which buffers an instruction uses. Once
every extent is fixed, the very bytes are known, and so is each loop's number of trips. Guarantees that a V
or MTE2 barrier that stays is the only one between two instructions that would race, for some value of the
run-time scalars and indices. With any extent left open, the pass does nothing.

    vec.Abs %a, %a (count=64)                      vec.Abs %a, %a (count=64)
    vec.barrier                             ->     vec.Abs %a, %a (at=[64, 64], count=64)
    vec.Abs %a, %a (at=[64, 64], count=64)
"""

from ascdsl.dialects import flow, vec
from ascdsl.dialects.base import erase, walk
from ascdsl.passes.kernel_pass import KernelPass
from ascdsl.passes.vec.prune_barriers.hazards import PRUNED_PIPES, Hazards
from ascdsl.passes.vec.prune_barriers.paths import Paths


class PruneBarriers(KernelPass):
    name = "prune-barriers"

    def rewrite(self, kernel: flow.Kernel) -> None:
        parameters = [op for op in kernel.parameters if isinstance(op, flow.Parameter)]
        if any(op.fixed is None and op.kind in ("extent", "dim") for op in parameters):
            return
        for task in kernel.tasks:
            hazards = Hazards()
            Paths(task, hazards).follow(task.cores if isinstance(task.cores, int) else kernel.max_cores)
            _prune(task, hazards.needs)


def _prune(task: flow.Task, needs: set[frozenset[vec.Barrier]]) -> None:
    """Each need must keep one of its barriers. Those in the deepest loops are the first to go."""
    barriers = [op for op in walk(task.body) if isinstance(op, vec.Barrier) and op.pipe in PRUNED_PIPES]
    left = [set(need) for need in needs]
    for barrier in sorted(barriers, key=_loops_around, reverse=True):
        if {barrier} not in left:
            for need in left:
                need.discard(barrier)
            erase(barrier)


def _loops_around(op: vec.Barrier) -> int:
    count, parent = 0, op.parent_op()
    while parent is not None:
        count, parent = count + isinstance(parent, flow.For), parent.parent_op()
    return count
