"""A rough count of a variant's work from the extents alone: enough to choose variants, cores and tiles."""

from __future__ import annotations

from collections import Counter
from dataclasses import dataclass

from ascdsl.dtypes import BYTES
from ascdsl.passes.schedule.terms import Access, Axes, Term, stride
from ascdsl.passes.schedule.variants import WIDEST_COLUMNS, Variant
from ascdsl.profile.parameters import HBM_RATE, L2_RATE, MISALIGNED_BYTES, SPILL_BYTES
from ascdsl.symbolic.expr import Int, align, ceildiv, either, eq, every, le, maximum, minimum, select, total
from ascdsl.target import GM_LINE

TYPICAL_TILE = 8192  # elements; Gather's tables take half of that room
LATENCY_CYCLES = 24  # of an instruction whose result the next one needs
GATHER_CYCLES = 12  # for 64 elements
# The vendor's table says 2 and one measurement says 14. A variant must win by the slower figure.
GATHER_MASK_CYCLES = 14
PARTIAL_MASK_CYCLES = 15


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
    return 2 if term.kind == "map" and term.data in ("exp", "log", "sqrt", "div") else 1


def _vector_cycles(variant: Variant, tight: bool, loads: list[Access], stores: list[Access]) -> Int:
    nest, lane, count = variant.nest, variant.lane, variant.nest.graph.count
    per_repeat: Counter[Axes] = Counter()
    per_row: Counter[Axes] = Counter()
    for term in nest.terms:
        axes = term.axes.union(*(arg.axes for arg in term.args))
        per_repeat[axes] += _cycles(term) * (1 + variant.passes) / 2  # type: ignore[assignment]
        if term.kind == "reduce" and lane in term.data[1]:
            per_row[axes] += 1
        elif tight and term.kind == "map" and any(arg.axes and arg.axes < axes for arg in term.args):
            per_row[axes] += PARTIAL_MASK_CYCLES
    for access in loads if variant.layout != "plain" else ():
        per_repeat[access.axes] += GATHER_CYCLES * variant.passes * (len(access.axes) > 1)
    for access in stores if variant.layout != "plain" else ():
        per_repeat[access.axes] += (GATHER_CYCLES if variant.layout == "packed" else GATHER_MASK_CYCLES) * (
            len(access.axes) > 1
        )
        per_row[access.axes] += variant.layout == "flat"

    def elements(axes: Axes) -> Int:
        return count(axes - {lane}) * align(count({lane}), 8) if lane in axes else count(axes)

    rows = total(count(axes - {lane}) * number for axes, number in per_row.items() if lane in axes)
    return total(elements(axes) * round(number) for axes, number in per_repeat.items()) // 64 + rows


def _misaligned(variant: Variant, access: Access, size: int) -> Int:
    """How many of a pass's bursts start off a line of memory."""
    nest, lane, count = variant.nest, variant.lane, variant.nest.graph.count
    if (
        len(access.axes) < 2
        or lane not in access.axes
        or (variant.is_one_run(access) and variant.layout != "plain")
    ):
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
