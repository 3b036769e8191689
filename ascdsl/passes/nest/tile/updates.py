"""One item of a nest that scatters: finding the updates in its part of the target, and applying them.

The profiler has no data, so each count that is read is typically what an even spread of positions would give.
"""

from __future__ import annotations

from collections.abc import Callable, Sequence
from contextlib import AbstractContextManager
from typing import Any, Protocol

from xdsl.ir import SSAValue

from ascdsl.analysis.nests import inputs_of, is_plain, needed_for, stride
from ascdsl.analysis.variants import Variant
from ascdsl.dialects import flow, nest, tile
from ascdsl.dialects.base import Op, shape_of, type_of, value_type
from ascdsl.dialects.nest import Axes, axes_of
from ascdsl.dialects.nest_builder import workspace
from ascdsl.passes.nest.scatters import SCATTER_ROW
from ascdsl.passes.nest.tile.writer import Writer
from ascdsl.passes.scope import HOST, Scope
from ascdsl.symbolic.expr import CORE, Int, ceildiv, maximum, minimum, product, symbol

GROUP_ELEMENTS = 8192  # of the rows that are fetched together, so that they share one wait for memory


class Task(Protocol):
    variant: Variant
    scope: Scope
    writer: Writer
    sizes: dict[str, Int]

    def tiles(self, axis: str) -> Int: ...
    def go_to_tile(self, axes: Axes, number: Int) -> None: ...
    def trip(self, loop: flow.For, trip: Int, slots: tuple[Int, Int]) -> AbstractContextManager[None]: ...


def _carry(
    task: Task, name: str, stop: Int, slots: int, value: SSAValue, step: Callable[[Int, SSAValue], SSAValue]
) -> SSAValue:
    """The value after so many steps."""
    loop = flow.For(value, type=type_of(value), var=task.scope.names.fresh(name), stop=stop)
    with task.trip(loop, trip := symbol(loop.var), (slots, slots)):
        task.scope.add(flow.Yield(step(trip, loop.body.insert_arg(value.type, 0))))
    return loop.result


def _share(count: Int, start: Int, length: Int, whole: Int) -> Int:
    """How many of `count` evenly spread positions fall in a stretch of the whole."""
    return (start + length) * count // whole - start * count // whole


def scatter_elements(task: Task, op: nest.Scatter, stores: Sequence[nest.Store]) -> None:
    """Every piece of the updates goes past the item's one tile."""
    writer, (updates,) = task.writer, op.reduced
    start, count = writer.starts[op.along], symbol(writer.counts[op.along])

    def apply(piece: Int, target: SSAValue) -> SSAValue:
        task.go_to_tile(op.reduced, piece)
        positions, values = writer.compute([op.positions, op.values])
        after = tile.Scatter(
            target, values, positions, type=type_of(target), function=op.function, start=start
        )
        after.typical = _share(product(shape_of(positions)), start, count, task.variant.extents[op.along])
        after.line = op.line
        return task.scope.add(after).result

    (target,) = writer.compute([op.target])
    is_resident = task.variant.is_resident
    writer.bind(
        op.results,
        [
            apply(0, target)
            if is_resident
            else _carry(task, "piece", task.scope.let("pieces", task.tiles(updates)), 2, target, apply)
        ],
    )
    writer.store(stores)


class RowScatter:
    """An item is a stretch of the target's rows. It lists its updates once, and its tiles search that.

    The list may be as long as all the updates, so it lies in the workspace: the number of each, and then
    the row of each.
    """

    def __init__(self, task: Task, op: nest.Scatter) -> None:
        self.task, self.op, self.scope, self.writer = task, op, task.scope, task.writer
        (self.updates,), self.length = op.reduced, task.variant.extents[op.along]
        self.count, self.piece = task.variant.extents[self.updates], task.sizes[self.updates]
        self.group: Int = 1
        with self.scope.at_depth(HOST):
            shape = (task.variant.op.cores, 2, self.count)
            self.lists = self.scope.add(workspace(self.scope.names.fresh("own_updates"), "i32", shape)).result
        if _are_plain_rows(op):
            # A smaller tile must never need more room, so this goes by the extent and not by the tile.
            width = minimum(task.variant.extents[task.variant.lane], SCATTER_ROW)
            most = minimum(self.piece // 16, GROUP_ELEMENTS // width)
            self.group = self.scope.let("group_rows", maximum(most, 1))
        self.axis = tile.Axis(var=self.scope.names.fresh("group_count"), size=self.group)

    def write(self, chunk: Int, stores: Sequence[nest.Store]) -> None:
        task, scope, along, chunks = self.task, self.scope, self.op.along, self.task.variant.op.chunks
        tiles = scope.let("row_tiles", task.tiles(along))
        first, end = (
            scope.let(name, (chunk + k) * tiles // chunks)
            for k, name in enumerate(("first_tile", "end_tile"))
        )
        self.low = scope.let("first_row", first * task.sizes[along])
        self.rows = scope.let("own_rows", minimum(end * task.sizes[along], self.length) - self.low)
        scope.line = self.op.line
        none = self._add(tile.Constant, type=value_type("i32"), value=0)
        listed = _carry(task, "piece", scope.let("pieces", task.tiles(self.updates)), 2, none, self._list)
        self.listed = self._read("listed", listed, 0, _share(self.count, self.low, self.rows, self.length))
        loop = flow.For(var=scope.names.fresh("row_tile"), start=first, stop=end)
        with task.trip(loop, 0, (1, 1)):
            task.go_to_tile(frozenset([along]), symbol(loop.var))
            (target,) = self.writer.compute([self.op.target])
            pieces = ceildiv(self.listed, maximum(self.piece, 1))
            self.writer.bind(self.op.results, [_carry(task, "own_piece", pieces, 1, target, self._search)])
            self.writer.store(stores)

    def _add(self, kind: type[Op], *operands: SSAValue, **fields: Any) -> SSAValue:
        """By default it has its first operand's type."""
        type = fields.pop("type", None) or type_of(operands[0])
        return self.scope.add(kind(*operands, type=type, **fields)).result

    def _read(self, name: str, value: SSAValue, at: Int, typical: Int) -> Int:
        return symbol(
            self.scope.add(flow.Read(value, var=self.scope.names.fresh(name), at=at, typical=typical)).var
        )

    def _filtered(self, numbers: SSAValue, rows: SSAValue, start: Int, count: Int) -> list[SSAValue]:
        lists = [self._add(tile.Filter, each, rows, start=start, count=count) for each in (numbers, rows)]
        lists[0].name_hint, lists[1].name_hint = "found_updates", "found_rows"
        return lists

    def _list(self, piece: Int, listed: SSAValue) -> SSAValue:
        """What follows a list's end is stored too, and the next list overwrites it."""
        self.task.go_to_tile(self.op.reduced, piece)
        (rows,), start = self.writer.compute([self.op.positions]), self.writer.starts[self.updates]
        first = self._add(tile.Constant, type=value_type("i32"), value=start)
        numbers = self._add(tile.Map, self._add(tile.Iota, type=rows.type), first, function="add")
        lists = self._filtered(numbers, rows, self.low, self.rows)
        end = self._read("list_end", listed, 0, _share(start, self.low, self.rows, self.length))
        found = self._read(
            "found", lists[0], tile.LENGTH_AT, _share(shape_of(rows)[0], self.low, self.rows, self.length)
        )
        for which, each in enumerate(lists):
            self.scope.add(
                tile.Store(self.lists, each, offset=(2 * CORE + which) * self.count + end, strides=(1,))
            )
        return self._add(
            tile.Map, listed, self._add(tile.Constant, type=listed.type, value=found), function="add"
        )

    def _search(self, piece: Int, target: SSAValue) -> SSAValue:
        writer, along, first = self.writer, self.op.along, piece * self.piece
        count = symbol(
            self.scope.add(
                flow.Let(var=writer.counts[self.updates], value=minimum(self.piece, self.listed - first))
            ).var
        )
        numbers, rows = (
            self._add(
                tile.Load,
                self.lists,
                type=value_type("i32", [count]),
                offset=(2 * CORE + which) * self.count + first,
                strides=(1,),
            )
            for which in range(2)
        )
        start, own = writer.starts[along], symbol(writer.counts[along])
        numbers, rows = self._filtered(numbers, rows, start, own)
        hits = self._read("hits", numbers, tile.LENGTH_AT, _share(count, start - self.low, own, self.rows))

        def apply(group: Int, before: SSAValue) -> SSAValue:
            at = group * self.group
            narrowed: Writer
            if _are_plain_rows(self.op):
                self.scope.add(flow.Let(var=self.axis.var, value=minimum(self.group, hits - at)))
                narrowed = _GroupWriter(writer, self.updates, self.axis.var, numbers, at)
            else:
                narrowed = writer.at_one(self.updates, self._read("update", numbers, at, 0))
            (values,) = narrowed.compute([self.op.values])
            self.scope.line = self.op.line
            return self._add(
                tile.UpdateRows, before, values, rows, function=self.op.function, start=start, first=at
            )

        return _carry(self.task, "group", ceildiv(hits, self.group), 2, target, apply)


def _are_plain_rows(op: nest.Scatter) -> bool:
    """Whether its values depend on an update's number only through the addresses of plain loads."""
    leaves = (value.owner for value in needed_for([op.values]) if op.reduced & axes_of(value))
    return all(
        is_plain(o) if isinstance(o, nest.Load) else bool(inputs_of(o)) for o in leaves if isinstance(o, Op)
    )


class _GroupWriter(Writer):
    """Writes values at those positions of an iterator that a list has, from `first` on."""

    def __init__(self, writer: Writer, axis: str, count: str, listed: SSAValue, first: Int) -> None:
        super().__init__(writer.variant, writer.scope.without_cache())
        self.starts, self.counts = writer.starts | {axis: 0}, writer.counts | {axis: count}
        self.axis, self.listed, self.first = axis, listed, first

    def _op(self, op: Op) -> Op:
        made = super()._op(op)
        if not isinstance(op, nest.Load) or self.axis not in axes_of(op.result):
            return made
        assert isinstance(made, tile.Load)
        fields: dict[str, Any] = made.fields() | {
            "strides": (0, *made.strides[1:]),
            "rows": self.variant.extents[self.axis],
            "row_stride": stride(op.at, self.axis),
            "index_offset": self.first,
            "index_strides": (1, *(0 for _ in made.strides[1:])),
        }
        made.drop_all_references()
        return tile.Load(op.tensor, self.listed, type=type_of(made.result), **fields)
