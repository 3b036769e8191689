"""Random statements that sort."""

from collections.abc import Callable

from ascdsl.dialects.tensor import with_extent
from ascdsl.dtypes import FLOATS, LANGUAGE_TYPES
from ascdsl.fuzz.case import Value
from ascdsl.fuzz.draft import Draft
from ascdsl.symbolic import expr
from ascdsl.symbolic.expr import Int


def _operand(d: Draft) -> tuple[Value, str, int]:
    """A value and one of its axes, both as an argument and as a number."""
    x = d.value(LANGUAGE_TYPES, min_rank=1)
    if x.dtype == "i32" and d.chance(0.3):  # beyond what f32 holds
        x = d.let(f"{x.name} * 16777213", "i32", x.shape)
    elif x.dtype in FLOATS and d.chance(0.2):  # many ties
        x = d.let(f"floor({x.name})", "f32", x.shape)
    axis = -1 if d.chance(0.6) else d.random.randrange(-len(x.shape), len(x.shape))
    return x, f", axis={axis}" * (axis != -1), axis % len(x.shape)


def sort(d: Draft) -> None:
    (x, along, _), name = _operand(d), d.random.choice(("sort", "argsort"))
    order = ", descending=true" * d.chance(0.5)
    d.let(f"{name}({x.name}{along}{order})", x.dtype if name == "sort" else "i32", x.shape)


def topk(d: Draft) -> None:
    x, along, axis = _operand(d)
    length = x.shape[axis]
    count: Int = d.random.choice((1, 2, 8, 40))
    if isinstance(length, int) or d.chance(0.3):
        count = (length + 1) // 2
    d.require(expr.le(count, length))
    shape, order = with_extent(x.shape, axis, count), ", largest=false" * d.chance(0.3)
    d.let_several(f"topk({x.name}, {d.text(count)}{along}{order})", (x.dtype, shape), ("i32", shape))


STATEMENTS: dict[Callable[[Draft], object], float] = {sort: 1, topk: 1.5}
