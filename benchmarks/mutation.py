"""The mutation test over every example: can the `numpy` backend's checks fail?

    python benchmarks/mutation.py [--sample N] [EXAMPLE.asc ...]

Each kernel is lowered for two cores, with its first type and fixed extents. Waits and barriers are removed
at one shape for each choice of tasks that `ascdsl diff` reaches. Masks, strides and offsets are disturbed
at the first of them. It exits with 1 if any mutant survives; docs/checks.md explains the outcomes.
"""

import argparse
import random
import sys
from collections import Counter
from pathlib import Path

from tables import print_table

import ascdsl
from ascdsl.api.variant import Variant
from ascdsl.backends.program import Numbers, TilingFunction
from ascdsl.diff import sweep

LONGEST = 20_000  # instructions on a core: comparing every two would take hours for more
ROOT = Path(__file__).parents[1]
sys.path.insert(0, str(ROOT / "tests"))

from mutants import OUTCOMES, SURVIVED, Subject  # noqa: E402


def shapes(variant: Variant) -> list[Numbers]:
    tiling, first = TilingFunction(variant.lowered()), {}
    for case in sweep(variant, kinds=["normal"]):
        first.setdefault(tuple(run.task for run in tiling(case.numbers).runs), case.numbers)
    return list(first.values())


def main() -> None:
    parser = argparse.ArgumentParser(
        description=__doc__, formatter_class=argparse.RawDescriptionHelpFormatter
    )
    parser.add_argument("files", nargs="*", default=sorted(ROOT.glob("examples/*.asc")))
    parser.add_argument("--sample", type=int, help="disturb only this many fields of each kernel")
    options = parser.parse_args()
    removals: Counter[str] = Counter()
    disturbances: Counter[str] = Counter()
    for kernel in (kernel for file in options.files for kernel in ascdsl.load(file, cores=2).values()):
        variant = kernel.variants({})[0]
        for turn, numbers in enumerate(shapes(variant)):
            subject = Subject(variant, numbers)
            if subject.length > LONGEST:
                print(f"left out, as too long: {variant} at {numbers}", flush=True)
                continue
            mutants = subject.mutants()
            disturbing = [mutant for mutant in mutants if mutant.field and turn == 0]
            random.Random(0).shuffle(disturbing)
            for mutant in [mutant for mutant in mutants if not mutant.field] + disturbing[: options.sample]:
                outcome = subject.outcome(mutant)
                (disturbances if mutant.field else removals)[outcome] += 1
                if outcome == SURVIVED:
                    print(f"survived in {variant} at {numbers}: {mutant}", flush=True)
        print(f"{variant}: so far {dict(removals)}, {dict(disturbances)}", file=sys.stderr)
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
