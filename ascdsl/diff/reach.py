"""What a shape exercises in a lowered kernel, found without running it."""

from collections.abc import Iterator
from dataclasses import dataclass, field

from ascdsl.backends.program import Numbers, Run, TaskFunction, TilingFunction, typical_bounds
from ascdsl.dialects import flow
from ascdsl.dialects.base import Op

_TRIPS = 3  # by its third trip, a loop reuses a buffer


@dataclass
class Reached:
    ops: set[Op] = field(default_factory=set)  # tasks, and the loops over tiles that go round a few times
    instructions: int = 0  # about how many all cores execute


class Reach:
    def __init__(self, kernel: flow.Kernel) -> None:
        self.tiling = TilingFunction(kernel)
        self.tasks: dict[flow.Task, TaskFunction] = {}

    def __call__(self, numbers: Numbers) -> Reached:
        reached = Reached()
        for run in self.tiling(numbers, sample=True).runs:
            self._follow(run, reached)
        return reached

    def _follow(self, run: Run, reached: Reached) -> None:
        """The first trip of the first core stands for all."""
        weights, bounds = [run.cores * run.times], typical_bounds(run)

        def first_trip(loop: flow.For, trips: range) -> Iterator[int]:
            has_slots = loop.slot is not None or any(isinstance(op, flow.Running) for op in loop.body.ops)
            if has_slots and len(trips) >= _TRIPS:
                reached.ops.add(loop)
            weights.append(weights[-1] * len(trips))
            yield from trips[:1]
            weights.pop()

        def count(op: Op, values: object) -> None:
            reached.instructions += weights[-1]

        reached.ops.add(run.task)
        if run.task not in self.tasks:
            self.tasks[run.task] = TaskFunction(run.task, lambda op: (), has_data=False)
        self.tasks[run.task](
            run, 0, count, lambda op, at: bounds[op.tensor][at] if op.tensor in bounds else 0, first_trip
        )
