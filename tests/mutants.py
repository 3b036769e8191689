"""Small changes to a finished vec program, and what the `numpy` backend makes of each."""

from collections import Counter, defaultdict
from contextlib import ExitStack, contextmanager
from dataclasses import dataclass
from functools import cache, cached_property

from brute_force import Execution
from liveness import reaches_output

from ascdsl.backends.numpy.simulator import Simulator
from ascdsl.dialects import cube, flow, vec
from ascdsl.dialects.base import Op, dtype_of, walk
from ascdsl.diff import Case
from ascdsl.dtypes import BYTES
from ascdsl.errors import AscError
from ascdsl.targets.atlas_a2 import BLOCK, CUBE_CORE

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

    @property
    def ops(self):
        return (self.op,)

    @property
    def may_be_spare(self):
        return isinstance(self.op, vec.Barrier)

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


@dataclass(frozen=True)
class WholeFlag:
    """All the sets and waits of one event of a task, or of one cross-core counter, go together.

    None is then left unmatched, so counting them does not show it: only the lost order does.
    """

    name: str
    ops: tuple
    field, may_be_spare = "", True

    def __str__(self):
        return f"{self.name}: removed whole"

    @contextmanager
    def applied(self):
        with ExitStack() as stack:
            for op in self.ops:
                stack.enter_context(Mutant(op).applied())
            yield


def has_product(kernel):
    return flow.CUBE in kernel.kinds_of_core


def _holds_one_number(value):
    """Then another offset into it reads the same."""
    uses = [use for use in value.uses if isinstance(use.operation, cube.Work)]
    writers = [use.operation for use in uses if use.index == 0]
    return bool(writers) and all(
        isinstance(op, cube.Fill) or (isinstance(op, cube.ToL0) and _holds_one_number(op.source))
        for op in writers
    )


def _cube_mutants(op):
    if isinstance(op, cube.Fill):  # the bytes that it misses may hold the same from an earlier tile
        return
    yield from (Mutant(op, field, None, -1) for field in ("rows", "columns", "k") if field in op.LIMITS)
    for index, operand in enumerate(op.operands):
        if index and _holds_one_number(operand):
            continue
        memory = CUBE_CORE.memories.get(cube.memory_of(operand))
        yield Mutant(op, "at", index, memory.alignment // BYTES[dtype_of(operand)] if memory else 1)


def mutants_of(op):
    """A mask loses a lane, a stride gains a block, and an offset moves by the least that stays aligned."""
    if isinstance(op, vec.WaitFlag | vec.Barrier | cube.CrossCoreFlag):
        yield Mutant(op)
    elif isinstance(op, vec.SetFlag):
        if has_product(flow.kernel_of(op)):
            yield Mutant(op)
    elif isinstance(op, cube.Work):
        yield from _cube_mutants(op)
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


def _teams(groups):
    """What each core does in one task, or with cross-core flags, what a block's cores do in one phase."""
    blocks, launched = defaultdict(list), Counter()
    for group in groups:
        task = group.run.task
        for core, arguments in group.arguments.items():
            if task.has_partner:
                block, member = task.place_of(core)
                launched[task, core] += 1
                team = blocks[task.launch, task.phase, launched[task, core], block]
                team.append((member, group.steps, arguments))
            else:
                yield [(0, group.steps, arguments)]
    yield from blocks.values()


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

        def path(steps, arguments):
            return tuple(
                (s.op, *s.values.values(), s.reach and a) for s, a in zip(steps, arguments, strict=True)
            )

        teams = (team for inputs in INPUTS[:5] for team in _teams(self._groups(*inputs)))
        paths = {tuple(path(*task[1:]) for task in team): team for team in teams}
        return list(map(Execution.of_tasks, paths.values()))

    @property
    def length(self):
        """The most instructions that a core executes in one task."""
        return max((len(group.steps) for group in self._groups(*INPUTS[0])), default=0)

    @property
    def _executed(self):
        """Every op that is executed and does something."""
        steps = (step for group in self._groups(*INPUTS[0]) for step in group.steps)
        executed = {step.op for step in steps if step.operands or not step.call}
        executed |= {vec.Counter.around(op) for op in executed}
        return [op for op in walk(self.kernel.body) if op in executed]

    def mutants(self):
        return [mutant for op in self._executed for mutant in mutants_of(op)]

    def whole_flags(self):
        flags, executed = defaultdict(list), set(self._executed)
        for task in self.kernel.tasks:
            for op in walk(task.body):
                if isinstance(op, vec.Flag):
                    flags[f"{op.event} of task '{task.title}'", task].append(op)
                elif isinstance(op, cube.CrossCoreFlag):
                    flags[f"counter {op.id}", None].append(op)
        return [WholeFlag(name, tuple(ops)) for (name, _), ops in flags.items() if executed.intersection(ops)]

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
            is_spare = mutant.may_be_spare and not any(e.race(mutant.ops) for e in self._executions)
            return REDUNDANT if is_spare else SURVIVED
        if shown := self._shows(mutant, INPUTS[:1]):
            return shown
        if isinstance(mutant.op, cube.Work):  # nothing excuses these
            return self._shows(mutant, INPUTS[1:USUAL_INPUTS]) or SURVIVED
        if not reaches_output(self.kernel, mutant, self.call(*INPUTS[0]), by_value=False):
            return PADDING
        if shown := self._shows(mutant, INPUTS[1:USUAL_INPUTS]):
            return shown
        calls = (self.call(*inputs) for inputs in INPUTS[:5])
        if not any(reaches_output(self.kernel, mutant, call, by_value=True) for call in calls):
            return SAME
        return self._shows(mutant, INPUTS[USUAL_INPUTS:]) or SURVIVED
