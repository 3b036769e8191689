"""Random statements that divide and shift integers, or compute in 64 bits."""

from collections.abc import Callable

from ascdsl.dtypes import FLOATS, INTEGERS
from ascdsl.fuzz.case import Value
from ascdsl.fuzz.draft import Draft
from ascdsl.symbolic import expr

_DIVISORS = ("1", "2", "7", "(-7)", "128", "656", "100003", "2147483647", "(-2147483648)")
_LONG_CONSTANTS = ("4294967296", "10000000019", "(-6364136223846793005)")
_COUNTS = ("0", "1", "5", "31", "32", "45", "64", "(-1)")
_OPERATIONS = (
    "{} + {}",
    "{} - {}",
    "{} * {}",
    "{} & {}",
    "{} | ~{}",
    "maximum({}, {})",
    "minimum({}, abs({}))",
)


def _integer(d: Draft, wide: float, min_rank: int = 0) -> Value:
    """`wide` is the chance of an i64."""
    if not d.chance(wide):
        return d.value(INTEGERS[:-1], min_rank)
    x = d.value(("i64",) if d.chance(0.6) else INTEGERS, min_rank)
    return x if x.dtype == "i64" else d.let(f"i64({x.name})", "i64", x.shape)


def _other(d: Draft, x: Value, constants: tuple[str, ...]) -> Value:
    """A tensor, a literal or a run-time scalar to go with `x`."""
    if d.chance(0.5):
        return d.partner(x.shape, (*INTEGERS, x.dtype, x.dtype))
    if x.dtype == "i64" and d.chance(0.3):
        return Value(d.random.choice(_LONG_CONSTANTS), "i64", ())
    literal = d.random.choice(constants)
    return Value(d.parameter("i32", literal) if d.chance(0.4) else literal, "i32", ())


def _let(d: Draft, form: str, x: Value, other: Value) -> None:
    d.let(form.format(x.name, other.name), "i64" if "i64" in (x.dtype, other.dtype) else "i32", x.shape)


def division(d: Draft) -> None:
    x = _integer(d, 0.25)
    _let(d, d.random.choice(("{} // {}", "{} % {}")), x, _other(d, x, _DIVISORS))


def bits(d: Draft) -> None:
    x = _integer(d, 0.3)
    form = d.random.choice(
        ("{} << {}", "{} >> {}", "{} << ({} & 31)", "{} >> {} % 64", "{1} >> {0}", "{} ^ {}")
    )
    _let(d, form, x, _other(d, x, _COUNTS))


def wide_arithmetic(d: Draft) -> None:
    x = _integer(d, 1)
    other = _other(d, x, _DIVISORS)
    if d.chance(0.7):
        _let(d, d.random.choice(_OPERATIONS), x, other)
        return
    sign = d.random.choice(("<", "<=", ">", ">=", "==", "!="))
    condition = d.let(f"{x.name} {sign} {other.name}", "bool", x.shape)
    if d.chance(0.5):
        _let(d, f"where({condition.name}, {{1}}, -{{0}})", x, other)


def wide_cast(d: Draft) -> None:
    if d.chance(0.5):
        x = d.value(FLOATS)
        d.let(f"i64({x.name} * {d.random.choice(('50', '1e10', '1e18'))}) - 1", "i64", x.shape)
    else:
        x = _integer(d, 1)
        d.let(f"{x.name} * 0.5", "f32", x.shape)


def wide_reduction(d: Draft) -> None:
    x = _integer(d, 1, min_rank=1)
    results = {"sum": "i64", "max": "i64", "min": "i64", "argmax": "i32", "argmin": "i32", "any": "bool"}
    function, dtype = d.random.choice([*results.items(), ("prod", "i64")])
    axis = d.random.randrange(len(x.shape))
    if "max" in function or "min" in function:
        d.require(expr.lt(0, x.shape[axis]))
    # A product goes in order, so it is kept short. Its factors are odd, or it would soon be 0.
    operand = (
        f"({x.name} | 1)[{':, ' * axis}:minimum({d.text(x.shape[axis])}, 9)]"
        if function == "prod"
        else x.name
    )
    d.let(f"{function}({operand}, axis={axis})", dtype, x.shape[:axis] + x.shape[axis + 1 :])


def repeated_rows(d: Draft) -> None:
    x, times = d.value((*FLOATS, *INTEGERS), min_rank=1), d.random.choice((2, 3, 8))
    rows, count = x.shape[0], x.shape[0] * times
    divides = d.chance(0.6)
    d.require(1 if divides else expr.lt(0, rows))
    index = f"iota({d.text(count)}) " + (f"// {times}" if divides else f"% ({d.text(rows)})")
    d.let(f"take({x.name}, {index})", x.dtype, (count, *x.shape[1:]))


def bits_of_words(d: Draft) -> None:
    x = d.value(FLOATS, min_rank=1)
    words = d.new_input("i32", (*x.shape[:-1], (x.shape[-1] + 31) // 32 + d.random.choice((0, 0, 3))))
    mask = f"unpack_bits({words.name}, {d.text(x.shape[-1])}{', msb_first=true' * d.chance(0.2)})"
    d.let(f"where({mask}, {x.name}, zeros({d.text(d.thinned(x.shape))}))", "f32", x.shape)


STATEMENTS: dict[Callable[[Draft], object], float] = {
    division: 2.5, bits: 2, wide_arithmetic: 2, wide_cast: 0.7, wide_reduction: 1, repeated_rows: 0.5,
    bits_of_words: 0.7,
}  # fmt: skip
