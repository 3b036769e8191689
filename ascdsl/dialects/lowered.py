"""The tile ops that exist only between the passes of the group `vectorize`.

    after select-instructions  `tile.instruction` takes the place of `tile.map`
    after assign-layouts       every value has a layout, which only `tile.relayout` changes
    after assign-buffers       every value is a `tile.view` of a buffer, and ops write their first operand

The passes that follow turn each `_into` op into vec ops.
"""

from __future__ import annotations

from collections.abc import Sequence

from xdsl.ir import SSAValue
from xdsl.irdl import operand_def, opt_operand_def, result_def, traits_def, var_operand_def
from xdsl.traits import MemoryReadEffect, MemoryWriteEffect, Pure

from ascdsl.dialects import flow, tile, vec
from ascdsl.dialects.base import (
    Field,
    Layout,
    Op,
    Shape,
    ValueType,
    dtype_of,
    has_layout,
    layout_of,
    op_definition,
    shape_of,
    type_of,
    value_type,
)
from ascdsl.dtypes import BYTES, FLOATS
from ascdsl.symbolic.expr import Int
from ascdsl.targets import instructions
from ascdsl.targets.instructions import Form

_BITWISE = ("and", "or", "not", "shift_left")  # the same bits come out, whatever they stand for
_STRIDED = (Form.UNARY, Form.BINARY, Form.SCALAR)


def lane_type(row: instructions.Instruction, dtype: str) -> str:
    """The type as which an instruction takes a tile's bits, if it works on bools or is bitwise."""
    if dtype == "bool":
        return "u16"
    if row.meaning not in _BITWISE or (dtype, dtype) in row.types:
        return dtype
    return "u32" if ("u32", "u32") in row.types else "u16"


def modes_of(row: instructions.Instruction, source: str, result: str) -> tuple[str, ...]:
    """Those in which the instruction makes the one type of the other. There are none if it cannot."""
    if source == result:
        source = result = lane_type(row, source)
    return row.types.get((source, result.replace("bool", "u8")), ())


def takes_strides(row: instructions.Instruction, types: Sequence[str]) -> bool:
    """Whether its operands may differ in layout, and lack axes. If not, they all lie alike."""
    return row.form in _STRIDED and all(BYTES[dtype] == 4 for dtype in types)


def lie_alike(target: ValueType, source: ValueType) -> bool:
    """Whether one call, from the first element to the last, serves both and touches no other value."""
    (_, axes, to), (_, own, of) = target.data, source.data
    starts_on_a_block = of.elements is not None or of.pitch is not None or of.contiguous
    same = (axes, to.strides, to.blocks, to.copies) == (own, of.strides, of.blocks, of.copies)
    return bool(same and starts_on_a_block and (to.elements, of.elements) != (None, None))


def strides_reach(target: ValueType, source: ValueType) -> bool:
    """Whether block and repeat strides can bring each element of a 32-bit source to its place."""
    (_, axes, to), (_, own, of) = target.data, source.data
    if lie_alike(target, source) or not axes:
        return lie_alike(target, source)
    if axes[-1] not in own:
        return bool(of.blocks != 0 and (to.pitch is not None or to.contiguous or not own))
    if to.contiguous:
        return bool(of.contiguous if axes[-2] in own else of.copies > 1)
    return to.pitch is not None and of.pitch is not None


def part_type(whole: ValueType, axes: Shape, index: Int) -> ValueType:
    """Of position `index` along the one axis that `axes` lacks, where it lies in the whole."""
    dtype, own, layout = whole.data
    (along,) = (number for number, axis in enumerate(own) if axis not in axes)
    from_the_end = len(own) - along
    part = Layout(
        layout.strides[:along] + layout.strides[along + 1 :],
        layout.offset + index * layout.strides[along],
        pitch=layout.pitch if from_the_end > 1 else None,
        contiguous=layout.contiguous and from_the_end > 2,
    )
    return value_type(dtype, axes, part)


class _Computes(Op):
    """The fields and rules that an instruction has with a result and with a destination."""

    instruction = Field[str]()
    scalar = Field[Int | None](None, real=True)
    mode = Field[str]("")

    @property
    def row(self) -> instructions.Instruction:
        return flow.kernel_of(self).chip.instructions[self.instruction]

    @property
    def values(self) -> Sequence[SSAValue]:
        """The destination, and then the sources."""
        return (*self.results, *self.operands)

    def wants_real(self) -> bool:
        return dtype_of(self.values[-1]) in FLOATS

    def check_instruction(self) -> None:
        self.expect(
            self.instruction in flow.kernel_of(self).chip.instructions, "the chip has no such instruction"
        )
        row, types = self.row, list(map(dtype_of, self.values))
        (target, *sources), form = self.values, row.form
        self.expect(form.is_lanewise or row.meaning in ("compare", "select"), "is not element-wise")
        count = len(form.roles) + (row.reads_destination and bool(self.results))
        self.expect(len(self.values) == count, f"wrong number of operands ({len(self.operands)})")
        self.expect((self.scalar is not None) == form.takes_scalar, "wrong use of 'scalar'")
        wanted = ["bool"] * (row.meaning == "select") + [types[-1]] * len(sources)
        legal = self.mode in modes_of(row, types[-1], types[0]) and types[1:] == wanted[: len(sources)]
        self.expect(legal, f"{row.name} has no such form from {types[1:]} to {types[0]}")
        strided = takes_strides(row, types)
        for source in sources:
            axes, own = set(shape_of(target)), set(shape_of(source))
            self.expect(own <= axes if strided else own == axes, "must have its operands' axes")
            if has_layout(target):
                suits = strides_reach if strided else lie_alike
                self.expect(suits(type_of(target), type_of(source)), "cannot read an operand in that layout")


class _Moves(Op):
    """The operand in another layout, repeated along the axes that it lacks.

    `by` is "copy", which takes strides, "brcb", which fills blocks with each element, "transpose"
    or "gather".
    """

    by = Field[str]()

    def check_move(self) -> None:
        target, source = (self.results or self.operands)[0], self.operands[-1]
        self.expect(has_layout(target), "needs layouts")
        to, of, width = type_of(target), type_of(source), BYTES[dtype_of(source)]
        kept = dtype_of(target) == dtype_of(source) and set(shape_of(source)) <= set(shape_of(target))
        self.expect(kept, "must keep its operand's type and axes")
        able = {
            "copy": strides_reach(to, of) if width == 4 else lie_alike(to, of),
            "brcb": width == 4 and layout_of(target).blocks != 0,
            "transpose": width < 8 and None not in (layout_of(target).elements, layout_of(source).elements),
            "gather": width > 1 and layout_of(target).elements is not None,
        }
        self.expect(able.get(self.by), f"cannot be done by '{self.by}'")


@op_definition
class Instruction(tile.Value, _Computes):
    """One element-wise instruction of the chip. One that reads its destination takes that first."""

    name = "tile.instruction"
    sources = var_operand_def(ValueType)

    def check_in_place(self) -> None:
        self.check_instruction()


@op_definition
class Relayout(tile.Value, _Moves):
    name = "tile.relayout"
    input = operand_def(ValueType)

    def check_in_place(self) -> None:
        self.check_move()


@op_definition
class View(Op):
    """The tile that lies in a buffer as the layout says."""

    name = "tile.view"
    traits = traits_def(Pure())
    buffer = operand_def(ValueType)
    view = result_def(ValueType)

    def check(self) -> None:
        self.expect(
            isinstance(self.buffer.owner, vec.Buffer) and has_layout(self.result),
            "needs a buffer and a layout",
        )


class Writes(Op):
    traits = traits_def(MemoryReadEffect(), MemoryWriteEffect())

    def verify_(self) -> None:
        tiles = [operand for operand in self.operands if not flow.role_of(operand)]
        self.expect(
            tiles and all(isinstance(each.owner, View) for each in tiles), "works on tile.view values"
        )
        super().verify_()


@op_definition
class InstructionInto(Writes, _Computes):
    name = "tile.instruction_into"
    views = var_operand_def(ValueType)

    def check_in_place(self) -> None:
        self.check_instruction()


@op_definition
class RelayoutInto(Writes, _Moves):
    name = "tile.relayout_into"
    target = operand_def(ValueType)
    source = operand_def(ValueType)
    disjoint = Field[int](0)  # as in vec

    def check_in_place(self) -> None:
        self.check_move()


@op_definition
class ReduceInto(Writes):
    name = "tile.reduce_into"
    target = operand_def(ValueType)
    source = operand_def(ValueType)
    function = Field[str]()

    def check(self) -> None:
        self.expect(self.function in tile.REDUCERS, f"the function is one of {', '.join(tile.REDUCERS)}")
        by_halving = may_halve(self.function, shape_of(self.source), shape_of(self.target))
        types = ("f32", "i32") if by_halving else ("f32",)
        self.expect(dtype_of(self.target) == dtype_of(self.source) in types, "only f32 reduces")
        self.expect(
            is_one_step(self.function, shape_of(self.source), shape_of(self.target)),
            "reduces one axis, or the last two",
        )
        layout = layout_of(self.source)
        in_rows = layout.elements is not None and (layout.pitch is not None or layout.contiguous)
        self.expect(in_rows, "its source must fill a buffer with rows")


@op_definition
class ScanInto(Writes):
    name = "tile.scan_into"
    target = operand_def(ValueType)
    source = operand_def(ValueType)
    function = Field[str]()
    axis = Field[int]()

    def check(self) -> None:
        tile.check_scan(self, self.target, self.source, self.function, self.axis)
        layout, is_far_out = layout_of(self.source), self.axis < len(shape_of(self.source)) - 2
        in_rows = layout.elements is not None and (
            layout.pitch is not None or (layout.contiguous and is_far_out)
        )
        self.expect(
            in_rows and layout == layout_of(self.target), "both must fill a buffer with the same rows"
        )


def may_halve(function: str, axes: Shape, kept: Shape) -> bool:
    """Whether a reduction can go by element-wise instructions, which take i32 too."""
    return function == "prod" or axes[-1] in kept or len(axes) == 1


def is_one_step(function: str, axes: Shape, kept: Shape) -> bool:
    """A product takes only one axis at a time."""
    return (function != "prod" and kept == axes[:-2] != axes) or (
        set(kept) < set(axes) and len(kept) == len(axes) - 1
    )


@op_definition
class LoadInto(Writes, tile.Reading):
    name = "tile.load_into"
    tensor = operand_def(ValueType)
    target = operand_def(ValueType)
    index = opt_operand_def(ValueType)

    @property
    def tile(self) -> SSAValue:
        return self.target


@op_definition
class IotaInto(Op):
    """Fills the start of a buffer with `0, stride, 2 * stride, ...`, in whole repeats."""

    name = "tile.iota_into"
    traits = traits_def(MemoryWriteEffect())
    buffer = operand_def(ValueType)
    count = Field[Int]()
    stride = Field[Int](1)

    def check(self) -> None:
        self.expect(
            isinstance(self.buffer.owner, vec.Buffer) and dtype_of(self.buffer) == "i32",
            "needs a buffer of i32",
        )


@op_definition
class GatherInto(Writes):
    name = "tile.gather_into"
    target = operand_def(ValueType)
    table = operand_def(ValueType)
    positions = operand_def(ValueType)
    stride = Field[int](1)

    def check(self) -> None:
        tile.check_gather(self, *self.operands)
        self.expect(layout_of(self.target) == layout_of(self.positions), "its positions must lie as it does")


@op_definition
class SearchInto(Writes):
    name = "tile.search_into"
    target = operand_def(ValueType)
    words = var_operand_def(ValueType)
    right = Field[bool](False)

    def check(self) -> None:
        tile.check_search(self, self.target, self.words)
        lie_as_it_does = all(layout_of(values) == layout_of(self.target) for values in self.words[1::2])
        are_dense = all(layout_of(table)[:2] == ((1,), 0) for table in self.words[::2])
        self.expect(lie_as_it_does and are_dense, "its values must lie as it does, and its tables densely")


@op_definition
class ScatterInto(Writes, tile.UpdatesElements):
    name = "tile.scatter_into"
    target = operand_def(ValueType)
    values = operand_def(ValueType)
    positions = operand_def(ValueType)


@op_definition
class UpdateRowsInto(Writes, tile.UpdatesRows):
    name = "tile.update_rows_into"
    target = operand_def(ValueType)
    values = operand_def(ValueType)
    positions = operand_def(ValueType)


@op_definition
class FilterInto(Writes, tile.Filters):
    name = "tile.filter_into"
    target = operand_def(ValueType)
    values = operand_def(ValueType)
    keys = operand_def(ValueType)


@op_definition
class RankInto(Writes):
    name = "tile.rank_into"
    target = operand_def(ValueType)
    keys = operand_def(ValueType)
    positions = operand_def(ValueType)

    def check(self) -> None:
        tile.check_rank(self, *self.operands)


@op_definition
class PickInto(Writes):
    name = "tile.pick_into"
    target = operand_def(ValueType)
    table = operand_def(ValueType)
    positions = operand_def(ValueType)

    def check(self) -> None:
        tile.check_pick(self, *self.operands)
        self.expect(layout_of(self.target) == layout_of(self.positions), "its positions must lie as it does")


OPS = (
    Instruction, Relayout, View, InstructionInto, RelayoutInto, ReduceInto, ScanInto, LoadInto,
    IotaInto, GatherInto, SearchInto, ScatterInto, UpdateRowsInto, FilterInto, RankInto, PickInto,
)  # fmt: skip
