"""What each core executes, as a list of shared steps.

A step is an op with its on-chip fields evaluated. Equal steps are one object, so whatever follows from a
step is worked out once. What changes from tile to tile, a scalar or an offset in device memory, is kept
beside the step as its argument. Most cores then have the very same list of steps.
"""

from __future__ import annotations

from collections.abc import Callable
from dataclasses import dataclass
from typing import Any, cast

from xdsl.ir import SSAValue

from ascdsl.backends import access
from ascdsl.backends.program import Run, TaskFunction, Trips
from ascdsl.dialects import flow, vec
from ascdsl.dialects.base import Op, dtype_of
from ascdsl.dialects.isa import Form
from ascdsl.dtypes import BYTES
from ascdsl.symbolic.expr import Expr, Int


@dataclass(frozen=True, slots=True)
class Reach:
    """The bytes of a tensor that a step touches, from its argument on."""

    tensor: flow.Tensor
    item: int  # the argument counts elements of this size
    length: int
    bursts: int = 1
    pitch: int = 0

    @property
    def span(self) -> int:
        return (self.bursts - 1) * self.pitch + self.length


class Step:
    __slots__ = ("call", "op", "operands", "pipe", "reach", "values")

    def __init__(self, op: Op, values: dict[Expr, int]) -> None:
        self.op, self.values = op, values
        self.call = access.resolve(op, values) if isinstance(op, vec.Vector | vec.Transfer) else None
        self.operands = self.call.operands if self.call else ()
        self.pipe = self.call.pipe if self.call else "S"
        self.reach: Reach | None = None
        if isinstance(op, flow.Read):
            item = BYTES[dtype_of(op.operands[0])]
            self.reach = Reach(tensor_of(op.operands[0]), item, item)
        elif isinstance(op, vec.Transfer) and self.operands:
            length, item = self.number(op.length), BYTES[dtype_of(op.memory)]
            pitch = length + self.number(op.memory_gap)
            self.reach = Reach(tensor_of(op.memory), item, length, self.number(op.bursts), pitch)

    def number(self, field: Int | None) -> int:
        return access.number(field, self.values)


def tensor_of(value: SSAValue) -> flow.Tensor:
    return cast(flow.Tensor, vec.storage(value))


@dataclass
class Group:
    """The cores of a task that execute the same steps."""

    run: Run
    steps: tuple[Step, ...]
    arguments: dict[int, list[Any]]  # for each core, one for each step


class TaskTracer:
    """Lists the steps of one task."""

    def __init__(self, task: flow.Task) -> None:
        self.sites: list[tuple[Op, tuple[Expr, ...]]] = []
        self.function = TaskFunction(task, self._describe)

    def _describe(self, op: Op) -> Any:
        argument: Int = 0
        if isinstance(op, vec.Transfer):
            argument, wanted = op.at[op.memory_operand], access.expressions(op)
        elif isinstance(op, vec.Vector):
            argument, wanted = op.scalar or 0, access.expressions(op)
            if is_shift(op) and isinstance(op.scalar, Expr):  # it decides where garbage bits go
                wanted += (op.scalar,)
        elif isinstance(op, vec.Flag | vec.Barrier):
            wanted = tuple(op.expressions())
        else:
            return None
        self.sites.append((op, wanted))
        return argument, (len(self.sites) - 1, *wanted)

    def trace(self, run: Run, read: Callable[[Step, int], int], trips: Trips | None = None) -> list[Group]:
        known: dict[Any, Step] = {}
        steps: list[Step] = []
        arguments: list[Any] = []

        def visit(op: Op, described: tuple[Any, tuple[int, ...]]) -> None:
            argument, key = described
            try:
                steps.append(known[key])
            except KeyError:
                step = known[key] = Step(op, dict(zip(self.sites[key[0]][1], key[1:], strict=True)))
                steps.append(step)
            arguments.append(argument)

        def read_index(op: flow.Read, at: int) -> int:
            if op not in known:
                known[op] = Step(op, {})
            steps.append(known[op])
            arguments.append(at)
            return read(known[op], at)

        groups: dict[tuple[Step, ...], dict[int, list[Any]]] = {}
        for core in range(run.cores):
            steps, arguments = [], []
            self.function(run, core, visit, read_index, trips)
            groups.setdefault(tuple(steps), {})[core] = arguments
        return [Group(run, shared, cores) for shared, cores in groups.items()]


def is_shift(op: vec.Vector) -> bool:
    return op.instruction.form is Form.SCALAR and op.instruction.meaning.startswith("shift")
