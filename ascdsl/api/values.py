"""Names and values as users give them: read from text, and checked against what a kernel declares."""

import operator
from collections.abc import Iterable
from contextlib import suppress
from difflib import get_close_matches
from typing import Any

from ascdsl.dtypes import INTEGERS, MAX_EXTENT, integer_range
from ascdsl.errors import AscError

Value = str | int | float | bool

_SPELLINGS = {"float16": "f16", "bfloat16": "bf16", "float32": "f32", "uint8": "u8"}
_SPELLINGS |= {f"int{bits}": f"i{bits}" for bits in (8, 16, 32, 64)}
_WANTED = {"f32": "a number", "bool": "true or false"}
_WANTED |= {dtype: f"an integer that fits {dtype}" for dtype in INTEGERS}


def parse_value(text: str) -> Value:
    """The right-hand side of `-D NAME=VALUE`."""
    if text.lower() in ("true", "false"):
        return text.lower() == "true"
    for parse in (int, lambda text: int(text, 0), float):
        with suppress(ValueError):
            return parse(text)
    return text


def show_value(value: Value) -> str:
    return str(value).lower() if isinstance(value, bool) else str(value)


def is_absent(value: Any) -> bool:
    """None, or what `-D NAME=None` gives."""
    return value is None or (isinstance(value, str) and value == "None")


def type_name(value: object) -> str:
    """Our name for an element type given in our spelling, NumPy's or PyTorch's."""
    name = str(getattr(value, "__name__", value)).removeprefix("torch.")
    return _SPELLINGS.get(name, name)


def plain(value: Any) -> Any:
    """A NumPy scalar or 0-d array as Python's own number."""
    return value.item() if getattr(value, "ndim", None) == 0 else value


def number(name: str, kind: str, value: Any) -> int | float:
    """The value of a `flow.parameter` of this kind."""
    value = plain(value)
    with suppress(TypeError, OverflowError):
        if kind == "f32" and isinstance(value, int | float):
            return float(value)
        low, high = (0, 1) if kind == "bool" else integer_range(kind) if kind in INTEGERS else (0, MAX_EXTENT)
        if low <= operator.index(value) <= high and (kind == "bool" or not isinstance(value, bool)):
            return int(value)
    given = f"{value!r:.40}" if isinstance(value, Value) else f"a value of type {type(value).__name__}"
    raise AscError(f"'{name}' must be {_WANTED.get(kind, 'an integer from 0 to 2^62')}, not {given}")


def as_offsets(values: Any) -> list[int]:
    """From a list, an array or a tensor."""
    with suppress(TypeError):
        return [operator.index(value) for value in (values.tolist() if hasattr(values, "tolist") else values)]
    raise AscError("the offsets must be a list of integers, such as [0, 2048]")


def suggestion(name: object, known: Iterable[str]) -> str:
    """The end of a message about an unknown name."""
    known = list(dict.fromkeys(known))
    if close := get_close_matches(str(name), known, n=1):
        return f"; did you mean '{close[0]}'?"
    return f"; it has {', '.join(known)}" if known else ""
