"""What programs mean, by the reference backend, against NumPy."""

import itertools
import math

import numpy as np
import pytest

import ascdsl
from ascdsl.builtins import ELEMENTWISE
from ascdsl.dialects import flow, tensor
from ascdsl.dialects.base import dtype_of, ops, shape_of
from ascdsl.grammar import parse
from ascdsl.symbolic.text import show

UNARY = [name for name, builtin in ELEMENTWISE.items() if builtin.has_call and builtin.arity == 1]
f32 = np.float32
X = np.arange(24, dtype=f32).reshape(4, 6) - 7
I = np.array([-(2**31), -7, 0, 3, 2**24 + 1, 2**31 - 1], np.int32)  # noqa: E741


def call(source, *arguments, **named):
    return ascdsl.loads(source, backend="reference")["k"](*arguments, **named)


def built(source, **bindings):
    return parse(source).build("k", bindings)


@pytest.mark.parametrize(
    ("text", "shape", "expected"),
    [
        ("-x ** 2 + 1 * 2", "M, 2*H", -(X**2) + 2),
        ("2 ** -1 ** 2 * x", "M, 2*H", 0.5 * X),
        ("x - 1 - 2 / 4 / 2", "M, 2*H", X - 1.25),
        (
            "where((x > 0) & ~(x > 9) | (x == -7), x, 0)",
            "M, 2*H",
            np.where((X > 0) & (X <= 9) | (X == -7), X, 0),
        ),
        ("x + 0x10 + 1_000 + .5 + 1e1 + 2.", "M, 2*H", X + 1028.5),
        ("x[:, :H] * x[:, H:]", "M, H", X[:, :3] * X[:, 3:]),
        ("x[:, -H:] - x[:, :-H]", "M, H", X[:, -3:] - X[:, :-3]),
        ("x[..., 1::2] - x[..., ::2]", "M, H", X[:, 1::2] - X[:, ::2]),
        ("x[1::2]", "M // 2, 2*H", X[1::2]),
        ("x[1:-1:2]", "(M - 1) // 2, 2*H", X[1:-1:2]),
        ("x[:M + 5, -1, None]", "M, 1", X[:, -1, None]),
        ("x[None, 2]", "1, 2*H", X[None, 2]),
        ("x[0, :4][1:100]", "3", X[0, 1:4]),
        ("x[0, :4][3:1]", "0", X[0, 3:1]),
        ("reshape(x, [-1, 2])", "M * H, 2", X.reshape(-1, 2)),
        ("reshape(x, [2, M // 2, -1])", "2, M // 2, 2*H", X.reshape(2, 2, -1)),
        ("concat([x, x[:1] > 0])", "M + 1, 2*H", np.vstack([X, X[:1] > 0])),
        ("stack([x, -x], axis=-2)", "M, 2, 2*H", np.stack([X, -X], -2)),
        ("stack([M, H, 0.5])", "3", [4, 3, 0.5]),
        ("sum(x)", "", X.sum()),
        ("sum(x, axis=())", "M, 2*H", X),
        ("var(x, axis=(1, 0), keepdims=true)", "1, 1", X.var(keepdims=True)),
        ("sum(x > 0, axis=0)", "2*H", (X > 0).sum(0)),
        ("max(x > 9, axis=-1) | all(x, axis=1)", "M", (X > 9).any(1) | X.all(1)),
        ("argmax(-abs(x))", "", 7),
        ("take(x, iota(M) * 2 - 1, fill=-1)", "M, 2*H", [[-1] * 6, X[1], X[3], [-1] * 6]),
        ("take(x, M - 1)", "2*H", X[-1]),
        ("f16(x / 3) - x / 3", "M, 2*H", (X / 3).astype(np.float16) - X.astype(float) / 3),
        ("i8(x * 19.9)", "M, 2*H", np.clip(np.trunc(X * 19.9), -128, 127)),
        ("mean(M) + (M + 1) // -2 + -7 % H + (6 & 3) + (M | 1) + ~H", "", 4 - 3 + 2 + 2 + 5 - 4),
    ],
)
def test_expression(text, shape, expected):
    y = call(f"kernel k(x: f32[M, 2*H]) -> (y: f32[{shape}]) {{ y = {text} }}", X)
    assert y.shape == np.shape(expected)
    np.testing.assert_allclose(y, expected, rtol=1e-6, atol=1e-9)


@pytest.mark.parametrize(
    ("text", "expected"),
    [
        ("i + 1", I + 1),
        ("i * 0x9E3779B1", I * np.uint32(0x9E3779B1).view(np.int32)),
        ("i ** 5", I**5),
        ("i ** 0", I**0),
        ("i & 0xFFFF0000 | 1", I & -65536 | 1),
        ("floor(i)", I),
        ("i == 16777216", np.zeros(6)),
        ("u8(i) + i16(i)", I.clip(0, 255) + I.clip(-32768, 32767)),
        ("(i > 0) + (i > 5)", [0, 0, 0, 1, 2, 2]),
        ("N * 1000000000", [2**31 - 1] * 6),
    ],
)
def test_integer_arithmetic(text, expected):
    np.testing.assert_array_equal(call(f"kernel k(i: i32[N]) -> (y: i32[N]) {{ y = {text} }}", I), expected)


@pytest.mark.parametrize(
    "text",
    [
        *(f"{function}({{0}})" for function in (*UNARY, "f16", "bf16", "i8", "bool", "-")),
        *("gelu({0}, approximate=true)", "pow(2.5, {0})", "maximum({0}, 1)", "minimum(1, {0})"),
        *("clamp({0}, -1, 2)", "where({0} != {0}, 5, {0} >= 3)", "1 / {0}"),
    ],
)
def test_the_host_computes_what_the_chip_would(text):
    source = f"""kernel k(x: f32[], s: f32, i: i32[], n: i32) -> (a: f32[], b: f32[], c: f32[], d: f32[]) {{
        a, b, c, d = {", ".join(text.format(name) for name in "xsin")}
    }}"""
    kernel = ascdsl.loads(source, backend="reference")["k"]
    writes = [op for op in ops(kernel.variant({}).ir.body) if isinstance(op, tensor.Write)]
    assert all(isinstance(write.operands[1].owner, tensor.Constant) for write in writes[1::2])
    for s, n in [(-2.5, -3), (0.0, 0), (0.375, 1), (3.5, 200), (math.nan, 3), (math.inf, 7)]:
        a, b, c, d = kernel(np.array(s, f32), s, np.array(n, np.int32), n)
        np.testing.assert_allclose([b, d], [a, c], rtol=1e-6)


def test_scalars_enter_host_arithmetic_unrounded():
    y = call("kernel k(x: f32[N], b: f32) -> (y: f32[N]) { y = x * (1 - b) }", np.ones(1, f32), b=1 - 1e-12)
    np.testing.assert_allclose(y, 1e-12, rtol=1e-3)


def test_an_output_reads_back_rounded_and_at_its_own_shape():
    source = "kernel k(x: f32[M, 1]) -> (h: f16[M, 8], y: f32[M]) { h = x / 3; y = sum(h, axis=1) }"
    assert call(source, np.ones((1, 1), f32))[1] == 8 * float(np.float16(1 / 3))


def test_an_inout_is_old_before_its_assignment_and_new_after():
    x = np.array([1, 2], f32)
    old, new = call("kernel k(inout x: f32[N]) -> (a: f32[N], b: f32[N]) { v = x; x += 1; a, b = v, x }", x)
    assert (old.tolist(), new.tolist(), x.tolist()) == ([1, 2], [2, 3], [2, 3])


def test_a_row_store_takes_a_scalar_index_and_skips_one_out_of_range():
    cache = np.zeros((3, 2), np.float16)
    for at in (1, -1, 3):
        call("kernel k(inout c: f16[S, D], at: i32) { c[at] = iota(D) + at }", cache, at)
    assert cache.tolist() == [[0, 0], [1, 2], [0, 0]]


def test_functions_constants_and_types():
    source = """
    fn pick(x, T, fast, scale=1 + 1) {
        if fast { return T(x), x }
        else if T == f16 { x = x * scale }
        else { x = -x }
        return x, x * x
    }
    fn gelu(x) { return x + 100 }
    kernel k<T: float>(x: T[N], const fast: bool = false, const n: i32 = 2) -> y: f32[n, N] {
        a, _ = pick(x, fast=fast, T=T)
        y = gelu(a)
    }"""
    assert call(source, np.ones(1, np.float16)).tolist() == [[102]] * 2
    assert call(source, np.ones(1, f32), n=3).tolist() == [[99]] * 3
    assert call(source, np.ones(1, f32), fast=True).tolist() == [[101]] * 2


def test_any_name_is_legal():
    source = """kernel k(int: f32[class], const: f32, inout kernel: f32[class], nz: f32[fn])
        -> (sum: f32[], float: f32[class]) { sum = sum(nz); kernel = int * const; float = kernel + sum }"""
    assert call(source, np.ones(1, f32), 2, np.zeros(1, f32), np.ones(3, f32))[1].tolist() == [5]


def test_views_concat_and_take_keep_the_storage_type():
    kernel = built("""kernel k(x: bf16[M, N], p: i64[M]) -> (y: bf16[M, 2*N], q: i64[M, 1]) {
        y = concat([x, take(x, p)], axis=1); q = p[:, None] }""")
    assert {dtype_of(result) for op in ops(kernel.body) for result in op.results} == {"bf16", "i64"}


@pytest.mark.parametrize(
    ("statement", "shape"),
    [
        ("require C % G == 0", "[B, C_per_G * G]"),
        ("v = reshape(x, [B, G, C // G])", "[B, C_per_G * G]"),
        ("v = reshape(x, [B, G, -1])", "[B, C_per_G * G]"),
        ("require (C % 2 == 0) & (C % 8 == 0)", "[B, 8 * C_per_2_per_4]"),
        ("require C == 2 * B", "[B, 2 * B]"),
        ("require C == B - 1", "[C + 1, C]"),
        ("require B == 4", "[4, C]"),
    ],
)
def test_a_requirement_keeps_shapes_polynomial(statement, shape):
    kernel = built(f"kernel k(x: f32[B, C], G: dim) -> (y: f32[B, C]) {{ y = x; {statement} }}")
    for op in (kernel.parameters[0], kernel.parameters[2]):
        assert (show(shape_of(op.result)), show(op.written)) == (shape, "[B, C]")


def test_equal_names_broadcast():
    source = "kernel k(a: f32[M], b: f32[N]) -> (y: f32[N]) { require M == N; y = a + b }"
    assert call(source, X[0], X[0]).tolist() == (2 * X[0]).tolist()


def test_ops_carry_their_line_and_values_their_names():
    kernel = built(
        "fn f(v) {\n return exp(v)\n}\nkernel k(x: f32[N]) -> (y: f32[N]) {\n e = f(x) # why\n y = e * e\n}"
    )
    maths = [op for op in ops(kernel.body) if isinstance(op, tensor.Elementwise)]
    assert [(op.line, op.result.name_hint) for op in maths] == [(2, "e"), (6, "y")]
    assert all(op.line in kernel.source for op in ops(kernel.body))
    assert kernel.source[5] == " e = f(x)"


def test_a_tensor_with_no_axes_wraps_as_any_other_does():
    source = "kernel k(a: i32[]) -> (y: i32[]) { y = relu(a) + relu(a) }"
    assert call(source, np.array(2**31 - 1, np.int32)) == -2


def test_nz_round_trip_pads_with_zeros():
    packed = call("kernel k(x: f32[B, M, N]) -> (y: nz f32[B, M, N]) { y = x }", X[None])
    assert packed.shape == (1, 1, 1, 16, 16)
    np.testing.assert_array_equal(packed[0, 0, 0], np.pad(X, ((0, 12), (0, 10))))
    unpack = "kernel k(x: nz f32[B, M, N]{}) -> (y: f32[B, M, N]) {{ y = x }}"
    np.testing.assert_array_equal(call(unpack.format(", M: dim, N: dim"), packed, M=4, N=6)[0], X)
    np.testing.assert_array_equal(call(unpack.format(""), packed), packed[:, 0, 0])


@pytest.mark.parametrize(
    ("dtype", "width"), [("i8", 32), ("u8", 32), ("bool", 32), ("i16", 16), ("i32", 16), ("i64", 16)]
)
@pytest.mark.parametrize("backend", ["reference", "numpy"])
def test_a_fractal_is_32_wide_for_one_byte_types_and_otherwise_16(dtype, width, backend):
    module = ascdsl.loads(
        f"""kernel pack(x: {dtype}[M, N]) -> (y: nz {dtype}[M, N]) {{ y = x }}
        kernel unpack(x: nz {dtype}[M, N], M: dim, N: dim) -> (y: {dtype}[M, N]) {{ y = x }}""",
        backend,
    )
    x = np.random.default_rng(0).integers(0, 2 if dtype == "bool" else 100, (20, 70))
    expected = np.zeros((-(-70 // width), 2, 16, width), int)
    for (i, j), value in np.ndenumerate(x):
        expected[j // width, i // 16, i % 16, j % width] = value
    assert np.array_equal(module["pack"](x), expected)
    assert np.array_equal(module["unpack"](expected, 20, 70), x)


def test_a_long_chain_of_host_arithmetic_stays_small():
    body = "v = s; n = N\n" + "v = (v + v) / 2.0001 + 1; n = (n * n - 3) % 1000 - 5\n" * 150
    source = f"kernel k(x: f32[N], s: f32) -> (y: f32[N]) {{ {body} y = x * v + n }}"
    assert all(len(show(op.value)) < 1000 for op in ops(built(source).body) if isinstance(op, flow.Let))
    v, n = 0.5, 6
    for _ in range(150):
        v, n = (v + v) / 2.0001 + 1, (n * n - 3) % 1000 - 5
    np.testing.assert_allclose(call(source, X[0], 0.5), X[0] * v + n, rtol=1e-6)


def test_a_softmax_of_nothing_is_empty():
    assert call("kernel k(x: f32[M, N]) -> (y: f32[M, N]) { y = softmax(x) }", X[:, :0]).shape == (4, 0)


@pytest.mark.parametrize("extent", ["N", "2*N", "N + 2", "4"])
@pytest.mark.slow
def test_a_slice_gives_what_numpy_does_or_is_refused(extent):
    bounds, answered = ["", "0", "1", "3", "-1", "-3", "K", "N", "N + 1", "N - 1"], 0
    for start, stop, step in itertools.product(bounds, bounds, (1, 2)):
        source = f"""kernel k(x: i32[{extent}], n: i32[N], K: dim) -> (y: i32[2]) {{
            v = x[{start}:{stop}:{step}]; y = stack([sum(v), sum(v >= 0)]) }}"""
        kernel = ascdsl.loads(source, backend="reference")["k"]
        for N, K in [(0, 0), (1, 2), (5, 2)]:
            x = 2 ** np.arange(eval(extent, {"N": N}), dtype=np.int32)  # so a sum names its terms
            v = eval(f"x[{start}:{stop}:{step}]", {"x": x, "N": N, "K": K})
            try:
                y = kernel(x, np.zeros(N, np.int32), K)
            except ascdsl.AscError as error:
                assert "slice" in error.message
                continue
            assert y.tolist() == [v.sum(), v.size], (source, N, K)
            answered += 1
    assert answered > 300


def test_the_host_applies_a_constant_mask():
    masks = [0, 3, 0x5A, -1, -16, ~0x30, 2**40 + 6]
    parts = ", ".join(f"(n & {mask}) % 1009, ({mask} | n) % 1009" for mask in masks)
    source = f"kernel k(n: i32) -> (y: i32[{len(masks)}, 2]) {{ y = reshape(stack([{parts}]), [-1, 2]) }}"
    for n in (0, 77, -77, -(2**31)):
        assert call(source, n).tolist() == [[(n & mask) % 1009, (mask | n) % 1009] for mask in masks]


def test_one_of_several_results_by_its_index():
    source = "fn two(v) { return v, -v }\nkernel k(x: f32[M, N]) -> (y: f32[M, N]) { y = two(x)[-1] }"
    np.testing.assert_array_equal(call(source, X), -X)
