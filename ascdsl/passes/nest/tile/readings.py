"""The loops over a row's pieces, with the regions of folds and carries spelt out as plain values."""

from collections.abc import Iterable, Mapping, Sequence
from dataclasses import dataclass, field
from functools import partial

from xdsl.ir import SSAValue

from ascdsl.analysis.nests import inputs_of, needed_for
from ascdsl.analysis.stages import stages_of
from ascdsl.analysis.variants import Variant
from ascdsl.dialects import nest, tile
from ascdsl.dialects.base import Op, dtype_of, ops, type_of
from ascdsl.dialects.nest import COMBINERS, Axes, axes_of
from ascdsl.dialects.nest_builder import NestBuilder
from ascdsl.dtypes import F32_MAX
from ascdsl.passes.nest.states import combined, identity
from ascdsl.symbolic.expr import call, product, symbol


@dataclass
class Reading:
    """One loop. It carries `state`, values that no op gives, from `initial` through `updated`."""

    group: Axes
    state: list[SSAValue] = field(default_factory=list)
    initial: list[SSAValue] = field(default_factory=list)
    updated: list[SSAValue] = field(default_factory=list)
    stores: list[nest.Store] = field(default_factory=list)
    inputs: list[SSAValue] = field(default_factory=list)  # of its folds, carries and stores


def readings_of(variant: Variant, counts: Mapping[str, str]) -> tuple[list[Reading], list[nest.Store]]:
    """The loops in order, and the stores that need none. `counts` names a tile's extent along each axis."""
    stages = stages_of(variant, variant.held)
    readings: dict[tuple[int, Axes], Reading] = {}

    def reading(stage: int, axes: Axes) -> Reading:
        group = next(group for group in variant.groups if group & axes)
        return readings.setdefault((stage, group), Reading(group))

    for op in ops(variant.op.body):
        if isinstance(op, nest.Fold):
            _spell_out_fold(op, reading(stages[op], op.reduced) if op in stages else None, counts)
        elif isinstance(op, nest.Carry):
            _spell_out_carry(op, reading(1, variant.sequential))
        elif isinstance(op, nest.Search) and op in stages:
            _add_up_pieces(op, reading(stages[op], op.reduced))
        elif isinstance(op, nest.Store):
            op.operands[1] = NestBuilder(op).broadcast(op.value, variant.axes(op))
            if op in stages:
                (own := reading(stages[op], variant.axes(op))).stores.append(op)
                own.inputs.append(op.value)
    for scan in variant.scans:
        if scan.along not in variant.held:
            _carry_between_pieces(scan, readings.values())
    in_order = sorted(readings, key=lambda key: key[0])
    return [readings[key] for key in in_order], [store for store in variant.stores if store not in stages]


def _spell_out_fold(fold: nest.Fold, reading: Reading | None, counts: Mapping[str, str]) -> None:
    """With no loop, the one piece is the whole row."""
    build = NestBuilder(fold)
    for op in ops(fold.piece):
        if isinstance(op, nest.Count):
            elements = product(symbol(counts[axis]) for axis in fold.reduced if axis in counts)
            op.result.replace_all_uses_with(build.constant(call("to_real", elements)))
    state: Sequence[SSAValue] = build.inline(fold.piece, [fold.input])
    if reading:
        pairs = list(zip(fold.finish.args, state, strict=True))
        state = fold.finish.args
        for part, value in zip(state, fold.init, strict=True):
            part.name_hint = f"running_{part.name_hint or fold.result.name_hint or 'state'}"
            reading.initial.append(build.broadcast(build.constant(value, dtype_of(part)), axes_of(part)))
        reading.state += state
        reading.updated += combined(build, fold, pairs, partial(_of_two, build))
        reading.inputs.append(fold.input)
    _replace(fold.results, build.inline(fold.finish, state))


def _of_two(build: NestBuilder, function: str, values: Sequence[SSAValue]) -> SSAValue:
    running, piece = values[0], values[-1]
    if function != "sum_error":
        return build.map(COMBINERS[function], running, piece)
    running, piece, both = (
        build.map("minimum", each, F32_MAX) for each in (running, piece, build.map("add", running, piece))
    )
    return build.map("add", build.map("sub", running, both), piece)


def _spell_out_carry(carry: nest.Carry, reading: Reading) -> None:
    build = NestBuilder(carry)
    steps = build.inline(carry.body, carry.body.args)
    reading.state += carry.body.args
    reading.initial += [
        build.broadcast(first, axes_of(step) - {carry.along})
        for first, step in zip(carry.operands, steps, strict=True)
    ]
    reading.updated += steps
    reading.inputs += steps
    _replace(carry.results, steps)


def _carry_between_pieces(scan: nest.Scan, readings: Iterable[Reading]) -> None:
    """Each loop that needs the scan runs it again. A piece is scanned alone, so its errors stay small."""
    build, dtype, rows = NestBuilder(scan), dtype_of(scan.result), axes_of(scan.result) - {scan.along}
    start = scan.start or build.broadcast(build.constant(identity(scan.function, dtype), dtype), rows)
    so_far = _new_state(build, start, scan.result, f"running_{scan.function}")
    whole = build.map(COMBINERS[scan.function], build.scan(scan.function, scan.input, scan.along), so_far)
    last = build.value(nest.Part, dtype, rows, whole, index=tile.LAST)
    _replace(scan.results, [whole])
    for reading in readings:
        reading.inputs = [whole if value is scan.result else value for value in reading.inputs]
        if whole in needed_for(reading.inputs, operands_in_loop):
            reading.state.append(so_far)
            reading.initial.append(start)
            reading.updated.append(last)


def _add_up_pieces(search: nest.Search, reading: Reading) -> None:
    """A value's place in a table is the sum of its places in the pieces."""
    build = NestBuilder(search)
    none = build.broadcast(build.constant(0, "i32"), axes_of(search.result))
    so_far = _new_state(build, none, search.result, "running_place")
    reading.state.append(so_far)
    reading.initial.append(none)
    reading.updated.append(build.map("add", so_far, build.copy(search, {}).result))
    reading.inputs += search.words
    _replace(search.results, [so_far])


def _new_state(build: NestBuilder, initial: SSAValue, like: SSAValue, name: str) -> SSAValue:
    """The argument of a carry that is never run itself: the loop over pieces takes its place."""
    state = build.add(nest.Carry(initial, type=type_of(like), along="")).body.insert_arg(like.type, 0)
    state.name_hint = name
    return state


def operands_in_loop(value: SSAValue) -> Sequence[SSAValue]:
    """A loop's state is a region's argument, and has none."""
    return inputs_of(value.owner) if isinstance(value.owner, Op) else ()


def _replace(old: Sequence[SSAValue], new: Sequence[SSAValue]) -> None:
    for result, value in zip(old, new, strict=True):
        value.name_hint = value.name_hint or result.name_hint
        result.replace_all_uses_with(value)
