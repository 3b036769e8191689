"""Whole-tensor maths with NumPy's meaning, broadcasting included.

Nothing converts implicitly: arithmetic is on f32 or i32, and every widening, rounding and narrowing
is a `tensor.cast`. Views work on any element type. Axes are never negative.
"""

from __future__ import annotations

from collections.abc import Sequence
from typing import ClassVar

from xdsl.ir import Dialect, SSAValue

from ascdsl.dialects.base import Field, Op, Shape, dtype_of, shape_of
from ascdsl.dialects.elementwise import ELEMENTWISE, Signature
from ascdsl.dtypes import BYTES
from ascdsl.symbolic.expr import Int, product


def broadcast_shapes(shapes: Sequence[Shape]) -> Shape | None:
    """The shape that these broadcast to, if any. Only a literal 1 stretches."""
    result: list[Int] = []
    for back in range(max(map(len, shapes)), 0, -1):
        extents = {shape[-back] for shape in shapes if len(shape) >= back} - {1}
        if len(extents) > 1:
            return None
        result.append(extents.pop() if extents else 1)
    return tuple(result)


class Value(Op):
    """An op that only computes a result."""

    arity = (1, 1)
    result_count = 1
    pure = True

    @property
    def input(self) -> SSAValue:
        return self.operands[0]


class Read(Value):
    """What a `flow.tensor` held when the kernel started."""

    name = "tensor.read"

    def check(self) -> None:
        self.expect(self.input.type == self.result.type, "the result must have the tensor's type")


class Write(Op):
    """Operands: a `flow.tensor` and a value of its element type, which broadcasts to its shape."""

    name = "tensor.write"
    arity = (2, 2)

    def check(self) -> None:
        target, value = self.operands
        self.expect(dtype_of(target) == dtype_of(value), "the element types differ")
        shape = broadcast_shapes([shape_of(target), shape_of(value)])
        self.expect(shape == shape_of(target), "the value does not broadcast to the tensor")


class Scatter(Op):
    """`target[index] = rows`, skipping an index out of range. Rows broadcast to `index + target[1:]`."""

    name = "tensor.scatter"
    arity = (3, 3)


class Constant(Value):
    """A 0-d value that the host computes: f32 (a real expression, rounded here), i32 or bool."""

    name = "tensor.constant"
    arity = (0, 0)
    value = Field[Int]()


class Iota(Value):
    """0, 1, 2, ... as i32, along the result's one axis."""

    name = "tensor.iota"
    arity = (0, 0)


class Elementwise(Value):
    """A row of `ELEMENTWISE`. Each has a class of its own: `elementwise["exp"]` is `tensor.exp`."""

    function: ClassVar[str]
    signature: ClassVar[Signature]

    def check(self) -> None:
        types = [dtype_of(operand) for operand in self.operands]
        self.expect(self.signature.result(types) == dtype_of(self.result), f"illegal element types {types}")
        shape = broadcast_shapes([shape_of(operand) for operand in self.operands])
        self.expect(shape == shape_of(self.result), "the operands do not broadcast to the result")


elementwise: dict[str, type[Elementwise]] = {
    function: type(
        function,
        (Elementwise,),
        {"name": f"tensor.{function}", "function": function, "signature": row, "arity": (row.arity,) * 2},
    )
    for function, row in ELEMENTWISE.items()
}


class Cast(Value):
    """To a float: nearest even. To an integer: truncating and saturating, NaN giving 0. To bool: `!= 0`."""

    name = "tensor.cast"

    def check(self) -> None:
        self.expect(shape_of(self.input) == shape_of(self.result), "a cast keeps the shape")


class Bitcast(Value):
    """The same bits as another type of the same width."""

    name = "tensor.bitcast"

    def check(self) -> None:
        self.expect(BYTES[dtype_of(self.input)] == BYTES[dtype_of(self.result)], "the widths differ")


class Reduce(Value):
    """`sum max min mean var logsumexp any all argmax`. The reduced axes stay, with extent 1.

    A `sum` of i32 wraps, unless its result is i64. `sum_high` is the high word of that exact sum.
    """

    name = "tensor.reduce"
    function = Field[str]()
    axes = Field[tuple[int, ...]]()

    def check(self) -> None:
        kept = tuple(1 if axis in self.axes else extent for axis, extent in enumerate(shape_of(self.input)))
        self.expect(kept == shape_of(self.result), "the result must keep the reduced axes, with extent 1")


class Broadcast(Value):
    name = "tensor.broadcast"


class Reshape(Value):
    name = "tensor.reshape"

    def check(self) -> None:
        self.expect(product(shape_of(self.input)) == product(shape_of(self.result)), "the sizes differ")


class Slice(Value):
    """`result[i, ...] = input[starts[0] + steps[0] * i, ...]`, at the same rank."""

    name = "tensor.slice"
    starts = Field[Shape]()
    steps = Field[tuple[int, ...]]()


class Transpose(Value):
    """As `np.transpose(input, order)`. It expresses FRACTAL_NZ."""

    name = "tensor.transpose"
    order = Field[tuple[int, ...]]()


class Concat(Value):
    name = "tensor.concat"
    arity = (1, 1 << 16)
    axis = Field[int]()


class Take(Value):
    """Operands: a table and an i32 or i64 index. A row out of range reads `fill`.

    `fill` is a real for a float table and an integer otherwise, already rounded to the table's type.
    """

    name = "tensor.take"
    arity = (2, 2)
    fill = Field[Int]()


class UnpackBits(Value):
    """The first bits of each u8 row, as many as the result's last extent, as bool."""

    name = "tensor.unpack_bits"
    msb_first = Field[bool](False)


class SubReluCast(Value):
    """The chip's instruction: two f32 to f16, two f16 to i8, or two i16 to i8."""

    name = "tensor.sub_relu_cast"
    arity = (2, 2)


class Softmax(Value):
    name = "tensor.softmax"
    axes = Field[tuple[int, ...]]()


class LogSoftmax(Value):
    name = "tensor.log_softmax"
    axes = Field[tuple[int, ...]]()
    base = Field[Int | None](None)  # a real expression; None for e


class AdjustSoftmaxRes(Value):
    """Operands: f32 `y[.., K]`, and `max[.., 1]` in its stored type. Results: `y` and the 0-d flag."""

    name = "tensor.adjust_softmax_res"
    arity = (2, 2)
    result_count = 2
    from_bits = Field[Int]()  # only the low 16 or 32 bits count
    to = Field[Int]()  # a real expression


class Norm(Value):
    """Over the last axis. The last operands are gamma and beta, where the flags say so."""

    gamma = Field[bool](False)
    beta = Field[bool](False)
    eps = Field[Int]()  # a real expression


class Normalize(Norm):
    """Operands: `x[.., R]`, then `mean[..]` and `variance[..]`. Results: `y[.., R]` and `rstd[..]`."""

    name = "tensor.normalize"
    arity = (3, 5)
    result_count = 2


class LayerNorm(Norm):
    name = "tensor.layer_norm"
    arity = (1, 3)


class RmsNorm(Norm):
    name = "tensor.rms_norm"
    arity = (1, 2)


class Dropout(Value):
    """Operands: f32 `x` and a bool mask."""

    name = "tensor.dropout"
    arity = (2, 2)
    keep_prob = Field[Int]()  # a real expression


TENSOR = Dialect(
    "tensor",
    [
        Read, Write, Scatter, Constant, Iota, Cast, Bitcast, Reduce, *elementwise.values(),
        Broadcast, Reshape, Slice, Transpose, Concat, Take, UnpackBits,
        SubReluCast, Softmax, LogSoftmax, AdjustSoftmaxRes, Normalize, LayerNorm, RmsNorm, Dropout,
    ],
)  # fmt: skip
