"""The iteration structure of a `nest.generic`: its iterators by role, its accesses and its dataflow."""

from __future__ import annotations

from collections.abc import Callable, Iterable, Iterator, Mapping, Sequence
from functools import cached_property, lru_cache
from typing import NamedTuple

from xdsl.ir import Block, SSAValue

from ascdsl.dialects import flow, nest
from ascdsl.dialects.base import Op, ops, producer, shape_of, walk
from ascdsl.dialects.nest import Axes, axes_of
from ascdsl.dialects.strides import runs_of
from ascdsl.symbolic.expr import (
    Int,
    ceildiv,
    divide,
    evaluate,
    nonnegative,
    product,
    substitute,
    symbol,
    symbols,
    total,
)

SMALL_EXTENT = 32  # elements: fixed axes that have no more than this together may be whole in every tile
NEAR = 16  # a load with up to this stride reads the elements in between too, to stay one burst
TABLE_PIECE = 8192  # entries, typically, of a searched table that does not fit on chip
INNER_KINDS = ("reducing", "inner", "scanning", "sequential")


@lru_cache(maxsize=4096)
def stride(address: Int, axis: str) -> Int:
    return divide(address, symbol(axis))[0]


def descends(step: Int) -> bool:
    """True only if a stride provably goes backwards."""
    return step != 0 and nonnegative(-step)


def magnitude(step: Int) -> Int:
    return -step if descends(step) else step


def as_if_nested(tensor: SSAValue, address: Int) -> Int:
    """An address with typical strides for its tensor: the axes lie in their order, with gaps."""
    if not isinstance(op := tensor.owner, flow.Tensor) or not op.strides:
        return address
    return substitute(address, runs_of(op, shape_of(tensor)).dense(room=2))


def dense_address(axes: Iterable[str], extents: Mapping[str, Int]) -> Int:
    address: Int = 0
    for axis in axes:
        address = address * extents[axis] + symbol(axis)
    return address


def inputs_of(op: Op) -> Sequence[SSAValue]:
    """The values of the nest that an op needs, those that its regions use included."""
    if isinstance(op, nest.Access):
        return [operand for operand in op.operands if not flow.role_of(operand)]
    if not op.regions:
        return op.operands
    inside = [inner for region in op.regions for inner in walk(region.block)]
    used = (value for inner in inside for value in inputs_of(inner))
    return [*op.operands, *(value for value in used if not op.is_ancestor(value.owner))]


def needed_for(
    roots: Iterable[SSAValue], inputs: Callable[[SSAValue], Sequence[SSAValue]] | None = None
) -> list[SSAValue]:
    """The roots and all that they need, each after its inputs, which are visited in their order."""
    done: dict[SSAValue, None] = {}
    entered: set[SSAValue] = set()
    stack = list(roots)[::-1]
    while stack:
        if (value := stack[-1]) in entered:
            done[stack.pop()] = None
            continue
        entered.add(value)
        needs = inputs(value) if inputs else inputs_of(producer(value))
        stack.extend(need for need in reversed(needs) if need not in entered)
    return list(done)


def is_map(value: SSAValue, *functions: str) -> bool:
    return isinstance(op := value.owner, nest.Map) and op.function in functions


def operands_of(value: SSAValue, *functions: str) -> Sequence[SSAValue]:
    """Those of the `nest.map` that gives the value if it has one of these functions, or else none."""
    return tuple(producer(value).operands) if is_map(value, *functions) else ()


def is_constant(value: SSAValue, number: Int | None = None) -> bool:
    return isinstance(op := value.owner, nest.Constant) and number in (None, op.value)


class Pattern(NamedTuple):
    """Where a load or a store lies in memory, as far as ordering its iterators needs."""

    addresses: Sequence[Int]
    axes: Axes


def _typical_distance(step: Int) -> float:
    """At typical extents. Even `N // S` is further than 1."""
    return (
        abs(step)
        if isinstance(step, int)
        else max(abs(evaluate(step, dict.fromkeys(step.symbols, 1024))), 1.5)
    )


def memory_order(patterns: Iterable[Pattern], axes: Axes, inner: Axes = frozenset()) -> tuple[str, ...]:
    """The axes from the outermost in memory to the innermost, as the widest access has them."""

    def distance(pattern: Pattern, axis: str) -> tuple[float, ...]:
        steps = (stride(address, axis) for address in reversed(pattern.addresses))
        return tuple(map(_typical_distance, steps))

    order: list[str] = []
    for pattern in sorted(patterns, key=lambda pattern: -len(pattern.axes & axes)):
        own = sorted(sorted(pattern.axes & axes), key=lambda axis: distance(pattern, axis), reverse=True)
        for place, axis in enumerate(own):
            if axis not in order:
                further_in = [order.index(other) for other in own[place:] if other in order]
                order.insert(min(further_in, default=len(order)), axis)
    unseen = sorted(axes - set(order))
    return (*(a for a in unseen if a not in inner), *order, *(a for a in unseen if a in inner))


def _computing(block: Block) -> Iterator[Op]:
    """The ops that run for every tile: not those that combine or finish a fold."""
    for op in ops(block):
        yield from _computing(op.body) if op.regions else ()
        yield op


class Nest:
    """A snapshot: make another after changing the op."""

    def __init__(self, op: nest.Generic) -> None:
        self.op = op
        self.ops = [inner for inner in _computing(op.body) if isinstance(inner, nest.NestOp)]
        self.stores = [inner for inner in self.ops if isinstance(inner, nest.Store)]
        self.loads = [inner for inner in self.ops if isinstance(inner, nest.Load)]
        self.accesses: list[nest.Access] = [*self.loads, *self.stores]
        self.values = [result for inner in self.ops for result in inner.results]
        self.extents = {iterator.var: iterator.extent for iterator in op.iterators}
        self.kinds = {iterator.var: iterator.kind for iterator in op.iterators}
        self.reduced = frozenset().union(
            *(
                o.reduced
                for o in self.ops
                if isinstance(o, nest.Reduce | nest.Fold | nest.Scatter | nest.Search)
            )
        )
        # A nest has one at most, and then no reduction.
        self.scatter = next((inner for inner in self.ops if isinstance(inner, nest.Scatter)), None)
        self.scans = [inner for inner in self.ops if isinstance(inner, nest.Scan)]
        self.loops = [inner for inner in self.ops if isinstance(inner, nest.Loop)]
        self.scanned = frozenset(scan.along for scan in self.scans)
        self.searches = [inner for inner in self.ops if isinstance(inner, nest.Search)]
        self.searched = frozenset().union(*(search.reduced for search in self.searches))
        self.sorts = [inner for inner in self.ops if isinstance(inner, nest.Sort)]
        self.parallel = self.of_kind("parallel")
        self.sequential = self.of_kind("sequential")
        self.whole = self.of_kind("whole")
        # All that lies within a row: it takes several loops, or must be on chip at once.
        self.inner = self.of_kind(*INNER_KINDS) | self.reduced | self.scanned
        self.inner |= self.whole if self.loops else frozenset()
        # Whole axes that only some values have, such as the 8 of a statistic that fills a block.
        self.broadcast_axes = [axis for axis in self.extents if axis not in self.parallel | self.inner]
        self.order = tuple(axis for axis in self.extents if axis not in self.broadcast_axes)

    def of_kind(self, *kinds: str) -> Axes:
        return frozenset(axis for axis, kind in self.kinds.items() if kind in kinds)

    def count(self, axes: Iterable[str]) -> Int:
        return product(self.extents[axis] for axis in axes)

    def axes_in(self, *addresses: Int) -> Axes:
        return frozenset(name for address in addresses for name in symbols(address) if name in self.extents)

    def axes(self, access: nest.Access) -> Axes:
        return self.axes_in(*access.addresses)

    def origin(self, address: Int) -> Int:
        """In a loop, on its second trip, which is no better aligned than any other."""
        return substitute(address, dict.fromkeys(self.axes_in(address), 0) | {op.var: 1 for op in self.loops})

    def pattern(self, access: nest.Access) -> Pattern:
        tensors = filter(flow.role_of, access.operands)
        addresses = access.addresses[: 1 + (access.rows is not None)]
        return Pattern(list(map(as_if_nested, tensors, addresses)), self.axes(access))

    @cached_property
    def groups(self) -> list[Axes]:
        """The inner iterators that may be tiled, in sets that no value mixes. Each has loops of its own."""
        groups: list[Axes] = []
        for axes in dict.fromkeys([*map(axes_of, self.values), *map(self.axes, self.stores)]):
            if own := axes & self.inner - self.whole:
                joined = own.union(*(group for group in groups if group & own))
                groups = [*(group for group in groups if not group & own), joined]
        return sorted(groups, key=lambda group: min(map(self.order.index, group)))

    @cached_property
    def needs_rows(self) -> bool:
        """Whether each group must run along the lanes, whatever the order in memory."""
        return len(self.groups) > 1 or any(
            isinstance(op, nest.Reindex | nest.Scatter | nest.Sort) for op in self.ops
        )

    @cached_property
    def scatters_rows(self) -> bool:
        """Whether each position of its scatter stands for a row of elements that are neighbours in memory."""
        op, last = self.scatter, [axis for axis in self.order if axis in self.parallel][-1:]
        return op is not None and last[0] not in axes_of(op.positions) | {op.along}

    def order_around(self, axes: Axes) -> tuple[str, ...]:
        """The order without the groups that these axes have nothing to do with."""
        own = next((group for group in self.groups if group & axes), self.groups[-1:] and self.groups[-1])
        return tuple(axis for axis in self.order if axis in own or not any(axis in g for g in self.groups))

    @property
    def row_length(self) -> Int:
        """A search reads only a few entries of each piece of its table."""
        lengths = (
            ceildiv(self.count(g), TABLE_PIECE) if g <= self.searched else self.count(g) for g in self.groups
        )
        return (total(lengths) if self.groups else 1) * self.count(self.inner & self.whole - self.searched)

    @property
    def elements(self) -> Int:
        return self.count(self.parallel) * self.row_length

    @cached_property
    def is_transposing(self) -> bool:
        """Whether short rows follow each other along different axes in different tensors, as with NZ."""
        length = self.count(self.order[-1:])
        wide = [access for access in self.accesses if len(self.axes(access)) > 2]
        along = {axis for access in wide for axis in self.axes(access) if stride(access.at, axis) == length}
        short = isinstance(length, int) and length <= SMALL_EXTENT
        return (
            short and not self.needs_rows and not self.sequential and len(along - {*self.broadcast_axes}) > 1
        )

    def has_dense_rows(self, access: nest.Access) -> bool:
        """Whether each row of an access ends where the next begins."""
        axes = self.axes(access)
        lengths = {self.extents[axis] for axis in axes if stride(access.at, axis) in (1, -1)}
        return is_plain(access) and any(magnitude(stride(access.at, axis)) in lengths for axis in axes)


def far_step(load: nest.Load, lane: str) -> Int | None:
    """The distance between the elements that it takes from an input along a lane, if that may be large and
    no other axis has them near each other."""
    axes = axes_of(load.result)
    if lane not in axes or flow.role_of(load.tensor) != "in" or load.bits or lane in symbols(load.index_at):
        return None
    is_near = any(stride(load.at, axis) in range(-NEAR, NEAR + 1) for axis in axes - symbols(load.index_at))
    return None if is_near else magnitude(stride(load.at, lane))


def is_plain(access: nest.Access) -> bool:
    """Whether its address alone says what it touches."""
    return access.rows is None and not access.masks


def nests_in(op: Op) -> list[nest.Generic]:
    """Those in a kernel's host code, in order."""
    found: list[nest.Generic] = []
    for region in op.regions:
        for inner in ops(region.block):
            found += [inner] if isinstance(inner, nest.Generic) else nests_in(inner)
    return found
