"""Hands each on-chip area that several pipes use from one pipe to the next.

The pipes that use an area, in the order in which they first do, are its route. A lap is a stretch of one
block in which the area goes once along its route. A channel is a ring of flags, which passes one token for
each slot: a pipe waits for the token, uses the slot and passes the token on, and the last pipe returns it.
Every use of an area lies in a lap of its channel, so all its uses are ordered, whatever loops and branches
lie around the laps. Areas whose laps agree share a channel, which saves flags.

A pipe's turn, which is its part of a lap, is always: wait, work, set. In a loop that loads `x` and then
computes with it, the route of `x` is MTE2, V; each trip is a lap; and the channel is the flags MTE2_V and
V_MTE2.
"""

from __future__ import annotations

from collections import Counter, defaultdict
from dataclasses import dataclass
from itertools import pairwise, takewhile
from typing import NamedTuple, TypeAlias

from xdsl.ir import Block

from ascdsl.analysis.effects import Area, Effect, Effects
from ascdsl.dialects import flow, vec
from ascdsl.dialects.base import Op, ops
from ascdsl.symbolic.expr import Int, le, nonnegative, symbol
from ascdsl.targets.chip import DEVICE_MEMORY, Core

Route: TypeAlias = tuple[str, ...]
Hop: TypeAlias = tuple[str, str]  # from one pipe to another


class Turn(NamedTuple):
    """One pipe's statements in a lap. Positions count the task's effects in program order."""

    start: int
    stop: int
    first: Op
    last: Op

    def joined(self, other: Turn) -> Turn:
        early, late = self if self.start <= other.start else other, self if self.stop >= other.stop else other
        return Turn(early.start, late.stop, early.first, late.last)


class Lap(NamedTuple):
    block: Block
    loops: tuple[Op, ...]  # those around it that may repeat
    slot: Int
    turns: dict[str, Turn]  # a pipe that has nothing to do has none

    @property
    def start(self) -> int:
        return min(turn.start for turn in self.turns.values())

    @property
    def stop(self) -> int:
        return max(turn.stop for turn in self.turns.values())

    def joined(self, other: Lap, route: Route) -> Lap | None:
        """One lap for both, unless the pipes would then not take their turns in order."""
        if self.block is not other.block or self.slot != other.slot:
            return None
        both = {pipe: turn.joined(self.turns.get(pipe, turn)) for pipe, turn in other.turns.items()}
        turns = self.turns | both
        in_order = all(a.stop <= b.start for a, b in pairwise(turns[pipe] for pipe in route if pipe in turns))
        return self._replace(turns=turns) if in_order else None


@dataclass(eq=False)
class Channel:
    route: Route
    slots: int
    first_ids: dict[Hop, int]
    laps: list[Lap]
    areas: set[Area]


def hops(route: Route) -> list[Hop]:
    """The last returns the token."""
    return list(pairwise((*route, route[0])))


def flag(kind: type[vec.Flag], hop: Hop, id: Int) -> vec.Flag:
    return kind(event="_".join(hop), id=id)


class Channels:
    def __init__(self, task: flow.Task, effects: Effects, core: Core) -> None:
        self.task, self.effects = task, effects
        self.slow_memories = {name for name, memory in core.memories.items() if memory.slow_to_fill}
        self.free_ids = core.event_ids - 1  # one is kept for handshakes
        self.ids_taken: Counter[Hop] = Counter()
        self.channels: list[Channel] = []
        self.hands_over: dict[Op, set[Area]] = {}  # after each of these sets, its pipe is done with the areas

        pipes: dict[Area, dict[str, None]] = defaultdict(dict)
        for effect in effects[task]:
            memory, _ = effect.area
            if memory != DEVICE_MEMORY:
                pipes[effect.area] |= dict.fromkeys((effect.pipe, *effect.passed_to))
        self.routes = {area: tuple(route) for area, route in pipes.items() if len(route) > 1}
        self.laps: dict[Area, list[Lap]] = {area: [] for area in self.routes}
        self._find_laps(task.body, set(self.routes), (), 0)
        # The ids may run out, so the innermost loops come first.
        for area in sorted(self.laps, key=lambda area: -_depth(self.laps[area])):
            self._assign(area)
        self.guarded = {area for channel in self.channels for area in channel.areas}

    def _find_laps(self, block: Block, areas: set[Area], loops: tuple[Op, ...], position: int) -> None:
        for op in filter(self.effects.__contains__, ops(block)):
            start, position = position, position + len(self.effects[op])
            by_area: dict[Area, list[Effect]] = defaultdict(list)
            for effect in self.effects[op]:
                if effect.area in areas:
                    by_area[effect.area].append(effect)
            inside = set()
            for area, effects in by_area.items():
                if _is_one_turn(op, effects):
                    turn = Turn(start, position, op, op)
                    self._extend(area, Lap(block, loops, effects[0].slot, {effects[0].pipe: turn}))
                elif op.regions:
                    inside.add(area)
                else:  # one op uses two of its slots
                    self.laps.pop(area, None)
            around = (*loops, op) if type(op) is flow.For and op.may_repeat else loops
            for region in op.regions if inside else ():
                self._find_laps(region.block, inside, around, start)
                start += sum(len(self.effects.get(inner, ())) for inner in ops(region.block))

    def _extend(self, area: Area, new: Lap) -> None:
        laps = self.laps.get(area, [])
        if laps and (longer := laps[-1].joined(new, self.routes[area])):
            laps[-1] = longer
        else:
            laps.append(new)

    def _assign(self, area: Area) -> None:
        """To a channel that adds no waiting, or else a new one, or else any. Failing that, handshakes do."""
        route, laps = self.routes[area], self.laps[area]
        slots = flow.MAX_SLOTS if any(lap.slot != 0 for lap in laps) else 1
        fallback = None
        for channel in self.channels:
            if (
                channel.route == route
                and channel.slots >= slots
                and (both := _merged(channel.laps + laps, route))
            ):
                # Two laps in one trip would have the second's first pipe wait for the first's last.
                one_a_trip = len({lap.loops for lap in both}) == len(both)
                is_alike = (channel.slots, _depth(channel.laps)) == (slots, _depth(laps))
                if one_a_trip and is_alike and area[0] not in self.slow_memories:
                    channel.laps, channel.areas = both, channel.areas | {area}
                    return
                fallback = fallback or (channel, both)
        if all(self.ids_taken[hop] + slots <= self.free_ids for hop in hops(route)):
            self.channels.append(
                Channel(route, slots, {hop: self.ids_taken[hop] for hop in hops(route)}, laps, {area})
            )
            self.ids_taken.update(hops(route) * slots)
        elif fallback:
            channel, channel.laps = fallback
            channel.areas.add(area)

    def insert_flags(self) -> None:
        primes: list[Op] = []
        drains: list[Op] = []
        for channel in self.channels:
            returns = len(channel.laps) > 1 or bool(channel.laps[0].loops)
            for lap in channel.laps:
                self._flag_lap(channel, lap, returns)
            # Every slot starts out free, and a flag left up would break the next kernel.
            back = hops(channel.route)[-1]
            for slot in range(channel.slots * returns):
                primes.append(flag(vec.SetFlag, back, channel.first_ids[back] + slot))
                drains.append(flag(vec.WaitFlag, back, channel.first_ids[back] + slot))
        if first := self.task.body.first_op:
            self.task.body.insert_ops_before(primes, first)
            self.task.body.add_ops(drains)

    def return_early(self) -> None:
        """Where a loop ends a slow memory's lap, its last trip returns the token as soon as it can."""
        for channel in self.channels:
            for lap in channel.laps if all(area[0] in self.slow_memories for area in channel.areas) else ():
                pipe = channel.route[-1]
                loop = lap.turns[pipe].last if pipe in lap.turns else None
                if type(loop) is not flow.For or not nonnegative(loop.stop - loop.start - 1):
                    continue
                working = [
                    op for op in ops(loop.body) if any(e.pipe == pipe for e in self.effects.get(op, ()))
                ]
                *_, last = (op for op in working if any(e.area in channel.areas for e in self.effects[op]))
                following = takewhile(
                    self.hands_over.__contains__, ops(lap.block)[ops(lap.block).index(loop) + 1 :]
                )
                for token in [op for op in following if self.hands_over[op] == channel.areas]:
                    if last is not working[-1]:
                        branch = flow.If(condition=le(loop.stop, symbol(loop.var) + loop.step))
                        branch.body.add_op(lap.block.detach_op(token))
                        loop.body.insert_op_after(branch, last)

    def _flag_lap(self, channel: Channel, lap: Lap, returns: bool) -> None:
        """With `returns`, the token goes back for a further lap. A pipe with no turn just passes it on."""

        def flags(kind: type[vec.Flag], hop: Hop) -> list[Op]:
            if not returns and hop[1] == channel.route[0]:
                return []
            return [flag(kind, hop, channel.first_ids[hop] + (lap.slot if returns else 0))]

        ring, last, waiting = hops(channel.route), None, list[Op]()
        for number, pipe in enumerate(channel.route):
            waits, sets = flags(vec.WaitFlag, ring[number - 1]), flags(vec.SetFlag, ring[number])
            self.hands_over |= dict.fromkeys(sets, channel.areas)
            if turn := lap.turns.get(pipe):
                lap.block.insert_ops_before(waiting + waits, turn.first)
                lap.block.insert_ops_after(sets, turn.last)
                last, waiting = (turn.last, *sets)[-1], []
            elif last:
                lap.block.insert_ops_after(waits + sets, last)
                last = (*waits, *sets)[-1]
            else:
                waiting += waits + sets


def _is_one_turn(statement: Op, effects: list[Effect]) -> bool:
    """Whether flags around the statement can stand for all that it does to one area."""
    first = effects[0]
    if any(effect.pipe != first.pipe or effect.slot != first.slot for effect in effects):
        return False
    return not statement.regions or not any(e.scope and statement.is_ancestor(e.scope) for e in effects)


def _depth(laps: list[Lap]) -> int:
    return max(len(lap.loops) for lap in laps)


def _merged(laps: list[Lap], route: Route) -> list[Lap] | None:
    """With those that overlap or touch joined. None if two that overlap cannot be."""
    first, *rest = sorted(laps, key=lambda lap: lap.start)
    merged = [first]
    for lap in rest:
        gap = lap.start - merged[-1].stop
        if gap <= 0 and (both := merged[-1].joined(lap, route)):
            merged[-1] = both
        elif gap < 0:
            return None
        else:
            merged.append(lap)
    return merged
