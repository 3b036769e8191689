"""Integer and boolean functions. The chip orders and selects only floats."""

from ascdsl.dialects import tensor
from ascdsl.dialects.base import dtype_of
from ascdsl.passes.tensor.simplify.match import kind, literal, operands_of
from ascdsl.passes.tensor.simplify.term import Site, Term

_COMPARISONS = ("lt", "le", "gt", "ge", "eq", "ne")


def expand(site: Site, op: tensor.Value) -> Term | None:
    if not op.operands or dtype_of(op.operands[-1]) not in ("i32", "bool"):
        return None
    function = kind(op)
    match function, [site(operand) for operand in op.operands]:
        case "abs", [x]:
            return x.map("maximum", -x)
        case "sign", [x]:
            return x.map("clamp", -1, 1)
        case "where", [condition, a, b] if a.dtype == "bool":
            return (condition & a) | (~condition & b)
        case "where", [condition, a, b]:
            return condition.cast("i32") * (a - b) + b  # exact, because i32 wraps
        case _, [a, b] if function in _COMPARISONS:
            return _compare(function, a, b)
        case "sum", [x] if isinstance(op, tensor.Reduce) and dtype_of(op.result) == "i64":
            return x.reduce("sum", op.axes).map("join_words", x.reduce("sum_high", op.axes))
        case (("max" | "min"), [x]) if isinstance(op, tensor.Reduce) and x.range.exact_in_f32:
            return x.cast("f32").reduce(function, op.axes).cast(x.dtype)
    return None


def _compare(function: str, a: Term, b: Term) -> Term | None:
    if function in ("eq", "ne") and literal(b.value) == 0 and (narrow := _narrow_source(a)):
        return narrow.cast("bool") if function == "ne" else ~narrow.cast("bool")
    if a.range.exact_in_f32 and b.range.exact_in_f32:
        # The chip widens narrow integers by way of f32 anyway.
        return a.cast("f32").map(function, b.cast("f32"))
    if function in ("eq", "ne"):
        return None
    holds_or_equal = a.map("maximum" if function in ("le", "gt") else "minimum", b).map("eq", b)
    return holds_or_equal if function in ("le", "ge") else ~holds_or_equal


def _narrow_source(x: Term) -> Term | None:
    match operands_of("cast", x.value):
        case [source] if dtype_of(source) in ("bool", "i8", "u8", "i16"):
            return x.site(source)
    return None
