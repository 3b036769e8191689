"""Evaluate what is known when compiling, and remove the code that leaves dead.

Needs a complete tiling function. With fixed extents it runs that function as far as they decide it, so the
variants that they rule out go, and sizes become numbers, without the tails that they cannot have. Guarantees
that no name, buffer or load is left that nothing reads (`dead_code.py`).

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
from ascdsl.passes.vec.fold.functions import Functions, without_implied
from ascdsl.symbolic.expr import (
    Call,
    Expr,
    Int,
    Real,
    Symbol,
    calls_in,
    le,
    nonnegative,
    substitute,
    symbol,
    symbols,
)

MASK_WORD = 64  # lanes
_BINDINGS = (flow.Let, flow.Largest, flow.Read, flow.Running, flow.For, flow.Repeat)


class Fold(KernelPass):
    name = "fold"

    def rewrite(self, kernel: flow.Kernel) -> None:
        parameters = [op for op in kernel.parameters if isinstance(op, flow.Parameter)]
        fixed: dict[str, Int] = {op.var: op.fixed for op in parameters if op.fixed is not None}
        _Folder([op.var for op in parameters], has_fixed=bool(fixed)).block(kernel.body, fixed, {})
        erase_dead_code(kernel)
        if flow.CUBE not in kernel.kinds_of_core and any(task.phase for task in kernel.tasks):
            order = sorted({(task.launch, task.phase) for task in kernel.tasks})
            for task in kernel.tasks:  # its products are gone, and with them the barriers
                task.launch, task.phase = order.index((task.launch, task.phase)), 0


class _Folder:
    def __init__(self, parameters: list[str], has_fixed: bool) -> None:
        self.functions, self.has_fixed = Functions(), has_fixed
        self.bound = dict.fromkeys(parameters)  # then the names that stay, on the way to the current op

    def value(self, value: Int, known: dict[str, Int], ranges: dict[str, Range]) -> Int:
        value = substitute(value, known)
        if isinstance(value, Expr) and value.symbols and value.symbols <= ranges.keys():
            low, high = range_of(value, ranges)
            value = int(low) if low == high else value
        value = _decided(value, ranges)
        if (self.has_fixed or not symbols(value)) and any(map(self.calls_own_function, calls_in(value))):
            return self.functions.evaluate(value, ranges)
        return value

    def calls_own_function(self, call: Call) -> bool:
        return call.function in self.functions.defined

    def block(self, block: Block, known: dict[str, Int], ranges: dict[str, Range]) -> None:
        pending, tensors, outer = ops(block)[::-1], list[flow.Tensor](), len(self.bound)
        while pending:
            op = pending.pop()
            if type(op) is flow.Tensor:  # callers still bind the author's extents
                tensors.append(op)
                continue
            if type(op) is flow.Define:
                self.function(op, known, ranges)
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
            if type(op) in (flow.For, flow.Repeat):
                self.bound.popitem()
        while len(self.bound) > outer:
            self.bound.popitem()
        for op in tensors:
            if op.bounds_of is not None:
                op.bounds_of = substitute(op.bounds_of, known)
            shape = tuple(substitute(extent, known) for extent in shape_of(op.result))
            if shape != shape_of(op.result):
                if op.role != "workspace":
                    op.written = op.written or shape_of(op.result)
                Rewriter.replace_value_with_new_type(op.result, value_type(dtype_of(op.result), shape))

    def function(self, op: flow.Define, known: dict[str, Int], ranges: dict[str, Range]) -> None:
        known = {name: value for name, value in known.items() if name not in op.parameters}
        ranges = {name: each for name, each in ranges.items() if name not in op.parameters}
        self.block(op.body, known, ranges)
        op.value = without_implied(self.value(op.value, known, ranges))
        self.functions.define(op, {})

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
            case flow.Let(value=int() | Symbol() | Real()):
                known[op.var] = op.value
                return []
            case flow.Let() if (found := range_of(op.value, ranges)).is_bounded:
                ranges[op.var] = found
            case flow.Largest(low=int() | Symbol()) if op.low == op.high:
                known[op.var] = op.low
                return []
            case flow.Largest() if (best := self.functions.search(op, {})) is not None:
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
            case flow.Repeat() if le(op.trips, 0) == 1:
                return []
            case flow.Require(condition=1) | flow.Task(cores=0) | vec.Counter(count=0):
                return []
            case vec.Vector() if 0 in (op.count, op.mask, op.repeats):
                return []
            case vec.Vector() if op.bits == (2**MASK_WORD - 1, 0):
                op.mask, op.bits = MASK_WORD, None
        return None


def _decided(value: Int, ranges: dict[str, Range]) -> Int:
    """Without a minimum or a maximum of which the ranges say which side it takes."""
    if isinstance(value, Call) and value.function in ("min", "max"):
        for small, large in (value.args, value.args[::-1]):
            if range_of(small, ranges).high <= range_of(large, ranges).low:
                return small if value.function == "min" else large
    return value
