"""Counting on the vector unit, once for each task."""

from __future__ import annotations

from xdsl.ir import SSAValue

from ascdsl.dialects.base import Shape
from ascdsl.passes.tile.vectorize.emitter import PROLOGUE, Emitter, Local
from ascdsl.symbolic.expr import Int, align, call, minimum


def positions(emitter: Emitter, dtype: str, elements: Int) -> SSAValue:
    """0, 1, 2, ...: a bit at a time within one repeat, then by doubling."""
    scope, number = emitter.scope, (lambda n: call("to_real", n)) if dtype == "f32" else (lambda n: n)
    buffer = emitter.scratch(dtype, elements, "position")
    emitter.instruction("Duplicate", buffer, scalar=number(0), count=64)
    for bit in (1, 2, 4, 8, 16, 32):
        lanes = sum(1 << lane for lane in range(64) if lane & bit)
        emitter.instruction("Adds", buffer, buffer, scalar=number(bit), bits=(lanes, 0))
    end = scope.let("positions", align(elements, 64))
    with scope.loop("doubling", scope.let("doublings", call("log2ceil", end // 64))) as doubling:
        done = scope.let("done", call("shl", 64, doubling))
        emitter.instruction(
            "Adds", buffer, buffer, at=(done, 0), scalar=number(done), count=minimum(done, end - done)
        )
    return buffer


def count_up(emitter: Emitter, axes: Shape, stride: Int) -> Local:
    scope, layout = emitter.scope, emitter.layouts.of(axes)
    with scope.at_depth(PROLOGUE):
        if (steps := scope.cached((axes, stride))) is None:
            steps = scope.frames[-1].cache[axes, stride] = positions(emitter, "i32", layout.elements)
            if stride != 1:
                lanes = align(layout.elements, 64)
                emitter.instruction("Muls", steps, steps, scalar=call("wrap32", stride), count=lanes)
    return Local(steps, "i32", layout)
