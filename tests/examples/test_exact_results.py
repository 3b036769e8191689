"""Programs whose right result a shortcut in the compiler would spoil, with NumPy's values."""

from functools import cache

import numpy as np
import pytest
from example_kernels import BACKENDS, run

import ascdsl

on_each_backend = pytest.mark.parametrize("backend", ["reference", *BACKENDS])
f32, i32, u8 = np.float32, np.int32, np.uint8


@cache
def kernel(signature, body, cores=None):
    return ascdsl.loads(f"kernel k{signature} {{ {body} }}", cores=cores)["k"]


def results(signature, body, backend="numpy", **arguments):
    return {
        name: array.tolist() for name, array in run(kernel(signature, body), backend, **arguments).items()
    }


@on_each_backend
def test_an_exact_quotient_survives_a_rounding(backend):
    found = results(
        "(a: i32[M, N], s: f32, d: f32[M]) -> (literal: i32[M, N], scalar: i32[M, N], row: i32[M, N])",
        "literal = i32(floor(a / 41)); scalar = i32(a / s); row = i32(floor(a / maximum(d, 1)[:, None]))",
        backend,
        a=i32([[41, 82, 123]]),
        s=41,
        d=f32([41]),
    )
    assert list(found.values()) == [[[1, 2, 3]]] * 3


@pytest.mark.parametrize(
    ("formula", "expected"),
    [
        ("ceil(-x / 41)", -1),
        ("trunc(x / 41 * 2 + 1)", 3),
        ("x / 41 == 1", 1),
        ("x / 41 >= 1", 1),
        ("sign(x / 41 - 1)", 0),
        ("bool(x / 41 - 1)", 0),
        ("argmax(stack([x / 41, x - 40]), axis=0)", 0),
        ("floor(mean(x - 40))", 1),
        ("floor(x / N)", 1),
        ("floor(dropout(x, x > 0, 41 / 64) / 64)", 1),
    ],
)
def test_an_exact_quotient_survives_any_decision(formula, expected):
    assert (
        results("(x: f32[N]) -> (y: f32[N])", f"y = {formula}", x=np.full(41, 41, f32))["y"]
        == [expected] * 41
    )


@on_each_backend
def test_a_quotient_on_a_rounding_tie(backend):
    found = results("(x: f32[N], s: f32) -> (q: i8[N])", "q = i8(rint(x / s))", backend, x=f32([-885.5]), s=7)
    assert found["q"] == [-126]


def test_elsewhere_a_reciprocal_is_still_used():
    assert "Div" not in kernel("(x: f32[N]) -> (y: f32[N], z: i32[N])", "y = x / 41; z = i32(x / 64)").ir()


@on_each_backend
def test_a_nested_concat(backend):
    found = results(
        "(a: f32[A], x: f32[N]) -> (y: f32[A + N])",
        "y = concat([a, concat([x[1:], x[:1]])])",
        backend,
        a=f32([1, 2, 3]),
        x=f32([10, 20, 30, 40]),
    )
    assert found["y"] == [1, 2, 3, 20, 30, 40, 10]


@on_each_backend
def test_a_host_integer_that_only_feeds_floats_does_not_wrap(backend):
    long = "(n + 1) ** 12" + " + (n + 2) ** 9" * 2  # long enough to get a name of its own
    found = results(
        "(x: f32[N], n: i32) -> (a: f32[N], b: f32[N], c: f32[N], d: f32[N])",
        f"a = x * n ** 4; b = x * maximum(-n ** 4, -10 ** 21); c = x * 10 ** 20; d = x * (({long}) / 1e60)",
        backend,
        x=f32([1]),
        n=100_000,
    )
    assert found == {"a": [f32(1e20)], "b": [f32(-1e20)], "c": [f32(1e20)], "d": [f32(1.00001**12)]}


@on_each_backend
@pytest.mark.parametrize("formula", ["x * (n ** 4 % 7)", "x * (n ** 4 > 5)", "i32(x) + n ** 4"])
def test_any_other_host_integer_must_fit(backend, formula):
    program = "(x: f32[N], n: i32) -> (y: f32[N])", f"y = {formula}"
    expected = {"%": 10**4 % 7, ">": 1, "+": 10**4 + 1}
    assert results(*program, backend, x=f32([1]), n=10)["y"] == [expected[s] for s in "%>+" if s in formula]
    runner = kernel(*program).variant({}).runner(backend)
    with pytest.raises(ascdsl.AscError, match=r"n \* n \* n \* n must fit in i64"):
        runner({"n": 100_000, "N": 1}, {"x": f32([1]), "y": f32([0])})


@pytest.mark.parametrize(
    "formula",
    [
        "~x",
        "~(x & w)",
        "~(x | 3)",
        "~~x",
        "~maximum(x, w)",
        "~where(x > w, x, 7)",
        "~max(x) | w",
        "x & ~u8(15)",
    ],
)
def test_inverting_a_byte_gives_a_byte(formula):
    x, w = u8([0, 1, 200]), u8([255, 3, 129])
    expected = eval(formula, {**vars(np), "x": x, "w": w, "u8": u8}).astype(u8).tolist()
    found = results(
        "(x: u8[N], w: u8[N]) -> (y: u8[N], z: i32[N])", f"y = {formula}; z = {formula}", x=x, w=w
    )
    assert found == {"y": expected, "z": expected}


@on_each_backend
def test_a_count_stored_as_i64_is_exact(backend):
    assert results("(x: u8[N]) -> (y: i64[])", "y = sum(x)", backend, x=np.full(9_000_000, 255, u8)) == {
        "y": 2_295_000_000
    }


@pytest.mark.parametrize("shape", [(1, 1), (300, 5), (3, 3000), (48, 20011), (2, 300_001), (0, 3), (3, 0)])
def test_a_sum_of_words_stored_as_i64_is_exact(shape):
    x = np.random.default_rng(0).integers(-(2**31), 2**31, shape).astype(i32)
    x[:1], x[1:2] = 2**31 - 1, -(2**31)
    found = results(
        "(x: i32[M, N]) -> (rows: i64[M], columns: i64[N], both: i64[2, M], narrow: i32[M])",
        "rows = sum(x, axis=1); columns = sum(x, axis=0); narrow = i32(rows)\n"
        "both = i64(stack([sum(concat([x, x], axis=1), axis=1), iota(M)]))",
        x=x,
    )
    rows = x.sum(1, np.int64)
    assert found == {
        "rows": rows.tolist(),
        "columns": x.sum(0, np.int64).tolist(),
        "both": [(2 * rows).tolist(), list(range(len(x)))],
        "narrow": rows.clip(-(2**31), 2**31 - 1).tolist(),
    }


@pytest.mark.parametrize("backend", BACKENDS)
def test_a_fixed_empty_axis(backend):
    saved = kernel("(x: f32[B, M, K]) -> (y: f32[M])", "y = sum(x, axis=(0, 2))").ir(B=3, M=64, K=0)
    assert run(ascdsl.loads(saved)["k"], backend, x=np.zeros((3, 64, 0), f32))["y"].tolist() == [0] * 64


@pytest.mark.parametrize(
    "subscript",
    ["-(H - 1):", "1 - H:", "-H + 1:", ":-n", "-n:", "-2 * n:", ":-(n + H)", "-H // 2:", "-n", "n - H"],
)
def test_a_negative_bound_that_is_an_expression(subscript):
    x = np.arange(14, dtype=f32).reshape(2, 7) ** 2
    expected = eval(f"x[:, {subscript}]", {"x": x, "H": 3, "n": 2}).sum()
    signature = "(x: f32[M, N], H: dim, n: i32) -> (y: f32[])"
    assert results(signature, f"y = sum(x[:, {subscript}])", x=x, H=3, n=2)["y"] == expected


def test_a_negative_bound_has_a_shape_by_name():
    x = np.arange(14, dtype=f32).reshape(2, 7)
    found = results(
        "(x: f32[M, N], H: dim, n: i32) -> (y: f32[M, H - 1], z: f32[])",
        "y = x[:, -(H - 1):]; z = sum(x[:, :-n] * x[:, n:])",
        x=x,
        H=3,
        n=2,
    )
    assert found == {"y": x[:, -2:].tolist(), "z": (x[:, :-2] * x[:, 2:]).sum()}


def test_an_unrelated_output_does_not_crowd_a_reduction():
    c, r, x = np.zeros((64, 128), f32), np.ones((3, 128), f32), np.ones((64, 3, 5), f32)
    found = results(
        "(inout c: f32[64, 128], i: i32[3], r: f32[3, 128], x: f32[64, 3, 5])"
        " -> (y: f32[64, 128], z: nz f32[64, 3, 5])",
        "c[i] = r; y = c; z = x",
        c=c,
        i=i32([5, 0, 63]),
        r=r,
        x=x,
    )
    c[[5, 0, 63]] = 1
    assert found["y"] == found["c"] == c.tolist()
    assert np.sum(found["z"]) == x.size


def test_any_number_of_unrelated_outputs_fit():
    names = range(110)
    inputs, outputs = (", ".join(f"{letter}{n}: f32[N]" for n in names) for letter in "xy")
    body = "\n".join(f"y{n} = x{n} + 1" for n in names)
    found = results(f"({inputs}) -> ({outputs})", body, **{f"x{n}": np.full(64, n, f32) for n in names})
    assert found == {f"y{n}": [n + 1] * 64 for n in names}
