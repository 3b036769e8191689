"""Copies of operands whose rows do not start on blocks.

Nd2Nz takes seven times as long over such a row, and a product loads each many times. The vector cores can
move it to a better place once.
"""

from ascdsl.analysis.nests import dense_address, is_plain
from ascdsl.analysis.products import Operand, Shapes
from ascdsl.dialects import nest
from ascdsl.dialects.nest import axes_of
from ascdsl.dialects.nest_builder import NestBuilder, declare, workspace
from ascdsl.dtypes import BYTES
from ascdsl.passes.scope import Scope
from ascdsl.symbolic.expr import Int, align, lt, select, substitute, symbol

WHY = "it needs its operands copied to rows that start on blocks first"


def has_odd_rows(operand: Operand, shapes: Shapes) -> Int:
    if operand.load.strip is not None or shapes.is_ragged(operand.pitch):
        return 0
    return lt(0, operand.pitch * BYTES[shapes.dtype] % shapes.kernel.chip.geometry.block)


def movable(shapes: Shapes) -> list[Operand]:
    """Those that may have such rows, and that one nest can copy."""
    return [
        operand
        for operand in shapes.operands
        if not shapes.loop
        and is_plain(operand.load)
        and {operand.inner, operand.outer} <= axes_of(operand.value)
        and all(shapes.extents[shapes.order.index(axis)] not in (0, 1) for axis in axes_of(operand.value))
        and has_odd_rows(operand, shapes) != 0
    ]


def realign(operand: Operand, load: nest.Load, shapes: Shapes, scope: Scope, when: Int) -> nest.Generic:
    """Gives the nest that copies the operand, and lets `load` read the copy."""
    geometry, item = shapes.kernel.chip.geometry, BYTES[shapes.dtype]
    axes = [
        *(axis for axis in shapes.batches if axis in axes_of(operand.value)),
        operand.outer,
        operand.inner,
    ]
    extents = {axis: shapes.extents[shapes.order.index(axis)] for axis in axes}
    length, line = extents[operand.inner], geometry.line // item
    pitch = select(lt(length, line), align(length, geometry.block // item), align(length, line))
    padded = extents | {operand.inner: scope.let("aligned_pitch", pitch)}
    title = scope.names.fresh(f"{load.tensor.name_hint or 'operand'}_aligned")
    tensor = scope.add(workspace(title, shapes.dtype, (when, *padded.values()))).result

    copying = nest.Generic(fused=True, when=when, usual=True)
    own = {axis: scope.names.fresh(axis) for axis in axes}
    declare(copying, {own[axis]: extents[axis] for axis in axes}, {})
    build, renamed = NestBuilder(copying.body, shapes.op.line), {a: symbol(new) for a, new in own.items()}
    value = build.value(nest.Load, shapes.dtype, own.values(), load.tensor, at=substitute(load.at, renamed))
    load.operands[0], load.at = tensor, dense_address(axes, padded)
    build.add(nest.Store(tensor, value, at=substitute(load.at, renamed)))
    return copying
