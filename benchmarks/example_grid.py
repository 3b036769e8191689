"""Checks the core examples against the reference over a full grid of types, shapes and values.

    python benchmarks/example_grid.py [--backends numpy,cpu] [--largest ELEMENTS] [FILE ...]

The tests take a sample of this grid. The whole of it takes a while, and up to 4 GB of memory.
"""

import argparse
import sys
import time
from itertools import product
from pathlib import Path

import ascdsl
from ascdsl import diff
from ascdsl.api.variant import EXTENTS, Variant

EXAMPLES = Path(__file__).parent.parent / "examples"
FILES = "log_softmax adjust_softmax_res normalize dropout sub_relu_cast softmax layer_norm rms_norm gelu"
LENGTHS = (1, 7, 64, 100, 1000, 2049, 4096)
ROWS = (1, 49, 257, 5000)
# `special` has infinities and NaN, and `extreme` the ends of each type's range.
VALUES = ("normal", "special", "extreme")


def extents(variant: Variant, rows: int, length: int) -> dict[str, int]:
    """The examples' names for rows, row length and padded length."""
    names = [name for name, op in variant.parameters.items() if op.kind in EXTENTS]
    title = variant.ir.title
    if title == "adjust_softmax_res_nz":  # whole fractals only
        rows, length = -(-rows // 16) * 16, -(-length // 16) * 16
    masked = {"dropout_bits": length // 8 + 2, "dropout_bit_stream": rows * length // 8 + 2}
    known = dict.fromkeys("MAB", rows) | dict.fromkeys("NKR", length)
    known |= {"P": length + 5, "L": masked.get(title, length + 5)}
    return {name: known[name] for name in names} if len(names) > 1 else {names[0]: rows * length}


def main() -> int:
    parser = argparse.ArgumentParser(description=__doc__, formatter_class=argparse.RawTextHelpFormatter)
    parser.add_argument("files", nargs="*", default=[EXAMPLES / f"{name}.asc" for name in FILES.split()])
    parser.add_argument("--backends", default="numpy,cpu")
    parser.add_argument("--largest", type=int, default=max(ROWS) * max(LENGTHS), help="skip larger shapes")
    options = parser.parse_args()
    shapes = [(rows, length) for rows, length in product(ROWS, LENGTHS) if rows * length <= options.largest]
    kernels = [kernel for file in options.files for kernel in ascdsl.load(file).values()]
    cases = failures = 0
    for variant in (variant for kernel in kernels for variant in kernel.variants({})):
        start = time.perf_counter()
        for (rows, length), values in product(shapes, VALUES):
            call = diff.Case(variant, variant.numbers(extents(variant, rows, length)), values).call()
            cases += 1
            for outcome in diff.check(call, options.backends.split(",")):
                if not outcome.ok:
                    failures += 1
                    print(
                        f"FAILED {variant} {rows} x {length}, {values}, {outcome.backend}: {outcome.failure}"
                    )
        print(
            f"{variant!s:48} {len(shapes) * len(VALUES)} cases in {time.perf_counter() - start:.0f} s",
            flush=True,
        )
    print(f"{cases} cases on {options.backends}: {failures} failures")
    return int(failures > 0)


if __name__ == "__main__":
    sys.exit(main())
