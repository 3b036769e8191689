import os
import subprocess
import sys
from pathlib import Path

import click
import pytest
from click.testing import CliRunner

from ascdsl.cli import COMMANDS, main

SOURCE = """kernel twice<T: f16 | f32>(x: T[N], gain: f32 = 2) -> (y: T[N]) { y = gain * x }
kernel rows(x: f32[M, K]) -> (y: f32[M]) { y = sum(x, axis=-1) }
"""


@pytest.fixture(autouse=True)
def folder(tmp_path, monkeypatch):
    monkeypatch.chdir(tmp_path)
    Path("k.asc").write_text(SOURCE)


@pytest.mark.parametrize("command", COMMANDS)
def test_every_command_takes_the_shared_options(cli, command):
    assert command in cli("--help").stdout
    assert all(option in cli(command, "--help").stdout for option in ("--soc", "--load", "--print-after"))


def test_compile_writes_to_standard_output_or_a_file(cli):
    text = cli("compile", "k.asc", "-k", "twice", "-D", "T=f16").stdout
    assert cli("compile", "k.asc", "-k", "twice", "-DT=f16", "-o", "new/k.cpp").stdout == ""
    assert "kernel_operator.h" in text
    assert Path("new/k.cpp").read_text() == text


def test_a_define_goes_to_the_kernels_that_know_it(cli):
    result = cli("compile", "k.asc", "--emit", "tensor", "-D", "T=f16", "-D", "K=0x40", "-D", "gain=3")
    assert (result.stdout.count("flow.kernel"), result.stdout.count("fixed=64")) == (2, 1)
    assert "the scalar gain stays an argument of the launcher" in result.stderr


@pytest.mark.parametrize("level", ["tensor", "simplify", "tile", "vectorize", "vec"])
@pytest.mark.slow
def test_saved_ir_compiles_to_the_same_program(cli, level):
    words = ("-k", "rows", "--emit")
    saved = cli("compile", "k.asc", *words, level).stdout
    assert cli("opt", "-", stdin=saved).stdout == saved
    assert (
        cli("compile", "-", *words, "vec", stdin=saved).stdout
        == cli("compile", "k.asc", *words, "vec").stdout
    )


def test_a_source_saved_on_windows_compiles_to_the_same_code(cli):
    clean = cli("compile", "k.asc", "-k", "rows").stdout
    Path("k.asc").write_bytes(b"\xef\xbb\xbf" + SOURCE.strip().replace("\n", "\r\n").encode())
    assert cli("compile", "k.asc", "-k", "rows").stdout == clean


@pytest.mark.parametrize("end", ["\r", "\r\n"])
def test_saved_ir_may_have_any_line_ends(cli, end):
    saved = cli("opt", "k.asc", "-k", "rows").stdout
    assert cli("opt", "-", stdin=f"// saved\n{saved}".replace("\n", end).encode()).stdout == saved


def test_a_file_name_may_hold_a_newline(cli):
    Path("new\nline.asc").write_text(SOURCE)
    result = cli("compile", "new\nline.asc", "-k", "rows")
    assert result.exit_code == 0
    assert "\nline.asc" not in result.stdout


@pytest.mark.parametrize(
    ("line", "status", "message"),
    [
        ("compil k.asc", 2, "No such command"),
        ("compile missing.asc", 2, "'missing.asc' does not exist"),
        ("compile .", 2, "is a directory"),
        ("compile k.asc --soc 910", 2, "unknown chip '910'"),
        ("compile k.asc -k row", 2, "k.asc has no kernel 'row'; did you mean 'rows'?"),
        ("compile k.asc -D N", 2, "expected NAME=VALUE, not 'N'"),
        ("compile k.asc -D N=1 -D N=2", 2, "'N' is given twice"),
        ("compile k.asc -D Q=1", 2, "k.asc has nothing called 'Q' to bind; it has T, gain, N, M, K"),
        ("compile k.asc --emit tiles", 2, "no level or pass 'tiles'; did you mean 'tile'?"),
        ("compile k.asc --print-after alocate", 2, "no pass 'alocate'; did you mean 'allocate'?"),
        ("opt k.asc -p simplfy", 2, "no pass 'simplfy'; did you mean 'simplify'?"),
        ("opt k.asc -p simplify{speed=1}", 2, '"speed"'),
        ("opt k.asc -p simplify{", 2, "-p: "),
        ("opt k.asc -p allocate", 1, "the pass 'allocate' needs vec IR, and 'twice' is tensor IR"),
        ("compile k.asc -D T=i8", 1, "T of 'twice' is f16 or f32, not i8"),
        ("compile k.asc -D N=1.5", 1, "'N' must be an integer"),
        ("compile k.asc -o k.asc", 1, "will not write over the source file k.asc"),
        ("compile k.asc -o .", 1, "cannot write .: it is a folder"),
    ],
)
def test_mistakes_are_explained(cli, line, status, message):
    result = cli(*line.split())
    assert (result.exit_code, result.stdout, Path("k.asc").read_text()) == (status, "", SOURCE)
    assert message in result.stderr


@pytest.mark.parametrize(
    ("name", "content", "message"),
    [
        ("gbk.asc", "\n# 注释".encode("gbk"), "gbk.asc:2:4: this file is not UTF-8 text"),
        ("mac.asc", "\r# 注释".encode("gbk"), "mac.asc:2:4: this file is not UTF-8 text"),
        ("wide.asc", SOURCE.encode("utf-16"), "wide.asc:1:1: this file is not UTF-8 text"),
        ("huge.asc", b"#" * (17 << 20), "huge.asc is larger than the limit of 16 MiB"),
        ("empty.mlir", b"builtin.module {}", "empty.mlir holds no kernel"),
        ("cut.mlir", b'flow.kernel (title="k") {\n  %x = flow.tensor : f32[N', "cut.mlir:2:"),
        ("untitled.mlir", b"flow.kernel {}", "needs the field 'title'"),
        ("twins.mlir", b'flow.kernel (title="k") {}\n' * 2, "must bind the same names to different values"),
    ],
    ids=lambda value: value if isinstance(value, str) and " " not in value else "",
)
def test_bad_files_are_explained(cli, name, content, message):
    Path(name).write_bytes(content)
    result = cli("compile", name)
    assert result.exit_code == 1
    assert message in result.stderr


def test_a_failed_compile_keeps_the_old_output(cli):
    Path("k.cpp").write_text("old")
    Path("k.asc").write_text("kernel k(x: f32[N]) -> (y: f32[N]) { y = z }")
    result = cli("compile", "k.asc", "-o", "k.cpp")
    assert (result.exit_code, Path("k.cpp").read_text()) == (1, "old")
    assert result.stderr.startswith("k.asc:1:")


def test_a_closed_pipe_is_no_traceback():
    reader, writer = os.pipe()
    os.close(reader)
    command = [sys.executable, "-m", "ascdsl", "opt", "k.asc"]
    done = subprocess.run(command, stdout=writer, stderr=subprocess.PIPE, text=True)
    os.close(writer)
    assert (done.returncode, done.stderr) == (1, "")


@pytest.mark.parametrize(
    ("error", "message"),
    [
        (KeyboardInterrupt(), "Aborted!"),
        (MemoryError(), "error: out of memory"),
        (KeyError("lost"), "internal error: KeyError: 'lost'"),
    ],
)
def test_other_failures_are_no_traceback(monkeypatch, error, message):
    def fail():
        raise error

    monkeypatch.setattr("ascdsl.cli.opt.command", click.Command("opt", callback=fail))
    result = CliRunner().invoke(main, ["opt"], catch_exceptions=False)
    assert result.exit_code == 1
    assert message in result.stderr
