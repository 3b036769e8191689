"""Divide the work among nests and launches, fusing all that can share loops, and give iterators their kinds.

Needs expanded updates. Guarantees that no reduction is repeated along an iterator that it does not
need, that nests of one launch are independent, and that an inout's old values are read before they are
overwritten. A reduction that cannot share its user's loops is kept in the workspace by an earlier launch:

    nest.generic {                                       nest.generic {                 // n is reducing
      %x = nest.load ... : f32[m, n]                       ... nest.store %rows_kept, %rows (at=m)
      %rows = nest.reduce %x : f32[m]            =>      }
      %all = nest.reduce %rows : f32                     nest.generic (launch=1) {      // m is reducing
      nest.store %y, %all                                  %rows = nest.load %rows_kept : f32[m] (at=m) ...
    }                                                    }

`loops` plans each output alone, and `launches` puts outputs together.
"""

from xdsl.ir import SSAValue

from ascdsl.analysis.nests import Nest, inputs_of, nests_in
from ascdsl.dialects import flow, nest
from ascdsl.dialects.base import dtype_of, erase, erase_unused, ops, producer
from ascdsl.dialects.nest import axes_of
from ascdsl.dialects.nest_builder import NestBuilder, declare, workspace
from ascdsl.dialects.products import product_in
from ascdsl.passes.kernel_pass import KernelPass
from ascdsl.passes.nest.fuse.launches import Fused, Fusion
from ascdsl.passes.nest.rewriting import clean_up, rename_iterators
from ascdsl.passes.scope import Names
from ascdsl.symbolic.expr import Int

Kept = dict[SSAValue, tuple[SSAValue, Int]]  # for each kept value, its workspace tensor and its address


class Fuse(KernelPass):
    name = "fuse"

    def rewrite(self, kernel: flow.Kernel) -> None:
        if not (generics := nests_in(kernel)) or generics[0].has_loop:
            return
        names = Names.outside(kernel.body)
        source = Nest(_as_one(generics, names))
        fusion = Fusion(source)
        nests = fusion.nests()
        kept: Kept = {}
        for value, output in fusion.kept.items():
            shape, at = fusion.segmentation.kept_in(value, fusion.planner.order_of(output))
            title = names.fresh(f"{value.name_hint or 'value'}_kept")
            kernel.body.add_op(tensor := workspace(title, dtype_of(value), shape))
            kept[value] = tensor.result, at
        for fused in nests:
            kernel.body.add_op(generic := nest.Generic(fused=True, launch=fused.launch, why=fused.why))
            if loop := fusion.segmentation.loop_of(fused.outputs[0].op):
                generic.segments = loop.var
            _fill(generic, fused, kept)
            _declare_iterators(generic, fused, source)
        erase(source.op)


def _as_one(generics: list[nest.Generic], names: Names) -> nest.Generic:
    """Merge hand-written nests. Loads are pure, so the order of the nests means nothing."""
    *others, last = generics
    for generic in reversed(others):
        bound = [op.var for op in ops(generic.body) if isinstance(op, flow.Binding)]
        rename_iterators(generic, {name: names.fresh(name) for name in bound})
        assert last.body.first_op is not None
        last.body.insert_ops_before(
            [generic.body.detach_op(op) for op in ops(generic.body)], last.body.first_op
        )
        erase(generic)
    return last


def _fill(generic: nest.Generic, fused: Fused, kept: Kept) -> None:
    """Copy in the ops that its outputs need. What an earlier launch has kept is loaded instead."""
    build = NestBuilder(generic.body)
    copies: dict[object, list[SSAValue]] = {}  # by the op and its new inputs
    for output in fused.outputs:
        values: dict[SSAValue, SSAValue] = {}
        for value in (value for value in kept if value in output.loaded):
            (tensor, at), build.line = kept[value], producer(value).line
            values[value] = build.value(nest.Load, dtype_of(value), axes_of(value), tensor, at=at)
            values[value].name_hint = value.name_hint
        for value in output.computed:
            op = producer(value)
            key = (op, *(values[each] for each in inputs_of(op)))
            if key not in copies:
                copies[key] = list(build.copy(op, dict(values) if op.regions else values).results)
            values[value] = copies[key][list(op.results).index(value)]  # type: ignore[arg-type]
        if output.store:
            build.copy(output.store, values)
        else:
            tensor, at = kept[output.value]
            build.add(nest.Store(tensor, values[output.value], at=at, line=producer(output.value).line))


def _declare_iterators(generic: nest.Generic, fused: Fused, source: Nest) -> None:
    erase_unused(generic.body)  # a kept value may have been needed only for another that is kept too
    loops, values = fused.loops, Nest(generic).values
    used = frozenset().union(*map(axes_of, values), *(output.axes for output in fused.outputs))
    reduced = frozenset().union(
        *(op.reduced for op in ops(generic.body) if isinstance(op, nest.Reduce | nest.Fold | nest.Scatter))
    )
    reduced |= Nest(generic).searched
    kinds = dict.fromkeys(loops.whole, "whole")
    for group in loops.groups:
        kinds |= dict.fromkeys(
            group, "sequential" if loops.is_sequential else "reducing" if group & reduced else "inner"
        )
    kinds |= dict.fromkeys(Nest(generic).scanned - loops.whole, "scanning")
    if product := product_in(generic):
        used, kinds = used | {product.along}, {product.along: "reducing"}
    declare(generic, {axis: extent for axis, extent in source.extents.items() if axis in used}, kinds)
    clean_up(generic)
