"""Give every value a buffer, and turn each op into one that writes its first operand.

Needs layouts. Guarantees that loops and branches pass no values any more, that every store reads a buffer of
its own, and that no call over a tile can overflow its repeat count, which it adds to the task's `fits`.

A value gets a new buffer, since `allocate` lets buffers share memory later. The exceptions are:

    a part, a reindex and a bitcast are views of their operand's buffer
    Axpy, a scatter, a loop and a branch take over the buffer of a value that is not needed afterwards
    a value that is yielded is written straight to its destination, if what is there is no longer needed
    an iota is counted once, before the loops

Before:  %s = flow.for %zero : f32[n] with %t { %u = tile.instruction %t, %x ("Add");  flow.yield %u }
After:   %b = vec.buffer;  %s = tile.view %b;  flow.for { tile.instruction_into %s, %s, %x ("Add") }
"""

from __future__ import annotations

from collections.abc import Sequence
from typing import cast

from xdsl.ir import Block, SSAValue

from ascdsl.dialects import flow, lowered, tile, vec
from ascdsl.dialects.base import (
    AnyOp,
    Op,
    ValueType,
    erase,
    layout_of,
    ops,
    shape_of,
    type_of,
    walk,
)
from ascdsl.passes.cursor import name_of
from ascdsl.passes.fits import restrict_tiles
from ascdsl.passes.kernel_pass import KernelPass
from ascdsl.passes.tile.assign_buffers.last_uses import LastUses, is_view
from ascdsl.passes.tile.axes import Axes
from ascdsl.passes.tile.emitter import new_buffer
from ascdsl.passes.tile.stages import Stage, stage_of, too_early
from ascdsl.symbolic.expr import Int, every, le, symbols


class AssignBuffers(KernelPass):
    name = "assign-buffers"

    def rewrite(self, kernel: flow.Kernel) -> None:
        for task in kernel.tasks:
            if (stage := stage_of(task)) is Stage.VALUES:
                raise too_early(task, "assign-layouts")
            if stage is Stage.LAYOUTS:
                _Assigner(task).run()


def _buffer(view: SSAValue) -> SSAValue:
    return cast(Op, view.owner).operands[0]


def _only_moves(op: object) -> bool:
    """Such an op has no call over a whole tile."""
    return isinstance(op, tile.Access) or (type(op) is lowered.Relayout and op.by == "transpose")


def _drop_values(old: Op) -> None:
    """Puts a loop or a branch that passes no values in front of this one, with its regions."""
    new = type(old)(**old.fields())
    for region, emptied in zip(new.regions, old.regions, strict=True):
        region.erase_block(0)
        emptied.move_blocks(region)
        for argument in reversed(region.block.args):
            region.block.erase_arg(argument)
    cast(Block, old.parent).insert_op_before(new, old)


class _Assigner:
    def __init__(self, task: flow.Task) -> None:
        self.task, self.axes, self.uses = task, Axes(task), LastUses(task)
        self.geometry = flow.kernel_of(task).chip.geometry
        self.at: Op = task  # new ops go in front of this one
        self.views: dict[SSAValue, SSAValue] = {}  # what takes the place of each value
        self.destinations: dict[SSAValue, SSAValue] = {}  # the view that a value is to be yielded to
        # The value that each buffer holds for now, if any. An iota's buffer is not here: it is never written.
        self.holder: dict[SSAValue, SSAValue | None] = {}
        self.copied: set[SSAValue] = set()  # the buffers that a load or a store uses
        self.iotas: dict[tuple[Int, Int], SSAValue] = {}
        sizes = (layout_of(op.result).elements for op in walk(task.body) if type(op) is tile.Iota)
        self.longest_iota = max((size for size in sizes if isinstance(size, int)), default=0)
        self.padded: set[SSAValue] = set()
        self.limits: dict[Int, None] = {}
        self.replaced: list[Op] = []
        self.joins = 0

    def run(self) -> None:
        self.block(self.task.body)
        for op in reversed(self.replaced):
            if op.regions:
                _drop_values(op)
            erase(op)
        for op in list(walk(self.task.body)):
            if type(op) is lowered.View and op.result.first_use is None:
                erase(op)
        restrict_tiles(self.task, every(*self.limits))

    def block(self, block: Block) -> None:
        for op in ops(block):
            if type(op) is tile.Store:
                self.store(op)
            elif type(op) is flow.For or type(op) is flow.If:
                self.control(op)
            elif type(op) is flow.Read and op.tensor in self.views:
                op.at += layout_of(op.tensor).offset
                op.operands[0] = _buffer(self.views[op.tensor])
            elif op.results and op.dialect_name() == "tile":
                self.at = op
                self.views[op.result] = self.value(op)
                self.replaced.append(op)

    def value(self, op: Op) -> SSAValue:
        result = op.result
        if type(op) is tile.Load:
            target = self.new(result)
            self.copied.add(_buffer(target))
            self.add(
                lowered.LoadInto(
                    op.tensor, target, *(self.views.get(i, i) for i in op.operands[1:]), **op.fields()
                )
            )
            return target
        if type(op) is tile.Iota:
            return self.view(self.iota(op), type_of(result), result)
        sources = [self.views[operand] for operand in op.operands]
        if is_view(op):
            if type(op) is tile.Reindex:
                self.make_room_for_padding(_buffer(sources[0]), result)
            return self.view(_buffer(sources[0]), type_of(result), result)
        if isinstance(op, tile.Updates) or (type(op) is lowered.Instruction and op.row.reads_destination):
            total, *sources = sources
            if not self.may_overwrite(total, op, sources):
                total = self.copy(self.new(result), total)
            target = self.hold(total, result)
        else:
            target = self.destination(op, sources)
        if type(op) is tile.Join:
            self.joins += 1
            for index, part in enumerate(sources):
                destination = self.view(
                    _buffer(target), lowered.part_type(type_of(result), shape_of(part), index), result
                )
                self.add(lowered.RelayoutInto(destination, part, by="copy", disjoint=self.joins))
        else:
            self.add(_INTO[type(op)](target, *sources, **op.fields()))
        return target

    def destination(self, op: Op, sources: Sequence[SSAValue]) -> SSAValue:
        destination = self.destinations.get(op.result)
        if destination is None or not self.may_overwrite(destination, op, sources):
            return self.new(op.result)
        return self.hold(destination, op.result)

    def may_overwrite(self, target: SSAValue, op: Op, sources: Sequence[SSAValue]) -> bool:
        """Whether an op may write a buffer. If it also reads it, that must be lane for lane."""
        if not self.is_free_after(_buffer(target), op):
            return False
        shared = [source for source in sources if _buffer(source) is _buffer(target)]
        return not shared or (type(op) is lowered.Instruction and all(s.type == target.type for s in shared))

    def is_free_after(self, buffer: SSAValue, op: Op) -> bool:
        holder = self.holder.get(buffer)
        return buffer in self.holder and (holder is None or self.uses.is_dead_after(holder, op))

    def store(self, op: tile.Store) -> None:
        """A buffer that only this store reads can have a slot for each tile in flight."""
        source = self.views[op.value]
        if _buffer(source) in self.copied or _buffer(source).owner.parent is not op.parent:
            self.at = op
            while type(self.at.prev_op) is tile.Store:  # the stores stay together
                self.at = self.at.prev_op
            source = self.copy(self.new(op.value, name_of(op.tensor)), source)
        self.copied.add(_buffer(source))
        op.operands[1] = source

    def control(self, old: flow.For | flow.If) -> None:
        """Each result gets one buffer, which every path leaves it in."""
        self.at, blocks = old, [region.block for region in old.regions]
        destinations: list[SSAValue] = []
        for number, result in enumerate(old.results):
            before = old.operands[number : number + 1] or [flow.yielded(block)[number] for block in blocks]
            spare = (self.views[value] for value in before if self.dies_in(value, old))
            destination = next(
                (view for view in spare if _buffer(view) not in map(_buffer, destinations)), None
            )
            if destination is None:
                destination = self.hold(self.new(result), None)
                for first in old.operands[number : number + 1]:
                    self.copy(destination, self.views[first])
            _buffer(destination).name_hint = result.name_hint or _buffer(destination).name_hint
            destinations.append(destination)
        holders = self.holder
        self.replaced += [old] * bool(destinations)
        for block in blocks:
            self.holder = holders | dict(zip(map(_buffer, destinations), block.args, strict=False))
            self.views |= zip(block.args, destinations, strict=False)
            yielded = flow.yielded(block)
            self.destinations |= {
                v: destination
                for v, destination in zip(yielded, destinations, strict=True)
                if v.owner.parent is block
            }
            self.block(block)
            if yielded:
                self.at = cast(Op, block.last_op)
                self.copy_at_once(destinations, [self.views[value] for value in yielded])
                self.replaced.append(self.at)
        self.holder = holders
        for result, destination in zip(old.results, destinations, strict=True):
            self.views[result] = self.hold(destination, result)
        if type(old) is flow.For and any(op.dialect_name() == "tile" for op in walk(old.body)):
            old.parallel = False  # its trips now share buffers

    def dies_in(self, value: SSAValue, op: Op) -> bool:
        """Whether a value from before a loop or a branch can hand its buffer on to a result."""
        if op.is_ancestor(value.owner):
            return False
        buffer = _buffer(self.views[value])
        in_every_trip = type(op) is flow.For and (self.holder.get(buffer), op.body) in self.uses.last
        return not in_every_trip and self.is_free_after(buffer, op)

    def copy_at_once(self, targets: list[SSAValue], sources: list[SSAValue]) -> None:
        """As if all were read before any is written."""
        moves = [(to, of) for to, of in zip(targets, sources, strict=True) if _buffer(to) is not _buffer(of)]
        written = {_buffer(to) for to, _ in moves}
        safe = [(to, self.copy(self.new(of), of) if _buffer(of) in written else of) for to, of in moves]
        for target, source in safe:
            self.copy(target, source)

    def iota(self, op: tile.Iota) -> SSAValue:
        """It goes as far out as its stride is known. Of those with a fixed size, the longest serves all."""
        elements = layout_of(op.result).elements or 0
        if isinstance(elements, int) and op.stride == 1:
            elements = self.longest_iota
        if (elements, op.stride) in self.iotas:
            return self.iotas[elements, op.stride]
        if is_shared := self.uses.on_core.isdisjoint(symbols(op.stride)):
            self.at = cast(Op, self.task.body.find_ancestor_op_in_block(op))
        buffer = self.add(new_buffer(self.geometry, "i32", elements, "positions")).result
        self.limits[le(elements, self.geometry.max_tile)] = None
        self.add(lowered.IotaInto(buffer, count=elements, stride=op.stride, line=op.line))
        if is_shared:
            self.iotas[elements, op.stride], self.at = buffer, op
        return buffer

    def make_room_for_padding(self, buffer: SSAValue, view: SSAValue) -> None:
        """Instructions run on past the end of a row, which for a view's last row may be past the buffer."""
        pitch, last = layout_of(view).pitch, shape_of(view)[-1:]
        if pitch is not None and pitch != self.axes.count(*last) and buffer not in self.padded:
            self.padded.add(buffer)
            cast(vec.Buffer, buffer.owner).size += 2 * self.geometry.repeat

    def add(self, op: AnyOp) -> AnyOp:
        op.line = op.line or self.at.line
        cast(Block, self.at.parent).insert_op_before(op, self.at)
        return op

    def new(self, like: SSAValue, name: str = "") -> SSAValue:
        """The view of a new buffer, for a value of this one's type."""
        dtype, axes, layout = type_of(like).data
        small = dtype == "bool" or not axes or (self.axes.lanes.isdisjoint(axes) and layout.blocks == 0)
        buffer = self.add(
            new_buffer(self.geometry, dtype, layout.elements, name or like.name_hint, small)
        ).result
        most = self.geometry.max_tile
        if all(map(_only_moves, (like.owner, *(use.operation for use in like.uses)))) and not name:
            most = self.geometry.max_bursts * self.geometry.per_block(dtype)
        self.limits[le(layout.elements, most)] = None
        return self.hold(self.view(buffer, type_of(like), buffer), like)

    def view(self, buffer: SSAValue, type: ValueType, named_like: SSAValue) -> SSAValue:
        view = self.add(lowered.View(buffer, type=type)).result
        view.name_hint = named_like.name_hint
        return view

    def hold(self, view: SSAValue, value: SSAValue | None) -> SSAValue:
        self.holder[_buffer(view)] = value
        return view

    def copy(self, target: SSAValue, source: SSAValue) -> SSAValue:
        self.add(lowered.RelayoutInto(target, source, by="copy"))
        return target


_INTO: dict[type[Op], type[Op]] = {
    lowered.Instruction: lowered.InstructionInto,
    lowered.Relayout: lowered.RelayoutInto,
    tile.Reduce: lowered.ReduceInto,
    tile.Scan: lowered.ScanInto,
    tile.Search: lowered.SearchInto,
    tile.Gather: lowered.GatherInto,
    tile.Scatter: lowered.ScatterInto,
    tile.UpdateRows: lowered.UpdateRowsInto,
    tile.Filter: lowered.FilterInto,
    tile.Rank: lowered.RankInto,
    tile.Pick: lowered.PickInto,
}
