"""The tile sizes of a square variant, as host functions of one number: the side of a square of that area.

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
        self.side = Names(set(scope.names.taken)).fresh("side")
        self.functions: dict[str, str] = {}
        self.free = {
            run: scope.let(f"{variant.label(run.axes[0])}_free_bytes", square.free_burst(run))
            for run in square.runs
        }
        # Larger tiles then always move fewer lines.
        self.is_off_lines = every(*(eq(free, 0) for free in self.free.values()))
        self._define_all(symbol(self.side))

    def at(self, side: Int) -> dict[str, Int]:
        return {axis: call(title, side) for axis, title in self.functions.items()}

    def evened(self, axis: str, size: Int) -> Int:
        """As many tiles, but all alike, unless that would move their bursts off the lines."""
        extent, grain = self.variant.extents[axis], self.square.grains.get(axis, 1)
        even = align(ceildiv(extent, ceildiv(extent, size)), grain)
        free = next((free for run, free in self.free.items() if run.axes == (axis,)), 0)
        return select(eq(free, 0), even, size)

    def _define_all(self, side: Int) -> None:
        variant, (own, other), area = self.variant, self.square.runs, side * side
        if len(self.square.grains) == 2:
            shortest = [minimum(side, self._line_part // run.width) for run in (own, other)]
            free, other_free = self.free.values()
            guess = select(
                every(ne(free, 0), eq(other_free, 0)),
                area,
                select(every(eq(free, 0), ne(other_free, 0)), shortest[1], side),
            )
            room = area * variant.count(set(own.axes) & set(other.axes))
            guess = maximum(minimum(guess, variant.count(other.axes)), variant.count(other.axes[:-1]), 1)
            self._define_run(own, maximum(room // guess, shortest[0]) // variant.count(own.axes[:-1]))
        for axis in sorted(variant.sized, key=lambda axis: axis not in self.square.grains):
            if axis not in self.functions:
                left = area // (variant.count(variant.held) * product(self.at(side).values()))
                if run := next((run for run in (other, own) if run.axes[-1] == axis), None):
                    self._define_run(run, left)
                else:
                    self._define(axis, maximum(minimum(left, variant.extents[axis]), 1))

    @property
    def _line_part(self) -> int:
        return self.variant.chip.costs.short_burst_alignment

    def _define_run(self, run: Chain, wanted: Int) -> None:
        axis, free, line = run.axes[-1], self.free[run], self.variant.geometry.line
        grain, length = self.square.grains[axis], wanted * run.width
        longest = align(self.variant.extents[axis], grain)
        rounded = wanted // grain * grain
        within = select(le(2 * self._line_part, minimum(length, free)), 2 * self._line_part, self._line_part)
        on_lines = select(every(eq(free, line), le(line, length)), length // line * line, within)
        is_long = every(lt(free, line), le(LONG_BURST, minimum(length, longest * run.width)))
        keeps_to_lines = every(ne(free, 0), le(self._line_part, length), eq(is_long, 0))
        self._define(
            axis, maximum(minimum(select(keeps_to_lines, on_lines // run.width, rounded), longest), grain)
        )

    def _define(self, axis: str, value: Int) -> None:
        self.functions[axis] = title = self.scope.names.fresh(self.variant.label(axis) + "_for_side")
        self.scope.add(flow.Define(title=title, parameters=(self.side,), value=value))
