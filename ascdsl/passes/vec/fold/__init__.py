"""Evaluate what is known when compiling, and remove the code that leaves dead.

Needs a complete tiling function. With fixed extents it runs that function, so one variant is left, with
numbers for its sizes and without the tails that it cannot have.

Before:  flow.parameter (var="N", fixed=64)
         flow.let (var="strips", value=N // 64); flow.for (stop=strips) {...}
After:   the loop's body
"""

from __future__ import annotations

from xdsl.ir import Block
from xdsl.rewriter import Rewriter

from ascdsl.analysis.ranges import Range, range_of
from ascdsl.dialects import flow, vec
from ascdsl.dialects.base import Op, Shape, dtype_of, erase, erase_unused, ops, shape_of, value_type
from ascdsl.passes.kernel_pass import KernelPass
from ascdsl.passes.vec.fold.sinking import sink_into_tasks
from ascdsl.symbolic.expr import (
    Call,
    Expr,
    Int,
    Real,
    Sum,
    Symbol,
    call,
    calls_in,
    le,
    product,
    substitute,
    symbols,
    total,
)
from ascdsl.symbolic.functions import largest


class Fold(KernelPass):
    name = "fold"

    def rewrite(self, kernel: flow.Kernel) -> None:
        parameters = [op for op in kernel.parameters if isinstance(op, flow.Parameter)]
        fixed: dict[str, Int] = {op.var: op.fixed for op in parameters if op.fixed is not None}
        _Folder().block(kernel.body, fixed, {})
        erase_unused(kernel.body)
        _erase_unread(kernel.body)
        for block in dict.fromkeys(task.parent for task in kernel.tasks):
            if block is not None and block is not kernel.body:
                sink_into_tasks(block)


class _Folder:
    def __init__(self) -> None:
        self.functions: dict[str, flow.Define] = {}

    def value(self, value: Int, known: dict[str, Int], ranges: dict[str, Range]) -> Int:
        value = substitute(value, known)
        if isinstance(value, Expr) and value.symbols and value.symbols <= ranges.keys():
            low, high = range_of(value, ranges)
            return int(low) if low == high else value
        return self.inlined(value) if not isinstance(value, int) and not value.symbols else value

    def inlined(self, value: Int) -> Int:
        """With the kernel's own functions applied, where that gives a number."""
        if isinstance(value, Sum):
            return total(factor * product(map(self.inlined, atoms)) for atoms, factor in value.terms)
        if not isinstance(value, Call):
            return value
        args = list(map(self.inlined, value.args))
        if define := self.functions.get(value.function):
            result = substitute(define.value, dict(zip(define.parameters, args, strict=True)))
            if isinstance(result, int | Real):
                return result
        return call(value.function, *args)

    def block(self, block: Block, known: dict[str, Int], ranges: dict[str, Range]) -> None:
        known, ranges = dict(known), dict(ranges)
        pending = ops(block)[::-1]
        while pending:
            op = pending.pop()
            if isinstance(op, flow.Binding) and not isinstance(op, flow.Parameter):
                known.pop(op.var, None)
                ranges.pop(op.var, None)
            if not isinstance(op, flow.Tensor):  # callers still bind the author's extents
                op.map_expressions(lambda value: self.value(value, known, ranges))
            if (replacement := self.statement(op, known, ranges)) is not None:
                block.insert_ops_before(
                    [inner.parent.detach_op(inner) for inner in replacement if inner.parent], op
                )
                pending += replacement[::-1]
                block.erase_op(op)
        for op in ops(block):
            shape = tuple(substitute(extent, known) for extent in _extents(op))
            if isinstance(op, flow.Tensor) and shape != _extents(op):
                if op.role != "workspace":
                    op.written = op.written or _extents(op)
                Rewriter.replace_value_with_new_type(op.result, value_type(dtype_of(op.result), shape))

    def statement(self, op: Op, known: dict[str, Int], ranges: dict[str, Range]) -> list[Op] | None:
        """The ops that take this one's place, or None if it stays."""
        match op:
            case flow.Define():
                self.functions[op.title] = op
            case flow.Let(value=int() | Symbol() | Real()):
                known[op.var] = op.value
                return []
            case flow.Let() if (found := range_of(op.value, ranges)).is_bounded:
                ranges[op.var] = found
            case flow.Largest() if (best := self.search(op)) is not None:
                known[op.var] = best
                return []
            case flow.If(condition=int()):
                return ops(op.body if op.condition else op.otherwise)
            case flow.For() if op.slot is None and op.stop - op.start == 1:
                known[op.var] = op.start
                return ops(op.body)
            case flow.For() if le(op.stop, op.start) == 1:
                return []
            case flow.For() if (stop := range_of(op.stop, ranges)).is_bounded:
                ranges = ranges | {
                    op.var: Range(min(range_of(op.start, ranges).low, 0), max(stop.high - 1, 0))
                }
                op.slot = op.slot and self.value(op.slot, {}, ranges)
            case flow.Require(condition=1) | flow.Task(cores=0) | vec.Counter(count=0):
                return []
            case vec.Vector() if 0 in (op.count, op.mask, op.repeats):
                return []
        for region in op.regions:
            self.block(region.block, known, ranges)
        return None

    def search(self, op: flow.Largest) -> int | None:
        if not isinstance(op.low, int) or not isinstance(op.high, int):
            return op.low if op.low == op.high else None  # type: ignore[return-value]
        outcomes: list[Int] = []

        def holds(value: int) -> bool:
            outcomes.append(self.inlined(substitute(op.condition, {op.var: value})))
            return outcomes[-1] == 1

        best = largest(op.low, op.high, holds)
        return best if all(isinstance(outcome, int) for outcome in outcomes) else None


def _extents(op: Op) -> Shape:
    return shape_of(op.result) if isinstance(op, flow.Tensor) else ()


def _erase_unread(block: Block) -> set[str]:
    """Remove bindings that nothing reads and control flow around nothing. Returns the names still read."""
    read = {name for op in ops(block) for extent in _extents(op) for name in symbols(extent)}
    for op in reversed(ops(block)):
        inner: set[str] = set().union(*(_erase_unread(region.block) for region in op.regions))
        name = op.title if isinstance(op, flow.Define) else op.var if isinstance(op, flow.Binding) else ""
        if op.regions:
            dead = not any(region.block.first_op for region in op.regions)
        else:
            dead = isinstance(op, flow.Let | flow.Largest | flow.Define | flow.Read) and name not in read
        if dead:
            erase(op)
            continue
        for value in op.expressions():
            inner |= value.symbols
            if isinstance(op, flow.If | flow.Let | flow.Largest | flow.Require):
                inner.update(called.function for called in calls_in(value))
        if isinstance(op, flow.Define):
            inner -= set(op.parameters)
        read = (read | inner) - {name}
    return read
