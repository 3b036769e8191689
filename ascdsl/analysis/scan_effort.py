"""What a scan or a search adds to a variant's effort. The figures are rounded from the profiler's."""

from ascdsl.analysis.nests import TABLE_PIECE
from ascdsl.analysis.variants import Variant
from ascdsl.dialects import nest
from ascdsl.dialects.nest import axes_of
from ascdsl.symbolic.expr import Int, align, call, ceildiv, minimum

GATHERS_CYCLES = 24  # a repeat, to pad contiguous rows and to pack them again
GATHERS_LINES = 12
PROBE_CYCLES = 20  # a repeat, for each word
PROBE_WAITS = 180  # cycles, however few the values


def _tile_axes(variant: Variant, op: nest.Scan) -> list[str]:
    return [axis for axis in variant.op.on_chip if axis in axes_of(op.result) - variant.single]


def _is_along_rows(variant: Variant, op: nest.Scan) -> bool:
    return _tile_axes(variant, op)[-1] == op.along


def _pads_rows(variant: Variant, op: nest.Scan) -> bool:
    return variant.is_contiguous and op.along in variant.order[-2:]


def scan_cycles(variant: Variant, op: nest.Scan) -> Int:
    """A row takes whole spans, and across rows a call takes whole repeats of each."""
    geometry, last = variant.geometry, _tile_axes(variant, op)[-1]
    rows, length = variant.count(axes_of(op.result) - {last}), variant.extents[last]
    rate, unit = (12, geometry.square) if _is_along_rows(variant, op) else (5, geometry.lanes())
    per_row = rate * align(length, unit) + GATHERS_CYCLES * length * _pads_rows(variant, op)
    return rows * per_row // geometry.lanes()


def scan_steps(variant: Variant, op: nest.Scan) -> int:
    """How many of its instructions wait for the one before."""
    return 36 if _is_along_rows(variant, op) else 12


def scan_lines(variant: Variant, op: nest.Scan) -> int:
    return (16 if _is_along_rows(variant, op) else 6) + GATHERS_LINES * _pads_rows(variant, op)


def search_cycles(variant: Variant, op: nest.Search) -> Int:
    """Every piece of the table is searched for every value."""
    length, values = variant.count(op.reduced), variant.count(variant.parallel | axes_of(op.result))
    pieces = 1 if op.reduced <= variant.held else ceildiv(length, TABLE_PIECE)
    probes = pieces * call("log2ceil", minimum(length, TABLE_PIECE) + 1) * (len(op.words) // 2)
    return probes * (PROBE_CYCLES * ceildiv(values, variant.geometry.lanes()) + PROBE_WAITS)
