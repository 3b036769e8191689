"""Each expansion against NumPy's float64, on a chip whose Exp, Ln, Div and Sqrt are a whole ulp off."""

import math

import numpy as np
import pytest
from maths.chip import cycles, on_chip, variant_of

import ascdsl
from ascdsl.api.invocation import Invocation

pytestmark = pytest.mark.filterwarnings("ignore::RuntimeWarning")
erf, erfc = np.vectorize(math.erf), np.vectorize(math.erfc)
MAX = float(np.finfo(np.float32).max)
SIZES = np.concatenate(
    [np.geomspace(1e-45, MAX, 8000), np.geomspace(1e-3, 110, 60000), [0, 1, 2, 65, math.inf, math.nan]]
)
EVERYWHERE = np.concatenate([SIZES, -SIZES]).astype(np.float32)
TINY, SLACK, GELU = 2.0**-148, 2.0**-30, 1e-6


def gelu(x):
    return x * erfc(-x / math.sqrt(2)) / 2


def gelu_tanh(x):
    return 0.5 * x * (1 + np.tanh(math.sqrt(2 / math.pi) * (x + 0.044715 * x**3)))


def mish(x):
    return x * np.tanh(np.logaddexp(0, x))


# The formula, what it means, its absolute slack, and its vector cycles.
FUNCTIONS = [
    ("sigmoid(x)", lambda x: 1 / (1 + np.exp(-x)), SLACK, 6),
    ("silu(x)", lambda x: x / (1 + np.exp(-x)), SLACK, 6),
    ("x * sigmoid(1.702 * x)", lambda x: x / (1 + np.exp(-1.702 * x)), SLACK, 6),
    ("gelu(x)", gelu, GELU, 14),
    ("gelu(x, approximate=true)", gelu_tanh, GELU, 9),
    ("0.5 * x * (1 + erf(x / sqrt(2)))", gelu, 1e-5, 16),  # erf's error, not gelu's
    ("0.5 * x * (1 + tanh(sqrt(2 / 3.141592653589793) * (x + 0.044715 * x ** 3)))", gelu_tanh, GELU, 10),
    ("tanh(x)", np.tanh, TINY, 12),
    ("erf(x)", erf, TINY, 17),
    ("expm1(x)", np.expm1, TINY, 9),
    ("log1p(x)", np.log1p, TINY, 8),
    ("softplus(x)", lambda x: np.logaddexp(0, x), SLACK, 10),
    ("x * tanh(softplus(x))", mish, SLACK, 9),
    ("x * tanh(log1p(exp(x)))", mish, SLACK, 9),
    ("x * tanh(log(1 + exp(x)))", mish, SLACK, 9),
    ("exp2(x)", np.exp2, TINY, 3),
    ("log2(x)", np.log2, 0, 3),
    ("log10(x)", np.log10, 0, 3),
    ("rsqrt(x)", lambda x: 1 / np.sqrt(x), 0, 5),
    ("sign(x)", np.sign, 0, 4),
    ("x ** 2", lambda x: x**2, TINY, 1),
    ("x ** -3", lambda x: x**-3.0, TINY, 5),
    ("x ** 0.5", np.sqrt, 0, 2),
    ("10 ** x", lambda x: 10**x, TINY, 3),
]


def run(variant, **arrays):
    """Both of the worst ways to round, mixed at random."""
    rows = {name: np.asarray(a, np.float32).reshape(-1, np.shape(a)[-1]) for name, a in arrays.items()}
    call = Invocation(variant, variant.numbers({}, {name: a.shape for name, a in rows.items()}), rows)
    return on_chip(call, np.random.default_rng(0))["y"].astype(np.float64)


def assert_close(got, true, relative, absolute):
    true = np.where(np.abs(true) > MAX, true * np.inf, true).reshape(got.shape)
    np.testing.assert_allclose(got, true, rtol=relative, atol=absolute, equal_nan=True)


@pytest.mark.parametrize(
    ("formula", "meaning", "slack", "cost"), FUNCTIONS, ids=[row[0] for row in FUNCTIONS]
)
def test_function(formula, meaning, slack, cost):
    variant = variant_of(formula, "x: f32[M, N]")
    assert_close(run(variant, x=EVERYWHERE), meaning(EVERYWHERE.astype(np.float64)), 1e-5, slack)
    assert cycles(variant.lowered("simplify")) == cost


@pytest.mark.parametrize("formula", ["gelu(x)", "0.5 * x * (1 + erf(x / sqrt(2)))"])
def test_gelu_keeps_three_digits_down_its_tail(formula):
    x = np.linspace(-3.9 if "erf" in formula else -8, 1, 5000, dtype=np.float32)
    assert_close(run(variant_of(formula, "x: f32[M, N]"), x=x), gelu(x.astype(np.float64)), 1e-3, 1e-10)


@pytest.mark.parametrize(
    ("function", "limits"), [("tanh", [-1, 0, 1]), ("erf", [-1, 0, 1]), ("sigmoid", [0, 0.5, 1])]
)
def test_limits_are_exact(function, limits):
    assert run(variant_of(f"{function}(x)", "x: f32[M, N]"), x=[-np.inf, 0, np.inf]).tolist() == [limits]


@pytest.mark.parametrize(("function", "at_zero"), [("sin", 0), ("cos", 1)])
def test_waves(function, at_zero):
    """Where either is 0, all of the error in reducing the angle shows."""
    random = np.random.default_rng(0)
    zeros = random.integers(2**25 / math.pi, size=100_000) * math.pi / 2
    x = np.concatenate([EVERYWHERE, random.uniform(-(2**24), 2**24, 100_000), zeros, [2**24, 2**24 + 2, 0]])
    x = x.astype(np.float32).astype(float)
    got = run(variant_of(f"{function}(x)", "x: f32[M, N]"), x=x)
    assert_close(got, np.where(np.abs(x) <= 2**24, getattr(np, function)(x), np.nan), 0, 1e-6)
    assert (np.nanmax(np.abs(got)), got[0, -1]) == (1, at_zero)


def test_the_sine_of_a_tiny_angle_is_that_angle():
    x = np.geomspace(1e-38, 0.4, 1000, dtype=np.float32)
    assert_close(run(variant_of("sin(x)", "x: f32[M, N]"), x=x), np.sin(x.astype(float)), 1e-6, 0)


@pytest.mark.parametrize("function", ["isinf", "isfinite"])
def test_classes_of_floats(function):
    got = run(variant_of(f"{function}(x)", "x: f32[M, N]"), x=EVERYWHERE)
    np.testing.assert_array_equal(got[0], getattr(np, function)(EVERYWHERE))


BASES = np.array(
    [0, 1, -1, 0.3, -0.3, 2, -2, 1.0001, 7e-42, 1e30, -1e30, np.inf, -np.inf, np.nan], np.float32
)
POWERS = np.array(
    [0, 1, -1, 2, -2, 3, 1.5, -0.5, 65, -100, 5e5, 2**24 - 1, 1e30, np.inf, -np.inf, np.nan], "f4"
)


def test_power_of_tensors():
    x, w = np.meshgrid(BASES, POWERS)
    assert_close(run(variant_of("x ** w"), x=x, w=w), np.power(x.astype(float), w.astype(float)), 1e-4, TINY)


@pytest.mark.parametrize("power", POWERS)
def test_power_with_a_literal_exponent(power):
    got = run(variant_of(f"x ** {float(power)}", "x: f32[M, N]"), x=BASES)
    assert_close(got, np.power(BASES.astype(float), np.full(BASES.shape, power, float)), 1e-4, TINY)


def test_minus_zero_has_a_positive_power():
    assert run(variant_of("x ** -0.5", "x: f32[M, N]"), x=[-0.0]).item() == math.inf


def test_log_softmax_is_finite_where_its_exact_result_is():
    got = run(
        variant_of("log_softmax(x, base=10)", "x: f32[M, N]"), x=[[3e38, -3e38], [3e38, 3e38], [0, -500]]
    )
    assert_close(got, np.array([0, -6e38, -math.log(2), -math.log(2), 0, -500]) / math.log(10), 1e-5, 0)


def test_logsumexp_of_infinities():
    inf, nan = math.inf, math.nan
    variant = variant_of("logsumexp(x, axis=-1)", "x: f32[M, N]", "f32[M]")
    got = run(variant, x=[[inf, 0], [-inf, -inf], [inf, nan], [-inf, 2], [1000, 1000]])
    assert_close(got, np.array([inf, -inf, nan, 2, 1000 + math.log(2)]), 1e-6, 0)


def test_logsumexp_of_no_elements_that_could_not_be_negative():
    kernel = ascdsl.loads("kernel k(x: u8[M, 1]) -> (y: f32[1]) { y = logsumexp(x, axis=0) }")["k"]
    assert kernel(np.zeros((0, 1), np.uint8)) == -math.inf


def test_variance_at_a_mean_of_1000():
    x = (np.random.default_rng(1).standard_normal((4, 3000)) + 1000).astype(np.float32)
    got = run(variant_of("var(x, axis=-1)", "x: f32[M, N]", "f32[M]"), x=x)
    assert_close(got, x.astype(float).var(axis=-1), 1e-5, 0)


def test_argmax_takes_the_first_of_ties_and_the_first_nan():
    x = [[1, 5, 5, 2], [9, math.nan, math.inf, math.nan], [-math.inf] * 4, [0, 0, 0, 1e-45]]
    assert run(variant_of("argmax(x, axis=-1)", "x: f32[M, N]", "i32[M]"), x=x).tolist() == [1, 1, 0, 3]


def test_argmin_takes_the_first_of_ties_and_the_first_nan():
    x = [[3, 1, 1, 2], [-9, math.nan, -math.inf, math.nan], [math.inf] * 4, [0, 0, 0, -1e-45]]
    assert run(variant_of("argmin(x, axis=-1)", "x: f32[M, N]", "i32[M]"), x=x).tolist() == [1, 1, 0, 3]


def test_a_tiny_row_value_is_not_inverted():
    variant = variant_of("x / max(x, axis=-1, keepdims=true)", "x: f32[M, N]")
    assert run(variant, x=[2.0**-140, 2.0**-141, 0]).tolist() == [[1, 0.5, 0]]
