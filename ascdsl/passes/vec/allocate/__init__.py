"""Give every buffer an address, and tell the tiling function what they add up to.

Needs buffers with sizes. Guarantees that buffers that are live together do not overlap, and that the
tiling function picks no tile whose buffers exceed the usable on-chip memory. A buffer that a copy fills
or drains gets one slot for each tile in flight. The two sources of an instruction are put in different
banks where that can be had for nothing.

Before:  %x = vec.buffer : f32 (size=4 * n)
After:   %x = vec.buffer : f32 (size=4 * n, address=bytes * slot + 256, place=0)
"""

import re

from ascdsl.dialects import flow, vec
from ascdsl.dialects.base import walk
from ascdsl.passes.fits import restrict_tiles
from ascdsl.passes.kernel_pass import KernelPass
from ascdsl.passes.scope import Scope, host_scopes
from ascdsl.passes.vec.allocate.banks import Banks
from ascdsl.passes.vec.allocate.lifetimes import Lifetimes
from ascdsl.passes.vec.allocate.places import Place, assign_places
from ascdsl.symbolic.expr import Expr, Int, align, le, maximum
from ascdsl.targets.atlas_a2 import BANK_PERIOD, UB_USABLE


class Allocate(KernelPass):
    name = "allocate"

    def rewrite(self, kernel: flow.Kernel) -> None:
        for task, scope in host_scopes(kernel):
            if any(isinstance(op, vec.Buffer) and op.address is None for op in walk(task.body)):
                _allocate(task, scope)


def _allocate(task: flow.Task, scope: Scope) -> None:
    lifetimes = Lifetimes(task)
    banks = Banks(lifetimes.lives.values())
    places = assign_places(lifetimes, banks)
    name = scope.names.fresh("slot")
    for loop in lifetimes.loops:
        if loop.slots != 1 and loop.slot is not None and loop.body.first_op:
            loop.body.insert_op_before(flow.Let(var=name, value=loop.slot), loop.body.first_op)

    def lay_out(start: Int, kinds: tuple[str, ...]) -> Int:
        for number, place in enumerate(places):
            if place.kind not in kinds:
                continue
            size = scope.let(f"{_name(place)}_bytes", align(place.size, BANK_PERIOD))
            start = scope.let(f"{_name(place)}_at", start)
            shifts = [BANK_PERIOD // 2 * banks.root(life)[1] for life in place.lives]
            pitch = size + BANK_PERIOD * any(shifts)
            for life, shift in zip(place.lives, shifts, strict=True):
                slot = life.loop.slot_for(place.kind == "in") if life.loop and place.pinned else 0
                life.buffer.address, life.buffer.place = start + slot * pitch + shift, number
                life.buffer.size = size if isinstance(life.buffer.size, Expr) else life.buffer.size
            start += pitch * place.slots
        return start

    # What only the prologue needs shares its bytes with what the vector pipe is first to touch later.
    shared = lay_out(0, ("in", "lasting"))
    task.footprint = maximum(lay_out(shared, ("prologue",)), lay_out(shared, ("temporary", "out")))
    if any(place.kind == "prologue" for place in places):
        task.body.insert_op_before(vec.Barrier(), lifetimes.loops[0])
    scope.names.taken.discard(name)
    scope.flush_before(task)
    restrict_tiles(task, le(task.footprint, UB_USABLE))


def _name(place: Place) -> str:
    """After its first buffer, whose name may have characters that a symbol cannot."""
    return re.sub(r"\W", "_", place.lives[0].buffer.result.name_hint or place.kind)
