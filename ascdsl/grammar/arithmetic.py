"""Operators and element-wise built-ins. On scalars alone they stay on the host."""

import inspect
import sys
from collections.abc import Callable
from dataclasses import replace
from functools import partial

from ascdsl.builtins import ELEMENTWISE
from ascdsl.builtins.record import Builtin, promoted
from ascdsl.grammar.conversions import cast, cast_scalar, common_type, promote
from ascdsl.grammar.emitter import Emitter
from ascdsl.grammar.products import matmul
from ascdsl.grammar.source import Mistake
from ascdsl.grammar.values import (
    FALSE,
    ONE,
    Number,
    Scalar,
    Value,
    as_constant,
    as_number,
    shape,
    type_of,
)
from ascdsl.symbolic import expr
from ascdsl.symbolic.expr import Int

_OPERATORS = {
    "+": "add", "-": "sub", "*": "mul", "/": "div", "//": "floor_div", "%": "mod", "**": "pow",
    "&": "and", "|": "or", "^": "xor", "<<": "shift_left", ">>": "shift_right",
    "<": "lt", "<=": "le", ">": "gt", ">=": "ge", "==": "eq", "!=": "ne",
}  # fmt: skip
_NOT_FOR_FLOATS = {
    **dict.fromkeys(
        ("and", "or", "not"),
        "'&', '|' and '~' take bools or integers, not floats; "
        "they bind tighter than comparisons, so write (a < b) & (c < d)",
    ),
    "xor": "'^' is the exclusive or of bools or integers; a power is written '**'",
    "floor_div": "'//' takes integers, not floats; write floor(a / b), or cast with i32(a)",
    "mod": "'%' takes integers, not floats; write a - b * floor(a / b), or cast with i32(a)",
    "shift_left": "'<<' takes integers, not floats; write a * exp2(n), or cast with i32(a)",
    "shift_right": "'>>' takes integers, not floats; write a * exp2(-n), or cast with i32(a)",
}
_LONGEST_SHIFT = 62  # on the host, by a run-time count


def unary(b: Emitter, sign: str, operand: Value) -> Number:
    number = as_number(operand, f"the operand of '{sign}'")
    if sign == "+":
        return number
    if sign == "~" and _is_u8(number):
        return cast(b, apply(b, "and", apply(b, "not", number), Scalar("i32", 0xFF)), "u8")
    result = apply(b, "neg" if sign == "-" else "not", number)
    if sign == "-" and isinstance(result, Scalar) and isinstance(number, Scalar):
        return replace(result, has_minus=not number.has_minus)
    return result


def binary(b: Emitter, sign: str, left: Value, right: Value) -> Number:
    if sign == "@":
        return matmul(b, left, right)
    are_types = isinstance(left, str) and isinstance(right, str)
    if sign in ("==", "!=") and (are_types or left is None or right is None):
        return Scalar("bool", int((left == right) == (sign == "==")))
    numbers = [as_number(operand, f"an operand of '{sign}'") for operand in (left, right)]
    result = _typed(b, _OPERATORS[sign], *numbers)
    if sign in ("*", "//") and isinstance(result, Scalar):  # `-H // 2` and `-2 * n`
        minuses = sum(isinstance(number, Scalar) and number.has_minus for number in numbers)
        return replace(result, has_minus=minuses == 1)
    return result


def _typed(b: Emitter, function: str, *numbers: Number) -> Number:
    """As `apply`, but what cannot leave the range of u8 keeps that type, so that `~` sees it."""
    builtin = ELEMENTWISE[function]
    result, operands = apply(b, function, *numbers), numbers[builtin.conditions :]
    if builtin.keeps_u8 and any(map(_is_u8, operands)) and all(map(_fits_u8, operands)):
        return cast(b, result, "u8")
    return result


def _is_u8(number: Number) -> bool:
    return number.is_u8 if isinstance(number, Scalar) else type_of(number) == "u8"


def _fits_u8(number: Number) -> bool:
    literal = _natural(number)
    return _is_u8(number) or type_of(number) == "bool" or (literal is not None and literal <= 0xFF)


def apply(b: Emitter, function: str, *numbers: Number) -> Number:
    """A function of the tensor dialect, on operands promoted to the narrowest type that it takes."""
    builtin = ELEMENTWISE[function]
    conditions, operands = numbers[: builtin.conditions], numbers[builtin.conditions :]
    dtype = common_type(operands)
    if dtype == "bool" and function in ("maximum", "minimum"):
        return apply(b, "or" if function == "maximum" else "and", *operands)
    if dtype != "f32" and builtin.rounds:
        return apply(b, "mul", *operands, ONE)
    if dtype != "f32" and function == "pow" and (exponent := _natural(operands[1])) is not None:
        return _integer_power(b, operands[0], exponent)
    if not (dtype := promoted(dtype, builtin.types) or ""):
        raise Mistake(_NOT_FOR_FLOATS[function])
    if function in ("floor_div", "mod") and isinstance(divisor := operands[1], Scalar):
        b.require_divisor(divisor.value)
    scalars = [number for number in numbers if isinstance(number, Scalar)]
    kind = "i32" if dtype == "i64" else dtype
    if len(scalars) == len(numbers) and kind in builtin.host:
        values = [cast_scalar(b, scalar, "bool").value for scalar in scalars[: len(conditions)]]
        values += [scalar.real if dtype == "f32" else scalar.value for scalar in scalars[len(conditions) :]]
        formula = (
            partial(_shifted_on_host, b, function) if function.startswith("shift") else builtin.host[kind]
        )
        if (value := formula(*values)) is not None:
            result = b.scalar(builtin.returns or kind, value)
            return replace(result, is_i64=(builtin.returns or dtype) == "i64")
    b.common_shape([shape(number) for number in numbers])
    tensors = [promote(b, condition, "bool") for condition in conditions]
    return b.map(function, *tensors, *(promote(b, o, dtype, wraps=builtin.wraps) for o in operands))


def _natural(number: Number) -> int | None:
    if isinstance(number, Scalar) and isinstance(number.value, int) and number.value >= 0:
        return number.value
    return None


def _integer_power(b: Emitter, base: Number, exponent: int) -> Number:
    if exponent <= 1:
        return apply(b, "add", apply(b, "mul", base, Scalar("i32", exponent)), Scalar("i32", 1 - exponent))
    result = base
    for bit in f"{exponent:b}"[1:]:
        b.spend()
        result = apply(b, "mul", result, result)
        result = apply(b, "mul", result, base) if bit == "1" else result
    return result


def _shifted_on_host(b: Emitter, function: str, value: Int, count: Int) -> Int:
    """As in Python, where nothing is shifted out at the top."""
    b.require(expr.le(0, count), f"the shift {b.show(count)} must not be negative")
    if isinstance(count, int):
        power: Int = 2 ** min(count, sys.float_info.max_exp)
    else:
        b.require(
            expr.le(count, _LONGEST_SHIFT), f"the shift {b.show(count)} must be at most {_LONGEST_SHIFT}"
        )
        power = expr.call("shl", 1, expr.minimum(expr.maximum(count, 0), _LONGEST_SHIFT))
    return value * power if function == "shift_left" else value // power


def _gelu(b: Emitter, x: Value, approximate: Value = FALSE) -> Number:
    function = "gelu_tanh" if as_constant(approximate, "bool", "approximate") else "gelu"
    return apply(b, function, as_number(x, "an argument of gelu"))


def _clamp(b: Emitter, x: Value, lo: Value, hi: Value) -> Number:
    """A bound that is None does not bind."""
    numbers = [as_number(x, "an argument of clamp")]
    numbers += [as_number(bound, "an argument of clamp") for bound in (lo, hi) if bound is not None]
    if lo is None and hi is None:
        return numbers[0]
    return _typed(b, "minimum" if lo is None else "maximum" if hi is None else "clamp", *numbers)


def _call_of(builtin: Builtin) -> Callable[..., Value]:
    names = builtin.parameters.split()

    def call(b: Emitter, **given: Value) -> Value:
        numbers = (as_number(given[name], f"an argument of {builtin.name}") for name in names)
        return _typed(b, builtin.name, *numbers)

    # A call's arguments are matched to the Python function's parameters.
    parameters = [inspect.Parameter(name, inspect.Parameter.POSITIONAL_OR_KEYWORD) for name in ("b", *names)]
    call.__signature__ = inspect.Signature(parameters)  # type: ignore[attr-defined]
    return call


BUILTINS: dict[str, Callable[..., Value]] = {
    **{name: _call_of(builtin) for name, builtin in ELEMENTWISE.items() if builtin.has_call},
    "clamp": _clamp,
    "gelu": _gelu,
}
