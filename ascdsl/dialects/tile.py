"""One tile's worth of work: small arrays over named axes, with no mask or buffer yet.

The shape of a tile value lists symbols, each bound to the number of elements that this tile has along
one axis. Operands are matched by those names, so a value broadcasts along every axis that it lacks.
"""

from __future__ import annotations

from collections.abc import Sequence
from typing import Any

from xdsl.ir import Dialect, Operation, SSAValue
from xdsl.irdl import operand_def, opt_operand_def, result_def, traits_def, var_operand_def
from xdsl.traits import MemoryReadEffect, MemoryWriteEffect, Pure

from ascdsl.builtins import primitive_is_legal
from ascdsl.dialects import flow
from ascdsl.dialects.base import Field, Op, Shape, ValueType, dtype_of, op_definition, ops, shape_of
from ascdsl.dtypes import BYTES, FLOATS, INTEGERS
from ascdsl.symbolic.expr import Int, lt, symbol
from ascdsl.targets.instructions import LIST_START

REDUCERS = ("sum", "prod", "max", "min")
PACKED = ("u8", "i32")  # the types that bits are read from
LENGTH_AT = -LIST_START  # where `flow.read` finds the length of a list
LAST = -1  # as the index of a `tile.part`
UPDATES = ("last", "sum", "prod", "max", "min")  # what a scatter makes of the values that meet


@op_definition
class Axis(Op):
    """Declares an axis of a task's tiles. A value lists its axes in the order of their declarations.

    `size` is the count in a full tile, which the host must know. A tile has from 1 to that many, and `whole`
    says that it always has them all. `full` may give a condition of the host's under which it has, and
    `most` a count that it never exceeds. The last axis declared runs along the vector lanes, and so does any
    other that says `lanes`.

    The other fields are wishes about layout, and change no result. Rows along the lanes are padded, unless
    `aligned` holds and they are whole blocks as they are. Along a `contiguous` axis, short whole rows follow
    each other with no padding even though they are not whole blocks. Rows along a `long` axis get a call and
    a burst each, which leaves the host less to choose and a core less code to run. With a
    `square` axis, the task transposes: rows get an odd pitch, and short whole rows are copied as one burst.
    Instructions run over a full tile along a `mostly_full` axis, even in an inner loop.
    """

    name = "tile.axis"
    var = Field[str]()
    size = Field[Int]()
    whole = Field[bool](False)
    full = Field[Int | None](None)
    most = Field[Int | None](None)
    lanes = Field[bool](False)
    aligned = Field[Int](0)
    contiguous = Field[bool](False)
    long = Field[bool](False)
    square = Field[bool](False)
    mostly_full = Field[bool](False)

    def check(self) -> None:
        self.expect(isinstance(self.parent_op(), flow.Task), "must stand directly in a task")

    def check_in_place(self) -> None:
        axes = axes_of(self)
        self.expect([axis.var for axis in axes].count(self.var) == 1, f"'{self.var}' is declared twice")
        self.expect(
            not self.contiguous or (axes[-1] is not self and axes[-1].whole), "needs a whole last axis"
        )


def axes_of(op: Operation) -> list[Axis]:
    """Those of the task around an op."""
    while not isinstance(op, flow.Task):
        op = op.parent_op()  # type: ignore[assignment]
    return [inner for inner in ops(op.body) if type(inner) is Axis]


def is_tile_value(value: SSAValue) -> bool:
    return not flow.role_of(value) and not (
        isinstance(value.owner, Op) and value.owner.dialect_name() == "vec"
    )


class Value(Op):
    traits = traits_def(Pure())
    value_result = result_def(ValueType)

    def verify_(self) -> None:
        self.expect(all(map(is_tile_value, self.operands)), "its operands must be tile values")
        super().verify_()


def row_offset(row: Any, row_stride: Any, page: Any) -> Any:
    """What an index adds to an address, for expressions and for arrays of numbers alike."""
    if page is None:
        return row * row_stride
    rows, page_stride = page
    return row * row_stride + row // rows * (page_stride - rows * row_stride)


class Access(Op):
    """Element `[i, j]` of the tile is at `offset + i * strides[0] + j * strides[1]` in the tensor.

    With an index tensor as the last operand, `row_stride` times that tensor's element at `index_offset`
    and `index_strides` is added. An index outside `0..rows-1` reads `fill`, or skips the write. So does an
    element for which one of the `masks`, each an offset, strides and a limit, is outside `0..limit-1`.
    A load's index may be a tile of i32 instead, whose axes are those with an index stride. Or it may be a
    list from `tile.filter`, which is addressed as a tensor is, and must be in range.

    A tensor of i64, or of a 16-bit type, may be read and written as i32, and one of bools as u8.
    """

    offset = Field[Int](0)
    strides = Field[Shape](())
    rows = Field[Int | None](None)
    row_stride = Field[Int](0)
    page = Field[tuple[Int, Int] | None](None)  # if rows come in pages: how many each has, and its stride
    index_offset = Field[Int](0)
    index_strides = Field[Shape](())
    masks = Field[tuple[tuple[Int, Shape, Int], ...]](())
    once = Field[bool](False)  # no other load of the kernel reads these bytes, or no other store writes them

    @property
    def tile(self) -> SSAValue:
        """What is loaded or stored."""
        return self.results[0] if self.results else self.operands[1]

    @property
    def is_by_list(self) -> bool:
        index = self.operands[-1]
        is_on_chip = self.rows is not None and not flow.role_of(index)
        return is_on_chip and len(shape_of(index)) == 1 and shape_of(index)[0] not in shape_of(self.tile)

    def expect_access(self, as_bits: bool = False) -> None:
        value, index = self.tile, self.operands[-1] if len(self.operands) + len(self.results) > 2 else None
        stored, rank = dtype_of(self.operands[0]), len(shape_of(value))
        as_words = dtype_of(value) == "i32" and BYTES[stored] in (2, 8)
        as_words |= (stored, dtype_of(value)) == ("bool", "u8")
        is_bits = stored in PACKED and dtype_of(value) == "bool"
        same = is_bits if as_bits else stored == dtype_of(value) or as_words
        self.expect(same, "the element types differ")
        self.expect((index is None) == (self.rows is None), "an index tensor and 'rows' go together")
        self.expect(
            index is None or dtype_of(index) in (INTEGERS if flow.role_of(index) else ("i32",)),
            "an index is a flow.tensor of integers",
        )
        if index is not None and not flow.role_of(index):
            looked_up = [a for a, step in zip(shape_of(value), self.index_strides, strict=False) if step != 0]
            legal = isinstance(self, Reading) and (looked_up == list(shape_of(index)) or self.is_by_list)
            self.expect(legal, "only a load has a tile as its index, with the axes that have an index stride")
        self.expect(index is not None or not self.index_strides, "'index_strides' needs an index tensor")
        every = [
            self.strides,
            *(strides for _, strides, _ in self.masks),
            *[self.index_strides] * bool(index),
        ]
        self.expect(all(len(strides) == rank for strides in every), "needs a stride for each axis")


class Reading(Access):
    """With `bits` ("lsb" or "msb" first) it reads bools from the bytes of a u8 or i32 tensor. Addresses
    then count bits, and each row starts on a byte.

    It had better read all that lies between its elements along its last `gaps` axes, which ascend. With 2,
    what a mask of the last axis leaves out is unspecified.

    It sees what earlier ops of its task have stored. Unless it is `fresh`, it promises to read
    nothing that an earlier trip of a loop around it has stored.
    """

    fill = Field[Int](0, real=True)
    bits = Field[str]("")
    gaps = Field[int](0)
    fresh = Field[bool](False)

    def wants_real(self) -> bool:
        return dtype_of(self.tile) in FLOATS

    def check(self) -> None:
        self.expect(flow.role_of(self.operands[0]), "needs a flow.tensor")
        self.expect(self.bits in ("", "lsb", "msb"), "the bits come 'lsb' or 'msb' first")
        if self.bits:
            plain = self.strides[-1:] == (1,) and self.rows is None and not self.masks
            self.expect(plain, "bits are read along the last axis, with no index or mask")
            within_a_byte = any(lt(0, start % 8) == 1 for start in (self.offset, *self.strides[:-1]))
            self.expect(not within_a_byte, "each row of bits must start on a byte")
        self.expect_access(bool(self.bits))


@op_definition
class Load(Reading):
    name = "tile.load"
    traits = traits_def(MemoryReadEffect())
    tensor = operand_def(ValueType)
    index = opt_operand_def(ValueType)
    loaded = result_def(ValueType)


@op_definition
class Store(Access):
    """Its elements go to different addresses. Where an index repeats a row, any of the values may stay.

    With `last_of`, the last stays: the index tensor has that many elements, of i32 or i64, in their order.
    """

    name = "tile.store"
    traits = traits_def(MemoryWriteEffect())
    tensor = operand_def(ValueType)
    value = operand_def(ValueType)
    index = opt_operand_def(ValueType)
    last_of = Field[Int | None](None)
    last_wins = Field[bool](False)  # without `last_of`: one core stores all duplicates, in their order

    def check(self) -> None:
        check_last_of(self, self.last_of, self.index, bool(self.masks))
        self.expect(flow.role_of(self.tensor) not in ("", "in"), "needs a flow.tensor that may be written")
        self.expect(is_tile_value(self.value), "stores a tile value")
        self.expect_access()


def check_last_of(op: Op, count: Int | None, index: SSAValue | None, is_masked: bool) -> None:
    legal = count is None or (index is not None and dtype_of(index) in ("i32", "i64") and not is_masked)
    op.expect(legal, "'last_of' needs an index of i32 or i64, and no mask")


@op_definition
class Constant(Value):
    name = "tile.constant"
    value = Field[Int](real=True)

    def wants_real(self) -> bool:
        return dtype_of(self.result) == "f32"

    def check(self) -> None:
        legal = dtype_of(self.result) in ("f32", "i32", "bool") and not shape_of(self.result)
        self.expect(legal, "is one f32, i32 or bool")


@op_definition
class Iota(Value):
    """`i * stride` along the result's one axis, as i32."""

    name = "tile.iota"
    stride = Field[Int](1)

    def check(self) -> None:
        self.expect(
            dtype_of(self.result) == "i32" and len(shape_of(self.result)) == 1, "is i32, with one axis"
        )


def check_map(op: Op, function: str) -> None:
    """The rules of `tile.map`, which `nest.map` shares."""
    types = [dtype_of(operand) for operand in op.operands]
    legal = primitive_is_legal(function, types, dtype_of(op.result))
    op.expect(legal, f"no primitive '{function}' makes {dtype_of(op.result)} of {types}")
    axes, used = set(shape_of(op.result)), {axis for operand in op.operands for axis in shape_of(operand)}
    op.expect(used <= axes if function == "broadcast" else used == axes, "must have its operands' axes")
    if function in ("shift_left", "shift_right"):
        op.expect(getattr(op.operands[1].owner, "name", "").endswith(".constant"), "shifts by a constant")


def check_reduce(
    op: Op, function: str, functions: tuple[str, ...], types: tuple[str, ...] = ("f32", "i32")
) -> None:
    (operand,) = op.operands
    op.expect(function in functions, f"the function is one of {', '.join(functions)}")
    op.expect(set(shape_of(op.result)) < set(shape_of(operand)), "reduces no axis")
    op.expect(dtype_of(op.result) == dtype_of(operand) in types, "only f32 and i32 reduce")


def check_one_axis_apart(op: Op, wide: SSAValue, narrow: SSAValue) -> None:
    """The rules of parts and joins."""
    op.expect(dtype_of(wide) == dtype_of(narrow) in ("f32", "i32"), "takes f32 or i32, and keeps it")
    wider, narrower = set(shape_of(wide)), set(shape_of(narrow))
    op.expect(narrower < wider and len(wider - narrower) == 1, "the shapes must differ by one axis")


@op_definition
class Map(Value):
    """A primitive element-wise function, or `cast`, `bitcast`, `sub_relu_cast` or `broadcast`."""

    name = "tile.map"
    arguments = var_operand_def(ValueType)
    function = Field[str]()

    def check(self) -> None:
        check_map(self, self.function)
        in_words = self.function in ("join_words", "low_word", "high_word")
        self.expect(not in_words, "an i64 is loaded and stored one word at a time")


@op_definition
class Reduce(Value):
    """`sum`, `max` or `min` over the axes that the result lacks."""

    name = "tile.reduce"
    input = operand_def(ValueType)
    function = Field[str]()

    def check(self) -> None:
        check_reduce(self, self.function, REDUCERS)


def check_scan(op: Op, result: SSAValue, source: SSAValue, function: str, axis: int) -> None:
    op.expect(function in REDUCERS, f"the function is one of {', '.join(REDUCERS)}")
    op.expect(dtype_of(result) == dtype_of(source) in ("f32", "i32"), "takes f32 or i32, and keeps it")
    op.expect(shape_of(result) == shape_of(source), "keeps its operand's axes")
    op.expect(0 <= axis < len(shape_of(source)), "has no such axis")


@op_definition
class Scan(Value):
    """The inclusive running `sum`, `prod`, `max` or `min` along the operand's axis of this number."""

    name = "tile.scan"
    input = operand_def(ValueType)
    function = Field[str]()
    axis = Field[int]()

    def check(self) -> None:
        check_scan(self, self.result, self.input, self.function, self.axis)


@op_definition
class Part(Value):
    """Position `index` along the axis that the result lacks.

    With `LAST`, that axis may have any size, and the result is garbage unless the tile is full along it.
    """

    name = "tile.part"
    input = operand_def(ValueType)
    index = Field[int]()

    def check(self) -> None:
        check_one_axis_apart(self, self.input, self.result)

    def check_in_place(self) -> None:
        exists = self.index == LAST or 0 <= self.index < _length(self, self.input, self.result)
        self.expect(exists, "has no such position")

    @property
    def position(self) -> Int:
        (along,) = set(shape_of(self.input)) - set(shape_of(self.result))
        size = next(axis.size for axis in axes_of(self) if symbol(axis.var) == along)
        return size - 1 if self.index == LAST else self.index


@op_definition
class Join(Value):
    """The operands side by side, along the axis that they lack."""

    name = "tile.join"
    parts = var_operand_def(ValueType)

    def check(self) -> None:
        self.expect(
            len({(dtype_of(part), shape_of(part)) for part in self.parts}) == 1, "needs parts of one type"
        )
        check_one_axis_apart(self, self.result, self.parts[0])

    def check_in_place(self) -> None:
        self.expect(len(self.parts) == _length(self, self.result, self.parts[0]), "needs a part a position")


def _length(op: Op, wide: SSAValue, narrow: SSAValue) -> int:
    (along,) = set(shape_of(wide)) - set(shape_of(narrow))
    axis = next(axis for axis in axes_of(op) if symbol(axis.var) == along)
    op.expect(axis.whole and isinstance(axis.size, int), "its axis must be whole, and of a fixed size")
    return int(axis.size)  # type: ignore[arg-type]


@op_definition
class Reindex(Value):
    """Picks from each row of the operand. Its last axis holds the row.

    The result has the operand's other axes, and some of its own. Its element `[i, j]` is at position
    `offset + i * strides[0] + j * strides[1]` of the row; the strides of the operand's axes are 0.
    """

    name = "tile.reindex"
    input = operand_def(ValueType)
    offset = Field[Int](0)
    strides = Field[Shape]()

    def check(self) -> None:
        source, axes = shape_of(self.input), shape_of(self.result)
        self.expect(dtype_of(self.input) == dtype_of(self.result) in ("f32", "i32"), "takes f32 or i32")
        self.expect(source and len(self.strides) == len(axes), "needs a row, and a stride for each axis")
        kept = {axis for axis, stride in zip(axes, self.strides, strict=True) if stride == 0}
        self.expect(kept.issuperset(source[:-1]), "must keep the operand's other axes, with strides of 0")


def check_gather(op: Op, result: SSAValue, table: SSAValue, positions: SSAValue) -> None:
    """The rules of `tile.gather`, which `nest.gather` shares."""
    same = dtype_of(table) == dtype_of(result) and BYTES[dtype_of(table)] in (2, 4)
    op.expect(same, "keeps the type of its table, which has 16 or 32 bits")
    op.expect(
        dtype_of(positions) == "i32" and shape_of(positions) == shape_of(result),
        "needs an i32 position for each element",
    )
    op.expect(len({*shape_of(table)} - {*shape_of(result)}) == 1, "its table must have one axis of its own")


@op_definition
class Gather(Value):
    """Picks along the whole axis that only the table has.

    Position `p` picks element `stride * (p + 1)`, or else the nearest: so a table whose first and last
    elements are a fill gives that for every position out of range.
    """

    name = "tile.gather"
    table = operand_def(ValueType)
    positions = operand_def(ValueType)
    stride = Field[int](1)

    def check(self) -> None:
        check_gather(self, self.result, self.table, self.positions)

    def check_in_place(self) -> None:
        own = {*shape_of(self.table)} - {*shape_of(self.result)}
        self.expect(all(axis.whole for axis in axes_of(self) if symbol(axis.var) in own), "needs whole rows")


def check_search(
    op: Op, result: SSAValue, words: Sequence[SSAValue], types: tuple[str, ...] = ("i32",)
) -> None:
    op.expect(len(words) in (2, 4), "takes a table and values, for each of one or two words")
    op.expect(dtype_of(result) == "i32" and {*map(dtype_of, words)} <= {*types}, "takes and gives i32")
    axis = shape_of(words[0])
    is_apart = len(axis) == 1 and axis[0] not in shape_of(result)
    op.expect(
        is_apart and all(shape_of(table) == axis for table in words[::2]), "a table has one axis, its own"
    )
    op.expect(all(shape_of(values) == shape_of(result) for values in words[1::2]), "keeps its values' axes")


@op_definition
class Search(Value):
    """For each value, how many entries of an ascending table are below it or, with `right`, not above it.

    The operands are the table and the values. A second such pair has their high words, which count first.
    """

    name = "tile.search"
    words = var_operand_def(ValueType)
    right = Field[bool](False)

    def check(self) -> None:
        check_search(self, self.result, self.words)


class Updates(Op):
    """The fields and rules that a scatter has with a result and with a destination."""

    function = Field[str]()
    start = Field[Int](0)

    def check(self) -> None:
        target, values, positions = self.operands
        self.expect(self.function in UPDATES, f"the function is one of {', '.join(UPDATES)}")
        self.expect(dtype_of(target) == dtype_of(values) in ("f32", "i32"), "takes f32 or i32")
        self.expect(all(result.type == target.type for result in self.results), "keeps its target's type")
        self.expect(dtype_of(positions) == "i32", "its positions are i32")


class UpdatesElements(Updates):
    typical = Field[Int](0)  # how many of the positions the profiler takes to be in the tile

    def check(self) -> None:
        super().check()
        own, others, positions = map(shape_of, self.operands)
        self.expect(positions == others, "needs a position for each value")
        is_alike = len(own) == len(others) in (1, 2) and own[:-1] == others[:-1] and own != others
        self.expect(is_alike, "has one axis or two, and its values differ from its target in the last")


class UpdatesRows(Updates):
    first = Field[Int](0)

    def check(self) -> None:
        super().check()
        own, others, positions = map(shape_of, self.operands)
        is_alike = len(own) == 2 and len(others) in (1, 2) and own[-1] == others[-1]
        self.expect(is_alike and len(positions) == 1, "takes a matrix, some rows for it, and a list")


@op_definition
class Scatter(Value, UpdatesElements):
    """The target, with the values applied in order, each at its position less `start` along the last axis.

    A position outside the tile is skipped.
    """

    name = "tile.scatter"
    target = operand_def(ValueType)
    values = operand_def(ValueType)
    positions = operand_def(ValueType)


@op_definition
class UpdateRows(Value, UpdatesRows):
    """The target, with one row or several applied in order, each at its position less `start`.

    The positions are those of a list from `first` on, and must be in the tile.
    """

    name = "tile.update_rows"
    target = operand_def(ValueType)
    values = operand_def(ValueType)
    positions = operand_def(ValueType)


class Filters(Op):
    start = Field[Int](0)
    count = Field[Int](0)

    def check(self) -> None:
        values, keys = (*self.results, *self.operands[:-1]), self.operands[-1]
        types = {(dtype_of(value), shape_of(value)) for value in values}
        types.add((dtype_of(keys).replace("bool", "i32"), shape_of(keys)))
        self.expect(types == {("i32", shape_of(self.operands[0])[-1:] or None)}, "takes i32 along one axis")


@op_definition
class Filter(Value, Filters):
    """The values whose keys are among the `count` numbers from `start` on, or are true, as a list.

    They come first, and garbage follows. `flow.read` finds how many they are at `LENGTH_AT`.
    """

    name = "tile.filter"
    values = operand_def(ValueType)
    keys = operand_def(ValueType)


def check_words(op: Op) -> None:
    """The rules for the operands of `tile.sort`, which `nest.sort` shares."""
    types = [dtype_of(word) for word in op.operands]
    legal = types in (*([dtype] for dtype in (*FLOATS, "i32")), ["i32", "i32"])
    op.expect(
        legal and len(set(map(shape_of, op.operands))) == 1, "takes a float, or one or two words of i32"
    )


def check_by_rows(op: Op, positions: SSAValue, operand: SSAValue) -> None:
    """The positions have the operand's rows, and one position in each or an axis of them."""
    own = shape_of(positions)
    op.expect(dtype_of(positions) == "i32" and shape_of(operand), "needs rows, and positions of i32")
    op.expect(shape_of(operand)[:-1] in (own, own[:-1]), "must have all but the last axis of its operand")


def check_rank(op: Op, result: SSAValue, keys: SSAValue, positions: SSAValue) -> None:
    check_by_rows(op, result, keys)
    legal = (dtype_of(keys), dtype_of(positions), shape_of(positions)) == ("f32", "i32", shape_of(keys)[-1:])
    op.expect(legal, "takes f32 keys, and an i32 for each position of a row")


def check_pick(op: Op, result: SSAValue, table: SSAValue, positions: SSAValue) -> None:
    check_by_rows(op, positions, table)
    same = dtype_of(table) == dtype_of(result) and BYTES[dtype_of(table)] in (2, 4)
    op.expect(
        same and shape_of(result) == shape_of(positions), "gives 16 or 32 bits of its table for each position"
    )


@op_definition
class Sort(Value):
    """The positions of the first elements of each row in stable order, as for `nest.sort`."""

    name = "tile.sort"
    words = var_operand_def(ValueType)
    descending = Field[bool](False)

    def check(self) -> None:
        check_words(self)
        check_by_rows(self, self.result, self.words[0])


@op_definition
class Rank(Value):
    """Where each row's largest keys are, in stable order. None may be NaN, -0 or subnormal.

    `positions` must be the iota of a row.
    """

    name = "tile.rank"
    keys = operand_def(ValueType)
    positions = operand_def(ValueType)

    def check(self) -> None:
        check_rank(self, self.result, self.keys, self.positions)


@op_definition
class Pick(Value):
    """The elements at some positions of each row, which must be inside it."""

    name = "tile.pick"
    table = operand_def(ValueType)
    positions = operand_def(ValueType)

    def check(self) -> None:
        check_pick(self, self.result, self.table, self.positions)


TILE = Dialect(
    "tile",
    [
        Axis,
        Load,
        Store,
        Constant,
        Iota,
        Map,
        Reduce,
        Scan,
        Part,
        Join,
        Reindex,
        Gather,
        Search,
        Scatter,
        UpdateRows,
        Filter,
        Sort,
        Rank,
        Pick,
    ],
)
