"""Element types: promotion for arithmetic, explicit casts, and what a store may convert."""

from collections.abc import Sequence
from dataclasses import replace

from xdsl.ir import Operation, SSAValue

from ascdsl.analysis.ranges import I32, Range, range_of
from ascdsl.builtins.conversions import cast_on_host
from ascdsl.dialects import tensor
from ascdsl.dialects.base import Op, dtype_of, producer, shape_of, value_type
from ascdsl.dtypes import FLOATS, INTEGERS, integer_range
from ascdsl.grammar import limits
from ascdsl.grammar.emitter import Emitter
from ascdsl.grammar.source import Mistake
from ascdsl.grammar.values import Number, Scalar, Value, as_number, is_float, is_i64, type_of
from ascdsl.symbolic import expr
from ascdsl.symbolic.expr import Int, call


def common_type(numbers: Sequence[Number]) -> str:
    """The type that arithmetic on these has."""
    if any(map(is_float, numbers)):
        return "f32"
    if any(map(is_i64, numbers)):
        return "i64"
    return "bool" if all(type_of(number) == "bool" for number in numbers) else "i32"


def promote(b: Emitter, number: Number, dtype: str, wraps: bool = False) -> SSAValue:
    """An operand as a tensor of f32, i32, i64 or bool. Only where arithmetic `wraps` may a host integer."""
    if isinstance(number, SSAValue):
        return _converted(b, number, dtype) if "i64" in (dtype_of(number), dtype) else b.cast(number, dtype)
    if dtype == "f32":
        return b.constant(number.real)
    if dtype == "bool":
        return b.constant(cast_scalar(b, number, "bool").value, "bool")
    value = number.value
    if number.kind == "i32" and not _within_i32(b, value):
        if dtype == "i64":  # `overflow.py` sees to it that a run-time value fits
            if isinstance(value, int) and not wraps and not -(2**63) <= value < 2**63:
                raise Mistake(limits.TOO_LARGE_FOR_I64)
            return b.constant(value, "i64")
        low, high = integer_range("i32")
        if wraps:
            value = call("wrap32", value)
        else:
            fits = expr.every(expr.le(low, value), expr.le(value, high))
            b.require(
                fits, f"{b.show(value)} must fit in i32; for 64-bit arithmetic, cast an operand with i64()"
            )
    return b.cast(b.constant(value, "i32"), dtype)


def as_f32(b: Emitter, value: Value, what: str) -> SSAValue:
    return promote(b, as_number(value, what), "f32")


def as_tensor(b: Emitter, value: Value, what: str) -> SSAValue:
    """A tensor as it is, or a scalar as a 0-d tensor."""
    number = as_number(value, what)
    return promote(b, number, common_type([number])) if isinstance(number, Scalar) else number


def cast(b: Emitter, number: Number, dtype: str) -> Number:
    """What `f16(v)` and its like give."""
    if isinstance(number, Scalar):
        return cast_scalar(b, number, dtype)
    return rounded(b, number) if dtype_of(number) == dtype else _converted(b, number, dtype)


def _converted(b: Emitter, value: SSAValue, dtype: str) -> SSAValue:
    """By the steps that the chip takes, where those can change the result."""
    match dtype_of(value), dtype:
        case "i32", "i64":
            return _widened(b, value)
        case "i64", "bool":
            return b.map("ne", value, 0)
        case "i64", ("i8" | "u8" | "i16"):
            value = b.cast(value, "i32")
        case (("i32" | "i64"), ("f16" | "bf16")):
            value = b.cast(value, "f32")
    return b.cast(value, dtype)


def _widened(b: Emitter, value: SSAValue) -> SSAValue:
    """An i32 as i64. A sum or cumsum that it is a view of is made again in 64 bits, so as not to wrap."""
    behind = {producer(value)}
    chain: list[Op] = []
    op: Operation | None = producer(value)
    while behind and op:
        if op in behind and isinstance(op, Op):
            behind.remove(op)
            chain.append(op)
            behind.update(map(producer, _viewed(op)))
        op = op.prev_op or op.parent_op()
    wide: dict[SSAValue, SSAValue] = {}
    for op in reversed(chain):
        viewed = _viewed(op)
        if (isinstance(op, tensor.Reduce | tensor.Scan) and op.function == "sum") or any(
            v in wide for v in viewed
        ):
            operands = [wide.get(v) or b.cast(v, "i64") for v in viewed] + list(op.operands[len(viewed) :])
            copy = type(op)(*operands, type=value_type("i64", shape_of(op.result)), **op.fields())
            wide[op.result] = b.add(copy).result
    return wide.get(value) or b.cast(value, "i64")


def _viewed(op: Op) -> Sequence[SSAValue]:
    """The operands whose elements an op only picks and rearranges."""
    if isinstance(op, tensor.Concat):
        return op.operands
    return op.operands[:1] if isinstance(op, tensor.View) else ()


def rounded(b: Emitter, value: SSAValue) -> SSAValue:
    """A computed f32 as memory would hold it. The chip's already is, but the reference works in doubles."""
    if dtype_of(value) != "f32" or isinstance(producer(value), tensor.Read | tensor.Reload | tensor.Cast):
        return value
    return b.add(tensor.Cast(value, type=value.type)).result  # type: ignore[arg-type]


def cast_scalar(b: Emitter, scalar: Scalar, dtype: str) -> Scalar:
    if dtype == scalar.kind == "bool":
        return scalar
    fits = dtype == scalar.kind == "i32" and _within_i32(b, scalar.value)
    value = scalar.value if fits else cast_on_host(scalar.value, scalar.kind, dtype)
    kind = "f32" if dtype in FLOATS else "i32" if dtype in INTEGERS else "bool"
    return replace(b.scalar(kind, value), is_u8=dtype == "u8", is_i64=dtype == "i64")


def check_storable(number: Number, dtype: str, what: str) -> None:
    if is_float(number) and dtype in INTEGERS:
        raise Mistake(
            f"{what} is {dtype}, and a float becomes an integer only by a cast: "
            f"{dtype}(v) truncates and {dtype}(rint(v)) rounds"
        )
    if dtype == "bool" and type_of(number) != "bool":
        raise Mistake(f"{what} is bool, but the value is {type_of(number)}; compare it, as in v != 0")


def stored(b: Emitter, number: Number, dtype: str, what: str) -> SSAValue:
    """A value converted for a tensor of this type."""
    check_storable(number, dtype, what)
    if isinstance(number, Scalar):
        return b.cast(as_tensor(b, cast_scalar(b, number, dtype), what), dtype)
    return number if dtype_of(number) == dtype else as_tensor(b, cast(b, number, dtype), what)


def _within_i32(b: Emitter, value: Int) -> bool:
    ranges = {name: Range(*integer_range(dtype)) for name, dtype in b.facts.integers.items()}
    return range_of(value, ranges).within(I32)
