"""Orders the conflicts that no channel does: a barrier within one pipe, a handshake between two.

A handshake is a flag from each of two pipes to the other, set and waited for on the spot.

The pass goes through the task once, with the effects that may still be running. The start of a loop's body is
then gone through again with those that its end leaves, for as long as any of them is unfinished.
"""

from __future__ import annotations

from collections import defaultdict
from collections.abc import Callable, Hashable
from typing import TypeAlias

from xdsl.ir import Block

from ascdsl.analysis.effects import Area, Effect, Effects
from ascdsl.dialects import flow, vec
from ascdsl.dialects.base import Op, ops
from ascdsl.passes.vec.synchronize.channels import Channels, flag
from ascdsl.symbolic.expr import lt
from ascdsl.targets.chip import Core

# For each pipe, its effects that something may yet have to wait for. With each: the pipes that know it to
# have finished, and the raised flags that will tell their targets so.
Running: TypeAlias = dict[str, dict[Effect, frozenset[Hashable]]]


class Hazards:
    def __init__(self, task: flow.Task, effects: Effects, core: Core, channels: Channels) -> None:
        self.task, self.effects, self.core, self.channels = task, effects, core, channels
        touching: dict[tuple[Area, bool], set[str]] = defaultdict(set)
        for effect in effects[task]:
            touching[effect.area, effect.writes].add(effect.pipe)
        # For each effect, the pipes that may conflict with it where no channel orders the two.
        self.rivals: dict[Effect, set[str]] = {}
        for effect in effects[task]:
            writers, readers = touching[effect.area, True], touching[effect.area, False]
            pipes = writers | (readers if effect.writes else set())
            if type(effect.op) is vec.Store and effect.writes and effect.op.once:
                pipes -= {effect.pipe}
            if effect.area in channels.guarded:
                pipes &= {effect.pipe}
            self.rivals[effect] = pipes if core.pipes[effect.pipe].overlaps_itself else pipes - {effect.pipe}

    def order_all(self) -> None:
        self._block(self.task.body, {pipe: {} for pipe in self.core.pipes}, later_trip=False)

    def _block(self, block: Block, running: Running, later_trip: bool) -> Running:
        """In a `later_trip` of a loop, `running` is what is left of the trip before."""
        for op in ops(block):
            if later_trip and not any(running.values()):
                break
            if op in self.effects:
                running = self._statement(op, running, later_trip)
            elif type(op) is vec.SetFlag or type(op) is vec.WaitFlag:
                self._flag(op, running)
            elif type(op) is vec.Barrier:
                self._barrier(op.pipe, running)
        return running

    def _statement(self, op: Op, running: Running, later_trip: bool) -> Running:
        if type(op) is flow.If:
            return self._branch(op, running, later_trip)
        if type(op) is flow.For and not op.parallel:
            return self._loop(op, running, later_trip)
        effects = self.effects[op]
        self._order_before(op, effects, running, later_trip)
        if op.regions:  # the ops inside may conflict with each other
            return _either(running, self._region(op.body, running, later_trip))
        for effect in effects:
            if self.rivals[effect] and not later_trip:
                running[effect.pipe][effect] = frozenset()
        return running

    def _region(self, block: Block, running: Running, later_trip: bool) -> Running:
        after = self._block(block, {pipe: dict(each) for pipe, each in running.items()}, later_trip)
        for effects in after.values():  # a flag's id may mean another flag once its block has ended
            effects |= {e: known.intersection(self.core.pipes) for e, known in effects.items() if known}
        return after

    def _branch(self, op: flow.If, before: Running, later_trip: bool) -> Running:
        """A barrier that both sides would start with goes in front of them."""

        def needed_first(block: Block) -> set[str]:
            first = next((self.effects[each] for each in ops(block) if each in self.effects), [])
            return {effect.pipe for effect in first if self._needs_barrier(effect, before, later_trip)}

        for pipe in sorted(needed_first(op.body) & needed_first(op.otherwise)):
            self._insert_barrier(op, pipe, before)
        return _either(
            self._region(op.body, before, later_trip), self._region(op.otherwise, before, later_trip)
        )

    def _loop(self, loop: flow.For, before: Running, later_trip: bool) -> Running:
        after = self._region(loop.body, before, later_trip)
        if loop.may_repeat and not later_trip:
            left = {pipe: {e: own[e] for e in own if e not in before[pipe]} for pipe, own in after.items()}
            self._block(loop.body, left, later_trip=True)
        surely_runs = lt(loop.start, loop.stop) == 1 and lt(0, loop.step) == 1
        return after if surely_runs else _either(before, after)

    def _order_before(self, op: Op, effects: list[Effect], running: Running, later_trip: bool) -> None:
        """Other pipes come first, because a handshake also does the work of a barrier."""
        for effect in effects:
            for pipe in sorted(self.rivals[effect] - {effect.pipe}):
                while earlier := _first_conflict(running, pipe, effect, later_trip):
                    self._handshake(earlier, op, effect.pipe, running)
        for effect in effects:
            if self._needs_barrier(effect, running, later_trip):
                self._insert_barrier(op, effect.pipe, running)

    def _needs_barrier(self, effect: Effect, running: Running, later_trip: bool) -> bool:
        is_rival = effect.pipe in self.rivals[effect]
        return is_rival and _first_conflict(running, effect.pipe, effect, later_trip) is not None

    def _insert_barrier(self, before: Op, pipe: str, running: Running) -> None:
        assert before.parent is not None
        before.parent.insert_op_before(vec.Barrier(pipe=pipe), before)
        self._barrier(pipe, running)

    def _handshake(self, earlier: Effect, op: Op, pipe: str, running: Running) -> None:
        """Each pipe waits for the other, outside any loop that the earlier effect is not part of."""
        anchor, outer = op, op.parent_op()
        while outer and not outer.is_ancestor(earlier.op):
            anchor, outer = outer if type(outer) is flow.For else anchor, outer.parent_op()
        # The same pipe always goes first, so that each flag is known to be down when it is next set.
        a, b = (each for each in self.core.pipes if each in (earlier.pipe, pipe))
        assert anchor.parent is not None
        for hop in ((a, b), (b, a)):
            flags = [flag(kind, hop, self.channels.ids_taken[hop]) for kind in (vec.SetFlag, vec.WaitFlag)]
            anchor.parent.insert_ops_before(flags, anchor)
        done = {e for each in (a, b) for e in running[each] if anchor is op or not anchor.is_ancestor(e.op)}
        self._mark_finished(running, a, lambda effect, _: effect in done)
        self._mark_finished(running, b, lambda effect, _: effect in done and effect.pipe == a)

    def _flag(self, op: vec.Flag, running: Running) -> None:
        (source, target), name = op.pipes, (op.event, op.id)
        if type(op) is vec.WaitFlag:
            self._mark_finished(running, target, lambda _, known: name in known)
            return
        if areas := self.channels.hands_over.get(op):
            running[source] = {e: known for e, known in running[source].items() if e.area not in areas}
        self._mark_finished(running, name, lambda effect, known: source == effect.pipe or source in known)

    def _barrier(self, pipe: str, running: Running) -> None:
        if pipe in running:
            self._mark_finished({pipe: running[pipe]}, pipe, lambda *_: True)
        else:  # it drains every pipe
            running |= {each: {} for each in running}

    def _mark_finished(
        self, running: Running, listener: Hashable, about: Callable[[Effect, frozenset[Hashable]], bool]
    ) -> None:
        """The listener, a pipe or a flag, learns of it. An effect is dropped once all its rivals know."""
        for effects in running.values():
            for effect in [effect for effect, known in effects.items() if about(effect, known)]:
                effects[effect] |= {listener}
                if effects[effect].issuperset(self.rivals[effect]):
                    del effects[effect]


def _first_conflict(running: Running, pipe: str, new: Effect, later_trip: bool) -> Effect | None:
    for old, known in running[pipe].items():
        if old.area == new.area and new.pipe not in known and new.must_follow(old, later_trip=later_trip):
            return old
    return None


def _either(first: Running, second: Running) -> Running:
    """What holds after one of two paths."""
    return {
        pipe: effects | {e: known & effects.get(e, known) for e, known in second[pipe].items()}
        for pipe, effects in first.items()
    }
