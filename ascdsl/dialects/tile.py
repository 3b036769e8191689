"""One tile's worth of work: small arrays over named axes, with no layout, mask or buffer yet.

The shape of a tile value lists symbols, each bound to the number of elements that this tile has along
one axis. Operands are matched by those names, so a value broadcasts along every axis that it lacks.
"""

from __future__ import annotations

from xdsl.ir import Dialect

from ascdsl.dialects.base import Field, Op, Shape, dtype_of, shape_of
from ascdsl.symbolic.expr import Int


class Axis(Op):
    """Declares an axis of a task's tiles. The last one declared runs along the vector lanes.

    `size` is the count in a full tile; `whole` says that it always is the count. Where `tight` holds of the
    lane axis, its rows are whole blocks and get no padding. Along a `seamless` axis, rows get none even
    though they are not.
    """

    name = "tile.axis"
    var = Field[str]()
    size = Field[Int]()
    whole = Field[bool](False)
    tight = Field[Int](0)
    seamless = Field[bool](False)


class Value(Op):
    result_count = 1
    pure = True


class Access(Op):
    """Element `[i, j]` of the tile is at `offset + i * strides[0] + j * strides[1]` in the tensor.

    With an index tensor as the last operand, `row_stride` times that tensor's element at `index_offset`
    and `index_strides` is added. An index outside `0..rows-1` reads `fill`, or skips the write.
    """

    offset = Field[Int](0)
    strides = Field[Shape](())
    rows = Field[Int | None](None)
    row_stride = Field[Int](0)
    index_offset = Field[Int](0)
    index_strides = Field[Shape](())


class Load(Access, Value):
    """With `bits` ("lsb" or "msb" first) it reads bools from a u8 tensor, and addresses count bits.

    A tensor of i64, or of a 16-bit type, may be read and written as i32.
    """

    name = "tile.load"
    arity = (1, 2)
    fill = Field[Int](0)
    bits = Field[str]("")
    once = Field[bool](False)  # the kernel reads these bytes only here


class Store(Access):
    """Operands: the tensor, the value, and perhaps the index tensor."""

    name = "tile.store"
    arity = (2, 3)


class Constant(Value):
    name = "tile.constant"
    value = Field[Int]()


class Iota(Value):
    """`i * stride` along the result's one axis, as i32."""

    name = "tile.iota"
    stride = Field[Int](1)


class Map(Value):
    """A primitive element-wise function, or `cast`, `bitcast`, `sub_relu_cast` or `broadcast`."""

    name = "tile.map"
    arity = (1, 3)
    function = Field[str]()

    def check(self) -> None:
        axes = set(shape_of(self.result))
        self.expect(all(axes.issuperset(shape_of(o)) for o in self.operands), "an operand has more axes")


class Reduce(Value):
    """`sum`, `max` or `min` over the axes that the result lacks."""

    name = "tile.reduce"
    arity = (1, 1)
    function = Field[str]()

    def check(self) -> None:
        self.expect(set(shape_of(self.result)) < set(shape_of(self.operands[0])), "reduces no axis")
        self.expect(dtype_of(self.result) == "f32", "only f32 reduces")


class Part(Value):
    """Position `index` along the axis that the result lacks."""

    name = "tile.part"
    arity = (1, 1)
    index = Field[int]()


class Join(Value):
    """The operands side by side, along the axis that they lack."""

    name = "tile.join"
    arity = (2, 64)


class Variable(Op):
    """A value that `tile.assign` changes: it carries a reduction from one piece of a row to the next."""

    name = "tile.variable"
    result_count = 1
    value = Field[Int]()


class Assign(Op):
    name = "tile.assign"
    arity = (2, 2)

    def check(self) -> None:
        self.expect(self.operands[0].type == self.operands[1].type, "the types differ")


TILE = Dialect("tile", [Axis, Load, Store, Constant, Iota, Map, Reduce, Part, Join, Variable, Assign])
