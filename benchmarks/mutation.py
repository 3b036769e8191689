"""The mutation test over every example: can the `numpy` backend's checks fail?

    python benchmarks/mutation.py [--sample N] [--products | EXAMPLE.asc ...]

Each kernel is lowered for two cores, with its first type and fixed extents. Waits and barriers are removed
at one shape for each choice of tasks that `ascdsl diff` reaches. Masks, strides and offsets are disturbed
at the first of them. A kernel with a product also loses each set, and each flag as a whole.
It exits with 1 if any mutant survives; docs/checks.md explains the outcomes.
"""

import argparse
import random
import sys
from collections import Counter, defaultdict
from collections.abc import Iterator
from pathlib import Path

from tables import print_table

import ascdsl
from ascdsl.api.variant import Variant
from ascdsl.backends.program import Numbers, TilingFunction
from ascdsl.dialects import cube, vec
from ascdsl.diff import sweep

LONGEST = 20_000  # instructions on a core: comparing every two would take hours for more
ROOT = Path(__file__).parents[1]
sys.path.insert(0, str(ROOT / "tests"))

from mutants import OUTCOMES, SURVIVED, Mutant, Subject, WholeFlag, has_product  # noqa: E402
from product_kernels import PLANS, SOURCE, plan_of  # noqa: E402

MORE = """
kernel turned_f32(a: f32[K, M], b: f32[N, K]) -> (y: f32[M, N]) { y = transpose(a) @ transpose(b) }
kernel turned_i8(a: i8[K, M], b: i8[N, K]) -> (y: i32[M, N]) { y = transpose(a) @ transpose(b) }
kernel fractals(a: bf16[M, K], b: nz bf16[K, N], K: dim, N: dim) -> (y: bf16[M, N]) { y = a @ b }
kernel softmax_of(a: f16[M, K], b: f16[K, N]) -> (y: f16[M, N]) { y = softmax(a @ b) }
kernel chain(a: f16[M, K], b: f16[K, N], c: f16[N, K]) -> (y: f16[M, K]) { y = f16(relu(a @ b)) @ c }
"""
# Whole tiles and tails, on more than one block. Every ring and every pair of buffers wraps round.
LARGER = [
    ("plain", 4, {"B": 1, "M": 700, "K": 1100, "N": 530}),
    ("plain", 8, {"B": 1, "M": 40, "K": 30001, "N": 50}),
    ("integers", 4, {"M": 9, "K": 40960, "N": 32}),
    ("scaled", 4, {"B": 1, "M": 1100, "K": 1300, "N": 530}),
    ("scaled", 4, {"B": 1, "M": 1100, "K": 1312, "N": 544}),
    ("dequantised", 4, {"B": 1, "M": 50, "K": 2100, "N": 1100}),
    ("dequantised", 4, {"B": 1, "M": 9, "K": 40001, "N": 24}),
    ("grouped", 4, {"B": 9, "M": 1500, "K": 600, "N": 300}),
    ("gated", 4, {"B": 9, "M": 1500, "K": 608, "N": 304}),
    ("turned_f32", 4, {"M": 300, "K": 517, "N": 530}),
    ("turned_i8", 4, {"M": 700, "K": 1300, "N": 530}),
    ("fractals", 4, {"M": 700, "K": 1100, "N": 530}),
    ("softmax_of", 4, {"M": 1300, "K": 304, "N": 240}),
    ("chain", 4, {"M": 1100, "K": 304, "N": 528}),
]


def shapes(variant: Variant) -> list[Numbers]:
    tiling, first = TilingFunction(variant.lowered()), {}
    for case in sweep(variant, kinds=["normal"]):
        first.setdefault(tuple(run.task for run in tiling(case.numbers).runs), case.numbers)
    return list(first.values())


def examples(files: list[str]) -> Iterator[tuple[Variant, Numbers, bool]]:
    """The last says whether fields are disturbed at that shape."""
    for kernel in (kernel for file in files for kernel in ascdsl.load(file, cores=2).values()):
        variant = kernel.variants({})[0]
        for turn, numbers in enumerate(shapes(variant)):
            yield variant, numbers, turn == 0


def products() -> Iterator[tuple[Variant, Numbers, bool]]:
    for name, cores, numbers in [*PLANS.values(), *LARGER]:
        yield ascdsl.loads(SOURCE + MORE, cores=cores)[name].variant({}), numbers, True


def main() -> None:
    parser = argparse.ArgumentParser(
        description=__doc__, formatter_class=argparse.RawDescriptionHelpFormatter
    )
    parser.add_argument("files", nargs="*", default=sorted(ROOT.glob("examples/*.asc")))
    parser.add_argument("--sample", type=int, help="disturb only this many fields of each kernel")
    parser.add_argument("--products", action="store_true", help="take each plan of a product, and no example")
    options = parser.parse_args()
    rows: dict[str, Counter[str]] = defaultdict(Counter)
    for variant, numbers, disturbs in products() if options.products else examples(options.files):
        subject = Subject(variant, numbers)
        if subject.length > LONGEST:
            print(f"left out, as too long: {variant} at {numbers}", flush=True)
            continue
        mutants, plan = subject.mutants(), ""
        disturbing = [mutant for mutant in mutants if mutant.field and disturbs]
        random.Random(0).shuffle(disturbing)
        removals = [mutant for mutant in mutants if not mutant.field]
        if has_product(subject.kernel):
            removals += subject.whole_flags()
            plan = f" ({plan_of(subject.kernel.tasks)})"
        for mutant in removals + disturbing[: options.sample]:
            outcome = subject.outcome(mutant)
            rows[row_of(mutant)][outcome] += 1
            if outcome == SURVIVED:
                print(f"survived in {variant} at {numbers}: {mutant}", flush=True)
        total = sum(rows.values(), Counter())
        print(f"{variant} at {numbers}{plan}: so far {dict(total)}", file=sys.stderr)
    print_table(
        ("Mutation", "Mutants", *map(str.title, OUTCOMES)),
        (
            (title, counts.total(), *(counts[outcome] for outcome in OUTCOMES))
            for title, counts in sorted(rows.items())
        ),
    )
    sys.exit(any(counts[SURVIVED] for counts in rows.values()))


def row_of(mutant: Mutant | WholeFlag) -> str:
    op = mutant.ops[0]
    if mutant.field:
        return f"Field of a {'cube' if isinstance(op, cube.Work) else 'vector'} core's op disturbed"
    if isinstance(op, vec.Barrier):
        return "Barrier removed"
    kind = "Cross-core flag" if isinstance(op, cube.CrossCoreFlag) else "Event"
    return f"{kind}: {'every set and wait' if isinstance(mutant, WholeFlag) else 'one set or wait'} removed"


if __name__ == "__main__":
    main()
