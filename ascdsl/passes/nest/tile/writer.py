"""The tile ops for a nest's values, at the tile that the loops around them have reached."""

from collections.abc import Callable, Sequence
from copy import copy
from typing import Any

from xdsl.ir import SSAValue

from ascdsl.analysis.nests import inputs_of, is_map, is_plain, needed_for, operands_of, stride
from ascdsl.analysis.segments import names_in
from ascdsl.analysis.variants import Variant
from ascdsl.dialects import flow, nest, tile
from ascdsl.dialects.base import Op, Shape, dtype_of, producer, value_type
from ascdsl.dialects.nest import Axes, axes_of
from ascdsl.dialects.segments import binders
from ascdsl.passes.nest.tile.readings import operands_in_loop
from ascdsl.passes.scope import Scope
from ascdsl.passes.tile_builder import TileBuilder
from ascdsl.symbolic.expr import Int, call, maximum, minimum, substitute, symbol

_SAME: dict[type[Op], type[Op]] = {
    nest.Constant: tile.Constant,
    nest.Map: tile.Map,
    nest.Reduce: tile.Reduce,
    nest.Part: tile.Part,
    nest.Join: tile.Join,
    nest.Gather: tile.Gather,
    nest.Search: tile.Search,
}


class Writer:
    """A value is written once for each block that needs it and cannot see it yet."""

    def __init__(self, variant: Variant, scope: Scope) -> None:
        self.variant, self.scope = variant, scope
        self.axes = [axis for axis in variant.op.on_chip if axis not in variant.single]
        self.starts: dict[str, Int] = dict.fromkeys(variant.held, 0)
        self.counts: dict[str, str] = {}
        self.chunk: Int = 0
        self._touched: dict[SSAValue, Axes] = {}

    def at_one(self, axis: str, position: Int) -> "Writer":
        """A writer of values at one position of an iterator, and at this tile along the others."""
        variant = copy(self.variant)
        variant.single |= {axis}
        narrowed = Writer(variant, self.scope.without_cache())
        narrowed.starts, narrowed.counts = self.starts | {axis: position}, self.counts
        return narrowed

    def touched(self, value: SSAValue) -> Axes:
        """The iterators of a value and of all that it needs."""
        if value not in self._touched:
            for each in needed_for([value], lambda v: () if v in self._touched else operands_in_loop(v)):
                self._touched.setdefault(
                    each, axes_of(each).union(*(self._touched[v] for v in operands_in_loop(each)))
                )
        return self._touched[value]

    def varies(self, value: SSAValue) -> bool:
        """Whether it differs from segment to segment."""
        names = (
            binders(self.variant.kernel).keys() if self.variant.loop or self.variant.panels else frozenset()
        )
        needs = (each.owner for each in needed_for([value], operands_in_loop))
        return any(isinstance(op, Op) and not names.isdisjoint(names_in(op)) for op in needs)

    def bind(self, values: Sequence[SSAValue], tiles: Sequence[SSAValue]) -> None:
        for value, new in zip(values, tiles, strict=True):
            new.name_hint = new.name_hint or value.name_hint or _name(value)
            self.scope.frames[-1].cache[value] = new

    def compute(
        self, roots: Sequence[SSAValue], only: Callable[[SSAValue], bool] = lambda _: True
    ) -> list[SSAValue]:
        """Write what these need, or just the part of that which `only` accepts."""
        scope = self.scope
        for value in needed_for(roots, lambda v: () if scope.cached(v) else operands_in_loop(v)):
            if not scope.cached(value) and only(value):
                scope.line = producer(value).line
                self.bind([value], [self._write(producer(value))])
        return [scope.cached(root) for root in roots]

    def store(self, stores: Sequence[nest.Store], once: bool = True) -> None:
        """Every element is stored by exactly one tile, and `once` unless a loop may come back to it."""
        for store, value in zip(stores, self.compute([store.value for store in stores]), strict=True):
            fields = self._access(store, self.variant.axes(store))
            fields["offset"] += store.chunk_stride * self.chunk
            if store.last_of is None or not self.variant.op.owned:  # an owner stores each duplicate
                fields |= {"once": once, "last_of": store.last_of}
            else:
                fields["last_wins"] = True
            self.scope.add(tile.Store(store.tensor, value, *store.operands[2:], line=store.line, **fields))

    def _write(self, op: Op) -> SSAValue:
        if (
            is_map(op.result, "broadcast")
            and axes_of(op.result) - axes_of(op.operands[0]) <= self.variant.single
        ):
            return self.scope.cached(op.operands[0])  # type: ignore[no-any-return]
        return self._sorted(op) if isinstance(op, nest.Sort) else self.scope.add(self._op(op)).result

    def _sorted(self, op: nest.Sort) -> SSAValue:
        build, words = TileBuilder(self.scope), [self.scope.cached(word) for word in op.words]
        if (order := self.scope.cached(op.ordering)) is None:
            shape = tuple(symbol(self.counts[axis]) for axis in self.axes if axis in axes_of(op.result))
            order = build.value(tile.Sort, "i32", shape, *words, descending=op.descending)
            self.scope.frames[-1].cache[op.ordering] = order
        return order if op.word is None else build.pick(words[op.word], order)

    def _op(self, op: Op) -> Op:
        axes = axes_of(op.result)
        type = value_type(
            dtype_of(op.result), [symbol(self.counts[axis]) for axis in self.axes if axis in axes]
        )
        operands = [self.scope.cached(value) for value in inputs_of(op)]
        match op:
            case nest.Load() if self._is_for_scalar_unit(op):
                read = self.scope.add(
                    flow.Read(
                        op.tensor, var=self.scope.names.fresh("integer"), at=substitute(op.at, self.starts)
                    )
                )
                return tile.Constant(
                    type=value_type("i32"),
                    value=minimum(maximum(call("signed", symbol(read.var)), -(2**31)), 2**31 - 1),
                )
            case nest.Load():
                fresh = op.fresh and bool(self.variant.sequential or self.variant.loops)
                return tile.Load(
                    op.tensor,
                    *(operands or op.operands[1:]),
                    type=type,
                    fill=op.fill,
                    bits=op.bits,
                    gaps=op.gaps,
                    once=op.once,
                    fresh=fresh,
                    **self._access(op, axes),
                )
            case nest.Iota():
                first, steps = self._affine(op.at, axes)
                start = tile.Constant(type=value_type("i32"), value=call("wrap32", first))
                if not steps:
                    return start
                count = self.scope.add(tile.Iota(type=type, stride=steps[0]))
                return tile.Map(count.result, self.scope.add(start).result, type=type, function="add")
            case nest.Scan():
                axis = [axis for axis in self.axes if axis in axes].index(op.along)
                return tile.Scan(*operands, type=type, function=op.function, axis=axis)
            case nest.Reindex():
                offset, strides = self._affine(op.at, axes)
                return tile.Reindex(*operands, type=type, offset=offset, strides=strides)
        return _SAME[op.__class__](*operands, type=type, **op.fields())

    def _is_for_scalar_unit(self, load: nest.Load) -> bool:
        """One integer for a whole streamed row needs no broadcast if the scalar unit reads it."""
        axes, is_integer = (
            axes_of(load.result),
            dtype_of(load.result) == dtype_of(load.tensor) in ("i32", "i64"),
        )
        is_own = bool(axes) or self.varies(load.result)
        is_ready = flow.role_of(load.tensor) in (
            ("in", "workspace") if self.variant.loop and not self.variant.op.phase else ("in",)
        )
        return is_own and axes <= self.variant.single and is_integer and is_plain(load) and is_ready

    def _affine(self, address: Int, axes: Axes) -> tuple[Int, Shape]:
        return substitute(address, self.starts), tuple(
            stride(address, axis) for axis in self.axes if axis in axes
        )

    def _access(self, access: nest.Access, axes: Axes) -> dict[str, Any]:
        fields: dict[str, Any] = dict(zip(("offset", "strides"), self._affine(access.at, axes), strict=True))
        if access.rows is not None:
            fields["index_offset"], fields["index_strides"] = self._affine(access.index_at, axes)
        masks = tuple((*self._affine(position, axes), limit) for position, limit in access.masks)
        if chunks := getattr(access, "before_chunk", ""):
            masks += ((*self._affine(symbol(chunks), axes), self.chunk),)
        return fields | {
            "rows": access.rows,
            "row_stride": access.row_stride,
            "page": access.page,
            "masks": masks,
        }


def _name(value: SSAValue) -> str | None:
    """For a value that the author did not name."""
    if isinstance(op := value.owner, nest.Load):
        return op.tensor.name_hint
    match operands_of(value, "cast"):
        case [source] if isinstance(source.owner, nest.Load):
            return f"{_name(source)}_{dtype_of(value)}"
    return getattr(op, "function", None)
