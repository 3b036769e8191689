"""Follows garbage, bit by bit, from uninitialised memory and filler to the outputs.

Computing on garbage is legal; storing it in an output is not. Where it goes mostly follows from the steps
alone. The exceptions look at data: Select's bits, Gather's offsets, the clean operand of And and Or, and
the workspace. Each of them leaves a guard, which tells whether another core may share this core's verdict.
"""

from __future__ import annotations

from collections.abc import Callable, Sequence
from functools import reduce
from typing import Any

import numpy as np

from ascdsl.backends.access import COMPARES, Operand
from ascdsl.backends.numpy import instructions, lanes
from ascdsl.backends.numpy.arithmetic import LANEWISE, unsigned
from ascdsl.backends.numpy.faults import Fault, in_memory, instruction, on_chip
from ascdsl.backends.numpy.instructions import Action, Function, Piece, data_type, pack, unpack
from ascdsl.backends.numpy.machine import POISON, Machine, chip_bursts, filler, memory_bursts, nothing
from ascdsl.backends.numpy.stream import Step, is_shift
from ascdsl.backends.runner import Array
from ascdsl.dialects import flow, vec
from ascdsl.dialects.isa import Form
from ascdsl.target import UB_BYTES

Guard = Callable[[Any], bool]  # called with the step's argument, just before the step


def _bits_type(operand: Operand) -> lanes.DType:
    return unsigned(operand.item)


class Shadow:
    def __init__(self, machine: Machine) -> None:
        self.machine = machine
        self.chip = np.empty(UB_BYTES, np.uint8)  # a bit is 1 where the machine's bit is garbage
        self.workspace: dict[flow.Tensor, Array] = {}  # for the tensors that were ever given garbage
        self.actions: dict[Step, Action] = {}
        self.guards: list[Guard] = []  # left by the latest step
        self.patterns: dict[bytes, bytes] = {}  # so that equal guards share their memory

    def run(self, steps: Sequence[Step], arguments: Sequence[Any], keep: bool) -> dict[int, list[Guard]]:
        """Execute one core with its shadow. Returns the guards by position, if asked to keep them."""
        self.machine.start_core()
        self.chip.fill(POISON)
        self.patterns.clear()
        kept = {}
        for position, step in enumerate(steps):
            action = self.machine.action(step)
            if step not in self.actions:
                self.actions[step] = self._bind(step)
            try:
                self.actions[step](arguments[position])
            except _Escaped as escaped:
                raise _escape_fault(steps, position, arguments[position], *escaped.args) from None
            if self.guards:
                if keep:
                    kept[position] = self.guards.copy()
                else:
                    self.patterns.clear()
                self.guards.clear()
            action(arguments[position])
        return kept

    def _consult(self, read: Callable[[], Array]) -> Array:
        """Data that decides where garbage goes. Another core must have the same."""
        data = read()
        pattern = data.tobytes()
        pattern = self.patterns.setdefault(pattern, pattern)
        self.guards.append(lambda _: read().tobytes() == pattern)
        return data

    def _bind(self, step: Step) -> Action:
        if isinstance(step.op, flow.Read):
            return lambda at: self._scalar_read(step, at)
        if not step.operands:
            return nothing
        if isinstance(step.op, vec.Vector):
            pieces = self.machine.pieces[step]
            return instructions.in_turn(
                [instructions.bind(self.chip, p, self._function(p), _bits_type) for p in pieces]
            )
        return self._load(step) if isinstance(step.op, vec.Load) else self._store(step)

    def _in_workspace(self, step: Step, at: int) -> bytes:
        """The garbage in what a step reads from device memory; empty if there is none."""
        assert step.reach
        if (shadow := self.workspace.get(step.reach.tensor)) is None:
            return b""
        found = memory_bursts(shadow, step, at).tobytes()
        return found if found.strip(b"\0") else b""

    def _scalar_read(self, step: Step, at: int) -> None:
        assert step.reach
        if step.reach.tensor.role == "workspace":
            self.guards.append(lambda at: not self._in_workspace(step, at))
            if self._in_workspace(step, at):
                where = range(at * step.reach.item, (at + 1) * step.reach.item)
                raise Fault("garbage read", step, f"reads garbage in {in_memory(step.reach.tensor, where)}")

    def _load(self, step: Step) -> Action:
        assert step.reach
        chip, rest = chip_bursts(self.chip, step), filler(self.chip, step)
        whole = lanes.view(self.chip, step.operands[0], unsigned(1))
        from_workspace = step.reach.tensor.role == "workspace"

        def load(at: int) -> None:
            assert whole is not None
            whole.fill(0)
            if rest is not None:
                rest.fill(POISON)
            if from_workspace:
                found = self._in_workspace(step, at)
                self.guards.append(lambda at: self._in_workspace(step, at) == found)
                if found:
                    chip[...] = np.frombuffer(found, chip.dtype)

        return load

    def _store(self, step: Step) -> Action:
        assert step.reach
        tensor, chip = step.reach.tensor, lanes.view(self.chip, step.operands[0], unsigned(1))
        assert chip is not None

        def to_output(at: int) -> None:
            if chip.any():
                raise _Escaped(chip != 0)

        def to_workspace(at: int) -> None:
            garbage = chip.copy() if chip.any() else None

            def record(at: int) -> bool:
                if garbage is not None and tensor not in self.workspace:
                    self.workspace[tensor] = np.zeros(len(self.machine.memory[tensor]), np.uint8)
                if tensor in self.workspace:
                    place = memory_bursts(self.workspace[tensor], step, at)
                    values = np.zeros(1, place.dtype) if garbage is None else garbage.view(place.dtype)[:, 0]
                    self.machine.store(tensor, place, values)
                return True

            record(at)
            self.guards.append(record)

        return to_workspace if tensor.role == "workspace" else to_output

    def _function(self, piece: Piece) -> Function:
        op, bits = piece.op, _bits_type(piece.target)
        form, meaning = op.instruction.form, op.instruction.meaning
        ones = ~bits.type(0)

        def spoilt(*sources: Array) -> Array:
            """One bad bit spoils a whole lane."""
            return np.asarray((reduce(np.bitwise_or, sources) != 0) * ones)

        if form in COMPARES:
            return lambda *sources: pack(reduce(np.bitwise_or, sources) != 0)
        if form is Form.GATHER:
            return self._gather(piece, spoilt)
        if meaning == "select":
            return self._select(piece, spoilt)
        if meaning in ("and", "or"):
            return self._bitwise(piece)
        if meaning == "fill":
            return lambda: np.zeros((), bits)
        if is_shift(op):
            dtype, by = data_type(piece.target), piece.step.number(op.scalar)
            return lambda x: LANEWISE[meaning](x.view(dtype), by).view(bits)
        moved = instructions.rearrangement(piece, np.bitwise_or, 0)
        if meaning in ("copy", "not"):
            return moved or (lambda x: x)
        return (lambda *sources: spoilt(moved(*sources))) if moved else spoilt

    def _data(self, operand: Operand) -> lanes.Reader:
        return lanes.reader(self.machine.chip, operand, _bits_type(operand))

    def _gather(self, piece: Piece, spoilt: Function) -> Function:
        offsets, index = self._data(piece.sources[1]), instructions.GatherIndex(piece)

        def gather(source: Array, bad_offsets: Array) -> Array:
            lost = spoilt(bad_offsets)
            return source.take(index(self._consult(offsets))) | lost if source.any() else lost

        return gather

    def _select(self, piece: Piece, spoilt: Function) -> Function:
        bits, width = self._data(piece.sources[0]), piece.target.width

        def select(bad_bits: Array, a: Array, b: Any = 0) -> Array:
            lost = unpack(bad_bits, width)
            if (matters := (a != b) & ~lost).any():
                packed = pack(matters)
                chosen = self._consult(lambda: bits()[:, : packed.shape[1]] & packed)
                a = np.where(unpack(chosen, width), a, b)
            return np.asarray(a | spoilt(lost))

        return select

    def _bitwise(self, piece: Piece) -> Function:
        """A clean 0 decides And, and a clean 1 decides Or, whatever the other operand holds."""
        left, right = (self._data(source) for source in piece.sources)
        flip = 0xFFFF * (piece.op.instruction.meaning == "or")

        def bitwise(a: Array, b: Array) -> Array:
            only_a, only_b = a & ~b, b & ~a
            if not (only_a.any() or only_b.any()):
                return a
            return np.asarray(
                a & b | self._consult(lambda: (right() ^ flip) & only_a | (left() ^ flip) & only_b)
            )

        return bitwise


class _Escaped(Exception):
    """A store would put garbage in an output. The argument says in which bytes of which bursts."""


def _escape_fault(steps: Sequence[Step], position: int, at: int, bad: Array) -> Fault:
    step = steps[position]
    chip, reach = step.operands[0], step.reach
    assert reach
    burst, first = divmod(int(bad.argmax()), reach.length)
    length = int(np.append(bad[burst, first:], False).argmin())
    source = chip.start + burst * chip.repeat_stride + first
    target = at * reach.item + burst * reach.pitch + first
    origin, culprit = "nothing has written them", None
    for other in reversed(steps[:position]):
        written = other.operands[0] if other.operands else None
        if (
            written
            and written.writes
            and written.start <= source
            and written.bytes >> source - written.start & 1
        ):
            origin, culprit = (
                f"{instruction(other.op)} computed them from uninitialised or filler bytes",
                other,
            )
            if other.reach:
                is_filler = (source - written.start) % written.repeat_stride >= other.reach.length
                origin = f"{instruction(other.op)} {'left filler' if is_filler else 'loaded garbage'} there"
            break
    problem = (
        f"writes {in_memory(reach.tensor, range(target, target + length))} "
        f"from {on_chip(chip, range(source, source + length))}, and {origin}"
    )
    return Fault("garbage in an output", step, problem, culprit)
