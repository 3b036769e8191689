"""The `cpu` backend: what it reports, how unkind it is, and its cache."""

import os
import shutil
import stat
import sys
from concurrent.futures import ThreadPoolExecutor
from pathlib import Path

import numpy as np
import pytest
from vec_programs import DRAIN, kernel

import ascdsl
from ascdsl.backends import cpu
from ascdsl.backends.ascendc.driver import cache
from ascdsl.backends.ascendc.driver.tools import run_tools
from ascdsl.errors import AscError

# `case` chooses one of these. %a and %b hold x, and y receives %b.
CASES = {
    "nothing": "",
    "outside memory": "vec.load %a, %x (at=[0, 1], length=256)",
    "before memory": "vec.store %y, %a (at=[-1, 0], length=4)",
    "reserved": "%r = vec.buffer : f32 (size=64, address=188384)\nvec.Abs %r, %a (at=[8, 0], count=1)",
    "idle": "vec.Abs %b, %a (at=[0, 64], count=N - 64)",
    "small source": "%o = vec.view %b : u32\nvec.Gather %b, %a, %o (at=[0, 8, 0], count=64)",
    "misaligned": "vec.Abs %b, %a (at=[0, 1], count=1)",
    "wait": 'vec.wait (event="V_MTE2")',
    "set twice": 'vec.set (event="V_MTE2")\nvec.set (event="V_MTE2")',
    "left over": 'vec.set (event="V_MTE2")',
    "garbage": "%g = vec.buffer : f32 (size=256, address=4096)\nvec.Abs %b, %g (count=64)",
    "filler": "vec.load %b, %x (length=12)",
    "unsafe key": "%g = vec.buffer : f32 (size=256, address=4096)\n%p = vec.view %a : u32\n"
    "vec.Sort32 %b, %g, %p",
    "unsorted": "vec.MrgSort %b, %a, %a, %a, %a (lengths=[4, 4, 0, 0])",
    "256 repeats": "vec.Duplicate %b (scalar=0.0, mask=64, repeats=256 + N - 64)",
    "wide stride": "vec.Abs %b, %a (mask=8, repeats=2, strides=[1, 258 + N - 64])",
}
X = np.arange(64, dtype=np.float32)


def program(body):
    return kernel(f"""
        flow.source (text="require N == 64", line=2)
        %x = flow.tensor : f32[N] (title="x")
        %y = flow.tensor : f32[N] (title="y", role="out")
        %z = flow.tensor : f32[N] (title="z", role="out")
        flow.parameter (var="N")
        flow.parameter (var="case", kind="dim")
        flow.parameter (var="G", kind="dim", fixed=4)
        flow.require (condition=N == 64, message="N must be 64", line=2)
        %w = flow.tensor : f32[N] (title="w", role="workspace")
        flow.task (title="t") {{
          %a = vec.buffer : f32 (size=256, address=0)
          %b = vec.buffer : f32 (size=256, address=256)
          vec.load %a, %w (length=128)
          vec.store %z, %a (length=128)
          vec.load %a, %x (length=256)
          vec.load %b, %x (length=256)
          {body}
          {DRAIN}
          vec.store %y, %b (length=256)
        }}""")


PROGRAM = program(
    "\n".join(f"flow.if (condition=case == {i}) {{ {c} }}" for i, c in enumerate(CASES.values()))
)


def run(case="nothing", sanitize=False, result="y", **numbers):
    tensors = {"x": X, "y": np.zeros_like(X), "z": np.zeros_like(X)}
    cpu.prepare(PROGRAM, sanitize)({"N": 64, "G": 4, "case": list(CASES).index(case), **numbers}, tensors)
    return tensors[result]


@pytest.mark.parametrize(
    ("case", "message"),
    [
        ("outside memory", "bytes 4 to 260 lie outside a tensor of 256 bytes"),
        ("before memory", "bytes -4 to 0 lie outside a tensor of 256 bytes"),
        ("reserved", "Abs: on-chip bytes 188416 to 188420 pass the usable 188416"),
        ("idle", "byte 256 lies outside a local tensor of 256 bytes"),
        ("small source", "Gather: a source of 224 bytes, where its repeats need 256"),
        ("misaligned", "Abs: on-chip address 4 is not a multiple of 32"),
        ("unsafe key", "Sort32: an unsafe key"),
        ("unsorted", "MrgSort: a list is not sorted"),
        ("wait", "WaitFlag: V_MTE2 id 0 is never set, so the core would hang"),
        ("set twice", "SetFlag: V_MTE2 id 0 is already set"),
        ("left over", "a V_MTE2 flag is still set when the kernel ends"),
    ],
)
def test_a_fault_is_reported(case, message):
    with pytest.raises(AscError, match=f"'k' failed on cpu: core 0: {message}"):
        run(case)


def test_memory_starts_as_garbage():
    assert np.isnan(run("garbage")).all()
    assert np.isnan(run(result="z")).all()  # half is the workspace, and half is never written
    np.testing.assert_array_equal(np.isnan(run("filler")), (X >= 3) & (X < 8))


def test_fields_wrap():
    np.testing.assert_array_equal(run("256 repeats"), X)
    np.testing.assert_array_equal(run("wide stride")[8:16], X[16:24])


@pytest.mark.parametrize(
    ("numbers", "message"),
    [
        ({"N": 63}, r"k.asc:2:1: N must be 64 \(N = 63\)\n    require N == 64"),
        ({"case": -1}, "case must not be negative"),
        ({"G": 5}, "G must be 4, the value that this kernel was compiled for"),
    ],
)
def test_the_launcher_refuses(numbers, message):
    runner = cpu.prepare(PROGRAM)
    with pytest.raises(AscError, match=message):
        runner({"N": 64, "G": 4, "case": 0} | numbers, {name: X.copy() for name in "xyz"})


def with_code(monkeypatch, code):
    """Add C++ to the start of the task."""
    emit = cpu.emit
    monkeypatch.setattr(cpu, "emit", lambda k: emit(k).replace("START(ub);", f"START(ub);\n{code}", 1))


def test_a_crash_does_not_take_the_caller_down(monkeypatch):
    with_code(monkeypatch, "*(volatile int*)8 = 0;")
    with pytest.raises(AscError, match="'k' failed on cpu: the process died of SIGSEGV"):
        run()


@pytest.mark.slow
def test_address_sanitizer(monkeypatch):
    np.testing.assert_array_equal(run(sanitize=True), X)
    with_code(monkeypatch, "x[256] = 0;")
    with pytest.raises(AscError, match="AddressSanitizer: heap-buffer-overflow"):
        run(sanitize=True)


def test_a_compile_error_is_shown(monkeypatch):
    with_code(monkeypatch, "no_such_name;")
    with pytest.raises(AscError, match=r"(?s)could not build the C\+\+ of 'k':.*no_such_name"):
        run()


@pytest.mark.parametrize(
    ("compiler", "message"),
    [("", r"no C\+\+ compiler was found"), ("gone++", r"CXX is 'gone\+\+', which was not")],
)
def test_it_says_how_to_get_a_compiler(monkeypatch, tmp_path, compiler, message):
    monkeypatch.setenv("PATH", str(tmp_path))
    monkeypatch.setenv("CXX", compiler)
    with pytest.raises(AscError, match=message + r".*apt install g\+\+"):
        run()


@pytest.mark.parametrize(
    ("compiler", "message"),
    [
        ('g++ "-O1', "which is not a command: no closing quotation"),
        ("false", r"false is not a working C\+\+17 compiler:\nexit status 1"),
    ],
)
def test_a_compiler_that_cannot_work_is_refused(monkeypatch, compiler, message):
    monkeypatch.setenv("CXX", compiler)
    with pytest.raises(AscError, match=message):
        run()


def test_empty_tensors_and_many_cores():
    relu = ascdsl.loads("kernel k(x: f32[N]) -> (y: f32[N]) { y = relu(x) }", backend="cpu")["k"]
    for size in (0, 1, 3_000_001):
        x = np.arange(size, dtype=np.float32) - 7
        np.testing.assert_array_equal(relu(x), np.maximum(x, 0))


@pytest.fixture
def home(monkeypatch, tmp_path):
    monkeypatch.setenv("XDG_CACHE_HOME", str(tmp_path))
    return tmp_path / "ascdsl"


def test_the_cache_is_private_and_builds_once(home):
    built = []
    assert (
        cache.cached(["a"], built.append)
        == cache.cached(["a"], built.append)
        != cache.cached(["b"], built.append)
    )
    assert len(built) == 2
    assert stat.S_IMODE(home.stat().st_mode) == 0o700


def test_racing_builds_all_get_a_whole_entry(home):
    def entry(_):
        return (
            cache.cached(["a"], lambda folder: (folder / "file").write_text("x" * 100_000)) / "file"
        ).read_text()

    with ThreadPoolExecutor(8) as pool:
        assert set(pool.map(entry, range(8))) == {"x" * 100_000}
    assert len(list((home / "builds").iterdir())) == 1


def test_a_failed_build_leaves_nothing(home):
    with pytest.raises(ZeroDivisionError):
        cache.cached(["a"], lambda folder: 1 / 0)
    assert not list((home / "builds").iterdir())


@pytest.mark.parametrize(
    "cause",
    [
        "kernel.cpp:7:5: error: use of undeclared identifier 'Exp'",
        "kernel.cpp:1:10: fatal error: 'acl/acl.h' file not found",
        "/usr/bin/ld: cannot find -lascendcl",
        "kernel.o: undefined reference to `aclInit'",
        "AttributeError: `np.float_` was removed in the NumPy 2.0 release",
        "CMake Error at cann.cmake:7 (message):",
        "/bin/sh: 1: python3: not found",
    ],
)
def test_a_failed_build_shows_its_first_error_and_keeps_its_whole_log(home, cause):
    noise = [
        "-- Looking for x - not found",
        "c++ -Werror -lerror_manager",
        "a.h:1: warning: cannot inline",
    ] * 40
    echoes = ["collect2: error: ld returned 1", *["make[2]: *** [all] Error 2"] * 40]
    output = "\n".join([*noise, cause, *echoes])
    steps = [["echo", "configured"], [sys.executable, "-c", "import os; exit(os.environ['OUTPUT'])"]]
    with pytest.raises(AscError) as raised:
        cache.cached(["a"], lambda folder: run_tools(steps, folder, "it failed", {"OUTPUT": output}))
    *shown, last = str(raised.value).splitlines()
    assert shown[0] == "it failed:" and shown[4] == cause and len(shown) < 20
    log = Path(last.removeprefix("The whole log is in ")).read_text()
    assert log.startswith("$ echo configured\nconfigured\n") and output in log


DAMAGE = {
    "cut short": lambda file: os.truncate(file, 2),
    "overwritten": lambda file: file.write_text("wh0le"),
    "missing": os.remove,
    "not executable": lambda file: file.chmod(0o600),
    "emptied": lambda file: (shutil.rmtree(file.parent), file.parent.mkdir()),
    "not a folder": lambda file: (shutil.rmtree(file.parent), file.parent.touch()),
}


@pytest.mark.parametrize("damage", DAMAGE)
def test_a_damaged_entry_is_built_again_once(home, damage):
    built = []

    def build(folder):
        built.append(folder)
        (folder / "file").write_text("whole")
        (folder / "file").chmod(0o700)

    file = cache.cached(["a"], build) / "file"
    DAMAGE[damage](file)
    assert cache.cached(["a"], build) == cache.cached(["a"], build) == file.parent
    assert file.read_text() == "whole" and os.access(file, os.X_OK) and len(built) == 2


def test_a_kernel_runs_after_its_library_was_cut_short():
    os.truncate(cpu.prepare(PROGRAM).build().library, 1000)
    np.testing.assert_array_equal(run(), X)


def test_old_builds_go(home, monkeypatch):
    monkeypatch.setattr(cache, "KEPT", 3)
    entries = []
    for number in range(6):
        entries.append(cache.cached([str(number)], lambda folder: (folder / "file").touch()))
        os.utime(entries[-1], (number, number))
    assert entries[-1].exists() and not entries[0].exists()


def test_a_cache_that_is_not_private_is_refused(home, monkeypatch):
    (home / "builds").mkdir(parents=True)
    (home / "builds").chmod(0o777)
    with pytest.raises(AscError, match="others can write to the cache"):
        cache.cached(["a"], print)
    monkeypatch.setattr(os, "getuid", lambda: home.stat().st_uid + 1)
    with pytest.raises(AscError, match="belongs to another user; set XDG_CACHE_HOME"):
        cache.cached(["a"], print)


def test_a_cache_that_cannot_be_made_is_reported(home):
    home.touch()
    with pytest.raises(AscError, match=r"cannot use the cache .*: File exists; set XDG_CACHE_HOME"):
        cache.cached(["a"], print)
