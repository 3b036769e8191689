"""Turn each search into a loop that halves the candidates of all its values at once.

Needs buffers. Guarantees that Gather stays inside the table, whatever it or a padding lane holds.

Before:  tile.search_into %places, %table, %values
After:   flow.for (var="halving", stop=log2ceil(n + 1)) {
           vec.Adds %probe, %found, ...;  vec.Gather %entry, %table, ...
           vec.Compare %bits, ...;  vec.Select %found, %bits, ...
         }
"""

from collections.abc import Sequence

from xdsl.ir import SSAValue

from ascdsl.dialects import flow, lowered
from ascdsl.dtypes import BYTES
from ascdsl.passes.kernel_pass import KernelPass
from ascdsl.passes.tile.emitter import Emitter, Tile
from ascdsl.passes.tile.lower_gathers import call_gather
from ascdsl.symbolic.expr import align, call, ceildiv, real

_WORD = BYTES["i32"]


class LowerSearches(KernelPass):
    name = "lower-searches"

    def rewrite(self, kernel: flow.Kernel) -> None:
        for emitter in Emitter.over(kernel):
            for op in emitter.replacing(lowered.SearchInto):
                target, *words = map(Tile.of, op.operands)
                _Search(emitter, target, op.right).emit(list(zip(words[::2], words[1::2], strict=True)))


class _Search:
    """Select takes only floats, so offsets are kept as f32. The chip tests integers only for equality."""

    def __init__(self, emitter: Emitter, target: Tile, right: bool) -> None:
        self.emitter, self.target, self.right = emitter, target, right
        self.count = emitter.lanes * emitter.covering(target, emitter.lanes, name=f"{target.name}_repeats")
        self.largest = align(target.layout.elements or 0, emitter.lanes)
        self.found = self.scratch("f32", "found")  # the offset of the last entry known to precede the value
        self.probe, self.offsets = self.scratch("f32", "probe"), self.scratch("i32", "offsets")
        self.entry, self.bits = self.scratch("i32", "entry"), self.scratch("bool", "bits")

    def scratch(self, dtype: str, name: str) -> SSAValue:
        return self.emitter.scratch(dtype, self.largest, f"{self.target.name}_{name}")

    def call(self, name: str, *operands: SSAValue, **fields: object) -> None:
        self.emitter.dense_call(name, *operands, count=self.count, **fields)

    def emit(self, words: Sequence[tuple[Tile, Tile]]) -> None:
        """Each word has a table and values. The low one comes first."""
        emitter, found, probe = self.emitter, self.found, self.probe
        (axis,) = words[0][0].axes
        places, stem = emitter.axes.count(axis) + 1, emitter.axes.label(axis)
        low, *high = words
        ties = self.scratch("bool", "ties") if high else None
        by_low = self.scratch("f32", "by_low") if high else found
        with emitter.routine("search"):
            self.call("Duplicate", found, scalar=real(-_WORD))
            with emitter.loop("halving", emitter.let(f"{stem}_probes", call("log2ceil", places))) as halving:
                left = emitter.let("places_left", ceildiv(places, call("shl", 1, halving)))
                self.call("Adds", probe, found, scalar=call("to_real", left // 2 * _WORD))
                self.call("Cast", self.offsets, probe, mode="RINT")
                self.advance(by_low, *self.entries(*low))
                if ties:  # the low word decides only where the high ones are equal
                    entry, values = self.entries(*high[0])
                    self.call("Compare", ties, entry, values, mode="EQ")
                    self.advance(found, entry, values)
                    self.call("Select", found, ties, by_low, found)
            self.call("Adds", found, found, scalar=real(_WORD))
            self.call("Muls", found, found, scalar=real(1 / _WORD))
            self.call("Cast", emitter.typed(self.target.buffer, "i32"), found, mode="RINT")

    def entries(self, table: Tile, values: Tile) -> tuple[SSAValue, SSAValue]:
        """The probed entries, and the values to compare them with."""
        typed = self.emitter.typed
        buffers = self.entry, typed(table.buffer, "i32"), typed(self.offsets, "u32")
        call_gather(self.emitter, buffers, self.count, self.largest)
        return self.entry, typed(values.buffer, "i32")

    def advance(self, target: SSAValue, entry: SSAValue, values: SSAValue) -> None:
        """The probe where its entry precedes the value, and elsewhere what was found before."""
        self.call("Max" if self.right else "Min", entry, entry, values)
        self.call("Compare", self.bits, entry, values, mode="EQ")
        choices = (self.probe, self.found) if self.right else (self.found, self.probe)
        self.call("Select", target, self.bits, *choices)
