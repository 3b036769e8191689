"""Small changes to a finished vec program, and what the `numpy` backend makes of each."""

from contextlib import contextmanager
from dataclasses import dataclass
from functools import cache, cached_property

from brute_force import Execution
from liveness import reaches_output

from ascdsl.backends.numpy.simulator import Simulator
from ascdsl.dialects import vec
from ascdsl.dialects.base import Op, dtype_of, walk
from ascdsl.diff import Case
from ascdsl.dtypes import BYTES
from ascdsl.errors import AscError
from ascdsl.targets.atlas_a2 import BLOCK

# Tried in turn, until one shows the mutant up.
INPUTS = [
    (kind, seed) for seed in range(300) for kind in ("normal", "positive", "ties", "special", "extreme")
]
USUAL_INPUTS = 120  # the others are for a lane that matters only if one element has a rare value
OUTCOMES = ("reported", "redundant", "changed", "padding", "same", "survived")
REPORTED, REDUNDANT, CHANGED, PADDING, SAME, SURVIVED = OUTCOMES


@dataclass(frozen=True)
class Mutant:
    op: Op
    field: str = ""  # none: the op is removed
    index: int | None = None
    change: int = 0

    def __str__(self):
        what = (
            f"{self.field}{'' if self.index is None else [self.index]} {self.change:+}"
            if self.field
            else "removed"
        )
        return f"{self.op.name} {self.op.fields()}: {what}"

    @contextmanager
    def applied(self, evaluate=lambda value: value):
        op = self.op
        if not self.field:
            block, following = op.parent, op.next_op
            block.detach_op(op)
            yield
            block.insert_op_before(op, following) if following else block.add_op(op)
            return
        before = getattr(op, self.field)
        if self.index is None:
            setattr(op, self.field, evaluate(before) + self.change)
        else:
            spelt_out = {"at": "offsets", "blocks": "block_strides", "strides": "repeat_strides"}
            entries = list(before or getattr(op, spelt_out[self.field]))
            entries[self.index] = evaluate(entries[self.index]) + self.change
            setattr(op, self.field, tuple(entries))
        yield
        setattr(op, self.field, before)


def mutants_of(op):
    """A mask loses a lane, a stride gains a block, and an offset moves by the least that stays aligned."""
    if isinstance(op, vec.WaitFlag | vec.Barrier):
        yield Mutant(op)
    elif isinstance(op, vec.Counter):
        yield Mutant(op, "count", None, -1)
    elif isinstance(op, vec.Transfer):
        item = BYTES[dtype_of(op.memory)]
        yield Mutant(op, "at", op.memory_operand, 1)
        yield Mutant(op, "at", 1 - op.memory_operand, BLOCK // item)
        yield Mutant(op, "length", None, -item)
        if op.bursts != 1:
            yield from (Mutant(op, "memory_gap", None, item), Mutant(op, "chip_gap", None, 1))
    elif isinstance(op, vec.Vector):
        yield from (
            Mutant(op, field, None, -1) for field in ("mask", "count") if getattr(op, field) is not None
        )
        if op.bits:
            yield Mutant(op, "bits", 0, -1)
        for index, operand in enumerate(op.operands):
            yield Mutant(op, "at", index, BLOCK // BYTES[dtype_of(operand)])
            if op.count is None:
                yield from (Mutant(op, "blocks", index, 1), Mutant(op, "strides", index, 1))


class Subject:
    """A kernel lowered with all its extents fixed."""

    def __init__(self, variant, numbers):
        self.variant, self.numbers = variant.specialised(numbers), numbers
        self.kernel = self.variant.lowered().clone()
        self.call = cache(lambda kind, seed: Case(self.variant, self._numbers(seed), kind, seed).call())
        original = Simulator(self.kernel.clone())
        self.expected = cache(lambda *inputs: self._results(original, *inputs))

    def _numbers(self, seed):
        """A default such as 1e-8 hides what it is multiplied with, so odd seeds use larger scalars."""
        larger = {name: 0.375 for name, number in self.numbers.items() if isinstance(number, float)}
        return self.numbers | larger if seed % 2 else self.numbers

    def _results(self, runner, *inputs):
        return [array.tobytes() for array in self.call(*inputs).run(runner).values()]

    def _groups(self, *inputs):
        """What the cores execute."""
        groups = []

        class Watching(Simulator):
            def checked_turns(self, *arguments, **options):
                for turn in super().checked_turns(*arguments, **options):
                    groups.extend([turn.group] * (turn.depth == 0))
                    yield turn

        self._results(Watching(self.kernel), *inputs)
        return groups

    @cached_property
    def _executions(self):
        """Inputs that take the same path give the same one."""
        cores = [
            (g.steps, at)
            for inputs in INPUTS[:5]
            for g in self._groups(*inputs)
            for at in g.arguments.values()
        ]
        paths = {
            tuple((s.op, *s.values.values(), s.reach and a) for s, a in zip(*core, strict=True)): core
            for core in cores
        }
        return [Execution.of_steps(*core) for core in paths.values()]

    @property
    def length(self):
        """The most instructions that a core executes in one task."""
        return max((len(group.steps) for group in self._groups(*INPUTS[0])), default=0)

    def mutants(self):
        """Those of every op that is executed and does something."""
        steps = (step for group in self._groups(*INPUTS[0]) for step in group.steps)
        executed = {step.op for step in steps if step.operands or not step.call}
        executed |= {vec.Counter.around(op) for op in executed}
        return [mutant for op in walk(self.kernel.body) if op in executed for mutant in mutants_of(op)]

    def _shows(self, mutant, tried):
        with mutant.applied():
            runner = Simulator(self.kernel)
            try:
                differs = any(self._results(runner, *inputs) != self.expected(*inputs) for inputs in tried)
                outcome = CHANGED if differs else None
            except AscError:
                outcome = REPORTED
        return outcome

    def outcome(self, mutant):
        self.expected(*INPUTS[0])  # a fault of the kernel itself is not the mutant's
        if not mutant.field:
            if shown := self._shows(mutant, INPUTS[:5]):
                return REPORTED if shown == REPORTED else SURVIVED
            is_spare = isinstance(mutant.op, vec.Barrier) and not any(
                e.race(mutant.op) for e in self._executions
            )
            return REDUNDANT if is_spare else SURVIVED
        if shown := self._shows(mutant, INPUTS[:1]):
            return shown
        if not reaches_output(self.kernel, mutant, self.call(*INPUTS[0]), by_value=False):
            return PADDING
        if shown := self._shows(mutant, INPUTS[1:USUAL_INPUTS]):
            return shown
        calls = (self.call(*inputs) for inputs in INPUTS[:5])
        if not any(reaches_output(self.kernel, mutant, call, by_value=True) for call in calls):
            return SAME
        return self._shows(mutant, INPUTS[USUAL_INPUTS:]) or SURVIVED
