"""Random statements that scan."""

from collections.abc import Callable

from ascdsl.builtins.scans import SCANS
from ascdsl.dtypes import FLOATS, LANGUAGE_TYPES
from ascdsl.fuzz.draft import INTEGERS, Draft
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


STATEMENTS: dict[Callable[[Draft], object], float] = {scan: 5, exact_cumsum: 0.7}
