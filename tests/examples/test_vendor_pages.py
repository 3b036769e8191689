"""The worked examples in Huawei's Ascend C API reference. docs/gallery.md says where we differ, and why."""

import numpy as np
import pytest
from example_kernels import BACKENDS, kernels, run

pytestmark = pytest.mark.parametrize("backend", BACKENDS)

EIGHT = np.arange(1, 9, dtype=np.float32)[None]
SIXTEEN = np.vstack([EIGHT, EIGHT + 10])
PATTERN = np.array([1, 0, 1, 0, 1, 0, 0, 1])


def dropout(kernel, backend, x, mask, **more):
    """The page leaves the division by keep_prob out of its numbers."""
    return run(kernel, backend, x=x, mask=np.array(mask, np.uint8), keep_prob=1, **more)["y"].tolist()


def test_dropout_in_byte_mode(backend):
    x = np.arange(1, 11, dtype=np.float32)[None]
    assert dropout("dropout", backend, x, [[1, 0, 1, 0, 1, 0, 0, 1, 1, 0]]) == [
        [1, 0, 3, 0, 5, 0, 0, 8, 9, 0]
    ]


def test_dropout_reads_bits_from_the_lowest_unless_told_otherwise(backend):
    assert dropout("dropout_bits", backend, EIGHT, [[169]]) == [[1, 0, 0, 4, 0, 6, 0, 8]]
    assert dropout("dropout_bits", backend, EIGHT, [[149]]) == [[1, 0, 3, 0, 5, 0, 0, 8]]
    assert dropout("dropout_bits", backend, EIGHT, [[169]], msb_first=True) == [[1, 0, 3, 0, 5, 0, 0, 8]]


def test_dropout_with_padded_rows_and_with_a_padded_tail(backend):
    expected = (SIXTEEN * PATTERN).tolist()
    assert dropout("dropout_bits", backend, SIXTEEN, [[149, 255], [149, 7]]) == expected
    assert dropout("dropout_bit_stream", backend, SIXTEEN, [149, 149, 255, 7], T="bf16") == expected


def test_dropout_selects_so_a_dropped_nan_is_zero(backend):
    x = np.array([[np.nan, np.inf, 3]], np.float32)
    assert dropout("dropout", backend, x, [[0, 0, 2]]) == [[0, 0, 3]]


def test_log_softmax_is_in_base_ten(backend):
    results = run("log_softmax10", backend, x=np.tile(np.arange(-9, -1, dtype=np.float32), (8, 1)))
    np.testing.assert_allclose(
        results["y"], np.tile(-3.2391157 + 0.4342945 * np.arange(8), (8, 1)), atol=1e-6
    )
    np.testing.assert_allclose(results["sum"], np.full((8, 8), 1.5814459), rtol=1e-6)
    assert results["max"].tolist() == [[-2] * 8] * 8


def test_log_softmax_stays_finite_where_the_exponential_underflows(backend):
    y = run("log_softmax10", backend, x=np.array([[0, -1000]], np.float32))["y"]
    np.testing.assert_allclose(y, [[0, -434.29448]], rtol=1e-6)


def test_adjust_softmax_res_zeroes_the_rows_of_the_lowest_maximum(backend):
    res, peaks = np.full((320, 64), 1 / 64, np.float32), np.zeros((320, 8), np.float32)
    assert not run("adjust_softmax_res_found", backend, res=res, max=peaks)["found"]
    peaks.view(np.uint32)[[0, 200, 319]] = 0xFF7FFFFF
    results = run("adjust_softmax_res_found", backend, res=res, max=peaks)
    res[[0, 200, 319]] = 0
    assert results["found"]
    np.testing.assert_array_equal(results["y"], res)


def test_normalize_gives_the_reciprocal_standard_deviation(backend):
    x = np.array([[1, 3], [10, 30]], np.float32)
    results = run("normalize_plain", backend, x=x, mean=x.mean(1), variance=x.var(1), eps=0)
    np.testing.assert_allclose(results["rstd"], [1, 0.1], rtol=1e-6)
    np.testing.assert_allclose(results["y"], [[-1, 1], [-1, 1]], rtol=1e-6)


def test_sub_relu_cast(backend):
    a = np.arange(1, 513, dtype=np.float16)
    b = np.concatenate([[0, 0.5], a[2:] + 1]).astype(np.float16)
    assert run("sub_relu_cast_i8", backend, a=a, b=b)["y"].tolist() == [1, 2] + [0] * 510
    edges = np.array([0.5, 1.5, 2.5, 200, np.inf, np.nan, -np.inf], np.float16)
    for kernel in ("sub_relu_cast_i8", "sub_relu_cast_plain"):
        assert run(kernel, backend, a=edges, b=np.zeros_like(edges))["y"].tolist() == [
            0,
            2,
            2,
            127,
            127,
            0,
            0,
        ]
    assert "vec.SubReluCast" in kernels()["sub_relu_cast_plain"].ir("vec")
