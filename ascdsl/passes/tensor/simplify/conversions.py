"""Casts, roundings and views that change nothing."""

from xdsl.ir import SSAValue

from ascdsl.dialects import tensor
from ascdsl.dialects.base import dtype_of, producer, shape_of
from ascdsl.dtypes import FLOATS, INTEGERS, integer_range
from ascdsl.passes.tensor.simplify.match import kind, operands_of, with_literal
from ascdsl.passes.tensor.simplify.term import Site, Term

ROUNDINGS = ("rint", "floor", "ceil", "trunc")
_BYTE_HOLDERS = ("i16", "i32", "i64", *FLOATS)
# The types that hold every value of a type.
_HOLDERS = {
    "bool": ("i8", "u8", *_BYTE_HOLDERS),
    "i8": _BYTE_HOLDERS,
    "u8": _BYTE_HOLDERS,
    "i16": ("i32", "f32", "i64"),
    "i32": ("i64",),
    "f16": ("f32",),
    "bf16": ("f32",),
}


def simplify(site: Site, op: tensor.Value) -> Term | None:
    if len(op.operands) != 1:
        return None
    x, function = site(op.input), kind(op)
    unchanged = op.input.type == op.result.type
    match op:
        case tensor.Cast():
            return x if unchanged else _cast(x, dtype_of(op.result))
        case tensor.Reshape() if inner := operands_of("reshape", op.input):
            return site(inner[0]).reshape(shape_of(op.result))
        case tensor.Bitcast() if inner := operands_of("bitcast", op.input):
            return site(inner[0]).bitcast(dtype_of(op.result))
        case tensor.Slice() if unchanged and set(op.starts) <= {0} and set(op.steps) <= {1}:
            return x
        case tensor.Transpose() if list(op.order) == sorted(op.order):
            return x
    if unchanged and function in ("reshape", "broadcast", "bitcast", "concat", "sum", "max", "min"):
        return x
    return x if function in ROUNDINGS and _is_whole(op.input) else None


def _is_whole(value: SSAValue) -> bool:
    op = producer(value)
    return kind(op) in ROUNDINGS or (isinstance(op, tensor.Cast) and dtype_of(op.input) not in FLOATS)


def _cast(x: Term, dtype: str) -> Term | None:
    match operands_of("cast", x.value):
        case [source] if x.dtype in _HOLDERS.get(dtype_of(source), ()):
            # Where the wider value stays, going on from it is the shorter way.
            if x.value.has_one_use() or dtype_of(source) == dtype:
                return x.site(source).cast(dtype)
        case [source] if (dtype_of(source), x.dtype) == ("i32", "u8"):
            if (known := x.site(source).range).low >= 0 and known.most <= 0xFF:
                return x.site(source).cast(dtype)
    if dtype not in INTEGERS:
        return None
    if inner := operands_of("trunc", x.value):
        return x.site(inner[0]).cast(dtype)
    unclamped = _unclamped(x, *integer_range(dtype))
    return unclamped and unclamped.cast(dtype)


def _unclamped(x: Term, low: int, high: int, depth: int = 3) -> Term | None:
    """The value without a limit that saturation to `low..high` makes needless, if it has one."""
    function, operands = kind(producer(x.value)), producer(x.value).operands
    if function in ("minimum", "maximum") and (limited := with_literal(function, x.value)):
        if limited[1] >= high if function == "minimum" else limited[1] <= low:
            return x.site(limited[0])
    elif function == "relu":
        return x.site(operands[0]) if low == 0 else None
    elif function not in ROUNDINGS:
        return None
    inner = _unclamped(x.site(operands[0]), low, high, depth - 1) if depth and x.value.has_one_use() else None
    return inner and inner.map(function, *operands[1:])
