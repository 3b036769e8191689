"""Transposes, steps, pads and stores to slices, against the same statements in NumPy."""

import itertools

import numpy as np
import pytest

import ascdsl
from ascdsl.backends.runner import NUMPY_TYPES

NUMPY = {
    "transpose": np.transpose,
    "swapaxes": np.swapaxes,
    "broadcast_to": np.broadcast_to,
    "maximum": np.maximum,
    "max": np.max,
    "pad": lambda x, widths, value=0: np.pad(x, widths, constant_values=value),
}


def kernel(parameters, body, backend="numpy"):
    return ascdsl.loads(f"kernel k{parameters} {{ {body} }}", backend=backend)["k"]


def numbers(shape, dtype="f32"):
    """Whole numbers that every type holds, and i64s with both words in use."""
    values = np.random.default_rng(0).integers(-100, 100, shape)
    return (values * (2**33 + 1 if dtype == "i64" else 1)).astype(NUMPY_TYPES[dtype])


def variants(k, **extents):
    return [task.variant for launch in k.profile(**extents).launches for task in launch.tasks]


def over_floor(k, **extents):
    report = k.profile(**extents)
    return report.time_us / report.floor_us


def instructions(k, **extents):
    return {tally.name for tally in k.profile(**extents).launches[0].core.tallies.values()}


def test_every_slice_of_a_fixed_extent_is_numpys():
    x, bounds = numbers(5), ("", 0, 2, 7, -1, -7)
    slices = [f"{a}:{b}:{step}" for a, b, step in itertools.product(bounds, bounds, (3, -1, -2))]
    expected = np.concatenate([eval(f"x[{text}]", {"x": x}) for text in slices])
    parts = ", ".join(f"x[{text}]" for text in slices)
    k = kernel(f"(x: f32[5]) -> (y: f32[{len(expected)}])", f"y = concat([{parts}])", "reference")
    np.testing.assert_array_equal(k(x), expected)


@pytest.mark.parametrize(
    ("dtype", "text", "shape"),
    [
        ("f16", "pad(x, [[1, 0], [2, 1]], value=3)", "M + 1, N + 3"),
        ("i8", "pad(x, [[0, 0], [1, 1]], value=-3)[::-1, ::-2]", "M, (N + 3) // 2"),
        ("i32", "pad(x * 2, [[2, 0], [0, 0]], value=7)", "M + 2, N"),
        ("i16", "x[::S, 1::S]", "(M + S - 1) // S, (N + S - 2) // S"),
        ("f32", "broadcast_to(x[::-1, ::-1], [2, M, N])", "2, M, N"),
    ],
)
@pytest.mark.slow
def test_a_view_is_one_launch(dtype, text, shape):
    k = kernel(f"(x: {dtype}[M, N], S: dim) -> (y: {dtype}[{shape}])", f"y = {text}")
    for rows, length, step in ((1, 2, 1), (2000, 12, 3), (9, 3001, 20)):
        x = numbers((rows, length), dtype)
        np.testing.assert_array_equal(
            k(x, step), eval(text, NUMPY | {"x": x, "M": rows, "N": length, "S": step})
        )
        assert len(variants(k, M=rows, N=length, S=step)) == 1


@pytest.mark.parametrize("dtype", ["i8", "bf16", "f32", "i64"])
@pytest.mark.slow
def test_a_transpose_has_long_bursts_on_both_sides(dtype):
    k = kernel(f"(x: {dtype}[M, N]) -> (y: {dtype}[N, M])", "y = transpose(x)")
    for shape in ((1, 1), (16, 16), (150, 333), (3, 9001), (9001, 5), (1, 44087)):
        x = numbers(shape, dtype)
        np.testing.assert_array_equal(k(x), x.T)
    for rows, length in ((8192, 4096), (3, 2**23 + 1), (2**23 + 1, 3)):
        assert over_floor(k, M=rows, N=length) < 1.4
        assert ("Gather" if dtype == "i64" else "TransDataTo5HD") in instructions(k, M=rows, N=length)


@pytest.mark.parametrize(
    ("shape", "order", "expected"),
    [
        ((5, 7, 9, 11, 13), (4, 3, 2, 1, 0), "TransDataTo5HD"),  # several axes in each burst
        ((3, 9000, 6), (0, 2, 1), "TransDataTo5HD"),
        ((2000, 7, 7), (0, 2, 1), "Gather"),
        ((90, 200, 3), (1, 0, 2), "Gather"),
    ],
)
@pytest.mark.slow
def test_short_axes_share_a_burst(shape, order, expected):
    result = [shape[axis] for axis in order]
    k = kernel(f"(x: f16{list(shape)}) -> (y: f16{result})", f"y = transpose(x, {list(order)})")
    x = numbers(shape, "f16")
    np.testing.assert_array_equal(k(x), x.transpose(order))
    assert variants(k)[0].startswith("squares holding") and expected in instructions(k)


def test_transposes_fuse_with_arithmetic_and_reductions():
    k = kernel(
        "(x: f16[130, 200], z: f32[200, 130]) -> (y: f16[130, 200], top: f32[200])",
        "v = maximum(swapaxes(x, 0, -1), z); y = transpose(v); top = max(v, axis=1)",
    )
    x, z = numbers((130, 200), "f16"), numbers((200, 130))
    y, top = k(x, z)
    np.testing.assert_array_equal(y, np.maximum(x, z.T))
    np.testing.assert_array_equal(top, np.maximum(x.T, z).max(1))
    assert len(variants(k)) == 1 and "Gather" not in instructions(k)


@pytest.mark.parametrize(
    ("body", "launches"),
    [
        ("x[:, 3:] *= 2; y[:, :3] = x[:, :3]; y[:, 3:] = 1", 1),
        ("x[:, 30:] = x[:, :10] + 1; y[0] = 5; y[1:] = y[0] + 1", 1),
        ("x[::-1, :1] = x[:, 1:2]; y[:, ::2] = 1; y[:, 1::2] = 2", 1),
        ("x[:, 1:] = x[:, :-1]; y[:] = 0", 2),  # the old values are copied out first
        ("x[:, ::3] = 0; x[2:, 1:] += 1; y[...] = x", None),
    ],
)
def test_stores_to_slices_are_numpys(body, launches):
    expected = {"x": numbers((9, 40)), "y": np.empty((9, 40), np.float32)}
    exec(body, {}, expected)
    for backend in ("reference", "numpy"):
        k, x = kernel("(inout x: f32[9, 40]) -> (y: f32[9, 40])", body, backend), numbers((9, 40))
        np.testing.assert_array_equal(k(x), expected["y"])
        np.testing.assert_array_equal(x, expected["x"])
    assert launches in (None, len(k.profile().launches))


def test_a_store_to_a_slice_moves_only_that_slice():
    (launch,) = kernel("(inout x: f16[4096, 512])", "x[:, 448:] *= 2").profile().launches
    assert launch.memory.hbm_read == launch.memory.written == 4096 * 64 * 2


def test_the_floor_counts_the_elements_of_a_step_and_also_its_gaps():
    stepped = kernel("(x: f32[3000000]) -> (y: f32[1000000])", "y = x[::3]").profile()
    dense = kernel("(x: f32[1000000]) -> (y: f32[1000000])", "y = x").profile()
    assert stepped.floor_us == pytest.approx(dense.floor_us, rel=0.01)
    assert dense.floor_with_gaps_us == dense.floor_us
    assert stepped.floor_with_gaps_us - stepped.floor_us == pytest.approx(8e6 / 1.425e6, rel=0.05)


def test_halves_of_a_slice_cost_what_they_do_alone():
    body = "a = x[:, -64:-32]; b = x[:, -32:]; x[:, -64:-32] = a - b; x[:, -32:] = a + b"
    part, alone = (kernel(f"(inout x: f16[262144, {n}])", body).profile().time_us for n in (512, 64))
    assert part < 1.1 * alone


def test_slices_that_interleave_are_stored_together_whatever_the_extent():
    k = kernel("(x: f32[M, N]) -> (y: f32[M, N])", "y[:, ::2] = x[:, ::2] * 2; y[:, 1::2] = x[:, 1::2]")
    for shape in ((3, 1), (5, 301), (40, 64)):
        x = numbers(shape)
        np.testing.assert_array_equal(k(x), x * (2 - np.arange(shape[1]) % 2))
    (launch,) = k.profile(M=4096, N=4097).launches
    assert launch.memory.misaligned < launch.memory.written  # a burst for each element would be 128 times


def test_bits_stay_along_the_lanes_beside_a_transposed_store():
    k = kernel(
        "(x: f32[M, N], mask: u8[M, (N + 7) // 8]) -> (y: f32[M, N], z: f32[N, M])",
        "y = where(unpack_bits(mask, N), x, 0); z = transpose(x)",
    )
    x, kept = numbers((10, 1)), np.arange(10)[:, None] % 3 == 0
    y, z = k(x, np.packbits(kept, axis=1, bitorder="little"))
    assert np.array_equal(y, np.where(kept, x, 0)) and np.array_equal(z, x.T)


def test_columns_that_are_looked_up_can_be_reversed():
    k = kernel("(x: f32[M, N], i: i32[K]) -> (y: f32[K, M])", "y = transpose(x)[i][:, ::-1]")
    x, i = numbers((5, 7)), np.array([6, 0, 6], np.int32)
    np.testing.assert_array_equal(k(x, i), x.T[i][:, ::-1])


def test_the_pieces_of_a_transposed_sum_fit_beside_all_its_columns():
    k = kernel("(x: f32[N, H, 2*L]) -> (y: f32[L, H])", "y = transpose(sum(x[..., L:], axis=0))")
    x = numbers((39, 64, 18))
    assert variants(k, N=39, H=64, L=9) == ["streamed columns"]
    np.testing.assert_array_equal(k(x), x[..., 9:].sum(0).T)


def test_a_tile_that_was_sized_too_large_is_never_launched(monkeypatch):
    monkeypatch.setattr("ascdsl.passes.vec.allocate.restrict_tiles", lambda *_: None)
    with pytest.raises(ascdsl.AscError, match="would overflow the chip, which is a bug in ascdsl"):
        kernel("(x: f32[N], z: f32[N]) -> (y: f32[N])", "y = x + z").profile(N=2**28)


def test_an_inout_is_read_with_a_step_after_a_store_to_its_end():
    x = np.full(5, 7, np.float32)
    assert kernel("(inout x: f32[2*M + 1]) -> (y: f32[M + 1])", "x[1:] = 1.0; y = x[::2]")(x).tolist() == [
        7,
        1,
        1,
    ]


def test_an_empty_last_axis_leaves_nothing_to_launch():
    assert variants(kernel("(x: f32[M, N, H]) -> (y: f32[M, N, H])", "y = x[:, ::-1]"), M=3, N=20, H=0) == []


@pytest.mark.parametrize(("pitch", "reads_gaps"), [(1, False), (2, True), (3, True)])
def test_a_pad_of_short_rows_that_overlap_in_memory_fills_none_of_their_elements(pitch, reads_gaps):
    widths = [[0, 0], [1, 1], [2, 1]]
    k = kernel("(x: strided f32[60, 84, 2]) -> (y: f32[60, 86, 5])", f"y = pad(x, {widths}, value=200)")
    x = np.lib.stride_tricks.as_strided(numbers(60 * 300), (60, 84, 2), (4 * 300, 4 * pitch, 4))
    np.testing.assert_array_equal(k(x), np.pad(x, widths, constant_values=200))
    (variant,) = variants(k, x_stride0=300, x_stride1=pitch)
    assert variant.endswith("with gaps") == reads_gaps


def test_a_padded_i64_fits_beside_bits_and_a_transposed_store_of_bytes():
    k = kernel(
        "(x: bf16[K, M, N], i: i64[H], bits: u8[K, M, W]) -> (y: f32[K, M, H + 8], z: bool[M, H + 8, K])",
        "v = pad(x[..., i32(i) & 7], [[0, 0], [0, 0], [3, 5]])\n"
        "y = where(iota(H + 8) < K, v, 0)\n"
        "z = transpose(where(unpack_bits(bits, H + 8), v, 1) < 0.5, [1, 2, 0])",
    )
    x, i = numbers((2, 3, 8)), np.arange(312)
    y, z = k(x, i, np.full((2, 3, 40), 255, np.uint8))
    v = np.pad(x[..., i & 7], [[0, 0], [0, 0], [3, 5]])
    np.testing.assert_array_equal(y, np.where(np.arange(320) < 2, v, 0))
    np.testing.assert_array_equal(z, np.transpose(v < 0.5, [1, 2, 0]))
