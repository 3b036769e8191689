"""Cut each matrix product into panels for the cube cores, and put the vector work around it on them too.

Needs arranged nests. Guarantees a `nest.panels` for each product nest, and that for any extents one of a
product's plans runs, `when` the host has chosen it:

    alone          it stores its result, which the cube core may round on the way. Where few tiles would leave
                   cores idle, they share the summed axis, and a further nest adds their sums in order
    operand ring   as alone, while the vector cores compute an operand a few panels ahead
    result ring    the vector cores take each panel of sums from a slot, while the cube core makes the next

    nest.generic { nest.store %c, %product }       nest.panels (var="slot", ring="result", ...)
    nest.generic (launch=1) {                 =>   nest.generic (panels="slot", when=w) { nest.store %ring }
      %sums = nest.load %c ...                     nest.generic (panels="slot", when=w) { nest.load %ring }
    }                                              ... and both nests as they were, when=not(w)

`matching` finds a nest's iterators among a product's, `partners` the nests that may share its launch, and
`sizes` writes the host code that chooses.
"""

from typing import cast

from xdsl.ir import Block
from xdsl.rewriter import Rewriter

from ascdsl.analysis.nests import nests_in
from ascdsl.analysis.products import Operand, Shapes
from ascdsl.dialects import flow, nest
from ascdsl.dialects.base import Op, dtype_of, erase, ops, producer, shape_of, value_type
from ascdsl.dialects.nest import axes_of
from ascdsl.dialects.nest_builder import NestBuilder, declare, workspace
from ascdsl.dialects.products import Panels, Product, product_in
from ascdsl.dialects.segments import NestLoop
from ascdsl.passes.kernel_pass import KernelPass
from ascdsl.passes.nest.plan_products.matching import Match, on_panels
from ascdsl.passes.nest.plan_products.partners import consumer_of, producer_of, store_directly
from ascdsl.passes.nest.plan_products.sizes import Sizer, Sizes
from ascdsl.passes.nest.rewriting import merge_iterators
from ascdsl.passes.scope import Names, Scope
from ascdsl.symbolic.expr import Int, align, either, every, lt, negate, product, select, symbol, total

SHARED_SUM = "cube cores share the summed axis, and their sums are added in order"
SLOTS = 3  # in a block's ring: one for each side, and one that covers the time for which a flag is under way


class PlanProducts(KernelPass):
    name = "plan-products"

    def rewrite(self, kernel: flow.Kernel) -> None:
        if not (products := [each for each in nests_in(kernel) if product_in(each) and not each.panels]):
            return
        names = Names.outside(kernel.body)
        for generic in nests_in(kernel):
            generic.launch *= 2  # with room for the sum of each product
        for generic in sorted(products, key=lambda each: each.launch):
            _Planner(generic, names).plan()
        _skip_unread_bounds(kernel)
        launches = sorted({generic.launch for generic in nests_in(kernel)})
        for generic in nests_in(kernel):  # behind all the host code, which any of them may now use
            generic.launch = launches.index(generic.launch)
            kernel.body.add_op(kernel.body.detach_op(generic))


def _skip_unread_bounds(kernel: flow.Kernel) -> None:
    """Nests on panels, and those outside all segments, raise and clip an input's offsets themselves."""
    for loop in (op for op in ops(kernel.body) if isinstance(op, NestLoop) and not op.outside):
        if given := loop.given_offsets:
            cast(flow.Tensor, given.owner).bounds_of = loop.limit
            users = [use.operation for use in loop.offsets.uses]
            names = {
                op.var for op in users if isinstance(op, NestLoop) and not (op.outside and op.given_offsets)
            }
            readers = [each for each in nests_in(kernel) if each.segments in names and not each.panels]
            (writer, *others) = (nest.nest_of(op) for op in users if isinstance(op, nest.Access))
            if (
                not others
                and len(writer.stores) == 1
                and all(getattr(op, "given", loop.given) == loop.given for op in users)
            ):
                writer.when = either(*(each.when for each in readers))


class _Planner:
    def __init__(self, generic: nest.Generic, names: Names) -> None:
        self.generic, self.names, self.kernel = generic, names, flow.kernel_of(generic)
        self.scope = Scope(Block(), names)
        self.scope.line = Shapes(generic).op.line

    def plan(self) -> None:
        generic, scope = self.generic, self.scope
        after = consumer_of(generic, self.names)
        if after and store_directly(generic, after):
            after = None
        before, shapes = producer_of(generic, self.names), Shapes(generic)
        choice = Sizer(shapes, scope, before, after).choose()
        has_work = scope.let("product_has_work", every(*(lt(0, n) for n in shapes.most[:-1])))
        alone = every(has_work, negate(choice.result_ring))
        if after:
            self._with_result_ring(after, choice.for_result_ring, every(has_work, choice.result_ring))
        self._add_sum(shapes, choice.sizes, alone)
        if before:
            self._with_operand_ring(*before, choice.sizes, every(alone, choice.operand_ring))
        self._on_panels(generic.clone(), choice.sizes, "", every(alone, negate(choice.operand_ring)))
        self.kernel.body.add_ops([scope.frames[0].block.detach_op(op) for op in ops(scope.frames[0].block)])
        erase(generic)

    def _on_panels(self, generic: nest.Generic, sizes: Sizes, ring: str, when: Int) -> Panels:
        """Adds a copy of the product's nest, and its panels."""
        shapes, fresh = Shapes(self.generic), self.names.fresh
        tile = [*[1] * len(shapes.batches), sizes.rows, sizes.columns, sizes.step]
        panel = [*tile[:-2], sizes.panel_columns, sizes.depth]
        axes = zip(shapes.order, shapes.extents, panel, strict=True)
        panels = Panels(
            var=fresh("slot"),
            axes=tuple((fresh(f"{name}_first"), fresh(f"{name}_length"), *rest) for name, *rest in axes),
            blocks=sizes.blocks,
            splits=sizes.splits,
            stripe=sizes.stripe,
            segments=generic.segments,
            ring=ring,
            slots=SLOTS * bool(ring),
        )
        generic.variant = f"product with its {ring} in a ring" if ring else "product"
        generic.task = f"{ring} ring product" if ring else "product"
        generic.crossing, generic.on_chip = "cube", shapes.order
        generic.panels, generic.when = (
            panels.var,
            self.scope.let(generic.task.replace(" ", "_") + "_runs", when),
        )
        for iterator in generic.iterators:
            iterator.size = tile[shapes.order.index(iterator.var)]
        self.scope.add(panels)
        self.scope.add(generic)
        return panels

    def _add_sum(self, shapes: Shapes, sizes: Sizes, when: Int) -> None:
        """The product gets a second store, for when its summed axis is split."""
        if sizes.splits == 1:
            return
        (store,), scope = self.generic.stores, self.scope
        is_split, dtype = scope.let("is_split", every(when, lt(1, sizes.splits))), dtype_of(shapes.op.result)
        room, at = shapes.room()
        parts = workspace(self.names.fresh("partial_sums"), dtype, (select(is_split, sizes.splits, 0), *room))
        partial = nest.Store(scope.add(parts).result, shapes.op.result, at=at, chunk_stride=product(room))
        NestBuilder(store).add(partial)

        adding = nest.Generic(
            fused=True, launch=self.generic.launch + 1, why=SHARED_SUM, when=is_split, usual=True
        )
        adding.segments, part = self.generic.segments, self.names.fresh("part")
        declare(
            adding,
            {part: sizes.splits, **dict(zip(shapes.order[:-1], shapes.extents, strict=False))},
            {part: "reducing"},
        )
        build = NestBuilder(adding.body, shapes.op.line)
        axes = axes_of(shapes.op.result) | {part}
        terms = build.value(nest.Load, dtype, axes, parts.result, at=at + product(room) * symbol(part))
        sums = build.cast(build.reduce("sum", terms, frozenset([part])), dtype_of(store.tensor))
        build.add(nest.Store(store.tensor, sums, at=store.at))
        merge_iterators(scope.add(adding))

    def _with_result_ring(self, match: Match, sizes: Sizes, when: Int) -> None:
        generic = self.generic.clone()
        generic.launch = match.launch
        panels = self._on_panels(generic, sizes, "result", when)
        self._connect(generic, generic.stores[0], match, panels, (-3, -2))

    def _with_operand_ring(self, operand: Operand, match: Match, sizes: Sizes, when: Int) -> None:
        generic = self.generic.clone()
        panels = self._on_panels(generic, sizes, "operand", when)
        kept = -2 if operand.is_right else -3
        load = cast(Product, product_in(generic)).loads[operand.is_right]
        self._connect(
            generic, load, match, panels, (kept, -1) if operand.inner == operand.summed else (-1, kept)
        )

    def _connect(
        self,
        generic: nest.Generic,
        access: nest.Access,
        match: Match,
        panels: Panels,
        places: tuple[int, int],
    ) -> None:
        """Replace the tensor between the two nests by a ring. `places` are the two axes of a slot."""
        whole, when, order = producer(access.operands[0]), generic.when, Shapes(self.generic).order
        (down, across), dtype = (panels.cuts[place] for place in places), dtype_of(whole.result)
        pitch = self.scope.let("slot_pitch", align(across.size, self.kernel.chip.geometry.square))
        shape = (select(when, panels.blocks * panels.slots, 0), down.size, pitch)
        ring = workspace(self.names.fresh(f"{match.tensor.title.removesuffix('_kept')}_ring"), dtype, shape)
        self.scope.add(ring)
        first, (row, column) = symbol(panels.var) * down.size * pitch, (order[place] for place in places)
        access.operands[0] = ring.result
        # A panel has one position of each batch, so their strides never count.
        strides = dict.fromkeys(axes_of(access.element), 1) | {row: pitch}
        starts = dict(zip(order, (symbol(cut.start) for cut in panels.cuts), strict=True))
        access.at = first + total(step * (symbol(axis) - starts[axis]) for axis, step in strides.items())

        partner = on_panels(
            match, dict(zip(order, panels.cuts, strict=True)), ring.result, first, {row: pitch, column: 1}
        )
        partner.launch, partner.why, partner.segments = generic.launch, generic.why, ""
        partner.panels, partner.when = panels.var, when
        self.scope.add(partner)
        # Where the ring is used, the nest and the tensor that it stands for are not.
        match.original.when = negate(when)
        self.scope.add(cast(Op, self.kernel.body.detach_op(whole)))
        Rewriter.replace_value_with_new_type(
            whole.result, value_type(dtype, (negate(when), *shape_of(whole.result)))
        )
