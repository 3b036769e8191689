"""Estimated times of look-ups, scatters and row stores, each beside what bounds it.

    python benchmarks/indexing.py [WORD ...]

The bound is the floor, or else a launch of all cores that run only Gather, or only the scalar loop.
"""

import sys
from pathlib import Path

from tables import print_table, tiling

import ascdsl
from ascdsl.profile import Report

EXAMPLES = Path(__file__).parent.parent / "examples"
SOURCE = """
kernel look_up<T: float>(t: T[V], i: i32[N]) -> (y: T[N]) { y = t[i] }
kernel look_up_i64(t: i64[V], i: i64[N]) -> (y: i64[N]) { y = t[i] }
kernel look_up_pairs(t: i32[R, V], i: i32[N], j: i32[N]) -> (y: i32[N]) { y = t[i, j] }
kernel along_rows<T: float>(x: T[B, V], i: i32[B, N]) -> (y: T[B, N]) { y = take_along_axis(x, i, axis=1) }
kernel along_columns<T: float>(x: T[V, B], i: i32[N, B]) -> (y: T[N, B]) { y = take_along_axis(x, i, axis=0) }
kernel replace<T: float>(x: T[B, V], i: i32[B, N], v: T[B, N]) -> (y: T[B, V]) {
    y = scatter(x, i, v, axis=1)
}
kernel add<T: float>(x: T[B, V], i: i32[B, N], v: T[B, N]) -> (y: T[B, V]) {
    y = scatter(x, i, v, axis=1, reduce=sum)
}
kernel add_in_place(inout c: f32[V], i: i32[N], v: f32[N]) { c[i] += v }
kernel segment_sum<T: float>(v: T[N, D], i: i32[N], V: dim) -> (y: T[V, D]) {
    y = scatter(zeros([V, D]), i[:, None], v, axis=0, reduce=sum)
}
"""
M = 2**20
# A kernel, its arguments, and how many elements Gather takes, or the scalar loop replaces or combines.
CASES: list[tuple[str, dict[str, int | str], dict[str, int]]] = [
    ("look_up", {"T": "f32", "V": 256, "N": 16 * M}, {"gathered": 16 * M}),
    ("look_up", {"T": "f16", "V": 8192, "N": M}, {"gathered": M}),
    ("look_up", {"T": "f32", "V": 151936, "N": M}, {"gathered": M}),
    ("look_up_i64", {"V": 4096, "N": M}, {"gathered": 2 * M}),
    ("look_up_pairs", {"R": 32, "V": 256, "N": M}, {"gathered": M}),
    ("along_rows", {"T": "bf16", "B": 4096, "V": 4096, "N": 2048}, {"gathered": 8 * M}),
    ("along_rows", {"T": "f32", "B": 16384, "V": 64, "N": 64}, {"gathered": M}),
    ("along_rows", {"T": "bf16", "B": 256, "V": 151936, "N": 20}, {"gathered": 5120}),
    ("along_columns", {"T": "bf16", "B": 4096, "V": 4096, "N": 2048}, {"gathered": 8 * M}),
    ("replace", {"T": "bf16", "B": 1024, "V": 1024, "N": 1024}, {"replaced": M}),
    ("add", {"T": "f32", "B": 2048, "V": 4096, "N": 4096}, {"combined": 8 * M}),
    ("add", {"T": "f32", "B": 65536, "V": 16, "N": 16}, {"combined": M}),
    ("add_in_place", {"V": 4096, "N": M}, {"combined": M}),
    ("add_in_place", {"V": M, "N": M}, {"combined": M}),
    ("token_histogram", {"B": 32, "L": 4096, "V": 151936}, {"combined": 32 * 4096}),
    ("count_tokens", {"R": 32, "B": 32, "L": 4096, "V": 151936}, {"combined": 32 * 4096}),
    *(("embedding_backward", {"T": "bf16", "B": n, "V": 151936, "D": 4096}, {}) for n in (256, 4096, 16384)),
    ("segment_sum", {"T": "bf16", "N": 4096, "V": 4096, "D": 4096}, {}),
    ("segment_sum", {"T": "f32", "N": 1024, "V": 1024, "D": 1024}, {}),
    ("segment_sum", {"T": "f32", "N": 4097, "V": 4097, "D": 511}, {}),
    ("segment_sum", {"T": "f16", "N": 65536, "V": 512, "D": 1024}, {}),
    *(
        ("kv_cache_write", {"T": "bf16", "M": n, "S": 2**18, "H": 8, "D": 128}, {})
        for n in (32, 4096, 16384, 131072)
    ),
]


def bound_us(report: Report, gathered: int = 0, replaced: int = 0, combined: int = 0) -> float:
    chip = report.kernel.chip
    costs, gather = chip.costs, chip.instructions["Gather"].rate[0] / chip.geometry.lanes()
    cycles = (
        gather * gathered + costs.update_cycles * (replaced + combined) + costs.scalar_read_cycles * combined
    )
    launch_us = costs.launch_us + costs.launch_us_per_core * chip.cores
    return max(report.floor_us, bool(cycles) * launch_us + cycles / chip.cores / chip.clock_mhz)


def main(words: list[str]) -> None:
    kernels = dict(ascdsl.loads(SOURCE))
    for name in ("token_histogram", "embedding", "kv_cache"):
        kernels |= ascdsl.load(EXAMPLES / f"{name}.asc")
    rows = []
    for name, given, work in CASES:
        if not words or any(word in name for word in words):
            report, text = kernels[name].profile(**given), " ".join(f"{k}={v}" for k, v in given.items())
            time, bound = report.time_us, bound_us(report, **work)
            rows.append((name, text, time, time / report.floor_us, time / bound, tiling(report)))
    print_table(["Kernel", "Arguments", "Estimate us", "Over floor", "Over bound", "Tiling"], rows)


if __name__ == "__main__":
    main(sys.argv[1:])
