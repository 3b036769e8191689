"""The standard layout of each shape in a task. Values of every type share it.

It is row-major over the sizes of a full tile. Rows are padded to a pitch wherever some instruction or copy
needs each to start on a block. Instructions then run over the padding freely, so that most need no tail, and
only reductions and stores are exact.
"""

from __future__ import annotations

from collections import defaultdict

from xdsl.ir import SSAValue

from ascdsl.dialects import flow, lowered, tile
from ascdsl.dialects.base import Layout, Shape, ValueType, dtype_of, shape_of, value_type, walk
from ascdsl.dtypes import BYTES
from ascdsl.passes.cursor import Cursor
from ascdsl.passes.fits import restrict_tiles
from ascdsl.passes.tile.axes import Axes
from ascdsl.passes.tile.emitter import BITS
from ascdsl.passes.tile.masks import Masks, spanned_axes
from ascdsl.symbolic.expr import Int, align, ceildiv, eq, every, le, lt, select
from ascdsl.targets.instructions import RUN

LONG_ROW = 14  # repeats; beyond this, padding to a pair of them wastes little


class Standard:
    def __init__(self, cursor: Cursor) -> None:
        self.cursor, self.axes = cursor, Axes(cursor.task)
        self.geometry = flow.kernel_of(cursor.task).chip.geometry
        self.per_block = self.geometry.per_block()
        self.known: dict[Shape, Layout] = {}
        self.pitches: dict[Int, Int] = {}
        self.padded = set(self.axes.lanes)  # the axes that are padded wherever they come last
        self.units: dict[Int, int] = defaultdict(lambda: self.per_block)  # a pitch is a multiple of this
        self.row_units = self.units.copy()  # and a row must be, to go without padding
        self.scanned: set[Int] = set()  # the axes that some scan runs along as its last
        self.ranked: set[Int] = set()

        inside = list(walk(cursor.task.body))
        # Gather cannot move bits, so they are loaded into padded rows and must stay there.
        self.has_bits = any(type(op) is tile.Load and op.bits for op in inside)
        widths = (BYTES[dtype_of(op.tile)] for op in inside if isinstance(op, tile.Access))
        self.square_unit = self.geometry.square_unit(min(widths, default=1))
        for op in inside:
            if type(op) is tile.Load or type(op) is tile.Store:
                self._note_copy(op)
            elif type(op) is tile.Rank:
                self._note_rank(op)
            elif type(op) is tile.Scan:
                self._note_scan(op)
            elif op.results and op.operands and not op.regions and op.dialect_name() == "tile":
                shapes = {shape_of(value) for value in (op.result, *op.operands)}
                if len(shapes - ({()} if type(op) in (tile.Map, lowered.Instruction) else set())) > 1:
                    self.padded.add(max(shapes, key=len)[-1])
                if type(op) is tile.Reindex:
                    self.padded.update(shape[-1] for shape in shapes if shape)

    def _note_scan(self, op: tile.Scan) -> None:
        """Along the rows, it transposes squares."""
        *outer, last = shape_of(op.result)
        self.padded.add(last)
        if op.axis == len(outer):
            self.scanned.add(last)
            for units in (self.units, self.row_units):
                units[last] = max(units[last], self.geometry.square)

    def _note_rank(self, op: tile.Rank) -> None:
        """Sort32 takes whole runs."""
        self.ranked.add(last := shape_of(op.keys)[-1])
        self.padded.add(last)
        for units in (self.units, self.row_units):
            units[last] = max(units[last], RUN)

    def _note_copy(self, op: tile.Access) -> None:
        axes = shape_of(op.tile)
        if len(axes) < 2 or self.is_contiguous(axes) or not self.is_direct(op):
            return
        last, size = axes[-1], self.axes.size(axes[-1])
        is_bits = dtype_of(op.tile) == "bool"
        unit = BITS * self.geometry.block if is_bits else self.geometry.per_block(dtype_of(op.tile))
        self.padded.add(last)
        self.units[last] = max(self.units[last], unit)
        # Rows that are one burst together need not start on blocks.
        is_plain = not (is_bits or op.masks or op.rows is not None) and self.axes.count(last) == size
        if not (is_plain and op.strides == (size, 1)):
            self.row_units[last] = max(self.row_units[last], unit)

    def is_contiguous(self, axes: Shape) -> bool:
        if len(axes) < 2 or self.has_bits or not self.axes.declared[axes[-2]].contiguous:
            return False
        row = self.axes.declared[axes[-1]]
        return axes[-1] in self.axes.lanes and row.whole and le(row.size, self.geometry.max_stride) != 0

    def is_direct(self, op: tile.Access) -> bool:
        """Whether a copy can put each element where the standard layout has it."""
        axes, masks = shape_of(op.tile), Masks(op)
        if not axes or dtype_of(op.tile) == "bool":
            return True
        if spanned_axes(op):
            return False
        if self.is_contiguous(axes):
            in_one_piece = (masks.looped | masks.narrowed).isdisjoint(axes[-2:])
            return in_one_piece and op.strides[-2:] == (self.axes.size(axes[-1]), 1)
        if self.axes.is_square and self.axes.count(axes[-1]) in op.strides[:-1]:
            return False  # its rows are short, and one burst together
        if len(axes) > 2 and self.axes.count(axes[-1]) in set(op.strides[:-2]) - {op.strides[-2]}:
            return False  # its rows follow each other along another axis, so staging gives longer bursts
        return op.strides[-1] == 1 and self.burst_offset(op, masks, axes[-1]) == 0

    def burst_offset(self, op: tile.Access, masks: Masks, axis: Int) -> Int | None:
        """How far into a block a row must start, if it is to be one burst. None if it cannot be."""
        if axis not in masks.narrowed:
            return None if axis in masks.looped else 0
        if type(op) is tile.Load:  # it pads the burst with its fill, which for an i64 could only be 0
            return None if dtype_of(op.tile) == "i64" else 0
        if not masks.is_uniform(axis):
            return None
        return -masks.bounds(axis, 0, {})[0] % self.geometry.per_block(dtype_of(op.tile))

    def pitch(self, axis: Int) -> Int:
        if axis not in self.pitches:
            self.pitches[axis] = self._pitch(axis)
        return self.pitches[axis]

    def _pitch(self, axis: Int) -> Int:
        """Along the lanes, whole repeats need no masks, and pairs of them keep all rows in the same banks."""
        size, unit, label = self.axes.size(axis), self.units[axis], self.axes.label(axis)
        lanes, pitch = self.geometry.lanes(), align(size, unit)
        one, pair = max(unit, lanes), max(unit, 2 * lanes)
        if self.axes.is_square and not self.has_bits and axis not in self.ranked:
            return self.odd_pitch(f"{label}_pitch", size)
        if self.axes.is_long(axis):  # as a product, so that later passes see the factor
            return pair * self.cursor.let(f"{label}_pairs", ceildiv(size, pair))
        if axis in self.axes.lanes:
            long = select(le(size, LONG_ROW * lanes), align(size, one), align(size, pair))
            unpadded = every(self.axes.declared[axis].aligned, eq(size % self.row_units[axis], 0))
            pitch = select(unpadded, size, select(lt(self.geometry.short_row, size), long, pitch))
        return self.cursor.let(f"{label}_pitch", pitch)

    def odd_pitch(self, name: str, length: Int) -> Int:
        """For rows that TransDataTo5HD takes a block of each. So few of those share a bank."""
        return self.square_unit * self.cursor.let(
            f"{name}_units", ceildiv(length, self.square_unit) // 2 * 2 + 1
        )

    def row_major(self, axes: Shape) -> Layout:
        """The standard layout, but never contiguous."""
        if not axes or axes[-1] not in self.padded:
            return Layout(self.axes.row_major(axes), 0, self.axes.elements(axes))
        layout = self.axes.padded(axes, self.pitch(axes[-1]))
        if axes[-1] in self.scanned:
            return layout._replace(elements=align(layout.elements or 0, self.geometry.square**2))
        return layout

    def of(self, axes: Shape) -> Layout:
        if axes not in self.known:
            self.known[axes] = self._contiguous(axes) if self.is_contiguous(axes) else self.row_major(axes)
        return self.known[axes]

    def type_of(self, value: SSAValue) -> ValueType:
        return value_type(dtype_of(value), shape_of(value), self.of(shape_of(value)))

    def _contiguous(self, axes: Shape) -> Layout:
        *outer, rows, length = axes
        length = self.axes.size(length)
        longest = self.geometry.max_stride  # see `contiguous_rows.py`
        restrict_tiles(
            self.cursor.task, le(length, longest), f"have contiguous rows of over {longest} elements"
        )
        room = align(self.axes.size(rows), self.per_block) * length
        plane = self.cursor.let("plane_pitch", align(room, self.geometry.per_block("u8")))
        strides = (*self.axes.row_major(tuple(outer), plane), length, 1)
        return Layout(strides, 0, plane * self.axes.elements(tuple(outer)), contiguous=True)
