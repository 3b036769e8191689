"""Moves slices that together fill a stretch of memory as one copy, and parts them on the chip.

`x[:, 0::2]` and `x[:, 1::2]` are interleaved; `x[:, :H]` and `x[:, H:]` lie side by side. Either way
they become one access with a small extra axis, which `tile.part` and `tile.join` take away and add.
"""

from collections.abc import Iterable, Iterator
from dataclasses import replace

from ascdsl.dialects.base import dtype_of, shape_of
from ascdsl.dtypes import BYTES, FLOATS
from ascdsl.passes.tensor.schedule.nests import SMALL_EXTENT, Nest
from ascdsl.passes.tensor.schedule.terms import Access, Graph, Store, Term, stride
from ascdsl.symbolic.expr import Int, divide, multiple_of, product, symbol, symbols


def with_windows(nest: Nest, interleaved: bool) -> Nest:
    graph = nest.graph
    extra: dict[int, str] = {}

    def windows(accesses: Iterable[Access]) -> Iterator[tuple[Access, str, list[Access]]]:
        for members, step in _siblings(nest, list(accesses), interleaved):
            if len(members) not in extra:
                extra[len(members)] = graph.new_axis(len(members))
            axis = extra[len(members)]
            yield replace(members[0], address=members[0].address + step * symbol(axis)), axis, members

    loads = {term.data: term for term in nest.terms if term.kind == "load" and term.dtype != "i64"}
    parts: dict[Term, Term] = {}
    for window, axis, members in windows(loads):
        first = loads[members[0]]
        graph.line = first.line
        if len(members) == 2 and (words := _as_words(window, axis)):
            parts |= zip(map(loads.__getitem__, members), _halves(graph, words, first.dtype), strict=True)
            continue
        wide = _widened(graph, graph.term("load", first.dtype, window))
        parts |= {loads[m]: graph.term("part", wide.dtype, (axis, k), wide) for k, m in enumerate(members)}

    def change(term: Term, _: tuple[Term, ...]) -> Term | None:
        source = term.args[0] if term.is_map("cast") else term
        return graph.cast(parts[source], term.dtype) if source in parts else None

    stores = {store.access: store for store in nest.rewritten(change).stores}
    for window, axis, members in windows(a for a, store in stores.items() if store.value.dtype != "i64"):
        first_store, *_ = joined = [stores.pop(member) for member in members]
        graph.line = first_store.line
        if len(members) == 2 and (words := _as_words(window, axis)):
            stores[words] = Store(words, _word(graph, *(store.value for store in joined)), first_store.line)
            continue
        values = [graph.broadcast(_before_rounding(graph, store.value), store.axes) for store in joined]
        value = graph.cast(graph.term("join", values[0].dtype, axis, *values), first_store.value.dtype)
        stores[window] = Store(window, value, first_store.line)
    return replace(nest, stores=tuple(stores.values())) if extra else nest


def _siblings(nest: Nest, accesses: list[Access], interleaved: bool) -> Iterator[tuple[list[Access], Int]]:
    """Groups of accesses that differ only by equal steps, and leave no gap between them."""
    free = dict.fromkeys(access for access in accesses if not access.bits)
    for first in accesses:
        steps = {stride(first.address, axis): nest.graph.extents[axis] for axis in sorted(first.axes)}
        if (step := 1 if interleaved else steps.get(1)) is None:
            continue
        for period in steps:
            count, left = divide(period, step)
            if left == 0 and isinstance(count, int) and 2 <= count <= SMALL_EXTENT:
                members = [replace(first, address=first.address + k * step) for k in range(count)]
                if all(member in free for member in members):
                    for member in members:
                        del free[member]
                    yield members, step


def _as_words(window: Access, axis: str) -> Access | None:
    """Pairs of 16-bit neighbours as i32, which shifts part and join far faster than Gather does."""
    first = window.address - symbol(axis)
    even = multiple_of(first, 2) and multiple_of(product(shape_of(window.memory)), 2)
    if BYTES[dtype_of(window.memory)] != 2 or window.index or axis in symbols(first) or not even:
        return None
    return Access(window.memory, first // 2)


def _halves(graph: Graph, words: Access, dtype: str) -> list[Term]:
    word, sixteen = graph.term("load", "i32", words), graph.constant(16, "i32")
    halves = (
        graph.map("shift_right", high, sixteen) for high in (graph.map("shift_left", word, sixteen), word)
    )
    return [_bitcast(graph, graph.cast(half, "i16"), dtype) for half in halves]


def _word(graph: Graph, low: Term, high: Term) -> Term:
    low, high = (graph.cast(_bitcast(graph, half, "i16"), "i32") for half in (low, high))
    low = graph.map("and", low, graph.constant(0xFFFF, "i32"))
    return graph.map("or", low, graph.map("shift_left", high, graph.constant(16, "i32")))


def _bitcast(graph: Graph, value: Term, dtype: str) -> Term:
    return value if value.dtype == dtype else graph.map("bitcast", value, dtype=dtype)


def _widened(graph: Graph, value: Term) -> Term:
    """Parts and joins are 32 bits wide."""
    return value if value.dtype == "i32" else graph.cast(value, "f32")


def _before_rounding(graph: Graph, value: Term) -> Term:
    rounded = value.is_map("cast") and value.dtype in FLOATS and value.args[0].dtype == "f32"
    return value.args[0] if rounded else _widened(graph, value)
