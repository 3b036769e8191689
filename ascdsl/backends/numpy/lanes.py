"""An operand's lanes as an array `[cores, repeats, width]`, on a memory of `[cores, bytes]`."""

from __future__ import annotations

from collections.abc import Callable
from functools import lru_cache, partial
from typing import Any

import numpy as np

from ascdsl.backends.access import Operand
from ascdsl.backends.runner import Array

POISON = 0xFF  # NaN in every float type, and every bit garbage in the shadow

DType = np.dtype[Any]
Reader = Callable[[], Array]
Writer = Callable[[Array], None]


@lru_cache(maxsize=256)
def lanes_on(width: int, holes: int) -> Array:
    return np.array([not holes >> lane & 1 for lane in range(width)])


def leading_holes(operand: Operand) -> int | None:
    """How many lanes are off, if they all come first. The rest are then a slice, which is much faster."""
    return None if operand.holes & operand.holes + 1 else operand.holes.bit_length()


def masked_copy(operand: Operand) -> Callable[[Array, Array], None]:
    """Copies the lanes that are on, to the first array from the second."""
    skip = leading_holes(operand)
    if skip is None:
        return partial(np.copyto, where=lanes_on(operand.width, operand.holes))
    if skip == 0:
        return np.copyto
    return lambda to, values: np.copyto(to[..., skip:], np.broadcast_to(values, to.shape)[..., skip:])


@lru_cache(maxsize=256)
def opaque(size: int) -> DType:
    """An element of this many bytes. NumPy moves short runs far faster as one element than as a row."""
    return np.dtype((np.void, size))


def strided(
    memory: Array, dtype: DType, start: int, shape: tuple[int, ...], strides: tuple[int, ...]
) -> Array:
    """The same view of each core's memory."""
    return np.ndarray((len(memory), *shape), dtype, memory, start, (memory.shape[1], *strides))


def repeats_of(operand: Operand, first: int, repeats: int, width: int) -> Operand:
    """Some of an operand's repeats, with another width."""
    o, start = operand, operand.start + first * operand.repeat_stride
    return Operand(
        o.role, o.value, o.buffer, start, o.item, width, repeats, o.repeat_stride, o.block_stride, o.holes
    )


def view(memory: Array, operand: Operand, dtype: DType) -> Array | None:
    """The lanes in place, those that are off included, unless the block stride forbids it."""
    if operand.block_stride != operand.run and operand.width * operand.item > operand.run:
        return None
    shape, strides = (operand.repeats, operand.width), (operand.repeat_stride, operand.item)
    return strided(memory, dtype, operand.start, shape, strides)


def _blocks(memory: Array, operand: Operand) -> Array:
    shape = (operand.repeats, -(-operand.width * operand.item // operand.run))
    return strided(
        memory, opaque(operand.run), operand.start, shape, (operand.repeat_stride, operand.block_stride)
    )


def reader(memory: Array, operand: Operand, dtype: DType) -> Reader:
    if (lanes := view(memory, operand, dtype)) is not None:
        return lambda: lanes
    blocks, width = _blocks(memory, operand), operand.width
    if operand.repeat_stride:
        return lambda: blocks.copy().view(dtype)[..., :width]
    first = blocks[:, 0]
    copy = np.empty(first.shape, first.dtype)
    repeated = strided(copy.view(np.uint8), dtype, 0, (operand.repeats, width), (0, operand.item))

    def read_once() -> Array:
        copy[...] = first
        return repeated

    return read_once


def writer(memory: Array, operand: Operand, dtype: DType) -> Writer:
    """Lanes that are off keep their contents."""
    if (lanes := view(memory, operand, dtype)) is not None:
        return partial(masked_copy(operand), lanes)
    blocks, each = _blocks(memory, operand), operand.run // operand.item
    shape = (len(memory), operand.repeats, blocks.shape[2] * each)
    padded = np.zeros(shape[2], bool)
    padded[: operand.width] = lanes_on(operand.width, operand.holes)
    where = None if padded.all() else padded.reshape(-1, each)

    def write(values: Array) -> None:
        dense = values
        if values.shape != shape or not values.flags.owndata or not values.flags.c_contiguous:
            dense = np.empty(shape, dtype)
            dense[..., : operand.width] = values
        if where is None:
            blocks[...] = dense.view(blocks.dtype)
        else:
            np.copyto(blocks[..., None].view(dtype), dense.reshape(*blocks.shape, each), where=where)

    return write
