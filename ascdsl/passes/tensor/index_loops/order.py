"""Putting the ops of a loop's nest in order. Each value goes in the outermost loop that can compute it."""

from collections.abc import Iterable
from itertools import groupby

from xdsl.ir import Block, SSAValue

from ascdsl.analysis.nests import inputs_of, needed_for
from ascdsl.dialects import flow, nest, tensor
from ascdsl.dialects.base import Op, ops, producer, type_of, walk
from ascdsl.passes.tensor.index_loops.carried import LoopIndexer
from ascdsl.passes.tensor.index_loops.limits import OffChip


def in_program_order(indexer: LoopIndexer) -> nest.Generic:
    generic = nest.Generic(fused=True)
    order = _Order(indexer, generic.body)
    order.load(op for op in order.updated if not op.fresh)
    order.block(indexer.kernel.body)
    return generic


class _Order:
    def __init__(self, indexer: LoopIndexer, top: Block) -> None:
        self.indexer = indexer
        self.open = [
            top
        ]  # the blocks of the loops that have been entered, which join their parents at the end
        self.depths: dict[str, int] = {}  # of their variables
        self.variables = {op.var for op in walk(indexer.kernel.body) if isinstance(op, tensor.Loop)}
        self.copies: dict[SSAValue, SSAValue] = {}
        self.depth_of: dict[SSAValue, int] = {}
        roots = [store.value for stores in indexer.stores.values() for store in stores]
        roots += [value for each in indexer.carried for value in (each.first, each.following)]
        loads = (op for value in needed_for(roots) if isinstance(op := value.owner, nest.Load))
        self.updated = [op for op in loads if flow.role_of(op.tensor) == "inout"]

    def block(self, block: Block) -> None:
        steps = [op for op in ops(block) if isinstance(op, tensor.Store | tensor.Reload | tensor.Loop)]
        for are_stores, group in groupby(steps, lambda op: isinstance(op, tensor.Store)):
            found = list(group)
            stores = [store for op in found if are_stores for store in self.indexer.stores[op]]
            self.compute(store.value for store in stores)
            self.open[-1].add_ops([store.clone(self.copies) for store in stores])
            for op in found:
                if isinstance(op, tensor.Loop):
                    self.loop(op)
                elif isinstance(op, tensor.Reload) and self.indexer.reloads.get(op.input) is op:
                    self.load(each for each in self.updated if each.fresh and each.tensor is op.input)

    def loop(self, old: tensor.Loop) -> None:
        carried = [each for each in self.indexer.carried if each.loop is old]
        first = self.compute(each.first for each in carried)
        new = nest.Loop(*first, type=[type_of(value) for value in first], **old.fields())
        self.depths[old.var] = depth = len(self.open)
        self.open.append(new.body)
        for each, result in zip(carried, new.results, strict=True):
            argument = new.body.insert_arg(result.type, len(new.body.args))
            argument.name_hint = result.name_hint = old.results[each.number].name_hint
            self.copies |= {each.current: argument, each.last: result}
            self.depth_of |= {each.current: depth, each.last: depth - 1}
        self.block(old.body)
        if following := self.compute(each.following for each in carried):
            new.body.add_op(flow.Yield(*following, line=old.line))
        del self.open[-1], self.depths[old.var]
        self.open[-1].add_op(new)

    def load(self, loads: Iterable[nest.Load]) -> None:
        """Now, before any further store. They are of a tensor that the nest updates."""
        for op in loads:
            if inputs_of(op) or not self.variables_of(op) <= self.depths.keys():
                raise OffChip(
                    f"line {op.line} reads old values of '{op.tensor.name_hint}' while it is updated"
                )
            self.add(op, len(self.open) - 1)

    def compute(self, values: Iterable[SSAValue]) -> list[SSAValue]:
        roots = list(values)
        for value in needed_for(roots, lambda v: () if v in self.copies else inputs_of(producer(v))):
            if value not in self.copies:
                op = producer(value)
                depths = [
                    *map(self.depth_of.__getitem__, inputs_of(op)),
                    *map(self.depths.__getitem__, self.variables_of(op)),
                ]
                self.add(op, max(depths, default=0))
        return [self.copies[value] for value in roots]

    def add(self, op: Op, depth: int) -> None:
        self.open[depth].add_op(op.clone(self.copies))
        self.depth_of[op.result] = depth

    def variables_of(self, op: Op) -> set[str]:
        return {name for value in op.expressions() for name in value.symbols & self.variables}
