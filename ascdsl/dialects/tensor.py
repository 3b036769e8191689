"""Whole-tensor maths with NumPy's meaning, broadcasting included.

Nothing converts implicitly: arithmetic is on f32, i32 or i64, and every widening, rounding and narrowing
is a `tensor.cast`. Views work on any element type. Axes are never negative.
"""

from __future__ import annotations

from collections.abc import Iterator, Sequence
from typing import TYPE_CHECKING, ClassVar

from xdsl.ir import Dialect, Operation, SSAValue
from xdsl.irdl import operand_def, result_def, traits_def, var_operand_def, var_result_def
from xdsl.traits import MemoryReadEffect, MemoryWriteEffect, Pure, RecursiveMemoryEffect

from ascdsl.builtins import ELEMENTWISE, IDENTITY, REDUCTIONS
from ascdsl.builtins.conversions import conversion_is_legal
from ascdsl.builtins.record import Builtin
from ascdsl.builtins.reductions import Reduction
from ascdsl.dialects.base import Field, Op, Shape, ValueType, Within, dtype_of, op_definition, shape_of
from ascdsl.dialects.flow import Counted, Yield, role_of, same_types, yielded
from ascdsl.dialects.tile import UPDATES
from ascdsl.dtypes import BYTES, FLOATS, LANGUAGE_TYPES, SUMMED_IN
from ascdsl.symbolic.expr import Int, call, constant, either, eq, every, le, lt, product, total


def broadcast_shapes(shapes: Sequence[Shape]) -> Shape | None:
    """The shape that these broadcast to, if any. Only a literal 1 stretches."""
    result: list[Int] = []
    for back in range(max(map(len, shapes)), 0, -1):
        extents = {shape[-back] for shape in shapes if len(shape) >= back} - {1}
        if len(extents) > 1:
            return None
        result.append(extents.pop() if extents else 1)
    return tuple(result)


def _stretches(shape: Shape, target: Shape) -> bool:
    return broadcast_shapes([shape, target]) == target


class Value(Op):
    """An op that only computes a result."""

    traits = traits_def(Pure())
    WITHIN: ClassVar[Within] = Within.KERNEL
    value_result = result_def(ValueType)

    @property
    def input(self) -> SSAValue:
        return self.operands[0]

    def verify_(self) -> None:
        self.expect(isinstance(self, Read) or not any(map(role_of, self.operands)), "takes a tensor.read")
        super().verify_()

    def expect_result(self, dtype: str, shape: Shape | None) -> None:
        self.expect(dtype_of(self.result) == dtype, f"the result must be of {dtype}")
        self.expect(shape_of(self.result) == shape, "the result's shape does not follow from the operands'")

    def expect_axes(self, axes: tuple[int, ...]) -> None:
        legal = axes and list(axes) == sorted(set(axes) & set(range(len(shape_of(self.input)))))
        self.expect(legal, "the axes must be some of the operand's, in ascending order")


class Unary(Value):
    source = operand_def(ValueType)


@op_definition
class Read(Unary):
    """What a `flow.tensor` held when the kernel started."""

    name = "tensor.read"

    def check(self) -> None:
        self.expect(role_of(self.input) in ("in", "inout"), "needs a flow.tensor that the caller fills")
        self.expect(dtype_of(self.input) in LANGUAGE_TYPES, "only vec IR has this element type")
        self.expect(self.input.type == self.result.type, "the result must have the tensor's type")


@op_definition
class Reload(Op):
    """What a `flow.tensor` holds by now. It stands at the start of a loop's body, or right after a loop."""

    name = "tensor.reload"
    traits = traits_def(MemoryReadEffect())
    WITHIN: ClassVar[Within] = Within.KERNEL
    input = operand_def(ValueType)
    contents = result_def(ValueType)

    def check(self) -> None:
        self.expect(role_of(self.input) in ("out", "inout"), "needs a flow.tensor that may be written")
        self.expect(self.input.type == self.result.type, "the result must have the tensor's type")

    def check_in_place(self) -> None:
        before: Operation | None = self
        while before and not isinstance(before, Store | Loop):
            before = before.prev_op
        self.expect(isinstance(before or self.parent_op(), Loop), "no store may come between it and a loop")


@op_definition
class Loop(Counted):
    """Its operands start the carried values. Its body takes them and yields the next. It gives the last."""

    name = "tensor.loop"
    traits = traits_def(RecursiveMemoryEffect())
    WITHIN: ClassVar[Within] = Within.KERNEL
    initial = var_operand_def(ValueType)
    final = var_result_def(ValueType)

    def check(self) -> None:
        agree = same_types(self.operands, self.body.args, yielded(self.body), self.results)
        self.expect(agree, "its operands, arguments, yielded values and results must have the same types")
        self.expect(not any(map(role_of, (*self.operands, *yielded(self.body)))), "takes a tensor.read")
        for op in self.body.ops:
            self.expect(op.dialect_name() == "tensor" or isinstance(op, Yield), f"cannot hold a {op.name}")


class Store(Op):
    traits = traits_def(MemoryWriteEffect())
    WITHIN: ClassVar[Within] = Within.KERNEL

    def expect_stored(self, roles: tuple[str, ...], shape: Shape) -> None:
        target, *_, value = self.operands
        self.expect(role_of(target) in roles, f"needs a flow.tensor that is {' or '.join(roles)}")
        self.expect(not any(map(role_of, self.operands[1:])), "takes a tensor.read")
        self.expect(dtype_of(target) == dtype_of(value), "the element types differ")
        self.expect(_stretches(shape_of(value), shape), "the value does not broadcast to the tensor")


@op_definition
class Write(Store):
    """The value has the target's element type, and broadcasts to its shape."""

    name = "tensor.write"
    target = operand_def(ValueType)
    value = operand_def(ValueType)

    def check(self) -> None:
        self.expect_stored(("out", "inout"), shape_of(self.target))


@op_definition
class WriteSlice(Store):
    """`target[starts[0] + steps[0] * i, ...] = value[i, ...]`, at the same rank. The steps are positive.

    The slices of an output must hold each element once. In an inout, a later store wins.
    """

    name = "tensor.write_slice"
    target = operand_def(ValueType)
    value = operand_def(ValueType)
    starts = Field[Shape]()
    steps = Field[Shape]()

    def check(self) -> None:
        self.expect_stored(("out", "inout"), shape_of(self.value))
        _expect_slice(self, self.value, self.target)
        self.expect(all(le(step, 0) != 1 for step in self.steps), "a step must be positive")

    def conditions(self) -> Iterator[tuple[Int, str]]:
        yield from super().conditions()
        yield from _slice_conditions(self, self.value, self.target)


def _expect_slice(op: Slice | WriteSlice, part: SSAValue, whole: SSAValue) -> None:
    axes = op.starts, op.steps, shape_of(part), shape_of(whole)
    op.expect(len(set(map(len, axes))) == 1, "needs a start, a step and an extent for each axis")


def _slice_conditions(op: Slice | WriteSlice, part: SSAValue, whole: SSAValue) -> Iterator[tuple[Int, str]]:
    for start, step, count, extent in zip(op.starts, op.steps, shape_of(part), shape_of(whole), strict=True):
        low, high = start, start + step * (count - 1)
        if not isinstance(step, int):
            yield lt(0, step), "a run-time step must be positive"
        elif step < 0:
            low, high = high, low
        inside = every(le(0, low), lt(high, extent))
        # Where it can never be inside, it is refused even if the count might be 0.
        may_be_empty = eq(count, 0) if inside != 0 else int(count == 0)
        yield either(may_be_empty, inside), "reaches past the end of its operand"


@op_definition
class Scatter(Store):
    """`target[index] = rows`, skipping an index out of range. Rows broadcast to `index + target[1:]`.

    The last of the indices that name one row wins. `distinct` promises that there is only one. The
    index counts through the first `axes` axes, in row-major order. `own_rows` promises that no row of the
    target that the kernel looks up or stores is named at two positions along the first axes of its indices.
    """

    name = "tensor.scatter"
    target = operand_def(ValueType)
    index = operand_def(ValueType)
    rows = operand_def(ValueType)
    distinct = Field[bool](False)
    own_rows = Field[bool](False)
    axes = Field[int](1)

    @property
    def in_rows(self) -> Shape:
        """The target's shape, with the indexed axes as one."""
        return (product(shape_of(self.target)[: self.axes]), *shape_of(self.target)[self.axes :])

    def check(self) -> None:
        self.expect(dtype_of(self.index) in ("i32", "i64"), "an index is i32 or i64")
        self.expect(shape_of(self.target), "the target needs an axis")
        self.expect(1 <= self.axes <= len(shape_of(self.target)), "the target must have the indexed axes")
        self.expect_stored(("inout",), shape_of(self.index) + self.in_rows[1:])


@op_definition
class Constant(Value):
    """A 0-d value that the host computes: f32 (a real expression, rounded here), i32 or bool."""

    name = "tensor.constant"
    TYPES: ClassVar[tuple[str, ...]] = ("f32", "i32", "bool")
    value = Field[Int](real=True)

    def wants_real(self) -> bool:
        return dtype_of(self.result) == "f32"

    def check(self) -> None:
        legal = dtype_of(self.result) in self.TYPES and not shape_of(self.result)
        self.expect(legal, "is one f32, i32 or bool")


@op_definition
class Iota(Value):
    """0, 1, 2, ... as i32, along the result's one axis."""

    name = "tensor.iota"

    def check(self) -> None:
        self.expect(
            dtype_of(self.result) == "i32" and len(shape_of(self.result)) == 1, "is i32, with one axis"
        )


class Elementwise(Value):
    """One of `builtins.ELEMENTWISE`. Each has a class of its own: `elementwise["exp"]` is `tensor.exp`."""

    arguments = var_operand_def(ValueType)
    if TYPE_CHECKING:
        function: ClassVar[str]
        builtin: ClassVar[Builtin]

    def check(self) -> None:
        types = [dtype_of(operand) for operand in self.operands]
        self.expect(len(types) == self.builtin.arity, f"wrong number of operands ({len(types)})")
        self.expect(self.builtin.result(types) == dtype_of(self.result), f"illegal element types {types}")
        shape = broadcast_shapes([shape_of(operand) for operand in self.operands])
        self.expect(shape == shape_of(self.result), "the operands do not broadcast to the result")


def _elementwise(builtin: Builtin) -> type[Elementwise]:
    members = {"name": f"tensor.{builtin.name}"}
    cls: type[Elementwise] = op_definition(type(builtin.name, (Elementwise,), members))
    cls.function, cls.builtin = builtin.name, builtin
    return cls


elementwise = {function: _elementwise(builtin) for function, builtin in ELEMENTWISE.items()}


class Conversion(Value):
    def check(self) -> None:
        types = [dtype_of(operand) for operand in self.operands]
        legal = conversion_is_legal(self.name.removeprefix("tensor."), types, dtype_of(self.result))
        self.expect(legal, f"cannot make {dtype_of(self.result)} of {' and '.join(types)}")
        self.expect({shape_of(o) for o in self.operands} == {shape_of(self.result)}, "keeps the shape")


@op_definition
class Cast(Conversion, Unary):
    """To a float: nearest even. To an integer: truncating and saturating, NaN giving 0. To bool: `!= 0`."""

    name = "tensor.cast"


@op_definition
class Bitcast(Conversion, Unary):
    """The same bits as another type of the same width."""

    name = "tensor.bitcast"


@op_definition
class SubReluCast(Conversion):
    """The chip's instruction: two f32 to f16, two f16 to i8, or two i16 to i8."""

    name = "tensor.sub_relu_cast"
    minuend = operand_def(ValueType)
    subtrahend = operand_def(ValueType)


@op_definition
class Reduce(Unary):
    """One of `builtins.REDUCTIONS`. The reduced axes stay, with extent 1."""

    name = "tensor.reduce"
    function = Field[str]()
    axes = Field[tuple[int, ...]]()

    @property
    def reduction(self) -> Reduction:
        return REDUCTIONS[self.function]

    def check(self) -> None:
        self.expect(self.function in REDUCTIONS, f"unknown reduction '{self.function}'")
        source, result = dtype_of(self.input), dtype_of(self.result)
        legal = result in self.reduction.types.get(source, ())
        self.expect(legal, f"{self.function} cannot make {result} of {source}")
        self.expect_axes(self.axes)
        kept = tuple(1 if axis in self.axes else extent for axis, extent in enumerate(shape_of(self.input)))
        self.expect(kept == shape_of(self.result), "the result must keep the reduced axes, with extent 1")


@op_definition
class Scan(Unary):
    """The inclusive running `sum`, `prod`, `max` or `min` along an axis, with that reduction's types."""

    name = "tensor.scan"
    function = Field[str]()
    axis = Field[int]()

    def check(self) -> None:
        self.expect(self.function in IDENTITY, "the function is sum, prod, max or min")
        source, result = dtype_of(self.input), dtype_of(self.result)
        legal = result in REDUCTIONS[self.function].types.get(source, ())
        self.expect(legal, f"{self.function} cannot make {result} of {source}")
        self.expect_axes((self.axis,))
        self.expect_result(result, shape_of(self.input))


@op_definition
class Search(Value):
    """For each value, how many entries of an ascending table are below it or, with `right`, not above it.

    NaN is the largest number. In any other table, it ends next to some entry at which that changes.
    """

    name = "tensor.searchsorted"
    table = operand_def(ValueType)
    values = operand_def(ValueType)
    right = Field[bool](False)

    def check(self) -> None:
        self.expect(
            dtype_of(self.table) == dtype_of(self.values) in ("f32", "i32", "i64"), "takes f32, i32 or i64"
        )
        self.expect(len(shape_of(self.table)) == 1, "the table needs one axis")
        self.expect_result("i32", shape_of(self.values))


@op_definition
class Sort(Unary):
    """The "values" or the "positions" of the first elements in stable order, as many as the result has.

    NaN is the largest value, and the two zeros are equal.
    """

    name = "tensor.sort"
    axis = Field[int]()
    descending = Field[bool](False)
    gives = Field[str]("values")

    def check(self) -> None:
        dtype, shape, own = dtype_of(self.input), shape_of(self.input), shape_of(self.result)
        self.expect(dtype in (*FLOATS, "i32", "i64"), "takes floats, i32 or i64")
        self.expect(self.gives in ("values", "positions"), "gives 'values' or 'positions'")
        self.expect(0 <= self.axis < len(shape) == len(own), "the axis must be one of the operand's")
        self.expect_result(
            dtype if self.gives == "values" else "i32", with_extent(shape, self.axis, own[self.axis])
        )

    def conditions(self) -> Iterator[tuple[Int, str]]:
        yield from super().conditions()
        count, length = (shape_of(each)[self.axis] for each in (self.result, self.input))
        yield le(count, length), "takes more elements than its axis has"


@op_definition
class Matmul(Value):
    """`[..., M, K]` by `[..., K, N]`, of one rank and one type. Floats are summed in f32, and i8 in i32."""

    name = "tensor.matmul"
    left = operand_def(ValueType)
    right = operand_def(ValueType)

    def check(self) -> None:
        first, second = shape_of(self.left), shape_of(self.right)
        self.expect(
            dtype_of(self.left) == dtype_of(self.right) in SUMMED_IN, "takes two of f16, bf16, f32 or i8"
        )
        self.expect(
            len(first) == len(second) > 1 and first[-1] == second[-2], "the operands' shapes do not agree"
        )
        batch = broadcast_shapes([first[:-2], second[:-2]])
        self.expect_result(
            SUMMED_IN[dtype_of(self.left)], None if batch is None else (*batch, first[-2], second[-1])
        )


class View(Value):
    """It only picks and rearranges elements."""

    def verify_(self) -> None:
        super().verify_()
        self.expect(dtype_of(self.input) == dtype_of(self.result), "a view keeps the element type")


@op_definition
class Broadcast(View, Unary):
    name = "tensor.broadcast"

    def check(self) -> None:
        self.expect(_stretches(shape_of(self.input), shape_of(self.result)), "only a literal 1 stretches")


@op_definition
class Reshape(View, Unary):
    name = "tensor.reshape"

    def check(self) -> None:
        self.expect(product(shape_of(self.input)) == product(shape_of(self.result)), "the sizes differ")


@op_definition
class Slice(View, Unary):
    """`result[i, ...] = input[starts[0] + steps[0] * i, ...]`, at the same rank.

    Where the names do not show that it stays within its operand, a call from Python checks that. The C++
    launcher checks only what a `flow.require` says.
    """

    name = "tensor.slice"
    starts = Field[Shape]()
    steps = Field[Shape]()  # only a constant may be negative

    def check(self) -> None:
        _expect_slice(self, self.result, self.input)
        self.expect(0 not in self.steps, "a step cannot be 0")

    def conditions(self) -> Iterator[tuple[Int, str]]:
        yield from super().conditions()
        yield from _slice_conditions(self, self.result, self.input)


@op_definition
class Pad(View, Unary):
    """The operand, after `before` elements of `fill` along each axis, and with `fill` up to the result's end.

    `fill` is as for `tensor.take`.
    """

    name = "tensor.pad"
    before = Field[Shape]()
    fill = Field[Int](real=True)

    def wants_real(self) -> bool:
        return dtype_of(self.result) in FLOATS

    def check(self) -> None:
        ranks = len(self.before), len(shape_of(self.input)), len(shape_of(self.result))
        self.expect(len(set(ranks)) == 1, "needs a width and an extent for each axis")

    def conditions(self) -> Iterator[tuple[Int, str]]:
        yield from super().conditions()
        for before, extent, padded in zip(
            self.before, shape_of(self.input), shape_of(self.result), strict=True
        ):
            yield every(le(0, before), le(before + extent, padded)), "a width must not be negative"


@op_definition
class Transpose(View, Unary):
    """As `np.transpose(input, order)`."""

    name = "tensor.transpose"
    order = Field[tuple[int, ...]]()
    kept = Field[str]("")  # a wish that its "input" or its "result" go through the workspace

    def check(self) -> None:
        shape = shape_of(self.input)
        self.expect(self.kept in ("", "input", "result"), "what is kept is its input or its result")
        self.expect(sorted(self.order) == list(range(len(shape))), "the order must name each axis once")
        self.expect_result(dtype_of(self.input), tuple(shape[axis] for axis in self.order))


@op_definition
class Concat(View):
    name = "tensor.concat"
    parts = var_operand_def(ValueType)
    axis = Field[int]()

    def check(self) -> None:
        shape, axis = shape_of(self.result), self.axis
        self.expect(self.operands and 0 <= axis < len(shape), "needs parts, and an axis of the result")
        for part in self.operands:
            alike = [extent for k, extent in enumerate(shape_of(part)) if k != axis]
            self.expect(len(shape_of(part)) == len(shape), "the parts must have the result's rank")
            self.expect(alike == [*shape[:axis], *shape[axis + 1 :]], "the parts differ on another axis")
            self.expect(dtype_of(part) == dtype_of(self.result), "the element types differ")
        self.expect(total(shape_of(part)[axis] for part in self.operands) == shape[axis], "the sizes differ")


@op_definition
class Take(View):
    """Rows of a table, by an i32 or i64 index. A row out of range reads `fill`.

    `fill` is a real for a float table and an integer otherwise, already rounded to the table's type.
    """

    name = "tensor.take"
    table = operand_def(ValueType)
    index = operand_def(ValueType)
    fill = Field[Int](real=True)

    def wants_real(self) -> bool:
        return dtype_of(self.result) in FLOATS

    def check(self) -> None:
        self.expect(dtype_of(self.index) in ("i32", "i64"), "an index is i32 or i64")
        self.expect(shape_of(self.table), "the table needs an axis")
        self.expect_result(dtype_of(self.table), shape_of(self.index) + shape_of(self.table)[1:])


@op_definition
class TakeAlong(View):
    """As `np.take_along_axis`, but that an index out of range reads `fill`, which is as in `tensor.take`."""

    name = "tensor.take_along"
    table = operand_def(ValueType)
    index = operand_def(ValueType)
    axis = Field[int]()
    fill = Field[Int](real=True)

    def wants_real(self) -> bool:
        return dtype_of(self.result) in FLOATS

    def check(self) -> None:
        _expect_index_along(self, self.axis)
        others = with_extent(shape_of(self.table), self.axis, 1)
        self.expect_result(dtype_of(self.table), broadcast_shapes([others, shape_of(self.index)]))


@op_definition
class ScatterAlong(Value):
    """The target, with the values applied in order, each at its index along the axis unless that is outside.

    The index broadcasts to the target on the other axes, and the values to both. `function` is one of
    `tile.UPDATES`.
    """

    name = "tensor.scatter_along"
    target = operand_def(ValueType)
    index = operand_def(ValueType)
    values = operand_def(ValueType)
    axis = Field[int]()
    function = Field[str]()

    @property
    def updates(self) -> Shape:
        """What the index and the values broadcast to."""
        return with_extent(shape_of(self.target), self.axis, shape_of(self.index)[self.axis])

    def check(self) -> None:
        _expect_index_along(self, self.axis)
        self.expect(self.function in UPDATES, f"the function is one of {', '.join(UPDATES)}")
        self.expect(
            dtype_of(self.values) == dtype_of(self.target) in ("f32", "i32", "i64"), "takes f32, i32 or i64"
        )
        fit = (_stretches(shape_of(each), self.updates) for each in (self.index, self.values))
        self.expect(all(fit), "the index and the values must broadcast to the target")
        self.expect_result(dtype_of(self.target), shape_of(self.target))


def _expect_index_along(op: Value, axis: int) -> None:
    rank = len(shape_of(op.input))
    op.expect(dtype_of(op.operands[1]) in ("i32", "i64"), "an index is i32 or i64")
    op.expect({len(shape_of(each)) for each in op.operands} == {rank}, "the operands must have one rank")
    op.expect(0 <= axis < rank, "the axis must be one of the operands'")


def with_extent(shape: Shape, axis: int, extent: Int) -> Shape:
    return (*shape[:axis], extent, *shape[axis + 1 :])


@op_definition
class UnpackBits(Unary):
    """The first bits of each row of u8 or i32, as many as the result's last extent, as bool."""

    name = "tensor.unpack_bits"
    msb_first = Field[bool](False)

    def check(self) -> None:
        packed, bits = shape_of(self.input), shape_of(self.result)
        self.expect(dtype_of(self.input) in ("u8", "i32") and packed and bits, "takes rows of u8 or i32")
        self.expect_result("bool", (*packed[:-1], bits[-1]))

    def conditions(self) -> Iterator[tuple[Int, str]]:
        yield from super().conditions()
        yield (
            le(shape_of(self.result)[-1], 8 * BYTES[dtype_of(self.input)] * shape_of(self.input)[-1]),
            "the rows do not have that many bits",
        )


class OnRows(Value):
    """An operation whose first operand and first result are f32, of one shape."""

    def verify_(self) -> None:
        self.expect(dtype_of(self.input) == "f32" and shape_of(self.input), "takes f32 with an axis")
        self.expect_result("f32", shape_of(self.input))
        super().verify_()


@op_definition
class Softmax(OnRows, Unary):
    name = "tensor.softmax"
    axes = Field[tuple[int, ...]]()

    def check(self) -> None:
        self.expect_axes(self.axes)


@op_definition
class LogSoftmax(OnRows, Unary):
    name = "tensor.log_softmax"
    axes = Field[tuple[int, ...]]()
    base = Field[Int | None](None, real=True)  # None for e

    def check(self) -> None:
        self.expect_axes(self.axes)


@op_definition
class AdjustSoftmaxRes(OnRows):
    """Operands: f32 `y[.., K]`, and `max[.., 1]` in its stored type. Results: `y` and the 0-d flag."""

    name = "tensor.adjust_softmax_res"
    rows = operand_def(ValueType)
    peaks = operand_def(ValueType)
    found = result_def(ValueType)
    from_bits = Field[Int]()  # only the low 16 or 32 bits count
    to = Field[Int](real=True)

    def check(self) -> None:
        one_a_row = shape_of(self.peaks) == (*shape_of(self.input)[:-1], 1)
        self.expect(one_a_row and dtype_of(self.peaks) in FLOATS, "takes one float maximum for each row")
        self.expect(self.results[1].type == ValueType(("bool", ())), "its second result is one bool")


class Norm(OnRows):
    """Over the last axis. The last operands are gamma and beta, where the flags say so."""

    values = operand_def(ValueType)
    others = var_operand_def(ValueType)
    gamma = Field[bool](False)
    beta = Field[bool](False)
    eps = Field[Int](real=True)

    def expect_operands(self, statistics: int) -> None:
        self.expect(len(self.others) == statistics + self.gamma + self.beta, "wrong number of operands")
        self.expect(all(dtype_of(other) == "f32" for other in self.others), "takes f32")
        for weights in self.others[statistics:]:
            self.expect(_stretches(shape_of(weights), shape_of(self.input)), "gamma and beta must broadcast")


@op_definition
class Normalize(Norm):
    """Operands: `x[.., R]`, then `mean[..]` and `variance[..]`. Results: `y[.., R]` and `rstd[..]`."""

    name = "tensor.normalize"
    rstd = result_def(ValueType)

    def check(self) -> None:
        self.expect_operands(2)
        per_row = {value.type for value in (*self.others[:2], self.results[1])}
        self.expect(per_row == {ValueType(("f32", shape_of(self.input)[:-1]))}, "has one statistic a row")


@op_definition
class LayerNorm(Norm):
    name = "tensor.layer_norm"

    def check(self) -> None:
        self.expect_operands(0)


@op_definition
class RmsNorm(Norm):
    name = "tensor.rms_norm"

    def check(self) -> None:
        self.expect(not self.beta, "has no beta")
        self.expect_operands(0)


@op_definition
class Dropout(Value):
    name = "tensor.dropout"
    values = operand_def(ValueType)
    mask = operand_def(ValueType)
    keep_prob = Field[Int](real=True)

    def check(self) -> None:
        self.expect(
            (dtype_of(self.values), dtype_of(self.mask)) == ("f32", "bool"), "takes f32 and a bool mask"
        )
        self.expect(_stretches(shape_of(self.mask), shape_of(self.values)), "the mask must broadcast")
        self.expect_result("f32", shape_of(self.values))


def kind(op: Operation) -> str:
    """`exp` for `tensor.exp`, and `sum` for a `tensor.reduce` that sums."""
    return op.function if type(op) is Reduce else op.name.removeprefix("tensor.")


def literal(value: SSAValue) -> int | float | None:
    """The number that the chip gets, if it is known when compiling."""
    if not isinstance(op := value.owner, Constant) or constant(op.value) is None:
        return None
    return constant(call("round_f32", op.value) if dtype_of(value) == "f32" else op.value)


TENSOR = Dialect(
    "tensor",
    [
        Read, Write, WriteSlice, Scatter, Constant, Iota, Cast, Bitcast, Reduce, Scan, Search,
        *elementwise.values(),
        Broadcast, Reshape, Slice, Pad, Transpose, Concat, Take, TakeAlong, ScatterAlong, UnpackBits,
        SubReluCast, Softmax, LogSoftmax, AdjustSoftmaxRes, Normalize, LayerNorm, RmsNorm, Dropout,
        Sort, Matmul, Loop, Reload,
    ],
)  # fmt: skip
