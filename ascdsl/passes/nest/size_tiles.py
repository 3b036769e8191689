"""Write the host code that picks each variant's cores and tile sizes from the run-time extents.

Needs chosen variants. Guarantees a `size` for each iterator, and that the variant's `fits` function holds for
those sizes. Later passes add their own limits to that function, the allocator's footprint among them, so the
choice cannot overflow the chip.

Tiles are first made as large as fit, innermost iterator first. They are then shrunk until every core has the
same number, and enough of them to overlap its copies with its arithmetic.

                                           flow.largest (var="M_room", condition=fits_rows(M_room, 2))
    nest.generic (fits="fits_rows") {      flow.let (var="M_tile", ...)
      nest.iterator (var="m", ...)    =>   nest.generic (cores=cores_wanted, slots=[2, 2], ...) {
                                             nest.iterator (var="m", size=M_tile, ...)
"""

from collections.abc import Sequence
from itertools import pairwise

from ascdsl.analysis import cost
from ascdsl.analysis.effort import effort_of
from ascdsl.analysis.nests import stride
from ascdsl.analysis.variants import WIDEST_COLUMNS, Variant
from ascdsl.dialects import flow
from ascdsl.dialects.base import dtype_of, walk
from ascdsl.dialects.nest import axes_of
from ascdsl.dtypes import BYTES
from ascdsl.passes.kernel_pass import KernelPass
from ascdsl.passes.nest.rewriting import with_host_scopes
from ascdsl.passes.nest.scatters import SCATTER_ROW
from ascdsl.passes.nest.square_sizes import SquareSizes
from ascdsl.passes.scope import Scope
from ascdsl.symbolic.expr import (
    Int,
    align,
    ceildiv,
    every,
    le,
    lt,
    maximum,
    minimum,
    product,
    select,
    symbol,
)
from ascdsl.targets.chip import VECTOR_CORES

FEWEST_ROWS = 8  # of a tile that reduces across rows, or loads much that they share
LONGEST_SIDE = 4096  # elements in each burst of a square tile
CROSSED_SIDE = 128  # of any other tile that the chip transposes
SCATTER_PIECE = {False: 2048, True: 1024}  # positions that are searched at once, for elements and for rows
SQUARE_SIDE = 16  # rows, of a tile that needs long bursts along two axes


class SizeTiles(KernelPass):
    name = "size-tiles"

    def rewrite(self, kernel: flow.Kernel) -> None:
        functions = {op.title: op for op in walk(kernel.body) if isinstance(op, flow.Define)}
        for generic, scope in with_host_scopes(kernel):
            if generic.crossing not in ("sorted", "cube"):  # whose tiles have their sizes
                _Sizer(Variant(generic), scope).size(functions[generic.fits])


class _Sizer:
    def __init__(self, variant: Variant, scope: Scope) -> None:
        self.variant, self.scope, self.extents = variant, scope, variant.extents
        self.names = {axis: scope.names.fresh(variant.label(axis) + "_tile") for axis in variant.sized}
        self.sizes = (
            self.extents | dict.fromkeys(variant.single, 1) | {a: symbol(n) for a, n in self.names.items()}
        )
        self.doubled = scope.names.fresh("doubled")
        self.stored_across = _stored_across(variant)

    def size(self, fits: flow.Define) -> None:
        variant, op, doubled = self.variant, self.variant.op, symbol(self.doubled)
        shapes = sorted({*map(axes_of, variant.values), *map(variant.axes, variant.stores)}, key=sorted)
        if variant.scatters_rows:  # a row is computed alone
            shapes = [axes - variant.inner or axes for axes in shapes]
        fits.parameters = (*self.names.values(), self.doubled)
        if variant.square:
            self.size_square(SquareSizes(variant, variant.square, self.scope))
            return
        fits.value = every(
            *(le(product(self.sizes[a] for a in axes), variant.geometry.max_tile) for axes in shapes)
        )

        room = variant.fits(variant.smallest, doubled)
        self.scope.add(flow.Largest(var=self.doubled, low=variant.least_doubled, high=2, condition=room))
        if variant.scatter:
            self.size_scatter(variant.scatter.along)
        else:
            self.size_evenly()
        level = doubled if variant.least_doubled < 2 else 2
        op.slots = (1 + level // 2, 1 + minimum(level, 1))
        for iterator in op.iterators:
            iterator.size = self.sizes[iterator.var]
            if variant.regroups and iterator.var == variant.lane:  # later passes must see its grain
                iterator.size = align(iterator.size, variant.step(variant.lane))

    def size_scatter(self, along: str) -> None:
        """Each part of the scattered axis searches all positions, so that axis is cut last."""
        variant, op, most = self.variant, self.variant.op, dict(self.variant.smallest)
        others = [axis for axis in variant.sized if axis != along and axis in variant.parallel]
        limits = dict.fromkeys(self.tiled(variant.inner), SCATTER_PIECE[variant.scatters_rows])
        limits |= dict.fromkeys(others if variant.scatters_rows else (), SCATTER_ROW)
        for axis in dict.fromkeys([*limits, along, *others]):
            most = self.largest([axis], most)
            most[axis] = minimum(most[axis], limits.get(axis, most[axis]))
        most, effort, singles = self.sizes | most, effort_of(variant), variant.count(variant.single)
        work = cost.Work(op.effort[0], effort.loaded, effort.stored)
        op.cores = cores = self.scope.let("cores_wanted", cost.cores_for(work, effort.code_lines))
        self.even_out(self.tiled(variant.inner), most, 1, 1)
        if variant.scatters_rows:
            self.even_out(others, most, 1, 1)
            chunks = cost.best_chunks(work, singles * self.tile_count(self.sizes, others), cores)
            op.chunks = self.scope.let("stretches", maximum(minimum(chunks, self.extents[along]), 1))
            self.even_out([along], most, 1, op.chunks)
        else:
            self.even_out(others, most, *[ceildiv(cores, singles * self.fewest(most, [along]))] * 2)
            sharing = maximum(cores // (singles * self.tile_count(self.sizes, others)), 1)
            self.even_out([along], most, sharing, sharing)

    def size_evenly(self) -> None:
        variant, op = self.variant, self.variant.op
        most = self.sizes | self.largest(variant.sized, variant.smallest)
        rounds: Int = 1
        if op.crossing != "split":
            tiles = self.fewest(most, self.tiled(variant.parallel))
            groups = [] if variant.is_resident else variant.groups  # one tile has all that is resident
            pieces = sum(self.fewest(most, self.tiled(group)) for group in groups) if groups else 1
            op.cores, rounds = self.cores_and_rounds(tiles * pieces * variant.turns)
        sharing = ceildiv(op.cores, op.chunks * variant.turns)
        at_least = ceildiv(op.cores * rounds, variant.turns) if variant.is_resident else sharing
        self.even_out(self.tiled(variant.parallel), most, at_least, sharing)
        for axes in map(self.tiled, variant.groups):
            if variant.has_columns and not variant.sequential:  # narrower tiles have room for more rows
                chosen = {axis: self.sizes[axis] for axis in variant.sized if axis in variant.parallel}
                most |= self.largest(axes, variant.smallest | chosen, "final_")
            self.even_out(axes, most, 1, op.chunks)

    def size_square(self, sizes: SquareSizes) -> None:
        """The largest side that fits, less as much as leaves no core more tiles than it is to have."""
        variant, op, scope = self.variant, self.variant.op, self.scope
        largest, less = (scope.names.fresh(name) for name in ("largest_side", "smaller_by"))

        def fits(side: Int) -> Int:
            """A buffer of a narrow type has room for more than one axis of a tile may have."""
            chosen, most = sizes.at(side), variant.geometry.max_tile
            lengths = (align(size, sizes.square.grains.get(axis, 1)) for axis, size in chosen.items())
            return every(variant.fits(chosen, variant.least_doubled), *(le(n, most) for n in lengths))

        def tiles(side: Int) -> Int:
            return self.tile_count(sizes.at(side), variant.sized)

        high = minimum(variant.elements, LONGEST_SIDE)
        scope.add(flow.Largest(var=largest, low=0, high=high, condition=fits(symbol(largest))))
        fewest = scope.let("fewest_tiles", tiles(symbol(largest)))
        op.cores = self.cores_for_squares()
        rounds = cost.ROUNDS_TO_OVERLAP if variant.least_doubled else 1
        # Where all bursts start off lines, larger tiles move fewer bytes, which is worth some idle cores.
        few = align(maximum(fewest, op.cores // 2), minimum(fewest, op.cores))
        enough = maximum(align(fewest, op.cores), op.cores * rounds)
        wanted = scope.let("tiles_wanted", select(sizes.is_off_lines, few, enough))
        side = symbol(largest) - symbol(less)
        scope.add(
            flow.Largest(
                var=less, low=0, high=symbol(largest), condition=every(le(tiles(side), wanted), fits(side))
            )
        )
        for axis, size in sizes.at(side).items():
            scope.add(flow.Let(var=self.names[axis], value=size))
        op.slots = (1 + variant.least_doubled // 2,) * 2
        for iterator in op.iterators:  # later passes must see each size's grain
            size, grain = self.sizes[iterator.var], sizes.square.grains.get(iterator.var, 1)
            iterator.size = size if grain == 1 else align(size, grain)

    def cores_for_squares(self) -> Int:
        """A tile's load and its transposes take turns. Twice as many as keep HBM busy are plenty."""
        effort, (cycles, missed), chip = effort_of(self.variant), self.variant.op.effort, self.variant.chip
        as_loads = effort.loaded + cycles * (chip.costs.load_rate // chip.clock_mhz)
        as_loads = self.scope.let("bytes_in_turn", as_loads + as_loads // 4)  # with the waits for data
        enough = ceildiv(as_loads * ceildiv(chip.costs.hbm_rate, chip.costs.load_rate), maximum(missed, 1))
        quickest = cost.cores_for(cost.Work(0, as_loads, 0), effort.code_lines)
        return self.scope.let("cores_wanted", minimum(quickest, 2 * enough))

    def tiled(self, axes: frozenset[str]) -> list[str]:
        return [axis for axis in self.variant.tiled if axis in axes]

    def tile_count(self, sizes: dict[str, Int], axes: Sequence[str]) -> Int:
        return product(ceildiv(self.extents[axis], sizes[axis]) for axis in axes)

    def fewest(self, most: dict[str, Int], axes: Sequence[str]) -> Int:
        counts = ((self.variant.label(axis), self.tile_count(most, [axis])) for axis in axes)
        return product(self.scope.let(f"fewest_{label}_tiles", count) for label, count in counts)

    def even_out(self, axes: list[str], most: dict[str, Int], at_least: Int, multiple: Int) -> None:
        """Bind the sizes: equal tiles, of which there are at least so many, and a multiple of that."""
        for place, axis in enumerate(axes):
            if axis in self.names:
                others = self.tile_count(self.sizes, axes[:place]) * self.variant.count(axes[place + 1 :])
                label = self.variant.label(axis)
                count = fewest = self.fewest(most, [axis])
                if (at_least, multiple) != (1, 1):
                    count = align(maximum(fewest * others, at_least), multiple) // others
                    count = count if others == 1 else maximum(fewest, count)
                rounded = even = self.scope.let(f"{label}_even", ceildiv(self.extents[axis], count))
                for grain, enough in self.grains(axis):
                    rounded = select(le(enough, even), align(even, grain), rounded)
                self.scope.add(flow.Let(var=self.names[axis], value=maximum(minimum(rounded, most[axis]), 1)))

    def grains(self, axis: str) -> list[tuple[int, int]]:
        """A tile size is best a multiple of each first number, once it has reached the second."""
        variant = self.variant
        blocks, lanes = variant.geometry.blocks, variant.geometry.lanes()
        if variant.is_contiguous and axis == variant.order[-2]:
            return [(blocks, blocks), (lanes, 4 * lanes)]
        if variant.is_crossed and axis in variant.crossed:
            enough = 0 if axis in variant.lanes or not variant.is_resident else variant.geometry.square
            return [(max(variant.line, variant.step(axis)), enough)]
        if axis in self.stored_across:
            return [(self.stored_across[axis], self.stored_across[axis])]
        if variant.scatter and axis == variant.scatter.along:  # an even share of the updates matters more
            return [(variant.line, 16 * variant.line)]
        if axis not in variant.lanes:
            return [(blocks, 4 * blocks)]  # a repeat can take a block from each row
        if variant.is_transposed:
            return [(variant.step(axis), 0), (lanes, lanes)]
        line = (max(variant.line, variant.step(axis)), 0)
        return (
            [line, (blocks * lanes, 4 * blocks * lanes)] if axis in variant.inner else [line]
        )  # for fewer tails

    def largest(self, axes: list[str], start: dict[str, Int], prefix: str = "") -> dict[str, Int]:
        variant, sizes = self.variant, dict(start)
        searches: dict[str, list[str]] = {}
        for axis in axes:  # the lanes of several groups share the room
            searches.setdefault(variant.lane if axis in variant.lanes else axis, []).append(axis)
        for together in searches.values():
            first, trial = together[0], dict(sizes)
            step, extent = variant.step(first), maximum(*(self.extents[axis] for axis in together))
            if step == 1:  # then the search needs no extent, and may be over when compiling
                extent = variant.geometry.max_tile
            high = minimum(extent, variant.geometry.max_tile)
            if first == variant.lane and variant.has_columns and not variant.is_resident:
                high = minimum(extent, WIDEST_COLUMNS)
                trial |= {axis: minimum(self.extents[axis], FEWEST_ROWS) for axis in variant.sized[1:2]}
            for axis in self.stored_across.keys() & axes[axes.index(first) + 1 :] if step == 1 else ():
                trial[axis] = minimum(self.extents[axis], self.stored_across[axis])
            if first == variant.lane and variant.rereads_rows and len(axes) > 1:
                trial[axes[1]] = minimum(self.extents[axes[1]], FEWEST_ROWS)
            if variant.is_crossed and first in variant.crossed:
                (other,) = set(variant.crossed) - {first}
                high = select(lt(self.extents[other], variant.line // 2), high, minimum(high, CROSSED_SIDE))
                if other in axes[axes.index(first) :]:
                    trial[other] = minimum(self.extents[other], variant.line)
            if variant.is_transposing and first == axes[0] and len(axes) > 1:
                high = minimum(extent, SQUARE_SIDE)
            steps = self.scope.names.fresh(
                prefix + variant.label(first) + ("_room" if step == 1 else "_steps")
            )
            rounded = found = symbol(steps) * step
            trial |= {axis: found if step == 1 else minimum(found, self.extents[axis]) for axis in together}
            room = variant.fits(trial, symbol(self.doubled))
            self.scope.add(flow.Largest(var=steps, low=1, high=ceildiv(high, step), condition=room))
            for grain, enough in self.grains(first):
                rounded = select(le(max(enough, grain), found), found - found % grain, rounded)
            for axis in together:
                limit = select(le(self.extents[axis], found), found, rounded)
                size = maximum(minimum(self.extents[axis], limit), 1)
                sizes[axis] = self.scope.let(prefix + variant.label(axis) + "_most", size)
        return sizes

    def cores_and_rounds(self, tiles: Int) -> tuple[Int, Int]:
        """The numbers of cores, and of tiles on each, beyond which more are estimated to be slower."""
        if self.variant.panels:  # the next panel's copies overlap this one's arithmetic
            return VECTOR_CORES, 1
        effort, (cycles, missed), let = effort_of(self.variant), self.variant.op.effort, self.scope.let
        work = cost.Work(cycles, effort.loaded, effort.stored)
        best = cost.best_cores(work, missed, effort.code_lines, effort.tile_cycles, tiles)
        if (
            self.variant.segments != 1
        ):  # a short segment's copies overlap less than that estimate takes them to
            best = cost.cores_for(work, effort.code_lines)
        cores = let("cores_wanted", best)
        rounds = cost.best_rounds(work, effort.tile_cycles, tiles, cores)
        for loop in self.variant.loops[-1:]:  # the outermost, whose trips overlap their pipes as tiles would
            rounds = select(le(cost.ROUNDS_TO_OVERLAP, loop.trips), 1, rounds)
        return cores, let("rounds", rounds)


def _stored_across(variant: Variant) -> dict[str, int]:
    """The outer axes along which a store's elements follow each other, as with one result for each row.

    Each has the elements of the shortest burst that costs no more than its bytes.
    """
    return {
        axis: variant.chip.costs.short_burst_alignment // BYTES[dtype_of(store.value)]
        for store in variant.stores
        for inner, axis in pairwise(variant.sized)
        if {inner, axis} <= variant.axes(store) - variant.lanes and stride(store.at, axis) == 1
    }
