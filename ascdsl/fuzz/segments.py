"""Random loops over segments. Their bodies are made of the other modules' statements."""

from collections.abc import Callable
from dataclasses import replace

from ascdsl.dialects.base import Shape
from ascdsl.dtypes import FLOATS, LANGUAGE_TYPES
from ascdsl.fuzz import indexing, integers, maths, movement, products, scans, views
from ascdsl.fuzz.case import Value
from ascdsl.fuzz.draft import NUMBERS, Draft
from ascdsl.fuzz.movement import subscript, with_extents
from ascdsl.symbolic import expr
from ascdsl.symbolic.expr import Int

MOST_LOOPS, MOST_SEGMENTS = 2, 100  # the simulator runs each segment's instructions
_LEFT_OUT = (
    *(movement.store, movement.unrelated, views.stored_in_part, views.stored_in_slices),
    *(indexing.updated, indexing.scattered, movement.reshaped, scans.search),
)
_REDUCING = (maths.reduction, integers.wide_reduction, products.matmul)  # which take an empty segment too
_IN_BODY = {
    statement: weight
    for module in (maths, integers, movement, views, indexing, scans)
    for statement, weight in module.STATEMENTS.items()
    if statement not in _LEFT_OUT
}


class _UnfitError(Exception):
    """The statement under way is one that the language refuses in a loop over segments."""


class _Body(Draft):
    """The draft as a loop's body sees it. `length` is an extent that only the cores know."""

    def __init__(self, outer: Draft, limit: Int, count: Int) -> None:
        vars(self).update(vars(outer), values=list(outer.values), conditions=[])
        self.limit, self.count = limit, count
        self.number, self.rows = f"e{len(self.statements)}", f"rows{len(self.statements)}"
        self.length = expr.symbol(f"len({self.rows})")
        self.may_be_empty = False

    def ragged(self, shape: Shape) -> list[int]:
        return [axis for axis, extent in enumerate(shape) if self.with_length(extent, 0) != extent]

    def with_length(self, extent: Int, length: Int) -> Int:
        return expr.substitute(extent, {self.text(self.length): length})

    def require(self, condition: Int) -> None:
        if self.ragged((condition,)) and not self.may_be_empty:
            raise _UnfitError
        super().require(self.with_length(condition, 1))

    def let(self, text: str, dtype: str, shape: Shape) -> Value:
        if dtype == "i64" and text.startswith(("prod", "cumprod", "cummax", "cummin")):
            raise _UnfitError
        return super().let(text, dtype, shape)

    def parameter_tensor(self, dtype: str, shape: Shape) -> Value:
        self.inputs.append(value := Value(f"x{len(self.inputs)}", dtype, shape))
        return value

    def new_input(self, dtype: str, shape: Shape, nz: bool = False) -> Value:
        """Or the segment's part of one."""
        if not (axes := self.ragged(shape)):
            if self.chance(0.4):
                return super().new_input(dtype, shape, nz)
            table = self.parameter_tensor(dtype, (self.count, *shape))
            return self.let(f"{table.name}[{self.number}]", dtype, shape)
        if [shape[axis] for axis in axes] != [self.length]:
            raise _UnfitError
        whole = self.parameter_tensor(dtype, with_extents(shape, axes[0], self.limit))
        return self.let(subscript(whole, axes[0], self.rows), dtype, shape)

    def attempt(self, statement: Callable[["_Body"], object]) -> None:
        before = list(self.values)
        self.may_be_empty = statement in _REDUCING
        try:
            statement(self)
        except _UnfitError:
            self.values, self.conditions = before, []

    def of_all_segments(self, value: Value) -> Value:
        """For the choice of sizes."""
        shape = tuple(self.with_length(extent, self.limit) for extent in value.shape)
        return replace(value, shape=shape if self.ragged(value.shape) else (self.count, *shape))


def _offsets(d: Draft) -> tuple[str, Int]:
    """And how many segments they make."""
    dtype, form = d.random.choice(("i32", "i32", "i64")), d.random.random()
    count: Int = 1 if form < 0.15 else d.dimension() if d.chance(0.8) else d.random.choice((1, 2, 5))
    d.require(expr.le(count, MOST_SEGMENTS))
    text, shape = (
        ("stack([0, {}])", ())
        if form < 0.15
        else ("{}", (count + 1,))
        if form < 0.7
        else (d.random.choice(("pad({}, [[1, 0]])", "cumsum(pad({}, [[1, 0]]))")), (count,))
    )
    d.inputs.append(given := Value(f"x{len(d.inputs)}", dtype, shape))
    return text.format(given.name), count


def segmented(d: Draft) -> None:
    if sum("segments(" in statement.text for statement in d.statements) == MOST_LOOPS:
        return
    x = d.value(LANGUAGE_TYPES if d.chance(0.2) else FLOATS, min_rank=1, max_rank=3)
    axis = 0 if d.chance(0.8) else d.random.randrange(len(x.shape))
    offsets, count = _offsets(d)
    body = _Body(d, x.shape[axis], count)
    own = Value(f"v{len(d.statements)}", x.dtype, with_extents(x.shape, axis, body.length))
    header = f"for {body.number}, {body.rows} in segments({offsets}) {{"
    d.add((), f"{header}\n        {own.name} = {subscript(x, axis, body.rows)}", stores=True)
    body.values.append(own)
    start, choices = len(d.statements), _IN_BODY | _OF_SEGMENTS
    for statement in d.random.choices(list(choices), list(choices.values()), k=d.random.randint(0, 4)):
        body.attempt(statement)
    last = body.values[-1]
    for value in (last, d.random.choice(body.values))[: 1 + d.chance(0.3)]:
        _store(body, value)
    d.statements[start:] = [
        replace(
            s,
            text="    " + s.text,
            results=s.results if s.stores else tuple(map(body.of_all_segments, s.results)),
        )
        for s in d.statements[start:]
    ]
    d.add((), "}", stores=True)


def _store(d: _Body, value: Value) -> None:
    axes = d.ragged(value.shape)
    if axes and [value.shape[axis] for axis in axes] != [d.length]:
        kept = tuple(extent for axis, extent in enumerate(value.shape) if axis not in axes)
        value, axes = d.let(f"sum({value.name} * 1.0, axis={tuple(axes)})", "f32", kept), []
    if axes:
        axis, part, shape = axes[0], d.rows, with_extents(value.shape, axes[0], d.limit)
    else:
        axis = 0 if d.chance(0.8) else len(value.shape)
        part, shape = d.number, (*value.shape[:axis], d.count, *value.shape[axis:])
    if d.chance(0.55):
        target = Value(f"y{len(d.statements)}", value.dtype, shape)
        d.add((target,), f"{subscript(target, axis, part)} = {value.name}", stores=True)
        return
    if not axes and d.chance(0.5):
        index = d.parameter_tensor(d.random.choice(("i32", "i64")), (d.count,))
        axis, part, shape = 0, f"{index.name}[{d.number}]", (d.extent(), *value.shape)
    place = subscript(target := d.parameter_tensor(value.dtype, shape), axis, part)
    old = f"{place} + " * (value.dtype in FLOATS and d.chance(0.5))
    d.add((target,), f"{place} = {old}{value.name}", stores=True)


def _reshaped(d: _Body) -> None:
    """With the rows in front, before and after."""
    others = [value for value in d.values if any(d.ragged(value.shape))]
    d.values = [value for value in d.values if value not in others]
    movement.reshaped(d)
    if any(d.ragged(d.values[-1].shape)):
        raise _UnfitError
    d.values[:0] = others


def _own_rows(d: _Body) -> tuple[Value, int]:
    """A number that has the segment's rows, and their axis."""
    x = d.pick(NUMBERS, lambda shape: [shape[axis] for axis in d.ragged(shape)] == [d.length])
    if x is None:
        raise _UnfitError
    return x, x.shape.index(d.length)


def _with_numbers(d: _Body) -> None:
    x, axis = _own_rows(d)
    e, n = d.number, d.text(d.length)
    place = f"iota({n})[:{', None' * (len(x.shape) - 1 - axis)}]"
    number = d.random.choice((e, n, f"1 / ({n} + 1)", f"({e} % 3 == 0)", place, f"({place} < {n} // 2)"))
    d.let(f"{x.name} * 0.5 + {number}", "f32", x.shape)


def _along_rows(d: _Body) -> None:
    x, axis = _own_rows(d)
    if d.chance(0.5):
        d.let(
            f"{d.random.choice(('cumsum', 'cummax', 'softmax'))}({x.name} * 1.0, axis={axis})", "f32", x.shape
        )
    else:
        text = f"{d.random.choice(('sum', 'max', 'mean'))}({x.name} * 1.0, axis={axis})"
        d.let(text, "f32", with_extents(x.shape, axis))


def _after_state(d: _Body) -> None:
    """A causal stencil, or the last rows."""
    (x, axis), taps = _own_rows(d), d.random.randint(1, 3)
    state, n = d.new_input(x.dtype, with_extents(x.shape, axis, taps)), d.text(d.length)
    text = f"concat([{state.name}, {x.name}], axis={axis})"
    both = d.let(text, x.dtype, with_extents(x.shape, axis, d.length + taps))
    if d.chance(0.7):
        d.let(f"{subscript(both, axis, f':{n}')} * 0.5 + {subscript(both, axis, f'{taps}:')}", "f32", x.shape)
    else:
        d.let(subscript(both, axis, f"{n}:"), x.dtype, state.shape)


def _run_of_rows(d: _Body) -> None:
    x, axis = _own_rows(d)
    table = d.parameter_tensor(x.dtype, with_extents(x.shape, axis, d.extent()))
    first = d.parameter_tensor(d.random.choice(("i32", "i64")), (d.count,))
    index = f"i32({first.name}[{d.number}]) + iota({d.text(d.length)})"
    d.let(f"take({table.name}, {index}, axis={axis})", x.dtype, x.shape)


def _by_adapter(d: _Body) -> None:
    """A product with the matrix that an index names for the segment."""
    x, axis = _own_rows(d)
    if axis == len(x.shape) - 1:
        raise _UnfitError
    dtype, columns = d.dtype(FLOATS), d.random.choice((4, 16, 24))
    table = d.parameter_tensor(dtype, (d.random.choice((1, 3)), x.shape[-1], columns))
    index = d.parameter_tensor(d.random.choice(("i32", "i64")), (d.count,))
    d.require(expr.le(expr.product(x.shape[:-2]) * d.count, products.MOST_MATRICES))
    d.let(f"{dtype}({x.name}) @ {table.name}[{index.name}[{d.number}]]", "f32", (*x.shape[:-1], columns))


_OF_SEGMENTS: dict[Callable[[_Body], object], float] = {
    _reshaped: 6, _with_numbers: 20, _along_rows: 35, _after_state: 20, _run_of_rows: 10,
    products.matmul: 30, _by_adapter: 6,
}  # fmt: skip
STATEMENTS: dict[Callable[[Draft], object], float] = {segmented: 4}
