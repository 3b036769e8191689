"""IR that release 0.1.0 saved, or that was written by hand for it, still opens and gives the same results."""

import re
from pathlib import Path

import numpy as np
import pytest

import ascdsl
from ascdsl.dialects import flow
from ascdsl.dialects.module import from_text, to_text

FOLDER = Path(__file__).with_name("0.1.0")
FORMULAS = {
    "spread": lambda x: x.astype(np.float64).var(),
    "scale": lambda x, w: x * w,
    "shift": lambda x, b: x + b[:, None],
    "column_sums": lambda x: x.sum(0),
}
# The shapes of the inputs. Where a file leaves extents open, they reach several of its variants.
SHAPES = {
    "tensor": [[(1000,)]],
    "tile-variables": [[(100,)], [(30011,)], [(700001,)]],
    "tile-layouts": [[(3, 100), (100,)], [(3000, 100), (100,)]],
    "unallocated": [[(3, 100), (3,)], [(3000, 100), (3000,)]],
    "allocated": [[(3000, 256), (256,)]],
    "synchronized": [[(3000, 256), (256,)]],
    "idle-call": [[(512, 256)]],
    "small-gather": [[(3000, 100), (100,)]],
    "masked-writes": [[(3000, 100), (3000,)]],
}


def text_of(name):
    return (FOLDER / f"{name}.mlir").read_text()


def check(text, every_shapes, backend="numpy"):
    ((name, kernel),) = ascdsl.loads(text, backend=backend).items()
    for shapes in every_shapes:
        inputs = [np.random.default_rng(0).integers(-9, 9, shape).astype(np.float32) for shape in shapes]
        np.testing.assert_allclose(kernel(*inputs), FORMULAS[name](*inputs), rtol=1e-6 * (name == "spread"))


@pytest.mark.parametrize("name", SHAPES)
def test_it_gives_what_numpy_does(name):
    assert "version=" not in text_of(name)
    check(text_of(name), SHAPES[name])


@pytest.mark.parametrize("name", ["idle-call", "small-gather"])
def test_the_vendors_checks_accept_it_once_repaired(name):
    check(text_of(name), SHAPES[name], "cpu")


@pytest.mark.parametrize(
    ("name", "fault"),
    [
        ("idle-call", "does nothing, but points at byte"),
        ("small-gather", "whatever the offsets"),
        ("masked-writes", "writes part of the block"),
    ],
)
def test_the_same_faults_are_refused_in_a_task_that_the_compiler_did_not_write(name, fault):
    with pytest.raises(ascdsl.AscError, match=fault):
        check(re.sub(r', fits="\w+", footprint=\d+', "", text_of(name)), SHAPES[name])


@pytest.mark.parametrize("name", ["tile-variables", "allocated", "masked-writes"])
def test_it_is_migrated_only_once(name):
    migrated = to_text(from_text(text_of(name)))
    assert f"version={flow.FORMAT_VERSION}" in migrated
    assert to_text(from_text(migrated)) == migrated


def test_hand_written_vec_ir_is_left_as_it_is():
    a, b = np.random.default_rng(0).integers(0, 300, (2, 512)).astype(np.float16)
    outputs = ascdsl.loads(text_of("hand-written"))["sub_relu_cast_forms"](a, b)
    np.testing.assert_array_equal(outputs, [np.clip(a - b, 0, 127)] * 3)
