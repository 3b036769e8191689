"""Integer terms in the forms that suit one tile.

The chip reduces only floats, so a tile of i32 is reduced in digits that f32 holds exactly. Counting is
done once, from 0, and each tile adds where it starts.
"""

from collections.abc import Sequence
from functools import partial, reduce

from ascdsl.passes.tensor.schedule.terms import Axes, Graph, Term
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
        if term.kind == "reduce" and term.data[0] == "sum_high":
            high = carried(graph, *limbs_of_piece(graph, args[0], term.data[1]))[-1]
            return for_one_tile(graph, [high], single)[0]
        return _in_digits(graph, term, args[0]) if term.kind == "reduce" and term.dtype == "i32" else None

    return graph.rewrite(roots, change)


def _in_digits(graph: Graph, term: Term, values: Term) -> Term:
    function, over = term.data

    by = partial(_by, graph)

    def digit(shift: int, mask: int) -> Term:
        return graph.cast(by("and", by("shift_right", values, shift), mask), "f32")

    def placed(reduced: Term, shift: int) -> Term:
        return by("shift_left", graph.cast(reduced, "i32"), shift)

    # A tile has under 2^14 elements, so its sum of bytes stays below 2^24.
    if _is_bytes(values):
        return placed(graph.reduce(function, graph.cast(values.args[0], "f32"), over), 0)
    if function == "sum":
        sums = [placed(graph.reduce("sum", digit(shift, 0xFF), over), shift) for shift in (0, 8, 16, 24)]
        return reduce(lambda a, b: graph.map("add", a, b), sums)
    high = digit(16, 0)
    best = graph.reduce(function, high, over)
    loser = graph.constant(0.0 if function == "max" else 65535.0)
    low = graph.map("where", graph.map("eq", high, best, dtype="bool"), digit(0, 0xFFFF), loser)
    return graph.map("add", placed(best, 16), placed(graph.reduce(function, low, over), 0))


def _by(graph: Graph, function: str, value: Term, number: int) -> Term:
    return value if number == 0 else graph.map(function, value, graph.constant(number, "i32"))


def _is_bytes(values: Term) -> bool:
    return values.is_map("cast") and values.args[0].dtype in ("bool", "i8", "u8")


def limbs_of_piece(graph: Graph, values: Term, over: Axes) -> list[Term]:
    """The exact sum of a tile as `a + b * 2^16 + c * 2^32`, before any carry."""
    halves = [values] if _is_bytes(values) else _halves(graph, values)
    sums = [graph.reduce("sum", half, over) for half in halves]
    return sums + [graph.broadcast(graph.constant(0, "i32"), sums[0].axes)] * (3 - len(sums))


def _halves(graph: Graph, word: Term) -> list[Term]:
    return [_by(graph, "and", word, 0xFFFF), _by(graph, "shift_right", word, 16)]


def carried(graph: Graph, low: Term, middle: Term, high: Term) -> list[Term]:
    """The same sum with its first two limbs in `0..2^16 - 1`, which makes the third its high word."""
    low, carry = _halves(graph, low)
    middle, carry = _halves(graph, graph.map("add", middle, carry))
    return [low, middle, graph.map("add", high, carry)]


def exact_sum(graph: Graph, values: Term, over: Axes) -> Term:
    high = graph.reduce("sum_high", values, over) if over else _by(graph, "shift_right", values, 31)
    return graph.map("join_words", graph.reduce("sum", values, over), high, dtype="i64")


def high_word(graph: Graph, addends: Sequence[Term]) -> Term:
    """Of the sum of some `join_words`."""
    if len(addends) < 2:
        return addends[0].args[1] if addends else graph.constant(0, "i32")
    limbs = []
    for low, high in (addend.args for addend in addends):
        first, second = _halves(graph, low)
        limbs.append([first, _by(graph, "and", second, 0xFFFF), high])
    return carried(graph, *(reduce(partial(graph.map, "add"), limb) for limb in zip(*limbs, strict=True)))[-1]


def saturated(graph: Graph, low: Term, high: Term) -> Term:
    """An i64 as i32. It fits if its high word only repeats the sign of the low one."""
    fits = graph.cast(graph.map("eq", high, _by(graph, "shift_right", low, 31), dtype="bool"), "i32")
    limit = graph.map("sub", graph.constant(2**31 - 1, "i32"), _by(graph, "shift_right", high, 31))
    return graph.map("add", graph.map("mul", fits, graph.map("sub", low, limit)), limit)
