"""Integer terms in the forms that suit one tile.

The chip reduces only floats, so a tile of i32 is reduced in digits that f32 holds exactly. Counting is
done once, from 0, and each tile adds where it starts.
"""

from collections.abc import Sequence
from functools import reduce

from ascdsl.passes.schedule.terms import Axes, Graph, Term
from ascdsl.symbolic.expr import call


def for_one_tile(graph: Graph, roots: Sequence[Term], single: Axes) -> list[Term]:
    """A value over only `single` axes is one number in this tile, which a comparison takes as it is."""

    def change(term: Term, args: tuple[Term, ...]) -> Term | None:
        if term.kind == "iota":
            return graph.map("add", *(graph.term(kind, "i32", term.data) for kind in ("steps", "start")))
        if term.is_map("sub") and term.args[0].kind == "iota" and not term.args[0].axes & args[1].axes:
            steps, start = args[0].args
            return graph.map("sub", steps, graph.map("sub", args[1], start))
        if term.is_map("eq") and args[0].is_map("sub") and args[1] is graph.constant(0, "i32"):
            left, right = args[0].args
            return graph.map("eq", left, right, dtype="bool") if right.axes <= single else None
        if term.is_map("add") and term.args[0].kind == "iota" and args[1].kind == "constant":
            return for_one_tile(
                graph, [graph.iota(term.args[0].data + call("signed", args[1].data))], single
            )[0]
        return _in_digits(graph, term, args[0]) if term.kind == "reduce" and term.dtype == "i32" else None

    return graph.rewrite(roots, change)


def _in_digits(graph: Graph, term: Term, values: Term) -> Term:
    function, over = term.data

    def by(name: str, value: Term, number: int) -> Term:
        return value if number == 0 else graph.map(name, value, graph.constant(number, "i32"))

    def digit(shift: int, mask: int) -> Term:
        return graph.cast(by("and", by("shift_right", values, shift), mask), "f32")

    def placed(reduced: Term, shift: int) -> Term:
        return by("shift_left", graph.cast(reduced, "i32"), shift)

    # A tile has under 2^14 elements, so its sum of bytes stays below 2^24.
    if values.is_map("cast") and values.args[0].dtype in ("bool", "i8", "u8"):
        return placed(graph.reduce(function, graph.cast(values.args[0], "f32"), over), 0)
    if function == "sum":
        sums = [placed(graph.reduce("sum", digit(shift, 0xFF), over), shift) for shift in (0, 8, 16, 24)]
        return reduce(lambda a, b: graph.map("add", a, b), sums)
    high = digit(16, 0)
    best = graph.reduce(function, high, over)
    loser = graph.constant(0.0 if function == "max" else 65535.0)
    low = graph.map("where", graph.map("eq", high, best, dtype="bool"), digit(0, 0xFFFF), loser)
    return graph.map("add", placed(best, 16), placed(graph.reduce(function, low, over), 0))
