"""The checks that need no data, for tensors too large to allocate."""

from collections.abc import Iterable
from functools import cache

from ascdsl.backends.access import slot_turn
from ascdsl.backends.numpy.gaps import gaps_of
from ascdsl.backends.numpy.simulator import Simulator
from ascdsl.backends.numpy.traffic import Traffic
from ascdsl.backends.program import Numbers
from ascdsl.dialects import cube, flow
from ascdsl.dialects.base import dtype_of, walk
from ascdsl.dialects.strides import runs_of
from ascdsl.dtypes import BYTES
from ascdsl.symbolic.expr import evaluate


def check_addresses(kernel: flow.Kernel, numbers: Numbers, trips: int | None = 3, index: int = 0) -> None:
    """Raises AscError for a fault in a field, an address, a flag or the ordering.

    A loop runs its first and last `trips` trips. With `trips=None` it runs them all, and unwritten
    outputs and workspace are found too. Every index that the kernel reads from a tensor is `index`.

    A loop with a cross-core flag runs whole: its partner's may have other bounds, and so skip other trips.
    """
    simulator = Simulator(kernel)
    tiling = simulator.tiling(numbers)
    sizes = {tensor: len(place) for tensor, place in tiling.workspaces.items()}
    for tensor in simulator.tensors:
        sizes[tensor] = int(evaluate(runs_of(tensor).span, numbers)) * BYTES[dtype_of(tensor.result)]
    turn = slot_turn(kernel.body)  # skipping whole turns keeps the flags in step

    @cache
    def has_partner(loop: flow.For) -> bool:
        return any(isinstance(op, cube.CrossCoreFlag) for op in walk(loop.body))

    def sample(loop: flow.For, values: range) -> Iterable[int]:
        if trips is None or len(values) < 2 * trips + turn or has_partner(loop):
            return values
        skipped = (len(values) - 2 * trips) // turn * turn
        return [*values[:trips], *values[trips + skipped :]]

    traffic = Traffic(sizes, complete=trips is None, gaps=gaps_of(simulator.tensors, numbers))
    for _ in simulator.checked_turns(tiling, traffic, lambda step, at: index, sample):
        pass
    if traffic.complete:
        traffic.check_outputs()
