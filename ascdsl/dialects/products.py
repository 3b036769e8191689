"""Matrix products at the nest level and at the tile level.

A product's nest has two loads, a `nest.product`, perhaps a bias to add, and its stores. `nest.panels` deals
its tiles to the blocks, each of which is a cube core with its two vector cores. A second nest may run on the
same panels, on those vector cores, and pass its values to or from the cube core through a ring of slots in
the workspace.
"""

from __future__ import annotations

from typing import ClassVar, NamedTuple

from xdsl.irdl import operand_def, result_def, traits_def
from xdsl.traits import MemoryReadEffect, MemoryWriteEffect

from ascdsl.dialects import cube, flow, nest
from ascdsl.dialects.base import Field, Op, ValueType, Within, dtype_of, op_definition, ops, shape_of
from ascdsl.dialects.nest import Axes, axes_of
from ascdsl.dtypes import SUMMED_IN
from ascdsl.symbolic.expr import Int, constant, divide, symbol

RINGS = ("", "operand", "result")


@op_definition
class Product(nest.Value):
    """The sum along one iterator of the products of two loads.

    The left one may run along `rows`, and the right one along `columns`. Any other iterator is a batch. Each
    load has neighbours in memory along one of its two, or else one of them has a single position.

    The left one may be the constant 1 instead, which sums the other's rows, and the right one the constant 0.
    """

    name = "nest.product"
    left = operand_def(ValueType)
    right = operand_def(ValueType)
    rows = Field[str]()
    columns = Field[str]()
    along = Field[str]()

    @property
    def loads(self) -> list[nest.Load]:
        return [op for operand in self.operands if isinstance(op := operand.owner, nest.Load)]

    def check(self) -> None:
        left, right = map(dtype_of, self.operands)
        self.expect(
            left == right and SUMMED_IN.get(left) == dtype_of(self.result), "the element types do not agree"
        )
        for operand, number in zip(self.operands, (1, 0), strict=True):
            is_load = isinstance(op := operand.owner, nest.Load) and not (op.masks or op.bits)
            is_constant = isinstance(op, nest.Constant) and constant(op.value) == number
            self.expect(is_load or is_constant, "takes two loads with no mask")

    def check_iterators(self, names: Axes) -> None:
        own, result = {self.rows, self.columns, self.along}, axes_of(self.result)
        self.expect(
            len(own & names) == 3 and own - result == {self.along}, "needs three iterators, and keeps two"
        )
        extents = {op.var: op.extent for op in nest.nest_of(self).iterators}
        sides = (self.rows, self.columns)
        for operand, kept, other in zip(self.operands, sides, sides[::-1], strict=True):
            self.expect(
                axes_of(operand) <= result - {other} | {self.along}, "an operand has an iterator too many"
            )
            if isinstance(load := operand.owner, nest.Load):
                inner = inner_axis(load, kept, self.along, extents)
                self.expect(inner, "an operand must have neighbours in memory")


def inner_axis(load: nest.Load, kept: str, summed: str, extents: dict[str, Int]) -> str:
    """The one of its two iterators along which a product's operand has its rows in memory, if any."""
    dense = [axis for axis in (summed, kept) if divide(load.at, symbol(axis))[0] == 1]
    return next(iter(dense + [axis for axis in (summed, kept) if extents[axis] == 1]), "")


def product_in(generic: nest.Generic) -> Product | None:
    return next((op for op in generic.body.ops if isinstance(op, Product)), None)


def bias_of(product: Product) -> nest.Load | None:
    """The row that its nest adds to each row of the result, perhaps after widening it."""
    for use in product.result.uses:
        if isinstance(add := use.operation, nest.Map) and add.function == "add":
            op = add.operands[1].owner
            op = op.operands[0].owner if isinstance(op, nest.Map) and op.function == "cast" else op
            return op if isinstance(op, nest.Load) else None
    return None


class PanelAxis(NamedTuple):
    start: str
    length: str  # the names of a panel's first position, and of how many it has
    extent: Int
    size: Int  # of a full panel


@op_definition
class Panels(flow.Binding):
    """A loop on each of so many `blocks`, which take the panels of a product's result in turn.

    Like a loop over segments it has no region, and binds names that only the cores know. The last three
    `axes` are the rows, the columns and the summed axis. That is cut into `splits` parts, for different
    blocks, and a block goes through its part in panels too. Columns are dealt in stripes of `stripe` panels,
    so that their operand stays in L2. With `segments`, each of that loop's segments has panels.

    A `ring` has `slots` for each block, and `var` is the number of a panel's own among all of those. It holds
    a panel of the "result", or one of an "operand" along the summed axis.
    """

    name = "nest.panels"
    WITHIN: ClassVar[Within] = Within.KERNEL
    axes = Field[tuple[tuple[str, str, Int, Int], ...]]()
    blocks = Field[Int]()
    splits = Field[Int](1)
    stripe = Field[Int]()
    segments = Field[str]("")
    ring = Field[str]("")
    slots = Field[int](0)

    @property
    def cuts(self) -> list[PanelAxis]:
        return [PanelAxis(*axis) for axis in self.axes]

    @property
    def names(self) -> tuple[str, ...]:
        return (self.var, *(name for axis in self.axes for name in axis[:2]))

    def check(self) -> None:
        self.expect(len(self.axes) >= 3, "needs the rows, the columns and the summed axis")
        self.expect(
            self.ring in RINGS and bool(self.ring) == (self.slots > 0),
            "a ring of 'operand' or 'result' has slots",
        )


def panels_of(generic: nest.Generic) -> Panels | None:
    loops = (
        (op for op in ops(flow.kernel_of(generic).body) if isinstance(op, Panels)) if generic.panels else ()
    )
    return next((op for op in loops if op.var == generic.panels), None)


class CubeTile(Op):
    """A tile op of a cube task. Its shapes are numbers of elements, and name no `tile.axis`."""

    CORE: ClassVar[str] = flow.CUBE


@op_definition
class Sums(CubeTile):
    """Room in L0C for a tile of results, which is at most `size`. Tiles take turns in its slots."""

    name = "tile.sums"
    sums = result_def(ValueType)
    size = Field[tuple[Int, Int]]()
    turn = Field[Int](0)

    def check(self) -> None:
        is_legal = dtype_of(self.result) in SUMMED_IN.values() and len(shape_of(self.result)) == 2
        self.expect(is_legal, "is a matrix of f32 or i32")


@op_definition
class Matrix(CubeTile):
    """Loads an operand into L1, with its rows as they lie in memory, `pitch` elements apart.

    With `strip`, it is FRACTAL_NZ: the rows are `pitch` long, and each further `pitch` columns lie `strip`
    elements on. Unless `valid` holds it reads nothing, and is all zeros. Operands take turns in two slots.
    With no `turn`, it is a bias or its column of ones, which have a place of their own.
    """

    name = "tile.matrix"
    traits = traits_def(MemoryReadEffect())
    tensor = operand_def(ValueType)
    matrix = result_def(ValueType)
    offset = Field[Int]()
    pitch = Field[Int]()
    strip = Field[Int | None](None)
    valid = Field[Int](1)
    turn = Field[Int | None](0)

    def check(self) -> None:
        is_legal = flow.role_of(self.tensor) and dtype_of(self.tensor) == dtype_of(self.result) in SUMMED_IN
        self.expect(is_legal and len(shape_of(self.result)) == 2, "loads a matrix of f16, bf16, f32 or i8")
        self.expect(
            self.strip is None or isinstance(self.pitch, int), "the rows of a fractal have a fixed length"
        )
        users = [use.operation for use in self.result.uses]
        self.expect(
            len(users) == 1 and isinstance(users[0], Multiply), "must be used once, by a tile.multiply"
        )


@op_definition
class Filled(CubeTile):
    """An operand in L1 whose elements all are `value`: 1 on the left, or 0 on the right."""

    name = "tile.filled"
    matrix = result_def(ValueType)
    value = Field[int]()
    turn = Field[Int | None](0)

    def check(self) -> None:
        is_legal = dtype_of(self.result) in cube.Ones.TYPES and len(shape_of(self.result)) == 2
        self.expect(is_legal and self.value in (0, 1), "is a matrix of f16, bf16 or f32, all 0 or all 1")
        user = self.result.get_user_of_unique_use()
        is_legal = isinstance(user, Multiply) and user.transposed == (0, 0)
        self.expect(
            is_legal and user.operands[2 - self.value] is self.result,  # type: ignore[union-attr]
            "must be used once, on its own side of a tile.multiply that transposes nothing",
        )


@op_definition
class Multiply(CubeTile):
    """`sums += left @ right`, or `=` where `restart` holds, in up to four steps along the summed axis.

    `transposed` says of each operand whether it is the other way round.
    """

    name = "tile.multiply"
    traits = traits_def(MemoryWriteEffect())
    sums = operand_def(ValueType)
    left = operand_def(ValueType)
    right = operand_def(ValueType)
    transposed = Field[tuple[int, int]]((0, 0))
    restart = Field[Int](1)
    step = Field[Int]()

    def check(self) -> None:
        sums, *matrices = (operand.owner for operand in self.operands)
        is_legal = isinstance(sums, Sums) and all(isinstance(each, Matrix | Filled) for each in matrices)
        self.expect(is_legal, "takes a tile.sums, and two of tile.matrix")
        (m, k), (depth, n) = (
            shape_of(x)[:: -1 if t else 1] for x, t in zip(self.operands[1:], self.transposed, strict=True)
        )
        self.expect(k == depth and (m, n) == shape_of(self.sums), "the shapes do not agree")
        left, right = dtype_of(self.left), dtype_of(self.right)
        self.expect(
            left == right and SUMMED_IN[left] == dtype_of(self.sums), "the element types do not agree"
        )


@op_definition
class StoreSums(CubeTile):
    """It rounds them to the tensor's type. Their rows go `pitch` elements apart."""

    name = "tile.store_sums"
    traits = traits_def(MemoryWriteEffect())
    tensor = operand_def(ValueType)
    sums = operand_def(ValueType)
    offset = Field[Int]()
    pitch = Field[Int]()

    def check(self) -> None:
        is_legal = flow.role_of(self.tensor) not in ("", "in") and isinstance(self.sums.owner, Sums)
        self.expect(is_legal, "stores a tile.sums, in a flow.tensor that may be written")
        self.expect(
            (dtype_of(self.sums), dtype_of(self.tensor)) in cube.CONVERSIONS, "the chip cannot convert these"
        )


OPS = (Product, Panels, Sums, Matrix, Filled, Multiply, StoreSums)
