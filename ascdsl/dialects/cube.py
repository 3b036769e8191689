"""The vec level's ops for a cube core, and the flags that join it to its two vector cores.

    device memory --Nd2Nz, LoadStrips--> L1 --LoadData...--> L0A, L0B --Mmad--> L0C --Fixpipe--> device memory

A fractal is 16 lines of one block each. In L1 a matrix lies in strips one block wide, each with room for
`strip_rows` lines. docs/vec-ir.md has the layouts of the other memories.
"""

from __future__ import annotations

from typing import ClassVar

from xdsl.ir import SSAValue
from xdsl.irdl import operand_def

from ascdsl.dialects import flow, vec
from ascdsl.dialects.base import Field, Op, ValueType, dtype_of, op_definition
from ascdsl.dtypes import BYTES, SUMMED_IN
from ascdsl.symbolic.expr import Int
from ascdsl.targets.atlas_a2 import BLOCK, CROSS_CORE_IDS
from ascdsl.targets.chip import DEVICE_MEMORY

_U8, _U16 = 2**8 - 1, 2**16 - 1
# What Fixpipe can make of the sums, and the vendor's name for that.
CONVERSIONS = {
    ("f32", "f32"): "NoQuant",
    ("i32", "i32"): "NoQuant",
    ("f32", "f16"): "F322F16",
    ("f32", "bf16"): "F322BF16",
}


def memory_of(value: SSAValue) -> str:
    return op.memory if isinstance(op := vec.storage(value), vec.Buffer) else DEVICE_MEMORY


class Work(vec.Work):
    """`at` has each operand's offset, in elements."""

    CORE: ClassVar[str] = flow.CUBE
    MEMORIES: ClassVar[tuple[str, ...]]  # those that each operand may lie in, with "|" between them
    LIMITS: ClassVar[dict[str, int]]  # the most that each field holds
    TYPES: ClassVar[tuple[str, ...]] = tuple(SUMMED_IN)
    at = Field[tuple[Int, ...]](())
    disjoint = Field[int](0)  # as for the vector instructions

    @property
    def offsets(self) -> tuple[Int, ...]:
        return self.at or (0,) * len(self.operands)

    def verify_(self) -> None:
        self.expect(len(self.operands) == len(self.MEMORIES), f"takes {len(self.MEMORIES)} operands")
        super().verify_()
        self.expect(len(self.at) in (0, len(self.operands)), "needs one offset an operand")
        for number, (operand, memories) in enumerate(zip(self.operands, self.MEMORIES, strict=True), 1):
            places = memories.split("|")
            self.expect(memory_of(operand) in places, f"operand {number} must lie in {' or '.join(places)}")

    def check(self) -> None:
        first, *others = map(dtype_of, self.operands)
        self.expect(first in self.TYPES and set(others) <= {first}, f"takes one of {', '.join(self.TYPES)}")


class Move(Work):
    destination = operand_def(ValueType)
    source = operand_def(ValueType)


class Transfer(Move):
    """In device memory it touches what a `vec.Transfer` with the same three numbers would."""

    @property
    def memory_operand(self) -> int:
        return int(not isinstance(self, Fixpipe))

    @property
    def memory(self) -> SSAValue:
        return self.operands[self.memory_operand]

    @property
    def bursts(self) -> Int:
        raise NotImplementedError

    @property
    def length(self) -> Int:
        raise NotImplementedError

    @property
    def memory_gap(self) -> Int:
        raise NotImplementedError


class RowMajor(Transfer):
    """Between a row-major matrix in device memory, whose rows are `pitch` elements apart, and strips."""

    rows = Field[Int]()
    columns = Field[Int]()
    pitch = Field[Int]()
    strip_rows = Field[Int]()

    @property
    def bursts(self) -> Int:
        return self.rows

    @property
    def length(self) -> Int:
        return self.columns * BYTES[dtype_of(self.memory)]

    @property
    def memory_gap(self) -> Int:
        return (self.pitch - self.columns) * BYTES[dtype_of(self.memory)]


@op_definition
class Nd2Nz(RowMajor):
    """It fills the rest of each row's last block with zeros, and leaves the other lines of a strip alone."""

    name = "vec.Nd2Nz"
    PIPE: ClassVar[str] = "MTE2"
    MEMORIES: ClassVar[tuple[str, ...]] = ("L1", DEVICE_MEMORY)
    LIMITS: ClassVar[dict[str, int]] = {"rows": 16384, "columns": _U16, "pitch": _U16, "strip_rows": 16384}


@op_definition
class LoadStrips(Transfer):
    """A plain DataCopy of `strips` that lie as L1 wants them. The other fields count blocks."""

    name = "vec.LoadStrips"
    PIPE: ClassVar[str] = "MTE2"
    MEMORIES: ClassVar[tuple[str, ...]] = ("L1", DEVICE_MEMORY)
    LIMITS: ClassVar[dict[str, int]] = {"strips": 4095, "rows": _U16, "source_gap": _U16, "gap": _U16}
    strips = Field[Int]()
    rows = Field[Int]()
    source_gap = Field[Int](0)
    gap = Field[Int](0)

    @property
    def bursts(self) -> Int:
        return self.strips

    @property
    def length(self) -> Int:
        return self.rows * BLOCK

    @property
    def memory_gap(self) -> Int:
        return self.source_gap * BLOCK


class Fill(Work):
    """InitConstValue, in so many `rows` of each of the `strips`, with a `gap` of lines between them."""

    PIPE: ClassVar[str] = "MTE2"
    MEMORIES: ClassVar[tuple[str, ...]] = ("L1",)
    LIMITS: ClassVar[dict[str, int]] = dict.fromkeys(("strips", "rows", "gap"), 32767)
    destination = operand_def(ValueType)
    strips = Field[Int]()
    rows = Field[Int]()
    gap = Field[Int](0)


@op_definition
class Zero(Fill):
    name = "vec.Zero"
    TYPES: ClassVar[tuple[str, ...]] = ("u16",)


@op_definition
class Ones(Fill):
    name = "vec.Ones"
    TYPES: ClassVar[tuple[str, ...]] = ("f16", "bf16", "f32")


class ToL0(Move):
    PIPE: ClassVar[str] = "MTE1"
    MEMORIES: ClassVar[tuple[str, ...]] = ("L0A|L0B", "L1")


@op_definition
class LoadData2D(ToL0):
    """Repeat r copies source fractal `r * stride` to fractal r."""

    name = "vec.LoadData2D"
    LIMITS: ClassVar[dict[str, int]] = {"repeats": _U8, "stride": _U16}
    repeats = Field[Int]()
    stride = Field[Int](1)


@op_definition
class LoadDataWithTranspose(ToL0):
    """Repeat r transposes square `r * stride`, which is two fractals of i8.

    The upper half of the result goes to fractal `r * (gap + 1)`, and the lower `half_gap + 1` further.
    """

    name = "vec.LoadDataWithTranspose"
    LIMITS: ClassVar[dict[str, int]] = {"repeats": _U8, "stride": _U16, "gap": _U16, "half_gap": _U16}
    TYPES: ClassVar[tuple[str, ...]] = ("i8",)
    repeats = Field[Int]()
    stride = Field[Int](1)
    gap = Field[Int](0)
    half_gap = Field[Int](0)


@op_definition
class LoadData3D(ToL0):
    """The convolution load, with a filter of 1 by 1. It moves a part of a matrix that has `width` columns.

    Into L0B, and with `transpose`, the rows are the summed axis.
    """

    name = "vec.LoadData3D"
    LIMITS: ClassVar[dict[str, int]] = {"strip_rows": 32767} | dict.fromkeys(
        ("width", "first_row", "rows", "first_column", "columns"), _U16
    )
    strip_rows = Field[Int]()
    width = Field[Int]()
    first_row = Field[Int](0)
    rows = Field[Int]()
    first_column = Field[Int](0)
    columns = Field[Int]()
    transpose = Field[bool](False)

    def check(self) -> None:
        super().check()
        is_turned = self.transpose or memory_of(self.destination) == "L0B"
        self.expect(
            not is_turned or dtype_of(self.source) != "i8", "cannot transpose i8, or load it into L0B"
        )
        self.expect(not self.transpose or memory_of(self.destination) == "L0A", "always transposes into L0B")


@op_definition
class Mmad(Work):
    """`sums += left @ right`, or `=` where `restart` holds.

    With `k_aligned`, a row of f32 fractals in L0A has room for k rounded up to 16.
    """

    name = "vec.Mmad"
    PIPE: ClassVar[str] = "M"
    MEMORIES: ClassVar[tuple[str, ...]] = ("L0C", "L0A", "L0B")
    LIMITS: ClassVar[dict[str, int]] = {"m": 4095, "n": 4095, "k": 4095, "restart": 1}
    sums = operand_def(ValueType)
    left = operand_def(ValueType)
    right = operand_def(ValueType)
    m = Field[Int]()
    n = Field[Int]()
    k = Field[Int]()
    restart = Field[Int](1)
    k_aligned = Field[bool](False)

    def check(self) -> None:
        sums, left, right = map(dtype_of, self.operands)
        self.expect(left == right and SUMMED_IN.get(left) == sums, f"cannot sum {left} by {right} in {sums}")
        self.expect(not self.k_aligned or left == "f32", "only f32 has 'k_aligned'")


@op_definition
class Fixpipe(RowMajor):
    """It may round f32 sums to f16 or bf16 on the way. The strips of L0C are 16 elements wide."""

    name = "vec.Fixpipe"
    PIPE: ClassVar[str] = "FIX"
    MEMORIES: ClassVar[tuple[str, ...]] = (DEVICE_MEMORY, "L0C")
    LIMITS: ClassVar[dict[str, int]] = {"rows": 8192, "columns": 4095, "pitch": 2**32 - 1, "strip_rows": _U16}

    def check(self) -> None:
        pair = dtype_of(self.source), dtype_of(self.destination)
        self.expect(pair in CONVERSIONS, "cannot make {1} of {0}".format(*pair))


class CrossCoreFlag(Op):
    """A counter between a cube core and the two vector cores of its block."""

    id = Field[int]()

    def check(self) -> None:
        self.expect(0 <= self.id < CROSS_CORE_IDS, f"the ids are 0 to {CROSS_CORE_IDS - 1}")


@op_definition
class CrossCoreSet(CrossCoreFlag):
    """Reports once the work before it on `pipe` is done. A cube core hears when both vector cores have."""

    name = "vec.cross_core_set"
    pipe = Field[str]()

    def check_in_place(self) -> None:
        pipes = [pipe for pipe in flow.task_of(self).core.pipes if pipe != vec.SCALAR_PIPE]
        self.expect(self.pipe in pipes, f"on this core, the pipe is one of {', '.join(pipes)}")


@op_definition
class CrossCoreWait(CrossCoreFlag):
    """The core issues nothing more until it has a report, which it then takes."""

    name = "vec.cross_core_wait"


AnyTransfer = vec.Transfer | Transfer
STORES = (vec.Store, Fixpipe)

OPS = (
    Nd2Nz, LoadStrips, Zero, Ones, LoadData2D, LoadDataWithTranspose, LoadData3D, Mmad, Fixpipe,
    CrossCoreSet, CrossCoreWait,
)  # fmt: skip
