"""Which places a statement reads and writes, pipe by pipe."""

from __future__ import annotations

from collections.abc import Hashable

from xdsl.ir import SSAValue

from ascdsl.dialects import vec
from ascdsl.dialects.base import Op
from ascdsl.passes.vec.allocate.lifetimes import is_tile_loop, within


def place_of(value: SSAValue) -> Hashable:
    """Buffers that were placed by hand might overlap in any way, so they count as one place."""
    buffer = vec.storage(value)
    assert isinstance(buffer, vec.Buffer)
    return buffer.place


def instructions_in(statement: Op) -> list[vec.Vector]:
    return [op for op in within(statement) if isinstance(op, vec.Vector)]


def copied_by(statement: Op, kind: type[vec.Transfer]) -> set[Hashable]:
    """A loop over tiles looks after its own copies."""
    if is_tile_loop(statement):
        return set()
    return {place_of(op.buffer) for op in within(statement) if isinstance(op, kind)}
