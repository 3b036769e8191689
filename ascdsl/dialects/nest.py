"""Loop nests over whole tensors, in the spirit of `linalg.generic`: what each element is, with no tiles yet.

    nest.generic {
      nest.iterator (var="m", extent=M)
      nest.iterator (var="n", extent=N, kind="reducing")
      %x = nest.load %input : f32[m, n] (at=N * m + n)
      %top = nest.reduce %x : f32[m] (function="max")
      %shifted = nest.map %x, %top : f32[m, n] (function="sub")
      nest.store %output, %shifted (at=N * m + n)
    }

A value's shape lists, in alphabetical order, the iterators that it depends on. A store runs over the
iterators of its value and its address. Addresses count elements, and are affine in the iterators. Helpers
such as `axes_of` call the iterators of a value its axes.

A load of a parameter gives what it held when the kernel started, and a load of a workspace tensor gives
what the stores to it leave. So loads are pure, and the pass `fuse` finds an order that keeps this true.
"""

from __future__ import annotations

from collections.abc import Iterable
from functools import lru_cache
from typing import ClassVar, cast

from xdsl.ir import Block, Dialect, Operation, SSAValue
from xdsl.irdl import (
    operand_def,
    opt_operand_def,
    region_def,
    result_def,
    traits_def,
    var_operand_def,
    var_result_def,
)
from xdsl.traits import MemoryWriteEffect, NoTerminator, Pure, RecursiveMemoryEffect

from ascdsl.dialects import flow, tile
from ascdsl.dialects.base import (
    Field,
    Op,
    Shape,
    ValueType,
    Within,
    dtype_of,
    op_definition,
    shape_of,
    value_type,
    walk,
)
from ascdsl.dtypes import BYTES, FLOATS, INTEGERS
from ascdsl.symbolic.expr import Int, divide, symbol, symbols

Axes = frozenset[str]  # names of iterators

KINDS = {
    "parallel": "its tiles may go to different cores",
    "reducing": "a reduction runs along it: on one core, or on several that then combine their results",
    "inner": "it runs within the rows of a reduction over other iterators, as a slice of a norm does",
    "scanning": "a `nest.scan` runs along it",
    "sequential": "one core takes its positions in order, one at a time",
    "whole": "every tile holds all of it",
}
ARRANGEMENTS = ("padded", "contiguous", "transposed", "square")
CROSSINGS = ("resident", "streamed", "split", "sorted", "cube")
TAKES = ("each", "all", "short", "long")  # see the pass `balance-segments`
COMBINERS = {"sum": "add", "prod": "mul", "max": "maximum", "min": "minimum"}


def axes_of(value: SSAValue) -> Axes:
    return _names(shape_of(value))


@lru_cache(maxsize=1024)
def _names(shape: Shape) -> Axes:
    return frozenset().union(*map(symbols, shape))


def over(dtype: str, axes: Iterable[str]) -> ValueType:
    return value_type(dtype, [symbol(axis) for axis in sorted(axes)])


@op_definition
class Generic(flow.RegionOp):
    """Its body declares the iterators, outermost in memory first, and then computes and stores.

    Until it is `fused`, only the kinds sequential and whole mean anything. From then on the nest
    runs as written, and those of one `launch` must be independent.

    The other fields describe a variant: one way to run a nest, which applies where `condition` holds.
    docs/architecture.md explains them.
    """

    name = "nest.generic"
    WITHIN: ClassVar[Within] = Within.HOST
    fused = Field[bool](False)
    launch = Field[int](0)
    phase = Field[int](0)  # within that launch
    why = Field[str]("")  # why it cannot be part of an earlier launch
    when = Field[Int](1)  # it runs only where this holds
    usual = Field[bool](False)  # only its usual variants are wanted, which surely fit
    panels = Field[str]("")  # the `nest.panels` that it runs in
    segments = Field[str]("")  # the `nest.segments` that it runs in
    takes = Field[str]("each")  # which of those segments
    chunk_rows = Field[Int](0)  # a segment of up to so many rows is never long
    variant = Field[str]("")  # a title, for people
    task = Field[str]("")  # a title for this part of a variant that has several
    condition = Field[Int](1)
    arrangement = Field[str]("padded")
    crossing = Field[str]("resident")
    on_chip = Field[tuple[str, ...]](())  # the iterators as a tile is laid out; the last runs along the lanes
    lanes = Field[tuple[str, ...]](())  # further ones that run along the lanes, in values that lack the last
    held = Field[tuple[str, ...]](())  # those of which every tile holds all
    single = Field[tuple[str, ...]](())  # those of which a tile holds one position, so they are not its axes
    long = Field[bool](False)  # its rows are long enough for a call and a burst each
    owned = Field[bool](False)  # each core takes the positions whose index names a row of its own
    rows = Field[str]("")  # in a contiguous arrangement, the iterator along which rows follow each other
    # What the host has chosen for it.
    fits = Field[str]("")  # the `flow.define` that says whether tiles of some sizes fit on chip
    aligned = Field[Int](0)  # whether rows go without padding
    effort = Field[tuple[Int, Int]]((0, 0))  # estimates of its vector cycles, and of its bytes from HBM
    chunks = Field[Int](1)  # how many cores share one reduction
    cores = Field[Int](0)
    slots = Field[tuple[Int, Int]]((1, 1))  # for the buffers of loads, and of stores

    @property
    def iterators(self) -> list[Iterator]:
        return [op for op in self.body.ops if isinstance(op, Iterator)]

    @property
    def stores(self) -> list[Store]:
        return [op for op in self.body.ops if isinstance(op, Store)]

    @property
    def has_loop(self) -> bool:
        return any(isinstance(op, Loop) for op in self.body.ops)

    def check(self) -> None:
        self.expect(self.arrangement in ARRANGEMENTS, f"the arrangement is one of {', '.join(ARRANGEMENTS)}")
        self.expect(self.crossing in CROSSINGS, f"the crossing is one of {', '.join(CROSSINGS)}")
        self.expect(self.takes in TAKES, f"it takes one of {', '.join(TAKES)}")
        names = {op.var for op in self.iterators}
        self.expect(sorted(self.on_chip) == sorted(names & {*self.on_chip}), "'on_chip' lists iterators")
        self.expect(
            {*self.lanes, *self.held, *self.single, self.rows} - {""} <= {*self.on_chip},
            "names an iterator that is not on chip",
        )
        self.expect(not self.body.args, "its region takes no arguments")
        self.expect(
            self.variant or isinstance(self.parent_op(), flow.Kernel), "only a variant stands in a branch"
        )


@op_definition
class Choice(flow.RegionOp):
    """The variants of one nest, of which the host is to take one. If none fits, it runs what is in `else`."""

    name = "nest.choice"
    WITHIN: ClassVar[Within] = Within.HOST
    REGIONS: ClassVar[tuple[str, ...]] = ("", "else")
    else_region = region_def("single_block")

    @property
    def otherwise(self) -> Block:
        return self.regions[1].block

    @property
    def variants(self) -> list[Generic]:
        return [op for op in self.body.ops if isinstance(op, Generic)]

    def check(self) -> None:
        variants = self.variants
        self.expect(variants and len(variants) == len(self.body.ops), "holds one or more nest.generic")
        self.expect(all(variant.variant for variant in variants), "each of its nests must be a variant")


@op_definition
class Iterator(flow.Binding):
    """A loop over `0..extent-1`, of one of the `KINDS`. `size` is its count in a full tile, once chosen."""

    name = "nest.iterator"
    WITHIN: ClassVar[Within] = Within.NEST
    extent = Field[Int]()
    kind = Field[str]("parallel")
    size = Field[Int | None](None)

    def check(self) -> None:
        self.expect(self.kind in KINDS, f"the kind is one of {', '.join(KINDS)}")
        self.expect(isinstance(self.parent_op(), Generic), "must stand directly in a nest.generic")
        if self.kind == "whole" and not (nest_of(self).variant or nest_of(self).has_loop):
            self.expect(isinstance(self.extent, int) and self.extent > 0, "needs a fixed extent to be whole")


class NestOp(Op):
    WITHIN: ClassVar[Within] = Within.NEST

    def check_iterators(self, names: Axes) -> None:
        """`names` are the nest's iterators."""
        self.expect(not any(symbols(value) & names for value in self.expressions()), "cannot use an iterator")

    def expect_affine(self, values: Iterable[Int], names: Axes) -> Axes:
        """The iterators that these use."""
        used: set[str] = set()
        for value in values:
            for name in symbols(value) & names:
                stride, rest = divide(value, symbol(name))
                self.expect(
                    not symbols(stride) & names and name not in symbols(rest), f"is not affine in {name}"
                )
                used.add(name)
        return frozenset(used)

    def kind_of(self, name: str) -> str:
        """Empty if the nest has no such iterator."""
        return next((op.kind for op in nest_of(self).iterators if op.var == name), "")


def nest_of(op: Operation) -> Generic:
    while not isinstance(op, Generic):
        op = op.parent_op()  # type: ignore[assignment]
    return op


class Value(NestOp):
    traits = traits_def(Pure())
    value_result = result_def(ValueType)

    def verify_(self) -> None:
        self.expect(not any(map(flow.role_of, self.operands)), "its operands must be values of the nest")
        super().verify_()


class Access(NestOp):
    """An element of a tensor, at the address `at`.

    With an index tensor, `row_stride` times that tensor's element at `index_at` is added. An index outside
    `0..rows-1` reads `fill`, or skips the write. So does an element for which one of the `masks`, each a
    position and a limit, is outside `0..limit-1`. A load's index may be an i32 value of the nest instead, and
    `index_at` is then where that would lie, were it stored.

    A tensor of i64, or of a 16-bit type, may be read and written as i32.
    """

    at = Field[Int](0)
    index_at = Field[Int](0)
    rows = Field[Int | None](None)
    row_stride = Field[Int](0)
    page = Field[tuple[Int, Int] | None](None)  # if rows come in pages: how many each has, and its stride
    masks = Field[tuple[tuple[Int, Int], ...]](())

    @property
    def element(self) -> SSAValue:
        """What is loaded or stored."""
        return self.result if self.results else self.operands[1]

    @property
    def addresses(self) -> Shape:
        """All that may depend on iterators."""
        return (
            self.at,
            *[self.index_at] * (self.rows is not None),
            *(position for position, _ in self.masks),
        )

    @property
    def place(self) -> tuple[object, ...]:
        """Equal for two accesses that touch the same element at each point of the nest."""
        tensors = [operand for operand in self.operands if operand is not self.element or self.results]
        return (
            *tensors,
            dtype_of(self.element),
            self.at,
            self.index_at,
            self.rows,
            self.row_stride,
            self.page,
            self.masks,
        )

    def expect_access(self, dtype: str, index: SSAValue | None, as_bits: bool = False) -> None:
        stored = dtype_of(self.operands[0])
        as_words = dtype == "i32" and BYTES[stored] in (2, 8)
        self.expect(
            (stored in tile.PACKED and dtype == "bool") if as_bits else stored == dtype or as_words,
            "the element types differ",
        )
        self.expect((index is None) == (self.rows is None), "an index tensor and 'rows' go together")
        readable = index is None or (
            flow.role_of(index) in ("in", "workspace") and dtype_of(index) in INTEGERS
        )
        readable |= (
            bool(self.results) and index is not None and not flow.role_of(index) and dtype_of(index) == "i32"
        )
        self.expect(readable, "an index is an input or a workspace tensor of integers")

    def used_iterators(self, names: Axes) -> Axes:
        steps = (self.row_stride, *(self.page or ()))
        limits = (self.rows or 0, *steps, getattr(self, "fill", 0), *(n for _, n in self.masks))
        self.expect(not any(symbols(limit) & names for limit in limits), "only addresses may use iterators")
        if getattr(self, "combine", "") or (getattr(self, "fresh", False) and self.rows is not None):
            in_turn = map(self.kind_of, symbols(self.index_at) & names)
            self.expect("whole" not in in_turn, "an update's indices come in turn, so they cannot be whole")
        return self.expect_affine(self.addresses, names)


@op_definition
class Load(Access):
    """With `bits` ("lsb" or "msb" first) it reads bools from the bytes of u8 or i32. Addresses count bits.

    A `fresh` load instead sees what has been stored so far. Outside a variant, it may only read what an
    update is about to overwrite, as `expand-updates` shows.
    """

    name = "nest.load"
    traits = traits_def(Pure())
    tensor = operand_def(ValueType)
    index = opt_operand_def(ValueType)
    loaded = result_def(ValueType)
    fill = Field[Int](0, real=True)
    bits = Field[str]("")
    gaps = Field[int](0)  # as for `tile.load`
    strip = Field[Int | None](None)  # as for `tile.matrix`; only a product's operand has one
    apart = Field[bool](False)  # no store of the kernel touches what it reads
    once = Field[bool](False)  # the kernel reads these bytes only here
    fresh = Field[bool](False)
    before_chunk = Field[str]("")  # along this iterator it reads `fill` from the core's own chunk on

    def wants_real(self) -> bool:
        return dtype_of(self.result) in FLOATS

    def check(self) -> None:
        self.expect(flow.role_of(self.tensor) not in ("", "out"), "needs a flow.tensor that holds something")
        self.expect(self.bits in ("", "lsb", "msb"), "the bits come 'lsb' or 'msb' first")
        users = {use.operation.name for use in self.result.uses}
        self.expect(self.strip is None or users <= {"nest.product"}, "only a product can read by strips")
        self.expect(not self.bits or not (self.index or self.masks), "bits are read with no index or mask")
        self.expect(
            isinstance(self.parent_op(), Generic | Loop), "must stand in a nest.generic or a nest.loop"
        )
        self.expect_access(dtype_of(self.result), self.index, bool(self.bits))

    def check_iterators(self, names: Axes) -> None:
        self.expect(self.used_iterators(names) == axes_of(self.result), "must have its address's iterators")
        if self.index and not flow.role_of(self.index):
            self.expect(
                symbols(self.index_at) & names == axes_of(self.index), "must have its index's iterators"
            )
        if self.fresh and not (nest_of(self).variant or nest_of(self).has_loop):
            update = self.result.get_user_of_unique_use()
            store = update.result.get_user_of_unique_use() if isinstance(update, Map) else None
            legal = isinstance(store, Store) and store.place == self.place
            self.expect(legal, "a fresh load needs one nest.map that is stored to the same place")


@op_definition
class Store(Access):
    """With `combine` (one of `COMBINERS`), the value is combined with what is there, as often as it comes.

    But for its index, a store's address must differ for each element. Stores to one tensor must not overlap,
    unless they have different `turn`s, which run in ascending order. Where an index repeats a row, any of the
    values may stay. With `last_of`, the last does: the index tensor has that many elements, in their order.
    """

    name = "nest.store"
    traits = traits_def(MemoryWriteEffect())
    tensor = operand_def(ValueType)
    value = operand_def(ValueType)
    index = opt_operand_def(ValueType)
    combine = Field[str]("")
    turn = Field[int](0)
    last_of = Field[Int | None](None)
    chunk_stride = Field[Int](0)  # in a nest that cores share, each chunk stores this far after the last

    def check(self) -> None:
        self.expect(flow.role_of(self.tensor) not in ("", "in"), "needs a flow.tensor that may be written")
        self.expect(not flow.role_of(self.value), "stores a value of the nest")
        self.expect(
            isinstance(self.parent_op(), Generic | Loop), "must stand in a nest.generic or a nest.loop"
        )
        self.expect_access(dtype_of(self.value), self.index)
        tile.check_last_of(self, self.last_of, self.index, bool(self.masks))
        if self.combine:
            legal = flow.role_of(self.tensor) == "inout" and dtype_of(self.tensor) in ("f32", "i32")
            self.expect(
                legal and self.combine in COMBINERS,
                "combines by sum, prod, max or min, in an inout of f32 or i32",
            )

    def check_iterators(self, names: Axes) -> None:
        used = self.used_iterators(names)
        self.expect(self.combine or axes_of(self.value) <= used, "several elements would go to one address")


@op_definition
class Constant(Value):
    name = "nest.constant"
    value = Field[Int](real=True)

    def wants_real(self) -> bool:
        return dtype_of(self.result) == "f32"

    def check(self) -> None:
        legal = dtype_of(self.result) in ("f32", "i32", "bool") and not shape_of(self.result)
        self.expect(legal, "is one f32, i32 or bool")


@op_definition
class Iota(Value):
    """The value of `at`, which is affine in one iterator, as i32."""

    name = "nest.iota"
    at = Field[Int]()

    def check_iterators(self, names: Axes) -> None:
        used = self.expect_affine([self.at], names)
        self.expect(len(used) == 1 and self.result.type == over("i32", used), "is i32, along one iterator")


@op_definition
class Map(Value):
    """A primitive element-wise function, or `cast`, `bitcast`, `sub_relu_cast` or `broadcast`.

    Until `lower-i64`, `join_words` makes an i64 of its words, and `low_word` and `high_word` give them.
    """

    name = "nest.map"
    arguments = var_operand_def(ValueType)
    function = Field[str]()

    def check(self) -> None:
        tile.check_map(self, self.function)


@op_definition
class Reduce(Value):
    """`sum`, `prod`, `max`, `min` or `sum_high` over the iterators that the result lacks.

    A `sum` of i32 wraps, and `sum_high` is the high word of the exact sum. Until `lower-i64`, a `prod` may
    be of i64.
    """

    name = "nest.reduce"
    input = operand_def(ValueType)
    function = Field[str]()

    @property
    def reduced(self) -> Axes:
        return axes_of(self.input) - axes_of(self.result)

    def check(self) -> None:
        special = ("sum_high",) if dtype_of(self.result) == "i32" else ("sum_error",) * _in_combine(self)
        types = ("f32", "i32", *["i64"] * (self.function == "prod"))
        tile.check_reduce(self, self.function, (*COMBINERS, *special), types)


def _in_combine(op: Op) -> bool:
    return isinstance(fold := op.parent_op(), Fold) and op.parent is fold.combine


@op_definition
class Count(Value):
    """In the `piece` of a `nest.fold`: how many elements the piece has in each row, as f32."""

    name = "nest.count"

    def check(self) -> None:
        self.expect(
            isinstance(fold := self.parent_op(), Fold) and self.parent is fold.piece, "must be in a piece"
        )
        self.expect(self.result.type == value_type("f32"), "is one f32")


@op_definition
class Fold(NestOp, flow.Binding):
    """A reduction whose rows may come in pieces, with a state of several values.

    `piece` gives the state of any stretch of the operand's rows, and `init` is that of an empty one.
    `combine` takes states that lie along an iterator of its own, `var`, and reduces them to one; its
    `nest.reduce (function="sum_error")` is what rounding loses of a sum. `finish` makes the results of the
    state of whole rows.
    """

    name = "nest.fold"
    traits = traits_def(Pure(), NoTerminator())
    REGIONS: ClassVar[tuple[str, ...]] = ("piece", "combine", "finish")
    input = operand_def(ValueType)
    totals = var_result_def(ValueType)
    piece_region = region_def("single_block")
    combine_region = region_def("single_block")
    finish_region = region_def("single_block")
    init = Field[Shape](real=True)

    @property
    def piece(self) -> Block:
        return self.regions[0].block

    @property
    def combine(self) -> Block:
        return self.regions[1].block

    @property
    def finish(self) -> Block:
        return self.regions[2].block

    @property
    def reduced(self) -> Axes:
        return axes_of(self.input) - axes_of(self.result)

    def check(self) -> None:
        state = flow.yielded(self.piece)
        self.expect(flow.same_types(self.operands, self.piece.args), "'piece' takes the operand")
        self.expect(
            state and len(self.init) == len(state) == len(self.combine.args), "the states differ in length"
        )
        self.expect(
            flow.same_types(state, flow.yielded(self.combine), self.finish.args), "the states differ in type"
        )
        self.expect(
            self.results and flow.same_types(self.results, flow.yielded(self.finish)),
            "'finish' gives the results",
        )
        self.expect(
            len({shape_of(value) for value in (*state, *self.results)}) == 1, "has one state for each row"
        )
        self.expect(axes_of(self.result) < axes_of(self.input), "reduces no iterator")
        self.expect(isinstance(self.parent_op(), Generic), "must stand directly in a nest.generic")
        stacked = [over(dtype_of(part), axes_of(part) | {self.var}) for part in state]
        self.expect(list(self.combine.arg_types) == stacked, f"'combine' takes the states along '{self.var}'")
        for block, reduced in ((self.piece, self.reduced), (self.combine, {self.var}), (self.finish, None)):
            for op in walk(block):
                op.expect(
                    isinstance(op, Constant | Count | Map | Reduce | flow.Yield),
                    "cannot stand in a nest.fold",
                )
                op.expect(not isinstance(op, Reduce) or op.reduced == reduced, "reduces the wrong iterators")
                own = all(value.owner is block or value.owner.parent is block for value in op.operands)
                op.expect(own, "in a nest.fold, an operand must come from the same region")


@op_definition
class Scan(Value):
    """The inclusive running `sum`, `prod`, `max` or `min` along an iterator. Until `lower-i64`, also of i64.

    In a nest that cores share, it runs through the core's own chunk and goes on from `start`.
    """

    name = "nest.scan"
    input = operand_def(ValueType)
    start = opt_operand_def(ValueType)
    function = Field[str]()
    along = Field[str]()

    def check(self) -> None:
        dtype, rows = dtype_of(self.result), axes_of(self.input) - {self.along}
        self.expect(self.function in COMBINERS, "the function is sum, prod, max or min")
        self.expect(
            self.input.type == self.result.type and dtype in ("f32", "i32", "i64"), "keeps f32 or i32"
        )
        self.expect(self.along in axes_of(self.input), "must run along an iterator of its operand")
        if self.start:
            legal = nest_of(self).task and self.start.type == over(dtype, rows)
            self.expect(legal, "only a stage of a split variant has a start, with one number for each row")


@op_definition
class Search(Value):
    """As `tile.search`, and until `lower-i64` also among i64. It reduces its table's one iterator."""

    name = "nest.search"
    words = var_operand_def(ValueType)
    right = Field[bool](False)

    @property
    def input(self) -> SSAValue:
        return self.words[1]

    @property
    def reduced(self) -> Axes:
        return axes_of(self.words[0])

    def check(self) -> None:
        tile.check_search(self, self.result, self.words, ("i32", "i64"))


@op_definition
class Carry(NestOp):
    """A recurrence along a sequential iterator. Each result is a carried value after each step.

    The body takes the values that the step before left, or else the operands, and yields the next. They
    have the results' types. What the body reduces must be whole.
    """

    name = "nest.carry"
    traits = traits_def(Pure(), NoTerminator())
    REGIONS: ClassVar[tuple[str, ...]] = ("",)
    initial = var_operand_def(ValueType)
    steps = var_result_def(ValueType)
    region = region_def("single_block")
    along = Field[str]()

    def check(self) -> None:
        agree = flow.same_types(self.results, self.body.args, flow.yielded(self.body))
        self.expect(
            self.results and agree, "its arguments, yielded values and results must have the same types"
        )
        self.expect(isinstance(self.parent_op(), Generic), "must stand directly in a nest.generic")
        self.expect(len(self.operands) == len(self.results), "needs an operand for each result")
        for first, steps in zip(self.operands, self.results, strict=True):
            fits = self.along in axes_of(steps) and axes_of(first) <= axes_of(steps) - {self.along}
            self.expect(fits and not flow.role_of(first), "an operand is a result without its iterator")
            self.expect(dtype_of(first) == dtype_of(steps) in ("f32", "i32"), "carries f32 or i32")

    def check_iterators(self, names: Axes) -> None:
        self.expect(self.kind_of(self.along) == "sequential", f"'{self.along}' must be sequential")
        for op in walk(self.body):
            op.expect(
                not isinstance(op, Scan | Search | Sort | Fold | Reindex), "cannot stand in a nest.carry"
            )
            if isinstance(op, Reduce):
                op.expect(
                    {*map(self.kind_of, op.reduced)} == {"whole"},
                    "in a nest.carry, reduces only whole iterators",
                )


@op_definition
class Loop(NestOp, flow.Counted):
    """As `tensor.loop`. Its name is no iterator, but a number that addresses and constants may use.

    A nest with loops runs as it is written, each tile by itself, so its iterators are parallel or whole.
    Loads and stores may stand in a loop, and a `fresh` load sees all that its tile has stored before it.
    """

    name = "nest.loop"
    traits = traits_def(RecursiveMemoryEffect())
    initial = var_operand_def(ValueType)
    final = var_result_def(ValueType)

    def check(self) -> None:
        agree = flow.same_types(self.operands, self.body.args, flow.yielded(self.body), self.results)
        self.expect(agree, "its operands, arguments, yielded values and results must have the same types")
        self.expect({*map(dtype_of, self.results)} <= {"f32", "i32"}, "carries f32 or i32")
        self.expect(not any(map(flow.role_of, self.operands)), "its operands must be values of the nest")

    def check_iterators(self, names: Axes) -> None:
        super().check_iterators(names)
        generic = nest_of(self)
        self.expect(generic.fused, "its nest must be fused")
        self.expect({*map(self.kind_of, names)} <= {"parallel", "whole"}, "needs parallel or whole iterators")
        is_alone = (
            generic.variant or sum(isinstance(op, Generic) for op in flow.kernel_of(self).body.ops) == 1
        )
        self.expect(is_alone, "its nest must be the only one of its kernel")
        for op in self.body.ops:
            legal = Access | Constant | Iota | Map | Reduce | Scan | Loop | flow.Yield
            op.expect(isinstance(op, legal), "cannot stand in a nest.loop")


@op_definition
class Part(Value):
    """Position `index` along the whole iterator that the result lacks."""

    name = "nest.part"
    input = operand_def(ValueType)
    index = Field[int]()

    def check(self) -> None:
        tile.check_one_axis_apart(self, self.input, self.result)

    def check_iterators(self, names: Axes) -> None:
        self.expect(0 <= self.index < _length(self, self.input, self.result), "has no such position")


@op_definition
class Join(Value):
    """The operands side by side, along the whole iterator that they lack."""

    name = "nest.join"
    parts = var_operand_def(ValueType)

    def check(self) -> None:
        self.expect(len({part.type for part in self.parts}) == 1, "needs parts of one type")
        tile.check_one_axis_apart(self, self.result, self.parts[0])

    def check_iterators(self, names: Axes) -> None:
        self.expect(len(self.parts) == _length(self, self.result, self.parts[0]), "needs a part a position")


def _length(op: Op, wide: SSAValue, narrow: SSAValue) -> int:
    along = next(each for each in nest_of(op).iterators if each.var in axes_of(wide) - axes_of(narrow))
    op.expect(along.kind == "whole" and isinstance(along.extent, int), f"'{along.var}' must be whole")
    return cast(int, along.extent)


@op_definition
class Reindex(Value):
    """The operand at position `at` along the iterator `along`: a row that is computed once and read often."""

    name = "nest.reindex"
    input = operand_def(ValueType)
    along = Field[str]()
    at = Field[Int]()

    def check(self) -> None:
        self.expect(dtype_of(self.input) == dtype_of(self.result) in ("f32", "i32"), "takes f32 or i32")
        self.expect(self.along in axes_of(self.input), "must read along an iterator of its operand")

    def check_iterators(self, names: Axes) -> None:
        rows, own = axes_of(self.input) - {self.along}, self.expect_affine([self.at], names)
        self.expect(self.kind_of(self.along) != "whole", "a whole iterator is read with nest.part")
        self.expect(self.along not in own, "needs another iterator for its result")
        self.expect(not rows & own and rows | own == axes_of(self.result), "must stay within each row")


@op_definition
class Gather(Value):
    """As `tile.gather`. A variant that holds a table on chip has it in place of a load by an index."""

    name = "nest.gather"
    table = operand_def(ValueType)
    positions = operand_def(ValueType)
    stride = Field[int](1)

    def check(self) -> None:
        tile.check_gather(self, self.result, self.table, self.positions)

    def check_iterators(self, names: Axes) -> None:
        (along,) = axes_of(self.table) - axes_of(self.result)
        self.expect(self.kind_of(along) == "whole", f"'{along}' must be whole")


@op_definition
class Scatter(Value):
    """The target, with each value applied at its position `along` an iterator, unless that is out of range.

    Values and positions run along one iterator that the target lacks, and are applied in its order.
    """

    name = "nest.scatter"
    target = operand_def(ValueType)
    values = operand_def(ValueType)
    positions = operand_def(ValueType)
    function = Field[str]()
    along = Field[str]()

    @property
    def reduced(self) -> Axes:
        return axes_of(self.values) - axes_of(self.target)

    def check(self) -> None:
        axes, own = axes_of(self.target), axes_of(self.values)
        self.expect(self.function in tile.UPDATES, f"the function is one of {', '.join(tile.UPDATES)}")
        self.expect(self.target.type == self.result.type, "keeps its target's type")
        self.expect(dtype_of(self.target) == dtype_of(self.values) in ("f32", "i32"), "takes f32 or i32")
        self.expect(
            axes - own == {self.along} and len(self.reduced) == 1,
            f"its values must have its target's iterators, with another for '{self.along}'",
        )
        legal = dtype_of(self.positions) == "i32" and self.reduced <= axes_of(self.positions) <= own
        self.expect(legal, "its positions are i32, and run along its values")
        self.expect(isinstance(self.parent_op(), Generic), "must stand directly in a nest.generic")


@op_definition
class Sort(Value):
    """Puts rows in stable order `along` an iterator, and gives one `word` of their first elements.

    With no `word` it gives their positions. An element is a float or an i32, or the two words of an i64, the
    low one first. The result has an iterator of its own, which it may lack if it has only the first element.
    """

    name = "nest.sort"
    words = var_operand_def(ValueType)
    along = Field[str]()
    descending = Field[bool](False)
    word = Field[int | None](None)

    @property
    def input(self) -> SSAValue:
        return self.words[0]

    @property
    def ranks(self) -> Axes:
        """The result's own iterator, if it has one."""
        return axes_of(self.result) - axes_of(self.input)

    @property
    def ordering(self) -> tuple[object, ...]:
        """Equal for two ops that give parts of one sort."""
        return *self.words, self.along, self.descending, self.ranks

    def check(self) -> None:
        tile.check_words(self)
        self.expect(self.word in (None, *range(len(self.words))), "has no such word")
        dtype = "i32" if self.word is None else dtype_of(self.input)
        self.expect(dtype_of(self.result) == dtype, f"the result must be of {dtype}")
        in_rows = axes_of(self.input) - axes_of(self.result) == {self.along} and len(self.ranks) < 2
        self.expect(in_rows, f"must have its operand's iterators, with at most one other for '{self.along}'")

    def check_iterators(self, names: Axes) -> None:
        self.expect("whole" not in map(self.kind_of, (self.along, *self.ranks)), "its rows cannot be whole")


NEST = Dialect(
    "nest",
    [
        Generic, Choice, Iterator, Load, Store, Constant, Iota, Map, Reduce, Count, Fold, Scan, Carry, Loop,
        Part, Join, Reindex, Gather, Scatter, Search, Sort,
    ],
)  # fmt: skip
