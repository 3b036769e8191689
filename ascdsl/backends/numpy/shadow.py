"""Follows garbage, bit by bit, from uninitialised memory and filler to the outputs.

Computing on garbage is legal; storing it in an output is not. Where it goes mostly follows from the steps
alone, so one shadow stands for all the cores of a group, and a stretch that starts as an earlier one did
ends as that one did. The exceptions consult data: Select's bits, Gather's offsets, the clean operand of And
and Or, and the workspace. A verdict is reused only if they get the same answers again, and once the cores
answer differently, each has a shadow of its own.
"""

from __future__ import annotations

from collections.abc import Callable
from dataclasses import dataclass, field

import numpy as np

from ascdsl.backends.numpy import instructions, lanes
from ascdsl.backends.numpy.arithmetic import unsigned
from ascdsl.backends.numpy.faults import Fault, in_memory, instruction, on_chip
from ascdsl.backends.numpy.instructions import Action, Function, Piece
from ascdsl.backends.numpy.lanes import POISON
from ascdsl.backends.numpy.machine import Machine, Stretch, margins, memory_bursts
from ascdsl.backends.numpy.spreading import spread
from ascdsl.backends.numpy.stream import Step
from ascdsl.backends.runner import Array
from ascdsl.dialects import flow, vec

Question = Callable[[Stretch], Array]  # the answer has a first axis of cores
_CLEAN = np.zeros((1, 1, 1), np.uint8)
_MOST_VERDICTS = 64


@dataclass
class _Verdict:
    answers: list[tuple[Question, Array]] = field(default_factory=list)
    workspace_stores: list[tuple[int, Array]] = field(default_factory=list)  # a position, and its garbage
    after: bytes = b""


class _CoresDiffer(Exception):
    pass


class Shadow:
    def __init__(self, machine: Machine, workspace: dict[flow.Tensor, Array]) -> None:
        self.machine = machine
        self.workspace = workspace  # the shadows of the tensors that were ever given garbage
        self.chip = np.full((1, machine.chip.shape[1]), POISON, np.uint8)  # a 1 for each bit of garbage
        self.state = self.chip.tobytes()  # while one shadow stands for all cores
        self.actions: dict[Step, Action] = {}
        self.verdicts: dict[tuple[tuple[Step, ...], bytes], _Verdict] = {}
        self.history: dict[Step, None] = {}  # the latest comes last

    def follow(self, stretch: Stretch) -> None:
        key = (tuple(stretch.steps), self.state)
        verdict = self.verdicts.get(key)
        if not verdict or any((ask(stretch) != answer).any() for ask, answer in verdict.answers):
            verdict = self._judge(stretch)
            if len(self.verdicts) == _MOST_VERDICTS or len(self.chip) > 1:
                self.verdicts.clear()
            if len(self.chip) == 1:
                self.verdicts[key] = verdict
        self.state = verdict.after
        for position, garbage in verdict.workspace_stores:
            self._record(stretch, position, garbage)

    def _judge(self, stretch: Stretch) -> _Verdict:
        self.stretch, self.verdict = stretch, _Verdict()
        if self.state:
            self.chip[...] = np.frombuffer(self.state, np.uint8)
        try:
            for self.position, step in enumerate(stretch.steps):
                if step not in self.actions:
                    self.actions[step] = self.bind(step)
                self.actions[step](None)
                self.history[step] = self.history.pop(step, None)
        except _CoresDiffer:
            self.chip, self.actions = np.empty_like(self.machine.chip), {}
            return self._judge(stretch)
        self.verdict.after = self.chip.tobytes() if len(self.chip) == 1 else b""
        return self.verdict

    def _consult(self, ask: Question) -> Array:
        answer = ask(self.stretch)
        if len(self.chip) == 1:
            if (answer != answer[:1]).any():
                raise _CoresDiffer
            answer = answer[:1].copy()
            self.verdict.answers.append((ask, answer))
        return answer

    def bind(self, step: Step) -> Action:
        if isinstance(step.op, vec.Vector):
            return instructions.in_turn([self._bind_piece(piece) for piece in self.machine.pieces[step]])
        if isinstance(step.op, flow.Read):
            return lambda _: (self._scalar_read if step.reach else self._read_on_chip)(step)
        chip = lanes.view(self.chip, step.operands[0], unsigned(1))
        assert chip is not None
        return lambda _: (self._load if isinstance(step.op, vec.Load) else self._store)(step, chip)

    def _bind_piece(self, piece: Piece) -> Action:
        def consult(pick: Function) -> Array:
            position = self.position
            return self._consult(lambda stretch: pick(*stretch.controls[position, piece]))

        return instructions.bind(self.chip, piece, spread(piece, consult), lambda o: unsigned(o.item))

    def _in_memory(self, step: Step) -> Array:
        """The garbage in the bursts that a step reads from device memory."""
        assert step.reach
        tensor, position = step.reach.tensor, self.position

        def ask(stretch: Stretch) -> Array:
            if tensor not in self.workspace:
                return _CLEAN
            found = [memory_bursts(self.workspace[tensor], step, at) for at in stretch.arguments[position]]
            return np.stack(found)[..., None].view(np.uint8)

        return self._consult(ask) if tensor.role == "workspace" else _CLEAN

    def _scalar_read(self, step: Step) -> None:
        assert step.reach
        if step.reach.tensor.role == "workspace" and (bad := self._in_memory(step).any(axis=(1, 2))).any():
            start = self.stretch.arguments[self.position][core := int(bad.argmax())] * step.reach.item
            where = in_memory(step.reach.tensor, range(start, start + step.reach.item))
            raise Fault("garbage read", step, f"reads garbage in {where}", member=core)

    def _read_on_chip(self, step: Step) -> None:
        (word,) = step.operands
        if (bad := self.chip[:, word.start : word.stop].any(axis=1)).any():
            raise Fault("garbage read", step, f"reads garbage in {on_chip(word)}", member=int(bad.argmax()))

    def _load(self, step: Step, chip: Array) -> None:
        assert step.reach
        before, _ = padding = step.reach.padding
        chip[..., before : before + step.reach.length] = self._in_memory(step)
        for margin in margins(self.chip, step, unsigned(1)):
            margin.fill(0 if any(padding) else POISON)

    def _store(self, step: Step, chip: Array) -> None:
        assert step.reach
        if step.reach.tensor.role == "workspace":
            self.verdict.workspace_stores.append((self.position, chip.copy() if chip.any() else _CLEAN))
        elif chip.any():
            raise self._escape(step, chip != 0)

    def _record(self, stretch: Stretch, position: int, garbage: Array) -> None:
        """Within a stretch no load follows a store to the workspace, so this can wait for its end."""
        step, offsets = stretch.steps[position], stretch.arguments[position]
        assert step.reach
        tensor = step.reach.tensor
        if garbage is not _CLEAN and tensor not in self.workspace:
            self.workspace[tensor] = np.zeros(len(self.machine.memory[tensor]), np.uint8)
        for core, at in enumerate(offsets if tensor in self.workspace else ()):
            place = memory_bursts(self.workspace[tensor], step, at)
            place[:, None].view(np.uint8)[...] = garbage[core % len(garbage)]

    def _escape(self, step: Step, bad: Array) -> Fault:
        chip, reach = step.operands[0], step.reach
        assert reach
        core, burst, first = map(int, np.unravel_index(bad.argmax(), bad.shape))
        length = int(np.append(bad[core, burst, first:], False).argmin())
        source = chip.start + burst * chip.repeat_stride + first
        target = self.stretch.arguments[self.position][core] * reach.item + burst * reach.pitch + first
        culprit = next((other for other in reversed(self.history) if _writes(other, source)), None)
        problem = (
            f"writes {in_memory(reach.tensor, range(target, target + length))} "
            f"from {on_chip(chip, range(source, source + length))}, and {_origin(culprit, source)}"
        )
        return Fault("garbage in an output", step, problem, culprit, core)


def _writes(step: Step, byte: int) -> bool:
    return any(o.writes and o.start <= byte and o.bytes >> byte - o.start & 1 for o in step.operands)


def _origin(culprit: Step | None, byte: int) -> str:
    if culprit is None:
        return "nothing has written them"
    if culprit.reach is None:
        return f"{instruction(culprit.op)} computed them from uninitialised or filler bytes"
    chip = culprit.operands[0]
    is_filler = (byte - chip.start) % chip.repeat_stride >= culprit.reach.length and not any(
        culprit.reach.padding
    )
    return f"{instruction(culprit.op)} {'left filler' if is_filler else 'loaded garbage'} there"
