"""Random statements that compute. Each function adds at least one to a draft."""

import math
from collections.abc import Callable

from ascdsl.builtins import ELEMENTWISE, REDUCTIONS
from ascdsl.builtins.record import promoted
from ascdsl.dialects.base import Shape
from ascdsl.dialects.tensor import broadcast_shapes
from ascdsl.dtypes import FLOATS, LANGUAGE_TYPES
from ascdsl.fuzz.case import Value
from ascdsl.fuzz.draft import INTEGERS, NUMBERS, Draft
from ascdsl.symbolic import expr

_ARITHMETIC = (*NUMBERS, "bool")
_CALLED = [name for name, builtin in ELEMENTWISE.items() if builtin.has_call and not builtin.conditions]
_REDUCTIONS = [reduction for reduction in REDUCTIONS.values() if reduction.has_call]


def _promoted(*values: Value) -> str:
    return "f32" if any(value.dtype in FLOATS for value in values) else "i32"


def _pair(d: Draft, among: tuple[str, ...]) -> tuple[Value, Value, Shape]:
    """Two operands in either order. Sometimes each stretches the other."""
    first = d.value(among)
    shape = tuple(d.extent() if extent == 1 and d.chance(0.2) else extent for extent in first.shape)
    second = d.operand(shape, among if first.dtype in FLOATS or d.chance(0.3) else (first.dtype, among[-1]))
    pair = (first, second) if d.chance(0.6) else (second, first)
    return *pair, broadcast_shapes([first.shape, second.shape]) or ()


def builtin_call(d: Draft) -> None:
    builtin = ELEMENTWISE[d.random.choice((*_CALLED, "neg", "gelu"))]
    x = d.value(among := NUMBERS if "f32" in builtin.types else INTEGERS)
    others = [d.partner(x.shape, among) for _ in range(builtin.arity - 1)]
    given = _promoted(x, *others)
    dtype = builtin.returns or (given if builtin.rounds else promoted(given, builtin.types) or "i32")
    # Mostly keep to the domain: a tensor of NaN hides every other fault.
    start = builtin.monotonicity.start if builtin.monotonicity else -math.inf
    first = f"abs({x.name}) + {max(start, 0) + 0.5}" if start > -math.inf and d.chance(0.8) else x.name
    arguments = [first, *(other.name for other in others)]
    arguments += ["approximate=true"] if builtin.name == "gelu" and d.chance(0.5) else []
    d.let(f"{'-' if builtin.name == 'neg' else builtin.name}({', '.join(arguments)})", dtype, x.shape)


def binary(d: Draft) -> None:
    a, b, shape = _pair(d, (*FLOATS, *FLOATS, "bool", *INTEGERS))
    form = d.random.choice(("{} + {}", "{} - {}", "{} * {}") * 3 + ("maximum({}, {})", "minimum({}, {})"))
    if a.dtype == b.dtype == "bool":
        form = "{} + {}"
    d.let(form.format(a.name, b.name), _promoted(a, b), shape)


def real_binary(d: Draft) -> None:
    a, b, shape = _pair(d, NUMBERS)
    forms = (
        "{} / {}",
        "{} / (abs({}) + 1)",
        "pow(abs({}) + 0.5, tanh({}))",
        "{} ** (1.0 * {})",
        "blend({}, {})",
    )
    d.let(d.random.choices(forms, (4, 4, 1, 1, 2))[0].format(a.name, b.name), "f32", shape)


def exact_quotient(d: Draft) -> None:
    """A whole quotient that meets a decision, which a reciprocal would spoil."""
    x = d.value(NUMBERS)
    divisor = d.random.choice(("41", "7", "47.0", d.parameter("f32", "41")))
    if d.chance(0.4):
        divisor = f"(abs(i8({d.partner(x.shape, INTEGERS).name})) + 1)"
    whole = d.let(f"i8({x.name} * 3)", "i8", x.shape).name
    quotient = f"{whole} * {divisor} / {divisor}"
    form, dtype = d.random.choice(
        (
            ("floor({})", "f32"),
            ("i32({})", "i32"),
            (f"{{}} >= {whole}", "bool"),
            (f"sign({{}} - {whole})", "f32"),
        )
    )
    d.let(form.format(quotient), dtype, x.shape)


def large_scalar(d: Draft) -> None:
    """A host integer that i64 cannot hold."""
    x, n = d.value(FLOATS), d.parameter("i32", "100000")
    form = d.random.choice(("{} ** 4", "({} + 1) ** 5 - 7", "maximum({} ** 4, 3)"))
    d.let(f"{x.name} * (({form.format(n)}) / 1e20)", "f32", x.shape)


def exact_sum(d: Draft) -> None:
    x = d.value((*INTEGERS, "bool"), min_rank=1)
    axes, text = _axes(d, len(x.shape))
    terms = f"{x.name} * 16777213" if d.chance(0.5) else x.name
    d.let(f"i64(sum({terms}, axis={text}))", "i64", tuple(e for a, e in enumerate(x.shape) if a not in axes))


def power(d: Draft) -> None:
    x = d.value(NUMBERS)
    exponent = d.random.choice(("2", "2", "3", "0", "1", "0.5", "-1", "-0.5"))
    d.let(f"{x.name} ** {exponent}", _promoted(x) if exponent.isdigit() else "f32", x.shape)


def comparison(d: Draft) -> Value:
    a, b, shape = _pair(d, NUMBERS)
    return d.let(f"{a.name} {d.random.choice(('<', '<=', '>', '>=', '==', '!='))} {b.name}", "bool", shape)


def logic(d: Draft) -> None:
    kinds = d.random.choice((("bool",), ("bool",), ("u8",), INTEGERS))
    x = d.value(kinds)
    other = d.partner(x.shape, kinds)
    form = d.random.choice(("{} & {}", "{} | {}", "~{}", "{} & ~{}"))
    d.let(form.format(x.name, other.name), kinds[-1], x.shape)


def selection(d: Draft) -> None:
    condition = comparison(d) if d.chance(0.6) else d.value(("bool",))
    kinds = d.random.choice((FLOATS, FLOATS, NUMBERS, INTEGERS, ("bool",)))
    a, b = (d.operand(condition.shape, kinds) for _ in range(2))
    dtype = "bool" if kinds == ("bool",) else _promoted(a, b)
    d.let(f"where({condition.name}, {a.name}, {b.name})", dtype, condition.shape)


def clamp(d: Draft) -> None:
    x = d.value(NUMBERS)
    low, high = (d.operand(x.shape, FLOATS if x.dtype in FLOATS else INTEGERS) for _ in range(2))
    d.let(f"clamp({x.name}, {low.name}, {high.name})", _promoted(x), x.shape)


def cast(d: Draft) -> None:
    x = d.value(LANGUAGE_TYPES)
    dtype = d.random.choice(LANGUAGE_TYPES)
    scaled = x.dtype in FLOATS and dtype not in FLOATS
    form = d.random.choice(("{}", "{} * 50", "rint({} * 50)", "floor({} * 9)")) if scaled else "{}"
    d.let(f"{dtype}({form.format(x.name)})", dtype, x.shape)


def _axes(d: Draft, rank: int) -> tuple[list[int], str]:
    """Some axes, and their text."""
    if d.chance(0.8):
        axis = rank - 1 if d.chance(0.55) else d.random.randrange(rank)
        return [axis], str(axis - rank if d.chance(0.5) else axis)
    axes = d.random.sample(range(rank), d.random.randint(1, rank))
    return axes, f"({''.join(f'{axis}, ' for axis in axes)})"


def reduction(d: Draft) -> None:
    x = d.value(_ARITHMETIC, min_rank=1)
    suited = [each.name for each in _REDUCTIONS if ("bool" in each.types) == (x.dtype == "bool")]
    function = d.random.choice((*suited, "sum", "max"))
    record = REDUCTIONS[(x.dtype == "bool" and REDUCTIONS[function].on_bools) or function]
    axes, text = _axes(d, len(x.shape))
    operand = x.name
    if function == "prod" and d.chance(0.8):  # most other long products are 0 or infinite
        operand = f"1 + tanh({x.name}) / 64" if x.dtype in FLOATS else f"{x.name} | 1"
    arguments = [operand, f"axis={text}"]
    if d.chance(0.1):
        axes, arguments = list(range(len(x.shape))), [operand]
    if REDUCTIONS[function].needs_elements:
        d.require(expr.lt(0, expr.product(x.shape[axis] for axis in axes)))
    keep = d.chance(0.6)
    shape = tuple(1 if axis in axes else e for axis, e in enumerate(x.shape) if keep or axis not in axes)
    dtype = record.types[promoted(_promoted(x), record.types) or "bool"][0]
    result = d.let(f"{function}({', '.join(arguments)}{', keepdims=true' * keep})", dtype, shape)
    if keep and d.chance(0.7):
        d.let(f"{x.name} {d.random.choice('+-*')} {result.name}", _promoted(x, result), x.shape)


def moments(d: Draft) -> None:
    x = d.value(NUMBERS, min_rank=1)
    axes, text = _axes(d, len(x.shape))
    shape = tuple(1 if axis in axes else extent for axis, extent in enumerate(x.shape))
    centre, spread = d.let_several(f"moments({x.name}, {text})", ("f32", shape), ("f32", shape))
    d.let(f"({x.name} - {centre.name}) * rsqrt({spread.name} + 0.01)", "f32", x.shape)


def softmax(d: Draft) -> None:
    x = d.value(NUMBERS, min_rank=1)
    form = d.random.choice(
        ("softmax({}, axis={})",) * 2 + ("log_softmax({}, axis={})", "log_softmax({}, {}, base=10)")
    )
    d.let(form.format(x.name, _axes(d, len(x.shape))[1]), "f32", x.shape)


def norm(d: Draft) -> None:
    x = d.value(FLOATS, min_rank=1)
    function = d.random.choice(("layer_norm", "rms_norm", "normalize"))
    names = ("gamma",) if function == "rms_norm" else ("gamma", "beta")
    options = "".join(f", {name}={d.exactly(x.shape[-1:], FLOATS).name}" for name in names if d.chance(0.6))
    options += f", eps={d.parameter('f32', '1e-3')}" if d.chance(0.5) else ""
    if function == "normalize":
        mean, variance = (d.exactly(x.shape[:-1], ("f32",)).name for _ in range(2))
        text = f"normalize({x.name}, {mean}, abs({variance}){options})"
        d.let_several(text, ("f32", x.shape), ("f32", x.shape[:-1]))
    else:
        d.let(f"{function}({x.name}{options})", "f32", x.shape)


def adjust_softmax_res(d: Draft) -> None:
    x = d.value(FLOATS, min_rank=1)
    dtype = d.dtype(FLOATS)
    peaks = d.new_input(dtype, x.shape[:-1] + d.random.choice(((), (1,), (8,), (16,))))
    if d.chance(0.7):  # so that about half the rows match
        peaks = d.let(f"{dtype}(minimum({peaks.name} + 1, 1))", dtype, peaks.shape)
    one = {"f16": "0x3C00", "bf16": "0x3F80", "f32": "0x3F800000"}[dtype]
    bits = d.parameter("i32", one) if d.chance(0.3) else one
    text = f"adjust_softmax_res({x.name}, {peaks.name}, {bits}, {d.scalar('f32')})"
    d.let_several(text, ("f32", x.shape), ("bool", ()))


def dropout(d: Draft) -> None:
    x = d.value(FLOATS, min_rank=1)
    if d.chance(0.5):
        mask = d.partner(x.shape, ("bool", "u8"))
    else:
        shape = x.shape if d.chance(0.7) else (expr.product(x.shape),)
        bits = d.new_input("u8", (*shape[:-1], (shape[-1] + 7) // 8 + d.random.choice((0, 0, 1, 32))))
        text = f"unpack_bits({bits.name}, {d.text(shape[-1])}{', msb_first=true' * d.chance(0.3)})"
        mask = d.let(text if shape == x.shape else f"reshape({text}, {d.text(x.shape)})", "bool", x.shape)
    d.let(
        f"dropout({x.name}, {mask.name}, {d.random.choice(('0.8', '1', d.parameter('f32', '0.5')))})",
        "f32",
        x.shape,
    )


def sub_relu_cast(d: Draft) -> None:
    source, dtype = d.random.choice((("f32", "f16"), ("f16", "i8"), ("i16", "i8")))
    a = d.value((source,))
    b = d.partner(a.shape, (source,))
    plain = source == "f16" and d.chance(0.4)
    form = "i8(rint(relu(f16({} - {}))))" if plain else f"sub_relu_cast({{}}, {{}}, {dtype})"
    d.let(form.format(a.name, b.name), dtype, a.shape)


def choice(d: Draft) -> None:
    x = d.value(FLOATS)
    flag, result = f"s{len(d.scalars)}", Value(f"v{len(d.statements)}", "f32", x.shape)
    d.scalars[flag] = f"const {flag}: bool = {d.random.choice(('true', 'false'))}"
    d.add((result,), f"if {flag} {{ {result.name} = {x.name} * 2 }} else {{ {result.name} = 1 - {x.name} }}")
    d.values.append(result)


STATEMENTS: dict[Callable[[Draft], object], float] = {
    builtin_call: 13, binary: 16, real_binary: 6, power: 2, comparison: 2, logic: 2, selection: 5, clamp: 1.5,
    cast: 6, reduction: 16, moments: 1, softmax: 4, norm: 4, adjust_softmax_res: 1, dropout: 2,
    sub_relu_cast: 1, choice: 1, exact_quotient: 1.5, large_scalar: 0.5, exact_sum: 1.5,
}  # fmt: skip
