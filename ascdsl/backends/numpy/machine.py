"""Moves the data. The cores of a group run in lockstep: each instruction is one NumPy call for them all."""

from __future__ import annotations

import hashlib
from collections.abc import Iterator, Mapping, Sequence
from dataclasses import dataclass, field
from functools import cache
from typing import Any

import numpy as np

from ascdsl.backends.access import Operand
from ascdsl.backends.numpy import instructions, lanes
from ascdsl.backends.numpy.arithmetic import unsigned
from ascdsl.backends.numpy.instructions import Action, Piece
from ascdsl.backends.numpy.intervals import NOTHING, Intervals
from ascdsl.backends.numpy.lanes import POISON
from ascdsl.backends.numpy.stream import Group, Step
from ascdsl.backends.runner import NUMPY_TYPES, Array
from ascdsl.dialects import flow, vec
from ascdsl.dialects.base import dtype_of
from ascdsl.dtypes import FLOATS
from ascdsl.symbolic.expr import Expr
from ascdsl.targets.atlas_a2 import BLOCK, REPEAT, UB_BYTES

_LONGEST_STRETCH = 512


@dataclass
class Stretch:
    """Steps that have just run: some loads and what follows them, so usually one trip of a loop."""

    steps: list[Step] = field(default_factory=list)
    arguments: list[Sequence[Any]] = field(default_factory=list)  # for each step, one for each core
    # By position and piece, the operands whose values decide where garbage goes, as the step found them.
    controls: dict[tuple[int, Piece], list[Array]] = field(default_factory=dict)


@cache
def _garbage() -> Array:
    return np.frombuffer(hashlib.shake_128(b"ascdsl").digest(UB_BYTES), np.uint8)


def _fresh_chips(cores: int, operands: Sequence[Operand]) -> Array:
    """Garbage, but only where some operand will look: small kernels are run by the thousand."""
    bounds = np.array([(operand.start, operand.stop) for operand in operands], np.int64).reshape(-1, 2)
    used = Intervals(*bounds.T) | NOTHING
    chips = np.empty((cores, int(used.stops.max(initial=0)) // BLOCK * BLOCK + REPEAT), np.uint8)
    for start, stop in zip(*used, strict=True):
        chips[:, start:stop] = _garbage()[start:stop]
    return chips


def chip_bursts(memory: Array, step: Step) -> Array:
    """The bursts of a copy on chip, less the padding and the filler."""
    assert step.reach
    chip, burst = step.operands[0], lanes.opaque(step.reach.length)
    return lanes.strided(
        memory, burst, chip.start + step.reach.padding[0], (chip.repeats,), (chip.repeat_stride,)
    )


def memory_bursts(memory: Array, step: Step, at: int) -> Array:
    reach = step.reach
    assert reach
    return np.ndarray((reach.bursts,), lanes.opaque(reach.length), memory, at * reach.item, (reach.pitch,))


def margins(memory: Array, step: Step, dtype: lanes.DType) -> list[Array]:
    """What a load writes around each burst: any padding in front, and the rest of the last block."""
    assert step.reach
    chip, before, item = step.operands[0], step.reach.padding[0], dtype.itemsize
    ends = (0, before), (before + step.reach.length, chip.width)
    strides = chip.repeat_stride, item
    return [
        lanes.strided(memory, dtype, chip.start + start, (chip.repeats, (stop - start) // item), strides)
        for start, stop in ends
        if start < stop
    ]


def _margin_value(step: Step) -> Array:
    """The padding's value if there is any padding, and otherwise filler."""
    assert step.reach and isinstance(step.op, vec.Load)
    if not any(step.reach.padding):
        return np.array(POISON, np.uint8)
    fill, dtype = step.op.fill, dtype_of(step.op.buffer)
    number = step.values[fill] if isinstance(fill, Expr) else fill
    return np.array(number, np.float32 if dtype in FLOATS else np.int64).astype(NUMPY_TYPES[dtype])


def control_operands(piece: Piece) -> Sequence[Operand]:
    if piece.op.instruction.meaning in ("and", "or"):
        a, b = ((source.start, source.block_stride, source.repeat_stride) for source in piece.sources)
        return piece.sources if a != b else ()
    return [source for source in piece.sources if source.role in ("bits", "offsets")]


def bind_copy(on_chip: Array, tensors: Mapping[flow.Tensor, Array], step: Step) -> Action:
    assert step.reach
    memory, chips = tensors[step.reach.tensor], list(chip_bursts(on_chip, step))

    def store(offsets: Sequence[int]) -> None:
        for chip, at in zip(chips, offsets, strict=True):
            memory_bursts(memory, step, at)[...] = chip

    if isinstance(step.op, vec.Store):
        return store
    value = _margin_value(step)
    around = margins(on_chip, step, value.dtype)

    def load(offsets: Sequence[int]) -> None:
        for chip, at in zip(chips, offsets, strict=True):
            chip[...] = memory_bursts(memory, step, at)
        for margin in around:
            margin[...] = value

    return load


class Machine:
    def __init__(self, group: Group, memory: Mapping[flow.Tensor, Array]) -> None:
        self.group, self.memory = group, memory  # the tensors, as bytes
        distinct = [step for step in dict.fromkeys(group.steps) if step.operands or step.reach]
        self.chip = _fresh_chips(len(group.arguments), [o for step in distinct for o in step.operands])
        self.stretch = Stretch()
        self.pieces: dict[Step, list[Piece]] = {}
        self.actions = {step: self.bind(step) for step in distinct}

    def run(self, positions: range) -> Iterator[Stretch]:
        self.stretch, has_result, part = Stretch(), False, slice(positions.start, positions.stop)
        columns = zip(*(arguments[part] for arguments in self.group.arguments.values()), strict=True)
        for step, arguments in zip(self.group.steps[part], columns, strict=True):
            if action := self.actions.get(step):
                if (has_result and step.pipe in ("MTE2", "S")) or len(self.stretch.steps) == _LONGEST_STRETCH:
                    yield self.stretch
                    self.stretch, has_result = Stretch(), False
                has_result |= step.pipe == "V" or (
                    step.pipe == "MTE3" and step.reach is not None and step.reach.tensor.role == "workspace"
                )
                action(arguments)
                self.stretch.steps.append(step)
                self.stretch.arguments.append(arguments)
        yield self.stretch

    def bind(self, step: Step) -> Action:
        if isinstance(step.op, vec.Vector):
            self.pieces[step] = instructions.pieces(step, step.op)
            return instructions.in_turn([self._bind_piece(piece) for piece in self.pieces[step]])
        if isinstance(step.op, flow.Read):
            return lambda _: None  # done when the steps were listed
        return bind_copy(self.chip, self.memory, step)

    def _bind_piece(self, piece: Piece) -> Action:
        action = instructions.bind_data(self.chip, piece)
        reads = [lanes.reader(self.chip, o, unsigned(o.item)) for o in control_operands(piece)]

        def recorded(arguments: Sequence[Any]) -> None:
            self.stretch.controls[len(self.stretch.steps), piece] = [read().copy() for read in reads]
            action(arguments)

        return recorded if reads else action
