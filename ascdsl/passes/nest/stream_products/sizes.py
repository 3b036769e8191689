"""The host code that picks a stream's panels, steps and blocks, by their estimated times."""

from __future__ import annotations

from typing import NamedTuple

from ascdsl.analysis.nests import needed_for
from ascdsl.analysis.segments import at_most, is_ragged, loop_of, typical
from ascdsl.dialects import flow, nest
from ascdsl.dialects.base import dtype_of
from ascdsl.dialects.nest import axes_of
from ascdsl.dtypes import BYTES
from ascdsl.passes.nest.plan_products.estimating import CODE_LINES
from ascdsl.passes.nest.stream_products.matching import Match
from ascdsl.passes.scope import Scope
from ascdsl.symbolic.expr import (
    Int,
    align,
    call,
    ceildiv,
    eq,
    le,
    lt,
    maximum,
    minimum,
    product,
    select,
    symbol,
    total,
)
from ascdsl.targets.chip import VECTOR_CORES

ROWS = 256, 128, 64, 32  # of a panel, at most
SPLITS = 1, 2, 3, 0  # the last stands for as many as leave no block idle
MOST_COLUMNS = 1024  # wider values take further panels, which compute the scores again
SCORES = 1 << 17  # in a step
KEYS = 128, 2048  # the fewest and the most in a step
WIDEST_TILE, LONGEST_STEP = 512, 1024  # of the cube core
STEP_CYCLES = 2500  # that a vector core needs for a step of any size
UNIT = 32  # rows, keys or columns that fill whole fractals of any type
_CODE = 64


class Sizes(NamedTuple):
    rows: dict[str, Int]  # of a panel, along each axis
    swapped: Int  # whether the first of those axes is the faster in a panel
    columns: Int
    keys: Int  # in a step
    splits: Int
    blocks: Int
    room: Int  # elements in a tile of the vector cores
    fits: str
    padded_rows: Int


class Sizer:
    def __init__(self, found: Match, rows: list[str], scope: Scope) -> None:
        """The first of the `rows` is cut shorter, as it is the one that a mask may depend on."""
        generic = nest.nest_of(found.product)
        self.found, self.rows, self.scope, self.loop = found, rows, scope, loop_of(generic)
        self.kernel = flow.kernel_of(generic)
        self.chip, self.most_blocks, self.side = (
            self.kernel.chip,
            self.kernel.max_blocks,
            self.kernel.chip.geometry.square,
        )
        self.item = BYTES[dtype_of(found.values.result)]
        segments = maximum(self.loop.count, 1) if self.loop else 1
        self.matrices = scope.let("matrices", product(map(self.typical, found.batches)) * segments)
        self.keys, self.width = self.typical(found.keys), minimum(self.typical(found.columns), MOST_COLUMNS)

    def typical(self, axis: str) -> Int:
        return self.scope.let(
            f"typical_{axis}", maximum(typical(self.loop, self.found.axes.extents[axis]), 1)
        )

    def most(self, axis: str) -> Int:
        extent = self.found.axes.extents[axis]
        return maximum(at_most(self.loop, extent) if self.loop else extent, 1)

    def choose(self) -> Sizes:
        scope, let, found = self.scope, self.scope.let, self.found
        ranked = self._define_ranking()
        best = let("best_panel", minimum(*(call(ranked, rows, parts) for rows in ROWS for parts in SPLITS)))
        rows = self._panel(let("most_rows", (_CODE - best // _CODE % _CODE) * self.side))
        splits, padded = (
            let("splits", best % _CODE),
            let("padded_rows", align(product(rows.values()), self.side)),
        )

        fits, name = scope.names.fresh("fits_steps"), scope.names.fresh("tile_units")
        scope.add(flow.Define(title=fits, parameters=(name,), value=1))
        unit, most = self.chip.geometry.lanes(), self.chip.geometry.max_tile
        scope.add(flow.Largest(var=name, low=1, high=most // unit, condition=call(fits, symbol(name))))
        room = unit * symbol(name)
        columns = let("panel_columns", minimum(self.most(found.columns), minimum(MOST_COLUMNS, room)))
        each = ceildiv(self.most(found.keys), splits)
        wanted = let("keys_wanted", self._keys(padded, each))
        items = self._items(rows) * splits
        blocks = ceildiv(items, ceildiv(items, self.most_blocks))
        if any(self._is_ragged(axis) for axis in (*found.batches, *self.rows)):  # which may have more panels
            blocks = minimum(items, self.most_blocks)
        return Sizes(
            rows=rows,
            swapped=let("rows_swapped", lt(rows[self.rows[1]], rows[self.rows[0]])) if self.rows[1:] else 1,
            columns=columns,
            keys=let("step_keys", minimum(wanted, room)),
            splits=splits,
            blocks=let("blocks", blocks),
            room=room,
            fits=fits,
            padded_rows=padded,
        )

    def cube_tile(self, sizes: Sizes, name: str, columns: Int) -> Int:
        """How many columns of a product's result the cube core takes at once."""
        sums = self.chip.cube_core.memories["L0C"].size // BYTES["f32"]
        most = minimum(sums // _power_of_two(sizes.padded_rows), WIDEST_TILE)
        return self.scope.let(f"{name}_tile", minimum(align(columns, UNIT), most))

    def cube_step(self, sizes: Sizes, name: str, tile: Int, dtype: str) -> Int:
        room = self.chip.cube_core.memories["L0A"].size // flow.MAX_SLOTS // BYTES[dtype]
        longer = _power_of_two(maximum(maximum(sizes.padded_rows, tile), UNIT))
        return self.scope.let(f"{name}_step", minimum(room // longer, LONGEST_STEP))

    def _is_ragged(self, axis: str) -> bool:
        return self.loop is not None and is_ragged(self.loop, self.found.axes.extents[axis])

    def _panel(self, most: Int) -> dict[str, Int]:
        """Equal tiles along each axis, unless its length varies."""
        sizes: dict[str, Int] = {}
        for axis in reversed(self.rows):
            extent, left = self.most(axis), self.scope.let("rows_left", most // product(sizes.values()))
            even = minimum(extent, left) if self._is_ragged(axis) else ceildiv(extent, ceildiv(extent, left))
            sizes[axis] = self.scope.let(f"panel_{axis}", maximum(even, 1))
        if any(term.queries.strip is not None for term in self.found.terms):
            return {axis: align(size, UNIT) for axis, size in sizes.items()}
        return sizes

    def _items(self, rows: dict[str, Int]) -> Int:
        across = ceildiv(self.typical(self.found.columns), MOST_COLUMNS)
        down = product(ceildiv(self.typical(axis), size) for axis, size in rows.items())
        return self.scope.let("panels", self.matrices * across * down)

    def _keys(self, rows: Int, each: Int) -> Int:
        most = minimum(maximum(SCORES // _power_of_two(rows), KEYS[0]), KEYS[1])
        return minimum(most, align(each, 2 * UNIT))

    def _define_ranking(self) -> str:
        """The least of its numbers has the best rows and splits in its low digits."""
        scope, let = self.scope, self.scope.let
        parameters = tuple(map(scope.names.fresh, ("rows_up_to", "parts_wanted")))
        function = flow.Define(title=scope.names.fresh("ranked_panel"), parameters=parameters, value=0)
        function.about = (
            "An estimate of the time in nanoseconds, followed by two digits that name the choice."
        )
        with scope.inside(function):
            most, wanted = map(symbol, parameters)
            rows = self._panel(most)
            panels = self._items(rows)
            parts = select(eq(wanted, 0), self.most_blocks // panels, wanted)
            parts = let("parts", maximum(minimum(parts, self.keys // KEYS[0]), 1))
            live = product(minimum(size, self.typical(axis)) for axis, size in rows.items())
            time = self._time(let("rows", live), panels, parts)
            function.value = (time * _CODE + _CODE - most // self.side) * _CODE + parts
        return function.title

    def _time(self, rows: Int, panels: Int, parts: Int) -> Int:
        """The busiest of a block's loads, its sums and its vector cores, and of what all blocks share."""
        found, let, costs, clock = self.found, self.scope.let, self.chip.costs, self.chip.clock_mhz
        cube, padded = costs.cube, let("padded", align(rows, self.side))
        turns = let("turns", ceildiv(panels * parts, self.most_blocks))
        blocks = let("blocks_used", ceildiv(panels * parts, turns))
        keys = let("keys_each", ceildiv(self.keys, parts))
        steps = let("steps", ceildiv(keys, self._keys(padded, keys)))
        depths = [self.typical(term.along) for term in found.terms]
        tile = let(
            "tile",
            minimum(
                self.chip.cube_core.memories["L0C"].size // BYTES["f32"] // _power_of_two(padded), WIDEST_TILE
            ),
        )

        least = round(cube.row_us * cube.load_rate_from_l2)
        again = rows * self.item * (total(depths) * ceildiv(keys, tile) + keys * ceildiv(self.width, tile))
        loaded = let(
            "loaded", keys * total(maximum(n * self.item, least) for n in (*depths, self.width)) + again
        )
        missed = let("missed", self.matrices * self.keys * self.item * (total(depths) + self.width))
        slower = missed * (cube.load_rate_from_l2 - cube.nd2nz_rate) // (cube.nd2nz_rate * blocks)
        results = let("results", keys * bool(depths) + steps * self.width)
        slowdown = self.item * (cube.f32_factor if self.item == BYTES["f32"] else 1)
        multiplying = (
            padded
            * keys
            * (total(depths) + self.width)
            * slowdown
            // (self.side**2 * self.chip.geometry.block)
        )
        wide = sum(found.keys in axes_of(value) for value in needed_for(found.softmax.early_values)) + 5
        lanes = self.chip.geometry.lanes()
        vector = (
            ceildiv(rows, VECTOR_CORES) * (keys * wide + steps * self.width * 5) // lanes
            + steps * STEP_CYCLES
        )
        cycles = maximum(multiplying + rows * results // cube.fixpipe_elements, vector)
        through_l2 = panels * parts * (loaded + BYTES["f32"] * rows * (results + steps * self.width))
        times = (
            turns * cycles * 1000 // clock,
            (turns * loaded + slower) * 1000 // cube.load_rate_from_l2,
            missed * 1000 // costs.hbm_rate + through_l2 * 1000 // costs.l2_rate,
        )
        longest = let("longest", maximum(*times))
        per_block = (
            3 * (costs.launch_us_per_core + 2 * CODE_LINES * costs.cold_line_us_per_core)
            + cube.start_us_per_core
        )
        partial_bytes = BYTES["f32"] * panels * parts * rows * self.width
        adding = (
            round(1000 * 4 * CODE_LINES * costs.cold_line_us)
            + partial_bytes * 2000 // costs.l2_rate
            + parts * 60
        )
        filling = longest // (turns * steps)
        return longest + filling + blocks * round(1000 * per_block) + select(le(parts, 1), 0, adding)


def _power_of_two(value: Int) -> Int:
    return call("shl", 1, call("log2ceil", value))
