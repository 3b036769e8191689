"""The `numpy` backend, all checks on, against plain NumPy on f32 softmax: CPU time and peak memory."""

import time
import tracemalloc
from collections.abc import Callable
from functools import partial
from pathlib import Path

import numpy as np
from tables import print_table, shape_text

import ascdsl

SOFTMAX = Path(__file__).parents[1] / "examples" / "softmax.asc"
# Each shape, and the most times slower than plain NumPy that it may be.
SHAPES = {
    (4096, 4096): 5,
    (4099, 4093): 8,
    (8191, 2049): 8,
    (160001, 100): 8,
    (1000003, 7): 8,
    (107, 151937): 8,
}
MOST_MEMORY = 3  # times the tensors'


def plain(x: np.ndarray) -> np.ndarray:
    exps = np.exp(x - x.max(axis=-1, keepdims=True))
    return exps / exps.sum(axis=-1, keepdims=True)


def best_seconds(work: Callable[[], object]) -> float:
    times = []
    for _ in range(5):
        start = time.process_time()
        work()
        times.append(time.process_time() - start)
    return min(times)


def peak_bytes(work: Callable[[], object]) -> int:
    tracemalloc.start()
    work()
    peak = tracemalloc.get_traced_memory()[1]
    tracemalloc.stop()
    return peak


def main() -> None:
    kernel, rows, missed = ascdsl.load(SOFTMAX)["softmax"], [], []
    for shape, limit in SHAPES.items():
        x = np.random.default_rng(0).standard_normal(shape, np.float32)
        np.testing.assert_allclose(kernel(x), plain(x), rtol=1e-5)
        ours, theirs = best_seconds(partial(kernel, x)), best_seconds(partial(plain, x))
        memory = (x.nbytes + peak_bytes(partial(kernel, x))) / (2 * x.nbytes)
        rows.append((shape_text(shape), round(1e3 * theirs), round(1e3 * ours), ours / theirs, limit, memory))
        if ours > limit * theirs or memory > MOST_MEMORY:
            missed.append(shape_text(shape))
    print_table(("Shape", "NumPy ms", "Backend ms", "Ratio", "Limit", "Memory / tensors"), rows)
    small = [(1, 7), (49, 100), (12, 2049)]
    times = [1e3 * best_seconds(partial(kernel, np.ones(shape, np.float32))) for shape in small]
    print_table(("Shape", "Backend ms"), zip(map(shape_text, small), times, strict=True))
    if missed:
        raise SystemExit(f"over the limit: {', '.join(missed)}")


if __name__ == "__main__":
    main()
