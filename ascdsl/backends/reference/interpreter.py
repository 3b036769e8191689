"""The meaning of every tensor op, in terms of a few operations on some kind of value.

The reference's values are arrays. Those of `ascdsl.diff` are the intervals that a correct result lies in.
"""

import math
from abc import ABC, abstractmethod
from collections.abc import Callable, Mapping
from functools import partial
from typing import Any, Generic, TypeVar, cast

import numpy as np
from xdsl.ir import Block, SSAValue

from ascdsl.analysis.decisions import feeding_decisions
from ascdsl.analysis.nests import inputs_of
from ascdsl.backends.program import Numbers
from ascdsl.backends.reference import indexing, sorting
from ascdsl.backends.reference.casts import convert
from ascdsl.backends.reference.memory import Memory, Window, replaced
from ascdsl.backends.reference.segments import Segments
from ascdsl.backends.runner import NUMPY_TYPES, Array
from ascdsl.builtins import REDUCTIONS
from ascdsl.builtins.reductions import Over
from ascdsl.dialects import flow, tensor
from ascdsl.dialects.base import Op, Shape, dtype_of, ops, shape_of, walk
from ascdsl.dialects.segments import Integer, Loop
from ascdsl.dtypes import BYTES, FLOATS, MAX_ELEMENTS
from ascdsl.errors import AscError
from ascdsl.symbolic.expr import Int, call, evaluate
from ascdsl.system.memory import require_memory

V = TypeVar("V")
Axes = tuple[int, ...]


class Interpreter(ABC, Generic[V]):
    """One run of a tensor-level kernel."""

    def __init__(self, kernel: flow.Kernel, numbers: Numbers, tensors: Mapping[str, Array]) -> None:
        self.kernel = kernel
        self.numbers = dict(numbers)
        self.tensors = dict(tensors)
        for op in kernel.parameters:
            if isinstance(op, flow.Tensor) and op.strides and op.title in tensors:
                shape = tuple(map(self.number, op.written or shape_of(op.result)))
                self.tensors[op.title] = tensors[op.title].reshape(shape)
        self.division = "div"  # as which function the current op's quotients are promised

    @abstractmethod
    def load(self, array: Array) -> V: ...

    @abstractmethod
    def move(self, function: Callable[..., Array], *values: V) -> V:
        """Apply a function of arrays that only picks and rearranges their elements."""

    @abstractmethod
    def indices(self, value: V) -> Array: ...

    @abstractmethod
    def map(self, function: str, *values: V) -> V: ...

    @abstractmethod
    def cast(self, value: V, dtype: str) -> V: ...

    @abstractmethod
    def bitcast(self, value: V, source: str, target: str) -> V: ...

    @abstractmethod
    def fold(self, function: str, value: V, axes: Axes) -> V:
        """A basic reduction: one that has no formula."""

    @abstractmethod
    def scan(self, function: str, value: V, axis: int) -> V: ...

    @abstractmethod
    def search(self, table: V, values: V, right: bool) -> V: ...

    @abstractmethod
    def matmul(self, left: V, right: V) -> V: ...

    def run(self) -> dict[str, V]:
        """What each written tensor holds afterwards."""
        self.exact, self.memory = feeding_decisions(self.kernel), Memory(self)
        with np.errstate(all="ignore"):
            self._kernel(self.kernel)
        titles = {op.title for op in self.kernel.parameters if isinstance(op, flow.Tensor)}
        return {title: value for title, value in self.memory.written.items() if title in titles}

    def _kernel(self, kernel: flow.Kernel) -> None:
        """Or a part of one. Whatever it reads, it reads first."""
        reads = (
            op for op in walk(kernel.body) if isinstance(op, tensor.Read) and flow.kernel_of(op) is kernel
        )
        self.segments = Segments(self, kernel)
        self._block(kernel.body, {op.result: self.memory[op.input] for op in reads})
        self.memory.settle()

    def _block(self, block: Block, values: dict[SSAValue, V]) -> list[V]:
        """Gives what it yields. A value is dropped from `values` after its last use."""
        body = [(op, [*inputs_of(op), *op.results]) for op in ops(block)]
        last_users = {value: op for op, used in body for value in used}
        for op, used in body:
            if isinstance(op, flow.Yield):
                return [values[operand] for operand in op.operands]
            self._step(op, values)
            for value in used:
                if last_users[value] is op:
                    values.pop(value, None)
                    self.segments.values.pop(value, None)
        return []

    def _step(self, op: Op, values: dict[SSAValue, V]) -> None:
        match op:
            case flow.Let():
                self.numbers[op.var] = self.number(op.value)
            case Loop():
                self.segments.offsets[op] = values[op.offsets]
            case tensor.Store() if op in self.segments.loops:
                self.memory[op.operands[0]] = self.segments.stored(op, values, self.memory[op.operands[0]])
            case tensor.Store():
                self._store(op, [values[operand] for operand in op.operands[1:]])
            case tensor.Read():
                pass
            case tensor.Reload():
                values[op.result] = self.memory[op.input]
            case tensor.Value():
                self.division = "true_div" if op in self.exact else "div"
                if op in self.segments.loops:
                    self.segments.compute(op, values)
                else:
                    results = self.compute(op, *(values[operand] for operand in op.operands))
                    values.update(zip(op.results, results, strict=True))
            case flow.Counted():
                carried = [values[operand] for operand in op.operands]
                for trip in range(self.number(op.trips)):
                    self.numbers[op.var] = trip
                    carried = self._block(op.body, values | dict(zip(op.body.args, carried, strict=True)))
                values.update(zip(op.results, carried, strict=True))
            case flow.Kernel():
                self._kernel(op)
            case flow.Attempt():
                self._block(op.body, {})
            case _ if op.regions:
                raise AscError(f"the reference cannot run {op.name}", self.kernel.place(op.line))

    def number(self, value: Int) -> Any:
        return evaluate(value, self.numbers)

    def shape(self, value: SSAValue) -> tuple[int, ...]:
        return tuple(map(self.number, shape_of(value)))

    def scalar(self, value: Int, dtype: str = "f32") -> V:
        number = self.number(call("wrap32", value) if dtype == "i32" else value)
        return self.load(convert(np.array(float(number) if dtype in FLOATS else number), dtype))

    def real(self, number: float) -> V:
        """A float that is not rounded."""
        return self.load(np.array(number, np.float64))

    def take(self, table: V, index: V, fill: V, dtype: str) -> V:
        at = self.indices(index)

        def rows(table: Array, fill: Array) -> Array:
            valid = (at >= 0) & (at < len(table))
            result = np.full(at.shape + table.shape[1:], fill, table.dtype)
            result[valid] = table[at[valid]]
            return result

        return self.move(rows, table, fill)

    def take_along(self, op: tensor.TakeAlong, table: V, index: V) -> V:
        pick = partial(indexing.take_along, index=self.indices(index), axis=op.axis)
        return self.move(pick, table, self.scalar(op.fill, dtype_of(op.result)))

    def sort(self, op: tensor.Sort, x: V) -> V:
        """For elements that are certain."""
        order = sorting.order_of(self.indices(x), op.axis, op.descending, self.shape(op.result)[op.axis])
        if op.gives == "positions":
            return self.load(order)
        return self.move(partial(np.take_along_axis, indices=order, axis=op.axis), x)

    def scatter_along(self, op: tensor.ScatterAlong, target: V, index: V, values: V) -> V:
        """Each update rounds as the chip's does, since their order is part of the meaning."""
        apply = partial(indexing.scatter_along, index=self.indices(index), axis=op.axis, function=op.function)
        return self.move(apply, *(self.cast(each, dtype_of(op.result)) for each in (target, values)))

    def scatter(self, target: V, index: V, rows: V, dtype: str) -> V:
        at = self.indices(index)

        def updated(target: Array, rows: Array) -> Array:
            valid, result = (at >= 0) & (at < len(target)), target.copy()
            result[at[valid]] = np.broadcast_to(rows, at.shape + target.shape[1:])[valid]
            return result

        return self.move(updated, target, rows)

    def unless_known(self, value: V, offsets: V, dtype: str) -> V:
        """What a loop over segments has stored. It may be anything if its offsets are in doubt."""
        return value

    def divide(self, dividend: V, divisor: V) -> V:
        return self.map(self.division, dividend, divisor)

    def reduce(self, function: str, value: V, over: Over) -> V:
        formula = REDUCTIONS[function].formula
        return cast(V, formula(self, value, over)) if formula else self.fold(function, value, over.axes)

    def _check_size(self, op: tensor.Value) -> None:
        """A value may be far larger than any of the caller's tensors."""
        shape, what = self.shape(op.result), f"the reference for '{self.kernel.title}'"
        if math.prod(filter(None, shape)) > MAX_ELEMENTS:
            raise AscError(f"{what} cannot hold a value of shape {list(shape)}", self.kernel.place(op.line))
        require_memory(8 * math.prod(shape), what)

    def _store(self, op: Op, operands: list[V]) -> None:
        target, memory = op.operands[0], self.memory
        dtype, shape = dtype_of(target), self.shape(target)
        value = self.cast(operands[-1], dtype)
        if isinstance(op, tensor.Write):
            memory[target] = self.move(lambda x: np.broadcast_to(x, shape), value)
        elif isinstance(op, tensor.WriteSlice):
            memory.slices[target].append((self.window(op.starts, self.shape(op.value), op.steps), value))
        else:
            assert isinstance(op, tensor.Scatter)
            rows = self.move(lambda x: x.reshape(tuple(map(self.number, op.in_rows))), memory[target])
            memory[target] = self.move(
                lambda x: x.reshape(shape), self.scatter(rows, operands[0], value, dtype)
            )

    def window(self, starts: Shape, counts: tuple[int, ...], steps: Shape) -> Window:
        axes = zip(map(self.number, starts), counts, map(self.number, steps), strict=True)
        ends = ((start, start + step * count, step) if count else (0, 0, 1) for start, count, step in axes)
        return (*(slice(start, None if stop < 0 else stop, step) for start, stop, step in ends), ...)

    def compute(self, op: tensor.Value, *operands: V) -> tuple[V, ...]:
        self._check_size(op)
        dtype = dtype_of(op.result)
        match op:
            case tensor.Elementwise():
                result = self.map(self.division if op.function == "div" else op.function, *operands)
            case tensor.Constant() | Integer():
                result = self.scalar(op.value, dtype)
            case tensor.Iota():
                result = self.load(np.arange(*self.shape(op.result), dtype=np.int32))
            case tensor.Cast():
                result = self.cast(operands[0], dtype)
            case tensor.Bitcast():
                result = self.bitcast(operands[0], dtype_of(op.input), dtype)
            case tensor.Reduce():
                result = self._reduce(op, operands[0])
            case tensor.Scan():
                terms = self.cast(operands[0], dtype) if dtype == "i64" else operands[0]
                result = self.scan(op.function, terms, op.axis)
            case tensor.Search():
                result = self.search(operands[0], operands[1], op.right)
            case tensor.Matmul():
                result = self.matmul(*operands)
            case tensor.Sort():
                result = self.sort(op, operands[0])
            case tensor.Take():
                result = self.take(operands[0], operands[1], self.scalar(op.fill, dtype), dtype)
            case tensor.Pad():
                result = self._pad(op, operands[0])
            case tensor.TakeAlong():
                result = self.take_along(op, *operands)
            case tensor.ScatterAlong():
                result = self.scatter_along(op, *operands)
            case tensor.UnpackBits():
                result = self._unpack_bits(op, operands[0])
            case tensor.SubReluCast():
                result = self._sub_relu_cast(dtype_of(op.input), dtype, *operands)
            case tensor.Softmax():
                _, exps, total = self._exponentials(operands[0], op.axes)
                result = self.map("div", exps, total)
            case tensor.LogSoftmax():
                result = self._log_softmax(op, operands[0])
            case tensor.AdjustSoftmaxRes():
                return self._adjust_softmax_res(op, *operands)
            case tensor.Norm():
                return self._norm(op, *operands)
            case tensor.Dropout():
                scaled = self.divide(operands[0], self.scalar(op.keep_prob))
                result = self.map("where", operands[1], scaled, self.real(0))
            case _:
                result = self.move(self._view(op), *operands)
        return (result,)

    def _view(self, op: tensor.Value) -> Callable[..., Array]:
        shape = self.shape(op.result)
        match op:
            case tensor.Broadcast():
                return lambda x: np.broadcast_to(x, shape)
            case tensor.Reshape():
                return lambda x: x.reshape(shape)
            case tensor.Transpose():
                return lambda x: x.transpose(op.order)
            case tensor.Concat():
                return lambda *parts: np.concatenate(parts, op.axis)
            case tensor.Slice():
                return lambda x: x[self.window(op.starts, shape, op.steps)]
        raise AscError(f"the reference cannot run {op.name}", self.kernel.place(op.line))

    def _pad(self, op: tensor.Pad, x: V) -> V:
        shape, fill = self.shape(op.result), self.scalar(op.fill, dtype_of(op.result))
        window = self.window(op.before, self.shape(op.input), (1,) * len(shape))
        return self.move(
            partial(replaced, (window,)), self.move(lambda v: np.broadcast_to(v, shape), fill), x
        )

    def _reduce(self, op: tensor.Reduce, x: V) -> V:
        over = Over(op.axes, math.prod(self.shape(op.input)[axis] for axis in op.axes))
        return self.reduce(op.function, self.cast(x, "i64") if dtype_of(op.result) == "i64" else x, over)

    def _exponentials(self, x: V, axes: Axes) -> tuple[V, V, V]:
        peak = self.fold("max", x, axes)
        exps = self.map("exp", self.map("sub", x, peak))
        return peak, exps, self.fold("sum", exps, axes)

    def _log_softmax(self, op: tensor.LogSoftmax, x: V) -> V:
        peak, _, total = self._exponentials(x, op.axes)
        # In halves, because `x - max` may overflow where the result does not.
        x, peak, logarithm = (self.map("mul", v, self.real(0.5)) for v in (x, peak, self.map("log", total)))
        scale = 2 / np.log(math.e if op.base is None else np.float64(self.number(op.base)))
        return self.map("mul", self.map("sub", self.map("sub", x, peak), logarithm), self.real(scale))

    def _adjust_softmax_res(self, op: tensor.AdjustSoftmaxRes, y: V, peak: V) -> tuple[V, V]:
        stored = dtype_of(op.operands[1])
        bits = f"i{8 * BYTES[stored]}"
        pattern = np.array(self.number(op.from_bits) % 2**32).astype(NUMPY_TYPES[bits])
        matches = self.map("eq", self.bitcast(peak, stored, bits), self.load(pattern))
        found = self.fold("any", self.move(np.ravel, matches), (0,))
        return self.map("where", matches, self.scalar(op.to), y), self.move(np.squeeze, found)

    def _norm(self, op: tensor.Norm, x: V, *others: V) -> tuple[V, ...]:
        shape = self.shape(op.input)
        row = Over((len(shape) - 1,), shape[-1])
        if isinstance(op, tensor.Normalize):
            mean, variance = (self.move(lambda v: v[..., None], v) for v in others[:2])
            x, others = self.map("sub", x, mean), others[2:]
        elif isinstance(op, tensor.LayerNorm):
            x, variance = self.map("sub", x, self.reduce("mean", x, row)), self.reduce("var", x, row)
        else:
            variance = self.reduce("mean", self.map("mul", x, x), row)
        rstd = self.map("rsqrt", self.map("add", variance, self.scalar(op.eps)))
        y = self.map("mul", x, rstd)
        y = self.map("mul", y, others[0]) if op.gamma else y
        y = self.map("add", y, others[-1]) if op.beta else y
        return (y, self.move(lambda v: v[..., 0], rstd)) if isinstance(op, tensor.Normalize) else (y,)

    def _unpack_bits(self, op: tensor.UnpackBits, mask: V) -> V:
        position = np.arange(self.shape(op.result)[-1], dtype=np.int32)
        width = 8 * BYTES[dtype_of(op.input)]
        word = self.cast(self.move(lambda x: x[..., position // width], mask), "i32")
        weight = self.load(np.int32(1) << (~position if op.msb_first else position) % width)
        return self.cast(self.map("and", word, weight), "bool")

    def _sub_relu_cast(self, source: str, target: str, a: V, b: V) -> V:
        difference = self.map("sub", self.cast(a, "f32"), self.cast(b, "f32"))
        difference = self.cast(self.cast(difference, source), "f32")
        kept = self.map("where", self.map("isnan", difference), self.real(0), self.map("relu", difference))
        if target == "i8":
            return self.cast(self.map("rint", kept), target)
        is_infinite = self.map("eq", kept, self.real(math.inf))
        saturated = self.map("minimum", kept, self.real(65504))
        return self.cast(self.map("where", is_infinite, kept, saturated), target)
