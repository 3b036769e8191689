"""Reading at indices that are tensors: `take`, `take_along_axis`, and subscripts such as `t[i, j]`."""

from collections.abc import Callable, Sequence

from xdsl.ir import SSAValue

from ascdsl.dialects import tensor
from ascdsl.dialects.base import Shape, dtype_of, shape_of, value_type
from ascdsl.dtypes import INTEGERS, integer_range
from ascdsl.grammar.conversions import as_tensor, cast_scalar, check_storable, promote
from ascdsl.grammar.emitter import Emitter
from ascdsl.grammar.source import Mistake
from ascdsl.grammar.subscripts import subscript
from ascdsl.grammar.values import ZERO, Scalar, Value, as_axis, as_number, as_scalar, describe, type_of
from ascdsl.grammar.views import transposed
from ascdsl.symbolic import expr
from ascdsl.symbolic.expr import Int


def as_index(b: Emitter, index: Value) -> SSAValue:
    """As i32 or i64."""
    number = as_number(index, "an index")
    if type_of(number) not in INTEGERS:
        hint = "; choose by a mask with where(mask, a, b)" if type_of(number) == "bool" else ""
        raise Mistake(f"an index must be of an integer type, not {describe(number)}{hint}")
    if isinstance(number, Scalar):
        return promote(b, cast_scalar(b, number, "i32"), "i32")
    return number if dtype_of(number) == "i64" else b.cast(number, "i32")


def require_i32_positions(b: Emitter, extent: Int) -> None:
    """On chip an index saturates to i32, and the limit must then be out of range."""
    b.require(
        expr.le(extent, integer_range("i32")[1]), f"the indexed extent {b.show(extent)} must fit in i32"
    )


def is_indexed(subscripts: Sequence[Value]) -> bool:
    return any(isinstance(item, SSAValue) for item in subscripts)


def _table(b: Emitter, table: Value, fill: Value, function: str) -> tuple[SSAValue, Scalar]:
    value, filler = as_tensor(b, table, "the table"), as_scalar(fill, "fill")
    if not shape_of(value):
        raise Mistake(f"the table of {function} needs at least one axis")
    if dtype_of(value) != "bool":
        check_storable(filler, dtype_of(value), "the table")
    return value, filler


def taken(b: Emitter, table: SSAValue, index: SSAValue, fill: Scalar = ZERO, axis: int = 0) -> SSAValue:
    dtype, rank, own = dtype_of(table), len(shape_of(table)), len(shape_of(index))
    table = transposed(b, table, (axis, *range(axis), *range(axis + 1, rank)))
    type = value_type(dtype, shape_of(index) + shape_of(table)[1:])
    rows = b.add(tensor.Take(table, index, type=type, fill=cast_scalar(b, fill, dtype).value)).result
    return transposed(b, rows, (*range(own, own + axis), *range(own), *range(own + axis, own + rank - 1)))


def _take(b: Emitter, table: Value, index: Value, fill: Value = ZERO, axis: Value = ZERO) -> Value:
    value, filler = _table(b, table, fill, "take")
    return taken(b, value, as_index(b, index), filler, as_axis(axis, len(shape_of(value))))


def index_along(b: Emitter, x: SSAValue, index: Value, function: str) -> SSAValue:
    indices = as_index(b, index)
    if len(shape_of(indices)) != len(shape_of(x)):
        raise Mistake(
            f"the index of {function} must have as many axes as {b.show(shape_of(x))}, "
            f"not {b.show(shape_of(indices))}; add one with [:, None] or [None]"
        )
    return indices


def _take_along_axis(b: Emitter, x: Value, index: Value, axis: Value, fill: Value = ZERO) -> Value:
    table, filler = _table(b, x, fill, "take_along_axis")
    indices, along = index_along(b, table, index, "take_along_axis"), as_axis(axis, len(shape_of(table)))
    shape = b.common_shape([tensor.with_extent(shape_of(table), along, 1), shape_of(indices)])
    type, number = value_type(dtype_of(table), shape), cast_scalar(b, filler, dtype_of(table)).value
    return b.add(tensor.TakeAlong(table, indices, type=type, axis=along, fill=number)).result


def flat_index(b: Emitter, indices: Sequence[SSAValue], extents: Shape) -> SSAValue:
    """One index into neighbouring axes, counted row-major. It is -1 where any of them is out of range."""
    if len(indices) == 1:
        return indices[0]
    b.common_shape(list(map(shape_of, indices)))
    require_i32_positions(b, expr.product(extents))
    flat, inside = b.constant(0, "i32"), b.constant(1, "bool")
    for index, extent in zip(indices, extents, strict=True):
        index = b.cast(index, "i32")
        clamped = b.map("maximum", b.map("minimum", index, expr.call("wrap32", extent - 1)), 0)
        flat = b.map("add", b.map("mul", flat, expr.call("wrap32", extent)), index)
        inside = b.map("and", inside, b.map("eq", clamped, index))
    return b.map("where", inside, flat, -1)


def indexed(b: Emitter, x: Value, subscripts: Sequence[Value]) -> Value:
    """As in NumPy, the indices broadcast together. Their axes come first unless they stand side by side."""
    if not is_indexed(subscripts) or isinstance(x, tuple):
        return subscript(b, x, subscripts)
    whole = as_tensor(b, x, "what is subscripted")
    slices = [slice(None) if isinstance(item, SSAValue) else item for item in subscripts]
    view = as_tensor(b, subscript(b, whole, slices), "what is subscripted")
    shape, kept = shape_of(view), [item for item in subscripts if not isinstance(item, Scalar)]
    if ... in kept:
        kept[kept.index(...) : kept.index(...) + 1] = [None] * (len(shape) - len(kept) + 1)
    axes = [axis for axis, item in enumerate(kept) if isinstance(item, SSAValue)]
    others = [axis for axis in range(len(shape)) if axis not in axes]
    numbers = [place for place, item in enumerate(subscripts) if isinstance(item, SSAValue | Scalar)]
    first = axes[0] if numbers[-1] - numbers[0] < len(numbers) else 0
    extents, rest = tuple(shape[axis] for axis in axes), [shape[axis] for axis in others]
    table = transposed(b, view, (*others[:first], *axes, *others[first:]))
    table = b.reshape(table, (*rest[:first], expr.product(extents), *rest[first:]))
    return taken(b, table, flat_index(b, [as_index(b, kept[axis]) for axis in axes], extents), axis=first)


BUILTINS: dict[str, Callable[..., Value]] = {"take": _take, "take_along_axis": _take_along_axis}
