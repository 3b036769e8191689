"""The loop over segments that each output runs in, which shows only in the names that it uses."""

from collections.abc import Iterable

from xdsl.ir import SSAValue

from ascdsl.analysis.nests import Nest, dense_address, inputs_of
from ascdsl.analysis.segments import room_for
from ascdsl.dialects import flow, nest, segments
from ascdsl.dialects.base import Op, Shape, ops, producer, walk
from ascdsl.dialects.products import Product
from ascdsl.dialects.segments import Loop
from ascdsl.symbolic.expr import Int, symbol, symbols


class Segmentation:
    def __init__(self, source: Nest) -> None:
        kernel = flow.kernel_of(source.op)
        self.source, self.binders, self.loops = (
            source,
            segments.binders(kernel),
            segments.loops_by_name(kernel),
        )
        self.names: dict[Op, frozenset[str]] = {}  # of loops, that each op and all before it use
        for op in ops(source.op.body) if self.loops else ():
            inside = (op, *(inner for region in op.regions for inner in walk(region.block)))
            used = [*(value for each in inside for value in each.expressions())]
            axes = source.axes_in(*used).union(*map(nest.axes_of, op.results)) & source.extents.keys()
            axes |= {op.along} if isinstance(op, Product) else set()
            own = frozenset().union(*map(symbols, (*used, *map(source.extents.__getitem__, axes))))
            before = (self.names[producer(value)] for value in inputs_of(op))
            self.names[op] = own.intersection(self.loops).union(*before)

    def loop_of(self, op: Op) -> Loop | None:
        loops = {self.loops[name] for name in self.names.get(op, ())}
        op.expect(len(loops) < 2, "mixes two loops over segments")
        return loops.pop() if loops else None

    def tensors_behind(self, op: Op) -> set[SSAValue]:
        """Those that the cores read its names from."""
        names = self.names.get(op, ())
        return {binder.operands[0] for name in names for binder in (self.binders[name], self.loops[name])}

    def kept_in(self, value: SSAValue, order: Iterable[str]) -> tuple[Shape, Int]:
        """The shape of a workspace tensor for a value, and the address of its element there."""
        shape = tuple(self.source.extents[axis] for axis in order)
        if (loop := self.loop_of(producer(value))) is None:
            return shape, dense_address(order, self.source.extents)
        room = room_for(loop, shape)
        return room.shape, room.address(map(symbol, order))
