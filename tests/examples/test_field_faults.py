"""Kinds of fault that people have reported against other compilers for Ascend, each ruled out here."""

from functools import cache

import ml_dtypes
import numpy as np
import pytest
from example_kernels import BACKENDS, kernels, run

import ascdsl
from ascdsl.backends.program import TaskFunction, TilingFunction
from ascdsl.dialects import vec

on_each_backend = pytest.mark.parametrize("backend", BACKENDS)
f32 = np.float32

SOURCE = """
kernel copy<T: f16 | f32>(x: T[M, N]) -> (y: T[M, N]) { y = x }
kernel plus(x: f32[N], w: f32[N]) -> (y: f32[N], z: f32[N]) { y = x + 1; z = x + w }
kernel row_max(x: f32[M, N]) -> (y: f32[M, 1]) { y = max(x, axis=1, keepdims=true) }
kernel row_sum<T: f16 | f32>(x: T[M, N]) -> (y: T[M]) { y = sum(x, axis=1) }
kernel rsqrt(x: f32[N]) -> (y: f32[N]) { y = rsqrt(x) }
kernel bias(x: f32[M, N], w: f32[N]) -> (y: f32[M, N]) { y = x + w }
kernel remainder(a: i32[N], d: i32) -> (y: i32[N]) { y = a % d }
kernel relu(x: f32[*B]) -> (y: f32[*B]) { y = relu(x) }
"""


@cache
def module(cores=None):
    return ascdsl.loads(SOURCE, cores=cores)


def counting(*shape):
    return np.arange(np.prod(shape), dtype=f32).reshape(shape)


def tiling(kernel, **given):
    variant = kernel.variant(given)
    return TilingFunction(variant.lowered())(variant.numbers(given))


@on_each_backend
def test_rows_that_are_no_multiple_of_32_bytes(backend):
    np.testing.assert_array_equal(run(module()["copy"], backend, x=counting(4, 126))["y"], counting(4, 126))


@on_each_backend
def test_a_one_dimensional_tail(backend):
    x = counting(13243)
    np.testing.assert_array_equal(run(module(1)["plus"], backend, x=x, w=x)["y"], x + 1)


@on_each_backend
def test_a_column_of_results(backend):
    y = run(module()["row_max"], backend, x=counting(16, 128))["y"]
    assert y.tolist() == [[128 * i + 127] for i in range(16)]


@on_each_backend
def test_sums_do_not_accumulate_in_f16(backend):
    x = np.zeros((1, 128), np.float16)
    x[0, :3] = 2048, 1, -2048
    assert run(module()["row_sum"], backend, x=x)["y"].tolist() == [1]


@on_each_backend
def test_rsqrt_is_not_the_coarse_estimate(backend):
    y = run(module()["rsqrt"], backend, x=np.array([2, 3, 10], f32))["y"]
    np.testing.assert_allclose(y, [0.70710678, 0.57735027, 0.31622777], rtol=1e-6)


@on_each_backend
@pytest.mark.slow
def test_no_barrier_is_lost_on_an_idle_core_or_in_a_loop_with_no_trip(backend):
    """The backend raises on a race or an unmatched flag. With no rows, the sum's loops have no trip."""
    for rows, length in [(1, 8), (47, 3000), (49, 3000), (0, 8)]:
        x, w = np.ones((rows, length), f32), np.ones(length, f32)
        results = run("rms_norm_backward", backend, dy=x, x=x, w=w, eps=0)
        np.testing.assert_allclose(results["dw"], np.full(length, rows), rtol=1e-6)


@on_each_backend
@pytest.mark.parametrize("cores", [None, 1])
def test_a_buffer_that_lives_across_a_loop_is_not_reused_in_it(backend, cores):
    y = run(module(cores)["bias"], backend, x=np.ones((4096, 64), f32), w=counting(64))["y"]
    np.testing.assert_array_equal(y, np.tile(counting(64) + 1, (4096, 1)))


@on_each_backend
def test_on_chip_use_stays_under_184_kib(backend):
    plus, ones = module(1)["plus"], np.ones(16100, f32)
    assert (run(plus, backend, x=ones, w=2 * ones)["z"] == 3).all()
    (only,) = tiling(plus, N=16100).runs
    assert only.cores == 1
    assert 0 < only.evaluate(only.task.footprint) <= 184 * 1024


@on_each_backend
def test_a_row_as_long_as_a_vocabulary(backend):
    y = run("softmax", backend, x=np.zeros((2, 151936), ml_dtypes.bfloat16))["y"]
    assert (y == ml_dtypes.bfloat16(1 / 151936)).all()


def test_offsets_do_not_wrap_at_32_bits():
    """Addresses only: the copies cover the tensor exactly, and its last row starts at element 2^31."""
    copy, stores = module()["copy"], []

    def describe(op):
        return (op.at[0], op.length, op.bursts) if isinstance(op, vec.Store) else None

    for each in tiling(copy, T="f16", M=524289, N=4096).runs:
        function = TaskFunction(each.task, describe)
        for core in range(each.cores):
            function(each, core, lambda op, values: stores.append(values), None)
    end = 0
    for start, length, bursts in sorted(stores):
        assert start == end
        end += length * bursts // 2
    assert end == 2**31 + 4096


@on_each_backend
def test_an_empty_tensor_launches_nothing(backend):
    for shape in [(0,), (0, 128)]:
        assert run(module()["relu"], backend, x=np.zeros(shape, f32))["y"].shape == shape
    assert tiling(module()["relu"], B=0).launches == []


@on_each_backend
def test_many_rows_do_not_pass_the_launch_limit(backend):
    y = run("rms_norm", backend, x=np.full((69888, 8), 2, f32), gamma=np.ones(8, f32), eps=0)["y"]
    assert (y == 1).all()
    assert all(each.cores <= 48 for each in tiling(kernels()["rms_norm"], T="f32", B=69888, N=8).runs)


@on_each_backend
def test_a_streamed_softmax_survives_a_leading_run_of_minus_infinity(backend):
    x = np.zeros((1, 1 << 18), f32)
    x[:, : 1 << 17] = -np.inf
    np.testing.assert_array_equal(run("softmax", backend, x=x)["y"], np.where(x == 0, 2 / x.size, 0))


@on_each_backend
def test_the_repeat_count_does_not_wrap_at_256(backend):
    y = run(module(1)["row_sum"], backend, x=counting(257, 1) * np.ones(8, f32))["y"]
    assert y.tolist() == [8 * i for i in range(257)]


@on_each_backend
def test_a_remainder_has_its_divisors_sign(backend):
    assert run(module()["remainder"], backend, a=np.int32([-8, 8]), d=-7)["y"].tolist() == [-1, -6]
