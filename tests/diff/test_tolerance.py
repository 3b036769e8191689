"""What the comparison lets pass, and what it does not."""

import math

import numpy as np
import pytest

import ascdsl
from ascdsl.diff import Expectation

inf, nan = math.inf, math.nan
RANDOM = np.random.default_rng(0)


def passes(signature, body, result, **inputs):
    kernel = ascdsl.loads(f"kernel k{signature} {{ {body} }}")["k"]
    expectation = Expectation(kernel.bind({name: np.asarray(a) for name, a in inputs.items()}))
    ((name, expected),) = expectation.results.items()
    return expectation.judge({name: np.asarray(result).astype(expected.dtype)})[1] is None


def f32(values):
    return np.asarray(values, np.float32)


@pytest.mark.parametrize(("error", "ok"), [(1e-6, True), (1e-4, False), (2**-9, False)])
def test_a_coarse_rsqrt_is_caught_behind_a_norm(error, ok):
    x = f32(RANDOM.standard_normal((3, 4096)))
    y = (x - x.mean(-1, keepdims=True)) / np.sqrt(x.var(-1, keepdims=True) + 1e-5)
    assert passes("(x: f32[M, N]) -> (y: f32[M, N])", "y = layer_norm(x)", y * (1 + error), x=x) == ok


@pytest.mark.parametrize(("total", "ok"), [(0, True), (1, True), (8, True), (1e4, False), (nan, False)])
def test_a_sum_that_cancels(total, ok):
    assert passes("(x: f32[N]) -> (y: f32[])", "y = sum(x)", total, x=f32([1e8, 1, -1e8])) == ok


@pytest.mark.parametrize("total", [3e38, inf])
def test_a_partial_sum_may_overflow(total):
    assert passes("(x: f32[N]) -> (y: f32[])", "y = sum(x)", total, x=f32([3e38, 3e38, -3e38]))


def test_a_naive_variance_is_caught():
    x = f32(RANDOM.standard_normal((8, 512)) + 1000)
    arguments = "(x: f32[M, N]) -> (y: f32[M])", "y = var(x, axis=-1)"
    assert passes(*arguments, x.var(-1), x=x)
    assert not passes(*arguments, (x * x).mean(-1) - x.mean(-1) ** 2, x=x)


@pytest.mark.parametrize(
    ("body", "right"),
    [("rint(sqrt(x - 1.25))", {2, 3}), ("rint(x - 5)", {2}), ("rint(x / 3)", {2}), ("x / 7.5", {1})],
)
def test_a_tie_may_go_either_way_only_after_inexact_arithmetic(body, right):
    arguments = "(x: f32[N]) -> (y: i8[N])", f"y = i8({body})"
    assert {y for y in range(-1, 6) if passes(*arguments, [y], x=f32([7.5]))} == right


@pytest.mark.parametrize(("x", "right"), [(0, {5, 7}), (0.01, {5}), (nan, {7})])
def test_a_value_on_a_threshold(x, right):
    arguments = "(x: f32[N]) -> (y: f32[N])", "y = where(exp(x) > 1, 5, 7)"
    assert {y for y in (4, 5, 7, 8) if passes(*arguments, [y], x=f32([x]))} == right


@pytest.mark.parametrize(("body", "right"), [("argmax(x)", {2}), ("argmax(exp(x))", {1, 2})])
def test_a_near_tie_in_argmax(body, right):
    x = f32([0, 1, 1.000001, 0.99])
    assert {y for y in range(4) if passes("(x: f32[N]) -> (y: i32[])", f"y = {body}", y, x=x)} == right


@pytest.mark.parametrize(("keys", "swaps"), [("x", []), ("exp(x)", [(0, 3, 2, 1)])])
def test_only_a_near_tie_in_a_sort_may_swap(keys, swaps):
    x, arguments = f32([0, 1, 1.000001, 0.99]), ("(x: f32[N]) -> (y: i32[N])", f"y = argsort({keys})")
    orders = [(0, 3, 1, 2), (0, 3, 2, 1), (0, 1, 3, 2), (3, 0, 1, 2)]
    assert [y for y in orders if passes(*arguments, y, x=x)] == [orders[0], *swaps]


def test_exact_ties_must_stay_in_order_and_a_near_tie_is_counted():
    assert not passes("(x: f32[N]) -> (y: i32[N])", "y = argsort(x)", [1, 0], x=f32([3, 3]))
    kernel = ascdsl.loads("kernel k(x: f32[N]) -> (y: i32[N]) { y = argsort(exp(x)) }")["k"]
    expectation = Expectation(kernel.bind({"x": f32([0, 1, 1.000001, 0.99])}))
    assert expectation.tally.share == 0.5


def test_f16_results_must_be_rounded_correctly():
    x = np.linspace(1, 2, 100).astype(np.float16)
    y = np.exp(x.astype(float)).astype(np.float16)
    arguments = "(x: f16[N]) -> (y: f16[N])", "y = exp(x)"
    assert passes(*arguments, y, x=x)
    assert not passes(*arguments, np.nextafter(y, np.float16(inf)), x=x)


@pytest.mark.parametrize("y", [[nan, inf, 1], [0, inf, 0], [nan, 3e38, 0], [nan, inf, nan]])
def test_special_values_must_match(y):
    arguments = "(x: f32[N]) -> (y: f32[N])", "y = exp(x)"
    assert passes(*arguments, [nan, inf, 0], x=f32([nan, 100, -inf]))
    assert not passes(*arguments, y, x=f32([nan, 100, -inf]))


@pytest.mark.parametrize(
    ("table", "ok"), [([1, 0, 3], False), ([2, 0, 3], True), ([2, 9, 3], False), ([2, 0, 0], False)]
)
def test_a_row_written_twice_keeps_the_last_value(table, ok):
    inputs = {"t": f32([0, 0, 0]), "i": np.array([0, 0, 2], np.int32), "r": f32([1, 2, 3])}
    assert passes("(inout t: f32[R], i: i32[N], r: f32[N])", "t[i] = r", table, **inputs) == ok


PRODUCT = "(a: f32[K], b: f32[K]) -> (y: f32[])", "y = a @ b"


@pytest.mark.parametrize(("error", "ok"), [(5e-6, True), (2e-5, False), (2**-11, False)])
def test_a_product_is_held_to_the_magnitude_of_its_terms(error, ok):
    a, b = f32(RANDOM.standard_normal((2, 100)))
    assert passes(*PRODUCT, a @ b + error * (np.abs(a) @ np.abs(b)), a=a, b=b) == ok


@pytest.mark.parametrize(("unit", "is_exact"), [(1, True), (0.5, True), (0.1, False), (4097, False)])
def test_a_product_of_small_halves_is_exact(unit, is_exact):
    a, b = f32(RANDOM.integers(1, 4, (2, 1000)) * unit)
    right = f32(a.astype(float) @ b)
    assert passes(*PRODUCT, right, a=a, b=b)
    assert passes(*PRODUCT, np.nextafter(right, f32(0)), a=a, b=b) != is_exact


def test_a_product_of_i8_is_exact():
    a, arguments = np.full(9999, 127, np.int8), ("(a: i8[K]) -> (y: i32[])", "y = a @ a")
    assert [passes(*arguments, 9999 * 127**2 + error, a=a) for error in (-1, 0, 1)] == [False, True, False]


@pytest.mark.parametrize(("b", "right"), [([1, 1], "inf"), ([0, 1], "nan"), ([-1, 1], "-inf")])
def test_an_infinity_in_a_product(b, right):
    results = ("inf", "-inf", "nan", "0")
    assert [y for y in results if passes(*PRODUCT, float(y), a=f32([inf, 1]), b=f32(b))] == [right]
