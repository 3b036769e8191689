"""How often a nest must read a row that comes in pieces.

A stage is one reading. A reduction that needs another's result belongs to a later stage, but for two pairs
that algebra lets finish together: `sum(exp(x - max(x)))` by rescaling, and `sum((x - k * sum(x)) ** 2)` by
moving the centre. They are recognised by their form, however they were written.
"""

from __future__ import annotations

from collections import Counter
from collections.abc import Sequence

from xdsl.ir import SSAValue

from ascdsl.analysis.nests import Nest, inputs_of, is_constant, needed_for, operands_of
from ascdsl.dialects import nest
from ascdsl.dialects.base import Op, dtype_of, ops, producer
from ascdsl.dialects.flow import role_of
from ascdsl.dialects.nest import Axes

MOST_READINGS = 4  # each starts again from the inputs, so beyond this rows are kept in the workspace


def pairs_in(structure: Nest) -> dict[nest.Reduce, nest.Reduce]:
    """For each sum that can finish together with the reduction that it depends on, that reduction."""
    pairs: dict[nest.Reduce, nest.Reduce] = {}
    for op in (op for op in ops(structure.op.body) if isinstance(op, nest.Reduce)):
        first = _depended_on(op)
        if first and first.function == "sum" and _goes_line_by_line(structure):
            continue
        if first and first not in pairs and first not in pairs.values() and first.reduced == op.reduced:
            pairs[op] = first
    return pairs


def _goes_line_by_line(structure: Nest) -> bool:
    """Such a variant is there for its short code, and a third reading takes less than moving the centre."""
    return not (structure.reduced - structure.sequential).isdisjoint(structure.op.single)


def _depended_on(total: nest.Reduce) -> nest.Reduce | None:
    if total.function != "sum" or dtype_of(total.result) != "f32":
        return None
    match operands_of(total.input, "exp"), operands_of(total.input, "mul"):
        case [shifted], _ if difference := operands_of(shifted, "sub"):
            values, peak = difference
            return _reduction_of(values, peak, "max")
        case _, [centred, again] if centred is again and (difference := operands_of(centred, "sub")):
            values, mean = difference
            match operands_of(mean, "mul", "div", "true_div"):
                case [row_sum, factor] if is_constant(factor):
                    return _reduction_of(values, row_sum, "sum")
    return None


def _reduction_of(values: SSAValue, candidate: SSAValue, function: str) -> nest.Reduce | None:
    op = candidate.owner
    return op if isinstance(op, nest.Reduce) and op.function == function and op.input is values else None


def stages_of(structure: Nest, held: Axes) -> dict[Op, int]:
    """For each op that crosses the rows, the stage in which it does. `held` iterators are all on chip.

    Stores come last, as one may overwrite what the stages read. Only the workspace is written at once.
    """
    pairs: dict[Op, Op] = dict(pairs_in(structure).items())
    stages: dict[Op, int] = {}
    done: dict[object, int] = {}  # how many stages are over before an op's results or a tensor can be used
    for op in ops(structure.op.body):
        needs = [op.tensor] if isinstance(op, nest.Load) and op.fresh else map(producer, inputs_of(op))
        done[op] = max((done.get(need, 0) for need in needs), default=0)
        if _crossed_by(op, structure) - held:
            stages[op] = done[op] = stages[pairs[op]] if op in pairs else done[op] + 1
            if isinstance(op, nest.Store):
                done[op.tensor] = stages[op]
    last = 1 + max((stage for op, stage in stages.items() if not isinstance(op, nest.Store)), default=0)
    results = [op for op in stages if isinstance(op, nest.Store) and role_of(op.tensor) != "workspace"]
    return stages | dict.fromkeys(results, max([last, *stages.values()]))


def _crossed_by(op: Op, structure: Nest) -> Axes:
    if isinstance(op, nest.Reduce | nest.Fold | nest.Search):
        return op.reduced
    if isinstance(op, nest.Scan):  # one core carries it along, but several must first learn their totals
        is_shared = structure.op.crossing == "split" and not structure.op.task
        return frozenset([op.along] * is_shared)
    if isinstance(op, nest.Store):
        return structure.axes(op) & structure.inner
    return frozenset([op.along] if isinstance(op, nest.Reindex) else ())


def times_run(structure: Nest, held: Axes) -> Counter[Op]:
    """For each op, how many stages need it."""
    stages = stages_of(structure, held)

    def inputs(value: SSAValue) -> Sequence[SSAValue]:
        is_done = value.owner in stages and not isinstance(value.owner, nest.Scan)
        return () if is_done else inputs_of(producer(value))

    times: Counter[Op] = Counter()
    for stage in set(stages.values()):
        roots = (value for op in stages if stages[op] == stage for value in inputs_of(op))
        times.update({producer(value) for value in needed_for(roots, inputs)} - stages.keys())
    return times | Counter[Op](structure.ops)


def readings(structure: Nest, held: Axes) -> int:
    return max(stages_of(structure, held).values(), default=1)
