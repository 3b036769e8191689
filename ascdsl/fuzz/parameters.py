"""Random statements with optional tensors and i64 scalars, and a choice of absent and strided tensors."""

from collections.abc import Callable
from dataclasses import replace
from random import Random

from ascdsl.dialects.base import Shape
from ascdsl.dtypes import FLOATS
from ascdsl.fuzz.case import Case, Value
from ascdsl.fuzz.draft import Draft


def _optional_input(d: Draft, shape: Shape) -> Value:
    """No other statement reads it."""
    d.inputs.append(value := Value(f"x{len(d.inputs)}", d.dtype(FLOATS), shape, optional=True))
    return value


def optional_operand(d: Draft) -> None:
    x = d.value(FLOATS, min_rank=1)
    other = _optional_input(d, d.thinned(x.shape)).name
    forms = (
        f"shifted({x.name}, {other})",
        f"rms_norm({x.name}, gamma={other})",
        f"layer_norm({x.name}, beta={other})",
        f"clamp({x.name} * 1.0, {other}, None)",
    )
    d.let(d.random.choice(forms), "f32", x.shape)


def optional_inout(d: Draft) -> None:
    x = d.value(FLOATS)
    name = (state := _optional_input(d, x.shape)).name
    d.add((state,), f"if {name} != None {{ {name} = {name} * 0.5 + {x.name} }}", stores=True)


def wide_scalar(d: Draft) -> None:
    x, n = d.value(("i32", "i64")), d.parameter("i64", d.random.choice(("-3", "0x123456789A", "-(2 ** 62)")))
    d.let(d.random.choice((f"{x.name} + {n}", f"maximum({x.name}, {n})", f"{x.name} * {n}")), "i64", x.shape)


def with_layouts(case: Case, random: Random) -> Case:
    """Half of the optional tensors are absent, and a quarter of the programs have strided ones."""
    stored = (result for statement in case.statements if statement.stores for result in statement.results)
    names = list(dict.fromkeys(value.name for value in (*case.inputs, *stored)))
    share = random.choice((0.5, 1)) if random.random() < 0.25 else 0
    return replace(
        case,
        strided=frozenset(name for name in names if random.random() < share),
        absent=frozenset(value.name for value in case.inputs if value.optional and random.random() < 0.5),
    )


STATEMENTS: dict[Callable[[Draft], None], float] = {optional_operand: 3, optional_inout: 1, wide_scalar: 1}
