"""The scans, and `searchsorted`."""

from collections.abc import Callable

from ascdsl.builtins import REDUCTIONS
from ascdsl.builtins.scans import SCANS
from ascdsl.dialects.base import shape_of
from ascdsl.grammar.conversions import common_type, promote
from ascdsl.grammar.emitter import Emitter
from ascdsl.grammar.indexing import require_i32_positions
from ascdsl.grammar.source import Mistake
from ascdsl.grammar.values import FALSE, LAST, Value, as_axis, as_constant, as_number, type_of


def _call_of(name: str, function: str) -> Callable[..., Value]:
    def scan(b: Emitter, x: Value, axis: Value = LAST) -> Value:
        number = as_number(x, f"the argument of {name}")
        value = promote(b, number, common_type([number]).replace("bool", "i32"))
        if not shape_of(value):
            raise Mistake(f"{name} needs a tensor with at least one axis")
        if isinstance(axis, tuple) or axis is None:
            raise Mistake(f"{name} runs along one axis; to run through several, reshape them first")
        result = b.scan(function, value, as_axis(axis, len(shape_of(value))))
        keeps_type = REDUCTIONS[function].picks and type_of(number) in ("u8", "bool")
        return b.cast(result, type_of(number)) if keeps_type else result

    return scan


def _searchsorted(b: Emitter, a: Value, v: Value, right: Value = FALSE) -> Value:
    numbers = as_number(a, "the table of searchsorted"), as_number(v, "what searchsorted looks for")
    table, values = (promote(b, each, common_type(numbers).replace("bool", "i32")) for each in numbers)
    if len(shape_of(table)) != 1:
        raise Mistake(
            f"the table of searchsorted must have one axis, not the shape {b.show(shape_of(table))}; "
            "for a table in each row, count with sum(a[:, None] < v[..., None], axis=-1)"
        )
    require_i32_positions(b, *shape_of(table))
    return b.search(table, values, bool(as_constant(right, "bool", "right")))


BUILTINS = {name: _call_of(name, function) for name, function in SCANS.items()}
BUILTINS["searchsorted"] = _searchsorted
