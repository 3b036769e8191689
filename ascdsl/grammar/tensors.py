"""A kernel's tensors in device memory: reading them and storing to them, dense or FRACTAL_NZ."""

from collections.abc import Sequence
from dataclasses import dataclass, field

from xdsl.ir import SSAValue

from ascdsl.analysis.regions import Range, Region, apart, counts, cover, region_of, whole, within
from ascdsl.analysis.segments import over_all_segments
from ascdsl.dialects import flow, tensor
from ascdsl.dialects.base import Shape, ValueType, dtype_of, shape_of, value_type
from ascdsl.grammar.conversions import rounded, stored
from ascdsl.grammar.emitter import Emitter
from ascdsl.grammar.indexing import as_index, flat_index, indexed, is_indexed, require_i32_positions
from ascdsl.grammar.scatters import as_updates, updated
from ascdsl.grammar.source import Mistake
from ascdsl.grammar.subscripts import selection, sliced
from ascdsl.grammar.updated import with_rows, with_slice, zeros
from ascdsl.grammar.values import Number, Scalar, Value, shape
from ascdsl.grammar.views import joined, transposed
from ascdsl.symbolic.expr import every, le, lt, product


@dataclass
class DeviceTensor:
    op: flow.Tensor
    shape: Shape  # as the kernel's body sees it
    assigned_at: int = 0  # the line of its first store
    value: SSAValue | None = None
    parts: list[tensor.Store] = field(default_factory=list)  # the stores to its slices or rows, in order
    is_closed: bool = False  # it has had the one store that it may have
    in_segments: list[Region] = field(default_factory=list)  # what loops over segments have stored to
    reloaded: SSAValue | None = None  # all of it, at the latest start or end of a loop that stores to it
    claimed_at: int = 0  # the line of its first store since then
    in_loops: list[Region] = field(default_factory=list)  # of an output: the slices that loops have assigned

    @property
    def nz(self) -> bool:
        return self.op.matrix is not None

    @property
    def is_parted(self) -> bool:
        """Whether parts of it have been stored to."""
        return bool(self.parts or self.in_segments)

    @property
    def has_gaps(self) -> bool:
        """Whether it is an output whose slices do not plainly cover it."""
        regions = [region_of(store) for store in self.parts if isinstance(store, tensor.WriteSlice)]
        regions += [*self.in_segments, *self.in_loops]
        return self.op.role == "out" and bool(regions) and not cover(regions, self.shape)

    def read(self, b: Emitter) -> SSAValue:
        self._check_readable(whole(self.shape))
        if self.value is None:
            self.value = self._after(b, self.parts)
        return self.value

    def read_part(self, b: Emitter, subscripts: Sequence[Value]) -> Value:
        """A slice does not wait for the stores that plainly miss it."""
        if is_indexed(subscripts):
            return indexed(b, self.read(b), subscripts)
        region, result = selection(b, self.shape, subscripts)
        self._check_readable(over_all_segments(b.rows.loop if b.rows else None, region, self.shape))
        met = [
            s for s in self.parts if not (isinstance(s, tensor.WriteSlice) and apart(region, region_of(s)))
        ]
        last = met[-1] if met else None
        if isinstance(last, tensor.WriteSlice) and (part := within(region, region_of(last), self.shape)):
            return b.reshape(sliced(b, rounded(b, last.value), part), result)
        source = self.read(b) if met == self.parts and not self.in_segments else self._after(b, met)
        return b.reshape(sliced(b, source, region), result)

    def _check_readable(self, region: Region) -> None:
        if not all(apart(region, stored) for stored in self.in_segments):
            raise Mistake(
                f"what a loop over segments has stored to '{self.op.title}' cannot be read after it; "
                "use the value inside the loop, or read it in a second kernel"
            )

    def _after(self, b: Emitter, stores: Sequence[tensor.Store]) -> SSAValue:
        """All of it, after these stores."""
        name, dtype = self.op.title, dtype_of(self.op.result)
        if self.reloaded:
            value = self.reloaded
        elif self.op.role != "out":
            value = b.add(tensor.Read(self.op.result, type=self._type(shape_of(self.op.result)))).result
        elif self.in_loops:
            raise Mistake(
                f"a loop has assigned only a part of '{name}', so it cannot be read; declare it inout"
            )
        elif not self.parts:
            raise Mistake(
                f"the output '{name}' is read before it is assigned; if it has an old value, it is inout"
            )
        elif self.has_gaps:
            raise Mistake(f"only some slices of '{name}' are assigned so far; read within one of those")
        else:
            value = zeros(b, dtype, self.shape)
        for store in stores:
            if isinstance(store, tensor.WriteSlice):
                value = with_slice(b, value, region_of(store), rounded(b, store.value))
            else:
                assert isinstance(store, tensor.Scatter)
                rows = with_rows(b, b.reshape(value, store.in_rows), store.index, store.rows)
                value = b.reshape(rows, shape_of(value))
        value = self._from_fractals(b, value) if self.nz else value
        value.name_hint = name
        return value

    def write(self, b: Emitter, number: Number) -> None:
        self._claim(b)
        name = self.op.title
        b.check_fits(shape(number), self.shape, f"the shape of '{name}'")
        value = stored(b, number, dtype_of(self.op.result), f"'{name}'")
        value.name_hint = value.name_hint or name
        full = b.broadcast(value, self.shape)
        b.add(tensor.Write(self.op.result, self._to_fractals(b, full) if self.nz else value))
        self.value = b.broadcast(rounded(b, value), self.shape)

    def write_part(self, b: Emitter, subscripts: Sequence[Value], number: Number) -> None:
        first, *others = subscripts
        if all(item is ... or item == slice(None) for item in others) and self._is_row_index(b, first):
            self.write_rows(b, first, number)
        elif is_indexed(subscripts):
            self.update(b, "last", subscripts, number)
        else:
            self._write_slice(b, subscripts, number)

    def update(self, b: Emitter, function: str, subscripts: Sequence[Value], number: Number) -> None:
        """Apply values at indices that are tensors, as often as each index comes."""
        name, dtype, items = self.op.title, dtype_of(self.op.result), list(subscripts)
        while items[-1] is ... or items[-1] == slice(None):
            items.pop()
        if not all(isinstance(item, SSAValue | Scalar) for item in items):
            raise Mistake(
                "tensors can index only the leading axes of what is assigned, as in c[i] or c[i, j]; "
                "along another axis, use scatter(x, index, values, axis=)"
            )
        if len(items) > len(self.shape):
            raise Mistake(f"{len(items)} subscripts are too many for shape {b.show(self.shape)}")
        self._check_keeps_rows()
        indices = [as_index(b, item) for item in items]
        selected = b.common_shape(list(map(shape_of, indices))) + self.shape[len(items) :]
        b.check_fits(shape(number), selected, f"the part of '{name}' that is indexed")
        if function == "last" and len(indices) == 2 and product(self.shape[2:]) != 1:  # as in a paged cache
            self._claim(b)
            index = flat_index(b, indices, self.shape[:2])
            self._add(b, tensor.Scatter(self.op.result, index, stored(b, number, dtype, f"'{name}'"), axes=2))
            return
        value, rows = updated(
            b, function, self.read(b), indices, as_updates(b, function, number, dtype, f"'{name}'")
        )
        if rows is None:
            self.write(b, b.cast(value, dtype))
        else:
            self._claim(b)
            self._add(b, tensor.Scatter(self.op.result, rows, b.cast(value, dtype), distinct=True))

    def _is_row_index(self, b: Emitter, item: Value) -> bool:
        """A row store skips an index that is out of range, even one from the host."""
        if not isinstance(item, Scalar) or self.op.role != "inout" or not self.shape:
            return isinstance(item, SSAValue)
        if isinstance(item.value, int) and item.value < 0:
            name, stop = self.op.title, item.value + 1 or ""
            raise Mistake(
                f"a row store skips a negative index, so this would never write; "
                f"to count from the end, write {name}[{item.value}:{stop}]"
            )
        rows = self.shape[0]
        if b.varies(item.value):
            return not b.always(every(le(0, item.value), lt(item.value, rows)))
        return not (isinstance(item.value, int) and isinstance(rows, int) and 0 <= item.value < rows)

    def _write_slice(self, b: Emitter, subscripts: Sequence[Value], number: Number) -> None:
        name = self.op.title
        region, selected = selection(b, self.shape, subscripts)
        if region == whole(self.shape) and selected == self.shape and not self.parts:
            self.write(b, number)
            return
        self._claim(b, alone=False)
        if self.nz:
            raise Mistake(f"'{name}' is stored as nz, so assign all of it, built with concat, pad or where")
        b.check_fits(shape(number), selected, f"the shape of this slice of '{name}'")
        value = stored(b, number, dtype_of(self.op.result), f"'{name}'")
        value = b.reshape(b.broadcast(value, selected), counts(region))
        mirrored = [Range(r.count - 1, r.count, -1) if r.descends else Range(0, r.count) for r in region]
        starts, steps = (tuple(getattr(r.ascending, part) for r in region) for part in ("start", "step"))
        self._add(
            b, tensor.WriteSlice(self.op.result, sliced(b, value, mirrored), starts=starts, steps=steps)
        )

    def write_rows(self, b: Emitter, index: Value, rows: Number) -> None:
        name = self.op.title
        self._check_keeps_rows()
        self._claim(b, alone=not isinstance(index, Scalar))
        indices = as_index(b, index)
        if shape_of(indices):  # they are compared on chip
            require_i32_positions(b, self.shape[0])
        b.check_fits(
            shape(rows), shape_of(indices) + self.shape[1:], f"the rows of '{name}' that are indexed"
        )
        value = stored(b, rows, dtype_of(self.op.result), f"'{name}'")
        self._add(b, tensor.Scatter(self.op.result, indices, value))

    def _check_keeps_rows(self) -> None:
        if self.op.role != "inout" or self.nz or not self.shape:
            name, hint = (
                self.op.title,
                "; or assign it scatter(x, index, values, axis=)" * (self.op.role == "out"),
            )
            raise Mistake(
                f"a row store keeps the other rows, so '{name}' must be a dense inout tensor with rows{hint}"
            )

    def _add(self, b: Emitter, store: tensor.Store) -> None:
        self.parts.append(b.add(store))
        self.value = None

    def _claim(self, b: Emitter, alone: bool = True) -> None:
        """A store that must be `alone` can have no other beside it."""
        name = self.op.title
        if self.op.role == "in":
            raise Mistake(f"'{name}' is an input; use a new name, or declare it 'inout {name}' to update it")
        if self.is_closed or (alone and self.claimed_at):
            hint = "" if alone and not self.parts else ", whole or in slices"
            raise Mistake(
                f"'{name}' is already assigned on line {self.claimed_at}; each output is assigned once{hint}"
            )
        self.claimed_at, self.is_closed = self.claimed_at or b.line, alone
        self.assigned_at = self.assigned_at or b.line

    def _type(self, extents: Shape) -> ValueType:
        return value_type(dtype_of(self.op.result), extents)

    def _transposed(self, b: Emitter, value: SSAValue, last_four: tuple[int, ...]) -> SSAValue:
        batch = len(self.shape) - 2
        return transposed(b, value, (*range(batch), *(batch + axis for axis in last_four)))

    def _from_fractals(self, b: Emitter, value: SSAValue) -> SSAValue:
        *batch, columns, rows, height, width = shape_of(value)
        padded = b.reshape(self._transposed(b, value, (1, 2, 0, 3)), (*batch, height * rows, width * columns))
        return sliced(b, padded, [(0, extent, 1) for extent in self.shape])

    def _to_fractals(self, b: Emitter, value: SSAValue) -> SSAValue:
        *batch, columns, rows, height, width = shape_of(self.op.result)
        for axis, padded in ((len(batch) + 1, width * columns), (len(batch), height * rows)):
            before, extent, after = shape_of(value)[:axis], shape_of(value)[axis], shape_of(value)[axis + 1 :]
            if (padding := padded - extent) != 0:
                value = joined(b, [value, zeros(b, dtype_of(value), (*before, padding, *after))], axis)
        return self._transposed(b, b.reshape(value, (*batch, rows, height, columns, width)), (2, 0, 1, 3))
