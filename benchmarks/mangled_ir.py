"""Damaged IR must be refused or run, and never crash or hang.

    python benchmarks/mangled_ir.py [FIRST_SEED COUNT [FOLDER]]

It prints each kind of fault once, saves its input in the folder, and exits with 1 if there was any.
"""

import re
import resource
import sys
from collections import Counter
from pathlib import Path

sys.path.insert(0, str(Path(__file__).parents[1] / "tests"))
from mangler import attempt, mutant

from ascdsl.passes import pipeline

MEMORY = 4 << 30  # a mutant that wants more must not take the machine with it


def main(first: int, count: int, folder: Path) -> int:
    resource.setrlimit(resource.RLIMIT_AS, (MEMORY, resource.getrlimit(resource.RLIMIT_AS)[1]))
    pipeline.verify_built_in = True
    reached, kinds = Counter[str](), Counter[str]()
    for seed in range(first, first + count):
        done, faults = attempt(text := mutant(seed))
        reached.update(done)
        for fault in faults:
            kinds[kind := re.sub(r"\d+(?!\d*\)$)", "#", fault.partition(": ")[2])] += 1
            if kinds[kind] == 1:
                folder.mkdir(exist_ok=True)
                (folder / f"mangled_{seed}.mlir").write_text(text)
                print(f"seed {seed}, {fault}", flush=True)
    print(f"{count} mutants. Steps with a result: {', '.join(f'{name} {n}' for name, n in reached.items())}.")
    print(f"{kinds.total()} faults of {len(kinds)} kinds.")
    return 1 if kinds else 0


if __name__ == "__main__":
    first, count, folder = [*sys.argv[1:], *["0", "5000", "mangled"][len(sys.argv) - 1 :]]
    sys.exit(main(int(first), int(count), Path(folder)))
