"""Combinations of functions that cost less together than apart, and are no less accurate."""

from ascdsl.passes.tensor.decompose.functions import erfc, gated
from ascdsl.passes.tensor.patterns import Pattern
from ascdsl.passes.tensor.terms import Term


class ExposeParts(Pattern):
    """`silu` may share its sigmoid with other code, and a product with `rsqrt` may become one division."""

    roots = ("silu", "rsqrt")

    def rewrite(self, root: Term) -> Term:
        (x,) = root.operands
        return x * x.map("sigmoid") if root.function == "silu" else 1 / x.map("sqrt")


class TanhOfSoftplus(Pattern):
    """The gate of mish. Under a tanh, it makes no difference that two of the spellings overflow."""

    roots = ("tanh",)

    def rewrite(self, root: Term) -> Term | None:
        match root.operands:
            case [
                Term("softplus", [x])
                | Term("log1p", [Term("exp", [x])])
                | Term("log", [Term("add", [Term("exp", [x], has_one_use=True), Term(literal=1)])])
            ]:
                e = x.map("minimum", 20).map("exp")
                n = (e + 2) * e
                return n / (n + 2)
        return None


class OnePlusTanh(Pattern):
    """`tanh(x) + 1` is `2 * sigmoid(2 * x)`."""

    roots = ("add",)

    def rewrite(self, root: Term) -> Term | None:
        match root.operands:
            case [Term("tanh", [x], has_one_use=True), Term(literal=1)]:
                return (x * 2).map("sigmoid") * 2
        return None


class TextbookGelu(Pattern):
    """`(x / 2) * step` or `x * (step / 2)`, where the step is `1 + tanh(y)` or `1 + erf(y)`."""

    roots = ("mul",)

    def rewrite(self, root: Term) -> Term | None:
        for first, second in (root.operands, reversed(root.operands)):
            if not second.has_one_use:
                continue
            if x := _doubled(first):
                gelu = _times_half_step(x, step=second)
            else:
                step = _doubled(second)
                gelu = step and _times_half_step(first, step)
            if gelu:
                return gelu
        return None


def _doubled(half: Term) -> Term | None:
    """`x`, if this is `x * 0.5`."""
    match half:
        case Term("mul", [x, Term(literal=0.5)]):
            return x
    return None


def _times_half_step(x: Term, step: Term) -> Term | None:
    match step:
        case Term("mul", [Term("sigmoid") as gate, Term(literal=2)]):  # what `OnePlusTanh` left
            return x * gate
        case Term("add", [Term("erf", [y], has_one_use=True), Term(literal=1)]):
            return _erf_gelu(x, y)
    return None


def _erf_gelu(x: Term, y: Term) -> Term | None:
    """`x / 2 * (1 + erf(y))`, if `y` is a moderate multiple of `x`."""
    match y:
        case Term("mul", [scaled, Term(literal=float() as scale)]) if scaled == x and 0.01 <= scale <= 1:
            size = y.map("minimum", 16).map("abs")  # erfc(16) is 0, and +inf must not multiply that
            tail = size * erfc(size)
            return x.map("relu") + tail * (-0.5 / scale)
    return None


class DivideByGate(Pattern):
    """`x * sigmoid(y)` is one division."""

    roots = ("mul",)

    def rewrite(self, root: Term) -> Term | None:
        for x, gate in (root.operands, reversed(root.operands)):
            match gate:
                case Term("sigmoid", [y], has_one_use=True) if gate.is_as_large_as(root):
                    return gated(x, -y)
        return None


PATTERNS = (ExposeParts, TanhOfSoftplus, OnePlusTanh, TextbookGelu)
