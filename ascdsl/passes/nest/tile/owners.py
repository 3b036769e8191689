"""The loops of a core that stores only the rows that it owns; see `passes/nest/owners.py`."""

from collections.abc import Sequence

from xdsl.ir import SSAValue

from ascdsl.analysis.nests import stride
from ascdsl.dialects import flow, nest, tile
from ascdsl.dialects.base import dtype_of, value_type
from ascdsl.passes.nest.tile.updates import Task
from ascdsl.symbolic.expr import CORE, Int, ceildiv, maximum, minimum, product, symbol

PIECE = 1024  # indices that are searched at once
GOLDEN_RATIO = 0x9E3779B1 - 2**32  # Fibonacci hashing: times this, regular indices spread evenly over i32


class OwnedRows:
    def __init__(self, task: Task, cores: Int) -> None:
        self.task, self.scope, self.cores = task, task.scope, cores
        self.store = next(store for store in task.variant.stores if store.last_of is not None)
        self.axis = self.scope.add(
            tile.Axis(var=self.scope.names.fresh("index_count"), size=PIECE, lanes=True)
        )

    def write(self, stores: Sequence[nest.Store]) -> None:
        task, scope, variant = self.task, self.scope, self.task.variant
        tiles = scope.let("row_tiles", maximum(product(map(task.tiles, variant.sized)), 1))
        indices = variant.count(variant.single)
        pieces = flow.For(var=scope.names.fresh("piece"), stop=scope.let("pieces", ceildiv(indices, PIECE)))
        with task.trip(pieces, 0, (1, 1)):
            first = symbol(pieces.var) * PIECE
            scope.add(flow.Let(var=self.axis.var, value=minimum(PIECE, indices - first)))
            own = self._own_places(first)
            typical = ceildiv(symbol(self.axis.var) - CORE, self.cores)  # for the profiler: an even spread
            found = self._read("own_rows", own, tile.LENGTH_AT, typical)
            turns = flow.For(var=scope.names.fresh("turn"), stop=found * tiles)
            with task.trip(turns, turn := symbol(turns.var), variant.op.slots):
                spread = turn // tiles * self.cores + CORE
                position = scope.let("position", first + self._read("place", own, turn // tiles, spread))
                for axis in sorted(variant.single):
                    step = maximum(stride(self.store.index_at, axis), 1)
                    start = position // step % maximum(variant.extents[axis], 1)
                    task.writer.starts[axis] = start if len(variant.single) > 1 else position
                task.go_to_tile(variant.parallel - variant.single, turn % tiles)
                task.writer.store(stores)

    def _own_places(self, first: Int) -> SSAValue:
        """A list of the places in this piece whose indices hash into this core's share of i32."""
        add, index, shape = self.scope.add, self.store.operands[2], [symbol(self.axis.var)]
        self.scope.line, numbers = self.store.line, value_type("i32", shape)
        rows = add(
            tile.Load(index, type=value_type(dtype_of(index), shape), offset=first, strides=(1,))
        ).result
        if rows.type != numbers:
            rows = add(tile.Map(rows, type=numbers, function="cast")).result
        factor = add(tile.Constant(type=value_type("i32"), value=GOLDEN_RATIO)).result
        hashes = add(tile.Map(rows, factor, type=numbers, function="mul")).result
        low, high = ((CORE + k) * 2**32 // self.cores - 2**31 for k in range(2))
        places = add(tile.Iota(type=numbers)).result
        own = add(tile.Filter(places, hashes, type=numbers, start=low, count=high - low)).result
        hashes.name_hint, own.name_hint = "hashes", "own_places"
        return own

    def _read(self, name: str, listed: SSAValue, at: Int, typical: Int) -> Int:
        var = self.scope.names.fresh(name)
        return symbol(self.scope.add(flow.Read(listed, var=var, at=at, typical=typical)).var)
