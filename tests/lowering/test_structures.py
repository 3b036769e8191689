"""Iteration structures that the examples do not reach, against plain NumPy, with every check on."""

from functools import cache
from pathlib import Path

import numpy as np
import pytest

import ascdsl
from ascdsl.backends import tiles

RNG = np.random.default_rng(0)


@cache
def module():
    return ascdsl.load(Path(__file__).with_name("structures.asc"))


@cache
def kernel_of(source, **options):
    (kernel,) = ascdsl.loads(source, **options).values()
    return kernel


def normal(*shape, dtype=np.float32):
    return RNG.normal(size=shape).astype(dtype)


def softmax(x, axis):
    e = np.exp(x.astype(np.float64) - x.max(axis, keepdims=True))
    return e / e.sum(axis, keepdims=True)


def close(actual, expected, tolerance=1e-5):
    np.testing.assert_allclose(actual, expected, rtol=tolerance, atol=tolerance * np.abs(expected).max())


def variants(kernel, **numbers):
    return [[task.variant for task in launch.tasks] for launch in kernel.profile(**numbers).launches]


SOFTMAX = "kernel k(x: f32[M, N]) -> (y: f32[M, N]) { y = softmax(x, axis=1) }"
COLUMNS = "kernel k(x: f32[M, N]) -> (y: f32[M, N]) { y = softmax(x, axis=0) }"


@pytest.mark.parametrize(
    ("source", "shape", "expected"),
    [
        (SOFTMAX, (300, 700), ["rows"]),
        (SOFTMAX, (300, 1001), ["long rows"]),
        (SOFTMAX, (50, 4099), ["long rows"]),
        (SOFTMAX, (100003, 2), ["transposed rows"]),
        (SOFTMAX, (9001, 101), ["contiguous rows"]),
        (SOFTMAX, (48, 20011), ["streamed rows"]),
        (SOFTMAX, (2, 400009), ["rows across cores"] * 2),
        (COLUMNS, (50, 8192), ["columns"]),
        (COLUMNS, (200, 6144), ["streamed columns"]),
        (COLUMNS, (9000, 128), ["columns across cores"] * 2),
        (COLUMNS, (50001, 19), ["contiguous columns across cores"] * 2),
    ],
)
def test_one_compiled_kernel_picks_its_variant_from_the_shape(source, shape, expected):
    kernel, x = kernel_of(source), normal(*shape)
    assert variants(kernel, M=shape[0], N=shape[1]) == [[name] for name in expected]
    wanted = softmax(x, axis=int(source == SOFTMAX))
    close(kernel(x), wanted)
    y = np.empty_like(x)
    tiles.prepare(kernel.variant({}).lowered("tile"))({"M": shape[0], "N": shape[1]}, {"x": x, "y": y})
    close(y, wanted)


@pytest.mark.parametrize(
    "body",
    [
        "e = exp(x - max(x, axis=1, keepdims=true)); y = e / sum(e, axis=1, keepdims=true)",
        "y = layer_norm(x)",
    ],
)
@pytest.mark.slow
def test_dependent_reductions_of_a_long_row_read_it_twice(body):
    report = kernel_of(f"kernel k(x: f32[M, N]) -> (y: f32[M, N]) {{ {body} }}").profile(M=48, N=1 << 17)
    (launch,) = report.launches
    assert launch.memory.hbm_read + launch.memory.l2_hits == 2 * 48 * 4 << 17


@pytest.mark.parametrize("cores", [1, 48])
@pytest.mark.slow
def test_streamed_variance_is_accurate_at_a_mean_of_1000_and_with_a_trend(cores):
    x = (1000 + np.linspace(-1, 1, 600_000) + 0.1 * RNG.normal(size=600_000)).astype(np.float32)
    kernel = kernel_of("kernel k(x: f32[N]) -> (y: f32[]) { y = var(x) }", cores=cores)
    close(kernel(x), x.astype(np.float64).var(), 1e-6)


def test_an_empty_reduction_follows_numpy():
    kernel = kernel_of(
        "kernel k(x: f32[M, N]) -> (s: f32[M], m: f32[M]) { s = sum(x, axis=1); m = mean(x, axis=1) }"
    )
    total, mean = kernel(np.zeros((3, 0), np.float32))
    assert total.tolist() == [0, 0, 0]
    assert np.isnan(mean).all()
    assert variants(kernel, M=0, N=5) == []


def sum_of(count):
    names = [f"x{i}" for i in range(count)]
    parameters = ", ".join(f"{name}: f32[N]" for name in names)
    return kernel_of(f"kernel k({parameters}) -> (y: f32[N]) {{ y = {' + '.join(names)} }}")


def test_dozens_of_live_tensors_get_smaller_tiles():
    arrays = [normal(3000) for _ in range(48)]
    close(sum_of(48)(*arrays), np.sum(arrays, axis=0))
    assert sum_of(48).profile(N=1 << 24).launches[0].tasks[0].tile < (512,)


@pytest.mark.slow
def test_more_live_tensors_than_the_chip_holds_is_an_error():
    with pytest.raises(ascdsl.AscError, match="too many tensors are live at once to fit on chip"):
        sum_of(200).profile(N=1000)


@pytest.mark.slow
def test_reductions_in_both_directions():
    x = normal(130, 77)
    close(module()["rows_and_columns"](x), x - x.max(0) - x.mean(1, keepdims=True))


def test_axes_of_equal_extent_are_not_confused():
    x = normal(37, 37)
    close(module()["square"](x), x + x.sum(0)[:, None])


@pytest.mark.parametrize("shape", [(5, 9, 13), (300, 3, 70)])
@pytest.mark.slow
def test_a_reduction_over_axes_that_are_not_neighbours(shape):
    x = normal(*shape, dtype=np.float16)
    variance, weights = module()["axes_apart"](x)
    close(variance, x.astype(np.float64).var((0, 2)))
    close(weights, softmax(x, (0, 2)), 1e-3)


def test_a_reshape_that_no_address_can_express_goes_through_the_workspace():
    x, r, kernel = normal(21, 50), normal(21), module()["reshape_across_rows"]
    close(kernel(x, r), (x * r[:, None]).reshape(50, 21) - x.reshape(50, 21).max(1, keepdims=True))
    assert "read out of order" in kernel.profile(M=21, N=50).launches[-1].tasks[0].why


def test_a_reduction_over_a_concat():
    a, b = normal(9, 33), normal(9, 5)
    close(module()["reduce_a_concat"](a, b), softmax(np.concatenate([a, b], 1), 1))


@pytest.mark.parametrize("shape", [(49, 100), (3, 30000)])
def test_stacked_statistics(shape):
    x = normal(*shape)
    close(module()["stack_statistics"](x), np.stack([x.min(1), x.max(1), x.sum(1, np.float64)], 1))


def test_bytes_move_with_any_stride():
    x = RNG.integers(-128, 128, (35, 67), np.int8)
    assert np.array_equal(module()["column_beside_rows"](x), np.concatenate([x.max(1, keepdims=True), x], 1))
    assert np.array_equal(module()["every_other"](x.view(np.uint8)), x.view(np.uint8)[::2, ::2])


@pytest.mark.slow
def test_an_update_in_place_never_reads_what_it_has_written():
    x = normal(200, 300)
    rolled = np.roll(x, -1, axis=1)
    module()["shift_in_place"](x)
    assert np.array_equal(x, rolled)

    a, b = normal(200, 300), normal(300)
    product, total = a * b, a.sum(0, np.float64)
    module()["swap"](a, b)
    close(a, product)
    close(b, total)


def test_a_total_that_all_chunks_read_is_updated_last():
    x, total = normal(2, 300_000), normal(2)
    sums = x.sum(1, np.float64)
    expected = x * total[:, None] - sums[:, None], total + sums
    kernel = module()["update_a_row_total"]
    close(kernel(x, total), expected[0])
    close(total, expected[1])
    assert len(variants(kernel, M=2, N=300_000)) == 3


def test_integer_reductions_are_exact():
    x = RNG.integers(-(2**31), 2**31, (70, 900), np.int32)
    total, top, low = module()["wide_integers"](x)
    assert np.array_equal(total, x.sum(1, np.int32))
    assert np.array_equal(top, x.max(0))
    assert low == x.min()


def test_i64_rows_are_looked_up_whole():
    table, index = RNG.integers(-(2**62), 2**62, (6, 5)), np.array([5, -1, 0, 6, 2], np.int32)
    rows, firsts = module()["look_up_i64"](table, index)
    assert rows.tolist() == [table[i].tolist() if 0 <= i < 6 else [5] * 5 for i in index]
    assert firsts.tolist() == [table[i, 0] if 0 <= i < 6 else -1 for i in index + 1]


@pytest.mark.slow
def test_columns_with_bits_fit_at_the_step_that_bits_need():
    source = """kernel k(x: f16[M, N], b: u8[N, (M + 7) // 8]) -> (y: f32[N, M]) {
        y = softmax(where(unpack_bits(b, M), erf(transpose(x)), 0), axis=0)
    }"""
    kernel = kernel_of(source, cores=1)
    for rows in range(24, 36):
        y = kernel(normal(300, rows, dtype=np.float16), np.zeros((rows, 38), np.uint8))
        close(y, np.full((rows, 300), 1 / rows))


def test_bits_whose_rows_do_not_start_on_bytes():
    x, mask = normal(7, 13), RNG.integers(0, 256, 12, np.uint8)
    keep = np.unpackbits(mask)[:91].reshape(7, 13)
    close(module()["bits_inside_rows"](x, mask), softmax(np.where(keep, x, -1), 1))


@pytest.mark.parametrize("shape", [(30, 100), (2, 40000)])
def test_a_long_chain_of_reductions(shape):
    x = normal(*shape)
    v = x.astype(np.float64) - x.max(1, keepdims=True)
    v = np.exp(v) - v.min(1, keepdims=True)
    v = v / v.max(1, keepdims=True)
    v = v - v.mean(1, keepdims=True)
    v = v + np.abs(v).max(1, keepdims=True)
    close(module()["many_passes"](x), v - v.min(1, keepdims=True))


def test_only_inputs_that_are_read_once_go_around_l2():
    source = "kernel k(x: f32[M, N], w: f32[N]) -> (y: f32[M, N]) { y = x * w }"

    def bypassed(rows, **options):
        return kernel_of(source, **options).profile(M=rows, N=4096).launches[0].memory.bypassed

    assert bypassed(16384) == 16384 * 4096 * 4
    assert bypassed(1024) == 0
    assert bypassed(16384, l2_bypass=False) == 0


def test_a_float_keeps_64_bits_on_its_way_to_a_strided_i64():
    source = """kernel k(x: f32[M], w: i64[M, N]) -> (y: i64[M, N + 1]) {
        y = concat([i64(x)[:, None], w], axis=1)
    }"""
    x, w = np.array([-1e15, 3.5, np.inf], np.float32), np.arange(6).reshape(3, 2) << 40
    assert kernel_of(source)(x, w).tolist() == [
        [first, *row] for first, row in zip((int(x[0]), 3, 2**63 - 1), w.tolist(), strict=True)
    ]


@pytest.mark.parametrize("shape", [(5, 12), (700, 64), (3, 20001)])
def test_positions_along_two_axes_meet(shape):
    x, (rows, columns) = normal(*shape), np.indices(shape)
    close(module()["distance_bias"](x), x + abs(rows - columns))


def test_interleaved_copies_of_one_total():
    x = normal(4, 9)
    close(module()["total_in_pairs"](x), np.broadcast_to([x.sum(), -x.sum()], (8, 16, 2)))


def test_a_bit_mask_on_an_nz_tensor():
    x, mask = normal(32, 48), RNG.integers(0, 256, (32, 7), np.uint8)
    keep = np.unpackbits(mask, axis=1, count=48, bitorder="little")
    nz = x.reshape(32, 3, 16).transpose(1, 0, 2).reshape(3, 2, 16, 16)
    assert np.array_equal(module()["bits_beside_nz"](nz, mask), np.where(keep, x, 0))


@pytest.mark.parametrize("shape", [(901, 3, 32), (901, 2, 64), (901, 12, 16)])
def test_a_broadcast_over_many_planes_of_few_rows(shape):
    source = "kernel k(x: f32[M, H, D], c: f32[M, D]) -> (y: f32[M, H, D]) { y = x * c[:, None] }"
    kernel, x, c = kernel_of(source, cores=2), normal(*shape), normal(shape[0], shape[2])
    planes, rows, _ = kernel.profile(**dict(zip("MHD", shape, strict=True))).launches[0].tasks[0].tile
    assert rows < planes
    assert np.array_equal(kernel(x, c), x * c[:, None])


def test_a_total_repeated_between_unpadded_rows_and_their_elements():
    source = "kernel k(x: f32[M, J, N]) -> (y: f32[J, 3, N]) { y = max(x, axis=0)[:, None] }"
    kernel, x = kernel_of(source, cores=3), normal(9, 3000, 19)
    assert variants(kernel, M=9, J=3000, N=19) == [["contiguous columns"]]
    assert np.array_equal(kernel(x), np.repeat(x.max(0)[:, None], 3, axis=1))


@pytest.mark.parametrize("backend", ["numpy", "cpu"])
@pytest.mark.parametrize(
    "shape", [(4096, 4096), (1, 64), (2, 3000), (12, 2049), (16, 100), (3072, 100), (7, 33)]
)
def test_a_fold_with_nothing_to_do_stays_inside_its_buffers(shape, backend):
    x = RNG.integers(-4, 5, shape).astype(np.float32)
    kernel = kernel_of("kernel k(x: f32[M, N]) -> (y: f32[N]) { y = sum(x, axis=0) }", backend=backend)
    assert np.array_equal(kernel(x), x.sum(0))


@pytest.mark.parametrize("backend", ["numpy", "cpu"])
@pytest.mark.parametrize("columns", [3, 100, 255])
def test_a_small_source_is_gathered_in_several_calls(columns, backend):
    x, b = normal(3000, columns), normal(columns)
    kernel = kernel_of("kernel k(x: f32[M, N], b: f32[N]) -> (y: f32[M, N]) { y = x + b }", backend=backend)
    assert np.array_equal(kernel(x, b), x + b)


@pytest.mark.parametrize("columns", [1, 2, 3, 4, 5, 6, 7, 9, 100])
def test_unpadded_rows_that_share_a_block_have_a_barrier_between_their_writes(columns):
    kernel = kernel_of("kernel k(x: f32[M, N], b: f32[M]) -> (y: f32[M, N]) { y = x + b[:, None] }")
    x, b = normal(3000, columns), normal(3000)
    assert variants(kernel, M=3000, N=columns) == [["contiguous map"]]
    assert np.array_equal(kernel(x, b), x + b[:, None])


@pytest.mark.parametrize("rows", [5, 3000, 200_000])
def test_a_short_axis_that_only_the_last_stage_reduces(rows):
    x = RNG.integers(-4, 5, (rows, 8)).astype(np.float32)
    kernel = kernel_of(
        "kernel k(x: f32[M, 8]) -> (y: f32[M, 8]) {\n"
        "    v = x - max(x, axis=0, keepdims=true)\n"
        "    y = v - min(v, axis=1, keepdims=true)\n}"
    )
    v = x - x.max(0)
    assert np.array_equal(kernel(x), v - v.min(1, keepdims=True))


TRANSPOSED = "take(x, iota(M)[:, None] + iota(K) * M)"


@pytest.mark.parametrize("shape", [(1, 1), (70, 3), (9, 300)])
def test_an_index_that_only_counts_is_an_address(shape):
    kernel = kernel_of(f"kernel k(x: f32[K*M], M: dim) -> (y: f32[M, K]) {{ y = {TRANSPOSED} }}")
    x = normal(*shape[::-1])
    assert np.array_equal(kernel(x.ravel(), M=shape[0]), x.T)
    assert "index_at" not in kernel.ir("nest")


@pytest.mark.parametrize("index", ["iota(N) + 1", "iota(N) - 1", "N - 1 - 2 * iota(N)", "iota(N) * iota(N)"])
def test_a_counted_index_that_may_leave_the_table_still_gets_the_fill(index):
    kernel, x = kernel_of(f"kernel k(x: f32[N]) -> (y: f32[N]) {{ y = take(x, {index}, fill=7) }}"), normal(9)
    rows = eval(index, {"iota": np.arange, "N": 9})
    assert kernel(x).tolist() == [x[row] if 0 <= row < 9 else 7 for row in rows]


def test_a_counted_index_that_would_wrap_is_refused():
    kernel = kernel_of(f"kernel k(x: i8[K*M], M: dim) -> (y: i8[M, K]) {{ y = {TRANSPOSED} }}")
    with pytest.raises(ascdsl.AscError, match="the index must fit in i32"):
        kernel.profile(M=1 << 30, K=3)


def test_a_transposed_index_is_put_in_order_for_the_scalar_unit():
    kernel = kernel_of(f"""kernel k(table: f32[R, H], x: i32[K*M], M: dim) -> (y: f32[M, H]) {{
        y = sum(take(table, {TRANSPOSED}), axis=1)
    }}""")
    table, index = normal(50, 100), RNG.integers(-1, 50, (3, 211), np.int32)
    close(kernel(table, index.ravel(), M=211), np.where(index[..., None] < 0, 0, table[index]).sum(0))
    assert "index_at=K * m + k" in kernel.ir("nest")
    assert len(variants(kernel, R=50, H=100, M=211, K=3)) == 2


@pytest.mark.parametrize("shape", [(40, 5, 32), (3, 1, 70), (9, 300, 3)])
def test_an_operand_that_three_ops_repeat_along_rows_is_broadcast_once(shape):
    kernel = kernel_of("""kernel k(x: f32[M, H, D], c: f32[M, D]) -> (y: f32[M, H, D]) {
        y = maximum(x * c[:, None] + c[:, None], c[:, None])
    }""")
    x, c = normal(*shape), normal(shape[0], shape[2])
    assert np.array_equal(kernel(x, c), np.maximum(x * c[:, None] + c[:, None], c[:, None]))
    assert kernel.ir("nest").count('function="broadcast"') == 1


HALVES = """kernel k<T: float>(x: T[M, H, 2*D], c: T[M, D]) -> (y: T[M, H, 2*D]) {
    y = concat([x[..., D:] * c[:, None], x[..., :D] * c[:, None]], axis=-1)
}"""


@pytest.mark.parametrize(("dtype", "heads", "is_window"), [("f16", 1, True), ("f32", 19, False)])
def test_halves_are_copied_together_only_if_each_would_be_a_bad_burst(dtype, heads, is_window):
    (launch,) = kernel_of(HALVES).profile(T=dtype, M=400_000 // heads, H=heads, D=32).launches
    assert (len(launch.tasks[0].tile) == 4) == is_window
    assert launch.memory.misaligned < launch.memory.hbm_read / 10


def test_an_extent_of_1_gets_variants_only_where_it_leaves_dense_rows():
    assert "D == 1" not in kernel_of(HALVES).ir("propose-variants", T="f32")
    source = "kernel k(x: f32[B, N, D]) -> (y: f32[B, N, D]) { y = softmax(x, axis=1) }"
    assert "D == 1" in kernel_of(source).ir("propose-variants")


@pytest.mark.slow
def test_long_lines_with_a_factor_each_are_streamed_one_at_a_time():
    source = """kernel k(x: f32[M, C, S], w: f32[C]) -> (y: f32[M, C, S]) {
        y = reshape(layer_norm(reshape(x, [M, C * S])), [M, C, S]) * w[:, None]
    }"""
    kernel, x, w = kernel_of(source), 1000 + normal(24, 3, 7001), normal(3)
    assert variants(kernel, M=24, C=3, S=7001) == [["streamed lines"]]
    centred = x - x.mean((1, 2), np.float64, keepdims=True)
    close(kernel(x, w), centred / np.sqrt(centred.var((1, 2), keepdims=True) + 1e-5) * w[:, None], 1e-4)
    assert "streamed lines" not in kernel_of(source.replace("* w[:, None]", "")).ir("propose-variants")


def test_rows_along_unrelated_axes_are_not_lines():
    kernel = kernel_of("kernel k(a: f32[C], b: f32[S]) -> (y: f32[S]) { y = b - max(b) + sum(a) }")
    a, b = normal(5), normal(3000)
    close(kernel(a, b), b - b.max() + a.sum())


def test_planes_with_no_columns_are_not_transposed():
    kernel = kernel_of("kernel k(x: f32[M, N, K]) -> (y: f32[M, K]) { y = mean(x, axis=1) }")
    assert kernel(np.zeros((124, 1, 0), np.float32)).shape == (124, 0)


LOOK_UP = (
    "kernel k(table: f32[R, H], index: i32[M, K]) -> (y: f32[M, H]) { y = sum(take(table, index), axis=1) }"
)


@pytest.mark.parametrize(
    ("tokens", "picks", "width"), [(1, 1, 8), (203, 3, 100), (50, 8, 3000), (7, 300, 70)]
)
def test_rows_are_looked_up_in_one_loop_over_both_axes_of_an_index(tokens, picks, width):
    kernel, table = kernel_of(LOOK_UP, cores=5), normal(40, width)
    index = RNG.integers(-2, 42, (tokens, picks), np.int32)
    rows = np.where(((index >= 0) & (index < 40))[..., None], table[index % 40], 0)
    close(kernel(table, index), rows.sum(1))
    assert 'flow.for (var="M_index"' not in kernel.ir("vec").partition('title="streamed')[0]


def test_a_core_reads_indices_that_follow_each_other():
    (launch,) = kernel_of(LOOK_UP).profile(R=1000, H=4096, M=4800, K=2).launches
    reads = [tally for tally in launch.core.tallies.values() if tally.name == "read index"]
    miss = kernel_of(LOOK_UP).variant({}).ir.chip.costs.load_latency_us * launch.core.clock_mhz
    assert sum(tally.cycles for tally in reads) < sum(tally.count for tally in reads) * miss / 3


def test_cores_that_would_not_shorten_the_longest_turn_are_not_started():
    (launch,) = kernel_of(SOFTMAX).profile(M=90, N=1 << 17).launches
    assert [(task.variant, task.cores) for task in launch.tasks] == [("streamed rows", 45)]
