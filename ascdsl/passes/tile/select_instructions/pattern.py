"""The base of this pass's patterns, and what they build new ops with."""

from __future__ import annotations

from abc import abstractmethod
from collections.abc import Mapping
from typing import Any, ClassVar, Generic, TypeAlias

from xdsl.ir import SSAValue
from xdsl.pattern_rewriter import PatternRewriter, RewritePattern

from ascdsl.dialects import lowered, tile
from ascdsl.dialects.base import AnyOp, Op, Shape, dtype_of, shape_of, value_type
from ascdsl.symbolic.expr import Call, Int, call
from ascdsl.targets.instructions import Instruction

Table: TypeAlias = Mapping[str, Instruction]  # the chip's instructions, by name


def scalar_of(value: SSAValue) -> Int | None:
    """The number that a `tile.constant` stands for."""
    if type(op := value.owner) is not tile.Constant:
        return None
    wraps = dtype_of(value) == "i32" and not (isinstance(op.value, Call) and op.value.function == "wrap32")
    return call("wrap32", op.value) if wraps else op.value


def only_used_by(value: SSAValue, user: Op) -> bool:
    """Once, and in the block that makes it."""
    return value.has_one_use() and value.owner.parent is user.parent


class Build:
    """Inserts ops in front of the matched one, on its source line. By default they have its type."""

    def __init__(self, op: Op, rewriter: PatternRewriter) -> None:
        self.op, self.rewriter = op, rewriter

    @property
    def like(self) -> SSAValue:
        return self.op.results[0] if self.op.results else self.op.operands[0]

    def add(self, op: AnyOp) -> AnyOp:
        op.line = self.op.line
        return self.rewriter.insert(op)

    def value(
        self,
        kind: type[Op],
        *operands: SSAValue,
        dtype: str = "",
        axes: Shape | None = None,
        name: str = "",
        **fields: Any,
    ) -> SSAValue:
        type = value_type(dtype or dtype_of(self.like), shape_of(self.like) if axes is None else axes)
        result = self.add(kind(*operands, type=type, **fields)).result
        result.name_hint = name or None
        return result

    def map(self, function: str, *operands: SSAValue, **others: Any) -> SSAValue:
        return self.value(tile.Map, *operands, function=function, **others)

    def instruction(self, instruction: str, *operands: SSAValue, **others: Any) -> SSAValue:
        return self.value(lowered.Instruction, *operands, instruction=instruction, **others)

    def constant(self, value: Int, dtype: str = "") -> SSAValue:
        return self.value(tile.Constant, dtype=dtype, axes=(), value=value)

    def cast(self, value: SSAValue, dtype: str) -> SSAValue:
        if dtype_of(value) == dtype:
            return value
        return self.map("cast", value, dtype=dtype, axes=shape_of(value), name=self.name(dtype))

    def on_chip(self, value: SSAValue, axes: Shape) -> SSAValue:
        """With these axes, and no longer a constant."""
        if shape_of(value) == axes and type(value.owner) is not tile.Constant:
            return value
        name = value.name_hint or self.name("operand")
        return self.map("broadcast", value, dtype=dtype_of(value), axes=axes, name=name)

    def name(self, suffix: str) -> str:
        """For a step on the way to the matched op's result."""
        return f"{self.like.name_hint or 'tile'}_{suffix}"


class Pattern(RewritePattern, Generic[AnyOp]):
    """If `rewrite` gives a value, that takes the place of the op's result."""

    KINDS: ClassVar[tuple[type[Op], ...]] = (tile.Map,)
    FUNCTIONS: ClassVar[tuple[str, ...]] = ()  # of the maps that it is for; by default all

    def match_and_rewrite(self, op: Any, rewriter: PatternRewriter) -> None:
        if type(op) not in self.KINDS or (self.FUNCTIONS and op.function not in self.FUNCTIONS):
            return
        if (value := self.rewrite(op, Build(op, rewriter))) is not None:
            if value.first_use is None:  # it is new
                value.name_hint = op.result.name_hint or value.name_hint
            rewriter.replace(op, [], [value])

    @abstractmethod
    def rewrite(self, op: AnyOp, build: Build) -> SSAValue | None: ...
