"""Turn scans into a few dozen instructions, each of which advances many running values at once.

Needs buffers. Guarantees that padding reaches only later padding, and that no result is rounded more than
about thirty times. A scan along the rows transposes them (`along_rows.py`). One across rows is a tree that
works in place (`across_rows.py`), on a copy that it leaves for `lower-elementwise`.

Before:  tile.scan_into %sums, %x (function="sum", axis=0)
After:   tile.relayout_into %sums, %x (by="copy")
         flow.for (var="sweep", ...) { vec.Add %sums, %sums, %sums (at=[row, row, earlier_row], ...) }
"""

from itertools import count

from ascdsl.dialects import flow, lowered
from ascdsl.passes.kernel_pass import KernelPass
from ascdsl.passes.tile.emitter import Emitter, Tile
from ascdsl.passes.tile.lower_reductions.halving import Halving
from ascdsl.passes.tile.lower_scans.across_rows import across_rows
from ascdsl.passes.tile.lower_scans.along_rows import AlongRows


class LowerScans(KernelPass):
    name = "lower-scans"

    def rewrite(self, kernel: flow.Kernel) -> None:
        for emitter in Emitter.over(kernel):
            for op in emitter.replacing(lowered.ScanInto):
                target, source = Tile.of(op.target), Tile.of(op.source)
                if op.axis == len(source.axes) - 1:
                    AlongRows(emitter, op.function, target, source).emit()
                else:
                    emitter.add(lowered.RelayoutInto(emitter.view(target), emitter.view(source), by="copy"))
                    across_rows(Halving(emitter, op.function, target.dtype, count()), target, op.axis)
