"""How much bank conflicts slow a vector instruction, from its operands' addresses and strides."""

from collections import Counter
from collections.abc import Sequence
from functools import lru_cache
from typing import NamedTuple

from ascdsl.targets.atlas_a2 import BANK_PERIOD, BLOCK
from ascdsl.targets.costs import Costs

GROUPS = BANK_PERIOD // BLOCK


class Walk(NamedTuple):
    """The blocks that an operand touches. Everything is counted in blocks."""

    start: int
    block_stride: int
    repeat_stride: int
    enabled: tuple[int, ...]  # which of a repeat's eight blocks

    def blocks(self, repeat: int) -> set[int]:
        first = self.start + repeat * self.repeat_stride
        return {first + block * self.block_stride for block in self.enabled}

    def bank(self, repeat: int, bank_bytes: int) -> int:
        return (self.start + repeat * self.repeat_stride) * BLOCK // bank_bytes


def conflict(write: Walk | None, reads: Sequence[Walk], repeats: int, costs: Costs) -> float:
    """The factor on the instruction's rate."""
    period = min(repeats, GROUPS)  # the pattern of groups recurs after this many repeats
    factor = _among(_apart(list(dict.fromkeys(reads))), period, costs.partial_conflict) if reads else 1
    if write:
        factor = max(factor, _among(_apart([write]), 1, costs.partial_conflict))
        if any(_trails(write, read, repeats, costs.bank_bytes) for read in reads):
            factor = max(factor, costs.partial_conflict)
    return min(factor, costs.worst_conflict)


def _apart(walks: Sequence[Walk]) -> tuple[Walk, ...]:
    """Only the walks' groups relative to the first matter, so that many addresses share one answer."""
    return tuple(Walk((walk.start - walks[0].start) % GROUPS, *walk[1:]) for walk in walks)


@lru_cache(maxsize=4096)
def _among(walks: tuple[Walk, ...], repeats: int, partial_conflict: float) -> float:
    """Two reads, or two writes, collide in one group."""
    alone = together = 1
    total = True
    for repeat in range(repeats):
        loads = [Counter(block % GROUPS for block in walk.blocks(repeat)) for walk in walks]
        alone = max(alone, *(max(load.values()) for load in loads))
        together = max(together, *sum(loads, Counter()).values())
        total = total and any(a.keys() == b.keys() for i, a in enumerate(loads) for b in loads[:i])
    return together if total else min(together, alone * partial_conflict)


def _trails(write: Walk, read: Walk, repeats: int, bank_bytes: int) -> bool:
    """A write in step with a read collides with it in one bank, unless their groups are equal or disjoint."""
    same_bank = any(write.bank(r, bank_bytes) == read.bank(r, bank_bytes) for r in (0, repeats - 1))
    if write[1:] != read[1:] or not same_bank:
        return False
    written, taken = ({block % GROUPS for block in walk.blocks(0)} for walk in (write, read))
    return written != taken and not written.isdisjoint(taken)
