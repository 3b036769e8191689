"""Takes the hazards along every path through a task, in a time that does not grow with its trips.

A branch on a scalar or an index goes both ways. A loop's body is followed once for each distinct value of
what it depends on, and a long stretch of trips that provably agree in that is followed until nothing changes.
"""

from __future__ import annotations

from collections.abc import Iterator, Mapping
from dataclasses import dataclass, field

from xdsl.ir import Block

from ascdsl.backends import access
from ascdsl.backends.access import Call, Operand
from ascdsl.dialects import flow, vec
from ascdsl.dialects.base import Op, ops
from ascdsl.passes.vec.prune_barriers.hazards import PRUNED_PIPES, Groups, Hazards, Pending, merged
from ascdsl.passes.vec.prune_barriers.spans import Span, Value, Values, span
from ascdsl.symbolic import expr
from ascdsl.symbolic.expr import CORE, Expr, Int, substitute, symbol
from ascdsl.targets.atlas_a2 import UB_BYTES

# After looking at this many trips, those that may differ are not told apart. That only keeps more barriers.
_MOST_LOOKS = 20_000


@dataclass(eq=False)
class _Node:
    """An op with the expressions that matter on chip, every `flow.let` written out in them."""

    op: Op
    fields: Mapping[Int, Int]
    blocks: list[list[_Node]] = field(default_factory=list)
    inputs: tuple[Expr, ...] = ()  # for a loop: all that one trip depends on

    def expressions(self) -> Iterator[Int]:
        yield from self.fields.values()
        for block in self.blocks:
            for node in block:
                yield from node.expressions()

    def loop_variables(self) -> set[str]:
        inner = (name for block in self.blocks for node in block for name in node.loop_variables())
        return {self.op.var, *inner} if isinstance(self.op, flow.For) else set(inner)


def _nodes(block: Block, outer: Mapping[str, Int]) -> list[_Node]:
    bound, nodes = dict(outer), []
    done: dict[Expr, Int] = {}
    for op in ops(block):
        wanted: tuple[Int, ...] = ()
        if isinstance(op, flow.Let):
            bound[op.var] = substitute(op.value, bound, done)
        elif isinstance(op, vec.Counter):
            nodes += _nodes(op.body, bound)
        elif isinstance(op, vec.Vector | vec.Load):
            wanted = (0, *access.expressions(op))
        elif isinstance(op, flow.For):
            wanted = (op.start, op.stop, op.step)
        elif isinstance(op, flow.If | vec.Flag | vec.Barrier):
            wanted = (0, *op.expressions())
        if wanted:
            node = _Node(op, {value: substitute(value, bound, done) for value in wanted})
            node.blocks = [_nodes(region.block, bound) for region in op.regions]
            if isinstance(op, flow.For):
                inner = node.loop_variables() - {op.var}
                used = {value for child in node.blocks[0] for value in child.expressions()}
                node.inputs = tuple({part for value in used for part in _parts_without(value, inner)})
            nodes.append(node)
    return nodes


def _parts_without(value: Int, names: set[str]) -> Iterator[Expr]:
    """The largest factors of an expression that use none of these names."""
    if isinstance(value, expr.Sum):
        for atoms, _ in value.terms:
            for atom in atoms:
                yield from _parts_without(atom, names)
    elif isinstance(value, Expr) and value.symbols.isdisjoint(names):
        yield value
    elif (
        isinstance(value, expr.Call)
        and value.function == "mod"
        and isinstance(by := value.args[1], int)
        and by
    ):
        # A slot counts the trips of the loops around its own too, but only their remainder matters.
        terms = expr.polynomial(value.args[0])
        outer = expr.from_polynomial(
            {m: n for m, n in terms.items() if all(a.symbols.isdisjoint(names) for a in m)}
        )
        yield from _parts_without(outer % by, names)
        yield from _parts_without(value.args[0] - outer, names)
    elif isinstance(value, expr.Call):
        for argument in value.args:
            yield from _parts_without(argument, names)


def _union(*paths: Groups) -> Groups:
    return merged([group for groups in paths for group in groups.items()])


class Paths:
    def __init__(self, task: flow.Task, hazards: Hazards) -> None:
        self.nodes, self.hazards = _nodes(task.body, {}), hazards
        self.turn = access.slot_turn(task.body)
        self.calls: dict[tuple[_Node, tuple[Value, ...]], Call] = {}
        self.trips: dict[tuple[_Node, tuple[Value, ...], Pending], Groups] = {}
        self.looks = 0

    def follow(self, cores: int) -> None:
        for core in range(cores):
            self._block(self.nodes, Values({CORE: core}), {})

    def _block(self, nodes: list[_Node], values: Values, groups: Groups) -> Groups:
        for node in nodes:
            match op := node.op:
                case vec.Vector() | vec.Load():
                    groups = self.hazards.start(groups, self._call(node, op, values))
                case vec.Barrier():
                    groups = self.hazards.barrier(groups, op)
                case vec.Flag():
                    if isinstance(id := values(node.fields.get(op.id, op.id)), int):
                        groups = self.hazards.flag(groups, op, id)
                case flow.If():
                    condition = values(node.fields.get(op.condition, op.condition))
                    arms = [node.blocks[not condition]] if isinstance(condition, int) else node.blocks
                    groups = _union(*(self._block(arm, values, groups) for arm in arms))
                case flow.For():
                    groups = self._loop(node, op, values, groups)
        return groups

    def _call(self, node: _Node, op: vec.Vector | vec.Load, values: Values) -> Call:
        found = tuple(map(values, node.fields.values()))
        if (node, found) not in self.calls:
            pairs = zip(node.fields, found, strict=True)
            known = {name: n for name, n in pairs if isinstance(name, Expr) and isinstance(n, int)}
            exact = all(isinstance(number, int) for number in found)
            self.calls[node, found] = access.resolve(op, known) if exact else _anywhere(op, known)
        return self.calls[node, found]

    def _loop(self, node: _Node, op: flow.For, values: Values, groups: Groups) -> Groups:
        start, stop, step = (values(node.fields[bound]) for bound in (op.start, op.stop, op.step))
        if isinstance(start, int) and isinstance(stop, int) and isinstance(step, int):
            trips = range(start, stop, step)
            # The first and the last trips are the ones most often unlike the rest.
            edge = self.turn if len(trips) > 4 * self.turn else 0
            for stretch in (trips[:edge], trips[edge : len(trips) - edge], trips[len(trips) - edge :]):
                groups = self._stretch(node, symbol(op.var), values, stretch, groups)
            return groups
        any_trip = values.with_(symbol(op.var), None)
        while (grown := _union(groups, self._trip(node, any_trip, groups))) != groups:
            groups = grown
        return groups

    def _stretch(self, node: _Node, var: Expr, values: Values, trips: range, groups: Groups) -> Groups:
        turns, rest = divmod(len(trips), self.turn)
        if turns < 2:
            for value in trips:
                groups = self._trip(node, values.with_(var, value), groups)
            return groups
        whole = trips[: len(trips) - rest]
        phases = [whole[phase :: self.turn] for phase in range(self.turn)]
        turn = [values.with_(var, span(min(p[0], p[-1]), max(p[0], p[-1]), abs(p.step))) for p in phases]
        self.looks += self.turn
        differ = any(isinstance(trip(part), Span) for trip in turn for part in node.inputs)
        if differ and self.looks < _MOST_LOOKS:
            half = turns // 2 * self.turn
            groups = self._stretch(node, var, values, trips[:half], groups)
            return self._stretch(node, var, values, trips[half:], groups)
        seen: list[Groups] = []
        while len(seen) < turns and groups not in seen:
            seen.append(groups)
            for trip in turn:
                groups = self._trip(node, trip, groups)
        if len(seen) < turns:  # it goes round in a circle from here
            groups = _union(*seen[seen.index(groups) :])
        return self._stretch(node, var, values, trips[len(whole) :], groups)

    def _trip(self, node: _Node, values: Values, groups: Groups) -> Groups:
        self.looks += 1
        key = (node, tuple(map(values, node.inputs)), frozenset(groups.items()))
        if key not in self.trips:
            self.trips[key] = self._block(node.blocks[0], values, groups)
        return self.trips[key]


def _anywhere(op: vec.Vector | vec.Load, known: Mapping[Expr, int]) -> Call:
    """A call whose fields are not all known may touch any byte of its buffers."""
    operands: list[Operand] = []
    for value in op.operands if isinstance(op, vec.Vector) else (op.buffer,):
        buffer, where = access.buffer_of(value), range(UB_BYTES)
        if all(number in known for number in buffer.expressions()):
            where = access.buffer_bytes(value, known)
        operands.append(Operand("", value, where, where.start, 1, len(where), 1, 0, writes=not operands))
    return Call(op, PRUNED_PIPES[isinstance(op, vec.Load)], 1, tuple(operands))
