"""How the indexer asks for one element of a tensor value."""

from __future__ import annotations

from collections.abc import Generator
from typing import TypeVar

from xdsl.ir import SSAValue

from ascdsl.analysis.indices.domains import Position
from ascdsl.analysis.nests import is_map, is_plain
from ascdsl.dialects import nest
from ascdsl.dialects.base import Shape, dtype_of, producer, shape_of
from ascdsl.dtypes import BYTES, INTEGERS
from ascdsl.symbolic.expr import Int

T = TypeVar("T")
Request = tuple[SSAValue, Position]
# A recursive function, written as a generator so that a long kernel cannot overflow Python's stack:
# `element = yield value, position` stands for a call of `_element`, which `_run` makes.
Steps = Generator[Request, SSAValue, T]


def element_at(value: SSAValue, *index: Int) -> Request:
    return value, Position(index, shape_of(value))


def broadcast_position(at: Shape, value: SSAValue) -> Position:
    shape = shape_of(value)
    index = at[len(at) - len(shape) :]
    return Position(tuple(0 if extent == 1 else i for i, extent in zip(index, shape, strict=True)), shape)


def plain_load(element: SSAValue) -> nest.Load | None:
    return op if isinstance(op := element.owner, nest.Load) and is_plain(op) and not op.bits else None


def uncast(index: SSAValue) -> SSAValue:
    """A cast to 32 bits or more keeps an index in range or out of it."""
    while is_map(index, "cast") and BYTES[dtype_of(index)] >= 4:
        if dtype_of(source := producer(index).operands[0]) not in INTEGERS:
            break
        index = source
    return index
