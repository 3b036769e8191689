"""Which tensor ops feed a decision: a step at which the last bit of a float can change the whole result.

`41 * (1 / 41)` is just below 1, so `floor` makes 0 of it. A quotient that feeds a decision must
therefore be a true division.
"""

import math

from ascdsl.dialects import flow, tensor
from ascdsl.dialects.base import Op, dtype_of, producer, walk
from ascdsl.dtypes import FLOATS
from ascdsl.symbolic.expr import constant


def feeding_decisions(kernel: flow.Kernel) -> set[Op]:
    found: set[Op] = set()
    waiting = [op for op in walk(kernel.body) if _decides(op)]
    while waiting:
        op = waiting.pop()
        for source in map(producer, (*op.operands, *(flow.yielded(op.body) if op.regions else ()))):
            waiting += [source] * (source not in found)
            found.add(source)
    return found


def _decides(op: Op) -> bool:
    match op:
        case tensor.Elementwise():
            return op.builtin.jumps and not any(_is_infinity(producer(operand)) for operand in op.operands)
        case tensor.Reduce():
            return op.reduction.jumps
        case tensor.Cast() | tensor.SubReluCast():
            return dtype_of(op.result) not in FLOATS
    return isinstance(op, tensor.Bitcast | tensor.Search | tensor.Sort | tensor.AdjustSoftmaxRes)


def _is_infinity(op: Op) -> bool:
    """A comparison with infinity sees only overflow, which a reciprocal does not change."""
    return isinstance(op, tensor.Constant) and constant(op.value) in (math.inf, -math.inf)
