"""Turn scans into a few dozen instructions, each of which advances many running values at once.

Needs buffers. Guarantees that padding reaches only later padding, and that no result is rounded more than 64
times. A scan along the rows transposes them (`along_rows.py`). One across rows combines whole rows, in turn
or by a tree (`across_rows.py`).

Before:  tile.scan_into %sums, %x (function="sum", axis=0)
After:   vec.Muls %sums, %x (scalar=1.0, ...)      the first row
         flow.for (var="row", ...) { vec.Add %sums, %x, %sums (at=[row_start, row_start, row_before], ...) }
"""

from itertools import count

from ascdsl.dialects import flow, lowered
from ascdsl.passes.kernel_pass import KernelPass
from ascdsl.passes.tile.emitter import Emitter
from ascdsl.passes.tile.lower_reductions.halving import Halving
from ascdsl.passes.tile.lower_scans.across_rows import AcrossRows
from ascdsl.passes.tile.lower_scans.along_rows import AlongRows


class LowerScans(KernelPass):
    name = "lower-scans"

    def rewrite(self, kernel: flow.Kernel) -> None:
        for emitter in Emitter.over(kernel):
            for op in emitter.replacing(lowered.ScanInto):
                target, source = map(emitter.typed_tile, (op.target, op.source))
                if op.axis == len(source.axes) - 1:
                    AlongRows(emitter, op.function, target, source).emit()
                else:
                    halving = Halving(emitter, op.function, target.dtype, count())
                    AcrossRows(halving, target, source, op.axis).emit()
