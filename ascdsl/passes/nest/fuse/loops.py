"""The loops in which one output is computed, and what does not fit in them.

Element-wise ops fit in any loops. A value that needs a whole row, such as a reduction, fits only if the loops
over its rows are the parallel ones. So one such value is made the leader and decides the loops, and each
other either agrees with them or is a misfit, which an earlier launch must leave in the workspace.
"""

from collections.abc import Container, Sequence
from dataclasses import dataclass, field
from typing import NamedTuple

from xdsl.ir import SSAValue

from ascdsl.analysis.nests import SMALL_EXTENT, Nest, Pattern, inputs_of, memory_order, needed_for
from ascdsl.dialects import nest
from ascdsl.dialects.base import Op, producer
from ascdsl.dialects.nest import Axes, axes_of

NONE: Axes = frozenset()


class Loops(NamedTuple):
    """Inside the loops over `parallel`, each group has a loop nest of its own. `whole` needs no loop."""

    parallel: Axes
    groups: frozenset[Axes] = frozenset()  # of iterators that run within a row
    whole: Axes = NONE
    is_sequential: bool = False
    by_rows: bool = False  # the parallel iterators are outermost in memory, so further groups may be added


class RowValue(NamedTuple):
    """A value of which each element needs a whole row: all of `across`, at one position in `rows`."""

    value: SSAValue
    across: Axes
    rows: Axes
    is_sequential: bool = False

    @property
    def is_reduction(self) -> bool:
        return isinstance(self.value.owner, nest.Reduce | nest.Fold | nest.Search)

    @property
    def may_have_siblings(self) -> bool:
        """Whether a nest may have other groups beside its own. A search needs the lanes for its values."""
        return not self.is_sequential and not isinstance(self.value.owner, nest.Search)

    @property
    def own(self) -> Axes:
        """The iterators that it takes or gives a whole row along."""
        return self.across | (op.ranks if isinstance(op := self.value.owner, nest.Sort) else NONE)

    @property
    def may_repeat(self) -> bool:
        """Whether it can be computed again along parallel iterators that it lacks."""
        return self.is_reduction or self.is_sequential or isinstance(self.value.owner, nest.Scan)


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

    @property
    def op(self) -> Op:
        return self.store or producer(self.value)

    def needs(self, stop: Container[SSAValue] = ()) -> list[SSAValue]:
        """The values that it computes, but for those that only the `stop` values need."""
        found = needed_for(
            [self.value], lambda v: () if v in stop or v in self.loaded else inputs_of(producer(v))
        )
        return [value for value in found if value not in self.loaded]

    @property
    def scatters(self) -> list[SSAValue]:
        return [value for value in self.computed if isinstance(value.owner, nest.Scatter)]

    @property
    def loads(self) -> list[nest.Load]:
        return [op for value in self.computed if isinstance(op := value.owner, nest.Load)]


class Planner:
    def __init__(self, source: Nest) -> None:
        self.source = source
        self.row_values: dict[SSAValue, RowValue] = {
            value: found for value in source.values if (found := self._row_value(value))
        }

    def _row_value(self, value: SSAValue) -> RowValue | None:
        axes = axes_of(value)
        match op := value.owner:
            case nest.Reduce() | nest.Fold() | nest.Scatter() | nest.Search():
                return RowValue(value, op.reduced, axes)
            case nest.Reindex() | nest.Scan() | nest.Sort():
                return RowValue(value, frozenset([op.along]), axes_of(op.input) - {op.along})
            case nest.Carry():
                return RowValue(value, frozenset([op.along]), axes - {op.along}, is_sequential=True)
            case nest.Load() if op.fresh and (in_turn := self.source.axes_in(op.index_at)):
                return RowValue(value, in_turn, axes - in_turn, is_sequential=True)
        return None

    def is_small(self, axes: Axes, most: int = SMALL_EXTENT) -> bool:
        return isinstance(count := self.source.count(axes), int) and 0 < count <= most

    def repeated_along(self, output: Output) -> Axes:
        """Short iterators along which a store only repeats its value, as in storing a row's sum 8 times."""
        small = frozenset(
            axis for axis in output.axes - axes_of(output.value) if self.is_small(frozenset([axis]))
        )
        return small if self.is_small(small) else NONE

    def patterns(self, output: Output) -> list[Pattern]:
        return [self.source.pattern(access) for access in (*output.loads, *filter(None, [output.store]))]

    def order_of(self, output: Output) -> tuple[str, ...]:
        """How to lay out a value that is kept. A scattered axis takes the place of its updates'."""
        if not output.scatters or not isinstance(op := output.scatters[0].owner, nest.Scatter):
            return memory_order(self.patterns(output), output.axes)
        order = memory_order(self.patterns(output), axes_of(op.values), op.reduced)
        return tuple(op.along if axis in op.reduced else axis for axis in order)

    def plan(self, output: Output) -> list[SSAValue]:
        """Set its loops, and give the values that do not fit in them, which it must load."""
        output.computed = output.needs()
        if output.scatters:
            return self._plan_scatter(output)
        row_values = [self.row_values[value] for value in output.computed if value in self.row_values]
        output.loops, misfits = self._loops_with(output, row_values, self.source.whole)
        # Reductions over a few fixed positions fit in any loops, if every tile holds all those positions.
        small = NONE.union(
            *(each.across for each in row_values if each.is_reduction and self.is_small(each.across))
        )
        if (
            misfits
            and small
            and self.is_small(small)
            and all(each.is_reduction or not each.own & small for each in row_values)
        ):
            loops, fewer = self._loops_with(output, row_values, self.source.whole | small)
            if len(fewer) < len(misfits) and len(loops.groups) < 2:
                output.loops, misfits = loops, fewer
        if misfits:
            output.loaded.update(misfits)
            output.computed = output.needs()
        return misfits

    def _plan_scatter(self, output: Output) -> list[SSAValue]:
        """A scatter shares its loops only with the element-wise ops before and after it."""
        first, *others = (value for value in output.needs(self.row_values) if value in self.row_values)
        if others or first not in output.scatters or axes_of(first) != output.axes:
            misfits = [value for value in output.needs(output.scatters) if value in output.scatters]
            output.loaded.update(misfits)
            return misfits + self.plan(output)
        inner = self.row_values.keys() - {first}
        misfits = [value for value in output.needs(inner) if value in inner]
        output.loaded.update(misfits)
        output.computed = output.needs()
        output.loops = Loops(output.axes, frozenset([self.row_values[first].across]))
        return misfits

    def _loops_with(
        self, output: Output, every: Sequence[RowValue], whole: Axes
    ) -> tuple[Loops, list[SSAValue]]:
        """The loops and their misfits, if every tile holds all of `whole`."""
        row_values = {
            each.value: each._replace(across=each.across - whole, rows=each.rows - whole)
            for each in every
            if each.across - whole
        }
        axes, patterns = output.axes - whole, self.patterns(output)
        # Those that the output reaches through element-wise ops alone.
        nearest = [row_values[value] for value in output.needs(row_values) if value in row_values]
        if not (leader := self._leader(output, nearest, axes)):
            return Loops(axes, whole=whole), [row_value.value for row_value in nearest]

        parallel = axes - leader.across if _is_broadcast_back(leader, axes) else leader.rows
        if not leader.across & axes and axes - parallel <= self.repeated_along(output):
            whole |= axes - parallel
        groups = {leader.across, output.axes - whole - parallel} - {NONE}
        by_rows = leader.may_have_siblings and all(_are_rows(patterns, parallel, group) for group in groups)

        def fits(row_value: RowValue) -> bool:
            if row_value.is_sequential != leader.is_sequential:
                return False
            if row_value.across in groups and row_value.may_repeat:
                return row_value.rows <= parallel
            is_apart = row_value.across in groups or not row_value.across & parallel.union(*groups)
            is_sibling = is_apart and row_value.may_have_siblings and row_value.rows == parallel
            return row_value is leader or (
                by_rows and is_sibling and _are_rows(patterns, parallel, row_value.across)
            )

        misfits: list[SSAValue] = []

        def inputs(value: SSAValue) -> Sequence[SSAValue]:
            if value in row_values and not fits(row_values[value]):
                misfits.append(value)
                return ()
            groups.update([row_values[value].across] if value in row_values else ())
            return () if value in output.loaded else inputs_of(producer(value))

        needed_for([output.value], inputs)
        return Loops(parallel, frozenset(groups), whole, leader.is_sequential, by_rows), misfits

    def _leader(self, output: Output, nearest: list[RowValue], axes: Axes) -> RowValue | None:
        """The best to decide the loops, of those that no parallel loop would then compute twice."""
        patterns, needed = self.patterns(output), axes - self.repeated_along(output)
        apart = [each for each in nearest if not each.across & axes]
        candidates = (
            *(  # the output itself, or an update in place
                each
                for each in nearest
                if each.value is output.value or isinstance(each.value.owner, nest.Load)
            ),
            *(each for each in nearest if _is_broadcast_back(each, axes)),  # as in a softmax
            *(each for each in apart if needed <= each.rows),  # a result for each row
            *(  # as in a slice of a norm
                each
                for each in apart
                if (each.rows or len(axes) == 1)
                and not isinstance(each.value.owner, nest.Search)
                and all(_are_rows(patterns, each.rows, g) for g in (each.across, axes - each.rows))
            ),
        )
        return next(iter(candidates), None)


def _is_broadcast_back(row_value: RowValue, axes: Axes) -> bool:
    """Whether an output over these axes runs along the very row that the value needs."""
    return row_value.across <= axes and (row_value.may_repeat or row_value.rows == axes - row_value.across)


def _are_rows(patterns: Sequence[Pattern], parallel: Axes, group: Axes) -> bool:
    """Whether the parallel iterators are outermost in memory, and the group within them."""
    return parallel.issuperset(memory_order(patterns, parallel | group, group)[: len(parallel)])
