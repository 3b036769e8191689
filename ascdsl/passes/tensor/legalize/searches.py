"""A search among floats as one among i32, and likewise one among i64 where it can be."""

from ascdsl.dialects import tensor
from ascdsl.dtypes import integer_range
from ascdsl.passes.tensor.patterns import Pattern
from ascdsl.passes.tensor.terms import Term

_MAGNITUDE, _ABOVE_INFINITY = 0x7FFFFFFF, 0x7F800001


def _key(x: Term) -> Term:
    """Ordered as the floats are. The two zeros are equal, and so are all NaNs, which come last."""
    size = (x.bitcast("i32") & _MAGNITUDE).map("minimum", _ABOVE_INFINITY)
    return x.map("lt", 0).map("where", -size, size).named("key")


class SearchByKeys(Pattern):
    roots = ("searchsorted",)

    def rewrite(self, root: Term) -> Term | None:
        match root:
            case Term(_, [Term(dtype="f32") as table, values], op=tensor.Search(right=right)):
                return root.beside(root.builder.search(_key(table).value, _key(values).value, right))
        return None


class SearchInOneWord(Pattern):
    """A cast saturates. That keeps a number's order against those that lie between the two limits."""

    roots = ("searchsorted",)

    def rewrite(self, root: Term) -> Term | None:
        lowest, highest = integer_range("i32")
        match root:
            case Term(_, [Term(dtype="i64"), _] as both, op=tensor.Search(right=right)):
                if any(x.magnitude.within(lowest + 1, highest - 1) for x in both):
                    table, values = (x.cast("i32").value for x in both)
                    return root.beside(root.builder.search(table, values, right))
        return None
