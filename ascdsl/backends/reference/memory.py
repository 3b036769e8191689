"""What a kernel's tensors hold while the reference runs it. No value is ever changed in place."""

from __future__ import annotations

from collections import defaultdict
from functools import partial
from types import EllipsisType
from typing import TYPE_CHECKING, Generic, TypeVar, cast

import numpy as np
from xdsl.ir import SSAValue

from ascdsl.backends.runner import Array
from ascdsl.dialects import flow
from ascdsl.dialects.base import dtype_of

if TYPE_CHECKING:
    from ascdsl.backends.reference.interpreter import Interpreter

V = TypeVar("V")
Window = tuple[slice | EllipsisType, ...]


class Memory(Generic[V]):
    """Slices wait until their tensor is read, or else each trip of a loop would copy all of it."""

    def __init__(self, interpreter: Interpreter[V]) -> None:
        self.run = interpreter
        self.written: dict[str, V] = {}
        self.slices: dict[SSAValue, list[tuple[Window, V]]] = defaultdict(list)

    def __setitem__(self, tensor: SSAValue, value: V) -> None:
        self.slices.pop(tensor, None)
        self.written[title_of(tensor)] = value

    def __getitem__(self, tensor: SSAValue) -> V:
        if waiting := self.slices.get(tensor):
            windows, parts = zip(*waiting, strict=True)
            self[tensor] = self.run.move(partial(replaced, windows), self._settled(tensor), *parts)
        return self._settled(tensor)

    def _settled(self, tensor: SSAValue) -> V:
        run, title = self.run, title_of(tensor)
        if title in self.written:
            return self.written[title]
        if flow.role_of(tensor) != "out" and title in run.tensors:
            return run.load(run.tensors[title])
        zero, shape = run.cast(run.scalar(0, "bool"), dtype_of(tensor)), run.shape(tensor)
        return run.move(lambda x: np.broadcast_to(x, shape), zero)

    def settle(self) -> None:
        for tensor in list(self.slices):
            self[tensor] = self[tensor]


def replaced(windows: tuple[Window, ...], whole: Array, *parts: Array) -> Array:
    result = whole.astype(np.result_type(*{each.dtype for each in (whole, *parts)}))
    for window, part in zip(windows, parts, strict=True):
        result[window] = part
    return result


def title_of(tensor: SSAValue) -> str:
    return cast(flow.Tensor, tensor.owner).title
