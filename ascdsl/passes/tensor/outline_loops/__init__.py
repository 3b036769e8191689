"""Divide a kernel that has loops into parts, which the passes up to `tile` then schedule one by one.

Needs primitives. Guarantees that a part has no loop, or else is one loop that a single nest can run with its
carried values on chip, with the work before and after it that fits in that nest. Any other loop becomes a
loop on the host, whose trips keep the carried values in the workspace. Where the extents decide, there are
both.

    %last = tensor.loop %first (var="t", ...) {...}        flow.attempt {
    tensor.write %y, %last                           =>      flow.kernel { the loop and the write }
                                                           } else {
                                                             %h = flow.tensor (role="workspace")
                                                             flow.kernel { tensor.write %h, %first }
                                                             flow.repeat (var="t", ...) { flow.kernel {...} }
                                                             flow.kernel { the write, of what %h holds }
                                                           }
"""

from typing import cast

from xdsl.ir import Block

from ascdsl.analysis.nests import Nest
from ascdsl.dialects import flow, tensor
from ascdsl.dialects.base import erase, ops
from ascdsl.passes.kernel_pass import KernelPass
from ascdsl.passes.scope import Names
from ascdsl.passes.tensor.index import margins_of
from ascdsl.passes.tensor.index_loops import OffChip, nest_of_loop
from ascdsl.passes.tensor.outline_loops.cuts import Cut
from ascdsl.passes.tensor.outline_loops.own_rows import mark_own_rows
from ascdsl.passes.tensor.outline_loops.parts import effects_in, part_of
from ascdsl.passes.tensor.outline_loops.room import surely_fits

TOO_LARGE = "what one trip needs at once does not fit on chip"


class OutlineLoops(KernelPass):
    name = "outline-loops"

    def rewrite(self, kernel: flow.Kernel) -> None:
        if kernel.whole is not kernel or not _first_loop(kernel):
            return
        mark_own_rows(kernel)
        outliner, everything = _Outliner(kernel), part_of(kernel, effects_in(kernel.body))
        for op in reversed(ops(kernel.body)):
            if op.dialect_name() == "tensor":
                erase(op)
        outliner.divide(everything, kernel.body)


def _first_loop(kernel: flow.Kernel) -> tensor.Loop | None:
    return next((op for op in ops(kernel.body) if isinstance(op, tensor.Loop)), None)


class _Outliner:
    def __init__(self, whole: flow.Kernel) -> None:
        self.whole, self.names, self.margins = whole, Names.outside(whole.body), margins_of(whole)

    def divide(self, kernel: flow.Kernel, host: Block) -> None:
        """Add what runs a kernel to a block of host code."""
        while loop := _first_loop(kernel):
            try:
                cut, structure = self.best_cut(kernel, loop)
            except OffChip as refusal:
                kernel = self.repeat(kernel, loop, host, refusal.why)
                continue
            self.begin(cut, cut.before(), host)
            if surely_fits(structure, self.whole):
                host.add_op(cut.on_chip())
            else:
                host.add_op(attempt := flow.Attempt(line=loop.line))
                attempt.body.add_op(cut.on_chip())
                again, instead = cut.on_chip(), attempt.otherwise
                self.divide(
                    self.repeat(again, cast(tensor.Loop, _first_loop(again)), instead, TOO_LARGE), instead
                )
            kernel = cut.after()
        if effects_in(kernel.body):
            host.add_op(kernel)

    def begin(self, cut: Cut, before: flow.Kernel, host: Block) -> None:
        self.names.taken.update(each.title for each in cut.workspaces)
        host.add_ops(cut.workspaces)
        self.divide(before, host)

    def repeat(self, kernel: flow.Kernel, loop: tensor.Loop, host: Block, why: str) -> flow.Kernel:
        """Launch each trip of its first loop. Gives what is left to do after that."""
        cut = Cut(kernel, loop, self.spare_names(), launches_trips=True)
        self.begin(cut, cut.before(), host)
        host.add_op(repeat := flow.Repeat(var=loop.var, trips=loop.trips, why=why, line=loop.line))
        self.divide(cut.trip(), repeat.body)
        return cut.after()

    def best_cut(self, kernel: flow.Kernel, loop: tensor.Loop) -> tuple[Cut, Nest]:
        """The loop's nest takes in as much as it can without needing larger tiles for that."""

        def tried(inlines: bool, fuses: bool) -> tuple[Cut, Nest]:
            cut = Cut(kernel, loop, self.spare_names(), inlines=inlines, fuses=fuses)
            return cut, Nest(nest_of_loop(cut.on_chip(), self.spare_names(), self.margins))

        _, alone = least = tried(inlines=False, fuses=False)
        for options in ((True, True), (False, True), (True, False)):
            try:
                cut, structure = tried(*options)
            except OffChip:
                continue
            if structure.count(structure.whole) == alone.count(alone.whole):
                return cut, structure
        return least

    def spare_names(self) -> Names:
        return Names(set(self.names.taken))
