"""The judge of `cann_bench.py --check` can fail, by each of its rules."""

import numpy as np
import pytest

T = 2.0**-13


@pytest.mark.parametrize(
    ("ours", "exact", "plain", "failure"),
    [
        ([1, np.nan, np.inf], [1, np.nan, np.inf], None, ""),
        ([1 + 9 * T], [1], None, ""),
        ([1 + 11 * T], [1], None, "1 bad other values, where float32 NumPy has 0"),
        ([1 + 11 * T], [1], [1 + 12 * T], ""),
        ([1, 2], [1, np.nan], None, "NaN in other places"),
        ([np.inf], [-np.inf], None, "an infinity of the wrong sign"),
        ([np.inf], [3.4028e38], None, ""),
        ([np.inf], [3e38], None, "1 bad other values, where float32 NumPy has 0"),
        ([1e-8] * 2, [0] * 2, None, ""),
        ([1e-8] * 3, [0] * 3, None, "3 bad small values, where float32 NumPy has 0"),
        ([2e-3] * 3, [1e-3] * 3, None, "3 bad cancelled values, where float32 NumPy has 0"),
    ],
)
def test_floats(benchmark, ours, exact, plain, failure):
    verdict = benchmark("precision").Verdict("f32")
    verdict.add(*(np.float32(values) for values in (ours, exact, plain or exact)))
    assert verdict.failure == failure


@pytest.mark.parametrize(("threshold", "failure"), [(None, "an integer is off by 1"), (1, "")])
def test_integers(benchmark, threshold, failure):
    verdict = benchmark("precision").Verdict("i8", threshold)
    verdict.add(np.int8([5, -128]), np.int8([5, -127]), np.int8([5, -127]))
    assert verdict.failure == failure
