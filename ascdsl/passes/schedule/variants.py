"""The ways to run a nest. The tiling function takes the first whose condition holds and whose tile fits.

A variant says which axis runs along the vector lanes, which axes are whole in every tile, and how the
reduced axes are crossed: held on chip, streamed by one core, or split among cores.
"""

from __future__ import annotations

from dataclasses import dataclass
from typing import Literal

from ascdsl.dialects.base import dtype_of
from ascdsl.dtypes import BYTES
from ascdsl.passes.schedule.axes import without_lane
from ascdsl.passes.schedule.nests import Nest
from ascdsl.passes.schedule.terms import Axes, stride
from ascdsl.passes.schedule.windows import with_windows
from ascdsl.symbolic.expr import Int, eq, every, le, lt, ne
from ascdsl.target import BLOCK

# Short unaligned rows take a burst each, and each burst wastes a line of memory. Below this length it
# is cheaper to copy them densely and to transpose them on the chip.
PACK_BELOW = 96
PACK_PLANES_BELOW = 256  # the same for the last two axes together, whose loops would be too short
PACK_FROM = 2048  # elements in all: the transposition needs a table of offsets first
WINDOW_UP_TO = 256  # longer slices make good bursts by themselves

Mode = Literal["resident", "streamed", "split"]


@dataclass(frozen=True, eq=False)
class Variant:
    nest: Nest
    title: str
    mode: Mode
    condition: Int
    order: tuple[str, ...]  # every axis, as laid out on the chip: the last runs along the lanes
    whole: Axes
    packed: bool = False

    @property
    def tiled(self) -> list[str]:
        """The axes whose tile size is chosen at run time, innermost in memory first."""
        return [axis for axis in reversed(self.nest.order) if axis not in self.whole]


def variants_of(nest: Nest) -> list[Variant]:
    variants = []
    plain = not any(access.bits or access.index for access in nest.accesses)
    if nest.order:
        length = nest.graph.extents[nest.order[-1]]
        if len(nest.order) >= 3 and plain and not nest.riders and not isinstance(length, int):
            variants += _laid_out(without_lane(nest), eq(length, 1), pack=True)
        if (windowed := with_windows(nest, interleaved=False)) is not nest:
            variants += _laid_out(windowed, le(length, WINDOW_UP_TO), pack=plain, fallback=False)
            plain = False
    variants += _laid_out(nest, 1, pack=plain)
    return [variant for variant in variants if variant.condition != 0]


def _laid_out(nest: Nest, condition: Int, pack: bool, fallback: bool = True) -> list[Variant]:
    order, count = nest.order, nest.graph.count
    variants = []
    many = every(condition, le(PACK_FROM, count(order)))
    if pack and len(order) >= 3 and nest.reduced <= set(order[-2:]) and nest.reduced:
        small = lt(count(order[-2:]), PACK_PLANES_BELOW)
        variants += _crossings(nest, every(many, small, le(8, count(order[-3:-2]))), packed=2)
    if pack and len(order) >= 2:
        length = count(order[-1:])
        sizes = [BYTES[dtype_of(a.memory)] for a in nest.accesses if len(a.axes) > 1 and order[-1] in a.axes]
        unaligned = ne(length % (BLOCK // min(4, *sizes, 4)), 0)
        short = every(many, lt(length, PACK_BELOW), unaligned, le(8, count(order[-2:-1])))
        variants += _crossings(nest, short, packed=1)
    plain = _crossings(nest, condition, packed=0)
    return variants + (plain if fallback else plain[:1])


def _crossings(nest: Nest, condition: Int, packed: int) -> list[Variant]:
    """`packed` is how many of the last axes trade places with the one before them."""
    inner = nest.order[len(nest.order) - packed :]
    outer = nest.order[: len(nest.order) - packed]
    first = [axis for axis in nest.riders if _goes_first(nest, axis, outer[-1] if outer else "")]
    order = (*first, *outer[:-1], *inner, *(a for a in nest.riders if a not in first), *outer[-1:])
    whole = frozenset((*inner, *nest.riders))

    def variant(title: str, mode: Mode, also_whole: Axes) -> Variant:
        held = whole | also_whole
        filled = every(condition, *(lt(0, nest.graph.extents[axis]) for axis in sorted(held & nest.reduced)))
        return Variant(nest, f"packed {title}" if packed else title, mode, filled, order, held, bool(packed))

    nothing: Axes = frozenset()
    if not nest.reduced:
        lane = frozenset(outer[-1:])
        shares_rows = len(outer) > 1 and any(term.axes and term.axes <= whole | lane for term in nest.terms)
        rows = [variant("rows", "resident", lane)] if shares_rows and not packed else []
        return [*rows, variant("map", "resident", nothing)]
    noun = "rows" if nest.order[-1] in nest.reduced else "columns"
    variants = [variant(noun, "resident", nest.reduced)]
    if not nest.reduced <= whole:
        variants += [
            variant(f"{noun} across cores", "split", nothing),
            variant(f"streamed {noun}", "streamed", nothing),
        ]
    return variants


def _goes_first(nest: Nest, rider: str, lane: str) -> bool:
    """Whether a window's axis must be outermost on the chip for its parts to be rows of blocks."""
    windows = [t for t in nest.terms if rider in t.axes and t.kind in ("load", "join")]
    accesses = [access for access in nest.accesses if windows and rider in access.axes]
    return any(stride(access.address, rider) == 1 or lane not in access.axes for access in accesses)
