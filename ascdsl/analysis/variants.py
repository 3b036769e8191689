"""What follows from a variant's fields: which iterators are tiled, and in what steps."""

from __future__ import annotations

from collections import Counter
from collections.abc import Iterator, Mapping
from copy import copy
from functools import cached_property

from ascdsl.analysis.nests import Nest
from ascdsl.analysis.segments import at_length, is_ragged, loop_of, planned
from ascdsl.analysis.squares import Square, crossed_chains
from ascdsl.analysis.stages import pairs_in, readings, times_run
from ascdsl.dialects import flow, nest
from ascdsl.dialects.base import Op, dtype_of
from ascdsl.dialects.nest import Axes
from ascdsl.dialects.products import panels_of
from ascdsl.dialects.segments import binders
from ascdsl.dtypes import BYTES
from ascdsl.symbolic.expr import (
    Int,
    Symbol,
    call,
    ceildiv,
    eq,
    every,
    le,
    maximum,
    minimum,
    product,
    substitute,
    symbols,
)

MANY_WEIGHTS = 3
WIDEST_COLUMNS = 1024  # elements, of a tile that reduces across rows and so must hold several of them


class Variant(Nest):
    def __init__(self, op: nest.Generic) -> None:
        super().__init__(op)
        self.kernel = flow.kernel_of(op)
        self.loop = loop = loop_of(op)
        # The extents that differ from segment to segment. The host plans for one segment with all the rows.
        self.lengths = {axis: n for axis, n in self.extents.items() if loop and is_ragged(loop, n)}
        self.extents |= {axis: planned(loop, n) for axis, n in self.lengths.items() if loop}
        self.panels = panels = panels_of(op)
        if panels:  # the host plans for a full one
            on_cores = binders(self.kernel).keys()
            full = {
                c.length: c.size if on_cores & symbols(c.extent) else maximum(minimum(c.size, c.extent), 1)
                for c in panels.cuts
            }
            self.lengths = {axis: n for axis, n in self.extents.items() if full.keys() & symbols(n)}
            self.extents |= {axis: maximum(substitute(n, full), 1) for axis, n in self.lengths.items()}
        self.chip = self.kernel.chip
        self.geometry = self.chip.geometry
        self.held, self.single = frozenset(op.held), frozenset(op.single)
        self.lane = op.on_chip[-1] if op.on_chip else ""
        self.lanes = frozenset((*op.lanes, self.lane))
        self.is_resident = op.crossing == "resident"
        self.is_transposed = op.arrangement == "transposed"
        self.is_contiguous = op.arrangement == "contiguous"
        chains = crossed_chains(self)
        self.square = (
            Square(self, chains, self.held, self.chip) if chains and op.arrangement == "square" else None
        )
        # The innermost iterators of two tensors that the chip transposes between, the nest's own first.
        self.crossed = tuple(dict.fromkeys(chain.axes[0] for chain in chains or ()))
        self.crossed = self.crossed if len(self.crossed) == 2 else ()
        self.is_crossed = bool(self.square or (self.crossed and op.arrangement == "padded"))
        self.name = op.variant.replace(" ", "_")

    def origin(self, address: Int) -> Int:
        """In a first segment."""
        names = binders(self.kernel) if self.loop or self.panels else ()
        return substitute(super().origin(address), dict.fromkeys(names, 0))

    @property
    def segments(self) -> Int:
        """How many the cores go through."""
        return self.loop.count if self.loop and self.op.takes in ("each", "short") else 1

    @property
    def repeats(self) -> Int:
        """About how many times the work at its extents is done, over segments of equal length."""
        if self.loop is None or self.segments == 1 or self.loop.outside:
            return 1
        mean = self.loop.limit // maximum(self.segments, 1)
        each = product(maximum(at_length(self.loop, n, mean), 0) for n in self.lengths.values())
        return maximum(ceildiv(self.segments * each, self.count(self.lengths)), 1)

    @property
    def turns(self) -> Int:
        """How many times its parallel tiles come."""
        return maximum(self.segments, 1) if self.parallel.isdisjoint(self.lengths) else self.repeats

    def by_loop(self) -> Iterator[tuple[Variant, Int]]:
        """With only the ops outside its loops, and with only those of each; and how often those run."""
        for owner in (self.op, *self.loops):
            part, trips = copy(self), product([])
            part.ops = [op for op in self.ops if op.parent is owner.body]
            part.loads = [op for op in self.loads if op in part.ops]
            part.stores = [op for op in self.stores if op in part.ops]
            part.searches = [op for op in self.searches if op in part.ops]
            part.scans = [op for op in self.scans if op in part.ops]
            for loop in (each for each in self.loops if each.is_ancestor(owner)):  # from the inside
                trips = substitute(trips, {loop.var: loop.trips // 2}) * maximum(loop.trips, 0)
            yield part, trips

    def label(self, axis: str) -> str:
        """What the names of its counts and sizes start with."""
        extent = self.lengths.get(axis, self.extents[axis])
        return extent.name if isinstance(extent, Symbol) else axis

    @cached_property
    def regroups(self) -> bool:
        """Whether a transposed tile has whole squares of rows, so that it needs no Gather.

        That takes larger tiles, which a scan wants anyway.
        """
        is_tiled = self.order[-2:-1] == (self.lane,) and self.lane not in self.held
        return self.is_transposed and is_tiled and bool(self.scans) and not (self.loop or self.loops)

    def lane_of(self, axes: Axes) -> str:
        return min(self.lanes & axes, default=self.lane)

    @cached_property
    def tiled(self) -> list[str]:
        """The axes that loops cross, innermost in memory first."""
        return [axis for axis in reversed(self.order) if axis not in self.held]

    @cached_property
    def sized(self) -> list[str]:
        """The axes whose tile size the host chooses."""
        return [axis for axis in self.tiled if axis not in self.single]

    @cached_property
    def readings(self) -> int:
        """How often it reads its inputs."""
        return 1 if self.is_resident else readings(self, self.held)

    @cached_property
    def times_run(self) -> Counter[Op]:
        """How often each op runs for each of its elements."""
        return times_run(self, self.held)

    @cached_property
    def centred_sums(self) -> list[nest.Reduce]:
        """The sums of squares that finish in the same stage as their mean."""
        pairs = pairs_in(self).items()
        return [op for op, first in pairs if first.function == "sum" and not op.reduced <= self.held]

    @property
    def parallel_lanes(self) -> Int:
        """The lane axis's extent, if different cores may take parts of it."""
        return self.count({self.lane} & self.parallel - self.held)

    @property
    def has_columns(self) -> bool:
        """Whether it reduces across rows, and its tiles may take any number of columns."""
        return (
            bool(self.inner)
            and self.lane in self.parallel
            and self.op.arrangement == "padded"
            and not self.scatter
        )

    @property
    def rereads_rows(self) -> bool:
        """Whether each tile of a map loads several rows of weights, which all its own rows share."""
        shared = [load for load in self.loads if self.axes(load) == {self.lane}]
        return not self.inner and self.lane not in self.held and len(shared) >= MANY_WEIGHTS

    @cached_property
    def line(self) -> int:
        """A number of lanes that keeps every copy on a line of memory."""
        sizes = [BYTES[dtype_of(a.operands[0])] for a in self.accesses if self.lanes & self.axes(a)]
        if self.is_crossed:  # a part of a line, since the other axis needs room too
            return max(self.chip.costs.short_burst_alignment // min(sizes, default=1), self.geometry.lanes())
        return self.geometry.line // min(sizes, default=BYTES["f32"])

    def step(self, axis: str) -> int:
        """A tile that does not cover an axis has a multiple of this along it."""
        if axis not in self.lanes:
            return 1
        if any(load.bits for load in self.loads):
            return self.geometry.block * 8  # bits in a block
        if self.regroups:
            return self.geometry.square**2
        return self.geometry.per_block() if self.is_transposed else self.geometry.lanes()

    @cached_property
    def smallest(self) -> dict[str, Int]:
        """The least tile that is worth running."""
        if self.square:
            return {axis: self.square.grains.get(axis, 1) for axis in self.sized}
        least = {axis: self.step(axis) for axis in self.sized}
        if self.has_columns and self.is_resident and self.groups:
            least[self.lane] = max(self.line, self.step(self.lane))
        return {axis: minimum(self.extents[axis], size) if size > 1 else 1 for axis, size in least.items()}

    @property
    def least_doubled(self) -> int:
        """One slot for a buffer is better than reading a row twice, though not better than a smaller tile."""
        if self.square and self.square.only_moves and self.square.way != "gather":
            return 0  # a load overlaps the store before it anyway
        return 0 if self.inner and self.is_resident and not self.op.long else 2

    def fits(self, sizes: Mapping[str, Int], doubled: Int) -> Int:
        """`doubled` says which buffers have a second slot: 0 none, 1 those of stores, 2 all."""
        return call(self.op.fits, *(sizes[axis] for axis in self.sized), doubled)

    @cached_property
    def may_be_aligned(self) -> Int:
        """When rows can go without padding: all must then start on blocks, wherever a copy starts one."""
        lane, held = self.lane, self.lane in self.held
        rows = [a for a in self.accesses if len(self.axes(a) - self.single) > 1 and lane in self.axes(a)]
        is_plain = self.op.arrangement == "padded" and not (
            self.op.long or self.needs_rows or self.is_crossed
        )
        if not is_plain or not rows or any(load.bits for load in self.loads):
            return 0
        unit = self.geometry.square if lane in self.scanned else self.geometry.per_block()
        for access in rows:
            if not (len(self.axes(access) - self.single) == 2 and held and self.has_dense_rows(access)):
                unit = max(unit, self.geometry.per_block(dtype_of(access.operands[0])))
        length = self.extents[lane]
        return every(eq(length % unit, 0), 1 if held else le(length, WIDEST_COLUMNS))
