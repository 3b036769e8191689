"""Looks for races by comparing every access that a core executes with every earlier one.

It shares no logic with the `numpy` backend's checks or with `synchronize`, and knows no pipe but "S", which
issues the others' work. Sets of bytes, and sets of positions in the execution, are the bits of integers.
The three cores of a block, if they report to each other, are one execution.
"""

from collections import Counter, defaultdict, deque
from dataclasses import dataclass
from functools import cache

import numpy as np
from liveness import addresses

from ascdsl.dialects import cube, vec
from ascdsl.targets.atlas_a2 import BLOCK, UB_BYTES

DRAIN = vec.Barrier(pipe="ALL"), 0


@dataclass(frozen=True, eq=False)
class Access:
    """What one instruction or copy touches: for each memory, a set of bytes, or anything else with `&`."""

    pipe: str
    reads: dict
    writes: dict
    queue: str = ""  # the chip itself keeps the accesses of one queue in order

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


def _on_vector_core(step, core):
    reads, writes = {("bytes", core): 0}, {}
    for operand in step.operands:
        lanes = addresses(operand)
        touched = lanes[lanes >= 0, None] // 8 + np.arange(operand.item)
        if operand.writes:  # two writes to one block conflict, even if they share no byte
            writes = {("bytes", core): _as_bits(touched), ("blocks", core): _as_bits(touched // BLOCK)}
        else:
            reads["bytes", core] |= _as_bits(touched)
    return Access(step.pipe, reads, writes)


def _on_cube_core(step):
    reads, writes, op = {"cube": 0}, {"cube": 0}, step.op
    for operand in step.operands:
        for repeat in range(operand.repeats):
            start = operand.start + repeat * operand.repeat_stride
            (writes if operand.writes else reads)["cube"] |= (1 << operand.width) - 1 << start
    is_large = isinstance(op, cube.Mmad) and (step.number(op.m) // 16) * (step.number(op.n) // 16) >= 10
    return Access(step.pipe, reads, writes, "large Mmad" * is_large)


def _in_memory(step, at):
    bursts = {step.reach.tensor: Bursts(at * step.reach.item, step.reach)}
    return Access(step.pipe, *(({}, bursts) if isinstance(step.op, cube.STORES) else (bursts, {})))


def _events(steps, arguments, core):
    in_memory = cache(_in_memory)  # a loop may store the same bytes thousands of times
    on_chip = {
        step: _on_cube_core(step) if isinstance(step.op, cube.Work) else _on_vector_core(step, core)
        for step in set(steps)
        if step.operands
    }
    for step, argument in zip(steps, arguments, strict=True):
        if isinstance(step.op, vec.Flag | vec.Barrier | cube.CrossCoreFlag):
            yield step.op, step.number(getattr(step.op, "id", 0))
        elif step.operands:
            if isinstance(step.op, cube.Fixpipe):  # the vendor's code for it starts with one
                yield vec.Barrier(pipe=step.pipe), 0
            is_shared = step.reach and step.reach.tensor.role != "in"
            yield [on_chip[step], in_memory(step, argument)] if is_shared else [on_chip[step]]


def _partners(core):
    return (0,) if core else (1, 2)


def _interleaved(queues):
    """Each core goes on until it must wait for another."""
    counters = Counter()
    while any(queues.values()):
        left = sum(map(len, queues.values()))
        for core, queue in queues.items():
            while queue:
                op = queue[0][0]
                if isinstance(op, cube.CrossCoreSet):
                    counters.update((core, partner, op.id) for partner in _partners(core))
                elif isinstance(op, cube.CrossCoreWait):
                    needed = [(partner, core, op.id) for partner in _partners(core)]
                    if not all(counters[each] for each in needed):
                        break
                    counters.subtract(needed)
                yield queue.popleft(), core
        assert sum(map(len, queues.values())) < left, "the cores wait for each other"


class Execution:
    """`events` are in the order of issue: a list of one op's accesses, or a flag or a barrier with its id.

    `cores` has the core of each: 0 for the cube core of a block, and 1 or 2 for its vector cores.
    """

    def __init__(self, events, cores=None):
        self.events, self.cores = events, cores or [0] * len(events)
        self.rivals, places = {}, defaultdict(int)
        for position, event in enumerate(events):
            for access in event if isinstance(event, list) else ():
                places[access] |= 1 << position
        for access in places:  # the positions of all that conflict with it
            self.rivals[access] = 0
            for other in filter(access.conflicts, places):
                if not access.queue or access.queue != other.queue:
                    self.rivals[access] |= places[other]

    @classmethod
    def of_tasks(cls, tasks):
        """Each is a core's number, and the steps and the arguments of one task on it."""
        queues = defaultdict(deque)
        for core, steps, arguments in tasks:
            queues[core] += [*_events(steps, arguments, core), DRAIN]
        return cls(*zip(*_interleaved(queues), strict=True))

    def race(self, without=()):
        """The position of the first access that may run together with an earlier, conflicting one.

        `without` is an op to leave out, or a tuple of them.
        """
        without = without if isinstance(without, tuple) else (without,)
        cores = defaultdict(lambda: (defaultdict(int), defaultdict(int), {}))
        reports = defaultdict(deque)
        for position, (event, core) in enumerate(zip(self.events, self.cores, strict=True)):
            issued, finished, flags = cores[core]
            if isinstance(event, list):
                pipe = event[0].pipe
                unfinished = ((1 << position) - 1) & ~(finished[pipe] | finished["S"])
                if any(self.rivals[access] & unfinished for access in event):
                    return position
                issued[pipe] |= 1 << position
                continue
            op, id = event
            if op in without:
                continue
            if isinstance(op, vec.Barrier) and op.pipe == "ALL":
                for work in issued.values():
                    finished["S"] |= work
            elif isinstance(op, vec.Barrier):
                finished[op.pipe] |= issued[op.pipe]
            elif isinstance(op, cube.CrossCoreSet):
                for partner in _partners(core):
                    reports[core, partner, id].append(finished["S"] | finished[op.pipe] | issued[op.pipe])
            elif isinstance(op, cube.CrossCoreWait):
                for partner in _partners(core):
                    finished["S"] |= reports[partner, core, id].popleft()
            elif isinstance(op, vec.SetFlag):
                source = op.event.split("_")[0]
                assert (op.event, id) not in flags, "a flag is set twice"
                flags[op.event, id] = finished[source] | issued[source]
            else:
                finished[op.event.split("_")[1]] |= flags.pop((op.event, id))
        assert not any(flags for _, _, flags in cores.values()), "a flag is left up"
        return None
