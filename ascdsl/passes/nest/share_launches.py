"""Let the nests before and after a matrix product share its launch, with a barrier between them.

A launch of both kinds of core costs several times what a barrier does. But an entry holds the code and the
arguments of all that may run in it, so only the usual variants join, and only a few phases.

Needs variants, after `split`. Guarantees the same order. No scalar unit reads what an earlier phase of its
launch has written, since its cache might not see that.

    nest.generic (variant="product")                      nest.generic (variant="product")
    nest.generic (variant="rows", launch=1)         =>    nest.generic (variant="rows", phase=1)
    nest.generic (variant="streamed rows", launch=1)      nest.generic (variant="streamed rows", launch=1)
"""

from collections import defaultdict
from collections.abc import Iterable

from xdsl.ir import SSAValue

from ascdsl.analysis.nests import Nest, nests_in
from ascdsl.analysis.segments import names_in
from ascdsl.dialects import flow, nest, segments
from ascdsl.dialects.products import panels_of
from ascdsl.passes.kernel_pass import KernelPass
from ascdsl.passes.nest.separate_launches import is_usual

MOST_PHASES = 6


class ShareLaunches(KernelPass):
    name = "share-launches"

    def rewrite(self, kernel: flow.Kernel) -> None:
        if all(generic.crossing == "cube" for generic in nests_in(kernel)):  # a barrier needs both kinds
            return
        launches: dict[int, list[nest.Generic]] = defaultdict(list)
        for generic in sorted(nests_in(kernel), key=lambda each: each.launch):
            launches[generic.launch].append(generic)
        phases: list[list[nest.Generic]] = []  # of the launch that is being filled
        earlier: list[nest.Generic] = []  # the usual variants of the launch before, if no product has them
        for number, variants in launches.items():
            usual = list(filter(is_usual, variants))
            if not phases or len(phases) == MOST_PHASES or not _may_follow(phases, usual):
                phases = []
                if not any(each.crossing == "cube" for each in variants):
                    earlier = usual
                    continue
                phases, first = [earlier] * bool(earlier and _may_follow([earlier], usual)), number
            phases, earlier = [*phases, usual], []
            for phase, members in enumerate(phases):
                for generic in members:
                    generic.launch, generic.phase = first, phase
            if len(usual) < len(variants):  # whatever comes next must wait for the others too
                phases = []


def _may_follow(phases: list[list[nest.Generic]], later: Iterable[nest.Generic]) -> bool:
    stored = {store.tensor for phase in phases for generic in phase for store in generic.stores}
    return all(stored.isdisjoint(_read_by_scalar_unit(generic)) for generic in later)


def _read_by_scalar_unit(generic: nest.Generic) -> set[SSAValue]:
    structure, binders = Nest(generic), segments.binders(flow.kernel_of(generic))
    names = {
        generic.segments,
        getattr(panels_of(generic), "segments", ""),
        *(name for op in structure.ops for name in names_in(op)),
    }
    numbers = (tensor for name in names & binders.keys() for tensor in binders[name].operands)
    return {
        *numbers,
        *(tensor for access in structure.accesses for tensor in access.operands[1:] if flow.role_of(tensor)),
    }
