"""What an expression evaluates to, and checks that an argument is of the kind it must be."""

from dataclasses import dataclass
from types import EllipsisType
from typing import TypeAlias

from xdsl.ir import SSAValue

from ascdsl.dialects.base import Shape, dtype_of, shape_of
from ascdsl.dtypes import FLOATS
from ascdsl.grammar.rows import Rows
from ascdsl.grammar.source import Mistake
from ascdsl.symbolic.expr import Int, call


@dataclass(frozen=True)
class Scalar:
    """A number that the host computes: "f32" stands for a double, "i32" for an i64, or "bool"."""

    kind: str
    value: Int
    hex_digits: int = 0  # of a literal, where they tell a bit pattern's width
    is_u8: bool = False
    is_i64: bool = False  # it makes arithmetic with a tensor 64-bit
    has_minus: bool = False  # written as `-(...)`, so that as a bound it counts from the end

    @property
    def real(self) -> Int:
        return self.value if self.kind == "f32" else call("to_real", self.value)


@dataclass(frozen=True)
class Text:
    """What stands between double quotes."""

    text: str


Number: TypeAlias = Scalar | SSAValue
# A string is an element type. A slice, None and the ellipsis are subscripts.
Value: TypeAlias = "Number | str | Text | tuple[Value, ...] | slice | Rows | EllipsisType | None"


def type_of(number: Number) -> str:
    return number.kind if isinstance(number, Scalar) else dtype_of(number)


def shape(number: Number) -> Shape:
    return () if isinstance(number, Scalar) else shape_of(number)


def is_float(number: Number) -> bool:
    return type_of(number) in FLOATS


def is_i64(number: Number) -> bool:
    return number.is_i64 if isinstance(number, Scalar) else dtype_of(number) == "i64"


def describe(value: Value) -> str:
    if isinstance(value, Scalar):
        kind = {"f32": "float", "i32": "integer", "bool": "bool"}[value.kind]
        return f"a {'run-time' if getattr(value.value, 'symbols', None) else 'constant'} {kind}"
    if isinstance(value, SSAValue):
        return f"a tensor of {dtype_of(value)}"
    if isinstance(value, Text):
        return "a string"
    if isinstance(value, tuple):
        return f"a list of {len(value)} values"
    return f"the type {value}" if isinstance(value, str) else "None" if value is None else "a slice"


def as_number(value: Value, what: str) -> Number:
    if not isinstance(value, Scalar | SSAValue):
        hint = "; stack([...]) makes a tensor of a list" if isinstance(value, tuple) else ""
        hint = "; use an optional tensor under 'if NAME != None { }'" if value is None else hint
        raise Mistake(f"{what} must be a tensor or a number, not {describe(value)}{hint}")
    return value


def as_scalar(value: Value, what: str) -> Scalar:
    if not isinstance(value, Scalar):
        raise Mistake(f"{what} must be computed from scalars and dimensions alone, not {describe(value)}")
    return value


def as_integer(value: Value, what: str) -> Int:
    if (scalar := as_scalar(value, what)).kind != "i32":
        hint = "; '//' divides integers" if scalar.kind == "f32" else ""
        raise Mistake(f"{what} must be an integer, not {describe(value)}{hint}")
    return scalar.value


def as_constant(value: Value, kind: str, what: str) -> int:
    if not (isinstance(value, Scalar) and value.kind == kind and isinstance(value.value, int)):
        wanted = "true or false" if kind == "bool" else "an integer"
        raise Mistake(f"{what} must be {wanted}, known when compiling, not {describe(value)}")
    return value.value


def as_items(value: Value, what: str) -> tuple[Value, ...]:
    if not isinstance(value, tuple):
        raise Mistake(f"{what} must be a list in [], not {describe(value)}")
    return value


def as_axis(value: Value, rank: int) -> int:
    if not -rank <= (axis := as_constant(value, "i32", "an axis")) < rank:
        raise Mistake(f"axis {axis} is out of range for a tensor of rank {rank}")
    return axis % rank


def as_axes(value: Value, rank: int) -> tuple[int, ...]:
    """One axis or a tuple of them, sorted. None is every axis."""
    if value is None:
        return tuple(range(rank))
    axes = [as_axis(item, rank) for item in (value if isinstance(value, tuple) else (value,))]
    if len(set(axes)) < len(axes):
        raise Mistake("an axis is listed twice")
    return tuple(sorted(axes))


ZERO, ONE, LAST = Scalar("i32", 0), Scalar("i32", 1), Scalar("i32", -1)
FALSE, TRUE = Scalar("bool", 0), Scalar("bool", 1)
