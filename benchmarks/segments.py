"""Estimated times of kernels with loops over segments, beside the same work without the loop.

python benchmarks/segments.py [WORD ...]
"""

import sys
from collections.abc import Sequence
from pathlib import Path
from typing import Any, NamedTuple

from tables import print_table

import ascdsl

EXAMPLES = Path(__file__).parent.parent / "examples"
SOURCE = """
kernel scale(x: f16[M, N], w: f32[E, N], offsets: i32[E + 1]) -> (y: f16[M, N]) {
    for e, rows in segments(offsets) { y[rows] = x[rows] * w[e] }
}
kernel plain_scale(x: f16[M, N], w: f32[N]) -> (y: f16[M, N]) { y = x * w }

kernel column_sums(x: f32[M, N], offsets: i32[E + 1]) -> (y: f32[E, N]) {
    for e, rows in segments(offsets) { y[e] = sum(x[rows], axis=0) }
}
kernel plain_column_sums(x: f32[M, N]) -> (y: f32[N]) { y = sum(x, axis=0) }

kernel running_sums(x: f32[M, N], offsets: i32[E + 1]) -> (y: f32[M, N]) {
    for e, rows in segments(offsets) { y[rows] = cumsum(x[rows], axis=0) }
}
kernel plain_running_sums(x: f32[M, N]) -> (y: f32[M, N]) { y = cumsum(x, axis=0) }
"""
ROWS = 16384


class Case(NamedTuple):
    kernel: str
    segments: str
    arguments: dict[str, Any]
    offsets: Sequence[int] | None = None  # or else the rows are evenly divided
    plain: tuple[str, dict[str, Any]] | None = None  # the same rows as one tensor


def ragged(kernel: str) -> list[Case]:
    shape = {"M": ROWS, "N": 1024}
    plain = f"plain_{kernel}", shape
    return [
        Case(kernel, "1", shape | {"E": 1}, plain=plain),
        Case(kernel, "1,000 alike", shape | {"E": 1000}, plain=plain),
        Case(kernel, "999 of one row, 1 long", shape | {"E": 1000}, [*range(1000), ROWS], plain),
        Case(kernel, "each of one row", shape | {"E": ROWS}, plain=plain),
    ]


def live(rows: int) -> Case:
    common = {"T": "bf16", "H": 2048}
    arguments, plain = common | {"I": "i64", "M": 32768, "E": 32}, ("swiglu_quant", common | {"M": rows})
    return Case("live_swiglu_quant", f"{rows:,} live rows of 32,768", arguments, [0, rows], plain)


CASES = [
    *map(live, (256, 2048, 32768)),
    *(case for kernel in ("scale", "column_sums", "running_sums") for case in ragged(kernel)),
    *(
        Case(
            "causal_conv",
            f"{count} of {rows // count}",
            {"T": "bf16", "M": rows, "B": count, "D": 8192, "S": 512},
        )
        for count, rows in ((32, 32), (8, 4096))
    ),
    *(Case("check_drafts", f"{count} of 3", {"B": count, "K": 3, "N": 3 * count}) for count in (32, 256)),
]


def main(words: list[str]) -> None:
    kernels, rows = dict(ascdsl.loads(SOURCE)), []
    for file in ("swiglu", "live_rows", "causal_conv", "check_drafts"):
        kernels |= ascdsl.load(EXAMPLES / f"{file}.asc")
    for case in (case for case in CASES if not words or any(word in case.kernel for word in words)):
        report = kernels[case.kernel].profile(case.offsets, **case.arguments)
        time = report.time_us
        plain = time / kernels[case.plain[0]].profile(**case.plain[1]).time_us if case.plain else "-"
        rows.append((case.kernel, case.segments, time, time / report.floor_us, plain, len(report.launches)))
    print_table(["Kernel", "Segments", "Estimate us", "Over floor", "Over no loop", "Launches"], rows)


if __name__ == "__main__":
    main(sys.argv[1:])
