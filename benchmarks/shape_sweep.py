"""Estimated time over the floor across row lengths, and what one more row or column can cost.

    python benchmarks/shape_sweep.py [--plot docs/shape-sweep.svg]

The sweep is of f32 softmax and layer norm on 16M elements, along the last axis and along the middle one of
three. The steps are tried at round extents and wherever the tiling function changes variant.
"""

import argparse
import math
from collections.abc import Iterator, Sequence
from functools import cache
from itertools import pairwise
from pathlib import Path
from statistics import geometric_mean
from typing import NamedTuple

from tables import plot, print_table, shape_text, tiling

import ascdsl
from ascdsl.backends.program import TilingFunction
from ascdsl.profile import Report

SOURCE = """
kernel softmax_last<T: float>(x: T[M, N]) -> (y: T[M, N]) { y = softmax(x, axis=-1) }
kernel softmax_middle<T: float>(x: T[M, N, A]) -> (y: T[M, N, A]) { y = softmax(x, axis=1) }
kernel layer_norm_last<T: float>(x: T[M, N], gamma: T[N], beta: T[N]) -> (y: T[M, N]) {
    y = layer_norm(x, gamma=gamma, beta=beta)
}
kernel layer_norm_middle<T: float>(x: T[M, N, A], gamma: T[N], beta: T[N]) -> (y: T[M, N, A]) {
    centred = x - mean(x, axis=1, keepdims=true)
    y = centred * rsqrt(var(x, axis=1, keepdims=true) + 1e-5) * gamma[:, None] + beta[:, None]
}
kernel bias_gelu<T: float>(x: T[M, N], bias: T[N]) -> (y: T[M, N]) { y = gelu(x + bias) }
kernel swiglu<T: float>(x: T[M, 2*N]) -> (y: T[M, N]) { y = silu(x[:, :N]) * x[:, N:] }
kernel column_sum<T: float>(x: T[M, N]) -> (y: T[N]) { y = sum(x, axis=0) }
"""
ELEMENTS = 1 << 24
ODD_LENGTHS = (3, 5, 7, 13, 25, 49, 101, 197, 385, 769, 1537, 2049, 4099, 8193, 16385, 50257, 151937, 1000003)
LENGTHS = sorted({*(2**power for power in range(1, 21)), *ODD_LENGTHS})
STEPPED = ("softmax_last", "layer_norm_last", "bias_gelu", "swiglu", "column_sum")
ROUND_EXTENTS = (64, 96, 128, 256, 512, 1024, 2048, 4096, 8192, 16384, 32768, 65536)


class Point(NamedTuple):
    kernel: str
    shape: tuple[int, ...]
    report: Report

    @property
    def over_floor(self) -> float:
        return self.report.time_us / self.report.floor_us


def estimate(kernel: ascdsl.Kernel, dtype: str, shape: tuple[int, ...]) -> Point:
    return Point(kernel.name, shape, kernel.profile(T=dtype, **dict(zip("MNA", shape, strict=False))))


def sweep(module: ascdsl.Module, operation: str) -> Iterator[Point]:
    for length in LENGTHS:
        rest = ELEMENTS // length
        # The other two axes share the rest evenly. The last is odd where the length is.
        after = math.isqrt(rest) | 1 if length % 2 else 1 << rest.bit_length() // 2
        yield estimate(module[f"{operation}_last"], "f32", (rest, length))
        yield estimate(module[f"{operation}_middle"], "f32", (round(rest / after), length, after))


def steps(kernel: ascdsl.Kernel, dtype: str) -> Iterator[tuple[Point, Point]]:
    """Pairs of shapes of over 1M elements that differ by one row or one column."""
    host = TilingFunction(kernel.variant({"T": dtype}).lowered())

    @cache
    def variant(shape: tuple[int, ...]) -> list[object]:
        return [run.task for run in host(dict(zip("MN", shape, strict=True))).runs]

    for elements in (1_050_000, 20_000_000):
        for axis in (0, 1):

            def shape(
                extent: int, other: int = 0, axis: int = axis, elements: int = elements
            ) -> tuple[int, ...]:
                return (extent, other or max(64, -(-elements // extent)))[:: -1 if axis else 1]

            extents = set(ROUND_EXTENTS if axis else ROUND_EXTENTS[:4])
            for low, high in pairwise(ROUND_EXTENTS):
                if variant(shape(low)) != variant(shape(high)):
                    while high - low > 1:
                        middle = (low + high) // 2
                        low, high = (
                            (middle, high) if variant(shape(middle)) == variant(shape(low)) else (low, middle)
                        )
                    extents.add(low)
            for extent in sorted(extents):
                before = shape(extent)
                yield (
                    estimate(kernel, dtype, before),
                    estimate(kernel, dtype, shape(extent + 1, before[1 - axis])),
                )


def save_plot(points: Sequence[Point], path: Path) -> None:
    with plot(path, columns=2) as panels:
        for axes, operation in zip(panels, ("softmax", "layer_norm"), strict=True):
            for axis, colour in (("last", "#3b75af"), ("middle", "#e8872b")):
                for odd, style, label in ((0, "o-", "powers of two"), (1, "x:", "odd lengths")):
                    series = [
                        p for p in points if p.kernel == f"{operation}_{axis}" and p.shape[1] % 2 == odd
                    ]
                    lengths, ratios = [p.shape[1] for p in series], [p.over_floor for p in series]
                    axes.plot(
                        lengths, ratios, style, color=colour, markersize=3.5, label=f"{axis} axis, {label}"
                    )
            axes.set_xscale("log", base=2)
            axes.set(title=operation.replace("_", " "), xlabel="length of the reduced axis")
        panels[0].set(ylabel="estimated time / floor", ylim=(1, None))
        panels[0].legend()


def main(words: Sequence[str] | None = None) -> None:
    parser = argparse.ArgumentParser(description=__doc__, formatter_class=argparse.RawTextHelpFormatter)
    parser.add_argument("--only", choices=("sweep", "steps"))
    parser.add_argument("--rows", type=int, default=12, help="the length of the lists of worst cases")
    parser.add_argument("--plot", type=Path, metavar="FILE.svg")
    options = parser.parse_args(words)
    module = ascdsl.loads(SOURCE)

    if options.only != "steps":
        points = [point for operation in ("softmax", "layer_norm") for point in sweep(module, operation)]
        worst = sorted(points, key=lambda point: -point.over_floor)
        print_table(
            ["Over floor", "Kernel", "Shape", "Estimate us", "Limit", "Tiling"],
            (
                (
                    p.over_floor,
                    p.kernel,
                    shape_text(p.shape),
                    p.report.time_us,
                    p.report.limit,
                    tiling(p.report),
                )
                for p in worst
            ),
            options.rows,
        )
        groups = {p.kernel: [q.over_floor for q in points if q.kernel == p.kernel] for p in worst}
        groups["all"] = [point.over_floor for point in points]
        print_table(
            ["Kernel", "Shapes", "Geometric mean", "Worst"],
            ((name, len(ratios), geometric_mean(ratios), max(ratios)) for name, ratios in groups.items()),
        )
        if options.plot:
            save_plot(points, options.plot)

    if options.only != "sweep":
        table = [
            (
                b.report.time_us / a.report.time_us,
                f"{name} {dtype}",
                *(f"{shape_text(p.shape)}: {tiling(p.report)}" for p in (a, b)),
            )
            for name in STEPPED
            for dtype in ("f16", "f32")
            for a, b in steps(module[name], dtype)
        ]
        print_table(["One more costs", "Kernel", "From", "To"], sorted(table, reverse=True), options.rows)
        print(f"{sum(row[0] > 1.3 for row in table)} of {len(table)} steps cost more than 1.3 times")


if __name__ == "__main__":
    main()
