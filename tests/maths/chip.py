"""Primitives in f32, as the chip computes them, for testing the tensor passes by themselves."""

import numpy as np

import ascdsl
from ascdsl.backends.reference import Reference, prepare
from ascdsl.backends.reference.casts import is_float
from ascdsl.builtins import ELEMENTWISE
from ascdsl.dialects import tensor
from ascdsl.dialects.base import dtype_of, ops, producer, shape_of

INEXACT = ("exp", "log", "div", "sqrt")


class Chip(Reference):
    """With a generator, Exp, Ln, Div and Sqrt give either neighbour of the true result."""

    def __init__(self, kernel, numbers, tensors, random=None):
        super().__init__(kernel, numbers, tensors)
        self.random = random

    def map(self, function, *values):
        assert ELEMENTWISE[function].primitive, f"{function} was not decomposed"
        exact = super().map(function, *values)
        if not is_float(exact):
            return exact
        nearest = exact.astype(np.float32)
        if self.random is None or function not in INEXACT:
            return nearest
        other = np.nextafter(nearest, np.where(exact > nearest, np.inf, -np.inf).astype(np.float32))
        movable = (exact != nearest) & np.isfinite(other) & (np.abs(exact) > 2.0**-149)
        return np.where(movable & (self.random.random(exact.shape) < 0.5), other, nearest)

    def fold(self, function, value, axes):
        assert function in ("sum", "max", "min"), f"{function} was not decomposed"
        if function == "sum" and is_float(value):
            return np.asarray(value.astype(np.float32).sum(axis=axes, keepdims=True))
        return super().fold(function, value, axes)


def cycles(kernel):
    """Vector cycles for 64 elements, of the ops that have the first input's shape."""
    full = next(shape_of(op.result) for op in ops(kernel.body) if isinstance(op, tensor.Read))
    total = 0
    for op in ops(kernel.body):
        if isinstance(op, tensor.Elementwise) and shape_of(op.result) == full:
            first_is_constant = isinstance(producer(op.operands[0]), tensor.Constant)
            is_axpy = op.function == "add" and _is_scaled(op.operands[1]) and _is_last_use(op)
            on_bits = dtype_of(op.operands[-1]) == "bool"
            total += 0 if is_axpy or on_bits else 1 + (op.function in INEXACT) + first_is_constant
    return total


def _is_scaled(value):
    op = producer(value)
    return op.name == "tensor.mul" and value.has_one_use() and op.operands[1].owner.name == "tensor.constant"


def _is_last_use(op):
    return all(use.operation is op or use.operation.is_before_in_block(op) for use in op.operands[0].uses)


def variant_of(body, inputs="x: f32[M, N], w: f32[M, N]", result="f32[M, N]"):
    statements = body if "y =" in body else f"y = {body}"
    return ascdsl.loads(f"kernel k({inputs}) -> (y: {result}) {{\n{statements}\n}}")["k"].variant({})


def on_chip(call, random=None):
    """The results of the simplified kernel."""
    kernel = call.variant.lowered("simplify")
    return call.run(prepare(kernel, lambda *arguments: Chip(*arguments, random)))
