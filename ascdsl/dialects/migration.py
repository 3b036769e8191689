"""Brings IR that earlier releases saved up to today's format. Nothing else knows an earlier format.

Version 0, which has no `version` field, is that of release 0.1.0. Hand-written IR may leave the field
out too, so each step leaves today's forms as they are.
"""

from __future__ import annotations

from xdsl.ir import Operation, SSAValue
from xdsl.irdl import operand_def, result_def
from xdsl.rewriter import Rewriter

from ascdsl.dialects import flow, tile
from ascdsl.dialects.base import (
    Field,
    Op,
    ValueType,
    dtype_of,
    erase,
    op_definition,
    type_of,
    value_type,
    walk,
)
from ascdsl.symbolic.expr import Int

RENAMED_FIELDS = {"tile.axis": {"tight": "aligned", "seamless": "contiguous"}}


@op_definition
class Variable(Op):
    name = "tile.variable"
    variable = result_def(ValueType)
    value = Field[Int](real=True)


@op_definition
class Assign(Op):
    name = "tile.assign"
    variable = operand_def(ValueType)
    value = operand_def(ValueType)

    def check(self) -> None:
        variable, loop = self.variable.owner, self.parent_op()
        self.expect(
            isinstance(variable, Variable) and self.variable.type == self.value.type, "the types differ"
        )
        self.expect(isinstance(loop, flow.For) and loop.parent is variable.parent, "must be in the next loop")


RETIRED_OPS = (Variable, Assign)


def upgrade(kernel: flow.Kernel) -> None:
    if kernel.version == 0:
        _carry_variables(kernel)
    for op in walk(kernel.body):
        op.expect(not isinstance(op, RETIRED_OPS), "is gone from this format; a flow.for carries values")
    kernel.version = flow.FORMAT_VERSION


def _carry_variables(kernel: flow.Kernel) -> None:
    """`tile.variable` and `tile.assign` become the values that a loop carries."""
    for op in list(walk(kernel.body)):
        if isinstance(op, flow.For) and (assigns := [a for a in op.body.ops if isinstance(a, Assign)]):
            _carry(op, assigns)
    for op in list(walk(kernel.body)):
        if isinstance(op, Variable):
            first = tile.Constant(type=value_type(dtype_of(op.result)), value=op.value, line=op.line)
            spread = tile.Map(first.result, type=type_of(op.result), function="broadcast", line=op.line)
            Rewriter.replace_op(op, [first, spread])


def _carry(old: flow.For, assigns: list[Assign]) -> None:
    variables = list(dict.fromkeys(assign.variable for assign in assigns))
    loop = flow.For(*variables, type=list(map(type_of, variables)), **old.fields())
    current: dict[SSAValue, SSAValue] = {v: loop.body.insert_arg(v.type, k) for k, v in enumerate(variables)}
    for op in list(old.body.ops):
        for inner in op.walk():
            inner.operands = [current.get(operand, operand) for operand in inner.operands]
        if isinstance(op, Assign):
            current[next(v for v in variables if current[v] is op.variable)] = op.value
            erase(op)
        else:
            loop.body.add_op(old.body.detach_op(op))
    loop.body.add_op(flow.Yield(*current.values(), line=old.line))
    assert old.parent is not None
    old.parent.insert_op_before(loop, old)
    erase(old)
    for variable, last, argument in zip(variables, loop.results, loop.body.args, strict=True):
        last.name_hint = argument.name_hint = variable.name_hint
        variable.replace_uses_with_if(last, lambda use: _follows(use.operation, loop))


def _follows(op: Operation, loop: flow.For) -> bool:
    assert loop.parent is not None
    outer = loop.parent.find_ancestor_op_in_block(op)
    return outer is not None and loop.is_before_in_block(outer)
