"""Estimated time over the floor of cumsum, on seeded random shapes, axes and types, and of some searches.

    python benchmarks/scans.py [--seed N] [--count N] [--rows N]

A tensor has 1M to 256M elements and one to three axes. Its size, and each extent but one, are spread evenly
on a logarithmic scale, and half the extents are powers of two.
"""

import argparse
import math
from collections.abc import Callable, Sequence
from random import Random
from statistics import geometric_mean
from typing import NamedTuple

from tables import print_table, shape_text, tiling

import ascdsl
from ascdsl.profile import Report

SOURCE = """
kernel last<T: float | i32>(x: T[B, N]) -> (y: T[B, N]) { y = cumsum(x) }
kernel middle<T: float | i32>(x: T[B, N, A]) -> (y: T[B, N, A]) { y = cumsum(x, axis=1) }
kernel search<T: f32 | i32 | i64>(a: T[N], v: T[M]) -> (y: i32[M]) { y = searchsorted(a, v) }
"""
TYPES = ("f16", "bf16", "f32", "i32")
GOAL = 3
# A type, and the numbers of entries and of values.
SEARCHES = (
    ("i32", 256, 4096), ("f32", 256, 2**20), ("f32", 8192, 2**20), ("i64", 4096, 2**20),
    ("f32", 151936, 32), ("f32", 151936, 2**20),
)  # fmt: skip


class Case(NamedTuple):
    dtype: str
    shape: tuple[int, ...]
    axis: int

    @property
    def is_last(self) -> bool:
        return self.axis == len(self.shape) - 1

    def profile(self, module: ascdsl.Module) -> Report:
        before, after = math.prod(self.shape[: self.axis]), math.prod(self.shape[self.axis + 1 :])
        given = {"T": self.dtype, "B": before, "N": self.shape[self.axis]}
        return module["last"].profile(**given) if self.is_last else module["middle"].profile(**given, A=after)


def draw(random: Random) -> Case:
    left, shape = 2 ** random.uniform(20, 28), []
    for _ in range(random.choices((0, 1, 2), (1, 5, 4))[0]):
        bits = random.uniform(1, math.log2(left) - 2)
        shape.append(2 ** round(bits) if random.random() < 0.5 else round(2**bits))
        left /= shape[-1]
    shape.append(2 ** math.ceil(math.log2(left)) if random.random() < 0.5 else math.ceil(left))
    random.shuffle(shape)
    return Case(random.choice(TYPES), tuple(shape), random.randrange(len(shape)))


KINDS: dict[str, Callable[[Case], bool]] = {
    "Last axis": lambda case: case.is_last,
    "Another axis": lambda case: not case.is_last,
    "Rows of 64 or more": lambda case: math.prod(case.shape[case.axis + (not case.is_last) :]) >= 64,
    "Shorter rows": lambda case: math.prod(case.shape[case.axis + (not case.is_last) :]) < 64,
    "Under 8M elements": lambda case: math.prod(case.shape) < 2**23,
    "8M or more": lambda case: math.prod(case.shape) >= 2**23,
    "All": lambda _: True,
}


def main(words: Sequence[str] | None = None) -> None:
    parser = argparse.ArgumentParser(description=__doc__, formatter_class=argparse.RawTextHelpFormatter)
    parser.add_argument("--seed", type=int, default=0)
    parser.add_argument("--count", type=int, default=200)
    parser.add_argument("--rows", type=int, default=12, help="the length of the list of worst cases")
    options = parser.parse_args(words)
    module, random = ascdsl.loads(SOURCE), Random(options.seed)
    reports = {case: case.profile(module) for case in (draw(random) for _ in range(options.count))}
    ratios = {case: report.time_us / report.floor_us for case, report in reports.items()}
    worst = [
        (f"{c.dtype} {shape_text(c.shape)} axis {c.axis}", r.time_us, ratios[c], r.limit, tiling(r))
        for c, r in sorted(reports.items(), key=lambda item: -ratios[item[0]])
    ]
    print_table(
        ["Furthest from the floor", "Estimate us", "Over floor", "Limit", "Tiling"], worst, options.rows
    )
    groups = {name: [ratios[case] for case in ratios if has(case)] for name, has in KINDS.items()}
    print_table(
        ["Cases", "Count", f"Within {GOAL} times", "Geometric mean", "Worst"],
        [
            (name, len(g), sum(r <= GOAL for r in g), geometric_mean(g), max(g))
            for name, g in groups.items()
            if g
        ],
    )
    searches = ((case, module["search"].profile(**dict(zip("TNM", case, strict=True)))) for case in SEARCHES)
    print_table(
        ["Searched", "Entries", "Values", "Estimate us", "Over floor", "Tiling"],
        [(*case, r.time_us, r.time_us / r.floor_us, tiling(r)) for case, r in searches],
    )


if __name__ == "__main__":
    main()
