"""The frame that all levels share: a kernel, its parameters, its tiling and its control flow.

The body of a kernel is host code: the tiling function. It runs once for each call, top to bottom, and
the tasks that it reaches are then launched. The body of a task is device code, and sees every name
that the host had bound at that point. A name is bound once on any path, and is visible to the end of
its block.
"""

from __future__ import annotations

from collections.abc import Iterator, Sequence
from typing import ClassVar, cast

from xdsl.ir import Block, Dialect, Operation, SSAValue
from xdsl.irdl import operand_def, region_def, result_def, traits_def, var_operand_def, var_result_def
from xdsl.traits import IsolatedFromAbove, IsTerminator, NoMemoryEffect, NoTerminator

from ascdsl.dialects.base import (
    Field,
    FieldAttr,
    Op,
    Shape,
    ValueType,
    Within,
    dtype_of,
    op_definition,
    producer,
    shape_of,
    walk,
)
from ascdsl.dtypes import INTEGERS
from ascdsl.errors import Place
from ascdsl.symbolic.expr import (
    CORE,
    Int,
    calls_in,
    constant,
    either,
    every,
    le,
    minimum,
    nonnegative,
    symbol,
    symbols,
)
from ascdsl.targets import DEFAULT_SOC, SOCS
from ascdsl.targets.chip import VECTOR_CORES, Chip, Core

FORMAT_VERSION = 1  # of saved IR; `dialects/migration.py` reads the earlier ones
MAX_SLOTS = 2
MOST_TRIPS = 2**30  # of the author's loops
# What a kernel's `bindings` may say of a tensor.
ABSENT, STRIDED = "None", "strided"
VECTOR, CUBE = "vector", "cube"  # the kinds of core


class RegionOp(Op):
    traits = traits_def(NoTerminator())
    region = region_def("single_block")
    REGIONS: ClassVar[tuple[str, ...]] = ("",)


class Binding(Op):
    """An op that gives a symbol its value."""

    var = Field[str]()

    @property
    def names(self) -> tuple[str, ...]:
        """With any further ones that it binds."""
        return (self.var,)


class Counted(Binding, RegionOp):
    """A loop whose name counts from 0. It has no trip if `trips` is negative."""

    trips = Field[Int]()

    @property
    def margin(self) -> Int:
        """How many trips follow the current one."""
        return self.trips - 1 - symbol(self.var)


def loops_around(op: Operation) -> list[Counted]:
    """The outermost first."""
    found: list[Counted] = []
    while parent := op.parent_op():
        op = parent
        found += [op] if isinstance(op, Counted) else []
    return found[::-1]


@op_definition
class Kernel(RegionOp):
    """One kernel, with every type variable and constant bound.

    From `outline-loops` to `inline-parts`, it may hold others: its parts, which run in order. A part sees the
    names around it. It declares the tensors that it uses again, by their titles, and with its own roles.
    """

    name = "flow.kernel"
    traits = traits_def(IsolatedFromAbove())
    WITHIN: ClassVar[Within] = Within.MODULE | Within.HOST
    title = Field[str]()  # the author's name for it
    bindings = Field[tuple[tuple[str, str], ...]](())  # type variables and constants, as (name, text)
    file = Field[str]("")
    soc = Field[str](DEFAULT_SOC)
    cores = Field[int](0)  # the most cores to use; 0 for all of the chip's
    l2_bypass = Field[bool](True)
    after = Field[str]("")  # the last pass that has run, if its level has further passes
    version = Field[int](0)

    @property
    def chip(self) -> Chip:
        return SOCS[self.soc]

    @property
    def max_cores(self) -> int:
        return self.cores or self.chip.cores

    @property
    def max_blocks(self) -> int:
        """A block is a cube core and its vector cores."""
        return max(self.max_cores // VECTOR_CORES, 1)

    @property
    def kinds_of_core(self) -> set[str]:
        return {task.on for task in self.tasks}

    @property
    def parameters(self) -> list[Tensor | Parameter]:
        """What a caller passes or receives, in the author's order, then the extents and the strides."""
        return [
            op
            for op in self.body.ops
            if isinstance(op, Parameter) or (isinstance(op, Tensor) and op.role != "workspace")
        ]

    @property
    def tasks(self) -> list[Task]:
        return _tasks_in(self.body)

    @property
    def parts(self) -> list[Kernel]:
        return _parts_in(self.body)

    @property
    def whole(self) -> Kernel:
        """The kernel that it is a part of, or else itself."""
        op: Operation | None = self
        while op := op and op.parent_op():
            if isinstance(op, Kernel):
                return op
        return self

    @property
    def source(self) -> dict[int, str]:
        return {op.line: str(op.text) for op in self.whole.body.ops if isinstance(op, Source)}

    def place(self, line: int) -> Place | None:
        if (text := self.source.get(line)) is None:
            return None
        return Place(self.file, line, len(text) - len(text.lstrip()) + 1, text)

    def check(self) -> None:
        self.expect(self.soc in SOCS, f"unknown chip '{self.soc}'")
        self.expect(0 <= self.cores <= self.chip.cores, f"{self.soc} has {self.chip.cores} cores")
        names = [op.title if isinstance(op, Tensor) else op.var for op in self.parameters]
        self.expect(len(set(names)) == len(names), "two parameters have the same name")


def _tasks_in(block: Block) -> list[Task]:
    found: list[Task] = []
    for op in block.ops:
        found += [op] if isinstance(op, Task) else (t for r in op.regions for t in _tasks_in(r.block))
    return found


def _parts_in(block: Block) -> list[Kernel]:
    found: list[Kernel] = []
    for op in block.ops:
        if isinstance(op, Kernel):
            found.append(op)
        elif isinstance(op, Repeat | Attempt):
            found += (part for region in op.regions for part in _parts_in(region.block))
    return found


@op_definition
class Source(Op):
    """A line of the `.asc` file, kept for comments and messages."""

    name = "flow.source"
    WITHIN: ClassVar[Within] = Within.KERNEL
    text = Field[str]()


@op_definition
class Parameter(Binding):
    """A run-time number, visible in the whole kernel.

    An "extent" follows from the tensors' shapes, a "stride" from how they lie, and a "dim" is given by the
    caller. The other kinds are the scalars, by their element types; a float is a double on the host. `fixed`
    specialises it.
    """

    name = "flow.parameter"
    WITHIN: ClassVar[Within] = Within.KERNEL
    kind = Field[str]("extent")
    default = Field[Int | None](None, real=True)
    fixed = Field[int | None](None)

    def check(self) -> None:
        self.expect(
            self.kind in ("extent", "dim", "stride", "f32", *INTEGERS, "bool"), f"unknown kind '{self.kind}'"
        )
        self.expect(self.default is None or constant(self.default) is not None, "a default is a number")
        self.expect((self.fixed or 0) >= 0, "an extent is negative")


@op_definition
class Tensor(Op):
    """A row-major tensor in device memory. Its type has the shape as stored.

    A "workspace" tensor is the compiler's own: each one that the host code reaches takes the next
    512-byte-aligned stretch of the workspace. `pack` is the axis, if any, that stands for any number
    of the caller's axes. `written` is the shape as the author wrote it, where the type's is a rewriting
    of that in other symbols (`C` as `G * C_per_G`). An `nz` tensor has its rows and columns in `matrix`.
    It is dense but for the cuts in `strides`, which `strides.py` explains. With `bounds_of`, it holds
    the offsets of the segments of so many rows, which the profiler takes to be evenly divided. The caller
    promises of a `distinct` one that only negative numbers repeat in it.
    """

    name = "flow.tensor"
    WITHIN: ClassVar[Within] = Within.HOST
    memory = result_def(ValueType)
    title = Field[str]()
    role = Field[str]("in")
    pack = Field[int | None](None)
    written = Field[Shape | None](None)
    matrix = Field[tuple[Int, Int] | None](None)
    strides = Field[tuple[tuple[int, Int, Int], ...]](())
    bounds_of = Field[Int | None](None)
    distinct = Field[bool](False)

    def check(self) -> None:
        rank = len(shape_of(self.result))
        self.expect(self.role in ("in", "out", "inout", "workspace"), f"unknown role '{self.role}'")
        if self.role != "workspace":
            self.expect(isinstance(self.parent_op(), Kernel), "a parameter cannot stand in a branch")
        self.expect(not self.matrix or rank >= 4, "an nz tensor has at least four axes")
        self.expect(self.pack is None or 0 <= self.pack < rank, "the pack is not one of its axes")
        self.expect(self.written is None or len(self.written) == rank, "'written' must have the same rank")
        self.expect(self.bounds_of is None or rank == 1, "offsets have one axis")
        is_index = self.role == "in" and dtype_of(self.result) in ("i32", "i64")
        self.expect(is_index or not self.distinct, "only an input of i32 or i64 can be distinct")
        axes = [axis for axis, _, _ in self.strides]
        self.expect(not axes or self.role != "workspace", "a workspace tensor is dense")
        self.expect(axes == sorted(axes) and set(axes) <= set(range(rank)), "its cuts must follow its axes")
        for (axis, period, stride), following in zip(self.strides, [*axes[1:], None], strict=False):
            self.expect(period == 1 or (axis == self.pack and period != 0), "only a pack has a period")
            self.expect(period != 1 or axis != following, "an axis has one stride")
            self.expect(nonnegative(period) and nonnegative(stride), "a stride or a period is negative")


def role_of(value: SSAValue) -> str:
    """That of a `flow.tensor`, and "" for any other value."""
    return owner.role if isinstance(owner := value.owner, Tensor) else ""


@op_definition
class Require(Op):
    """Refuse the call, before any launch, unless the condition holds."""

    name = "flow.require"
    WITHIN: ClassVar[Within] = Within.HOST
    condition = Field[Int]()
    message = Field[str]()


@op_definition
class Let(Binding):
    name = "flow.let"
    WITHIN: ClassVar[Within] = Within.HOST | Within.TASK
    value = Field[Int](real=True)


@op_definition
class Define(RegionOp):
    """A function of integers, for later host code to call by its title.

    Its `value` may use what is bound `where`: names, searches and functions of its own.
    """

    name = "flow.define"
    WITHIN: ClassVar[Within] = Within.HOST
    REGIONS: ClassVar[tuple[str, ...]] = ("where",)
    title = Field[str]()
    parameters = Field[tuple[str, ...]](())
    value = Field[Int](real=True)
    about = Field[str]("")  # a comment for the emitted code

    def check(self) -> None:
        self.expect(len(set(self.parameters)) == len(self.parameters), "two parameters have the same name")
        self.expect(not self.body.args, "its region takes no arguments")
        for op in self.body.ops:
            self.expect(isinstance(op, Let | Largest | Define), f"cannot hold a {op.name}")


@op_definition
class Largest(Binding):
    """Bind the largest value in `low..high` that meets the condition, or else `low`.

    The condition must not turn true again once it is false; the search is by bisection.
    """

    name = "flow.largest"
    WITHIN: ClassVar[Within] = Within.HOST
    low = Field[Int]()
    high = Field[Int]()
    condition = Field[Int]()


@op_definition
class Read(Binding):
    """Bind one integer of a tensor, or of i32 on chip, read by the scalar unit. It may be negative.

    The profiler has no data, and takes it to be `typical`.

    With `last`, it searches by bisection instead. It binds the last position `p` in `at..last` where
    `tensor[p] + slope * p <= most`, or else `at`. Those sums must ascend. With `highest` too, it binds the
    highest of the integers at those positions.
    """

    name = "flow.read"
    tensor = operand_def(ValueType)
    at = Field[Int]()
    typical = Field[Int](0)
    last = Field[Int | None](None)
    slope = Field[Int](0)
    most = Field[Int](0)
    highest = Field[bool](False)

    def check(self) -> None:
        is_searchable = role_of(self.tensor) and (self.highest or dtype_of(self.tensor) == "i32")
        self.expect(self.last is not None or not self.highest, "'highest' needs 'last'")
        self.expect(self.last is None or is_searchable, "searches only a flow.tensor of i32")
        source = self.tensor
        while getattr(source.owner, "name", "") == "vec.view":
            source = producer(source).operands[0]
        if role_of(source):
            self.expect(dtype_of(self.tensor) in INTEGERS, "needs a flow.tensor of integers")
        else:
            self.expect(dtype_of(self.tensor) == "i32", "reads only i32 on chip")


@op_definition
class Running(Binding):
    """Bind the `sum` or the `max` of 0 and of what `value` was each earlier time that the core came here."""

    name = "flow.running"
    value = Field[Int]()
    function = Field[str]("sum")

    def check(self) -> None:
        self.expect(self.function in ("sum", "max"), "the function is sum or max")


@op_definition
class Yield(Op):
    """Ends a region, and gives its values to the op that holds it."""

    name = "flow.yield"
    traits = traits_def(IsTerminator(), NoMemoryEffect())
    WITHIN: ClassVar[Within] = Within.KERNEL | Within.NEST | Within.TASK
    values = var_operand_def(ValueType)

    def check(self) -> None:
        self.expect((parent := self.parent_op()) and parent.results, "the op around it has no results")


def yielded(block: Block) -> Sequence[SSAValue]:
    return block.last_op.operands if isinstance(block.last_op, Yield) else ()


def same_types(first: Sequence[SSAValue], *others: Sequence[SSAValue]) -> bool:
    return all([value.type for value in values] == [value.type for value in first] for values in others)


@op_definition
class If(RegionOp):
    """In a task it may have results, which the branch taken yields."""

    name = "flow.if"
    WITHIN: ClassVar[Within] = Within.HOST | Within.TASK
    REGIONS: ClassVar[tuple[str, ...]] = ("", "else")
    else_region = region_def("single_block")
    chosen = var_result_def(ValueType)
    condition = Field[Int]()

    @property
    def otherwise(self) -> Block:
        return self.regions[1].block

    def check(self) -> None:
        agree = same_types(self.results, yielded(self.body), yielded(self.otherwise))
        self.expect(agree, "each branch must yield values of the results' types")


@op_definition
class For(Binding, RegionOp):
    """A loop on a core. No trip of a `parallel` loop touches a block that another writes.

    It may carry values: its operands start them, its body takes them as arguments and yields the next,
    and its results are the last.

    A loop over tiles has a `slot`: which of the `slots` copies of its stores' buffers a trip uses. Its
    loads' buffers have `load_slots` copies, which is 1 or the same number.
    """

    name = "flow.for"
    initial = var_operand_def(ValueType)
    final = var_result_def(ValueType)
    start = Field[Int](0)
    stop = Field[Int]()
    step = Field[Int](1)
    parallel = Field[bool](False)
    slot = Field[Int | None](None)  # may use the loop's variable
    slots = Field[Int](1)
    load_slots = Field[Int](1)
    drains = Field[bool](False)  # its last trip only finishes the one before; for the profiler's samples

    @property
    def may_repeat(self) -> bool:
        """False only if it provably has one trip at most."""
        return not (nonnegative(self.step) and le(self.stop, self.start + self.step) == 1)

    def load_slot(self, slot: Int) -> Int:
        """The copy of its loads' buffers that goes with this copy of its stores'."""
        return slot if self.load_slots == self.slots else minimum(slot, self.load_slots - 1)

    def check(self) -> None:
        self.expect(self.step != 0, "the step must not be 0")
        counts = (self.slots, self.load_slots)
        self.expect(
            all(1 <= n <= MAX_SLOTS for n in counts if isinstance(n, int)), "a buffer has one slot or two"
        )
        agree = same_types(self.operands, self.body.args, yielded(self.body), self.results)
        self.expect(agree, "its operands, arguments, yielded values and results must have the same types")


@op_definition
class Repeat(Counted):
    """A loop on the host. What was reached before it is launched first, and then each trip's tasks in turn.

    The trips reuse the same stretch of the workspace for the tensors that they declare.
    """

    name = "flow.repeat"
    WITHIN: ClassVar[Within] = Within.HOST
    why = Field[str]("")  # why the cores cannot run the loop themselves

    @property
    def launches(self) -> bool:
        return bool(_tasks_in(self.body))


@op_definition
class Attempt(RegionOp):
    """Two ways to do the same. The second is for the extents at which the first does not fit on chip."""

    name = "flow.attempt"
    WITHIN: ClassVar[Within] = Within.HOST
    REGIONS: ClassVar[tuple[str, ...]] = ("", "else")
    else_region = region_def("single_block")

    @property
    def otherwise(self) -> Block:
        return self.regions[1].block

    def check(self) -> None:
        self.expect([type(op) for op in self.body.ops] == [Kernel], "its first region holds one flow.kernel")


@op_definition
class Task(RegionOp):
    """Device code for cores `0..cores-1`, which know themselves as `core()`.

    Tasks with the same `launch` number share one launch and are independent of each other: a core runs
    its tasks in order, draining all pipes in between. Launches run in ascending order. A launch with
    no core to run is skipped. Within a launch, all cores finish one `phase` before any starts the next.

    It runs `on` the vector cores or on the cube cores. Only cross-core flags order a task of the one kind
    with a task of the other, whose cores `2 * b` and `2 * b + 1` then belong to cube core `b`.
    """

    name = "flow.task"
    WITHIN: ClassVar[Within] = Within.HOST
    title = Field[str]()
    variant = Field[str]("")  # the iteration structure, for people
    launch = Field[int](0)
    phase = Field[int](0)
    on = Field[str](VECTOR)
    cores = Field[Int](1)
    why = Field[str]("")  # why it cannot be part of an earlier launch
    tile = Field[Shape](())  # elements along each axis of a full tile
    fits = Field[str]("")  # the `flow.define` that the allocator adds this task's footprint to
    footprint = Field[Int](0)  # on-chip bytes, once allocated
    arithmetic = Field[Int](0)  # a cube task's multiplications, with no padding, for the profiler's floor

    @property
    def is_cube(self) -> bool:
        return self.on == CUBE

    @property
    def core(self) -> Core:
        chip = kernel_of(self).chip
        return chip.cube_core if self.is_cube else chip.vector_core

    @property
    def has_partner(self) -> bool:
        return any(op.name.startswith("vec.cross_core") for op in walk(self.body))

    @property
    def max_cores(self) -> int:
        kernel = kernel_of(self)
        if self.is_cube:
            return kernel.max_blocks
        return VECTOR_CORES if kernel.max_cores < VECTOR_CORES and self.has_partner else kernel.max_cores

    def place_of(self, core: int) -> tuple[int, int]:
        """The block of one of its cores, and its number there. The cube core is the first."""
        return (core, 0) if self.is_cube else (core // VECTOR_CORES, 1 + core % VECTOR_CORES)

    def _slot_counts(self) -> Iterator[tuple[For, Int]]:
        loops = (op for op in walk(self.body) if isinstance(op, For))
        return ((loop, count) for loop in loops for count in (loop.slots, loop.load_slots))

    def check_in_place(self) -> None:
        self.expect(
            not self.phase or CUBE in kernel_of(self).kinds_of_core,
            "only a kernel with a cube task has phases",
        )
        for op in walk(self.body):
            op.expect(getattr(op, "CORE", self.on) == self.on, f"cannot run on a {self.on} core")

    def check(self) -> None:
        self.expect(self.on in (VECTOR, CUBE), f"runs on '{VECTOR}' or on '{CUBE}'")
        on_device = {op.var for op in walk(self.body) if isinstance(op, Binding)}
        for loop, count in self._slot_counts():
            is_known = CORE not in calls_in(count) and not symbols(count) & on_device
            loop.expect(is_known, "the host must know how many slots a buffer has")

    def conditions(self) -> Iterator[tuple[Int, str]]:
        for count in dict.fromkeys(count for _, count in self._slot_counts()):
            yield every(le(1, count), le(count, 2)), "a buffer has one slot or two"
        for size in self.tile if self.fits else ():
            most = kernel_of(self).chip.geometry.max_tile
            yield either(le(self.cores, 0), le(size, most)), f"a tile has at most {most} elements"


def kernel_of(op: Operation) -> Kernel:
    while not isinstance(op, Kernel):
        op = cast(Operation, op.parent_op())
    return op


def task_of(op: Operation) -> Task:
    while not isinstance(op, Task):
        op = cast(Operation, op.parent_op())
    return op


def kernels(module: Operation) -> list[Kernel]:
    return [op for op in module.regions[0].block.ops if isinstance(op, Kernel)]


FLOW = Dialect(
    "flow",
    [
        Kernel,
        Source,
        Parameter,
        Tensor,
        Require,
        Let,
        Define,
        Largest,
        Read,
        Running,
        Yield,
        If,
        For,
        Repeat,
        Attempt,
        Task,
    ],
    [FieldAttr, ValueType],
)
