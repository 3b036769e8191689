"""Combinations of functions that cost less together than apart, and are no less accurate."""

from xdsl.ir import SSAValue

from ascdsl.dialects import tensor
from ascdsl.passes.tensor.decompose.functions import erfc, gated
from ascdsl.passes.tensor.simplify.match import kind, literal, operands_of, same_size, with_literal
from ascdsl.passes.tensor.simplify.term import Site, Term


def combine(site: Site, op: tensor.Value) -> Term | None:
    match kind(op), [site(operand) for operand in op.operands]:
        case "silu", [x]:
            return x * x.map("sigmoid")  # shared with any other sigmoid of x
        case "rsqrt", [x]:
            return 1 / x.map("sqrt")  # a product with it may become one division
        case "tanh", [x] if argument := _softplus_argument(x.value):
            e = site(argument).map("minimum", 20).map("exp")
            n = (e + 2) * e
            return n / (n + 2)
        case "add", _ if argument := _one_plus("tanh", op.result):
            return (site(argument) * 2).map("sigmoid") * 2
        case "mul", [a, b]:
            return _textbook_gelu(a, b) or _textbook_gelu(b, a)
    return None


def divide_by_gate(site: Site, op: tensor.Value) -> Term | None:
    """`x * sigmoid(y)` as one division."""
    if kind(op) == "mul":
        for x, gate in (op.operands, op.operands[::-1]):
            if (
                (argument := operands_of("sigmoid", gate))
                and gate.has_one_use()
                and same_size(gate, op.result)
            ):
                return gated(site(x), -site(argument[0]))
    return None


def _one_plus(function: str, value: SSAValue) -> SSAValue | None:
    """`x`, if the value is `function(x) + 1` and nothing else needs the function."""
    match operands_of("add", value):
        case (inner, one) if literal(one) == 1 and inner.has_one_use():
            return next(iter(operands_of(function, inner)), None)
    return None


def _softplus_argument(value: SSAValue) -> SSAValue | None:
    """Under a tanh, it makes no difference that two of these spellings overflow."""
    found = [
        *operands_of("softplus", value),
        *(x for e in operands_of("log1p", value) for x in operands_of("exp", e)),
        *(_one_plus("exp", total) for total in operands_of("log", value)),
    ]
    return found[0] if found else None


def _textbook_gelu(a: Term, b: Term) -> Term | None:
    """`(x / 2) * (1 + f(y))` or `x * ((1 + f(y)) / 2)`, for tanh or erf."""
    site = a.site
    if not b.value.has_one_use():
        return None
    if (halved := with_literal("mul", a.value)) and halved[1] == 0.5:
        x, step = site(halved[0]), b.value
    elif (halved := with_literal("mul", b.value)) and halved[1] == 0.5:
        x, step = a, halved[0]
    else:
        return None
    if (doubled := with_literal("mul", step)) and doubled[1] == 2 and operands_of("sigmoid", doubled[0]):
        return x * doubled[0]
    y = _one_plus("erf", step)
    if y and (scaled := with_literal("mul", y)) and scaled[0] is x.value and 0.01 <= scaled[1] <= 1:
        size = site(y).map("minimum", 16).map("abs")  # erfc(16) is 0, and +inf must not multiply that
        tail = size * erfc(size)
        return x.map("relu") + tail * (-0.5 / scaled[1])
    return None
