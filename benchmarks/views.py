"""Our estimate over the floor for transposes, pads, steps and stores to slices, on seeded shapes.

    python benchmarks/views.py [--only transposes pads steps stores] [--seed S] [--shapes N]

Every kernel is compiled for run-time extents, and each shape has from 1M to about 128M elements. An `aligned`
one has multiples of 64, or of 8 for the short extents of four or five axes. An `odd` one has any extents, and
a `short` one has one or two below 20.
"""

import argparse
import math
import sys
from collections import defaultdict
from collections.abc import Callable, Iterator, Sequence
from itertools import pairwise, permutations
from random import Random
from statistics import geometric_mean
from typing import NamedTuple

from tables import print_table, tiling

import ascdsl
from ascdsl.profile.estimate import Report

NAMES = "ABCDE"
TYPES = ("i8", "f16", "f32", "i64")
KINDS = ("aligned", "odd", "short")
FEWEST, MOST = 20, 27  # log2 of the elements


class Program(NamedTuple):
    title: str
    rank: int
    parameters: str
    body: str

    def kernel(self, dtype: str) -> ascdsl.Kernel:
        return ascdsl.loads(f"kernel k<T: {dtype}>{self.parameters} {{ {self.body} }}")["k"]


class Result(NamedTuple):
    title: str
    dtype: str
    kind: str
    shape: tuple[int, ...]
    report: Report

    @property
    def over_floor(self) -> float:
        return self.report.time_us / self.report.floor_us

    @property
    def over_floor_with_gaps(self) -> float:
        return self.report.time_us / self.report.floor_with_gaps_us


def view(text: str, result: str, rank: int = 2, dims: str = "") -> Program:
    return Program(text, rank, f"(x: T[{', '.join(NAMES[:rank])}]{dims}) -> (y: T[{result}])", f"y = {text}")


def transposes() -> Iterator[Program]:
    """Every permutation of up to three axes, and some of four and five, in which no two stay neighbours."""
    longer = [(0, 2, 1, 3), (1, 3, 0, 2), (3, 2, 1, 0), (0, 3, 2, 1), (4, 3, 2, 1, 0), (0, 2, 4, 1, 3)]
    for order in (*permutations(range(2)), *permutations(range(3)), *longer):
        if all(b != a + 1 for a, b in pairwise(order)):
            yield view(f"transpose(x, {list(order)})", ", ".join(NAMES[axis] for axis in order), len(order))


def pads() -> Iterator[Program]:
    yield view("pad(x, [[0, 0], [2, 1]])", "A, B + 3")
    yield view("pad(x, [[3, 0], [0, 0]], value=1)", "A + 3, B")
    yield view("pad(x, [[0, 0], [1, 1], [1, 1]])", "A, B + 2, C + 2", 3)


def steps() -> Iterator[Program]:
    yield view("x[::3]", "(A + 2) // 3, B")
    yield view("x[::-1]", "A, B")
    yield view("x[::S]", "(A + S - 1) // S, B", dims=", S: dim")
    yield view("x[:, ::3]", "A, (B + 2) // 3")
    yield view("x[:, ::-1]", "A, B")
    yield view("x[:, ::S]", "A, (B + S - 1) // S", dims=", S: dim")


def stores() -> Iterator[Program]:
    for part, shape in (
        (":, B // 2:", "A, B - B // 2"),
        ("A // 2:", "A - A // 2, B"),
        ("::2", "(A + 1) // 2, B"),
    ):
        yield Program(f"x[{part}] = v", 2, f"(inout x: T[A, B], v: T[{shape}])", f"x[{part}] = v")
    halves = "y[:, :B] = x; y[:, B:] = x"
    yield Program(halves, 2, "(x: T[A, B]) -> (y: T[A, 2 * B])", halves)


FAMILIES: dict[str, Callable[[], Iterator[Program]]] = {
    family.__name__: family for family in (transposes, pads, steps, stores)
}


def draw_shape(random: Random, rank: int, kind: str) -> tuple[int, ...]:
    """The long extents share what the short ones leave, in random parts."""
    short = random.sample(range(rank), 1 + (rank > 3)) if kind == "short" else []
    shape = {axis: random.choice((2, 3, 3, 4, 5, 7, 12, 19)) for axis in short}
    left = random.uniform(FEWEST, MOST) - math.log2(math.prod(shape.values()))
    weights = {axis: random.uniform(1, 2) for axis in range(rank) if axis not in short}
    for axis, weight in weights.items():
        extent = math.ceil(2 ** (left * weight / sum(weights.values())))
        unit = 1 if kind != "aligned" else 64 if rank <= 3 or extent > 32 else 8
        shape[axis] = -(-extent // unit) * unit
    return tuple(shape[axis] for axis in range(rank))


def measure(program: Program, dtype: str, seed: int, shapes: int) -> Iterator[Result]:
    kernel, random = program.kernel(dtype), Random(f"{seed} {program.title} {dtype}")
    for kind in KINDS * shapes:
        shape = draw_shape(random, program.rank, kind)
        numbers = dict(zip(NAMES, shape, strict=False))
        numbers |= {"S": random.choice((2, 3, 5))} if "S:" in program.parameters else {}
        yield Result(program.title, dtype, kind, shape, kernel.profile(**numbers))


def print_means(heading: str, results: Sequence[Result], key: Callable[[Result], str]) -> None:
    groups = defaultdict(list)
    for result in results:
        groups[key(result)].append(result)
    rows = (
        (name, len(group), geometric_mean(ratios := [r.over_floor for r in group]), max(ratios),
         geometric_mean(with_gaps := [r.over_floor_with_gaps for r in group]), max(with_gaps))
        for name, group in (*groups.items(), ("All", results))
    )  # fmt: skip
    print_table([heading, "Cases", "Over floor", "Worst", "With the gaps of steps", "Worst"], rows)


def main(words: Sequence[str] | None = None) -> int:
    parser = argparse.ArgumentParser(description=__doc__, formatter_class=argparse.RawTextHelpFormatter)
    parser.add_argument("--only", nargs="+", choices=FAMILIES, default=list(FAMILIES))
    parser.add_argument("--types", nargs="+", choices=TYPES, default=TYPES)
    parser.add_argument("--seed", type=int, default=0)
    parser.add_argument("--shapes", type=int, default=2, help="of each kind, for each kernel and type")
    parser.add_argument("--rows", type=int, default=8, help="the length of the lists of worst cases")
    options = parser.parse_args(words)
    print("All times are estimates from a model.\n")
    for family in options.only:
        results = [
            result
            for program in FAMILIES[family]()
            for dtype in options.types
            for result in measure(program, dtype, options.seed, options.shapes)
        ]
        print_means(family.title(), results, lambda result: result.title)
        print_means("By type", results, lambda result: result.dtype)
        print_means("By shape", results, lambda result: result.kind)
        worst = (
            (
                r.title,
                r.dtype,
                "x".join(map(str, r.shape)),
                r.report.time_us,
                r.over_floor,
                r.report.limit,
                tiling(r.report),
            )
            for r in sorted(results, key=lambda result: -result.over_floor)
        )
        headings = [
            "Furthest from the floor",
            "Type",
            "Shape",
            "Estimate us",
            "Over floor",
            "Limit",
            "Tiling",
        ]
        print_table(headings, worst, options.rows)
    return 0


if __name__ == "__main__":
    sys.exit(main())
