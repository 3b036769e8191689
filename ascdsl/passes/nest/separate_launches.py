"""Leave only the usual variants of independent nests in one launch, and give the others their own.

A launch's entry holds the code and the arguments of every variant that may run in it. Five nests with all of
theirs would be several times the instruction cache. The usual variants are the padded and resident ones.

Needs variants, after `split`. Guarantees that each of the others shares a launch only with variants that
exclude it, and that what depended on a launch still follows all of it.

    nest.generic (variant="rows")                        nest.generic (variant="rows")
    nest.generic (variant="streamed rows")        =>     nest.generic (variant="streamed rows", launch=1)
    nest.generic (variant="map")  // another nest        nest.generic (variant="map")
"""

from collections import defaultdict

from ascdsl.analysis.nests import nests_in
from ascdsl.dialects import flow, nest
from ascdsl.dialects.base import ops
from ascdsl.passes.kernel_pass import KernelPass

UNUSUAL = "only the usual variants of independent nests share a launch"


class SeparateLaunches(KernelPass):
    name = "separate-launches"

    def rewrite(self, kernel: flow.Kernel) -> None:
        # The variants of one nest are in one branch of the kernel's body.
        owners = {
            variant: number
            for number, op in enumerate(ops(kernel.body), 1)
            for variant in ([op] if isinstance(op, nest.Generic) else nests_in(op))
        }
        sharing: dict[int, set[int]] = defaultdict(set)
        for variant, owner in owners.items():
            sharing[variant.launch].add(owner)
        places = {
            variant: (
                variant.launch,
                owner if len(sharing[variant.launch]) > 1 and not is_usual(variant) else 0,
            )
            for variant, owner in owners.items()
        }
        order = sorted(set(places.values()))
        for variant, place in places.items():
            variant.launch, variant.why = order.index(place), variant.why or (UNUSUAL if place[1] else "")


def is_usual(variant: nest.Generic) -> bool:
    if variant.panels:  # it must run beside the others on its panels
        return True
    if variant.segments:  # their rows are never resident
        return variant.arrangement == "padded"
    return (variant.arrangement, variant.crossing) == ("padded", "resident") and not variant.owned
