"""Shows that a mutant touches only padding.

The unchanged program runs, and every bit that the mutant would compute from other lanes, or not at all, is
marked as garbage. If no garbage reaches an output, no output depends on the mutation.
"""

import numpy as np

from ascdsl.backends.access import REDUCTIONS
from ascdsl.backends.numpy.machine import Machine
from ascdsl.backends.numpy.shadow import Shadow
from ascdsl.backends.numpy.simulator import Simulator
from ascdsl.backends.numpy.stream import Step
from ascdsl.dialects import vec
from ascdsl.errors import AscError
from ascdsl.targets.atlas_a2 import BLOCK
from ascdsl.targets.instructions import Form

WHOLE_LISTS = (Form.SORT, Form.MERGE, Form.PACK, Form.SCATTER)


def addresses(operand):
    """In bits, for each repeat and lane; -1 where the lane is off."""
    repeat, lane = np.ogrid[: operand.repeats, : operand.width * (8 if operand.role == "bits" else 1)]
    start = 8 * (operand.start + repeat * operand.repeat_stride)
    if operand.role == "bits":
        return start + lane
    on = np.array([not operand.holes >> i & 1 for i in range(operand.width)])
    on = on & ((repeat < operand.repeats - 1) | (lane < (operand.tail or operand.width)))
    return np.where(on, start + 8 * operand.lane_offset(lane), -1)


def _flows(step, at):
    """Three flat arrays a lane: its destination, its turn among those with that destination, its sources."""
    if not step.operands:
        return np.empty(0, int), 0, []
    target, *sources = map(addresses, step.operands)
    if reach := step.reach:
        burst, byte = np.ogrid[: reach.bursts, : reach.length]
        memory, chip = (
            8 * (at * reach.item + burst * reach.pitch + byte).ravel(),
            target[:, : reach.length].ravel(),
        )
        return (chip, 0, [memory]) if step.operands[0].writes else (memory, 0, [chip])
    form, turn = step.op.instruction.form, np.zeros(target.shape, int)
    each = BLOCK // step.operands[-1].item
    if form in REDUCTIONS:
        turn = np.indices(sources[0].shape)[1]
        target = np.where(sources[0] < 0, -1, target[:, turn[0] // each * (form is Form.BLOCK_REDUCE)])
    elif form is Form.BRCB:
        sources = [sources[0].repeat(each, axis=1)]
    elif form is Form.TRANSPOSE:
        sources = [sources[0].reshape(len(target), 16, -1).swapaxes(1, 2).reshape(target.shape)]
    elif form is Form.GATHER_MASK:
        sources = [sources[0][:, int(step.op.mode == "ODD") :: 2]]
    elif form is Form.GATHER:
        sources[0] = np.full(target.shape, sources[0][0, 0])
    elif form in WHOLE_LISTS:  # any element between a source's two ends may land anywhere
        sources = [np.broadcast_to(source[:, [end]], target.shape) for source in sources for end in (0, -1)]
    elif step.operands[0].repeat_stride == 0:
        turn = np.indices(target.shape)[0]
    on = target >= 0
    return target[on], turn[on], [source[:, : on.shape[1]][on] for source in sources]


def _values(machine, core, step, sources):
    """What the sources hold, in place of where they are."""
    if isinstance(step.op, vec.Load):
        return [machine.memory[step.reach.tensor][sources[0] // 8]]
    if isinstance(step.op, vec.Vector) and step.op.instruction.form in WHOLE_LISTS:
        return sources  # which stand for whole lists
    chip, found = machine.chip[core], []
    for operand, at in zip(step.operands[-len(sources) :], sources, strict=False):
        if operand.role == "bits":
            found.append(chip.take(at // 8, mode="clip") >> at % 8 & 1)
        else:
            found += [chip.take(at // 8 + byte, mode="clip") for byte in range(operand.item)]
    if isinstance(step.op, vec.Vector) and step.op.instruction.form is Form.GATHER:
        offsets = np.stack(found[-4:], axis=1).view(np.uint32)[:, 0]
        return [
            chip.take(sources[0] // 8 + offsets + byte, mode="clip") for byte in range(step.operands[1].item)
        ]
    return found


def _is_sum(op):
    """A lane that holds +0 adds nothing to it, whether the lane is on or off."""
    return (
        isinstance(op, vec.Vector) and op.instruction.form in REDUCTIONS and op.instruction.meaning == "add"
    )


def _differing(machine, step, mutant, arguments, by_value):
    """The destinations, in bits, that the two versions of a step do not compute alike."""
    moves_in_memory = mutant.field == "at" and step.reach and mutant.index == step.op.memory_operand
    with mutant.applied(lambda value: value if moves_in_memory else step.number(value)):
        changed = Step(step.op, step.values)
    found = []
    for core, at in enumerate(arguments if by_value or step.reach else arguments[:1]):
        versions, written = [], []
        for version, offset in ((step, 0), (changed, mutant.change if moves_in_memory else 0)):
            target, turn, sources = _flows(version, at + offset)
            columns = _values(machine, core, version, sources) if by_value and sources else sources
            digest = target + (turn << 40)
            for column in columns:
                digest = digest * 0x5851F42D4C957F2D + column
            counts = np.any(columns, axis=0) if by_value and columns and _is_sum(step.op) else slice(None)
            versions.append((target[counts], digest[counts]))
            written.append(target)
        found.append(np.setxor1d(*written))
        for (target, digest), (_, other) in (versions, versions[::-1]):
            found.append(target[~np.isin(digest, other)])
    return np.unique(np.concatenate(found))


def reaches_output(kernel, mutant, call, by_value):
    """`by_value` also lets through a lane that reads equal values from elsewhere, or adds 0 to a sum."""

    def is_mutated(step):
        return mutant.op in (step.op, vec.Counter.around(step.op))

    class Comparing(Machine):
        def bind(self, step):
            action = super().bind(step)

            def compare(arguments):
                differing = _differing(self, step, mutant, arguments, by_value)
                before = self.chip.take(differing[:, None] // 8 + np.arange(4), axis=1, mode="clip")
                action(arguments)
                if by_value and step.op.name == "vec.Duplicate":  # a lane may hold that constant already
                    target = step.operands[0]
                    filled = self.chip[:, None, _flows(step, 0)[0][0] // 8 + np.arange(target.item)]
                    differing = differing[(before[..., : target.item] != filled).any(axis=(0, 2))]
                self.stretch.controls[len(self.stretch.steps), mutant] = differing

            return compare if is_mutated(step) else action

    class Marking(Shadow):
        def follow(self, stretch):
            self.verdicts.clear()
            super().follow(stretch)

        def bind(self, step):
            action = super().bind(step)

            def mark(arguments):
                action(arguments)
                differing, target = self.stretch.controls[self.position, mutant], step.operands[0]
                if isinstance(step.op, vec.Store) and differing.size:
                    raise AscError("the store itself differs")
                differing = differing[differing // 8 < self.chip.shape[1] - BLOCK]
                if target.role == "bits":
                    np.bitwise_or.at(
                        self.chip.T, differing // 8, (1 << differing[:, None] % 8).astype(np.uint8)
                    )
                else:
                    self.chip[:, differing[:, None] // 8 + np.arange(target.item)] = 0xFF

            return mark if is_mutated(step) else action

    runner = Simulator(kernel)
    runner.machine, runner.shadow = Comparing, Marking
    try:
        call.run(runner)
    except AscError:
        return True
    return False
