"""Inserting ops, each marked with the source line that it comes from."""

from __future__ import annotations

from collections.abc import Sequence

from xdsl.ir import Block, Operation, SSAValue
from xdsl.pattern_rewriter import PatternRewriter

from ascdsl.builtins import REDUCTIONS
from ascdsl.dialects import tensor
from ascdsl.dialects.base import AnyOp, Shape, dtype_of, shape_of, type_of, value_type
from ascdsl.symbolic.expr import Expr, Int, call, real

Operand = SSAValue | Expr | int | float


class Builder:
    """Adds ops at the end of a block, in front of an op, or through a pattern's rewriter.

    They get the line of the op that they are put in front of, which xDSL's rewriter would not give them.
    """

    def __init__(self, where: Block | Operation | PatternRewriter, line: int = 0) -> None:
        self.where = where
        following = where.insertion_point.insert_before if isinstance(where, PatternRewriter) else where
        self.line = line or getattr(following, "line", 0)
        self.added: list[Operation] = []

    def add(self, op: AnyOp) -> AnyOp:
        op.line = op.line or self.line
        self.added.append(op)
        if isinstance(self.where, PatternRewriter):
            self.where.insert(op)
        elif isinstance(self.where, Block):
            self.where.add_op(op)
        else:
            assert self.where.parent is not None
            self.where.parent.insert_op_before(op, self.where)
        return op


class TensorBuilder(Builder):
    """Builds tensor ops and infers their types: `b.map("mul", x, 0.5)`."""

    def constant(self, value: Int | float, dtype: str = "f32") -> SSAValue:
        """An i64 is made of i32 constants."""
        if dtype == "i64" and not isinstance(value, float):
            low = self.constant(call("wrap32", value), "i32")
            if isinstance(value, int) and value == call("wrap32", value):
                return self.cast(low, "i64")
            return self.map("join_words", low, self.constant(call("wrap32", value // 2**32), "i32"))
        if isinstance(value, float) or (isinstance(value, int) and dtype == "f32"):
            value = real(value)
        return self.add(tensor.Constant(type=value_type(dtype), value=value)).result

    def map(self, function: str, *operands: Operand) -> SSAValue:
        """A number or an expression becomes a constant of the other operands' type, or else f32."""
        op_class = tensor.elementwise[function]
        typed = [o for o in operands[op_class.builtin.conditions :] if isinstance(o, SSAValue)]
        dtype = dtype_of(typed[0]) if typed else "f32"
        values = [o if isinstance(o, SSAValue) else self.constant(o, dtype) for o in operands]
        result = op_class.builtin.result([dtype_of(value) for value in values])
        shape = tensor.broadcast_shapes([shape_of(value) for value in values])
        assert result is not None and shape is not None, f"illegal operands for {function}"
        return self.add(op_class(*values, type=value_type(result, shape))).result

    def cast(self, value: SSAValue, dtype: str) -> SSAValue:
        if dtype_of(value) == dtype:
            return value
        return self.add(tensor.Cast(value, type=value_type(dtype, shape_of(value)))).result

    def bitcast(self, value: SSAValue, dtype: str) -> SSAValue:
        return self.add(tensor.Bitcast(value, type=value_type(dtype, shape_of(value)))).result

    def reshape(self, value: SSAValue, shape: Sequence[Int]) -> SSAValue:
        if shape_of(value) == tuple(shape):
            return value
        return self.add(tensor.Reshape(value, type=value_type(dtype_of(value), shape))).result

    def broadcast(self, value: SSAValue, shape: Shape) -> SSAValue:
        if shape_of(value) == shape:
            return value
        return self.add(tensor.Broadcast(value, type=value_type(dtype_of(value), shape))).result

    def scatter(
        self, function: str, target: SSAValue, index: SSAValue, values: SSAValue, axis: int
    ) -> SSAValue:
        op = tensor.ScatterAlong(target, index, values, type=type_of(target), axis=axis, function=function)
        return self.add(op).result

    def scan(self, function: str, value: SSAValue, axis: int) -> SSAValue:
        return self.add(tensor.Scan(value, type=type_of(value), function=function, axis=axis)).result

    def search(self, table: SSAValue, values: SSAValue, right: bool) -> SSAValue:
        return self.add(
            tensor.Search(table, values, type=value_type("i32", shape_of(values)), right=right)
        ).result

    def reduce(self, function: str, value: SSAValue, axes: Sequence[int]) -> SSAValue:
        """The reduced axes stay, with extent 1."""
        shape = [1 if axis in axes else extent for axis, extent in enumerate(shape_of(value))]
        type = value_type(REDUCTIONS[function].types[dtype_of(value)][0], shape)
        return self.add(tensor.Reduce(value, type=type, function=function, axes=tuple(sorted(axes)))).result
