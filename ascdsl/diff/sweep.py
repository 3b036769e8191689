"""The cases that `ascdsl diff` runs when it is given no inputs."""

from collections.abc import Mapping, Sequence
from itertools import cycle, islice
from typing import Any

from ascdsl.api.kernel import Kernel
from ascdsl.api.variant import Variant
from ascdsl.diff.shapes import LARGEST, Shapes, distinct
from ascdsl.diff.values import KINDS, Case, ranges_for

_SECONDS = 6  # for one kernel's larger cases; reaching every task may take more
_MANY_TASKS = 30  # in all of a kernel's variants; beyond it, a small shape runs with one kind of values
# For a shape that reaches a task: values, and a step of the seed, which decides what its first row holds.
_HARD = (
    ("special", 0),
    ("special", 1),
    ("offset", 0),
    ("special", 2),
    ("ties", 0),
    ("special", 3),
    ("extreme", 0),
)


def variants_to_try(kernel: Kernel, given: Mapping[str, Any]) -> list[Variant]:
    """Every type for the first choice of optional tensors. The other choices take the types in turn."""
    first, *others = (narrowed for narrowed, _ in kernel.presences(given))
    found = kernel.variants(first)
    for turn, narrowed in enumerate(others):
        names = kernel.names(narrowed)  # an absent tensor has no strides
        choices = kernel.variants({name: value for name, value in narrowed.items() if name in names})
        found.append(choices[turn % len(choices)])
    return found


def sweep(
    variant: Variant,
    given: Mapping[str, Any] | None = None,
    kinds: Sequence[str] = (),
    seed: int = 0,
    part: int = 0,
    parts: int = 1,
) -> list[Case]:
    """Small cases first. `given` fixes numbers, and `kinds` the values.

    Each of a kernel's `parts` variants looks for all of its tasks; they share out the rest of the work.
    """
    shapes = Shapes(variant, given or {}, seed * parts + part)
    products = shapes.for_products()
    first, *small = products[:1] + shapes.awkward()
    plain = "normal" if set(ranges_for(variant, first).values()) <= {"any"} else "domain"
    others = [kind for kind in KINDS if kind not in (plain, "domain")]
    chosen = [(first, kind, 0) for kind in (plain, *others)]
    each = 2 if parts * len(variant.lowered().tasks) <= _MANY_TASKS else 1
    for turn, numbers in enumerate(small, part):
        chosen += [(numbers, plain, 0), (numbers, others[-turn % len(others)], 0)][:each]
    if shapes.least > LARGEST // 10:
        small, chosen, products = [], [(first, plain, 0), (first, "special", 0)], []
    for_tasks, for_loops = shapes.covering([first, *small, *products])
    chosen += [(numbers, plain, 0) for numbers in products[1:] + for_tasks]
    if products:  # halves add exactly, so one wrong term shows among however many
        chosen += [(numbers, "ties", 0) for numbers in products[1:] + for_tasks]
        chosen += [
            (numbers, "special", 0) for numbers in products[1:] if shapes.cost(numbers) < _SECONDS / 20
        ]
    hard = islice(cycle(_HARD), 3 * part, None)
    chosen += [(numbers, *next(hard)) for numbers in for_tasks if shapes.cost(numbers) < _SECONDS / 40]
    extras = [(numbers, plain, 0) for numbers in distinct(for_loops[part::parts] + for_loops)]
    extras += [(numbers, *kind) for kind in _HARD for numbers in for_tasks if (numbers, *kind) not in chosen]
    budget = _SECONDS / parts - sum(shapes.cost(numbers) for numbers, _, _ in chosen if numbers in for_tasks)
    for extra in extras:
        if (cost := shapes.cost(extra[0])) <= budget:
            budget -= cost
            chosen.append(extra)
    if kinds:
        chosen = [(numbers, kind, 0) for numbers in distinct([c[0] for c in chosen]) for kind in kinds]
    return [Case(variant, numbers, kind, seed + step) for numbers, kind, step in chosen]
