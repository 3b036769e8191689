"""Elements in a loop over segments, where an extent or a position is known only on the cores."""

from __future__ import annotations

from functools import partial, reduce
from itertools import accumulate
from typing import TYPE_CHECKING

from xdsl.ir import SSAValue

from ascdsl.analysis.indices.counting import formula_of
from ascdsl.analysis.indices.domains import Position, Refine
from ascdsl.analysis.nests import needed_for, stride
from ascdsl.analysis.regions import Range, Region
from ascdsl.analysis.segments import at_most, is_ragged, loops_of_ops, ragged_stride, room_for
from ascdsl.dialects import flow, nest, segments, tensor
from ascdsl.dialects.base import Op, Shape, dtype_of, producer, shape_of
from ascdsl.dialects.segments import Loop
from ascdsl.dtypes import INTEGERS
from ascdsl.errors import AscError
from ascdsl.passes.tensor.index.requests import Steps, element_at, plain_load, uncast
from ascdsl.symbolic.expr import (
    Call,
    Int,
    call,
    divide,
    maximum,
    nonnegative,
    parts,
    symbol,
    symbols,
    total,
)

if TYPE_CHECKING:
    from ascdsl.passes.tensor.index.elements import Indexer

# An element of one of these is as cheap at a segment's position as anywhere.
_LOCAL = (tensor.Read, tensor.Constant, tensor.Iota, tensor.View, tensor.Elementwise, tensor.Conversion)
FEW_ROWS = 4


class Segments:
    def __init__(self, indexer: Indexer, kernel: flow.Kernel) -> None:
        self.indexer, self.build, self.iterators = indexer, indexer.build, indexer.iterators
        self.kernel, self.loops = kernel, loops_of_ops(kernel)
        self.loop: Loop | None = None  # that of the store which is being written
        self.reads: dict[tuple[Loop, SSAValue, Int], segments.Read] = {}

    def declarations(self, loops: list[Loop]) -> list[Op]:
        """The nest ops that bind the loops' names."""
        found: list[Op] = []
        for loop in loops:
            bounds = self.indexer.workspaces[loop.offsets]
            bounds.bounds_of = loop.limit
            fields = {key: value for key, value in loop.fields().items() if key != "bounded"}
            found.append(segments.NestLoop(bounds.result, **fields))
        return [*found, *self.reads.values()]

    def on_host(self, extent: Int) -> Int:
        """The most that it can be in any segment."""
        return at_most(self.loop, extent) if self.loop else extent

    def is_computed_before(self, op: Op, position: Position) -> bool:
        """Whether a value that is the same in all segments should go through the workspace."""
        if self.loop is None or op in self.loops:
            return False
        if isinstance(op, tensor.Reduce):
            return self.loop.start not in symbols(position.flat)
        if isinstance(op, tensor.Elementwise | tensor.Pad | tensor.Concat):  # the scalar unit may want it
            is_one = is_ragged(self.loop, position.flat) and not self.iterators.used_in(position.flat)
            return is_one and dtype_of(op.result) in INTEGERS
        return not isinstance(op, (*_LOCAL, tensor.UnpackBits))

    def kept_in(self, value: SSAValue) -> tuple[Shape, Region | None]:
        """The shape of a value's workspace tensor, and the current segment's part of that."""
        if (loop := self.loops.get(producer(value))) is None:
            return shape_of(value), None
        room = room_for(loop, shape_of(value))
        return room.shape, tuple(map(Range, room.starts, (1, *shape_of(value))))

    def kept_at(self, value: SSAValue, position: Position) -> Int:
        """The address of an element in that tensor."""
        op, shape = producer(value), shape_of(value)
        if (loop := self.loops.get(op)) is None:
            return position.flat
        room = room_for(loop, shape)
        if room.shape[2:] == shape[1:]:  # it lies there as one stretch
            return room.address([0] * len(shape)) + position.flat
        if (index := self.iterators.index_in(position, shape)) is None:
            raise ragged_stride(self.kernel, op.line)
        return room.address(index)

    def index_of_store(self, index: SSAValue, rows: SSAValue, at: Int) -> tuple[SSAValue, dict[str, Int]]:
        """For a store to one row in each segment: a tensor of all their indices, so that the last can win."""
        loop = self.loop
        assert loop is not None
        if producer(index) not in self.loops:
            message = "every segment would store to the same row; its index must depend on the segment"
            raise AscError(message, self.kernel.place(producer(index).line))
        step, rest = divide(at, symbol(loop.var))
        is_own = isinstance(step, int) and step != 0 and not is_ragged(loop, rest)
        if is_own and isinstance(rows.owner, flow.Tensor) and rows.owner.distinct:
            return rows, {}
        if at != symbol(loop.var) or dtype_of(rows) not in ("i32", "i64"):
            rows = producer(self.indexer.from_workspace(*element_at(index))).operands[0]
        return rows, {"index_at": symbol(loop.var), "last_of": loop.count}

    def run_of_rows(self, index: SSAValue, rows: Int) -> Int | None:
        """An index such as `first[e] + iota(len(rows))` as a formula, so that its rows are one copy."""
        if (loop := self.loop) is None:
            return None
        loads = {
            value: load
            for value in needed_for([index])
            if dtype_of(value) == "i32" and not nest.axes_of(value) and (load := plain_load(uncast(value)))
            if flow.role_of(load.tensor) != "inout" and dtype_of(load.tensor) == dtype_of(load.result)
            if dtype_of(load.tensor) in ("i32", "i64")
        }
        unread = symbol("unread row")
        if len(loads) > 1 or (row := formula_of(index, dict.fromkeys(loads, unread))) is None:
            return None
        (times, rest), axes = divide(row, unread), self.iterators.used_in(row)
        is_ragged_run = is_ragged(loop, row, rows, *map(self.iterators.extents.__getitem__, axes))
        if not all(nonnegative(step := stride(row, axis)) and not is_ragged(loop, step) for axis in axes):
            return None
        if not ((times == 1 and axes) if loads else is_ragged_run):
            return None
        for end in (self.iterators.highest(rest), -self.iterators.lowest(rest), rows - 1):
            self.indexer.look_ups.counted[at_most(loop, end)] = self.build.line  # so that it cannot wrap
        return rest + total(self._read(loop, load, rows) for load in loads.values())

    def _read(self, loop: Loop, load: nest.Load, rows: Int) -> Int:
        if (key := (loop, load.tensor, load.at)) not in self.reads:
            self.reads[key] = segments.Read(
                load.tensor,
                var=self.indexer.names.fresh(f"{load.result.name_hint or 'first'}_row"),
                segments=loop.var,
                at=load.at,
                typical=symbol(loop.start) * rows // maximum(loop.limit, 1),
                line=load.line,
            )
        return call("signed", symbol(self.reads[key].var))

    def concatenated(self, op: tensor.Concat, at: Shape) -> Steps[SSAValue | None]:
        """Where the part that a position lies in differs from segment to segment, each has a mask."""
        if (loop := self.loops.get(op)) is None:
            return None
        index, extents = at[op.axis], [shape_of(part)[op.axis] for part in op.operands]
        first, last = self.iterators.lowest(index), self.iterators.highest(index)
        self._cut_off_front(loop, op, index, extents[0])
        elements = []
        for part, start, extent in zip(op.operands, accumulate(extents, initial=0), extents, strict=False):
            if not (_holds(first - start - extent) or _holds(start - last - 1)):
                is_inside = _holds(first - start) and _holds(start + extent - 1 - last)
                request = element_at(part, *tensor.with_extent(at, op.axis, index - start))
                masks = [] if is_inside else [(index - start, extent)]
                elements.append((yield from self.indexer.masked(request, masks, _zero(dtype_of(part)))))
        return self._merged(elements, dtype_of(op.result)) if elements else None

    def _cut_off_front(self, loop: Loop, op: tensor.Concat, index: Int, front: Int) -> None:
        """Raises `Refine` so that a segment's later rows need no mask, as with a state in front."""
        axes = self.iterators.used_in(index)
        if len(axes) != 1 or is_ragged(loop, front) or nonnegative(self.iterators.lowest(index) - front):
            return
        (axis,) = axes
        rows, more = divide(self.iterators.extents[axis], symbol(loop.length))
        is_rising = stride(index, axis) == 1 and nonnegative(self.iterators.lowest(index))
        if is_rising and rows == 1 and not is_ragged(loop, more):
            # A few rows are better each in a loop of its own, in which no load has a mask.
            raise Refine(axis, 1 if front in range(FEW_ROWS + 1) else front, op.result, may_overshoot=True)

    def _merged(self, elements: list[SSAValue], dtype: str) -> SSAValue:
        """All but one are 0."""
        b, add = self.build, partial(self.build.map, "add")
        if len(elements) == 1:
            return elements[0]
        if dtype != "i64":
            return b.cast(reduce(add, map(b.widened, elements)), dtype)
        words = ([b.map(word, each, dtype="i32") for each in elements] for word in ("low_word", "high_word"))
        return b.map("join_words", *(reduce(add, each) for each in words), dtype="i64")


def _zero(dtype: str) -> Int:
    return 0 if dtype in (*INTEGERS, "bool") else call("to_real", 0)


def _holds(margin: Int) -> bool:
    """True only if it is provably not negative. What `min(a, b)` takes away is at most `a`, and `b`."""
    cuts = [part for part in parts(margin) if isinstance(part, Call) and part.function == "min"]
    others = (margin + cut - side for cut in cuts if divide(margin, cut)[0] == -1 for side in cut.args)
    return nonnegative(margin) or any(map(nonnegative, others))
