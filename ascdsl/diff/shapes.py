"""Awkward extents and scalars for a kernel, and extents that reach each of its tasks."""

import random
from collections.abc import Iterable, Iterator, Mapping
from functools import cached_property
from itertools import cycle, islice
from typing import Any

from ascdsl.analysis.extents import declared_shapes
from ascdsl.api.values import number
from ascdsl.api.variant import EXTENTS, Variant
from ascdsl.dialects import flow, tensor
from ascdsl.dialects.base import walk
from ascdsl.diff.reach import Reach
from ascdsl.diff.requirements import Numbers, Requirements
from ascdsl.diff.strides import awkward_strides
from ascdsl.errors import AscError
from ascdsl.symbolic.expr import evaluate, symbols

# (rows, row length), around a block, a repeat, 255 repeats and the number of cores.
_AWKWARD = ((49, 100), (1, 1), (257, 7), (3, 64), (1, 7), (11, 1000), (12, 2049), (2, 4096), (0, 5), (3, 0))
# (rows, terms, columns) of a matrix product. No two sides are equal, so that none can stand for another.
_PRODUCTS = (
    (49, 100, 70),
    (3, 0, 5),
    (1, 300, 530),
    (32, 512, 64),  # whole fractals
    (530, 600, 790),  # several tiles, and a tail, on every axis
    (5, 9000, 19),  # so few tiles that the cores share the terms
    (2, 70001, 3),  # rows that lie further apart than an instruction can step
    (3, 2, 70001),
)
_MOST_PRODUCTS = 3  # of a kernel, that get those shapes
_FLOATS = (0.5, 0.9, 0.25, 0.75)  # fit for an epsilon, a probability, a decay or a scale
_INTEGERS = (3, 1, 2, 7)
_WIDE = (3, 2**32 + 1, 2, -(2**40) - 7)
_DRAWS = 150  # random shapes among which to look for each task
_ROUNDS = 4  # of further draws, while a task is missing
_MOST_TRIPS = 12  # of a loop's body; the reference runs them one by one
LARGEST = 3_000_000  # elements, in a case that is the only way to reach a task


class Shapes:
    def __init__(self, variant: Variant, given: Mapping[str, Any], seed: int) -> None:
        self.variant = variant
        self.requirements = Requirements(variant)
        self.random = random.Random(seed)
        parameters = variant.parameters
        self.given: Numbers = {name: op.fixed for name, op in parameters.items() if op.fixed is not None}
        self.given |= {
            name: number(name, op.kind, given[name]) for name, op in parameters.items() if name in given
        }
        self.free = parameters.keys() - self.given.keys() - variant.strides.keys()
        self.extents = [name for name, op in parameters.items() if name in self.free and op.kind in EXTENTS]
        self.steps = sum(isinstance(op, tensor.Value) for op in walk(variant.ir.body))
        self.counting = sorted(self.free & set().union(*map(symbols, self.requirements.trips)))
        self.refusal = AscError("no shapes were tried")
        # Fixed extents and requirements may allow no small case.
        ones = self.requirements.repaired(
            self._with_scalars(dict.fromkeys(self.extents, 1), 0), self.free, self.random
        )
        self.fewest_trips = self.requirements.most_trips(ones)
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
            if (numbers := self._accepted(extents, turn, LARGEST // 20)) is not None:
                found.append(numbers)
        found = found or list(self._drawn([20, 2000] * 4))[:5]
        if not found:
            hint = f"; diff found no {', '.join(sorted(self.free))} that meet it, so give them with -D"
            raise AscError(self.refusal.message + (hint if self.free else ""), self.refusal.place)
        return (
            distinct(found) if self.extents or self.variant.strides.keys() - self.given.keys() else found[:1]
        )

    def for_products(self) -> list[Numbers]:
        """A fixed list for each matrix product. The extents that are none of its sides stay small."""
        found = []
        for sides in list(dict.fromkeys(self.requirements.products))[:_MOST_PRODUCTS]:
            for turn, lengths in enumerate(_PRODUCTS):
                wanted: dict[str, int] = {}
                for side, length in zip(sides, lengths, strict=True):
                    if names := sorted(symbols(side) & set(self.extents) - wanted.keys()):
                        wanted |= dict.fromkeys(names, 1)
                        unit = evaluate(side, dict.fromkeys(symbols(side), 1) | self.given)
                        wanted[names[-1]] = -(-length // max(int(unit), 1))
                others = {name: 2 + (turn + index) % 2 for index, name in enumerate(self.extents)}
                if wanted and (numbers := self._accepted(others | wanted, turn, LARGEST // 2)) is not None:
                    found.append(numbers)
        return distinct(found)

    @cached_property
    def reach(self) -> Reach:
        return Reach(self.variant.lowered())

    def cost(self, numbers: Numbers) -> float:
        """Roughly the seconds that a case takes. It is not measured, so that every run is the same."""
        per_element = 10e-9 * (10 + self.steps)
        trips = self.requirements.most_trips(numbers)
        per_trip = self.requirements.size(numbers) * per_element + bool(trips) * self.steps * 3e-4
        return 0.01 + max(trips, 1) * per_trip + self.reach(numbers).instructions * 5e-6

    def covering(self, done: list[Numbers]) -> tuple[list[Numbers], list[Numbers]]:
        """The cheapest drawn shapes that reach each task, and those that make each loop go round."""
        if not self.extents:
            return [], []
        covered = {op for numbers in done for op in self.reach(numbers).ops}
        sizes = (LARGEST ** (self.random.random() ** 0.4) for _ in range(_DRAWS))
        drawn = [(numbers, self.reach(numbers).ops) for numbers in self._drawn(sizes)]
        for _ in range(_ROUNDS if drawn else 0):
            if covered.union(*(found for _, found in drawn)).issuperset(self.variant.lowered().tasks):
                break
            # A task that is still missing has a narrow range, which lies between those of other tasks.
            latest = {frozenset(found): numbers for numbers, found in self.random.sample(drawn, len(drawn))}
            near = (self._near(numbers) for numbers in islice(cycle(latest.values()), _DRAWS))
            drawn += [(numbers, self.reach(numbers).ops) for numbers in near if numbers is not None]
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
            extents = {}
            # Tasks for short axes have narrow ranges, so half of the shapes have only one long axis.
            longest = 12 if turn % 2 else size
            for left, name in enumerate(
                self.random.sample(self.extents, len(self.extents)), 1 - len(self.extents)
            ):
                extent = round(min(size, longest) ** self.random.random() if left else size)
                unit = self.random.choice((1, 1, 1, 16, 64))
                extents[name] = extent - extent % unit if extent > unit else extent
                size = max(size / extent, 1)
            if (numbers := self._accepted(extents, turn, LARGEST)) is not None:
                yield numbers

    def _near(self, numbers: Numbers) -> Numbers | None:
        extents = {name: int(numbers[name]) for name in self.extents}
        for name in self.random.choices(self.extents, k=2):
            scaled = round(extents[name] * 8 ** self.random.uniform(-1, 1))
            extents[name] = max(1, self.random.choice((scaled, scaled, self.random.randint(1, 16))))
        return self._accepted(extents, 0, LARGEST)

    def _with_scalars(self, extents: dict[str, int], turn: int) -> Numbers:
        wanted: Numbers = {**extents, **self.given}
        for index, (name, op) in enumerate(self.variant.parameters.items()):
            if name not in wanted and name in self.free:
                choices = {"f32": _FLOATS, "i64": _WIDE, "bool": (1, 0)}.get(op.kind, _INTEGERS)
                keeps_default = op.default is not None and not symbols(op.default) and turn % 3 != 2
                wanted[name] = _default(op) if keeps_default else choices[(turn + index) % len(choices)]
        return wanted

    def _accepted(self, extents: dict[str, int], turn: int, largest: int) -> Numbers | None:
        """These extents with scalars, changed as the kernel's requirements and the largest size demand."""
        wanted = self._with_scalars(extents, turn)
        while True:
            numbers = self.requirements.repaired(wanted, self.free, self.random)
            longest = max(extents, key=wanted.__getitem__, default=None)
            if self.requirements.most_trips(numbers) > max(_MOST_TRIPS, self.fewest_trips) and (
                counting := [name for name in self.counting if wanted[name] > 1]
            ):
                longest = max(counting, key=wanted.__getitem__)
            elif self.requirements.size(numbers) <= max(largest, 3 * self.least):
                break
            if longest is None or wanted[longest] <= 1:
                return None
            wanted[longest] = int(wanted[longest]) // 3 | 1
        numbers = awkward_strides(self.variant, numbers, turn) | numbers
        try:
            self.variant.shapes(numbers := self.variant.numbers(numbers))
        except AscError as refusal:
            self.refusal = refusal
            return None
        return numbers


def _default(op: flow.Parameter) -> int | float:
    assert op.default is not None
    return evaluate(op.default, {})


def distinct(found: list[Numbers]) -> list[Numbers]:
    return list({tuple(numbers.items()): numbers for numbers in found}.values())
