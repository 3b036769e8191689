"""Random statements that transpose, step through, pad or stretch a value, and stores to slices."""

from collections.abc import Callable

from ascdsl.analysis.regions import count_between
from ascdsl.dtypes import FLOATS, LANGUAGE_TYPES
from ascdsl.fuzz.case import Value
from ascdsl.fuzz.draft import MAX_RANK, NUMBERS, Draft
from ascdsl.fuzz.movement import any_axis, part_of, subscript, with_extents
from ascdsl.symbolic import expr
from ascdsl.symbolic.expr import Int


def transposed(d: Draft) -> None:
    x = d.value(LANGUAGE_TYPES, min_rank=2)
    order, form = list(range(len(x.shape))), d.random.random()
    if form < 0.4:
        a, b = d.random.sample(order, 2)
        order[a], order[b] = b, a
        text = f"swapaxes({x.name}, {a}, {b - len(order)})"
    elif form < 0.6:
        order.reverse()
        text = f"transpose({x.name})"
    else:
        d.random.shuffle(order)
        text = f"transpose({x.name}, {order})"
    d.let(text, x.dtype, tuple(x.shape[axis] for axis in order))


def _stepping(d: Draft, extent: Int) -> tuple[str, Int]:
    """A slice with a step, and its count."""
    step: Int = d.dimension() if d.chance(0.2) else d.random.choice((1, 1, 1, 2, 3, 3, 4, 17))
    d.require(expr.lt(0, step))
    skipped = part_of(d, extent) if d.chance(0.3) else 0
    count = count_between(skipped, extent, step)
    if step == 1 or (isinstance(step, int) and d.chance(0.3)):
        return f"{f'-({d.text(skipped)} + 1)' * (skipped != 0)}::-{step}", count
    return f"{d.text(skipped) * (skipped != 0)}::{d.text(step)}", count


def stepped(d: Draft) -> None:
    x = d.value(LANGUAGE_TYPES, min_rank=1)
    axis = any_axis(d, x.shape)
    text, count = _stepping(d, x.shape[axis])
    d.let(subscript(x, axis, text), x.dtype, with_extents(x.shape, axis, count))


def _fill(d: Draft, dtype: str) -> str:
    return d.scalar("f32" if dtype in FLOATS else "bool" if dtype == "bool" else "i32", depth=0)


def padded(d: Draft) -> None:
    x = d.value(LANGUAGE_TYPES, min_rank=1)
    axes = {any_axis(d, x.shape) for _ in range(2)}

    def width() -> Int:
        return d.dimension() if d.chance(0.1) else d.random.choice((0, 1, 1, 2, 3, 8, 40))

    widths = [(width(), width()) if axis in axes else (0, 0) for axis in range(len(x.shape))]
    shape = tuple(extent + expr.total(pair) for extent, pair in zip(x.shape, widths, strict=True))
    value = f", value={_fill(d, x.dtype)}" if d.chance(0.5) else ""
    d.let(f"pad({x.name}, [{', '.join(map(d.text, widths))}]{value})", x.dtype, shape)


def stencil(d: Draft) -> None:
    x = d.value(NUMBERS, min_rank=1)
    axis = any_axis(d, x.shape)
    widths = [[int(each == axis)] * 2 for each in range(len(x.shape))]
    wide = d.let(f"pad({x.name}, {widths})", x.dtype, with_extents(x.shape, axis, x.shape[axis] + 2))
    taps = (subscript(wide, axis, part) for part in (":-2", "1:-1", "2:"))
    d.let("0.5 * {} + {} - {}".format(*taps), "f32", x.shape)


def stretched(d: Draft) -> None:
    x = d.value(LANGUAGE_TYPES, max_rank=MAX_RANK - 1)
    shape = tuple(d.extent() if extent == 1 else extent for extent in (*[1] * d.chance(0.6), *x.shape))
    d.let(f"broadcast_to({x.name}, {d.text(shape)})", x.dtype, shape)


def _source(d: Draft, like: Value, axis: int, count: Int) -> str:
    """Something to store to a slice with this count."""
    shape = with_extents(like.shape, axis, count)
    return _fill(d, like.dtype) if d.chance(0.2) else d.partner(shape, (like.dtype,)).name


def stored_in_part(d: Draft) -> None:
    """To one or two slices of an inout, which later statements may read."""
    like = d.value(LANGUAGE_TYPES, min_rank=1)
    target = d.new_input(like.dtype, like.shape)
    for turn in range(d.random.choice((1, 1, 2))):
        axis = any_axis(d, like.shape)
        text, count = _stepping(d, like.shape[axis])
        if d.chance(0.6):
            cut = part_of(d, like.shape[axis])
            text, count = d.random.choice(
                ((f":{d.text(cut)}", cut), (f"{d.text(cut)}:", like.shape[axis] - cut))
            )
        if (is_whole := count == like.shape[axis]) and turn:  # a store to all of it must be the only one
            d.conditions = []
            return
        value = subscript(like, axis, text) if d.chance(0.5) else _source(d, like, axis, count)
        sign = "+=" if like.dtype in NUMBERS and d.chance(0.3) else "="
        d.add((target,), f"{subscript(target, axis, text)} {sign} {value}", stores=True)
        if is_whole:
            return


def stored_in_slices(d: Draft) -> None:
    """They are one statement, since no smaller program may lack one of them."""
    x = d.value(LANGUAGE_TYPES, min_rank=1)
    axis = any_axis(d, x.shape)
    target, extent = Value(f"y{len(d.statements)}", x.dtype, x.shape), x.shape[axis]
    if d.chance(0.7):
        cut = part_of(d, extent)
        slices = [(f":{d.text(cut)}", cut), (f"{d.text(cut)}:", extent - cut)]
    else:
        step = d.random.choice((2, 3))
        d.require(expr.le(step, extent))
        slices = [(f"{start}::{step}", count_between(start, extent, step)) for start in range(step)]
    if 0 in d.conditions or any(count in (0, extent) for _, count in slices):
        d.conditions = []
        return
    values = [subscript(x, axis, slices[0][0]), *(_source(d, x, axis, count) for _, count in slices[1:])]
    stores = [
        f"{subscript(target, axis, text)} = {value}" for (text, _), value in zip(slices, values, strict=True)
    ]
    d.add((target,), "; ".join(d.random.sample(stores, len(stores))), stores=True)
    d.values.append(target)


STATEMENTS: dict[Callable[[Draft], object], float] = {
    transposed: 3, stepped: 3, padded: 2, stencil: 0.5, stretched: 0.7, stored_in_part: 1.2,
    stored_in_slices: 1,
}  # fmt: skip
