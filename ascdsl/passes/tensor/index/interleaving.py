"""Gives slices that interleave in an output one length, so that they share loops and are stored as one burst.

Of `N` elements, `::2` has one more than `1::2` if `N` is odd. That one gets a store of its own.
"""

from collections import defaultdict

from ascdsl.analysis.regions import count_between, region_of
from ascdsl.dialects import flow, tensor
from ascdsl.dialects.base import dtype_of, erase, ops, shape_of, value_type
from ascdsl.dialects.builder import Builder
from ascdsl.symbolic.expr import Int


def even_out_interleaved(kernel: flow.Kernel) -> None:
    groups = defaultdict(list)
    for op in ops(kernel.body):
        if isinstance(op, tensor.WriteSlice) and flow.role_of(op.target) == "out" and op.steps:
            *outer, (start, count, step) = region_of(op)
            if step != 1 and count == count_between(start, shape_of(op.target)[-1], step):
                groups[op.target, tuple(outer), step].append(op)
    for (target, _, step), writes in groups.items():
        if step == len(writes) and {op.starts[-1] for op in writes} == set(range(len(writes))):
            for op in writes:
                _cut(op, shape_of(target)[-1] // step)


def _cut(op: tensor.WriteSlice, common: Int) -> None:
    *outer, (start, count, step) = region_of(op)
    if count == common:
        return
    build, ones = Builder(op), (1,) * len(outer)
    for first, length in ((0, common), (common, count - common)):
        type = value_type(dtype_of(op.value), (*shape_of(op.value)[:-1], length))
        part = build.add(
            tensor.Slice(op.value, type=type, starts=(*[0] * len(outer), first), steps=(*ones, 1))
        )
        starts = (*op.starts[:-1], start + step * first)
        build.add(tensor.WriteSlice(op.target, part.result, starts=starts, steps=op.steps))
    erase(op)
