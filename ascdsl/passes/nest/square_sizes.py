"""The tile sizes of a square variant, as host functions of one number: the side, or length of a burst.

A burst that starts off a line costs as much as a further line. So where both runs do, they get equal
lengths. A run whose bursts can stay within lines gets the shortest such burst, and the other gets the rest.
"""

from ascdsl.analysis.squares import Chain, Square
from ascdsl.analysis.variants import Variant
from ascdsl.dialects import flow
from ascdsl.passes.scope import Names, Scope
from ascdsl.symbolic.expr import (
    Int,
    align,
    call,
    ceildiv,
    either,
    eq,
    every,
    le,
    lt,
    maximum,
    minimum,
    ne,
    product,
    select,
    symbol,
)

LONG_BURST = 2048  # bytes, from which starting off a line is better than a burst within one


class SquareSizes:
    def __init__(self, variant: Variant, square: Square, scope: Scope) -> None:
        self.variant, self.square, self.scope = variant, square, scope
        self.side, self.most = map(Names(set(scope.names.taken)).fresh, ("side", "room"))
        self.functions: dict[str, str] = {}
        self.free = {
            run: scope.let(f"{variant.label(run.axes[0])}_free_bytes", square.free_burst(run))
            for run in square.runs
        }
        self.is_off_lines = every(*(eq(free, 0) for free in self.free.values()))
        self._define_all(symbol(self.side))

    def at(self, side: Int) -> dict[str, Int]:
        return {axis: call(title, side) for axis, title in self.functions.items()}

    def _define_all(self, side: Int) -> None:
        variant, (own, other) = self.variant, self.square.runs
        area = side * side
        if len(self.square.grains) == 2:
            shortest = [minimum(side, self._line_part // run.width) for run in (own, other)]
            own_is_free, other_is_free = (ne(free, 0) for free in self.free.values())
            wanted = select(
                own_is_free, select(other_is_free, side, area), select(other_is_free, shortest[1], side)
            )
            least, most = variant.count(other.axes[:-1]), variant.count(other.axes)
            length = maximum(area // maximum(minimum(wanted, most), least, 1), shortest[0])
            self._define(own.axes[-1], length // variant.count(own.axes[:-1]))
            area //= variant.count(set(own.axes) & set(other.axes))
        for axis in sorted(variant.sized, key=lambda axis: axis not in self.square.grains):
            if axis not in self.functions:
                left = area // (variant.count(variant.held) * product(self.at(side).values()))
                self._define(axis, left)

    @property
    def _line_part(self) -> int:
        return self.variant.chip.costs.short_burst_alignment

    def _evened(self, axis: str, most: Int) -> Int:
        """As few tiles as this size allows, but all alike."""
        extent, grain = self.variant.extents[axis], self.square.grains.get(axis, 1)
        return align(ceildiv(extent, ceildiv(extent, maximum(most // grain, 1) * grain)), grain)

    def _on_lines(self, run: Chain, most: Int, otherwise: Int) -> Int:
        """The longest burst that stays within lines, where there is one and it is worth having."""
        free, line, packet = self.free[run], self.variant.geometry.line, self.square.packet(run)
        length, half = minimum(most, self.variant.extents[run.axes[-1]]) * packet, 2 * self._line_part
        part = select(le(half, minimum(length, free)), half, self._line_part)
        burst = select(every(eq(free, line), le(line, length)), length // line * line, part)
        pays = every(ne(free, 0), le(self._line_part, length), either(eq(free, line), lt(length, LONG_BURST)))
        return select(pays, burst // packet, otherwise)

    def _define(self, axis: str, most: Int) -> None:
        size = self._evened(axis, symbol(self.most))
        for run, free in self.free.items():
            if run.axes[-1] == axis and free != 0:
                size = self._on_lines(run, symbol(self.most), size)
        self.functions[axis] = title = self.scope.names.fresh(self.variant.label(axis) + "_for_side")
        define = self.scope.add(flow.Define(title=title, parameters=(self.side,), value=size))
        define.body.add_op(flow.Let(var=self.most, value=most))
