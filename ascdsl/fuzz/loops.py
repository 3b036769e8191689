"""Random `range` loops. Their bodies are made of the other modules' statements."""

from collections.abc import Callable, Sequence
from dataclasses import replace
from typing import NamedTuple

from ascdsl.dialects.base import Shape
from ascdsl.dialects.tensor import broadcast_shapes
from ascdsl.dtypes import FLOATS, LANGUAGE_TYPES
from ascdsl.fuzz import indexing, integers, maths, movement, products, scans, views
from ascdsl.fuzz.case import Value
from ascdsl.fuzz.draft import NUMBERS, Draft
from ascdsl.symbolic import expr
from ascdsl.symbolic.expr import Int

MOST_TRIPS = 9
_STORING = (
    movement.store,
    movement.unrelated,
    views.stored_in_part,
    views.stored_in_slices,
    indexing.updated,
)
_IN_BODY = {
    statement: weight * share
    for module, share in (
        (maths, 1),
        (integers, 0.3),
        (movement, 0.3),
        (views, 0.3),
        (indexing, 0.3),
        (scans, 0.6),
        (products, 0.3),
    )
    for statement, weight in module.STATEMENTS.items()
    if statement not in _STORING
}


class _Loop(NamedTuple):
    var: str
    extent: Int  # its variable stays below this
    is_full: bool  # and takes every value there


def looped(d: Draft, outer: Sequence[_Loop] = ()) -> None:
    carried = [_carried(d) for _ in range(d.random.choice((0, 1, 1, 1, 1, 2)))]
    visible, start = list(d.values), len(d.statements) + 1
    loops = [*outer, _open(d)]
    for value in carried or [d.value(NUMBERS, max_rank=3)]:
        d.let(f"{value.name} * 0.5 + {_by_trip(d, value.shape, loops)}", "f32", value.shape)
    for statement in d.random.choices(
        list(_IN_BODY), list(_IN_BODY.values()), k=d.random.choice((0, 1, 1, 2, 3))
    ):
        statement(d)
    if not outer and d.chance(0.15):
        looped(d, loops)
    following = [_following(d, value) for value in carried]
    if carried:
        d.add((), f"{', '.join(value.name for value in carried)} = {', '.join(following)}", stores=True)
    if not carried or d.chance(0.6):
        _store(d, d.random.choice([d.value(LANGUAGE_TYPES, max_rank=4), *carried]), loops)
    d.statements[start:] = [
        replace(s, text="    " + s.text.replace("\n", "\n    ")) for s in d.statements[start:]
    ]
    d.add((), "}", stores=True)
    d.values = visible


def _carried(d: Draft) -> Value:
    like = d.value(NUMBERS, max_rank=3)
    dtype = "f32" if d.chance(0.75) else d.dtype(LANGUAGE_TYPES)
    return d.let(
        f"{dtype}({like.name if d.chance(0.7) else f'zeros({d.text(like.shape)})'})", dtype, like.shape
    )


def _open(d: Draft) -> _Loop:
    extent = d.random.choice((d.dimension, d.dimension, lambda: d.dimension() % 6, lambda: 3))()
    var, stop = f"t{len(d.statements)}", d.text(extent)
    d.require(expr.le(extent, MOST_TRIPS))
    full, partial = (stop, stop, stop, stop, f"{stop} - 1, -1, -1"), (f"1, {stop}", f"0, {stop}, 2")
    d.add((), f"for {var} in range({(bounds := d.random.choice((*full, *partial)))}) {{", stores=True)
    return _Loop(var, extent, bounds in full)


def _spread(d: Draft, shape: Shape, loops: Sequence[_Loop]) -> tuple[Shape, list[str]]:
    """The shape with an axis for each loop, and the subscripts that take a trip's part of it."""
    extents, subscripts = list(shape), [":"] * len(shape)
    for loop in loops:
        axis = d.random.randint(0, len(extents) - (d.chance(0.8) and bool(extents)))
        extents.insert(axis, loop.extent)
        subscripts.insert(axis, loop.var)
    return tuple(extents), subscripts


def _by_trip(d: Draft, shape: Shape, loops: Sequence[_Loop]) -> str:
    """What broadcasts to this shape, and differs from trip to trip."""
    (t, extent, _), form = loops[-1], d.random.random()
    if form < 0.15:
        return d.random.choice((t, f"1 / ({t} + 1)", f"0.9 ** {t}", f"({t} % 2 == 0)", f"({t} * {t} // 3)"))
    thin = d.thinned(shape)
    if form < 0.3:
        table, index = d.new_input(d.main_float, (d.extent(), *thin)), d.new_input("i32", (extent,))
        return f"{table.name}[{index.name}[{t}]]"
    if form < 0.45:
        x = d.new_input(d.main_float, (extent, *thin)).name
        widths = ", ".join(["[1, 0]", *["[0, 0]"] * len(thin)])
        return d.random.choice(
            (f"sum({x}[:{t} + 1], axis=0)", f"{x}[{t} // 2]", f"pad({x}, [{widths}])[{t}]")
        )
    whole, subscripts = _spread(d, thin, loops[-d.random.randint(1, len(loops)) :])
    x = d.new_input(d.dtype(FLOATS), whole).name
    return f"{d.random.choice((x, x, x, f'tanh({x})', f'softmax({x} * 1.0)'))}[{', '.join(subscripts)}]"


def _following(d: Draft, carried: Value) -> str:
    name, shape = carried.name, carried.shape
    new = d.pick(NUMBERS, lambda other: broadcast_shapes([other, shape]) == shape) or carried
    forms = [name, name]
    if shape:
        axis = d.random.randrange(len(shape))
        forms += [f"{name} / (sum(abs({name} * 1.0), axis={axis}, keepdims=true) + 1)", f"{name}[::-1]"]
        if shape[0] in (2, 3, 4):
            forms += [f"concat([{name}[1:], {name}[:1]])"] * 4
    return f"{carried.dtype}({d.random.choice(forms)} * 0.5 + {new.name})"


def _store(d: Draft, value: Value, loops: Sequence[_Loop]) -> None:
    whole, subscripts = _spread(d, value.shape, loops)
    part, (t, extent, _), form = f"[{', '.join(subscripts)}]", loops[-1], d.random.random()
    if form < 0.6 and all(loop.is_full for loop in loops):
        target = Value(f"y{len(d.statements)}", value.dtype, whole)
        d.add((target,), f"{target.name}{part} = {value.name}", stores=True)
        return
    dtype, index = value.dtype if value.dtype in FLOATS else "f32", ""
    if form < 0.75:
        earlier = part.replace(t, f"{t} // 2") if d.chance(0.5) else part
        text = f"{{0}}{part} = {{0}}{earlier} + {value.name}"
    elif form < 0.85:
        whole, text = value.shape, f"{{0}} {d.random.choice(('=', '+='))} {value.name}"
    else:
        index = t if d.chance(0.3) else f"{d.new_input('i32', (extent,)).name}[{t}]"
        whole, text = (
            (d.extent(), *value.shape),
            f"{{0}}[{index}] {d.random.choice(('=', '=', '+=')) if index != t else '='} {value.name}",
        )
    target = d.new_input(dtype, whole)
    d.add((target,), text.format(target.name), stores=True)


def paged_state(d: Draft) -> None:
    """Each row of a batch starts from a row of a table, and stores one there on each trip."""
    like, visible = d.value(FLOATS, min_rank=1, max_rank=3), list(d.values)
    extent = d.dimension() % 4 + 1
    table = d.new_input(like.dtype, (d.extent(), *like.shape[1:]))
    slots = d.new_input(d.random.choice(("i32", "i64")), (like.shape[0], extent))
    d.inputs[-1] = replace(slots, distinct=d.chance(0.8))
    d.require(expr.le(like.shape[0], 500))
    state, t = d.let(f"f32({table.name}[{slots.name}[:, 0]])", "f32", like.shape), f"t{len(d.statements)}"
    loop = _Loop(t, extent, True)
    d.add((), f"for {t} in range({d.text(extent)}) {{", stores=True)
    d.add(
        (), f"    {state.name} = {state.name} * {like.name} + {_by_trip(d, like.shape, [loop])}", stores=True
    )
    d.add((table,), f"    {table.name}[{slots.name}[:, {t}]] = {state.name}", stores=True)
    d.add((), "}", stores=True)
    d.values = [*visible, state]


STATEMENTS: dict[Callable[[Draft], object], float] = {looped: 4, paged_state: 0.6}
