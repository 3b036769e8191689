"""Scans and searches against plain NumPy, in each variant.

What the levels above `tile` decide runs on `tiles`, which compiles in a fraction of the time.
"""

from functools import cache

import numpy as np
import pytest
from mutants import REDUNDANT, REPORTED, Subject

import ascdsl

RNG = np.random.default_rng(0)
SOURCE = """
kernel running_sum(x: f32[B, N, A]) -> (y: f32[B, N, A]) { y = cumsum(x, axis=1) }
kernel nucleus(x: f32[M, 30000], p: f32) -> (y: f32[M, 30000]) {
    probabilities = softmax(x)
    y = where(cumsum(probabilities) - probabilities < p, x, -inf)
}
kernel integers(x: i32[3, 700]) -> (exact: i64[3, 700], wrapped: i32[3, 700], least: i32[3, 700]) {
    exact, wrapped, least = cumsum(x), cumprod(x | 1), cummin(x)
}
kernel wide(x: i64[9, 5]) -> (sums: i64[9, 5], products: i64[9, 5], most: i64[9, 5], least: i64[9, 5]) {
    sums, products, most, least = cumsum(x), cumprod(x, axis=0), cummax(x, axis=0), cummin(x)
}
kernel peaks(x: f16[40, 64]) -> (y: f16[40, 64]) { y = cummax(cummax(x), axis=0) }
kernel places<T: f32 | i64>(a: T[N], v: T[M], const right: bool) -> (y: i32[M]) {
    y = searchsorted(a, v, right=right)
}
kernel sample(weights: i32[300], draws: i32[7, 9], one: i32) -> (chosen: i32[7, 9], alone: i32[]) {
    ends = cumsum(weights)
    chosen, alone = searchsorted(ends, draws, right=true), searchsorted(ends, one)
}
kernel views(x: f32[6, 40]) -> (backwards: f32[6, 40], exclusive: f32[6, 40], joined: f32[6, 80]) {
    backwards = cumsum(x[:, ::-1])[:, ::-1]
    exclusive = cumsum(pad(x, [[0, 0], [1, 0]])[:, :-1])
    joined = cumsum(concat([x, -x], axis=1))
}
"""


@cache
def kernel(name, backend="numpy"):
    return ascdsl.loads(SOURCE, backend, cores=4)[name]


def variants(name, **extents):
    return [task.variant for launch in kernel(name).profile(**extents).launches for task in launch.tasks]


@pytest.mark.parametrize(
    ("shape", "variant"),
    [
        ((37, 300, 1), "rows"),
        ((4, 20000, 1), "streamed rows"),
        ((1, 400001, 1), "rows across cores"),
        ((20001, 3, 1), "transposed rows"),
        ((4, 9001, 3), "transposed streamed columns"),
        ((100, 4, 64), "columns"),
        ((4, 600, 256), "streamed columns"),
        ((1, 9000, 64), "columns across cores"),
    ],
)
@pytest.mark.slow
def test_a_sum_runs_in_every_variant(shape, variant):
    x = RNG.integers(-9, 10, shape).astype(np.float32)
    np.testing.assert_array_equal(kernel("running_sum")(x), x.cumsum(1))
    assert {*variants("running_sum", **dict(zip("BNA", shape, strict=True)))} == {variant}


@pytest.mark.parametrize("shape", [(1, 1, 1), (0, 5, 3), (2, 0, 3), (900, 3, 1), (300, 33, 1), (2, 3000, 33)])
@pytest.mark.slow
def test_short_and_empty_axes(shape):
    x = RNG.integers(-9, 10, shape).astype(np.float32)
    np.testing.assert_array_equal(kernel("running_sum")(x), x.cumsum(1))


@pytest.mark.parametrize("shape", [(4, 500000, 1), (1, 30000, 64)])
def test_a_long_sum_does_not_drift(shape):
    x = np.full(shape, 0.1, np.float32)
    exact = x.cumsum(1, np.float64)
    assert np.abs(x.cumsum(1) / exact - 1).max() > 1e-4
    np.testing.assert_allclose(kernel("running_sum")(x), exact, rtol=3e-6)


def test_a_scan_shares_a_launch_with_a_softmax_and_a_select():
    x = RNG.normal(size=(4, 30000)).astype(np.float32)
    probabilities = np.exp(x.astype(float)) / np.exp(x.astype(float)).sum(1, keepdims=True)
    before, y = probabilities.cumsum(1) - probabilities, kernel("nucleus")(x, 0.7)
    is_clear = np.abs(before - 0.7) > 1e-5
    np.testing.assert_array_equal(y[is_clear], np.where(before < 0.7, x, -np.inf)[is_clear])
    assert variants("nucleus", M=4, p=0.7) == ["streamed rows"]


def test_integers_are_exact():
    x = RNG.integers(-(2**31), 2**31, (3, 700), np.int32)
    expected = x.cumsum(1, np.int64), (x | 1).cumprod(1, np.int32), np.minimum.accumulate(x, 1)
    np.testing.assert_equal(tuple(kernel("integers", "tiles")(x)), expected)


def test_both_words_of_an_i64_count():
    x = RNG.integers(-2, 2, (9, 5)) << 32 | RNG.integers(2**32, size=(9, 5))
    x[4, 1], x[5, 2] = np.iinfo(np.int64).min, np.iinfo(np.int64).max
    expected = x.cumsum(1), x.cumprod(0), np.maximum.accumulate(x, 0), np.minimum.accumulate(x, 1)
    np.testing.assert_equal(tuple(kernel("wide", "tiles")(x)), expected)


@pytest.mark.parametrize("backend", ["reference", "tiles"])
def test_nan_spreads_onward_and_not_back(backend):
    x = RNG.normal(size=(40, 64)).astype(np.float16)
    x[7, 31] = x[20, 16] = np.nan
    expected = np.maximum.accumulate(np.maximum.accumulate(x, 1), 0)
    np.testing.assert_array_equal(kernel("peaks", backend)(x), expected)


@pytest.mark.parametrize("width", [1, 64])
def test_no_later_element_reaches_an_earlier_sum(width):
    x = np.ones((3, 200, width), np.float32)
    x[0, 47], x[1, 128], x[2, 199] = np.nan, np.inf, np.nan
    np.testing.assert_array_equal(kernel("running_sum")(x), x.cumsum(1))


def test_no_wait_can_go_unnoticed():
    lowered = Subject(
        ascdsl.loads("kernel k(x: f32[300]) -> (y: f32[300]) { y = cumsum(x) }")["k"].variant({}), {}
    )
    outcomes = [lowered.outcome(mutant) for mutant in lowered.mutants() if not mutant.field]
    assert {*outcomes} <= {REPORTED, REDUNDANT} and outcomes.count(REDUNDANT) <= len(outcomes) // 4


def test_scans_of_views():
    x = RNG.integers(-9, 10, (6, 40)).astype(np.float32)
    expected = x[:, ::-1].cumsum(1)[:, ::-1], x.cumsum(1) - x, np.hstack([x, -x]).cumsum(1)
    np.testing.assert_equal(tuple(kernel("views", "tiles")(x)), expected)


@pytest.mark.parametrize(
    ("length", "count", "variant"),
    [(0, 5, "streamed columns"), (1, 1, "columns"), (1000, 3000, "columns"),
     (40000, 2000, "streamed columns"), (400000, 3, "columns across cores")],
)  # fmt: skip
def test_a_search_runs_in_every_variant(length, count, variant):
    special = [-np.inf, -0.0, 0.0, np.inf, np.nan, -np.nan]
    a, v = (RNG.choice([*special, *RNG.normal(size=999)], n).astype(np.float32) for n in (length, count))
    a.sort()
    np.testing.assert_array_equal(kernel("places")(a, v, right=False), a.searchsorted(v))
    assert {*variants("places", T="f32", N=length, M=count, right=False)} == {variant}


def test_a_search_compares_both_words_of_an_i64():
    a, v = (RNG.integers(-2, 2, n) << 32 | RNG.choice([0, 5, 2**31, 2**32 - 1], n) for n in (20, 200))
    a.sort()
    np.testing.assert_array_equal(kernel("places")(a, v, right=True), a.searchsorted(v, "right"))


@pytest.mark.parametrize("backend", ["reference", "tiles"])
def test_a_search_in_a_running_sum(backend):
    weights, draws = RNG.integers(3, size=300, dtype=np.int32), RNG.integers(-5, 320, (7, 9), np.int32)
    expected = weights.cumsum().searchsorted(draws, "right"), weights.cumsum().searchsorted(99)
    np.testing.assert_equal(tuple(kernel("sample", backend)(weights, draws, 99)), expected)
