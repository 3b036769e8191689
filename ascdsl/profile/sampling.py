"""Runs a sample of a long loop's trips, so that the time to profile does not grow with the tensors."""

import math
from collections.abc import Callable, Iterable
from typing import Any

from ascdsl.backends.program import Describe, Run, TaskFunction, typical_bounds
from ascdsl.dialects import cube, flow
from ascdsl.dialects.base import Op, walk

_GOLDEN = (math.sqrt(5) - 1) / 2  # its multiples fall in step with no period that a loop may have
_FEWEST_SAMPLES = 4
_INNER_SHARE = 8  # a loop inside a long loop has this many times less to spend
_MOST_DEALT = 4096  # trips that all run, in a loop that deals work to the cores as it goes
_SHARED_HEAD, _SHARED_SAMPLES = 16, 4


class Code:
    """A task, compiled for a `Sampler`. `describe` gives (method, values), or None to skip an op."""

    def __init__(self, run: Run, describe: Describe, period: int = 1) -> None:
        self.run, self.bounds = run, typical_bounds(run)
        self.function = TaskFunction(run.task, describe, has_data=False)
        self.period = period  # trips are run and skipped in multiples of this
        inside = list(walk(run.task.body))
        sums = {op.parent_op() for op in inside if isinstance(op, flow.Running)}
        self.dealing = sums.intersection(
            op.parent_op() for op in inside if isinstance(op, flow.For) and op.step != 1
        )
        flags = [op for op in inside if isinstance(op, cube.CrossCoreFlag)]
        self.shared = {op for op in inside if isinstance(op, flow.For) and any(map(op.is_ancestor, flags))}


class Sampler:
    """Walks one core's ops. Each op visited stands for `weight` executions.

    A loop runs in full if that takes about `budget` ops or fewer. Otherwise its first and last trips run,
    and between them short stretches spread over the rest. Of a loop that it shares with other cores, through
    cross-core flags, all of them run the same trips.
    """

    code: Code
    waits = False  # whether it waits at cross-core flags

    def __init__(self, budget: float) -> None:
        self.budget = budget
        self.weight = 1.0
        self.work = 0
        self.period = 1
        self.phase = 0.0  # each core samples other trips, so that their errors cancel

    def execute(self, code: Code, core: int) -> None:
        self.code, self.period, self.phase = code, code.period, core * math.sqrt(2)

        def read(op: flow.Read, at: int) -> int:
            self.read(op, at)
            return code.bounds[op.tensor][at] if op.tensor in code.bounds else 0

        code.function(code.run, core, self.visit, read, self.trips)

    def visit(self, op: Op, described: Any) -> None:
        self.work += 1
        described[0](self, op, described[1])

    def read(self, op: flow.Read, at: int) -> None:
        """There is no data: the op binds its typical value, and every index is taken to be in range."""
        raise NotImplementedError

    def each(self, loop: flow.For, values: range) -> Iterable[int]:
        """Consecutive trips that do run."""
        raise NotImplementedError

    def jump(self) -> None:
        """The next trip does not follow the last one that ran."""

    def before_sample(self) -> Callable[[int, int], None]:
        """The result is called after the sample, with the numbers of trips run and skipped."""
        return lambda sampled, skipped: None

    def trips(self, loop: flow.For, values: range) -> Iterable[int]:
        is_short = len(values) - loop.drains <= _FEWEST_SAMPLES
        return self.each(loop, values) if is_short else self._sample(loop, values)

    def _sample(self, loop: flow.For, values: range) -> Iterable[int]:
        period, budget, weight, work = self.period, self.budget, self.weight, self.work
        self.budget = budget / min(len(values), _INNER_SHARE)
        is_shared, phase = self.waits and loop in self.code.shared, self.phase
        head = _SHARED_HEAD if is_shared else 2 * period  # enough to fill the pipes
        yield from self.each(loop, values[:head])
        rest = values[head:]
        stretches = (len(rest) - loop.drains) // period - 1
        affordable = max(_FEWEST_SAMPLES, 2 * budget / max(self.work - work, head))
        if is_shared and budget < math.inf:
            affordable, phase = _SHARED_SAMPLES, 0
        if stretches >= 2 * affordable and (loop not in self.code.dealing or len(values) > _MOST_DEALT):
            samples = int(affordable)
            self.weight = weight * stretches / samples
            after_sample = self.before_sample()
            for sample in range(samples):
                first = period * int((sample + (phase + sample * _GOLDEN) % 1) * stretches / samples)
                self.jump()
                yield from self.each(loop, rest[first : first + period])
            after_sample(samples * period, (stretches - samples) * period)
            self.jump()
            self.weight, rest = weight, rest[stretches * period :]
        yield from self.each(loop, rest)
        self.budget = budget
