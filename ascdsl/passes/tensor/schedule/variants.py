"""The ways to run a nest.

A variant says how a tile is laid out, which axes are whole in every tile, and how the reduced axes are
crossed: held on chip ("resident"), streamed by one core, or split among cores. The layouts are:

    plain     the last axis runs along the lanes, and the copies pad each row to whole blocks
    seamless  unaligned rows are copied as one burst and never padded; masks tell them apart
    packed    rows too short to fill the lanes are transposed on the chip
"""

from __future__ import annotations

from dataclasses import dataclass
from functools import cached_property
from typing import Literal

from ascdsl.dialects.base import dtype_of
from ascdsl.dtypes import BYTES
from ascdsl.passes.tensor.schedule.axes import without_lane
from ascdsl.passes.tensor.schedule.nests import Nest
from ascdsl.passes.tensor.schedule.running import passes_over
from ascdsl.passes.tensor.schedule.terms import Access, Axes, stride
from ascdsl.passes.tensor.schedule.windows import with_windows
from ascdsl.symbolic.expr import Int, eq, every, le, lt, minimum, ne
from ascdsl.targets.atlas_a2 import BLOCK, GM_LINE

PACK_BELOW = 32  # elements in a row
PACK_PLANES_BELOW = 256  # in the last two axes together, whose loops would be too short
SEAMLESS_BELOW = 256  # eight rows are a repeat stride, which has eight bits
WINDOW_UP_TO = 256  # longer slices make good bursts by themselves
WIDEST_COLUMNS = 1024  # of a tile that reduces across rows, which must hold several of them
MOST_PASSES = 4  # each pass starts again from the inputs, so beyond this a row is kept in the workspace

Mode = Literal["resident", "streamed", "split"]
Layout = Literal["plain", "seamless", "packed"]


@dataclass(frozen=True, eq=False)
class Variant:
    nest: Nest
    title: str
    layout: Layout
    mode: Mode
    condition: Int
    order: tuple[str, ...]  # every axis, as laid out on the chip: the last runs along the lanes
    whole: Axes

    @property
    def lane(self) -> str:
        return self.order[-1] if self.order else ""

    @cached_property
    def tiled(self) -> list[str]:
        """The axes that loops cross, innermost in memory first."""
        return [axis for axis in reversed(self.nest.order) if axis not in self.whole]

    @cached_property
    def single(self) -> Axes:
        """Axes that tiles cross one element at a time, because the reduced axes alone fill a tile."""
        if self.mode == "resident":
            return frozenset()
        # The parts of a window must be rows, so they keep their axes.
        windows = (t.axes for t in self.nest.terms if t.kind in ("part", "join") and self.lane not in t.axes)
        return self.nest.parallel.difference(self.whole, {self.lane}, *windows)

    @cached_property
    def sized(self) -> list[str]:
        """The axes whose tile size is chosen at run time."""
        return [axis for axis in self.tiled if axis not in self.single]

    @cached_property
    def passes(self) -> int:
        """How often it reads its inputs."""
        return 1 if self.mode == "resident" else _passes(self.nest)

    @property
    def parallel_lanes(self) -> Int:
        """The lane axis's extent, if different cores may take parts of it."""
        return self.nest.graph.count({self.lane} & self.nest.parallel - self.whole)

    @property
    def has_columns(self) -> bool:
        return bool(self.nest.reduced) and self.lane in self.nest.parallel and self.layout == "plain"

    @cached_property
    def line(self) -> int:
        """A number of lanes that keeps every copy on a line of memory."""
        sizes = [BYTES[dtype_of(access.memory)] for access in self.nest.accesses if self.lane in access.axes]
        return GM_LINE // min(sizes, default=4)

    def step(self, axis: str) -> int:
        """A tile that does not cover an axis has a multiple of this along it."""
        if axis != self.lane:
            return 1
        return 256 if any(a.bits for a in self.nest.accesses) else 8 if self.layout == "packed" else 64

    @cached_property
    def smallest(self) -> dict[str, Int]:
        """The least tile that is worth running."""
        least = {axis: self.step(axis) for axis in self.sized}
        if self.has_columns and self.mode == "resident":
            least[self.lane] = self.line
        return {axis: minimum(self.nest.graph.extents[axis], size) for axis, size in least.items()}

    @property
    def may_single_buffer(self) -> bool:
        """That is better than reading a row twice, though not better than a smaller tile."""
        return bool(self.nest.reduced) and self.mode == "resident"

    def is_one_run(self, access: Access) -> bool:
        """Whether each row of an access ends where the next begins."""
        lengths = {self.nest.graph.extents[axis] for axis in access.axes if stride(access.address, axis) == 1}
        return not access.index and any(stride(access.address, axis) in lengths for axis in access.axes)

    @cached_property
    def may_be_tight(self) -> Int:
        """When rows can go without padding: all must then start on blocks, wherever a copy starts one."""
        rows = [a for a in self.nest.accesses if len(a.axes - self.single) > 1 and self.lane in a.axes]
        if self.layout != "plain" or not rows or any(access.bits for access in rows):
            return 0
        unit = 8
        for access in rows:
            if not (
                len(access.axes - self.single) == 2 and self.lane in self.whole and self.is_one_run(access)
            ):
                unit = max(unit, BLOCK // BYTES[dtype_of(access.memory)])
        length = self.nest.graph.count({self.lane})
        return every(eq(length % unit, 0), le(length, WIDEST_COLUMNS) if self.lane not in self.whole else 1)


def _passes(nest: Nest) -> int:
    passes = passes_over(nest.graph, [store.value for store in nest.stores])
    return len(passes) + any(store.axes & nest.reduced for store in nest.stores)


def variants_of(nest: Nest) -> list[Variant]:
    """For any extents, one of them applies."""
    variants = []
    condition: Int = 1
    dense = not any(access.bits or access.index for access in nest.accesses)
    if nest.order:
        length = nest.graph.extents[nest.order[-1]]
        if len(nest.order) >= 3 and dense and not nest.riders and (reduced := without_lane(nest)):
            variants += _laid_out(reduced, eq(length, 1), dense)
            condition = ne(length, 1)
        if (windowed := with_windows(nest, interleaved=False)) is not nest:
            variants += [
                v
                for v in _laid_out(windowed, every(condition, le(length, WINDOW_UP_TO)), dense)
                if v.mode == "resident"
            ]
            dense = False
    variants += _laid_out(nest, condition, dense)
    return [variant for variant in variants if variant.condition != 0]


def _laid_out(nest: Nest, condition: Int, may_gather: bool) -> list[Variant]:
    order, count = nest.order, nest.graph.count
    variants = []
    if may_gather and len(order) >= 3 and nest.reduced and nest.reduced <= set(order[-2:]):
        variants += _crossings(nest, "packed", every(condition, lt(count(order[-2:]), PACK_PLANES_BELOW)), 2)
    if may_gather and len(order) >= 2 and not nest.is_transposing:
        length = count(order[-1:])
        unaligned = every(condition, ne(length % BLOCK, 0))
        # Masks cost a repeat for each row, however short.
        if any(order[-2] in t.axes and order[-1] not in t.axes for t in nest.terms) or nest.riders:
            variants += _crossings(nest, "packed", every(unaligned, lt(length, PACK_BELOW)), 1)
        for variant in _crossings(nest, "seamless", every(unaligned, lt(length, SEAMLESS_BELOW))):
            if order[-2] not in variant.single and any(
                len(a.axes) > 1 and variant.is_one_run(a) for a in nest.accesses
            ):
                variants.append(variant)
    return variants + _crossings(nest, "plain", condition)


def _crossings(nest: Nest, layout: Layout, condition: Int, packed: int = 0) -> list[Variant]:
    """`packed` is how many of the last axes trade places with the one before them."""
    inner = nest.order[len(nest.order) - packed :]
    outer = nest.order[: len(nest.order) - packed]
    lane = frozenset(outer[-1:])
    first = [axis for axis in nest.riders if _goes_first(nest, axis, lane, layout == "seamless")]
    joined = {term.data for term in nest.terms if term.kind == "join"}
    parted = {term.data[0] for term in nest.terms if term.kind == "part"}
    first.sort(key=lambda axis: axis not in joined | parted)  # a part must be whole rows
    order = (*first, *outer[:-1], *inner, *(a for a in nest.riders if a not in first), *lane)
    whole = frozenset((*inner, *nest.riders, *(lane if layout == "seamless" or nest.is_transposing else ())))

    def variant(title: str, mode: Mode, also_whole: Axes = frozenset()) -> Variant:
        held = whole | also_whole
        filled = every(condition, *(lt(0, nest.graph.extents[axis]) for axis in sorted(held & nest.reduced)))
        return Variant(
            nest, title if layout == "plain" else f"{layout} {title}", layout, mode, filled, order, held
        )

    if not nest.reduced:
        # Whole rows let a value that all rows share be loaded once.
        shares_rows = len(outer) > 1 and any(term.axes and term.axes <= whole | lane for term in nest.terms)
        rows = (
            [variant("rows", "resident", lane)]
            if shares_rows and layout == "plain" and not lane <= whole
            else []
        )
        return [*rows, variant("map", "resident")]
    noun = "rows" if nest.order[-1] in nest.reduced else "columns"
    variants = [variant(noun, "resident", nest.reduced)]
    if not nest.reduced <= whole:
        if layout in ("plain", "seamless") and _passes(nest) <= MOST_PASSES:
            variants.append(variant(f"streamed {noun}", "streamed"))
        variants.append(variant(f"{noun} across cores", "split"))
    return variants


def _goes_first(nest: Nest, rider: str, lane: Axes, seamless: bool) -> bool:
    """Whether a small axis must be outermost on the chip, rather than next to the lanes."""
    accesses = [access for access in nest.accesses if rider in access.axes]
    is_window = any(rider in term.axes and term.kind in ("load", "join") for term in nest.terms)
    if seamless:  # nothing may come between the rows and their elements
        return is_window or any(lane & access.axes for access in accesses)
    # A window's parts must be rows of blocks.
    return is_window and any(stride(a.address, rider) == 1 or not lane & a.axes for a in accesses)
