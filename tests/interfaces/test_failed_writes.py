"""A write that the system cuts short is an error, and leaves everything as it was."""

import os
import subprocess
import sys
from pathlib import Path

import numpy as np
import pytest

from ascdsl import AscError
from ascdsl.system.files import write_files

WRONG_PASS = """
from xdsl.passes import ModulePass

class Fail(ModulePass):
    name = "fail"
    after = "simplify"

    def apply(self, ctx, module):
        if module.body.block.first_op.title == "fuzzed":
            raise ValueError
"""
LIMITED = """
import resource, sys
from ascdsl.cli import main
limit = int(sys.argv.pop(1))
resource.setrlimit(resource.RLIMIT_FSIZE, (limit, limit))
main()
"""


@pytest.fixture(autouse=True)
def folder(tmp_path, monkeypatch):
    monkeypatch.chdir(tmp_path)
    Path("k.asc").write_text("kernel k(x: f32[N]) -> (y: f32[N]) { y = 2 * x }")
    Path("fail.py").write_text(WRONG_PASS)
    np.save("x.npy", np.ones(800, np.float32))


def limited(line, limit, stdout=subprocess.DEVNULL, unbuffered=""):
    """Runs `ascdsl` where no file can grow beyond `limit` bytes, as on a disk that fills."""
    done = subprocess.run(
        [sys.executable, "-B", "-c", LIMITED, str(limit), *line.split()],
        stdout=stdout,
        stderr=subprocess.PIPE,
        text=True,
        env=os.environ | {"PYTHONUNBUFFERED": unbuffered},
    )
    return done.returncode, done.stderr


def contents():
    return {path: path.is_file() and path.read_bytes() for path in Path().rglob("*")}


@pytest.mark.parametrize(
    "line",
    [
        *(
            f"run k.asc -i x.npy --backend reference -o y.{end}"
            for end in ("npy", "npz", "safetensors", "bin")
        ),
        "compile k.asc -o y.cpp",
        "opt k.asc -o y.mlir",
        "profile k.asc -D N=8 --svg y.svg",
    ],
    ids=lambda line: line.split()[-1],
)
def test_the_old_file_stays_whole(line):
    Path(name := line.split()[-1]).write_text("old")
    before = contents()
    assert limited(line, 200) == (1, f"error: cannot write {name}: File too large\n")
    assert contents() == before


@pytest.mark.parametrize(
    "line", ["export k.asc -i x.npy", "fuzz --seed 0 --count 1 --backends tiles --no-shrink --load fail.py"]
)
def test_no_new_folder_stays(line):
    Path("empty").mkdir()
    before = contents()
    status, message = limited(f"{line} -o empty/new/out", 20)
    assert (status, contents()) == (1, before)
    assert "error: cannot write empty/new/out/" in message


@pytest.mark.parametrize(("line", "unbuffered"), [("opt k.asc", "1"), ("opt k.asc", ""), ("--help", "")])
def test_standard_output(line, unbuffered):
    with open("printed", "w") as file:
        result = limited(line, 200, file, unbuffered)
    assert result == (1, "error: cannot write standard output: File too large\n")


def test_an_error_that_the_disk_reports_late(monkeypatch):
    def fail(descriptor):
        raise OSError(28, "No space left on device")

    monkeypatch.setattr(os, "fsync", fail)
    before = contents()
    with pytest.raises(AscError, match=r"cannot write fail\.py: No space left on device"):
        write_files({Path("fail.py"): "new"})
    assert contents() == before
