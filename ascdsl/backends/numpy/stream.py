"""What each core executes, as a list of shared steps.

A step is an op with its on-chip fields evaluated. Equal steps are one object, so whatever follows from a
step is worked out once. What changes from tile to tile, a scalar or an offset in device memory, is kept
beside the step as its argument. Most cores then have the very same list of steps.
"""

from __future__ import annotations

from collections.abc import Callable, Iterable, Iterator, Sequence
from dataclasses import dataclass
from itertools import count
from typing import Any

from ascdsl.backends import access, cube_access
from ascdsl.backends.numpy.replay import Key, Replayed, mark_replays
from ascdsl.backends.program import Run, TaskFunction, Trips
from ascdsl.dialects import cube, flow, vec
from ascdsl.dialects.base import Op, dtype_of, expressions_in, walk
from ascdsl.dtypes import BYTES
from ascdsl.symbolic.expr import Expr, Int
from ascdsl.targets.instructions import Form


@dataclass(frozen=True, slots=True)
class Reach:
    """The bytes of a tensor that a step touches, from its argument on."""

    tensor: flow.Tensor
    item: int  # the argument counts elements of this size
    length: int
    bursts: int = 1
    pitch: int = 0
    padding: tuple[int, int] = (0, 0)  # on chip, before and after each burst

    @property
    def span(self) -> int:
        return (self.bursts - 1) * self.pitch + self.length


class Step:
    __slots__ = ("call", "op", "operands", "pipe", "reach", "values")

    def __init__(self, op: Op, values: dict[Expr, int]) -> None:
        self.op, self.values = op, values
        is_on_chip = isinstance(op, vec.Vector | vec.Transfer) or vec.reads_on_chip(op)
        self.call = access.resolve(op, values) if is_on_chip else None  # type: ignore[arg-type]
        if isinstance(op, cube.Work):
            self.call = cube_access.resolve(op, values)
        self.operands = self.call.operands if self.call else ()
        self.pipe = self.call.pipe if self.call else "S"
        self.reach: Reach | None = None
        if isinstance(op, flow.Read) and not is_on_chip:
            item = BYTES[dtype_of(op.operands[0])]
            self.reach = Reach(access.tensor_of(op), item, item)
        elif isinstance(op, vec.Transfer) and self.operands:
            length, item = self.number(op.length), BYTES[dtype_of(op.memory)]
            pitch = length + self.number(op.memory_gap)
            bursts, padding = self.number(op.bursts), access.padding_of(op, values)
            self.reach = Reach(access.tensor_of(op), item, length, bursts, pitch, padding)
        elif isinstance(op, cube.Transfer) and self.operands:
            length, item = self.number(op.length), BYTES[dtype_of(op.memory)]
            pitch = length + self.number(op.memory_gap)
            self.reach = Reach(access.tensor_of(op), item, length, self.number(op.bursts), pitch)

    def number(self, field: Int | None) -> int:
        return access.number(field, self.values)


ReadIndex = Callable[[Step, int], int]  # the integer that a `flow.read` finds at an offset
ReadOnChip = Callable[[Sequence[Step], Sequence[Any]], int]  # the same, for the last of a core's steps so far


@dataclass(eq=False)
class Group:
    """The cores of a task that execute the same steps."""

    run: Run
    steps: tuple[Step, ...]
    arguments: dict[int, list[Any]]  # for each core, one for each step


def _evaluated(op: Op) -> tuple[Int, tuple[Expr, ...]]:
    """An op's argument, and the expressions that tell its steps apart."""
    if isinstance(op, vec.Transfer):
        fill = (op.fill,) if isinstance(op, vec.Load) and isinstance(op.fill, Expr) else ()
        return op.at[op.memory_operand], access.expressions(op) + fill
    if isinstance(op, cube.Transfer):
        in_memory = expressions_in((op.length, op.memory_gap))
        return op.offsets[op.memory_operand], (*cube_access.expressions(op), *in_memory)
    if isinstance(op, cube.Work):
        return 0, cube_access.expressions(op)
    if isinstance(op, vec.Vector):
        # A shift decides where garbage bits go.
        shift = (op.scalar,) if is_shift(op) and isinstance(op.scalar, Expr) else ()
        return op.scalar or 0, access.expressions(op) + shift
    if isinstance(op, flow.Read) and vec.reads_on_chip(op):
        return 0, access.expressions(op)
    return 0, tuple(op.expressions())


class TaskTracer:
    """Lists the steps of one task."""

    def __init__(self, task: flow.Task) -> None:
        marked = task.clone()
        self.sites = list(walk(task.body))
        self.site_of = {op: site for site, op in enumerate(walk(marked.body))}
        self.evaluated = list(map(_evaluated, self.sites))
        self.reads_on_chip = set(filter(vec.reads_on_chip, self.site_of))
        self.keys = count()
        mark_replays(marked.body, self._uses)
        self.function = TaskFunction(marked, self._describe)
        marked.drop_all_references()

    def _uses(self, op: Op) -> tuple[Int, ...]:
        argument, wanted = self.evaluated[self.site_of[op]]
        return argument, *wanted

    def _describe(self, op: Op) -> Any:
        if isinstance(op, Key):
            return None, (next(self.keys), *op.inputs)
        if isinstance(op, vec.Work | vec.Flag | vec.Barrier | cube.CrossCoreFlag) or vec.reads_on_chip(op):
            argument, wanted = self.evaluated[self.site_of[op]]
            return argument, (self.site_of[op], *wanted)
        return None

    def trace(self, run: Run, read: ReadIndex, on_chip: ReadOnChip, trips: Trips | None) -> list[Group]:
        listing = _Listing(self, read, on_chip, trips)
        groups: dict[tuple[Step, ...], dict[int, list[Any]]] = {}
        for core in range(run.cores):
            listing.steps, listing.arguments = [], []
            self.function(run, core, listing.visit, listing.read, listing.trips)
            groups.setdefault(tuple(listing.steps), {})[core] = listing.arguments
        return [Group(run, shared, cores) for shared, cores in groups.items()]


class _Listing:
    """Collects what a task's function reports."""

    def __init__(
        self, tracer: TaskTracer, read: ReadIndex, on_chip: ReadOnChip, sample: Trips | None
    ) -> None:
        self.tracer, self.read_index, self.read_on_chip, self.sample = tracer, read, on_chip, sample
        self.known: dict[tuple[int, ...], Step] = {}
        self.replays: dict[tuple[int, ...], tuple[list[Step], list[Any]]] = {}
        self.steps: list[Step] = []
        self.arguments: list[Any] = []

    def visit(self, op: Op, described: tuple[Any, tuple[int, ...]]) -> None:
        argument, key = described
        if argument is None:
            self.replay_key = key
            return
        if (step := self.known.get(key)) is None:
            values = dict(zip(self.tracer.evaluated[key[0]][1], key[1:], strict=False))
            step = self.known[key] = Step(self.tracer.sites[key[0]], values)
        self.steps.append(step)
        self.arguments.append(argument)

    def read(self, op: flow.Read, at: int) -> int:
        if op in self.tracer.reads_on_chip:
            return self.read_on_chip(self.steps, self.arguments)
        self.visit(op, (at, (self.tracer.site_of[op],)))
        return self.read_index(self.steps[-1], at)

    def trips(self, loop: flow.For, values: range) -> Iterable[int]:
        if type(loop) is not Replayed:
            return self.sample(loop, values) if self.sample else values
        if (replay := self.replays.get(self.replay_key)) is None:
            return self._record()
        self.steps += replay[0]
        self.arguments += replay[1]
        return ()

    def _record(self) -> Iterator[int]:
        first = len(self.steps)
        yield 0
        self.replays[self.replay_key] = self.steps[first:], self.arguments[first:]


def is_shift(op: vec.Vector) -> bool:
    return op.instruction.form is Form.SCALAR and op.instruction.meaning.startswith("shift")
