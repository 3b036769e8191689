"""Tensor values that Python can match and compute with, so that a rewrite reads as its formula.

This one makes `a - b` of `a + b * -1`:

    match root:
        case Term("add", [a, Term("mul", [b, Term(literal=-1)])]):
            return a - b
"""

from __future__ import annotations

from collections.abc import Sequence
from dataclasses import dataclass, field

from xdsl.ir import SSAValue

from ascdsl.analysis.magnitudes import Magnitude, Magnitudes
from ascdsl.dialects import tensor
from ascdsl.dialects.base import Op, Shape, dtype_of, producer, shape_of
from ascdsl.dialects.builder import TensorBuilder
from ascdsl.symbolic.expr import Expr, Int, product


@dataclass(frozen=True)
class Term:
    """Two terms are equal if they are one value. Ops are added in the order that Python evaluates them."""

    __match_args__ = ("function", "operands")

    value: SSAValue
    builder: TensorBuilder = field(compare=False)
    magnitudes: Magnitudes = field(compare=False)

    @property
    def op(self) -> Op:
        return producer(self.value)

    @property
    def function(self) -> str:
        return tensor.kind(self.op)

    @property
    def operands(self) -> list[Term]:
        return [self.beside(operand) for operand in self.op.operands]

    @property
    def dtype(self) -> str:
        return dtype_of(self.value)

    @property
    def shape(self) -> Shape:
        return shape_of(self.value)

    @property
    def literal(self) -> int | float | None:
        return tensor.literal(self.value)

    @property
    def is_constant(self) -> bool:
        return isinstance(self.op, tensor.Constant)

    @property
    def has_one_use(self) -> bool:
        return self.value.has_one_use()

    @property
    def magnitude(self) -> Magnitude:
        return self.magnitudes.of(self.value)

    def is_as_large_as(self, other: Term) -> bool:
        """Whether an op on one costs as much as on the other."""
        return self.shape == other.shape or product(self.shape) == product(other.shape)

    def beside(self, value: SSAValue) -> Term:
        """Wrap another value, with the same builder."""
        return Term(value, self.builder, self.magnitudes)

    def named(self, hint: str) -> Term:
        self.value.name_hint = self.value.name_hint or hint
        return self

    def known_as(self, equal: Term) -> Term:
        """With the range of another integer term that has the same elements, which a formula may hide."""
        self.magnitudes.assume(self.value, equal.magnitude)
        return self

    def constant(self, value: Int | float, dtype: str = "f32") -> Term:
        return self.beside(self.builder.constant(value, dtype))

    def map(self, function: str, *others: Operand) -> Term:
        return self._build(function, self, *others)

    def cast(self, dtype: str) -> Term:
        return self.beside(self.builder.cast(self.value, dtype))

    def bitcast(self, dtype: str) -> Term:
        return self.beside(self.builder.bitcast(self.value, dtype))

    def reshape(self, shape: Shape) -> Term:
        return self.beside(self.builder.reshape(self.value, shape))

    def broadcast(self, shape: Shape) -> Term:
        return self.beside(self.builder.broadcast(self.value, shape))

    def reduce(self, function: str, axes: Sequence[int]) -> Term:
        return self.beside(self.builder.reduce(function, self.value, axes))

    def scan(self, function: str, axis: int) -> Term:
        return self.beside(self.builder.scan(function, self.value, axis))

    def __add__(self, other: Operand) -> Term:
        return self.map("add", other)

    def __sub__(self, other: Operand) -> Term:
        return self.map("sub", other)

    def __rsub__(self, other: Operand) -> Term:
        return self._build("sub", other, self)

    def __mul__(self, other: Operand) -> Term:
        return self.map("mul", other)

    def __truediv__(self, other: Operand) -> Term:
        return self.map("div", other)

    def __rtruediv__(self, other: Operand) -> Term:
        return self._build("div", other, self)

    def __neg__(self) -> Term:
        return self * -1

    def __and__(self, other: Operand) -> Term:
        return self.map("and", other)

    def __or__(self, other: Operand) -> Term:
        return self.map("or", other)

    def __lshift__(self, count: Operand) -> Term:
        return self.map("shift_left", count)

    def __rshift__(self, count: Operand) -> Term:
        return self.map("shift_right", count)

    def __invert__(self) -> Term:
        return self.map("not")

    def _build(self, function: str, *operands: Operand) -> Term:
        values = (operand.value if isinstance(operand, Term) else operand for operand in operands)
        return self.beside(self.builder.map(function, *values))


Operand = Term | Expr | int | float
