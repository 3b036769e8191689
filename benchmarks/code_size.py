"""How much code the emitted kernels are, and how much of it a core runs, by a proxy.

    python benchmarks/code_size.py [--only KERNEL ...] [-D NAME=VALUE ...] [--fix EXTENT ...] [--file FILE]

This is not the NPU's code. Each emitted file is built for aarch64 at -O2, with every device function inlined
and one instruction for each intrinsic, and core 0 is traced under qemu. It needs the Debian packages
g++-aarch64-linux-gnu and qemu-user.

The shapes are those of llm_kernels.py at prefill, in f16 where there is a choice. Executed code is summed
over a call's launches; the other columns are the largest of them. Without --only, the whole gallery follows.
"""

import argparse
import sys
from collections.abc import Mapping, Sequence
from pathlib import Path
from statistics import median
from typing import Any

from code_size_proxy import Measurement, measure, missing_tools
from llm_kernels import EXAMPLES, bindings, prefill_shape
from tables import print_table

import ascdsl

KERNELS = ("gelu", "rms_norm", "softmax", "add_rms_norm_quant", "group_norm", "rotary_half")
HEADER = (
    "Kernel",
    "Lines of C++",
    "Launches",
    "Entry KB",
    "Executed KB",
    "In lines of 128 B",
    "Before the first load",
    "Instructions",
    "Argument bytes",
)


def measured(kernel: ascdsl.Kernel, given: Mapping[str, Any], fixed: Sequence[str] = ()) -> Measurement:
    values = bindings(kernel, "f16", *prefill_shape(kernel)) | dict(given)
    variant = kernel.variant(values).specialised({name: values[name] for name in fixed})
    return measure(variant, variant.numbers(values))


def row(name: str, measurement: Measurement) -> tuple[object, ...]:
    launches = measurement.launches
    return (
        name,
        measurement.source_lines,
        len(launches),
        max(launch.entry.code_bytes for launch in launches) / 1024,
        sum(launch.executed_bytes for launch in launches) / 1024,
        sum(launch.lines for launch in launches),
        max(launch.before_first_load for launch in launches),
        max(launch.instructions for launch in launches),
        max(launch.entry.argument_bytes for launch in launches),
    )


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

    first = {n: measured(kernels[n], dict(options.given), options.fix) for n in options.only or KERNELS}
    print_table(HEADER, (row(*each) for each in first.items()))
    if not options.only:
        rest = {name: measured(kernel, {}) for name, kernel in kernels.items() if name not in first}
        print_table(HEADER, (row(*each) for each in rest.items()))
        fixed_softmax = measured(kernels["softmax"], {"N": 4096}, ["N"])
        print_table(
            ["Measure", "Kernel", "Now", "Target", "Met"], against_targets(first | rest, fixed_softmax)
        )
    return 0


if __name__ == "__main__":
    try:
        sys.exit(main())
    except ascdsl.AscError as error:
        sys.exit(str(error))
