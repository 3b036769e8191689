"""Which plain code becomes `sub_relu_cast`, and that no bit changes when it does."""

import numpy as np
import pytest
from maths.chip import variant_of

from ascdsl.backends import reference
from ascdsl.dialects.module import to_text
from ascdsl.diff import Case
from ascdsl.diff.values import KINDS

SAME = [
    ("f16", "i8", "i8(rint(relu(f16(a - b))))"),
    ("f16", "i8", "i8(relu(rint(f16(a - b))))"),
    ("f16", "i8", "i8(rint(f16(maximum(0, a - b))))"),
    ("f16", "i8", "i8(clamp(rint(f16(a - b)), 0, 127))"),
    ("f16", "i8", "d = f16(a - b); y = i8(rint(where(d > 0, d, 0)))"),
    ("i16", "i8", "i8(relu(a - b))"),
    ("i16", "i8", "maximum(a - b, 0)"),
    ("i16", "i8", "i8(relu(i16(a - b)))"),
    ("i16", "i8", "i8(relu(f32(a) - f32(b)))"),
    ("f32", "f16", "d = a - b; y = where(d == inf, inf, minimum(where(d > 0, d, 0), 65504))"),
]
DIFFERENT = [
    ("f16", "i8", "i8(rint(relu(a - b)))"),  # rounds once
    ("f16", "i8", "i8(relu(f16(a - b)))"),  # truncates
    ("f16", "i8", "i8(f16(rint(relu(a - b))))"),  # rounds in the other order
    ("f16", "i8", "i8(rint(relu(bf16(a - b))))"),
    ("f16", "i8", "i8(rint(f16(a - b)))"),
    ("f16", "i8", "i8(clamp(rint(f16(a - b)), 0, 126))"),
    ("f16", "i8", "i8(maximum(rint(f16(a - b)), 1))"),
    ("f16", "i8", "d = f16(a - b); y = i8(rint(where(d > 1, d, 0)))"),
    ("f16", "i8", "i8(relu(i32(a) - i32(b)))"),
    ("f16", "u8", "u8(rint(relu(f16(a - b))))"),
    ("bf16", "i8", "i8(rint(relu(f16(a - b))))"),
    ("i16", "i8", "i8(relu(a - 1))"),
    ("i32", "i8", "i8(relu(a - b))"),
    ("f32", "f16", "f16(relu(a - b))"),  # keeps NaN, and overflows
    ("f32", "f16", "d = a - b; y = where(d > 0, d, 0)"),  # overflows
    ("f32", "f16", "d = a - b; y = minimum(where(d > 0, d, 0), 65504)"),  # loses infinity
]


def plain(source, target, body):
    return variant_of(body, f"a: {source}[N], b: {source}[N]", f"{target}[N]")


@pytest.mark.parametrize(("source", "target", "body"), SAME)
def test_the_same_meaning_fuses(source, target, body):
    variant = plain(source, target, body)
    fused = variant.lowered("fuse-instructions")
    assert "tensor.sub_relu_cast" in to_text(fused)
    for kind in KINDS:
        call = Case(variant, {"N": 5000}, kind).call()
        np.testing.assert_array_equal(
            call.run(reference.prepare(fused))["y"], call.run(variant.runner("reference"))["y"]
        )


@pytest.mark.parametrize(("source", "target", "body"), DIFFERENT)
def test_a_resemblance_does_not(source, target, body):
    assert "tensor.sub_relu_cast" not in to_text(plain(source, target, body).lowered("fuse-instructions"))
