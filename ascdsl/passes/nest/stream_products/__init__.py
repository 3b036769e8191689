"""Stream a softmax into the product that it feeds, so that neither its scores nor its weights are stored whole.

Needs fused nests. Guarantees one `nest.steps` in place of each such product, the nests that reduce for it, any
products that give them their scores, and a nest that only maps its result. The workspace then grows with the
blocks, and no longer with the rows times the keys. The new nests are variants that have their tile sizes.

    nest.generic { %s = product(q, k) }               nest.steps (var="slot", axes=[..., keys], ...)
    nest.generic (launch=1) {                         nest.visible (first=0, end=<the panel's last row> + 1)
      %e = exp(x(%s) - max(x(%s)))             =>     nest.generic (task="scores")       { ... }
      %w = cast(%e * (1 / sum(%e))) }                 nest.generic (task="weights")      { ... }
    nest.generic (launch=2) { product(%w, v) }        nest.generic (task="sums", lags=true)    { ... }
                                                      nest.generic (task="running sums", ...)  { ... }
                                                      nest.generic (task="results", ...)       { ... }

    matching     finds the nests, with `axes` for their iterators and `softmax` for the form of their reductions
    plan         writes the loop, with `sizes` for the host's choices and `visibility` for the keys that it skips
    nests        writes the work in it, by the arithmetic of `formulas`
"""

from collections.abc import Iterable, Iterator
from itertools import product

from xdsl.ir import SSAValue

from ascdsl.analysis.nests import Nest, nests_in
from ascdsl.analysis.segments import loop_of
from ascdsl.dialects import flow, nest
from ascdsl.dialects.base import erase, ops, producer
from ascdsl.dialects.products import product_in
from ascdsl.passes.kernel_pass import KernelPass
from ascdsl.passes.nest.stream_products.matching import Match, match
from ascdsl.passes.nest.stream_products.nests import Nests
from ascdsl.passes.nest.stream_products.plan import Plan
from ascdsl.passes.scope import Names

_APART = 3  # launches are spread out by this factor, so that a stream and its parts can go between any two


class StreamProducts(KernelPass):
    name = "stream-products"

    def rewrite(self, kernel: flow.Kernel) -> None:
        names = Names.outside(kernel.body)
        while any(_stream(generic, names) for generic in nests_in(kernel) if not generic.panels):
            pass


def _stream(generic: nest.Generic, names: Names) -> bool:
    if not (op := product_in(generic)):
        return False
    for with_reader, side in product((True, False), (0, 1)):
        if found := match(op, side, names, with_reader):
            if (launch := _launch_for(found)) is not None:
                _replace(found, launch, names)
            found.merged.drop_all_references()
            if launch is not None:
                return True
    return False


def _launch_for(found: Match) -> int | None:
    """The earliest, among launches that are spread out, that keeps its order with every other nest."""
    others = [each for each in nests_in(flow.kernel_of(found.product)) if each not in found.nests]
    conflicts = [(own, other) for own, other in product(found.nests, others) if _conflict(own, other)]
    first = _APART * max(
        (other.launch + 1 for own, other in conflicts if other.launch < own.launch), default=0
    )
    limit = _APART * min(
        (other.launch for own, other in conflicts if other.launch > own.launch), default=first + 1
    )
    is_in_place = any(_overwrites(own, other) for own, other in product(found.nests, found.nests))
    return None if is_in_place or first > limit else first if first < limit else first - 2


def _tensors(accesses: Iterable[nest.Access]) -> set[SSAValue]:
    return {
        tensor
        for access in accesses
        for tensor in access.operands
        if flow.role_of(tensor) not in ("", "in", "out")
    }


def _conflict(first: nest.Generic, second: nest.Generic) -> bool:
    """Whether either writes what the other touches."""
    return any(_tensors(a.stores) & _touched(b) for a, b in ((first, second), (second, first)))


def _touched(generic: nest.Generic) -> set[SSAValue]:
    loop = loop_of(generic)
    return _tensors(Nest(generic).accesses) | ({loop.offsets} if loop else set())


def _overwrites(writer: nest.Generic, reader: nest.Generic) -> bool:
    written = {store.tensor for store in writer.stores if flow.role_of(store.tensor) == "inout"}
    return writer is not reader and not written.isdisjoint(_touched(reader))


def _replace(found: Match, launch: int, names: Names) -> None:
    kernel, plan = flow.kernel_of(found.product), Plan(found, names)
    later, block = Nests(plan).add_all(), plan.scope.frames[0].block
    for generic in found.nests:
        erase(generic)
    for generic in nests_in(kernel):
        generic.launch *= _APART
    for generic in (op for op in ops(block) if isinstance(op, nest.Generic)):
        generic.launch = launch + (generic in later)
        generic.why = generic.why or "it needs its operands first"
    kernel.body.add_ops([block.detach_op(op) for op in ops(block)])
    found.merged.drop_all_references()
    for op in ops(kernel.body):
        if isinstance(op, flow.Tensor) and op.role == "workspace" and not op.result.first_use:
            erase(op)
    launches = sorted({generic.launch for generic in nests_in(kernel)})
    for generic in sorted(nests_in(kernel), key=lambda each: each.launch):  # behind all the host code
        generic.launch = launches.index(generic.launch)
        generic.why = generic.why if generic.launch else ""
        kernel.body.add_op(kernel.body.detach_op(generic))
