"""Conversions between element types: which are legal, and how the host does them."""

from collections.abc import Sequence

from ascdsl.dtypes import BYTES, FLOATS, INTEGERS, LANGUAGE_TYPES, integer_range
from ascdsl.symbolic import expr
from ascdsl.symbolic.expr import Int, call, real

CONVERSIONS = ("cast", "bitcast", "sub_relu_cast")
SUB_RELU_CASTS = (("f32", "f16"), ("f16", "i8"), ("i16", "i8"))


def conversion_is_legal(function: str, operands: Sequence[str], result: str) -> bool:
    if not {*operands, result} <= set(LANGUAGE_TYPES):
        return False
    if function == "sub_relu_cast":
        return len(operands) == 2 and operands[0] == operands[1] and (operands[0], result) in SUB_RELU_CASTS
    if len(operands) != 1:
        return False
    if function == "bitcast":
        return BYTES[operands[0]] == BYTES[result] in (2, 4)
    return operands[0] != "i64" or result in (*INTEGERS, "f32")  # the chip has no other way from an i64


def cast_on_host(value: Int, source: str, target: str) -> Int:
    """`tensor.cast` of a scalar."""
    if target in FLOATS:
        return call(f"round_{target}", value if source in FLOATS else call("to_real", value))
    if source == "bool":
        return value
    if target == "bool":
        return expr.negate(call("feq", value, real(0)) if source in FLOATS else expr.eq(value, 0))
    whole = call("to_int", value) if source in FLOATS else value
    low, high = integer_range(target)
    return whole if target == "i64" else expr.minimum(expr.maximum(whole, low), high)
