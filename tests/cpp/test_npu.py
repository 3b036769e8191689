"""The `npu` backend, against a stand-in for CANN."""

import ctypes
import re
import subprocess
from collections import Counter
from pathlib import Path

import numpy as np
import pytest

import ascdsl
from ascdsl.backends import npu
from ascdsl.backends.ascendc.driver import cann as toolkit
from ascdsl.backends.cpu import RUNTIME
from ascdsl.diff.report import estimate_us
from ascdsl.errors import AscError

FILE = Path(__file__).parent / "golden/scale_rows.mlir"
X = np.random.default_rng(0).standard_normal((100, 64)).astype(np.float16)
TWICE = "kernel twice(x: f32[N]) -> (y: f32[N]) { y = 2 * x }"
ONES = np.ones(1 << 20, np.float32)  # enough for every core
CALLS = re.findall(r"aclError (\w+)\(", (RUNTIME / "acl/acl.h").read_text())
CALLS = [name for name in CALLS if name not in ("aclrtGetLastError", "aclrtSynchronizeStream")]
RELEASES = {
    "aclInit": "aclFinalize",
    "aclrtSetDevice": "aclrtResetDevice",
    "aclrtCreateStream": "aclrtDestroyStream",
    "aclrtMalloc": "aclrtFree",
    "aclrtCreateEvent": "aclrtDestroyEvent",
}


@pytest.fixture
def scale_rows(cann):
    return ascdsl.load(FILE, backend="npu")["scale_rows"]


@pytest.fixture
def calls(monkeypatch, tmp_path):
    """Returns the ACL calls and launches so far."""
    (log := tmp_path / "calls").touch()
    monkeypatch.setenv("ACL_LOG", str(log))
    return lambda: log.read_text().split()


def launched(calls):
    """The number of cores of each launch."""
    return [int(call.removeprefix("launch:")) for call in calls() if call.startswith("launch:")]


@pytest.mark.parametrize("cann", ["legacy", "asc"], indirect=True)
@pytest.mark.slow
def test_both_generations_build_run_and_time(scale_rows):
    y, top = scale_rows(X, 2.0)
    np.testing.assert_array_equal(y, X / 4)
    assert top == X[0].max()
    assert 0 < scale_rows.variant({}).runner().measured_us < 1e6


def test_diff_shows_the_measured_time_beside_the_estimate(scale_rows, cli):
    result = cli("diff", FILE, "--backends", "numpy,npu", "-D", "M=20", "-D", "N=32", "--values", "normal")
    assert result.exit_code == 0, result.stdout
    assert re.search(r"npu .* measured [\d.]+ us, estimated [\d.]+ us", result.stdout)


@pytest.mark.parametrize("failing", CALLS)
def test_every_status_is_checked_and_everything_is_released(scale_rows, monkeypatch, tmp_path, failing):
    scale_rows.variant({}).runner()
    monkeypatch.setenv("ACL_FAIL", failing)
    monkeypatch.setenv("ACL_LOG", str(tmp_path / "log"))
    with pytest.raises(AscError, match=f"on npu: {failing} failed with ACL status 507899: as the test asked"):
        scale_rows(X, 2.0)
    made = Counter((tmp_path / "log").read_text().split())
    for acquire, release in RELEASES.items():
        assert made[release] == made[acquire] - (acquire == failing)


def test_a_failed_launch_is_an_error_with_what_the_child_printed(scale_rows, monkeypatch, calls):
    monkeypatch.setenv("ACL_FAIL", "launch")
    with pytest.raises(AscError, match="on npu: launch ret 507899\nthe launch failed: as the test asked"):
        scale_rows(X, 2.0)
    assert len(launched(calls)) == 1  # of the kernel's two


def test_code_that_cannot_be_registered_is_an_error(scale_rows, monkeypatch):
    monkeypatch.setenv("ACL_FAIL", "register")
    message = "on npu: loading the kernel failed with ACL status 507899: as the test asked"
    with pytest.raises(AscError, match=message):
        scale_rows(X, 2.0)
    never_loaded = ascdsl.loads(TWICE)["twice"].variant({}).lowered()
    for _ in range(2):
        with pytest.raises(AscError, match=message):
            npu.launcher(never_loaded)


def test_what_a_good_run_prints_is_shown(scale_rows, monkeypatch, capsys):
    monkeypatch.setenv("ACL_REMARK", "[WARNING] the card is hot")
    scale_rows(X, 2.0)
    assert "[WARNING] the card is hot" in capsys.readouterr().err


def test_a_hung_stream_is_given_up_and_not_waited_for_again(scale_rows, monkeypatch, calls):
    scale_rows.variant({}).runner()
    before = len(calls())
    monkeypatch.setenv("ACL_FAIL", "timeout")
    with pytest.raises(AscError, match="on npu: the kernel hangs: it has not finished after 60 s"):
        scale_rows(X, 2.0)
    assert "aclrtDestroyStream" not in calls()[before:]


@pytest.mark.parametrize("hung", ["aclInit", "launch", "aclFinalize"])
def test_any_other_call_that_hangs_is_given_up(scale_rows, monkeypatch, hung):
    if hung != "aclInit":  # that one hangs while the card is being identified
        scale_rows.variant({}).runner()
    monkeypatch.setattr(npu.DeviceProcess, "most_seconds", 0.5)
    monkeypatch.setenv("ACL_HANG", hung)
    with pytest.raises(AscError, match=r"no answer after 0\.5 s"):
        scale_rows(X, 2.0)


class RawCall:
    """A call of `scale_rows` in this process, on host memory."""

    def __init__(self, kernel):
        self.launcher = npu.launcher(kernel.variant({}).lowered())
        self.numbers = {"gain": 2.0, "M": 100, "N": 64}
        self.tensors = {"x": X, "y": X * 0, "top": np.zeros((), np.float32)}
        self.pointers = {name: array.ctypes.data for name, array in self.tensors.items()}
        self.workspace = np.zeros(self.launcher.workspace_bytes(self.numbers), np.uint8)

    def launch(self):
        self.launcher.launch(self.numbers, self.pointers, self.workspace.ctypes.data, 0)


def test_launching_on_raw_pointers_never_waits_copies_or_allocates(scale_rows, calls):
    raw = RawCall(scale_rows)
    raw.launch()
    np.testing.assert_array_equal(raw.tensors["y"], X / 4)
    assert raw.workspace.size == 512 and raw.tensors["top"] == X[0].max()
    assert [call for call in calls() if call.startswith("acl")] == ["aclrtGetSocName"]
    with pytest.raises(AscError, match="this call needs a workspace"):
        raw.launcher.launch(raw.numbers, raw.pointers, 0, 0)
    with pytest.raises(AscError, match=r"N must be 16, 32, 48 or 64 \(N = 5\)"):
        raw.launcher.workspace_bytes(raw.numbers | {"N": 5})


def test_the_launcher_reports_its_own_error_and_no_earlier_one(scale_rows, monkeypatch):
    raw = RawCall(scale_rows)
    monkeypatch.setenv("ACL_FAIL", "launch")
    with pytest.raises(AscError, match="'scale_rows' failed on npu: the launch failed: as the test asked"):
        raw.launch()
    monkeypatch.setenv("ACL_FAIL", "aclInit")
    for act in (raw.launch, lambda: RawCall(scale_rows)):
        assert ctypes.CDLL("libascendcl.so").aclInit(None) != 0
        act()
    np.testing.assert_array_equal(raw.tensors["y"], X / 4)


@pytest.mark.parametrize("card", ["Ascend910B3", "Ascend910B", "Ascend310P3"])
def test_the_launcher_refuses_another_card(scale_rows, monkeypatch, calls, card):
    raw = RawCall(scale_rows)
    monkeypatch.setenv("ACL_CARD", card)
    with pytest.raises(AscError, match="the card is not the Ascend910B2 that this code is for"):
        raw.launch()
    assert not launched(calls)


@pytest.mark.slow
def test_the_chip_is_the_cards_unless_one_is_named(cann, monkeypatch, calls, cli, tmp_path):
    monkeypatch.setenv("ACL_CARD", "Ascend910B4-1")  # CANN 8.1 cannot build for a name with a hyphen
    (source := tmp_path / "busy.asc").write_text("kernel busy(x: f32[N]) -> (y: f32[N]) { y = x ** x }")
    np.save(x := tmp_path / "x.npy", ONES)
    ours, default = (ascdsl.load(source, soc=soc)["busy"].profile(N=len(ONES)) for soc in ("910b4-1", None))
    assert default.launches[0].tasks[0].cores == 48 and default.time_us + 0.2 < ours.time_us

    np.testing.assert_allclose(ascdsl.load(source, backend="npu")["busy"](ONES), 1, rtol=1e-6)
    assert cli("run", source, "-i", x, "-o", tmp_path / "y.npy", "--backend", "npu").exit_code == 0
    for words in (["-i", x], ["-D", f"N={len(ONES)}", "--values", "normal"]):
        assert (
            f"estimated {ours.time_on_cann_8_1_us:.1f} us"
            in cli("diff", source, "--backends", "npu", *words).stdout
        )
    assert set(launched(calls)) == {40}


@pytest.mark.parametrize(
    ("card", "source", "options", "message"),
    [
        (
            "Ascend910B4",
            TWICE,
            {"soc": "910b2"},
            "for the Ascend910B2, but the card is an Ascend910B4; leave",
        ),
        (
            "Ascend910B2",
            TWICE,
            {"soc": "910b3"},
            "for the Ascend910B3, but the card is an Ascend910B2; leave",
        ),
        ("Ascend910B3", FILE.read_text(), {}, "the card is an Ascend910B3; compile it again from its source"),
        ("Ascend910B3", TWICE, {"cores": 48}, "cores must be from 1 to 40 on 910b3"),
        ("Ascend910B", TWICE, {}, "the card is an Ascend910B, and ascdsl compiles only for Atlas A2 and A3"),
    ],
    ids=["fewer cores", "more cores", "saved IR", "too many cores", "first generation"],
)
def test_a_card_that_the_code_is_not_for_is_refused(cann, monkeypatch, card, source, options, message):
    monkeypatch.setenv("ACL_CARD", card)
    (kernel,) = ascdsl.loads(source, backend="npu", **options).values()
    with pytest.raises(AscError, match=message):
        kernel.variant({}).runner()


def test_a_card_with_the_same_cores_and_l2_is_accepted(scale_rows, monkeypatch):
    monkeypatch.setenv("ACL_CARD", "Ascend910_9382")
    np.testing.assert_array_equal(scale_rows(X, 2.0)[0], X / 4)


@pytest.mark.parametrize(("cann", "bypass"), [("legacy", False), ("asc", True)], indirect=["cann"])
def test_the_estimate_is_that_for_the_toolkit(cann, bypass):
    report = ascdsl.loads(TWICE)["twice"].profile(N=1 << 25)
    times = {False: report.time_on_cann_8_1_us, True: report.time_us}
    kernel = ascdsl.loads(TWICE)["twice"].variant({}).lowered()
    assert estimate_us(kernel, {"N": 1 << 25}) == times[bypass] != times[not bypass]


@pytest.mark.slow
def test_neither_ninja_nor_a_space_in_the_caches_path_breaks_a_build(scale_rows, monkeypatch, tmp_path):
    monkeypatch.setenv("CMAKE_GENERATOR", "Ninja")
    monkeypatch.setenv("XDG_CACHE_HOME", str(tmp_path / "my cache"))
    np.testing.assert_array_equal(scale_rows(X, 2.0)[0], X / 4)


def test_a_failed_build_shows_its_error_and_keeps_its_log(scale_rows, monkeypatch):
    monkeypatch.setattr(toolkit, "emit", lambda kernels: "int x = no_such_name;")
    with pytest.raises(AscError, match=r"(?s)could not build 'scale_rows':.*error: .no_such_name") as raised:
        scale_rows(X, 2.0)
    log = Path(str(raised.value).rpartition("The whole log is in ")[2]).read_text()
    assert "Configuring done" in log and "no_such_name" in log


def test_an_exported_project_knows_the_card_and_a_failed_launch(cann, cli, monkeypatch, tmp_path):
    def tool(*command):
        done = subprocess.run(
            command, cwd=tmp_path, stdout=subprocess.PIPE, stderr=subprocess.STDOUT, text=True
        )
        return done.returncode, " ".join(done.stdout.split())

    (tmp_path / "twice.asc").write_text(TWICE)
    assert cli("export", tmp_path / "twice.asc", "-o", tmp_path, "--soc", "910b4-1").exit_code == 0
    assert "cannot build with a space in a path" in tool("cmake", "-S", ".", "-B", "my build")[1]
    assert tool("cmake", "-S", ".", "-B", "build", "-DCMAKE_BUILD_TYPE=Debug")[0] == 0
    assert tool("cmake", "--build", "build")[0] == 0
    self_test = ("build/self_test", "self_test/data")

    status, output = tool(*self_test)
    assert status == 1 and "card: Ascend910B2" in output and "the card is not the Ascend910B4-1" in output
    monkeypatch.setenv("ACL_CARD", "Ascend910B4-1")
    assert tool(*self_test)[0] == 0
    for failing, message in [("launch", "the launch failed: as the test"), ("timeout", "the kernel hangs")]:
        monkeypatch.setenv("ACL_FAIL", failing)
        status, output = tool(*self_test)
        assert status == 1 and message in output


def test_the_build_rules_refuse_ninja_on_cann_8_1(cann, tmp_path):
    (script := tmp_path / "rules.cmake").write_text(
        f'include("{toolkit.DRIVER}/cann.cmake")\nset(CMAKE_GENERATOR Ninja)\nascdsl_add_kernels(k k.cpp)'
    )
    done = subprocess.run(["cmake", "-P", script], capture_output=True, text=True)
    assert done.returncode and "This CANN cannot build with Ninja" in done.stderr


@pytest.mark.parametrize("failing", ["aclrtGetDeviceCount", "aclrtGetSocName"])
def test_a_missing_card_is_named(scale_rows, monkeypatch, failing):
    monkeypatch.setenv("ACL_FAIL", failing)
    with pytest.raises(
        AscError, match=r"found CANN at .*, but no usable NPU or driver \(see `npu-smi info`\)"
    ):
        scale_rows(X, 2.0)


def test_a_missing_cmake_is_named(scale_rows, monkeypatch, tmp_path):
    monkeypatch.setenv("PATH", str(tmp_path))
    with pytest.raises(AscError, match="cmake was not found"):
        scale_rows(X, 2.0)


def test_a_missing_cann_is_named(monkeypatch, tmp_path):
    monkeypatch.setattr(toolkit, "_INSTALLED", [])
    monkeypatch.delenv("ASCEND_TOOLKIT_HOME", raising=False)
    for home, cause in [("", "ASCEND_HOME_PATH is not set"), (tmp_path, "which has no include/acl/acl.h")]:
        monkeypatch.setenv("ASCEND_HOME_PATH", str(home))
        with pytest.raises(AscError, match=f"needs Huawei's CANN toolkit, and none was found .*{cause}"):
            ascdsl.load(FILE, backend="npu")["scale_rows"](X, 2.0)


def test_a_mixed_kernel_is_one_launch_of_blocks(cann, calls):
    source = "kernel k(a: i8[5, 20, 24], b: i8[24, 7]) -> (y: f32[5, 20, 7]) { y = (a @ b) * 0.5 }"
    a, b = (np.random.default_rng(0).integers(-128, 128, s).astype(np.int8) for s in ((5, 20, 24), (24, 7)))
    y = ascdsl.loads(source, backend="npu", cores=2)["k"](a, b)
    np.testing.assert_array_equal(y, a.astype(np.int32) @ b / 2)
    assert launched(calls) == [1] * (1 + npu.DeviceProcess.timed_calls)
