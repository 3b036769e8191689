"""Which values are read at so many positions that they should be computed once and kept.

Pushing an index back computes a value afresh for each position. That is cheapest for a few, but twelve
rounds of `v = v[::2] + v[1::2]` would have 4096.
"""

from collections import defaultdict
from collections.abc import Sequence

from xdsl.ir import SSAValue

from ascdsl.dialects import tensor
from ascdsl.dialects.base import Op

MOST_POSITIONS = 8


def read_at_many_positions(maths: Sequence[Op]) -> set[SSAValue]:
    """A position is told by the route that leads to it: the views between the value and an output."""
    routes: dict[SSAValue, set[int]] = defaultdict(set)
    numbers: dict[object, int] = {}
    found: set[SSAValue] = set()
    for op in reversed(maths):
        own = routes.pop(op.result, set()) if op.results else {-1}
        if len(own) > MOST_POSITIONS and _computes(op):
            found.add(op.result)
            own = {-1}
        for place, operand in enumerate(op.operands):
            moved = (numbers.setdefault((route, op, place), len(numbers)) for route in own)
            routes[operand].update(moved if _moves(op) and op.result not in found else own)
    return found


def _moves(op: Op) -> bool:
    return isinstance(op, tensor.Slice | tensor.Transpose | tensor.Concat)


def _computes(op: Op) -> bool:
    """A concat counts, as routes would otherwise multiply along a chain of them."""
    return isinstance(op, tensor.Elementwise | tensor.Reduce | tensor.SubReluCast | tensor.Concat)
