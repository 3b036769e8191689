"""Reductions and high-level operations as sums, maxima and element-wise functions.

`stream` reads a long row only twice where it finds `sum(exp(x - max(x)))`, or `sum(d * d)` with
`d = x - sum(x) / count`, so those forms are kept exactly.
"""

import math
from collections.abc import Callable, Sequence
from functools import partial

from ascdsl.dialects import tensor
from ascdsl.dialects.base import value_type
from ascdsl.dtypes import BYTES, F32_MAX
from ascdsl.passes.tensor.patterns import Pattern, Replacement
from ascdsl.passes.tensor.terms import Term
from ascdsl.symbolic.expr import Int, call, constant, product, real

Axes = Sequence[int]
_SMALLEST_NORMAL_BITS = 1 << 23


class ExpandOperation(Pattern):
    roots = ("softmax", "log_softmax", "adjust_softmax_res", "normalize", "layer_norm", "rms_norm", "dropout")

    def rewrite(self, root: Term) -> Replacement:
        match root.op, root.operands:
            case tensor.Softmax(axes=axes), [x]:
                shifted, _ = _shifted(x, axes)
                exps, total = _exponentials(shifted, axes)
                return exps / total
            case tensor.LogSoftmax(axes=axes, base=base), [x]:
                return _log_softmax(x, axes, base)
            case tensor.AdjustSoftmaxRes() as op, [y, peak]:
                return _adjust_softmax_res(op, y, peak)
            case tensor.Norm() as op, [x, *others]:
                return _norm(op, x, others)
            case tensor.Dropout(keep_prob=keep_prob), [x, mask]:
                return mask.map("where", (x / x.constant(keep_prob)).named("scaled"), 0)
        return None


def _mean(x: Term, axes: Axes) -> Term:
    count = call("to_real", product(x.shape[axis] for axis in axes))
    return x.reduce("sum", axes).named("row_sum") / x.constant(count)


def _centred(x: Term, axes: Axes) -> Term:
    return (x - _mean(x, axes).named("row_mean")).named("centred")


def _mean_square(x: Term, axes: Axes) -> Term:
    return _mean((x * x).named("squares"), axes)


def _shifted(x: Term, axes: Axes) -> tuple[Term, Term]:
    peak = x.reduce("max", axes).named("row_max")
    return (x - peak).named("shifted"), peak


def _exponentials(shifted: Term, axes: Axes) -> tuple[Term, Term]:
    exps = shifted.map("exp").named("exps")
    return exps, exps.reduce("sum", axes).named("row_sum")


def _logsumexp(x: Term, axes: Axes) -> Term:
    shifted, peak = _shifted(x, axes)
    _, total = _exponentials(shifted, axes)
    # The total is 0 or NaN only if the peak is not finite, as that of an empty axis is not.
    return total.map("gt", 0).map("where", total.map("log") + peak, peak)


def _log_softmax(x: Term, axes: Axes, base: Int | None) -> Term:
    shifted, peak = _shifted(x, axes)
    _, total = _exponentials(shifted, axes)
    logarithm = total.map("log").named("log_sum")
    if base is None:
        return shifted - logarithm
    scale = call("fdiv", real(1), call("flog", base))
    if 2 * x.magnitude.most <= F32_MAX or abs(constant(scale) or 0) >= 1:
        return (shifted - logarithm) * x.constant(scale)
    # `x - max` can overflow although the scaled result is finite. Halving is exact.
    halved = (x * 0.5 - peak * 0.5) - logarithm * 0.5
    return halved * x.constant(call("fmul", scale, real(2)))


def _position_of(extreme: str, x: Term, axes: Axes) -> Term:
    """The first position of the `max` or `min`. Read as floats, positive integers keep their order."""
    hit = x.map("eq", x.reduce(extreme, axes).named(f"row_{extreme}"))
    if x.dtype == "f32":
        hit |= x.map("isnan")
    shape = tuple(extent if axis in axes else 1 for axis, extent in enumerate(x.shape))
    position = x.beside(x.builder.add(tensor.Iota(type=value_type("i32", (product(shape),)))).result)
    key = (position.named("position").reshape(shape) + _SMALLEST_NORMAL_BITS).bitcast("f32")
    first = hit.named("hit").map("where", key, math.inf).reduce("min", axes).named("first_hit")
    return first.bitcast("i32") + -_SMALLEST_NORMAL_BITS


def _adjust_softmax_res(op: tensor.AdjustSoftmaxRes, y: Term, peak: Term) -> tuple[Term, Term]:
    width = 8 * BYTES[peak.dtype]
    sign_bit = 1 << (width - 1)
    pattern = (op.from_bits + sign_bit) % (2 * sign_bit) - sign_bit
    matches = peak.bitcast(f"i{width}").cast("i32").map("eq", y.constant(pattern, "i32")).named("matches")
    adjusted = (~matches).map("where", y, y.constant(op.to))
    return adjusted, matches.reduce("any", range(len(matches.shape))).reshape(())


def _norm(op: tensor.Norm, x: Term, others: list[Term]) -> Replacement:
    last = (len(x.shape) - 1,)
    if isinstance(op, tensor.Normalize):
        mean, variance, *others = others
        x = (x - mean.reshape((*mean.shape, 1))).named("centred")
    elif isinstance(op, tensor.LayerNorm):
        x = _centred(x, last)
        variance = _mean_square(x, last).named("variance")
    else:
        variance = _mean_square(x, last).named("mean_square")
    rstd = (variance + x.constant(op.eps)).map("rsqrt").named("rstd")
    y = (x * rstd.reshape((*x.shape[:-1], 1))).named("normalized")
    y = y * others.pop(0) if op.gamma else y
    y = y + others.pop(0) if op.beta else y
    return (y, rstd) if isinstance(op, tensor.Normalize) else y


_REDUCTIONS: dict[str, Callable[[Term, Axes], Term]] = {
    "mean": _mean,
    "var": lambda x, axes: _mean_square(_centred(x, axes), axes),
    "logsumexp": _logsumexp,
    "any": lambda x, axes: x.cast("f32").reduce("max", axes).map("gt", 0),
    "all": lambda x, axes: x.cast("f32").reduce("min", axes).map("gt", 0),
    "argmax": partial(_position_of, "max"),
    "argmin": partial(_position_of, "min"),
}


class ExpandReduction(Pattern):
    roots = frozenset(_REDUCTIONS)

    def rewrite(self, root: Term) -> Term:
        assert isinstance(root.op, tensor.Reduce)
        (x,) = root.operands
        return _REDUCTIONS[root.function](x, root.op.axes)
