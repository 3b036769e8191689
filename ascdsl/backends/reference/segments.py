"""Runs each op of a loop over segments for all the segments, before the next op."""

from __future__ import annotations

from collections.abc import Iterator, Mapping
from functools import partial
from itertools import accumulate, pairwise
from typing import TYPE_CHECKING, Generic, TypeVar

import numpy as np
from xdsl.ir import SSAValue

from ascdsl.analysis.segments import loops_of_ops
from ascdsl.backends.reference.memory import replaced
from ascdsl.dialects import flow, tensor
from ascdsl.dialects.base import Op, dtype_of
from ascdsl.dialects.segments import Loop

if TYPE_CHECKING:
    from ascdsl.backends.reference.interpreter import Interpreter

V = TypeVar("V")


class Segments(Generic[V]):
    def __init__(self, interpreter: Interpreter[V], kernel: flow.Kernel) -> None:
        self.interpreter, self.loops = interpreter, loops_of_ops(kernel)
        self.offsets: dict[Loop, V] = {}
        self.values: dict[SSAValue, list[V]] = {}  # one for each segment

    def _each(self, op: Op, shared: Mapping[SSAValue, V]) -> Iterator[list[V]]:
        """Binds each segment's names in turn, and gives the operands that are values."""
        run, loop = self.interpreter, self.loops[op]
        limit = run.number(loop.limit)
        bounds = [min(max(int(at), 0), limit) for at in accumulate(run.indices(self.offsets[loop]), max)]
        ends = [(0, bounds[0]), (bounds[-1], limit)] if loop.outside else pairwise(bounds)
        for number, (start, end) in enumerate(ends):
            run.numbers |= {loop.var: number, loop.start: start, loop.length: end - start}
            operands = op.operands[isinstance(op, tensor.Store) :]
            yield [self.values[each][number] if each in self.values else shared[each] for each in operands]

    def compute(self, op: tensor.Value, shared: Mapping[SSAValue, V]) -> None:
        results = [self.interpreter.compute(op, *operands) for operands in self._each(op, shared)]
        self.values |= {value: [each[place] for each in results] for place, value in enumerate(op.results)}

    def stored(self, op: tensor.Store, shared: Mapping[SSAValue, V], before: V) -> V:
        """What the target holds afterwards. All parts go in at once, so that it is copied only once."""
        run, dtype = self.interpreter, dtype_of(op.operands[0])
        if isinstance(op, tensor.WriteSlice):
            windows, parts = [], []
            for (value,) in self._each(op, shared):
                windows.append(run.window(op.starts, run.shape(op.value), op.steps))
                parts.append(run.cast(value, dtype))
            after = run.move(partial(replaced, tuple(windows)), before, *parts)
        else:
            op.expect(isinstance(op, tensor.Scatter), "each segment must store to a part of its own")
            after = self._scattered(
                list(self._each(op, shared)), before, run.shape(op.operands[0])[1:], dtype
            )
        return run.unless_known(after, self.offsets[self.loops[op]], dtype)

    def _scattered(self, operands: list[list[V]], before: V, row: tuple[int, ...], dtype: str) -> V:
        run = self.interpreter
        if not operands:
            return before
        index = run.move(lambda *each: np.stack(each), *(index for index, _ in operands))
        rows = (run.cast(value, dtype) for _, value in operands)
        return run.scatter(
            before,
            index,
            run.move(lambda *each: np.stack([np.broadcast_to(x, row) for x in each]), *rows),
            dtype,
        )
