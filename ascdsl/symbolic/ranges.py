"""Bounds on an integer expression, from bounds on its symbols."""

from collections.abc import Mapping
from itertools import product

from ascdsl.symbolic.expr import Call, Int, Sum, Symbol
from ascdsl.symbolic.functions import FUNCTIONS

Range = tuple[int, int]  # both ends included

# Their extremes are at the corners of their arguments' ranges, for a positive divisor.
_MONOTONE = ("min", "max", "floordiv", "ceildiv", "align", "shl", "log2ceil", "le", "lt", "not", "and", "or")


def range_of(value: Int, ranges: Mapping[str, Range]) -> Range | None:
    if isinstance(value, int):
        return value, value
    if isinstance(value, Symbol):
        return ranges.get(value.name)
    if isinstance(value, Sum):
        low = high = 0
        for atoms, factor in value.terms:
            corners = [factor]
            for atom in atoms:
                if (found := range_of(atom, ranges)) is None:
                    return None
                corners = [corner * end for corner in corners for end in found]
            low, high = low + min(corners), high + max(corners)
        return low, high
    if not isinstance(value, Call):
        return None
    args = [found for arg in value.args if (found := range_of(arg, ranges))]
    if len(args) < len(value.args) or not args:
        return None
    if value.function == "select":
        return min(args[1][0], args[2][0]), max(args[1][1], args[2][1])
    divides = value.function in ("floordiv", "ceildiv", "align", "mod")
    if divides and not 0 < args[1][0] == args[1][1]:
        return None
    if value.function == "mod":
        return args[0] if 0 <= args[0][0] <= args[0][1] < args[1][0] else (0, args[1][0] - 1)
    if value.function not in _MONOTONE or (value.function == "shl" and args[1][0] < 0):
        return None
    ends = [int(FUNCTIONS[value.function].evaluate(*corner)) for corner in product(*args)]
    return min(ends), max(ends)
