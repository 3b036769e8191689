"""What the `cpu` backend costs: printing a kernel, building it, and running it.

    python benchmarks/cpu_backend.py [--elements N]

Times are CPU time, the compiler's and the child process's included, with an empty cache.
"""

import argparse
import os
import resource
import tempfile
from collections.abc import Callable
from functools import partial
from pathlib import Path

import ascdsl
from ascdsl.backends import cpu
from ascdsl.backends.ascendc import emit
from ascdsl.dialects import flow
from ascdsl.dialects.base import walk
from ascdsl.diff import Case

EXAMPLES = Path(__file__).parents[1] / "examples"
# A kernel, its type, and its row length.
CASES = [
    ("gelu", "f16", 4096),
    ("softmax", "f32", 4096),
    ("softmax", "bf16", 7),
    ("softmax", "f32", 1 << 20),
    ("layer_norm", "f16", 1000),
    ("rms_norm", "bf16", 100),
]


def seconds(work: Callable[[], object]) -> float:
    def used() -> float:
        usages = map(resource.getrusage, (resource.RUSAGE_SELF, resource.RUSAGE_CHILDREN))
        return sum(usage.ru_utime + usage.ru_stime for usage in usages)

    start = used()
    work()
    return used() - start


def main(elements: int) -> None:
    print(f"The runtime, once: {seconds(lambda: cpu.prepare(flow.Kernel(title='empty'))):.1f} s\n")
    print("| Kernel | Row | Ops | Print, ms | Build, s | Run, ns an element |\n|---|---|---|---|---|---|")
    for name, dtype, row in CASES:
        variant = ascdsl.load(EXAMPLES / f"{name}.asc", backend="cpu")[name].variant({"T": dtype})
        kernel = variant.lowered()
        printing = min(seconds(partial(emit, [kernel])) for _ in range(3))
        kernel.title += f"_{row}"  # so that each row of the table is built afresh
        building = seconds(variant.runner) - printing
        *outer, last = [name for name, op in variant.parameters.items() if op.kind == "extent"]
        extents = {outer[0]: elements // row, last: row} if outer else {last: elements}
        call = Case(variant, variant.numbers(extents)).call()
        running = min(seconds(partial(call.run, variant.runner())) for _ in range(2))
        figures = f"{1e3 * printing:.0f} | {building:.2f} | {1e9 * running / elements:.1f}"
        print(f"| {variant} | {row} | {len(list(walk(kernel.body)))} | {figures} |")


if __name__ == "__main__":
    parser = argparse.ArgumentParser(description=__doc__)
    parser.add_argument("--elements", type=int, default=1 << 24)
    with tempfile.TemporaryDirectory() as os.environ["XDG_CACHE_HOME"]:
        main(parser.parse_args().elements)
