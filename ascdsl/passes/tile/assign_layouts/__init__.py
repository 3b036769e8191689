"""Give every value a layout, and make every change of layout a `tile.relayout`.

Needs selected instructions. Guarantees that each op can read its operands as they lie. Most values have the
standard layout of their shape, whatever their type (`standard.py`). The others are:

    a load or a store that no copy can do in that layout, which is staged as it lies in memory (`copies.py`)
    a part or a reindex, which is a view of its operand
    an operand that lacks some axes, in the form that lets a zero stride repeat it

A relayout is made once for each value, outside any loop that only reads it.

Before:  %d = tile.instruction %x, %top : f32[m, n] (instruction="Sub")
After:   %b = tile.relayout %top : f32[m] layout(strides=[8], elements=8 * m_tile, blocks=1) (by="brcb")
         %d = tile.instruction %x, %b : f32[m, n] layout(strides=[n_pitch, 1], ...) (instruction="Sub")
"""

from __future__ import annotations

from typing import Any

from xdsl.ir import SSAValue
from xdsl.rewriter import Rewriter

from ascdsl.dialects import flow, lowered, tile
from ascdsl.dialects.base import (
    Layout,
    Op,
    ValueType,
    dtype_of,
    erase_unused,
    layout_of,
    shape_of,
    type_of,
    value_type,
)
from ascdsl.dtypes import BYTES
from ascdsl.passes.cursor import Cursor
from ascdsl.passes.kernel_pass import KernelPass
from ascdsl.passes.tile.assign_layouts.copies import layout_of_copy
from ascdsl.passes.tile.assign_layouts.relayouts import Relayouts
from ascdsl.passes.tile.assign_layouts.standard import Standard
from ascdsl.passes.tile.stages import Stage, stage_of, too_early
from ascdsl.symbolic.expr import align, multiple_of, nonnegative
from ascdsl.targets.instructions import LIST_START

_KINDS: tuple[Any, ...] = (
    *(tile.Load, tile.Store, tile.Iota, tile.Map, tile.Reduce, tile.Part, tile.Join, tile.Reindex),
    *(tile.Gather, tile.Scatter, tile.UpdateRows, tile.Filter, tile.Scan, tile.Search, flow.Read),
    *(tile.Sort, tile.Rank, tile.Pick),
    *(tile.Constant, lowered.Instruction, flow.For, flow.If, flow.Yield),
)


class AssignLayouts(KernelPass):
    name = "assign-layouts"

    def rewrite(self, kernel: flow.Kernel) -> None:
        for cursor in Cursor.over(kernel):
            if stage_of(cursor.task) is Stage.VALUES:
                assigner = _Assigner(cursor)
                for op in cursor.visit(*_KINDS):
                    assigner.assign(op)
                erase_unused(cursor.task.body)


def _give(value: SSAValue, layout: Layout) -> None:
    Rewriter.replace_value_with_new_type(value, value_type(dtype_of(value), shape_of(value), layout))


class _Assigner:
    def __init__(self, cursor: Cursor) -> None:
        self.cursor = cursor
        self.standard = Standard(cursor)
        self.relayouts = Relayouts(cursor, self.standard)

    def assign(self, op: Op) -> None:
        standard, relayouts = self.standard, self.relayouts
        match op:
            case lowered.Instruction():
                self.instruction(op)
            case tile.Load() | tile.Store() if (
                dtype_of(op.tile) == "bool" and getattr(op, "bits", "") != "lsb"
            ):
                raise too_early(op, "select-instructions")
            case tile.Load():
                op.operands = [self.for_scalar_unit(operand) for operand in op.operands]
                _give(op.result, layout_of_copy(standard, op))
            case tile.Store() if type(op.value.owner) is tile.Filter and op.strides == (1,):
                pass  # a list starts on a block
            case tile.Store():
                op.operands[1] = relayouts.convert(op.value, layout_of_copy(standard, op))
            case tile.Reduce():
                self.reduce(op)
            case tile.Scan():  # it moves whole rows, or parts of one, so each must start on a block
                axes = shape_of(op.result)
                layout = standard.of(axes) if op.axis < len(axes) - 2 else standard.row_major(axes)
                op.operands[0] = relayouts.convert(op.input, layout)
                _give(op.result, layout)
            case tile.Map(function="bitcast"):
                _give(op.result, layout_of(op.operands[0]))
            case tile.Map(function="broadcast"):
                repeated = relayouts.broadcast(op.operands[0], standard.type_of(op.result))
                repeated.name_hint = op.result.name_hint
                op.result.replace_all_uses_with(repeated)
            case tile.Map() | tile.Constant():
                raise too_early(op, "select-instructions")
            case tile.Sort():
                raise too_early(op, "make-keys")
            case tile.Part():
                op.operands[0] = relayouts.unstaged(op.input)
                _give(
                    op.result, lowered.part_type(type_of(op.input), shape_of(op.result), op.position).data[2]
                )
            case tile.Reindex():
                op.operands[0] = relayouts.unstaged(op.input)
                _give(op.result, self.reindexed(op))
            case tile.Join():
                self.join(op)
            case tile.Gather():  # it can reach any element of a table that fills a buffer
                table = (
                    op.table if layout_of(op.table).elements is not None else relayouts.standardised(op.table)
                )
                op.operands = [table, relayouts.standardised(op.positions)]
                _give(op.result, standard.of(shape_of(op.result)))
            case tile.Filter():
                op.operands = [relayouts.standardised(operand) for operand in op.operands]
                row = standard.of(shape_of(op.result))
                room = LIST_START + align(row.elements or 0, standard.geometry.lanes())
                _give(op.result, row._replace(offset=LIST_START, elements=room))
            case flow.Read():
                op.operands[0] = self.for_scalar_unit(op.tensor)
            case tile.UpdateRows():
                op.operands = [
                    *map(relayouts.standardised, op.operands[:2]),
                    self.for_scalar_unit(op.positions),
                ]
                _give(op.result, layout_of(op.target))
            case _:  # an iota, a search, a scatter, a ranking, a pick, and what loops and branches pass on
                op.operands = [relayouts.standardised(operand) for operand in op.operands]
                for value in (*op.results, *(arg for region in op.regions for arg in region.block.args)):
                    _give(value, standard.of(shape_of(value)))

    def for_scalar_unit(self, operand: SSAValue) -> SSAValue:
        """A tensor or a list is read where it lies."""
        is_ready = flow.role_of(operand) or type(operand.owner) is tile.Filter
        return operand if is_ready else self.relayouts.standardised(operand)

    def instruction(self, op: lowered.Instruction) -> None:
        target, row = self.standard.type_of(op.result), op.row
        if lowered.takes_strides(row, list(map(dtype_of, op.values))):
            sources = self.relayouts.within_reach(target, op.operands)
            if row.reads_destination:
                sources[0] = self.relayouts.standardised(op.operands[0])
            op.operands = sources
        elif op.operands and op.instruction == "Cast" and BYTES[dtype_of(op.operands[0])] in (1, 8):
            # Gather is for 16 and 32 bits, so any change of layout is better made afterwards.
            target = value_type(dtype_of(op.result), *type_of(op.operands[0]).data[1:])
        else:
            op.operands = [self.relayouts.standardised(operand) for operand in op.operands]
        Rewriter.replace_value_with_new_type(op.result, target)

    def reduce(self, op: tile.Reduce) -> None:
        """Rows stay padded or contiguous as they were, for as long as there are any."""
        source = op.operands[0] = self.relayouts.unstaged(op.input)
        if layout_of(source).elements is None:
            source = op.operands[0] = self.relayouts.standardised(source)
        kept = shape_of(op.result)
        stays_contiguous = layout_of(source).contiguous and kept[-2:] == shape_of(source)[-2:]
        _give(op.result, self.standard.of(kept) if stays_contiguous else self.standard.row_major(kept))

    def reindexed(self, op: tile.Reindex) -> Layout:
        """Instructions can read it where it lies if each of its rows is a stretch that starts on a block."""
        axes, source, of = shape_of(op.result), shape_of(op.input), layout_of(op.input)
        kept = dict(zip(source[:-1], of.strides, strict=False))
        strides = tuple(
            kept.get(a, stride * of.strides[-1]) for a, stride in zip(axes, op.strides, strict=True)
        )
        offset, per_block = of.offset + op.offset * of.strides[-1], self.standard.per_block
        in_rows = (
            of.pitch is not None
            and op.strides[-1:] == (1,)
            and all(multiple_of(step, per_block) and nonnegative(step) for step in op.strides[:-1])
            and multiple_of(op.offset, per_block)
            # A call may run on over the rows of a full tile, so they must all be inside the operand.
            and all(axis in kept or self.standard.axes.declared[axis].whole for axis in axes[:-1])
        )
        return Layout(strides, offset, pitch=self.standard.pitch(axes[-1]) if in_rows else None)

    def join(self, op: tile.Join) -> None:
        """Each part is copied into the result. If one would not start on a block, they are stacked."""
        axes, parts, target = shape_of(op.result), shape_of(op.parts[0]), self.standard.type_of(op.result)
        first = lowered.part_type(target, parts, 0).data[2]
        if first.pitch is None and not first.contiguous:
            part = self.standard.of(parts)
            (along,) = (number for number, axis in enumerate(axes) if axis not in parts)
            room = align(part.elements or 0, self.standard.per_block)
            strides = (*part.strides[:along], room, *part.strides[along:])
            order = (along, *(number for number in range(len(axes)) if number != along))
            target = value_type(
                dtype_of(op.result), axes, Layout(strides, 0, room * len(op.parts), order=order)
            )
        destination: ValueType = lowered.part_type(target, parts, 0)
        op.operands = [self.relayouts.within_reach(destination, [part])[0] for part in op.parts]
        Rewriter.replace_value_with_new_type(op.result, target)
