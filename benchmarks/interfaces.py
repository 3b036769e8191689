"""Every example through every command and the Python API, on a small and a large input.

    python benchmarks/interfaces.py [--all] [--jobs N] [EXAMPLE ...]

It takes the first kernel of each file in examples/, or with --all every kernel. Each figure is one whole
process: CPU seconds, its children included. Commands use a kernel's first types, but `diff` runs its default
sweep over all of them. The C++ runtime is built beforehand; the small `run` on cpu builds the kernel.
"""

import argparse
import json
import os
import sys
import tempfile
from concurrent.futures import ThreadPoolExecutor
from pathlib import Path

from llm_kernels import EXAMPLES, SPECIAL
from measure import Cost, compile_bytecode, measure
from tables import print_table

import ascdsl
from ascdsl.cli.arrays import array_files
from ascdsl.diff import Case
from ascdsl.system.files import write_files

SIZES = {"small": (3, 1024), "large": (1100, 3584)}  # rows and columns
ASCDSL = (sys.executable, "-m", "ascdsl")

# Prints the CPU seconds of each step, in one process.
API = """
import json, sys, time
import ascdsl
from ascdsl.cli.arrays import read_file

file, name, given, folder = sys.argv[1:]
given, times = json.loads(given), {}

def timed(title, action):
    start = time.process_time()
    action()
    times[title] = time.process_time() - start

read = {size: read_file(f"{folder}/{size}.safetensors") for size in given}
arrays = {size: {title: array.copy() for title, array in each.items()} for size, each in read.items()}
kernel = ascdsl.load(file)[name]
timed("first call", lambda: kernel(**arrays["small"], **given["small"]))
for size in given:
    timed(size, lambda: kernel(**arrays[size], **given[size]))
timed("profile", lambda: kernel.profile(**given["large"]))
print(json.dumps(times))
"""


def write_inputs(kernel: ascdsl.Kernel, folder: Path) -> dict[str, dict[str, str | int]]:
    """Saves the arrays for each size, and gives the types and extents that go with them."""
    types = {name: legal[0] for name, legal in kernel.definition.type_variables.items()}
    variant, given = kernel.variant(types), {}
    special = next((extents for name, extents in SPECIAL.items() if kernel.name.startswith(name)), None)
    for size, (rows, width) in SIZES.items():
        rows = -(-rows // 16) * 16 if kernel.name.endswith("_nz") else rows
        usual = dict.fromkeys("MBA", rows) | dict.fromkeys("NKRHV", width)
        extents = {
            n: v for n, v in (special(rows, width) if special else usual).items() if n in variant.parameters
        }
        if kernel.name.startswith("gated_delta"):  # each request has a megabyte of state
            extents["B"] = rows = min(rows, 8)
        if kernel.name.startswith(
            ("kv_cache", "embedding", "gated_delta")
        ):  # their tables would be gigabytes
            extents["S" if "S" in extents else "V"] = 2 * rows
        call = Case(variant, variant.numbers(extents)).call()

        write_files({folder / f"{size}.safetensors": array_files(call.inputs, "safetensors")})
        given[size] = types | extents
    return given


def time_kernel(file: Path, name: str, folder: Path, given: dict) -> tuple[dict[str, Cost], dict[str, float]]:
    def command(word: str, bound: dict, *more: object) -> Cost:
        return measure(*ASCDSL, word, file, "-k", name, *(f"-D{n}={v}" for n, v in bound.items()), *more)

    types = {n: v for n, v in given["small"].items() if isinstance(v, str)}
    costs = {"compile": command("compile", types), "opt": command("opt", types, "-p", "decompose,simplify")}
    for backend in ("numpy", "cpu"):
        for size in SIZES:
            files = ("-i", folder / f"{size}.safetensors", "-o", folder / "out.safetensors")
            costs[f"{backend} {size}"] = command("run", given[size], *files, "--backend", backend)
    costs["profile"] = command("profile", given["large"], "--json")
    costs["export"] = command("export", types, "-o", folder / "project")
    costs["diff"] = command("diff", {})
    costs["python"] = measure(sys.executable, "-c", API, file, name, json.dumps(given), folder)
    return costs, json.loads(costs["python"].output)


def report(results: dict[str, tuple[dict[str, Cost], dict[str, float]]]) -> None:
    commands, steps = (list(part) for part in next(iter(results.values())))
    for title, field in (("Commands, seconds", "cpu_seconds"), ("Peak memory, MB", "megabytes")):
        rows = [[name, *(getattr(c, field) for c in costs.values())] for name, (costs, _) in results.items()]
        print_table([title, *commands], rows)
    rows = []
    for name, (costs, times) in results.items():
        estimate = json.loads(costs["profile"].output)
        rows.append([name, *(1000 * t for t in times.values()), estimate["time_us"] / estimate["floor_us"]])
    print_table(["Python API, ms", *steps, "estimated time / floor"], rows)


def main() -> None:
    parser = argparse.ArgumentParser(description=__doc__, formatter_class=argparse.RawTextHelpFormatter)
    parser.add_argument("examples", nargs="*", metavar="EXAMPLE", help="such as softmax")
    parser.add_argument("--all", action="store_true", help="every kernel of each file")
    parser.add_argument("--jobs", type=int, default=os.cpu_count(), help="kernels to time at once")
    options = parser.parse_args()
    files = [EXAMPLES / f"{name}.asc" for name in options.examples] or sorted(EXAMPLES.glob("*.asc"))
    compile_bytecode()
    with tempfile.TemporaryDirectory() as scratch, ThreadPoolExecutor(options.jobs) as pool:
        os.environ["XDG_CACHE_HOME"] = scratch
        ascdsl.loads("kernel warm(x: f32[N]) -> (y: f32[N]) { y = x }", backend="cpu")["warm"]([1.0])
        jobs = {}
        for file in files:
            for kernel in list(ascdsl.load(file).values())[: None if options.all else 1]:
                folder = Path(scratch, kernel.name)
                jobs[kernel.name] = pool.submit(
                    time_kernel, file, kernel.name, folder, write_inputs(kernel, folder)
                )
    failures = [job.exception() for job in jobs.values() if job.exception()]
    if results := {name: job.result() for name, job in jobs.items() if not job.exception()}:
        report(results)
    if failures:
        sys.exit("\n".join(map(str, failures)))


if __name__ == "__main__":
    main()
