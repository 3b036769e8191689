"""Cheaper forms for conditions that span fewer axes than the values that they choose between.

Compare and Select cannot broadcast, so such a condition would be copied out to a whole tile first.
"""

from ascdsl.passes.tensor.schedule.nests import Nest
from ascdsl.passes.tensor.schedule.terms import Graph, Term
from ascdsl.symbolic.expr import real


def without_wide_conditions(nest: Nest) -> Nest:
    graph = nest.graph

    def change(term: Term, args: tuple[Term, ...]) -> Term | None:
        if term.is_map("where"):
            return _by_masks(graph, *args)
        if term.is_map("eq") and args[0].dtype == "i32" and any(a.axes and a.axes < term.axes for a in args):
            difference = graph.map("sub", *sorted(args, key=lambda arg: arg.kind != "iota"))
            return graph.map("eq", difference, graph.constant(0, "i32"), dtype="bool")
        return None

    return nest.rewritten(change)


def _by_masks(graph: Graph, condition: Term, then: Term, otherwise: Term) -> Term | None:
    """`(wide & keep) | (narrow & ~keep)`, of which only two steps are as wide as the result."""
    truth = graph.cast(condition, "i32")
    for wide, narrow, step in ((then, otherwise, "mul"), (otherwise, then, "add")):
        if condition.axes | narrow.axes < wide.axes:
            keep = graph.map(step, truth, graph.constant(-1, "i32"))
            bits = graph.map("and", graph.map("bitcast", wide, dtype="i32"), keep)
            if narrow is not graph.constant(real(0)):
                fill = graph.map("and", graph.map("bitcast", narrow, dtype="i32"), graph.map("not", keep))
                bits = graph.map("or", bits, fill)
            return graph.map("bitcast", bits, dtype="f32")
    return None
