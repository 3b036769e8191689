"""Writing tile ops through a `Scope`, with their types inferred."""

from __future__ import annotations

from collections.abc import Callable, Sequence
from typing import Any

from xdsl.ir import SSAValue

from ascdsl.dialects import flow, tile
from ascdsl.dialects.base import Op, Shape, dtype_of, shape_of, type_of, value_type
from ascdsl.passes.scope import Frame, Scope
from ascdsl.symbolic.expr import Expr, Int, real, symbol

Operand = SSAValue | Expr | int | float
Values = Sequence[SSAValue]


class TileBuilder:
    def __init__(self, scope: Scope) -> None:
        self.scope = scope

    def value(self, kind: type[Op], dtype: str, shape: Shape, *operands: SSAValue, **fields: Any) -> SSAValue:
        return self.scope.add(kind(*operands, type=value_type(dtype, shape), **fields)).result

    def constant(self, number: Int | float, dtype: str) -> SSAValue:
        return self.value(
            tile.Constant, dtype, (), value=real(number) if isinstance(number, float) else number
        )

    def map(self, function: str, *operands: Operand, dtype: str = "") -> SSAValue:
        """A number has the type of the last tile. No operand may have an axis that the widest lacks."""
        own = next(dtype_of(each) for each in reversed(operands) if isinstance(each, SSAValue))
        values = [each if isinstance(each, SSAValue) else self.constant(each, own) for each in operands]
        dtype = dtype or ("bool" if function in ("lt", "gt", "eq") else own)
        return self.value(tile.Map, dtype, max(map(shape_of, values), key=len), *values, function=function)

    def cast(self, value: SSAValue, dtype: str) -> SSAValue:
        return value if dtype_of(value) == dtype else self.map("cast", value, dtype=dtype)

    def bitcast(self, value: SSAValue, dtype: str) -> SSAValue:
        return value if dtype_of(value) == dtype else self.map("bitcast", value, dtype=dtype)

    def filled(self, number: float, shape: Shape) -> SSAValue:
        return self.value(tile.Map, "f32", shape, self.constant(number, "f32"), function="broadcast")

    def total(self, function: str, value: SSAValue) -> SSAValue:
        """The reduction of a whole tile."""
        return self.value(tile.Reduce, dtype_of(value), (), value, function=function)

    def count(self, truths: SSAValue) -> SSAValue:
        return self.cast(self.total("sum", self.cast(truths, "f32")), "i32")

    def pick(self, table: SSAValue, positions: SSAValue) -> SSAValue:
        return self.value(tile.Pick, dtype_of(table), shape_of(positions), table, positions)

    def rank(self, keys: SSAValue, shape: Shape) -> SSAValue:
        positions = self.value(tile.Iota, "i32", shape_of(keys)[-1:])
        return named(self.value(tile.Rank, "i32", shape, named(keys, "keys"), positions), "order")

    def read(self, name: str, value: SSAValue, typical: Int, at: Int = 0) -> Int:
        op = flow.Read(
            value, var=self.scope.name_for(name, len(self.scope.frames) - 1), at=at, typical=typical
        )
        return symbol(self.scope.add(op).var)

    def branch(self, condition: Int, then: Callable[[], Values], otherwise: Callable[[], Values]) -> Values:
        blocks = flow.If(condition=condition)
        for block, write in ((blocks.body, then), (blocks.otherwise, otherwise)):
            self.scope.frames.append(Frame(block))
            self.scope.add(flow.Yield(*(values := write())))
            self.scope.frames.pop()
        op = flow.If(type=[type_of(value) for value in values], condition=condition)
        for region, written in zip(op.regions, blocks.regions, strict=True):
            region.erase_block(0)
            written.move_blocks(region)
        return self.scope.add(op).results

    def carry(
        self, name: str, stop: Int, first: SSAValue, step: Callable[[Int, SSAValue], SSAValue], slots: int = 1
    ) -> SSAValue:
        """The value after so many steps."""
        loop = flow.For(first, type=type_of(first), var=self.scope.names.fresh(name), stop=stop)
        loop.slot, loop.slots, loop.load_slots = symbol(loop.var) % slots, slots, slots
        with self.scope.inside(loop):
            self.scope.add(flow.Yield(step(symbol(loop.var), loop.body.insert_arg(first.type, 0))))
        return loop.result


def named(value: SSAValue, name: str) -> SSAValue:
    value.name_hint = value.name_hint or name
    return value
