"""Kernels with a matrix product, through the commands and as saved IR."""

import re
import tomllib
from pathlib import Path

import numpy as np
import pytest
from product_kernels import SOURCE

import ascdsl
from ascdsl.backends.cpu import runtime_files

TYPES = """
kernel twice(x: f32[8]) -> (y: f32[8]) { y = 2 * x }
kernel product(a: f16[5, 24], b: f16[24, 7]) -> (y: f32[5, 7]) { y = a @ b }
kernel rectified(a: f16[5, 24], b: f16[24, 7]) -> (y: f32[5, 7]) { y = abs(a @ b) }
"""


def test_a_source_file_has_one_kernel_type(cli, tmp_path):
    (source := tmp_path / "k.asc").write_text(TYPES)
    result = cli("compile", source, "-o", tmp_path / "k.cpp")
    assert result.exit_code == 1 and not (tmp_path / "k.cpp").exists()
    assert "'twice' and 'product' run on different kinds of core" in result.stderr
    assert "compile them apart with --kernel, or use export" in result.stderr
    for name, type in (("twice", "AIV_ONLY"), ("product", "AIC_ONLY"), ("rectified", "MIX_AIC_1_2")):
        text = cli("compile", source, "--kernel", name).stdout
        assert set(re.findall(r"\(KERNEL_TYPE_(\w+)", text)) == {type}
        assert ("ASCDSL_START_CUBE" in text) == (name != "twice")
    assert cli("compile", source, "--emit", "vec").stdout.count("flow.kernel") == 3


@pytest.mark.parametrize("level", ["tensor", "nest", "tile", "vec"])
def test_saved_ir_reads_back(cli, tmp_path, level):
    source, saved = tmp_path / "k.asc", tmp_path / "k.mlir"
    source.write_text(SOURCE)
    assert cli("compile", source, "-k", "grouped", "--emit", level, "-o", saved).exit_code == 0
    assert cli("compile", saved, "--emit", level).stdout == saved.read_text()
    random = np.random.default_rng(0)
    x, w = (random.integers(-4, 5, shape).astype(np.float16) for shape in ((9, 20), (2, 20, 5)))
    bias = random.integers(-4, 5, (2, 5)).astype(np.float32)
    y = ascdsl.load(saved)["grouped"](x, w, np.array([0, 2, 9], np.int32), bias)
    np.testing.assert_array_equal(y, np.vstack([x[:2] @ w[0] + bias[0], x[2:] @ w[1] + bias[1]]))


def test_the_wheel_holds_all_of_the_runtime():
    project = tomllib.loads((Path(__file__).parents[2] / "pyproject.toml").read_text())
    patterns = project["tool"]["setuptools"]["package-data"]["*"]
    packaged = {path.name for path in runtime_files() if any(map(path.match, patterns))}
    assert (
        packaged == {path.name for path in runtime_files()} >= {"cube.cpp", "blocks.cpp", "cube_operator.h"}
    )
