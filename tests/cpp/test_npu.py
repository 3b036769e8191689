"""The `npu` backend, against a stand-in for CANN."""

import re
from collections import Counter
from pathlib import Path

import numpy as np
import pytest
import stand_in_cann

import ascdsl
from ascdsl.backends import npu
from ascdsl.backends.cpu import RUNTIME
from ascdsl.errors import AscError

FILE = Path(__file__).parent / "golden/scale_rows.mlir"
X = np.random.default_rng(0).standard_normal((100, 64)).astype(np.float16)
CALLS = re.findall(r"aclError (\w+)\(", (RUNTIME / "acl/acl.h").read_text())
RELEASES = {
    "aclInit": "aclFinalize",
    "aclrtSetDevice": "aclrtResetDevice",
    "aclrtCreateStream": "aclrtDestroyStream",
    "aclrtMalloc": "aclrtFree",
    "aclrtCreateEvent": "aclrtDestroyEvent",
}


@pytest.fixture(scope="module")
def homes(tmp_path_factory):
    folder = tmp_path_factory.mktemp("cann")
    library = stand_in_cann.build_library(folder)
    return {name: stand_in_cann.install(folder / name, library, name) for name in ("legacy", "asc")}


@pytest.fixture
def scale_rows(homes, monkeypatch, request):
    monkeypatch.setenv("ASCEND_HOME_PATH", str(homes[getattr(request, "param", "legacy")]))
    return ascdsl.load(FILE, backend="npu")["scale_rows"]


@pytest.mark.parametrize("scale_rows", ["legacy", "asc"], indirect=True)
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


def test_launching_on_raw_pointers_makes_no_acl_call(scale_rows, monkeypatch, tmp_path):
    launcher = npu.launcher(scale_rows.variant({}).lowered())
    monkeypatch.setenv("ACL_LOG", str(tmp_path / "log"))
    numbers, tensors = {"gain": 2.0, "M": 100, "N": 64}, {"x": X, "y": X * 0, "top": np.zeros((), np.float32)}
    pointers = {name: array.ctypes.data for name, array in tensors.items()}
    workspace = np.zeros(launcher.workspace_bytes(numbers), np.uint8)
    launcher.launch(numbers, pointers, workspace.ctypes.data, 0)
    np.testing.assert_array_equal(tensors["y"], X / 4)
    assert workspace.size == 512 and tensors["top"] == X[0].max() and not (tmp_path / "log").exists()
    with pytest.raises(AscError, match="this call needs a workspace"):
        launcher.launch(numbers, pointers, 0, 0)
    with pytest.raises(AscError, match=r"N must be 16, 32, 48 or 64 \(N = 5\)"):
        launcher.workspace_bytes(numbers | {"N": 5})


def test_a_missing_card_is_named(scale_rows, monkeypatch):
    monkeypatch.setattr(npu, "_with_card", set())
    monkeypatch.setenv("ACL_FAIL", "aclrtGetDeviceCount")
    with pytest.raises(
        AscError, match=r"found CANN at .*, but no usable NPU or driver \(see `npu-smi info`\)"
    ):
        scale_rows(X, 2.0)


def test_a_missing_cmake_is_named(scale_rows, monkeypatch, tmp_path):
    monkeypatch.setenv("PATH", str(tmp_path))
    with pytest.raises(AscError, match="cmake was not found"):
        scale_rows(X, 2.0)


def test_a_missing_cann_is_named(monkeypatch, tmp_path):
    monkeypatch.setattr(npu, "_INSTALLED", [])
    monkeypatch.delenv("ASCEND_TOOLKIT_HOME", raising=False)
    for home, cause in [("", "ASCEND_HOME_PATH is not set"), (tmp_path, "which has no include/acl/acl.h")]:
        monkeypatch.setenv("ASCEND_HOME_PATH", str(home))
        with pytest.raises(AscError, match=f"needs Huawei's CANN toolkit, and none was found .*{cause}"):
            ascdsl.load(FILE, backend="npu")["scale_rows"](X, 2.0)
