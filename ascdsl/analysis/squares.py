"""Nests whose tensors disagree about the innermost axis, and the square tiles that suit them.

Each of two accesses has a chain: the iterators that follow each other in its memory, innermost first. A tile
has long bursts on both sides only if it is long along both. A short iterator may be held, so that a burst
continues along the next one. A run is the part of a chain that a burst covers.
"""

from __future__ import annotations

from collections.abc import Iterator
from functools import cached_property
from itertools import permutations
from typing import NamedTuple

from ascdsl.analysis.nests import NEAR, Nest, descends, magnitude, stride
from ascdsl.dialects import nest
from ascdsl.dialects.base import dtype_of
from ascdsl.dialects.nest import Axes
from ascdsl.dtypes import BYTES
from ascdsl.symbolic.expr import Int, eq, every, le, lt, ne, select, symbols
from ascdsl.targets.chip import Chip

SHORT_RUN = 512  # elements, beyond which a burst gains too little from a further axis
MOST_HELD = 2  # of a chain's iterators with run-time extents, since each choice is a variant


class Chain(NamedTuple):
    access: nest.Access
    axes: tuple[str, ...]

    @property
    def width(self) -> int:
        return BYTES[dtype_of(self.access.element)]

    @property
    def is_dense(self) -> bool:
        """Whether a copy takes it forwards, with no gaps, as one burst."""
        access, steps = self.access, [stride(self.access.at, axis) for axis in self.axes]
        if steps[:1] != [1] or any(map(descends, steps)) or symbols(access.index_at) & {*self.axes}:
            return False
        positions = [position for position, _ in access.masks if symbols(position) & {*self.axes}]
        return not positions or (len(self.axes) == 1 and all(stride(p, self.axes[0]) == 1 for p in positions))

    def run(self, held: Axes) -> Chain:
        end = next((place for place, axis in enumerate(self.axes) if axis not in held), len(self.axes))
        return self._replace(axes=self.axes[: end + 1])


def _chain(structure: Nest, access: nest.Access) -> Chain:
    own = structure.axes(access)
    steps = {axis: magnitude(stride(access.at, axis)) for axis in structure.order if axis in own}
    wanted: Int = min((s for s in steps.values() if isinstance(s, int) and 0 < s <= NEAR), default=1)
    axes: list[str] = []
    while axis := next((a for a, step in steps.items() if step == wanted and a not in axes), ""):
        axes.append(axis)
        wanted *= structure.extents[axis]
    return Chain(access, tuple(axes))


def crossed_chains(structure: Nest) -> tuple[Chain, Chain] | None:
    """Two that part at their first iterator, or else at their second. The first is the nest's own."""
    accesses = (access for access in (*structure.stores, *structure.loads) if not getattr(access, "bits", ""))
    chains = list({(c := _chain(structure, access)).axes: c for access in reversed(list(accesses))}.values())
    for place in (0, 1):
        for own, other in permutations([chain for chain in chains[::-1] if len(chain.axes) > place], 2):
            parting = {own.axes[place], other.axes[place]}
            shared = structure.axes(own.access) & structure.axes(other.access)
            alike = own.axes[:place] == other.axes[:place] and own.axes[0] == structure.order[-1]
            if alike and len(parting) == 2 and parting <= shared:
                return own, other
    return None


def squares_of(structure: Nest, chains: tuple[Chain, Chain], chip: Chip) -> Iterator[Square]:
    """One for each choice of short iterators to hold."""

    def prefixes(chain: Chain) -> Iterator[Axes]:
        for length in range(len(chain.axes)):
            if sum(bool(symbols(structure.extents[axis])) for axis in chain.axes[:length]) <= MOST_HELD:
                yield frozenset(chain.axes[:length])

    choices = dict.fromkeys(a | b for a in prefixes(chains[0]) for b in prefixes(chains[1]))
    shared = {chains[0].axes[0]} & {chains[1].axes[0]}
    for held in choices:
        if shared <= held and len(held) < len(structure.order):
            yield Square(structure, chains, held, chip)


class Square:
    """`way` says how the chip gets from one run to the other:

    swap     the runs share no iterator, so the tile is a matrix for TransDataTo5HD
    regroup  one run is only the last iterator of the other, and TransDataTo5HD runs twice
    gather   any other
    """

    def __init__(self, structure: Nest, chains: tuple[Chain, Chain], held: Axes, chip: Chip) -> None:
        self.nest, self.held, self.chip = structure, held, chip
        self.runs = own, other = chains[0].run(held), chains[1].run(held)
        self.only_moves = all(isinstance(op, nest.Access) for op in structure.ops)
        self.width = min(own.width, other.width)
        self.way = "gather"
        ends = {own.axes[-1], other.axes[-1]}
        wide = [_chain(structure, a).run(held) for a in structure.accesses if ends <= structure.axes(a)]
        if all(
            run.is_dense and run.axes[-1] in ends and run.width < BYTES["i64"] for run in (*wide, own, other)
        ):
            if set(own.axes).isdisjoint(other.axes) and (self.only_moves or len(own.axes) == 1):
                self.way = "swap"
            elif own.axes == other.axes[-1:] or other.axes == own.axes[-1:]:
                self.way = "regroup"

    @property
    def condition(self) -> Int:
        """Under which all that it holds is short. A shared innermost axis may make good bursts as it is."""
        count, (own, other) = self.nest.count, self.runs
        conditions = []
        for axis in sorted(self.held):
            shortest = min((r.axes[: r.axes.index(axis) + 1] for r in self.runs if axis in r.axes), key=len)
            conditions += [lt(0, count([axis])), le(count(shortest), SHORT_RUN)]
        if own.axes[0] == other.axes[0]:
            conditions.append(ne(count(own.axes[:1]) * self.width % self.chip.costs.short_burst_alignment, 0))
        return every(*conditions)

    @property
    def on_chip(self) -> tuple[str, ...]:
        own, other = self.runs
        last = (*other.axes[::-1], *own.axes[::-1]) if self.way == "swap" else own.axes[-1:]
        first = sorted((axis for axis in self.nest.order if axis not in last), key=self.held.__contains__)
        return (*first, *last)

    @cached_property
    def grains(self) -> dict[str, int]:
        """Of the iterators that end a run, and are not held: each tile size is a multiple of this."""
        geometry = self.chip.geometry
        unit = geometry.per_block() if self.way == "gather" else geometry.square_unit(self.width)
        ends = {run.axes[-1]: unit if len(run.axes) == 1 else 1 for run in self.runs}
        if self.way == "regroup":
            ends = dict.fromkeys(ends, unit * geometry.square)
        return {axis: grain for axis, grain in ends.items() if axis not in self.held}

    def packet(self, run: Chain) -> int:
        """The bytes of one step along a run's last iterator if they divide a block, or else 0."""
        size = self.nest.count(run.axes[:-1]) * run.width
        return size if isinstance(size, int) and size and self.chip.geometry.block % size == 0 else 0

    def free_burst(self, run: Chain) -> Int:
        """The bytes of the longest burst that never starts inside a line and leaves it, or else 0."""
        if not self.packet(run) or len(self.grains) < 2 or not run.is_dense:
            return 0
        at, others = run.access.at, sorted(self.nest.axes(run.access) - set(run.axes))
        starts = [self.nest.origin(at), run.access.row_stride, *(stride(at, axis) for axis in others)]
        found: Int = 0
        length = self.chip.costs.short_burst_alignment
        while length <= self.chip.geometry.line:
            found = select(every(*(eq(start * run.width % length, 0) for start in starts)), length, found)
            length *= 2
        return found
