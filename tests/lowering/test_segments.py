"""Loops over segments against plain NumPy loops, with every check on."""

from functools import cache
from itertools import pairwise

import numpy as np
import pytest

import ascdsl

RNG = np.random.default_rng(0)
SOURCE = """
kernel scaled(x: f32[M, 24], w: f32[E, 24], o: i64[E + 1], inout z: f32[M]) -> (y: f32[M, 24]) {
    for e, rows in segments(o) {
        y[rows] = x[rows] * w[e] + iota(len(rows))[:, None]
        z[rows] += max(x[rows], axis=1)
    }
}
kernel pooled(x: f32[M, 256], o: i32[E + 1]) -> (total: f32[E, 256], so_far: f32[M, 256]) {
    for e, rows in segments(o) {
        total[e] = sum(x[rows], axis=0)
        so_far[rows] = cumsum(x[rows], axis=0)
    }
}
kernel statistics(x: f32[40], o: i32[6]) -> (top: f32[5], at: i32[5], average: f32[5], spread: f32[40]) {
    for e, rows in segments(o) {
        top[e], at[e], average[e] = max(x[rows]), argmax(x[rows]), mean(x[rows])
        spread[rows] = (x[rows] - sum(x)) / sqrt(len(rows)) + e
    }
}
kernel last_rows(x: i64[30, 3], o: i32[6], slot: i64[5], inout state: i64[4, 2, 3]) {
    for e, rows in segments(o) {
        state[slot[e]] = concat([state[slot[e]], x[rows]])[len(rows):]
    }
}
kernel looked_up(t: f32[8], i: i32[3, 20], o: i32[4]) -> (y: f32[3, 20]) {
    for e, rows in segments(o) { y[:, rows] = t[i & 7][:, rows] + e }
}
kernel moved(x: f16[30, 5], o: i32[4], first: i64[3]) -> (y: f16[30, 5]) {
    for e, rows in segments(o) {
        y[rows] = take(x, i32(first[e]) + iota(len(rows)), fill=7)
    }
}
"""


@cache
def kernel(name, backend="numpy"):
    return ascdsl.loads(SOURCE, backend, cores=None if name == "pooled" else 4)[name]


def slices(offsets, rows):
    return [slice(*ends) for ends in pairwise(np.maximum.accumulate(offsets).clip(0, rows))]


def whole_numbers(*shape):
    return RNG.integers(-9, 10, shape).astype(np.float32)


@pytest.mark.parametrize("backend", ["reference", "tiles", "numpy"])
@pytest.mark.parametrize(
    ("rows", "offsets"),
    [
        (900, [0, 1, 1, 1, 850, 900]),
        (50, [7, 9, 20]),
        (50, [-5, 30, 10, 2**40, 3, -(2**40)]),
        (50, [20]),
        (0, [0, 4]),
        (120, list(range(0, 120, 2))),
    ],
    ids=["uneven", "inside", "bad", "no segments", "no rows", "many"],
)
def test_each_row_is_in_one_segment_or_in_none(backend, rows, offsets):
    x, w, z = whole_numbers(rows, 24), whole_numbers(len(offsets) - 1, 24), whole_numbers(rows)
    y, updated = np.zeros_like(x), z.copy()
    for e, own in enumerate(slices(offsets, rows)):
        y[own] = x[own] * w[e] + np.arange(len(x[own]))[:, None]
        updated[own] += x[own].max(1)
    np.testing.assert_array_equal(kernel("scaled", backend)(x, w, np.array(offsets), z), y)
    np.testing.assert_array_equal(z, updated)


@pytest.mark.parametrize(
    ("rows", "offsets", "launches"), [(60, [1, 1, 9, 58], 2), (8200, [0, 5, 5, 5000, 5003, 8190], 3)]
)
def test_cores_share_a_long_segment_that_is_reduced_or_scanned(rows, offsets, launches):
    x, own = whole_numbers(rows, 256), slices(offsets, rows)
    total, so_far = kernel("pooled")(x, np.array(offsets, np.int32))
    np.testing.assert_array_equal(total, [x[each].sum(0) for each in own])
    expected = np.zeros_like(x)
    for each in own:
        expected[each] = x[each].cumsum(0)
    np.testing.assert_array_equal(so_far, expected)
    assert len(kernel("pooled").profile(M=rows, E=len(own)).launches) == launches


def test_an_empty_segment_has_a_maximum_of_zero_and_a_mean_of_nan():
    x, offsets = whole_numbers(40) - 20, np.array([0, 0, 16, 16, 20, 36], np.int32)
    top, at, average, spread = kernel("statistics")(x, offsets)
    parts = [x[each] for each in slices(offsets, 40)]
    np.testing.assert_array_equal(top, [part.max() if len(part) else 0 for part in parts])
    np.testing.assert_array_equal(at, [part.argmax() if len(part) else 0 for part in parts])
    np.testing.assert_array_equal(average, [part.mean() if len(part) else np.nan for part in parts])
    spreads = [(part - x.sum()) / np.sqrt(len(part)) + e for e, part in enumerate(parts)]
    np.testing.assert_array_equal(spread, np.concatenate([*spreads, np.zeros(4)]))


def test_every_segment_reads_the_old_state_and_the_last_store_wins():
    x, state = (RNG.integers(-(2**62), 2**62, shape) for shape in ((30, 3), (4, 2, 3)))
    offsets, slot, expected = (
        np.array([0, 9, 10, 10, 11, 30], np.int32),
        np.array([3, 0, 1, 3, -1]),
        state.copy(),
    )
    for e, own in enumerate(slices(offsets, 30)[:-1]):
        expected[slot[e]] = np.concatenate([state[slot[e]], x[own]])[-2:]
    kernel("last_rows")(x, offsets, slot, state)
    np.testing.assert_array_equal(state, expected)


@pytest.mark.parametrize(
    ("written", "part"),
    [
        (":minimum(len(rows), 3)", lambda rows: rows[:3]),
        (":len(rows) // 2", lambda rows: rows[: len(rows) // 2]),
        ("::K", lambda rows: rows[::3]),
    ],
)
def test_a_slice_that_every_segment_has(written, part):
    loop = f"for e, rows in segments(o) {{ y[e] = sum(x[rows][{written}]) }}"
    module = ascdsl.loads(f"kernel k(x: f32[M], o: i32[4], K: dim) -> (y: f32[3]) {{ {loop} }}", "reference")
    x, offsets = whole_numbers(12), np.array([0, 0, 2, 12], np.int32)
    expected = [part(x[own]).sum() for own in slices(offsets, 12)]
    np.testing.assert_array_equal(module["k"](x, offsets, K=3), expected)


def test_a_distinct_index_is_not_searched_for_repeats():
    distinct = ascdsl.loads(SOURCE.replace("slot: i64", "slot: distinct i64"))["last_rows"]
    assert "last_of" in kernel("last_rows").ir("nest")
    assert "last_of" not in distinct.ir("nest")


def test_a_run_of_rows_is_one_copy_that_stays_within_its_table():
    x, first = whole_numbers(30, 5).astype(np.float16), np.array([-2, 2**40, 24])
    padded = np.pad(x, [(2, 4), (0, 0)], constant_values=7)
    expected = np.concatenate([padded[:10], np.full((10, 5), 7), padded[26:]])
    np.testing.assert_array_equal(kernel("moved")(x, np.array([0, 10, 20, 30], np.int32), first), expected)
    assert "indexed=true" not in kernel("moved").ir("vec")


def test_a_computed_index_may_be_sliced_along_its_last_axis():
    t, i = whole_numbers(8), RNG.integers(-50, 50, (3, 20), np.int32)
    y = kernel("looked_up")(t, i, np.array([0, 3, 3, 20], np.int32))
    np.testing.assert_array_equal(y, t[i & 7] + np.repeat([0, 2], [3, 17]))


def test_the_estimate_follows_the_rows_and_not_where_the_segments_end():
    profile, rows = kernel("pooled").profile, 65536
    even = profile(M=rows, E=100)
    assert even.time_us < 2 * even.floor_us
    assert profile([*range(100), rows], M=rows, E=100).time_us < 1.5 * even.time_us
    assert profile([*range(101)], M=rows, E=100).time_us < even.time_us
    with pytest.raises(
        ascdsl.AscError, match="2 offsets were given, but with these extents 'pooled' takes 101"
    ):
        profile([0, 9], M=rows, E=100)


def test_the_command_takes_offsets_as_numbers_or_as_a_file(cli, tmp_path):
    source = "kernel k(inout x: f32[8192, 64], o: i32[2]) { for _, rows in segments(o) { x[rows] += 1 } }"
    (file := tmp_path / "k.asc").write_text(source)
    np.save(saved := tmp_path / "o.npy", [0, 16])
    given = (["--offsets", "0,16"], ["--offsets", saved], [])
    listed, filed, even = (cli("profile", file, *words).stdout for words in given)
    assert listed == filed != even
    assert "4.0 KiB written" in listed


@pytest.mark.parametrize(
    ("body", "place", "message"),
    [
        ("y = x[rows]", "y =", "each must store to a part of its own: y[rows], y[e] or y[index[e]]"),
        ("c[0] = sum(x[rows], axis=0)", "c[0]", "each must store to a part of its own"),
        ("y[rows] = x[rows]; t = t + 1", "t =", "'t' cannot pass from one to the next; use a new name"),
        ("h = x[rows]", "for", "this loop stores nothing; assign a part of an output, as in y[rows] = ..."),
        ("c[e] = len(rows)", "for", "'rows' slices no tensor, so no axis bounds the offsets"),
        ("y[rows] = x[rows] + c[rows]", "[rows] ", "has sliced an axis of extent M, and this one has E"),
        ("y[rows] = x[rows][rows]", "[rows] ", "counts the rows of the whole axis"),
        ("c[e] = x[rows][-1]", "[-1]", "may not hold in every segment; one may be empty or have all rows"),
        ("c[o[e]] += x[rows][None]", "c[", "if no index repeats, write c[i] = c[i] + v"),
        ("c[o[e] + iota(len(rows))] = x[rows]", "c[", "store many rows after the loop"),
        ("y[rows] = scatter(x[rows], i32(x[rows]), 1, axis=1)", "y[", "scatter cannot run in a loop"),
        (
            "y[rows] = cummax(i64(x[rows]))",
            "y[",
            "a running extreme of i64 cannot run over segments; cast to",
        ),
        ("y[rows] = pad(x[rows], [[0, 0], [1, 0]], value=e)[:, 1:]", "y[", "must be the same for all"),
        ("c[e] = sum(x[rows]) + sum(zeros([maximum(i32(e / 2), 0)]))", "c[", "use // and %"),
        ("y[rows] = x[rows]; c[e] = sum(y)", "y)", "only what it has stored can be read"),
        ("y[rows] = x[rows] }; c = sum(y); if true {", "y)", "cannot be read after it"),
        ("for f, part in segments(o) { y[part] = 0 }", "for f", "cannot hold another"),
    ],
)
def test_a_mistake_has_a_place_and_a_fix(body, place, message):
    line = f"for e, rows in segments(o) {{ {body} }}"
    source = (
        f"kernel k(x: f32[M, 8], o: i32[E + 1], inout c: f32[E, 8]) -> (y: f32[M, 8]) {{ t = 0\n{line}\n}}"
    )
    with pytest.raises(ascdsl.AscError) as raised:
        ascdsl.loads(source)["k"].ir("tensor")
    assert message in raised.value.message
    assert line[raised.value.place.column - 1 :].startswith(place)


@pytest.mark.parametrize(
    ("loop", "message"),
    [
        ("for rows in segments(o) { y[rows] = 0 }", "write for e, rows in segments(offsets)"),
        ("for e, x in segments(o) { y[x] = 0 }", "'x' is already in use"),
        (
            "for e, rows in segments(o[0]) { y[rows] = 0 }",
            "for the first n rows, write segments(stack([0, n]))",
        ),
        (
            "for e, rows in segments(o) { y[rows] = transpose(reshape(x[rows], [8, len(rows)])) }",
            "the distance between two elements depends on the segment; in a reshape, keep len(rows) in front",
        ),
    ],
)
def test_a_loop_that_cannot_be_compiled(loop, message):
    source = f"kernel k(x: f32[M, 8], o: i32[E + 1]) -> (y: f32[M, 8]) {{\n{loop}\n}}"
    with pytest.raises(ascdsl.AscError) as raised:
        ascdsl.loads(source)["k"].ir("tile")
    assert message in raised.value.message
    assert raised.value.place.line == 2
