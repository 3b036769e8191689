"""Softmaxes between two products, against attention in plain NumPy, one head and request at a time."""

from itertools import pairwise
from pathlib import Path

import numpy as np
import pytest

import ascdsl

KERNELS = ascdsl.load(Path(__file__).parents[1] / "attention.asc", backend="numpy", cores=6)
HEADS, GROUP, WIDTH = 2, 3, 24


def draw(*shape):
    return np.random.default_rng(shape).normal(size=shape).astype(np.float16)


def assert_attends(y, q, k, v):
    """Causally, from the last positions. Rounding the weights and the result costs 2^-11 each."""
    q, k, v = (x.astype(np.float64) for x in (q, k, v))
    for position, head in np.ndindex(q.shape[:2]):
        keys, values = (x[: len(k) - len(q) + position + 1, head // GROUP] for x in (k, v))
        weights = np.exp(keys @ q[position, head] / np.sqrt(WIDTH))
        weights /= weights.sum()
        assert (np.abs(y[position, head] - weights @ values) <= 2**-10 * weights @ np.abs(values)).all()


@pytest.mark.parametrize(("queries", "keys"), [(1, 1), (19, 19), (3, 300)])
@pytest.mark.slow
def test_causal_attention(queries, keys):
    q, (k, v) = draw(2, queries, HEADS * GROUP, WIDTH), draw(2, 2, keys, HEADS, WIDTH)
    for request in zip(KERNELS["causal_attention"](q, k, v), q, k, v, strict=True):
        assert_attends(*request)


def test_ragged_prefill():
    q, (k, v), starts = draw(60, HEADS * GROUP, WIDTH), draw(2, 60, HEADS, WIDTH), [0, 1, 1, 40, 57]
    y = KERNELS["ragged_prefill"](q, k, v, np.int32(starts))
    for start, end in pairwise(starts):
        assert_attends(*(x[start:end] for x in (y, q, k, v)))
    assert not y[57:].any()


@pytest.mark.slow
def test_paged_decode():
    q, (k, v) = draw(3, HEADS * GROUP, WIDTH), draw(2, 7, 16, HEADS, WIDTH)
    table, lengths = np.int32([[5, 0, 3], [6, -1, -1], [1, 4, -1]]), np.int32([48, 1, 21])
    y = KERNELS["paged_decode"](q, k, v, table, lengths)
    for r, length in enumerate(lengths):
        assert_attends(y[r, None], q[r, None], *(np.concatenate(x[table[r]])[:length] for x in (k, v)))
