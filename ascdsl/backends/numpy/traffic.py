"""Device memory, by address alone: bounds, races, reads of what was never written, and unwritten outputs."""

from __future__ import annotations

from collections import defaultdict
from collections.abc import Callable, Mapping

import numpy as np

from ascdsl.backends.numpy.faults import Fault, core_name, in_memory, instruction
from ascdsl.backends.numpy.gaps import Gaps
from ascdsl.backends.numpy.handovers import Handovers
from ascdsl.backends.numpy.intervals import NOTHING, Intervals, enumerate_runs
from ascdsl.backends.numpy.ordering import Clock, missing_order
from ascdsl.backends.numpy.stream import Group, Step
from ascdsl.backends.runner import Array
from ascdsl.dialects import cube, flow, vec
from ascdsl.errors import AscError

# A row: the bytes, which core's stream it is in and where, and what that step knows to have finished.
_COLUMNS = ("start", "length", "bursts", "pitch", "owner", "position", "loads_done", "stores_done", "kind")
_LOAD, _INDEXED_LOAD, _SCALAR_READ, _STORE, _LAST_WINS, _INDEXED_STORE = range(6)
Row = tuple[int, ...]
_STALE = "the scalar unit's cache does not see what copies write"


class _Bursts:
    """Accesses to one tensor, an interval for each burst."""

    def __init__(self, rows: list[Row], times: Callable[[Array, Array], Array]) -> None:
        self.columns = dict(zip(_COLUMNS, np.array(rows, np.int64).reshape(-1, len(_COLUMNS)).T, strict=True))
        self.columns["time"] = times(self.columns["owner"], self.columns["position"])
        self.row, burst = enumerate_runs(self.columns["bursts"])
        starts = self.get("start") + burst * self.get("pitch")
        self.intervals = Intervals(starts, starts + self.get("length"))

    def get(self, column: str, bursts: Array | slice | int = slice(None)) -> Array:
        return np.asarray(self.columns[column][self.row[bursts]])

    def met_by(self, some: _Bursts) -> tuple[Array, Array]:
        """Pairs of bursts that overlap, in `some` and in these stores.

        A loop may store the same bytes many times. Of those stores, only the first, the last and the two
        around the other burst are paired with it: if they are in order with it, so are the rest.
        """
        if self.intervals.disjoint():
            return some.intervals.meetings(self.intervals)
        alike = np.stack((*self.intervals, self.get("kind")), axis=1)
        places, place = np.unique(alike, axis=0, return_inverse=True)
        i, met = some.intervals.meetings(Intervals(places[:, 0], places[:, 1]))
        times = [each.get("time") for each in (self, some)]
        distinct, ranks = np.unique(np.concatenate(times), return_inverse=True)
        keys = place.ravel() * len(distinct) + ranks[: len(self.row)]
        order, theirs = np.argsort(keys), ranks[len(self.row) :][i]
        first, before, after, end = (
            np.searchsorted(keys[order], met * len(distinct) + rank)
            for rank in (0, theirs, theirs + 1, len(distinct))
        )
        picked = np.clip((first, before - 1, after, end - 1), first, end - 1)
        return np.tile(i, len(picked)), order[picked.ravel()]


class Traffic:
    """After `begin_launch`, takes each phase's groups of cores with `add`, then `end_phase`."""

    def __init__(
        self, sizes: Mapping[flow.Tensor, int], complete: bool, gaps: Mapping[flow.Tensor, Gaps]
    ) -> None:
        self.sizes, self.gaps = sizes, gaps
        self.complete = complete  # false if loops are sampled, so that writes go unseen
        self.written: dict[flow.Tensor, Intervals] = defaultdict(lambda: NOTHING)
        self.stored: dict[flow.Tensor, Intervals] = {}  # by the latest phase
        self.stored_in_launch: set[flow.Tensor] = set()  # by its earlier phases
        self.handovers = Handovers([], [])
        self.owners: list[tuple[Group, int]] = []
        self.rows: dict[flow.Tensor, list[Row]] = defaultdict(list)

    def begin_launch(self) -> None:
        self.stored_in_launch.clear()

    def add(self, group: Group, clocks: Mapping[int, Clock]) -> None:
        first_owner = len(self.owners)
        self.owners += [(group, core) for core in group.arguments]
        store_pipe = group.run.task.core.store_pipe
        for position, clock in clocks.items():
            step = group.steps[position]
            if not (reach := step.reach):
                continue
            kind, size = _kind(step), self.sizes[reach.tensor]
            if kind == _SCALAR_READ and reach.tensor in self.stored_in_launch:
                problem = f"reads '{reach.tensor.title}', which an earlier phase wrote, and {_STALE}"
                raise Fault("race", step, problem)
            read_only, highest = reach.tensor.role == "in", size - reach.span
            shape = (reach.length, reach.bursts, reach.pitch)
            if reach.pitch == reach.length:
                shape = (reach.span, 1, 0)
            rows = self.rows[reach.tensor]
            for owner, (core, arguments) in enumerate(group.arguments.items(), first_owner):
                start = arguments[position] * reach.item
                if not 0 <= start <= highest or (read_only and kind >= _STORE):
                    problem = f"{_verb(step)} {in_memory(reach.tensor, range(start, start + reach.span))}"
                    if 0 <= start <= highest:
                        raise Fault("input modified", step, f"{problem}, an input").error(group.run, core)
                    raise Fault("out of bounds", step, f"{problem}, which has {size}").error(group.run, core)
                if not read_only:
                    rows.append((start, *shape, owner, position, clock["MTE2"], clock[store_pipe], kind))

    def end_phase(self, handovers: Handovers) -> None:
        self.stored, self.handovers = {}, handovers
        for tensor, rows in self.rows.items():
            if not rows:
                continue
            stores = _Bursts([row for row in rows if row[-1] >= _STORE], self._times)
            if tensor in self.gaps:
                self._check_gaps(tensor, stores)
            if not stores.intervals.disjoint():
                in_order = _Bursts([row for row in rows if row[-1] in (_STORE, _LAST_WINS)], self._times)
                self._check_races(tensor, in_order, stores)
            if read_rows := [row for row in rows if row[-1] < _STORE]:
                reads = _Bursts(read_rows, self._times)
                self._check_races(tensor, reads, stores)
                if self.complete and tensor.role != "inout":
                    self._check_written_first(tensor, reads, stores)
            self.written[tensor] |= stores.intervals
            self.stored[tensor] = stores.intervals
            self.stored_in_launch.update([tensor] * bool(len(stores.row)))
        self.owners.clear()
        self.rows.clear()

    def check_outputs(self) -> None:
        for tensor, size in self.sizes.items():
            if tensor.role != "out":
                continue
            written = self.written[tensor]
            if gap := self.gaps[tensor].left_out(written) if tensor in self.gaps else written.first_gap(size):
                message = f"output never written: no store on any core covers {in_memory(tensor, gap)}"
                raise AscError(message, flow.kernel_of(tensor).place(tensor.line))

    def _check_gaps(self, tensor: flow.Tensor, stores: _Bursts) -> None:
        if (stray := self.gaps[tensor].met_by(stores.intervals)).any():
            step, group, core = self._party(stores, burst := int(stray.argmax()))
            where = in_memory(tensor, range(stores.intervals.starts[burst], stores.intervals.stops[burst]))
            problem = f"writes {where}, and some of them lie between its rows"
            raise Fault("gap modified", step, problem).error(group.run, core)

    def _times(self, owners: Array, positions: Array) -> Array:
        """They put all steps in an order in which the chip may run them."""
        depths = np.zeros_like(owners)
        for number, (group, core) in enumerate(self.owners if self.handovers.waits else ()):
            starts, levels = zip((0, 0), *self.handovers.depths((group.run.task, core)), strict=True)
            own = owners == number
            depths[own] = np.array(levels)[np.searchsorted(starts, positions[own], "right") - 1]
        return np.asarray(depths * len(self.owners) + owners << 32 | positions)

    def _is_handed_over(self, first: Row, second: Row) -> bool:
        """Whether cross-core flags order two steps, each given by its owner and its position."""
        for (early, at), (late, later_at) in ((first, second), (second, first)):
            (group, core), (other, other_core) = self.owners[early], self.owners[late]
            known = self.handovers.finished_before(
                (other.run.task, other_core), later_at, (group.run.task, core), group.steps[at].pipe
            )
            if at < known:
                return True
        return False

    def _party(self, bursts: _Bursts, index: int) -> tuple[Step, Group, int]:
        group, core = self.owners[int(bursts.get("owner", index))]
        return group.steps[int(bursts.get("position", index))], group, core

    def _check_races(self, tensor: flow.Tensor, some: _Bursts, stores: _Bursts) -> None:
        i, j = stores.met_by(some)
        kind, mine, theirs = some.get("kind", i), some.get("position", i), stores.get("position", j)
        done = np.where(kind < _SCALAR_READ, stores.get("loads_done", j), stores.get("stores_done", j))
        ordered = (mine == theirs) | (mine < done) | (theirs < some.get("stores_done", i))
        safe = ordered & (some.get("owner", i) == stores.get("owner", j)) & (kind != _SCALAR_READ)
        # Where an index repeats a row, an update of that row in place gives no particular result.
        safe |= (kind == _INDEXED_LOAD) & (stores.get("kind", j) > _STORE)
        if self.handovers.waits and (doubtful := ~safe & (kind != _SCALAR_READ)).any():
            pairs, back = np.unique(
                some.row[i[doubtful]] << 32 | stores.row[j[doubtful]], return_inverse=True
            )
            steps = (
                zip(
                    each.columns["owner"][rows].tolist(), each.columns["position"][rows].tolist(), strict=True
                )
                for each, rows in ((some, pairs >> 32), (stores, pairs & 2**32 - 1))
            )
            safe[doubtful] = np.array(list(map(self._is_handed_over, *steps)))[back]
        if safe.all():
            return
        pair = int(safe.argmin())
        a, b = int(i[pair]), int(j[pair])
        (step, group, core), (store, store_group, store_core) = self._party(some, a), self._party(stores, b)
        shared = range(
            max(some.intervals.starts[a], stores.intervals.starts[b]),
            min(some.intervals.stops[a], stores.intervals.stops[b]),
        )
        if isinstance(step.op, flow.Read):
            why = _STALE
        elif group.run.task.has_partner and group.run.task.on != store_group.run.task.on:
            why = "no cross-core flag orders them"
        elif group is not store_group or core != store_core:
            why = "nothing orders the cores and tasks of one launch"
        else:
            why = missing_order(
                *((step.pipe, store.pipe) if mine[pair] < theirs[pair] else (store.pipe, step.pipe))
            )
        problem = (
            f"{_verb(step)} {in_memory(tensor, shared)}, which {instruction(store.op)} "
            f"on {core_name(store_group.run, store_core)} writes, and {why}"
        )
        raise Fault("race", step, problem, store).error(group.run, core)

    def _check_written_first(self, tensor: flow.Tensor, reads: _Bursts, stores: _Bursts) -> None:
        """Lay the reads end to end, and cover them with earlier launches' and their own core's stores."""
        starts, stops = reads.intervals
        ends = np.cumsum(stops - starts)
        shift = ends - stops

        def clipped(writes: Intervals, i: Array, j: Array) -> Intervals:
            low, high = np.maximum(starts[i], writes.starts[j]), np.minimum(stops[i], writes.stops[j])
            return Intervals(low + shift[i], high + shift[i])

        before = self.written[tensor]
        i, j = stores.met_by(reads)
        earlier = stores.get("time", j) < reads.get("time", i)
        covered = clipped(before, *reads.intervals.meetings(before))
        covered |= clipped(stores.intervals, i[earlier], j[earlier])
        if gap := covered.first_gap(int(ends[-1])):
            read = int(np.searchsorted(ends, gap.start, "right"))
            step, group, core = self._party(reads, read)
            where = range(gap.start - shift[read], min(gap.stop - shift[read], stops[read]))
            problem = f"reads {in_memory(tensor, where)}, which nothing has written"
            raise Fault("read before written", step, problem).error(group.run, core)


def _kind(step: Step) -> int:
    if isinstance(step.op, vec.Store):
        return _STORE if not step.op.indexed else _LAST_WINS if step.op.last_wins else _INDEXED_STORE
    if isinstance(step.op, vec.Load):
        return _INDEXED_LOAD if step.op.indexed and not step.op.fresh else _LOAD
    if isinstance(step.op, cube.Transfer):
        return _STORE if isinstance(step.op, cube.Fixpipe) else _LOAD
    return _SCALAR_READ


def _verb(step: Step) -> str:
    return "writes" if isinstance(step.op, cube.STORES) else "reads"
