"""Turn tile ops into the chip's instructions: the one pass that owns tails, masks and field limits.

Needs tasks of tile ops, each block with its loads first and its stores last. Guarantees legal calls for
every tile size that the task's `fits` function accepts, to which it adds its own limits. Buffers have
sizes but no addresses yet, and nothing is synchronised.

Rows are padded to whole blocks. Instructions run over the padding freely, and only reductions and
stores are exact, so most ops are one call with no tail.

Before:  %d = tile.map %x, %m : f32[rows, cols] (function="sub")
After:   vec.Brcb %spread, %m (repeats=ceildiv(rows, 8))
         vec.counter { flow.for { vec.Sub %d, %x, %spread (blocks=[1, 1, 0], ...) } }
"""

from xdsl.ir import Block, SSAValue

from ascdsl.dialects import flow, tile
from ascdsl.dialects.base import Op, dtype_of, erase, erase_unused, ops, producer, shape_of, walk
from ascdsl.passes.fits import restrict_tiles
from ascdsl.passes.kernel_pass import KernelPass
from ascdsl.passes.scope import host_scopes
from ascdsl.passes.tile.vectorize import arithmetic, reductions, transfers
from ascdsl.passes.tile.vectorize.caching import bypass_l2
from ascdsl.passes.tile.vectorize.counting import count_up
from ascdsl.passes.tile.vectorize.emitter import Emitter, Local, Value
from ascdsl.passes.tile.vectorize.layout import Layouts
from ascdsl.passes.tile.vectorize.moves import copy, join, part
from ascdsl.symbolic.expr import every


class Vectorize(KernelPass):
    name = "vectorize"

    def rewrite(self, kernel: flow.Kernel) -> None:
        for old, scope in host_scopes(kernel):
            if any(op.dialect_name() == "tile" for op in walk(old.body)):
                emitter = Emitter(scope, Layouts(old, scope))
                with scope.inside(task := flow.Task(**old.fields())):
                    bypass_l2(scope, old)
                    _Lowering(emitter).block(old.body)
                scope.flush_before(old)
                erase(old)
                erase_unused(task.body)
                restrict_tiles(task, every(*emitter.limits))


class _Lowering:
    def __init__(self, emitter: Emitter) -> None:
        self.emitter, self.scope = emitter, emitter.scope
        self.values: dict[SSAValue, Value] = {}

    def block(self, block: Block) -> None:
        emitter, scope, body = self.emitter, self.scope, ops(block)
        loads = [op for op in body if isinstance(op, tile.Load)]
        stores: list[transfers.Outgoing] = []
        for op in body:
            if op in loads[:1]:
                # All copies go out together, so that one flag covers them.
                incoming = [transfers.start_load(emitter, load) for load in loads]
                self.values |= {each.op.result: transfers.finish_load(emitter, each) for each in incoming}
            scope.line = op.line
            if isinstance(op, tile.Store):
                stores.append(transfers.prepare_store(emitter, op, self.values[op.operands[1]]))
            elif isinstance(op, flow.For):
                for first, argument, last in zip(op.operands, op.body.args, op.results, strict=True):
                    emitter.hint = last.name_hint
                    carried = emitter.buffer(dtype_of(last), shape_of(last))
                    copy(emitter, carried, self.values[next(iter(producer(first).operands), first)])
                    self.values[argument] = self.values[last] = carried
                with scope.inside(flow.For(**op.fields())):
                    self.block(op.body)
            elif isinstance(op, flow.Let | flow.Read):
                scope.add(type(op)(*op.operands, **op.fields()))
            elif isinstance(op, flow.Yield):
                for argument, operand in zip(block.args, op.operands, strict=True):
                    variable, value = self.values[argument], self.values[operand]
                    assert isinstance(variable, Local)
                    if value != variable:
                        copy(emitter, variable, value)
            elif not isinstance(op, tile.Axis | tile.Load):
                emitter.hint = op.result.name_hint
                self.values[op.result] = self.value(op)
        for store in stores:
            transfers.finish_store(emitter, store)

    def value(self, op: Op) -> Value:
        emitter, axes, dtype = self.emitter, shape_of(op.result), dtype_of(op.result)
        args = [self.values[operand] for operand in op.operands]
        match op:
            case tile.Constant():
                return arithmetic.constant(emitter, op.value, dtype)
            case tile.Iota():
                return count_up(emitter, axes, op.stride)
            case tile.Reduce():
                return reductions.reduce(emitter, op.function, args[0], axes)
            case tile.Part():
                return part(emitter, args[0], axes, op.index)
            case tile.Join():
                return join(emitter, args, axes)
        assert isinstance(op, tile.Map)
        return arithmetic.apply(emitter, op, self.values)
