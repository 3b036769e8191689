"""Cut each matrix product into panels for the cube cores, and put the vector work around it on them too.

Needs arranged nests. Guarantees a `nest.panels` for each product nest, and that for any extents one of a
product's plans runs, `when` the host has chosen it:

    alone          it stores its result, to which the cube core may add a bias and which it may round. Where
                   few tiles would leave cores idle, they share the summed axis, and a further nest adds their
                   sums in order
    realigned      as alone, after the vector cores have copied operands whose rows start at odd places
    operand ring   as alone, while the vector cores compute an operand a few panels ahead
    result ring    the vector cores take each panel of sums from a slot, while the cube core makes the next

    nest.generic { nest.store %c, %product }       nest.panels (var="slot", ring="result", ...)
    nest.generic (launch=1) {                 =>   nest.generic (panels="slot", when=w) { nest.store %ring }
      %sums = nest.load %c ...                     nest.generic (panels="slot", when=w) { nest.load %ring }
    }                                              ... and both nests as they were, when=not(w)

`matching` finds a nest's iterators among a product's, `partners` the nests that may share its launch, and
`sizes` writes the host code that chooses, on `dividing` and `estimating`. See also `realigning` and
`cube_only`.
"""

from collections.abc import Iterator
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
from ascdsl.passes.nest.plan_products import cube_only, realigning
from ascdsl.passes.nest.plan_products.matching import Match, on_panels
from ascdsl.passes.nest.plan_products.partners import (
    STAGES,
    consumer_of,
    producer_of,
    store_directly,
    without_cast,
)
from ascdsl.passes.nest.plan_products.sizes import Sizer, Sizes, sizes_for_sum, sizes_for_zeros
from ascdsl.passes.nest.rewriting import merge_iterators
from ascdsl.passes.scope import Names, Scope
from ascdsl.symbolic.expr import (
    Int,
    align,
    either,
    every,
    lt,
    negate,
    product,
    select,
    substitute,
    symbol,
    total,
)

SHARED_SUM = "cube cores share the summed axis, and their sums are added in order"
SLOTS = 3  # in a block's ring: one for each side, and one that covers the time for which a flag is under way


class PlanProducts(KernelPass):
    name = "plan-products"

    def rewrite(self, kernel: flow.Kernel) -> None:
        if not (products := [each for each in nests_in(kernel) if product_in(each) and not each.panels]):
            return
        names, bounds = Names.outside(kernel.body), dict(_spare_bounds(kernel))
        for generic in nests_in(kernel):
            generic.launch = STAGES * generic.launch + 1
        products.sort(key=lambda each: each.launch)
        storing = {generic for generic in products if _stores_directly(generic, names)}
        is_cube_only = cube_only.needs_no_vector_core(
            [each for each in nests_in(kernel) if each not in bounds]
        )
        for generic in nests_in(kernel) if is_cube_only else ():
            if rows := cube_only.zeroed_rows(generic):
                _Planner(generic, names, is_cube_only).plan_zeros(rows)
        for generic in products:
            _Planner(generic, names, is_cube_only).plan(
                None if generic in storing else consumer_of(generic, names)
            )
        for writer, loops in bounds.items():
            readers = [each for each in nests_in(kernel) if each.segments in loops and not each.panels]
            writer.when = either(*(each.when for each in readers))
            if not any(each.launch <= writer.launch and each is not writer for each in nests_in(kernel)):
                for each in nests_in(kernel):  # which no longer waits for it
                    each.why = (
                        "" if each.launch == writer.launch + STAGES and each not in readers else each.why
                    )
            if not readers:
                erase(writer)
        launches = sorted({generic.launch for generic in nests_in(kernel)})
        for generic in nests_in(kernel):  # behind all the host code, which any of them may now use
            generic.launch = launches.index(generic.launch)
            kernel.body.add_op(kernel.body.detach_op(generic))


def _spare_bounds(kernel: flow.Kernel) -> Iterator[tuple[nest.Generic, set[str]]]:
    """The nests that raise and clip an input's offsets, each with the loops whose vector nests need that.

    Nests on panels, and those outside all segments, do it for themselves.
    """
    for loop in (op for op in ops(kernel.body) if isinstance(op, NestLoop) and not op.outside):
        if given := loop.given_offsets:
            limit = loop.limit
            for let in (
                op for op in reversed(ops(kernel.body)) if type(op) is flow.Let
            ):  # which follow inputs
                limit = substitute(limit, {let.var: let.value})
            cast(flow.Tensor, given.owner).bounds_of = limit
            users = [use.operation for use in loop.offsets.uses]
            loops = [op for op in users if isinstance(op, NestLoop)]
            writer, *others = (nest.nest_of(op) for op in users if isinstance(op, nest.Access))
            if not others and len(writer.stores) == 1 and all(op.given == loop.given for op in loops):
                yield writer, {op.var for op in loops if not op.outside}


def _stores_directly(generic: nest.Generic, names: Names) -> bool:
    if not (match := consumer_of(generic, names)):
        return False
    if not (is_direct := store_directly(generic, match)):
        match.copy.drop_all_references()
    return is_direct


class _Planner:
    def __init__(self, generic: nest.Generic, names: Names, is_cube_only: bool) -> None:
        self.generic, self.names, self.kernel = generic, names, flow.kernel_of(generic)
        self.scope, self.is_cube_only = Scope(Block(), names), is_cube_only
        self.scope.line = (product_in(generic) or generic.stores[0]).line

    def plan_zeros(self, rows: cube_only.Rows) -> None:
        zeros = self._adopt(cube_only.product_of_zeros(self.generic, rows, self.names))
        self._on_panels(zeros, sizes_for_zeros(Shapes(zeros), self.scope), "zeros", 1)
        self._finish()

    def plan(self, after: Match | None) -> None:
        generic, scope = self.generic, self.scope
        before, shapes = producer_of(generic, self.names), Shapes(generic)
        choice = Sizer(shapes, scope, before, after, self.is_cube_only).choose()
        has_work = scope.let("product_has_work", every(*(lt(0, n) for n in shapes.most[:-1])))
        alone = every(has_work, negate(choice.result_ring))
        if after:
            self._with_result_ring(after, choice.for_result_ring, every(has_work, choice.result_ring))
        self._add_sum(shapes, choice.sizes, alone)
        if before:
            self._with_operand_ring(*before, choice.sizes, every(alone, choice.operand_ring))
        if choice.realigned != 0:
            self._realigned(choice.sizes, scope.let("realigns", every(alone, choice.realigned)))
        as_given = every(alone, negate(choice.operand_ring), negate(choice.realigned))
        self._on_panels(self._adopt(generic.clone()), choice.sizes, "product", as_given)
        self._finish()

    def _adopt(self, generic: nest.Generic) -> nest.Generic:
        """Analyses need a nest to be in its kernel. It gets its real place later."""
        self.kernel.body.add_op(generic)
        return generic

    def _finish(self) -> None:
        block = self.scope.frames[0].block
        self.kernel.body.add_ops([block.detach_op(op) for op in ops(block)])
        erase(self.generic)

    def _on_panels(
        self, generic: nest.Generic, sizes: Sizes, title: str, when: Int, ring: str = ""
    ) -> Panels:
        """Adds a product's nest, and its panels."""
        shapes, fresh = Shapes(generic), self.names.fresh
        self.kernel.body.detach_op(generic)
        tile = [*[1] * len(shapes.batches), sizes.rows, sizes.columns, sizes.step]
        panel = [*tile[:-2], sizes.panel_columns, sizes.depth]
        axes = zip(
            (*["batch"] * len(shapes.batches), "row", "column", "term"), shapes.extents, panel, strict=True
        )
        panels = Panels(
            var=fresh("slot"),
            axes=tuple((fresh(f"first_{name}"), fresh(f"{name}_count"), *rest) for name, *rest in axes),
            blocks=sizes.blocks,
            splits=sizes.splits,
            stripe=sizes.stripe,
            segments=generic.segments,
            ring=ring,
            slots=SLOTS * bool(ring),
        )
        generic.variant, generic.task = f"product with its {ring} in a ring" if ring else title, title
        generic.crossing, generic.on_chip, generic.panels = "cube", shapes.order, panels.var
        generic.when = self.scope.let(title.replace(" ", "_") + "_runs", when)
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
        partial = nest.Store(
            scope.add(parts).result, without_cast(store.value), at=at, chunk_stride=product(room)
        )
        NestBuilder(store).add(partial)

        adding = nest.Generic(
            fused=True, launch=self.generic.launch + 1, why=SHARED_SUM, when=is_split, usual=True
        )
        adding.segments = self.generic.segments
        if self.is_cube_only:
            cube_only.sum_as_product(adding, shapes, store, partial, sizes.splits, self.names)
            self._on_panels(
                self._adopt(adding), sizes_for_sum(Shapes(adding), scope), "sum of parts", is_split
            )
            return
        part = self.names.fresh("part")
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

    def _realigned(self, sizes: Sizes, when: Int) -> None:
        generic, shapes = self._adopt(self.generic.clone()), Shapes(self.generic)
        for operand in realigning.movable(shapes):
            load = cast(Product, product_in(generic)).loads[operand.is_right]
            self.scope.add(realigning.realign(operand, load, shapes, self.scope, when)).launch = (
                generic.launch - 1
            )
        generic.why = realigning.WHY
        self._on_panels(generic, sizes, "realigned product", when)

    def _with_result_ring(self, match: Match, sizes: Sizes, when: Int) -> None:
        generic = self._adopt(self.generic.clone())
        generic.launch = match.launch
        panels = self._on_panels(generic, sizes, "result ring product", when, "result")
        self._connect(generic, generic.stores[0], match, panels, (-3, -2))

    def _with_operand_ring(self, operand: Operand, match: Match, sizes: Sizes, when: Int) -> None:
        generic = self._adopt(self.generic.clone())
        generic.why = match.original.why
        panels = self._on_panels(generic, sizes, "operand ring product", when, "operand")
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
