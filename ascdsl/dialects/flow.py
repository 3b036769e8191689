"""The frame that all three levels share: a kernel, its parameters, its tiling and its control flow.

The body of a kernel is host code: the tiling function. It runs once for each call, top to bottom, and
the tasks that it reaches are then launched. The body of a task is device code, and sees every name
that the host had bound at that point. A name is bound once on any path, and is visible to the end of
its block.
"""

from __future__ import annotations

from typing import cast

from xdsl.ir import Block, Dialect, Operation, SSAValue
from xdsl.irdl import traits_def
from xdsl.traits import IsolatedFromAbove, NoTerminator

from ascdsl.dialects.base import Field, FieldAttr, Op, Shape, ValueType, ops, shape_of, walk
from ascdsl.errors import Place
from ascdsl.symbolic.expr import Int, calls_in, minimum, symbol
from ascdsl.symbolic.functions import FUNCTIONS
from ascdsl.target import DEFAULT_SOC, SOCS, Soc


class RegionOp(Op):
    traits = traits_def(NoTerminator())
    region_count = 1


class Binding(Op):
    """An op that gives a symbol its value."""

    var = Field[str]()


class Kernel(RegionOp):
    """One kernel, with every type variable and constant bound."""

    name = "flow.kernel"
    traits = traits_def(NoTerminator(), IsolatedFromAbove())
    title = Field[str]()  # the author's name for it
    bindings = Field[tuple[tuple[str, str], ...]](())  # type variables and constants, as (name, text)
    file = Field[str]("")
    soc = Field[str](DEFAULT_SOC)
    cores = Field[int](0)  # the most cores to use; 0 for all of the chip's
    l2_bypass = Field[bool](True)

    @property
    def chip(self) -> Soc:
        return SOCS[self.soc]

    @property
    def max_cores(self) -> int:
        return self.cores or self.chip.cores

    @property
    def parameters(self) -> list[Tensor | Parameter]:
        """What a caller passes or receives, in the author's order, then the extents."""
        return [
            op
            for op in self.body.ops
            if isinstance(op, Parameter) or (isinstance(op, Tensor) and op.role != "workspace")
        ]

    @property
    def tasks(self) -> list[Task]:
        return [op for op in walk(self.body) if isinstance(op, Task)]

    @property
    def source(self) -> dict[int, str]:
        return {op.line: str(op.text) for op in self.body.ops if isinstance(op, Source)}

    def place(self, line: int) -> Place | None:
        if (text := self.source.get(line)) is None:
            return None
        return Place(self.file, line, len(text) - len(text.lstrip()) + 1, text)

    def check(self) -> None:
        self.expect(self.soc in SOCS, f"unknown chip '{self.soc}'")
        self.expect(0 <= self.cores <= self.chip.cores, f"{self.soc} has {self.chip.cores} cores")
        parameters = {op.var for op in self.body.ops if isinstance(op, Parameter)}
        _check_scope(
            self.body, parameters, set(), {name: function.arity for name, function in FUNCTIONS.items()}
        )


class Source(Op):
    """A line of the `.asc` file, kept for comments and messages."""

    name = "flow.source"
    text = Field[str]()


class Parameter(Binding):
    """A run-time number, visible in the whole kernel.

    An "extent" follows from the tensors' shapes and a "dim" is given by the caller. The other kinds
    are the scalars "f32" (a double on the host), "i32" and "bool". `fixed` specialises it.
    """

    name = "flow.parameter"
    kind = Field[str]("extent")
    default = Field[Int | None](None)
    fixed = Field[int | None](None)

    def check(self) -> None:
        self.expect(self.kind in ("extent", "dim", "f32", "i32", "bool"), f"unknown kind '{self.kind}'")


class Tensor(Op):
    """A dense row-major tensor in device memory. Its type has the shape as stored.

    A "workspace" tensor is the compiler's own: each one that the host code reaches takes the next
    512-byte-aligned stretch of the workspace. `pack` is the axis, if any, that stands for any number
    of the caller's axes. `written` is the shape as the author wrote it, where the type's is a rewriting
    of that in other symbols (`C` as `G * C_per_G`). An `nz` tensor has its rows and columns in `matrix`.
    """

    name = "flow.tensor"
    result_count = 1
    title = Field[str]()
    role = Field[str]("in")
    pack = Field[int | None](None)
    written = Field[Shape | None](None)
    matrix = Field[tuple[Int, Int] | None](None)

    def check(self) -> None:
        self.expect(self.role in ("in", "out", "inout", "workspace"), f"unknown role '{self.role}'")
        self.expect(not self.matrix or len(shape_of(self.result)) >= 4, "an nz tensor has at least four axes")


class Require(Op):
    """Refuse the call, before any launch, unless the condition holds."""

    name = "flow.require"
    condition = Field[Int]()
    message = Field[str]()


class Let(Binding):
    name = "flow.let"
    value = Field[Int]()


class Define(Op):
    """A condition or a real, as a function of integers, for later host code to call by its title."""

    name = "flow.define"
    title = Field[str]()
    parameters = Field[tuple[str, ...]](())
    value = Field[Int]()


class Largest(Binding):
    """Bind the largest value in `low..high` that meets the condition, or else `low`. Host only.

    The condition must not turn true again once it is false; the search is by bisection.
    """

    name = "flow.largest"
    low = Field[Int]()
    high = Field[Int]()
    condition = Field[Int]()


class Read(Binding):
    """Bind one integer of a tensor, read by the scalar unit. It may be negative. Device only."""

    name = "flow.read"
    arity = (1, 1)
    at = Field[Int]()


class If(RegionOp):
    name = "flow.if"
    region_count = 2
    condition = Field[Int]()

    @property
    def otherwise(self) -> Block:
        return self.regions[1].block


class For(Binding, RegionOp):
    """A loop on a core. No trip of a `parallel` loop touches a block that another writes.

    A loop over tiles has a `slot`: which of the `slots` copies of its stores' buffers a trip uses. Its
    loads' buffers have `load_slots` copies, which is 1 or the same number.
    """

    name = "flow.for"
    start = Field[Int](0)
    stop = Field[Int]()
    step = Field[Int](1)
    parallel = Field[bool](False)
    slot = Field[Int | None](None)  # may use the loop's variable
    slots = Field[Int](1)
    load_slots = Field[Int](1)

    def slot_for(self, loads: bool) -> Int:
        """By the name that the loop's body gives it, if any."""
        named = (symbol(op.var) for op in self.body.ops if isinstance(op, Let) and op.value == self.slot)
        slot = next(named, self.slot or 0)
        return minimum(slot, self.load_slots - 1) if loads and self.load_slots != self.slots else slot


class Task(RegionOp):
    """Device code for cores `0..cores-1`, which know themselves as `core()`.

    Tasks with the same `launch` number share one launch and are independent of each other: a core runs
    its tasks in order, draining all pipes in between. Launches run in ascending order. A launch with
    no core to run is skipped.
    """

    name = "flow.task"
    title = Field[str]()
    variant = Field[str]("")  # the iteration structure, for people
    launch = Field[int](0)
    cores = Field[Int](1)
    why = Field[str]("")  # why it cannot be part of an earlier launch
    tile = Field[Shape](())  # elements along each axis of a full tile, for people
    fits = Field[str]("")  # the `flow.define` that the allocator adds this task's footprint to
    footprint = Field[Int](0)  # on-chip bytes, once allocated


def kernel_of(op: Operation) -> Kernel:
    while not isinstance(op, Kernel):
        op = cast(Operation, op.parent_op())
    return op


def kernels(module: Operation) -> list[Kernel]:
    return [op for op in module.regions[0].block.ops if isinstance(op, Kernel)]


def _check_scope(
    block: Block, outer_names: set[str], outer_values: set[SSAValue], functions: dict[str, int]
) -> None:
    """Everything is defined before it is used, which xDSL's verifier does not check."""
    names, values = set(outer_names), set(outer_values)
    for op in ops(block):
        own = set(op.parameters) if isinstance(op, Define) else set()
        if isinstance(op, Largest | For):
            own.add(op.var)
        for value in op.expressions():
            if unknown := value.symbols - names - own:
                op.expect(False, f"'{min(unknown)}' is not defined here")
            for called in calls_in(value):
                count = functions.get(called.function)
                op.expect(
                    count in (-1, len(called.args)), f"no function '{called.function}' takes these arguments"
                )
        op.expect(values.issuperset(op.operands), "an operand is used before it is defined")
        if isinstance(op, Binding) and not isinstance(op, Parameter):
            op.expect(op.var not in names, f"'{op.var}' is already defined")
        for region in op.regions:
            _check_scope(region.block, names | own, values, functions)
        if isinstance(op, Binding) and not isinstance(op, For):
            names.add(op.var)
        if isinstance(op, Define):
            functions = functions | {op.title: len(op.parameters)}
        values.update(op.results)


FLOW = Dialect(
    "flow",
    [Kernel, Source, Parameter, Tensor, Require, Let, Define, Largest, Read, If, For, Task],
    [FieldAttr, ValueType],
)
