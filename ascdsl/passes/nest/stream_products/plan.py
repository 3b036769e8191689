"""One stream's loop, with the tensors that its two halves pass values through."""

from __future__ import annotations

from collections.abc import Mapping
from functools import cache
from typing import NamedTuple

from xdsl.ir import Block, SSAValue

from ascdsl.analysis.nests import needed_for
from ascdsl.analysis.segments import at_most, room_in
from ascdsl.dialects import nest, segments
from ascdsl.dialects.base import Shape, dtype_of
from ascdsl.dialects.nest import axes_of
from ascdsl.dialects.nest_builder import workspace
from ascdsl.dialects.products import PanelAxis
from ascdsl.dialects.steps import StepNames, Steps, Visible
from ascdsl.passes.nest.stream_products.matching import Match
from ascdsl.passes.nest.stream_products.sizes import UNIT, Sizer
from ascdsl.passes.nest.stream_products.visibility import Box, Interval, Mask, Truth, keys_where, masks_of
from ascdsl.passes.scope import Names, Scope
from ascdsl.symbolic.expr import (
    Int,
    align,
    call,
    either,
    every,
    lt,
    maximum,
    minimum,
    select,
    substitute,
    symbol,
)

SLOTS = 2  # and so the steps by which the second half lags


class Tensors(NamedTuple):
    peak: SSAValue
    total: SSAValue
    sums: SSAValue


class Plan:
    def __init__(self, found: Match, names: Names) -> None:
        self.found, self.names, self.extents = found, names, found.axes.extents
        self.scope, self.masks = Scope(Block(), names), masks_of(found.softmax.logits)
        self.scope.line = found.product.line
        conditions = (mask.op.operands[0] for mask in self.masks)
        counted = {a for v in needed_for(conditions) if isinstance(v.owner, nest.Iota) for a in axes_of(v)}
        found.rows = sorted(found.rows, key=lambda axis: axis not in counted)[:2] or [
            found.axes.new("row", 1)
        ]
        self.sizer = Sizer(found, found.rows, self.scope)
        self.sizes = sizes = self.sizer.choose()
        self.steps = self.scope.add(self._loop())
        *batches, self.outer, self.inner, self.columns, self.keys = self.steps.cuts
        self.starts: dict[str, Int] = {
            a: symbol(cut.start) for a, cut in zip(found.batches, batches, strict=True)
        }
        self.own = StepNames(*self.steps.binds)
        self.is_clear, self.cleared = self._add_visible()

        blocks, rows, let = select(self.steps.when, sizes.blocks, 0), sizes.padded_rows, self.scope.let
        line = self.sizer.chip.costs.short_burst_alignment // 2  # elements of the narrowest type
        self.key_pitch, self.column_pitch = (
            let("key_pitch", align(sizes.keys, line)),
            let("column_pitch", align(sizes.columns, line)),
        )
        self.row_pitch = let("rows_in_slot", align(rows, line))
        ring = (SLOTS * blocks, rows, self.key_pitch)
        self.scores = found.scores and self._tensor("scores_ring", dtype_of(found.scores), ring)
        self.weights = self._tensor("weights_ring", dtype_of(found.values.result), ring)
        self.step = self._state("step", SLOTS * blocks)
        self.running = self._state("running", blocks)

    def _loop(self) -> Steps:
        found, sizes, fresh = self.found, self.sizes, self.names.fresh
        is_wanted = either(lt(0, self._most(found.columns)), int(bool(found.row_results)))
        has_work = every(is_wanted, *(lt(0, self._most(axis)) for axis in (*found.batches, *found.rows)))
        axes = [
            *(("batch", self.extents[axis], 1) for axis in found.batches),
            ("outer_row", self.by_order(self.extents, 1)[0], self.by_order(sizes.rows, 1)[0]),
            ("inner_row", self.by_order(self.extents, 1)[1], self.by_order(sizes.rows, 1)[1]),
            ("column", self.extents[found.columns], sizes.columns),
            ("key", self.extents[found.keys], sizes.keys),
        ]
        return Steps(
            var=fresh("slot"),
            axes=tuple((fresh(f"first_{name}"), fresh(f"{name}_count"), *rest) for name, *rest in axes),
            binds=tuple(map(fresh, ("block", "key_part", "first_own_row", "is_first_step", "is_last_step"))),
            when=self.scope.let("stream_has_work", has_work),
            blocks=sizes.blocks,
            splits=sizes.splits,
            slots=SLOTS,
            fits=sizes.fits,
            segments=nest.nest_of(found.product).segments,
        )

    def _most(self, axis: str) -> Int:
        loop, extent = self.sizer.loop, self.extents[axis]
        return at_most(loop, extent) if loop else extent

    def by_order(self, values: Mapping[str, Int], absent: Int) -> tuple[Int, Int]:
        """Of the outer axis of a panel's rows, and of the inner one."""
        first, second, *_ = (*(values[axis] for axis in self.found.rows), absent)
        pair = select(self.sizes.swapped, second, first), select(self.sizes.swapped, first, second)
        return self.scope.let("outer", pair[0]), self.scope.let("inner", pair[1])

    def row_places(self, outer: Int, inner: Int, swapped: Int | None = None) -> dict[str, Int]:
        """What the axes of the rows stand for, as affine functions of two positions."""
        swapped = self.sizes.swapped if swapped is None else swapped
        places = (outer + swapped * (inner - outer), inner + swapped * (outer - inner))
        return dict(zip(self.found.rows, places, strict=False))

    def _tensor(self, title: str, dtype: str, shape: Shape) -> SSAValue:
        return self.scope.add(workspace(self.names.fresh(title), dtype, shape)).result

    def _state(self, title: str, slots: Int) -> Tensors:
        shapes = *[(slots, self.row_pitch)] * 2, (slots, self.sizes.padded_rows, self.column_pitch)
        return Tensors(
            *(self._tensor(f"{title}_{n}", "f32", s) for n, s in zip(Tensors._fields, shapes, strict=True))
        )

    def parts(self, part: str) -> tuple[Tensors, tuple[Int, Int, Int]]:
        """Where blocks that share the keys leave their states, by the common axes and this one."""
        found, splits = self.found, self.sizes.splits
        axes = [*found.batches, *found.rows, part]
        extents, places = self.extents | {part: splits}, list[tuple[SSAValue, Int]]()
        for name, own in zip(Tensors._fields, (axes, axes, [*axes, found.columns]), strict=True):
            room = room_in(self.sizer.loop, tuple(extents[axis] for axis in own))
            tensor = self._tensor(f"part_{name}", "f32", (lt(1, splits), *room.shape))
            places.append((tensor, room.address(map(symbol, own))))
        tensors, addresses = zip(*places, strict=True)
        return Tensors(*tensors), addresses

    def _add_visible(self) -> tuple[Int, list[Mask]]:
        """Gives the condition under which a step can do without some masks, and those."""
        found, keys, key = self.found, self.extents[self.found.keys], self.names.fresh("key")
        read = cache(self._read)
        whole = Box({axis: Interval(0, maximum(n, 1) - 1) for axis, n in self.extents.items()}, read)
        sides = {axis: Interval(start, start) for axis, start in self.starts.items()}
        ends = zip(*map(_interval, (self.outer, self.inner)), strict=True)
        lows, highs = (self.row_places(*pair) for pair in ends)
        sides |= {axis: Interval(lows[axis], highs[axis]) for axis in found.rows}

        def truths(along: Interval) -> dict[Mask, Truth]:
            box = Box(sides | {found.keys: along}, read, whole)
            return {mask: box.shows(mask) for mask in self.masks}

        in_step = truths(_interval(self.keys))
        at_key = every(*(truth.some for truth in truths(Interval(symbol(key), symbol(key))).values()))
        first, end = keys_where(at_key, key, keys)
        first = minimum(maximum(first, 0), keys)
        if any(load.strip is not None for load in (found.values, *(term.keys for term in found.terms))):
            first = first // UNIT * UNIT
        cleared = [mask for mask, truth in in_step.items() if truth.all != 0]
        visible = Visible(
            var=self.names.fresh("is_clear"),
            steps=self.steps.var,
            first=first,
            end=minimum(maximum(end, 0), keys),
            some=every(*(truth.some for truth in in_step.values())),
            all=every(bool(cleared) * 1, *(in_step[mask].all for mask in cleared)),
        )
        self.scope.add(visible)
        return symbol(visible.var) if cleared else 0, cleared

    def _read(self, load: nest.Load) -> Int | None:
        if not axes_of(load.result) <= self.starts.keys():
            return None
        name, at = (
            self.names.fresh(f"{load.tensor.name_hint or 'bound'}_read"),
            substitute(load.at, self.starts),
        )
        typical = self.sizer.typical(self.found.keys)
        self.scope.add(segments.Read(load.tensor, var=name, segments=self.steps.var, at=at, typical=typical))
        return call("signed", symbol(name))


def _interval(cut: PanelAxis) -> Interval:
    return Interval(symbol(cut.start), symbol(cut.start) + symbol(cut.length) - 1)
