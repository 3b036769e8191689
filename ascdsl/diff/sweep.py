"""The cases that `ascdsl diff` runs when it is given no inputs."""

import random
from collections.abc import Iterable, Iterator, Mapping, Sequence
from itertools import cycle
from typing import Any

import numpy as np

from ascdsl.api.values import number
from ascdsl.api.variant import EXTENTS, Variant
from ascdsl.backends.program import Run, TaskFunction, TilingFunction
from ascdsl.dialects import flow, tensor
from ascdsl.dialects.base import Op, ops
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
_LARGEST = 3_000_000  # elements, in a case that is the only way to reach a task
_WORK = 150_000_000  # elements times ops, for one kernel's cases that only make a loop go round
_TRIPS = 3  # by its third trip, a loop reuses a buffer


def sweep(
    variant: Variant,
    given: Mapping[str, Any] | None = None,
    kinds: Sequence[str] = (),
    seed: int = 0,
    share: float = 1.0,
) -> list[Case]:
    """Small cases first. `given` fixes numbers, `kinds` the values, and `share` scales the larger cases."""
    shapes = _Shapes(variant, given or {}, seed)
    small = shapes.awkward()
    plain = _plain_kind(Case(variant, small[0], seed=seed))
    others = [kind for kind in KINDS if kind != plain]
    cases = [Case(variant, small[0], kind, seed) for kind in kinds or (plain, *others)]
    for numbers, other in zip(small[1:], cycle(others[::-1]), strict=False):
        cases += [Case(variant, numbers, kind, seed) for kind in kinds or (plain, other)]
    steps = sum(isinstance(op, tensor.Value) for op in ops(variant.ir.body)) or 20
    for numbers, is_new_task in shapes.covering(small, int(share * _WORK / (steps + 20))):
        cases += [Case(variant, numbers, kind, seed) for kind in kinds or (plain,)]
        if is_new_task and not kinds:
            # Such a shape may have one row, and the seed decides what is special about that.
            hard = [
                ("special", 0),
                ("offset", 0),
                ("special", 1),
                ("special", 2),
                ("special", 3),
                ("ties", 0),
            ]
            affordable = _LARGEST // 10 // max(shapes.requirements.size(numbers), 1)
            cases += [Case(variant, numbers, kind, seed + step) for kind, step in hard[:affordable]]
    return cases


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
        self.refusal = AscError("no shapes were tried")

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
        found = found or list(self._drawn(self.random.choice([20, 2000]) for _ in range(_DRAWS)))[:5]
        if not found and (numbers := self._accepted(dict.fromkeys(self.extents, 1), 0, 2**63)) is not None:
            found = [numbers]  # the fixed extents are large
        if not found:
            hint = f"; diff found no {', '.join(sorted(self.free))} that meet it, so give them with -D"
            raise AscError(self.refusal.message + (hint if self.free else ""), self.refusal.place)
        return _distinct(found) if self.extents else found[:1]

    def covering(self, done: list[Numbers], budget: int) -> Iterator[tuple[Numbers, bool]]:
        """The smallest drawn shapes that reach each task; then, within a budget, that repeat its loops."""
        if not self.extents:
            return
        reach = _Reach(self.variant.lowered())
        covered = {op for numbers in done for op in reach(numbers)}
        sizes = (_LARGEST ** (self.random.random() ** 0.4) for _ in range(_DRAWS))
        drawn = [(self.requirements.size(numbers), numbers) for numbers in self._drawn(sizes)]
        reached = [
            (size, numbers, reach(numbers)) for size, numbers in sorted(drawn, key=lambda pair: pair[0])
        ]
        for wanted in (flow.Task, flow.For):
            for size, numbers, found in reached:
                if any(isinstance(op, wanted) for op in found - covered) and (
                    wanted is flow.Task or size <= budget
                ):
                    covered |= found
                    budget -= size
                    yield numbers, wanted is flow.Task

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

    def _accepted(self, extents: dict[str, int], turn: int, largest: int) -> Numbers | None:
        """These extents with scalars, changed as the kernel's requirements and the largest size demand."""
        wanted: Numbers = {**extents, **self.given}
        for index, (name, op) in enumerate(self.variant.parameters.items()):
            if name not in wanted:
                choices = {"f32": _FLOATS, "i32": _INTEGERS}.get(op.kind, (1, 0))
                keeps_default = op.default is not None and not symbols(op.default) and turn % 3 != 2
                wanted[name] = _default(op) if keeps_default else choices[(turn + index) % len(choices)]
        while True:
            numbers = self.requirements.repaired(wanted, self.free, self.random)
            longest = max(extents, key=wanted.__getitem__, default=None)
            if self.requirements.size(numbers) <= largest:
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


class _Reach:
    """The tasks that a shape runs, and those of their loops that go round a few times."""

    def __init__(self, kernel: flow.Kernel) -> None:
        self.tiling = TilingFunction(kernel)
        self.tasks: dict[flow.Task, TaskFunction] = {}

    def __call__(self, numbers: Numbers) -> set[Op]:
        return {op for run in self.tiling(numbers).runs for op in (run.task, *self._loops(run))}

    def _loops(self, run: Run) -> list[flow.For]:
        repeated = []

        def first_trip(loop: flow.For, trips: range) -> range:
            if loop.slot is not None and len(trips) >= _TRIPS:
                repeated.append(loop)
            return trips[:1]

        if run.task not in self.tasks:
            self.tasks[run.task] = TaskFunction(run.task, lambda op: None)
        self.tasks[run.task](run, 0, lambda op, values: None, lambda op, at: 0, first_trip)
        return repeated
