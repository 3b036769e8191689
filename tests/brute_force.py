"""Looks for races by comparing every access that a core executes with every earlier one.

It shares no logic with the `numpy` backend's checks or with `synchronize`, and knows no pipe but "S", which
issues the others' work. Sets of bytes, and sets of positions in the execution, are the bits of integers.
"""

from collections import defaultdict
from dataclasses import dataclass
from functools import cache

import numpy as np
from liveness import addresses

from ascdsl.dialects import vec
from ascdsl.targets.atlas_a2 import BLOCK, UB_BYTES


@dataclass(frozen=True, eq=False)
class Access:
    """What one instruction or copy touches: for each memory, a set of bytes, or anything else with `&`."""

    pipe: str
    reads: dict
    writes: dict

    def conflicts(self, other):
        pairs = ((self.writes, other.writes), (self.writes, other.reads), (self.reads, other.writes))
        return any(
            mine[memory] & theirs[memory] for mine, theirs in pairs for memory in mine.keys() & theirs.keys()
        )


class Bursts:
    """Bytes of a tensor, which is too large for a bit each."""

    def __init__(self, start, reach):
        self.starts, self.length = start + reach.pitch * np.arange(reach.bursts), reach.length
        self.hull = range(start, start + reach.span)

    def __and__(self, other):
        if self.hull.start >= other.hull.stop or other.hull.start >= self.hull.stop:
            return False
        gaps = np.subtract.outer(self.starts, other.starts)
        return bool(((-self.length < gaps) & (gaps < other.length)).any())


def _as_bits(positions):
    flags = np.zeros(UB_BYTES, bool)
    flags[positions] = True
    return int.from_bytes(np.packbits(flags, bitorder="little"), "little")


def _on_chip(step):
    reads, writes = {"bytes": 0}, {}
    for operand in step.operands:
        lanes = addresses(operand)
        touched = lanes[lanes >= 0, None] // 8 + np.arange(operand.item)
        if operand.writes:  # two writes to one block conflict, even if they share no byte
            writes = {"bytes": _as_bits(touched), "blocks": _as_bits(touched // BLOCK)}
        else:
            reads["bytes"] |= _as_bits(touched)
    return Access(step.pipe, reads, writes)


def _in_memory(step, at):
    bursts = {step.reach.tensor: Bursts(at * step.reach.item, step.reach)}
    return Access(step.pipe, *(({}, bursts) if isinstance(step.op, vec.Store) else (bursts, {})))


class Execution:
    """`events` are in the order of issue: a list of one op's accesses, or a flag or a barrier with its id."""

    def __init__(self, events):
        self.events, self.rivals, places = events, {}, defaultdict(int)
        for position, event in enumerate(events):
            for access in event if isinstance(event, list) else ():
                places[access] |= 1 << position
        for access in places:  # the positions of all that conflict with it
            self.rivals[access] = 0
            for other in filter(access.conflicts, places):
                self.rivals[access] |= places[other]

    @classmethod
    def of_steps(cls, steps, arguments):
        in_memory = cache(_in_memory)  # a loop may store the same bytes thousands of times
        on_chip, events = {step: _on_chip(step) for step in set(steps) if step.operands}, []
        for step, argument in zip(steps, arguments, strict=True):
            if isinstance(step.op, vec.Flag | vec.Barrier):
                events.append((step.op, step.number(getattr(step.op, "id", 0))))
            elif step.operands:
                events.append([on_chip[step]])
                if step.reach and step.reach.tensor.role != "in":
                    events[-1].append(in_memory(step, argument))
        return cls(events)

    def race(self, without=None):
        """The position of the first access that may run together with an earlier, conflicting one."""
        issued, finished, flags = defaultdict(int), defaultdict(int), {}
        for position, event in enumerate(self.events):
            if isinstance(event, list):
                pipe = event[0].pipe
                unfinished = ((1 << position) - 1) & ~(finished[pipe] | finished["S"])
                if any(self.rivals[access] & unfinished for access in event):
                    return position
                issued[pipe] |= 1 << position
                continue
            op, id = event
            if op is without:
                continue
            if isinstance(op, vec.Barrier) and op.pipe == "ALL":
                finished["S"] = (1 << position) - 1
            elif isinstance(op, vec.Barrier):
                finished[op.pipe] |= issued[op.pipe]
            elif isinstance(op, vec.SetFlag):
                source = op.event.split("_")[0]
                assert (op.event, id) not in flags, "a flag is set twice"
                flags[op.event, id] = finished[source] | issued[source]
            else:
                finished[op.event.split("_")[1]] |= flags.pop((op.event, id))
        assert not flags, "a flag is left up"
        return None
