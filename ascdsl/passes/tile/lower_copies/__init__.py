"""Turn loads and stores into DataCopyPad calls.

Needs buffers. Guarantees that a copy touches no byte of device memory outside its tile, its masks and the
rows that its index allows, except that a load of an input may read what lies between its elements. What a
load skips is filled afterwards. Inputs that are read once go around L2, if the kernel moves more than fits.

    box.py     a tile as a box with strides in memory and on chip, narrowed by its masks and its index
    bursts.py  the fewest calls, of the fewest bursts, that cover a box
    fills.py   what a load has skipped
    repeats.py which rows a store leaves to a later index

Before:  tile.load_into %x, %tile (offset=N * m_start, strides=[N, 1])
After:   vec.load %buffer, %x (at=[0, N * m_start], bursts=m, length=4 * n, memory_gap=..., chip_gap=...)
"""

from __future__ import annotations

from ascdsl.dialects import flow, lowered, tile, vec
from ascdsl.dialects.base import Op, dtype_of, shape_of, walk
from ascdsl.dtypes import BYTES
from ascdsl.passes.kernel_pass import KernelPass
from ascdsl.passes.tile.emitter import Emitter
from ascdsl.passes.tile.lower_copies.box import Copy
from ascdsl.passes.tile.lower_copies.bursts import transfer
from ascdsl.passes.tile.lower_copies.fills import Filler
from ascdsl.symbolic.expr import Int, lt, product, total


class LowerCopies(KernelPass):
    name = "lower-copies"

    def rewrite(self, kernel: flow.Kernel) -> None:
        tensors = [op for op in kernel.parameters if isinstance(op, flow.Tensor)]
        moved = {
            op: product(shape_of(op.result)) * BYTES[dtype_of(op.result)] * (1 + (op.role == "inout"))
            for op in tensors
        }
        for emitter in Emitter.over(kernel):
            if kernel.l2_bypass:
                _bypass_l2(emitter, moved)
            unfilled: list[Copy] = []
            for op in emitter.replacing(lowered.LoadInto, tile.Store):
                transfer(copy := Copy(emitter, op))
                if type(op) is lowered.LoadInto and (op.masks or (op.rows is not None and not op.is_by_list)):
                    unfilled.append(copy)
                # Fills wait for the last load, so that one flag covers all the loads.
                while unfilled and not _a_load_follows(op):
                    Filler(unfilled.pop(0)).fill_skipped()


def _a_load_follows(op: Op) -> bool:
    following = op.next_op
    while type(following) in (vec.Buffer, lowered.View):
        following = following and following.next_op
    return type(following) is lowered.LoadInto


def _bypass_l2(emitter: Emitter, moved: dict[flow.Tensor, Int]) -> None:
    body = emitter.task.body
    accesses = [op for op in walk(body) if type(op) is lowered.LoadInto or type(op) is tile.Store]
    once = {op.tensor: None for op in accesses if op.once and flow.role_of(op.tensor) == "in"}
    indexed = {op.tensor.owner for op in accesses if op.rows is not None}  # these are touched only in part
    exceeds_l2 = lt(emitter.chip.l2_bytes, total(size for op, size in moved.items() if op not in indexed))
    if once and exceeds_l2 != 0 and body.first_op:
        branch = flow.If(condition=emitter.let("exceeds_l2", exceeds_l2), line=emitter.task.line)
        branch.body.add_ops(vec.BypassL2(tensor, line=branch.line) for tensor in once)
        body.insert_op_before(branch, body.first_op)
