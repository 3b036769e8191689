"""Variants whose loads read the gaps between their elements too, so that many short bursts become one.

The stretch of memory lies on chip as it is, and Gather picks the elements out. The host's estimate decides
whether the further bytes are worth it.

    x[::S]                              the gaps between the elements of a row
    x[:, :K], x[::3], a pad of rows     those between short rows too, in a contiguous variant
"""

from collections.abc import Iterator
from functools import reduce

from xdsl.ir import SSAValue

from ascdsl.analysis.nests import Nest, descends, far_step, is_plain, stride
from ascdsl.dialects import flow, nest
from ascdsl.dialects.base import dtype_of
from ascdsl.dialects.nest_builder import NestBuilder
from ascdsl.dtypes import FLOATS
from ascdsl.passes.nest.rewriting import clean_up
from ascdsl.symbolic.expr import Int, call, every, le, lt, minimum, real, symbols

FARTHEST_STEP = 200  # elements, at which a repeat's worth and its gaps still fit in a buffer
FARTHEST_ROWS = 512  # elements, from which a gap costs more than a burst does


def with_gaps_in_rows(general: nest.Generic) -> Iterator[nest.Generic]:
    """A step that is plainly small needs no variant: `assign-layouts` always reads its gaps."""
    lane = "".join(general.on_chip[-1:])
    steps = [_spanned_step(load, lane) for load in Nest(general).loads]
    if general.arrangement != "padded" or not any(steps):
        return
    if (near := every(general.condition, *(_within(step, FARTHEST_STEP) for step in steps if step))) != 0:
        variant = general.clone()
        variant.variant, variant.condition = f"{general.variant} with gaps", near
        for load, step in zip(Nest(variant).loads, steps, strict=True):
            load.gaps = int(bool(step))
        yield variant


def _spanned_step(load: nest.Load, lane: str) -> Int | None:
    """A burst goes forwards, and only a plain load can be taken from its other end."""
    return None if descends(stride(load.at, lane)) and not is_plain(load) else far_step(load, lane)


def with_gaps_between_rows(structure: Nest) -> tuple[Nest, Int] | None:
    """A copy of the nest in which no load takes its rows one by one, and the condition for it."""
    *_, rows, lane = structure.order
    spanned = [_is_spanned(structure, load) for load in structure.loads]
    others = [
        *structure.stores,
        *(load for load, is_so in zip(structure.loads, spanned, strict=True) if not is_so),
    ]
    if not any(spanned) or any(a.rows is not None or a.masks or getattr(a, "bits", "") for a in others):
        return None
    copy, conditions = structure.op.clone(), []
    for load, is_so in zip(Nest(copy).loads, spanned, strict=True):
        if is_so:
            load.gaps = 2
            conditions += [_within(stride(load.at, axis), FARTHEST_ROWS) for axis in (rows, lane)]
            conditions.append(_fills_spare_other_rows(load, rows, lane, structure.extents[lane]))
            _fill_row_ends(load, lane)
    clean_up(copy)
    return Nest(copy), every(*conditions)


def _within(step: Int, most: int) -> Int:
    return every(lt(0, step), le(step, most))


def _fills_spare_other_rows(load: nest.Load, rows: str, lane: str, length: Int) -> Int:
    """Rows that overlap in memory do so on chip too, where a row outside the masks is filled."""
    if not any(rows in symbols(position) for position, _ in load.masks):
        return 1
    read = minimum(length, *(limit for position, limit in load.masks if lane in symbols(position)))
    return lt((read - 1) * stride(load.at, lane), stride(load.at, rows))


def _is_spanned(structure: Nest, load: nest.Load) -> bool:
    _, lane = plane = structure.order[-2:]
    steps = [stride(load.at, axis) for axis in plane]
    if (
        flow.role_of(load.tensor) != "in"
        or load.rows is not None
        or load.bits
        or dtype_of(load.result) == "i64"
    ):
        return False
    if any(step == 0 or descends(step) for step in steps):
        return False
    along = [(position, structure.axes_in(position)) for position, _ in load.masks]
    is_box = all(
        len(axes) < 2 and all(stride(p, axis) in range(1, FARTHEST_ROWS) for axis in axes)
        for p, axes in along
    )
    return is_box and (bool(load.masks) or steps[0] != steps[1] * structure.extents[lane])


def _fill_row_ends(load: nest.Load, lane: str) -> None:
    """Beyond a row's masks lie the elements of its neighbours, which bitwise instructions replace."""
    if not (masks := [(position, limit) for position, limit in load.masks if lane in symbols(position)]):
        return
    assert load.next_op is not None
    b, dtype, users = NestBuilder(load.next_op, load.line), dtype_of(load.result), list(load.result.uses)

    def distances(position: Int, limit: Int) -> SSAValue:
        """Negative outside the mask."""
        place = b.value(nest.Iota, "i32", [lane], at=position)
        return b.map("or", place, b.map("sub", b.constant(limit - 1, "i32"), place))

    outside = b.map("shift_right", reduce(lambda x, y: b.map("or", x, y), (distances(*m) for m in masks)), 31)
    wide = b.widened(load.result)
    bits = b.map("and", b.bitcast(wide, "i32"), b.map("not", outside))
    if load.fill not in (0, real(0)):
        as_float = load.fill if dtype in FLOATS else call("to_real", load.fill)
        fill = load.fill if dtype == "i32" else call("f32_bits", as_float)
        bits = b.map("or", bits, b.map("and", outside, b.constant(fill, "i32")))
    filled = b.bitcast(bits, dtype_of(wide))
    for use in users:
        if (
            isinstance(user := use.operation, nest.Map)
            and user.function == "cast"
            and user.result.type == wide.type
        ):
            user.result.replace_all_uses_with(filled)
        else:
            use.operation.operands[use.index] = b.cast(filled, dtype)
