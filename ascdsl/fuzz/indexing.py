"""Random statements whose indices are tensors: look-ups, scatters and updates in place."""

from collections.abc import Callable

from ascdsl.dialects.base import Shape
from ascdsl.dialects.tensor import with_extent
from ascdsl.dtypes import FLOATS, LANGUAGE_TYPES
from ascdsl.fuzz.case import Value
from ascdsl.fuzz.draft import FEW_STORED_ROWS, INTEGERS, NUMBERS, Draft
from ascdsl.fuzz.movement import any_axis, subscript, with_extents
from ascdsl.symbolic import expr


def _index(d: Draft, shape: Shape) -> str:
    """An input or a value so far, and often some arithmetic on it."""
    index = d.exactly(shape, ("i32", "i64") if d.chance(0.85) else INTEGERS).name
    return d.random.choice((f"(i32({index}) + 1)", f"(i32({index}) & 7)")) if d.chance(0.3) else index


def _fill(d: Draft, table: Value) -> str:
    return f", fill={d.scalar('f32' if table.dtype in FLOATS else 'i32', depth=0)}" * d.chance(0.4)


def _along(d: Draft, x: Value, axis: int) -> Shape:
    """The shape of an index, which may be shared along any other axis."""
    shape = tuple(1 if d.chance(0.25) else extent for extent in x.shape)
    return with_extent(shape, axis, d.extent() if d.chance(0.7) else x.shape[axis])


def _updates(d: Draft, dtype: str, shape: Shape) -> str:
    among = FLOATS if dtype in FLOATS else ("bool",) if dtype == "bool" else (dtype, "i32")
    return (d.exactly if d.chance(0.6) else d.operand)(shape, among).name


def taken_by_axis(d: Draft) -> None:
    table = d.value(LANGUAGE_TYPES, min_rank=1, max_rank=4)
    axis, shape = any_axis(d, table.shape), d.shape(d.random.choice((0, 1, 1, 1, 2)))
    index = _index(d, shape)
    text = f"take({table.name}, {index}, axis={axis}{_fill(d, table)})"
    d.let(
        text if d.chance(0.5) else subscript(table, axis, index),
        table.dtype,
        with_extents(table.shape, axis, *shape),
    )


def taken_by_pairs(d: Draft) -> None:
    table, shape = d.value(LANGUAGE_TYPES, min_rank=2, max_rank=4), d.shape(d.random.choice((1, 1, 2)))
    first = _index(d, d.thinned(shape))
    d.let(f"{table.name}[{first}, {_index(d, shape)}]", table.dtype, shape + table.shape[2:])


def taken_along(d: Draft) -> None:
    x = d.value(LANGUAGE_TYPES, min_rank=1, max_rank=4)
    shape = _along(d, x, axis := any_axis(d, x.shape))
    text = f"take_along_axis({x.name}, {_index(d, shape)}, axis={axis}{_fill(d, x)})"
    d.let(text, x.dtype, with_extent(x.shape, axis, shape[axis]))


def scattered(d: Draft) -> None:
    x = d.value(LANGUAGE_TYPES, min_rank=1, max_rank=4)
    shape = _along(d, x, axis := d.random.randrange(len(x.shape)))
    reducers = ["None", "max", "min", *["sum"] * 2 * (x.dtype != "bool"), *["prod"] * (x.dtype in NUMBERS)]
    index, values = _index(d, shape), _updates(d, x.dtype, with_extent(x.shape, axis, shape[axis]))
    d.let(
        f"scatter({x.name}, {index}, {values}, axis={axis}, reduce={d.random.choice(reducers)})",
        x.dtype,
        x.shape,
    )


def updated(d: Draft) -> None:
    """Rows or elements of a new inout, by one index or by two."""
    like = d.value((*NUMBERS, "i64"), max_rank=3)
    split = d.random.randint(0, len(like.shape)) if d.chance(0.5) else min(1, len(like.shape))
    places, row = like.shape[:split], like.shape[split:]
    indices = [_index(d, places)]
    if d.chance(0.35):
        indices.insert(0, _index(d, (places[0], 1) if len(places) == 2 else d.thinned(places)))
    values = like.name if d.chance(0.7) else _updates(d, like.dtype, like.shape)
    target = d.new_input(like.dtype, (*(d.extent() for _ in indices), *row))
    sign = d.random.choice(("+=", "+=", "-=", "=", "+=" if like.dtype == "i64" else "*="))
    if sign == "=" and d.chance(0.9):
        d.conditions.append(expr.le(expr.product(places), FEW_STORED_ROWS))
    d.add((target,), f"{target.name}[{', '.join(indices)}] {sign} {values}", stores=True)


STATEMENTS: dict[Callable[[Draft], object], float] = {
    taken_by_axis: 1, taken_by_pairs: 0.7, taken_along: 1.5, scattered: 2, updated: 1.5,
}  # fmt: skip
