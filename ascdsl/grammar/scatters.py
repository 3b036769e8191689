"""Updating at indices that are tensors: `scatter`, and what `c[i] += v` makes of `c`."""

from collections.abc import Callable, Sequence
from typing import NamedTuple

from xdsl.ir import SSAValue

from ascdsl.dialects import tensor
from ascdsl.dialects.base import Shape, dtype_of, shape_of
from ascdsl.dtypes import FLOATS
from ascdsl.grammar.conversions import as_tensor, check_storable, stored
from ascdsl.grammar.emitter import Emitter
from ascdsl.grammar.indexing import flat_index, index_along, require_i32_positions, taken
from ascdsl.grammar.source import Mistake
from ascdsl.grammar.values import LAST, Number, Value, as_axis, as_number, describe, shape
from ascdsl.grammar.views import iota
from ascdsl.symbolic import expr

REDUCERS = ("sum", "prod", "max", "min")  # as words, they stand only after `reduce=`
MOST_I64_UPDATES = 2**23  # beyond which the sums of their digits could wrap


def _wide_type(dtype: str) -> str:
    return "f32" if dtype in FLOATS else "i64" if dtype == "i64" else "i32"


def _with_rank(b: Emitter, value: SSAValue, rank: int) -> SSAValue:
    return b.reshape(value, (1,) * (rank - len(shape_of(value))) + shape_of(value))


def scattered(
    b: Emitter, function: str, x: SSAValue, index: SSAValue, values: SSAValue, axis: int
) -> SSAValue:
    """In the type of the values."""
    require_i32_positions(b, shape_of(x)[axis])
    if (function, dtype_of(values)) == ("sum", "i64"):
        count = shape_of(index)[axis]
        b.require(
            expr.le(count, MOST_I64_UPDATES),
            f"a sum of i64 takes at most {MOST_I64_UPDATES:,} updates along an axis",
        )
    values = _with_rank(b, values, len(shape_of(x)))
    return b.scatter(function, b.cast(x, dtype_of(values)), index, values, axis)


def as_updates(b: Emitter, function: str, number: Number, dtype: str, what: str) -> SSAValue:
    """Values for a tensor of this type, in the type that they are combined in."""
    check_storable(number, dtype, what)
    if dtype == "bool" and function in ("sum", "prod"):
        raise Mistake(f"{what} is bool, and cannot hold a {function}; use max for 'or', and min for 'and'")
    if dtype == "i64" and function == "prod":
        raise Mistake(f"{what} is i64, whose products cannot be scattered; narrow it with i32(...)")
    wide = _wide_type(dtype)
    return b.cast(number, wide) if isinstance(number, SSAValue) else stored(b, number, wide, what)


def _scatter(b: Emitter, x: Value, index: Value, values: Value, axis: Value, reduce: Value = None) -> Value:
    target, number = as_tensor(b, x, "the first argument of scatter"), as_number(values, "the values")
    if reduce is not None and reduce not in REDUCERS:
        raise Mistake(f"reduce must be sum, prod, max or min, not {describe(reduce)}")
    function, dtype, along = str(reduce or "last"), dtype_of(target), as_axis(axis, len(shape_of(target)))
    indices = index_along(b, target, index, "scatter")
    updates = tensor.with_extent(shape_of(target), along, shape_of(indices)[along])
    b.check_fits(shape_of(indices), updates, "as the index must match the target on the other axes")
    b.check_fits(shape(number), updates, "the shape of the updates")
    wide = as_updates(b, function, number, dtype, "the target")
    return b.cast(scattered(b, function, target, indices, wide, along), dtype)


class Update(NamedTuple):
    """The new elements of a tensor: all of them, or else the `rows` that distinct indices name."""

    value: SSAValue
    rows: SSAValue | None = None


def updated(
    b: Emitter, function: str, old: SSAValue, indices: Sequence[SSAValue], values: SSAValue
) -> Update:
    """After `values` have been applied at indices into the leading axes."""
    extents, row = shape_of(old)[: len(indices)], shape_of(old)[len(indices) :]
    places = b.common_shape(list(map(shape_of, indices)))
    if function == "sum" and not row and _is_by_rows(indices, places):
        return _summed_by_rows(b, old, indices, values, places)
    count = expr.product(places)
    index = b.reshape(flat_index(b, indices, extents), [count])
    is_shared = all(extent == 1 for extent in shape_of(values)[: max(len(shape_of(values)) - len(row), 0)])
    if is_shared:
        values = b.reshape(values, shape_of(values)[len(shape_of(values)) - len(row) :] if row else ())
    else:
        values = b.reshape(b.broadcast(values, places + row), (count, *row))
    if len(indices) == 1 and expr.product(row) != 1 and function != "last":
        return _updated_rows(b, function, old, index, values)
    flat = b.reshape(old, (expr.product(extents), *row))
    return Update(b.reshape(scattered(b, function, flat, _down(b, index, row), values, 0), shape_of(old)))


def _down(b: Emitter, index: SSAValue, row: Shape) -> SSAValue:
    return b.reshape(index, shape_of(index) + (1,) * len(row))


def _is_by_rows(indices: Sequence[SSAValue], places: Shape) -> bool:
    """As in `c[rows[:, None], columns]`."""
    return len(indices) == len(places) == 2 and shape_of(indices[0]) == (places[0], 1) != places


def _summed_by_rows(
    b: Emitter, old: SSAValue, indices: Sequence[SSAValue], values: SSAValue, places: Shape
) -> Update:
    """Each row of updates is summed alone, so that a tile need not search all the others."""
    rows, columns = indices
    zeros = b.broadcast(b.cast(b.constant(0, "i32"), dtype_of(values)), (places[0], shape_of(old)[1]))
    sums = scattered(b, "sum", zeros, _with_rank(b, columns, 2), values, 1)
    return _updated_rows(b, "sum", old, b.reshape(rows, places[:1]), sums)


def _updated_rows(b: Emitter, function: str, old: SSAValue, index: SSAValue, values: SSAValue) -> Update:
    """The last index that names a row collects all its updates. No other row is read or written."""
    (length, *row), numbers = shape_of(old), iota(b, *shape_of(index))
    last = scattered(b, "last", b.broadcast(b.constant(-1, "i32"), (length,)), index, numbers, 0)
    collector = taken(b, last, index, LAST)
    rows = b.map("where", b.map("eq", collector, numbers), b.cast(index, "i32"), -1)
    last.name_hint, collector.name_hint, rows.name_hint = "last_update", "collector", "updated_rows"
    return Update(
        scattered(b, function, taken(b, old, rows), _down(b, collector, tuple(row)), values, 0), rows
    )


BUILTINS: dict[str, Callable[..., Value]] = {"scatter": _scatter}
