"""Editing a task in place: a `Scope` that moves through it, and inserts in front of the op it has reached."""

from __future__ import annotations

import re
from collections.abc import Iterator
from contextlib import AbstractContextManager, contextmanager
from typing import Any, Self, cast

from xdsl.ir import Block, SSAValue

from ascdsl.dialects import flow
from ascdsl.dialects.base import AnyOp, Op, ops
from ascdsl.passes.scope import HOST, Frame, Names, Scope, bound_in, numbered
from ascdsl.symbolic.expr import Int, symbol


class Cursor(Scope):
    """Its `let` reuses the names that the IR already has, and puts new ones as far out as they can go."""

    def __init__(self, task: flow.Task, host: Frame, names: Names) -> None:
        super().__init__(host.block, names)
        self.task, self.frames, host.before = task, [host], task
        # The host's names from before an earlier task in the same block.
        self.inherited = set(host.bound) if host.cache.setdefault(flow.Task, task) is not task else set()

    @classmethod
    def over(cls, kernel: flow.Kernel) -> Iterator[Self]:
        """One for each task, in order."""
        parameters = {op.var for op in ops(kernel.body) if type(op) is flow.Parameter}
        return (cls(*found) for found in _tasks(kernel.body, parameters))

    def visit(self, *kinds: type[AnyOp]) -> Iterator[AnyOp]:
        """Stops at each op of these classes, in program order. The op may be erased."""
        return cast(Iterator[AnyOp], self._visit(self.task.body, set(), frozenset(kinds)))

    def _visit(self, block: Block, bound: set[str], kinds: frozenset[type]) -> Iterator[Op]:
        self.frames.append(frame := Frame(block, bound))
        for op in ops(block):
            if (kind := type(op)) in kinds:
                frame.before, self.line = op, op.line
                yield op
            elif kind is flow.Let or kind is flow.Read or kind is flow.Running:
                _note(frame, op)
            for region in op.regions:
                frame.before = op
                yield from self._visit(region.block, {op.var} if type(op) is flow.For else set(), kinds)
        self.frames.pop()

    def name_for(self, base: str, depth: int) -> str:
        """What another task already has under this name on the host is told apart by the task's title."""
        if depth == HOST and base in self.inherited:
            base = f"{self.task.title}_{base}"
        return super().name_for(base, depth)

    def loop_variable(self, base: str) -> str:
        """Loops that follow each other may share a name."""
        name = next(name for name in numbered(base) if not any(name in frame.bound for frame in self.frames))
        self.names.taken.add(name)
        return name

    @contextmanager
    def loop(self, base: str, stop: Int, **fields: Any) -> Iterator[Int]:
        if stop == 1 and "step" not in fields:
            yield 0
            return
        with self.inside(op := flow.For(var=self.loop_variable(base), stop=stop, **fields)):
            yield symbol(op.var)

    def each(self, base: str, stop: Int, **fields: Any) -> AbstractContextManager[Int]:
        """A loop whose trips need no barrier between them."""
        return self.loop(base, stop, parallel=True, **fields)

    def branches(self, condition: Int) -> Iterator[bool]:
        """For `for taken in cursor.branches(condition)`: each turn writes one side of an if-else."""
        if isinstance(condition, int):
            yield bool(condition)
            return
        op = flow.If(condition=condition)
        for taken, block in ((True, op.body), (False, op.otherwise)):
            self.frames.append(Frame(block))
            yield taken
            self.frames.pop()
        self.add(op)


def name_of(value: SSAValue) -> str:
    """A value's name, as a stem for the names of symbols."""
    return re.sub(r"\W", "_", value.name_hint or "tile")


def _note(frame: Frame, binding: Op) -> None:
    frame.bound.add(name := cast(flow.Binding, binding).var)
    if type(binding) is flow.Let:
        frame.named.setdefault(binding.value, symbol(name))


def _tasks(block: Block, visible: set[str]) -> Iterator[tuple[flow.Task, Frame, Names]]:
    host = Frame(block, set(visible))
    taken: set[str] | None = None
    for op in ops(block):
        if type(op) is flow.Task:
            taken = bound_in(block) if taken is None else taken
            # The names that one task is given are free again in the next.
            names = Names(taken | host.bound)
            names.on_core = taken - host.bound
            yield op, host, names
        elif type(op) is flow.Repeat:
            yield from _tasks(op.body, host.bound | {op.var})
        elif "var" in op.properties:
            _note(host, op)
        else:
            for region in op.regions:
                yield from _tasks(region.block, host.bound)
