"""Make one kernel again of the parts that `outline-loops` made.

Needs tasks. Guarantees that no part and no `flow.attempt` is left, and that each part's launches follow those
of the part before. What an attempt has instead goes where its part would have refused the call.

    flow.attempt {                                         flow.if (condition=rows_applies) {
      flow.kernel {                                          flow.task (launch=0) {...}
        flow.require (condition=rows_applies, ...)   =>    } else {
        flow.task (launch=0) {...}                           flow.task (launch=1) {...}
      }                                                    }
    } else { flow.kernel { flow.task (launch=0) {...} } }
"""

from collections.abc import Sequence
from typing import cast

from xdsl.context import Context
from xdsl.dialects.builtin import ModuleOp
from xdsl.ir import Block, Operation
from xdsl.passes import ModulePass

from ascdsl.dialects import flow, tile
from ascdsl.dialects.base import Op, erase, ops, walk
from ascdsl.dialects.structure import tensors_around
from ascdsl.passes.vec.fold.dead_code import names_in

BESIDE_A_LOOP = "a loop shares its launch only with what starts and ends its carried values"


class InlineParts(ModulePass):
    name = "inline-parts"

    def apply(self, ctx: Context, op: ModuleOp) -> None:
        for kernel in flow.kernels(op):
            if parts := kernel.parts:
                _number_launches(parts)
                _share_functions(kernel, parts)
                for part in parts:
                    _inline(part)
                for attempt in reversed([each for each in walk(kernel.body) if type(each) is flow.Attempt]):
                    _branch(attempt)


def _number_launches(parts: Sequence[flow.Kernel]) -> None:
    first = 0
    for part in parts:
        repeats = [loop for loop in flow.loops_around(part) if isinstance(loop, flow.Repeat)]
        why = (
            f"the loop on line {repeats[-1].line} is launched trip by trip: {repeats[-1].why}"
            if repeats
            else ""
        )
        for task in part.tasks:
            task.launch += first
            task.why = task.why or why or BESIDE_A_LOOP * bool(task.launch)
        first = max((task.launch + 1 for task in part.tasks), default=first)


def _share_functions(kernel: flow.Kernel, parts: Sequence[flow.Kernel]) -> None:
    """Each part has the same functions to estimate times with. Those that use its own names stay."""
    shared: dict[str, flow.Define] = {}
    for part in parts:
        own = {op.var for op in ops(part.body) if isinstance(op, flow.Let)}
        for op in (op for op in ops(part.body) if isinstance(op, flow.Define)):
            if any(own & names_in(value) for each in (op, *walk(op.body)) for value in each.expressions()):
                own.add(op.title)
            elif shared.setdefault(op.title, op) is not op:
                erase(op)
    kernel.body.insert_ops_before(
        _detached(list(shared.values())), cast(Op, kernel.body.find_ancestor_op_in_block(parts[0]))
    )


def _inline(part: flow.Kernel) -> None:
    outer = tensors_around(part)
    for op in part.parameters:
        whole = outer[cast(flow.Tensor, op).title].result
        for use in op.result.uses:
            # Another part, or another trip, may read the same bytes.
            if isinstance(load := use.operation, tile.Load) and (
                flow.role_of(whole) != "in" or flow.loops_around(part)
            ):
                load.once = False
        op.result.replace_all_uses_with(whole)
        erase(op)
    _replace(part, part.body)


def _branch(attempt: flow.Attempt) -> None:
    """`choose` requires that some variant applies, in its branch for a nest that has work to do."""
    inside = (op for branch in attempt.body.ops if isinstance(branch, flow.If) for op in branch.body.ops)
    if applies := next((op for op in inside if isinstance(op, flow.Require)), None):
        block, choice = cast(Block, applies.parent), flow.If(condition=applies.condition)
        choice.body.add_ops(_detached(ops(block)[ops(block).index(applies) + 1 :]))
        choice.otherwise.add_ops(_detached(ops(attempt.otherwise)))
        erase(applies)
        block.add_op(choice)
    _replace(attempt, attempt.body)


def _replace(op: Operation, block: Block) -> None:
    cast(Block, op.parent).insert_ops_before(_detached(ops(block)), op)
    erase(op)


def _detached(found: list[Op]) -> list[Op]:
    return [cast(Op, cast(Block, op.parent).detach_op(op)) for op in found]
