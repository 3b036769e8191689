"""Puts a nest's axes in memory order, and makes as few of them as its addresses allow."""

from collections.abc import Callable
from dataclasses import replace

from ascdsl.passes.tensor.schedule.indexing import Unaligned
from ascdsl.passes.tensor.schedule.nests import Nest, memory_order
from ascdsl.passes.tensor.schedule.selects import without_wide_conditions
from ascdsl.passes.tensor.schedule.terms import Axes, Term, origin, stride
from ascdsl.passes.tensor.schedule.windows import with_windows
from ascdsl.symbolic.expr import Int, multiple_of, product, substitute, symbol, symbols


def arrange(nest: Nest) -> Nest:
    nest = with_windows(without_wide_conditions(nest), interleaved=True)
    nest = _merged(
        replace(nest, order=memory_order(nest.accesses, nest.parallel | nest.reduced, nest.reduced))
    )
    for access in nest.accesses:
        if access.bits:
            lane = nest.order[-1] if nest.order else ""
            starts = [origin(access.address), *(stride(access.address, a) for a in access.axes - {lane})]
            if not lane or stride(access.address, lane) != 1 or not all(multiple_of(s, 8) for s in starts):
                raise Unaligned(access.unpacked_by)
    return nest


def without_lane(nest: Nest) -> Nest | None:
    """The nest for when its innermost axis has extent 1, if that extent is a product of names."""
    lane = nest.order[-1]
    extent = nest.graph.extents[lane]
    ones: dict[str, Int] = dict.fromkeys(symbols(extent), 1)
    if not ones or extent != product(map(symbol, ones)):
        return None
    return _merged(_renamed(nest, ones | {lane: 0}, lambda axes: axes - {lane}, nest.order[:-1]))


def _merged(nest: Nest) -> Nest:
    for place in reversed(range(len(nest.order) - 1)):
        outer, inner = pair = nest.order[place : place + 2]
        if _act_as_one(nest, outer, inner):
            both = nest.graph.new_axis(nest.graph.count(pair))
            nest = _renamed(
                nest,
                {outer: 0, inner: symbol(both)},
                lambda axes, old=frozenset(pair), new=both: axes - old | {new} if axes & old else axes,  # type: ignore[misc]
                (*nest.order[:place], both, *nest.order[place + 2 :]),
            )
    return nest


def _act_as_one(nest: Nest, outer: str, inner: str) -> bool:
    terms = nest.terms
    addresses = [address for access in nest.accesses for address in access.addresses]
    addresses += [term.data for term in terms if term.kind == "iota"]
    sets = [nest.reduced, *(term.data for term in terms if term.kind == "broadcast")]
    return all((outer in axes) == (inner in axes) for axes in sets) and all(
        stride(address, outer) == stride(address, inner) * nest.graph.extents[inner] for address in addresses
    )


def _renamed(
    nest: Nest, counters: dict[str, Int], rename: Callable[[Axes], Axes], order: tuple[str, ...]
) -> Nest:
    graph = nest.graph

    def move(address: Int) -> Int:
        return substitute(address, counters)

    def change(term: Term, args: tuple[Term, ...]) -> Term | None:
        match term.kind:
            case "load":
                return graph.term("load", term.dtype, term.data.moved(move))
            case "iota":
                return graph.iota(move(term.data))
            case "broadcast":
                return graph.broadcast(args[0], rename(term.data))
            case "reduce":
                return graph.reduce(term.data[0], args[0], rename(term.data[1]))
        return None

    stores = tuple(replace(store, access=store.access.moved(move)) for store in nest.rewritten(change).stores)
    return replace(
        nest, stores=stores, parallel=rename(nest.parallel), reduced=rename(nest.reduced), order=order
    )
