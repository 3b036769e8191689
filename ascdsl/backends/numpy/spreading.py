"""How each vector instruction spreads garbage: functions from its sources' bad bits to its result's."""

from collections.abc import Callable
from functools import reduce
from typing import Any

import numpy as np

from ascdsl.backends.access import COMPARES
from ascdsl.backends.numpy import instructions, lists, records
from ascdsl.backends.numpy.arithmetic import LANEWISE, unsigned
from ascdsl.backends.numpy.instructions import Function, Piece, data_type, pack, unpack
from ascdsl.backends.numpy.machine import control_operands
from ascdsl.backends.numpy.stream import is_shift
from ascdsl.backends.runner import Array
from ascdsl.targets.instructions import Form

# Applies a function, which picks out what matters, to the real values of the piece's control operands.
Consult = Callable[[Function], Array]


def spread(piece: Piece, consult: Consult) -> Function:
    op, bits = piece.op, unsigned(piece.target.item)
    form, meaning = op.instruction.form, op.instruction.meaning

    def spoilt(*sources: Array) -> Array:
        """One bad bit spoils a whole lane."""
        bad = (reduce(np.bitwise_or, sources) != 0).view(np.int8)
        return np.asarray(np.negative(bad, out=bad).astype(bits))

    if form in COMPARES:
        return lambda *sources: pack(reduce(np.bitwise_or, sources) != 0)
    if form is Form.GATHER:
        return _gather(piece, consult, spoilt)
    if form is Form.PACK:
        return _pack(consult, spoilt)
    if form is Form.SCATTER:
        return lambda *bad: lists.scatter_garbage(piece.step, *bad, consult(lambda offsets: offsets))  # type: ignore[call-arg]
    if form.makes_records:
        return lambda *sources: spoilt(records.garbage(*sources))
    if meaning == "select":
        return _select(piece.target.width, consult, spoilt)
    if meaning in ("and", "or"):
        return _bitwise(0xFFFF * (meaning == "or"), consult) if control_operands(piece) else lambda a, b: a
    if meaning == "fill":
        return lambda: np.zeros((), bits)
    if is_shift(op):
        dtype, by = data_type(piece.target), piece.step.number(op.scalar)
        return lambda x: LANEWISE[meaning](x.view(dtype), by).view(bits)
    moved = instructions.rearrangement(piece, np.bitwise_or, 0)
    if meaning in ("copy", "not"):
        return moved or (lambda x: x)
    return (lambda *sources: spoilt(moved(*sources))) if moved else spoilt


def _gather(piece: Piece, consult: Consult, spoilt: Function) -> Function:
    take = instructions.Gather(piece)

    def gather(table: Array, bad_offsets: Array) -> Array:
        lost = spoilt(bad_offsets)
        return take(table, consult(lambda offsets: offsets)) | lost if table.any() else lost

    return gather


def _pack(consult: Consult, spoilt: Function) -> Function:
    def packed(values: Array, bad_bits: Array) -> Array:
        lost = spoilt(unpack(bad_bits, values.shape[-1]).any(axis=-1, keepdims=True))
        return lists.pack(values, unpack(consult(lambda bits: bits), values.shape[-1]), lost)

    return packed


def _select(width: int, consult: Consult, spoilt: Function) -> Function:
    def select(bad_bits: Array, a: Array, b: Any = 0) -> Array:
        lost = unpack(bad_bits, width)
        if (matters := (a != b) & ~lost).any():
            packed = pack(matters)
            chosen = consult(lambda bits: bits[..., : packed.shape[-1]] & packed)
            a = np.where(unpack(chosen, width), a, b)
        return np.asarray(a | spoilt(lost))

    return select


def _bitwise(flip: int, consult: Consult) -> Function:
    """A clean 0 decides And, and a clean 1 decides Or, whatever the other operand holds."""

    def bitwise(a: Array, b: Array) -> Array:
        only_a, only_b = a & ~b, b & ~a
        if not (only_a.any() or only_b.any()):
            return a
        return np.asarray(a & b | consult(lambda x, y: (y ^ flip) & only_a | (x ^ flip) & only_b))

    return bitwise
