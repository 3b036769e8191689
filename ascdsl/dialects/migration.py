"""Brings IR that earlier releases saved up to today's format. Nothing else knows an earlier format.

Version 0, which has no `version` field, is that of release 0.1.0. Hand-written IR may leave the field
out too, so each step leaves today's forms as they are.
"""

from __future__ import annotations

from itertools import count

from xdsl.ir import Operation, SSAValue
from xdsl.irdl import operand_def, result_def
from xdsl.rewriter import Rewriter

from ascdsl.dialects import flow, tile, vec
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
from ascdsl.symbolic.expr import Int, lt, minimum, select, symbol, symbols
from ascdsl.targets.instructions import Form

RENAMED_FIELDS = {
    "tile.axis": {"tight": "aligned", "seamless": "contiguous"},
    "vec.buffer": {"place": "partition"},
    **{instruction.name: {"group": "disjoint"} for instruction in vec.vector.values()},
}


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
        _upgrade_vec(kernel)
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


def _upgrade_vec(kernel: flow.Kernel) -> None:
    inside = list(walk(kernel.body))
    taken = {op.var for op in inside if isinstance(op, flow.Binding)}
    unused = next(name for name in ("lane" + "_" * n for n in count()) if name not in taken)
    for task in kernel.tasks:
        _name_slots(task)
        if task.fits or task.footprint != 0:  # the compiler wrote it; an author's faults are reported
            _repair(task, unused)
    # There was no `after`, so only the lack of flags shows that it was saved before `synchronize`.
    if any(task.footprint != 0 for task in kernel.tasks) and not any(
        isinstance(op, vec.Flag) for op in inside
    ):
        kernel.after = kernel.after or "allocate"


def _name_slots(task: flow.Task) -> None:
    """A buffer's slot showed only in its address."""
    inside = list(walk(task.body))
    loads = [vec.storage(op.buffer) for op in inside if isinstance(op, vec.Load)]
    loaded = {buffer.partition for buffer in loads if isinstance(buffer, vec.Buffer)}
    for op in inside:
        loop = op.parent_op()
        if not (isinstance(op, vec.Buffer) and isinstance(loop, flow.For) and loop.slot is not None):
            continue
        names = {let.var for let in loop.body.ops if isinstance(let, flow.Let) and let.value == loop.slot}
        if op.partition is not None and op.slot == 0 and symbols(op.address or 0) & {loop.var, *names}:
            op.slot = loop.load_slot(loop.slot) if op.partition in loaded else loop.slot


def _repair(task: flow.Task, unused_name: str) -> None:
    """The compiler wrote three things that the vendor's CPU-debug mode, or our own checks, refuse."""
    for op in list(walk(task.body)):
        if not isinstance(op, vec.Vector):
            continue
        loop = op.parent_op()
        in_parallel = isinstance(loop, flow.For) and loop.parallel
        if op.instruction.form is Form.GATHER and op.count is not None and not op.at:
            _split_gather(op, op.count, unused_name)
        elif op.disjoint and op.count is not None:  # with nothing to do, it pointed past its buffer
            op.at = tuple(select(lt(0, op.count), at, 0) for at in op.at)
        elif op.bits is not None and op.instruction.form.is_lanewise and in_parallel:
            # Neighbouring rows share a block, and were written with no barrier in between.
            assert op.parent is not None
            op.parent.insert_op_before(vec.Barrier(), op)


def _split_gather(op: vec.Vector, lanes: Int, name: str) -> None:
    """A call may have one repeat, and another for each block by which its source exceeds a repeat."""
    geometry, source = flow.kernel_of(op).chip.geometry, vec.storage(op.operands[1])
    assert isinstance(source, vec.Buffer) and op.parent is not None
    most = (1 + (source.size - geometry.repeat) // geometry.block) * op.lanes
    op.parent.insert_op_before(
        loop := flow.For(var=name, stop=lanes, step=most, parallel=True, line=op.line), op
    )
    op.at, op.count = (symbol(name), 0, symbol(name)), minimum(lanes - symbol(name), most)
    loop.body.add_op(op.parent.detach_op(op))
