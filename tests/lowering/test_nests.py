"""Hand-written nest IR against plain NumPy, with every check on."""

from functools import cache
from pathlib import Path

import numpy as np
import pytest

import ascdsl

RNG = np.random.default_rng(0)
SHAPES = [(1, 1), (5, 7), (37, 300), (3, 2500)]


@cache
def kernel(name, backend="numpy"):
    return ascdsl.load(Path(__file__).with_name("nests.mlir"), backend)[name]


def integers(*shape):
    """As floats, whose sums are then exact in any order."""
    return RNG.integers(-9, 10, shape).astype(np.float32)


@pytest.mark.parametrize("shape", [*SHAPES, (0, 4)])
@pytest.mark.slow
def test_a_scan_runs_along_its_iterator(shape):
    x = integers(*shape)
    np.testing.assert_array_equal(kernel("running_sum")(x), x.cumsum(0))


@pytest.mark.parametrize("shape", SHAPES[:3])
@pytest.mark.slow
def test_a_scan_between_two_reductions(shape):
    x = integers(*shape)
    expected = np.maximum.accumulate(x - x.min(1, keepdims=True), 1).sum(1)
    np.testing.assert_array_equal(kernel("peaks_over_mean")(x), expected)


@pytest.mark.parametrize("backend", ["numpy", "cpu"])
@pytest.mark.parametrize(("steps", "channels"), SHAPES)
@pytest.mark.slow
def test_a_carried_state_stays_on_chip(backend, steps, channels):
    a, u, state = np.sign(integers(steps, channels)), integers(steps, 4, channels), integers(4, channels)
    y = kernel("recurrence", backend)(a, u, state)
    for t in range(steps):
        state = state * a[t] + u[t]
        np.testing.assert_array_equal(y[t], state.sum(0))
    assert kernel("recurrence").profile(T=steps, N=channels).workspace_bytes == 0


@pytest.mark.parametrize("backend", ["numpy", "cpu"])
@pytest.mark.parametrize(("count", "width"), SHAPES)
def test_a_combining_store_counts_every_repeated_index(backend, count, width):
    table, rows, index = integers(3, width), integers(count, width), RNG.integers(-1, 4, count, np.int32)
    expected, inside = table.copy(), (index >= 0) & (index < 3)
    np.add.at(expected, index[inside], rows[inside])
    kernel("add_rows", backend)(table, index, rows)
    np.testing.assert_array_equal(table, expected)


@pytest.mark.parametrize("shape", [*SHAPES, (9000, 128), (0, 4)])
def test_a_combining_store_reduces_what_its_address_lacks(shape):
    x, peaks = integers(*shape), integers(shape[1]) + 5
    expected = np.vstack([x, peaks]).max(0)
    kernel("raise_to_column_peaks")(peaks, x)
    np.testing.assert_array_equal(peaks, expected)


@pytest.mark.parametrize("shape", [*SHAPES, (2, 40001)])
def test_masks_keep_loads_inside_their_rows(shape):
    x = integers(*shape)
    padded = np.pad(x, ((0, 0), (1, 1)), constant_values=7)
    np.testing.assert_array_equal(kernel("neighbours")(x), padded[:, :-2] + x + padded[:, 2:])


@pytest.mark.parametrize(
    ("shape", "variant"),
    [((37, 512), "rows"), ((48, 40000), "streamed rows"), ((2, 900001), "rows across cores")],
)
def test_a_fold_of_ones_own_runs_in_every_variant(shape, variant):
    x = RNG.normal(size=shape).astype(np.float32)
    np.testing.assert_array_equal(kernel("spread")(x), np.ptp(x, axis=1))
    assert kernel("spread").profile(M=shape[0], N=shape[1]).launches[0].tasks[0].variant == variant


@pytest.mark.parametrize("shape", SHAPES)
def test_nests_run_in_the_order_that_their_loads_need(shape):
    x = integers(*shape)
    np.testing.assert_array_equal(kernel("two_nests")(x), 2 * x.sum(0))
