"""A rough count of a variant's work, as expressions in the extents."""

from collections import Counter, defaultdict
from typing import NamedTuple

from ascdsl.analysis.nests import NEAR, descends, far_step, inputs_of, magnitude, stride
from ascdsl.analysis.scan_effort import scan_cycles, scan_lines, scan_steps, search_cycles
from ascdsl.analysis.sort_effort import SORT_LINES, SORT_STEPS, orderings, sort_cycles
from ascdsl.analysis.square_effort import SQUARE_LINES, square_bursts_off_line, square_cycles
from ascdsl.analysis.variants import WIDEST_COLUMNS, Variant
from ascdsl.dialects import nest
from ascdsl.dialects.base import dtype_of
from ascdsl.dialects.nest import Axes, axes_of
from ascdsl.dtypes import BYTES
from ascdsl.symbolic.expr import Int, align, ceildiv, either, eq, every, le, maximum, minimum, select, total

TYPICAL_TILE = 8192  # elements; Gather's tables take half of that room
LATENCY_CYCLES = 24  # of an instruction whose result the next one needs
CALLS_CYCLES = 30  # for the scalar unit to issue a few short calls
CENTRING_STEPS = 12  # for a piece of a variance to find its centre, and to move its sums
CENTRING_LINES = 14  # of code, for the same
LOOK_UP_CYCLES = 130  # for the scalar unit to read and check an index, and to issue its row's copy
UPDATE_CYCLES = {False: 44, True: 250}  # for a scatter to apply one element, or to fetch and apply one row
REPEATS_CYCLES = 2000  # for a tile to fetch the later indices, and to learn which of its rows they repeat
OWNED_ROW_CYCLES = 520  # more, where a row is alone in its tile
LISTING_LINES = 20  # of code, for a scatter of rows to list its updates and to search that list
SEGMENT_CYCLES = 700  # for the scalar unit to read a segment's offsets, and to work out its items
SEGMENT_LINES = 6  # of code, for the same
MASK_LINES = 4  # for a core to work out what a mask leaves of a load, and to fill the rest
REGROUP_CYCLES = 8  # a repeat, for the two transposes that take the place of Gather
FEW_ROWS = 10  # in a plane, below which a tile has more planes than that
REDUCTION_STEPS = 5  # instructions, each of which waits for the last


class Effort(NamedTuple):
    cycles: Int  # of the vector pipe, were one core to do it all
    loaded: Int  # bytes
    stored: Int
    missed: Int  # what the copies weigh on HBM, in bytes, if L2 keeps all that is stored
    tile_cycles: Int  # paid for each tile, however small
    code_lines: int  # of the instruction cache, that a core runs through


def effort_of(variant: Variant, aligned: bool = False) -> Effort:
    """With `aligned`, rows are not padded."""
    if not variant.loops:
        return _effort_of_ops(variant, aligned)
    efforts = []
    for part, trips in variant.by_loop():
        effort = _effort_of_ops(part, aligned)
        # However small its tile, a trip waits for its loads.
        waits = round(2 * variant.chip.costs.load_latency_us * variant.chip.clock_mhz) * bool(part.loads)
        efforts.append((effort._replace(tile_cycles=maximum(effort.tile_cycles, waits)), trips))
    *counts, _ = (total(effort[k] * trips for effort, trips in efforts) for k in range(len(Effort._fields)))
    return Effort._make([*counts, sum(effort.code_lines for effort, _ in efforts)])


def _effort_of_ops(variant: Variant, aligned: bool) -> Effort:
    costs, times = variant.chip.costs, variant.times_run
    loads = [load for load in variant.loads if not load.bits]
    read = total(_bytes_read(variant, load) for load in loads)
    written = total(variant.count(variant.axes(store)) * _size(store) for store in variant.stores)
    # A second reading finds its data in L2 if all that is read in between fits there.
    columns = WIDEST_COLUMNS if variant.lane in variant.parallel else 1
    rows = variant.row_length * columns * sum(map(_size, loads)) * variant.kernel.max_cores
    between = read if variant.op.crossing == "split" else minimum(read, rows)
    reread = total(variant.count(variant.axes(load)) * _size(load) * (times[load] - 1) for load in loads)
    again = select(
        le(between, variant.chip.l2_bytes), reread // round(costs.l2_rate / costs.hbm_rate), reread
    )
    copies: list[nest.Access] = [*loads, *variant.stores]
    scattered = [access for access in copies if not (aligned and variant.has_dense_rows(access))]
    off_line = total(_bursts_off_line(variant, access) * times[access] for access in scattered)
    missed = read + again + costs.misaligned_bytes * off_line
    steps = sum(_steps(variant, op) * times[op] for op in variant.ops)
    tile_cycles = LATENCY_CYCLES * max(steps + SORT_STEPS * orderings(variant), 1)
    indices = total({store.index: store.last_of or 0 for store in variant.stores}.values())
    tile_cycles += REPEATS_CYCLES * (indices != 0 and not variant.op.owned)
    looked_up = total(
        variant.count(variant.axes_in(access.index_at)) * times[access]
        for access in copies
        if access.rows is not None
    )
    cycles = _vector_cycles(variant, aligned, copies)
    if (turned := total(_rows_backwards(variant, access) * times[access] for access in copies)) != 0:
        cycles = maximum(cycles, CALLS_CYCLES * turned)
    cycles += total(scan_cycles(variant, op) * times[op] for op in variant.scans)
    cycles += total(search_cycles(variant, op) for op in variant.searches)
    cycles += sort_cycles(variant)
    if variant.square:
        cycles += square_cycles(variant.square)
    if looked_up != 0:
        cycles = maximum(cycles, LOOK_UP_CYCLES * looked_up)
    if variant.op.owned:
        cycles += OWNED_ROW_CYCLES * indices
    elif indices != 0:  # each is compared with all after it
        cycles += indices // variant.geometry.lanes() * minimum(indices, 2**31)
    if op := variant.scatter:
        updates = axes_of(op.positions if variant.scatters_rows else op.values)
        cycles += UPDATE_CYCLES[variant.scatters_rows] * variant.count(updates)
    cycles, *moved = (amount * variant.repeats for amount in (cycles, read + reread, written, missed))
    if variant.segments != 1:  # each has a tile at least
        cycles += (SEGMENT_CYCLES + tile_cycles) * variant.segments
    return Effort(cycles, moved[0], moved[1], moved[2], tile_cycles, _code_lines(variant))


def _code_lines(variant: Variant) -> int:
    """Fitted to the profiler's count. A reduction or a broadcast is a loop of calls, and so is a Gather."""
    lines = 2.0 * variant.readings + CENTRING_LINES * len(variant.centred_sums)
    lines += SQUARE_LINES[variant.square.way] if variant.square else 0
    lines += SORT_LINES * orderings(variant)
    for op in variant.ops:
        shapes = {axes_of(value) - variant.single for value in (*op.results, *inputs_of(op))}
        if isinstance(op, nest.Access):
            own = 0.8 + 5 * _is_gathered(variant, op)
            own += MASK_LINES * bool(variant.loop and op.masks)
        elif isinstance(op, nest.Scan):
            own = scan_lines(variant, op)
        else:
            is_loop = isinstance(op, nest.Reduce) or len(shapes - {frozenset()}) > 1
            own = (2 if variant.op.long else 3) if is_loop else 0.2 * bool(_rate(op))
        lines += own * variant.times_run[op]
    return round(lines) + SEGMENT_LINES * (variant.segments != 1) + LISTING_LINES * variant.scatters_rows


def _size(access: nest.Access) -> int:
    return BYTES[dtype_of(access.element)]


def _steps(variant: Variant, op: nest.NestOp) -> int:
    """How many instructions of it wait for the one before."""
    if op in variant.centred_sums:
        return 2 * REDUCTION_STEPS + CENTRING_STEPS
    if isinstance(op, nest.Scan):
        return scan_steps(variant, op)
    return REDUCTION_STEPS if isinstance(op, nest.Reduce) else _rate(op) > 0


def _rate(op: nest.NestOp) -> int:
    """In cycles a repeat."""
    function = op.function if isinstance(op, nest.Map) else ""
    if (
        isinstance(op, nest.Constant | nest.Count | nest.Access | nest.Part)
        or op.regions
        or function == "bitcast"
    ):
        return 0
    return 2 if function in ("exp", "log", "sqrt", "div", "true_div") else 1


def _vector_cycles(variant: Variant, aligned: bool, copies: list[nest.Access]) -> Int:
    count, geometry, masked = variant.count, variant.geometry, variant.chip.costs.partial_mask_cycles
    gather = 2 * int(variant.chip.instructions["Gather"].rate[0])
    per_repeat: Counter[Axes] = Counter()  # in half cycles
    per_row: dict[Axes, Int] = defaultdict(int)
    per_plane: dict[Axes, Int] = defaultdict(int)  # for calls that cannot span the last two axes
    per_tile: Int = 0
    for op in (op for op in variant.ops if isinstance(op, nest.Value) and op not in variant.searches):
        shapes = [axes_of(value) for value in (op.result, *inputs_of(op))]
        if isinstance(op, nest.Reindex | nest.Gather | nest.Scatter | nest.Sort):
            per_repeat[shapes[0]] += gather
            continue
        axes, is_reduction = frozenset().union(*shapes), isinstance(op, nest.Reduce)
        per_repeat[axes] += 2 * _rate(op) * (variant.times_run[op] + (op in variant.centred_sums))
        lane, plane = variant.lane_of(axes), frozenset(variant.order_around(axes)[-2:])
        narrow = next((plane & shape for shape in shapes if len(plane & shape) == 1), None)
        if not plane <= axes or narrow is None:
            continue  # neither a broadcast nor a reduction within the plane
        is_per_row = lane not in narrow
        if not variant.is_contiguous:
            if not variant.is_transposed and not is_per_row:
                # Where a tile has more planes than rows, a call takes one row of each plane.
                rows = FEW_ROWS if is_reduction else minimum(count(plane - {lane}), FEW_ROWS)
                per_plane[axes - plane] += CALLS_CYCLES // FEW_ROWS * rows
            per_row[axes - {lane}] += int(lane not in shapes[0]) if is_reduction else masked * aligned
        elif is_per_row:  # a partial repeat at either end of each row
            per_plane[axes - plane] += CALLS_CYCLES * REDUCTION_STEPS
            per_row[axes - {lane}] += 2 + 2 * count({lane}) // geometry.lanes()
            per_tile += 2 * geometry.per_block() * masked
        else:  # a block's worth of rows is gathered for each reduction, and again to use its result
            per_plane[axes - plane] += 2 * CALLS_CYCLES
            per_repeat[axes] += 6 * variant.readings if is_reduction else 4
            per_tile += 4 * count({lane}) * is_reduction
    for access in copies:
        rate = 2 * REGROUP_CYCLES if variant.regroups else gather
        per_repeat[variant.axes(access)] += rate * variant.times_run[access] * _is_gathered(variant, access)

    def elements(axes: Axes) -> Int:
        padded = set() if variant.is_contiguous else {variant.lane_of(axes)} & axes
        return count(axes - padded) * (align(count(padded), geometry.per_block()) if padded else 1)

    return (
        total(elements(axes) * number for axes, number in per_repeat.items()) // (2 * geometry.lanes())
        + total(count(axes) * number for each in (per_row, per_plane) for axes, number in each.items())
        + variant.elements // TYPICAL_TILE * per_tile
    )


def _is_gathered(variant: Variant, access: nest.Access) -> bool:
    """Whether the chip must rearrange what this access copies, with Gather."""
    if variant.is_crossed:
        return False
    axes, length = variant.axes(access), variant.count(variant.op.on_chip[-1:])
    steps = [stride(access.at, axis) for axis in variant.op.on_chip if axis in axes - variant.single]
    if variant.is_contiguous and axes.issuperset(variant.order[-2:]):
        return steps[-2:] != [length, 1] or bool(access.masks)
    return steps[-1:] not in ([], [1]) or (variant.is_transposing and length in steps[:-2])


def _rows_backwards(variant: Variant, access: nest.Access) -> Int:
    """How many rows are a copy each, because no gap between bursts is negative."""
    rows = variant.axes(access) - variant.lanes
    backwards = any(descends(stride(access.at, axis)) for axis in rows.intersection(variant.order[-2:]))
    return variant.count(rows) if backwards and not _is_gathered(variant, access) else 0


def _bursts_across(variant: Variant, access: nest.Access) -> Int:
    """Those off a line, of a tensor whose bursts run across the nest's rows."""
    (own, along), count, part = variant.crossed, variant.count, variant.chip.costs.short_burst_alignment
    length = minimum(count([along]), TYPICAL_TILE // maximum(count(variant.held), 1))
    if along in variant.held:  # a burst continues along the next axis, if that follows
        length = TYPICAL_TILE if variant.has_dense_rows(access) else count([along])
    elif own not in variant.held:
        length = minimum(length, variant.line)
    is_free = every(eq(stride(access.at, own) * _size(access) % part, 0), le(part, length * _size(access)))
    return select(is_free, 0, count(variant.axes(access)) // maximum(length, 1))


def _bytes_read(variant: Variant, load: nest.Load) -> Int:
    """With the gaps that it reads between its elements."""
    axes = variant.axes(load)
    if load.gaps == 2:
        rows, lane = variant.order[-2:]
        return (
            variant.count(axes - {lane}) * maximum(stride(load.at, rows), variant.count([lane])) * _size(load)
        )
    step = magnitude(stride(load.at, variant.lane))
    is_near = step in range(2, NEAR + 1) and not variant.is_transposed and not variant.square
    is_alone = all(stride(load.at, axis) not in (1, -1) for axis in axes)
    return variant.count(axes) * _size(load) * (step if load.gaps or (is_near and is_alone) else 1)


def _bursts_off_line(variant: Variant, access: nest.Access) -> Int:
    """How many of a reading's bursts start off a line of memory."""
    axes, count, line, size = variant.axes(access), variant.count, variant.geometry.line, _size(access)
    if variant.square:
        return square_bursts_off_line(variant.square, access)
    if variant.crossed and stride(access.at, variant.crossed[1]) == 1 and variant.crossed[0] in axes:
        return _bursts_across(variant, access)
    if isinstance(access, nest.Load) and access.gaps == 2:
        return count(axes.difference(variant.order[-2:]))
    if isinstance(access, nest.Load) and not access.gaps and (step := far_step(access, variant.lane)):
        return select(eq(step * size % variant.chip.costs.short_burst_alignment, 0), 0, count(axes))
    lane, is_dense = variant.lane_of(axes), variant.has_dense_rows(access)
    is_one_burst = (is_dense and variant.op.arrangement != "padded") or (
        variant.is_transposing and not variant.inner
    )
    if len(axes) < 2 or lane not in axes or is_one_burst:
        return 0
    if variant.is_transposed:
        return count(axes - variant.held)
    length = count({lane})
    width: Int = TYPICAL_TILE
    if variant.inner and lane in variant.parallel:
        room = align(TYPICAL_TILE // maximum(variant.row_length, 1), line // size)
        width = maximum(room, line // size) if variant.is_resident else WIDEST_COLUMNS
    # A burst that is an aligned half or quarter of a line is as good as one that starts on it.
    is_part = every(
        eq(length * size % variant.chip.costs.short_burst_alignment, 0), le(length * size, line // 2)
    )
    grain = select(is_part, length * size, line)
    on_lines = every(*(eq(stride(access.at, axis) * size % grain, 0) for axis in sorted(axes - {lane})))
    start = variant.origin(access.at) * size % line  # of a slice
    stays = every(eq(start % variant.chip.costs.short_burst_alignment, 0), le(start + length * size, line))
    on_lines = every(on_lines, either(eq(start, 0), stays))
    unpadded = every(
        int(is_dense and not variant.op.long), le(length, width), eq(length % variant.geometry.lanes(), 0)
    )
    bursts = count(axes - {lane}) * (1 if lane in variant.held else ceildiv(length, width))
    return select(either(on_lines, unpadded), 0, bursts)
