"""Values for a program's dimensions, around the sizes at which the lowering changes course."""

import math
from dataclasses import replace
from functools import partial
from random import Random

from ascdsl.api.variant import Variant
from ascdsl.backends.program import TilingFunction
from ascdsl.dtypes import fractal_of
from ascdsl.fuzz.case import Case, Sizes, Value
from ascdsl.symbolic import expr
from ascdsl.targets.atlas_a2 import BLOCK, MAX_REPEATS, REPEAT, UB_USABLE

_LANES = REPEAT // 4
_BOUNDARIES = (
    *(unit // width for unit in (BLOCK, REPEAT) for width in (1, 2, 4)),
    40, 48, 96,  # core counts
    MAX_REPEATS, 512, 1024, 8 * MAX_REPEATS, 4096,
    MAX_REPEATS * _LANES,  # the largest tile
    *(UB_USABLE // 4 // buffers for buffers in (1, 2, 4, 6, 8)),  # what fits on chip
    1 << 16,  # the range of a copy's fields
)  # fmt: skip
_SMALL = (1, 1, 2, 2, 3, 3, 4, 5, 7)
_ATTEMPTS = 30
_DRAWS = 60  # sizes among which to look for each task
_LARGEST = 1 << 21
_WORK = 3_000_000  # elements, in all the runs that only reach a task


def largest_tensor(case: Case, sizes: Sizes) -> int:
    """In elements. An empty axis counts as 1, so that it hides no huge one."""
    extents = {extent: max(1, int(expr.evaluate(extent, sizes))) for v in case.values for extent in v.shape}

    def stored(value: Value) -> int:
        units = (
            (*[1] * (len(value.shape) - 2), *fractal_of(value.dtype)) if value.nz else [1] * len(value.shape)
        )
        return math.prod(-(-extents[e] // unit) * unit for e, unit in zip(value.shape, units, strict=True))

    return max(map(stored, case.values))


def is_legal(case: Case, sizes: Sizes) -> bool:
    conditions = [condition for statement in case.statements for condition in statement.conditions]
    conditions += [expr.le(0, extent) for value in case.values for extent in value.shape]
    conditions += [expr.lt(0, divisor) for _, divisor in case.facts.quotients.values()]
    return all(expr.evaluate(condition, sizes) for condition in set(conditions))


def choose_sizes(case: Case, random: Random, elements: int) -> Sizes | None:
    """Legal sizes with no tensor past this many elements, or None if none turn up."""
    used = _in_shapes(case)
    for _ in range(_ATTEMPTS):
        sizes = {name: random.choice(_SMALL) for name in case.dimensions}
        for name in random.sample(used, len(used)):
            # The first dimension to grow has the most room, and each gets its turn at being first.
            room = elements * sizes[name] // largest_tensor(case, sizes)
            fitting = sorted(boundary for boundary in _BOUNDARIES if boundary < room)
            if fitting and random.random() < 0.85:
                boundary = random.choice(fitting[len(fitting) // 2 :] if random.random() < 0.5 else fitting)
                sizes[name] = boundary + random.choice((-1, 0, 0, 1, random.randrange(boundary) // 2))
        if used and random.random() < 0.03:
            sizes[random.choice(used)] = 0
        if is_legal(case, sizes) and largest_tensor(case, sizes) <= 2 * elements:
            return sizes
    return None


def with_fixed_extents(case: Case, random: Random) -> Case:
    """The program with all or some of its dimensions compiled in, often at 0 or 1."""
    fixed = frozenset(name for name in case.dimensions if random.random() < 0.5 or random.random() < 0.6)
    chosen = random.choice(case.sizes)
    for name in sorted(fixed):
        edge = {**chosen, name: random.randint(0, 1)}
        chosen = edge if random.random() < 0.2 and is_legal(case, edge) else chosen
    case = replace(case, fixed=fixed, sizes=(chosen, *case.sizes))
    sizes = {tuple(found.items()): found for found in map(partial(_keeping_fixed, case), case.sizes)}
    usable = (s for s in sizes.values() if is_legal(case, s) and largest_tensor(case, s) <= _LARGEST // 4)
    return replace(case, sizes=tuple(usable) or (chosen,))


def _keeping_fixed(case: Case, sizes: Sizes) -> Sizes:
    return {name: case.sizes[0][name] if name in case.fixed else size for name, size in sizes.items()}


def reaching_other_tasks(case: Case, variant: Variant, random: Random) -> list[Sizes]:
    """The smallest drawn sizes at which the tiling picks each task that `case.sizes` miss.

    Compiling costs far more than running, so every task that was compiled is worth a run.
    """
    tiling = TilingFunction(variant.lowered())

    def tasks(sizes: Sizes) -> set[object]:
        return {run.task for run in tiling(variant.numbers(case.numbers(sizes))).runs}

    drawn = [_keeping_fixed(case, _lopsided(case, random)) for _ in range(_DRAWS)]
    weighed = [(largest_tensor(case, sizes), sizes) for sizes in drawn if is_legal(case, sizes)]
    missed = set(variant.lowered().tasks).difference(*map(tasks, case.sizes))
    found, work = [], 0
    for elements, sizes in sorted(weighed, key=lambda pair: pair[0]):
        if not missed or work + elements > _WORK:
            break
        if reached := missed & tasks(sizes):
            missed -= reached
            work += elements
            found.append(sizes)
    return found


def _lopsided(case: Case, random: Random) -> Sizes:
    """One very long axis, perhaps one middling, and the others short."""
    sizes = {name: random.choice(_SMALL) for name in case.dimensions}
    if used := _in_shapes(case):
        if random.random() < 0.5:
            sizes[random.choice(used)] = random.choice(_BOUNDARIES[:10]) + random.choice((-1, 0, 0, 1))
        long = random.choice(used)
        room = _LARGEST ** random.uniform(0.6, 1) / largest_tensor(case, {**sizes, long: 1})
        sizes[long] = math.ceil(room)
    return sizes


def _in_shapes(case: Case) -> list[str]:
    return sorted({name for value in case.values for extent in value.shape for name in expr.symbols(extent)})
