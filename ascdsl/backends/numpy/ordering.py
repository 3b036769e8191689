"""Races within one core, from the order that flags and barriers guarantee.

Each pipe has a clock: for every pipe, the position in the stream below which that pipe's work is known to
have finished. A flag carries its source's clock, and all its source's own work, to its target. Two steps
race if they conflict (`Call.conflict`) and the later one's clock has not passed the earlier.
"""

from collections.abc import Callable, Iterable, Sequence
from functools import partial

from ascdsl.backends.access import Blocks
from ascdsl.backends.numpy.faults import Fault, instruction, on_chip, verb
from ascdsl.backends.numpy.stream import Step
from ascdsl.dialects import cube, vec
from ascdsl.targets.atlas_a2 import GEOMETRY, SQUARE

Clock = dict[str, int]  # never changed in place
FlagName = tuple[str, str, int]  # source pipe, target pipe, id


def missing_order(earlier: str, later: str) -> str:
    if earlier == later:
        return f"no {later} barrier lies between them"
    return f"no {earlier}_{later} flag orders them"


class _Running:
    """The steps of one pipe that another does not know to have finished."""

    def __init__(self) -> None:
        self.latest: dict[Step, int] = {}  # positions
        self.touched = self.written = 0  # their blocks

    def add(self, step: Step, blocks: Blocks, position: int) -> None:
        if step not in self.latest:
            self.touched |= blocks.touched
            self.written |= blocks.written
        self.latest[step] = position

    def finish_before(self, position: int) -> None:
        earlier, self.latest = self.latest, {}
        self.touched = self.written = 0
        for step, at in earlier.items():
            if at >= position and step.call:
                self.add(step, step.call.blocks, at)


def check_order(steps: Sequence[Step], pipes: Iterable[str]) -> dict[int, Clock]:
    """Returns the clock of each step that touches device memory or reports to another core, by position."""
    distinct = set(steps)
    core, memory_clocks = _Core(tuple(pipes), {step.pipe for step in distinct if step.operands}), {}
    effects = {step: core.effect(step) for step in distinct}
    shared = {step for step in distinct if step.reach or isinstance(step.op, cube.CrossCoreSet)}
    for position, step in enumerate(steps):
        if step in shared:
            if isinstance(step.op, cube.Fixpipe):  # it begins with a barrier of its own
                core.barrier(step.pipe, position)
            memory_clocks[position] = core.clocks[
                step.op.pipe if isinstance(step.op, cube.CrossCoreSet) else step.pipe
            ]
        effects[step](position)
    for flag, (step, _) in core.raised.items():
        raise Fault("flag left over", step, f"sets {_title(flag)}, and nothing waits for it")
    return memory_clocks


class _Core:
    def __init__(self, pipes: tuple[str, ...], observers: set[str]) -> None:
        """`observers` are the pipes that touch on-chip memory."""
        self.pipes = pipes
        self.clocks = {pipe: dict.fromkeys(self.pipes, 0) for pipe in self.pipes}
        self.running = {observer: {pipe: _Running() for pipe in self.pipes} for observer in observers}
        self.raised: dict[FlagName, tuple[Step, Clock]] = {}
        self.lowered: dict[FlagName, tuple[Step, int]] = {}

    def effect(self, step: Step) -> Callable[[int], None]:
        """What the step does at a position."""
        op = step.op
        if step.call and step.operands:
            return partial(self._start, step, step.call.blocks)
        if isinstance(op, vec.Barrier):
            return partial(self.barrier, op.pipe)
        if isinstance(op, vec.Flag):
            source, target = op.event.split("_")
            flag = source, target, step.number(op.id)
            return partial(self._set if isinstance(op, vec.SetFlag) else self._wait, step, flag)
        return lambda position: None

    def _start(self, step: Step, blocks: Blocks, position: int) -> None:
        touched, written = blocks
        for running in self.running[step.pipe].values():
            if touched & running.written or written & running.touched:
                _check_apart(step, running.latest)
        for observed in self.running.values():
            observed[step.pipe].add(step, blocks, position)

    def _learn(self, pipe: str, news: Clock) -> None:
        # The scalar unit issues everything, so what it has waited for holds for every pipe.
        for learner in self.pipes if pipe == "S" else (pipe,):
            clock = self.clocks[learner] = self.clocks[learner].copy()
            for source, position in news.items():
                if position > clock[source]:
                    clock[source] = position
                    if learner in self.running:
                        self.running[learner][source].finish_before(position)

    def barrier(self, pipe: str, position: int) -> None:
        if pipe == "ALL":
            self._learn("S", dict.fromkeys(self.pipes, position))
        else:
            self._learn(pipe, {pipe: position})

    def _set(self, step: Step, flag: FlagName, position: int) -> None:
        source, target, _ = flag
        if flag in self.raised:
            first = instruction(self.raised[flag][0].op)
            raise Fault("double set", step, f"sets {_title(flag)}, which {first} set and nothing waited for")
        if flag in self.lowered and target != "S":
            wait, at = self.lowered[flag]
            if at >= self.clocks[source][target]:
                problem = f"sets {_title(flag)} again, perhaps before {instruction(wait.op)} has lowered it"
                raise Fault("double set", step, f"{problem}: {missing_order(target, source)}")
        self.raised[flag] = step, self.clocks[source] | {source: position}

    def _wait(self, step: Step, flag: FlagName, position: int) -> None:
        if flag not in self.raised:
            raise Fault(
                "wait with no set", step, f"waits for {_title(flag)}, which is not set, and would hang"
            )
        self._learn(flag[1], self.raised.pop(flag)[1])
        self.lowered[flag] = step, position


def _check_apart(step: Step, others: Iterable[Step]) -> None:
    for other in others:
        if _is_large_mmad(step) and _is_large_mmad(other):
            continue
        if step.call and other.call and (found := step.call.conflict(other.call)):
            mine, theirs, shared = found
            problem = f"{verb(mine)} {on_chip(mine, shared)}, which {instruction(other.op)} {verb(theirs)}"
            if not mine.overlap(theirs):
                problem = (
                    f"writes part of the block at {on_chip(mine, shared)}, "
                    f"{instruction(other.op)} writes another part"
                )
            raise Fault("race", step, f"{problem}, and {missing_order(other.pipe, step.pipe)}", other)


def _is_large_mmad(step: Step) -> bool:
    """The chip keeps those in order by itself."""
    if not isinstance(op := step.op, cube.Mmad):
        return False
    return (step.number(op.m) // SQUARE) * (step.number(op.n) // SQUARE) >= GEOMETRY.small_mmad


def _title(flag: FlagName) -> str:
    return "flag {}_{} {}".format(*flag)
