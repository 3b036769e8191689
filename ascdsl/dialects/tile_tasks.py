"""What makes a task of tile ops legal, beyond each op alone."""

from __future__ import annotations

from collections.abc import Mapping

from ascdsl.dialects import flow, lowered, products, tile, vec
from ascdsl.dialects.base import Op, has_layout, layout_of, shape_of, type_of, walk
from ascdsl.symbolic.expr import CORE, Int, calls_in, eq, lt, symbol, symbols


def check_tile_task(task: flow.Task) -> None:
    """Each op must have passed its own verifier."""
    inside = list(walk(task.body))
    if task.is_cube:
        for op in inside:
            op.expect(
                op.dialect_name() != "tile" or isinstance(op, products.CubeTile), "cannot run on a cube core"
            )
    elif any(op.dialect_name() == "tile" for op in inside):
        axes: dict[Int, tile.Axis] = {symbol(axis.var): axis for axis in tile.axes_of(task)}
        _check_values(inside, axes)
        _check_numbers(inside, axes)
        _check_memory(inside, axes)


def _check_values(inside: list[Op], axes: Mapping[Int, tile.Axis]) -> None:
    makers = [op for op in inside if op.results and op.dialect_name() != "vec"]
    has_buffers = any(isinstance(op, lowered.View) for op in makers)
    for op in makers:
        op.expect(not has_buffers or isinstance(op, lowered.View), "once one value is a view, all must be")
        for value in op.results:
            in_order = [axis for axis in axes if axis in shape_of(value)]
            op.expect(list(shape_of(value)) == in_order, "a shape must list axes of the task, in their order")
            op.expect(
                has_layout(value) == has_layout(makers[0].result), "either all values have layouts, or none"
            )
        if has_layout(op.result):
            _check_view(op)
    for op in inside:
        if isinstance(op, flow.For | flow.Yield):
            op.expect(all(map(tile.is_tile_value, op.operands)), "its operands must be tile values")
        op.expect(op.dialect_name() != "tile" or not vec.Counter.around(op), "cannot stand in a vec.counter")


def _check_view(op: Op) -> None:
    """Of an op that has a layout but moves nothing."""
    op.expect(not isinstance(op, tile.Constant), "cannot have a layout")
    if isinstance(op, tile.Map):
        is_view = op.function == "bitcast" and layout_of(op.result) == layout_of(op.operands[0])
        op.expect(is_view, "the only map with a layout is a bitcast, which keeps its operand's")
    elif isinstance(op, tile.Part):
        lies_there = op.result.type == lowered.part_type(type_of(op.input), shape_of(op.result), op.position)
        op.expect(lies_there, "must have the layout of that part of its operand")


def _check_numbers(inside: list[Op], axes: Mapping[Int, tile.Axis]) -> None:
    on_core = {op.var for op in inside if isinstance(op, flow.Binding)}
    for op in inside:
        for field in ("size", "aligned", "full") if isinstance(op, tile.Axis) else ():
            value = getattr(op, field) or 0
            is_known = on_core.isdisjoint(symbols(value)) and CORE not in calls_in(value)
            op.expect(is_known, f"the host must know '{field}', because the sizes of buffers depend on it")
        if isinstance(op, flow.Let) and (axis := axes.get(symbol(op.var))):
            is_wrong = eq(op.value, axis.size) == 0 if axis.whole else lt(axis.size, op.value) == 1
            op.expect(not is_wrong, f"the count of '{op.var}' does not suit its size, which is {axis.size}")


def _check_memory(inside: list[Op], axes: Mapping[Int, tile.Axis]) -> None:
    stored = {op.tensor for op in inside if isinstance(op, tile.Store)}
    for op in inside:
        op.expect(not isinstance(op, vec.Flag), "a task of tile ops gets its flags from 'synchronize'")
        if isinstance(op, flow.Read) or (isinstance(op, tile.Access) and op.rows is not None):
            op.expect(op.operands[-1] not in stored, "the scalar unit cannot read what its own task stores")
        if isinstance(op, tile.Store):
            steps = zip(shape_of(op.value), op.strides, op.index_strides or op.strides, strict=True)
            still = any((stride, index) == (0, 0) and axes[axis].size != 1 for axis, stride, index in steps)
            op.expect(not still, "several elements would go to one address")
