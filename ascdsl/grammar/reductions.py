"""The reductions."""

from collections.abc import Callable

from ascdsl.builtins import REDUCTIONS
from ascdsl.builtins.record import promoted
from ascdsl.builtins.reductions import Reduction
from ascdsl.dialects.base import dtype_of, shape_of
from ascdsl.grammar.conversions import common_type, promote
from ascdsl.grammar.emitter import Emitter
from ascdsl.grammar.values import FALSE, Value, as_axes, as_constant, as_number, type_of
from ascdsl.symbolic import expr
from ascdsl.symbolic.expr import Int


def _call_of(reduction: Reduction) -> Callable[..., Value]:
    def reduce(b: Emitter, x: Value, *, axis: Value = None, keepdims: Value = FALSE) -> Value:
        number = as_number(x, f"the argument of {reduction.name}")
        dtype = common_type([number])
        op = reduction.on_bools if dtype == "bool" and reduction.on_bools else reduction.name
        # A reduction of bools alone takes numbers by whether they are 0.
        value = promote(b, number, promoted(dtype, REDUCTIONS[op].types) or "bool")
        shape = shape_of(value)
        axes = as_axes(axis, len(shape))
        _require_extents(b, reduction, [shape[index] for index in axes])
        # Over no axis, each element is reduced alone.
        result = (
            b.reduce(op, value, axes) if axes else b.reduce(op, b.reshape(value, (*shape, 1)), [len(shape)])
        )
        count = expr.product(shape[index] for index in axes)
        if reduction.needs_elements and b.on_cores(count):  # no call can be refused for an empty segment
            is_any = b.constant(expr.lt(0, count), "bool")
            result = (
                b.map("and", is_any, result)
                if dtype_of(result) == "bool"
                else b.map("where", is_any, result, 0)
            )
        if reduction.picks and type_of(number) == "u8":
            result = b.cast(result, "u8")
        if as_constant(keepdims, "bool", "keepdims"):
            return b.reshape(result, shape_of(result)[: len(shape)])
        return b.reshape(result, [extent for index, extent in enumerate(shape) if index not in axes])

    return reduce


def _require_extents(b: Emitter, reduction: Reduction, extents: list[Int]) -> None:
    name = reduction.name
    for extent in extents if reduction.needs_elements else ():
        if not b.on_cores(extent):
            b.require(
                expr.lt(0, extent), f"{name} of an empty axis has no value: {b.show(extent)} must not be 0"
            )
    if most := reduction.most_elements:
        b.require(expr.le(expr.product(extents), most), f"{name} takes at most {most:,} elements")


BUILTINS = {name: _call_of(reduction) for name, reduction in REDUCTIONS.items() if reduction.has_call}
