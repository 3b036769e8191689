"""`sort`, `argsort` and `topk`."""

from collections.abc import Callable

from xdsl.ir import SSAValue

from ascdsl.dialects import tensor
from ascdsl.dialects.base import dtype_of, shape_of, value_type
from ascdsl.dtypes import integer_range
from ascdsl.grammar.conversions import as_tensor
from ascdsl.grammar.emitter import Emitter
from ascdsl.grammar.source import Mistake
from ascdsl.grammar.values import FALSE, LAST, TRUE, Value, as_axis, as_constant, as_integer, describe
from ascdsl.symbolic import expr
from ascdsl.symbolic.expr import Int

_SORTED_AS = {"bool": "f16", "i8": "f16", "u8": "f16", "i16": "f32"}  # which hold them exactly


def _sorted(
    b: Emitter, x: Value, axis: Value, descending: int, function: str, count: Int | None = None
) -> tuple[SSAValue, SSAValue]:
    """The first `count` values in order, and their positions."""
    value = as_tensor(b, x, f"the first argument of {function}")
    if not (shape := shape_of(value)):
        raise Mistake(f"the first argument of {function} needs at least one axis")
    along, dtype = as_axis(axis, len(shape)), dtype_of(value)
    length = b.show(shape[along])
    b.require(
        expr.le(shape[along], integer_range("i32")[1]), f"positions are i32, so {length} must fit in i32"
    )
    if count is not None:
        b.require_extent(count)
        b.require(
            expr.le(count, shape[along]),
            f"topk cannot take {b.show(count)} elements from an axis of {length}",
        )
        shape = tensor.with_extent(shape, along, count)
    keys = b.cast(value, _SORTED_AS.get(dtype, dtype))
    values, positions = (
        b.add(
            tensor.Sort(
                keys, type=value_type(own, shape), axis=along, descending=bool(descending), gives=gives
            )
        ).result
        for gives, own in (("values", dtype_of(keys)), ("positions", "i32"))
    )
    return b.cast(values, dtype), positions


def _sort(b: Emitter, x: Value, axis: Value = LAST, descending: Value = FALSE) -> Value:
    return _sorted(b, x, axis, as_constant(descending, "bool", "descending"), "sort")[0]


def _argsort(b: Emitter, x: Value, axis: Value = LAST, descending: Value = FALSE) -> Value:
    return _sorted(b, x, axis, as_constant(descending, "bool", "descending"), "argsort")[1]


def _topk(b: Emitter, x: Value, k: Value, axis: Value = LAST, largest: Value = TRUE) -> Value:
    if isinstance(k, SSAValue):
        fix = "take the most that any row needs, as a dim K, and mask the rest with iota(K) < k"
        raise Mistake(f"k must be a literal or a dim, not {describe(k)}; {fix}")
    return _sorted(b, x, axis, as_constant(largest, "bool", "largest"), "topk", as_integer(k, "k"))


BUILTINS: dict[str, Callable[..., Value]] = {"sort": _sort, "argsort": _argsort, "topk": _topk}
