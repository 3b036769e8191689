"""The reductions."""

from collections.abc import Callable

from ascdsl.dialects.base import shape_of
from ascdsl.grammar.conversions import common_type, promote
from ascdsl.grammar.emitter import Emitter
from ascdsl.grammar.values import FALSE, Value, as_axes, as_constant, as_number, type_of
from ascdsl.symbolic import expr

_LONGEST_ARGMAX = 2**31 - 2**24


def _reduction(function: str) -> Callable[..., Value]:
    def reduce(b: Emitter, x: Value, *, axis: Value = None, keepdims: Value = FALSE) -> Value:
        number = as_number(x, f"the argument of {function}")
        dtype, op = common_type([number]), function
        if dtype == "bool" and function in ("max", "min"):
            op = "any" if function == "max" else "all"
        if op in ("any", "all"):
            dtype = "bool"
        elif op in ("mean", "var", "logsumexp"):
            dtype = "f32"
        elif dtype == "bool":
            dtype = "i32"
        value = promote(b, number, dtype)
        shape = shape_of(value)
        axes = as_axes(axis, len(shape))
        if function in ("max", "min", "argmax"):
            for extent in (shape[index] for index in axes):
                message = f"{function} of an empty axis has no value: {b.show(extent)} must not be 0"
                b.require(expr.lt(0, extent), message)
        if function == "argmax":
            count = expr.product(shape[index] for index in axes)
            b.require(expr.le(count, _LONGEST_ARGMAX), f"argmax takes at most {_LONGEST_ARGMAX:,} elements")
        # Over no axis, each element is reduced alone.
        result = (
            b.reduce(op, value, axes) if axes else b.reduce(op, b.reshape(value, (*shape, 1)), [len(shape)])
        )
        if function in ("max", "min") and type_of(number) == "u8":
            result = b.cast(result, "u8")
        if as_constant(keepdims, "bool", "keepdims"):
            return b.reshape(result, shape_of(result)[: len(shape)])
        return b.reshape(result, [extent for index, extent in enumerate(shape) if index not in axes])

    return reduce


BUILTINS = {
    function: _reduction(function)
    for function in ("sum", "max", "min", "mean", "var", "logsumexp", "any", "all", "argmax")
}
