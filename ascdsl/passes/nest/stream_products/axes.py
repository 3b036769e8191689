"""Common axes for nests that pass values through the workspace, and copies of their ops in terms of others."""

from __future__ import annotations

from collections.abc import Collection, Mapping, Sequence
from functools import partial, reduce
from itertools import product

from xdsl.ir import SSAValue

from ascdsl.analysis.nests import inputs_of, is_plain, needed_for, stride
from ascdsl.dialects import nest
from ascdsl.dialects.base import Op, dtype_of, producer
from ascdsl.dialects.nest import Axes, axes_of
from ascdsl.dialects.nest_builder import NestBuilder
from ascdsl.passes.scope import Names
from ascdsl.symbolic.expr import Int, call, divide, substitute, symbol, symbols

Places = Mapping[str, Int]  # what each iterator of a nest stands for


class CommonAxes:
    def __init__(self, names: Names) -> None:
        self.names = Names(set(names.taken))  # none of these outlasts the pass
        self.extents: dict[str, Int] = {}
        self.places: dict[nest.Generic, dict[str, Int]] = {}

    def enter(self, generic: nest.Generic, kept: Collection[str] = ()) -> None:
        """An iterator with one position gets no axis, unless it is to be `kept`."""
        self.places[generic] = {
            op.var: 0 if op.extent == 1 and op.var not in kept else symbol(self.new(op.var, op.extent))
            for op in generic.iterators
        }

    def new(self, name: str, extent: Int) -> str:
        self.extents[name := self.names.fresh(name)] = extent
        return name

    def at(self, op: Op, address: Int) -> Int:
        return substitute(address, self.places[nest.nest_of(op)])

    def used_in(self, *addresses: Int) -> Axes:
        return frozenset(name for address in addresses for name in symbols(address) if name in self.extents)

    def of(self, access: nest.Access) -> Axes:
        return self.used_in(*(self.at(access, address) for address in access.addresses))

    def link(self, known: nest.Access, new: nest.Access) -> bool:
        """Give the second's nest the first's axes, such that both touch the same element at each point.

        An axis that runs along two of the other's is split.
        """
        while is_plain(known) and is_plain(new):
            ones: Places = {axis: 0 for axis, extent in self.extents.items() if extent == 1}
            first, second = (substitute(self.at(access, access.at), ones) for access in (known, new))
            if first == second:
                return True
            ours, theirs = self.used_in(first), self.used_in(second)
            pairs = product(sorted(ours - theirs), sorted(theirs - ours))
            if not any(self._join(a, b) for a, b in pairs if stride(first, a) == stride(second, b)):
                break
        return False

    def _join(self, known: str, new: str) -> bool:
        if self.extents[known] == self.extents[new]:
            self._replace(new, symbol(known))
            del self.extents[new]
            return True
        for long, short in ((known, new), (new, known)):
            inner = self.extents[short]
            outer, rest = divide(self.extents[long], inner) if inner != 0 else (0, 1)
            if rest == 0 and outer != 0:
                self._replace(long, symbol(self.new(long, outer)) * inner + symbol(long))
                self.extents[long] = inner
                return True
        return False

    def _replace(self, axis: str, value: Int) -> None:
        for places in self.places.values():
            places |= {name: substitute(place, {axis: value}) for name, place in places.items()}


class Copier:
    """Builds a nest's values again, at other `places`. Those use the new nest's `iterators`."""

    def __init__(self, build: NestBuilder, places: Places, iterators: Collection[str]) -> None:
        self.build, self.places, self.iterators = build, places, iterators
        self.copies: dict[SSAValue, SSAValue] = {}  # the caller may enter some first

    def __call__(self, value: SSAValue) -> SSAValue:
        def inputs(each: SSAValue) -> Sequence[SSAValue]:
            return () if each in self.copies else inputs_of(producer(each))

        for each in needed_for([value], inputs):
            if each not in self.copies:
                self.build.line = producer(each).line
                self.copies[each] = copy = self._copy(producer(each))
                copy.name_hint = copy.name_hint or each.name_hint
        return self.copies[value]

    def at(self, address: Int) -> Int:
        return substitute(address, self.places)

    def axes(self, old: Collection[str]) -> Axes:
        return frozenset(
            name for axis in old for name in symbols(self.at(symbol(axis))) if name in self.iterators
        )

    def store(self, op: nest.Store) -> None:
        copy = self.build.add(op.clone({op.value: self(op.value)}))
        copy.map_expressions(self.at)

    def _copy(self, op: Op) -> SSAValue:
        build, dtype, axes = self.build, dtype_of(op.result), self.axes(axes_of(op.result))
        operands = [self.copies.get(operand, operand) for operand in op.operands]
        match op:
            case nest.Iota():
                return self._iota(self.at(op.at), sorted(axes))
            case nest.Map(function="broadcast"):
                return build.broadcast(operands[0], axes)
            case nest.Map():
                return build.map(op.function, *operands, dtype=dtype)
            case nest.Reduce():
                return build.reduce(op.function, operands[0], self.axes(op.reduced))
        placed = op.clone()
        placed.map_expressions(self.at)
        placed.drop_all_references()
        return build.value(type(op), dtype, axes, *operands, **placed.fields())

    def _iota(self, at: Int, axes: list[str]) -> SSAValue:
        """A `nest.iota` runs along one iterator."""
        if not axes:
            return self.build.constant(call("wrap32", at), "i32")
        further = {axis: stride(at, axis) * symbol(axis) for axis in axes[1:]}
        terms = {axes[0]: substitute(at, dict.fromkeys(further, 0)), **further}
        iotas = (self.build.value(nest.Iota, "i32", [axis], at=term) for axis, term in terms.items())
        return reduce(partial(self.build.map, "add"), iotas)
