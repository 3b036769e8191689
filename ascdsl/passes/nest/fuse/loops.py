"""The loops in which one output is computed, and what does not fit in them."""

from collections.abc import Container, Sequence
from dataclasses import dataclass, field
from typing import NamedTuple

from xdsl.ir import SSAValue

from ascdsl.analysis.nests import SMALL_EXTENT, Nest, Pattern, inputs_of, memory_order, needed_for
from ascdsl.dialects import nest
from ascdsl.dialects.base import producer
from ascdsl.dialects.nest import Axes, axes_of

NONE: Axes = frozenset()


class Loops(NamedTuple):
    parallel: Axes
    groups: frozenset[Axes] = frozenset()  # of iterators within a row; each group has loops of its own
    whole: Axes = NONE
    is_sequential: bool = False
    by_rows: bool = False  # the parallel iterators are outermost in memory, so further groups may be added


class Crossing(NamedTuple):
    """A value of which each element needs a whole row: all of `across`, at one position in `rows`."""

    value: SSAValue
    across: Axes
    rows: Axes
    is_sequential: bool = False

    @property
    def is_reduction(self) -> bool:
        return isinstance(self.value.owner, nest.Reduce | nest.Fold)


@dataclass(eq=False)
class Output:
    """What a store writes or, with no store, a value that is kept in the workspace for later launches."""

    value: SSAValue
    axes: Axes
    store: nest.Store | None = None
    why: str = ""  # what it is kept for
    loaded: set[SSAValue] = field(default_factory=set)  # the kept values that it reads
    computed: list[SSAValue] = field(default_factory=list)  # all else that it needs
    loops: Loops = field(init=False)

    def needs(self, stop: Container[SSAValue] = ()) -> list[SSAValue]:
        """The values that it computes, but for those that only the `stop` values need."""
        found = needed_for(
            [self.value], lambda v: () if v in stop or v in self.loaded else inputs_of(producer(v))
        )
        return [value for value in found if value not in self.loaded]

    @property
    def loads(self) -> list[nest.Load]:
        return [op for value in self.computed if isinstance(op := value.owner, nest.Load)]


class Planner:
    def __init__(self, source: Nest) -> None:
        self.source = source
        self.crossings: dict[SSAValue, Crossing] = {
            value: found for value in source.values if (found := self._crossing(value))
        }

    def _crossing(self, value: SSAValue) -> Crossing | None:
        axes = axes_of(value)
        match op := value.owner:
            case nest.Reduce() | nest.Fold():
                return Crossing(value, op.reduced, axes)
            case nest.Reindex():
                return Crossing(value, frozenset([op.along]), axes_of(op.input) - {op.along})
            case nest.Carry():
                return Crossing(value, frozenset([op.along]), axes - {op.along}, is_sequential=True)
            case nest.Load() if op.fresh and (in_turn := self.source.axes_in(op.index_at)):
                return Crossing(value, in_turn, axes - in_turn, is_sequential=True)
        return None

    def is_small(self, axes: Axes, most: int = SMALL_EXTENT) -> bool:
        return isinstance(count := self.source.count(axes), int) and 0 < count <= most

    def repeated_along(self, output: Output) -> Axes:
        """A few positions along which a store only repeats its value, as the 8 of a block-wide statistic."""
        small = frozenset(
            axis for axis in output.axes - axes_of(output.value) if self.is_small(frozenset([axis]))
        )
        return small if self.is_small(small) else NONE

    def patterns(self, output: Output) -> list[Pattern]:
        return [self.source.pattern(access) for access in (*output.loads, *filter(None, [output.store]))]

    def plan(self, output: Output) -> list[SSAValue]:
        """Set its loops, and give the values that do not fit in them, which it must load."""
        output.computed = output.needs()
        crossings = [self.crossings[value] for value in output.computed if value in self.crossings]
        output.loops, misfits = self._attempt(output, crossings, self.source.whole)
        # Reductions over a few fixed positions fit in any loops, if every tile holds all those positions.
        small = NONE.union(*(c.across for c in crossings if c.is_reduction and self.is_small(c.across)))
        if (
            misfits
            and small
            and self.is_small(small)
            and all(c.is_reduction or not c.across & small for c in crossings)
        ):
            loops, fewer = self._attempt(output, crossings, self.source.whole | small)
            if len(fewer) < len(misfits) and len(loops.groups) < 2:
                output.loops, misfits = loops, fewer
        if misfits:
            output.loaded.update(misfits)
            output.computed = output.needs()
        return misfits

    def _attempt(
        self, output: Output, every: Sequence[Crossing], whole: Axes
    ) -> tuple[Loops, list[SSAValue]]:
        crossings = {
            c.value: c._replace(across=c.across - whole, rows=c.rows - whole)
            for c in every
            if c.across - whole
        }
        axes, patterns = output.axes - whole, self.patterns(output)
        outermost = [crossings[value] for value in output.needs(crossings) if value in crossings]
        if not (leader := self._leader(output, outermost, axes)):
            return Loops(axes, whole=whole), [crossing.value for crossing in outermost]

        parallel = axes - leader.across if _is_spread_again(leader, axes) else leader.rows
        if not leader.across & axes and axes - parallel <= self.repeated_along(output):
            whole |= axes - parallel
        groups = {leader.across, output.axes - whole - parallel} - {NONE}
        by_rows = not leader.is_sequential and all(_are_rows(patterns, parallel, group) for group in groups)

        def fits(crossing: Crossing) -> bool:
            if crossing.is_sequential != leader.is_sequential:
                return False
            if crossing.across in groups and (crossing.is_reduction or crossing.is_sequential):
                return crossing.rows <= parallel
            is_apart = crossing.across in groups or not crossing.across & parallel.union(*groups)
            is_sibling = is_apart and crossing.rows == parallel
            return crossing is leader or (
                by_rows and is_sibling and _are_rows(patterns, parallel, crossing.across)
            )

        misfits: list[SSAValue] = []

        def inputs(value: SSAValue) -> Sequence[SSAValue]:
            if value in crossings and not fits(crossings[value]):
                misfits.append(value)
                return ()
            groups.update([crossings[value].across] if value in crossings else ())
            return () if value in output.loaded else inputs_of(producer(value))

        needed_for([output.value], inputs)
        return Loops(parallel, frozenset(groups), whole, leader.is_sequential, by_rows), misfits

    def _leader(self, output: Output, outermost: list[Crossing], axes: Axes) -> Crossing | None:
        """The crossing that decides the loops. It must not be repeated along an iterator that it lacks."""
        patterns, needed = self.patterns(output), axes - self.repeated_along(output)
        apart = [c for c in outermost if not c.across & axes]
        candidates = (
            *(c for c in outermost if c.value is output.value or isinstance(c.value.owner, nest.Load)),
            *(c for c in outermost if _is_spread_again(c, axes)),  # as in a softmax
            *(c for c in apart if needed <= c.rows),  # a result for each row
            *(  # as in a slice of a norm
                c
                for c in apart
                if (c.rows or len(axes) == 1)
                and all(_are_rows(patterns, c.rows, g) for g in (c.across, axes - c.rows))
            ),
        )
        return next(iter(candidates), None)


def _is_spread_again(crossing: Crossing, axes: Axes) -> bool:
    """Whether an output over these axes runs along the very row that the crossing needs."""
    may_repeat = crossing.is_reduction or crossing.is_sequential
    return crossing.across <= axes and (may_repeat or crossing.rows == axes - crossing.across)


def _are_rows(patterns: Sequence[Pattern], parallel: Axes, group: Axes) -> bool:
    return parallel.issuperset(memory_order(patterns, parallel | group, group)[: len(parallel)])
