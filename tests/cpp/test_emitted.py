"""The emitted file as text: readable, free of warnings, and safe for any name."""

import os
import subprocess
import sys
from pathlib import Path

import numpy as np
import pytest
from instruction_forms import every_form
from vec_programs import kernel

import ascdsl
from ascdsl.backends.ascendc import emit
from ascdsl.backends.ascendc.interface import c_header
from ascdsl.backends.ascendc.names import comment, string
from ascdsl.backends.cpu import RUNTIME
from ascdsl.errors import AscError

GOLDEN = Path(__file__).parent / "golden"
EXAMPLES = Path(__file__).parents[2] / "examples"


def assert_no_warnings(text, language="c++"):
    command = ["c++", "-x", language, "-fsyntax-only", "-Wall", "-Wextra", "-Werror", f"-I{RUNTIME}", "-"]
    done = subprocess.run(
        command + ["-std=gnu++17"] * (language == "c++"), input=text.encode(), capture_output=True
    )
    assert done.returncode == 0, done.stderr.decode()[:3000]


@pytest.mark.parametrize(("suffix", "printer"), [(".cpp", emit), (".h", c_header)])
def test_golden_files(suffix, printer):
    """`ASCDSL_UPDATE_GOLDEN=1 pytest tests/cpp` rewrites them."""
    text = printer([ascdsl.load(GOLDEN / "scale_rows.mlir")["scale_rows"].variant({}).lowered()])
    golden = (GOLDEN / "scale_rows").with_suffix(suffix)
    if os.environ.get("ASCDSL_UPDATE_GOLDEN"):
        golden.write_text(text)
    assert text == golden.read_text()


@pytest.mark.parametrize("rows", [3, 5000])
def test_the_golden_kernel_is_right(rows):
    x = np.random.default_rng(0).standard_normal((rows, 64)).astype(np.float16)
    y, top = ascdsl.load(GOLDEN / "scale_rows.mlir", backend="cpu")["scale_rows"](x, 2.0)
    np.testing.assert_array_equal(y, x / 4)
    assert top == x[0].max()


@pytest.mark.slow
def test_nothing_warns():
    files = ["softmax.asc", "rotary.asc", "cross_entropy.asc"]
    kernels = [k.variants({})[0].lowered() for name in files for k in ascdsl.load(EXAMPLES / name).values()]
    assert_no_warnings(emit([*kernels, every_form()]))
    assert_no_warnings(c_header(kernels).replace("#pragma once", ""), "c")
    assert_no_warnings((GOLDEN / "scale_rows.cpp").read_text())


def test_any_name_is_legal():
    tensors = ["int", "NULL", "half", "Add", "t", "ub", "x_gm", "x", "int_", "_x", "x__", "imin", "workspace"]
    scalars = ["errno", "linux", "INT64_MAX", "int64_t", "core", "stream", "task_cores", "main_tile", "class"]
    tensors += ["main_tiling", "item"]
    scalars += ["main_kernel", "slot", "cores"]
    parameters = [*(f"{name}: f32[PIPE_V]" for name in tensors), *(f"{name}: f32" for name in scalars)]
    terms = [f"{name} * {position + 1}" for position, name in enumerate(tensors + scalars)]
    source = f"kernel main({', '.join(parameters)}) -> (auto: f32[PIPE_V]) {{\n"
    source += f"    static = {' + '.join(terms)}\n    auto = static\n}}"
    program = ascdsl.loads(source, backend="cpu")["main"]
    assert_no_warnings(program.source())
    values = [np.full(5, i, np.float32) for i in range(len(tensors))] + list(range(len(tensors), len(terms)))
    np.testing.assert_array_equal(program(*values), sum(i * (i + 1) for i in range(len(terms))))


def test_kernels_with_clashing_names_share_a_file():
    task = 'flow.task (title="launch") { vec.barrier }'
    assert_no_warnings(emit([kernel(task), kernel(task), kernel("")]))


@pytest.mark.parametrize("text", ["a \\", "a \\ \\\t ", "*/ b /*", "a ??/", "a\nb\r", "\u202e 注释", '"%s\0'])
def test_text_stays_text(text):
    check = f"static_assert(sizeof({string(text)}) == {len(text.encode()) + 1});"
    assert_no_warnings(f"{comment(text)}\nconstexpr int a = 1;\n/*\n{comment(text).replace('/*', '')}\n*/\n"
                       f"static_assert(a == 1);\n{check}")  # fmt: skip


def test_printing_imports_no_numpy():
    code = "import sys, ascdsl.backends.ascendc; sys.exit('numpy' in sys.modules)"
    assert subprocess.run([sys.executable, "-c", code]).returncode == 0


@pytest.mark.parametrize(
    ("body", "message"),
    [
        (
            "%b = vec.buffer : f32 (size=32, address=0)\n"
            "vec.Duplicate %b (scalar=fexp(to_real(core())), count=8)",
            r"a core cannot compute fexp\(to_real\(core\(\)\)\); 'fexp' is for the host's values only",
        ),
        ("%b = vec.buffer : f32 (size=32)", "vec.buffer cannot be printed as device code"),
    ],
)
def test_what_a_core_cannot_run_is_refused(body, message):
    with pytest.raises(AscError, match=message):
        emit([kernel(f'flow.task (title="t") {{ {body} }}')])


def test_device_ops_on_the_host_are_refused():
    with pytest.raises(AscError, match=r"vec\.barrier: cannot stand in a kernel's host code"):
        emit([kernel("vec.barrier")])
