"""Deals buffers into partitions: stretches of memory that buffers use in turn."""

from __future__ import annotations

from dataclasses import dataclass, field
from enum import Enum, auto

from xdsl.ir import Operation

from ascdsl.analysis.liveness import Lifetime, Liveness
from ascdsl.dialects import flow, vec
from ascdsl.dialects.base import ops
from ascdsl.passes.vec.allocate.banks import Banks
from ascdsl.symbolic.expr import Int, maximum, nonnegative

# Reusing a partition at once costs a barrier. After this many statements there has been one anyway.
REST = 12


class Use(Enum):
    LOADED = auto()
    STORED = auto()
    SETUP = auto()  # dead before the task's first loop over tiles starts
    TEMPORARY = auto()


_COPIED = (Use.LOADED, Use.STORED)


@dataclass(eq=False)
class Partition:
    number: int
    size: Int
    use: Use
    slots: Int
    lifetimes: list[Lifetime] = field(default_factory=list)
    copied: list[Lifetime] = field(default_factory=list)  # those that a copy fills or drains

    @property
    def neighbours(self) -> list[Lifetime]:
        """The only lifetimes that a new one can meet, since temporaries arrive in order of birth."""
        return self.copied + self.lifetimes[-1:]


def tile_loop(op: Operation | None) -> flow.For | None:
    """The nearest loop around an op that has a slot."""
    while op := op and op.parent_op():
        if type(op) is flow.For and op.slot is not None:
            return op
    return None


class Partitions(list[Partition]):
    def __init__(self, task: flow.Task, liveness: Liveness, banks: Banks) -> None:
        self.banks = banks
        self.after_setup = next(
            (op for op in ops(task.body) if op.regions and op.body in liveness.spans), None
        )
        self.setup_ends = liveness.spans[self.after_setup.body][0] if self.after_setup else -1
        uses = dict.fromkeys(liveness.lifetimes.values(), Use.TEMPORARY)
        for kind, use in ((vec.Store, Use.STORED), (vec.Load, Use.LOADED)):
            uses |= {operands[0]: use for op, operands in liveness.operands.items() if type(op) is kind}
        stored = {operands[0] for op, operands in liveness.operands.items() if type(op) is vec.Store}
        for lifetime, use in uses.items():
            # So that copies can run well ahead and behind, their buffers are kept for the whole block.
            start, end = liveness.spans[lifetime.buffer.parent or task.body]
            lifetime.first = start if use is Use.LOADED else lifetime.first
            lifetime.last = end if lifetime in stored else lifetime.last
            if 0 <= lifetime.last < self.setup_ends:
                uses[lifetime] = Use.SETUP
        for lifetime in sorted(uses, key=lambda each: (uses[each] not in _COPIED, each.first)):
            self._place(lifetime, uses[lifetime])

    def follows_setup(self, partition: Partition) -> bool:
        """Whether it is untouched until the setup is over, and then first written by the vector pipe."""
        early = any(lifetime.first < self.setup_ends for lifetime in partition.lifetimes)
        return partition.use in (Use.TEMPORARY, Use.STORED) and not early

    def _place(self, lifetime: Lifetime, use: Use) -> None:
        size, loop = lifetime.buffer.size, tile_loop(lifetime.buffer) if use in _COPIED else None
        slots = 1 if loop is None else loop.load_slots if use is Use.LOADED else loop.slots

        def preference(partition: Partition) -> tuple[bool, ...]:
            in_place = any(lifetime.meets(other) for other in partition.neighbours)
            return not in_place, partition.use is Use.LOADED, partition.size != size

        free = (each for each in self if self._has_room(each, lifetime, use, slots))
        if (partition := min(free, key=preference, default=None)) is None:
            self.append(partition := Partition(len(self), size, use, slots))
        for other in partition.neighbours:
            if lifetime.meets(other):
                self.banks.relate(lifetime, other, differ=False)
        partition.size = maximum(partition.size, size)
        partition.lifetimes.append(lifetime)
        if use in _COPIED:
            partition.copied.append(lifetime)

    def _has_room(self, partition: Partition, lifetime: Lifetime, use: Use, slots: Int) -> bool:
        buffer = lifetime.buffer
        if use is partition.use:
            suits = partition.slots == slots
        else:  # a temporary may borrow the buffer of a copy in its own block, whose flags then guard both
            suits = use is Use.TEMPORARY and any(o.buffer.parent is buffer.parent for o in partition.copied)
        if not suits:
            return False
        for other in partition.neighbours:
            if lifetime.overlaps(other) or (
                lifetime.meets(other) and not self.banks.may_share(lifetime, other)
            ):
                return False
            if use is Use.TEMPORARY and 0 < lifetime.first - other.last < REST and buffer.small:
                return False
        # The setup runs once, so its partitions may as well grow to hold whatever comes.
        return use is Use.SETUP or partition.size == buffer.size or nonnegative(partition.size - buffer.size)
