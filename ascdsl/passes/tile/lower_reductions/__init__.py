"""Turn reductions into trees of instructions, so that rounding errors grow only with the logarithm.

Needs buffers. Guarantees that no padding reaches a result, and legal calls for every tile size that the
task's `fits` accepts. A reduction along the rows is a few levels of BlockReduce (`along_rows.py`). One across
rows combines the first half of them with the last, again and again (`across_rows.py`), and leaves a copy,
and perhaps a gather, for the passes that follow. A product or an i32 is always halved (`by_halving.py`).

Before:  tile.reduce_into %top, %x (function="max")
After:   vec.BlockReduceMax %partial, %x      an eighth of each row is left
         vec.BlockReduceMax %top, %partial
"""

from itertools import count

from ascdsl.dialects import flow, lowered
from ascdsl.dialects.base import walk
from ascdsl.passes.kernel_pass import KernelPass
from ascdsl.passes.tile.emitter import Emitter
from ascdsl.passes.tile.lower_reductions.across_rows import across_rows
from ascdsl.passes.tile.lower_reductions.along_rows import AlongRows
from ascdsl.passes.tile.lower_reductions.by_halving import halve_rows
from ascdsl.passes.tile.lower_reductions.halving import Halving


class LowerReductions(KernelPass):
    name = "lower-reductions"

    def rewrite(self, kernel: flow.Kernel) -> None:
        for emitter in Emitter.over(kernel):
            taken = (op.disjoint for op in walk(emitter.task.body) if "disjoint" in op.properties)  # type: ignore[attr-defined]
            labels = count(1 + max(taken, default=0))
            for op in emitter.replacing(lowered.ReduceInto):
                target, source = map(emitter.typed_tile, (op.target, op.source))
                halving = Halving(emitter, op.function, source.dtype, labels)
                if source.axes[-1] in target.axes:
                    across_rows(halving, target, source)
                elif op.function == "prod" or source.dtype == "i32":
                    halve_rows(halving, target, source)
                else:
                    AlongRows(halving, target, source).emit()
