"""Runs the tile level in NumPy, so that a wrong result can be traced to a pass above or below it."""

from __future__ import annotations

from collections import defaultdict
from collections.abc import Mapping
from functools import partial
from typing import Any, cast

import numpy as np
from xdsl.ir import SSAValue

from ascdsl.backends.blocks import Block
from ascdsl.backends.numpy.arithmetic import sub_relu_cast
from ascdsl.backends.numpy.lists import UPDATES
from ascdsl.backends.program import Run, TaskFunction, TilingFunction, phases_of
from ascdsl.backends.reference import fold
from ascdsl.backends.reference.casts import convert, widened
from ascdsl.backends.reference.sorting import order_of
from ascdsl.backends.runner import NUMPY_TYPES, Array, Runner
from ascdsl.backends.strided import memory_of
from ascdsl.builtins import ELEMENTWISE
from ascdsl.builtins.scans import leading, running
from ascdsl.dialects import cube, flow, products, tile
from ascdsl.dialects.base import Op, dtype_of, shape_of
from ascdsl.errors import AscError
from ascdsl.symbolic.expr import Int, symbol
from ascdsl.system.memory import require_memory


def prepare(kernel: flow.Kernel) -> Runner:
    tiling_function = TilingFunction(kernel)
    functions = {task: TaskFunction(task, _describe) for task in kernel.tasks}

    def run(numbers: Mapping[str, int | float], tensors: Mapping[str, Array]) -> None:
        tiling = tiling_function(numbers)
        require_memory(tiling.workspace_bytes, "the workspace")
        memory: dict[SSAValue, Array] = {
            op.result: memory_of(tensors[op.title]) for op in kernel.parameters if isinstance(op, flow.Tensor)
        }
        for op, extent in tiling.workspaces.items():
            memory[op.result] = np.zeros(len(extent), np.uint8).view(NUMPY_TYPES[dtype_of(op.result)])
        for phase in (phase for launch in tiling.launches for phase in phases_of(launch)):
            teams: dict[object, dict[int, list[tuple[Run, int]]]] = defaultdict(lambda: defaultdict(list))
            for each in phase:
                for number in range(each.cores):
                    block, member = each.task.place_of(number) if each.task.has_partner else (None, 0)
                    teams[block][member].append((each, number))
            for team in teams.values():
                partners = Block()
                partners.run(
                    {
                        member: partial(work, _Core(kernel, dict(memory), partners, member), runs)
                        for member, runs in team.items()
                    }
                )

    def work(core: _Core, runs: list[tuple[Run, int]]) -> None:
        with np.errstate(all="ignore"):
            for each, number in runs:
                functions[each.task](each, number, core.visit, core.read)

    return run


def _describe(op: Op) -> Any:
    if isinstance(op, tile.Axis):
        return op.size
    if isinstance(op, tile.Access):
        counts = shape_of(op.tile)
        index = (op.index_offset, op.index_strides, op.rows, op.row_stride, op.page)
        last = op.last_of if isinstance(op, tile.Store) else getattr(op, "fill", 0)
        return counts, op.offset, op.strides, index, op.masks, last
    if isinstance(op, tile.Iota):
        return shape_of(op.result), 0, (op.stride,)
    if isinstance(op, tile.Reindex):
        return shape_of(op.result), op.offset, op.strides
    if isinstance(op, tile.Filter):
        return shape_of(op.result), op.start, op.count
    if isinstance(op, tile.Scatter | tile.UpdateRows):
        return shape_of(op.result), op.start, getattr(op, "first", 0)
    if isinstance(op, tile.Value):
        return shape_of(op.result), getattr(op, "value", 0)
    if isinstance(op, products.CubeTile):
        return tuple(shape_of(op.result) if op.results else ()), *(
            getattr(op, field, None) for field in ("offset", "pitch", "strip", "valid", "restart")
        )
    return () if isinstance(op, flow.Yield | cube.CrossCoreFlag) else None


def _grid(counts: tuple[int, ...], offset: int, strides: tuple[int, ...]) -> Array:
    steps = zip(np.indices(counts, sparse=True), strides, strict=True)
    return np.asarray(offset + sum(index * stride for index, stride in steps))


def _not_negative(positions: Array) -> Array:
    """NumPy would count them from the end."""
    if positions.min(initial=0) < 0:
        raise IndexError
    return positions


class _Core:
    def __init__(self, kernel: flow.Kernel, memory: dict[SSAValue, Array], block: Block, member: int) -> None:
        self.kernel, self.values, self.block, self.member = kernel, memory, block, member
        self.axes: dict[Int, tuple[tile.Axis, int]] = {}  # each with its size
        self.lengths: dict[SSAValue, int] = {}  # of lists

    def visit(self, op: Op, fields: Any) -> None:
        try:
            if isinstance(op, tile.Axis):
                self.axes[symbol(op.var)] = op, fields
            elif isinstance(op, flow.For | flow.Yield):
                self.carry(op)
            elif isinstance(op, cube.CrossCoreFlag):
                (self.block.send if isinstance(op, cube.CrossCoreSet) else self.block.receive)(
                    self.member, op.id
                )
            elif isinstance(op, products.CubeTile):
                self.on_cube(op, *fields)
            elif isinstance(op, tile.Store):
                value = self.values[op.operands[1]]
                at, valid = self.addresses(op, *fields[:-1])
                valid &= self.is_last(op, fields[0], fields[3], fields[-1])
                self.values[op.operands[0]].view(value.dtype)[at[valid]] = value[valid]
            else:
                self.check_counts(op, fields[0])
                value = np.asarray(self.compute(op, *fields)).astype(NUMPY_TYPES[dtype_of(op.result)])
                self.values[op.result] = np.broadcast_to(value, fields[0])
        except IndexError:
            raise AscError(f"{op.name} is out of bounds", self.kernel.place(op.line)) from None

    def on_cube(
        self,
        op: Op,
        shape: tuple[int, ...],
        offset: int,
        pitch: int,
        strip: int | None,
        valid: int,
        restart: int,
    ) -> None:
        given: tuple[Any, ...] = op, *(self.values[operand] for operand in op.operands)
        match given:
            case (products.Sums(),):
                self.values[op.result] = np.zeros(shape, NUMPY_TYPES[dtype_of(op.result)])
            case (products.Filled(value=value),):
                self.values[op.result] = np.full(shape, value, np.float64)
            case products.Matrix(), memory:
                rows, columns = np.indices(shape, sparse=True)
                at = (
                    offset
                    + rows * pitch
                    + (columns if strip is None else columns // pitch * strip + columns % pitch)
                )
                self.values[op.result] = (
                    memory[_not_negative(at)].astype(np.float64) if valid else np.zeros(shape)
                )
            case products.Multiply(transposed=turns), sums, *operands:
                left, right = (each.T if turn else each for each, turn in zip(operands, turns, strict=True))
                sums[...] = left @ right + (0 if restart else sums)
            case _, memory, sums:
                memory[_not_negative(_grid(sums.shape, offset, (pitch, 1)))] = sums

    def read(self, op: flow.Read, at: int) -> int:
        return self.lengths[op.tensor] if at == tile.LENGTH_AT else int(self.values[op.tensor].flat[at])

    def is_last(self, op: tile.Store, counts: tuple[int, ...], index: Any, among: int | None) -> Array | bool:
        """Whether no later index names the same row."""
        if among is None:
            return True
        rows, where = self.values[op.operands[-1]][:among], _grid(counts, *index[:2])
        is_last = np.zeros(among, bool)
        is_last[among - 1 - np.unique(rows[::-1], return_index=True)[1]] = True
        return np.asarray(is_last[where])

    def check_counts(self, op: Op, counts: tuple[int, ...]) -> None:
        for name, count in zip(shape_of(op.result), counts, strict=True):
            axis, size = self.axes[name]
            if not (size if axis.whole else 1) <= count <= size or count == 0:
                problem = (
                    f"has {count} elements along '{axis.var}', whose {'whole ' * axis.whole}size is {size}"
                )
                raise AscError(f"{op.name} {problem}", self.kernel.place(op.line))

    def carry(self, op: flow.For | flow.Yield) -> None:
        """A loop's results follow its arguments, so that they are right after any number of trips."""
        owner = op if isinstance(op, flow.For) else cast(Op, op.parent_op())
        values = [self.values[operand] for operand in op.operands]
        self.values |= zip(owner.results, values, strict=True)
        self.values |= zip(owner.body.args, values, strict=False)

    def addresses(
        self, op: tile.Access, counts: Any, offset: int, strides: Any, index: Any, masks: Any
    ) -> tuple[Array, Array]:
        at, valid = _grid(counts, offset, strides), np.ones(counts, bool)
        for start, steps, limit in masks:
            position = _grid(counts, start, steps)
            valid &= (position >= 0) & (position < limit)
        index_offset, index_strides, rows, row_stride, page = index
        if rows is not None:
            row, where = np.zeros(counts, np.int64), _grid(counts, index_offset, index_strides)
            if flow.role_of(op.operands[-1]) or op.is_by_list:
                row[valid] = self.values[op.operands[-1]][_not_negative(where[valid])]
            else:
                row[...] = self.aligned(op.operands[-1], shape_of(op.tile))
            at, valid = (
                np.asarray(at + tile.row_offset(row, row_stride, page)),
                np.asarray(valid & (row >= 0) & (row < rows)),
            )
        _not_negative(at[valid])
        return at, valid

    def load(self, op: tile.Load, fill: float, at: Array, valid: Array) -> Array:
        memory = self.values[op.operands[0]]
        if op.bits:
            if (at[..., 0] % 8).any():
                raise AscError("a row of bits does not start on a byte", self.kernel.place(op.line))
            return np.asarray(
                memory.view(np.uint8)[at // 8] >> (at % 8 if op.bits == "lsb" else 7 - at % 8) & 1
            )
        result = np.full(at.shape, fill).astype(NUMPY_TYPES[dtype_of(op.result)])
        result[valid] = memory.view(result.dtype)[at[valid]]
        return result

    def compute(self, op: Op, counts: tuple[int, ...], *fields: Any) -> Any:
        axes = shape_of(op.result)
        match op:
            case tile.Load():
                return self.load(op, fields[-1], *self.addresses(op, counts, *fields[:-1]))
            case tile.Iota():
                return _grid(counts, *fields)
            case tile.Constant():
                return fields[0]
            case tile.Map():
                return _apply(op, [self.aligned(operand, axes) for operand in op.operands])
            case tile.Reindex():
                rows = [np.indices(counts, sparse=True)[axes.index(axis)] for axis in shape_of(op.input)[:-1]]
                return self.values[op.input][(*rows, _not_negative(_grid(counts, *fields)))]
            case tile.Scan():
                return running(op.function, widened(self.values[op.input]), op.axis)
            case tile.Search():
                table, values = (_joined([self.values[word] for word in op.words[k::2]]) for k in (0, 1))
                return leading(table, values, op.right)
            case tile.Gather():
                return self.gather(op, counts)
            case tile.Sort() | tile.Rank() | tile.Pick():
                return _by_rows(op, counts, *(self.values[operand] for operand in op.operands))
            case tile.Filter():
                values, keys = (self.values[operand] for operand in op.operands)
                kept = values[keys if keys.dtype == bool else (fields[0] <= keys) & (keys < sum(fields))]
                self.lengths[op.result] = len(kept)
                return np.pad(kept, (0, len(values) - len(kept)), constant_values=-1)
            case tile.Scatter() | tile.UpdateRows():
                return _scatter(op, *fields, *(self.values[operand] for operand in op.operands))
            case tile.Join():
                (along,) = (place for place, axis in enumerate(axes) if axis not in shape_of(op.operands[0]))
                return np.stack([self.values[operand] for operand in op.operands], along)
        value = self.values[op.operands[0]]
        gone = tuple(place for place, axis in enumerate(shape_of(op.operands[0])) if axis not in axes)
        if isinstance(op, tile.Part):
            return value.take(op.index, gone[0])
        assert isinstance(op, tile.Reduce)
        return fold(op.function, widened(value), gone).squeeze(gone)

    def gather(self, op: tile.Gather, counts: tuple[int, ...]) -> Array:
        table, at = self.values[op.table], op.stride * (self.values[op.positions].astype(np.int64) + 1)
        grid = dict(zip(shape_of(op.result), np.indices(counts, sparse=True), strict=True))
        lengths = zip(shape_of(op.table), table.shape, strict=True)
        return np.asarray(table[tuple(grid.get(axis, at.clip(0, length - 1)) for axis, length in lengths)])

    def aligned(self, value: SSAValue, axes: tuple[Any, ...]) -> Array:
        return np.expand_dims(
            self.values[value], [k for k, axis in enumerate(axes) if axis not in shape_of(value)]
        )


def _joined(words: list[Array]) -> Array:
    """Ordered by the last word first."""
    low, *high = (word.astype(np.int64) for word in words)
    return np.asarray(low + 2**31 + sum(word << 32 for word in high))


def _by_rows(op: Op, counts: tuple[int, ...], rows: Array, *others: Array) -> Array:
    """With one result for each row, that lacks the last axis."""
    count = counts[-1] if len(counts) == rows.ndim else 1
    if isinstance(op, tile.Sort):
        elements = others[0].astype(np.int64) << 32 | rows.view(np.uint32) if others else rows
        found = order_of(elements, -1, op.descending, count)
    elif isinstance(op, tile.Rank):
        found = others[0][order_of(rows, -1, True, count)]
    else:
        found = np.take_along_axis(rows, _not_negative(others[0]).reshape(*rows.shape[:-1], count), -1)
    return found.reshape(counts)


def _scatter(
    op: tile.Updates, start: int, first: int, target: Array, values: Array, positions: Array
) -> Array:
    at, result = positions.astype(np.int64) - start, target.copy()
    if isinstance(op, tile.UpdateRows):
        values = np.atleast_2d(values)
        places: tuple[Array, ...] = (_not_negative(at[first : first + len(values)]),)
    else:
        inside = (at >= 0) & (at < target.shape[-1])
        places, values = (*inside.nonzero()[:-1], at[inside]), values[inside]
    if op.function == "last":
        result[places] = values
    else:
        UPDATES[op.function.upper()].at(result, places, values)
    return result


def _apply(op: tile.Map, args: list[Array]) -> Array:
    dtype = dtype_of(op.result)
    match op.function:
        case "broadcast":
            return args[0]
        case "cast":
            return convert(args[0], dtype)
        case "bitcast":
            return args[0].view(NUMPY_TYPES[dtype])
        case "sub_relu_cast":
            return sub_relu_cast(args[0], args[1], NUMPY_TYPES[dtype])
    return np.asarray(ELEMENTWISE[op.function].meaning(*map(widened, args)))
