"""Evaluate what is known when compiling, and remove the code that leaves dead.

Needs a complete tiling function. With fixed extents it runs that function, so one variant is left, with
numbers for its sizes and without the tails that it cannot have. Guarantees that no name, buffer or load is
left that nothing reads (`dead_code.py`), and that cheap arithmetic is done on the cores (`sinking.py`).

Before:  flow.parameter (var="N", fixed=64)
         flow.let (var="strips", value=N // 64); flow.for (stop=strips) {...}
After:   the loop's body
"""

from __future__ import annotations

from typing import cast

from xdsl.ir import Block
from xdsl.rewriter import Rewriter

from ascdsl.analysis.ranges import Range, range_of
from ascdsl.dialects import flow, vec
from ascdsl.dialects.base import Op, dtype_of, ops, shape_of, value_type
from ascdsl.passes.kernel_pass import KernelPass
from ascdsl.passes.vec.fold.dead_code import erase_dead_code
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
    nonnegative,
    product,
    substitute,
    symbol,
    symbols,
    total,
)
from ascdsl.symbolic.functions import largest

_BINDINGS = (flow.Let, flow.Largest, flow.Read, flow.For)


class Fold(KernelPass):
    name = "fold"

    def rewrite(self, kernel: flow.Kernel) -> None:
        parameters = [op for op in kernel.parameters if isinstance(op, flow.Parameter)]
        fixed: dict[str, Int] = {op.var: op.fixed for op in parameters if op.fixed is not None}
        _Folder([op.var for op in parameters]).block(kernel.body, fixed, {})
        erase_dead_code(kernel)
        for block in dict.fromkeys(task.parent for task in kernel.tasks):
            if block is not None and block is not kernel.body:
                sink_into_tasks(block)


class _Folder:
    def __init__(self, parameters: list[str]) -> None:
        self.functions: dict[str, flow.Define] = {}
        self.bound = dict.fromkeys(parameters)  # then the names that stay, on the way to the current op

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
        pending, tensors, outer = ops(block)[::-1], list[flow.Tensor](), len(self.bound)
        while pending:
            op = pending.pop()
            if type(op) is flow.Tensor:  # callers still bind the author's extents
                tensors.append(op)
                continue
            if type(op) in _BINDINGS:
                known.pop(cast(flow.Binding, op).var, None)
                ranges.pop(cast(flow.Binding, op).var, None)
            op.map_expressions(lambda value: self.value(value, known, ranges))
            if (replacement := self.replacement(op, known, ranges)) is not None:
                for inner in replacement:
                    block.insert_op_before(cast(Block, inner.parent).detach_op(inner), op)
                pending += replacement[::-1]
                block.erase_op(op)
                continue
            if type(op) in _BINDINGS:
                self.bind(cast(flow.Binding, op), known, ranges)
            for region in op.regions:
                self.block(region.block, dict(known), dict(ranges))
            if type(op) is flow.For:
                self.bound.popitem()
        while len(self.bound) > outer:
            self.bound.popitem()
        for op in tensors:
            shape = tuple(substitute(extent, known) for extent in shape_of(op.result))
            if shape != shape_of(op.result):
                if op.role != "workspace":
                    op.written = op.written or shape_of(op.result)
                Rewriter.replace_value_with_new_type(op.result, value_type(dtype_of(op.result), shape))

    def bind(self, op: flow.Binding, known: dict[str, Int], ranges: dict[str, Range]) -> None:
        """It needs another name if a block that was dissolved into its parent has left this one behind."""
        name = op.var
        while op.var in self.bound:
            op.var += "_next"
        self.bound[op.var] = None
        if op.var != name:
            known[name] = symbol(op.var)
            ranges.pop(op.var, None)
            op.map_expressions(lambda value: substitute(value, {name: known[name]}))

    def replacement(self, op: Op, known: dict[str, Int], ranges: dict[str, Range]) -> list[Op] | None:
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
            case flow.For() if not nonnegative(op.step):
                pass
            case flow.For() if op.slot is None and op.stop - op.start == 1:
                known[op.var] = op.start
                return ops(op.body)
            case flow.For() if le(op.stop, op.start) == 1:
                return []
            case flow.For() if (stop := range_of(op.stop, ranges)).is_bounded:
                ranges[op.var] = Range(min(range_of(op.start, ranges).low, 0), max(stop.high - 1, 0))
                op.slot = op.slot and self.value(op.slot, {}, ranges)
            case flow.Require(condition=1) | flow.Task(cores=0) | vec.Counter(count=0):
                return []
            case vec.Vector() if 0 in (op.count, op.mask, op.repeats):
                return []
        return None

    def search(self, op: flow.Largest) -> Int | None:
        if op.low == op.high and isinstance(op.low, int | Symbol):
            return op.low
        if (
            isinstance(op.low, Expr)
            or isinstance(op.high, Expr)
            or not self.is_closed(op.condition, {op.var})
        ):
            return None
        outcomes: list[Int] = []

        def holds(value: int) -> bool:
            outcomes.append(self.inlined(substitute(op.condition, {op.var: value})))
            return outcomes[-1] == 1

        best = largest(op.low, op.high, holds)
        return best if all(isinstance(outcome, int) for outcome in outcomes) else None

    def is_closed(self, value: Int, given: set[str]) -> bool:
        """Whether it, and the functions that it calls, use no other names."""
        called = filter(None, (self.functions.get(each.function) for each in calls_in(value)))
        return symbols(value) <= given and all(self.is_closed(f.value, set(f.parameters)) for f in called)
