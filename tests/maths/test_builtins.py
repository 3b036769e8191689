"""Each record of a built-in agrees with itself: its meaning, host formula, monotonicity and traits."""

import itertools
import math
import subprocess
import sys

import numpy as np
import pytest
from maths.chip import variant_of

from ascdsl.backends.reference.casts import convert
from ascdsl.backends.runner import NUMPY_TYPES
from ascdsl.builtins import ELEMENTWISE, REDUCTIONS, primitive_is_legal
from ascdsl.builtins.conversions import cast_on_host
from ascdsl.dialects import tensor
from ascdsl.dialects.base import dtype_of, ops
from ascdsl.diff.bounds import Bounds
from ascdsl.diff.intervals import Interval, apply
from ascdsl.dtypes import FLOATS, LANGUAGE_TYPES
from ascdsl.symbolic.expr import constant, real

pytestmark = pytest.mark.filterwarnings("ignore::RuntimeWarning")

SAMPLES = {
    "f32": np.array([-math.inf, -30, -2.5, -1, -0.3, 0, 1e-9, 0.5, 1, 3, 200, math.inf, math.nan]),
    "i32": np.array([-40000, -7, -1, 0, 1, 6, 255], np.int32),
    "bool": np.array([False, True]),
}
BOUNDS = Bounds(variant_of("x").ir, {}, {})


def each(condition):
    return pytest.mark.parametrize(
        "builtin", [*filter(condition, ELEMENTWISE.values())], ids=lambda b: b.name
    )


def grid(builtin, dtype):
    """Every combination of samples, as one array for each operand."""
    types = ["bool"] * builtin.conditions + [dtype] * (builtin.arity - builtin.conditions)
    return [axis.ravel() for axis in np.meshgrid(*(SAMPLES[each] for each in types))]


def on_host(number):
    return real(number) if isinstance(number, float) else int(number)


@each(lambda builtin: builtin.host)
def test_the_host_computes_the_meaning(builtin):
    for dtype, formula in builtin.host.items():
        operands = grid(builtin, dtype)
        folded = [
            constant(formula(*map(on_host, row))) for row in zip(*(o.tolist() for o in operands), strict=True)
        ]
        np.testing.assert_allclose(folded, builtin.meaning(*operands).astype(float), rtol=1e-12, atol=1e-15)


@pytest.mark.parametrize(("source", "target"), [*itertools.product(SAMPLES, LANGUAGE_TYPES)])
def test_the_host_casts_as_the_reference_does(source, target):
    values = SAMPLES[source]
    values = values[~np.isinf(values)] if target == "i64" else values  # the host saturates at 2^62
    folded = [constant(cast_on_host(on_host(value), source, target)) for value in values.tolist()]
    expected = convert(values, target)
    np.testing.assert_array_equal(folded, expected.astype(float if target in FLOATS else np.int64))
    assert expected.dtype == NUMPY_TYPES[target]


@each(lambda builtin: "f32" in builtin.types)
def test_an_interval_holds_the_meaning_of_all_that_its_operands_hold(builtin):
    """A wrong monotonicity, or a missing turn, lets a value between the ends escape."""
    random = np.random.default_rng(0)
    ends = np.sort(random.normal(size=(builtin.arity, 2, 3000)) * random.choice([0.2, 3], 3000), axis=1)
    points = list(ends[:, 0] + (ends[:, 1] - ends[:, 0]) * random.random((builtin.arity, 3000)))
    intervals = [Interval.between(low, high) for low, high in ends]
    for index in range(builtin.conditions):
        points[index] = points[index] > 0
        intervals[index] = Interval.exactly(points[index])
    allowed, value = apply(builtin.name, *intervals), builtin.meaning(*points)
    assert (allowed.holds(value) | (allowed.nan & (value != value))).all()


def integer_intervals(random, dtype, shape):
    """Narrow ones, of any size or next to the limits, and a point in each."""
    limits = np.iinfo(dtype)
    centres = random.integers(limits.min, limits.max, shape) >> random.choice([0, 30, 26, 58], shape)
    centres = np.where(random.random(shape) < 0.1, random.choice([limits.min, limits.max], shape), centres)
    point = centres.clip(limits.min + 3, limits.max - 3).astype(dtype)
    below, above = random.choice([0, 0, 1, 3], (2, *shape)).astype(dtype)
    return Interval.between(point - below, point + above), point


@pytest.mark.parametrize("dtype", ["i32", "i64"])
@each(lambda builtin: "i64" in builtin.types and not builtin.conditions)
def test_an_interval_of_integers_holds_the_meaning(builtin, dtype):
    random, dtype = np.random.default_rng(0), NUMPY_TYPES[dtype if dtype in builtin.types else "i64"]
    intervals, points = zip(
        *(integer_intervals(random, dtype, [2000]) for _ in range(builtin.arity)), strict=True
    )
    allowed, value = apply(builtin.name, *intervals), builtin.meaning(*points)
    assert allowed.holds(value).all()
    is_certain = np.all([each.low == each.high for each in intervals], axis=0)
    assert (allowed.low == allowed.high)[is_certain].all()
    if builtin.name not in ("and", "or", "xor") and value.dtype != bool:
        assert np.mean(allowed.low[~is_certain] > np.iinfo(value.dtype).min) > 0.2


@pytest.mark.parametrize("dtype", ["i32", "i64"])
@pytest.mark.parametrize("name", ["sum", "prod", "argmax", "argmin"])
def test_a_reduced_interval_of_integers_holds_the_meaning(name, dtype):
    interval, point = integer_intervals(np.random.default_rng(0), NUMPY_TYPES[dtype], [2000, 2])
    allowed = BOUNDS.fold(name, interval, (1,))
    assert allowed.holds(REDUCTIONS[name].meaning(point, (1,))).all()


def test_the_interval_of_a_product_holds_each_order_and_little_else():
    random = np.random.default_rng(0)
    x = (random.normal(size=(3000, 4)) * 10 ** random.choice([0, 0, 0, 25.0, -25], (3000, 4))).astype(
        np.float32
    )
    x[::7, 1], x[::11, 2] = 0, np.inf
    allowed = BOUNDS.fold("prod", Interval.exactly(x), (1,)).reshaped((3000,))
    for a, b, c, d in itertools.permutations(x.T):
        for value in (a * b * c * d, a * b * (c * d)):
            assert (allowed.holds(value) | (allowed.nan & np.isnan(value))).all()
    is_plain = ((np.abs(x) < 10) & (np.abs(x) > 1e-6)).all(axis=1)
    assert not allowed.holds(x.astype(float).prod(axis=1) * (1 + 1e-6))[is_plain].any()


@each(lambda builtin: builtin.keeps_order)
def test_what_keeps_order_commutes_with_max(builtin):
    pairs = np.stack(grid(ELEMENTWISE["add"], "f32"))
    np.testing.assert_array_equal(builtin.meaning(pairs).max(axis=0), builtin.meaning(pairs.max(axis=0)))


@each(lambda builtin: builtin.arity == 2 and not builtin.name.startswith("shift"))
def test_what_is_said_to_commute_does_and_nothing_else(builtin):
    a, b = grid(builtin, builtin.types[0])
    assert np.array_equal(builtin.meaning(a, b), builtin.meaning(b, a), equal_nan=True) == builtin.commutes


CALLS = [
    *(f"{b.name}({', '.join(['x'] * b.arity)})" for b in ELEMENTWISE.values() if b.has_call),
    *(f"{r.name}(x, axis=-1, keepdims=true)" for r in REDUCTIONS.values() if r.has_call),
]


@pytest.mark.parametrize("call", CALLS)
def test_every_call_comes_down_to_primitives(call):
    for dtype in ("f32", "i32", "u8", "bool"):
        for op in ops(variant_of(call, f"x: {dtype}[M, N]").lowered("simplify").body):
            if isinstance(op, tensor.Elementwise):
                assert primitive_is_legal(op.function, list(map(dtype_of, op.operands)), dtype_of(op.result))
            assert not isinstance(op, tensor.Reduce) or op.reduction.identity is not None


def test_compiling_does_not_import_numpy():
    source = "kernel k(x: f32[N], s: f32) -> (y: f32[N]) { y = softmax(gelu(x)) * tanh(s) }"
    code = f"import sys, ascdsl; ascdsl.loads({source!r})['k'].source(); assert 'numpy' not in sys.modules"
    subprocess.run([sys.executable, "-c", code], check=True)
