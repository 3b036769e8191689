"""Building tensor ops with Python's operators, so that an expansion reads as its formula."""

from __future__ import annotations

from collections.abc import Sequence
from dataclasses import dataclass

from xdsl.ir import Operation, SSAValue

from ascdsl.dialects.base import AnyOp, Op, Shape, dtype_of, shape_of
from ascdsl.dialects.builder import TensorBuilder
from ascdsl.passes.tensor.simplify.ranges import Range
from ascdsl.symbolic.expr import Expr


class Site(TensorBuilder):
    """The place in front of an op that is being rewritten."""

    def __init__(self, op: Operation, ranges: dict[SSAValue, Range]) -> None:
        super().__init__(op)
        self.ranges = ranges
        self.added: list[Op] = []

    def add(self, op: AnyOp) -> AnyOp:
        self.added.append(op)
        return super().add(op)

    def __call__(self, value: SSAValue) -> Term:
        return Term(self, value)


@dataclass(frozen=True, eq=False)
class Term:
    """A value. Ops are added in the order in which Python evaluates them."""

    site: Site
    value: SSAValue

    @property
    def dtype(self) -> str:
        return dtype_of(self.value)

    @property
    def shape(self) -> Shape:
        return shape_of(self.value)

    @property
    def range(self) -> Range:
        return self.site.ranges.get(self.value, Range())

    def named(self, hint: str) -> Term:
        self.value.name_hint = self.value.name_hint or hint
        return self

    def map(self, function: str, *others: Operand) -> Term:
        return self._build(function, self, *others)

    def cast(self, dtype: str) -> Term:
        return self.site(self.site.cast(self.value, dtype))

    def bitcast(self, dtype: str) -> Term:
        return self.site(self.site.bitcast(self.value, dtype))

    def reshape(self, shape: Shape) -> Term:
        return self.site(self.site.reshape(self.value, shape))

    def broadcast(self, shape: Shape) -> Term:
        return self.site(self.site.broadcast(self.value, shape))

    def reduce(self, function: str, axes: Sequence[int]) -> Term:
        return self.site(self.site.reduce(function, self.value, axes))

    def __add__(self, other: Operand) -> Term:
        return self.map("add", other)

    def __sub__(self, other: Operand) -> Term:
        return self.map("sub", other)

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

    def __invert__(self) -> Term:
        return self.map("not")

    def _build(self, function: str, *operands: Operand) -> Term:
        return self.site(self.site.map(function, *(o.value if isinstance(o, Term) else o for o in operands)))


Operand = Term | SSAValue | Expr | int | float
