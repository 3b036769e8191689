"""Ops on constants alone become expressions that the host evaluates."""

import itertools
import operator
from collections.abc import Callable
from functools import partial

from xdsl.ir import SSAValue

from ascdsl.dialects import flow, tensor
from ascdsl.dialects.base import dtype_of, ops, walk
from ascdsl.dialects.builder import Builder
from ascdsl.dtypes import FLOATS, integer_range
from ascdsl.passes.tensor.simplify.match import is_constant, kind
from ascdsl.passes.tensor.simplify.term import Site, Term
from ascdsl.symbolic import expr
from ascdsl.symbolic.expr import Call, Int, call, real

_LONGEST = 24  # nodes in an expression that needs no name of its own
Fold = Callable[..., Int]


def _wrapping(function: Fold) -> Fold:
    return lambda *operands: call("wrap32", function(*operands))


_DIRECT = "add sub mul div exp log sqrt abs floor ceil rint trunc lt le eq"
_FOLDS: dict[str, dict[str, Fold]] = {
    "f32": {
        **{name: partial(call, "f" + name) for name in _DIRECT.split()},
        "true_div": partial(call, "fdiv"),
        "maximum": partial(call, "fmax"),
        "minimum": partial(call, "fmin"),
        "relu": lambda a: call("fmax", a, real(0)),
        "gt": lambda a, b: call("flt", b, a),
        "ge": lambda a, b: call("fle", b, a),
        "where": expr.select,
    },
    "i32": {
        **{name: _wrapping(getattr(operator, name)) for name in ("add", "sub", "mul")},
        "maximum": expr.maximum,
        "minimum": expr.minimum,
        "relu": lambda a: expr.maximum(a, 0),
        "eq": expr.eq,
    },
    "bool": {"and": expr.every, "or": expr.either, "not": expr.negate},
}


def fold(site: Site, op: tensor.Value) -> Term | None:
    dtype = dtype_of(op.result)
    if dtype not in _FOLDS or not op.operands:
        return None
    if isinstance(op, tensor.Cast):
        value = _host_value(op.result)
    elif all(map(is_constant, op.operands)) and (rule := _FOLDS[dtype_of(op.operands[-1])].get(kind(op))):
        value = rule(*map(_host_value, op.operands))
    else:
        return None
    return None if value is None else site(site.constant(value, dtype))


def _host_value(value: SSAValue, casts: int = 4) -> "Int | None":
    """Exactly what the chip would hold. A constant has only three types, so this looks through casts."""
    op, dtype = value.owner, dtype_of(value)
    if isinstance(op, tensor.Constant):
        function = {"f32": "round_f32", "i32": "wrap32"}.get(dtype)
        done = function is None or (isinstance(op.value, Call) and op.value.function == function)
        return op.value if done else call(str(function), op.value)
    if casts and isinstance(op, tensor.Cast) and (source := _host_value(op.input, casts - 1)) is not None:
        return _cast(source, dtype_of(op.input), dtype)
    return None


def _cast(value: Int, source: str, target: str) -> Int:
    if target == "bool":
        return expr.negate(call("feq", value, real(0)) if source in FLOATS else expr.eq(value, 0))
    if target in FLOATS:
        return call(f"round_{target}", value if source in FLOATS else call("to_real", value))
    low, high = integer_range("i32" if target == "i64" and source not in FLOATS else target)
    whole = call("to_int", value) if source in FLOATS else value
    return whole if source == "bool" else expr.minimum(expr.maximum(whole, max(low, -high - 1)), high)


def name_long_expressions(kernel: flow.Kernel) -> None:
    """Bind the long parts of constants with `flow.let`. Printed as trees, they could grow exponentially."""
    constants = [op for op in ops(kernel.body) if isinstance(op, tensor.Constant)]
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
                if size > _LONGEST and isinstance(short, Call) and short.function in _NAMEABLE:
                    name = expr.symbol(before.add(flow.Let(var=next(names), value=short)).var)
                    short, size = call("signed", name) if short.function == "wrap32" else name, 1
                shortened[value] = short, size
        return shortened[root][0]

    for op in constants:
        op.value = shorten(op.value, Builder(op))


_NAMEABLE = ("round_f32", "wrap32", "and", "or")
