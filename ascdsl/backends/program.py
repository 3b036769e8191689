"""A lowered kernel's control flow as Python: the tiling function, and each task's stream of ops.

Everything that runs, checks or times a kernel starts here. The code is generated because walking the IR
is a thousand times slower.
"""

from __future__ import annotations

import sys
from collections.abc import Callable, Iterable, Iterator, Mapping, Sequence
from dataclasses import dataclass, field
from functools import cache
from itertools import accumulate, groupby
from typing import Any

from xdsl.ir import Block, SSAValue

from ascdsl.dialects import flow
from ascdsl.dialects.base import Op, dtype_of, ops, producer, shape_of, walk
from ascdsl.dialects.segments import binders, holds_bounds
from ascdsl.dtypes import BYTES
from ascdsl.errors import AscError
from ascdsl.symbolic.expr import Call, Expr, Int, align, product, symbols
from ascdsl.symbolic.functions import FUNCTIONS, largest
from ascdsl.symbolic.text import AND, ATOM, MULTIPLY, OR, Notation, Rendered
from ascdsl.targets.atlas_a2 import GM_LINE

Numbers = Mapping[str, int | float]
# What to evaluate each time an op is reached: an expression, or nested tuples of them. None skips the op.
Describe = Callable[[Op], Any]
Visit = Callable[[Op, Any], None]
ReadIndex = Callable[[flow.Read, int], int]
Trips = Callable[[flow.For, range], Iterable[int]]

# Of one loop on one core, unless it is sampled. Tensors that fit in memory need far fewer.
MAX_TRIPS = 1 << 22


@dataclass(frozen=True)
class Run:
    """A task that the tiling function reached."""

    task: flow.Task
    cores: int
    numbers: Numbers  # every name that the host had bound
    offsets: Sequence[int] | None = None  # those that its segments are expected to have
    batch: int = 0  # a host loop starts a new one for each trip, and another after its last
    times: int = 1  # how many trips it stands for

    def evaluate(self, value: Int) -> Any:
        return eval(_compiled(value), _GLOBALS | {_python.symbol(n): v for n, v in self.numbers.items()})


@dataclass
class Tiling:
    runs: list[Run] = field(default_factory=list)
    workspaces: dict[flow.Tensor, range] = field(default_factory=dict)  # byte ranges
    workspace_bytes: int = 0

    @property
    def launches(self) -> list[list[Run]]:
        def place(run: Run) -> tuple[int, int]:
            return run.batch, run.task.launch

        return [list(runs) for _, runs in groupby(sorted(self.runs, key=place), place)]


def phases_of(launch: Sequence[Run]) -> list[list[Run]]:
    def phase(run: Run) -> int:
        return run.task.phase

    return [list(runs) for _, runs in groupby(sorted(launch, key=phase), phase)]


class TilingFunction:
    """The host code of a kernel. Calling it raises AscError if a requirement is violated."""

    def __init__(self, kernel: flow.Kernel) -> None:
        self.kernel = kernel
        self.max_cores = {task: task.max_cores for task in kernel.tasks}
        self.names = [op.var for op in kernel.parameters if isinstance(op, flow.Parameter)]
        writer = _Writer(on_cores=frozenset().union(*map(binders, (kernel, *kernel.parts))))
        writer.block(kernel.body, 1)
        self.function = writer.define(
            ["require", "reach", "reserve", "repeat", *map(_python.symbol, self.names)]
        )

    def __call__(self, numbers: Numbers, sample: bool = False) -> Tiling:
        """With `sample`, the middle trip of a host loop stands for all."""
        tiling = Tiling()
        batch, times = 0, 1

        def require(op: Op, holds: bool, condition: Int, message: str) -> None:
            if not holds:
                used = sorted(symbols(condition) & numbers.keys())
                values = ", ".join(f"{name} = {numbers[name]}" for name in used)
                raise AscError(message + (f" ({values})" if values else ""), self.kernel.place(op.line))

        def reach(task: flow.Task, cores: int, bound: dict[str, Any]) -> None:
            if cores > self.max_cores[task]:
                message = f"task '{task.title}' asks for {cores} of {self.max_cores[task]} cores"
                raise AscError(f"too many cores: {message}", self.kernel.place(task.line))
            if cores > 0:
                names = {name[2:]: value for name, value in bound.items() if name[:2] == "v_"}
                tiling.runs.append(Run(task, cores, names, batch=batch, times=times))

        def reserve(tensor: flow.Tensor, size: int, padded: int) -> None:
            place = range(tiling.workspace_bytes, tiling.workspace_bytes + size)
            tiling.workspaces[tensor] = max(place, tiling.workspaces.get(tensor, place), key=len)
            tiling.workspace_bytes += padded

        def repeat(loop: flow.Repeat, trips: int) -> Iterator[int]:
            nonlocal batch, times
            if trips > MAX_TRIPS and not sample:
                message = f"the loop over '{loop.var}' has {trips:,} trips, which is too many to run"
                raise AscError(message, self.kernel.place(loop.line))
            start, most, outer = tiling.workspace_bytes, tiling.workspace_bytes, times
            for trip in [trips // 2] if sample and trips > 0 else range(trips):
                batch, times, tiling.workspace_bytes = batch + 1, outer * (trips if sample else 1), start
                yield trip
                most = max(most, tiling.workspace_bytes)
            batch, times, tiling.workspace_bytes = batch + 1, outer, most

        self.function(require, reach, reserve, repeat, *(numbers[name] for name in self.names))
        return tiling


class TaskFunction:
    """The device code of a task. Calling it visits, in order, each op that one core executes.

    Without `has_data`, each `flow.read` binds its typical value, whatever `read` gives. Only the offsets of
    segments are still those that it gives; `typical_bounds` has some.
    """

    def __init__(self, task: flow.Task, describe: Describe, has_data: bool = True) -> None:
        writer = _Writer(describe, has_data)
        writer.lines += [f"    r_{op.var} = 0" for op in walk(task.body) if isinstance(op, flow.Running)]
        writer.block(task.body, 1)
        self.names = sorted(writer.used - writer.bound)
        self.function = writer.define(["visit", "read", "trips", "core", *map(_python.symbol, self.names)])

    def __call__(
        self, run: Run, core: int, visit: Visit, read: ReadIndex, trips: Trips | None = None
    ) -> None:
        """`read` gives the integer at an element offset. `trips` may sample or watch a loop's range."""
        every_trip: Trips = lambda _, values: values  # noqa: E731
        try:
            self.function(visit, read, trips or every_trip, core, *(run.numbers[name] for name in self.names))
        except _LoopError as error:
            loop, problem = error.args
            place = flow.kernel_of(run.task).place(loop.line)
            raise AscError(f"the loop over '{loop.var}' {problem}", place) from None


def typical_bounds(run: Run) -> dict[SSAValue, Sequence[int]]:
    """For each tensor of offsets that a task reads: those expected if they are as many, or else even ones."""
    found: dict[SSAValue, Sequence[int]] = {}
    for tensor in {
        op.tensor for op in walk(run.task.body) if isinstance(op, flow.Read) and holds_bounds(op.tensor)
    }:
        rows, count = map(run.evaluate, (producer(tensor).bounds_of, *shape_of(tensor)))  # type: ignore[attr-defined]
        if run.offsets is not None and len(run.offsets) == count:
            found[tensor] = [min(max(offset, 0), rows) for offset in accumulate(run.offsets, max)]
        else:
            found[tensor] = [rows * at // max(count - 1, 1) for at in range(count)]
    return found


class _LoopError(Exception):
    """The loop, and what is wrong with it."""


def _loop(trips: Trips, op: flow.For, start: int, stop: int, step: int) -> Iterable[int]:
    if step == 0:
        raise _LoopError(op, "has a step of 0")
    count = -((start - stop) // step)
    if count <= sys.maxsize:
        chosen = trips(op, values := range(start, stop, step))
        if count <= MAX_TRIPS or chosen is not values:
            return chosen
    raise _LoopError(op, f"has {count:,} trips, which is too many to run")


def _search(read: ReadIndex, op: flow.Read, first: int, last: int, slope: int, most: int) -> int:
    return largest(first, last, lambda at: read(op, at) + slope * at <= most)


class _Python(Notation):
    infix = Notation.infix | {"or": ("or", OR), "and": ("and", AND)}

    def symbol(self, name: str) -> str:
        return "v_" + name

    def call(self, value: Call) -> Rendered:
        function, args = value.function, value.args
        if function == "core":
            return "core", ATOM
        if function == "select":
            return f"({self(args[1])} if {self(args[0])} else {self(args[2])})", ATOM
        divides = function in self.infix and self.infix[function][1] == MULTIPLY
        if function in self.infix and not (divides and (args[1] == 0 or isinstance(args[1], Expr))):
            return super().call(value)
        return f"f_{function}({', '.join(self(arg, OR) for arg in args)})", ATOM


_python = _Python()
_GLOBALS: dict[str, Any] = {f"f_{name}": function.evaluate for name, function in FUNCTIONS.items()}
_GLOBALS |= {"inf": float("inf"), "nan": float("nan"), "largest": largest, "loop": _loop, "search": _search}


@cache
def _compiled(value: Int) -> Any:
    return compile(_python(value), "<ascdsl>", "eval")


class _Writer:
    def __init__(
        self, describe: Describe | None = None, has_data: bool = True, on_cores: frozenset[str] = frozenset()
    ) -> None:
        self.describe, self.has_data, self.on_cores = describe, has_data, on_cores
        self.lines: list[str] = []
        self.constants: dict[str, Any] = {}
        self.used: set[str] = set()
        self.bound: set[str] = set()

    def define(self, parameters: list[str]) -> Callable[..., None]:
        scope = _GLOBALS | self.constants
        try:
            exec("\n".join([f"def function({', '.join(parameters)}):", *self.lines]), scope)
        except SyntaxError as error:
            if "nested" not in error.msg:
                raise
            raise AscError(
                "its loops nest deeper than Python's limit of 20; the cpu backend has none"
            ) from None
        return scope["function"]  # type: ignore[no-any-return]

    def text(self, value: Any) -> str:
        if isinstance(value, tuple):
            return "(" + "".join(self.text(item) + ", " for item in value) + ")"
        if isinstance(value, Expr):
            self.used |= value.symbols
        return _python(value) if isinstance(value, int | Expr) else self.constant(value)

    def constant(self, value: object) -> str:
        name = f"c{len(self.constants)}"
        self.constants[name] = value
        return name

    def block(self, block: Block, depth: int) -> None:
        self.lines.append("    " * depth + "pass")
        for op in ops(block):
            if isinstance(op, flow.For) and op.results and self.describe:
                self.lines.append("    " * depth + f"visit({self.constant(op)}, ())")
            # A parameter's shape may use names that are bound further down, and is checked with its array.
            if not self.describe and not (isinstance(op, flow.Tensor) and op.role != "workspace"):
                self.lines += [
                    "    " * depth + self.require(op, condition, f"{op.name}: {message}")
                    for condition, message in op.conditions()
                    if condition != 1 and self.on_cores.isdisjoint(symbols(condition))
                ]
            if line := self.statement(op):
                self.lines.append("    " * depth + line)
            if isinstance(op, flow.If):
                self.block(op.body, depth + 1)
                self.lines.append("    " * depth + "else:")
                self.block(op.otherwise, depth + 1)
            elif isinstance(op, flow.Define):
                self.block(op.body, depth + 1)
                self.lines.append("    " * (depth + 1) + f"return {self.text(op.value)}")
            elif op.regions and not isinstance(op, flow.Task):
                self.block(op.body, depth + isinstance(op, flow.For | flow.Counted))

    def require(self, op: Op, condition: Int, message: str) -> str:
        return f"require({self.constant(op)}, {self.text(condition)}, *{self.constant((condition, message))})"

    def statement(self, op: Op) -> str:
        text, var = self.text, ""
        if isinstance(op, flow.Binding):
            self.bound.add(op.var)
            var = _python.symbol(op.var)
        match op:
            case flow.Let():
                return f"{var} = {text(op.value)}"
            case flow.Running():
                return f"{var} = r_{op.var}; r_{op.var} = {op.function}(({var}, {text(op.value)}))"
            case flow.If():
                return f"if {text(op.condition)}:"
            case flow.For():
                bounds = ", ".join(map(text, (op.start, op.stop, op.step)))
                return f"for {var} in loop(trips, {self.constant(op)}, {bounds}):"
            case flow.Read(highest=True):
                positions = f"range({text(op.at)}, {text(op.last)} + 1)"
                return f"{var} = max(read({self.constant(op)}, at) for at in {positions})"
            case flow.Read() if op.last is not None:
                fields = ", ".join(map(text, (op.at, op.last, op.slope, op.most)))
                return f"{var} = search(read, {self.constant(op)}, {fields})"
            case flow.Repeat():
                return f"for {var} in repeat({self.constant(op)}, {text(op.trips)}):"
            case flow.Counted():  # each call checks its body, so only on the first trip and the last
                return f"for {var} in range({text(op.trips)})[::max({text(op.trips)} - 1, 1)]:"
            case flow.Read():
                # An op that is described is visited first, as a read of a buffer needs.
                read = f"read({self.constant(op)}, {text(op.at)})"
                is_known = self.has_data or holds_bounds(op.tensor)
                read = f"{var} = {read}" if is_known else f"{read}; {var} = {text(op.typical)}"
                return "; ".join(filter(None, [self.visit(op), read]))
            case flow.Define():
                return f"def f_{op.title}({', '.join(map(_python.symbol, op.parameters))}):"
            case flow.Largest():
                return f"{var} = largest({text(op.low)}, {text(op.high)}, lambda {var}: {text(op.condition)})"
            case flow.Require():
                return self.require(op, op.condition, op.message)
            case flow.Task():
                return f"reach({self.constant(op)}, {text(op.cores)}, locals())"
            case flow.Tensor(role="workspace"):
                size = product(shape_of(op.result)) * BYTES[dtype_of(op.result)]
                return f"reserve({self.constant(op)}, {text(size)}, {text(align(size, GM_LINE))})"
        return self.visit(op)

    def visit(self, op: Op) -> str:
        described = self.describe(op) if self.describe else None
        return "" if described is None else f"visit({self.constant(op)}, {self.text(described)})"
