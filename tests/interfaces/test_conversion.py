"""Arrays of another type than their parameter's."""

from pathlib import Path

import numpy as np
import pytest

import ascdsl
from ascdsl import AscError

SOURCE = """
kernel copy<T: float>(x: T[*B]) -> (y: T[*B]) { y = x }
kernel store(inout c: f16[M, N], at: i32[K], rows: f16[K, N]) { c[at] = rows }
kernel both(inout a: f32[N], inout b: i64[N], x: i64[N]) {
    a = a + 1
    b = x
}
"""
BITS = [("bf16", 8), ("f16", 11), ("f32", 24)]


@pytest.fixture(scope="module")
def module():
    return ascdsl.loads(SOURCE, backend="reference")


@pytest.mark.parametrize(("dtype", "bits"), BITS)
@pytest.mark.parametrize("wide", [np.float64, ">f8", np.longdouble])
def test_a_wide_float_is_rounded_once(module, wide, dtype, bits):
    half, least = 2.0**-bits, np.finfo(wide).eps
    x = np.array([1 + half, 1 + half, 1 + 3 * half, 1 + 3 * half, np.inf, np.nan, 0], wide)
    x[:4] += [least, 0, -least, 0]
    nearest = np.array([1 + 2 * half, 1, 1 + 2 * half, 1 + 4 * half, np.inf, np.nan, 0])
    y = module["copy"](np.array([x, -x], wide).T, T=dtype)
    np.testing.assert_array_equal(y.astype(float), np.array([nearest, -nearest]).T)
    with pytest.raises(AscError, match=f"does not fit {dtype}"):
        module["copy"](np.finfo(wide).max, T=dtype)


@pytest.mark.parametrize(("dtype", "bits"), BITS[:2])
def test_lists_numbers_and_fill_values_are_rounded_once(module, dtype, bits):
    value, nearest = 1 + 2.0**-bits + 2.0**-40, 1 + 2.0 ** (1 - bits)
    fill = ascdsl.loads(
        f"kernel k(x: {dtype}[N], i: i32[N], s: f32) -> (y: {dtype}[N]) {{ y = take(x, i, s) }}"
    )
    results = [module["copy"](value, T=dtype), *module["copy"]([value], T=dtype), *fill["k"]([0], [9], value)]
    assert list(map(float, results)) == [nearest] * 3


def test_an_inout_is_never_rounded(module):
    cache = np.array([[0.5], [0.1]])
    with pytest.raises(AscError, match=r"c\[1, 0\] = 0.1 does not fit f16; an inout is never rounded"):
        module["store"](cache, [0], [[2.0]])
    assert cache.tolist() == [[0.5], [0.1]]
    cache[1] = 0.25
    module["store"](cache, [0], [[2.0]])
    assert cache.tolist() == [[2], [0.25]]


def test_run_never_rounds_an_inout(cli, tmp_path, monkeypatch):
    monkeypatch.chdir(tmp_path)
    np.savez("in.npz", c=[[0.5], [0.1]], at=[0], rows=[[2.0]])
    result = cli("run", "-", "-k", "store", "-i", "in.npz", "-o", "out", stdin=SOURCE)
    assert (result.exit_code, Path("out").exists()) == (1, False)
    assert "an inout is never rounded" in result.stderr


def test_a_result_that_its_array_cannot_hold_changes_no_inout(module):
    a, b = np.zeros(1), np.zeros(1)
    with pytest.raises(AscError, match=r"b\[0\] = 9007199254740993, which its float64 cannot hold"):
        module["both"](a, b, [2**53 + 1])
    assert (a[0], b[0]) == (0, 0)
    module["both"](a, b, [2**53])
    assert (a[0], b[0]) == (1, 2**53)
