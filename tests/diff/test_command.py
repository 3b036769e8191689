"""`ascdsl diff`, as a user runs it."""

import shlex

import numpy as np
import pytest

import ascdsl
from ascdsl.backends import reference

SOURCE = """
kernel norm<T: f16 | f32>(x: T[M, N], eps: f32 = 1e-6) -> (y: T[M, N]) {
    y = x * rsqrt(mean(x * x, axis=-1, keepdims=true) + eps)
}
"""
PLUGIN = """
from ascdsl.dialects.base import walk
from ascdsl.passes.kernel_pass import KernelPass
from ascdsl.dialects.base import erase
from ascdsl.symbolic.expr import real

class Wrong(KernelPass):
    name = "wrong"
    after = "{after}"

    def rewrite(self, kernel):
        for op in walk(kernel.body):
            {change}
"""
FAULTS = {
    "simplify": 'if op.name == "tensor.sqrt": op.result.replace_all_uses_with(op.operands[0])',
    "schedule": 'if op.name == "tile.map" and op.function == "sqrt": op.function = "log"',
    "vectorize": 'if op.name == "vec.Muls": op.scalar = real(0.5)',
    "prune-barriers": 'if op.name == "vec.barrier": erase(op)',
}
ONE_SHAPE = ("-D", "M=5", "-D", "N=70", "-D", "T=f32", "--backends", "numpy")


@pytest.fixture
def source(tmp_path):
    (tmp_path / "my norm.asc").write_text(SOURCE)
    return tmp_path / "my norm.asc"


def plugin(source, after):
    path = source.with_name(f"wrong_{after.replace('-', '_')}.py")
    path.write_text(PLUGIN.format(after=after, change=FAULTS[after]))
    return path


def test_the_default_sweep_prints_a_short_table(cli, tmp_path):
    (tmp_path / "k.asc").write_text("kernel twice<T: f16 | i8>(x: T[N]) -> (y: T[N]) { y = x + x }")
    result = cli("diff", tmp_path / "k.asc")
    assert result.exit_code == 0
    heading, *rows, _, summary = result.stdout.splitlines()
    assert heading.split() == [
        "kernel",
        "type",
        "backend",
        "cases",
        "judged",
        "worst",
        "error",
        "at",
        "shape",
    ]
    assert [row.split()[:3] for row in rows] == [
        ["twice", t, b] for t in ("f16", "i8") for b in ("numpy", "cpu")
    ]
    assert summary.startswith("No difference from the reference in ")


@pytest.mark.parametrize("after", FAULTS)
@pytest.mark.slow
def test_a_wrong_pass_is_named_and_the_command_reproduces(cli, source, after):
    result = cli("diff", source, "--load", plugin(source, after), *ONE_SHAPE)
    assert result.exit_code == 1
    assert "FAILED" in result.stdout
    assert "The result first goes wrong after the pass 'wrong'." in result.stdout
    account = result.stdout.split("\n\n")[1]
    again = cli(*shlex.split(account.split("To reproduce: ")[1])[1:])
    assert again.exit_code == 1
    assert account in again.stdout


def test_a_failure_shows_the_first_wrong_element(cli, source, tmp_path):
    np.save(tmp_path / "x.npy", np.array([[1, 1], [2, 2]], np.float32))
    words = ("-i", f"x={tmp_path / 'x.npy'}", "-D", "eps=0", "--backends", "numpy")
    assert cli("diff", source, *words).exit_code == 0
    result = cli("diff", source, *words, "--load", plugin(source, "simplify"))
    assert "y[1, 0] is 0.5, but reference gives 1 (allowed: 0.9999" in result.stdout
    assert "2 of 4 elements are wrong" in result.stdout
    assert "x.npy -D eps=0 --backends numpy" in result.stdout.replace("'", "")


def test_a_fault_in_the_cpp_is_not_blamed_on_a_pass(cli, source, monkeypatch):
    monkeypatch.setattr("ascdsl.backends.cpu.prepare", lambda kernel: lambda numbers, tensors: None)
    result = cli("diff", source, *ONE_SHAPE[:-1], "cpu")
    assert "The IR is right after every pass, so the fault is in the C++ or in what runs it." in result.stdout


def test_a_measured_time_stands_beside_the_estimate(cli, source, monkeypatch):
    runner = reference.prepare(ascdsl.load(source)["norm"].variant({"T": "f32"}).ir)
    runner.measured_us = 12.34
    monkeypatch.setattr("ascdsl.backends.npu.prepare", lambda kernel: runner)
    monkeypatch.setattr("ascdsl.backends.npu.card", lambda: "Ascend910B2")
    monkeypatch.setattr("ascdsl.backends.npu.is_built_as_on_cann_8_1", lambda kernel: False)
    assert "measured 12.3 us, estimated " in cli("diff", source, *ONE_SHAPE[:-1], "npu").stdout


@pytest.mark.parametrize("level", ["tile", "vec"])
@pytest.mark.slow
def test_lowered_ir_is_compared_among_backends(cli, source, tmp_path, level, monkeypatch):
    saved = tmp_path / "norm.mlir"
    cli("compile", source, "--emit", level, "-D", "T=f32", "-o", saved)
    result = cli(
        "diff", saved, *ONE_SHAPE[:4], "--backends", "numpy,tiles" if level == "tile" else "numpy,cpu"
    )
    assert result.exit_code == 0
    assert "This IR has no reference; the backends agree." in result.stdout
    monkeypatch.setattr("ascdsl.backends.cpu.prepare", lambda kernel: lambda numbers, tensors: None)
    assert "y[0, 0] is 0, but numpy gives" in cli("diff", saved, *ONE_SHAPE[:4]).stdout


def test_a_long_sweep_shows_progress(cli, source, monkeypatch):
    monkeypatch.setattr("ascdsl.diff.report._QUIET_SECONDS", 0)
    assert "[1/1] norm<T=f32>: case 2 of 6" in cli("diff", source, *ONE_SHAPE).stderr


def test_an_error_in_one_of_several_types_keeps_its_message(cli, source):
    path = source.with_name("crash.py")
    path.write_text(PLUGIN.format(after="simplify", change="1 / 0"))
    result = cli("diff", source, "--load", path)
    assert result.exit_code == 1
    assert "the plug-in pass 'wrong' crashed: ZeroDivisionError" in result.stderr


def test_requirements_that_cannot_be_met(cli, tmp_path):
    (tmp_path / "k.asc").write_text("kernel k(x: f32[N]) -> (y: f32[N]) { require N * N % 4 == 3; y = x }")
    result = cli("diff", tmp_path / "k.asc")
    assert result.exit_code == 1
    assert "diff found no N that meet it, so give them with -D" in result.stderr


@pytest.mark.parametrize(
    ("words", "message"),
    [
        (("--backends", "numpy,gpu"), "'gpu' is not one of"),
        (("--values", "odd"), "--values: 'odd' is not one of normal, domain"),
        (("--specialise", "N"), "--specialise: give N a value with -D"),
        (("--backends", "numpy", "--sanitize"), "--sanitize is for the cpu backend"),
        (("-i", __file__, "--seed", "1"), "--values and --seed are for generated inputs"),
    ],
)
def test_wrong_usage(cli, source, words, message):
    result = cli("diff", source, *words)
    assert result.exit_code == 2
    assert message in result.stderr
