"""Copying a value out along the rows once, where several ops would each repeat it.

An operand that differs from plane to plane, but not from row to row, takes a loop of short calls. Once it has
been copied out, each op that reads it is one call.

    x[s, h, d] * c[s, d], y[s, h, d] * c[s, d], ...   =>   wide = broadcast(c); x * wide, y * wide, ...
"""

from collections import defaultdict

from xdsl.ir import SSAValue

from ascdsl.analysis.nests import Nest
from ascdsl.dialects import nest
from ascdsl.dialects.base import dtype_of, ops
from ascdsl.dialects.nest import Axes, axes_of
from ascdsl.dialects.nest_builder import NestBuilder

FEWEST_READERS = 3  # that make up for the copy and its buffer


def share_broadcasts(structure: Nest) -> None:
    for (value, axes), readers in _readers(structure).items():
        if len(readers) >= FEWEST_READERS:
            wide = NestBuilder(readers[0], readers[0].line).broadcast(value, axes)
            wide.name_hint = f"{value.name_hint or 'operand'}_rows"
            for op in readers:
                op.operands = [wide if each is value else each for each in op.operands]


def _readers(structure: Nest) -> dict[tuple[SSAValue, Axes], list[nest.Map]]:
    """Of each value that lacks only the rows of a plane, by the iterators that they have."""
    readers = defaultdict(list)
    for op in ops(structure.op.body):
        if isinstance(op, nest.Map) and op.function != "broadcast":
            order = [axis for axis in structure.order if axis in axes_of(op.result)]
            for value in dict.fromkeys(op.operands) if len(order) > 2 else ():
                planes, rows, lanes = (axis in axes_of(value) for axis in order[-3:])
                if planes and lanes and not rows and dtype_of(value) == "f32":
                    readers[value, axes_of(op.result)].append(op)
    return readers
