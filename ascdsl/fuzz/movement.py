"""Random statements that move elements: views, indexing and stores."""

from collections.abc import Callable

from ascdsl.dialects.base import Shape
from ascdsl.dtypes import FLOATS, LANGUAGE_TYPES
from ascdsl.fuzz.case import Value
from ascdsl.fuzz.draft import FEW_STORED_ROWS, INTEGERS, MAX_RANK, NUMBERS, Draft
from ascdsl.symbolic import expr
from ascdsl.symbolic.expr import Int


def with_extents(shape: Shape, axis: int, *extents: Int) -> Shape:
    return (*shape[:axis], *extents, *shape[axis + 1 :])


def any_axis(d: Draft, shape: Shape) -> int:
    return len(shape) - 1 if d.chance(0.5) else d.random.randrange(len(shape))


def subscript(x: Value, axis: int, text: str) -> str:
    return f"{x.name}[{'..., ' if 0 < axis == len(x.shape) - 1 else ':, ' * axis}{text}]"


def part_of(d: Draft, extent: Int) -> Int:
    """A number from 0 to the extent."""
    if isinstance(extent, int):
        return d.random.randint(0, extent)
    terms = list(expr.polynomial(extent).items())
    monomial, factor = d.random.choice(terms)
    if expr.nonnegative(extent) and (len(terms) > 1 or factor > 1):
        return expr.from_polynomial({monomial: d.random.randint(1, max(1, factor - 1))})
    part = d.dimension() if d.chance(0.5) else d.random.choice((1, 1, 2, 8))
    d.require(expr.le(part, extent))
    return part


def sliced(d: Draft) -> None:
    x = d.value(LANGUAGE_TYPES, min_rank=1)
    axis = any_axis(d, x.shape)
    extent = x.shape[axis]
    if d.chance(0.3):
        start = d.random.randint(0, 1)
        text, count = f"{start or ''}::2", (extent - start + 1) // 2
    else:
        part = part_of(d, extent)
        forms = [(f":{d.text(part)}", part), (f"{d.text(part)}:", extent - part)]
        if isinstance(part, int) and part:
            forms += [(f":-{part}", extent - part), (f"-{part}:", part)]
        elif not isinstance(part, int) and d.chance(0.3):
            d.require(expr.lt(1, part))
            forms = [(f":-({d.text(part)} - 1)", extent - part + 1), (f"-({d.text(part)} - 1):", part - 1)]
        text, count = d.random.choice(forms)
    d.let(subscript(x, axis, text), x.dtype, with_extents(x.shape, axis, count))


def halves(d: Draft) -> None:
    """Two parts of one axis meet, as in a gated unit or a rotary embedding."""
    x = d.pick(NUMBERS, lambda shape: bool(shape) and expr.multiple_of(shape[-1], 2))
    x = x or d.new_input(d.dtype(FLOATS), (*d.value(LANGUAGE_TYPES).shape[:-1], 2 * d.dimension()))
    axis = len(x.shape) - 1
    half = x.shape[axis] // 2
    parts = d.random.choice(((f":{d.text(half)}", f"{d.text(half)}:"), ("::2", "1::2")))
    a, b = (d.let(subscript(x, axis, part), x.dtype, with_extents(x.shape, axis, half)) for part in parts)
    d.let(f"tanh({a.name}) * {b.name}", "f32", a.shape)


def indexed(d: Draft) -> None:
    x = d.value(LANGUAGE_TYPES, min_rank=1)
    axis, position = d.random.randrange(len(x.shape)), d.random.choice((0, 0, 1, -1))
    d.require(expr.lt(max(position, 0), x.shape[axis]))
    if not isinstance(d.conditions[-1], int) or d.conditions[-1]:
        text = d.parameter("i32", "1") if position == 1 and d.chance(0.5) else str(position)
        d.let(subscript(x, axis, text), x.dtype, with_extents(x.shape, axis))
    d.conditions = []


def new_axis(d: Draft) -> None:
    x = d.value(LANGUAGE_TYPES, max_rank=MAX_RANK - 1)
    axis = d.random.randint(0, len(x.shape))
    d.let(f"{x.name}[{':, ' * axis}None]", x.dtype, (*x.shape[:axis], 1, *x.shape[axis:]))


def reshaped(d: Draft) -> None:
    x = d.value(LANGUAGE_TYPES, min_rank=1, max_rank=MAX_RANK - 1)
    axis = d.random.randrange(len(x.shape))
    extent = x.shape[axis]
    candidates: list[Int] = [2, 4, 16]
    candidates += [atom for monomial in expr.polynomial(extent) for atom in monomial]
    factors = [f for f in candidates if f != extent and expr.divide(extent, f)[1] == 0]
    if factors and d.chance(0.8):
        factor = d.random.choice(factors)
        shape = with_extents(x.shape, axis, *d.random.sample([factor, expr.divide(extent, factor)[0]], 2))
    elif len(x.shape) > 1 and d.chance(0.15):
        shape = x.shape[::-1]  # the same size, cut up in an unrelated way
    else:
        axis = max(0, min(axis, len(x.shape) - 2))
        shape = (*x.shape[:axis], expr.product(x.shape[axis : axis + 2]), *x.shape[axis + 2 :])
    d.let(f"reshape({x.name}, {d.text(shape)})", x.dtype, shape)


def concatenated(d: Draft) -> None:
    x = d.value(LANGUAGE_TYPES, min_rank=1)
    axis, parts = any_axis(d, x.shape), [x]
    for _ in range(d.random.choice((1, 1, 1, 2))):
        shape = x.shape if d.chance(0.6) else with_extents(x.shape, axis, d.extent())
        parts.insert(
            d.random.randint(0, len(parts)), d.exactly(shape, FLOATS if x.dtype in FLOATS else (x.dtype,))
        )
    dtype = x.dtype if all(part.dtype == x.dtype for part in parts) else "f32"
    shape = with_extents(x.shape, axis, expr.total(part.shape[axis] for part in parts))
    d.let(f"concat([{', '.join(part.name for part in parts)}], axis={axis})", dtype, shape)


def rotated(d: Draft) -> None:
    """Parts whose extents are differences, often inside a further concat."""
    x = d.value(LANGUAGE_TYPES, min_rank=1)
    axis = any_axis(d, x.shape)
    cut = d.text(part_of(d, x.shape[axis]))
    parts = ", ".join(subscript(x, axis, part) for part in (f"{cut}:", f":{cut}"))
    d.let(f"concat([{parts}], axis={axis})", x.dtype, x.shape)
    if d.chance(0.6):
        concatenated(d)


def stacked(d: Draft) -> None:
    x = d.value(LANGUAGE_TYPES, max_rank=MAX_RANK - 1)
    parts = [x, *(d.exactly(x.shape, (x.dtype,)) for _ in range(d.random.choice((1, 1, 2))))]
    axis = len(x.shape) if d.chance(0.5) else d.random.randint(0, len(x.shape))
    shape = (*x.shape[:axis], len(parts), *x.shape[axis:])
    d.let(f"stack([{', '.join(part.name for part in parts)}], axis={axis})", x.dtype, shape)


def positions(d: Draft) -> None:
    x = d.value(NUMBERS, min_rank=1)
    axis = any_axis(d, x.shape)
    shape = (x.shape[axis], *(1 for _ in x.shape[axis + 1 :]))
    subscript = f"[:{', None' * (len(shape) - 1)}]" if len(shape) > 1 else ""
    place = d.let(f"iota({d.text(shape[0])}){subscript}", "i32", shape)
    form = d.random.choice(("{} + {}", f"where({{1}} < {d.operand(x.shape, INTEGERS).name}, {{0}}, 0)"))
    d.let(form.format(x.name, place.name), "f32" if x.dtype in FLOATS else "i32", x.shape)


def taken(d: Draft) -> None:
    like = d.value(LANGUAGE_TYPES, min_rank=1, max_rank=4)
    if d.chance(0.3):
        table, shape = like, d.shape(d.random.choice((0, 1, 1, 1, 2)))
    else:
        split = 1 if d.chance(0.8) else d.random.randint(0, len(like.shape))
        table, shape = d.new_input(like.dtype, (d.extent(), *like.shape[split:])), like.shape[:split]
    index = d.exactly(shape, ("i32", "i64") if d.chance(0.85) else INTEGERS)
    fill = d.scalar("f32" if table.dtype in FLOATS else "i32", depth=0)
    d.let(
        f"take({table.name}, {index.name}{f', fill={fill}' * d.chance(0.4)})",
        table.dtype,
        shape + table.shape[1:],
    )


def _storage_types(x: Value) -> tuple[str, ...]:
    if x.dtype in FLOATS:
        return FLOATS
    return {"bool": ("bool", "bool", "u8", "i32", "f16"), "i64": ("i64",)}.get(x.dtype, (*NUMBERS, "i64"))


def store(d: Draft, x: Value | None = None) -> None:
    """To an output, to an input in place, or to some rows of a cache."""
    x = x or d.value(LANGUAGE_TYPES)
    dtype = x.dtype if d.chance(0.4) else d.dtype(_storage_types(x))
    written = {result.name for each in d.statements if each.stores for result in each.results}
    inputs = [
        v
        for v in d.inputs
        if v.name not in written and not v.optional and v.shape == x.shape and v.dtype in _storage_types(x)
    ]
    if inputs and d.chance(0.25):
        target = d.random.choice(inputs)
        d.add((target,), f"{target.name} = {x.name}", stores=True)
    elif x.shape and d.chance(0.08):
        split = 1 if d.chance(0.8) else d.random.randint(0, len(x.shape))
        cache = d.new_input(dtype, (d.extent() if d.chance(0.6) else 17, *x.shape[split:]))
        slot = d.new_input(d.random.choice(("i32", "i64")), x.shape[:split])
        if d.chance(0.9):
            d.conditions.append(expr.le(expr.product(slot.shape), FEW_STORED_ROWS))
        d.add((cache,), f"{cache.name}[{slot.name}] = {x.name}", stores=True)
    else:
        stretched = (d.random.choice((8, 16, d.extent())) if e == 1 and d.chance(0.2) else e for e in x.shape)
        shape = tuple(stretched)
        target = Value(f"y{len(d.statements)}", dtype, shape, nz=len(shape) in (2, 3) and d.chance(0.06))
        d.add((target,), f"{target.name} = {x.name}", stores=True)
        d.values.append(target)


def unrelated(d: Draft) -> None:
    """An output that shares at most an extent with the others, and is padded in one way or another."""
    like = d.value(LANGUAGE_TYPES)
    x = d.new_input(like.dtype, (*like.shape[:1], *(d.random.choice((3, 5, 13)) for _ in range(2))))
    target = Value(f"y{len(d.statements)}", x.dtype, x.shape, nz=d.chance(0.5))
    d.add((target,), f"{target.name} = {x.name}", stores=True)
    d.values.remove(x)


STATEMENTS: dict[Callable[[Draft], object], float] = {
    sliced: 5, halves: 2, indexed: 1.5, new_axis: 1.5, reshaped: 4, concatenated: 3, stacked: 1.5,
    positions: 2.5, taken: 3, store: 5, rotated: 1.5, unrelated: 0.5,
}  # fmt: skip
