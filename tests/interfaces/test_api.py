import subprocess
import sys

import ml_dtypes
import numpy as np
import pytest

import ascdsl
from ascdsl import AscError

SOURCE = """
kernel scale<T: float>(x: T[*B, N], w: T[N], gain: f32 = 2, const negate: bool = false) -> (y: T[*B, N]) {
    if negate { y = -x * w * gain } else { y = x * w * gain }
}
kernel stats(x: f32[*B, N], r: f32[*B, N]) -> (total: f32[*B], both: f32[*B, N]) {
    total = sum(x, axis=-1)
    both = x + r
}
kernel shift(x: f32[N], inout acc: f32[N]) -> (old: f32[N]) {
    require N < 100
    acc = acc + 1
    old = x
}
kernel bump(inout a: f32[N], inout b: f32[N]) {
    a = a + 1
    b = b + 2
}
kernel count(step: i32, N: dim) -> (y: i32[N]) { y = iota(N) * step }
kernel same<U: i8 | i32>(x: U[N]) -> (y: U[N]) { y = x }
"""
X = np.arange(24, dtype=np.float32).reshape(2, 3, 4)
W = np.array([1, 2, 3, 4], np.float32)


@pytest.fixture(scope="module")
def module():
    return ascdsl.loads(SOURCE, backend="reference")


@pytest.mark.parametrize("backend", ["reference", "numpy", "cpu"])
def test_a_call_gives_the_formula_in_the_callers_shape(backend):
    y = ascdsl.loads(SOURCE, backend=backend)["scale"](X, W, gain=0.5)
    np.testing.assert_array_equal(y, X * W * np.float32(0.5), strict=True)


@pytest.mark.parametrize("dtype", [np.float16, ml_dtypes.bfloat16, np.float32])
def test_the_arrays_choose_the_type(module, dtype):
    y = module["scale"](X.astype(dtype), W.astype(dtype))
    np.testing.assert_array_equal(y, (2 * X * W).astype(dtype), strict=True)


def test_arguments_go_by_position_or_keyword(module):
    scale = module["scale"]
    np.testing.assert_array_equal(scale(X, W, 3), 3 * X * W)
    np.testing.assert_array_equal(scale(w=W, x=X, negate=True, gain=np.float32(3)), -3 * X * W)
    np.testing.assert_array_equal(module["count"](-2, N=3), [0, -2, -4])


@pytest.mark.parametrize("shape", [(4,), (3, 4), (2, 1, 3, 4), (2, 0, 4)])
def test_a_pack_is_any_number_of_axes(module, shape):
    total, both = module["stats"](np.ones(shape, np.float32), np.ones(shape, np.float32))
    np.testing.assert_array_equal(total, np.full(shape[:-1], 4, np.float32), strict=True)
    np.testing.assert_array_equal(both, np.full(shape, 2, np.float32), strict=True)


@pytest.mark.parametrize(
    "x",
    [np.asfortranarray(X), X[::-1, ::2], X.astype(">f4"), X.astype(float), X.astype(int), X.tolist()],
    ids=["fortran", "strided", "big-endian", "float64", "int64", "list"],
)
def test_any_layout_and_wide_types_are_converted(module, x):
    y = module["scale"](x, W)
    np.testing.assert_array_equal(y, 2 * np.asarray(x, np.float32) * W, strict=True)


def test_wide_arrays_take_the_type_of_the_others_or_else_the_widest(module):
    assert module["scale"](X.astype(np.float16), np.ones(4)).dtype == np.float16
    assert module["scale"](np.ones((2, 4)), np.ones(4)).dtype == np.float32
    assert module["scale"](np.ones((2, 4)), np.ones(4), T=np.float16).dtype == np.float16
    assert module["same"](np.array([1, 2])).dtype == np.int32


def test_special_values_survive_conversion(module):
    y = module["scale"](np.array([np.inf, np.nan, 0.1]), np.ones(3), T="f16", gain=1)
    np.testing.assert_array_equal(y, np.array([np.inf, np.nan, 0.1], np.float16), strict=True)


@pytest.mark.parametrize("backend", ["reference", "numpy"])
def test_one_array_as_input_and_inout(backend):
    a = np.arange(8, dtype=np.float32)
    old = ascdsl.loads(SOURCE, backend=backend)["shift"](a, a)
    np.testing.assert_array_equal(old, np.arange(8))
    np.testing.assert_array_equal(a, np.arange(8) + 1)


def test_inouts_may_interleave_and_nothing_is_returned(module):
    a = np.zeros(6)
    assert module["bump"](a[::2], a[1::2]) is None
    np.testing.assert_array_equal(a, [1, 2] * 3)


def test_a_failed_run_leaves_inouts_untouched(module, monkeypatch):
    def fail_half_way(numbers, arrays):
        arrays["a"][:] = 9
        raise AscError("a check failed")

    monkeypatch.setattr(module["bump"].variant({}), "runner", lambda: fail_half_way)
    a = np.zeros(4, np.float32)
    with pytest.raises(AscError, match="a check failed"):
        module["bump"](a, a.copy())
    assert not a.any()


def test_a_kernel_is_compiled_once_for_every_shape_and_scalar():
    seen = []
    scale = ascdsl.loads(SOURCE, after_each=lambda name, kernel: seen.append(name))["scale"]
    scale(X, W)
    scale(X[0, :, :2].copy(), W[:2], gain=5)
    assert seen.count("schedule") == 1
    scale(X, W, negate=True)
    assert seen.count("schedule") == 2


@pytest.mark.parametrize(
    ("kernel", "positional", "named", "message"),
    [
        ("scale", (X,), {}, "'scale' needs an array for w"),
        ("scale", (X,), {"ww": W}, "nothing called 'ww' to bind; did you mean 'w'?"),
        ("scale", (X, W), {"gian": 1}, "nothing called 'gian' to bind; did you mean 'gain'?"),
        ("scale", (X, W), {"x": X}, "got 'x' both by position and by keyword"),
        ("same", (X, W), {}, "'same' takes (x), but got 2 arguments"),
        ("scale", (X, W.astype(np.float16)), {}, "'x' is f32 and 'w' is f16, but both must be T"),
        ("scale", (X, W), {"T": "i8"}, "T of 'scale' is f16 or bf16 or f32, not i8"),
        ("same", (W,), {}, "'x' is f32, but U of 'same' is i8 or i32"),
        ("scale", (X, X), {}, "'w' must have the shape [N], but it has 3 axes: [2, 3, 4]"),
        ("scale", (X[0, 0, 0], W), {}, "'x' must have the shape [*B, N], but it has 0 axes: []"),
        ("stats", (X, X.reshape(3, 2, 4)), {}, "*B is [2, 3] in 'x', but [3, 2] in 'r'"),
        ("scale", (X, [1, 2, 1e39, 4]), {}, "'w' must be f32, but it is float64 and w[2] = 1e+39 does not"),
        ("scale", (X / 7, W), {"T": "f16"}, "it is f32 and x[0, 0, 1] = 0.14285715 does not fit f16"),
        ("same", ([1, 2**31],), {}, "x[1] = 2147483648 does not fit i32"),
        ("same", ([1.5],), {}, "x[0] = 1.5 does not fit i32"),
        ("same", ([np.nan],), {}, "x[0] = nan does not fit i32"),
        ("same", (np.array([200], np.uint8),), {"U": "i8"}, "x[0] = 200 does not fit i8"),
        ("scale", (X, W + 1j), {}, "'w' must be an array of real numbers, not of complex64"),
        ("scale", (X, None), {}, "'w' must be an array, not None"),
        ("scale", (X, [1, None]), {}, "'w' must be an array of real numbers, not of object"),
        ("scale", (X, ["1"]), {}, "'w' must be an array of real numbers, not of str"),
        ("scale", (X, W, None), {}, "'gain' must be a number"),
        ("scale", (X, [[1], [2, 3]]), {}, "'w' is not an array"),
        ("scale", (X, np.ma.masked_less(W, 2)), {}, "'w' is a masked array"),
        ("scale", (X, W), {"gain": "big"}, "'gain' must be a number, not 'big'"),
        ("scale", (X, W), {"negate": W}, "the constant negate cannot be a value of type ndarray"),
        ("count", (2**31, 3), {}, "'step' must be an integer that fits i32, not 2147483648"),
        ("count", (1, -3), {}, "'N' must be an integer from 0 to 2^62, not -3"),
        ("count", (1,), {}, "count needs a value for N"),
        ("shift", (W, [1, 2, 3, 4]), {}, "'acc' is updated in place, so it must be a writeable NumPy array"),
        (
            "shift",
            (W, W.astype(np.float16)),
            {},
            "updated in place with f32 values, which its f16 cannot hold",
        ),
        ("bump", (W[:3], W[1:]), {}, "'a' and 'b' are both updated in place, so they must not overlap"),
        ("shift", (np.ones(100), np.ones(100)), {}, "N = 100"),
    ],
)
def test_bad_arguments_are_explained(module, kernel, positional, named, message):
    with pytest.raises(AscError) as caught:
        module[kernel](*positional, **named)
    assert message in str(caught.value)


def test_a_wrong_shape_names_the_parameter_and_both_extents(module):
    with pytest.raises(AscError) as caught:
        module["scale"](X, np.ones(5, np.float32))
    assert all(part in caught.value.message for part in ("w has", "4", "5"))


@pytest.mark.parametrize("backend", ["reference", "numpy", "cpu"])
@pytest.mark.parametrize(
    "body",
    ["-> (y: f32[N, N]) { y = x[:, None] * x }", "-> (y: f32[N, N, N, N]) { y = x }"],
    ids=["2d", "4d"],
)
def test_a_run_too_large_for_memory_is_refused(backend, body):
    kernel = ascdsl.loads(f"kernel k(x: f32[N]) {body}", backend=backend)["k"]
    with pytest.raises(AscError, match=r"running 'k' needs about [\d,.]+ GiB of memory|too large"):
        kernel(np.ones(2**20, np.float32))


@pytest.mark.parametrize(
    ("action", "message"),
    [
        (lambda: ascdsl.loads(SOURCE)["scal"], "<string> has no kernel 'scal'; did you mean 'scale'?"),
        (lambda: ascdsl.loads(SOURCE, backend="gpu"), "unknown backend 'gpu'; choose from reference"),
        (lambda: ascdsl.loads(SOURCE, soc="910z"), "unknown chip '910z'"),
        (
            lambda: ascdsl.loads(SOURCE, cores=49)["bump"].source(),
            "cores must be from 1 to 48 on 910b2, not 49",
        ),
        (lambda: ascdsl.loads(SOURCE)["shift"].source(N=100), "N < 100"),
        (lambda: ascdsl.loads(SOURCE)["stats"].source(B=2**40, N=2**40), "'x' is too large"),
        (lambda: ascdsl.loads(SOURCE.encode()), "loads takes text, not bytes"),
        (lambda: ascdsl.load("missing.asc"), "cannot read missing.asc: No such file or directory"),
        (lambda: ascdsl.load("new\nline.asc"), "No such file or directory"),
        (lambda: ascdsl.load(SOURCE.splitlines()[-1]), "this looks like source text, not a path"),
        (lambda: ascdsl.load(SOURCE), "this looks like source text, not a path"),
        (lambda: ascdsl.loads(SOURCE)["scale"].profile(B=1, N=1), "needs a type for T: f16 or bf16 or f32"),
        (lambda: ascdsl.loads(SOURCE)["scale"].profile(T="f16"), "scale needs a value for B, N"),
    ],
)
def test_other_mistakes_are_explained(action, message):
    with pytest.raises(AscError) as caught:
        action()
    assert message in str(caught.value)


def test_a_module_is_a_mapping(module):
    assert list(module)[:2] == ["scale", "stats"]
    assert "bump" in module
    assert module.get("other") is None


def test_source_covers_the_open_types_and_specialises_dimensions(module):
    assert module["scale"].ir("tensor").count("flow.kernel") == 3
    assert "fixed=64" in module["scale"].ir("tensor", T="f16", N=64)
    assert "fixed" not in module["scale"].ir("tensor", T="f16")
    assert "bfloat16_t" not in module["scale"].source(T="f16")
    assert "bfloat16_t" in module["scale"].source(T="bf16")


def test_the_chip_options_reach_the_ir_and_the_profile():
    scale = ascdsl.loads(SOURCE, soc="Ascend910B4", cores=2, l2_bypass=False)["scale"]
    assert 'soc="910b4", cores=2, l2_bypass=false' in scale.ir("tensor", T="f16")
    whole_chip = ascdsl.loads(SOURCE)["scale"].profile(T="f16", B=4096, N=4096)
    assert whole_chip.floor_us <= whole_chip.time_us < scale.profile(T="f16", B=4096, N=4096).time_us


@pytest.mark.parametrize("level", ["tensor", "tile", "vec"])
def test_saved_ir_runs_as_its_source_does(level):
    saved = ascdsl.loads(SOURCE)["scale"].ir(level)
    y = ascdsl.loads(saved)["scale"](X.astype(np.float16), W.astype(np.float16), 3)
    np.testing.assert_array_equal(y, (3 * X * W).astype(np.float16), strict=True)


def test_saved_ir_keeps_what_it_was_lowered_with():
    saved = ascdsl.loads(SOURCE)["scale"].ir("vec", T="f32", N=4)
    np.testing.assert_array_equal(ascdsl.loads(saved)["scale"](X, W), 2 * X * W)
    with pytest.raises(AscError, match="already lowered with soc=910b2"):
        ascdsl.loads(saved, soc="910b4")["scale"](X, W)
    with pytest.raises(AscError, match="the reference backend runs tensor IR"):
        ascdsl.loads(saved, backend="reference")["scale"](X, W)
    with pytest.raises(AscError, match="not saved with T=f32, negate=true"):
        ascdsl.loads(saved)["scale"](X, W, negate=True)
    with pytest.raises(AscError, match="compiled for N = 4, not 5"):
        ascdsl.loads(saved)["scale"].profile(B=1, N=5)
    with pytest.raises(AscError, match="x has extent 3"):
        ascdsl.loads(saved)["scale"](X[..., :3], W[:3])


@pytest.mark.parametrize(
    ("words", "unwanted"),
    [(["--help"], "xdsl"), (["run", "--help"], "xdsl"), (["compile", "-", "-k", "bump"], "numpy")],
)
def test_commands_import_only_what_they_need(words, unwanted):
    command = [sys.executable, "-X", "importtime", "-m", "ascdsl", *words]
    done = subprocess.run(command, input=SOURCE, capture_output=True, text=True, check=True)
    imported = {line.split()[-1] for line in done.stderr.splitlines()}
    assert "click" in imported
    assert unwanted not in imported


def test_none_is_every_keywords_default():
    keywords = dict.fromkeys(["soc", "cores", "l2_bypass", "plugins", "after_each"])
    assert ascdsl.loads(SOURCE, **keywords).options == ascdsl.loads(SOURCE).options
