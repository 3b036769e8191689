"""`ascdsl run`: arrays in and out as people bring them."""

import json
import os
from pathlib import Path

import ml_dtypes
import numpy as np
import pytest
import safetensors
from safetensors.numpy import load_file, save_file

from ascdsl import AscError
from ascdsl.system.files import write_files

SOURCE = """
kernel scale<T: float>(x: T[*B, N], w: T[N], gain: f32 = 2) -> (y: T[*B, N], file: f32[*B]) {
    y = x * w * gain
    file = max(x, axis=-1)
}
kernel twice(x: f32[M, N]) -> (y: f32[M, N]) { y = 2 * x }
kernel bump(inout x: f32[M, N]) { x = x + 1 }
"""
X = np.arange(12, dtype=np.float32).reshape(3, 4)
W = np.array([1, 2, 3, 4], np.float32)


@pytest.fixture
def run(cli, tmp_path, monkeypatch):
    monkeypatch.chdir(tmp_path)
    Path("k.asc").write_text(SOURCE)
    np.save("x.npy", X)
    np.save("w.npy", W)
    np.savez_compressed("all.npz", x=X, w=W, gain=2.0, other=np.array([None]))
    save_file({"model.weight": W, "model.bias": -W}, "model.safetensors")
    X.tofile("x.bin")
    W.tofile("w.bin")
    return lambda line: cli("run", "k.asc", "--backend", "reference", *line.split())


@pytest.mark.parametrize(
    "inputs",
    [
        "-i x=x.npy -i w=w.npy",
        "-i x.npy -i w.npy",
        "-i all.npz",
        "-i x=all.npz -i w=model.safetensors:model.weight",
        "-i all.npz -i w=w.npy",
        "-i x=x.bin -i w=w.npy",
        "-i x=x.bin -i w=w.bin -D T=f32",
        "-i x=x.bin -i w=w.bin -D T=f32 -D B=3 -D N=4",
    ],
)
def test_every_way_in(run, inputs):
    result = run(f"-k scale {inputs} -o out --format npy")
    assert result.stdout == "y: f32[3, 4] -> out/y.npy\nfile: f32[3] -> out/file.npy\n"
    np.testing.assert_array_equal(np.load("out/y.npy"), 2 * X * W, strict=True)


def test_the_default_backend_takes_a_fortran_float64_file(run, cli):
    np.save("f.npy", np.asfortranarray(X, float))
    assert cli("run", "k.asc", "-k", "twice", "-i", "f.npy", "-o", "y.npy").exit_code == 0
    np.testing.assert_array_equal(np.load("y.npy"), 2 * X, strict=True)


def test_every_way_out(run):
    for output in ("out.npz", "out.safetensors", "raw --format bin"):
        assert run(f"-k scale -i all.npz -o {output}").exit_code == 0
    for arrays in (np.load("out.npz"), load_file("out.safetensors")):
        np.testing.assert_array_equal(arrays["y"], 2 * X * W, strict=True)
        np.testing.assert_array_equal(arrays["file"], X[:, -1], strict=True)
    assert Path("raw/y.bin").read_bytes() == (2 * X * W).tobytes()


@pytest.mark.parametrize("format", ["npy", "npz", "safetensors", "bin"])
@pytest.mark.parametrize("shape", [(4,), (0, 4)], ids=["0-d", "empty"])
def test_degenerate_results_are_written(run, format, shape):
    np.save("x.npy", np.ones(shape, np.float32))
    assert (
        f"file: f32{list(shape[:-1])}" in run(f"-k scale -i x.npy -i w.npy -o out --format {format}").stdout
    )
    assert Path(f"out/file.{format}").exists()


def save_bytes(path, dtype, shape, data):
    """A safetensors file of one tensor, `x`."""
    header = json.dumps({"x": {"dtype": dtype, "shape": shape, "data_offsets": [0, len(data)]}}).encode()
    Path(path).write_bytes(len(header).to_bytes(8, "little") + header + bytes(data))


@pytest.mark.parametrize("dtype", ["f16", "bf16", "f32"])
@pytest.mark.parametrize(
    ("stored", "data", "values"),
    [
        ("F8_E4M3", [0x38, 0xC4, 0x7E, 0x01], [1, -3, 448, 2**-9]),
        ("F8_E5M2", [0x3C, 0xC2, 0x7C, 0x01], [1, -3, np.inf, 2**-16]),
    ],
)
def test_fp8_is_widened_exactly(run, stored, data, values, dtype):
    save_bytes("fp8.safetensors", stored, [4], data)
    assert run(f"-k scale -i fp8.safetensors -i w.npy -D T={dtype} -D gain=1 -o y.npz").stderr == ""
    np.testing.assert_array_equal(np.load("y.npz")["y"], W * values)


@pytest.mark.skipif(safetensors.__version__.startswith("0.5."), reason="that release does not know F4")
def test_a_type_that_is_not_read_is_not_called_damage(run):
    save_bytes("fp4.safetensors", "F4", [1, 2], [0])
    assert "'x' has the type F4, which is not supported" in run("-k twice -i fp4.safetensors -o out").stderr


def test_a_key_may_follow_a_file_name_with_a_newline(run, cli):
    np.savez("new\nline.npz", other=X)
    assert cli("run", "k.asc", "-k", "twice", "-i", "x=new\nline.npz:other", "-o", "y.npy").exit_code == 0
    np.testing.assert_array_equal(np.load("y.npy"), 2 * X)


def test_bf16(run):
    x, w = X.astype(ml_dtypes.bfloat16), W.astype(ml_dtypes.bfloat16)
    save_file({"x": x, "w": w}, "in.safetensors")
    run("-k scale -i in.safetensors -o out")
    np.testing.assert_array_equal(load_file("out/y.safetensors")["y"], 2 * x * w, strict=True)
    np.save("x.npy", x)
    assert (
        "y: bf16[3, 4] -> out/y.npy (saved as f32)"
        in run("-k scale -i x.npy -i w.npy -D T=bf16 -o out").stdout
    )
    np.testing.assert_array_equal(np.load("out/y.npy"), 2 * X * W, strict=True)


@pytest.mark.parametrize(
    ("line", "status", "message"),
    [
        ("-i x.npy -o out", 2, "choose one with --kernel: k.asc holds scale, twice, bump"),
        ("-k scale -i x.npy -o out", 2, "'scale' needs -i w=FILE"),
        ("-k scale -i xx=x.npy -o out", 2, "'scale' has no input 'xx'; did you mean 'x'?"),
        ("-k scale -i x=x.npy -i x=x.bin -o out", 2, "'x' is given twice"),
        ("-k scale -i model.safetensors:model.bias -o out", 2, "say which input"),
        ("-k scale -i x.npy -i w.npy -i gain=w.bin -o out", 2, "'gain' is not a tensor"),
        ("-k twice -i x=missing.npy -o out", 2, "'missing.npy' does not exist"),
        ("-k scale -i all.npz -o out.npy", 2, "a .npy file holds one array, and the results are y, file"),
        ("-k scale -i all.npz -o out.npz --format bin", 2, "--format bin does not match -o out.npz"),
        ("-k twice -i x.npy -o -", 2, "arrays do not go to standard output"),
        ("-k twice -i x=k.asc -o out", 1, "arrays come as .npy, .npz, .safetensors or raw .bin"),
        ("-k twice -i x=model.safetensors -o out", 1, "has no array 'x'; it holds model.bias, model.weight"),
        ("-k twice -i model.safetensors -o out", 1, "has none of the inputs x"),
        ("-k twice -i x=all.npz:other -o out", 1, "it holds Python objects, and nothing is unpickled"),
        (
            "-k twice -i x.bin -o out",
            1,
            "x.bin is raw data and does not say its shape; give -D M=... -D N=...",
        ),
        ("-k twice -i x.bin -D N=5 -o out", 1, "holds 12 f32 elements, which do not make the shape [M, 5]"),
        ("-k twice -i x.bin -D M=2 -D N=4 -o out", 1, "do not make the shape [2, 4] of 'x'"),
        ("-k scale -i x.bin -i w.bin -o out", 1, "'scale' needs a type for T"),
        ("-k twice -i x.npy -o k.asc", 1, "cannot write k.asc/y.npy"),
    ],
)
def test_mistakes_are_explained_and_write_nothing(run, line, status, message):
    before = sorted(os.listdir())
    result = run(line)
    assert (result.exit_code, sorted(os.listdir())) == (status, before)
    assert message in result.stderr


@pytest.mark.parametrize("name", ["x.npy", "all.npz", "model.safetensors"])
@pytest.mark.parametrize("keep", [0, 9, -3])
def test_a_truncated_file_is_refused(run, name, keep):
    Path(name).write_bytes(Path(name).read_bytes()[:keep])
    assert f"cannot read {name}: it is damaged, cut short" in run(f"-k twice -i x={name} -o out").stderr


def test_a_ragged_raw_file_is_refused(run):
    Path("x.bin").write_bytes(b"12345")
    assert "5 bytes, which is not a whole number of f32" in run("-k twice -i x.bin -D N=1 -o out").stderr


def test_nothing_is_unpickled(run):
    class Marker:
        def __reduce__(self):
            return os.mkdir, ("unpickled",)

    np.save("x.npy", np.array([Marker()]))
    assert "nothing is unpickled" in run("-k twice -i x.npy -o out").stderr
    assert not Path("unpickled").exists()


@pytest.mark.parametrize("link", [os.symlink, os.link])
def test_no_input_is_written_over(run, link):
    assert "will not write x.npy: it is the input x.npy" in run("-k bump -i x.npy -o .").stderr
    link("x.npy", "y.npy")
    assert "will not write y.npy: it is the input x.npy" in run("-k twice -i x.npy -o .").stderr
    assert run("-k bump -i x.npy -o out").exit_code == 0
    np.testing.assert_array_equal(np.load("x.npy"), X)
    np.testing.assert_array_equal(np.load("out/x.npy"), X + 1)


def test_files_are_written_all_or_none(tmp_path):
    def full_disk(file):
        file.write(b"half")
        raise OSError(28, "No space left on device")

    (old := tmp_path / "old").write_text("kept")
    with pytest.raises(AscError, match=r"cannot write .*new: No space left on device"):
        write_files({old: "changed", tmp_path / "new": full_disk})
    assert (os.listdir(tmp_path), old.read_text()) == (["old"], "kept")


def test_a_replaced_file_keeps_its_permissions(tmp_path):
    (private := tmp_path / "private").touch(0o600)
    write_files({private: "new"})
    assert (private.stat().st_mode & 0o777, private.read_text()) == (0o600, "new")
