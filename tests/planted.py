"""Wrong passes, and what `ascdsl diff` makes of a kernel that one of them has spoilt."""

import numpy as np
from xdsl.passes import ModulePass

import ascdsl
from ascdsl.backends import reference
from ascdsl.dialects import tensor
from ascdsl.dialects.base import dtype_of, shape_of, value_type
from ascdsl.dialects.builder import TensorBuilder
from ascdsl.diff import sweep
from ascdsl.diff.report import Session
from ascdsl.dtypes import FLOATS
from ascdsl.symbolic.expr import maximum, minimum, real

OUTCOMES = FAILED, UNJUDGED, HARMLESS, PASSED = "failed", "could not judge", "changed nothing", "passed"


def widened(build, value):
    return build.cast(value, "f32" if dtype_of(value) in FLOATS else "i32")


def positions(build, extent):
    return build.add(tensor.Iota(type=value_type("i32", [extent]))).result


def negate(build, value):
    return build.map("not", value) if dtype_of(value) == "bool" else build.map("neg", widened(build, value))


def scale(build, value):
    return build.map("mul", build.cast(widened(build, value), "f32"), 1.001)


def swap_rows(build, value):
    """Rows 0 and 1."""
    if not shape_of(value):
        return value
    rows = shape_of(value)[0]
    at = positions(build, rows)
    index = build.map("where", build.map("lt", at, 2), build.map("sub", minimum(rows - 1, 1), at), at)
    fill = real(0) if dtype_of(value) in FLOATS else 0
    return build.add(tensor.Take(value, index, type=value.type, fill=fill)).result


def drop_tail(build, value):
    """What follows the last whole group of eight in each row stays zero."""
    if not shape_of(value):
        return value
    length = shape_of(value)[-1]
    kept = build.map("lt", positions(build, length), length // 8 * 8)
    return build.map("where", kept, widened(build, value), 0)


FAULTS = {"negate": negate, "scale by 1.001": scale, "swap two rows": swap_rows, "drop the tail": drop_tail}


def wrong_pass(fault, turn):
    class Wrong(ModulePass):
        name = "wrong"
        before = "decompose"

        def apply(self, ctx, module):
            stores = [op for op in module.walk() if isinstance(op, tensor.Store)]
            store = stores[turn % len(stores)]
            build, value = TensorBuilder(store), store.operands[-1]
            spoilt = FAULTS[fault](build, value)
            if dtype_of(value) == "i64" and spoilt.type != value.type:
                spoilt = build.cast(spoilt, "i32")
            store.operands[len(store.operands) - 1] = build.cast(spoilt, dtype_of(value))

    return Wrong


class LoseLastTerm(ModulePass):
    """Of each matrix product. Unlike the other faults, it adds no vector work."""

    name = "lose-last-term"
    before = "decompose"

    def apply(self, ctx, module):
        for op in [op for op in module.walk() if isinstance(op, tensor.Matmul)]:
            for side, (value, axis) in enumerate(((op.left, -1), (op.right, -2))):
                shape = list(shape_of(value))
                shape[axis] = maximum(shape[axis] - 1, 0)
                whole = {"starts": (0,) * len(shape), "steps": (1,) * len(shape)}
                shorter = tensor.Slice(value, type=value_type(dtype_of(value), shape), **whole)
                op.operands[side] = TensorBuilder(op).add(shorter).result


def outcome(source, kernel, fault, turn=0, **given):
    """`turn` picks the type, and the result that is spoilt."""
    variants = ascdsl.loads(source, plugins=[wrong_pass(fault, turn)])[kernel].variants(given)
    variant = variants[turn % len(variants)]
    cases = sweep(variant, given)
    summary = Session([variant], ["numpy"], []).run(variant, cases)
    if summary.failures or summary.doubts:
        return FAILED if summary.failures else UNJUDGED
    spoilt = reference.prepare(variant.lowered("wrong"))
    for call in (case.call() for case in cases):
        right = call.run(variant.runner("reference"))
        for name, result in call.run(spoilt).items():
            if np.any((result != right[name]) & ((result == result) | (right[name] == right[name]))):
                return PASSED
    return HARMLESS
