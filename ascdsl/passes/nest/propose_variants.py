"""List the ways to run each nest.

Needs arranged nests. Guarantees that for any extents one applies.

A variant has an arrangement, which is how a tile lies on the chip:

    padded       the last iterator runs along the lanes, and the copies pad each row to whole blocks
    contiguous   unaligned rows are copied as one burst and never padded; masks tell them apart
    transposed   rows too short to fill the lanes trade places with the iterator before them
    square       tensors that differ in their innermost iterator get tiles that are long along both

and a crossing, which is how it gets through a row: `resident` on chip, `streamed` in pieces by one core, or
`split` among cores. Rows of several long lines, each with a value of its own, may also be streamed one
line at a time. Long resident rows have a variant of their own, which runs less code. So do loads that
may read the gaps between their elements; see `gaps.py`. For a store by very many indices, see `owners.py`.
A nest that sorts is only resident. Where its rows do not fit, the nests of `long_rows.py` take its place.

    nest.generic { ... }    =>    nest.choice {
                                    nest.generic (variant="rows", held=["n"], condition=0 < N, ...) { ... }
                                    nest.generic (variant="streamed rows", crossing="streamed", ...) { ... }
                                    nest.generic (variant="rows across cores", crossing="split", ...) { ... }
                                  }
"""

from collections import Counter
from collections.abc import Iterable, Iterator

from ascdsl.analysis.nests import Nest, descends, is_plain, nests_in, stride
from ascdsl.analysis.segments import growth_of, is_ragged, loop_of
from ascdsl.analysis.squares import Chain, Square, crossed_chains, squares_of
from ascdsl.analysis.stages import MOST_READINGS, readings
from ascdsl.dialects import flow, nest
from ascdsl.dialects.base import dtype_of, erase
from ascdsl.dialects.builder import Builder
from ascdsl.dialects.nest import Axes, axes_of
from ascdsl.dialects.products import Panels, panels_of
from ascdsl.dialects.segments import Loop
from ascdsl.passes.kernel_pass import KernelPass
from ascdsl.passes.nest.gaps import with_gaps_between_rows, with_gaps_in_rows
from ascdsl.passes.nest.long_rows import add_nests_for_long_rows, may_have_long_rows
from ascdsl.passes.nest.loop_variants import with_single_planes
from ascdsl.passes.nest.owners import by_owner
from ascdsl.passes.nest.rewriting import merge_iterators, remove_iterator
from ascdsl.passes.nest.scatters import scatter_variants
from ascdsl.passes.nest.separate_launches import is_usual
from ascdsl.passes.nest.tables import tables_on_chip
from ascdsl.passes.nest.windows import form_windows
from ascdsl.passes.scope import Names
from ascdsl.symbolic.expr import Int, eq, every, le, lt, multiple_of, ne, product, symbol, symbols
from ascdsl.targets.chip import Chip, Geometry

TRANSPOSE_BELOW = 32  # elements in a row
TRANSPOSE_PLANES_BELOW = 256  # elements in the last two axes together, whose loops would be too short
LONG_LINE = 2048  # elements, from which one line is enough for a tile
LONG_ROW = 897  # elements, from which a call for each row takes longer to run than to issue
WINDOW_UP_TO = 256  # elements: longer slices make good bursts by themselves


class ProposeVariants(KernelPass):
    name = "propose-variants"

    def rewrite(self, kernel: flow.Kernel) -> None:
        names = Names.outside(kernel.body)
        sharing = Counter(generic.launch for generic in nests_in(kernel))
        for generic, is_alone in [
            (each, sharing[each.launch] == 1) for each in nests_in(kernel) if each.crossing != "cube"
        ]:
            _propose(generic, names, is_alone)


def _propose(generic: nest.Generic, names: Names, is_alone: bool) -> None:
    kernel, structure = flow.kernel_of(generic), Nest(generic)
    choice = Builder(generic).add(nest.Choice())
    for variant in _variants(structure, names, kernel.chip):
        if generic.usual and not is_usual(variant):
            variant.drop_all_references()
            continue
        if is_alone and not (
            generic.usual or generic.panels
        ):  # a shared entry would need the arguments of both
            choice.body.add_ops(_long_rows(variant))
        only_itself = generic.usual or generic.panels
        choice.body.add_ops(
            [variant] if only_itself else [*with_gaps_in_rows(variant), variant, *by_owner(variant)]
        )
    if structure.sorts and may_have_long_rows(structure, kernel):
        add_nests_for_long_rows(generic, choice.otherwise, names)
        for other in nests_in(choice):
            if not other.variant:
                _propose(other, names, is_alone)
    erase(generic)


def _variants(structure: Nest, names: Names, chip: Chip) -> Iterator[nest.Generic]:
    geometry = chip.geometry
    if structure.scatter:
        yield from scatter_variants(structure, structure.scatter)
        return
    if panels := panels_of(structure.op):
        yield from _on_panels(structure, panels, geometry)
        return
    if loop := loop_of(structure.op):
        yield from _over_segments(structure, loop, names, geometry)
        return
    if structure.loops:
        may_gather = all(is_plain(a) and not getattr(a, "bits", "") for a in structure.accesses)
        for variant in _Proposals(structure, geometry).arranged(1, may_gather):
            yield from with_single_planes(variant, structure)
        return
    if with_tables := tables_on_chip(structure, names):
        for variant in _Proposals(with_tables, geometry).arranged(1, may_gather=False):
            variant.variant += " with tables"
            yield variant
    has_bits = any(load.bits for load in structure.loads)  # which must stay along the lanes
    chains = None if structure.inner or structure.whole or has_bits else crossed_chains(structure)
    if chains and (not structure.is_transposing or _moves_parts_of_blocks(structure, chains[0], geometry)):
        yield from _square_variants(structure, squares_of(structure, chains, chip))
        if chains[0].axes[0] == chains[1].axes[0] and not structure.is_transposing:
            yield from _Proposals(structure, geometry).arranged(1, may_gather=False)
        return
    condition: Int = 1
    is_simple = bool(structure.order) and not (
        structure.needs_rows or structure.sequential or structure.searched
    )
    may_gather = is_simple and not any(
        a.rows is not None or a.masks or getattr(a, "bits", "") for a in structure.accesses
    )
    length = structure.count(structure.order[-1:])
    if may_gather and (shorter := _without_last_iterator(structure)):
        yield from _Proposals(shorter, geometry).arranged(eq(length, 1), may_gather)
        condition = ne(length, 1)
    windowed = structure.op.clone()
    has_windows = is_simple and form_windows(windowed, names, interleaved=False)
    # The first of two equal estimates wins, and the variants without windows have less to do.
    yield from _Proposals(structure, geometry).arranged(condition, may_gather and not has_windows)
    if is_simple and len(structure.order) > 1 and not has_windows and not structure.is_transposing:
        yield from _spanning_rows(structure, geometry, condition)
    if has_windows:
        short = every(condition, le(length, WINDOW_UP_TO))
        yield from _Proposals(Nest(windowed), geometry, only_resident=True).arranged(short, may_gather)
    windowed.drop_all_references()


def _over_segments(structure: Nest, loop: Loop, names: Names, geometry: Geometry) -> Iterator[nest.Generic]:
    """Only those for which the host need not know a segment's length. Cores share only long segments."""
    is_long, with_tables = structure.op.takes == "long", tables_on_chip(structure, names)
    is_plain_copy = all(is_plain(a) and not getattr(a, "bits", "") for a in structure.accesses)
    may_gather = is_plain_copy and not (is_long or structure.needs_rows or structure.sequential)
    for each in filter(None, [with_tables, structure]):
        for variant in _Proposals(each, geometry).arranged(1, may_gather):
            held = (each.extents[axis] for axis in variant.held)
            if is_ragged(loop, variant.condition, *held) or (variant.crossing == "split") != is_long:
                variant.drop_all_references()
                continue
            variant.variant += " with tables" * (each is with_tables)
            if (
                variant.arrangement == "padded"
            ):  # an axis with at most one position costs a tile its simple calls
                rows = each.parallel.difference(variant.held, variant.lanes, variant.on_chip[-1:])
                ones = (axis for axis in rows if growth_of(loop, each.extents[axis]) == (0, 1))
                variant.single = tuple(sorted({*variant.single, *ones}))
            yield variant


def _on_panels(structure: Nest, panels: Panels, geometry: Geometry) -> Iterator[nest.Generic]:
    """Only those for one core, for which the host need not know the size of a panel."""
    for variant in _Proposals(structure, geometry).arranged(1, may_gather=False):
        needed = symbols(variant.condition).union(
            *(symbols(structure.extents[axis]) for axis in variant.held)
        )
        if variant.crossing == "split" or needed.intersection(panels.names):
            variant.drop_all_references()
        else:
            variant.variant += " on panels"
            yield variant


def _moves_parts_of_blocks(structure: Nest, chain: Chain, geometry: Geometry) -> bool:
    """Unlike FRACTAL_NZ, whose short rows the copies can place themselves."""
    return not multiple_of(structure.count(chain.axes[:1]) * chain.width, geometry.block)


def _spanning_rows(structure: Nest, geometry: Geometry, condition: Int) -> Iterator[nest.Generic]:
    if found := with_gaps_between_rows(structure):
        spanning, near = found
        short = every(condition, near, le(structure.count(structure.order[-1:]), geometry.max_stride))
        for variant in _Proposals(spanning, geometry, only_resident=True).crossed("contiguous", short):
            variant.variant += " with gaps"
            yield variant
        spanning.op.drop_all_references()


def _square_variants(structure: Nest, squares: Iterable[Square]) -> Iterator[nest.Generic]:
    for square in squares:
        if (condition := square.condition) != 0:
            variant, held = structure.op.clone(), tuple(sorted(square.held))
            variant.variant = " ".join(["squares", *(["holding", *held] if held else [])])
            variant.arrangement, variant.condition = "square", condition
            variant.on_chip, variant.held = square.on_chip, held
            yield variant


def _long_rows(general: nest.Generic) -> Iterator[nest.Generic]:
    """For the resident rows of a matrix. With a literal length, the general variant is as lean."""
    if (general.arrangement, general.crossing) != ("padded", "resident"):
        return
    rows = Nest(general)
    is_matrix = len(rows.order) == 2 and rows.inner == {rows.order[-1]} and not rows.needs_rows
    if is_matrix and symbols(rows.row_length):
        variant = general.clone()
        variant.variant, variant.long = "long rows", True
        variant.condition = every(general.condition, le(LONG_ROW, rows.row_length))
        yield variant


def _without_last_iterator(structure: Nest) -> Nest | None:
    """The nest for when its innermost extent is 1, if that is a product of names and leaves no gaps."""
    last = structure.order[-1]
    ones: dict[str, Int] = dict.fromkeys(symbols(structure.extents[last]), 1)
    widest = [access for access in structure.accesses if structure.axes(access) >= {*structure.order}]
    is_folded = any(isinstance(op, nest.Fold) for op in structure.ops)
    if (
        len(structure.order) < 3
        or (structure.whole and not _has_only_words(structure))
        or is_folded
        or not ones
        or not any(map(structure.has_dense_rows, widest))
        or structure.extents[last] != product(map(symbol, ones))
    ):
        return None
    remove_iterator(shorter := structure.op.clone(), last, ones)
    merge_iterators(shorter)
    return Nest(shorter)


def _has_only_words(structure: Nest) -> bool:
    """Whether its whole iterators only run over the two words of an i64."""
    wide = [access for access in structure.accesses if structure.axes(access) & structure.whole]
    return structure.whole.isdisjoint(structure.order) and all(dtype_of(a.operands[0]) == "i64" for a in wide)


class _Proposals:
    def __init__(self, structure: Nest, geometry: Geometry, only_resident: bool = False) -> None:
        self.nest, self.geometry = structure, geometry
        self.only_resident = only_resident or bool(structure.sorts)
        self.shapes = set(map(axes_of, structure.values))

    def arranged(self, condition: Int, may_gather: bool) -> Iterator[nest.Generic]:
        structure, order, count = self.nest, self.nest.order, self.nest.count
        if may_gather and len(order) >= 3 and structure.inner and structure.inner <= set(order[-2:]):
            plane = count(order[-2:])
            yield from self.crossed(
                "transposed", every(condition, lt(0, plane), lt(plane, TRANSPOSE_PLANES_BELOW)), 2
            )
        if may_gather and len(order) >= 2 and not structure.is_transposing:
            length = count(order[-1:])
            unaligned = every(condition, ne(length % self.geometry.block, 0))
            # Masks cost a repeat for each row, however short.
            if (
                any(order[-2] in axes and order[-1] not in axes for axes in self.shapes)
                or structure.broadcast_axes
                or structure.scanned.intersection(order[-2:])  # which would have to pad its rows
            ):
                yield from self.crossed("transposed", every(unaligned, lt(length, TRANSPOSE_BELOW)), 1)
            if any(descends(stride(access.at, order[-2])) for access in structure.accesses):
                unaligned = condition  # rows that go backwards would each be a copy
            if any(len(structure.axes(a)) > 1 and structure.has_dense_rows(a) for a in structure.accesses):
                # The rows that start alike within a block must be a repeat stride apart.
                yield from self.crossed(
                    "contiguous", every(unaligned, lt(length, self.geometry.max_stride + 1))
                )
        yield from self.crossed("padded", condition)
        across = structure.parallel.intersection(chain.axes[0] for chain in crossed_chains(structure) or ())
        if (
            across and structure.inner and order[-1] not in across
        ):  # else each of a few rows makes short bursts
            few = every(condition, lt(0, count(across)), lt(count(across), self.geometry.lanes()))
            yield from self.crossed("padded", few, holding=across)

    def crossed(
        self, arrangement: str, condition: Int, moved: int = 0, holding: Axes = frozenset()
    ) -> Iterator[nest.Generic]:
        """`moved` is how many of the last iterators trade places with the one before them."""
        structure, order = self.nest, self.nest.order
        outer, inner = order[: len(order) - moved], order[len(order) - moved :]
        lane = frozenset(outer[-1:])
        lanes = lane.union(
            structure.order_around(group)[-1] for group in structure.groups if structure.needs_rows
        )
        on_chip = self.on_chip(outer, inner, lanes, arrangement)
        always_held = structure.whole.union(
            holding, inner, lane if arrangement == "contiguous" or structure.is_transposing else ()
        )
        for title, crossing, also_held in self.crossings(arrangement, always_held, lane):
            held = always_held | also_held
            single = frozenset() if crossing == "resident" else self.single(held, lanes)
            applies = every(
                condition, *(lt(0, structure.extents[axis]) for axis in sorted(held & structure.inner))
            )
            if (
                applies == 0
                or (self.only_resident and crossing != "resident")
                or (holding and crossing == "resident")
                or (arrangement == "contiguous" and order[-2] in single)
            ):
                continue
            variant = structure.op.clone()
            variant.variant = title if arrangement == "padded" else f"{arrangement} {title}"
            variant.arrangement, variant.crossing, variant.condition = arrangement, crossing, applies
            variant.on_chip, variant.rows = on_chip, order[-2] if arrangement == "contiguous" else ""
            variant.lanes, variant.held, variant.single = (
                tuple(sorted(axes)) for axes in (lanes - lane, held, single)
            )
            yield variant
            if crossing == "streamed" and arrangement == "padded" and self.has_values_by_line:
                yield from self.line_by_line(variant)

    @property
    def has_values_by_line(self) -> bool:
        """Whether a row is several lines of lanes, and some value has a number for each line."""
        structure, plane = self.nest, self.nest.order[-2:]
        reduced = {op.reduced for op in structure.ops if isinstance(op, nest.Reduce | nest.Fold)}
        is_row = len(plane) == 2 and reduced == {structure.inner} == {frozenset(plane)}
        by_line = is_row and any(plane[0] in axes and plane[1] not in axes for axes in self.shapes)
        return by_line and not structure.whole

    def line_by_line(self, streamed: nest.Generic) -> Iterator[nest.Generic]:
        """Where a piece is part of one line, all its calls are the simplest of their kind."""
        lines, lane = self.nest.order[-2:]
        variant = streamed.clone()
        variant.variant, variant.single = "streamed lines", tuple(sorted((*streamed.single, lines)))
        variant.condition = every(streamed.condition, le(LONG_LINE, self.nest.extents[lane]))
        if variant.condition != 0 and readings(Nest(variant), frozenset()) <= MOST_READINGS:
            yield variant
        else:
            variant.drop_all_references()

    def single(self, held: Axes, lanes: Axes) -> Axes:
        """A piece of a row fills a tile, so it has one row. But the parts of a window must be rows too,
        and a tensor that is transposed has its bursts across the rows."""
        across = {chain.axes[0] for chain in crossed_chains(self.nest) or ()}
        parts = (axes_of(op.result) for op in self.nest.ops if isinstance(op, nest.Part | nest.Join))
        return self.nest.sequential | self.nest.parallel.difference(
            held, lanes, across, *(axes for axes in parts if not lanes & axes)
        )

    def crossings(self, arrangement: str, held: Axes, lane: Axes) -> Iterator[tuple[str, str, Axes]]:
        """Titles and crossings, each with the further iterators that its tiles hold whole."""
        structure = self.nest
        if structure.sequential:
            yield "steps in order", "streamed", frozenset()
        elif not structure.inner:
            # Whole rows let a value that all rows share be loaded once.
            shares_rows = len(structure.order) > 1 and any(
                axes and axes <= held | lane for axes in self.shapes
            )
            if shares_rows and arrangement == "padded" and not lane <= held:
                yield "rows", "resident", lane
            yield "map", "resident", frozenset()
        else:
            noun = "rows" if structure.order[-1] in structure.inner else "columns"
            yield noun, "resident", structure.inner
            if not structure.inner <= held:
                may_stream = (
                    structure.op.segments or structure.op.panels or readings(structure, held) <= MOST_READINGS
                )
                if (arrangement != "transposed" or structure.scans) and may_stream:
                    yield f"streamed {noun}", "streamed", frozenset()
                yield f"{noun} across cores", "split", frozenset()

    def on_chip(
        self, outer: tuple[str, ...], inner: tuple[str, ...], lanes: Axes, arrangement: str
    ) -> tuple[str, ...]:
        structure = self.nest
        first = [axis for axis in structure.broadcast_axes if self.goes_first(axis, lanes, arrangement)]
        parted = {
            axis
            for op in structure.ops
            if isinstance(op, nest.Part | nest.Join)
            for axis in axes_of(op.result) ^ axes_of(op.operands[0])
        }
        first.sort(key=lambda axis: axis not in parted)  # a part must be whole rows
        others = [axis for axis in structure.broadcast_axes if axis not in first]
        cut = len(structure.parallel) if structure.needs_rows else max(len(outer) - 1, 0)
        return (*first, *outer[:cut], *inner, *others, *outer[cut:])

    def goes_first(self, axis: str, lanes: Axes, arrangement: str) -> bool:
        """Whether a broadcast axis must be outermost on the chip, rather than next to the lanes."""
        structure = self.nest
        accesses = [access for access in structure.accesses if axis in structure.axes(access)]
        is_window = any(
            isinstance(op, nest.Load | nest.Join) and axis in axes_of(op.result) for op in structure.ops
        )
        if arrangement == "contiguous":  # nothing may come between the rows and their elements
            return is_window or any(lanes & structure.axes(access) for access in accesses)
        # A window's parts must be rows of blocks.
        return is_window and any(stride(a.at, axis) == 1 or not lanes & structure.axes(a) for a in accesses)
