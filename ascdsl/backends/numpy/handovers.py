"""The counters between each cube core and its two vector cores: what they order, and what would hang.

A report carries all that its core knows to have finished, on any of the three. A wait's depth is the length
of the longest chain of reports that leads to it, so running all steps by depth is an order that the chip may
take too.
"""

from __future__ import annotations

from bisect import bisect
from collections import Counter, defaultdict, deque
from collections.abc import Hashable, Iterator, Mapping, Sequence
from dataclasses import dataclass, field, replace
from typing import NamedTuple

from ascdsl.backends.numpy.faults import Fault
from ascdsl.backends.numpy.ordering import Clock
from ascdsl.backends.numpy.stream import Group, Step
from ascdsl.backends.program import Run
from ascdsl.dialects import cube, flow
from ascdsl.targets.atlas_a2 import COUNTER_LIMIT
from ascdsl.targets.chip import VECTOR_CORES

Owner = tuple[flow.Task, int]  # a task, and one of its cores
Known = dict[Hashable, int]  # for a pipe of an owner, a position; for a counter, how often it was taken


class _Wait(NamedTuple):
    position: int
    depth: int
    known: Known


class _Event(NamedTuple):
    run: Run
    core: int
    position: int
    step: Step
    clock: Clock  # of a set

    def error(self, kind: str, problem: str) -> Exception:
        return Fault(kind, self.step, problem).error(self.run, self.core)


@dataclass(eq=False)
class _Core:
    events: deque[_Event] = field(default_factory=deque)
    depth: int = 0
    known: Known = field(default_factory=dict)


class Turn(NamedTuple):
    """Steps of a group that need no other core, once those of every lower depth have run."""

    depth: int
    group: Group
    positions: range


class Handovers:
    def __init__(self, groups: Sequence[Group], clocks: Sequence[Mapping[int, Clock]]) -> None:
        self.waits: dict[Owner, list[_Wait]] = defaultdict(list)
        blocks: dict[int, list[_Core]] = defaultdict(lambda: [_Core() for _ in range(1 + VECTOR_CORES)])
        for group, own in zip(groups, clocks, strict=True):
            if group.run.task.has_partner:
                flags = [(at, s) for at, s in enumerate(group.steps) if isinstance(s.op, cube.CrossCoreFlag)]
                for core in group.arguments:
                    block, member = group.run.task.place_of(core)
                    events = (_Event(group.run, core, at, step, own.get(at, {})) for at, step in flags)
                    blocks[block][member].events.extend(events)
        for cores in blocks.values():
            _Block(cores, self.waits).run()

    def depths(self, owner: Owner) -> tuple[tuple[int, int], ...]:
        """The position and the depth of each wait."""
        return tuple((wait.position, wait.depth) for wait in self.waits.get(owner, ()))

    def finished_before(self, owner: Owner, position: int, other: Owner, pipe: str) -> int:
        """The position below which a step knows the work of another's pipe to have finished."""
        waits = self.waits.get(owner, [])
        passed = bisect(waits, position, key=lambda wait: wait.position)
        return waits[passed - 1].known.get((other, pipe), 0) if passed else 0

    def in_lockstep(self, group: Group) -> list[Group]:
        """Its cores, parted where their waits differ in depth."""
        parts: dict[object, dict[int, list[object]]] = defaultdict(dict)
        for core, arguments in group.arguments.items():
            parts[self.depths((group.run.task, core))][core] = arguments
        return [replace(group, arguments=part) for part in parts.values()]

    def turns(self, group: Group) -> Iterator[Turn]:
        starts = [(0, 0), *self.depths((group.run.task, next(iter(group.arguments))))]
        stops = [*(position for position, _ in starts[1:]), len(group.steps)]
        for (start, depth), stop in zip(starts, stops, strict=True):
            yield Turn(depth, group, range(start, stop))


class _Block:
    def __init__(self, cores: Sequence[_Core], waits: dict[Owner, list[_Wait]]) -> None:
        self.cube, *self.vectors = self.cores = cores
        self.waits = waits
        # By sender, receiver and id.
        self.reports: dict[tuple[_Core, _Core, int], deque[tuple[int, Known, _Event]]] = defaultdict(deque)
        self.sent: Counter[tuple[_Core, _Core, int]] = Counter()
        self.latest: dict[tuple[_Core, _Core, int], tuple[_Event, str]] = {}  # a set, and its pipe

    def run(self) -> None:
        while sum(map(self._advance, self.cores)):
            pass
        for event in (core.events[0] for core in self.cores if core.events):
            whom = "both its vector cores" if event.run.task.is_cube else "its cube core"
            raise event.error("deadlock", f"waits for a report from {whom}, which never comes")
        for _, _, event in (left[0] for left in self.reports.values() if left):
            raise event.error("counter left over", "sends a report that nothing waits for")

    def _advance(self, core: _Core) -> int:
        """Gives how many of its events could happen."""
        partners, before = self.vectors if core is self.cube else [self.cube], len(core.events)
        while core.events:
            event = core.events[0]
            if isinstance(op := event.step.op, cube.CrossCoreSet):
                for partner in partners:
                    self._send(event, op, (core, partner, op.id))
            else:
                assert isinstance(op, cube.CrossCoreWait)
                counters = [(partner, core, op.id) for partner in partners]
                if not all(self.reports[counter] for counter in counters):
                    break
                self._take(event, core, counters)
            core.events.popleft()
        return before - len(core.events)

    def _send(self, event: _Event, op: cube.CrossCoreSet, counter: tuple[_Core, _Core, int]) -> None:
        core, owner = counter[0], (event.run.task, event.core)
        self.sent[counter] += 1
        if (pending := self.sent[counter] - core.known.get(counter, 0)) > COUNTER_LIMIT:
            problem = f"may raise counter {op.id} above {COUNTER_LIMIT}, as no report comes back in time"
            raise event.error("counter overflow", problem)
        finished = event.clock | {op.pipe: event.position}
        if pending > 1:  # a wait cannot tell two reports apart, so the later must imply the earlier
            earlier, pipe = self.latest[counter]
            if earlier.run is event.run and finished[pipe] < earlier.position:
                problem = f"reports to counter {op.id} from {op.pipe}, and may overtake"
                raise event.error("race", f"{problem} an earlier report from {pipe}")
        self.latest[counter] = event, op.pipe
        news = _joined(core.known, {(owner, pipe): position for pipe, position in finished.items()})
        self.reports[counter].append((core.depth, news, event))

    def _take(self, event: _Event, core: _Core, counters: list[tuple[_Core, _Core, int]]) -> None:
        for counter in counters:
            depth, news, _ = self.reports[counter].popleft()
            core.depth, core.known = max(core.depth, depth + 1), _joined(core.known, news)
            core.known[counter] = core.known.get(counter, 0) + 1
        self.waits[event.run.task, event.core].append(_Wait(event.position, core.depth, core.known))


def _joined(first: Known, second: Known) -> Known:
    return first | {key: max(value, first.get(key, 0)) for key, value in second.items()}
