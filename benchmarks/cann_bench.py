"""Our estimated times against the vendor's measured ones, on the operators of Huawei's cann-bench.

    python benchmarks/cann_bench.py [CASES.json] [--plot docs/cann-bench.svg]
    python benchmarks/cann_bench.py [CASES.json] --check

Without a cases file it takes shapes of its own, for which there are no vendor times. `--check` runs every
case at full size instead, and holds the results to the benchmark's precision standard.
"""

import argparse
import sys
import time
from collections import defaultdict
from collections.abc import Callable, Iterable, Iterator, Sequence
from pathlib import Path
from statistics import geometric_mean
from typing import NamedTuple

import numpy as np
import operator_formulas
from operator_cases import KERNELS, Call, Case, own_cases, read_cases
from precision import Verdict, draw
from tables import plot, print_table, tiling

import ascdsl
from ascdsl.api.conversion import infer_types
from ascdsl.api.invocation import Invocation
from ascdsl.api.values import type_name
from ascdsl.backends.runner import Array
from ascdsl.profile.assumptions import PESSIMISTIC
from ascdsl.profile.estimate import Estimate, Report
from ascdsl.symbolic.expr import symbols

NUMPY_BACKEND_LIMIT = 20_000_000  # elements
CHUNK = 1 << 18


class Result(NamedTuple):
    """A list of tensors costs a call for each. The times are those of all the calls together."""

    case: Case
    reports: list[Report]
    pessimistic_us: float

    @property
    def report(self) -> Report:
        return max(self.reports, key=lambda report: report.time_us)

    @property
    def time_us(self) -> float:
        return sum(report.time_us for report in self.reports)

    @property
    def floor_us(self) -> float:
        return sum(report.floor_us for report in self.reports)

    @property
    def all_cores_floor_us(self) -> float:
        return sum(report.all_cores_floor_us for report in self.reports)

    @property
    def over_floor(self) -> float:
        return self.time_us / self.floor_us

    def speed_up(self, our_us: float | None = None) -> float:
        assert self.case.vendor_us is not None
        return self.case.vendor_us / (our_us or self.time_us)


def estimate(kernel: ascdsl.Kernel, case: Case) -> Result:
    estimates = []
    for call in case.calls():
        tensors = [name for name, dtype in kernel.definition.inputs.items() if dtype]
        inputs = {name: each for name, each in zip(tensors, call.inputs, strict=False) if each}
        types = infer_types(
            kernel.definition, {name: each.dtype for name, each in inputs.items()}, call.arguments
        )
        variant = kernel.variant(types | call.arguments | dict.fromkeys(set(tensors) - inputs.keys()))
        numbers = variant.numbers(call.arguments, {name: each.shape for name, each in inputs.items()})
        offsets = next((each.values for each in inputs.values() if each.values), None)
        estimates.append(Estimate(variant.lowered(), numbers, offsets=offsets))
    pessimistic_us = sum(each.report(PESSIMISTIC).time_us for each in estimates)
    return Result(case, [each.report() for each in estimates], pessimistic_us)


def print_reasons(headings: Sequence[str], cases: Iterable[Case], why: Callable[[Case], str]) -> None:
    numbers = defaultdict(list)
    for case in cases:
        numbers[case.operator, why(case)].append(str(case.number))
    rows = [(operator, ", ".join(each), reason) for (operator, reason), each in numbers.items() if reason]
    print_table(headings, rows)


def print_speed(results: Sequence[Result], rows: int | None) -> None:
    print("Our times are estimates from a model. The vendor's are measurements on a 910B2.\n")
    measured = sorted((r for r in results if r.case.vendor_us), key=Result.speed_up)
    columns = ["Estimate us", "Over floor", "Limit", "Tiling"]

    def ours(r: Result) -> tuple[object, ...]:
        return r.time_us, r.over_floor, r.report.limit, tiling(r.report)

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
            geometric_mean(r.speed_up(r.floor_us) for r in group),
            geometric_mean(r.speed_up(r.all_cores_floor_us) for r in group),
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
    unlike = ["The vendor does more", "Cases", "Why (model-labelled)"]
    print_reasons(unlike, (r.case for r in results if r.case.vendor_us), lambda case: case.unlike)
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


def row_slices(call: Invocation) -> Iterator[dict[str, slice]]:
    """A few rows at a time, so that the formulas fit in memory. Or all, where rows interact."""
    shapes, first = call.variant.declared, next(iter(call.inputs.values()))
    rows = next(iter(shapes.values()))[0]
    by_rows = {name for name, shape in shapes.items() if shape[:1] == (rows,)}
    others = (extent for name, shape in shapes.items() for extent in shape[name in by_rows :])
    are_apart = shapes.keys() - call.inputs.keys() <= by_rows and not any(
        symbols(rows) & symbols(n) for n in others
    )
    are_apart &= "offsets" not in shapes
    step = max(1, CHUNK * len(first) // first.size) if are_apart else len(first)
    for start in range(0, len(first), step):
        yield dict.fromkeys(by_rows if are_apart else (), slice(start, start + step))


def judge(case: Case, call: Call, bound: Invocation, results: dict[str, dict[str, Array]]) -> dict[str, str]:
    """Each backend's failures, if any."""
    formula = getattr(operator_formulas, call.kernel)
    verdicts = {
        backend: {
            name: Verdict(t := type_name(o.dtype), case.thresholds.get(t)) for name, o in outputs.items()
        }
        for backend, outputs in results.items()
    }
    for rows in row_slices(bound):
        given = (array[rows.get(name, ...)] for name, array in bound.inputs.items())
        chunk = [each and next(given) for each in call.inputs]
        both = (
            formula(
                *(a if a is None or a.dtype.kind in "iu" else a.astype(t) for a in chunk), **call.arguments
            )
            for t in (np.float64, np.float32)
        )
        exact, plain = (found if isinstance(found, tuple) else (found,) for found in both)
        for backend, outputs in results.items():
            for (name, ours), g, c in zip(outputs.items(), exact, plain, strict=True):
                if g is not None:
                    verdicts[backend][name].add(
                        ours[rows.get(name, ...)], g.astype(ours.dtype), c.astype(ours.dtype)
                    )
    return {
        backend: "; ".join(f"{name}: {v.failure}" for name, v in each.items() if v.failure)
        for backend, each in verdicts.items()
    }


def draw_inputs(call: Call, rng: np.random.Generator) -> list[Array]:
    inputs = [
        each
        and (
            np.array(each.values, np.int32)
            if each.values
            else draw(rng, each.shape, each.dtype, *each.bounds)
        )
        for each in call.inputs
    ]
    if call.kernel == "moe_re_routing":  # the benchmark shares the tokens out, and the last run gets the rest
        tokens, counts = inputs[:2]
        counts[:], rest = divmod(len(tokens), counts.size)
        counts[-1, -1] += rest
    return inputs


def check(kernel: ascdsl.Kernel, case: Case, call: Call, rng: np.random.Generator) -> bool:
    inputs = draw_inputs(call, rng)
    bound = kernel.bind(kernel.by_name(inputs, call.arguments))
    results, failures, seconds = {}, {}, {}
    # The numpy backend takes seconds for the largest product, as one instruction does a whole tile.
    is_quick = "matmul" in call.kernel or inputs[0].size <= NUMPY_BACKEND_LIMIT
    for backend in ("cpu", "numpy") if is_quick else ("cpu",):
        start = time.perf_counter()
        try:
            results[backend] = bound.run(bound.variant.runner(backend))
        except ascdsl.AscError as error:
            failures[backend] = str(error)
        seconds[backend] = time.perf_counter() - start
    with np.errstate(all="ignore"):
        failures |= judge(case, call, bound, results)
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
    if left_out := [case for case in cases if case.left_out]:
        print(f"Left out, {len(left_out)} of {len(cases)} cases:\n")
        print_reasons(["Operator", "Cases", "Why"], left_out, lambda case: case.left_out)
    if not (cases := [case for case in cases if not case.left_out]):
        return 1
    if options.check:
        passed = 0
        for case in cases:
            rng = np.random.default_rng(case.number)
            passed += all(check(module[case.kernel], case, call, rng) for call in case.calls())
        print(f"\n{passed} of {len(cases)} cases meet the precision standard")
        return passed < len(cases)
    results = [estimate(module[case.kernel], case) for case in cases]
    print_speed(results, options.rows)
    if options.plot:
        save_plot(results, options.plot)
    return 0


if __name__ == "__main__":
    sys.exit(main())
