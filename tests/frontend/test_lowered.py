"""Forms that the frontend builds from several ops, through the whole compiler, against NumPy."""

import numpy as np
import pytest

import ascdsl

X = np.arange(24, dtype=np.float32).reshape(2, 12) ** 2 % 17


def kernel(source):
    return ascdsl.loads(source)["k"]


@pytest.mark.parametrize(
    ("shape", "statement"),
    [
        ("M, 12", "g = reshape(x, [M, G, 12 // G])"),
        ("M, 2*H", "g = reshape(x, [M, G, -1])"),
        ("M, 12", "require G * D == 12; g = reshape(x, [M, G, D])"),
    ],
)
def test_a_reshape_whose_size_only_the_run_can_check(shape, statement):
    k = kernel(f"""kernel k(x: f32[{shape}], G: dim, D: dim) -> (y: f32[{shape}]) {{
        {statement}; y = reshape(g - max(g, axis=2, keepdims=true), [{shape}]) }}""")
    for groups in (1, 4, 12):
        g = X.reshape(2, groups, -1)
        expected = (g - g.max(2, keepdims=True)).reshape(X.shape)
        np.testing.assert_array_equal(k(X, groups, 12 // groups), expected)
    with pytest.raises(ascdsl.AscError, match=r"multiple of G|requires G"):
        k(X, 5, 2)


def test_a_reshape_asks_nothing_of_a_division_that_it_keeps():
    k = kernel("kernel k(x: f32[N]) -> (y: f32[2]) { y = sum(reshape(x[1::2], [2, -1]), axis=1) }")
    np.testing.assert_array_equal(k(X[0, :9]), X[0, 1:9:2].reshape(2, -1).sum(1))


@pytest.mark.parametrize(("name", "dtype", "scale"), [("f16", np.float16, 0.25), ("i64", np.int64, 2**40)])
def test_a_cache_is_old_before_its_row_store_and_new_after(name, dtype, scale):
    k = kernel(f"""kernel k<T: {name}>(inout c: T[S, D], slot: i64[M], rows: T[M, D])
        -> (old: T[S, D], new: T[S, D]) {{ old = c; c[slot, :] = rows; new = c }}""")
    before, rows = (X.astype(dtype) * scale).reshape(2, 4, 3)
    for count, written, source in [(4, [3, 0], [0, 3]), (0, [], [])]:
        cache, after = before.copy(), before.copy()
        after[written] = rows[source]
        old, new = k(cache, np.array([3, -1, 2**32 + 1, 0])[:count], rows[:count])
        np.testing.assert_array_equal([old, new, cache], [before, after, after])


def test_i64_joins_narrower_integers():
    k = kernel("kernel k(p: i64[N], i: i8[N]) -> (y: i64[2*N + 1]) { y = concat([p, i, stack([N])]) }")
    assert k(np.array([2**40 + 1]), np.array([-3], np.int8)).tolist() == [2**40 + 1, -3, 1]
