"""Binds a vector step to a memory: which lanes go in, how they are arranged, and where the result goes.

The data and the garbage that shadows it move alike, so both are bound here, with different functions.
"""

from __future__ import annotations

from collections.abc import Callable, Sequence
from dataclasses import dataclass
from functools import partial
from typing import Any

import numpy as np

from ascdsl.backends.access import COMPARES, REDUCTIONS, Operand
from ascdsl.backends.numpy import arithmetic, lanes, lists, records
from ascdsl.backends.numpy.faults import Fault, on_chip
from ascdsl.backends.numpy.lanes import DType
from ascdsl.backends.numpy.legality import folds
from ascdsl.backends.numpy.stream import Step
from ascdsl.backends.runner import NUMPY_TYPES, Array
from ascdsl.dialects import vec
from ascdsl.dialects.base import dtype_of
from ascdsl.targets.atlas_a2 import BLOCK, SQUARE
from ascdsl.targets.instructions import Form

Action = Callable[[Any], object]  # called with the step's argument on each core
Function = Callable[..., Array]


@dataclass(eq=False)
class Piece:
    """Repeats of an instruction that are one NumPy call."""

    step: Step
    op: vec.Vector
    target: Operand
    sources: Sequence[Operand]
    folded: bool = False  # the first source's repeats all accumulate into one


def pieces(step: Step, op: vec.Vector) -> list[Piece]:
    target, operands = step.operands[0], step.operands
    whole = target.repeats - bool(target.tail)

    def piece(parts: Sequence[Operand], folded: bool = False) -> Piece:
        return Piece(step, op, parts[0], parts[not op.instruction.reads_destination :], folded)

    def repeats(first: int, count: int) -> list[Operand]:
        return [lanes.repeats_of(o, first, count, o.tail if first == whole else o.width) for o in operands]

    if folds(op, target, operands[-1]):
        if op.instruction.meaning == "sub" or target.repeat_stride or operands[2].repeat_stride:
            return [piece(repeats(r, 1)) for r in range(target.repeats)]
        total, _, before = repeats(0, 1)
        found = [piece([total, repeats(0, whole)[1], before], folded=True)]
    elif not target.tail:
        return [piece(operands)]
    elif op.count is not None:  # dense, so one long repeat
        return [
            piece(
                [lanes.repeats_of(o, 0, 1, (o.repeats - 1) * o.width + (o.tail or o.width)) for o in operands]
            )
        ]
    else:
        found = [piece(repeats(0, whole))]
    return [*found, piece(repeats(whole, 1))] if target.tail else found


def in_turn(actions: Sequence[Action]) -> Action:
    return actions[0] if len(actions) == 1 else lambda argument: [action(argument) for action in actions]


def bind(
    memory: Array,
    piece: Piece,
    function: Function,
    type_of: Callable[[Operand], DType],
    scalar: Callable[[Any], Any] | None = None,
) -> Action:
    """`function` takes the sources' lanes, then the converted argument if `scalar` is given."""
    target, sources = piece.target, piece.sources
    reads = [lanes.reader(memory, source, type_of(source)) for source in sources]
    out = lanes.view(memory, target, type_of(target)) if isinstance(function, np.ufunc) else None
    if out is not None and (skip := lanes.leading_holes(target)) is not None:
        out, first, last = out[..., skip:], _without(skip, reads[0]), _without(skip, reads[-1])
        if scalar:
            return lambda argument: function(first(), scalar(argument), out=out)
        if len(reads) == 1:
            return lambda _: function(first(), out=out)
        return lambda _: function(first(), last(), out=out)
    write = lanes.writer(memory, target, type_of(target))
    if scalar:
        return lambda argument: write(function(*[read() for read in reads], scalar(argument)))
    return lambda _: write(function(*[read() for read in reads]))


def _without(lanes_off: int, read: lanes.Reader) -> lanes.Reader:
    return (lambda: read()[..., lanes_off:]) if lanes_off else read


def rearrangement(piece: Piece, combine: Function, identity: float) -> Function | None:
    """The function of an instruction that moves values between lanes, joining them with `combine`."""
    form = piece.op.instruction.form
    if piece.folded:
        return _fold(combine)
    if form in REDUCTIONS:
        return _tree(piece, combine, identity)
    if form is Form.BRCB:
        each = BLOCK // piece.target.item
        return lambda x: x.repeat(each, axis=-1)
    if form is Form.TRANSPOSE:
        return lambda x: x.reshape(*x.shape[:-1], SQUARE, -1).swapaxes(-1, -2).reshape(x.shape)
    if form is Form.GATHER_MASK:
        first = int(piece.op.mode == "ODD")
        return lambda x: x[..., first::2]
    return None


def _fold(combine: Any) -> Function:
    def fold(rows: Array, total: Array) -> Array:
        shape = (len(rows), 1 + rows.shape[1], rows.shape[2])
        stacked = np.concatenate((total, rows), axis=1, out=np.empty(shape, total.dtype))
        # NumPy would sum a single column pairwise, and the chip goes row by row.
        if total.shape[-1] == 1:
            return np.asarray(combine.accumulate(stacked, axis=1, dtype=total.dtype)[:, -1:])
        return np.asarray(combine.reduce(stacked, axis=1, dtype=total.dtype, keepdims=True))

    return fold


def _tree(piece: Piece, combine: Function, identity: float) -> Function:
    """A balanced tree over neighbours, rounded at each level, with the lanes that are off left out."""
    source, results = piece.sources[0], piece.target.width
    each = BLOCK // source.item
    if piece.op.instruction.form is Form.WHOLE_REDUCE:
        each = 1 << (source.width - 1).bit_length()
    shape = (source.repeats, results * each)
    copy = lanes.masked_copy(source)
    full = source.width == shape[1] and not source.holes

    def tree(x: Array) -> Array:
        if not full:
            padded = np.full((len(x), *shape), identity, x.dtype)
            copy(padded[..., : source.width], x)
            x = padded
        x = x.reshape(len(x), -1)
        for _ in range(each.bit_length() - 1):
            x = combine(x[:, 0::2], x[:, 1::2])
        return x.reshape(len(x), -1, results)

    return tree


def unpack(bits: Array, width: int) -> Array:
    return np.unpackbits(bits, axis=-1, count=width, bitorder="little").view(bool)


def pack(truths: Array) -> Array:
    return np.packbits(truths, axis=-1, bitorder="little")


class Gather:
    """Takes each lane from its byte offset. Offsets are checked unless they are the last ones again."""

    def __init__(self, piece: Piece) -> None:
        self.piece = piece
        self.offsets: Array = np.empty(0)  # of one core only, if all agree
        self.index: Array = np.empty(0)

    def __call__(self, table: Array, offsets: Array) -> Array:
        target, source = self.piece.target, self.piece.sources[0]
        if target.holes:
            on = lanes.lanes_on(target.width, target.holes)
            offsets = np.where(on, offsets, offsets[:, :1, on.argmax(), None])
        if not self.offsets.size or (offsets != self.offsets).any():
            offsets = offsets[:1] if (offsets == offsets[:1]).all() else offsets
            self._check(offsets)
            self.offsets, self.index = offsets.copy(), (offsets // source.item).astype(np.intp)
        result = np.empty((len(table), *offsets.shape[1:]), table.dtype)
        for core, row in enumerate(table):
            row.take(self.index[core % len(self.index)], out=result[core], mode="clip")
        return result

    def _check(self, offsets: Array) -> None:
        target, source = self.piece.target, self.piece.sources[0]
        low, high = target.start - source.start, target.stop - source.start
        for kind, wrong, why in (
            ("out of bounds", offsets >= source.width * source.item, "outside that buffer"),
            (
                "misaligned",
                offsets & source.item - 1 != 0,
                f"which must start at a multiple of {source.item}",
            ),
            ("illegal overlap", (offsets >= low) & (offsets < high), "in its own destination"),
        ):
            if wrong.any():
                core, lane = divmod(int(wrong.argmax()), offsets[0].size)
                at = source.start + int(offsets[core].flat[lane])
                problem = f"reads, by offset {lane}, {on_chip(source, range(at, at + source.item))}, {why}"
                raise Fault(kind, self.piece.step, problem, member=core)


def data_type(operand: Operand) -> DType:
    return NUMPY_TYPES[dtype_of(operand.value)]


def bind_data(memory: Array, piece: Piece) -> Action:
    scalar = _scalar(piece) if piece.op.instruction.form.takes_scalar else None
    return bind(memory, piece, _data_function(piece), data_type, scalar)


def _scalar(piece: Piece) -> Callable[[Sequence[Any]], Array]:
    dtype = NUMPY_TYPES[piece.op.source_type]
    limit = 1 << 8 * dtype.itemsize

    def convert(values: Sequence[Any]) -> Array:
        values = values[:1] if values.count(values[0]) == len(values) else values
        for core, value in enumerate(values if dtype.kind in "iu" else ()):
            if not -limit // 2 <= value < limit:  # a bit pattern may be written signed or unsigned
                problem = f"has scalar = {value}, which does not fit {piece.op.source_type}"
                raise Fault("field overflow", piece.step, problem, member=core)
        converted = np.array(values, np.int64 if dtype.kind in "iu" else np.float32).astype(dtype)
        return converted.reshape((-1, 1, 1) if len(values) > 1 else ())

    return convert


_IDENTITIES = {"maximum": -np.inf, "minimum": np.inf}


def _pack(values: Array, bits: Array) -> Array:
    chosen = unpack(bits, values.shape[-1])
    return lists.pack(values, chosen, chosen.sum(axis=-1, keepdims=True))


def _data_function(piece: Piece) -> Function:
    op, to, width = piece.op, data_type(piece.target), piece.target.width
    form, meaning, mode = op.instruction.form, op.instruction.meaning, op.mode
    if form in COMPARES:
        compare = arithmetic.COMPARISONS[mode]
        return lambda a, b: pack(compare(a, b))
    if form is Form.GATHER:
        return Gather(piece)
    if form is Form.PACK:
        return _pack
    if form is Form.SCATTER:
        return partial(lists.scatter, piece.step, mode)
    if form.makes_records:
        return partial(records.sort_runs if form is Form.SORT else records.merge, piece.step)
    if meaning == "select":
        return lambda bits, a, b: np.asarray(np.where(unpack(bits, width), a, b))
    if meaning == "cast":
        return lambda x: arithmetic.cast(x, to, mode)
    if meaning == "sub_relu_cast":
        return lambda a, b: arithmetic.sub_relu_cast(a, b, to)
    function = arithmetic.LANEWISE[meaning]
    return rearrangement(piece, function, _IDENTITIES.get(meaning, 0)) or function
