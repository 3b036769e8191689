"""What must be one launch with no workspace, and what must not grow faster than its source."""

import numpy as np
import pytest

import ascdsl

RNG = np.random.default_rng(0)


def normal(*shape):
    return RNG.normal(size=shape).astype(np.float32)


def assert_one_launch(kernel, **numbers):
    report = kernel.profile(**numbers)
    assert (len(report.launches), report.workspace_bytes) == (1, 0)


QKV = """
fn head(x, weight, cos, sin) {
    y = rms_norm(x, weight, eps=1e-6)
    a = y[..., :32]
    b = y[..., 32:64]
    return concat([a * cos - b * sin, b * cos + a * sin, y[..., 64:]], axis=-1)
}

kernel k(qkv: f16[M, 48 * 128], wq: f16[128], wk: f16[128], cos: f16[M, 32], sin: f16[M, 32])
    -> (q: f16[M, 32, 128], k: f16[M, 8, 128], v: f16[M, 8, 128]) {
    heads = reshape(qkv, [M, 48, 128])
    q = head(heads[:, :32], wq, cos[:, None], sin[:, None])
    k = head(heads[:, 32:40], wk, cos[:, None], sin[:, None])
    v = heads[:, 40:]
}
"""


def test_split_qkv_with_a_norm_for_each_head_and_partial_rotary():
    kernel, rows = ascdsl.loads(QKV)["k"], 37
    shapes = (rows, 48 * 128), (128,), (128,), (rows, 32), (rows, 32)
    qkv, wq, wk, cos, sin = (normal(*shape).astype(np.float16) for shape in shapes)

    def head(x, weight):
        y = x / np.sqrt((x * x).mean(-1, keepdims=True) + 1e-6) * weight
        (a, b, rest), c, s = np.split(y, [32, 64], axis=-1), cos[:, None], sin[:, None]
        return np.concatenate([a * c - b * s, b * c + a * s, rest], axis=-1)

    q, k, v = np.split(qkv.astype(np.float64).reshape(rows, 48, 128), [32, 40], axis=1)
    for result, expected in zip(kernel(qkv, wq, wk, cos, sin), (head(q, wq), head(k, wk), v), strict=True):
        np.testing.assert_allclose(result, expected, rtol=2**-10, atol=1e-5)
    for count in (1, rows, 8192):
        assert_one_launch(kernel, M=count)


@pytest.mark.parametrize(("count", "width"), [(5, 7), (60, 1024), (3, 40001)])
def test_an_update_of_indexed_rows(count, width):
    kernel = ascdsl.loads("""kernel k(inout s: f32[R, N], i: i32[M], a: f32[M, N], u: f32[M, N]) {
        s[i] = take(s, i) * a + u
    }""")["k"]
    s, a, u = normal(count + 4, width), normal(count, width), normal(count, width)
    i = RNG.permutation(len(s))[:count].astype(np.int32)
    i[0] = -1  # which skips its row
    expected = s.copy()
    expected[i[1:]] = s[i[1:]] * a[1:] + u[1:]
    kernel(s, i, a, u)
    np.testing.assert_array_equal(s, expected)
    assert_one_launch(kernel, R=len(s), M=count, N=width)


def halvings(count):
    steps = "v = v[:, ::2] + v[:, 1::2]\n" * count
    source = f"kernel k(x: f32[M, {2**count}]) -> (y: f32[M, 1]) {{ v = x\n{steps}y = v }}"
    x = normal(3, 2**count)
    return source, x, x.sum(1, np.float64, keepdims=True)


def butterflies(count):
    size, steps, hadamard = 2**count, "", np.ones((1, 1))
    for stage in range(count):
        steps += f"p = reshape(v, [M, {size >> stage + 1}, 2, {1 << stage}])\n"
        steps += (
            f"v = reshape(stack([p[:, :, 0] + p[:, :, 1], p[:, :, 0] - p[:, :, 1]], axis=2), [M, {size}])\n"
        )
        hadamard = np.kron(hadamard, [[1, 1], [1, -1]])
    source = f"kernel k(x: f32[M, {size}]) -> (y: f32[M, {size}]) {{ v = x\n{steps}y = v }}"
    x = normal(3, size)
    return source, x, x @ hadamard


def softmax_of_parts(count):
    parts = ", ".join(f"x[{part}]" for part in range(count))
    body = f"y = softmax(concat([{parts}], axis=1))"
    source = f"kernel k(x: f32[{count}, M, N]) -> (y: f32[M, {count} * N]) {{ {body} }}"
    x = normal(count, 3, 5)
    exps = np.exp(np.hstack(x.astype(np.float64)))
    return source, x, exps / exps.sum(1, keepdims=True)


@pytest.mark.parametrize(("make", "count"), [(halvings, 12), (butterflies, 10), (softmax_of_parts, 20)])
@pytest.mark.slow
def test_code_grows_with_the_source(make, count):
    """Twice the steps make about twice the ops. Inlining every use would square their number."""
    half, _, _ = make(count // 2)
    source, x, expected = make(count)
    small, large = (ascdsl.loads(text)["k"] for text in (half, source))
    assert large.ir("tile").count("\n") < 3 * small.ir("tile").count("\n")
    np.testing.assert_allclose(large(x), expected, rtol=1e-5, atol=1e-6 * np.abs(expected).max())
