"""Estimated times of sorts and top-k, for rows of distinct elements in random order.

    python benchmarks/sorting.py [WORD ...]

"Cycles a key" is the whole estimate on all cores, over the number of elements that are sorted or searched.
"""

import math
import sys
from pathlib import Path

from tables import print_table

import ascdsl

EXAMPLES = Path(__file__).parent.parent / "examples"
SOURCE = """
kernel top<T: float | i32 | i64>(x: T[M, N], K: dim) -> (v: T[M, K], i: i32[M, K]) { v, i = topk(x, K) }
kernel top_down<T: float>(x: T[N, M], K: dim) -> (v: T[K, M], i: i32[K, M]) { v, i = topk(x, K, axis=0) }
kernel sort_rows<T: float | i32 | i64>(x: T[M, N]) -> (y: T[M, N]) { y = sort(x) }
kernel argsort_rows<T: float | i32>(x: T[M, N]) -> (i: i32[M, N]) { i = argsort(x) }
"""
VOCABULARY = 151936
CASES: list[tuple[str, dict[str, int | str | None]]] = [
    *(("top", {"T": "f32", "M": 4800, "N": 1024, "K": k}) for k in (8, 1000)),
    ("top", {"T": "bf16", "M": 4096, "N": 4096, "K": 64}),
    ("top", {"T": "i64", "M": 4096, "N": 8192, "K": 512}),
    *(("top", {"T": "bf16", "M": m, "N": VOCABULARY, "K": 50}) for m in (1, 32, 256)),
    ("top", {"T": "f16", "M": 1, "N": 2**20, "K": 10}),
    ("top_down", {"T": "f16", "M": 4096, "N": 1024, "K": 8}),
    *(("sort_rows", {"T": "f32", "M": m, "N": n}) for m, n in ((65536, 32), (4096, 2048), (256, 16384))),
    *(("sort_rows", {"T": "f32", "M": m, "N": n}) for m, n in ((32, VOCABULARY), (1, 2**20))),
    ("argsort_rows", {"T": "i32", "M": 1, "N": 32768}),
    *(("moe_router", {"T": "bf16", "M": m, "E": 256, "K": 8, "bias": None}) for m in (32, 4096)),
    ("moe_router", {"T": "bf16", "M": 4096, "E": 256, "K": 8, "gated": True}),
    *(
        ("top_k_top_p", {"T": t, "M": 32, "V": VOCABULARY, "K": k})
        for t in ("bf16", "f32")
        for k in (50, 1024)
    ),
    *(("top_k_top_p", {"T": "f32", "M": m, "V": VOCABULARY, "K": 1024}) for m in (1, 256)),
]


def main(words: list[str]) -> None:
    kernels = dict(ascdsl.loads(SOURCE))
    for name in ("moe_router", "sampling"):
        kernels |= ascdsl.load(EXAMPLES / f"{name}.asc")
    rows = []
    for name, given in CASES:
        if not words or any(word in name for word in words):
            report, text = kernels[name].profile(**given), " ".join(f"{k}={v}" for k, v in given.items())
            keys = math.prod(n for key, n in given.items() if key in "MNEV" and isinstance(n, int))
            time, chip = report.time_us, report.kernel.chip
            cycles = time * chip.clock_mhz * chip.cores / keys
            rows.append((name, text, time, time / report.floor_us, cycles, len(report.launches)))
    print_table(["Kernel", "Arguments", "Estimate us", "Over floor", "Cycles a key", "Launches"], rows)


if __name__ == "__main__":
    main(sys.argv[1:])
