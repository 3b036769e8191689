"""A rough count of a variant's work from the extents alone: enough to choose variants, cores and tiles."""

from __future__ import annotations

from collections import Counter, defaultdict
from dataclasses import dataclass

from ascdsl.dtypes import BYTES
from ascdsl.passes.tensor.schedule.terms import Access, Axes, Term, stride
from ascdsl.passes.tensor.schedule.variants import WIDEST_COLUMNS, Variant
from ascdsl.profile.parameters import HBM_RATE, L2_RATE, MISALIGNED_BYTES, PARTIAL_MASK_CYCLES, SPILL_BYTES
from ascdsl.symbolic.expr import Int, align, ceildiv, either, eq, every, le, maximum, minimum, select, total
from ascdsl.targets.atlas_a2 import GM_LINE
from ascdsl.targets.instructions import INSTRUCTIONS

TYPICAL_TILE = 8192  # elements; Gather's tables take half of that room
LATENCY_CYCLES = 24  # of an instruction whose result the next one needs
CALLS_CYCLES = 30  # for the scalar unit to issue a few short calls
GATHER_CYCLES = int(INSTRUCTIONS["Gather"].rate[0])  # for 64 elements


@dataclass(frozen=True)
class Effort:
    cycles: Int  # of the vector pipe, were one core to do it all
    loaded: Int  # bytes
    stored: Int
    traffic: Int  # what all that weighs on the chip's memory, in bytes of HBM
    tile_cycles: int  # paid for each tile, however small
    stores: int


def effort_of(variant: Variant, l2_bytes: int, cores: int, tight: bool = False) -> Effort:
    """With `tight`, rows are not padded."""
    nest, count, passes = variant.nest, variant.nest.graph.count, variant.passes
    loads = [
        (term.data, BYTES[term.dtype]) for term in nest.terms if term.kind == "load" and not term.data.bits
    ]
    stores = [(store.access, BYTES[store.value.dtype]) for store in nest.stores]
    read, written = (total(count(a.axes) * size for a, size in moved) for moved in (loads, stores))

    # A second pass finds its data in L2 if all that is read in between fits there.
    between = read if variant.mode == "split" else minimum(read, count(nest.reduced) * WIDEST_COLUMNS * cores)
    again = select(le(between, l2_bytes), read // round(L2_RATE / HBM_RATE), read)
    scattered = [
        _misaligned(variant, a, size) * n for moved, n in ((loads, passes), (stores, 1)) for a, size in moved
    ]
    missed = read + (passes - 1) * again + (0 if tight else MISALIGNED_BYTES * total(scattered))
    traffic = missed + written * minimum(missed // (SPILL_BYTES // 16), 16) // 16

    steps = sum(5 if term.kind == "reduce" else _cycles(term) > 0 for term in nest.terms)
    tile_cycles = LATENCY_CYCLES * max(steps, 1) * min(passes, 2)
    cycles = _vector_cycles(variant, tight, [a for a, _ in loads], [a for a, _ in stores])
    return Effort(cycles, read * passes, written, traffic, tile_cycles, len(stores))


def _cycles(term: Term) -> int:
    """For 64 elements."""
    if term.kind in ("constant", "load", "part") or term.is_map("bitcast"):
        return 0
    return 2 if term.kind == "map" and term.data in ("exp", "log", "sqrt", "div", "true_div") else 1


def _vector_cycles(variant: Variant, tight: bool, loads: list[Access], stores: list[Access]) -> Int:
    nest, lane, count = variant.nest, variant.lane, variant.nest.graph.count
    seamless, rows = variant.layout == "seamless", frozenset(nest.order[-2:])
    per_repeat: Counter[Axes] = Counter()  # in half cycles
    per_row: dict[Axes, Int] = defaultdict(int)
    per_plane: Counter[Axes] = Counter()
    per_tile: Int = 0
    for term in nest.terms:
        axes = term.axes.union(*(arg.axes for arg in term.args))
        per_repeat[axes] += _cycles(term) * (1 + variant.passes)
        sides = [rows & each.axes for each in (term, *term.args) if len(rows & each.axes) == 1]
        if not rows <= axes or not sides:
            continue
        if variant.layout != "packed" and (seamless or lane in sides[0]):  # calls that cannot span planes
            per_plane[axes] += CALLS_CYCLES * (5 if seamless and lane not in sides[0] else 1 + seamless)
        if seamless and lane not in sides[0]:  # a partial repeat at either end of each row
            per_row[axes] += 2 + count({lane}) // 32
            per_tile += 16 * PARTIAL_MASK_CYCLES
        elif seamless:  # eight rows are gathered for each reduction, and again to use its result
            per_repeat[axes] += 6 * variant.passes if term.kind == "reduce" else 4
            per_tile += 4 * count({lane}) * (term.kind == "reduce")
        else:
            per_row[axes] += (
                int(lane in term.data[1]) if term.kind == "reduce" else PARTIAL_MASK_CYCLES * tight
            )
    for accesses, times in ((loads, variant.passes), (stores, 1)):
        for access in accesses:
            if _is_gathered(variant, access):
                per_repeat[access.axes] += 2 * GATHER_CYCLES * times

    def elements(axes: Axes) -> Int:
        return (
            count(axes - {lane}) * align(count({lane}), 8) if lane in axes and not seamless else count(axes)
        )

    return (
        total(elements(axes) * number for axes, number in per_repeat.items()) // 128
        + total(count(axes - {lane}) * number for axes, number in per_row.items())
        + total(count(axes - rows) * number for axes, number in per_plane.items())
        + count(nest.order) // TYPICAL_TILE * per_tile
    )


def _is_gathered(variant: Variant, access: Access) -> bool:
    """Whether the chip must rearrange what this access copies."""
    steps = [stride(access.address, axis) for axis in variant.order if axis in access.axes - variant.single]
    length = variant.nest.graph.count(variant.order[-1:])
    if variant.layout == "seamless" and access.axes.issuperset(variant.nest.order[-2:]):
        return steps[-2:] != [length, 1]
    return steps[-1:] not in ([], [1]) or (variant.nest.is_transposing and length in steps[:-2])


def _misaligned(variant: Variant, access: Access, size: int) -> Int:
    """How many of a pass's bursts start off a line of memory."""
    nest, lane, count = variant.nest, variant.lane, variant.nest.graph.count
    if (
        len(access.axes) < 2
        or lane not in access.axes
        or (variant.is_one_run(access) and variant.layout != "plain")
    ):
        return 0
    if nest.is_transposing and not nest.reduced:
        return 0
    if variant.layout == "packed":
        return count(access.axes - variant.whole)
    length = count({lane})
    width: Int = TYPICAL_TILE
    if nest.reduced and lane in nest.parallel:
        room = align(TYPICAL_TILE // count(nest.reduced), GM_LINE // size)
        width = maximum(room, GM_LINE // size) if variant.mode == "resident" else WIDEST_COLUMNS
    on_lines = every(
        *(eq(stride(access.address, axis) * size % GM_LINE, 0) for axis in sorted(access.axes - {lane}))
    )
    unpadded = every(int(variant.is_one_run(access)), le(length, width), eq(length % 64, 0))
    bursts = count(access.axes - {lane}) * (1 if lane in variant.whole else ceildiv(length, width))
    return select(either(on_lines, unpadded), 0, bursts)
