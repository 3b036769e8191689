"""Ops on constants alone become expressions that the host evaluates."""

import itertools
from collections.abc import Sequence

from ascdsl.builtins import ELEMENTWISE
from ascdsl.builtins.conversions import cast_on_host
from ascdsl.dialects import flow, tensor
from ascdsl.dialects.base import walk
from ascdsl.dialects.builder import Builder
from ascdsl.passes.tensor.patterns import Pattern
from ascdsl.passes.tensor.terms import Term
from ascdsl.symbolic import expr
from ascdsl.symbolic.expr import Call, Int, call

_LONGEST = 24  # nodes in an expression that needs no name of its own
_NAMEABLE = ("round_f32", "wrap32", "and", "or")


class FoldFunction(Pattern):
    roots = frozenset(ELEMENTWISE)

    def rewrite(self, root: Term) -> Term | None:
        return folded(root.function, root.operands)


def folded(function: str, operands: Sequence[Term]) -> Term | None:
    """An element-wise function's result as a constant, if the host can compute it."""
    builtin, last = ELEMENTWISE[function], operands[-1]
    formula, dtype = builtin.host.get(last.dtype), builtin.returns or last.dtype
    if formula is None or not all(operand.is_constant for operand in operands):
        return None
    if (value := formula(*map(_host_value, operands))) is None:
        return None
    return last.constant(_as_held(value, "i32") if dtype == "i32" else value, dtype)


class FoldCast(Pattern):
    roots = ("cast",)

    def rewrite(self, root: Term) -> Term | None:
        value = _host_value(root) if root.dtype in tensor.Constant.TYPES else None
        return None if value is None else root.constant(value, root.dtype)


def _host_value(x: Term, casts: int = 4) -> Int | None:
    """A constant has only three types, so this looks through casts to the others."""
    match x:
        case Term(op=tensor.Constant(value=value)):
            return _as_held(value, x.dtype)
        case Term("cast", [source]) if casts and (known := _host_value(source, casts - 1)) is not None:
            return cast_on_host(known, source.dtype, x.dtype)
    return None


def _as_held(value: Int, dtype: str) -> Int:
    """Exactly what the chip would hold of a double or of a 64-bit integer."""
    function = {"f32": "round_f32", "i32": "wrap32"}.get(dtype)
    if function is None or (isinstance(value, Call) and value.function == function):
        return value
    return call(function, value)


def name_long_expressions(kernel: flow.Kernel) -> None:
    """Bind the long parts of constants with `flow.let`. Printed as trees, they could grow exponentially."""
    constants = [op for op in walk(kernel.body) if isinstance(op, tensor.Constant)]
    varying = {op.var for op in walk(kernel.body) if isinstance(op, flow.Counted)}
    taken = {op.var for op in walk(kernel.body) if isinstance(op, flow.Binding)}
    names = (name for number in itertools.count() if (name := f"folded{number}") not in taken)
    shortened: dict[Int, tuple[Int, int]] = {}

    def shorten(root: Int, before: Builder) -> Int:
        pending = [root]
        while pending:
            value = pending[-1]
            parts = expr.parts(value) if value not in shortened else []
            if waiting := [part for part in parts if part not in shortened]:
                pending += waiting
            elif pending.pop() not in shortened:
                short = expr.map_parts(value, lambda part: shortened[part][0])
                size = 1 + sum(shortened[part][1] for part in parts)
                is_nameable = isinstance(short, Call) and short.function in _NAMEABLE
                if size > _LONGEST and is_nameable and varying.isdisjoint(expr.symbols(short)):
                    assert isinstance(short, Call)
                    name = expr.symbol(before.add(flow.Let(var=next(names), value=short)).var)
                    short, size = call("signed", name) if short.function == "wrap32" else name, 1
                shortened[value] = short, size
        return shortened[root][0]

    for op in constants:
        op.value = shorten(op.value, Builder(kernel.body.find_ancestor_op_in_block(op) or op))


PATTERNS = (FoldFunction, FoldCast)
