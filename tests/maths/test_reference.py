"""The reference against values worked out by hand."""

import math

import ml_dtypes
import numpy as np
import pytest

import ascdsl

inf, nan = math.inf, math.nan


def run(signature, body, *arguments, **named):
    return ascdsl.loads(f"kernel k{signature} {{ {body} }}", backend="reference")["k"](*arguments, **named)


def f32(*values):
    return np.array(values, np.float32)


def test_arithmetic_is_float64():
    assert run("(x: f32[N]) -> (y: f32[N])", "y = (x + 1e10) - 1e10", f32(0.5)) == 0.5


def test_an_intermediate_overflows_as_f32_does():
    got = run("(x: f32[N]) -> (y: f32[N])", "y = x * x / x", f32(1e19, 2e19, -2e19))
    assert got.tolist() == f32(1e19, inf, -inf).tolist()


@pytest.mark.parametrize(("dtype", "step"), [("bf16", 2.0**-7), ("f16", 2.0**-10)])
def test_a_store_rounds_once(dtype, step):
    """Through f32, the second value would become a tie and round down."""
    got = run(f"(x: f32[N], d: f32[N]) -> (y: {dtype}[N])", "y = x + d", f32(1, 1) + step / 2, f32(0, 1e-12))
    assert got.astype(float).tolist() == [1, 1 + step]


def test_bf16_rounds_as_ml_dtypes_does():
    x = np.random.default_rng(0).integers(0, 2**32, 50000, np.uint32).view(np.float32)
    x = np.concatenate([x[~np.isnan(x)], f32(3.4e38, 1e-40, inf)])
    got = run("(x: f32[N]) -> (y: bf16[N])", "y = x", x)
    assert got.tobytes() == x.astype(ml_dtypes.bfloat16).tobytes()


def test_casts_truncate_and_saturate():
    x = f32(2.9, -2.9, 1e10, -inf, nan)
    assert run("(x: f32[N]) -> (y: i8[N])", "y = i8(x)", x).tolist() == [2, -2, 127, -128, 0]
    assert run("(x: f32[N]) -> (y: i32[N])", "y = i32(x)", x).tolist() == [2, -2, 2**31 - 1, -(2**31), 0]
    assert run("(x: i64[N]) -> (y: i32[N])", "y = i32(x)", np.array([2**40, -5])).tolist() == [2**31 - 1, -5]


def test_integers_wrap():
    x = np.array([2**31 - 1, 2], np.int32)
    assert run("(x: i32[N]) -> (y: i32[N])", "y = x + 1", x).tolist() == [-(2**31), 3]
    assert run("(x: i32[N]) -> (y: i32[])", "y = sum(x)", x) == -(2**31) + 1


def test_empty_reductions():
    body = "a = sum(x, axis=1); b = mean(x, axis=1); c = logsumexp(x, axis=1)"
    got = run("(x: f32[M, N]) -> (a: f32[M], b: f32[M], c: f32[M])", body, np.zeros((1, 0), np.float32))
    np.testing.assert_array_equal(np.concatenate(got), [0, nan, -inf])


def test_indices_out_of_range():
    table, index = f32(1, 2, 3)[:, None], np.array([2, -1, 3, 2**32], np.int64)
    got = run("(t: f32[R, C], i: i64[N]) -> (y: f32[N, C])", "y = take(t, i, fill=7)", table, index)
    assert got.ravel().tolist() == [3, 7, 7, 7]
    run("(inout t: f32[R, C], i: i64[N], r: f32[N, C])", "t[i] = r + 1", table, index, got)
    assert table.ravel().tolist() == [1, 2, 4]


def test_inouts_are_read_before_any_is_written():
    a, b = f32(1), f32(2)
    run("(inout a: f32[N], inout b: f32[N])", "old = a; a = b; b = old", a, b)
    assert (a, b) == (2, 1)


def test_sub_relu_cast():
    got = run("(a: f32[N]) -> (y: f16[N])", "y = sub_relu_cast(a, a * 0.5, f16)", f32(3, -3, 1e6, nan))
    assert got.tolist() == [1.5, 0, 65504, 0]
    a, b = np.array([0.5, 1.5, 2.5, inf, 2.5], np.float16), np.array([0, 0, 0, 0, -1e-4], np.float16)
    got = run("(a: f16[N], b: f16[N]) -> (y: i8[N])", "y = sub_relu_cast(a, b, i8)", a, b)
    assert got.tolist() == [0, 2, 2, 127, 2]


def test_a_bit_pattern_tells_zeros_and_nans_apart():
    peaks = np.array([0, 0x80000000, 0x7F800001, 0x7FC00000], np.uint32)
    for row, bits in enumerate(peaks):
        body = f"y, found = adjust_softmax_res(x, m, {bits:#x}, 5)"
        signature = "(x: f32[M, K], m: f32[M]) -> (y: f32[M, K], found: bool[])"
        y, found = run(signature, body, np.ones((4, 1), np.float32), peaks.view(np.float32))
        assert found
        assert np.flatnonzero(y == 5).tolist() == [row]


def test_requirements_are_checked():
    with pytest.raises(ascdsl.AscError, match="N = 3"):
        run("(x: f32[N]) -> (y: f32[N])", "require N % 2 == 0; y = x", f32(1, 2, 3))
