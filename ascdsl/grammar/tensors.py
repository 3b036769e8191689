"""A kernel's tensors in device memory: reading them and storing to them, dense or FRACTAL_NZ."""

from dataclasses import dataclass

from xdsl.ir import SSAValue

from ascdsl.dialects import flow, tensor
from ascdsl.dialects.base import Shape, ValueType, dtype_of, shape_of, value_type
from ascdsl.grammar.conversions import rounded, stored
from ascdsl.grammar.emitter import Emitter
from ascdsl.grammar.source import Mistake
from ascdsl.grammar.values import FALSE, Number, Value, shape
from ascdsl.grammar.views import iota, joined, row_index, sliced, taken
from ascdsl.symbolic import expr


@dataclass
class DeviceTensor:
    op: flow.Tensor
    shape: Shape  # as the kernel's body sees it
    assigned_at: int = 0
    value: SSAValue | None = None
    row_store: tensor.Scatter | None = None

    @property
    def nz(self) -> bool:
        return self.op.matrix is not None

    def read(self, b: Emitter) -> SSAValue:
        name = self.op.title
        if self.value is not None:
            return self.value
        if self.op.role == "out":
            raise Mistake(
                f"the output '{name}' is read before it is assigned; if it has an old value, it is inout"
            )
        value: SSAValue = b.add(tensor.Read(self.op.result, type=self._type(shape_of(self.op.result)))).result
        if self.row_store:
            value = _with_rows(b, value, *self.row_store.operands[1:])
        self.value = self._from_fractals(b, value) if self.nz else value
        self.value.name_hint = name
        return self.value

    def write(self, b: Emitter, number: Number) -> None:
        self._claim(b)
        name = self.op.title
        b.check_fits(shape(number), self.shape, f"the shape of '{name}'")
        value = stored(b, number, dtype_of(self.op.result), f"'{name}'")
        value.name_hint = value.name_hint or name
        whole = b.broadcast(value, self.shape)
        b.add(tensor.Write(self.op.result, self._to_fractals(b, whole) if self.nz else value))
        self.value = b.broadcast(rounded(b, value), self.shape)

    def write_rows(self, b: Emitter, index: Value, rows: Number) -> None:
        name = self.op.title
        if self.op.role != "inout" or self.nz or not self.shape:
            raise Mistake(
                f"a row store keeps the other rows, so '{name}' must be a dense inout tensor with rows"
            )
        self._claim(b)
        indices = row_index(b, index)
        b.check_fits(
            shape(rows), shape_of(indices) + self.shape[1:], f"the rows of '{name}' that are indexed"
        )
        value = stored(b, rows, dtype_of(self.op.result), f"'{name}'")
        self.row_store = b.add(tensor.Scatter(self.op.result, indices, value))
        self.value = None

    def _claim(self, b: Emitter) -> None:
        name = self.op.title
        if self.op.role == "in":
            raise Mistake(f"'{name}' is an input; use a new name, or declare it 'inout {name}' to update it")
        if self.assigned_at:
            raise Mistake(
                f"'{name}' is already assigned on line {self.assigned_at}; each output is assigned once"
            )
        self.assigned_at = b.line

    def _type(self, extents: Shape) -> ValueType:
        return value_type(dtype_of(self.op.result), extents)

    def _transposed(self, b: Emitter, value: SSAValue, last_four: tuple[int, ...]) -> SSAValue:
        batch = len(self.shape) - 2
        order = (*range(batch), *(batch + axis for axis in last_four))
        type = self._type(tuple(shape_of(value)[axis] for axis in order))
        return b.add(tensor.Transpose(value, type=type, order=order)).result

    def _from_fractals(self, b: Emitter, value: SSAValue) -> SSAValue:
        *batch, columns, rows, height, width = shape_of(value)
        padded = b.reshape(self._transposed(b, value, (1, 2, 0, 3)), (*batch, height * rows, width * columns))
        return sliced(b, padded, [(0, extent, 1) for extent in self.shape])

    def _to_fractals(self, b: Emitter, value: SSAValue) -> SSAValue:
        *batch, columns, rows, height, width = shape_of(self.op.result)
        for axis, padded in ((len(batch) + 1, width * columns), (len(batch), height * rows)):
            before, extent, after = shape_of(value)[:axis], shape_of(value)[axis], shape_of(value)[axis + 1 :]
            if (padding := padded - extent) != 0:
                zeros = b.broadcast(stored(b, FALSE, dtype_of(value), ""), (*before, padding, *after))
                value = joined(b, [value, zeros], axis)
        return self._transposed(b, b.reshape(value, (*batch, rows, height, columns, width)), (2, 0, 1, 3))


def _with_rows(b: Emitter, old: SSAValue, index: SSAValue, rows: SSAValue) -> SSAValue:
    """A tensor after a row store. The IR reads only old values, so each row is found among old and new."""
    (length, *row), count = shape_of(old), expr.product(shape_of(index))
    new = b.reshape(b.broadcast(rounded(b, rows), (*shape_of(index), *row)), (count, *row))
    places = iota(b, length + count)
    old_places = b.reshape(sliced(b, places, [(0, length, 1)]), (length, 1))
    hits = b.map("eq", old_places, b.reshape(b.cast(index, "i32"), [count]))
    written = b.reduce("max", b.map("where", hits, sliced(b, places, [(length, count, 1)]), 0), [1])
    return taken(b, joined(b, [old, new], 0), b.reshape(b.map("maximum", written, old_places), [length]))
