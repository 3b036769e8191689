"""How much code the emitted kernels are, and how much of it a core runs, by a proxy.

    python benchmarks/code_size.py [--only KERNEL ...] [-D NAME=VALUE ...] [--fix EXTENT ...] [--file FILE]

This is not the NPU's code. Each emitted file is built for aarch64 at -O2, with every device function inlined
and one instruction for each intrinsic, and core 0 is traced under qemu. It needs the Debian packages
g++-aarch64-linux-gnu and qemu-user.

The shapes are those of llm_kernels.py at prefill, in f16 where there is a choice. What is executed is
summed over a call's launches; other columns are the largest. Without --only, the rest of the gallery
follows, but for its matrix products: the proxy has no cube core.

Beside three of the columns is what the profiler estimates from the IR, for the slowest core. If those drift
from the proxy, `CodeSizes` in ascdsl/targets/costs.py no longer fits the printer.
"""

import argparse
import sys
from collections.abc import Mapping, Sequence
from pathlib import Path
from statistics import geometric_mean, median
from typing import Any, NamedTuple

from code_size_proxy import INSTRUCTION_BYTES, Measurement, measure, missing_tools
from llm_kernels import EXAMPLES, bindings, prefill_shape
from tables import print_table

import ascdsl
from ascdsl.dialects import flow
from ascdsl.profile import Report, profile

KERNELS = ("gelu", "rms_norm", "softmax", "add_rms_norm_quant", "group_norm", "rotary_half")
HEADER = (
    "Kernel",
    "Lines of C++",
    "Launches",
    "Entry KB",
    "Executed KB",
    "Model's",
    "In lines of 128 B",
    "Model's",
    "Before the first load",
    "Instructions",
    "Model's cycles",
    "Argument bytes",
)


class Result(NamedTuple):
    proxy: Measurement
    model: Report

    @property
    def executed_kb(self) -> tuple[float, float]:
        """By the proxy and by the model, as with the next two."""
        instructions = sum(launch.core.code_instructions for launch in self.model.launches)
        executed = sum(launch.executed_bytes for launch in self.proxy.launches)
        return executed / 1024, instructions * INSTRUCTION_BYTES / 1024

    @property
    def lines(self) -> tuple[int, int]:
        estimated = sum(launch.code_lines for launch in self.model.launches)
        return sum(launch.lines for launch in self.proxy.launches), round(estimated)

    @property
    def scalar_work(self) -> tuple[int, int]:
        cycles = sum(launch.core.scalar_cycles for launch in self.model.launches)
        return sum(launch.instructions for launch in self.proxy.launches), round(cycles)


def measured(kernel: ascdsl.Kernel, given: Mapping[str, Any], fixed: Sequence[str] = ()) -> Result:
    values = bindings(kernel, "f16", *prefill_shape(kernel)) | dict(given)
    variant = kernel.variant(values).specialised({name: values[name] for name in fixed})
    numbers = variant.numbers(values)
    return Result(measure(variant, numbers), profile(variant.lowered(), numbers))


def has_product(kernel: ascdsl.Kernel) -> bool:
    return (
        flow.CUBE in kernel.variant(bindings(kernel, "f16", *prefill_shape(kernel))).lowered().kinds_of_core
    )


def row(name: str, result: Result) -> tuple[object, ...]:
    launches = result.proxy.launches
    return (
        name,
        result.proxy.source_lines,
        len(launches),
        max(launch.entry.code_bytes for launch in launches) / 1024,
        *result.executed_kb,
        *result.lines,
        max(launch.before_first_load for launch in launches),
        *result.scalar_work,
        max(launch.entry.argument_bytes for launch in launches),
    )


def drift(results: Sequence[Result]) -> list[tuple[object, ...]]:
    rows = []
    for title, figure in (("Executed KB", "executed_kb"), ("Lines", "lines"), ("Scalar work", "scalar_work")):
        ratios = [model / proxy for proxy, model in (getattr(result, figure) for result in results)]
        rows.append((title, geometric_mean(ratios), min(ratios), max(ratios)))
    return rows


def against_targets(
    gallery: Mapping[str, Measurement], fixed_softmax: Measurement
) -> list[tuple[object, ...]]:
    def largest(figures: Mapping[str, float]) -> tuple[float, str]:
        return max((figure, name) for name, figure in figures.items())

    def executed_kb(name: str) -> float:
        return sum(launch.executed_bytes for launch in gallery[name].launches) / 1024

    waits = {name: max(each.before_first_load for each in gallery[name].launches) for name in KERNELS}
    entries = {name: max(each.code_bytes for each in m.entries) / 1024 for name, m in gallery.items()}
    arguments = {name: max(each.argument_bytes for each in m.entries) for name, m in gallery.items()}
    figures = [
        ("Lines of C++, any shape", gallery["softmax"].source_lines, "softmax", 1000),
        ("Lines of C++, N=4096", fixed_softmax.source_lines, "softmax", 300),
        ("Lines of C++, median", round(median(m.source_lines for m in gallery.values())), "all", 860),
        *(("Executed KB", executed_kb(name), name, 1.8) for name in ("softmax", "rms_norm")),
        ("Instructions before the first load", *largest(waits), 100),
        ("Largest entry, KB", *largest(entries), 16),
        ("Most argument bytes", *largest(arguments), 256),
    ]
    return [(what, name, now, most, "yes" if now <= most else "NO") for what, now, name, most in figures]


def binding(text: str) -> tuple[str, int | str]:
    name, value = text.split("=")
    return name, int(value) if value.isdigit() else value


def main(words: Sequence[str] | None = None) -> int:
    parser = argparse.ArgumentParser(description=__doc__, formatter_class=argparse.RawTextHelpFormatter)
    parser.add_argument("--only", nargs="+", metavar="KERNEL")
    parser.add_argument("-D", action="append", default=[], type=binding, dest="given", metavar="NAME=VALUE")
    parser.add_argument("--fix", nargs="+", default=[], metavar="EXTENT", help="compile for these extents")
    parser.add_argument("--file", type=Path, help="where the kernels of --only are, if not in examples/")
    options = parser.parse_args(words)
    if not options.only and (options.given or options.fix or options.file):
        parser.error("-D, --fix and --file need --only")
    if missing := missing_tools():
        parser.error(f"{missing[0]} is missing; install g++-aarch64-linux-gnu and qemu-user")
    files = [options.file] if options.file else sorted(EXAMPLES.glob("*.asc"))
    kernels = {name: kernel for file in files for name, kernel in ascdsl.load(file).items()}
    if unknown := set(options.only or ()) - kernels.keys():
        parser.error(f"there is no kernel {min(unknown)}")
    kernels = {name: kernels[name] for name in options.only or kernels if not has_product(kernels[name])}
    if left_out := set(options.only or ()) - kernels.keys():
        parser.error(f"{min(left_out)} has a matrix product, and the proxy has no cube core")

    first = {n: measured(kernels[n], dict(options.given), options.fix) for n in options.only or KERNELS}
    print_table(HEADER, (row(*each) for each in first.items()))
    if not options.only:
        rest = {name: measured(kernel, {}) for name, kernel in kernels.items() if name not in first}
        print_table(HEADER, (row(*each) for each in rest.items()))
        results = first | rest
        print_table(["Model over proxy", "Geometric mean", "Lowest", "Highest"], drift([*results.values()]))
        gallery = {name: result.proxy for name, result in results.items()}
        fixed_softmax = measured(kernels["softmax"], {"N": 4096}, ["N"]).proxy
        print_table(["Measure", "Kernel", "Now", "Target", "Met"], against_targets(gallery, fixed_softmax))
    return 0


if __name__ == "__main__":
    try:
        sys.exit(main())
    except ascdsl.AscError as error:
        sys.exit(str(error))
