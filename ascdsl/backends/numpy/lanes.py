"""An operand's lanes as a NumPy array of shape `[repeats, width]`, on a byte-addressed memory."""

from __future__ import annotations

from collections.abc import Callable
from functools import lru_cache
from typing import Any

import numpy as np

from ascdsl.backends.access import Operand
from ascdsl.backends.runner import Array
from ascdsl.target import BLOCK

DType = np.dtype[Any]
Reader = Callable[[], Array]
Writer = Callable[[Array], None]


@lru_cache(maxsize=256)
def lanes_on(width: int, holes: int) -> Array:
    return np.array([not holes >> lane & 1 for lane in range(width)])


@lru_cache(maxsize=256)
def opaque(size: int) -> DType:
    """An element of this many bytes. NumPy moves short runs far faster as one element than as a row."""
    return np.dtype((np.void, size))


def bursts(memory: Array, start: int, length: int, count: int, pitch: int) -> Array:
    return np.ndarray((count,), opaque(length), memory, start, (pitch,))


def repeats_of(operand: Operand, first: int, repeats: int, width: int) -> Operand:
    """Some of an operand's repeats, with another width."""
    o, start = operand, operand.start + first * operand.repeat_stride
    return Operand(
        o.role, o.value, o.buffer, start, o.item, width, repeats, o.repeat_stride, o.block_stride, o.holes
    )


def view(memory: Array, operand: Operand, dtype: DType) -> Array | None:
    """The lanes in place, those that are off included, unless the block stride forbids it."""
    if operand.block_stride != BLOCK and operand.width * operand.item > BLOCK:
        return None
    shape, strides = (operand.repeats, operand.width), (operand.repeat_stride, operand.item)
    return np.ndarray(shape, dtype, memory, operand.start, strides)


def reader(memory: Array, operand: Operand, dtype: DType) -> Reader:
    if (lanes := view(memory, operand, dtype)) is not None:
        return lambda: lanes
    width, strides = operand.width, (operand.repeat_stride, operand.block_stride)
    shape = (operand.repeats, -(-width * operand.item // BLOCK))
    blocks: Array = np.ndarray(shape, opaque(BLOCK), memory, operand.start, strides)
    if operand.repeat_stride:
        return lambda: blocks.copy().view(dtype)[:, :width]
    first = blocks[:1]
    copy = np.empty(first.shape, first.dtype)
    repeated = np.ndarray((operand.repeats, width), dtype, copy, 0, (0, operand.item))

    def read_once() -> Array:
        copy[...] = first
        return repeated

    return read_once


def writer(memory: Array, operand: Operand, dtype: DType) -> Writer:
    """Lanes that are off keep their contents."""
    on = lanes_on(operand.width, operand.holes) if operand.holes else True
    if (lanes := view(memory, operand, dtype)) is not None:
        return lambda values: np.copyto(lanes, values, where=on)
    shape, each = (operand.repeats, operand.width), BLOCK // operand.item
    blocks = np.ndarray(
        (operand.repeats, -(-operand.width // each), each),
        dtype,
        memory,
        operand.start,
        (operand.repeat_stride, operand.block_stride, operand.item),
    )
    padded = np.zeros(blocks.shape[1:], bool)
    padded.reshape(-1)[: operand.width] = on
    where = True if padded.all() else padded

    def write(values: Array) -> None:
        dense = np.empty(blocks.shape, dtype)
        dense.reshape(shape[0], -1)[:, : shape[1]] = values
        np.copyto(blocks, dense, where=where)

    return write
