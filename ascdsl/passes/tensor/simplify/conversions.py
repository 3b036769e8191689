"""Casts, roundings and views that change nothing."""

from ascdsl.builtins import ELEMENTWISE, IDENTITY
from ascdsl.dialects import tensor
from ascdsl.dtypes import FLOATS, INTEGERS, integer_range
from ascdsl.passes.tensor.patterns import Pattern
from ascdsl.passes.tensor.terms import Term

_ROUNDINGS = frozenset(name for name, builtin in ELEMENTWISE.items() if builtin.rounds)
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


class DropUnchanged(Pattern):
    """An op whose result has the type and shape of its one operand, and so here its elements."""

    roots = ("cast", "bitcast", "reshape", "broadcast", "concat", "slice", "transpose", *IDENTITY)

    def rewrite(self, root: Term) -> Term | None:
        x, *others = root.operands
        match root.op:
            case tensor.Slice(starts=starts, steps=steps) if set(starts) - {0} or set(steps) - {1}:
                return None
            case tensor.Transpose(order=order) if list(order) != sorted(order):
                return None
        return x if not others and x.value.type == root.value.type else None


class MergeViews(Pattern):
    roots = ("reshape", "bitcast")

    def rewrite(self, root: Term) -> Term | None:
        match root:
            case Term("reshape", [Term("reshape", [x])]):
                return x.reshape(root.shape)
            case Term("bitcast", [Term("bitcast", [x])]):
                return x.bitcast(root.dtype)
        return None


class DropRoundingOfWhole(Pattern):
    roots = _ROUNDINGS

    def rewrite(self, root: Term) -> Term | None:
        match root.operands:
            case [x] if x.function in _ROUNDINGS:
                return x
            case [Term("cast", [source]) as x] if source.dtype not in FLOATS:
                return x
        return None


class SkipLosslessCast(Pattern):
    """A cast of a cast that lost nothing starts from the first value."""

    roots = ("cast",)

    def rewrite(self, root: Term) -> Term | None:
        match root.operands:
            case [Term("cast", [x]) as wider] if wider.dtype in _HOLDERS.get(x.dtype, ()):
                # Where the wider value stays, going on from it is the shorter way.
                return x.cast(root.dtype) if wider.has_one_use or x.dtype == root.dtype else None
            case [Term("cast", [Term(dtype="i32") as x], dtype="u8")]:
                return x.cast(root.dtype) if x.magnitude.low >= 0 and x.magnitude.most <= 0xFF else None
        return None


class LeaveToCast(Pattern):
    """A cast to an integer truncates and saturates by itself."""

    roots = ("cast",)

    def rewrite(self, root: Term) -> Term | None:
        (x,) = root.operands
        if root.dtype not in INTEGERS:
            return None
        source = x.operands[0] if x.function == "trunc" else _unclamped(x, *integer_range(root.dtype))
        return source and source.cast(root.dtype)


def _unclamped(x: Term, low: int, high: int, depth: int = 3) -> Term | None:
    """The value without a limit that saturation to `low..high` makes needless, if it has one."""
    match x:
        case Term("minimum", [inner, Term(literal=int() | float() as limit)]) if limit >= high:
            return inner
        case Term("maximum", [inner, Term(literal=int() | float() as limit)]) if limit <= low:
            return inner
        case Term("relu", [inner]) if low == 0:
            return inner
        # The limit may lie behind another one, or behind a rounding.
        case Term(function, [inner, *limits], has_one_use=True) if depth:
            is_limit = function in ("minimum", "maximum") and limits[0].literal is not None
            if (is_limit or function in _ROUNDINGS) and (found := _unclamped(inner, low, high, depth - 1)):
                return found.map(function, *limits)
    return None


PATTERNS = (DropUnchanged, MergeViews, DropRoundingOfWhole, SkipLosslessCast, LeaveToCast)
