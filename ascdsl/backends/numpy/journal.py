"""Lets an `inout` be updated where it lies, and still be as it was if the run fails."""

from __future__ import annotations

from collections.abc import Mapping

from ascdsl.backends.numpy.intervals import NOTHING
from ascdsl.backends.numpy.traffic import Traffic
from ascdsl.backends.runner import Array
from ascdsl.dialects import flow
from ascdsl.system.memory import require_memory


class Journal:
    """Keeps only the bytes that are about to be stored over, which are known before any data moves."""

    def __init__(self, memory: Mapping[flow.Tensor, Array], traffic: Traffic) -> None:
        self.memory, self.traffic = memory, traffic
        self.old: list[tuple[memoryview, int, bytes]] = []
        self.noted: object = None

    def __enter__(self) -> Journal:
        return self

    def __exit__(self, failure: type[BaseException] | None, *_: object) -> None:
        for data, start, old in reversed(self.old) if failure else ():
            data[start : start + len(old)] = old

    def note_launch(self) -> None:
        if (stored := self.traffic.stored) is self.noted:
            return
        self.noted = stored
        for tensor, intervals in stored.items():
            if tensor.role == "inout":
                data, (starts, stops) = self.memory[tensor].data, intervals | NOTHING
                require_memory(int((stops - starts).sum()), f"keeping the old values of '{tensor.title}'")
                stretches = zip(starts.tolist(), stops.tolist(), strict=True)
                self.old += [(data, start, data[start:stop].tobytes()) for start, stop in stretches]
