"""Loops over the segments of an axis, at the tensor level and at the nest level.

Such a loop has no region. It binds three names that only the cores can know: a segment's number, its first
row and its length. An op that uses one of them, or a value that does, runs once for each segment. So what is
the same for all segments is outside the loop by itself, and no rewrite needs to know about loops.

    tensor.segments %offsets (var="e", start="first", length="n", limit=M)
    %rows = tensor.slice %x : f32[n, N] (starts=[first, 0], steps=[1, 1])
    %sums = tensor.reduce %rows : f32[1, N] (function="sum", axes=[0])
    tensor.write_slice %y, %sums (starts=[e, 0], steps=[1, 1])
"""

from __future__ import annotations

from collections.abc import Iterator
from typing import ClassVar

from xdsl.ir import SSAValue
from xdsl.irdl import operand_def

from ascdsl.dialects import flow, tensor
from ascdsl.dialects.base import Field, Op, ValueType, Within, dtype_of, op_definition, ops, shape_of
from ascdsl.dialects.products import Panels
from ascdsl.dtypes import integer_range
from ascdsl.symbolic.expr import Int, le, lt, symbols


class Loop(flow.Binding):
    """Segment `var` has the rows from one offset to the next.

    Each offset is first raised to the one before it, and clipped to `0..limit`. With `outside`, the two
    segments are instead the rows before the first offset, and those from the last on.
    """

    WITHIN: ClassVar[Within] = Within.KERNEL
    offsets = operand_def(ValueType)

    start = Field[str]()
    length = Field[str]()
    limit = Field[Int]()
    outside = Field[bool](False)
    given = Field[str]("")  # the title of an input that holds the offsets before they are raised and clipped

    @property
    def given_offsets(self) -> SSAValue | None:
        tensors = (
            op for op in ops(flow.kernel_of(self).body) if isinstance(op, flow.Tensor) and op.role == "in"
        )
        return next(
            (op.result for op in tensors if op.title == self.given and len(shape_of(op.result)) == 1), None
        )

    @property
    def names(self) -> tuple[str, ...]:
        return self.var, self.start, self.length

    @property
    def last_offset(self) -> Int:
        return shape_of(self.offsets)[0] - 1

    @property
    def count(self) -> Int:
        return 2 if self.outside else self.last_offset

    def verify_(self) -> None:
        self.expect(len(self.operands) == 1 and len(shape_of(self.offsets)) == 1, "needs a list of offsets")
        super().verify_()

    def conditions(self) -> Iterator[tuple[Int, str]]:
        yield lt(0, shape_of(self.offsets)[0]), "needs at least one offset"
        yield le(self.limit, integer_range("i32")[1]), "the number of rows must fit in i32"

    def check_in_place(self) -> None:
        on_cores = loops_by_name(flow.kernel_of(self)).keys()
        self.expect(len(set(self.names)) == len(self.names), "its names must differ")
        is_known = on_cores.isdisjoint(symbols(self.limit) | symbols(self.last_offset))
        self.expect(is_known, "the host must know its limit, and how many offsets it has")


@op_definition
class TensorLoop(Loop):
    """`bounded` promises that the offsets are i32 that need no raising or clipping."""

    name = "tensor.segments"

    bounded = Field[bool](False)

    def check(self) -> None:
        legal = ("i32",) if self.bounded else ("i32", "i64")
        self.expect(not flow.role_of(self.offsets), "takes a tensor.read")
        self.expect(dtype_of(self.offsets) in legal, f"its offsets must be {' or '.join(legal)}")


@op_definition
class Integer(tensor.Value):
    """An i32 that the cores work out from a loop's names. Unlike a constant, it is never folded."""

    name = "tensor.integer"

    value = Field[Int]()

    def check(self) -> None:
        self.expect_result("i32", ())


@op_definition
class NestLoop(Loop):
    """Its offsets lie in the workspace, raised and clipped. A fused nest names its loop in `segments`.

    A nest may cut a long segment into so many `chunks`, which are numbered on from `first_chunk`.
    """

    name = "nest.segments"

    chunks = Field[str]("")
    first_chunk = Field[str]("")

    @property
    def names(self) -> tuple[str, ...]:
        return (*super().names, *filter(None, (self.chunks, self.first_chunk)))

    def check(self) -> None:
        legal = flow.role_of(self.offsets) == "workspace" and dtype_of(self.offsets) == "i32"
        self.expect(legal, "its offsets are a workspace tensor of i32")
        self.expect(bool(self.chunks) == bool(self.first_chunk), "'chunks' and 'first_chunk' go together")


@op_definition
class Read(flow.Binding):
    """Binds an integer for each of a loop's segments, saturated to i32. It may be negative."""

    name = "nest.read"
    WITHIN: ClassVar[Within] = Within.KERNEL
    tensor = operand_def(ValueType)

    segments = Field[str]()
    at = Field[Int]()
    typical = Field[Int](0)  # as for `flow.read`

    def check(self) -> None:
        legal = flow.role_of(self.tensor) in ("in", "workspace") and dtype_of(self.tensor) in ("i32", "i64")
        self.expect(legal, "reads an input or a workspace tensor of i32 or i64")

    def check_in_place(self) -> None:
        loops = (op.var for op in ops(flow.kernel_of(self).body) if isinstance(op, Loop))
        self.expect(self.segments in loops, f"there is no loop over '{self.segments}'")


def holds_bounds(value: SSAValue) -> bool:
    """Whether it is a `flow.tensor` with the offsets of a loop."""
    return isinstance(op := value.owner, flow.Tensor) and op.bounds_of is not None


def binders(kernel: Op) -> dict[str, Loop | Read | Panels]:
    """The op behind each name that only the cores can know."""
    return {name: op for op in ops(kernel.body) if isinstance(op, Loop | Read | Panels) for name in op.names}


def loops_by_name(kernel: Op) -> dict[str, Loop]:
    """The loop that each such name belongs to."""
    found = binders(kernel)
    loops = {name: found.get(op.segments) if isinstance(op, Read) else op for name, op in found.items()}
    return {name: loop for name, loop in loops.items() if isinstance(loop, Loop)}


OPS = (TensorLoop, Integer, NestLoop, Read)
