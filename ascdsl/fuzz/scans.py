"""Random statements that scan or search."""

from collections.abc import Callable

from ascdsl.builtins.scans import SCANS
from ascdsl.dtypes import FLOATS, LANGUAGE_TYPES
from ascdsl.fuzz.draft import INTEGERS, NUMBERS, Draft
from ascdsl.symbolic import expr

MOST_IN_ORDER = 2000  # elements; a scan that takes one position at a time takes the simulator long


def _axis(d: Draft, rank: int) -> str:
    return f", axis={d.random.randrange(-rank, rank)}" * d.chance(0.6)


def scan(d: Draft) -> None:
    x, name = d.value(LANGUAGE_TYPES, min_rank=1), d.random.choice((*SCANS, "cumsum", "cumsum"))
    operand = x.name
    if name == "cumprod" and x.dtype != "bool" and d.chance(0.8):  # most long products are 0 or infinite
        operand = f"1 + tanh({x.name}) / 64" if x.dtype in FLOATS else f"{x.name} | 1"
    if x.dtype == "i64" and name != "cumsum":
        d.require(expr.le(expr.product(x.shape), MOST_IN_ORDER))
    is_kept = x.dtype == "i64" or (x.dtype in ("u8", "bool") and name in ("cummax", "cummin"))
    dtype = x.dtype if is_kept else "f32" if x.dtype in FLOATS else "i32"
    d.let(f"{name}({operand}{_axis(d, len(x.shape))})", dtype, x.shape)


def exact_cumsum(d: Draft) -> None:
    x = d.value((*INTEGERS, "bool"), min_rank=1)
    terms = f"{x.name} * 16777213" if d.chance(0.5) else x.name
    d.let(f"i64(cumsum({terms}{_axis(d, len(x.shape))}))", "i64", x.shape)


def search(d: Draft) -> None:
    """In an input, which `diff` draws in ascending order, or in a table that a scan makes ascend."""
    values = d.value(among := d.random.choice((FLOATS, FLOATS, (*INTEGERS, "i64"), ("i32", "i64"), NUMBERS)))
    if d.chance(0.6):
        table = d.new_input(d.dtype(among), d.shape(1)).name
    else:
        terms = d.value(tuple(dtype for dtype in among if dtype != "i64"), min_rank=1, max_rank=1).name
        table = d.random.choice((f"cummax({terms})", f"cumsum(abs(i8({terms})))"))
    sought, shape = (values.name, values.shape) if d.chance(0.9) else (d.scalar("i32"), ())
    d.let(f"searchsorted({table}, {sought}{', right=true' * d.chance(0.5)})", "i32", shape)


STATEMENTS: dict[Callable[[Draft], object], float] = {scan: 5, exact_cumsum: 0.7, search: 1.5}
