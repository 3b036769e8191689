from pathlib import Path

import numpy as np
import pytest

import ascdsl

EXAMPLE = Path(__file__).parents[2] / "examples" / "sub_relu_cast.mlir"


@pytest.mark.parametrize("backend", ["numpy", "cpu"])
def test_the_three_mask_forms_agree_with_the_formula(backend):
    a = np.arange(1, 513).astype(np.float16)
    b = a + 1
    b[:2] = 0, 0.5  # the vendor's example starts 1, 2, 0
    b[100:] = np.random.default_rng(0).integers(0, 1000, 412) / 2
    expected = np.clip(np.rint(a.astype(float) - b), 0, 127)
    assert list(expected[:3]) == [1, 2, 0]
    outputs = ascdsl.load(EXAMPLE, backend=backend)["sub_relu_cast_forms"](a, b)
    np.testing.assert_array_equal(outputs, [expected] * 3)
