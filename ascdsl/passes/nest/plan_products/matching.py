"""Finding a product's iterators among those of a nest that reads its result, or writes an operand.

Both address one workspace tensor, so their strides say which of the nest's iterators together run along each
of the product's. A panel cuts the outermost of those, which must be parallel.
"""

from __future__ import annotations

from collections.abc import Mapping, Sequence
from dataclasses import dataclass, field

from xdsl.ir import SSAValue
from xdsl.rewriter import Rewriter

from ascdsl.analysis.nests import Nest, is_plain, stride
from ascdsl.dialects import flow, nest
from ascdsl.dialects.base import dtype_of, walk
from ascdsl.dialects.nest import axes_of, over
from ascdsl.dialects.nest_builder import NestBuilder
from ascdsl.dialects.products import PanelAxis
from ascdsl.passes.nest.rewriting import remove_iterator
from ascdsl.passes.scope import Names
from ascdsl.symbolic.expr import Int, divide, maximum, substitute, symbol, total


@dataclass
class Match:
    original: nest.Generic
    tensor: flow.Tensor  # that lies between the two nests
    at: Int  # where the product has its element there
    launch: int = 0  # the earliest in which the two can run together
    # For each of the product's iterators, the nest's that run along it, innermost first.
    chains: dict[str, list[str]] = field(default_factory=dict)
    whole: str = ""  # the product's iterator of which the nest needs all positions at once, if any

    def __post_init__(self) -> None:
        self.copy = self.original.clone()  # in which an iterator that runs along two has become two

    @property
    def accesses(self) -> list[nest.Access]:
        return [each for each in Nest(self.copy).accesses if each.operands[0] is self.tensor.result]

    def granule(self, axis: str) -> Int:
        """A panel must have a multiple of this along one of the product's iterators."""
        return Nest(self.copy).count(self.chains.get(axis, [])[:-1])

    def position(self, axis: str) -> Int:
        """Along one of the product's iterators, in terms of the nest's."""
        structure, chain = Nest(self.copy), self.chains.get(axis, [])
        return total(symbol(each) * structure.count(chain[:place]) for place, each in enumerate(chain))

    def within(self, access: nest.Access) -> Int:
        """What an address has beyond the positions that were matched."""
        return access.at - substitute(self.at, {axis: self.position(axis) for axis in self.chains})

    def find(self, axes: Sequence[tuple[str, Int]], names: Names, whole: str = "") -> bool:
        """`axes` are the product's iterators and their extents, innermost first."""
        self.whole, accesses = whole, self.accesses
        if not accesses or not all(map(is_plain, accesses)):
            return False
        for axis, extent in axes:
            chain = [] if axis == whole else self._chain(stride(self.at, axis), extent, names)
            if chain is None or (chain and chain[-1] not in Nest(self.copy).parallel):
                return False
            self.chains[axis] = chain
        cut = {each for chain in self.chains.values() for each in chain}
        rests = map(self.within, self.accesses)
        return all(not Nest(self.copy).axes_in(rest) & cut if whole else rest == 0 for rest in rests)

    def _chain(self, step: Int, left: Int, names: Names) -> list[str] | None:
        chain: list[str] = []
        while left != 1:
            structure, at = Nest(self.copy), self.accesses[0].at
            taken = {each for other in (chain, *self.chains.values()) for each in other}
            axis = next(
                (a for a in reversed(structure.extents) if stride(at, a) == step and a not in taken), None
            )
            if axis is None or 0 in (left, extent := structure.extents[axis]):
                return None
            (more, over_), (fewer, under) = divide(extent, left), divide(left, extent)
            if over_ == 0 and more != 1:
                if not self._split(axis, left, more, names):
                    return None
                extent, fewer = left, 1
            elif under != 0:
                return None
            chain.append(axis)
            step, left = step * extent, fewer
        return chain

    def _split(self, axis: str, inner: Int, outer: Int, names: Names) -> bool:
        """Undo what `arrange` has merged."""
        structure = Nest(self.copy)
        if axis not in structure.parallel or any(
            isinstance(op, nest.Iota) and axis in axes_of(op.result) for op in structure.ops
        ):
            return False
        new = nest.Iterator(var=names.fresh("row"), extent=outer)
        iterator = next(each for each in self.copy.iterators if each.var == axis)
        for op in walk(self.copy.body):
            op.map_expressions(
                lambda value: substitute(value, {axis: symbol(new.var) * inner + symbol(axis)})
            )
            for value in (
                *op.results,
                *(argument for region in op.regions for argument in region.block.args),
            ):
                if axis in axes_of(value):
                    Rewriter.replace_value_with_new_type(
                        value, over(dtype_of(value), axes_of(value) | {new.var})
                    )
        iterator.extent = inner
        NestBuilder(iterator).add(new)
        return True


def on_panels(
    match: Match, cuts: Mapping[str, PanelAxis], ring: SSAValue, first: Int, strides: Mapping[str, Int]
) -> nest.Generic:
    """The nest for one panel, which starts at `first` in the ring and has these strides there."""
    generic, accesses = match.copy, match.accesses
    addresses = [
        first + match.within(access) + total(match.position(axis) * step for axis, step in strides.items())
        for access in accesses
    ]
    structure = Nest(generic)
    starts: dict[str, Int] = {}
    lengths: dict[str, Int] = {}
    for axis, chain in match.chains.items():
        for place, own in enumerate(chain):
            inside, is_outermost = maximum(structure.count(chain[:place]), 1), own == chain[-1]
            position = symbol(cuts[axis].start) // inside
            if axis not in strides:  # a batch, of which a panel has one position
                starts[own] = position if is_outermost else position % maximum(structure.extents[own], 1)
            elif is_outermost:
                starts[own], lengths[own] = position, symbol(cuts[axis].length) // inside
    moved = {own: symbol(own) + start for own, start in starts.items()}
    for op in walk(generic.body):
        op.map_expressions(lambda value: substitute(value, moved))
    for access, at in zip(accesses, addresses, strict=True):
        access.operands[0], access.at = ring, at
    for iterator in generic.iterators:
        iterator.extent = lengths.get(iterator.var, iterator.extent)
    for own in sorted(starts.keys() - lengths.keys()):
        remove_iterator(generic, own, {})
    return generic
