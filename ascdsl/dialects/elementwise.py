"""The element-wise functions of the tensor and tile dialects, and their types."""

import math
from collections.abc import Sequence
from dataclasses import dataclass

from ascdsl.dtypes import BYTES, INTEGERS, LANGUAGE_TYPES


@dataclass(frozen=True)
class Signature:
    arity: int
    types: tuple[str, ...]  # the operands all have one of these types
    primitive: tuple[str, ...] = ()  # the types for which it survives decomposition
    returns: str | None = None  # None: the operands' type
    conditions: int = 0  # leading bool operands

    def result(self, operands: Sequence[str]) -> str | None:
        """The result's type, or None if these operand types are illegal."""
        conditions, values = operands[: self.conditions], operands[self.conditions :]
        if set(conditions) - {"bool"} or len(set(values)) != 1 or values[0] not in self.types:
            return None
        return self.returns or values[0]


_F32, _I32, _BOOL, _NUMBER = ("f32",), ("i32",), ("bool",), ("f32", "i32")


def _rows(functions: str, signature: Signature) -> dict[str, Signature]:
    return dict.fromkeys(functions.split(), signature)


ELEMENTWISE: dict[str, Signature] = {
    **_rows("add sub mul maximum minimum", Signature(2, _NUMBER, _NUMBER)),
    # `div` may become a product with a reciprocal, and `true_div` never does.
    **_rows("div true_div", Signature(2, _F32, _F32)),
    **_rows("pow", Signature(2, _F32)),
    **_rows("exp log sqrt floor ceil rint trunc", Signature(1, _F32, _F32)),
    **_rows("exp2 expm1 log2 log10 log1p rsqrt tanh erf", Signature(1, _F32)),
    **_rows("sigmoid silu gelu gelu_tanh softplus", Signature(1, _F32)),
    **_rows("neg sign", Signature(1, _NUMBER)),
    **_rows("abs", Signature(1, _NUMBER, _F32)),
    **_rows("relu", Signature(1, _NUMBER, _NUMBER)),
    **_rows("clamp", Signature(3, _NUMBER)),
    **_rows("isnan", Signature(1, _F32, returns="bool")),
    # The chip orders only floats, and its `!=` is false for NaN.
    **_rows("lt le gt ge", Signature(2, _NUMBER, _F32, returns="bool")),
    **_rows("eq", Signature(2, _NUMBER, _NUMBER, returns="bool")),
    **_rows("ne", Signature(2, _NUMBER, returns="bool")),
    **_rows("and or", Signature(2, _BOOL + _I32, _BOOL + _I32)),
    **_rows("not", Signature(1, _BOOL + _I32, _BOOL + _I32)),
    # Select is not known to keep the bits of an integer.
    **_rows("where", Signature(3, _NUMBER + _BOOL, _F32, conditions=1)),
    # The i64 with this low word and this high word.
    **_rows("join_words", Signature(2, _I32, _I32, returns="i64")),
    # By a constant, for expansions only. Shifting right keeps the sign.
    **_rows("shift_left shift_right", Signature(2, _I32, _I32)),
}

# What each reduction of floats gives for no elements.
IDENTITY = {"sum": 0.0, "max": -math.inf, "min": math.inf}

# For each reduction, the pairs of operand type and result type. A `sum` of i32 wraps, unless its result is
# i64; `sum_high` is the high word of that exact sum.
_KEPT = {("f32", "f32"), ("i32", "i32")}
REDUCTIONS: dict[str, set[tuple[str, str]]] = {
    "sum": _KEPT | {("i32", "i64")},
    "sum_high": {("i32", "i32")},
    **dict.fromkeys(("max", "min"), _KEPT),
    **{name: {("f32", "f32")} for name in ("mean", "var", "logsumexp")},
    **{name: {("bool", "bool")} for name in ("any", "all")},
    "argmax": {("f32", "i32"), ("i32", "i32")},
}
SUB_RELU_CASTS = (("f32", "f16"), ("f16", "i8"), ("i16", "i8"))


def conversion_is_legal(function: str, operands: Sequence[str], result: str) -> bool:
    """For `cast`, `bitcast` and `sub_relu_cast`."""
    if not {*operands, result} <= set(LANGUAGE_TYPES):
        return False
    if function == "sub_relu_cast":
        return len(operands) == 2 and operands[0] == operands[1] and (operands[0], result) in SUB_RELU_CASTS
    if len(operands) != 1:
        return False
    if function == "bitcast":
        return BYTES[operands[0]] == BYTES[result] in (2, 4)
    return operands[0] != "i64" or result in INTEGERS  # the chip narrows an i64 before anything else


def primitive_is_legal(function: str, operands: Sequence[str], result: str) -> bool:
    """For what a `nest.map` or a `tile.map` may compute."""
    if function == "broadcast":
        return list(operands) == [result]
    if (signature := ELEMENTWISE.get(function)) is None:
        return function in ("cast", "bitcast", "sub_relu_cast") and conversion_is_legal(
            function, operands, result
        )
    known = len(operands) == signature.arity and operands[-1] in signature.primitive
    return known and signature.result(operands) == result
