"""Vector cycles of our kernels against those of the vendor's library calls. Both sides are modelled.

    python benchmarks/vendor_library.py CASES.json

Each entry of the file's "cases" has an "op", a "dtype", the "rows" and "cols" of one tile, and the vendor's
"cycles_full" for it. Ours are for 64 such tiles on one core, tiled as the compiler likes, divided by 64.
Ours count mask writes, and the vendor's do not.
"""

import argparse
import json
from collections.abc import Sequence
from pathlib import Path
from statistics import geometric_mean
from typing import NamedTuple

from tables import print_table, tiling

import ascdsl
from ascdsl.profile import Report

KERNELS = Path(__file__).with_suffix(".asc")
TILES = 64


class Result(NamedTuple):
    ratio: float
    op: str
    dtype: str
    tile: str
    vendor: int
    ours: int
    tiling: str

    @property
    def comparable(self) -> bool:
        """The vendor's f16 DropOut multiplies in f16. Everywhere else both sides compute in f32."""
        return not (self.op.startswith("dropout") and self.dtype == "f16")


def estimate(module: ascdsl.Module, op: str, dtype: str, rows: int, columns: int) -> Report:
    extents = {"N": rows * columns} if op.startswith("dropout") else {"M": rows, "N": columns}
    return (
        module[op].profile(T=dtype, **extents) if op in module else module[f"{op}_{dtype}"].profile(**extents)
    )


def main(words: Sequence[str] | None = None) -> None:
    parser = argparse.ArgumentParser(description=__doc__, formatter_class=argparse.RawTextHelpFormatter)
    parser.add_argument("cases", type=Path)
    parser.add_argument("--only", nargs="+", metavar="OP")
    parser.add_argument("--rows", type=int, default=14, help="the length of the list of worst cases")
    options = parser.parse_args(words)

    one_core, results = ascdsl.load(KERNELS, cores=1), []
    for case in json.loads(options.cases.read_text(encoding="utf-8"))["cases"]:
        op, dtype, rows, columns, vendor = (
            case[key] for key in ("op", "dtype", "rows", "cols", "cycles_full")
        )
        if op in (options.only or [op]):
            report = estimate(one_core, op, dtype, TILES * rows, columns)
            ours = report.vector_cycles / TILES
            results.append(
                Result(vendor / ours, op, dtype, f"{rows}x{columns}", vendor, round(ours), tiling(report))
            )
    if not results:
        parser.error("no case matches")
    results.sort()
    comparable = [result for result in results if result.comparable]

    print("Vector cycles for one tile. Both sides are estimates from the same model.\n")
    header = ["Vendor / ours", "Operation", "Type", "Tile", "Vendor", "Ours", "Tiling"]
    print_table(header, comparable, options.rows)
    print_table(header, (result for result in results if not result.comparable))
    groups = {r.op: [each for each in comparable if each.op == r.op] for r in comparable}
    groups |= {"all in f32": comparable, "all, with f16 DropOut": results}
    print_table(
        ["Operation", "Cases", "Geometric mean", "Lowest"],
        ((name, len(g), geometric_mean(r.ratio for r in g), g[0].ratio) for name, g in groups.items() if g),
    )

    whole_chip, table = ascdsl.load(KERNELS), []
    for op in sorted({result.op for result in results if not result.comparable}):
        for rows, columns in ((4096, 4096), (8191, 5003)):
            report = estimate(whole_chip, op, "f16", rows, columns)
            table.append(
                (op, f"{rows}x{columns}", report.time_us, report.time_us / report.floor_us, report.limit)
            )
    print_table(["f16 on the whole chip", "Shape", "Estimate us", "Over floor", "Limit"], table)


if __name__ == "__main__":
    main()
