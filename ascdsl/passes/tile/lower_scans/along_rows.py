"""Scans along the last axis. An operand must start on a block, so no instruction can add neighbouring lanes.

The rows are therefore cut into spans of 16 elements, and transposed: plane `k` has element `k` of every span.

    1. Each plane takes in the one before, which scans all spans at once. The last plane has their totals.
    2. Those totals are scanned, by doubling the distance in each step, as Hillis and Steele do. They are
       only a sixteenth of the tile, so Gather can shift them.
    3. Every plane takes in what precedes its spans, and the tile is transposed back.
"""

from __future__ import annotations

from typing import Any, NamedTuple, cast

from xdsl.ir import SSAValue

from ascdsl.dialects import vec
from ascdsl.dtypes import BYTES
from ascdsl.passes.nest.states import identity
from ascdsl.passes.scope import TASK
from ascdsl.passes.tile.emitter import Emitter, Tile
from ascdsl.passes.tile.lower_gathers import count_up
from ascdsl.passes.tile.lower_reductions.halving import COMBINE
from ascdsl.symbolic.expr import Int, call, ceildiv, eq, minimum, real, select

_WORD = BYTES["f32"]
_BEYOND = 2**16  # times a word, this is past any offset within a tile


class _Tables(NamedTuple):
    """Byte offsets for Gather, one for each span."""

    own: SSAValue  # of its total among the totals
    row: SSAValue  # of the first total of its row
    previous: SSAValue  # in the planes, of the total before its own. A row's first span gets the identity


class AlongRows:
    def __init__(self, emitter: Emitter, function: str, target: Tile, source: Tile) -> None:
        self.emitter, self.target, self.source = emitter, target, source
        self.instruction, self.identity = COMBINE[function], identity(function, source.dtype)
        self.stem, self.side = emitter.axes.label(source.axes[-1]), emitter.geometry.square
        self.rows = emitter.let("tile_rows", emitter.axes.elements(source.axes[:-1]))
        self.row_spans = self.let("row_spans", (source.layout.pitch or 0) // self.side)
        self.squares = self.let("squares", ceildiv(self.rows * self.row_spans, self.side))
        self.repeats = self.let("span_repeats", ceildiv(self.rows * self.row_spans, emitter.lanes))
        self.spans = emitter.lanes * self.repeats  # with padding
        # The two further blocks spread the planes over the banks. In front is a block of the identity.
        self.pitch, self.first = self.spans + self.side, emitter.per_block
        self.pitch_blocks = self.let("plane_blocks", self.pitch // emitter.per_block)
        room = self.first + self.side * self.pitch
        self.planes = emitter.scratch(source.dtype, room, f"{target.name}_planes")

    def let(self, name: str, value: Int) -> Int:
        return self.emitter.let(f"{self.stem}_{name}", value)

    def on_spans(self, name: str, *operands: SSAValue, **fields: Any) -> None:
        self.emitter.call(name, *operands, mask=self.emitter.lanes, repeats=self.repeats, **fields)

    def emit(self) -> None:
        emitter, planes, tables = self.emitter, self.planes, self.tables()
        with emitter.routine("scan_spans"):
            emitter.call("Duplicate", planes, scalar=self.identity, mask=self.first)
            self.transpose()
            with emitter.loop("plane", self.side - 1) as plane:
                before = emitter.let("plane_start", self.first + plane * self.pitch)
                at = (before + self.pitch, before + self.pitch, before)
                self.on_spans(self.instruction, planes, planes, planes, at=at)
        preceding, start = self.scan_totals(tables)
        with emitter.routine("finish_spans"):
            with emitter.each("strip", self.spans, step=emitter.lanes) as strip:
                emitter.call(
                    self.instruction,
                    *(planes, planes, preceding),
                    at=(self.first + strip, self.first + strip, start + strip),
                    mask=emitter.lanes,
                    repeats=self.side,
                    strides=(self.pitch_blocks, self.pitch_blocks, 0),
                )
            self.transpose_back()

    def transpose(self) -> None:
        """A repeat takes one block of each of 16 spans, so each of a span's two blocks needs a call."""
        emitter, block, blocks = self.emitter, self.emitter.per_block, self.side // self.emitter.per_block
        stride = self.let("square_stride", select(eq(self.squares, 1), 0, blocks))  # one repeat would add it
        with emitter.each("half", blocks) as half:
            emitter.call(
                "TransDataTo5HD",
                *(emitter.typed(buffer, "u32") for buffer in (self.planes, self.source.buffer)),
                at=(self.first + half * block * self.pitch, half * block),
                repeats=self.squares,
                blocks=(self.pitch_blocks, blocks),
                strides=(stride, self.side * stride),
            )

    def transpose_back(self) -> None:
        emitter, blocks = self.emitter, self.side // self.emitter.per_block
        emitter.call(
            "TransDataTo5HD",
            *(emitter.typed(buffer, "u32") for buffer in (self.target.buffer, self.planes)),
            at=(0, self.first),
            repeats=blocks * self.squares,
            blocks=(blocks, self.pitch_blocks),
            strides=(self.side, 1),
        )

    def scan_totals(self, tables: _Tables) -> tuple[SSAValue, Int]:
        """A buffer, and where in it each span finds the result of all earlier spans of its row.

        Gather stops at the start of a row, where the identity is. A lone row needs it only for distances
        within a block: further steps go between two copies of the totals, each with the identity in front.
        """
        emitter, spans, dtype, name = self.emitter, self.spans, self.source.dtype, self.target.name
        used = ceildiv(emitter.axes.size(self.source.axes[-1]), self.side)
        steps = self.let("doublings", call("log2ceil", used - 1))
        in_a_block = emitter.per_block.bit_length() - 1
        gathers = self.let("gathers", select(eq(self.rows, 1), minimum(steps, in_a_block), steps))
        totals = emitter.scratch(dtype, 4 * spans, f"{name}_totals")
        shifted = emitter.scratch(dtype, spans, f"{name}_shifted")
        wanted, offsets = (emitter.scratch("i32", spans, f"{name}_{each}") for each in ("wanted", "offsets"))

        def gather(target: SSAValue, source: SSAValue, table: SSAValue, at: tuple[Int, Int]) -> None:
            emitter.call("Gather", target, source, emitter.typed(table, "u32"), at=(*at, 0), count=spans)

        with emitter.routine("scan_totals"):
            emitter.call(
                "Duplicate", totals, scalar=self.identity, mask=emitter.lanes, repeats=3 * self.repeats
            )
            self.on_spans("Adds", wanted, tables.own, scalar=-_WORD)
            gather(totals, self.planes, tables.previous, (spans, 0))
            self.on_spans("Max", offsets, wanted, tables.row)
            with emitter.loop("doubling", gathers) as step:  # it also works out the next step's offsets
                gather(shifted, totals, offsets, (0, spans))
                self.on_spans("Adds", wanted, tables.own, scalar=-call("shl", 2 * _WORD, step))
                self.on_spans(self.instruction, totals, totals, shifted, at=(spans, spans, 0))
                self.on_spans("Max", offsets, wanted, tables.row)
            with emitter.loop("doubling", further := self.let("further_doublings", steps - gathers)) as step:
                of = emitter.let("totals_start", spans + step % 2 * 2 * spans)
                at = (4 * spans - of, of, of - call("shl", emitter.per_block, step))
                self.on_spans(self.instruction, totals, totals, totals, at=at)
        return totals, self.let("preceding_start", spans + further % 2 * 2 * spans)

    def tables(self) -> _Tables:
        """Made once, for all scans of this shape."""
        emitter, key = self.emitter, (_Tables, self.spans, self.row_spans)
        with emitter.at_depth(TASK):
            if (tables := emitter.cached(key)) is None:
                tables = emitter.frames[-1].cache[key] = self.new_tables()
        return cast(_Tables, tables)

    def new_tables(self) -> _Tables:
        emitter, emit = self.emitter, self.emitter.call
        own, row, previous, far = (
            emitter.scratch("i32", self.spans, f"{self.stem}_{name}_offsets")
            for name in ("span", "row", "previous", "far")
        )
        count_up(emitter, own, self.spans, f"{self.stem}_span")
        last_plane = self.let("totals_offset", _WORD * (self.first + (self.side - 1) * self.pitch - 1))
        quotient = emitter.scratch("f32", self.spans, f"{self.stem}_row_number")
        with emitter.routine("span_offsets"), emitter.inside(vec.Counter(count=self.spans)):
            if self.rows == 1:
                emit("Duplicate", row, scalar=0)
            else:  # the chip cannot divide integers, but f32 is exact at these sizes
                inverse = self.let("inverse_spans", call("fdiv", real(1), call("to_real", self.row_spans)))
                emit("Cast", quotient, own, mode="NONE")
                emit("Adds", quotient, quotient, scalar=real(0.5))
                emit("Muls", quotient, quotient, scalar=inverse)
                emit("Cast", row, quotient, mode="FLOOR")
                emit("Muls", row, row, scalar=_WORD * self.row_spans)
            emit("Muls", own, own, scalar=_WORD)
            emit("Sub", far, own, row)
            emit("Adds", previous, own, scalar=last_plane)
            emit("Muls", far, far, scalar=_BEYOND)
            emit("Min", previous, previous, far)
        return _Tables(own, row, previous)
