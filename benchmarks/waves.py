"""The largest errors of `sin` and `cos` on the `cpu` backend, for f32 from 2^-4 to 2^24 of random sign."""

import argparse
import sys
from collections.abc import Sequence

import numpy as np

import ascdsl

SOURCE = "kernel waves(x: f32[N]) -> (s: f32[N], c: f32[N]) { s = sin(x); c = cos(x) }"
PROMISED = 1e-6
CHUNK = 1 << 22


def main(words: Sequence[str] | None = None) -> int:
    parser = argparse.ArgumentParser(description=__doc__)
    parser.add_argument("--step", type=int, default=1, help="take only one float in so many")
    step = parser.parse_args(words).step
    kernel, random = ascdsl.loads(SOURCE, backend="cpu")["waves"], np.random.default_rng(0)
    first, last = np.array([2**-4, 2**24], np.float32).view(np.int32).tolist()
    worst, count = np.zeros(2), 0
    for start in range(first, last + 1, CHUNK * step):
        x = np.arange(start, min(start + CHUNK * step, last + 1), step, np.int32).view(np.float32)
        x[random.integers(2, size=x.size, dtype=bool)] *= -1
        true = np.sin(x, dtype=np.float64), np.cos(x, dtype=np.float64)
        errors = [np.abs(ours - each).max() for ours, each in zip(kernel(x), true, strict=True)]
        worst, count = np.maximum(worst, errors), count + x.size
    print(f"{count:,} arguments: sin is off by at most {worst[0]:.2e}, and cos by {worst[1]:.2e}")
    return not worst.max() <= PROMISED


if __name__ == "__main__":
    sys.exit(main())
