"""Building nest ops, with their types inferred."""

from __future__ import annotations

from collections.abc import Iterable, Mapping, Sequence
from typing import Any

from xdsl.ir import Block, Operation, SSAValue

from ascdsl.dialects import flow, nest
from ascdsl.dialects.base import Op, Shape, dtype_of, ops, producer, value_type
from ascdsl.dialects.builder import Builder
from ascdsl.dialects.nest import Axes, axes_of, over
from ascdsl.symbolic.expr import Int, real

Operand = SSAValue | int | float


class NestBuilder(Builder):
    """Builds each distinct value once, so that equal formulas share their ops."""

    def __init__(self, where: Block | Operation, line: int = 0) -> None:
        super().__init__(where, line)
        self.built: dict[object, SSAValue] = {}

    def value(
        self, kind: type[Op], dtype: str, axes: Iterable[str], *operands: SSAValue, **fields: Any
    ) -> SSAValue:
        fields.pop("line", None)
        key = (kind, dtype, frozenset(axes), operands, *sorted(fields.items()))
        if key not in self.built:
            self.built[key] = self.add(kind(*operands, type=over(dtype, key[2]), **fields)).result  # type: ignore[arg-type]
        return self.built[key]

    def constant(self, value: Int | float, dtype: str = "f32") -> SSAValue:
        return self.value(nest.Constant, dtype, (), value=real(value) if isinstance(value, float) else value)

    def map(self, function: str, *operands: Operand, dtype: str = "") -> SSAValue:
        """A Python float is an f32 constant, and an int an i32. The result has the last operand's type."""
        values = [
            o if isinstance(o, SSAValue) else self.constant(o, "f32" if isinstance(o, float) else "i32")
            for o in operands
        ]
        axes = frozenset().union(*map(axes_of, values))
        return self.value(nest.Map, dtype or dtype_of(values[-1]), axes, *values, function=function)

    def cast(self, value: SSAValue, dtype: str) -> SSAValue:
        return value if dtype_of(value) == dtype else self.map("cast", value, dtype=dtype)

    def bitcast(self, value: SSAValue, dtype: str) -> SSAValue:
        return value if dtype_of(value) == dtype else self.map("bitcast", value, dtype=dtype)

    def widened(self, value: SSAValue) -> SSAValue:
        """Exactly, to the 32 bits at which the chip rearranges elements."""
        return value if dtype_of(value) == "i32" else self.cast(value, "f32")

    def broadcast(self, value: SSAValue, axes: Axes) -> SSAValue:
        op, dtype = producer(value), dtype_of(value)
        if axes <= axes_of(value):
            return value
        if (
            isinstance(op, nest.Map)
            and op.function == "cast"
            and (dtype == "i64" or dtype_of(op.operands[0]) == "f32")
        ):
            return self.cast(self.broadcast(op.operands[0], axes), dtype)  # the chip broadcasts at 32 bits
        return self.value(nest.Map, dtype, axes | axes_of(value), value, function="broadcast")

    def reduce(self, function: str, value: SSAValue, axes: Axes) -> SSAValue:
        if not axes:
            return value
        return self.value(
            nest.Reduce,
            dtype_of(value),
            axes_of(value) - axes,
            self.broadcast(value, axes),
            function=function,
        )

    def scan(self, function: str, value: SSAValue, along: str, *start: SSAValue) -> SSAValue:
        return self.value(
            nest.Scan, dtype_of(value), axes_of(value), value, *start, function=function, along=along
        )

    def copy(self, op: Op, values: dict[SSAValue, SSAValue]) -> Op:
        """Add a clone of an op that takes its operands from `values`, and enter its results there."""
        return self.add(op.clone(values))

    def inline(self, block: Block, arguments: Sequence[SSAValue]) -> list[SSAValue]:
        """Add a clone of a region's ops, and give what it yields."""
        values: dict[SSAValue, SSAValue] = dict(zip(block.args, arguments, strict=True))
        for op in ops(block)[:-1]:
            self.copy(op, values)
        return [values.get(value, value) for value in flow.yielded(block)]


def workspace(title: str, dtype: str, shape: Shape) -> flow.Tensor:
    op = flow.Tensor(type=value_type(dtype, shape), title=title, role="workspace")
    op.result.name_hint = title
    return op


def declare(generic: nest.Generic, extents: Mapping[str, Int], kinds: Mapping[str, str]) -> None:
    """Add iterators after those that the nest has."""
    new = [
        nest.Iterator(var=name, extent=extent, kind=kinds.get(name, "parallel"))
        for name, extent in extents.items()
    ]
    if first := next((op for op in generic.body.ops if not isinstance(op, nest.Iterator)), None):
        generic.body.insert_ops_before(new, first)
    else:
        generic.body.add_ops(new)
