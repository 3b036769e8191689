"""An element of `pad`: masks keep its loads in bounds, and the fill stands in wherever they are off."""

from collections.abc import Callable, Sequence
from functools import reduce

from xdsl.ir import SSAValue

from ascdsl.analysis.indices.domains import Iterators
from ascdsl.analysis.nests import NEAR, inputs_of, is_plain, needed_for, stride
from ascdsl.builtins.reductions import rounds_by_order
from ascdsl.dialects import nest
from ascdsl.dialects.base import dtype_of, producer
from ascdsl.dialects.nest import axes_of
from ascdsl.dialects.nest_builder import NestBuilder
from ascdsl.dtypes import FLOATS
from ascdsl.symbolic.expr import Int, symbol

Mask = tuple[Int, Int]  # a position, and the limit that it must be below


class Padding:
    def __init__(
        self, build: NestBuilder, iterators: Iterators, iota: Callable[[Int], SSAValue], masks: Sequence[Mask]
    ) -> None:
        self.build, self.iterators, self.iota, self.masks = build, iterators, iota, masks

    def around(self, element: SSAValue, fill: Int) -> SSAValue | None:
        """None if the element must be in memory first."""
        if not self.masks:
            return element
        load = element.owner
        if isinstance(load, nest.Load) and _may_fill(load, fill):
            return self._masked_load(load, load.operands, self.masks, fill)
        guarded: SSAValue | None = None if dtype_of(element) == "i64" else element
        for mask in self.masks:
            guarded = guarded and self._guarded(guarded, mask)
        return guarded and self._selected(guarded, fill)

    def _masked_load(
        self, load: nest.Load, operands: Sequence[SSAValue], masks: Sequence[Mask], fill: Int
    ) -> SSAValue:
        axes = axes_of(load.result).union(*(self.iterators.used_in(position) for position, _ in masks))
        # A copy can only turn round a masked axis, so one that goes backwards gets a mask that always holds.
        backwards = [axis for axis in sorted(axes) if stride(load.at, axis) in range(-NEAR, 0)]
        masks = [*masks, *((symbol(axis), self.iterators.extents[axis]) for axis in backwards)]
        fields = load.fields() | {"masks": tuple(dict.fromkeys((*load.masks, *masks))), "fill": fill}
        return _like(
            load.result, self.build.value(nest.Load, dtype_of(load.result), axes, *operands, **fields)
        )

    def _guarded(self, element: SSAValue, mask: Mask) -> SSAValue | None:
        """The same formula, with the mask on each load that the mask's position may lead out of bounds."""
        axes = self.iterators.used_in(mask[0])

        def is_affected(value: SSAValue) -> bool:
            return not axes or bool(axes & axes_of(value))

        new: dict[SSAValue, SSAValue] = {}
        for value in needed_for([element], lambda v: inputs_of(producer(v)) if is_affected(v) else ()):
            op = producer(value)
            if not is_affected(value) or isinstance(op, nest.Constant | nest.Iota):
                new[value] = value
            elif isinstance(op, nest.Load) and not op.bits and axes <= axes_of(value):
                sources = [new.get(operand, operand) for operand in op.operands]  # an index may be computed
                new[value] = self._masked_load(op, sources, [mask], op.fill)
            elif isinstance(op, nest.Map | nest.Reduce) and not _is_float_sum(op):
                operands = (new[operand] for operand in op.operands)
                new[value] = _like(
                    value,
                    self.build.value(type(op), dtype_of(value), axes_of(value), *operands, **op.fields()),
                )
            else:
                return None
        return new[element]

    def _selected(self, element: SSAValue, fill: Int) -> SSAValue:
        build, dtype = self.build, dtype_of(element)
        inside = reduce(lambda a, b: build.map("and", a, b), map(self._holds, self.masks))
        if dtype in FLOATS:
            return build.cast(
                build.map("where", inside, build.cast(element, "f32"), build.constant(fill)), dtype
            )
        filler = build.constant(fill, "i32")  # the chip selects only floats
        change = build.map("sub", build.cast(element, "i32"), filler)
        return build.cast(
            build.map("add", build.map("mul", build.cast(inside, "i32"), change), filler), dtype
        )

    def _holds(self, mask: Mask) -> SSAValue:
        """The chip only tests integers for equality: clipping from below and from above must agree."""
        build, position, last = self.build, self.iota(mask[0]), self.build.constant(mask[1] - 1, "i32")
        return build.map(
            "eq", build.map("maximum", position, 0), build.map("minimum", position, last), dtype="bool"
        )


def _may_fill(load: nest.Load, fill: Int) -> bool:
    """Whether masks on this load alone make the padding. A computed index needs them on its own loads too."""
    return not load.bits and not inputs_of(load) and (is_plain(load) or load.fill == fill)


def _is_float_sum(op: nest.Map | nest.Reduce) -> bool:
    """A copy of one might add in another order."""
    return isinstance(op, nest.Reduce) and rounds_by_order(op.function, dtype_of(op.result))


def _like(old: SSAValue, new: SSAValue) -> SSAValue:
    new.name_hint = new.name_hint or old.name_hint
    return new
