"""The data: one core's on-chip memory and the device memory that all cores share."""

import hashlib
from collections.abc import Mapping
from functools import cache

import numpy as np

from ascdsl.backends.numpy import instructions, lanes
from ascdsl.backends.numpy.instructions import Action, Piece
from ascdsl.backends.numpy.stream import Step
from ascdsl.backends.runner import Array
from ascdsl.dialects import flow, vec
from ascdsl.target import BLOCK, UB_BYTES

POISON = 0xFF  # NaN in every float type, and every bit garbage in the shadow


@cache
def _garbage() -> Array:
    return np.frombuffer(hashlib.shake_128(b"ascdsl").digest(UB_BYTES), np.uint8)


def nothing(argument: object) -> None:
    """The action of a step that moves no data."""


def chip_bursts(memory: Array, step: Step) -> Array:
    """The bytes of a copy on chip, less the filler."""
    assert step.reach
    chip = step.operands[0]
    return lanes.bursts(memory, chip.start, step.reach.length, chip.repeats, chip.repeat_stride)


def memory_bursts(memory: Array, step: Step, at: int) -> Array:
    reach = step.reach
    assert reach
    return lanes.bursts(memory, at * reach.item, reach.length, reach.bursts, reach.pitch)


def filler(memory: Array, step: Step) -> Array | None:
    """The rest of the last block of each burst that a load writes."""
    assert step.reach
    chip, length = step.operands[0], step.reach.length
    if not length % BLOCK:
        return None
    shape, strides = (chip.repeats, -length % BLOCK), (chip.repeat_stride, 1)
    return np.ndarray(shape, np.uint8, memory, chip.start + length, strides)


class Machine:
    def __init__(self, memory: Mapping[flow.Tensor, Array]) -> None:
        self.memory = memory  # as bytes
        self.chip = np.empty(UB_BYTES, np.uint8)
        self.pieces: dict[Step, list[Piece]] = {}
        self.actions: dict[Step, Action] = {}
        # What the current core has overwritten in tensors that it also reads, so that it can start again.
        self.journalled: set[flow.Tensor] = set()
        self.journal: list[tuple[Array, Array]] = []

    def start_core(self) -> None:
        self.chip[:] = _garbage()
        self.journal.clear()

    def undo_core(self) -> None:
        for place, before in reversed(self.journal):
            place[...] = before

    def store(self, tensor: flow.Tensor, place: Array, values: Array) -> None:
        if tensor in self.journalled:
            self.journal.append((place, place.copy()))
        place[...] = values

    def action(self, step: Step) -> Action:
        if step not in self.actions:
            self.actions[step] = self._bind(step)
        return self.actions[step]

    def _bind(self, step: Step) -> Action:
        if not step.operands:
            return nothing
        if isinstance(step.op, vec.Vector):
            self.pieces[step] = instructions.pieces(step, step.op)
            return instructions.in_turn([instructions.bind_data(self.chip, p) for p in self.pieces[step]])
        assert step.reach
        tensor, chip = step.reach.tensor, chip_bursts(self.chip, step)
        memory = self.memory[tensor]
        if isinstance(step.op, vec.Store):
            return lambda at: self.store(tensor, memory_bursts(memory, step, at), chip)
        rest = filler(self.chip, step)

        def load(at: int) -> None:
            chip[...] = memory_bursts(memory, step, at)
            if rest is not None:
                rest.fill(POISON)

        return load
