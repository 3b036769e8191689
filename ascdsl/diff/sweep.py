"""The cases that `ascdsl diff` runs when it is given no inputs."""

import random
from collections.abc import Iterable, Iterator, Mapping, Sequence
from functools import cached_property
from itertools import cycle, islice
from typing import Any

import numpy as np

from ascdsl.api.values import number
from ascdsl.api.variant import EXTENTS, Variant
from ascdsl.dialects import flow, tensor
from ascdsl.dialects.base import Op, ops
from ascdsl.diff.reach import Reach
from ascdsl.diff.requirements import Numbers, Requirements
from ascdsl.diff.values import KINDS, Case
from ascdsl.errors import AscError
from ascdsl.extents import declared_shapes
from ascdsl.symbolic.expr import evaluate, symbols

# (rows, row length), around a block, a repeat, 255 repeats and the number of cores.
_AWKWARD = ((49, 100), (1, 1), (257, 7), (3, 64), (1, 7), (11, 1000), (12, 2049), (2, 4096), (0, 5), (3, 0))
_FLOATS = (0.5, 0.9, 0.25, 0.75)  # fit for an epsilon, a probability, a decay or a scale
_INTEGERS = (3, 1, 2, 7)
_DRAWS = 150  # random shapes among which to look for each task
_SKEWS = (0.4, 1, 0.15, 0.6)  # a round of draws for each, while a task is missing; low favours large shapes
_LARGEST = 3_000_000  # elements, in a case that is the only way to reach a task
_SECONDS = 6  # for one kernel's larger cases; reaching every task may take more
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


def sweep(
    variant: Variant,
    given: Mapping[str, Any] | None = None,
    kinds: Sequence[str] = (),
    seed: int = 0,
    part: int = 0,
    parts: int = 1,
) -> list[Case]:
    """Small cases first. `given` fixes numbers, and `kinds` the values.

    Each of a kernel's `parts` variants reaches all of its tasks; they share out the rest of the work.
    """
    shapes = _Shapes(variant, given or {}, seed)
    first, *small = shapes.awkward()
    plain = _plain_kind(Case(variant, first, seed=seed))
    others = [kind for kind in KINDS if kind != plain]
    chosen = [(first, kind, 0) for kind in (plain, *others)]
    for turn, numbers in enumerate(small, part):
        chosen += [(numbers, plain, 0), (numbers, others[-turn % len(others)], 0)][: 1 + (parts <= 3)]
    if shapes.least > _LARGEST // 10:
        small, chosen = [], [(first, plain, 0), (first, "special", 0)]
    for_tasks, for_loops = shapes.covering([first, *small])
    chosen += [(numbers, plain, 0) for numbers in for_tasks]
    hard = islice(cycle(_HARD), 3 * part, None)
    extras = [(numbers, *next(hard)) for numbers in for_tasks]
    extras += [(numbers, plain, 0) for numbers in _distinct(for_loops[part::parts] + for_loops)]
    extras += [(numbers, *kind) for kind in _HARD for numbers in for_tasks if (numbers, *kind) not in extras]
    budget = _SECONDS / parts - sum(map(shapes.cost, for_tasks))
    for extra in extras:
        if (cost := shapes.cost(extra[0])) <= budget:
            budget -= cost
            chosen.append(extra)
    if kinds:
        chosen = [(numbers, kind, 0) for numbers in _distinct([c[0] for c in chosen]) for kind in kinds]
    return [Case(variant, numbers, kind, seed + step) for numbers, kind, step in chosen]


def _plain_kind(case: Case) -> str:
    """Positive values for a kernel that makes NaN of negative ones: NaN would hide most mistakes."""
    if case.variant.level != "tensor":
        return "normal"
    results = case.call().run(case.variant.runner("reference"))
    return "positive" if any(np.any(result != result) for result in results.values()) else "normal"


class _Shapes:
    def __init__(self, variant: Variant, given: Mapping[str, Any], seed: int) -> None:
        self.variant = variant
        self.requirements = Requirements(variant)
        self.random = random.Random(seed)
        parameters = variant.parameters
        self.given = {name: op.fixed for name, op in parameters.items() if op.fixed is not None}
        self.given |= {
            name: number(name, op.kind, given[name]) for name, op in parameters.items() if name in given
        }
        self.free = parameters.keys() - self.given.keys()
        self.extents = [name for name, op in parameters.items() if name in self.free and op.kind in EXTENTS]
        self.steps = sum(isinstance(op, tensor.Value) for op in ops(variant.ir.body))
        self.refusal = AscError("no shapes were tried")
        # Fixed extents and requirements may allow no small case.
        ones = self.requirements.repaired(
            self._with_scalars(dict.fromkeys(self.extents, 1), 0), self.free, self.random
        )
        self.least = self.requirements.size(ones)

    def awkward(self) -> list[Numbers]:
        """The fixed list, with the last axis as the row's length and the first as the number of rows."""
        shapes = sorted(declared_shapes(self.variant.ir).values(), key=len, reverse=True)
        roles: dict[str, int] = {}
        for shape in filter(None, shapes):
            for axis in (-1, 0, *range(1, len(shape) - 1)):
                for name in sorted(symbols(shape[axis]))[:1]:
                    roles.setdefault(name, axis)
        has_rows = 0 in roles.values()
        found = []
        for turn, (rows, length) in enumerate(_AWKWARD):
            by_role = {0: rows, -1: length if has_rows else rows * length}
            extents = {
                name: by_role.get(roles.get(name, 1), 1 + (turn + 2 + index) % 4)
                for index, name in enumerate(self.extents)
            }
            if (numbers := self._accepted(extents, turn, _LARGEST // 20)) is not None:
                found.append(numbers)
        found = found or list(self._drawn([20, 2000] * 10))[:5]
        if not found:
            hint = f"; diff found no {', '.join(sorted(self.free))} that meet it, so give them with -D"
            raise AscError(self.refusal.message + (hint if self.free else ""), self.refusal.place)
        return _distinct(found) if self.extents else found[:1]

    @cached_property
    def reach(self) -> Reach:
        return Reach(self.variant.lowered())

    def cost(self, numbers: Numbers) -> float:
        """Roughly the seconds that a case takes. It is not measured, so that every run is the same."""
        per_element = 10e-9 * (10 + self.steps)
        return 0.01 + self.requirements.size(numbers) * per_element + self.reach(numbers).instructions * 5e-6

    def covering(self, done: list[Numbers]) -> tuple[list[Numbers], list[Numbers]]:
        """The cheapest drawn shapes that reach each task, and those that make each loop go round."""
        if not self.extents:
            return [], []
        covered = {op for numbers in done for op in self.reach(numbers).ops}
        drawn: list[tuple[Numbers, set[Op]]] = []
        for skew in _SKEWS:
            sizes = (_LARGEST ** (self.random.random() ** skew) for _ in range(_DRAWS))
            drawn += [(numbers, self.reach(numbers).ops) for numbers in self._drawn(sizes)]
            if covered.union(*(found for _, found in drawn)).issuperset(self.variant.lowered().tasks):
                break
        drawn.sort(key=lambda pair: self.cost(pair[0]))

        def reaching(kind: type) -> Iterator[Numbers]:
            for numbers, found in drawn:
                if any(isinstance(op, kind) for op in found - covered):
                    covered.update(found)
                    yield numbers

        return list(reaching(flow.Task)), list(reaching(flow.For))

    def _drawn(self, sizes: Iterable[float]) -> Iterator[Numbers]:
        """For each size, a shape with about that many elements, split at random among the axes."""
        for turn, size in enumerate(sizes):
            weights = [self.random.random() ** 3 + 1e-9 for _ in self.extents]
            extents = {}
            for name, weight in zip(self.extents, weights, strict=True):
                unit = self.random.choice((1, 1, 1, 16, 64))
                extent = round(size ** (weight / sum(weights)))
                extents[name] = extent - extent % unit if extent > unit else extent
            if (numbers := self._accepted(extents, turn, _LARGEST)) is not None:
                yield numbers

    def _with_scalars(self, extents: dict[str, int], turn: int) -> Numbers:
        wanted: Numbers = {**extents, **self.given}
        for index, (name, op) in enumerate(self.variant.parameters.items()):
            if name not in wanted:
                choices = {"f32": _FLOATS, "i32": _INTEGERS}.get(op.kind, (1, 0))
                keeps_default = op.default is not None and not symbols(op.default) and turn % 3 != 2
                wanted[name] = _default(op) if keeps_default else choices[(turn + index) % len(choices)]
        return wanted

    def _accepted(self, extents: dict[str, int], turn: int, largest: int) -> Numbers | None:
        """These extents with scalars, changed as the kernel's requirements and the largest size demand."""
        wanted = self._with_scalars(extents, turn)
        while True:
            numbers = self.requirements.repaired(wanted, self.free, self.random)
            longest = max(extents, key=wanted.__getitem__, default=None)
            if self.requirements.size(numbers) <= max(largest, 3 * self.least):
                break
            if longest is None or wanted[longest] <= 1:
                return None
            wanted[longest] = wanted[longest] // 3 | 1
        try:
            self.variant.shapes(numbers := self.variant.numbers(numbers))
        except AscError as refusal:
            self.refusal = refusal
            return None
        return numbers


def _default(op: flow.Parameter) -> int | float:
    assert op.default is not None
    return evaluate(op.default, {})


def _distinct(found: list[Numbers]) -> list[Numbers]:
    return list({tuple(numbers.items()): numbers for numbers in found}.values())
