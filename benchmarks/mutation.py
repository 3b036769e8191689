"""The mutation test over every example: can the `numpy` backend's checks fail?

    python benchmarks/mutation.py [EXAMPLE.asc ...]

Each kernel is lowered for two cores, with its first type and fixed extents. Waits and barriers are removed
at one shape for each choice of tasks that `ascdsl diff` reaches. Masks, strides and offsets are disturbed
at the first of them.
"""

import sys
from collections import Counter
from pathlib import Path

from tables import print_table

import ascdsl
from ascdsl.api.variant import Variant
from ascdsl.backends.program import Numbers, TilingFunction
from ascdsl.diff import sweep

ROOT = Path(__file__).parents[1]
sys.path.insert(0, str(ROOT / "tests"))

from mutants import OUTCOMES, SURVIVED, Subject  # noqa: E402


def shapes(variant: Variant) -> list[Numbers]:
    tiling, first = TilingFunction(variant.lowered()), {}
    for case in sweep(variant, kinds=["normal"]):
        first.setdefault(tuple(run.task for run in tiling(case.numbers).runs), case.numbers)
    return list(first.values())


def main() -> None:
    removals: Counter[str] = Counter()
    disturbances: Counter[str] = Counter()
    for file in sys.argv[1:] or sorted(ROOT.glob("examples/*.asc")):
        for kernel in ascdsl.load(file, cores=2).values():
            variant = kernel.variants({})[0]
            print(variant, file=sys.stderr, flush=True)
            for turn, numbers in enumerate(shapes(variant)):
                subject = Subject(variant, numbers)
                for mutant in subject.mutants():
                    if turn == 0 or not mutant.field:
                        outcome = subject.outcome(mutant)
                        (disturbances if mutant.field else removals)[outcome] += 1
                        if outcome == SURVIVED:
                            print(f"survived in {variant} at {numbers}: {mutant}", flush=True)
    rows = {"Wait or barrier removed": removals, "Mask, stride or offset disturbed": disturbances}
    print_table(
        ("Mutation", "Mutants", *map(str.title, OUTCOMES)),
        (
            (title, counts.total(), *(counts[outcome] for outcome in OUTCOMES))
            for title, counts in rows.items()
        ),
    )
    sys.exit(bool(removals[SURVIVED] + disturbances[SURVIVED]))


if __name__ == "__main__":
    main()
