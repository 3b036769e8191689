"""Moving slices that together fill a stretch of memory as one copy, and parting them on the chip.

`x[:, 0::2]` and `x[:, 1::2]` are interleaved; `x[:, :H]` and `x[:, H:]` lie side by side. Either way they
become one access, a window, with a small whole iterator that `nest.part` takes away and `nest.join` adds.
"""

import itertools
from collections.abc import Iterator, Sequence
from typing import Any, TypeVar, cast

from xdsl.ir import SSAValue

from ascdsl.analysis.nests import SMALL_EXTENT, Nest, is_map, operands_of, stride
from ascdsl.dialects import flow, nest
from ascdsl.dialects.base import dtype_of, erase, ops, shape_of
from ascdsl.dialects.nest import axes_of
from ascdsl.dialects.nest_builder import NestBuilder, declare
from ascdsl.dialects.strides import runs_of
from ascdsl.dtypes import BYTES, FLOATS
from ascdsl.passes.nest.rewriting import clean_up
from ascdsl.passes.scope import Names
from ascdsl.symbolic.expr import Int, divide, multiple_of, symbol

AnyAccess = TypeVar("AnyAccess", bound=nest.Access)


def form_windows(generic: nest.Generic, names: Names, interleaved: bool) -> bool:
    """False if there is none to form."""
    structure = Nest(generic)
    loads = [load for load in structure.loads if not load.bits and not load.fresh]
    read, written = (list(_slices(structure, each, interleaved)) for each in (loads, structure.stores))
    iterators = {len(slices): "" for slices, step in (*read, *written) if not _are_words(slices, step)}
    for count in iterators:
        iterators[count] = names.fresh("part")
        declare(generic, {iterators[count]: count}, {iterators[count]: "whole"})
    for slices, step in read:
        _load_together(slices, step, iterators.get(len(slices), ""))
    for slices, step in written:
        _store_together(structure, slices, step, iterators.get(len(slices), ""))
    if read or written:
        clean_up(generic)
    return bool(read or written)


def _slices(
    structure: Nest, accesses: Sequence[AnyAccess], interleaved: bool
) -> Iterator[tuple[list[AnyAccess], Int]]:
    """Lists of accesses that differ only by equal steps and leave no gap, each with its step."""

    def key(access: nest.Access, shift: Int = 0) -> object:
        tensors = [operand for operand in access.operands if operand is not access.element]
        return (
            *tensors,
            dtype_of(access.element),
            access.at + shift,
            access.index_at,
            access.row_stride,
            access.page,
            getattr(access, "fill", 0),
        )

    free = {
        key(access): access for access in accesses if not access.masks and dtype_of(access.element) != "i64"
    }
    for first in list(free.values()):
        extents = {stride(first.at, axis): structure.extents[axis] for axis in sorted(structure.axes(first))}
        if (step := 1 if interleaved else extents.get(1)) is None:
            continue
        counts = [count for period in extents for count, left in [divide(period, step)] if left == 0]
        if not interleaved and step != 0 and key(first, -step) not in free:  # a part of a longer row
            counts.append(next(n for n in itertools.count() if key(first, n * step) not in free))
        for count in counts:
            if isinstance(count, int) and 2 <= count <= SMALL_EXTENT:
                keys = [key(first, place * step) for place in range(count)]
                if all(each in free for each in keys):
                    yield [free.pop(each) for each in keys], step


def _are_words(slices: Sequence[nest.Access], step: Int) -> bool:
    """Pairs of 16-bit neighbours can go as i32, which shifts part and join far faster than Gather does."""
    first, tensor = slices[0], slices[0].operands[0]
    counts, strides = runs_of(cast(flow.Tensor, tensor.owner), shape_of(tensor))
    even = all(multiple_of(number, 2) for number in (first.at, counts[-1], *strides[:-1]))
    return (len(slices), step, BYTES[dtype_of(first.element)]) == (2, 1, 2) and first.rows is None and even


def _load_together(slices: Sequence[Any], step: Int, iterator: str) -> None:
    first, dtype, axes = slices[0], dtype_of(slices[0].result), axes_of(slices[0].result)
    b = NestBuilder(next(op for op in ops(first.parent) if op in slices))
    if _are_words(slices, step):
        word = b.value(nest.Load, "i32", axes, first.tensor, at=first.at // 2)
        halves = (b.map("shift_right", high, 16) for high in (b.map("shift_left", word, 16), word))
        parts = [b.bitcast(b.cast(half, "i16"), dtype) for half in halves]
    else:
        fields = first.fields() | {"at": first.at + step * symbol(iterator)}
        window = b.widened(b.value(nest.Load, dtype, axes | {iterator}, *first.operands, **fields))
        parts = [b.value(nest.Part, dtype_of(window), axes, window, index=k) for k in range(len(slices))]
    for load, part in zip(slices, parts, strict=True):
        casts = [
            value for use in load.result.uses for value in use.operation.results if is_map(value, "cast")
        ]
        for old in (*casts, load.result):
            new = b.cast(part, dtype_of(old))
            new.name_hint = old.name_hint or new.name_hint
            old.replace_all_uses_with(new)


def _store_together(structure: Nest, slices: Sequence[Any], step: Int, iterator: str) -> None:
    first, axes = slices[0], structure.axes(slices[0])
    b = NestBuilder(structure.op.body, first.line)
    if _are_words(slices, step):
        low, high = (b.cast(b.bitcast(store.value, "i16"), "i32") for store in slices)
        word = b.map("or", b.map("and", low, 0xFFFF), b.map("shift_left", high, 16))
        b.add(nest.Store(first.tensor, word, at=first.at // 2))
    else:
        parts = [b.broadcast(_before_rounding(b, store.value), axes) for store in slices]
        window = b.cast(
            b.value(nest.Join, dtype_of(parts[0]), axes | {iterator}, *parts), dtype_of(first.value)
        )
        fields = first.fields() | {"at": first.at + step * symbol(iterator)}
        b.add(nest.Store(first.tensor, window, *first.operands[2:], **fields))
    for store in slices:
        erase(store)


def _before_rounding(b: NestBuilder, value: SSAValue) -> SSAValue:
    match operands_of(value, "cast"):
        case [source] if dtype_of(value) in FLOATS and dtype_of(source) == "f32":
            return source
    return b.widened(value)
