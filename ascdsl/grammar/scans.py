"""The scans."""

from collections.abc import Callable

from ascdsl.builtins import REDUCTIONS
from ascdsl.builtins.scans import SCANS
from ascdsl.dialects.base import shape_of
from ascdsl.grammar.conversions import common_type, promote
from ascdsl.grammar.emitter import Emitter
from ascdsl.grammar.source import Mistake
from ascdsl.grammar.values import LAST, Value, as_axis, as_number, type_of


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


BUILTINS = {name: _call_of(name, function) for name, function in SCANS.items()}
