"""Cutting a kernel in three: before its first loop, the loop, and after it.

A value that does not depend on the loop is computed again where it is needed. It goes through the workspace
only if that would be costly, or if it reads a tensor that has been stored to by then.
"""

from collections.abc import Callable, Iterable, Sequence

from xdsl.ir import SSAValue

from ascdsl.analysis.segments import loops_of_ops
from ascdsl.dialects import flow, tensor
from ascdsl.dialects.base import Op, dtype_of, ops, producer, shape_of, walk
from ascdsl.dialects.nest_builder import workspace
from ascdsl.passes.scope import Names
from ascdsl.passes.tensor.outline_loops.parts import behind, effects_in, part_of, targets_of, values_for

_ADDRESSES = tensor.Broadcast | tensor.Reshape | tensor.Slice | tensor.Transpose
_LEAVES = tensor.Read | tensor.Constant | tensor.Iota
_CHEAP = _LEAVES | _ADDRESSES | tensor.Pad | tensor.Take | tensor.Elementwise | tensor.Conversion


class Cut:
    """With `inlines`, the loop's part computes costly values too. With `fuses`, it stores its results."""

    def __init__(
        self,
        kernel: flow.Kernel,
        loop: tensor.Loop,
        names: Names,
        *,
        inlines: bool = False,
        fuses: bool = False,
        launches_trips: bool = False,
    ) -> None:
        self.kernel, self.loop, self.names = kernel, loop, names
        body, effects, in_segments = ops(kernel.body), effects_in(kernel.body), loops_of_ops(kernel)
        self.early = _independent_of_loops([op for op in body if op not in in_segments])
        self.first = [op for op in body[: body.index(loop)] if op in effects]
        self.last = [op for op in body[body.index(loop) + 1 :] if op in effects]
        self.fused = self._stores_of_results() if fuses else []
        self.last = [op for op in self.last if op not in self.fused]
        self.starts = list(loop.operands) if launches_trips else []  # which the first part stores

        costly, stored = self._costly(), targets_of(self.first)
        if inlines:
            costly &= self._needed_for([*self.first, *self.last])
        given = costly | self._views_of(stored)
        stored |= targets_of([loop, *self.fused])
        in_trips = [*values_for([loop])[len(loop.operands) :], *values_for(self.fused)]
        for_loop = self._nearest(in_trips, given if inlines else given | self._views_of(stored))
        for_loop += self._nearest([] if launches_trips else loop.operands, given)
        made = behind([*values_for(self.first), *for_loop, *self.starts], lambda _: False)
        given = costly.intersection(made) | self._views_of(stored) | {*loop.results}
        for_last = self._nearest(values_for(self.last), given)

        passed = dict.fromkeys((*for_loop, *for_last))
        self.kept = {value: self._place(value) for value in passed if value in self.early}
        finals = [value for value in loop.results if launches_trips or value in for_last]
        self.carried = {value: self._place(value) for value in finals}

    @property
    def workspaces(self) -> list[flow.Tensor]:
        return [*self.kept.values(), *self.carried.values()]

    def before(self) -> flow.Kernel:
        writes = [*zip(self.kept.values(), self.kept, strict=True)]
        writes += zip(self.carried.values(), self.starts, strict=False)
        return part_of(self.kernel, self.first, writes=writes)

    def on_chip(self) -> flow.Kernel:
        writes = [*zip(self.carried.values(), self.carried, strict=True)]
        return part_of(self.kernel, [self.loop, *self.fused], self.kept, writes)

    def trip(self) -> flow.Kernel:
        body, places = self.loop.body, list(self.carried.values())
        reads = self.kept | dict(zip(body.args, places, strict=True))
        return part_of(self.kernel, effects_in(body), reads, [*zip(places, flow.yielded(body), strict=True)])

    def after(self) -> flow.Kernel:
        return part_of(self.kernel, self.last, self.kept | self.carried)

    def _place(self, value: SSAValue) -> flow.Tensor:
        title = self.names.fresh(
            f"{value.name_hint or 'value'}_{'kept' if value in self.early else 'carried'}"
        )
        return workspace(title, dtype_of(value), shape_of(value))

    def _needed_for(self, effects: Iterable[Op]) -> set[SSAValue]:
        return set(behind(values_for(effects), self.loop.results.__contains__))

    def _nearest(self, roots: Iterable[SSAValue], given: set[SSAValue]) -> list[SSAValue]:
        """Those of the given values that the roots need."""
        return [value for value in behind(roots, given.__contains__) if value in given]

    def _stores_of_results(self) -> list[Op]:
        """All that needs the loop to have ended, if nothing else has to come between the two."""
        waiting = [op for op in self.last if not self._needed_for([op]) <= self.early]
        others = [op for op in self.last if op not in waiting]
        later = [op for op in ops(self.kernel.body) if isinstance(op, flow.Binding) and op is not self.loop]
        return waiting if not later and targets_of(waiting).isdisjoint(targets_of(others)) else []

    def _views_of(self, tensors: set[SSAValue]) -> set[SSAValue]:
        """The early values that only pick from what these held at first."""
        found: set[SSAValue] = set()
        for op in ops(self.kernel.body):
            is_read = isinstance(op, tensor.Read) and op.input in tensors
            if (is_read or (isinstance(op, tensor.View) and op.input in found)) and op.result in self.early:
                found.add(op.result)
        return found

    def _costly(self) -> set[SSAValue]:
        """With the tables and indices that are computed, since a look-up needs them in memory."""
        found = {value for value in self.early if not isinstance(value.owner, _CHEAP)}
        for op in walk(self.kernel.body):
            if isinstance(op, tensor.Take | tensor.TakeAlong):
                found.add(_viewed(op.table, lambda each: isinstance(each, _ADDRESSES)))
            if isinstance(op, tensor.Take | tensor.Scatter):
                found.add(_viewed(op.index, lambda each: isinstance(each, _ADDRESSES) or _widens(each)))
        return {value for value in found & self.early if not isinstance(value.owner, tensor.Read)}


def _independent_of_loops(body: Sequence[Op]) -> set[SSAValue]:
    found: set[SSAValue] = set()
    for op in body:
        if isinstance(op, tensor.Value) and found.issuperset(values_for([op])):
            found.update(op.results)
    return found


def _viewed(value: SSAValue, is_view: Callable[[Op], bool]) -> SSAValue:
    while is_view(op := producer(value)):
        value = op.operands[0]
    return value


def _widens(op: Op) -> bool:
    return isinstance(op, tensor.Cast) and dtype_of(op.input) in ("i8", "u8", "i16")
