"""Random well-typed programs over the whole language."""

from dataclasses import replace
from random import Random

from ascdsl.dtypes import FLOATS, LANGUAGE_TYPES, fractal_of
from ascdsl.fuzz import (
    indexing,
    integers,
    loops,
    maths,
    movement,
    parameters,
    products,
    scans,
    segments,
    sorting,
    views,
)
from ascdsl.fuzz.case import Case
from ascdsl.fuzz.draft import Draft
from ascdsl.fuzz.sizes import choose_sizes, with_fixed_extents

_STATEMENTS = {
    statement: weight
    for module in (
        maths,
        integers,
        movement,
        views,
        parameters,
        indexing,
        scans,
        loops,
        segments,
        sorting,
        products,
    )
    for statement, weight in module.STATEMENTS.items()
}
# With few cores, a small tensor already takes several trips of each loop.
_CORES = (None, None, None, None, 1, 2, 3, 5)


def generate(seed: int) -> Case:
    """The program of this seed, with a small, a middling and a large set of sizes.

    Every third one has extents that are compiled in.
    """
    random = Random(seed)
    while True:
        case = parameters.with_layouts(_program(random), random)
        budgets = (1 << 9, 1 << 14, 1 << 17)
        if sizes := [
            found for elements in budgets if (found := choose_sizes(case, random, elements)) is not None
        ]:
            case = replace(case, sizes=tuple(sizes))
            return with_fixed_extents(case, random) if seed % 3 == 0 else case


def _program(random: Random) -> Case:
    d = Draft(random)
    dtype = d.dtype(FLOATS if d.chance(0.8) else LANGUAGE_TYPES)
    if d.chance(0.06):
        matrix = tuple(map(d.multiple, fractal_of(dtype))) if d.chance(0.5) else d.shape(2)
        d.new_input(dtype, d.shape(random.choice((0, 0, 1))) + matrix, nz=True)
    else:
        d.new_input(dtype, d.shape())
    count = random.choice((1, 2, 2, 3, 3, 4, 5, 6, 8, 12))
    # Swarm testing: with only a few kinds of statement, rare ones meet each other.
    kinds = dict.fromkeys(random.sample(list(_STATEMENTS), 5), 1.0) if d.chance(0.3) else _STATEMENTS
    for statement in random.choices(list(kinds), list(kinds.values()), k=count):
        statement(d)
    last = d.values[-1]
    for value in random.sample(d.values, min(len(d.values), random.choice((0, 0, 0, 1, 2)))):
        movement.store(d, value)
    movement.store(d, last)
    return Case(
        tuple(d.inputs),
        tuple(d.statements),
        d.scalars,
        d.facts,
        tuple(d.dimensions),
        generic=d.main_float if d.chance(0.3) else "",
        pack="M" if d.chance(0.2) else "",
        cores=random.choice(_CORES),
    ).pruned()
