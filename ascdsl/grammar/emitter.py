"""Collects one kernel's IR: its tensor ops, and the host code that must run before them."""

import re
import sys
from collections.abc import Iterator, Sequence
from contextlib import contextmanager

from xdsl.ir import Block, SSAValue

from ascdsl.dialects import flow, tensor
from ascdsl.dialects.base import Op, Shape
from ascdsl.dialects.builder import TensorBuilder
from ascdsl.grammar import limits
from ascdsl.grammar.facts import Facts, divisions
from ascdsl.grammar.rows import Rows
from ascdsl.grammar.source import Mistake
from ascdsl.grammar.trips import on_every_trip, repeated
from ascdsl.grammar.values import Scalar
from ascdsl.symbolic import expr
from ascdsl.symbolic.expr import Call, Int, Sum
from ascdsl.symbolic.text import show

_LARGEST_INLINE = 48  # nodes; a larger host expression gets a name, so that chains of them stay linear
_LARGEST_EXTENT = 200


class Emitter(TensorBuilder):
    def __init__(self, block: Block, facts: Facts, steps: int = 0) -> None:
        super().__init__(block)
        self.facts = facts
        self.steps = steps
        self.origin = ""  # ends the messages of the requirements that an imported `fn` makes
        self.lets = [flow.Let(var=name, value=a // b) for name, (a, b) in facts.quotients.items()]
        self.requirements = dict(facts.reasons)
        self.rows: Rows | None = None  # in a loop over segments
        self._casts: dict[tuple[SSAValue, str], SSAValue] = {}
        self.loops: list[tensor.Loop] = []  # those around the ops that are being added
        self.trip_checks: list[Op] = []  # host loops, for what must be checked trip by trip

    @contextmanager
    def inside(self, loop: tensor.Loop) -> Iterator[None]:
        """Adds ops to the body of a loop."""
        outer = self.where, self._casts
        self.where, self._casts = loop.body, dict(self._casts)
        self.loops.append(loop)
        yield
        self.loops.pop()
        self.where, self._casts = outer

    def varies(self, value: Int) -> bool:
        """Whether it names the variable of a loop."""
        return any(loop.var in expr.symbols(value) for loop in self.loops)

    def always(self, condition: Int) -> bool:
        return all(part == 1 for part in on_every_trip(condition, self.loops))

    def on_cores(self, *values: Int) -> bool:
        """Whether any of these differs from segment to segment."""
        return self.rows is not None and self.rows.varies(*values)

    def spend(self, steps: int = 1) -> None:
        self.steps += steps
        if self.steps > limits.STEPS:
            raise Mistake(f"with each fn inlined, the kernel passes the limit of {limits.STEPS:,} operations")

    def require(self, condition: Int, message: str) -> None:
        """Refuse the program now if the condition cannot hold, or else each call for which it does not."""
        if condition == 0:
            raise Mistake(message)
        if self.rows:
            condition = self.rows.in_every_segment(condition, message)
        if self.varies(condition):
            for part in on_every_trip(condition, self.loops):
                if self.varies(part):
                    check = flow.Require(condition=part, message=message + self.origin, line=self.line)
                    self.trip_checks.append(repeated(check, self.loops))
                else:
                    self.require(part, message)
        elif condition != 1:
            message += self.origin
            self.facts.learn(condition, message, self.line)
            self.requirements.setdefault(self.facts.authored(condition), (message, self.line))

    def require_extent(self, extent: Int) -> None:
        if not expr.nonnegative(extent):
            self.require(expr.le(0, extent), f"the extent {self.show(extent)} must not be negative")

    def require_divisor(self, divisor: Int) -> None:
        self.require(expr.ne(divisor, 0), f"the divisor {self.show(divisor)} must not be zero")

    def scalar(self, kind: str, value: Int) -> Scalar:
        if _largest_constant(value) > sys.float_info.max:
            raise Mistake("this integer is too large, even for a float")
        size, varies = _size(value), self.varies(value) or self.on_cores(value)
        if varies and size > _LARGEST_EXTENT:
            turn = "segment" if self.rows else "trip"
            raise Mistake(f"the formula for this number, which differs from {turn} to {turn}, is too long")
        if size > _LARGEST_INLINE and not varies:
            self.spend(size // 4)
            name = self.facts.fresh(f"scalar{len(self.lets)}")
            self.lets.append(flow.Let(var=name, value=value, line=self.line))
            signed = kind == "i32" and not expr.nonnegative(value)
            value = expr.call("signed", expr.symbol(name)) if signed else expr.symbol(name)
        return Scalar(kind, value)

    def check_shape(self, shape: Shape) -> None:
        if len(shape) > limits.RANK:
            raise Mistake(f"a tensor of rank {len(shape)} passes the limit of {limits.RANK} axes")
        for extent in shape:
            if _largest_constant(extent) >= 2**63:
                raise Mistake(limits.TOO_LARGE_FOR_I64)
            if _size(extent) > _LARGEST_EXTENT:
                raise Mistake("the formula for an extent of this tensor is too long")

    def show(self, value: Int | Sequence[Int]) -> str:
        """An extent or a shape in the author's names."""
        if isinstance(value, Sequence):
            return "[" + ", ".join(map(self.show, value)) + "]"
        text = re.sub(r"\bsigned\((\w+)\)", r"\1", show(self.facts.authored(value)))
        return re.sub(rf"\b{self.rows.loop.length}\b", f"len({self.rows.name})", text) if self.rows else text

    def cast(self, value: SSAValue, dtype: str) -> SSAValue:
        if (value, dtype) not in self._casts:
            self._casts[value, dtype] = super().cast(value, dtype)
        return self._casts[value, dtype]

    def common_shape(self, shapes: Sequence[Shape]) -> Shape:
        if (shape := tensor.broadcast_shapes(shapes)) is None:
            shown = [self.show(shape) for shape in shapes if shape]
            shortest, *_, longest = sorted(dict.fromkeys(filter(None, shapes)), key=len)
            hint = self._hint(shortest, longest)
            raise Mistake(f"shapes {', '.join(shown[:-1])} and {shown[-1]} do not broadcast{hint}")
        return shape

    def check_fits(self, shape: Shape, target: Shape, what: str) -> None:
        if tensor.broadcast_shapes([shape, target]) != target:
            hint = self._hint(shape, target)
            raise Mistake(f"shape {self.show(shape)} does not broadcast to {self.show(target)}, {what}{hint}")

    def _hint(self, shape: Shape, target: Shape) -> str:
        """The likeliest fix for a shape that does not broadcast to another."""
        if len(shape) > len(target) and tuple(extent for extent in shape if extent != 1) == target:
            return "; drop keepdims=true, or index the extra axis with 0"
        left, subscripts = list(shape), []
        for extent in target:
            subscripts.append(":" if left and left[0] == extent else "None")
            left = left[subscripts[-1] == ":" :]
        if not left:
            return f"; reduce with keepdims=true, or add an axis with [{', '.join(subscripts)}]"
        # Of `(N + 1) // 2` and `N // 2`, it is the second that should be exact.
        for top, bottom in sorted(divisions((*shape, *target)), key=lambda pair: _size(pair[0])):
            return f"; if the division is exact, first require {self.show(top % bottom)} == 0"
        return "; extents match by name, and only a literal 1 stretches"


def _size(value: Int) -> int:
    if isinstance(value, Sum):
        return sum(1 + sum(map(_size, atoms)) for atoms, _ in value.terms)
    return 1 + sum(map(_size, value.args)) if isinstance(value, Call) else 1


def _largest_constant(value: Int) -> int:
    return max(map(abs, expr.polynomial(value).values()), default=0)
