"""Matrix products against NumPy, with every check on.

The operands are small whole numbers, which add exactly in any order, so one wrong term fails a test.
"""

from functools import cache
from itertools import pairwise, product

import numpy as np
import pytest
from ml_dtypes import bfloat16 as bf16
from numpy.testing import assert_array_equal

import ascdsl
from ascdsl.dialects import flow

f16, f32, i8 = np.float16, np.float32, np.int8
BLOCKS = 3  # each is a cube core and two vector cores
SOURCE = """
kernel plain<T: float | i8, U: f32 | i32>(a: T[M, K], b: T[K, N]) -> (y: U[M, N]) { y = a @ b }
kernel turned<T: float | i8, U: f32 | i32>(a: T[K, M], b: T[N, K]) -> (y: U[M, N]) {
    y = transpose(a) @ transpose(b)
}
kernel rounded(a: f16[M, K], b: f16[K, N]) -> (y: f16[M, N]) { y = a @ b }
kernel views(a: strided f16[M, K], b: strided f16[K + 3, N + 5]) -> (y: f32[M, N]) { y = a @ b[3:, 5:] }
kernel fractals<T: f16 | i8, U: f32 | i32>(a: nz T[M, K], b: nz T[N, K], M: dim, K: dim, N: dim)
        -> (y: U[M, N]) {
    y = a @ transpose(b)
}
kernel batched(a: f16[B, 1, M, 24], b: f16[C, 24, N]) -> (y: f32[B, C, M, N]) { y = a @ b }
kernel vectors(v: f32[40], t: f32[2, 40, 40]) -> (row: f32[2, 40], column: f32[2, 40], both: f32[]) {
    row, column, both = v @ t, t @ v, v @ v
}
kernel heads(a: f16[2, S, 3, 24], b: f16[3, 24, 20]) -> (y: f32[2, S, 3, 20]) {
    y = einsum("...nd,ndh->...nh", a, b)
}
kernel biased(a: i8[M, K], b: i8[K, N], bias: f32[N]) -> (y: f32[M, N]) { y = relu(a @ b * 0.5 + bias) }
kernel centred(a: f16[M, K], b: f16[K, 40]) -> (y: f32[M, 40], top: f32[M]) {
    h = a @ b
    y, top = h - max(h, axis=1, keepdims=true), max(h, axis=1)
}
kernel dequantised(a: f16[M, K], b: i8[K, N], scale: f16[N]) -> (y: f32[M, N]) { y = a @ f16(b * scale) }
kernel grouped(a: f16[M, K], b: f16[L, K, N], o: i32[E + 1], index: i32[E]) -> (y: f32[M, N]) {
    for e, rows in segments(o) { y[rows] = a[rows] @ b[index[e]] }
}
kernel gradients(a: i8[M, K], b: i8[M, N], o: i32[E + 1]) -> (y: i32[E, K, N]) {
    for e, rows in segments(o) { y[e] = transpose(a[rows]) @ b[rows] }
}
kernel powers(a: f32[5, 20], b: f32[20, 20], L: dim) -> (y: f32[5, 20]) {
    h = a
    for _ in range(L) { h = h @ b }
    y = h
}
kernel no_product(a: f16[16], b: f16[16]) -> (y: f32[16]) { y = a * b }
"""
# One element, one row, one column, no terms, no rows, whole fractals, and several tiles with tails.
SHAPES = [(1, 1, 1), (1, 300, 70), (70, 33, 1), (5, 0, 7), (0, 5, 7), (32, 64, 32), (290, 530, 270)]


@cache
def kernels():
    return ascdsl.loads(SOURCE, cores=2 * BLOCKS)


def kernel(name):
    return kernels()[name]


def whole(*shape, dtype=f16):
    most = 128 if dtype == i8 else 4
    return np.random.default_rng(shape).integers(-most, most, shape).astype(dtype)


def exact(a, b):
    return a.astype(np.float64) @ b.astype(np.float64)


def run(name, *inputs, backend="numpy", **arguments):
    """The results, and the report on how they were made."""
    call = kernel(name).bind(kernel(name).by_name(inputs, arguments))
    report = kernel(name).profile(**call.variant.bindings, **call.numbers)
    return *call.run(call.variant.runner(backend)).values(), report


def summed_in(dtype):
    return "i32" if dtype == i8 else "f32"


def tasks(report):
    return [task for launch in report.launches for task in launch.tasks]


def assert_cube_cores_alone(report):
    assert [task.on for task in tasks(report)] == [flow.CUBE]
    assert not report.workspace_bytes


def assert_shared_launch(report, ring):
    (launch,) = report.launches
    assert sorted(task.on == flow.CUBE for task in launch.tasks) == [False, True]
    assert f"{ring} in a ring" in launch.tasks[0].variant


@pytest.mark.parametrize(("name", "dtype"), [*product(["plain", "turned"], [f16, f32, i8]), ("plain", bf16)])
@pytest.mark.slow
def test_any_shape(name, dtype):
    for M, K, N in SHAPES:
        a, b = whole(M, K, dtype=dtype), whole(K, N, dtype=dtype)
        given = (a, b) if name == "plain" else (a.T.copy(), b.T.copy())
        y, report = run(name, *given, U=summed_in(dtype))
        assert_array_equal(y, exact(a, b), f"{M} x {K} x {N}")
        if (M, K, N) == (32, 64, 32):
            assert_cube_cores_alone(report)


@pytest.mark.parametrize(("name", "dtype"), [("plain", f16), ("turned", i8)])
def test_the_emitted_code(name, dtype):
    for M, K, N in [*SHAPES, (3, 70001, 2)]:
        a, b = whole(M, K, dtype=dtype), whole(K, N, dtype=dtype)
        given = (a, b) if name == "plain" else (a.T.copy(), b.T.copy())
        assert_array_equal(run(name, *given, backend="cpu", U=summed_in(dtype))[0], exact(a, b))


def test_f32_keeps_all_its_bits():
    a = np.random.default_rng(0).standard_normal((20, 20), f32)
    assert_array_equal(run("plain", a, np.eye(20, dtype=f32), U="f32")[0], a)


def test_the_longest_sum_of_i8_does_not_overflow():
    a = np.full((1, 2**17 - 1), -128, i8)
    assert run("plain", a, a.T.copy(), U="i32")[0] == 2**31 - 2**14


def test_a_result_is_rounded_once_and_to_even():
    a, b = f16([[2048, 1, 0], [2048, 1, 1], [2048, 1, 2], [65504, 65504, 0]]), np.ones((3, 1), f16)
    y, report = run("rounded", a, b)
    assert_array_equal(y[:, 0], [2048, 2050, 2052, np.inf])
    assert_cube_cores_alone(report)


def test_what_is_not_finite_spoils_only_its_own_row_or_column():
    a, b = whole(19, 21), whole(21, 23)
    a[3, -1], a[-1, 0], b[-1, 5] = np.nan, np.inf, -np.inf
    with np.errstate(invalid="ignore"):
        assert_array_equal(run("plain", a, b, U="f32")[0], exact(a, b))


@pytest.mark.parametrize("pitch", [45, 48, 70001])
def test_strided_and_sliced_operands_take_no_pass(pitch):
    a, b = whole(19, pitch)[:, 1:22], whole(24, pitch + 2)[:, :42]
    y, report = run("views", a, b)
    assert_array_equal(y, exact(a, b[3:, 5:]))
    assert_cube_cores_alone(report)


@pytest.mark.parametrize(("M", "K", "N"), [(2, 70001, 3), (3, 2, 70001)])
def test_rows_longer_than_an_instruction_can_step(M, K, N):
    a, b = whole(M, K), whole(K, N)
    assert_array_equal(run("plain", a, b, U="f32")[0], exact(a, b))


@pytest.mark.parametrize(("dtype", "width", "padding"), [(f16, 16, np.nan), (i8, 32, 99)])
def test_nz_operands_take_no_pass_and_their_padding_is_ignored(dtype, width, padding):
    def stored(x):
        padded = np.pad(x, [(0, -len(x) % 16), (0, -x.shape[1] % width)], constant_values=padding)
        return padded.reshape(-1, 16, padded.shape[1] // width, width).transpose(2, 0, 1, 3).copy()

    a, b = whole(19, 70, dtype=dtype), whole(37, 70, dtype=dtype)
    y, report = run("fractals", stored(a), stored(b), M=19, K=70, N=37, U=summed_in(dtype))
    assert_array_equal(y, exact(a, b.T))
    assert_cube_cores_alone(report)


def test_batches_broadcast_with_no_copy():
    a, b = whole(2, 1, 19, 24), whole(3, 24, 21)
    y, report = run("batched", a, b)
    assert_array_equal(y, exact(a, b))
    assert_cube_cores_alone(report)


def test_a_vector_loses_its_axis():
    v, t = whole(40, dtype=f32), whole(2, 40, 40, dtype=f32)
    for got, expected in zip(run("vectors", v, t), (v @ t, t @ v, v @ v), strict=False):
        assert_array_equal(got, expected, strict=True)


def test_an_einsum_over_heads_takes_no_pass():
    a, b = whole(2, 9, 3, 24), whole(3, 24, 20)
    y, report = run("heads", a, b)
    assert_array_equal(y, np.einsum("bsnd,ndh->bsnh", f32(a), f32(b)))
    assert_cube_cores_alone(report)


@pytest.mark.parametrize(
    "equation",
    [
        "mk,nk->nm",
        "bmk,bkn->bmn",
        "abk,kab->",
        "amk,akn->mn",
        "m,n->mn",
        "mn,mn->nm",
        "ab k, k mn -> n a m b",
    ],
)
def test_what_an_einsum_means(equation):
    extents = dict(zip("abkmn", (2, 3, 4, 5, 6), strict=True))
    terms = equation.replace(" ", "").replace("->", ",").split(",")
    left, right, result = ([extents[label] for label in term] for term in terms)
    source = f'kernel k(a: f32{left}, b: f32{right}) -> (y: f32{result}) {{ y = einsum("{equation}", a, b) }}'
    a, b = whole(*left, dtype=f32), whole(*right, dtype=f32)
    assert_array_equal(ascdsl.loads(source, "reference")["k"](a, b), np.einsum(equation, a, b))


def test_a_product_binds_like_a_multiplication():
    source = "kernel k(a: f32[3, 3], b: f32[3, 3]) -> (y: f32[3, 3]) { y = a + a * b @ -a * b }"
    a, b = whole(2, 3, 3, dtype=f32)
    assert_array_equal(ascdsl.loads(source, "reference")["k"](a, b), a + ((a * b) @ -a) * b)


def test_a_long_sum_uses_all_cores_and_always_gives_the_same_bits():
    random = np.random.default_rng(0)
    a, b = f16(random.standard_normal((5, 30000))), f16(random.standard_normal((30000, 7)))
    (y, report), (again, _) = (run("plain", a, b, backend="cpu", U="f32") for _ in range(2))
    assert [(task.on, task.cores) for task in report.launches[0].tasks] == [(flow.CUBE, BLOCKS)]
    assert y.tobytes() == again.tobytes()
    assert (np.abs(y - exact(a, b)) <= 1e-5 * exact(np.abs(a), np.abs(b))).all()


@pytest.mark.parametrize("backend", ["numpy", "cpu"])
@pytest.mark.slow
def test_element_wise_work_shares_the_launch(backend):
    for M, K, N in [*SHAPES, (700, 40, 900)]:  # the last goes round each ring
        a, b, bias = whole(M, K, dtype=i8), whole(K, N, dtype=i8), whole(N, dtype=f32)
        y, report = run("biased", a, b, bias, backend=backend)
        assert_array_equal(y, np.maximum(exact(a, b) / 2 + bias, 0))
    assert_shared_launch(report, "result")


def test_a_row_reduction_shares_the_launch():
    a, b = whole(2000, 33), whole(33, 40)
    y, top, report = run("centred", a, b)
    assert_array_equal(top, exact(a, b).max(1))
    assert_array_equal(y, exact(a, b) - top[:, None])
    assert_shared_launch(report, "result")


def test_dequantising_shares_the_launch():
    for M, K, N in [*SHAPES, (3, 5000, 20), (9, 600, 1500)]:
        a, b, scale = whole(M, K), whole(K, N, dtype=i8), whole(N)
        y, report = run("dequantised", a, b, scale)
        assert_array_equal(y, exact(a, b * scale))
    assert_shared_launch(report, "operand")


def test_each_segment_picks_its_matrix():
    a, b, expected = whole(300, 21), whole(3, 21, 37), np.zeros((300, 37))
    o, index = np.int32([2, 3, 3, 270, 280, 290, 295]), np.int32([2, 1, 0, -1, 3, 2])
    for start, end, chosen in ((2, 3, 2), (3, 270, 0), (290, 295, 2)):
        expected[start:end] = exact(a[start:end], b[chosen])
    assert_array_equal(run("grouped", a, b, o, index)[0], expected)


def test_a_segment_may_be_the_summed_axis():
    a, b, o = whole(700, 21, dtype=i8), whole(700, 37, dtype=i8), np.int32([1, 2, 2, 19, 690])
    expected = [exact(a[start:end].T, b[start:end]) for start, end in pairwise(o)]
    assert_array_equal(run("gradients", a, b, o)[0], expected)
    with pytest.raises(ascdsl.AscError, match="sums at most 131,071 terms"):
        run("gradients", *whole(2, 2**17, 1, dtype=i8), o)


@pytest.mark.parametrize("trips", [0, 3])
def test_a_loop_carries_a_product(trips):
    a, b = whole(5, 20, dtype=f32), whole(20, 20, dtype=f32)
    assert_array_equal(run("powers", a, b, L=trips)[0], a @ np.linalg.matrix_power(b, trips))


def test_a_kernel_without_a_product_needs_no_cube_core():
    assert "AIV_ONLY" in kernel("no_product").source()
