"""Look-ups and scatters against loops in plain NumPy, with indices that repeat and that are wild."""

import numpy as np
import pytest
from ml_dtypes import bfloat16

import ascdsl

WILD = [-1, -(2**31), 2**31 - 1, 2**32, 2**32 + 1, -(2**63), 2**63 - 1]
UPDATES = {
    "None": lambda _, new: new,
    "sum": np.add,
    "prod": np.multiply,
    "max": np.maximum,
    "min": np.minimum,
}
random = np.random.default_rng(0)


def kernel(text, backend="numpy"):
    return ascdsl.loads(f"kernel k{text}", backend=backend, cores=3)["k"]


def scatter_kernel(T, reduce, backend):
    signature = f"(x: {T}[B, V], i: i64[B, K], v: {T}[B, K]) -> (y: {T}[B, V])"
    return kernel(f"{signature} {{ y = scatter(x, i, v, axis=1, reduce={reduce}) }}", backend)


def floats(*shape, dtype=np.float32):
    return random.normal(size=shape).astype(dtype)


def indices(extent, *shape):
    index = random.integers(extent + 1, size=shape)
    index.flat[: 2 * len(WILD) : 2] = WILD[: (index.size + 1) // 2]
    return index


def along_rows(x, index, fill):
    inside = (index >= 0) & (index < x.shape[1])
    return np.where(inside, np.take_along_axis(x, np.where(inside, index, 0), axis=1), fill)


def scattered(x, index, values, reduce):
    y = x.copy()
    for (row, column), place in np.ndenumerate(index):
        if 0 <= place < x.shape[1]:
            y[row, place] = UPDATES[reduce](y[row, place], values[row, column])
    return y


def variants(k, **given):
    return [task.variant for launch in k.profile(**given).launches for task in launch.tasks]


def test_a_look_up_fuses_whether_or_not_its_table_fits():
    k = kernel("""(x: f16[B, V], i: i64[B, K]) -> (y: f32[B, K]) {
        y = 2 * take_along_axis(x, i32(i) - 1, axis=1, fill=7)
    }""")
    for (B, V, K), has_tables in (((5, 37, 301), True), ((2, 17000, 20), False)):
        x, i = floats(B, V, dtype=np.float16), indices(V, B, K)
        assert np.array_equal(k(x, i), 2 * along_rows(x, i.clip(-1, V + 1) - 1, 7))
        assert ["with tables" in each for each in variants(k, B=B, V=V, K=K)] == [has_tables]


@pytest.mark.parametrize(
    "subscript",
    ["i", "i, j", ":, i", "..., j, :", "i, :, j", "0, :, j", ":, i, j", "1:, i, 2", "None, i, ::2"],
)
def test_subscripts_mean_what_numpy_means(subscript):
    t, i, j = floats(5, 4, 6), random.integers(4, size=(3, 1)), random.integers(4, size=2)
    expected = eval(f"t[{subscript}]")
    signature = f"(t: f32[5, 4, 6], i: i64[3, 1], j: i64[2]) -> (y: f32{list(expected.shape)})"
    text = f"{signature} {{ y = t[{subscript}] }}"
    assert np.array_equal(kernel(text, "reference")(t, i, j), expected)


def test_each_index_of_a_pair_must_be_in_range():
    k = kernel("(t: i32[2, 3], i: i64[N], j: i64[N]) -> (y: i32[N]) { y = t[i, j] }")
    i, j = np.array([1, 0, 1, -1, 2**32, 1431655766]), np.array([2, 3, -1, 4, 1, 0])
    assert k(np.arange(1, 7).reshape(2, 3), i, j).tolist() == [6, 0, 0, 0, 0, 0]


@pytest.mark.parametrize(
    ("reduce", "backend"), [*((each, "reference") for each in UPDATES), ("sum", "numpy"), ("None", "tiles")]
)
def test_a_scatter_applies_its_updates_in_order(reduce, backend):
    k = scatter_kernel("f32", reduce, backend)
    for B, V, K in ((7, 5, 13), (1, 300, 2500), (2, 3, 0)):  # several rows a tile; several tiles a row; none
        x, i, v = floats(B, V), indices(V, B, K), floats(B, K)
        assert np.array_equal(k(x, i, v), scattered(x, i, v, reduce))


@pytest.mark.parametrize("reduce", ["None", "sum", "min"])
def test_a_scatter_of_i64_is_exact(reduce):
    x, v = (random.integers(-(2**33), 2**33, (2, n)) for n in (3, 40))
    i = indices(3, 2, 40)
    assert np.array_equal(scatter_kernel("i64", reduce, "tiles")(x, i, v), scattered(x, i, v, reduce))


def test_rows_are_summed_in_f32_and_rounded_once():
    k = kernel("(inout c: bf16[V, D], i: i64[N], v: bf16[N, D]) { c[i] += v }")
    c, i, v = floats(9, 20, dtype=bfloat16), indices(2, 1300), floats(1300, 20, dtype=bfloat16)
    wide = c.astype(np.float32).T
    expected = scattered(wide, np.tile(i, (20, 1)), v.astype(np.float32).T, "sum").T.astype(bfloat16)
    k(c, i, v)
    assert np.array_equal(c, expected)


@pytest.mark.slow
def test_the_last_store_to_a_row_wins():
    k = kernel("(inout c: f32[V, D], i: i64[N], v: f32[N, D]) { c[i] = v }")
    c, i, v = floats(900, 2), indices(900, 2300), floats(2300, 2)
    expected = scattered(c.T, np.tile(i, (2, 1)), v.T, "None").T
    k(c, i, v)
    assert np.array_equal(c, expected)


def test_very_many_indices_are_not_compared_in_pairs():
    k = kernel("(inout c: f32[V], i: i32[N], v: f32[N]) { c[i] = v }")
    assert variants(k, V=2**20, N=2**20) == ["map by owner"]


@pytest.mark.parametrize("backend", ["numpy", "tiles"])
@pytest.mark.slow
def test_the_owner_of_a_row_stores_its_duplicates_in_order(backend, monkeypatch):
    monkeypatch.setattr("ascdsl.passes.nest.owners.MANY_INDICES", 1)
    monkeypatch.setattr("ascdsl.analysis.effort.OWNED_ROW_CYCLES", 0)
    signature = "(inout c: f32[V, D], i: i64[B, N], v: f32[N, B, D]) -> (top: f32[B, N])"
    k = kernel(
        signature + " { w = swapaxes(v, 0, 1); top = max(w, axis=-1); c[i] = w - top[..., None] }", backend
    )
    assert variants(k, V=300, B=3, N=400, D=2) == ["rows by owner"]
    c, i, v = floats(300, 2), indices(300, 3, 400), floats(400, 3, 2)
    rows = v.swapaxes(0, 1).reshape(-1, 2)
    expected = scattered(c.T, np.tile(i.ravel(), (2, 1)), (rows - rows.max(1, keepdims=True)).T, "None").T
    assert np.array_equal(k(c, i, v), v.max(2).T)
    assert np.array_equal(c, expected)


def test_a_scatter_can_be_stored_by_an_index():
    k = kernel("(inout c: f32[V], x: f32[N], i: i32[N]) { c[i] = scatter(x, i, 1, axis=0, reduce=sum) }")
    c = np.zeros(3, np.float32)
    k(c, np.array([10, 20], np.float32), np.array([1, 1], np.int32))
    assert c.tolist() == [0, 22, 0]


def test_a_table_of_i64_can_be_its_own_index():
    k = kernel("(x: i64[N, K]) -> (y: i64[N, K]) { y = take_along_axis(x, x, axis=0) }")
    assert k(np.array([[1, 0], [2**40, 0]])).tolist() == [[2**40, 0], [0, 0]]


def test_rows_that_a_condition_selects_are_added_as_floats():
    k = kernel("(inout c: f32[V, D], i: i32[N], v: f32[N, D]) { c[i] += where(i[:, None] > 0, v, 2) }")
    c = np.ones((2, 3), np.float32)
    k(c, np.array([0, 1], np.int32), np.full((2, 3), 5, np.float32))
    assert c.tolist() == [[3] * 3, [6] * 3]


def test_a_tile_may_hold_several_runs_of_indices():
    k = kernel("(inout c: i32[V], i: i32[8 * N], x: i32[M, N]) { c[i] = sum(x, axis=0)[iota(8 * N) % N] }")
    c, x = np.zeros(800, np.int32), np.arange(300, dtype=np.int32).reshape(3, 100)
    k(c, np.arange(800, dtype=np.int32)[::-1], x)
    assert np.array_equal(c[::-1], np.tile(x.sum(0), 8))


def test_two_outputs_of_one_scatter_share_its_loop():
    k = kernel("""(i: i32[N], V: dim) -> (counts: f32[V], used: bool[V]) {
        counts = scatter(zeros([V]), i, 1, axis=0, reduce=sum)
        used = counts > 0
    }""")
    assert variants(k, N=100, V=100) == ["scatter of elements"]


@pytest.mark.slow
def test_the_axes_of_one_updated_row_merge():
    k = kernel("(inout c: i32[V, H, D], i: i32[], v: i32[H, D]) { c[i] *= v }")
    tasks = [task for launch in k.profile(V=2, H=5000, D=2).launches for task in launch.tasks]
    assert [task.tile[-1] > 2 for task in tasks if task.variant == "scatter of rows"] == [True]
    c, v = np.full((2, 5000, 2), 3, np.int32), np.arange(10000, dtype=np.int32).reshape(5000, 2)
    k(c, np.array(1, np.int32), v)
    assert np.array_equal(c, [np.full_like(v, 3), 3 * v])


def test_a_store_that_could_never_write_is_refused():
    with pytest.raises(ascdsl.AscError, match=r"would never write; to count from the end, write c\[-2:-1\]"):
        kernel("(inout c: f32[V, D], v: f32[D]) { c[-2] = v }").source()
