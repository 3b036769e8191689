"""Scalars of every element type."""

import numpy as np
import pytest
from ml_dtypes import bfloat16

import ascdsl
from ascdsl import AscError

SOURCE = """
kernel rounded(h: f16, b: bf16 = 0.1, const c: f16 = 0.1) -> (y: f32[3]) { y = stack([h, b, c]) }
kernel equal<T: f16 | u8>(x: T[N], v: T = 3) -> (y: bool[N]) { y = x == v }
kernel wide(x: i32[N], n: i64) -> (same: i64[], low: i32[], near: f32[], y: i64[N]) {
    same = n
    low = n % 1000
    near = n * 2
    y = x + n
}
"""


@pytest.fixture(scope="module", params=["reference", "numpy", "cpu"])
def module(request):
    return ascdsl.loads(SOURCE, request.param)


def test_a_short_float_is_rounded(module):
    assert module["rounded"](0.1).tolist() == [np.float16(0.1), float(bfloat16(0.1)), np.float16(0.1)]
    assert module["rounded"](-1e9, bfloat16(3)).tolist()[:2] == [-np.inf, 3]


def test_a_type_variable_gives_the_type(module):
    assert module["equal"](np.array([0.1, 3], np.float16), 0.1).tolist() == [True, False]
    assert module["equal"](np.array([200, 3], np.uint8)).tolist() == [False, True]
    with pytest.raises(AscError, match="'v' must be an integer that fits u8, not 256"):
        module["equal"](np.zeros(2, np.uint8), 256)


@pytest.mark.parametrize("n", [2**40 + 7, 2**63 - 1, -(2**63)])
def test_an_i64_keeps_all_its_bits(module, n):
    x = np.array([0, -1, 2**31 - 1], np.int32)
    same, low, near, y = module["wide"](x, n)
    assert (same, low, near) == (n, n % 1000, np.float32(2.0 * n))
    assert y.tolist() == (x + np.int64(n)).tolist()
    with pytest.raises(AscError, match="'n' must be an integer that fits i64"):
        module["wide"](x, 2**63)
