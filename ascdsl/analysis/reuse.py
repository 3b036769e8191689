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
_NO_VIEW = -1  # the route of a value that is stored as it is


def read_at_many_positions(primitives: Sequence[Op]) -> set[SSAValue]:
    """Each route to a value counts as one position. A route is a chain of views from an output, numbered."""
    routes: dict[SSAValue, set[int]] = defaultdict(set)
    numbers: dict[object, int] = {}
    found: set[SSAValue] = set()
    for op in reversed(primitives):
        own = routes.pop(op.result, set()) if op.results else {_NO_VIEW}
        if isinstance(op, tensor.Matmul):  # it is always kept
            own = {_NO_VIEW}
        elif len(own) > MOST_POSITIONS and _computes(op):
            found.add(op.result)
            own = {_NO_VIEW}
        for place, operand in enumerate(op.operands):
            moved = (numbers.setdefault((route, op, place), len(numbers)) for route in own)
            routes[operand].update(moved if _moves(op) and op.result not in found else own)
    return found


def _moves(op: Op) -> bool:
    return isinstance(op, tensor.Slice | tensor.Pad | tensor.Transpose | tensor.Concat)


def _computes(op: Op) -> bool:
    """A concat counts, as routes would otherwise multiply along a chain of them."""
    along_an_axis = tensor.Reduce | tensor.Scan | tensor.Search | tensor.Sort
    return isinstance(op, along_an_axis | tensor.Elementwise | tensor.SubReluCast | tensor.Concat)
