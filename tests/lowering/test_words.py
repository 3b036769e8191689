"""i64 arithmetic, products and bits of words, through the whole lowering and against plain NumPy."""

from functools import cache

import numpy as np
import pytest
from example_kernels import BACKENDS, run
from maths.test_integers import samples

import ascdsl
from ascdsl.backends.reference.casts import convert

pytestmark = pytest.mark.filterwarnings("ignore::RuntimeWarning")
equal = np.testing.assert_array_equal
RANDOM = np.random.default_rng(0)


@cache
def kernel(signature, body, cores=None):
    return ascdsl.loads(f"kernel k{signature} {{ {body} }}", cores=cores)["k"]


def words(*shape, seed=0):
    return samples("i64", seed, int(np.prod(shape))).reshape(shape)


@pytest.mark.parametrize("backend", BACKENDS)
def test_arithmetic_on_words(backend):
    k = kernel("(a: i64[N], b: i64[N]) -> (y: i64[N], z: f32[N])", "y = a // b; z = a << b")
    a, b = words(3001), words(3001, seed=1)
    found = run(k, backend, a=a, b=b)
    equal(found["y"], a // b)
    equal(found["z"], (a << b).astype(np.float32))


def test_a_cast_to_f32_rounds_once():
    """Each is next to a tie, by a bit that is too low for a sum of two floats to keep."""
    ties = (2 * RANDOM.integers(2**23, 2**24, 2000) + 1) << RANDOM.integers(0, 39, 2000)
    a = ties * RANDOM.choice([-1, 1], 2000) + RANDOM.integers(-1, 2, 2000)
    found = run(kernel("(a: i64[N]) -> (y: f32[N], z: f32[N])", "y = a; z = ~a"), "numpy", a=a)
    equal(found["y"], a.astype(np.float32))
    equal(found["z"], (~a).astype(np.float32))


def test_a_float_truncates_and_saturates_into_words():
    edges = [np.nan, np.inf, -np.inf, 2**63, -(2**63), 2**31, -(2**31), 2**32, -(2**32), -0.5, -1, -1.5, 3e38]
    x = np.concatenate([edges, words(2000) / 3]).astype(np.float32)
    equal(run(kernel("(x: f32[N]) -> (y: i64[N])", "y = ~i64(x)"), "numpy", x=x)["y"], ~convert(x, "i64"))


@pytest.mark.parametrize("formula", ["a * 3 + 1", "a % 7"])
def test_an_update_in_place_takes_one_launch(formula):
    k, a = kernel("(inout a: i64[N])", f"a = {formula}"), words(500)
    equal(run(k, "numpy", a=a.copy())["a"], eval(formula))
    assert len(k.profile(N=500).launches) == 1


def test_words_go_through_views():
    body = "y = pad(take(a, i * 2 - 1, fill=-4294967296)[:, ::-1] + 1, [[0, 0], [1, 0]], value=1 << 40) - 1"
    a, i = words(9, 20), np.array([1, 2**31 + 1, 0, 4, -(2**63) + 1])
    rows = np.stack([a[1], *[np.full(20, -(2**32))] * 2, a[7], a[1]])[:, ::-1] + 1
    found = run(kernel("(a: i64[9, 20], i: i64[5]) -> (y: i64[5, 21])", body), "numpy", a=a, i=i)
    equal(found["y"], np.pad(rows, [[0, 0], [1, 0]], constant_values=1 << 40) - 1)


def test_one_i64_for_a_long_row_keeps_its_high_word():
    k = kernel("(x: f32[3, 100000], a: i64[3]) -> (y: f32[3])", "y = max(x + a[:, None], axis=1)", 1)
    a = np.array([2**40, -(2**50), 7])
    equal(run(k, "numpy", x=np.zeros((3, 100000), np.float32), a=a)["y"], a)


@pytest.mark.parametrize(("function", "m", "n"), [("sum", 70, 5), ("argmin", 2, 20000)])
@pytest.mark.slow
def test_reductions_of_i64(function, m, n):
    k, a = kernel(f"(a: i64[{m}, {n}]) -> (y: i64[{m}])", f"y = {function}(a, axis=1)"), words(m, n)
    equal(run(k, "numpy", a=a)["y"], getattr(a, function)(axis=1))


@pytest.mark.parametrize("shape", [(4, 15), (0, 9), (3, 0)])
def test_a_product_of_i64_wraps_at_64_bits(shape):
    k, a = kernel("(a: i64[M, N]) -> (y: i64[M])", "y = prod(a, axis=1)"), words(*shape) | 1
    equal(run(k, "numpy", a=a)["y"], a.prod(axis=1))


@pytest.mark.parametrize("shape", [(5, 0), (300, 3), (90, 77), (3, 1001), (2, 70001)])
def test_products(shape):
    k = kernel(
        "(x: f32[M, N], i: i32[M, N]) -> (y: f32[M], z: i32[M])", "y = prod(x, axis=1); z = prod(i, axis=1)"
    )
    x, i = np.exp(RANDOM.normal(size=shape) / 100).astype(np.float32), words(*shape).astype(np.int32) | 1
    found = run(k, "numpy", x=x, i=i)
    np.testing.assert_allclose(found["y"], x.astype(float).prod(axis=1), rtol=shape[1] * 2.0**-24)
    equal(found["z"], i.prod(axis=1, dtype=np.int32))


@pytest.mark.parametrize("backend", ["reference", "numpy"])
def test_bits_of_i32_words(backend):
    signature = "(w: i32[3, 4]) -> (low: bool[3, 100], high: bool[3, 100], odd: bool[3, 97], last: bool[3])"
    body = (
        "b = unpack_bits(w, 100); low = b; odd = b[:, 3:]; last = b[:, 31]; high = unpack_bits(w, 100, true)"
    )
    w = RANDOM.integers(-(2**31), 2**31, (3, 4), np.int32)
    bits = w[..., None] >> np.arange(32) & 1
    low, high = (each.reshape(3, -1)[:, :100] for each in (bits, bits[..., ::-1]))
    for found, expected in zip(
        run(kernel(signature, body), backend, w=w).values(), (low, high, low[:, 3:], low[:, 31]), strict=True
    ):
        equal(found, expected)


@pytest.mark.parametrize(("index", "repeat"), [("//", np.repeat), ("%", lambda x, n, _: np.tile(x, (n, 1)))])
def test_an_index_that_repeats_an_iota_is_an_address(index, repeat):
    divisor = "G" if index == "//" else "H"
    k = kernel("(x: f32[H, D], G: dim) -> (y: f32[H*G, D])", f"y = take(x, iota(H*G) {index} {divisor})")
    x = RANDOM.normal(size=(3, 40)).astype(np.float32)
    equal(run(k, "numpy", x=x, G=4)["y"], repeat(x, 4, 0))
    assert len(k.profile(H=3, G=4, D=40).launches) == 1


def test_a_call_on_the_second_word_ends_with_it():
    """Its three repeats are no whole number of pairs, and the buffer ends after them."""
    k, a = kernel("(a: i64[192]) -> (y: i64[192])", "y = a & -4294967553", 1), words(192)
    equal(run(k, "numpy", a=a)["y"], a & -4294967553)


def test_the_padding_of_a_look_up_reads_no_index():
    k = kernel("(t: i32[7], i: i64[3]) -> (y: i32[40])", "y = pad(t[i % 7], [[0, 37]])")
    found = run(k, "numpy", t=np.arange(7, dtype=np.int32), i=np.array([2**40, -1, 9]))
    equal(found["y"], [2**40 % 7, 6, 2, *[0] * 37])
