"""The synchroniser on random programs, for the vector core and for the pipes of the cube core."""

import random

import pytest
from brute_force import Access, Execution
from vec_programs import kernel

from ascdsl.backends.numpy import check_addresses
from ascdsl.backends.program import Run, TaskFunction
from ascdsl.dialects import flow, vec
from ascdsl.dialects.base import value_type, walk
from ascdsl.passes.scope import Names, Scope
from ascdsl.passes.vec.synchronize import Synchronize, synchronize
from ascdsl.targets import DEFAULT_SOC, SOCS

CHIP = SOCS[DEFAULT_SOC]


def statements(rng, names, buffers):
    """Loads, instructions and stores in any order, on buffers that outer blocks may have declared."""
    lines, buffers = [], list(buffers)
    for _ in range(rng.randint(2, 6)):
        name, inner, kind = rng.choice(names), f"i{len(names)}", rng.random()
        if kind < 0.2 or not buffers:
            partition, slot = rng.randrange(9), rng.choice(["0", f"{name} % 2"])
            buffers.append(f"%b{rng.getrandbits(32)}")
            fields = f"size=64, address={128 * partition} + 64 * ({slot}), partition={partition}, slot={slot}"
            lines.append(f"{buffers[-1]} = vec.buffer : f32 ({fields})")
        a, b = rng.choice(buffers), rng.choice(buffers)
        at = f"16 * core() + {rng.choice(['0', '8', f'8 * ({name} % 2)'])}"
        if kind < 0.4:
            lines.append(f"vec.load {a}, %s (at=[0, {at}], length=32, fresh=true)")
        elif kind < 0.55:
            lines.append(f"vec.store %s, {a} (at=[{at}, 0], length=32)")
        elif kind < 0.75 or len(names) > 3:
            lines.append(f"vec.Abs {a}, {b} (at=[{rng.choice([0, 8])}, {rng.choice([0, 8])}], count=8)")
        elif kind < 0.9:
            body = statements(rng, [*names, inner], buffers)
            lines.append(
                f'flow.for (var="{inner}", stop={rng.choice([0, 1, 2, 3, 4])} + core()) {{ {body} }}'
            )
        else:
            sides = (statements(rng, [*names, "0"], buffers) for _ in range(2))
            lines.append("flow.if (condition={} % 2) {{ {} }} else {{ {} }}".format(name, *sides))
    return "\n".join(lines)


@pytest.mark.parametrize("first", [0, 60])
@pytest.mark.slow
def test_random_programs_have_no_race_and_leave_no_flag(first):
    events = set()
    for seed in range(first, first + 60):
        body = statements(random.Random(seed), ["core()"], [])
        tensor = '%s = flow.tensor : f32[32] (title="s", role="inout")'
        program = kernel(f'{tensor}\nflow.task (title="t", cores=2) {{ {body} }}')
        Synchronize().rewrite(program)
        check_addresses(program, {}, trips=None)
        events |= {op.event for op in walk(program.body) if isinstance(op, vec.Flag)}
    assert len(events) == 6  # between each two of the three pipes, both ways


# These stand for any instruction of a pipe.
WORK = {pipe: type(pipe, (vec.Work,), {"PIPE": pipe}) for pipe in CHIP.cube_core.pipes}


def matrix_product():
    """For each tile of the result, pieces go from L1 to L0A and L0B, and are summed in L0C."""
    task = flow.Task(title="product")
    scope = Scope(task.body, Names(set()))

    def buffer(memory, partition, slot):
        return scope.add(
            vec.Buffer(type=value_type("f16"), memory=memory, size=512, partition=partition, slot=slot)
        ).result

    with scope.loop("tile", 3) as tile:
        total = buffer("L0C", 0, tile % 2)
        with scope.loop("piece", 3) as piece:
            a, b = (buffer("L1", k, (3 * tile + piece) % 2) for k in range(2))
            scope.add(WORK["MTE2"](a))
            scope.add(WORK["MTE2"](b))
            with scope.loop("step", 4) as step:
                left, right = buffer("L0A", 0, step % 2), buffer("L0B", 0, step % 2)
                scope.add(WORK["MTE1"](left, a))
                scope.add(WORK["MTE1"](right, b))
                scope.add(WORK["M"](total, left, right))
        scope.add(WORK["FIX"](buffer("L1", 2, 0), total))
    return task


def executed(task):
    events = []

    def describe(op):
        if isinstance(op, vec.Work):
            return tuple(operand.owner.slot for operand in op.operands)
        return getattr(op, "id", 0) if isinstance(op, vec.Flag | vec.Barrier) else None

    def visit(op, numbers):
        if not isinstance(op, vec.Work):
            return events.append((op, numbers))
        pipe = CHIP.cube_core.pipes[op.PIPE]
        target, *sources = (
            (o.owner.memory, o.owner.partition, n) for o, n in zip(op.operands, numbers, strict=True)
        )
        assert target[0] in pipe.writes and all(source[0] in pipe.reads for source in sources)
        events.append([Access(op.PIPE, dict.fromkeys(sources, 1), {target: 1})])
        if not pipe.overlaps_itself:
            events.append((vec.Barrier(pipe=op.PIPE), 0))

    TaskFunction(task, describe)(Run(task, 1, {}), 0, visit, None)
    return Execution(events)


def test_it_orders_the_pipes_of_the_cube_core():
    task = matrix_product()
    assert executed(task).race() is not None
    synchronize(task, CHIP.cube_core, CHIP.geometry)
    execution, added = executed(task), list(walk(task.body))
    assert execution.race() is None

    # Each memory is handed on and back with a flag for each slot, and L1 for each operand too.
    flags = {(event[0].event, event[1]) for event in execution.events if isinstance(event[0], vec.Flag)}
    hops = ("MTE2_MTE1", "MTE1_MTE2", "MTE1_M", "M_MTE1", "M_FIX", "FIX_M")
    assert flags == {(hop, id) for hop in hops for id in range(4 if "MTE2" in hop else 2)}
    assert not any(isinstance(op, vec.Barrier) for op in added)
