"""Makes the last of the indices that name one row win, with no further launch.

A core stores a run of neighbouring indices in order. Any index after the run may be another core's, so the
vector unit compares them all with the run's, and a row that one of them names is skipped.
"""

from __future__ import annotations

from typing import Any

from xdsl.ir import SSAValue

from ascdsl.dialects import vec
from ascdsl.dialects.base import dtype_of
from ascdsl.dtypes import BYTES
from ascdsl.passes.cursor import name_of
from ascdsl.passes.tile.emitter import BITS
from ascdsl.passes.tile.lower_copies.box import Copy
from ascdsl.symbolic.expr import Int, align, ceildiv, le, minimum


class Repeats:
    def __init__(self, copy: Copy, indices: Int) -> None:
        assert copy.index is not None
        self.copy, self.emitter, self.index, self.indices = copy, copy.emitter, copy.index, indices
        self.piece = BITS * self.emitter.geometry.repeat  # later indices, whose bits fill one repeat

    def find(self, first: Int, count: Int, most: Int) -> None:
        """Has the copy read a run's indices on chip, with -1 for each that comes again after the run.

        Stores by one index share the work.
        """
        key = (Repeats, self.index, first, count)
        if (rows := self.emitter.cached(key)) is None:
            rows = self.emitter.frames[-1].cache[key] = self._compare(first, count, most)
        self.copy.index, self.copy.index_offset = rows, self.copy.op.index_offset - first

    def _compare(self, first: Int, count: Int, most: Int) -> SSAValue:
        emitter, call, lanes, block = (
            self.emitter,
            self.emitter.call,
            self.emitter.lanes,
            self.emitter.per_block,
        )
        most = emitter.let("run_rows", most)
        emitter.limits[le(most, emitter.geometry.max_repeats)] = None
        own = emitter.scratch("i32", block * align(most, block), "run_blocks")
        call("Brcb", own, rows := self._load(first, count, most, "run"), repeats=ceildiv(count, block))
        equal, seen, numbers = (
            emitter.scratch("i32", lanes * most, name) for name in ("equal", "seen", "sums")
        )
        bits, halves = (
            emitter.typed(equal, "u8"),
            [emitter.typed(each, "u16") for each in (seen, seen, equal)],
        )
        words: dict[str, Any] = {"mask": lanes, "repeats": count}
        call("Duplicate", equal, scalar=0, **words)
        call("Duplicate", seen, scalar=0, **words)
        with emitter.loop("later", self.indices, start=first + count, step=self.piece, slot=0) as start:
            length = emitter.let("later_count", minimum(self.piece, self.indices - start))
            later = self._load(start, length, self.piece, "later")
            fields = {
                "mask": lanes,
                "repeats": ceildiv(length, lanes),
                "blocks": (1, 1, 0),
                "strides": (8, 8, 0),
            }
            with emitter.each("compared", count) as row:
                at = (row * emitter.geometry.repeat, 0, row * block)
                call("Compare", bits, later, own, at=at, mode="EQ", **fields)
            call("Or", *halves, mask=2 * lanes, repeats=count)
        found, reals = emitter.scratch("i32", most, "last_rows"), emitter.typed(numbers, "f32")
        call("Cast", reals, seen, mode="NONE", **words)
        call("Abs", reals, reals, **words)
        call("WholeReduceSum", emitter.typed(found, "f32"), reals, **words)
        # The bits of a positive float are a positive integer. That becomes -1, which has every bit set.
        call("Mins", found, found, scalar=1, count=count)
        call("Muls", found, found, scalar=-1, count=count)
        call("Or", *(emitter.typed(each, "u16") for each in (found, found, rows)), count=2 * count)
        return found

    def _load(self, first: Int, count: Int, most: Int, name: str) -> SSAValue:
        """So many indices as i32, and then -1 up to a whole repeat."""
        emitter, dtype = self.emitter, dtype_of(self.index)
        loaded = emitter.scratch(dtype, most, f"{name}_{name_of(self.index)}")
        emitter.add(vec.Load(loaded, self.index, at=(0, first), length=count * BYTES[dtype]))
        rows = emitter.scratch("i32", most, f"{name}_rows")
        emitter.call("Duplicate", rows, scalar=-1, mask=emitter.lanes, repeats=ceildiv(count, emitter.lanes))
        if dtype == "i64":
            emitter.call("Cast", rows, loaded, mode="NONE", count=count)
        else:
            emitter.call("Adds", rows, loaded, scalar=0, count=count)
        return rows
