"""Questions that rewrite rules ask about a value."""

from collections.abc import Sequence

from xdsl.ir import SSAValue

from ascdsl.dialects import tensor
from ascdsl.dialects.base import Op, dtype_of, producer, shape_of
from ascdsl.symbolic.expr import call, constant, product


def kind(op: Op) -> str:
    """`exp` for `tensor.exp`, and `sum` for a `tensor.reduce` that sums."""
    return op.function if isinstance(op, tensor.Reduce) else op.name.removeprefix("tensor.")


def operands_of(function: str, value: SSAValue) -> Sequence[SSAValue]:
    """The operands of the op that gives the value if it is of this kind, or else none."""
    return tuple(producer(value).operands) if kind(producer(value)) == function else ()


def is_constant(value: SSAValue) -> bool:
    return isinstance(value.owner, tensor.Constant)


def literal(value: SSAValue) -> int | float | None:
    """The number that the chip gets, if it is known when compiling."""
    if not isinstance(op := value.owner, tensor.Constant) or constant(op.value) is None:
        return None
    return constant(call("round_f32", op.value) if dtype_of(value) == "f32" else op.value)


def with_literal(function: str, value: SSAValue) -> tuple[SSAValue, float] | None:
    """`x` and `c`, if the value is `function(x, c)` for a literal `c`."""
    match operands_of(function, value):
        case (x, c) if (number := literal(c)) is not None:
            return x, number
    return None


def same_size(a: SSAValue, b: SSAValue) -> bool:
    """Whether an op on one costs as much as on the other."""
    return shape_of(a) == shape_of(b) or product(shape_of(a)) == product(shape_of(b))
