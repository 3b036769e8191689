"""Writing control flow and named expressions, for the passes that generate loops."""

from __future__ import annotations

from collections.abc import Iterator
from contextlib import contextmanager
from copy import copy
from dataclasses import dataclass, field, replace
from itertools import count
from typing import Any

from xdsl.ir import Block

from ascdsl.dialects import flow
from ascdsl.dialects.base import AnyOp, Op, walk
from ascdsl.symbolic.expr import CORE, Int, Real, Symbol, calls_in, symbol, symbols

HOST, TASK = 0, 1  # the depths of the block that holds a task, and of the task's own


def numbered(base: str) -> Iterator[str]:
    return (f"{base}{number}" if number > 1 else base for number in count(1))


def bound_in(block: Block) -> set[str]:
    return {name for op in walk(block) if isinstance(op, flow.Binding) for name in op.names}


class Names:
    """Hands out names that are not yet taken. Exclusive branches may reuse each other's."""

    def __init__(self, taken: set[str]) -> None:
        self.taken = taken
        self.on_core: set[str] = set()  # those that only tasks bind, and that another block may bind again

    @staticmethod
    def outside(block: Block) -> Names:
        """The parts of a kernel become one again, so they share their names."""
        if isinstance(kernel := block.parent_op(), flow.Kernel):
            block = kernel.whole.body
        titles = {op.title for op in walk(block) if isinstance(op, flow.Define | flow.Tensor)}
        return Names(bound_in(block) | titles)

    def fresh(self, base: str) -> str:
        self.taken.add(name := next(name for name in numbered(base) if name not in self.taken))
        return name

    def exclusive(self, count: int) -> Iterator[int]:
        """Each step starts from the same names; afterwards, all that any step took are taken."""
        before, after = self.taken, set(self.taken)
        for step in range(count):
            self.taken = set(before)
            yield step
            after |= self.taken
        self.taken = after


@dataclass
class Frame:
    block: Block
    bound: set[str] = field(default_factory=set)
    named: dict[Int, Int] = field(default_factory=dict)
    cache: dict[Any, Any] = field(default_factory=dict)  # for results that die with the block
    before: Op | None = None  # where new ops go; by default at the end

    def add(self, op: Op) -> None:
        if self.before is None:
            self.block.add_op(op)
        else:
            self.block.insert_op_before(op, self.before)


class Scope:
    """Appends ops to the innermost open block. An op with a body is appended when its body is done."""

    def __init__(self, block: Block, names: Names) -> None:
        self.frames = [Frame(block)]
        self.names = names
        self.line = 0

    def add(self, op: AnyOp) -> AnyOp:
        op.line = op.line or self.line
        self.frames[-1].add(op)
        if isinstance(op, flow.Binding) and not isinstance(op, flow.For):
            self.frames[-1].bound.add(op.var)
        return op

    def let(self, base: str, value: Int) -> Int:
        """Name a value, once, in the outermost block that can compute it: on the host if possible."""
        if isinstance(value, int | Symbol | Real):
            return value
        frame = self.frames[depth := self.depth_of(value)]
        if value not in frame.named:
            name = self.name_for(base, depth)
            frame.add(flow.Let(var=name, value=value))
            frame.bound.add(name)
            frame.named[value] = symbol(name)
        return frame.named[value]

    def name_for(self, base: str, depth: int) -> str:
        """Blocks of a task that follow each other may bind the same name."""
        names = self.names
        if depth == HOST or isinstance(self.frames[depth].block.parent_op(), flow.Define):
            names.on_core.discard(name := names.fresh(base))
            return name

        def is_free(name: str) -> bool:
            if name not in names.on_core or any(name in frame.bound for frame in self.frames):
                return name not in names.taken
            return not any(name in bound_in(frame.block) for frame in self.frames[depth:])

        name = next(filter(is_free, numbered(base)))
        names.taken.add(name)
        names.on_core.add(name)
        return name

    def depth_of(self, value: Int) -> int:
        """That of the outermost open block that can compute the value."""
        names, depth = symbols(value), len(self.frames) - 1
        while depth and self.frames[depth].bound.isdisjoint(names):
            depth -= 1
        return max(depth, TASK if CORE in calls_in(value) else HOST)

    def without_cache(self) -> Scope:
        """A scope that writes to the same blocks, but finds none of the results that this one has."""
        scope = copy(self)
        scope.frames = [replace(frame, cache={}) for frame in self.frames]
        return scope

    def cached(self, key: Any) -> Any:
        return next((frame.cache[key] for frame in reversed(self.frames) if key in frame.cache), None)

    @contextmanager
    def inside(self, op: Op) -> Iterator[None]:
        self.frames.append(
            Frame(op.body, {op.var} if isinstance(op, flow.For) else {*getattr(op, "parameters", ())})
        )
        yield
        frame = self.frames.pop()
        if isinstance(op, flow.Task):
            self.names.taken -= bound_in(frame.block)
            self.names.on_core.clear()
        self.add(op)

    @contextmanager
    def at_depth(self, depth: int) -> Iterator[None]:
        """Append to an outer block, in front of the ops that are still open."""
        frames, self.frames = self.frames, self.frames[: depth + 1]
        yield
        self.frames = frames

    @contextmanager
    def loop(self, base: str, stop: Int, **fields: Any) -> Iterator[Int]:
        """A loop over `0..stop-1`, or no loop where there is one trip."""
        if stop == 1 and "step" not in fields:
            yield 0
            return
        op = flow.For(var=self.names.fresh(base), stop=stop, **fields)
        with self.inside(op):
            yield symbol(op.var)
        self.names.taken.discard(op.var)

    @contextmanager
    def when(self, condition: Int) -> Iterator[None]:
        if condition == 1:
            yield
            return
        with self.inside(flow.If(condition=condition)):
            yield
