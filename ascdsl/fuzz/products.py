"""Random matrix products, with each operand in any of the forms that the cube cores treat apart."""

from collections.abc import Callable

from ascdsl.dialects.base import Shape
from ascdsl.dialects.tensor import broadcast_shapes
from ascdsl.dtypes import FLOATS, SUMMED_IN
from ascdsl.fuzz.case import Value
from ascdsl.fuzz.draft import NUMBERS, Draft
from ascdsl.grammar.products import MOST_I8_TERMS
from ascdsl.symbolic import expr
from ascdsl.symbolic.expr import Int

MOST_WORK = 1 << 27  # multiplications, with each side padded as the cube core pads it
MOST_MATRICES = 300  # in a batch; the simulator runs each one's instructions


def _first_operand(d: Draft, min_rank: int) -> tuple[Value, str, str]:
    """A value so far, its text in a type that a product takes, and that type."""
    x = d.value(NUMBERS if d.chance(0.25) else FLOATS, min_rank=min_rank, max_rank=4)
    dtype = x.dtype if x.dtype in SUMMED_IN and d.chance(0.7) else d.dtype(tuple(SUMMED_IN))
    return x, f"{dtype}({x.name})", dtype


def _limit(d: Draft, dtype: str, batch: Shape, rows: Int, columns: Int, depth: Int) -> None:
    d.require(expr.le(expr.product((*batch, *(n + 15 for n in (rows, columns, depth)))), MOST_WORK))
    d.require(expr.le(expr.product(batch), MOST_MATRICES))
    if dtype == "i8":
        d.require(expr.le(depth, MOST_I8_TERMS))


def _new_operand(d: Draft, dtype: str, shape: Shape) -> str:
    form = d.random.random()
    if len(shape) > 1 and d.chance(0.35):
        return f"swapaxes({_new_operand(d, dtype, (*shape[:-2], shape[-1], shape[-2]))}, -1, -2)"
    if form < 0.25 and dtype != "i8":  # quantised weights
        weights, scales = d.new_input("i8", shape), d.new_input(d.dtype(FLOATS), d.thinned(shape))
        return f"{dtype}({weights.name} * {scales.name})"
    if form < 0.35:
        step = d.random.choice((1, 1, 2))
        wider = d.new_input(dtype, (*shape[:-1], step * shape[-1] + 3))
        return f"{wider.name}[..., 3::{step}]"
    return d.new_input(dtype, shape, nz=len(shape) > 1 and form > 0.85).name


def matmul(d: Draft) -> None:
    x, text, dtype = _first_operand(d, 1)
    batch, is_left = x.shape[:-2], d.chance(0.75)
    depth = x.shape[-1 if is_left or len(x.shape) == 1 else -2]
    own = x.shape[-2:][:-1] if is_left else x.shape[-2:][1:]
    if len(x.shape) > 1 and d.chance(0.12):
        other, kept = f"swapaxes({text}, -1, -2)", own
    else:
        kept = () if d.chance(0.08) else (d.extent(),)
        theirs = (
            (d.thinned(batch) if batch or d.chance(0.9) else d.shape(1)) if kept and d.chance(0.6) else ()
        )
        other = _new_operand(d, dtype, (*theirs, depth, *kept) if is_left else (*theirs, *kept, depth))
        batch = broadcast_shapes([batch, theirs]) or ()
    _limit(d, dtype, batch, expr.product(own), expr.product(kept), depth)
    shape = (*batch, *own, *kept) if is_left else (*batch, *kept, *own)
    formula = f"{text} @ {other}" if is_left else f"{other} @ {text}"
    if shape and dtype != "i8" and d.chance(0.3):
        bias = (*d.thinned(shape[:-2]), 1, shape[-1]) if len(shape) > 2 and d.chance(0.5) else shape[-1:]
        formula += f" + {d.new_input(d.dtype(FLOATS), bias).name}"
    d.let(formula, SUMMED_IN[dtype], shape)


def einsum(d: Draft) -> None:
    x, text, dtype = _first_operand(d, 2)
    first = "abcd"[: len(x.shape)]
    extents = dict(zip(first, x.shape, strict=True)) | {
        label: d.extent() for label in "pq"[: d.random.randint(0, 2)]
    }
    roles = {
        label: d.random.choice(("summed", "both", "own")) if label in first else "new" for label in extents
    }
    second, result = ([label for label in extents if roles[label] != absent] for absent in ("own", "summed"))
    if not second:
        return
    for labels in (second, result):
        if d.chance(0.6):
            d.random.shuffle(labels)
    other = _new_operand(d, dtype, tuple(map(extents.__getitem__, second)))
    sides = [[label for label in result if roles[label] == role][-1:] for role in ("own", "new")]
    batch = tuple(extents[label] for label in result if [label] not in sides)
    depth = expr.product(extents[label] for label in first if roles[label] == "summed")
    rows, columns = (expr.product(map(extents.__getitem__, side)) for side in sides)
    _limit(d, dtype, batch, rows, columns, depth)
    equation = f"{first},{''.join(second)}->{''.join(result)}"
    d.let(f'einsum("{equation}", {text}, {other})', SUMMED_IN[dtype], tuple(map(extents.__getitem__, result)))


STATEMENTS: dict[Callable[[Draft], object], float] = {matmul: 7, einsum: 1.5}
