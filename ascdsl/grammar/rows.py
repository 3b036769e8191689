"""The `rows` of a loop over segments, and what can be required of a number that only the cores know."""

from collections.abc import Callable, Sequence
from dataclasses import dataclass

from ascdsl.analysis.regions import Range
from ascdsl.analysis.segments import is_ragged
from ascdsl.dialects.segments import TensorLoop
from ascdsl.dtypes import integer_range
from ascdsl.grammar.source import Mistake
from ascdsl.symbolic.expr import (
    Call,
    Int,
    Symbol,
    divide,
    every,
    le,
    nonnegative,
    parts,
    polynomial,
    substitute,
    symbol,
)

_TYPE_LIMIT = 2**30  # a condition with such a constant says that something fits in a type


@dataclass
class Rows:
    """A slice that differs from segment to segment."""

    loop: TensorLoop
    name: str  # the author's
    limit: Int | None = None  # the extent that it slices, once it has sliced one

    def varies(self, *values: Int) -> bool:
        return is_ragged(self.loop, *values)

    def within(self, extent: Int, show: Callable[[Int], str]) -> Range:
        """Its positions along an axis. The first that it slices is the one that bounds the offsets."""
        if self.varies(extent):
            raise Mistake(f"'{self.name}' counts the rows of the whole axis, and this has only a segment's")
        if self.limit not in (None, extent):
            raise Mistake(
                f"'{self.name}' has sliced an axis of extent {show(self.limit)}, "
                f"and this one has {show(extent)}; if they are equal, first require that"
            )
        self.limit = self.loop.limit = extent
        return Range(symbol(self.loop.start), symbol(self.loop.length))

    def in_every_segment(self, condition: Int, message: str) -> Int:
        """A condition for the host, under which this one holds.

        It may still use the name of the length, which then stands for the limit.
        """
        if (found := self._for_host(condition)) is None:
            raise Mistake(
                f"{message}, which may not hold in every segment; one may be empty or have all rows, "
                "so use pad, or take, which gives 0 out of range"
            )
        return found

    def _for_host(self, condition: Int) -> Int | None:
        if not self.varies(condition):
            return condition
        match condition:
            case Call(function="and"):
                found = [self._for_host(part) for part in condition.args]
                return None if None in found else every(*(part for part in found if part is not None))
            case Call(function="le" | "lt", args=[low, high]):
                return self._not_negative(high - low - (condition.function == "lt"))
        return None

    def _not_negative(self, margin: Int) -> Int | None:
        loop = self.loop
        match margin:
            case Call(function="floordiv", args=[dividend, divisor]) if not self.varies(divisor):
                return self._for_host(every(le(0, dividend), le(1, divisor)))
        for atom in parts(margin):  # `e // G` and `e % G` are at their largest or smallest
            factor, rest = divide(margin, atom)
            if isinstance(atom, Call) and self.varies(atom) and nonnegative(atom) and not self.varies(factor):
                if nonnegative(factor):
                    return self._not_negative(rest)
                bounds = self._upper_bounds(atom) if nonnegative(-factor) else ()
                found = [self._not_negative(rest + factor * most) for most in bounds]
                return 1 if 1 in found else next((each for each in found if each is not None), None)
        (per_segment, rest) = divide(margin, symbol(loop.var))
        (per_row, rest) = divide(rest, symbol(loop.length))
        if self.varies(per_segment, per_row, rest):
            return None
        if not nonnegative(per_segment):
            if not nonnegative(-per_segment):
                return None
            rest += per_segment * (loop.count - 1)
        if nonnegative(per_row):
            return le(0, rest) or None
        at_longest = le(0, rest + per_row * symbol(loop.length))
        if not nonnegative(-per_row):  # it is least for an empty segment or for the longest
            return every(le(0, rest), at_longest) or None
        if substitute(at_longest, {loop.length: integer_range("i32")[1]}) == 1:
            return 1
        if polynomial(rest).get((), 0) >= _TYPE_LIMIT:
            return at_longest
        is_sure = self.limit is not None and substitute(at_longest, {loop.length: self.limit}) == 1
        return 1 if is_sure else None

    def _upper_bounds(self, atom: Call) -> Sequence[Int]:
        match atom:
            case Call(function="mod", args=[_, divisor]) if not self.varies(divisor):
                return [divisor - 1]
            case Call(function="floordiv", args=[Symbol(name=self.loop.var), divisor]) if not self.varies(
                divisor
            ):
                return [(self.loop.count - 1) // divisor]
            case Call(function="floordiv", args=[dividend, int(divisor)]) if divisor > 0:
                return [dividend]
            case Call(function="min", args=args):
                return args
        return []
