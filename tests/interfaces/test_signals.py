"""Commands that are stopped from outside, and workers that die."""

import os
import signal
import subprocess
import sys
import time
from contextlib import contextmanager, suppress
from functools import partial
from pathlib import Path

import pytest

from ascdsl import AscError
from ascdsl.diff.workers import in_parallel

PLUGIN = """
import os, signal, time
from pathlib import Path
from xdsl.passes import ModulePass
from ascdsl.system.files import write_files

os.sched_getaffinity = lambda pid: {0, 1}

def stall(file=None):
    os.write(1, b"stalled\\n")
    while not Path("go").exists():
        time.sleep(0.01)

class StallsWhenFreed:
    def __del__(self):
        stall()

class Act(ModulePass):
    name = "act"
    after = "simplify"

    def apply(self, ctx, module):
        if module.body.block.first_op.title != "copy":
            ACTION
"""
WRITE = "write_files({Path(f'out{os.getpid()}/y'): stall})"
DIFF = "diff k.asc --backends numpy"
FUZZ = "fuzz --seed 5 --count 2 -j 2 --backends numpy"


@pytest.fixture(autouse=True)
def folder(tmp_path, monkeypatch):
    monkeypatch.chdir(tmp_path)
    Path("k.asc").write_text("kernel k<T: f16 | f32>(x: T[N]) -> (y: T[N]) { y = 2 * x }")


def as_from_a_terminal():
    """A group of its own, and no signal ignored, however the tests were started."""
    os.setsid()
    for number in (signal.SIGINT, signal.SIGHUP):
        signal.signal(number, signal.SIG_DFL)


@contextmanager
def started(line, action, stalls=0, prefix=()):
    """The running command, once `stalls` processes have stalled in the plug-in's `action`."""
    Path("act.py").write_text(PLUGIN.replace("ACTION", action))
    command = [*prefix, sys.executable, "-m", "ascdsl", *line.split(), "--load", "act.py"]
    pipes = {"stdin": subprocess.DEVNULL, "stdout": subprocess.PIPE, "stderr": subprocess.PIPE}
    with subprocess.Popen(command, **pipes, text=True, preexec_fn=as_from_a_terminal) as process:
        try:
            for _ in range(stalls):
                assert "stalled\n" in iter(process.stdout.readline, "")
            yield process
        finally:
            with suppress(ProcessLookupError):
                os.killpg(process.pid, signal.SIGKILL)


def ending(process):
    """Its status and errors. The pipes close only when every worker has ended too."""
    errors = process.communicate(timeout=60)[1]
    return process.returncode, errors.strip()


@pytest.mark.parametrize(
    ("line", "processes", "number"),
    [
        ("compile k.asc", 1, signal.SIGTERM),
        (DIFF, 2, signal.SIGTERM),
        (DIFF, 2, signal.SIGKILL),
        (FUZZ, 2, signal.SIGHUP),
        (FUZZ, 2, signal.SIGKILL),
    ],
)
def test_a_stopped_command_leaves_no_worker_and_no_file(line, processes, number):
    with started(line, WRITE, processes) as process:
        assert len(list(Path().glob("out*/.ascdsl-*"))) == processes
        process.send_signal(number)
        status, errors = ending(process)
    assert (status, sorted(os.listdir())) == (-number, ["act.py", "k.asc"])
    assert "Traceback" not in errors


def test_ctrl_c_reaches_every_process():
    with started(FUZZ, WRITE, 2) as process:
        os.killpg(process.pid, signal.SIGINT)
        assert ending(process)[1] == "Aborted!"
    assert sorted(os.listdir()) == ["act.py", "k.asc"]


STALLING_COMPILER = """#!/bin/sh
case "$*" in *-dM*) exit ;; esac
touch "$TMPDIR/cc1234.o" "$BEGUN"
exec sleep 600
"""


def test_a_stopped_build_leaves_no_temporary_file(monkeypatch, tmp_path):
    Path("compiler").write_text(STALLING_COMPILER)
    Path("compiler").chmod(0o700)
    Path("tmp").mkdir()
    for name, path in {
        "CXX": "compiler",
        "TMPDIR": "tmp",
        "XDG_CACHE_HOME": "cache",
        "BEGUN": "begun",
    }.items():
        monkeypatch.setenv(name, str(tmp_path / path))
    with started("diff k.asc --backends cpu -D T=f32 -D N=8", "pass") as process:
        while not Path("begun").exists():
            assert process.poll() is None, ending(process)
            time.sleep(0.01)
        while process.poll() is None:  # again for each compiler that was still to start
            os.killpg(process.pid, signal.SIGTERM)
            time.sleep(0.1)
    assert not list(tmp_path.rglob("cc1234.o"))


def test_a_signal_that_lands_in_a_finaliser_is_not_lost():
    with started("compile k.asc", "StallsWhenFreed(); stall()", 1) as process:
        process.terminate()
        assert ending(process) == (-signal.SIGTERM, "Aborted!")


def test_nohup_keeps_a_command_running():
    with started("compile k.asc -D T=f16", "stall()", 1, ["nohup"]) as process:
        process.send_signal(signal.SIGHUP)
        Path("go").touch()
        assert ending(process) == (0, "")


@pytest.mark.parametrize(("line", "name"), [(DIFF, "k<T=f16>"), (FUZZ, "seed 5")])
def test_a_killed_worker_is_explained(line, name):
    with started(line, "signal.raise_signal(signal.SIGKILL)") as process:
        status, errors = ending(process)
    assert status == 1
    assert f"error: the process that ran {name} was killed (SIGKILL), most likely because" in errors


def refuse():
    raise AscError("refused")


@pytest.mark.parametrize(
    ("job", "message"),
    [
        (refuse, "refused"),
        (partial(os._exit, 3), "the process that ran c ended early, with exit status 3"),
        (partial(signal.raise_signal, signal.SIGTERM), "the process that ran c died of signal 15"),
    ],
)
def test_results_come_in_order_up_to_a_failure(job, message):
    results = in_parallel([lambda: time.sleep(0.1) or 1, lambda: 2, job, partial(time.sleep, 600)], "abcd", 2)
    assert [next(results), next(results)] == [1, 2]
    with pytest.raises(AscError, match=message):
        next(results)
