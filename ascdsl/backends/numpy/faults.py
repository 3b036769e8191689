"""Failed checks, and the words for them."""

from collections.abc import Iterator
from contextlib import contextmanager

from xdsl.ir import SSAValue

from ascdsl.backends.access import Operand
from ascdsl.backends.cube_access import STARTS
from ascdsl.backends.numpy.stream import Group, Step
from ascdsl.backends.program import Run
from ascdsl.dialects import cube, flow, vec
from ascdsl.dialects.base import Op
from ascdsl.errors import AscError
from ascdsl.symbolic import text
from ascdsl.symbolic.expr import Expr


class Fault(Exception):
    """A step broke a rule. `in_group` adds where, and makes an AscError of it."""

    def __init__(
        self, kind: str, step: Step, problem: str, other: Step | None = None, member: int = 0
    ) -> None:
        self.kind, self.step, self.problem, self.other = kind, step, problem, other
        self.member = member  # which of a group's cores

    def error(self, run: Run, core: int) -> AscError:
        op = self.step.op
        lines = [f"{self.kind}: {instruction(op)} on {core_name(run, core)} {self.problem}"]
        lines += ["  " + _with_numbers(step) for step in (self.step, self.other) if step and step.call]
        return AscError("\n".join(lines), flow.kernel_of(op).place(op.line))


@contextmanager
def in_group(group: Group) -> Iterator[None]:
    try:
        yield
    except Fault as fault:
        raise fault.error(group.run, list(group.arguments)[fault.member]) from None


def core_name(run: Run, core: int) -> str:
    return f"core {core} of task '{run.task.title}'"


def instruction(op: Op) -> str:
    return op.name + (f" (line {op.line})" if op.line else "")


def span(where: range) -> str:
    return f"bytes {where.start}..{where.stop - 1}"


def on_chip(operand: Operand, where: range | None = None) -> str:
    where = where or range(operand.start, operand.stop)
    if (memory := cube.memory_of(operand.value)) in STARTS:
        where = range(where.start - STARTS[memory], where.stop - STARTS[memory])
    return (
        f"{'on-chip' if memory == vec.UB else memory} {span(where)} ({operand.role} {name_of(operand.value)})"
    )


def in_memory(tensor: flow.Tensor, where: range) -> str:
    return f"{span(where)} of {'workspace ' if tensor.role == 'workspace' else ''}'{tensor.title}'"


def verb(operand: Operand) -> str:
    return "writes" if operand.writes else "reads"


def name_of(value: SSAValue) -> str:
    storage = vec.storage(value)
    return "%" + (storage.result.name_hint or getattr(storage, "title", "buffer"))


def _with_numbers(step: Step) -> str:
    """The op as this execution of it saw its fields."""

    def show(field: object) -> str:
        if isinstance(field, tuple):
            return "[" + ", ".join(map(show, field)) + "]"
        return text.show(step.values.get(field, field) if isinstance(field, Expr) else field)

    op = step.op
    fields = op.fields()
    if counter := vec.Counter.around(op):
        fields["counter"] = counter.count
    operands = ", ".join(map(name_of, op.operands))
    return f"{op.name} {operands} ({', '.join(f'{k}={show(v)}' for k, v in fields.items() if k != 'line')})"
