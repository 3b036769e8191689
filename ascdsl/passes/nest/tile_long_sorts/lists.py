"""Listing some elements of a row in the workspace.

A list has a column of i32 for each word of its elements, and one for their positions. It keeps the row's
order, so a stable sort of the list is one of the row.
"""

from collections.abc import Callable, Iterator
from contextlib import contextmanager
from typing import Any, NamedTuple, TypeAlias

from xdsl.ir import SSAValue

from ascdsl.dialects import flow, tile
from ascdsl.dialects.base import dtype_of
from ascdsl.dtypes import BYTES
from ascdsl.passes.scope import TASK, Scope
from ascdsl.passes.tile_builder import TileBuilder, Values, named
from ascdsl.symbolic.expr import Int, ceildiv, minimum, symbol

BLOCK = 2048  # words that are sorted on chip at once
PART = 512  # elements that are added to a list at once


class Place(NamedTuple):
    tensor: SSAValue
    at: Int


Columns: TypeAlias = dict[int, Place]  # by the number of a word; the positions come after the last
Test: TypeAlias = Callable[[SSAValue], SSAValue]  # of `Lister.coarse` keys


class Lister(TileBuilder):
    def __init__(
        self, scope: Scope, task: flow.Task, types: list[str], descending: bool, lists: Columns
    ) -> None:
        super().__init__(scope)
        self.task, self.types, self.descending, self.lists = task, types, descending, lists
        (self.piece,), self.block = task.tile, BLOCK // len(types)

    def look_at(self, source: Columns, length: Int, first: Int = 0) -> None:
        """Positions count from `first`, unless the source has a column of them."""
        self.source, self.length, self.first = source, length, first

    def axis(self, name: str, size: Int, count: Int) -> Int:
        """A new axis, which has this count in the current block."""
        with self.scope.at_depth(TASK):
            op = self.scope.add(tile.Axis(var=self.scope.names.fresh(f"{name}_count"), size=size, lanes=True))
        return symbol(self.scope.add(flow.Let(var=op.var, value=count)).var)

    def load(self, place: Place, dtype: str, axis: Int, start: Int, step: Int = 1, **fields: Any) -> SSAValue:
        loaded = self.value(
            tile.Load, dtype, (axis,), place.tensor, offset=place.at + start, strides=(step,), **fields
        )
        return named(loaded, place.tensor.name_hint or "row")

    def words(self, axis: Int, start: Int, step: Int = 1) -> list[SSAValue]:
        return [self.load(self.source[n], dtype, axis, start, step) for n, dtype in enumerate(self.types)]

    def coarse(self, words: Values) -> SSAValue:
        """As f32, which may make two elements equal but never swaps them."""
        if len(words) == 1:
            return self.cast(words[0], "f32")
        low, high = words
        keys = self.cast(high, "f32")
        for half in (self.map("shift_right", low, 16), low):
            keys = self.map(
                "add", self.map("mul", keys, 2.0**16), self.cast(self.map("and", half, 0xFFFF), "f32")
            )
        return keys

    def over_pieces(self, pieces: Int, add: Callable[[Int, Int, SSAValue], SSAValue]) -> SSAValue:
        """A sum over the row's pieces. `add` takes the start and the axis of each, and the sum so far."""

        def step(piece: Int, so_far: SSAValue) -> SSAValue:
            start = piece * self.piece
            return add(
                start, self.axis("piece", self.piece, minimum(self.piece, self.length - start)), so_far
            )

        return self.carry("piece", pieces, self.constant(0, "i32"), step, slots=2)

    @property
    def pieces(self) -> Int:
        return self.scope.let("pieces", ceildiv(self.length, self.piece))

    def list(self, test: Test, typical: Int) -> Int:
        """Lists the elements that pass, and counts them. The profiler takes them to be spread evenly."""

        def add(start: Int, axis: Int, listed: SSAValue) -> SSAValue:
            columns = self.words(axis, start)
            passes = test(self.coarse(columns))
            if len(self.source) > len(columns):
                columns.append(self.load(self.source[len(columns)], "i32", axis, start))
            hits = named(
                self.value(tile.Filter, "i32", (axis,), self.value(tile.Iota, "i32", (axis,)), passes), "hits"
            )
            before, after = (place * typical // self.length for place in (start, start + axis))
            found = self.read("found", hits, after - before, tile.LENGTH_AT)
            self.append(columns, hits, found, start, self.read("list_end", listed, before))
            return self.map("add", listed, found)

        return self.read("listed", named(self.over_pieces(self.pieces, add), "listed"), typical)

    def append(self, columns: Values, hits: SSAValue, found: Int, start: Int, end: Int) -> None:
        with self.parts(found) as (done, axis):
            at = self.value(tile.Reindex, "i32", (axis,), hits, offset=done, strides=(1,))
            entries = [self.as_entry(self.pick(column, at)) for column in columns]
            if len(entries) < len(self.lists):
                entries.append(self.map("add", at, self.first + start))
            self.store(self.lists, entries, end + done)

    @contextmanager
    def parts(self, count: Int) -> Iterator[tuple[Int, Int]]:
        """A loop over so many elements of a list. It gives the start and the axis of each part."""
        loop = flow.For(var=self.scope.names.fresh("part"), stop=ceildiv(count, PART), slot=0)
        with self.scope.inside(loop):
            done = PART * symbol(loop.var)
            yield done, self.axis("part", PART, minimum(PART, count - done))

    def entries(self, axis: Int, start: Int) -> Values:
        return [self.load(place, "i32", axis, start, fresh=True) for place in self.lists.values()]

    def as_entry(self, word: SSAValue) -> SSAValue:
        """As i32, with every bit kept."""
        return self.cast(self.bitcast(word, f"i{8 * BYTES[dtype_of(word)]}"), "i32")

    def as_words(self, entries: Values) -> Values:
        """Any positions stay as they are."""
        pairs = zip(entries, [*self.types, "i32"], strict=False)
        return [self.bitcast(self.cast(entry, f"i{8 * BYTES[dtype]}"), dtype) for entry, dtype in pairs]

    def store(self, columns: Columns, values: Values, start: Int, once: bool = False) -> None:
        for column, (tensor, at) in columns.items():
            self.scope.add(tile.Store(tensor, values[column], offset=at + start, strides=(1,), once=once))


def moved(columns: Columns, by: Int) -> Columns:
    return {column: Place(tensor, at + by) for column, (tensor, at) in columns.items()}
