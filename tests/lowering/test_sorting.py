"""Sorts against Python's own, on chip and through the workspace, with every check on."""

from functools import cache

import numpy as np
import pytest
from example_kernels import kernels

import ascdsl
from ascdsl.backends.runner import NUMPY_TYPES

SOURCE = """
kernel top(x: f32[M, N], K: dim) -> (v: f32[M, K], i: i32[M, K]) { v, i = topk(x, K) }
kernel least(x: i64[1, 9001]) -> (v: i64[1, 300], i: i32[1, 300]) { v, i = topk(x, 300, largest=false) }
kernel down(x: f16[40, 3]) -> (v: f16[40, 3], i: i32[40, 3]) { v, i = sort(x, axis=0), argsort(x, axis=0) }
kernel twice(x: f32[M, N], i: i32[M, N], w: f32[N]) -> (y: f32[M, 1]) {
    two, _ = topk(rms_norm(scatter(x, i, w, axis=1, reduce=prod), gamma=w), 2)
    y, _ = topk(two, 1)
}
kernel quotients(x: f32[2, 9], d: f32[2, 1]) -> (i: i32[2, 9]) { i = argsort(x / d) }
"""


@cache
def module(backend):
    return ascdsl.loads(SOURCE, backend, cores=4)


def kernel(name, backend="numpy"):
    return module(backend)[name]


def any_bits(dtype, *shape):
    """As floats, a third are zeros, subnormal numbers, infinities and NaNs, of either sign."""
    rng, own = np.random.default_rng(0), NUMPY_TYPES[dtype]
    unsigned = np.dtype(f"u{own.itemsize}")
    bits = rng.integers(2 ** (8 * own.itemsize), size=shape, dtype=unsigned)
    ends = np.array([0, -0.0, np.inf, -np.inf], f"f{own.itemsize}").view(unsigned)
    return np.where(rng.random(shape) < 1 / 3, rng.choice(ends, shape) + bits % 3, bits).view(own)


def assert_sorted(x, values, positions, descending):
    for row, own_values, own in zip(x, values, positions, strict=True):
        keys = [(True, 0) if each != each else (False, each) for each in row.tolist()]
        assert own.tolist() == sorted(range(len(row)), key=keys.__getitem__, reverse=descending)[: len(own)]
        assert own_values.tobytes() == row[own].tobytes()


@pytest.mark.parametrize(
    ("M", "N", "K", "tasks"),
    [
        (9, 1, 1, ["rows"]),
        (9, 161, 161, ["rows"]),
        (2, 700, 40, ["rows"]),
        (2, 9001, 300, ["select"]),
        (1, 60003, 5, ["select", "select_again"]),
        (1, 9001, 9001, ["sort_buckets"]),
    ],
)
@pytest.mark.slow
def test_any_bits_sort_exactly_in_every_task(M, N, K, tasks):
    x = any_bits("f32", M, N)
    assert_sorted(x, *kernel("top")(x, K=K), descending=True)
    launches = kernel("top").profile(M=M, N=N, K=K).launches
    assert [task.title for launch in launches for task in launch.tasks] == tasks


@pytest.mark.parametrize("backend", ["reference", "numpy"])
@pytest.mark.parametrize(("N", "K"), [(0, 0), (70, 0), (70, 9), (9001, 700), (9001, 6000)])
def test_ties_keep_their_order_through_rounds_of_merges(backend, N, K):
    x = np.random.default_rng(0).choice(np.float32([-1, -0.0, 0, 0, 0]), (2, N))
    assert_sorted(x, *kernel("top", backend)(x, K=K), descending=True)


def test_i64_that_f32_cannot_tell_apart():
    x = any_bits("i64", 1, 9001)
    x[:, ::50] = -(2**63) + (x[:, ::50] & 2**34 - 1)
    assert_sorted(x, *kernel("least")(x), descending=False)


def test_f16_sorts_down_columns():
    x = any_bits("f16", 40, 3)
    assert_sorted(x.T, *(each.T for each in kernel("down")(x)), descending=False)


def test_a_quotient_that_is_sorted_is_a_true_division():
    assert "tensor.true_div" in kernel("quotients").ir("simplify")


@pytest.mark.slow
def test_the_router_is_one_launch():
    assert len(kernels()["moe_router"].profile(T="bf16", M=4096, E=256, bias=None).launches) == 1


@pytest.mark.slow
def test_a_kept_sort_hides_the_axis_of_what_was_kept_for_it():
    x, reverse = np.random.default_rng(0).random((16, 16), np.float32), np.tile(np.arange(16)[::-1], (16, 1))
    y = kernel("twice")(x, reverse.astype(np.int32), np.ones(16, np.float32))
    np.testing.assert_allclose(y[:, 0], x.max(axis=1) / np.sqrt((x * x).mean(axis=1)), rtol=1e-4)
