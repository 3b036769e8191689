"""Brings a value into the layout that its user needs, in the cheapest way that can do it."""

from __future__ import annotations

from collections.abc import Sequence

from xdsl.ir import Block, SSAValue

from ascdsl.dialects import lowered
from ascdsl.dialects.base import Layout, ValueType, dtype_of, layout_of, shape_of, type_of, value_type
from ascdsl.dtypes import BYTES
from ascdsl.passes.cursor import Cursor, name_of
from ascdsl.passes.tile.assign_layouts.standard import Standard
from ascdsl.passes.tile.transposes import Transposes
from ascdsl.symbolic.expr import Int, eq, select


class Relayouts:
    def __init__(self, cursor: Cursor, standard: Standard) -> None:
        self.cursor, self.standard, self.axes = cursor, standard, standard.axes
        self.transposes = Transposes(self.axes, standard.geometry)
        self.made: dict[tuple[SSAValue, Layout], SSAValue] = {}

    def standardised(self, value: SSAValue) -> SSAValue:
        return self.convert(value, self.standard.of(shape_of(value)))

    def unstaged(self, value: SSAValue) -> SSAValue:
        """In rows, or else a view. Then one Gather serves all that is taken from a staged value."""
        layout = layout_of(value)
        in_rows = layout.pitch is not None or layout.contiguous
        return value if in_rows or layout.elements is None else self.standardised(value)

    def broadcast(self, value: SSAValue, target: ValueType) -> SSAValue:
        if BYTES[dtype_of(value)] != 4:
            return self._add(value, target, "gather")
        return self._add(self.within_reach(target, [value])[0], target, "copy")

    def within_reach(self, target: ValueType, sources: Sequence[SSAValue]) -> list[SSAValue]:
        """The 32-bit sources of one instruction, such that strides bring each element to its lane."""
        last = target.data[1][-1:]
        along_rows = {s: self._along_rows(target, s) for s in sources if shape_of(s)[-1:] == last}
        return [along_rows.get(s) or self._in_blocks(s, self._blocks(target, s, along_rows)) for s in sources]

    def _along_rows(self, target: ValueType, value: SSAValue) -> SSAValue:
        (_, axes, to), own = target.data, shape_of(value)
        if lowered.strides_reach(target, type_of(value)):
            return value
        if to.contiguous and axes[-2] not in own:
            # Contiguous rows start at different offsets in a block, and a copy of the shared row meets each.
            copies, length = self.standard.per_block, self.axes.size(own[-1])
            strides = (*self.axes.row_major(own[:-1], copies * length), 1)
            return self.convert(value, Layout(strides, 0, copies * self.axes.elements(own), copies=copies))
        return self.convert(
            value, self.standard.of(own) if to.pitch is None else self.standard.row_major(own)
        )

    def _blocks(self, target: ValueType, value: SSAValue, others: dict[SSAValue, SSAValue]) -> Int:
        """Two sources in one bank group slow an instruction down, and a block that is repeated along a row
        meets that row's blocks in every second repeat. With two copies of the block, the row's even blocks
        can take the odd copy, and the odd blocks the even one.
        """
        _, axes, to = target.data
        if not others or axes[-1] not in self.axes.lanes:
            return 1
        if not shape_of(value) and all(lowered.lie_alike(target, type_of(each)) for each in others.values()):
            return 2
        if to.contiguous:
            return 1
        in_pairs = eq(to.pitch % (2 * self.standard.geometry.lanes()), 0)
        return self.cursor.let("bank_copies", select(in_pairs, 2, 1))

    def _in_blocks(self, value: SSAValue, blocks: Int) -> SSAValue:
        """Each element in blocks of its own, so that a zero stride can repeat it along a row."""
        value = self.unstaged(value)
        if layout_of(value).elements is None and (layout_of(value).pitch is None or len(shape_of(value)) > 1):
            value = self.standardised(value)
        of, room = layout_of(value), blocks * self.standard.per_block
        elements = of.pitch if of.elements is None else of.elements
        strides = tuple(room * stride for stride in of.strides)
        return self.convert(value, Layout(strides, 0, room * (elements or 0), blocks=blocks))

    def convert(self, value: SSAValue, layout: Layout) -> SSAValue:
        if layout_of(value) == layout:
            return value
        target, maker = value_type(dtype_of(value), shape_of(value), layout), value.owner
        if type(maker) is lowered.Instruction and not maker.operands and layout.offset == 0:  # a constant
            return self._named(
                self.cursor.add(lowered.Instruction(type=target, **maker.fields())).result, value
            )
        if layout.offset != 0:  # it is for one store, and may differ from trip to trip
            return self._convert(value, target)
        if (value, layout) not in self.made:
            home = maker if isinstance(maker, Block) else maker.parent
            with self.cursor.at_depth(
                next(k for k, frame in enumerate(self.cursor.frames) if frame.block is home)
            ):
                self.made[value, layout] = self._convert(value, target)
        return self.made[value, layout]

    def _convert(self, value: SSAValue, target: ValueType) -> SSAValue:
        dtype, axes, layout = target.data
        if layout.blocks != 0:
            return self._add(value, target, "brcb", "_blocks")
        if BYTES[dtype] == 4 and lowered.strides_reach(target, type_of(value)) and layout.offset == 0:
            return self._add(value, target, "copy")
        if self.transposes.between(target, type_of(value)):
            return self._add(value, target, "transpose", "_transposed")
        if BYTES[dtype] > 1:
            return self._add(value, target, "gather", "_copies" if layout.copies > 1 else "_gathered")
        # Gather cannot move bytes, so they go as f16, which the last step to them often was.
        cast = value.owner
        if type(cast) is lowered.Instruction and cast.instruction == "Cast":
            wide, mode = cast.operands[0], cast.mode
        else:
            wide, mode = self._cast(value, "f16", "NONE"), "NONE"
        gathered = self._add(wide, value_type("f16", axes, layout), "gather", "_gathered")
        return self._cast(gathered, dtype, mode)

    def _cast(self, value: SSAValue, dtype: str, mode: str) -> SSAValue:
        type = value_type(dtype, shape_of(value), layout_of(value))
        op = self.cursor.add(lowered.Instruction(value, type=type, instruction="Cast", mode=mode))
        return self._named(op.result, value, f"_{dtype}")

    def _add(self, value: SSAValue, target: ValueType, by: str, suffix: str = "") -> SSAValue:
        return self._named(self.cursor.add(lowered.Relayout(value, type=target, by=by)).result, value, suffix)

    @staticmethod
    def _named(new: SSAValue, old: SSAValue, suffix: str = "") -> SSAValue:
        new.name_hint = name_of(old) + suffix
        return new
