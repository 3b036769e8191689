"""Our estimated times against the vendor's measured ones, on the operators of Huawei's cann-bench.

    python benchmarks/cann_bench.py [CASES.json] [--plot docs/cann-bench.svg]
    python benchmarks/cann_bench.py [CASES.json] --check

Without a cases file it takes shapes of its own, for which there are no vendor times. `--check` runs every
case at full size instead, and holds the results to the benchmark's precision standard.
"""

import argparse
import sys
import time
from collections.abc import Sequence
from pathlib import Path
from statistics import geometric_mean
from typing import NamedTuple

import numpy as np
import operator_formulas
from operator_cases import KERNELS, Case, own_cases, read_cases
from precision import Verdict, draw
from tables import plot, print_table, tiling

import ascdsl
from ascdsl.api.values import type_name
from ascdsl.backends.runner import Array
from ascdsl.profile.assumptions import PESSIMISTIC
from ascdsl.profile.estimate import Estimate, Report

NUMPY_BACKEND_LIMIT = 20_000_000  # elements
CHUNK = 1 << 18


class Result(NamedTuple):
    case: Case
    report: Report
    pessimistic_us: float

    @property
    def over_floor(self) -> float:
        return self.report.time_us / self.report.floor_us

    def speed_up(self, our_us: float | None = None) -> float:
        assert self.case.vendor_us is not None
        return self.case.vendor_us / (our_us or self.report.time_us)


def tensor_names(kernel: ascdsl.Kernel) -> list[str]:
    return [name for name, dtype in kernel.definition.inputs.items() if dtype]


def estimate(kernel: ascdsl.Kernel, case: Case) -> Result:
    variant = kernel.variant(case.types | case.arguments)
    numbers = variant.numbers(
        case.arguments, dict(zip(tensor_names(kernel), case.folded_shapes, strict=True))
    )
    estimated = Estimate(variant.lowered(), numbers)
    return Result(case, estimated.report(), estimated.report(PESSIMISTIC).time_us)


def print_speed(results: Sequence[Result], rows: int | None) -> None:
    print("Our times are estimates from a model. The vendor's are measurements on a 910B2.\n")
    measured = sorted((r for r in results if r.case.vendor_us), key=Result.speed_up)
    columns = ["Estimate us", "Over floor", "Limit", "Tiling"]

    def ours(r: Result) -> tuple[object, ...]:
        return r.report.time_us, r.over_floor, r.report.limit, tiling(r.report)

    by_floor = sorted(results, key=lambda r: -r.over_floor)
    print_table(["Furthest from the floor", *columns], ((r.case, *ours(r)) for r in by_floor), rows)
    print(f"Time over floor, {len(results)} cases: {geometric_mean(r.over_floor for r in results):.2f}\n")
    if not measured:
        return
    print_table(
        ["Least ahead of the vendor", "Speed-up", "Vendor us", "Work", *columns],
        (
            (r.case, r.speed_up(), r.case.vendor_us, "like" if r.case.like_for_like else "unlike", *ours(r))
            for r in measured
        ),
        rows,
    )

    def means(name: str, group: Sequence[Result]) -> tuple[str, int, float, float, float, float, float]:
        return (
            name,
            len(group),
            geometric_mean(r.speed_up() for r in group),
            min(r.speed_up() for r in group),
            geometric_mean(r.speed_up(r.pessimistic_us) for r in group),
            geometric_mean(r.speed_up(r.report.floor_us) for r in group),
            geometric_mean(r.speed_up(r.report.all_cores_floor_us) for r in group),
        )

    headings = ["Cases", "Speed-up", "Lowest", "Pessimistic", "Ceiling", "Ceiling on all cores"]
    for title, like in (("Like for like", True), ("The vendor does more", False)):
        if chosen := [r for r in measured if r.case.like_for_like == like]:
            operators = [means(name, group) for name, group in by_operator(chosen).items()]
            print_table(
                [title, *headings], [*sorted(operators, key=lambda row: row[2]), means("All", chosen)]
            )
            mean = geometric_mean(r.speed_up() for r in chosen)
            print(f"{title}, {len(chosen)} cases: an estimated speed-up of {mean:.2f}\n")
    print(f"Both together, {len(measured)} cases: {geometric_mean(r.speed_up() for r in measured):.2f}")


def by_operator(results: Sequence[Result]) -> dict[str, list[Result]]:
    return {r.case.operator: [s for s in results if s.case.operator == r.case.operator] for r in results}


def save_plot(results: Sequence[Result], path: Path) -> None:
    measured = [r for r in results if r.case.like_for_like]
    figure = (lambda r: r.speed_up()) if measured else (lambda r: r.over_floor)
    groups = {name: list(map(figure, group)) for name, group in by_operator(measured or results).items()}
    with plot(path) as axes:
        for name, values in sorted(groups.items(), key=lambda item: geometric_mean(item[1])):
            (cases,) = axes.plot(values, [name] * len(values), "o", color="#3b75af", alpha=0.5, markersize=4)
            (mean,) = axes.plot(geometric_mean(values), name, "|", color="#c8504b", markersize=12, mew=2)
        axes.axvline(1, color="grey", linewidth=0.8)
        axes.set_xscale("log")
        ticks = [
            t for t in (0.25, 0.5, 1, 1.5, 2, 3, 4, 6, 8, 16) if axes.get_xlim()[0] <= t <= axes.get_xlim()[1]
        ]
        axes.set_xticks(ticks, map(str, ticks))
        axes.minorticks_off()
        axes.legend([cases, mean], ["one case", "geometric mean"], loc="lower right")
        axes.set_xlabel(
            "vendor's measured time / our estimate, like for like" if measured else "our estimate / the floor"
        )


def judge(case: Case, inputs: Sequence[Array], results: dict[str, list[Array]]) -> dict[str, str]:
    """Each backend's failures, if any. The formulas run a few rows at a time, to fit in memory."""
    formula, first = getattr(operator_formulas, case.operator), inputs[0]
    verdicts = {
        backend: [Verdict(t := type_name(o.dtype), case.thresholds.get(t)) for o in outputs]
        for backend, outputs in results.items()
    }
    step = max(1, CHUNK * len(first) // first.size)
    for rows in (slice(start, start + step) for start in range(0, len(first), step)):
        chunk = [array[rows] if array.ndim == first.ndim else array for array in inputs]
        both = (formula(*(a.astype(t) for a in chunk), **case.arguments) for t in (np.float64, np.float32))
        exact, plain = (found if isinstance(found, tuple) else (found,) for found in both)
        for backend, outputs in results.items():
            for verdict, ours, g, c in zip(verdicts[backend], outputs, exact, plain, strict=True):
                verdict.add(ours[rows], g.astype(ours.dtype), c.astype(ours.dtype))
    return {
        backend: "; ".join(f"output {i}: {v.failure}" for i, v in enumerate(each) if v.failure)
        for backend, each in verdicts.items()
    }


def check(kernel: ascdsl.Kernel, case: Case) -> bool:
    rng = np.random.default_rng(case.number)
    described = zip(case.folded_shapes, case.dtypes, case.ranges, strict=True)
    inputs = [draw(rng, shape, dtype, *bounds) for shape, dtype, bounds in described]
    call = kernel.bind(kernel.by_name(inputs, case.arguments))
    results, failures, seconds = {}, {}, {}
    for backend in ("cpu", "numpy") if case.elements <= NUMPY_BACKEND_LIMIT else ("cpu",):
        start = time.perf_counter()
        try:
            results[backend] = list(call.run(call.variant.runner(backend)).values())
        except ascdsl.AscError as error:
            failures[backend] = str(error)
        seconds[backend] = time.perf_counter() - start
    with np.errstate(all="ignore"):
        failures |= judge(case, inputs, results)
    words = (
        f"{b} {f'FAILED ({failures[b]})' if failures[b] else 'ok'} {s:.1f} s" for b, s in seconds.items()
    )
    print(f"{case}: {', '.join(words)}", flush=True)
    return not any(failures.values())


def main(words: Sequence[str] | None = None) -> int:
    parser = argparse.ArgumentParser(description=__doc__, formatter_class=argparse.RawTextHelpFormatter)
    parser.add_argument("cases", nargs="?", type=Path)
    parser.add_argument("--check", action="store_true", help="check the results instead of the speed")
    parser.add_argument("--only", nargs="+", metavar="OPERATOR[:CASE]", help="such as: gelu softmax:11")
    parser.add_argument("--rows", type=int, default=12, help="the length of the lists of worst cases")
    parser.add_argument("--plot", type=Path, metavar="FILE.svg")
    options = parser.parse_args(words)
    module = ascdsl.load(KERNELS)
    cases = list(read_cases(options.cases, module) if options.cases else own_cases())
    if options.only:
        cases = [c for c in cases if {c.operator, f"{c.operator}:{c.number}"} & set(options.only)]
    if not cases:
        parser.error("no case matches")
    if options.check:
        passed = sum(check(module[case.operator], case) for case in cases)
        print(f"\n{passed} of {len(cases)} cases meet the precision standard")
        return passed < len(cases)
    results = [estimate(module[case.operator], case) for case in cases]
    print_speed(results, options.rows)
    if options.plot:
        save_plot(results, options.plot)
    return 0


if __name__ == "__main__":
    sys.exit(main())
