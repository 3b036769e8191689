"""`ascdsl export`: the project builds and its self-test can fail; the user's files are safe."""

import re
import subprocess

import numpy as np
import pytest

SOURCE = """
kernel scale<T: f16 | bf16>(x: T[N], gain: f32 = inf) -> (y: T[N], total: f32[]) {
    y = x * minimum(gain, 3)
    total = sum(x)
}
kernel rows(x: strided i8[3, 5], inout z: strided i8[3, 5], b: i8[5] = None) -> (y: strided bool[3, 5]) {
    z = z + x
    y = x > b
}
kernel count(inout n: i32[N], on: bool[N], at: i64[N]) { n[at] += i32(on[::-1]) }
kernel product(a: f16[5, 24], b: f16[24, 7]) -> (y: f32[5, 7]) { y = a @ b }
kernel scaled(a: i8[5, 24], b: i8[24, 7], s: f32[7]) -> (y: f16[5, 7]) { y = (a @ b) * s }
"""
SMALL = "kernel twice(x: f32[N]) -> (y: f32[N]) { y = 2 * x }"


def tool(*command, folder):
    return subprocess.run(command, cwd=folder, stdout=subprocess.PIPE, stderr=subprocess.STDOUT, text=True)


@pytest.mark.slow
def test_the_project_builds_on_the_host_and_its_test_can_fail(cli, tmp_path, monkeypatch):
    (source := tmp_path / 'my "ops" ${x};.asc').write_text(SOURCE)
    project = tmp_path / "my project [v1]"
    assert cli("export", source, "-o", project).exit_code == 0
    types = [
        set(re.findall(r"\(KERNEL_TYPE_(\w+)", path.read_text())) for path in sorted(project.glob("*.cpp"))
    ]
    assert types == [{"AIC_ONLY"}, {"AIV_ONLY"}, {"MIX_AIC_1_2"}]
    monkeypatch.delenv("ASCEND_HOME_PATH", raising=False)
    assert "CANN was not found" in tool("cmake", "-S", ".", "-B", "npu", folder=project).stdout

    options = ["-DASCDSL_HOST=ON", "-DCMAKE_BUILD_TYPE=Debug", "-DCMAKE_CXX_FLAGS=-Wall -Wextra -Werror"]
    for command in (["-S", ".", "-B", "build", *options], ["--build", "build", "-j2"]):
        done = tool("cmake", *command, folder=project)
        assert done.returncode == 0, done.stdout
    done = tool("ctest", "-V", folder=project / "build")
    assert done.returncode == 0, done.stdout
    assert all(
        text in done.stdout
        for text in ("scale<T=f16>", "scale<T=bf16>", "count", "product", "scaled", "y_stride0", "us a call")
    )

    stored = project / "self_test/data/1/x.input.bin"
    x = np.fromfile(stored, np.float16)
    x[2] *= 1.01
    x.tofile(stored)
    done = tool("ctest", "-V", folder=project / "build")
    assert done.returncode != 0
    assert "y[2] is" in done.stdout and "1 of the" in done.stdout


@pytest.fixture
def export(cli, tmp_path):
    (tmp_path / "twice.asc").write_text(SMALL)
    np.save(tmp_path / "x.npy", np.arange(5, dtype=np.float32))
    return lambda *more: cli("export", tmp_path / "twice.asc", "-o", tmp_path / "out", *more)


def test_the_users_arrays_are_stored_and_stale_data_goes(export, tmp_path):
    assert export().exit_code == 0
    (tmp_path / "out/notes.txt").write_text("mine")
    assert export("-i", f"x={tmp_path / 'x.npy'}", "-D", "N=5").exit_code == 0
    data = tmp_path / "out/self_test/data"
    assert [path.name for path in data.iterdir()] == ["1"]
    assert np.fromfile(data / "1/y.expected.bin", np.float32).tolist() == [0, 2, 4, 6, 8]
    assert "N must be 5" in (tmp_path / "out/twice_kernels.cpp").read_text()
    assert (tmp_path / "out/notes.txt").read_text() == "mine"


@pytest.mark.parametrize(
    ("exported", "name"),
    [(True, "twice_kernels.cpp"), (False, "CMakeLists.txt"), (False, ".ascdsl-export.json")],
)
def test_it_never_writes_over_a_file_that_is_not_its_own(export, tmp_path, exported, name):
    out = tmp_path / "out"
    export() if exported else out.mkdir()
    (out / name).write_text("mine")
    before = {path: path.read_bytes() for path in out.rglob("*") if path.is_file()}
    result = export("-D", "N=7")
    assert result.exit_code == 1
    assert f"will not write over {out / name}" in result.stderr
    assert before == {path: path.read_bytes() for path in out.rglob("*") if path.is_file()}
