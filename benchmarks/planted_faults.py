"""Can `ascdsl diff` pass a wrong compiler? Plants wrong passes in every example and in fuzzed programs.

    python benchmarks/planted_faults.py [--programs N] [--seed S] [EXAMPLE.asc ...]

Each fault spoils one result of a kernel. A fault that changes no result in the whole sweep, as when it
swaps two equal rows, is counted apart. The exit status is 1 if any other passes.
"""

import argparse
import sys
from collections import Counter
from functools import partial
from pathlib import Path

from tables import print_table

import ascdsl
from ascdsl.diff.workers import in_parallel
from ascdsl.fuzz import generate

ROOT = Path(__file__).parents[1]
sys.path.insert(0, str(ROOT / "tests"))

from planted import FAULTS, OUTCOMES, PASSED, outcome  # noqa: E402


def outcomes(source: str, kernel: str, turn: int) -> dict[str, str]:
    return {fault: outcome(source, kernel, fault, turn + step) for step, fault in enumerate(FAULTS)}


def main() -> None:
    parser = argparse.ArgumentParser(description=__doc__, formatter_class=argparse.RawTextHelpFormatter)
    parser.add_argument("files", nargs="*", type=Path, default=sorted(ROOT.glob("examples/*.asc")))
    parser.add_argument("--programs", type=int, default=200)
    parser.add_argument("--seed", type=int, default=0)
    options = parser.parse_args()
    subjects = {name: (file.read_text(), name) for file in options.files for name in ascdsl.load(file)}
    for seed in range(options.seed, options.seed + options.programs):
        subjects[f"seed {seed}"] = generate(seed).source, "fuzzed"
    jobs = [partial(outcomes, *subject, turn) for turn, subject in enumerate(subjects.values())]
    counts: dict[str, Counter[str]] = {fault: Counter() for fault in FAULTS}
    for name, found in zip(subjects, in_parallel(jobs, list(subjects)), strict=True):
        print(name, *(f"{fault}: {result};" for fault, result in found.items()), file=sys.stderr)
        for fault, result in found.items():
            counts[fault][result] += 1
    rows = ((fault, *(each[result] for result in OUTCOMES)) for fault, each in counts.items())
    print_table(("Fault", *map(str.capitalize, OUTCOMES)), rows)
    sys.exit(any(each[PASSED] for each in counts.values()))


if __name__ == "__main__":
    main()
