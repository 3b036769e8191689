"""Where the elements of a `flow.tensor` lie if it has `strides`.

Its cuts part its axes into runs. Each run is dense in itself and has one stride, which is 1 for the last. So
`x: f32[M, H, D]` with the cut `[0, 1, S]` has two runs: M positions S apart, and H * D positions 1 apart.
"""

from collections.abc import Mapping, Sequence
from typing import NamedTuple, cast

from xdsl.ir import SSAValue

from ascdsl.dialects import flow
from ascdsl.dialects.base import Shape, shape_of
from ascdsl.dtypes import MAX_STRIDE
from ascdsl.symbolic import expr
from ascdsl.symbolic.expr import Int, either, eq, every, le, product, select, symbol, total


class Cut(NamedTuple):
    """After every `period` positions along the axis, the address is `stride` elements further on."""

    axis: int
    period: Int  # other than 1 only in a pack whose axes do not merge
    stride: Int


class Runs(NamedTuple):
    counts: Shape
    strides: Shape

    def at(self, numbers: Mapping[str, int | float]) -> tuple[list[int], list[int]]:
        counts, strides = ([int(expr.evaluate(value, numbers)) for value in part] for part in self)
        return counts, strides

    def dense(self, room: int = 1) -> dict[str, Int]:
        """For each stride that is a parameter, its value if each run takes `room` times its own length."""
        found: dict[str, Int] = {}
        step: Int = 1
        for count, stride in reversed(list(zip(self.counts[1:], self.strides, strict=False))):
            step *= room * expr.maximum(count, 1)
            found |= dict.fromkeys(expr.symbols(stride), step)
        return found

    @property
    def span(self) -> Int:
        """From the first element to the last, in elements."""
        if len(self.counts) == 1:
            return self.counts[0]
        reach = total((count - 1) * stride for count, stride in zip(*self, strict=True))
        return select(eq(product(self.counts), 0), 0, reach + 1)

    @property
    def are_nested(self) -> Int:
        """Whether each stride steps over all that the shorter ones reach. If so, no elements overlap."""
        runs = list(zip(*self, strict=True))
        conditions = []
        for place, (count, stride) in enumerate(runs):
            others = runs[:place] + runs[place + 1 :]
            reach = total(select(le(step, stride), (n - 1) * step, 0) for n, step in others)
            conditions.append(either(le(count, 1), le(reach + 1, stride)))
        return either(eq(product(self.counts), 0), every(*conditions))


def cuts_of(tensor: flow.Tensor) -> list[Cut]:
    return [Cut(*cut) for cut in tensor.strides]


def runs_of(tensor: flow.Tensor, shape: Shape | None = None) -> Runs:
    """In the names of the kernel's parameters, unless a `shape` is given."""
    shape = tensor.written or shape_of(tensor.result) if shape is None else shape
    cuts = cuts_of(tensor)
    counts: list[Int] = []
    left: Int = 1  # of the axis that the last cut was in
    done = 0
    for axis, period, _ in cuts:
        *whole, last = (left, *shape[done : axis + 1])
        counts.append(product(whole) * (last // period))
        left, done = period, axis + 1
    return Runs((*counts, left * product(shape[done:])), (*(cut.stride for cut in cuts), 1))


def span_of(tensor: SSAValue) -> Int:
    """The elements of memory that a `flow.tensor` reaches over."""
    return runs_of(cast(flow.Tensor, tensor.owner), shape_of(tensor)).span


def declare(kernel: flow.Kernel, name: str, line: int) -> Int:
    """A new parameter for a stride or a period, after all the others."""
    bound = (op.var for op in kernel.walk() if isinstance(op, flow.Binding))
    taken = {*bound, *(op.title for op in kernel.body.ops if isinstance(op, flow.Tensor))}
    while name in taken:
        name += "_"
    kernel.body.insert_op_after(flow.Parameter(var=name, kind="stride", line=line), kernel.parameters[-1])
    return symbol(name)


def set_cuts(tensor: flow.Tensor, cuts: Sequence[Cut]) -> None:
    tensor.strides = tuple((axis, period, stride) for axis, period, stride in cuts)


def make_strided(kernel: flow.Kernel, tensor: flow.Tensor) -> None:
    """Give every axis but the last a stride that the caller passes, and refuse those that cannot work."""
    name, line = tensor.title, tensor.line
    axes = range(len(shape_of(tensor.result)) - 1)
    set_cuts(tensor, [Cut(axis, 1, declare(kernel, f"{name}_stride{axis}", line)) for axis in axes])
    runs = runs_of(tensor)
    rules = {f"a stride of {name} must be at most 2^40": every(*(le(s, MAX_STRIDE) for s in runs.strides))}
    if tensor.role != "in":
        rules[f"{name} is written, so its strides must not make its rows overlap"] = runs.are_nested
    requirements = [flow.Require(condition=c, message=text, line=line) for text, c in rules.items() if c != 1]
    kernel.body.insert_ops_after(requirements, kernel.parameters[-1])
